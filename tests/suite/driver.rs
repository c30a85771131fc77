//! The `toycc` command: its outputs, its flags and its bad input.

use std::fs;
use std::process::Stdio;

use crate::support::{Run, Target, TestDirectory, require_tool};

const HELLO: &str = "#include <stdio.h>\nint main(int argc, char **argv) {\n    puts(argv[argc - 1]);\n    return argc;\n}\n";
const CALLER: &str = "int twice(int);\nint main(void) { return twice(21); }\n";
const CALLEE: &str = "int twice(int x) { return 2 * x; }\n";

fn create_directory_with(files: &[(&str, &str)]) -> TestDirectory {
    let directory = TestDirectory::new();
    for (name, text) in files {
        directory.write(name, text);
    }
    directory
}

#[test]
fn run_passes_arguments_and_the_status() {
    for target in Target::list_available() {
        let directory = create_directory_with(&[("my src/héllo.toy", HELLO)]);
        let ran = directory
            .toycc_for(target)
            .args(["my src/héllo.toy", "-run", "--", "a", "-b c"])
            .run();
        assert_eq!(
            (ran.status.code(), &*ran.stdout, &*ran.stderr),
            (Some(3), "-b c\n", "")
        );
        assert_eq!(directory.list_names(""), ["héllo", "my src"]);
    }
}

#[test]
fn run_reports_a_signal() {
    let directory = create_directory_with(&[(
        "p.toy",
        "#include <signal.h>\nint main(void) { return raise(SIGTERM); }",
    )]);
    let ran = directory
        .toycc()
        .args(["-run", "p.toy"])
        .fails_with("SIGTERM");
    assert_eq!(ran.status.code(), Some(128 + 15));
}

#[test]
fn links_sources_objects_and_archives() {
    let directory = create_directory_with(&[("a.toy", CALLER), ("b.c", CALLEE)]);
    directory.toycc().args(["-c", "a.toy", "b.c"]).succeeds();
    directory
        .create_command("ar")
        .args(["rc", "libb.a", "b.o"])
        .succeeds();
    for inputs in [
        &["a.toy", "b.c"][..],
        &["a.o", "b.o"],
        &["a.toy", "libb.a"],
        &["a.o", "-L.", "-lb"],
    ] {
        assert_eq!(
            directory
                .toycc()
                .arg("-run")
                .args(inputs)
                .run()
                .status
                .code(),
            Some(42),
            "{inputs:?}"
        );
    }
}

#[test]
fn an_instrumented_library_brings_in_the_runtime() {
    let directory = create_directory_with(&[("a.toy", CALLER), ("b.c", CALLEE)]);
    directory
        .toycc()
        .args(["-c", "-fprofile", "b.c"])
        .succeeds();
    directory
        .create_command("ar")
        .args(["rc", "libb.a", "b.o"])
        .succeeds();
    directory.toycc().args(["a.toy", "-L.", "-lb"]).succeeds();
    assert_eq!(
        directory
            .create_program_command(Target::HOST, "a")
            .run()
            .status
            .code(),
        Some(42)
    );
    let report = directory.toyprof().args(["show", "a.toyprof"]).succeeds();
    assert!(report.stdout.contains("twice"), "{report:?}");
}

#[test]
fn no_observer_and_no_thread_count_changes_a_byte() {
    let source = crate::support::get_repository_path("examples/avltree.toy");
    let build = |flags: &str| {
        let directory = TestDirectory::new();
        directory
            .toycc()
            .arg(&source)
            .args(flags.split(' '))
            .succeeds();
        fs::read(directory.join("avltree")).unwrap()
    };
    let plain = build("-j1");
    for flags in [
        "-j 4",
        "-dtimings",
        "-dprofile -dgranularity block -dstats -ftime-trace",
        "-fsave-optimization-record",
    ] {
        assert!(build(flags) == plain, "{flags}");
    }
}

#[test]
fn emits_text_that_names_symbols() {
    let directory = create_directory_with(&[("a.toy", CALLER)]);
    let listing = directory
        .toycc()
        .args(["-emit", "asm", "a.toy"])
        .succeeds()
        .stdout;
    assert!(
        listing.starts_with("main:\n") && !listing.contains("userextname"),
        "{listing}"
    );
    directory
        .toycc()
        .args(["-emit", "clif", "a.toy", "-o", "a.clif"])
        .succeeds();
    assert!(directory.read("a.clif").contains("is twice\n"));
    let again = directory.toycc().arg("a.clif").succeeds();
    assert_eq!(again.stderr, "1 function loaded, 1 compiled, 0 failed\n");
    assert_eq!(directory.list_names(""), ["a.clif", "a.toy"]);
}

#[test]
fn bad_input_gets_a_message_and_leaves_nothing() {
    let directory = create_directory_with(&[
        ("a.toy", CALLER),
        ("bad.toy", "int main( {"),
        ("x.txt", ""),
        ("d/a.toy", CALLEE),
        ("junk.o", "junk\0"),
    ]);
    let before = directory.list_names("");
    for (arguments, message) in [
        ("-O2", "no input files"),
        ("absent.toy", "absent.toy: No such file"),
        ("x.txt", "x.txt: expected a .toy"),
        (
            "bad.toy -fsave-optimization-record -dump-into-csv",
            "bad.toy:1:",
        ),
        (
            "a.toy -dtiming",
            "unknown flag `-dtiming`; did you mean `-dtimings`?",
        ),
        (
            "a.toy -dgranularity line",
            "`-dgranularity`: expected file, func or block, not `line`",
        ),
        ("a.toy -dtimings-precision 99", "from 0 to 9"),
        ("a.toy -target mips", "`-target`: expected x86_64-linux-gnu"),
        ("a.toy -O2 -O3", "unknown flag `-O3`; the levels are"),
        ("a.toy -o p -S", "`-emit asm` prints"),
        ("a.toy -j 0", "`-j`: expected a number"),
        ("a.toy -o", "`-o` needs a value"),
        ("a.toy -Rpass=(", "`-Rpass`: regex parse error"),
        ("a.toy", "undefined reference to `twice'"),
        ("a.toy junk.o", "junk.o"),
        ("a.toy -o a.toy", "would overwrite this input"),
        ("-c a.toy -o bad.toy", "would overwrite a source file"),
        (
            "a.toy d/a.toy -o absent/p",
            "absent/p: cannot create the file",
        ),
        ("a.toy d/a.toy -o d", "d: is a directory"),
        ("-c a.toy d/a.toy", "would both be compiled to a.o"),
        ("-c a.toy bad.toy -o p.o", "`-o` names one file"),
        ("-c a.toy -run", "`-run` needs a program"),
        ("a.toy -- 1", "are for `-run`"),
        ("d", "d: holds no .clif file"),
    ] {
        directory
            .toycc()
            .args(arguments.split(' '))
            .fails_with(message);
        assert_eq!(directory.list_names(""), before, "{arguments}");
    }
    let mut no_linker = directory.toycc();
    no_linker
        .args(["a.toy", "d/a.toy"])
        .env("PATH", directory.path())
        .fails_with("cannot run the linker `cc`");
    directory
        .toycc()
        .arg("a.toy")
        .env("TOYCCPARAM", "timing=1")
        .fails_with("TOYCCPARAM: unknown setting `timing`");
    assert_eq!(directory.list_names(""), before);
}

#[test]
fn a_failed_link_keeps_the_old_program() {
    let directory = create_directory_with(&[("a.toy", CALLER), ("a", "old")]);
    directory
        .toycc()
        .arg("a.toy")
        .fails_with("linking with `cc` failed");
    assert_eq!(directory.read("a"), "old");
}

#[test]
fn a_closed_pipe_loses_no_file() {
    let directory = create_directory_with(&[("p.toy", HELLO)]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = directory.toycc();
    command
        .args(["-c", "p.toy", "-dstats", "-ftime-trace"])
        .stdout(writer)
        .stderr(Stdio::piped());
    let ended = command.output().unwrap();
    assert!(
        ended.status.success() && ended.stderr.is_empty(),
        "{ended:?}"
    );
    assert_eq!(directory.list_names(""), ["p.o", "p.o.json", "p.toy"]);
}

#[test]
fn the_manual_lists_every_flag() {
    let help = TestDirectory::new().toycc().arg("--help").succeeds().stdout;
    let manual = fs::read_to_string(crate::support::get_repository_path("docs/flags.md")).unwrap();
    let flags: Vec<_> = help
        .lines()
        .filter(|line| line.starts_with("  -"))
        .collect();
    assert!(flags.len() > 20);
    for line in flags {
        let name = line.trim_start().split([' ', '=', '[']).next().unwrap();
        assert!(
            manual.contains(&format!("`{name}")),
            "docs/flags.md lacks {name}"
        );
    }
}

#[test]
fn a_debugger_names_frames_and_lines() {
    if !require_tool("gdb") {
        return;
    }
    let source = "#include <stdlib.h>\nstatic int inner(int n) {\n    if (n == 0)\n        abort();\n    return inner(n - 1) + 1;\n}\nint main(void) {\n    return inner(1);\n}\n";
    let directory = create_directory_with(&[("p.toy", source)]);
    directory.toycc().args(["-g", "-O0", "p.toy"]).succeeds();
    let trace = directory
        .create_command("gdb")
        .args(["-nx", "-batch", "-ex", "run", "-ex", "bt", "./p"])
        .run()
        .stdout;
    for frame in [
        "inner () at p.toy:4",
        "inner () at p.toy:5",
        "main () at p.toy:8",
    ] {
        assert!(trace.contains(frame), "{trace}");
    }
}
