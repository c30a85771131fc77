_Noreturn void __assert_fail(const char *, const char *, unsigned, const char *);
#define assert(test) ((test) ? (void)0 : __assert_fail(#test, __FILE__, __LINE__, __func__))
#define static_assert _Static_assert
