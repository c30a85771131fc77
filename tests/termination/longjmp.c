#include <setjmp.h>
#include <signal.h>
static sigjmp_buf landing;
void give_up(void) { siglongjmp(landing, 1); }
static void on_fault(int number) { give_up(); }
int attempt(void (*body)(int), int argument) {
  signal(SIGSEGV, on_fault);
  if (sigsetjmp(landing, 1)) return 0;
  body(argument);
  return 1;
}
