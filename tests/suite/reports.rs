//! `toyprof show`, `annotate` and `diff` on real profiles.

use crate::support::{Run, Target, TestDirectory};

pub const PROGRAM: &str = "\
#include <stdlib.h>
static int never(int n) { return n; } static int twice(int n) { if (n > 6) return n; return 2 * n; }
static int kind(int n) {
\tswitch (n % 3) {
\tcase 0: return 5;
\tcase 1: return twice(n);
\t}
\treturn 0;
}
int main(int argc, char **argv) {
  int turns = atoi(argv[1]), sum = 0;
  for (int i = 0; i < turns; i++) {
    if (i % 4 == 0 &&
        i > 0)
      sum += 1;
    sum += kind(i);
  }
  if (sum < 0)
    return never(sum);
  return 0;
}
";

/// Builds `source` as `p.toy` with `flags`, and runs it once to give `p.toyprof`.
pub fn profile_program(source: &str, flags: &[&str], argument: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    profile_in(&directory, source, flags, argument);
    directory
}

fn profile_in(directory: &TestDirectory, source: &str, flags: &[&str], argument: &str) {
    directory.write("p.toy", source);
    directory.toycc().args(flags).arg("p.toy").succeeds();
    directory
        .create_program_command(Target::HOST, "p")
        .arg(argument)
        .succeeds();
}

/// A profile of a program that a signal stopped in `spin`.
pub fn inexact_profile() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        "int spin(int *p) {\n  return *p + 1;\n}\nint *p;\nint main(void) { return spin(p); }\n",
    );
    directory.toycc().args(["-fprofile", "p.toy"]).succeeds();
    assert!(
        !directory
            .create_program_command(Target::HOST, "p")
            .run()
            .status
            .success()
    );
    directory
}

/// What a subcommand prints, with each run of blanks made one space.
fn run_report(directory: &TestDirectory, arguments: &[&str]) -> Vec<String> {
    let stdout = directory.toyprof().args(arguments).succeeds().stdout;
    assert!(!stdout.contains('\x1b'), "colour in a file");
    stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[track_caller]
fn assert_rows(report: &[String], patterns: &[&str]) {
    for pattern in patterns {
        let expression =
            regex::Regex::new(&format!("^{}$", regex::escape(pattern).replace("_", ".*"))).unwrap();
        assert!(
            report.iter().any(|row| expression.is_match(row)),
            "no `{pattern}` in\n{}",
            report.join("\n")
        );
    }
}

#[test]
fn show_ranks_functions_lines_and_branches() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    let rows = run_report(&directory, &["show", "p.toyprof"]);
    assert_rows(
        &rows,
        &[
            "_ statements in 1 run reached 3 of 4 functions, _",
            "36 _% 12 kind p.toy:3",
            "12 _% p.toy:16 sum += kind(i);",
            "12 75.0% false p.toy:13:_ if (i % 4 == 0 &&",
        ],
    );
    let shortest = run_report(&directory, &["show", "p.toyprof", "-n", "1"]);
    assert_rows(&shortest, &["36 45.6% 12 kind p.toy:3"]);
    assert_eq!(shortest.len(), 13, "{shortest:#?}");
}

#[test]
fn annotate_counts_a_line_by_its_first_statement() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    assert_rows(
        &run_report(&directory, &["annotate", "p.toyprof"]),
        &[
            "| 1 | #include <stdlib.h>",
            "0 | 2 | static int never_",
            "| | ^ true: 2 (50.0%), false: 2 (50.0%)",
            "4 | 5 | case 0: return 5;",
            "| | ^ case 1: 4 (33.3%)",
            "1 | 12 | for _",
            "12 | 13 | if (i % 4 == 0 &&",
            "3 | 14 | i > 0)",
            "2 | 15 | sum += 1;",
            "0 | 19 | return never(sum);",
        ],
    );
    let one = run_report(
        &directory,
        &["annotate", "p.toyprof", "-f", "kind", "--no-branches"],
    );
    assert_eq!(
        (one.len(), &*one[1]),
        (8, "12 | 3 | static int kind(int n) {")
    );
    directory
        .toyprof()
        .args(["annotate", "p.toyprof", "-f", "kin"])
        .fails_with("no function `kin`");
}

#[test]
fn a_source_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", PROGRAM.trim_end().replace('\n', "\r\n"));
    let [clean, saved] = [PROGRAM, &saved].map(|source| {
        let directory = profile_program(source, &["-fprofile"], "12");
        directory
            .toyprof()
            .args(["annotate", "p.toyprof"])
            .succeeds()
            .stdout
    });
    assert_eq!(clean, saved);
}

#[test]
fn the_source_is_found_after_a_move_and_an_edit_is_noticed() {
    let (built, elsewhere) = (
        profile_program(PROGRAM, &["-fprofile"], "12"),
        TestDirectory::new(),
    );
    std::fs::copy(built.join("p.toyprof"), elsewhere.join("p.toyprof")).unwrap();
    let expected = run_report(&built, &["annotate", "p.toyprof"]);
    assert_eq!(run_report(&elsewhere, &["annotate", "p.toyprof"]), expected);

    built.write("p.toy", format!("\n{PROGRAM}"));
    for command in ["show", "annotate"] {
        assert_rows(
            &run_report(&elsewhere, &[command, "p.toyprof"]),
            &["_p.toy: the source has changed_"],
        );
    }
    drop(built);
    assert_rows(
        &run_report(&elsewhere, &["annotate", "p.toyprof"]),
        &["_cannot read the source_", "2 | 15 |"],
    );
    elsewhere.write("src/p.toy", PROGRAM);
    assert_eq!(
        run_report(&elsewhere, &["annotate", "p.toyprof", "-s", "src"]),
        expected
    );
}

#[test]
fn diff_follows_moved_functions_and_tells_edited_ones() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "12");
    std::fs::rename(directory.join("p.toyprof"), directory.join("old")).unwrap();
    assert_eq!(run_report(&directory, &["diff", "old", "old"]).len(), 1);

    let edited = PROGRAM
        .replace("never", "seldom")
        .replace("kind(i);", "kind(3 * i);");
    profile_in(
        &directory,
        &format!("// Two more\n// lines.\n{edited}"),
        &["-fprofile"],
        "12",
    );
    assert_rows(
        &run_report(&directory, &["diff", "old", "p.toyprof"]),
        &[
            "12 0 -12 -100.0% 4 0 twice p.toy:4",
            "_ main (edited) p.toy:12",
            "_ never (gone) p.toy:2",
            "_ seldom (new) p.toy:4",
            "4 12 +8 +200.0% p.toy:7 case 0: return 5;",
            "33.3% 100% case 0 p.toy:6:_",
            "12 main p.toy:18 sum += kind(3 * i);",
        ],
    );
}

#[test]
fn every_report_marks_inexact_counts() {
    let directory = inexact_profile();
    for command in [&["show"][..], &["annotate"], &["diff", "p.toyprof"]] {
        let rows = run_report(&directory, &[command, &["p.toyprof"]].concat());
        assert_rows(&rows, &["~ inexact: stopped by a signal_spin_"]);
        assert!(
            rows.iter().filter(|row| row.starts_with('~')).count() > 1,
            "{rows:#?}"
        );
    }
}

#[test]
fn a_bad_profile_is_named() {
    let directory = profile_program(PROGRAM, &["-fprofile"], "1");
    directory.write(
        "cut",
        &std::fs::read(directory.join("p.toyprof")).unwrap()[..100],
    );
    let commands = [
        &["show"][..],
        &["annotate"],
        &["diff", "p.toyprof"],
        &["contexts"],
        &["export", "--format=csv", "-o", "out"],
    ];
    for command in commands {
        directory
            .toyprof()
            .args(command)
            .arg("absent")
            .fails_with("error: absent: ");
        directory
            .toyprof()
            .args(command)
            .arg("cut")
            .fails_with("error: cut: the profile is truncated");
        directory
            .toyprof()
            .args(command)
            .arg("p.toy")
            .fails_with("error: p.toy: ");
    }
    assert!(!directory.join("out").exists());
}

#[test]
fn a_switch_on_characters_is_labelled_with_them() {
    let source = "int main(int argc, char **argv) {\n  switch (*argv[1]) { case '+': return 0; case '\\n': return 1; }\n  return 2;\n}\n";
    let directory = profile_program(source, &["-fprofile"], "+");
    let text = directory
        .toyprof()
        .args(["annotate", "p.toyprof"])
        .succeeds()
        .stdout;
    assert!(
        text.contains("case '+'") && text.contains(r"case '\n'"),
        "{text}"
    );
}
