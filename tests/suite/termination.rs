//! Counts are right however a program ends. Each program in `tests/termination` says what is true of it:
//!
//! - `// ends: exit N` or `// ends: signal N`, with or without counters;
//! - `// ran N` on a line: its count;
//! - `// about truth` on a line: within one of what the program left in the file `oracle_result`;
//! - `// inexact: NAME...`: the functions that may be marked so; no others may be;
//! - `// only: x86_64`.
//!
//! A C file of the same name is compiled by gcc and linked in.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use toyprof::profile::{Inexact, Profile};

use crate::language::list_directory;
use crate::support::{Outcome, Run, Target, TestDirectory};

/// The count of the first statement on a line.
pub fn line_count(profile: &Profile, line: u32) -> u64 {
    let nodes = profile
        .functions
        .iter()
        .flat_map(|function| &function.nodes);
    let statements = nodes.flat_map(|node| node.statements.iter().map(|place| (place, node.count)));
    statements
        .filter(|(place, _)| place.line == line)
        .min()
        .expect("a statement on the line")
        .1
}

/// Under qemu a signal can then arrive between any two instructions.
pub fn create_interruptible_command(directory: &TestDirectory, target: Target) -> Command {
    let mut command = directory.create_program_command(target, "p");
    command
        .env("QEMU_SINGLESTEP", "1")
        .env("QEMU_ONE_INSN_PER_TB", "1");
    if target == Target::Aarch64 {
        // There a walk from inside glibc's lazy binding can fail, which marks the counts.
        command.env("LD_BIND_NOW", "1");
    }
    command
}

fn describe_termination(outcome: &Outcome) -> String {
    match outcome.status.signal() {
        Some(signal) => format!("signal {signal}"),
        None => format!("exit {}", outcome.status.code().unwrap()),
    }
}

fn check_program(source: &str, companion: Option<&Path>, name: &str) -> Option<Profile> {
    let says = |key: &str| source.lines().find_map(|line| line.strip_prefix(key));
    let mut last = None;
    for target in Target::list_available()
        .into_iter()
        .filter(|target| says("// only: ").is_none_or(|only| target.triple().starts_with(only)))
    {
        let directory = TestDirectory::new();
        directory.write("p.toy", source);
        if let Some(companion) = companion {
            directory
                .create_gcc_command(target)
                .args(["-O2", "-c", "-o", "c.o"])
                .arg(companion)
                .succeeds();
        }
        let run = |flags: &[&str]| {
            directory.write("truth", [0; 8]);
            directory
                .toycc_for(target)
                .args(flags)
                .arg("p.toy")
                .args(companion.map(|_| "c.o"))
                .succeeds();
            if source.contains("ualarm") {
                create_interruptible_command(&directory, target)
            } else {
                directory.create_program_command(target, "p")
            }
            .run()
        };
        let plain = run(&[]);
        assert_eq!(
            Some(&*describe_termination(&plain)),
            says("// ends: "),
            "{name} {target:?}: {}",
            plain.stderr
        );
        for flag in [
            "-fprofile",
            "-fprofile=paths",
            "-fprofile=contexts",
            "-fprofile=events",
        ] {
            let (what, _) = (
                format!("{name} {target:?} {flag}"),
                std::fs::remove_file(directory.join("p.toyprof")),
            );
            let counted = run(&[flag]);
            assert_eq!(
                (
                    describe_termination(&counted),
                    &counted.stdout,
                    &counted.stderr
                ),
                (describe_termination(&plain), &plain.stdout, &plain.stderr),
                "{what}"
            );
            let profile = Profile::load(&directory.join("p.toyprof")).expect(&what);
            if flag == "-fprofile=contexts" {
                crate::contexts::assert_contexts_add_up(&profile, &what);
            }
            let oracle_result = u64::from_le_bytes(
                std::fs::read(directory.join("truth"))
                    .unwrap()
                    .try_into()
                    .unwrap(),
            );
            for (line, text) in (1..).zip(source.lines()) {
                if let Some((_, count)) = text.split_once("// ran ") {
                    assert_eq!(
                        line_count(&profile, line).to_string(),
                        count,
                        "{what}: line {line}"
                    );
                } else if text.ends_with("// about truth") {
                    let count = line_count(&profile, line);
                    assert!(
                        oracle_result > 0 && count.abs_diff(oracle_result) <= 1,
                        "{what}: line {line} has {count}, not {oracle_result}"
                    );
                }
            }
            for function in profile
                .functions
                .iter()
                .filter(|function| function.inexact.is_some())
            {
                let allowed = says("// inexact: ")
                    .is_some_and(|names| names.split(' ').any(|name| name == function.name));
                let is_checked = source.contains("// ran") || source.contains("// about");
                assert!(
                    allowed && (!is_checked || function.inexact == Some(Inexact::Interrupted)),
                    "{what}: `{}` is {:?}",
                    function.name,
                    function.inexact
                );
            }
            let warning = directory
                .toyprof()
                .args(["export", "--format", "json", "p.toyprof"])
                .succeeds()
                .stderr;
            // A frame that is stopped while it looks for its context has not begun, and spoils nothing.
            let may_be_exact = flag == "-fprofile=contexts" && !warning.contains("inexact");
            assert!(
                may_be_exact || warning.contains("inexact") == says("// inexact: ").is_some(),
                "{what}: {warning}"
            );
            last = Some(profile);
        }
    }
    last
}

#[test]
fn each_program_has_the_counts_that_it_states() {
    let mut failed = Vec::new();
    for path in list_directory("tests/termination")
        .iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "toy"))
    {
        let (source, companion) = (
            std::fs::read_to_string(path).unwrap(),
            path.with_extension("c"),
        );
        let name = path.file_stem().unwrap().to_str().unwrap();
        if std::panic::catch_unwind(|| {
            check_program(&source, companion.exists().then_some(&companion), name)
        })
        .is_err()
        {
            failed.push(name.to_owned());
        }
    }
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn any_call_that_ends_the_program_leaves_exact_counts() {
    let source = std::fs::read_to_string(crate::support::get_repository_path(
        "tests/termination/exit_in_loop.toy",
    ))
    .unwrap();
    for (call, ends) in [
        ("abort()", "signal 6"),
        ("signal(SIGABRT, SIG_IGN), abort()", "signal 6"),
        ("_exit(4)", "exit 4"),
        ("quick_exit(5)", "exit 5"),
        ("raise(SIGHUP)", "signal 1"),
        ("raise(SIGINT)", "signal 2"),
        ("raise(SIGFPE)", "signal 8"),
        ("kill(getpid(), SIGTERM)", "signal 15"),
    ] {
        let source = source.replace("exit(3)", call).replace("exit 3", ends);
        check_program(
            &format!("#include <signal.h>\n#include <unistd.h>\nvoid quick_exit(int);\n{source}"),
            None,
            call,
        );
    }
}
