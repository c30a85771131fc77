//! Toy programs do what they do under gcc: on both targets, optimised or not, counted or not.

use std::fs;
use std::path::{Path, PathBuf};

use crate::generator;
use crate::support::{Run, Target, TestDirectory, get_repository_path};

/// In order: the last uses the profile that the one before wrote.
const BUILDS: [&[&str]; 5] = [
    &["-O0"],
    &["-O2"],
    &["-O0", "-fprofile"],
    &["-O2", "-fprofile"],
    &["-O2", "-fprofile-use=built.toyprof"],
];

/// The entries of one of the repository's directories, in order.
pub fn list_directory(directory: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(get_repository_path(directory)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn is_toy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toy")
}

fn behaves_as_under_gcc(sources: &[PathBuf], arguments: &[&str]) {
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        let behaviour = |name: &str| {
            let outcome = directory
                .create_program_command(target, name)
                .args(arguments)
                .run();
            (
                outcome.status.to_string().replace(" (core dumped)", ""),
                outcome.stdout,
            )
        };
        directory
            .create_gcc_command(target)
            .args(sources)
            .args(["-w", "-o", "oracle", "-lm", "-pthread"])
            .succeeds();
        let expected = behaviour("oracle");
        for flags in BUILDS {
            directory
                .toycc_for(target)
                .args(flags)
                .args(sources)
                .args(["-o", "built"])
                .succeeds();
            assert_eq!(
                behaviour("built"),
                expected,
                "{sources:?} {flags:?} on {target:?}"
            );
        }
    }
}

/// A directory in `tests/programs` is one program of several files.
#[test]
fn test_programs() {
    for path in list_directory("tests/programs") {
        let mut sources = if path.is_dir() {
            list_directory(path.to_str().unwrap())
        } else {
            vec![path]
        };
        sources.retain(|path| is_toy(path));
        behaves_as_under_gcc(&sources, &[]);
    }
}

#[test]
fn examples() {
    for path in list_directory("examples")
        .into_iter()
        .filter(|path| is_toy(path))
    {
        behaves_as_under_gcc(&[path], &["6"]);
    }
}

#[test]
fn generated_programs() {
    for seed in generator::get_seeds(0..10) {
        let directory = TestDirectory::new();
        let source = directory.write(format!("seed{seed}.toy"), generator::generate_program(seed));
        behaves_as_under_gcc(&[source], &[]);
    }
}
