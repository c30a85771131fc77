/* What glibc defines differently on each target. */
#define __CHAR_MIN 0
#define __CHAR_MAX 255
#define __MUTEX_WORDS 6
#define __ATTR_WORDS 8
#define __SIGSTKSZ 16384
#define __MINSIGSTKSZ 5120
#define __THREAD_STACK_MIN 131072
#define __O_DIRECTORY 040000
typedef long __small_attr;
