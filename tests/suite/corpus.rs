//! `.clif` files and directories.

use std::fs;

use crate::compile_time::{parse_rows, sum_counter};
use crate::support::{Run, Target, TestDirectory, get_repository_path};

pub const CONTROL: &str = include_str!("../clif/control.clif");

#[test]
fn any_terminator_compiles_and_has_block_counters() {
    let directory = TestDirectory::new();
    directory.write(
        "control.clif",
        format!("\u{feff}{}", CONTROL.replace('\n', "\r\n").trim_end()),
    );
    for target in [Target::X86_64, Target::Aarch64] {
        for allocator in ["backtracking", "single-pass"] {
            let flags = [
                "control.clif",
                "-dcounters",
                "-dgranularity",
                "block",
                "-regalloc",
                allocator,
            ];
            let compiled = directory.toycc_for(target).args(flags).succeeds();
            assert_eq!(
                compiled.stderr,
                "5 functions loaded, 5 compiled, 0 failed\n"
            );
            assert!(sum_counter(&parse_rows(&compiled.stdout), "function=catches", "spill") > 0);
        }
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn an_object_of_clif_links() {
    let directory = TestDirectory::new();
    directory.write("control.clif", CONTROL);
    directory.write(
        "p.toy",
        "int table(int), catches(int);\nint main(void) { return table(2) + catches(4); }",
    );
    directory.toycc().args(["-c", "control.clif"]).succeeds();
    assert_eq!(
        directory
            .toycc()
            .args(["-run", "p.toy", "control.o"])
            .run()
            .status
            .code(),
        Some(10 + 18)
    );
}

#[test]
fn each_failure_is_named_and_the_rest_compile() {
    let directory = TestDirectory::new();
    let faults = "function %syntax() {\nblock0:\n    frobnicate\n}\n\
                  function %invalid() -> i32 {\nblock0:\n    return\n}\n\
                  function %unlowerable(i128) -> i128 {\nblock0(v0: i128):\n    v1 = udiv v0, v0\n    return v1\n}\n\
                  function %empty() {\n}\n\
                  function %table() {\nblock0:\n    return\n}\n";
    directory.write("corpus/a.clif", CONTROL);
    directory.write("corpus/deep/b.clif", faults);
    directory.write("corpus/c.clif", "; nothing");
    directory.write(
        "corpus/d.clif",
        "function %huge(i8) {\nblock0(v4000000000: i8):\n    return\n}",
    );
    directory.write("corpus/notes.txt", "not IR");
    let flags = ["corpus", "-c", "-dcounters", "-dgranularity", "func"];
    let ended = directory
        .toycc()
        .args(flags)
        .fails_with("9 functions loaded, 6 compiled, 6 failed (3 of them while being read)\n");
    for named in [
        "c.clif: holds no function",
        "d.clif:2: cannot read `huge`: the number of `v4000000000`",
        "b.clif:3: cannot read `syntax`",
        "b.clif:5: cannot compile `invalid`",
        "b.clif:9: cannot compile `unlowerable`",
        "b.clif:14: cannot compile `empty`",
    ] {
        assert!(ended.stderr.contains(named), "{}", ended.stderr);
    }
    assert!(ended.stdout.contains("function=table.2\n"));
    assert!(!directory.join("corpus.o").exists());
}

#[test]
fn output_is_the_same_at_any_thread_count() {
    let directory = TestDirectory::new();
    directory.write("corpus/control.clif", CONTROL.repeat(20));
    for name in ["avltree", "calculator", "nbody"] {
        let (source, dump) = (
            get_repository_path(format!("examples/{name}.toy")),
            format!("corpus/{name}.clif"),
        );
        directory
            .toycc()
            .arg(source)
            .args(["-emit", "clif", "-o", &dump])
            .succeeds();
    }
    let [one, many] = ["1", "5"].map(|threads| {
        let flags =
            "corpus -c -dcounters -dgranularity block -dstats -Rpass-missed=. -j".split(' ');
        let ended = directory.toycc().args(flags).arg(threads).succeeds();
        (
            ended.stdout,
            ended.stderr,
            fs::read(directory.join("corpus.o")).unwrap(),
        )
    });
    assert!(one == many);
}

#[test]
fn set_lines_apply_to_their_own_file() {
    let directory = TestDirectory::new();
    let body = "function %f() -> i64 {\nblock0:\n v0 = get_pinned_reg.i64\n return v0\n}\n";
    let header = "\u{feff}set enable_pinned_reg no_such=1 ; a comment\r\n";
    directory.write("with.clif", format!("{header}{body}"));
    directory.write("without.clif", body);
    let outcome = directory.toycc().args(["with.clif", "without.clif"]).run();
    for expected in [
        "with.clif:1: ignoring `no_such=1`",
        "without.clif:1: cannot compile `f`",
        "2 functions loaded, 1 compiled, 1 failed",
    ] {
        assert!(outcome.stderr.contains(expected), "{}", outcome.stderr);
    }
    (directory
        .toycc()
        .args(["with.clif", "without.clif", "-o", "both.o"]))
    .fails_with("have different `set` lines");
}

#[test]
fn foreign_conventions_and_opcodes_are_named() {
    let directory = TestDirectory::new();
    let function = "function %f(i64) -> i64 apple_aarch64 {\nblock0(v0: i64):\n return v0\n}\n";
    directory.write("convention.clif", function);
    (directory.toycc_for(Target::X86_64).arg("convention.clif"))
        .fails_with("the calling convention `apple_aarch64` is not one of x86_64");
    directory.write(
        "opcode.clif",
        "function %f() {\nblock0:\n v0 = null.i64\n return\n}\n",
    );
    (directory.toycc().arg("opcode.clif")).fails_with("another version of Cranelift");
}

#[test]
fn call_results_in_spill_slots_are_spills() {
    const RESULT_COUNT: usize = 40;
    let types = ["i64"; RESULT_COUNT].join(", ");
    let values: Vec<_> = (0..RESULT_COUNT).map(|index| format!("v{index}")).collect();
    let values = values.join(", ");
    let directory = TestDirectory::new();
    directory.write(
        "f.clif",
        format!(
            "function %f() tail {{\n fn0 = %g() -> {types} tail\n fn1 = %h({types}) tail\n\
             block0:\n {values} = call fn0()\n call fn1({values})\n return\n}}\n"
        ),
    );
    for target in [Target::X86_64, Target::Aarch64] {
        let count = |granularity: &str, counter: &str| {
            let flags = ["f.clif", "-dcounters", "-dgranularity", granularity];
            let tree = directory.toycc_for(target).args(flags).succeeds().stdout;
            let pattern = regex::Regex::new(&format!(r"\b{counter} = (\d+)")).unwrap();
            pattern.captures(&tree).unwrap()[1].parse::<u64>().unwrap()
        };
        assert!(count("func", "stack_operand") > 0);
        assert!(count("func", "spill") >= count("func", "stack_operand"));
        assert_eq!(count("block", "spill"), count("func", "spill"));
    }
}

#[test]
fn verify_checks_the_output_of_the_instrumenter() {
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        "int main(int argc, char **argv) { return argc > 1; }",
    );
    let flags = "-c -verify -fprofile -dtimings -dtimings-precision 9 p.toy";
    let tree = directory.toycc().args(flags.split(' ')).succeeds().stdout;
    let (_, rest) = tree.split_once("before_lowering").unwrap();
    assert!(
        rest.split_once("generate").unwrap().0.contains("verify"),
        "{tree}"
    );
}
