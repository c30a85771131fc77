//! Each example prints what it does under gcc, with and without counters.

use crate::support::{Run, Target, TestDirectory, get_repository_path};

#[test]
fn the_examples_behave_as_under_gcc() {
    let directory = TestDirectory::new();
    for entry in std::fs::read_dir(get_repository_path("examples")).unwrap() {
        let source = entry.unwrap().path();
        if source
            .extension()
            .is_none_or(|extension| extension != "toy")
        {
            continue;
        }
        let output = || {
            directory
                .create_program_command(Target::HOST, "p")
                .arg("8")
                .succeeds()
                .stdout
        };
        directory
            .create_gcc_command(Target::HOST)
            .arg(&source)
            .args(["-o", "p", "-lm"])
            .succeeds();
        let expected = output();
        for flag in ["-O2", "-fprofile"] {
            directory
                .toycc()
                .arg(&source)
                .args([flag, "-o", "p", "-lm"])
                .succeeds();
            assert_eq!(output(), expected, "{} {flag}", source.display());
        }
    }
}
