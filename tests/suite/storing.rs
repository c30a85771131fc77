//! Nothing stored is lost, and nothing is counted twice.

use std::fs;

use toyprof::profile::{FormatError, Inexact, Profile};

use crate::support::{Run, Target, TestDirectory};

const PROGRAM: &str = "int work(int x) { return x + 1; }\nint main(void) { int sum = 0; for (int i = 0; i < 10; i++) sum = work(sum); return 7; }";

fn build_in_new_directory(source: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    build_program(&directory, source);
    directory
}

fn build_program(directory: &TestDirectory, source: &str) {
    directory.write("p.toy", source);
    directory.toycc().args(["-fprofile", "p.toy"]).succeeds();
}

/// Runs the program, which must keep its own status, and returns its standard error.
fn run_program(directory: &TestDirectory, file: &str) -> String {
    let outcome = directory
        .create_program_command(Target::HOST, "p")
        .env("TOYPROF_FILE", file)
        .run();
    assert_eq!(outcome.status.code(), Some(7), "{outcome:?}");
    assert!(outcome.stderr.lines().count() <= 1, "{outcome:?}");
    outcome.stderr
}

fn count_calls(directory: &TestDirectory, file: &str, name: &str) -> u64 {
    let profile = Profile::load(&directory.join(file)).unwrap();
    let function = profile
        .functions
        .iter()
        .find(|function| function.name == name)
        .unwrap();
    assert_eq!(function.inexact, None);
    function.calls()
}

fn list_files(directory: &TestDirectory) -> Vec<String> {
    let names = fs::read_dir(directory.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names
        .filter(|name| name != "p" && name != "p.toy")
        .collect();
    names.sort();
    names
}

#[test]
fn sixty_four_processes_add_up() {
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.write("p.toy", PROGRAM);
        directory
            .toycc_for(target)
            .args(["-fprofile", "p.toy"])
            .succeeds();
        let children: Vec<_> = (0..64)
            .map(|_| {
                directory
                    .create_program_command(target, "p")
                    .spawn()
                    .unwrap()
            })
            .collect();
        children
            .into_iter()
            .for_each(|mut child| assert_eq!(child.wait().unwrap().code(), Some(7)));
        assert_eq!(count_calls(&directory, "p.toyprof", "work"), 640);
        assert_eq!(
            Profile::load(&directory.join("p.toyprof")).unwrap().runs,
            64
        );
        assert_eq!(list_files(&directory), ["p.toyprof"]);
    }
}

#[test]
fn a_child_has_its_own_file_and_only_its_own_counts() {
    let directory = build_in_new_directory(
        "#include <sys/wait.h>\n#include <unistd.h>\nvoid work(void) {}\n\
        int main(void) { work(); if (fork() == 0) { work(); work(); } wait(0); return 7; }",
    );
    run_program(&directory, "%p-%p.toyprof");
    let mut counts: Vec<_> = list_files(&directory)
        .iter()
        .map(|file| {
            (
                count_calls(&directory, file, "main"),
                count_calls(&directory, file, "work"),
            )
        })
        .collect();
    counts.sort();
    assert_eq!(counts, [(0, 2), (1, 1)]);
}

#[test]
fn another_build_is_set_aside_and_the_same_build_is_not() {
    let with_table = |value| format!("int table[] = {{{value}}};\n{PROGRAM}");
    let directory = build_in_new_directory(&with_table(1));
    run_program(&directory, "");
    directory
        .toycc()
        .args(["-fprofile", "-j", "1", "p.toy"])
        .succeeds();
    assert_eq!(run_program(&directory, ""), "");
    let first = fs::read(directory.join("p.toyprof")).unwrap();
    let aside = format!(
        "p.{:016x}.toyprof",
        Profile::parse(&first).unwrap().build_id
    );
    for (value, expected_calls) in [(2, 10), (1, 30), (2, 20)] {
        build_program(&directory, &with_table(value));
        assert!(run_program(&directory, "").contains("different build"));
        assert_eq!(count_calls(&directory, "p.toyprof", "work"), expected_calls);
    }
    assert_eq!(
        (
            count_calls(&directory, &aside, "work"),
            list_files(&directory).len()
        ),
        (30, 2)
    );
    directory
        .toyprof()
        .args(["merge", "-o", "sum", "p.toyprof", &aside])
        .succeeds();
    // The two versions of the file stay apart.
    assert_eq!(count_calls(&directory, "sum", "work"), 20);
}

#[test]
fn what_is_not_a_whole_profile_is_kept() {
    let directory = build_in_new_directory(PROGRAM);
    directory.write("notes", "my notes");
    assert!(run_program(&directory, "notes").contains("not a profile"));
    assert_eq!(directory.read("notes"), "my notes");
    assert_eq!(
        count_calls(&directory, &list_files(&directory)[1], "work"),
        10
    );

    run_program(&directory, "cut");
    let cut = fs::read(directory.join("cut")).unwrap()[..100].to_vec();
    directory.write("cut", &cut);
    assert!(run_program(&directory, "cut").contains("truncated"));
    assert_eq!(
        fs::read(directory.join(&list_files(&directory)[1])).unwrap(),
        cut
    );

    std::os::unix::fs::symlink("linked", directory.join("link")).unwrap();
    assert_eq!(
        run_program(&directory, "link")
            + &run_program(&directory, "link")
            + &run_program(&directory, "/dev/null"),
        ""
    );
    assert_eq!(count_calls(&directory, "linked", "work"), 20);
}

#[test]
fn a_failure_to_write_is_one_line_and_keeps_the_old_profile() {
    let directory = build_in_new_directory(PROGRAM);
    assert!(run_program(&directory, "p.toy/p.toyprof").contains("Not a directory"));
    assert!(run_program(&directory, "/dev/full").contains("No space left"));
    run_program(&directory, "");
    let limited = directory
        .create_command("sh")
        .args(["-c", "(ulimit -f 0; ./p; echo $?) 2>&1 | cat"])
        .succeeds()
        .stdout;
    assert!(
        limited.ends_with("File too large\n7\n") && limited.lines().count() == 2,
        "{limited}"
    );
    assert_eq!(
        (
            count_calls(&directory, "p.toyprof", "work"),
            list_files(&directory).len()
        ),
        (10, 1)
    );
}

#[test]
fn a_process_killed_while_it_writes_leaves_a_whole_profile() {
    let directory = build_in_new_directory(
        "#include <toyprof.h>\nvoid work(void) {}\nint main(void) { for (;;) { work(); toyprof_dump(); } }",
    );
    let mut last = 0;
    for _ in 0..10 {
        let mut child = directory
            .create_program_command(Target::HOST, "p")
            .spawn()
            .unwrap();
        while !directory.join("p.toyprof").exists()
            || count_calls(&directory, "p.toyprof", "work") < last + 5
        {}
        child.kill().and_then(|()| child.wait()).unwrap();
        let now = count_calls(&directory, "p.toyprof", "work");
        assert!(std::mem::replace(&mut last, now) < now);
    }
}

#[test]
fn a_signal_that_was_ignored_at_the_start_stays_ignored() {
    let directory = build_in_new_directory(
        "#include <signal.h>\nint main(void) { raise(SIGHUP); return signal(SIGHUP, SIG_DFL) != SIG_IGN; }",
    );
    directory
        .create_command("sh")
        .args(["-c", "trap '' HUP; exec ./p"])
        .succeeds();
}

#[test]
fn a_program_reads_zeroes_and_dumps_its_counts() {
    let source = r#"
        #include <pthread.h>
        #include <stdio.h>
        #include <time.h>
        #include <toyprof.h>
        static int odd(int x) { if (x & 1) return 1; return 0; }
        static int both(int x) { return odd(x) + odd(x + 1); }
        static void work(int count) { for (int i = 0; i < count; i++) both(i); }
        static void tell(void) { printf("%ld/%ld ", toyprof_calls("odd"), toyprof_calls("both")); }
        static void *sleeper(void *unused) { struct timespec nap = {0, 200000000}; work(1); return (void *)(long)nanosleep(&nap, 0); }
        int main(void) {
          unsigned long counts[1];
          pthread_t thread;
          void *cut_short;
          work(100); toyprof_reset(0); tell();
          work(10); toyprof_reset("odd"); tell();
          work(3); toyprof_dump(); tell();
          work(2); toyprof_reset("both"); tell();
          pthread_create(&thread, 0, sleeper, 0);
          while (toyprof_calls("both") == 0) {}
          for (int i = 0; i < 20; i++) toyprof_dump();
          pthread_join(thread, &cut_short);
          printf("%d %d ", toyprof_read("odd", counts, 1) > 2, toyprof_exact(0));
          printf("%lu %ld %d %ld", counts[0], toyprof_calls("absent"), toyprof_reset("absent"), (long)cut_short);
        }"#;
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.write("p.toy", source);
        directory
            .toycc_for(target)
            .args(["-fprofile", "p.toy"])
            .succeeds();
        assert_eq!(
            directory
                .create_program_command(target, "p")
                .succeeds()
                .stdout,
            "0/0 0/10 6/13 10/0 1 1 12 -1 -1 0"
        );
        assert_eq!(
            ["odd", "both", "main"].map(|name| count_calls(&directory, "p.toyprof", name)),
            [12, 14, 0]
        );
        assert_eq!(Profile::load(&directory.join("p.toyprof")).unwrap().runs, 1);
    }
    let directory = TestDirectory::new();
    directory.write("p.toy", "#include <toyprof.h>\nint main(void) { return toyprof_calls(\"main\") + toyprof_dump() + 2; }");
    directory.toycc().args(["-run", "p.toy"]).succeeds();
    assert!(list_files(&directory).is_empty());
}

#[test]
fn separately_compiled_objects_share_a_profile() {
    for target in Target::list_available() {
        let directory = TestDirectory::new();
        directory.write("shared.h", "static int twice(int x) { return 2 * x; }");
        directory.write("a.toy", "#include \"shared.h\"\nvoid exit(int);\nvoid work(int x) { if (twice(x) == 8) exit(0); }");
        directory.write("b.toy", "#include \"shared.h\"\nvoid work(int);\nint main(void) { for (int i = 0; ; i++) work(twice(i) / 2); }");
        directory
            .toycc_for(target)
            .args(["-fprofile", "-c", "a.toy"])
            .succeeds();
        directory
            .toycc_for(target)
            .args(["-fprofile=paths", "-c", "b.toy"])
            .succeeds();
        directory
            .toycc_for(target)
            .args(["a.o", "b.o", "-o", "p"])
            .succeeds();
        directory.create_program_command(target, "p").succeeds();
        assert_eq!(
            ["main", "work", "twice"].map(|name| count_calls(&directory, "p.toyprof", name)),
            [1, 5, 10]
        );
    }
}

#[test]
fn shared_counters_are_exact_only_if_atomic() {
    let directory = TestDirectory::new();
    let source = crate::support::get_repository_path("tests/termination/two_threads.toy");
    for (update, inexact) in [("single", Some(Inexact::Raced)), ("atomic", None)] {
        directory
            .toycc()
            .args([
                "-fprofile",
                &format!("-fprofile-update={update}"),
                "-o",
                update,
            ])
            .arg(&source)
            .succeeds();
        directory
            .create_program_command(Target::HOST, update)
            .succeeds();
        assert_eq!(
            Profile::load(&directory.join(format!("{update}.toyprof")))
                .unwrap()
                .functions[0]
                .inexact,
            inexact
        );
    }
    assert_eq!(count_calls(&directory, "atomic.toyprof", "hot"), 2_000_000);
}

#[test]
fn short_threads_take_bounded_memory() {
    let directory = build_in_new_directory(
        "#include <pthread.h>\n#include <stdio.h>\nvoid *run(void *unused) { return 0; }\n\
        long pages(int threads) { pthread_t t; long size; while (threads--) { pthread_create(&t, 0, run, 0); pthread_join(t, 0); }\n\
          FILE *file = fopen(\"/proc/self/statm\", \"r\"); fscanf(file, \"%ld\", &size); fclose(file); return size; }\n\
        int main(void) { long few = pages(10); return pages(5000) - few < 64 ? 7 : 1; }",
    );
    run_program(&directory, "");
    assert_eq!(count_calls(&directory, "p.toyprof", "run"), 5010);
}

#[test]
fn merging_adds_saturates_and_names_a_corrupt_input() {
    let directory = build_in_new_directory(PROGRAM);
    directory.write("runs/deep/notes.txt", "not a profile");
    ["runs/1.toyprof", "runs/deep/2", "3.toyprof"]
        .iter()
        .for_each(|file| assert_eq!(run_program(&directory, file), ""));
    for _ in 0..2 {
        directory
            .toyprof()
            .args(["merge", "-o", "runs/sum.toyprof", "runs", "3.toyprof"])
            .succeeds();
        assert_eq!(count_calls(&directory, "runs/sum.toyprof", "work"), 30);
    }
    for _ in 0..14 {
        directory
            .toyprof()
            .args(["merge", "-o", "3.toyprof"])
            .args(["3.toyprof"; 1024])
            .succeeds();
        let work = &Profile::load(&directory.join("3.toyprof"))
            .unwrap()
            .functions[0];
        assert_eq!(
            work.inexact == Some(Inexact::Saturated),
            work.calls() == u64::MAX
        );
    }
    assert_eq!(
        Profile::load(&directory.join("3.toyprof"))
            .unwrap()
            .functions[0]
            .calls(),
        u64::MAX
    );

    let mut corrupt = fs::read(directory.join("runs/1.toyprof")).unwrap();
    corrupt[90] ^= 1;
    directory.write("runs/bad.toyprof", corrupt);
    directory
        .toyprof()
        .args(["merge", "-o", "out", "runs"])
        .fails_with("bad.toyprof: the profile is corrupt");
    assert!(!directory.join("out").exists());
}

#[test]
fn merging_overwrites_only_a_profile_of_the_same_build() {
    let directory = build_in_new_directory(PROGRAM);
    run_program(&directory, "old.toyprof");
    build_program(&directory, &PROGRAM.replace("10", "11"));
    run_program(&directory, "new.toyprof");
    for (output, message) in [("p.toy", "not a profile"), ("old.toyprof", "another build")] {
        let before = directory.read_bytes(output);
        directory
            .toyprof()
            .args(["merge", "-o", output, "new.toyprof"])
            .fails_with(message);
        assert_eq!(directory.read_bytes(output), before);
    }
}

#[test]
fn a_cut_or_a_changed_byte_is_always_noticed() {
    let directory = build_in_new_directory(PROGRAM);
    run_program(&directory, "");
    let whole = fs::read(directory.join("p.toyprof")).unwrap();
    for length in 0..whole.len() {
        assert_eq!(
            Profile::parse(&whole[..length]).unwrap_err(),
            FormatError::Truncated {
                length: length as u64
            }
        );
        let mut changed = whole.clone();
        changed[length] ^= 0x10;
        assert!(Profile::parse(&changed).is_err(), "byte {length}");
    }
    directory
        .toyprof()
        .args(["show", "p.toy"])
        .fails_with("p.toy: not a toyprof profile");
}

/// Damage behind the checksums' backs, which only the reader's own checks can catch.
#[test]
fn no_forged_profile_causes_a_panic() {
    use toyprof_format::{ProfileFile, compute_checksum};
    let directory = TestDirectory::new();
    directory.write(
        "p.toy",
        std::fs::read(crate::support::get_repository_path(
            "tests/termination/exit_in_loop.toy",
        ))
        .unwrap(),
    );
    let mut opened = 0;
    for flag in [
        "-fprofile",
        "-fprofile=paths",
        "-fprofile=contexts",
        "-fprofile=events",
    ] {
        directory.toycc().args([flag, "p.toy"]).succeeds();
        directory.create_program_command(Target::HOST, "p").run();
        let whole = fs::read(directory.join("p.toyprof")).unwrap();
        let file = ProfileFile::parse(&whole).unwrap();
        for position in 16..file.plans.len() + file.counts.len() {
            for change in [1, 2, 3, 0x10, 0x7f, 0x80] {
                let mut forged = [file.plans, file.counts].concat();
                forged[position] ^= change;
                let (plans, counts) = forged.split_at_mut(file.plans.len());
                let sum = compute_checksum(0, &plans[16..]);
                plans[8..16].copy_from_slice(&sum.to_le_bytes());
                if let Ok(profile) = Profile::parse(
                    &ProfileFile {
                        plans,
                        counts,
                        ..file
                    }
                    .encode(),
                ) {
                    toyprof::report::write_summary(
                        &profile,
                        &Default::default(),
                        &mut std::io::sink(),
                    )
                    .unwrap();
                    opened += 1;
                }
            }
        }
    }
    assert!(opened > 100);
}

/// Each file in `tests/profiles` was written by a release, from `tests/termination/exit_in_loop.toy`.
#[test]
fn the_profiles_of_every_release_open() {
    for path in crate::language::list_directory("tests/profiles") {
        let profile = Profile::load(&path).unwrap();
        let calls: Vec<_> = profile
            .functions
            .iter()
            .map(|function| (function.name.as_str(), function.calls(), function.inexact))
            .collect();
        assert_eq!(
            calls,
            [("step", 1000, None), ("nest", 4, None), ("main", 1, None)],
            "{path:?}"
        );
        let recorded = [
            ("paths", profile.paths.len()),
            ("contexts", profile.contexts.len()),
            ("events", profile.events.len()),
        ];
        for (mode, count) in recorded {
            assert_eq!(
                count > 0,
                path.ends_with(format!("v1-{mode}.toyprof")),
                "{path:?}"
            );
        }
    }
}
