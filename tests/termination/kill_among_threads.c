#include <pthread.h>
#include <signal.h>
static void *change_mask(void *unused) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR1);
  for (int how = SIG_BLOCK;; how = SIG_BLOCK + SIG_UNBLOCK - how) pthread_sigmask(how, &one, 0);
}
void start_mask_changers(void) {
  pthread_t thread;
  for (int i = 0; i < 3; i++) pthread_create(&thread, 0, change_mask, 0);
}
