// Stops the subjects at each instruction that they run. At each stop, the caller's frame as the
// unwinder sees it must be what it was at the subject's first instruction. Prints the number of stops.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

long leaf(long), saves(long), big(long);
long opaque(long n) { return n + 1; }

#ifdef __x86_64__
static const int SAVED[] = {3, 6, 12, 13, 14, 15};
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.gregs[REG_RIP]
#else
static const int SAVED[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.pc
#endif
enum { COUNT = sizeof SAVED / sizeof *SAVED };

struct frame { uintptr_t address, stack, saved[COUNT]; };
static struct frame expected, seen;
static long (*volatile subject)(long);
static volatile int stops;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *passed) {
    if (*(int *)passed) {
        seen.address = _Unwind_GetIP(context);
        seen.stack = _Unwind_GetCFA(context);
        for (int i = 0; i < COUNT; i++) seen.saved[i] = _Unwind_GetGR(context, SAVED[i]);
        return _URC_END_OF_STACK;
    }
    *(int *)passed = _Unwind_GetRegionStart(context) == (uintptr_t)subject;
    return _URC_NO_REASON;
}

static void check(uintptr_t pc) {
    int passed = 0;
    memset(&seen, 0, sizeof seen);
    _Unwind_Backtrace(visit, &passed);
    if (pc == (uintptr_t)subject) expected = seen;
    if (!seen.address || memcmp(&seen, &expected, sizeof seen)) {
        fprintf(stderr, "wrong frame at offset %#lx\n", pc - (uintptr_t)subject);
        exit(1);
    }
    stops++;
}

static int inside(uintptr_t pc) { return _Unwind_FindEnclosingFunction((void *)(pc + 1)) == subject; }

#ifdef __x86_64__
// The trap flag stops every instruction.
static void stopped(int signal, siginfo_t *info, void *context) {
    if (inside(PC(context))) check(PC(context));
}

static void step_through(long argument) {
    asm volatile("pushf; orl $0x100, (%%rsp); popf" ::: "memory");
    subject(argument);
    asm volatile("pushf; andl $~0x100, (%%rsp); popf" ::: "memory");
}
#else
// Every instruction becomes a breakpoint, which stops once.
static uint32_t original[1024];

static void put(uint32_t *at, uint32_t word) {
    mprotect((void *)((uintptr_t)at & -(uintptr_t)getpagesize()), 1, PROT_READ | PROT_WRITE | PROT_EXEC);
    *at = word;
    __builtin___clear_cache((char *)at, (char *)(at + 1));
}

static void stopped(int signal, siginfo_t *info, void *context) {
    uint32_t *at = (uint32_t *)PC(context);
    check(PC(context));
    put(at, original[at - (uint32_t *)subject]);
}

static void step_through(long argument) {
    uint32_t *code = (uint32_t *)subject;
    int length = 0;
    for (; inside((uintptr_t)(code + length)); length++) {
        original[length] = code[length];
        put(code + length, 0xd4200000);
    }
    subject(argument);
    while (length--) put(code + length, original[length]);
}
#endif

int main(void) {
    struct sigaction action = {.sa_sigaction = stopped, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, 0);
    long (*subjects[])(long) = {leaf, saves, big};
    for (int i = 0; i < 6; i++) {
        subject = subjects[i / 2];
        step_through(i % 2 * 10);
    }
    printf("%d\n", stops);
}
