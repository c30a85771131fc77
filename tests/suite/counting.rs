//! Every way of counting against the plainest one, which puts a counter on every edge.

use toyprof::profile::{Function, NodeEnd, PathEnd, Profile};

use crate::generator;
use crate::language::list_directory;
use crate::support::{Run, Target, TestDirectory};

/// Builds `p.toy` with `flags`, runs it once, and reads its profile.
pub fn collect_profile(
    directory: &TestDirectory,
    target: Target,
    flags: &[&str],
    arguments: &[&str],
) -> Profile {
    let _ = std::fs::remove_file(directory.join("p.toyprof"));
    directory
        .toycc_for(target)
        .args(flags)
        .arg("p.toy")
        .succeeds();
    assert_eq!(
        directory
            .create_program_command(target, "p")
            .args(arguments)
            .run()
            .stderr,
        ""
    );
    Profile::load(&directory.join("p.toyprof")).unwrap()
}

#[track_caller]
pub fn assert_same_counts(found: &[Function], expected: &[Function], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found.inexact, None, "{what}: `{}`", found.name);
        assert_eq!(
            found.nodes.len(),
            expected.nodes.len(),
            "{what}: `{}`",
            found.name
        );
        for (index, (node, oracle_result)) in found.nodes.iter().zip(&expected.nodes).enumerate() {
            assert_eq!(
                node, oracle_result,
                "{what}: node {index} of `{}`",
                found.name
            );
        }
    }
}

/// The paths of each function must add up to its branches.
fn assert_paths_add_up(profile: &Profile, what: &str) {
    let mut sums = std::collections::HashMap::new();
    for route in &profile.paths {
        route
            .steps()
            .for_each(|step| *sums.entry((route.function, step)).or_insert(0) += route.count);
    }
    for (id, function) in (0..).zip(&profile.functions) {
        for (from, node) in (0..)
            .zip(&function.nodes)
            .filter(|(_, node)| matches!(node.end, NodeEnd::Branch { .. }))
        {
            for edge in &node.edges {
                assert_eq!(
                    sums.get(&(id, (from, Some(edge.to)))).copied().unwrap_or(0),
                    edge.count,
                    "{what}: node {from} of `{}`",
                    function.name
                );
            }
        }
    }
}

fn check_counts(source: &str, name: &str, target: Target, builds: &[&[&str]], arguments: &[&str]) {
    let directory = TestDirectory::new();
    directory.write("p.toy", source);
    let oracle_result = collect_profile(
        &directory,
        target,
        &["-O0", "-fprofile=every-edge"],
        arguments,
    );
    std::fs::copy(directory.join("p.toyprof"), directory.join("truth.toyprof")).unwrap();
    assert!(
        oracle_result
            .functions
            .iter()
            .any(|function| function.calls() > 0)
    );
    for flags in builds {
        let (found, what) = (
            collect_profile(&directory, target, flags, arguments),
            format!("{name} {target:?} {flags:?}"),
        );
        assert_same_counts(&found.functions, &oracle_result.functions, &what);
        if flags.contains(&"-fprofile=paths") {
            assert_paths_add_up(&found, &what);
        }
        if flags.contains(&"-fprofile=contexts") {
            crate::contexts::assert_contexts_add_up(&found, &what);
        }
    }
}

const ALWAYS: [&[&str]; 2] = [&["-fprofile"], &["-fprofile=paths"]];
const SEQUENTIAL_THREADS: [&[&str]; 10] = [
    &["-fprofile=contexts"],
    &["-fprofile=contexts", "-fprofile-use=truth.toyprof"],
    &["-fprofile=contexts", "-regalloc", "single-pass"],
    &["-fprofile=events"],
    &["-fprofile=blocks"],
    &["-fprofile", "-fprofile-use=truth.toyprof"],
    &["-fprofile", "-O0"],
    &["-fprofile", "-fprofile-update=atomic"],
    &["-fprofile", "-regalloc", "single-pass"],
    &["-fprofile=paths", "-fprofile-use=truth.toyprof"],
];

#[test]
fn random_programs_count_as_with_a_counter_on_every_edge() {
    for target in Target::list_available() {
        for seed in generator::get_seeds(0..12) {
            let builds = [
                ALWAYS[0],
                ALWAYS[1],
                SEQUENTIAL_THREADS[seed as usize % SEQUENTIAL_THREADS.len()],
            ];
            check_counts(
                &generator::generate_program(seed),
                &format!("seed {seed}"),
                target,
                &builds,
                &[],
            );
        }
    }
}

#[test]
fn the_examples_count_as_with_a_counter_on_every_edge() {
    for target in Target::list_available() {
        for path in list_directory("examples")
            .iter()
            .filter(|path| path.extension().is_some_and(|ending| ending == "toy"))
        {
            check_counts(
                &std::fs::read_to_string(path).unwrap(),
                &path.display().to_string(),
                target,
                &ALWAYS,
                &["7"],
            );
        }
    }
}

#[test]
fn a_variable_that_wraps_does_not_count_its_loop() {
    let source = "
        #include <limits.h>
        volatile int top = INT_MAX, sink;
        volatile unsigned utop = UINT_MAX;
        int main(void) {
          int n = top, left;
          unsigned un = utop;
          left = 9; for (int i = n - 3; i <= n; i++) if (!--left) break;
          left = 9; for (int i = n - 5; i < n; i += 3) if (!--left) break;
          for (int i = n - 3; i != -n + 3; i++) sink = i;
          left = 9; for (unsigned u = un - 3; u <= un; u++) if (!--left) break;
          for (unsigned u = 3; u < 10; u--) sink = u;
          for (int i = n - 9; i <= n - 1; i++) sink = i;
          for (int i = -n + 8; i >= -n + 1; i -= 2) sink = i;
          for (long l = LONG_MAX - n % 7; l != LONG_MIN + 5; l++) sink = l;
          int j = n; do { sink = j; j++; } while (j < -n + 4);
          return 0;
        }";
    for target in Target::list_available() {
        check_counts(source, "wrapping loops", target, &ALWAYS, &[]);
    }
}

#[test]
fn a_counted_loop_and_a_private_function_need_no_counter_of_their_own() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        "
        static long sum(long n) { long s = 0; for (long i = 0; i < n; i++) s += i * i; return s; }
        static int twice(int x) { return 2 * x; }
        int main(int argc, char **argv) { return twice(sum(argc)); }",
    );
    let remarks = directory
        .toycc()
        .args(["-O0", "-fprofile", "-Rpass-analysis=instrument", "p.toy"])
        .succeeds()
        .stderr;
    assert!(
        remarks.contains("`twice` has 2 edges and 0 counters"),
        "{remarks}"
    );
    let remarks = directory
        .toycc()
        .args(["-fprofile", "-Rpass-analysis=instrument", "p.toy"])
        .succeeds()
        .stderr;
    assert!(
        remarks.contains("1 read from a loop's own variable"),
        "{remarks}"
    );
}

#[test]
fn variables_that_step_on_some_ways_stand_in_for_counters() {
    let source = "
        int cells[64];
        long merge(int n) {
          int i = 0, j = n, depth = 0;
          do {
            if (cells[i & 63] & 1) i++, depth -= 3; else j--;
            if (cells[j & 63] & 2) depth += 2;
          } while (i < j);
          return i * depth;
        }
        int main(void) {
          for (int i = 0; i < 64; i++) cells[i] = i * i / 3;
          return merge(500) + merge(7) == 1;
        }";
    for target in Target::list_available() {
        check_counts(
            source,
            "merge",
            target,
            &[&["-fprofile"], &["-fprofile=contexts"]],
            &[],
        );
    }
    let directory = TestDirectory::new();
    directory.write("p.toy", source);
    let flags = ["-c", "-fprofile", "-Rpass-analysis=instrument", "p.toy"];
    let remarks = directory.toycc().args(flags).succeeds().stderr;
    assert!(
        remarks.contains("4 counters, 3 read from a loop's own variable"),
        "{remarks}"
    );
}

#[test]
fn paths_show_which_branches_go_together() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        "\
        int sum;
        static void step(int i) {
          if (i % 10 < 7)
            sum += 1;
          if (i % 10 >= 7)
            sum += 2;
        }
        int main(void) { for (int i = 0; i < 1000; i++) step(i); }",
    );
    collect_profile(&directory, Target::HOST, &["-fprofile=paths"], &[]);
    let report = directory
        .toyprof()
        .args(["paths", "--function", "step", "p.toyprof"])
        .succeeds()
        .stdout;
    let words: Vec<&str> = report.split_whitespace().collect();
    let expected = "2 different paths ran 1000 times in all. \
        Path 1: 700 times (70.0%) in step, p.toy; returns line goes source 2 static void step(int i) { \
        3 true if (i % 10 < 7) 4 sum += 1; 5 false if (i % 10 >= 7) \
        Path 2: 300 times (30.0%) in step, p.toy; returns line goes source 2 static void step(int i) { \
        3 false if (i % 10 < 7) 5 true if (i % 10 >= 7) 6 sum += 2;";
    assert_eq!(words.join(" "), expected);
    assert!(
        directory
            .toyprof()
            .args(["show", "p.toyprof"])
            .succeeds()
            .stdout
            .contains("2 3(true) 4 5(false)")
    );
    collect_profile(&directory, Target::HOST, &["-fprofile"], &[]);
    directory
        .toyprof()
        .args(["paths", "p.toyprof"])
        .fails_with("-fprofile=paths");
}

#[test]
fn a_function_with_too_many_paths_is_cut_and_says_so() {
    let tests: String = (0..70)
        .map(|bit| format!("if (x >> {} & 1) sum += {bit};\n", bit % 60))
        .collect();
    let source = format!(
        "long sum;\nvoid wide(long x) {{\n{tests}}}\nint main(void) {{ for (long i = 0; i < 500; i++) wide(i * 0x9e3779b97f4a7c15); }}"
    );
    check_counts(&source, "wide", Target::HOST, &ALWAYS, &[]);
    let directory = TestDirectory::new();
    directory.write("p.toy", source);
    let paths = collect_profile(&directory, Target::HOST, &["-fprofile=paths"], &[]).paths;
    assert!(
        paths
            .iter()
            .any(|route| matches!(route.end, PathEnd::Cut(_)))
    );
    assert!(
        directory
            .toyprof()
            .args(["paths", "p.toyprof"])
            .succeeds()
            .stdout
            .contains("cut into regions in wide")
    );
}

#[test]
fn a_variable_may_not_hide_a_function_that_the_runtime_calls() {
    let directory = TestDirectory::new();
    let program = |storage| format!("{storage} int dlsym;\nint main(void) {{ return dlsym; }}");
    directory.write("p.toy", program(""));
    directory
        .toycc()
        .args(["-fprofile", "p.toy"])
        .fails_with("the global variable `dlsym` hides a C library function");
    directory.write("p.toy", program("static"));
    let counted = collect_profile(&directory, Target::HOST, &["-fprofile"], &[]);
    assert_eq!(counted.functions.len(), 1);
}

#[test]
fn the_counter_plan_of_one_function_is_printed() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        "int g(int); int f(int n) { return n ? g(n) : 0; } int h(void) { return 1; }",
    );
    let print_plan = |mode: &str| {
        let flags = ["-c", mode, "-dcounter-plan=f", "p.toy"];
        directory.toycc().args(flags).succeeds().stdout
    };
    let plan = print_plan("-fprofile");
    assert!(
        plan.starts_with("counter plan of `f`\n  node0: ") && !plan.contains("`h`"),
        "{plan}"
    );
    assert!(
        plan.contains("ends in a call") && plan.contains("  counter1: node"),
        "{plan}"
    );
    assert!(print_plan("-fprofile=paths").contains(" paths, each with a counter"));
}
