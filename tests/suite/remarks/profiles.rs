//! `-fprofile-annotate` and `-fprofile-use` with profiles that are fresh, stale and wrong.

use super::{HOT_FLOAT, get_executed_count};
use crate::generator;
use crate::support::{Run, Target, TestDirectory, get_repository_path};

const TWO_FUNCTIONS: &str = "\
#include <math.h>
#include <stdio.h>
double logs(int n) {
  double sum = 0;
  for (int i = 1; i <= n; i++) sum += log(i);
  return sum;
}
double sines(int n) {
  double sum = 0;
  for (int i = 1; i <= n; i++) sum += sin(i);
  return sum;
}
double (*volatile table[2])(int) = {logs, sines};
int main(void) { printf(\"%.3f\\n\", table[0](500) + table[1](70)); }
";

#[test]
fn annotating_leaves_every_byte_of_the_plain_build() {
    let example =
        |name| std::fs::read_to_string(get_repository_path("examples").join(name)).unwrap();
    let directory = TestDirectory::new();
    for target in Target::list_available() {
        for (source, size) in [
            (HOT_FLOAT.to_owned(), "1"),
            (example("calculator.toy"), "50"),
            (example("life.toy"), "2"),
        ] {
            directory.write("p.toy", source);
            directory.collect_diagnostics(target, "-fprofile");
            directory
                .create_program_command(target, "p")
                .env("TOYPROF_FILE", "run.toyprof")
                .arg(size)
                .succeeds();
            directory.collect_diagnostics(target, "");
            let plain = directory.read_bytes("p");
            for flags in ["", "-fsave-optimization-record -dcounters"] {
                let warnings = directory.collect_diagnostics(
                    target,
                    &format!("-fprofile-annotate=run.toyprof {flags}"),
                );
                assert_eq!(warnings, [""; 0]);
                assert!(plain == directory.read_bytes("p"), "{target:?} {flags}");
            }
            std::fs::remove_file(directory.join("run.toyprof")).unwrap();
        }
    }
}

#[test]
fn moved_lines_and_comments_lose_nothing() {
    let directory = TestDirectory::new();
    directory.train_program(Target::HOST, TWO_FUNCTIONS);
    let counts = || -> Vec<_> {
        directory
            .executed_spills(Target::HOST)
            .iter()
            .map(|it| get_executed_count(it))
            .collect()
    };
    let before = counts();
    let lines: Vec<_> = TWO_FUNCTIONS.lines().collect();
    let swapped = [&lines[..2], &lines[7..12], &lines[2..7], &lines[12..]].concat();
    let edited = swapped
        .join(" // a comment\r\n\r\n")
        .replace("sum +=", "\n/* more */ sum\t+=");
    directory.write("p.toy", format!("\u{feff}{edited}"));
    assert_eq!(counts(), before);
    assert_eq!(
        directory.collect_diagnostics(Target::HOST, "-fprofile-use=p.toyprof"),
        [""; 0]
    );
}

#[test]
fn a_moved_use_of_the_line_macro_is_no_change() {
    let source = "int line;\nint main(void) { line = __LINE__; return 0; }\n";
    let directory = TestDirectory::new();
    directory.train_program(Target::HOST, source);
    directory.write("p.toy", format!("\n\n{source}"));
    assert_eq!(
        directory.collect_diagnostics(Target::HOST, "-fprofile-use=p.toyprof"),
        [""; 0]
    );
}

#[test]
fn only_changed_functions_lose_their_counts_and_each_is_named() {
    let directory = TestDirectory::new();
    directory.train_program(Target::HOST, TWO_FUNCTIONS);
    let logs = |remarks: &[String]| {
        get_executed_count(remarks.iter().find(|it| it.contains("`log`")).unwrap())
    };
    let before = logs(&directory.executed_spills(Target::HOST));
    let edited = TWO_FUNCTIONS.replace("sin(i)", "sin(i + 1)") + "int added(void) { return 1; }\n";
    directory.write("p.toy", edited);
    let warnings = [
        "warning: p.toyprof: `sines` has changed since this profile was taken; run the program again",
        "warning: p.toyprof: `added` is not in this profile; run the program again",
    ];
    assert_eq!(
        directory.collect_diagnostics(Target::HOST, "-fprofile-use=p.toyprof"),
        warnings
    );
    let said = directory.executed_spills(Target::HOST);
    assert_eq!(said[..2], warnings);
    assert_eq!(logs(&said), before);
    let mut sines = said.iter().filter(|it| it.contains("`sin`")).peekable();
    assert!(
        sines.peek().is_some() && sines.all(|it| it.contains("estimated cost")),
        "{said:#?}"
    );
}

#[test]
fn a_wrong_profile_never_changes_what_a_program_does() {
    let directory = TestDirectory::new();
    let output = |flags: &str| {
        directory.collect_diagnostics(Target::HOST, flags);
        let outcome = directory.create_program_command(Target::HOST, "p").run();
        (outcome.status, outcome.stdout)
    };
    // Generated programs share their functions' names, and nothing else.
    directory.write("p.toy", generator::generate_program(100));
    output("-fprofile");
    for seed in 101..104 {
        directory.write("p.toy", generator::generate_program(seed));
        assert_eq!(output("-fprofile-use=p.toyprof"), output(""), "seed {seed}");
    }

    // The code is the same, but the data that steers it is not: all that was cold is now hot.
    let steered = |mode: u32| {
        format!(
            "#include <stdio.h>\nint mode = {mode};\n\
             static long step(long x, int k) {{\n  switch (k) {{\n    case 0: return x + 3;\n    \
             case 1: return x * 5 % 1009;\n    case 2: case 3: return x ^ 77;\n    default: return -x;\n  }}\n}}\n\
             int main(void) {{\n  long x = 1;\n  for (int i = 0; i < (mode ? 3 : 90000); i++) x += i & 7;\n  \
             for (int i = 0; i < 9000; i++) x = mode && i % 3 ? step(x, i % 6) + 1 : step(x, 0);\n  \
             printf(\"%ld\\n\", x);\n}}\n"
        )
    };
    for (trained, run) in [(0, 1), (1, 0)] {
        std::fs::remove_file(directory.join("p.toyprof")).unwrap();
        directory.train_program(Target::HOST, &steered(trained));
        directory.write("p.toy", steered(run));
        let said =
            directory.collect_diagnostics(Target::HOST, "-fprofile-use=p.toyprof -Rpass=pgo");
        assert!(said[0].contains("-Rpass=pgo"), "{said:?}");
        assert_eq!(output("-fprofile-use=p.toyprof"), output(""));
    }
}

#[test]
fn a_missing_or_corrupt_profile_is_an_error_that_names_it() {
    let directory = TestDirectory::new();
    directory.train_program(Target::HOST, HOT_FLOAT);
    let whole = directory.read_bytes("p.toyprof");
    directory.write("cut.toyprof", &whole[..whole.len() / 2]);
    for name in ["cut.toyprof", "absent.toyprof", "p.toy"] {
        let flag = format!("-fprofile-use={name}");
        directory
            .toycc()
            .args([&flag, "-o", "out", "p.toy"])
            .fails_with(name);
        assert!(!directory.join("out").exists());
    }
}
