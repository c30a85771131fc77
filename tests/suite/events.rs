//! `-fprofile=events`. Page faults are the event whose true numbers a program can arrange.

use toyprof::profile::Profile;

use crate::support::{Run, Target, TestDirectory, skip_test};

const PROGRAM: &str = "\
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
void *mmap(void *, size_t, int, int, int, long);
int madvise(void *, size_t, int);
int getpagesize(void);
void closefrom(int);
static int page;
static char *fresh(int pages) {
  char *start = mmap(0, pages * page, 3, 0x22, -1, 0);
  madvise(start, pages * page, 15);
  return start;
}
static void inner(char *start) { for (int i = 0; i < 300; i++) start[i * page] = 1; }
static void outer(char *start) {
  for (int i = 300; i < 400; i++) start[i * page] = 1;
  inner(start);
  memset(start + 400 * page, 1, 1000 * page);
}
static void *threaded(void *start) { for (int i = 0; i < 500; i++) ((char *)start)[i * page] = 1; return 0; }
static void forked(char *start) { for (int i = 0; i < 700; i++) start[i * page] = 1; abort(); }
int main(void) {
  page = getpagesize();
  closefrom(3);
  outer(fresh(1400));
  pthread_t thread;
  pthread_create(&thread, 0, threaded, fresh(500));
  pthread_join(thread, 0);
  if (fork() == 0) forked(fresh(700));
  wait(0);
}
";

fn build_program(target: Target, level: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("p.toy", PROGRAM);
    directory
        .toycc_for(target)
        .args(["-fprofile=events", level, "p.toy"])
        .succeeds();
    directory
}

fn self_cost(profile: &Profile, event: &str, name: &str) -> u64 {
    let index = profile
        .functions
        .iter()
        .position(|function| function.name == name)
        .unwrap();
    assert_eq!(
        (
            profile.functions[index].calls(),
            profile.functions[index].inexact
        ),
        (1, None),
        "{name}"
    );
    profile
        .events
        .iter()
        .find(|costs| costs.event == event)
        .unwrap()
        .own[index]
}

#[test]
fn each_function_is_charged_its_own_page_faults() {
    for level in ["-O0", "-O2"] {
        let directory = build_program(Target::HOST, level);
        let outcome = directory
            .create_program_command(Target::HOST, "p")
            .env("TOYPROF_EVENT", "page-faults")
            .run();
        if outcome.stderr.contains("not permitted") {
            return skip_test("perf_event_open is not permitted");
        }
        assert!(outcome.status.success(), "{}", outcome.stderr);
        let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
        for (name, pages) in [
            ("outer", 100),
            ("inner", 300),
            ("threaded", 500),
            ("forked", 700),
        ] {
            // Code, stack and counters fault in too, the first time that each page is touched.
            let faults = self_cost(&profile, "page-faults", name);
            assert!(
                (pages..pages + 10).contains(&faults),
                "{level}: {faults} in {name}"
            );
        }
        let summary = directory
            .toyprof()
            .args(["show", "p.toyprof"])
            .succeeds()
            .stdout;
        assert!(
            summary.contains("Own ticks") && summary.contains("Own page-faults"),
            "{summary}"
        );
    }
}

#[test]
fn ticks_are_counted_on_both_targets() {
    for target in Target::list_available() {
        let directory = build_program(target, "-O2");
        directory
            .create_program_command(target, "p")
            .env_remove("TOYPROF_EVENT")
            .succeeds();
        let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
        assert_eq!(profile.events.len(), 1);
        for name in ["outer", "inner", "threaded", "forked"] {
            assert!(self_cost(&profile, "ticks", name) > 0, "{target:?} {name}");
        }
    }
}

#[test]
fn an_event_that_is_not_there_is_an_error() {
    let directory = build_program(Target::HOST, "-O2");
    let mut program = directory.create_program_command(Target::HOST, "p");
    program
        .env("TOYPROF_EVENT", "cylces")
        .fails_with("unknown event; there are cycles,");
    assert!(!directory.join("p.toyprof").exists());

    let outcome = program.env("TOYPROF_EVENT", "instructions").run();
    if outcome.status.success() {
        let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
        assert!(self_cost(&profile, "instructions", "inner") > 300);
    } else {
        assert!(
            outcome
                .stderr
                .starts_with("toyprof: error: TOYPROF_EVENT=instructions: ")
        );
        assert!(!directory.join("p.toyprof").exists());
    }
}
