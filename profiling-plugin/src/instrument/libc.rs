//! What is known about the functions of glibc, by name.

/// They never call the program back, block, or leave by any way but returning.
const LEAVES: &str = "\
    abs acos asin atan atan2 atof atoi atol atoll calloc cbrt ceil ceilf cos cosf cosh exp exp2 expf \
    fabs fabsf floor floorf fma fmax fmin fmod free hypot isalnum isalpha isdigit islower isprint \
    ispunct isspace isupper isxdigit labs ldexp llabs log log10 log2 logf malloc memchr memcmp memcpy \
    memmove memset pow powf rand realloc round sin sinf sinh snprintf sprintf sqrt sqrtf strcat strchr \
    strcmp strcpy strcspn strdup strlen strncat strncmp strncpy strrchr strspn strstr strtod strtol \
    strtoll strtoul strtoull tan tanh tolower toupper trunc";

/// They abandon or suspend frames where the runtime does not look, or bring in code that may.
const ESCAPES: &str = "\
    clone dlmopen dlopen dlsym dlvsym getcontext longjmp makecontext pthread_cancel setcontext setjmp \
    siglongjmp sigsetjmp swapcontext syscall";

/// They start threads that run the program's code.
const THREADS: &str = "getaddrinfo_a mq_notify pthread_create thrd_create timer_create";

/// The C library, the unwinder or Cranelift's own libcalls use a program's function of this name.
const REPLACEABLE: &str = "\
    aligned_alloc bcmp ceil ceilf floor floorf fma fmaf calloc free main malloc malloc_usable_size \
    memalign memcmp memcpy memmove memset nearbyint nearbyintf posix_memalign pvalloc realloc strlen \
    trunc truncf valloc";

fn contains_name(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}

pub fn always_returns(name: &str) -> bool {
    contains_name(LEAVES, name)
}

/// Names with an underscore in front are the library's internals, of which nothing is promised.
pub fn may_escape(name: &str) -> bool {
    contains_name(ESCAPES, name)
        || name.starts_with('_')
            && !contains_name("_Exit _exit __assert_fail __errno_location", name)
}

pub fn starts_thread(name: &str) -> bool {
    contains_name(THREADS, name) || name.starts_with("aio_") || name.starts_with("lio_")
}

pub fn may_call_replacement(name: &str) -> bool {
    contains_name(REPLACEABLE, name) || name.starts_with('_')
}
