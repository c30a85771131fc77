//! What all of toyprof's subcommands share.

use crate::support::{Run, TestDirectory};

#[test]
fn prints_its_version() {
    let outcome = TestDirectory::new().toyprof().arg("--version").succeeds();
    assert_eq!(
        outcome.stdout,
        format!("toyprof {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn suggests_the_near_subcommand() {
    TestDirectory::new()
        .toyprof()
        .arg("completion")
        .fails_with("'completions'");
}

#[test]
fn bash_accepts_the_completions() {
    let directory = TestDirectory::new();
    directory.write(
        "script",
        directory
            .toyprof()
            .args(["completions", "bash"])
            .succeeds()
            .stdout,
    );
    let check = "source ./script && complete -p toyprof";
    directory
        .create_command("bash")
        .args(["-c", check])
        .succeeds();
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let directory = TestDirectory::new();
    let output = directory
        .toyprof()
        .args(["completions", "bash"])
        .stdout(writer)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let directory = TestDirectory::new();
    let output = directory
        .toyprof()
        .args(["completions", "bash"])
        .stdout(full)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        output.stderr.starts_with(b"error: standard output: "),
        "{output:?}"
    );
}
