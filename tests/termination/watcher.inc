#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <toyprof.h>
#include <unistd.h>
/* Interrupts `watched` again and again, and reads all its counts each time. They must be exact and
   never fall; with STEP set, a signal follows every instruction, so none may rise by more than one
   for each copy of its node that a jump can pass. */
static unsigned long before[20000], now[20000];
static long nodes, looks;
static volatile int stop;
static void look(int number, siginfo_t *info, void *context) {
  long *flags = (long *)context + 22;
  if (STEP) *flags = stop ? *flags & ~0x100 : *flags | 0x100;
  if (stop) return;
  toyprof_read(0, now, 20000);
  long wrong = toyprof_exact(0) != 1 ? -1 : 0;
  for (long i = 0; i < nodes; i++) {
    if (now[i] < before[i] || (STEP && now[i] > before[i] + 4)) wrong = i + 1;
    before[i] = now[i];
  }
  if (wrong) printf("wrong at watched%+ld: node %ld\n", ((long *)context)[STEP ? 21 : 55] - (long)watched, wrong), fflush(stdout), _exit(99);
  if (++looks == LOOKS) stop = 1;
  if (!STEP) ualarm(20 + looks % 50, 0);
}
static void finish(void) { stop = 1, LOOKS > 1 && dprintf(2, "samples: %ld\n", looks); }
int main(int argc, char **argv) {
  struct sigaction action;
  memset(&action, 0, sizeof action);
  action.sa_sigaction = look;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(STEP ? SIGTRAP : SIGALRM, &action, 0);
  nodes = toyprof_read(0, 0, 0) - toyprof_read("look", 0, 0) - toyprof_read("finish", 0, 0) - toyprof_read("main", 0, 0);
  atexit(finish);
  raise(STEP ? SIGTRAP : SIGALRM);
  return ((int (*)(int, char **))watched)(argc, argv);
}
