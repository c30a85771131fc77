//! The runtime must read a frame rightly at whichever instruction a signal finds it.

use toyprof::profile::Profile;

use crate::counting::{assert_same_counts, collect_profile};
use crate::generator;
use crate::support::{Run, Target, TestDirectory, get_repository_path};
use crate::termination::create_interruptible_command;

fn check_interrupted_counts(program: &str, name: &str, target: Target, flag: &str, argument: &str) {
    let steps = target == Target::X86_64 && target == Target::HOST;
    let watcher =
        std::fs::read_to_string(get_repository_path("tests/termination/watcher.inc")).unwrap();
    let program = program.replace("int main(", "int watched(");
    let directory = TestDirectory::new();
    let own = |profile: Profile| profile.functions[..profile.functions.len() - 3].to_vec();
    let with = |looks: u32| {
        format!(
            "{program}\n#define STEP {}\n#define LOOKS {looks}\n{watcher}",
            u8::from(steps)
        )
    };
    directory.write("p.toy", with(1));
    let oracle_result = collect_profile(&directory, target, &["-fprofile=every-edge"], &[argument]);

    let expected_status = directory
        .create_program_command(target, "p")
        .arg(argument)
        .run()
        .status;

    directory.write("p.toy", with(if steps { 2500 } else { 150 }));
    directory.toycc_for(target).args([flag, "p.toy"]).succeeds();
    let outcome = create_interruptible_command(&directory, target)
        .arg(argument)
        .env("TOYPROF_FILE", "watched")
        .run();
    let what = format!("{name} {target:?} {flag}");
    assert!(!outcome.stdout.contains("wrong at"), "{what}: {outcome:?}");
    assert!(
        expected_status.code().is_some(),
        "{what}: {expected_status}"
    );
    assert_eq!(outcome.status, expected_status, "{what}: {outcome:?}");
    let (_, sample_count) = outcome
        .stderr
        .trim_end()
        .rsplit_once("samples: ")
        .expect(&what);
    let sample_count: u32 = sample_count.parse().unwrap();
    // The first sample precedes the program. Only single-stepping has a deterministic count.
    let min_sample_count = if steps { 100 } else { 2 };
    assert!(
        sample_count >= min_sample_count,
        "{what}: {sample_count} samples"
    );
    assert_same_counts(
        &own(Profile::load(&directory.join("watched")).unwrap()),
        &own(oracle_result),
        &what,
    );
}

#[test]
fn random_programs_have_true_counts_at_every_instruction() {
    for target in Target::list_available() {
        for seed in generator::get_seeds(100..104) {
            check_interrupted_counts(
                &generator::generate_program(seed),
                &format!("seed {seed}"),
                target,
                ["-fprofile", "-fprofile=paths"][seed as usize % 2],
                "",
            );
        }
    }
}

#[test]
fn loops_that_count_themselves_have_true_counts_at_every_instruction() {
    for target in Target::list_available() {
        for (example, size) in [
            ("matmul", ["3", "40"]),
            ("quicksort", ["30", "9000"]),
            ("queens", ["4", "7"]),
            ("collatz", ["12", "4000"]),
        ] {
            let source =
                std::fs::read_to_string(get_repository_path(format!("examples/{example}.toy")))
                    .unwrap();
            for flag in ["-fprofile", "-fprofile=paths", "-fprofile=contexts"] {
                check_interrupted_counts(
                    &source,
                    example,
                    target,
                    flag,
                    size[usize::from(target == Target::Aarch64)],
                );
            }
        }
    }
}
