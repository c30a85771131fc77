//! `toycc MODULE.wasm`.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::time::Duration;

use toyprof::profile::Profile;

use super::artifacts::COMPONENT;
use super::compile_c_to_wasm;
use super::sources::read_line_counts;
use crate::support::{Run, TestDirectory, wait_with_timeout};

const ADDER: &str = r#"(module
  (func $add (export "add") (param i32 f64) (result f64 i32)
    (f64.add (f64.convert_i32_s (local.get 0)) (local.get 1)) (local.get 0)))"#;

fn write_module(text: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("p.wasm", wat::parse_str(text).unwrap());
    directory
}

#[test]
fn it_writes_wasmtimes_artifact_and_times_each_function() {
    let directory = write_module(ADDER);
    let flags = [
        "-dtimings",
        "-dcounters",
        "-dgranularity",
        "func",
        "p.wasm",
        "-o",
        "p.cwasm",
    ];
    let printed = directory.toycc().args(flags).succeeds().stdout;
    assert!(
        printed.contains("function=add") && printed.contains("regalloc"),
        "{printed}"
    );
    let expected = wasmtime::Engine::default().precompile_module(&directory.read_bytes("p.wasm"));
    assert!(directory.read_bytes("p.cwasm") == expected.unwrap());
    let listing = directory
        .toycc()
        .args(["-emit", "asm", "p.wasm"])
        .succeeds()
        .stdout;
    assert!(listing.starts_with("add:"), "{listing}");
}

#[test]
fn invoke_calls_an_export_with_arguments() {
    let directory = write_module(ADDER);
    let invoke = |words: &str| {
        let mut command = directory.toycc();
        command
            .args(["-run", "-invoke", "add", "p.wasm", "--"])
            .args(words.split(' '));
        command
    };
    assert_eq!(invoke("-2 0.5").succeeds().stdout, "-1.5\n-2\n");
    invoke("1").fails_with("`add` takes 2 arguments, and 1 follow");
    invoke("x 1").fails_with("`x` is not a value of the type i32");
}

#[test]
fn a_cargo_runner_passes_arguments_variables_and_directories() {
    let source = r#"#include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            char text[16] = "";
            fgets(text, sizeof text, fopen("/data/in.txt", "r"));
            printf("%s %s %s %d\n", argv[1], getenv("KEY"), text, getenv("PATH") != 0);
            return 7;
        }"#;
    let directory = TestDirectory::new();
    if !compile_c_to_wasm(&directory, source, "-O1") {
        return;
    }
    directory.write("the input/in.txt", "read");
    let outcome = (directory.toycc())
        .args(["-fprofile", "-dir", "the input::/data", "-env", "KEY=a=b"])
        .args(["-run", "--", "p.wasm", "--flag"])
        .env("TOYPROF_FILE", "chosen.toyprof")
        .run();
    assert_eq!(outcome.status.code(), Some(7), "{}", outcome.stderr);
    assert!(
        outcome.stdout.starts_with("--flag a=b read 0\n"),
        "{}",
        outcome.stdout
    );
    assert_eq!(
        Profile::load(&directory.join("chosen.toyprof"))
            .unwrap()
            .runs,
        1
    );
}

#[test]
fn a_component_is_counted_through_its_adapter() {
    let directory = write_module(COMPONENT);
    for _ in 0..2 {
        let outcome = directory
            .toycc()
            .args(["-fprofile", "-run", "p.wasm"])
            .run();
        assert_eq!(outcome.status.code(), Some(134), "{}", outcome.stderr);
    }
    let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
    let counts: Vec<_> = (profile.functions.iter())
        .map(|function| (function.name.as_str(), function.calls(), function.inexact))
        .collect();
    assert_eq!(counts, [("divide", 8, None), ("countdown", 2, None)]);
}

#[test]
fn ctrl_c_leaves_exact_counts_in_a_loop_and_in_a_blocking_call() {
    let source = r#"#include <stdio.h>
        volatile int cell;
        void descend(int depth, int blocks) {
            if (depth > 0)
                descend(depth - 1, blocks);
            puts("ready"), fflush(stdout);
            if (blocks)
                getchar();
            for (;;)
                cell++;
        }
        int main(int argc, char **argv) { descend(50, argc > 1); }"#;
    for arguments in [&[][..], &["blocks"]] {
        let directory = TestDirectory::new();
        if !compile_c_to_wasm(&directory, source, "-O0 -g") {
            return;
        }
        let mut command = directory.toycc();
        command
            .args(["-fprofile", "-run", "p.wasm", "--"])
            .args(arguments);
        // SAFETY: `signal` is safe after `fork`.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let _input = child.stdin.take();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(output.next().unwrap().unwrap(), "ready");
        // This only makes it likely that the guest is past its output; any moment is exact.
        std::thread::sleep(Duration::from_millis(200));
        // SAFETY: the child has not been waited for, so the id is its own.
        unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
        let status = wait_with_timeout(&mut child, Duration::from_secs(20));
        assert_eq!(
            status.and_then(|status| status.signal()),
            Some(libc::SIGINT)
        );
        let counts = read_line_counts(&directory);
        assert_eq!(
            [4, 5, 6].map(|line| counts[&line]),
            [51, 50, 1],
            "{arguments:?}"
        );
    }
}

#[test]
fn bad_input_names_the_file_and_the_cause() {
    let directory =
        write_module(r#"(module (import "env" "absent" (func)) (func (export "_start")))"#);
    let run_toycc = |words: &str| {
        let mut command = directory.toycc();
        command.args(words.split(' '));
        command
    };
    run_toycc("-run p.wasm").fails_with("p.wasm: unknown import: `env::absent`");
    run_toycc("-fprofile p.wasm -o p.cwasm").fails_with("cannot be saved; use `-run`");
    run_toycc("-run p.wasm -o p.cwasm").fails_with("cannot go with `-o`");
    run_toycc("-dir . p.wasm").fails_with("need `-run`");
    run_toycc("-run -dir absent p.wasm").fails_with("`-dir`: absent: No such file");

    let bytes = wat::parse_str(ADDER).unwrap();
    directory.write("truncated.wasm", &bytes[..30]);
    run_toycc("truncated.wasm")
        .fails_with("truncated.wasm: not valid WebAssembly: unexpected end-of-file");
    directory.write("text.wasm", ADDER);
    run_toycc("text.wasm").fails_with("text.wasm: not a WebAssembly binary");
    directory.write(
        "invalid.wasm",
        wat::parse_str("(module (func (result i32)))").unwrap(),
    );
    run_toycc("-dcounters invalid.wasm").fails_with("type mismatch");
    directory.write("library.wasm", &bytes);
    run_toycc("-run library.wasm").fails_with("library.wasm: it exports no function `_start`");
}
