#include <aio.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
static sem_t done;
static void notify(union sigval run) { ((void (*)(void))run.sival_ptr)(); sem_post(&done); }
void on_library_thread(void (*run)(void)) {
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_ptr = run};
  static struct aiocb request;
  request = (struct aiocb){.aio_fildes = open("/dev/null", O_WRONLY), .aio_buf = "", .aio_sigevent = event};
  sem_init(&done, 0, 0);
  if (aio_write(&request) == 0) sem_wait(&done);
}
