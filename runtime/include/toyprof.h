/* Reads, zeroes and writes the counts of a program built with -fprofile, while it runs.
   Each function covers all threads and may be called from a signal handler.
   A null `function` means every function. Without -fprofile there are no functions. */

/* How often `function` has been called, or -1 if there is no such function. */
long toyprof_calls(const char *function);

/* Stores how often each node of `function`'s flow graph has begun, the entry first, in at most
   `capacity` elements of `counts`. Returns the number of nodes, or -1 if there is no such function. */
long toyprof_read(const char *function, unsigned long *counts, unsigned long capacity);

/* 1 if the counts of `function` are exact, 0 if not, or -1 if there is no such function. */
int toyprof_exact(const char *function);

/* Zeroes the counts of `function`; what has been dumped stays in the file. Returns 0, or -1 if
   there is no such function or this profile mode can only zero everything. */
int toyprof_reset(const char *function);

/* Adds what has been counted since the last dump to the profile. Returns 0, or -1 on failure. */
int toyprof_dump(void);
