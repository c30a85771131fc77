#include <signal.h>
#include <stdlib.h>
#define WCOREDUMP(status) ((status) & 0x80)
pid_t wait(int *);
pid_t waitpid(pid_t, int *, int);
