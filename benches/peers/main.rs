//! Measures toycc beside clang and gcc on the same sources, and prints Markdown tables.
//!
//! ```text
//! cargo bench --bench peers                            instructions and time, on the examples
//! cargo bench --bench peers -- all --rounds 11 --charts docs
//! cargo bench --bench peers -- instructions fib my.toy=1000
//! ```

mod chart;
mod measure;
mod overhead;
mod runtime;
#[path = "../support/mod.rs"]
mod support;
mod table;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use support::Program;

type Section = (&'static str, fn(&Settings) -> Result<()>);

const SECTIONS: [Section; 10] = [
    ("instructions", overhead::compare_instructions),
    ("time", overhead::compare_times),
    ("aarch64", overhead::compare_on_aarch64),
    ("compile", overhead::compile_time),
    ("use", overhead::profile_use),
    ("mode-instructions", overhead::mode_instructions),
    ("mode-time", overhead::mode_time),
    ("startup", runtime::measure_startup),
    ("threads", runtime::measure_threads),
    ("merge", runtime::measure_merge),
];

/// Measures toycc beside clang and gcc on the same sources.
#[derive(Parser)]
struct Arguments {
    /// Sections (instructions, time, aarch64, compile, use, mode-instructions, mode-time, startup,
    /// threads, merge, or all) and programs (an example's name, FILE, or FILE=SIZE with the argument
    /// to count instructions at). The default is the first two sections, on all examples.
    what: Vec<String>,
    /// How often each program is timed; the fastest run counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Time the small sizes: on a busy machine, some of many short runs go undisturbed
    #[arg(long)]
    small: bool,
    /// Measure toycc alone
    #[arg(long)]
    no_peers: bool,
    /// Write SVG charts to this directory
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
    /// Passed by `cargo bench`, but not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

/// What the sections measure, and how.
pub struct Settings {
    programs: Vec<Program>,
    rounds: u32,
    small: bool,
    no_peers: bool,
    charts: Option<PathBuf>,
}

impl Settings {
    fn timed_size<'a>(&self, program: &'a Program) -> Option<&'a str> {
        program.small_size.as_deref().filter(|_| self.small)
    }
}

fn main() -> Result<()> {
    let Arguments {
        what,
        rounds,
        small,
        no_peers,
        charts,
        bench,
    } = Arguments::parse();
    if !bench {
        return Ok(());
    }
    let (mut sections, mut programs) = (Vec::new(), Vec::new());
    for word in &what {
        match SECTIONS.iter().find(|section| section.0 == word) {
            Some(section) => sections.push(section),
            None if word == "all" => sections.extend(&SECTIONS),
            None => programs.push(parse_program(word)?),
        }
    }
    if sections.is_empty() {
        sections.extend(&SECTIONS[..2]);
    }
    if programs.is_empty() {
        programs = Program::list_examples();
    }
    let settings = Settings {
        programs,
        rounds,
        small,
        no_peers,
        charts,
    };
    sections
        .iter()
        .try_for_each(|(name, measure)| measure(&settings).context(*name))
}

fn parse_program(word: &str) -> Result<Program> {
    let (name, size) = word
        .rsplit_once('=')
        .map_or((word, None), |(name, n)| (name, Some(n)));
    let mut program = match Program::find_example(name) {
        Some(example) => example,
        None => {
            let source = std::fs::canonicalize(name)
                .with_context(|| format!("{name} is no section, example or file; see --help"))?;
            let name = source
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let same = Program::find_example(&name).filter(|example| example.source == source);
            same.unwrap_or(Program {
                name,
                source,
                small_size: None,
            })
        }
    };
    program.small_size = size.map(str::to_owned).or(program.small_size);
    Ok(program)
}
