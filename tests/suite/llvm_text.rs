//! `toyprof contexts` on LLVM's own text profiles, with llvm-profdata as the oracle.

use toyprof::contexts::{SampleProfile, Shape};

use crate::support::{Run, TestDirectory, needs_one_of};

pub fn find_profdata() -> Option<&'static str> {
    needs_one_of(&["llvm-profdata-19", "llvm-profdata"])
}

/// What llvm-profdata makes of a file.
pub fn through_llvm(directory: &TestDirectory, tool: &str, file: &str, flags: &[&str]) -> String {
    let mut command = directory.create_command(tool);
    command
        .args(["merge", "--sample", "--text", file, "-o", "-"])
        .args(flags)
        .succeeds()
        .stdout
}

/// A profile in no order, with repeated headers and lines, targets, inlined calls and metadata.
fn random_profile(seed: u64) -> String {
    const NAMES: [&str; 5] = ["main", "f", "f.1", "_Z1gv", "Z"];
    fn generate_location(random: &mut fastrand::Rng) -> &'static str {
        ["1", "2", "2.1", "10", "65532"][random.usize(..5)]
    }
    fn generate_body(
        random: &mut fastrand::Rng,
        name: usize,
        depth: usize,
        seed: u64,
        text: &mut String,
    ) {
        let indent = " ".repeat(depth);
        for _ in 0..random.usize(1..4) {
            let count = random.u64(..20) << random.u32(..12);
            *text += &format!("{indent}{}: {count}", generate_location(random));
            for target in NAMES.iter().skip(random.usize(..10)) {
                *text += &format!(" {target}:{}", random.u8(..3));
            }
            text.push('\n');
        }
        // Inside a context, LLVM would put brackets around an inlined name each time it wrote one.
        let deepest = if seed.is_multiple_of(4) { 3 } else { 1 };
        for _ in (depth..deepest).take(random.usize(..5) / 3 * 2) {
            let callee = random.usize(..5);
            *text += &format!(
                "{indent}{}: {}:{}\n",
                generate_location(random),
                NAMES[callee],
                random.u8(..)
            );
            generate_body(random, callee, depth + 1, seed, text);
        }
        if seed.is_multiple_of(3) {
            *text += &format!("{indent}!CFGChecksum: {}\n", 1000 + name);
        }
    }

    let random = &mut fastrand::Rng::with_seed(seed);
    let mut text = String::from("# a comment\n");
    for _ in 0..40 {
        let leaf = random.usize(..5);
        let callers: String = (0..random.usize(..5))
            .map(|_| {
                format!(
                    "{}:{} @ ",
                    NAMES[random.usize(..3)],
                    generate_location(random)
                )
            })
            .collect();
        let header = match seed % 4 {
            0 => NAMES[leaf].to_owned(),
            _ => format!("[{callers}{}]", NAMES[leaf]),
        };
        text += &format!(
            "{header}:{}:{}\n",
            random.u64(..8) << random.u32(..8),
            random.u8(..4)
        );
        generate_body(random, leaf, 1, seed, &mut text);
    }
    text
}

fn export_contexts(directory: &TestDirectory, flags: &[&str]) -> String {
    directory
        .toyprof()
        .args(["contexts", "in"])
        .args(flags)
        .succeeds()
        .stdout
}

#[test]
fn sums_orders_trims_and_merges_as_llvm_does() {
    let Some(tool) = find_profdata() else { return };
    let (merge, trim) = ("--sample-merge-cold-context", "--sample-trim-cold-context");
    let (below_60, all_cold) = (
        "--profile-summary-cold-count=60",
        "--profile-summary-cold-count=1000000000",
    );
    let two_frames = "--sample-frame-depth-for-cold-context=2";
    let cases: [(&[&str], &[&str]); 7] = [
        (&[], &[]),
        (&["--csprof-max-context-depth=0"], &[merge, all_cold]),
        (
            &["--csprof-max-context-depth=1"],
            &[merge, all_cold, two_frames],
        ),
        (
            &[merge, below_60, two_frames],
            &[merge, below_60, two_frames],
        ),
        (&[merge, trim, below_60], &[merge, trim, below_60]),
        (&[trim, below_60], &[trim, below_60]),
        (
            &["--csprof-merge-cold-context"],
            &[merge, "--profile-summary-cutoff-cold=990000"],
        ),
    ];
    for seed in 0..8 {
        let directory = TestDirectory::new();
        directory.write("in", random_profile(seed));
        // llvm-profdata leaves the cold functions of a profile without contexts alone.
        for (ours, theirs) in &cases[..if seed % 4 == 0 { 1 } else { cases.len() }] {
            let ours = export_contexts(&directory, &[&["--compress-recursion=0"], *ours].concat());
            assert_eq!(
                ours,
                through_llvm(&directory, tool, "in", theirs),
                "seed {seed}, {theirs:?}"
            );
        }
        let compressed = export_contexts(&directory, &[]);
        directory.write("out", &compressed);
        assert_eq!(
            compressed,
            through_llvm(&directory, tool, "out", &[]),
            "seed {seed}"
        );
    }
}

#[test]
fn keeps_attributes_and_unmangled_targets() {
    let text =
        "[main:1 @ f]:9:1\n 1: 9 std::max<unsigned int>:5 g:4\n !CFGChecksum: 7\n !Attributes: 2\n";
    let directory = TestDirectory::new();
    directory.write("in", text);
    assert_eq!(export_contexts(&directory, &[]), text);
    directory.write(
        "in",
        format!("\u{feff}{}", text.trim_end().replace('\n', " \r\n\r\n")),
    );
    assert_eq!(
        export_contexts(&directory, &["--compress-recursion", "-1"]),
        text
    );
}

#[test]
fn says_what_cannot_be_applied_to_text() {
    let text = "[main:1 @ f:1 @ g]:1:1\n 1: 1\n";
    let directory = TestDirectory::new();
    directory.write("in", text);
    let depth = [
        "contexts",
        "in",
        "--csprof-max-unsymbolized-context-depth=0",
    ];
    let outcome = directory.toyprof().args(depth).succeeds();
    assert_eq!(outcome.stdout, text);
    assert!(outcome.stderr.contains("is ignored"), "{}", outcome.stderr);
    directory
        .toyprof()
        .args(["contexts", "in", "--skip-symbolization"])
        .fails_with("cannot skip");
}

#[test]
fn names_the_line_and_the_cause_of_bad_text() {
    let nested: String = (1..600)
        .map(|depth| " ".repeat(depth) + "1: f:1\n")
        .collect();
    let nested = format!("f:1:1\n{nested}");
    let cases = [
        ("", "line 1: the file holds no profile"),
        (" 1: 2\n", "line 1: an indented line before any function"),
        ("f:1\n", "line 1: expected `NAME:TOTAL:HEAD`"),
        ("f:1:1\n\t1: 2\n", "line 2: indent with spaces"),
        ("f:1:1\n 65536: 2\n", "line 2: expected `OFFSET: COUNT`"),
        (
            "f:1:1\n 1: 18446744073709551616\n",
            "line 2: expected a count",
        ),
        ("f:1:1\n 1: 2 g\n", "line 2: expected a target"),
        ("f:1:1\n !Other\n", "line 2: expected `CFGChecksum:`"),
        ("f:1:1\n[f]:1:1\n", "line 2: headers with and without"),
        ("[main:1 @ a::b:2 @ c]:1:1\n", "line 1: expected a frame"),
        (
            "f:1:1\n !CFGChecksum: 1\nf:1:1\n !CFGChecksum: 2\n",
            "line 3: `f` has two checksums",
        ),
        (&nested, "line 502: calls are inlined more than 500 deep"),
    ];
    let directory = TestDirectory::new();
    for (text, message) in cases {
        directory.write("in", text);
        directory
            .toyprof()
            .args(["contexts", "in", "-o", "out"])
            .fails_with(&format!("error: in: {message}"));
        assert!(!directory.join("out").exists());
    }
}

#[test]
fn corrupt_text_is_rejected_or_read_into_something_stable() {
    let canonical = |bytes: &[u8]| {
        let mut out = Vec::new();
        let shape = Shape {
            max_cycle_length: Some(0),
            ..Shape::default()
        };
        SampleProfile::parse(bytes, shape)
            .ok()?
            .write_text(&mut out)
            .unwrap();
        Some(out)
    };
    let random = &mut fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for seed in 0..3000 {
        let mut bytes = random_profile(seed % 12).into_bytes();
        bytes.truncate(random.usize(40..400));
        for _ in 0..random.usize(1..4) {
            let pieces = [
                "", " ", ":", "@", " @ ", "[", "]", "\n", "!", ".", "9", "é", "\r", "#",
            ];
            let at = random.usize(..bytes.len() - 2);
            bytes.splice(
                at..at + random.usize(..3),
                random.choice(pieces).unwrap().bytes(),
            );
        }
        if let Some(once) = canonical(&bytes) {
            accepted += 1;
            assert_eq!(
                canonical(&once),
                Some(once),
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
    assert!(accepted > 100, "only {accepted} inputs reached the writer");
}
