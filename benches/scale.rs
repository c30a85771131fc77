//! Runs each command of toycc and toyprof on a small program and on huge ones of several shapes,
//! and prints their time and memory as a Markdown table. It needs GNU time.
//!
//! ```text
//! cargo bench --bench scale -- [--inputs REGEX] [--commands REGEX] [--divide N]
//! ```
//!
//! A cost that grows faster than its input shows when a run with `--divide 10` is set beside one
//! without. The programs and their profiles stay in `target/tmp/scale`.

mod support;

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use clap::Parser;
use regex::Regex;
use support::cost::{Cost, measure_fastest_run};
use support::{Program, generated};

/// Commands are repeated for this long, and the fastest run counts.
const TIME_PER_COMMAND: Duration = Duration::from_millis(300);

/// In order: later commands read what earlier ones wrote.
const COMMANDS: &[&str] = &[
    "toycc p.toy -o plain",
    "toycc p.toy -o out/p -O0",
    "toycc p.toy -o out/p -regalloc single-pass",
    "toycc p.toy -o out/p -g",
    "toycc p.toy -o out/p -emit asm",
    "toycc p.toy -o out/p -dtimings",
    "toycc p.toy -o out/p -dprofile",
    "toycc p.toy -o out/p -dprofile -dgranularity block",
    "toycc p.toy -o out/p -dstats -ftime-trace",
    "toycc p.toy -o out/p -dump-into-csv -dgranularity func",
    "toycc p.toy -o edges -fprofile",
    "toycc p.toy -o blocks -fprofile=blocks",
    "toycc p.toy -o paths -fprofile=paths",
    "toycc p.toy -o contexts -fprofile=contexts",
    "toycc p.toy -o events -fprofile=events",
    "./plain",
    "./edges",
    "./blocks",
    "./paths",
    "env TOYPROF_CONTEXT_MIB=256 ./contexts",
    "./events",
    "toycc p.toy -o out/p -fprofile-use=edges.toyprof",
    "toycc p.toy -o remarks -fprofile-annotate=edges.toyprof -fsave-optimization-record",
    "toyprof show edges.toyprof",
    "toyprof show events.toyprof",
    "toyprof annotate edges.toyprof",
    "toyprof paths paths.toyprof",
    "toyprof contexts contexts.toyprof",
    "toyprof contexts contexts.toyprof --compress-recursion=0",
    "toyprof export --format json edges.toyprof",
    "toyprof export --format csv edges.toyprof",
    "toyprof export --format lcov edges.toyprof",
    "toyprof export --format llvm edges.toyprof",
    "toyprof export --format dot edges.toyprof",
    "toyprof export --format pprof contexts.toyprof -o out/p",
    "toyprof export --format folded contexts.toyprof",
    "toyprof merge edges.toyprof edges.toyprof -o out/p",
    "toyprof diff edges.toyprof blocks.toyprof",
    "toyprof html edges.toyprof --remarks remarks.opt.yaml -o out",
    "toyprof compile-stats profile.csv",
    "toyprof remarks stats remarks.opt.yaml",
    "toyprof remarks view remarks.opt.yaml -o out",
    "toyprof remarks diff remarks.opt.yaml remarks.opt.yaml -o out/p",
];

/// Measures each command on small and huge programs.
#[derive(Parser)]
struct Arguments {
    /// Measure only the inputs whose names match
    #[arg(long, value_name = "REGEX", default_value = "")]
    inputs: Regex,
    /// Run only the commands that match; those that read a profile need an earlier run to make it
    #[arg(long, value_name = "REGEX", default_value = "")]
    commands: Regex,
    /// Make the huge programs this many times smaller
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    divide: u16,
    /// Passed by `cargo bench`, but not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if !arguments.bench {
        return Ok(());
    }
    let (mut names, mut directories) = (Vec::new(), Vec::new());
    for (name, source) in generate_inputs(arguments.divide.into())? {
        if arguments.inputs.is_match(&name) {
            let scale = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scale");
            let directory = scale.join(name.replace(' ', "_"));
            fs::create_dir_all(&directory)?;
            fs::write(directory.join("p.toy"), source)?;
            names.push(name);
            directories.push(directory);
        }
    }

    println!("| CPU seconds, peak MB | {} |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(names.len()));
    for command in COMMANDS {
        if !arguments.commands.is_match(command) {
            continue;
        }
        let mut row = format!("| `{}` |", format_title(command));
        for directory in &directories {
            env::set_current_dir(directory)?;
            let Cost {
                cpu_seconds,
                peak_mb,
                ..
            } = measure_command(command)?;
            row += &format!(" {cpu_seconds:.2}, {peak_mb:.0} |");
        }
        println!("{row}");
    }
    Ok(())
}

/// The name and the source of each program.
fn generate_inputs(divisor: usize) -> Result<[(String, String); 5]> {
    let small = Program::find_example("tokenizer").expect("an example");
    let small = fs::read_to_string(small.source)?;
    let [lines, blocks, cases, contexts] =
        [1_000_000, 50_000, 10_000, 1_000_000].map(|size| size / divisor);
    let lines_per_function = 6;
    Ok([
        (format!("{} lines", small.lines().count()), small),
        (
            format!("{lines} lines"),
            generated::many_functions(lines / lines_per_function),
        ),
        (format!("{blocks} blocks"), generated::many_blocks(blocks)),
        (format!("{cases} cases"), generated::many_cases(cases)),
        (
            format!("{contexts} contexts"),
            generated::many_contexts(contexts),
        ),
    ])
}

fn measure_command(command: &str) -> Result<Cost> {
    let mut words: Vec<_> = command
        .split(' ')
        .map(|word| match word {
            "toycc" => Path::new(env!("CARGO_BIN_EXE_toycc")),
            "toyprof" => Path::new(env!("CARGO_BIN_EXE_toyprof")),
            _ => Path::new(word),
        })
        .collect();
    if command.contains("./") {
        // An example's first argument is its size.
        words.push(Path::new("1"));
    }
    measure_fastest_run(&words, TIME_PER_COMMAND)
}

/// The command without the files that only connect it to the others.
fn format_title(command: &str) -> String {
    let mut words = command.split(' ');
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match word {
            "-o" => drop(words.next()),
            "p.toy" => {}
            _ => kept.push(word.trim_end_matches(".toyprof")),
        }
    }
    kept.join(" ")
}
