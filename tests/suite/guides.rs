//! Runs the shell commands that the README and the pages of docs/ show, each page in a fresh directory.
//!
//! Every line of a `sh` block is a command. In a `console` block the commands follow `$ `, and what
//! is shown under one must be what it prints.

use std::fs;

use regex::Regex;

use crate::embedding::find_example;
use crate::support::{Run, Target, TestDirectory, get_repository_path, require_tool, skip_test};

/// What the pages take the reader to have: a program, and a build with its remarks in two versions.
const READERS_FILES: &str = r#"
    sed 's/n = 41;/n = 20;/' examples/fib.toy >prog.toy
    mkdir src build old new dumps
    cp prog.toy src/
    toycc -c -fsave-optimization-record src/prog.toy -o build/prog.o
    cp build/*.opt.yaml old/ && cp build/*.opt.yaml new/
    toycc -c -dump-into-csv -dgranularity func -dump-dir old prog.toy
    printf 'all:\n\ttoycc -c prog.toy\n' >Makefile
"#;

/// Commands that build or fetch the project, which .ci/install tries, or that need a tool from afar.
const NOT_RUN: [&str; 6] = [
    "cargo ",
    "git clone ",
    "cd toycc",
    "rustup ",
    "sudo ",
    "wasmtime ",
];

/// Tools that some pages use and a machine may lack.
const OUTSIDE_TOOLS: [&str; 5] = ["gdb", "genhtml", "make", "perf", "sqlite3"];

#[test]
fn the_readme_works() {
    let command_count = run_page("README.md");
    assert!(command_count >= 5, "only {command_count} commands ran");
}

#[test]
fn the_tutorial_works() {
    if Target::HOST != Target::X86_64 {
        return skip_test("the tutorial shows the spills of x86-64");
    }
    assert!(run_page("docs/tutorial.md") >= 10);
}

#[test]
fn the_other_pages_work() {
    let pages = fs::read_dir(get_repository_path("docs")).unwrap();
    let names = pages.map(|page| page.unwrap().file_name().into_string().unwrap());
    // The commands of performance.md take minutes, and other people's programs.
    let commands: usize = names
        .filter(|name| name.ends_with(".md") && name != "tutorial.md" && name != "performance.md")
        .map(|name| run_page(&format!("docs/{name}")))
        .sum();
    assert!(commands >= 25, "only {commands} commands were found");
}

/// Returns how many commands ran.
fn run_page(page: &str) -> usize {
    let steps = parse_steps(&fs::read_to_string(get_repository_path(page)).unwrap());
    if steps.is_empty() {
        return 0;
    }
    let directory = TestDirectory::new();
    let mut copy = directory.create_command("cp");
    copy.arg("-r").arg(get_repository_path("examples")).arg(".");
    copy.succeeds();
    directory.create_shell_command(READERS_FILES).succeeds();
    let clif = fs::read(get_repository_path("tests/clif/control.clif")).unwrap();
    directory.write("dumps/control.clif", clif);

    let has_wasm = cfg!(feature = "wasm")
        && steps.iter().any(|step| step.command.contains(WASM_MODULE))
        && compile_wasm_module(&directory);

    let mut ran = 0;
    for Step { command, shown } in steps {
        let command = with_built_example(&command).unwrap_or(command);
        let mut words = command.split_whitespace();
        if NOT_RUN.iter().any(|start| command.starts_with(start))
            || command.contains("sqlite.") && !has_wasm
            || words.any(|word| OUTSIDE_TOOLS.contains(&word) && !require_tool(word))
            || command.contains(Target::CROSS.triple()) && !Target::CROSS.is_available()
        {
            continue;
        }
        let outcome = directory
            .create_shell_command(&format!("exec 2>&1; {command}"))
            .run();
        let printed = outcome.stdout;
        assert!(
            outcome.status.success() && (shown.is_empty() || matches_output(&shown, &printed)),
            "{page}: {}\n$ {command}\n{printed}",
            outcome.status
        );
        ran += 1;
    }
    ran
}

/// The name under which the pages show a Wasm module.
const WASM_MODULE: &str = "sqlite.wasm";

/// Compiles a small program to [`WASM_MODULE`]. Returns `false` if clang is absent.
fn compile_wasm_module(directory: &TestDirectory) -> bool {
    let source = "#include <stdio.h>\nint main(int argc, char **argv) { puts(argv[1]); }\n";
    let is_compiled = crate::support::compile_c_to_wasm(directory, source, "-g -O2");
    if is_compiled {
        directory
            .create_shell_command(&format!("mv p.wasm {WASM_MODULE}"))
            .succeeds();
    }
    is_compiled
}

struct Step {
    command: String,
    shown: String,
}

fn parse_steps(page: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap_or_default();
        for line in text.lines().filter(|line| !line.is_empty()) {
            let starts_command = match language {
                "sh" => !line.starts_with(' '),
                "console" => line.starts_with("$ "),
                _ => continue,
            };
            if starts_command {
                steps.push(Step {
                    command: line.trim_start_matches("$ ").to_owned(),
                    shown: String::new(),
                });
            } else {
                let Step { command, shown } = steps.last_mut().expect("a command comes first");
                *(if language == "sh" { command } else { shown }) += &format!("\n{line}");
            }
        }
    }
    steps
}

/// Cargo itself would run an example in the repository, and leave its files there.
fn with_built_example(command: &str) -> Option<String> {
    let rest = command.strip_prefix("cargo run --example ")?;
    let (name, arguments) = rest.split_once(" -- ").unwrap_or((rest, ""));
    Some(format!("'{}' {arguments}", find_example(name).display()))
}

/// A page wraps long lines, has `...` for what it leaves out, and shows the times of another day.
fn matches_output(shown: &str, printed: &str) -> bool {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let pattern = regex::escape(&squeeze(shown))
        .replace(r"\.\.\.", ".*")
        .replace(" .*", ".*")
        .replace(".* ", ".*");
    let durations = Regex::new(r"(\d+m)?\d+\\\.\d+s").unwrap();
    let pattern = durations.replace_all(&pattern, r"\S+");
    Regex::new(&format!("^{pattern}$"))
        .unwrap()
        .is_match(&squeeze(printed))
}
