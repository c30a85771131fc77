/* What glibc defines differently on each target. */
#define __CHAR_MIN (-128)
#define __CHAR_MAX 127
#define __MUTEX_WORDS 5
#define __ATTR_WORDS 7
#define __SIGSTKSZ 8192
#define __MINSIGSTKSZ 2048
#define __THREAD_STACK_MIN 16384
#define __O_DIRECTORY 0200000
typedef int __small_attr;
