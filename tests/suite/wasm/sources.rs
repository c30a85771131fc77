//! Source lines, inlining chains and names from a guest's DWARF.

use std::collections::BTreeMap;

use toyprof::listing::FileCounts;
use toyprof::profile::Profile;

use super::{C_PROGRAM, compile_c_to_wasm};
use crate::support::{Run, Target, TestDirectory, require_tool};

/// The count of each line of `p.c`, none of which may be marked inexact.
pub fn read_line_counts(directory: &TestDirectory) -> BTreeMap<u32, u64> {
    let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
    assert!(
        profile
            .functions
            .iter()
            .all(|function| function.inexact.is_none())
    );
    let file = profile
        .files
        .iter()
        .position(|file| file.path.ends_with("p.c"));
    let lines = FileCounts::of(&profile).swap_remove(file.unwrap()).lines;
    lines
        .iter()
        .map(|line| (line.place.line, line.count))
        .collect()
}

fn run_with_counters(directory: &TestDirectory, argument: &str) -> crate::support::Outcome {
    directory
        .toycc()
        .args(["-fprofile", "-run", "p.wasm", "--", argument])
        .run()
}

#[test]
fn line_counts_equal_gcovs() {
    let directory = TestDirectory::new();
    if !require_tool("gcov") || !compile_c_to_wasm(&directory, C_PROGRAM, "-O0 -g") {
        return;
    }
    let outcome = run_with_counters(&directory, "100");
    directory
        .create_gcc_command(Target::HOST)
        .args(["--coverage", "p.c", "-o", "p"])
        .succeeds();
    let native = directory
        .create_program_command(Target::HOST, "p")
        .arg("100")
        .run();
    assert_eq!(outcome.status.code(), Some(3));
    assert!(outcome.stdout.starts_with(&native.stdout));

    let listing = directory
        .create_command("gcov")
        .args(["--stdout", "p.c"])
        .succeeds()
        .stdout;
    let parse_row = |row: &str| {
        let mut fields = row
            .split(':')
            .map(|field| field.trim().trim_end_matches('*'));
        let count = fields.next()?.replace("#####", "0").parse::<u64>().ok()?;
        Some((fields.next()?.parse::<u32>().ok()?, count))
    };
    let actual = read_line_counts(&directory);
    let shared: Vec<_> = (listing.lines().filter_map(parse_row))
        .filter_map(|(line, expected)| Some((line, expected, *actual.get(&line)?)))
        .collect();
    assert!(shared.len() >= 22, "{shared:?}");
    assert!(
        shared
            .iter()
            .all(|(_, expected, actual)| expected == actual),
        "{shared:?}"
    );
}

#[test]
fn an_inlined_line_adds_up_its_copies() {
    let directory = TestDirectory::new();
    if compile_c_to_wasm(&directory, C_PROGRAM, "-O2 -g") {
        run_with_counters(&directory, "100");
        // `square` is inlined for 13 calls, and 13 more go through the table.
        assert_eq!(read_line_counts(&directory)[&4], 26);
    }
}

#[test]
fn lines_after_a_trap_do_not_count() {
    let source = "int main(int argc, char **argv) {
        volatile int total = 0, divisor = 3;
        for (;;) {
            total += 1;
            total += 6 / divisor;
            divisor -= 1;
        }
    }";
    let directory = TestDirectory::new();
    for flags in ["-O0 -g", "-O2 -g"] {
        if !compile_c_to_wasm(&directory, source, flags) {
            return;
        }
        let outcome = run_with_counters(&directory, "");
        assert_eq!(outcome.status.code(), Some(134));
        assert!(
            outcome.stderr.contains("integer divide by zero"),
            "{}",
            outcome.stderr
        );
        let counts = read_line_counts(&directory);
        assert_eq!([4, 5, 6].map(|line| counts[&line]), [4, 4, 3], "{flags}");
    }
}

#[test]
fn spill_remarks_have_lines_inlining_chains_and_measured_counts() {
    let names: Vec<_> = (0..20).map(|index| index.to_string()).collect();
    let expand = |pattern: &str| {
        names
            .iter()
            .map(|name| pattern.replace('@', name))
            .collect::<String>()
    };
    let source = format!(
        "volatile int cells[20];\nvoid (*volatile pause)(void);\nvoid rest(void) {{}}\n\
         static inline void hold(void) {{\n{}\npause();\n{}\n}}\n\
         int main(void) {{\npause = rest;\nfor (volatile int i = 0; i < 70; i++)\nhold();\n}}\n",
        expand("int v@ = cells[@]; "),
        expand("cells[@] = v@; "),
    );
    let directory = TestDirectory::new();
    if !compile_c_to_wasm(&directory, &source, "-O2 -g") {
        return;
    }
    run_with_counters(&directory, "");
    let flags = [
        "-fprofile-annotate=p.toyprof",
        "-Rpass-missed=regalloc",
        "p.wasm",
    ];
    let remarks = directory.toycc().args(flags).succeeds().stderr;
    let first = remarks.lines().next().unwrap();
    assert!(
        first.contains("p.c:6:") && first.contains(" times"),
        "{remarks}"
    );
    assert!(
        first.contains("in `hold`, inlined into") && first.contains("p.c:12:"),
        "{remarks}"
    );
    assert!(!remarks.contains("warning"), "{remarks}");
}

#[test]
fn corrupt_dwarf_still_gives_function_counts() {
    let directory = TestDirectory::new();
    if !compile_c_to_wasm(&directory, C_PROGRAM, "-O0 -g") {
        return;
    }
    let mut bytes = directory.read_bytes("p.wasm");
    let name = b"\x0b.debug_line";
    let start = bytes
        .windows(name.len())
        .position(|window| window == name)
        .unwrap();
    bytes[start + name.len()..][..64].fill(0xee);
    directory.write("p.wasm", bytes);
    let outcome = run_with_counters(&directory, "100");
    assert!(
        outcome
            .stderr
            .contains("warning: p.wasm: its DWARF is corrupt"),
        "{}",
        outcome.stderr
    );
    let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
    let square = profile
        .functions
        .iter()
        .find(|function| function.name == "square")
        .unwrap();
    assert_eq!(square.calls(), 26);
    assert_eq!(
        profile.files[square.place.file as usize].path.to_str(),
        Some("<p.wasm>")
    );
}

#[test]
fn rust_and_cpp_names_are_demangled() {
    let directory = TestDirectory::new();
    let text = r#"(module
      (func $_ZN4demo5inner17h0123456789abcdefE) (func $_Z5outeri) (func)
      (func (export "_start") (call 0) (call 1) (call 2)))"#;
    directory.write("p.wasm", wat::parse_str(text).unwrap());
    run_with_counters(&directory, "");
    let profile = Profile::load(&directory.join("p.toyprof")).unwrap();
    let names: Vec<_> = profile
        .functions
        .iter()
        .map(|function| &function.name)
        .collect();
    assert_eq!(
        names,
        [
            "demo::inner",
            "outer(int)",
            "wasm[0]::function[2]",
            "_start"
        ]
    );
}
