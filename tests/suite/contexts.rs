//! `-fprofile=contexts` from end to end, on programs whose true counts are known.

use std::collections::BTreeMap;

use toyprof::profile::{Caller, Profile};

use crate::exports::{export_profile, run_pprof};
use crate::llvm_text::{find_profdata, through_llvm};
use crate::reports::profile_program;
use crate::support::{Run, Target, TestDirectory, get_repository_path};

const MODE: &str = "-fprofile=contexts";
const UNCOMPRESSED: &str = "--compress-recursion=0";

fn build_program(target: Target, source: &str, flags: &[&str]) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("p.toy", source);
    directory
        .toycc_for(target)
        .args(flags)
        .arg("p.toy")
        .succeeds();
    directory
}

fn export_text(directory: &TestDirectory, flags: &[&str]) -> String {
    directory
        .toyprof()
        .args(["contexts", "p.toyprof"])
        .args(flags)
        .succeeds()
        .stdout
}

/// Each context with its number of calls, in alphabetical order.
fn list_calls(directory: &TestDirectory, flags: &[&str]) -> Vec<String> {
    let text = export_text(directory, flags);
    let headers = text
        .lines()
        .filter_map(|line| line.strip_prefix('[')?.split_once("]:"));
    let mut calls: Vec<_> = headers
        .map(|(context, counts)| format!("{context} = {}", counts.split_once(':').unwrap().1))
        .collect();
    calls.sort();
    calls
}

/// Loads the profile, and checks that each function's contexts add up to its totals.
fn load_consistent_profile(directory: &TestDirectory) -> Profile {
    let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
    assert_contexts_add_up(&profile, "");
    profile
}

pub fn assert_contexts_add_up(profile: &Profile, what: &str) {
    let mut sums: Vec<_> = profile
        .functions
        .iter()
        .map(|f| vec![0; f.nodes.len()])
        .collect();
    for context in &profile.contexts {
        let sums = sums[context.function as usize].iter_mut();
        sums.zip(&context.counts)
            .for_each(|(sum, count)| *sum += count);
    }
    for (function, sums) in profile.functions.iter().zip(sums) {
        let totals: Vec<_> = function.nodes.iter().map(|node| node.count).collect();
        assert_eq!(sums, totals, "{what}: {}", function.name);
    }
}

fn calls_by_function(profile: &Profile) -> BTreeMap<&str, u64> {
    assert!(
        profile
            .functions
            .iter()
            .all(|function| function.inexact.is_none())
    );
    profile
        .functions
        .iter()
        .map(|function| (&*function.name, function.calls()))
        .collect()
}

const TWO_CALLERS: &str = "\
static int odd(int n) {
  if (n & 1)
    return 1;
  return 0;
}
static int even(int n) { return !odd(n); }
static int zero(int n) { return n == 0; }
int (*tests[])(int) = {odd, even, zero, zero};
int main(void) {
  int sum = 0;
  for (int i = 0; i < 8; i++)
    sum += odd(2 * i) + odd(1) + tests[i % 4](i);
  return sum != 8;
}
";

#[test]
fn each_chain_of_call_sites_has_its_own_counts() {
    for target in Target::list_available() {
        for level in ["-O0", "-O2"] {
            let directory = build_program(target, TWO_CALLERS, &[MODE, level]);
            directory.create_program_command(target, "p").succeeds();
            let text = export_text(&directory, &[]);
            for part in [
                "[main:3 @ odd]:24:8\n 0: 8\n 1: 8\n 2: 0\n 3: 8\n",
                "[main:3.1 @ odd]:24:8\n 0: 8\n 1: 8\n 2: 8\n 3: 0\n",
                "[main:3.2 @ even:0 @ odd]:6:2\n 0: 2\n 1: 2\n 2: 2\n 3: 0\n",
                " 3: 8 odd:8\n 3.1: 8 odd:8\n 3.2: 8 zero:4 even:2 odd:2\n",
            ] {
                assert!(
                    text.contains(part),
                    "{target:?} {level}: no\n{part}in\n{text}"
                );
            }
            load_consistent_profile(&directory);
        }
    }
}

#[test]
fn contexts_are_the_same_whatever_is_inlined_and_add_up_to_edge_counts() {
    for (name, size) in [
        ("avltree", "90"),
        ("calculator", "9"),
        ("shapes", "30"),
        ("queens", "5"),
        ("fib", "12"),
        ("compress", "1"),
    ] {
        let source =
            std::fs::read_to_string(get_repository_path(format!("examples/{name}.toy"))).unwrap();
        let edges = profile_program(&source, &["-fprofile=every-edge"], size);
        let edges = Profile::load(&edges.join("p.toyprof")).unwrap();
        let expected = export_text(
            &profile_program(&source, &[MODE, "-O0"], size),
            &[UNCOMPRESSED],
        );
        for target in Target::list_available() {
            let directory = build_program(target, &source, &[MODE]);
            directory
                .create_program_command(target, "p")
                .arg(size)
                .succeeds();
            assert!(
                load_consistent_profile(&directory).functions == edges.functions,
                "{name} {target:?}"
            );
            assert!(
                export_text(&directory, &[UNCOMPRESSED]) == expected,
                "{name} {target:?}"
            );
        }
    }
}

#[test]
fn llvm_pprof_and_show_take_a_context_profile() {
    let directory = profile_program(TWO_CALLERS, &[MODE], "");
    export_profile(&directory, "llvm");
    assert_eq!(directory.read("llvm"), export_text(&directory, &[]));
    if let Some(tool) = find_profdata() {
        assert_eq!(
            through_llvm(&directory, tool, "llvm", &[]),
            directory.read("llvm")
        );
    }
    export_profile(&directory, "folded");
    assert!(
        directory.read("folded").contains("main;even;odd 6\n"),
        "{}",
        directory.read("folded")
    );
    if let Some(rows) = run_pprof(&directory, &["-top", "-cum", "-sample_index=calls"]) {
        let even = rows
            .iter()
            .find(|row| row.last().is_some_and(|name| name == "even"))
            .unwrap();
        assert_eq!([&even[0], &even[3]], ["2", "4"]);
    }
    let summary = directory
        .toyprof()
        .args(["show", "p.toyprof"])
        .succeeds()
        .stdout;
    assert!(summary.contains("main:12 > even:6 > odd"), "{summary}");
}

#[test]
fn only_the_unsymbolized_depth_keeps_inlined_frames() {
    let source = "\
int sum;
static void leaf(int n) { sum += n; }
static void inlined(int n) { leaf(n); }
static void real(int n) { inlined(n); }
void (*volatile inner)(int) = real;
static void outer(int n) { inner(n); }
void (*volatile first)(int) = outer;
int main(void) { first(1); }
";
    let directory = profile_program(source, &[MODE], "");
    let leaf = |flags: &[&str]| {
        list_calls(&directory, flags)
            .into_iter()
            .find(|row| row.contains("leaf"))
            .unwrap()
    };
    assert_eq!(
        leaf(&[]),
        "main:0 @ outer:0 @ real:0 @ inlined:0 @ leaf = 1"
    );
    assert_eq!(
        leaf(&["--csprof-max-context-depth=1"]),
        "inlined:0 @ leaf = 1"
    );
    let physical = "--csprof-max-unsymbolized-context-depth";
    assert_eq!(
        leaf(&[physical, "1"]),
        "outer:0 @ real:0 @ inlined:0 @ leaf = 1"
    );
    assert_eq!(leaf(&[physical, "0"]), "real:0 @ inlined:0 @ leaf = 1");
    assert_eq!(
        leaf(&[physical, "0", "--csprof-max-context-depth=1"]),
        "inlined:0 @ leaf = 1"
    );

    let frames = |flags: &[&str]| -> Vec<usize> {
        let text = export_text(&directory, &[&["--skip-symbolization"], flags].concat());
        text.lines()
            .filter(|line| line.starts_with('['))
            .map(|line| line.matches("0x").count())
            .collect()
    };
    assert_eq!(frames(&[]), [0, 1, 2]);
    assert_eq!(frames(&[physical, "1"]), [0, 1, 1]);
}

#[test]
fn deep_and_branching_recursion_is_folded_with_exact_totals() {
    let source = "\
#include <pthread.h>
static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
static long down(long n);
long (*volatile again)(long) = down;
static long down(long n) { return n ? again(n - 1) + 1 : 0; }
static void *dive(void *unused) { return (void *)down(1000000); }
static int later(void) { return 0; }
int (*volatile last)(void) = later;
int main(int argc, char **argv) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 20);
  pthread_create(&thread, &attributes, dive, 0);
  pthread_join(thread, 0);
  return fib(argc + 26) != 196418 || last();
}
";
    for target in Target::list_available() {
        let directory = build_program(target, source, &[MODE]);
        for mebibytes in ["0", "1"] {
            let _ = std::fs::remove_file(directory.join("p.toyprof"));
            directory
                .create_program_command(target, "p")
                .env("TOYPROF_CONTEXT_MIB", mebibytes)
                .succeeds();
            let profile = load_consistent_profile(&directory);
            let totals = calls_by_function(&profile);
            assert_eq!(
                [totals["fib"], totals["down"], totals["later"]],
                [635_621, 1_000_001, 1]
            );
            assert!(
                profile
                    .contexts
                    .iter()
                    .any(|context| context.caller == Caller::Folded)
            );
            assert!(
                std::fs::metadata(directory.join("p.toyprof"))
                    .unwrap()
                    .len()
                    < 1 << 20
            );
        }
        let rows = list_calls(&directory, &[]);
        assert!(
            rows.iter()
                .any(|row| row.starts_with("__folded__:0 @ down = 9979")),
            "{rows:?}"
        );
        assert!(
            rows.iter()
                .any(|row| row.starts_with("main:7") && row.ends_with("@ later = 1"))
        );
        let summary = directory
            .toyprof()
            .args(["show", "p.toyprof"])
            .succeeds()
            .stdout;
        assert!(
            summary.contains("went past the limits of the context tree"),
            "{summary}"
        );
        directory
            .create_program_command(target, "p")
            .env("TOYPROF_CONTEXT_MIB", "lots")
            .fails_with("must be a number");
    }
}

#[test]
fn contexts_survive_each_termination() {
    let source = "\
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
static void end(char how) {
  if (how == 'e') exit(0);
  if (how == 'a') abort();
  if (how == 'q') _exit(0);
  raise(SIGTERM);
}
static void step(int i, char how) { if (i == 999) end(how); }
void (*volatile next)(int, char) = step;
static void run(int turns, char how) { for (int i = 0; i < turns; i++) next(i, how); }
int main(int argc, char **argv) {
  run(10, *argv[1]);
  run(5000, *argv[1]);
}
";
    let expected = [
        "main = 1",
        "main:1 @ run = 1",
        "main:1 @ run:0.2 @ step = 10",
        "main:2 @ run = 1",
        "main:2 @ run:0.2 @ step = 1000",
        "main:2 @ run:0.2 @ step:0.1 @ end = 1",
    ];
    for target in Target::list_available() {
        let directory = build_program(target, source, &[MODE]);
        for how in ["exit", "abort", "quick", "signal"] {
            directory.create_program_command(target, "p").arg(how).run();
            assert_eq!(
                without_discriminators(&list_calls(&directory, &[])),
                without_discriminators(&expected),
                "{target:?} {how}"
            );
            assert_eq!(
                calls_by_function(&load_consistent_profile(&directory))["step"],
                1010
            );
            std::fs::remove_file(directory.join("p.toyprof")).unwrap();
        }
    }
}

fn without_discriminators(rows: &[impl AsRef<str>]) -> Vec<String> {
    let discriminator = regex::Regex::new(r"\.\d+").unwrap();
    rows.iter()
        .map(|row| discriminator.replace_all(row.as_ref(), "").into_owned())
        .collect()
}

#[test]
fn a_signal_at_any_instruction_leaves_contexts_and_totals_in_step() {
    let source = "\
#include <unistd.h>
long cells[64];
static void fill(long n) { for (long i = 0; i < n; i++) cells[i] += i; }
static void twice(long n) { fill(n); fill(n / 2); }
void (*volatile work[])(long) = {fill, twice};
unsigned ualarm(unsigned, unsigned);
int main(void) {
  ualarm(5000, 0);
  for (long i = 0;; i++) work[i & 1](i & 63);
}
";
    for target in Target::list_available() {
        let directory = build_program(target, source, &[MODE]);
        for _ in 0..if target == Target::HOST { 60 } else { 10 } {
            assert!(
                !directory
                    .create_program_command(target, "p")
                    .run()
                    .status
                    .success()
            );
            let profile = load_consistent_profile(&directory);
            let [fill, twice, _] = [0, 1, 2].map(|index| profile.functions[index].calls());
            assert!(
                fill.abs_diff(3 * twice) <= 2,
                "{target:?}: {fill} and {twice}"
            );
            let worst = profile
                .functions
                .iter()
                .filter_map(|function| function.inexact)
                .max();
            assert!(
                worst <= Some(toyprof::profile::Inexact::Interrupted),
                "{target:?}: {worst:?}"
            );
            std::fs::remove_file(directory.join("p.toyprof")).unwrap();
        }
    }
}

#[test]
fn threads_forks_callbacks_dumps_and_separate_objects_add_up() {
    let library = "\
int total;
int weigh(int n) { return n * 3; }
int compare(const void *a, const void *b) { return weigh(*(int *)a) - weigh(*(int *)b); }
";
    let main = "\
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <toyprof.h>
#include <unistd.h>
int weigh(int n);
int compare(const void *a, const void *b);
void *bsearch(const void *, const void *, size_t, size_t, int (*)(const void *, const void *));
static void *work(void *unused) { for (int i = 0; i < 1000; i++) weigh(i); return 0; }
int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 200; i++) {
    pthread_create(&threads[i % 4], 0, work, 0);
    if (i % 4 == 3) for (int j = 0; j < 4; j++) pthread_join(threads[j], 0);
  }
  int sorted[7] = {1, 2, 3, 4, 5, 6, 7};
  bsearch(sorted, sorted, 7, sizeof(int), compare);
  toyprof_dump();
  int child = fork();
  weigh(1);
  if (child) wait(0);
  return 0;
}
";
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.write("library.toy", library);
        directory.write("main.toy", main);
        for file in ["library.toy", "main.toy"] {
            directory
                .toycc_for(target)
                .args([MODE, "-c", file])
                .succeeds();
        }
        directory
            .toycc_for(target)
            .args(["main.o", "library.o", "-o", "p"])
            .succeeds();
        directory.create_program_command(target, "p").succeeds();
        directory
            .create_program_command(target, "p")
            .env("TOYPROF_FILE", "second")
            .succeeds();
        directory
            .toyprof()
            .args(["merge", "-o", "p.toyprof", "p.toyprof", "second"])
            .succeeds();
        let expected = [
            "main = 2",
            "main:10 @ weigh = 4",
            "main:7 @ compare = 6",
            "main:7 @ compare:0 @ weigh = 6",
            "main:7 @ compare:0 @ weigh = 6",
            "work = 400",
            "work:0 @ weigh = 400000",
        ];
        assert_eq!(
            without_discriminators(&list_calls(&directory, &[])),
            expected,
            "{target:?}"
        );
        assert_eq!(
            calls_by_function(&load_consistent_profile(&directory))["weigh"],
            400_016
        );
    }
}

#[test]
fn one_site_with_many_targets_counts_each() {
    let functions: String = (0..300)
        .map(|n| format!("static int f{n}(void) {{ return {n}; }}\n"))
        .collect();
    let names: String = (0..300).map(|n| format!("f{n}, ")).collect();
    let source = format!(
        "{functions}int (*table[])(void) = {{{names}}};\n\
         int main(void) {{ for (int i = 0; i < 900; i++) table[i * 7 % 300](); }}\n"
    );
    let directory = build_program(Target::HOST, &source, &[MODE]);
    for (mebibytes, caller) in [("8", "main:0"), ("0", "__folded__:0")] {
        directory
            .create_program_command(Target::HOST, "p")
            .env("TOYPROF_CONTEXT_MIB", mebibytes)
            .succeeds();
        let rows = list_calls(&directory, &[]);
        assert_eq!(
            rows.iter()
                .filter(|row| row.starts_with(caller) && row.ends_with(" = 3"))
                .count(),
            300
        );
        std::fs::remove_file(directory.join("p.toyprof")).unwrap();
    }
}
