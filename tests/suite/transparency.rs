//! An instrumented program behaves as the plain one, and its threads are counted however they start.

use toyprof::profile::Profile;

use crate::support::{Run, Target, TestDirectory, require_tool};

const PRELUDE: &str = "#include <pthread.h>\n#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n\
    #include <sys/wait.h>\n#include <toyprof.h>\n#include <unistd.h>\n\
    volatile long ticks;\nvoid tick(void) { ticks++; }\n";

/// Builds `source` with the C code `companion`, as an object or a shared library, and runs it.
/// Returns the number of calls of `tick`, and whether that is exact.
fn count_ticks(target: Target, source: &str, companion: &str, is_shared: bool) -> (u64, bool) {
    let directory = TestDirectory::new();
    directory.write("p.toy", format!("{PRELUDE}{source}"));
    directory.write("c.c", format!("#define _GNU_SOURCE\n{companion}"));
    let (flags, inputs) = match is_shared {
        true => ("-shared -fPIC -o libc2.so", "-L . -lc2"),
        false => ("-c -fexceptions -o c.o", "c.o"),
    };
    let mut gcc = directory.create_gcc_command(target);
    gcc.args(["-x", "none", "c.c"])
        .args(flags.split(' '))
        .succeeds();
    let mut toycc = directory.toycc_for(target);
    toycc
        .args(["-fprofile", "p.toy"])
        .args(inputs.split(' '))
        .succeeds();
    let mut program = directory.create_program_command(target, "p");
    program.env("LD_LIBRARY_PATH", directory.path()).succeeds();
    let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
    let tick = profile
        .functions
        .iter()
        .find(|function| function.name == "tick")
        .unwrap();
    (tick.calls(), tick.inexact.is_none())
}

fn assert_ticks(source: &str, companion: &str, is_shared: bool, expected_count: u64) {
    for target in Target::list_available() {
        let found = count_ticks(target, source, companion, is_shared);
        assert_eq!(found, (expected_count, true), "{target:?}");
    }
}

#[test]
fn a_thread_from_a_library_constructor_is_counted() {
    let companion = "#include <pthread.h>
        static pthread_t thread; static void (*volatile job)(void);
        static void *serve(void *p) { while (!job) {} job(); return p; }
        __attribute__((constructor)) static void init(void) { pthread_create(&thread, 0, serve, 0); }
        void delegate(void (*f)(void)) { job = f; pthread_join(thread, 0); }";
    let source = "void delegate(void (*)(void)); int main(void) { delegate(tick); return 0; }";
    assert_ticks(source, companion, true, 1);
}

#[test]
fn a_timer_thread_is_counted() {
    let companion = "#include <signal.h>\n#include <time.h>\n#include <unistd.h>
        static volatile int is_done;
        static void fire(union sigval value) { ((void (*)(void))value.sival_ptr)(); is_done = 1; }
        void call_later(void (*f)(void)) {
          struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = fire, .sigev_value.sival_ptr = f};
          timer_t timer; timer_create(CLOCK_REALTIME, &event, &timer);
          is_done = 0; timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, 0);
          while (!is_done) usleep(100);
          usleep(50000);
        }";
    let source = "void call_later(void (*)(void)); int main(void) { call_later(tick); call_later(tick); return 0; }";
    assert_eq!(
        count_ticks(Target::HOST, source, companion, false),
        (2, true)
    );
}

#[test]
fn threads_that_bypass_the_runtime_mark_the_counts() {
    let companion = "#include <dlfcn.h>\n#include <pthread.h>
        int pthread_create(pthread_t *t, const pthread_attr_t *a, void *(*f)(void *), void *p) {
          return ((__typeof__(pthread_create) *)dlsym(RTLD_NEXT, \"pthread_create\"))(t, a, f, p);
        }";
    let source = "void *run(void *p) { tick(); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return pthread_join(t, 0); }";
    assert!(!count_ticks(Target::HOST, source, companion, false).1);
}

#[test]
fn a_callback_of_the_final_flush_is_counted() {
    let companion = "#include <stdio.h>
        static ssize_t write_bytes(void *f, const char *bytes, size_t count) { ((void (*)(void))f)(); return count; }
        void buffer_text(void (*f)(void)) { fputs(\"text\", fopencookie(f, \"w\", (cookie_io_functions_t){.write = write_bytes})); }";
    let source =
        "void buffer_text(void (*)(void)); int main(void) { buffer_text(tick); return 0; }";
    assert_ticks(source, companion, false, 1);
}

#[test]
fn repeated_stops_neither_interrupt_a_wait_nor_postpone_its_timeout() {
    let companion = "#include <poll.h>\n#include <sys/epoll.h>\n#include <sys/select.h>
        int wait_thrice(void) {
          struct epoll_event event;
          return poll(0, 0, 100) | select(0, 0, 0, 0, &(struct timeval){0, 100000}) | epoll_wait(epoll_create(1), &event, 1, 100);
        }";
    let source = "int wait_thrice(void); volatile int result = 7;
        void *run(void *p) { result = wait_thrice(); tick(); return p; }
        int main(void) {
          pthread_t t; pthread_create(&t, 0, run, 0);
          while (result == 7) usleep(7000), toyprof_calls(\"tick\");
          pthread_join(t, 0);
          return result;
        }";
    // Under qemu, /proc describes the emulator's own system calls.
    assert_eq!(
        count_ticks(Target::HOST, source, companion, false),
        (1, true)
    );
}

#[test]
fn a_library_keeps_its_own_sleep_functions() {
    let companion = "int skipped; int usleep(unsigned time) { skipped += time; return 0; }";
    let source = "extern int skipped; int main(void) { usleep(5); tick(); return skipped != 5; }";
    assert_ticks(source, companion, true, 1);
}

#[test]
fn signal_honours_siginterrupt() {
    let companion = "#include <signal.h>\n#pragma GCC diagnostic ignored \"-Wdeprecated-declarations\"
        static void ignore(int number) {}
        int restarts(int interrupts) {
          struct sigaction action;
          siginterrupt(SIGUSR1, interrupts); signal(SIGUSR1, ignore); sigaction(SIGUSR1, 0, &action);
          return (action.sa_flags & SA_RESTART) != 0;
        }";
    let source =
        "int restarts(int); int main(void) { tick(); return restarts(1) || !restarts(0); }";
    assert_ticks(source, companion, false, 1);
}

#[test]
fn cancellation_runs_cleanups_that_unwind() {
    let companion = "#include <pthread.h>
        static void clean_up(void (**f)(void)) { (*f)(); }
        void cancel_self(void (*f)(void)) {
          __attribute__((cleanup(clean_up))) void (*guard)(void) = f;
          pthread_cancel(pthread_self()); pthread_testcancel();
        }";
    let source =
        "void cancel_self(void (*)(void)); void *run(void *p) { cancel_self(tick); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return pthread_join(t, 0); }";
    assert_ticks(source, companion, false, 1);
}

#[test]
fn a_child_that_shares_memory_leaves_the_parents_counts() {
    let companion = "#include <sched.h>\n#include <signal.h>\n#include <unistd.h>
        static char stack[1 << 18];
        static int leave(void *p) { _exit(0); }
        void spawn(void) { clone(leave, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, 0); }";
    let source = "void spawn(void); int main(void) { tick(); spawn(); wait(0); tick(); return 0; }";
    assert_eq!(count_ticks(Target::HOST, source, companion, false).0, 2);
}

#[test]
fn a_forked_child_can_stop_a_thread_that_was_stopped_before() {
    let source = "void *read_counts(void *p) { if (toyprof_exact(0) != 1) exit(1); return p; }
        void stop_main(void) { pthread_t t; pthread_create(&t, 0, read_counts, 0); pthread_join(t, 0); tick(); }
        int main(void) { int status = 0; stop_main(); if (fork()) wait(&status); else stop_main(); return status != 0; }";
    assert_eq!(count_ticks(Target::HOST, source, "", false), (2, true));
}

#[test]
fn threads_keep_address_sanitizers_signal_stacks() {
    if !require_tool("gcc") {
        return;
    }
    let directory = TestDirectory::new();
    let source = "void *run(void *p) { tick(); return p; }
        int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return pthread_join(t, 0); }";
    directory.write("p.toy", format!("{PRELUDE}{source}"));
    let script = r#"printf '#!/bin/sh\nexec gcc -fsanitize=address "$@"\n' >link && chmod +x link
        TOYCC_LINKER=./link toycc -fprofile p.toy && ASAN_OPTIONS=detect_leaks=0 ./p
        toyprof export --format lcov p.toyprof"#;
    let outcome = directory.create_shell_command(script).succeeds();
    assert!(
        outcome.stdout.contains("FNDA:1,tick") && outcome.stderr.is_empty(),
        "{outcome:?}"
    );
}
