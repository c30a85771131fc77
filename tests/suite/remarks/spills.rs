//! What the remarks of the pass `regalloc` say, and in what order.

use super::{HOT_FLOAT, extract_number, get_executed_count};
use crate::generator;
use crate::support::{Run, Target, TestDirectory};

#[test]
fn a_float_across_a_call_in_a_hot_loop_ranks_first_and_names_the_call() {
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.train_program(target, HOT_FLOAT);
        let remarks = directory.executed_spills(target);
        assert_eq!(
            remarks[0],
            "p.toy:10:12: remark: `sum` is spilled and reloaded around the call to `log` in the loop \
             at line 9, 5,999 times: 100% of all executed spills and reloads [-Rpass-missed=regalloc]"
        );
        assert!(
            remarks
                .iter()
                .map(|it| get_executed_count(it))
                .rev()
                .is_sorted()
        );

        // Without a profile, the deeper loop seems the worse.
        let guess = &directory.collect_diagnostics(target, "-Rpass-missed=regalloc")[0];
        assert!(
            guess.contains("`rare` is") && guess.contains("`cos` in the loop at line 6"),
            "{guess}"
        );
        assert!(guess.contains("an estimated cost of"), "{guess}");
    }
}

#[test]
fn a_cold_call_that_forces_saves_is_reported_with_zero_spills() {
    let source = "\
#include <stdio.h>
long scale(long value, long factor) {
  if (value < 0) puts(\"negative\");
  return value * factor;
}
long (*volatile chosen)(long, long) = scale;
int main(void) {
  for (int i = 0; i < 1000; i++) chosen(i - 1, 3);
}
";
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.train_program(target, source);
        assert_eq!(
            directory.executed_spills(target)[0],
            "p.toy:3:18: remark: `scale` has 0 spills, but saves and restores 2 registers for what \
             lives across the call to `puts` (a cold call: 1 in 1,000 entries), 4,000 times: 100% of \
             all executed spills and reloads [-Rpass-missed=regalloc]"
        );
    }
}

#[test]
fn nothing_lives_across_a_call_that_never_returns() {
    let remarks = |callee: &str| {
        let directory = TestDirectory::new();
        directory.write("p.toy", format!("#include <stdlib.h>\ndouble half(double x) {{ if (x < 0) {callee}(1); return x / 2; }}"));
        directory
            .collect_diagnostics(Target::HOST, "-c -Rpass-missed=regalloc")
            .len()
    };
    assert_eq!((remarks("exit"), remarks("srand")), (0, 1));
}

#[test]
fn spills_hoisted_out_of_a_loop_count_as_better() {
    let program = |before: &str, within: &str| {
        format!(
            "#include <math.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {{\n  \
             double a = argc, b = argc * 0.5, c = argc * 0.25;\n  {before}\n  \
             for (int i = 0; i < 500 * argc; i++) {{ {within} a = a * 0.5 + 1; }}\n  return a < 0;\n}}\n"
        )
    };
    let versions = [
        program("", "srand(1);"),
        program("a = sin(a); b = sin(b); c = sin(c); a += b * c;", ""),
    ];
    let [inside, hoisted] = versions.map(|source| {
        let directory = TestDirectory::new();
        directory.train_program(Target::HOST, &source);
        let counter = |flags: &[&str], name: &str| {
            let report = directory
                .toycc()
                .args(["-dcounters", "p.toy"])
                .args(flags)
                .succeeds();
            extract_number(&report.stdout, &format!(r"\b{name} = (\d+)"))
        };
        let remarks = directory.executed_spills(Target::HOST);
        let of_values = remarks
            .iter()
            .filter(|it| !it.contains("saves and restores"));
        let measured = counter(&["-fprofile-annotate=p.toyprof"], "spill_cost");
        assert_eq!(
            measured,
            of_values.map(|it| get_executed_count(it)).sum::<u64>()
        );
        (counter(&[], "spill"), counter(&[], "spill_cost"), measured)
    });
    assert!(
        hoisted.0 >= inside.0,
        "the raw count misleads: {hoisted:?} {inside:?}"
    );
    assert!(hoisted.1 < inside.1, "{hoisted:?} {inside:?}");
    assert!(hoisted.2 < 20 && inside.2 >= 500, "{hoisted:?} {inside:?}");
}

/// A function with no call, whose loop on line 3 keeps 40 variables busy.
pub fn generate_high_pressure_function() -> String {
    let each = |text: &dyn Fn(usize) -> String| (0..40).map(text).collect::<String>();
    format!(
        "int main(int argc, char **argv) {{\n{}\n  for (int i = 0; i < 100 * argc; i++) {{\n{}  }}\n  return (0{}) == 1;\n}}\n",
        each(&|n| format!(" long v{n} = argc * {};", n + 2)),
        each(&|n| format!(
            "    v{n} = (v{n} ^ v{}) * v{};\n",
            (n + 7) % 40,
            (n + 23) % 40
        )),
        each(&|n| format!(" ^ v{n}")),
    )
}

#[test]
fn pressure_is_blamed_where_there_is_no_call() {
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.train_program(target, &generate_high_pressure_function());
        let remarks = directory.executed_spills(target);
        let hot: Vec<_> = remarks
            .iter()
            .filter(|it| get_executed_count(it) >= 99)
            .collect();
        assert!(hot.len() >= 10, "{remarks:#?}");
        for remark in hot {
            assert!(
                (42..80).contains(&extract_number(remark, r"(\d+) integers are live")),
                "{remark}"
            );
            assert!(
                remark.contains("in the loop at line 3 under register pressure ("),
                "{remark}"
            );
            assert!(
                remark.contains("remark: `") || remark.contains("computed from `"),
                "{remark}"
            );
            assert!(
                (3..=43).contains(&extract_number(remark, r"p.toy:(\d+)")),
                "{remark}"
            );
        }
    }
}

#[test]
fn a_spill_in_inlined_code_has_its_context() {
    let directory = TestDirectory::new();
    let source = HOT_FLOAT.replace(
        "int main(int argc, char **argv)",
        "static int work(int argc)",
    );
    directory.train_program(
        Target::HOST,
        &(source + "int main(int argc, char **argv) { return work(argc); }\n"),
    );
    let remark = &directory.executed_spills(Target::HOST)[0];
    assert!(remark.starts_with("p.toy:10:12: remark: `sum`"), "{remark}");
    assert!(
        remark.contains("; in `work`, inlined into `main` at p.toy:13:42 ["),
        "{remark}"
    );
}

#[test]
fn the_threshold_keeps_the_hot_remarks_in_order() {
    let directory = TestDirectory::new();
    directory.train_program(Target::HOST, HOT_FLOAT);
    let hotness = |threshold: u64| -> Vec<_> {
        let flags = format!(
            "-fprofile-annotate=p.toyprof -Rpass=. -Rpass-missed=. -Rpass-analysis=. \
             -fsave-optimization-record -fdiagnostics-hotness-threshold={threshold}"
        );
        let remarks = directory.collect_diagnostics(Target::HOST, &flags);
        assert_eq!(
            directory.read("p.opt.yaml").matches("\nHotness:").count(),
            remarks.len()
        );
        let count = |it: &String| match it.contains("(hotness") {
            true => extract_number(it, r"hotness: (?:about )?([\d,]+)"),
            false => get_executed_count(it),
        };
        remarks.iter().map(count).collect()
    };
    let (mut all, hot) = (hotness(0), hotness(3001));
    assert!(all.iter().rev().is_sorted() && all.len() > hot.len() && hot.contains(&3001));
    all.retain(|&count| count >= 3001);
    assert_eq!(all, hot);

    let warning =
        directory.collect_diagnostics(Target::HOST, "-Rpass=. -fdiagnostics-hotness-threshold=1");
    assert!(
        warning.len() == 1 && warning[0].contains("give a profile"),
        "{warning:?}"
    );
    let mut toycc = directory.toycc();
    toycc
        .args(["-fdiagnostics-hotness-threshold=hot", "p.toy"])
        .fails_with("`hot` is not a count");
}

/// The parts must add up to the spill cost, which is found without any trace.
#[test]
fn every_spill_of_generated_programs_is_explained_and_the_code_is_unchanged() {
    let directory = TestDirectory::new();
    let mut explained = 0;
    for seed in 0..12 {
        directory.write("p.toy", generator::generate_program(seed));
        let target = [Target::X86_64, Target::Aarch64][seed as usize % 2];
        let flags = ["-c", "-c -O0", "-c -regalloc single-pass"][seed as usize % 3];
        let mut toycc = directory.toycc_for(target);
        let report = toycc
            .args(flags.split(' '))
            .args(["-dcounters", "p.toy"])
            .succeeds();
        let plain = directory.read_bytes("p.o");
        let remarks =
            directory.collect_diagnostics(target, &format!("{flags} -Rpass-missed=regalloc"));
        assert!(plain == directory.read_bytes("p.o"), "seed {seed}");
        let of_values = remarks
            .iter()
            .filter(|it| !it.contains("saves and restores"));
        let cost: u64 = of_values
            .map(|it| extract_number(it, r"cost of ([\d,]*\d)"))
            .sum();
        assert_eq!(
            cost,
            extract_number(&report.stdout, r"spill_cost = (\d+)"),
            "seed {seed}"
        );
        explained += remarks.len();
    }
    assert!(explained > 100);
}
