//! Measures `toyprof remarks` beside LLVM's tools, on clang's remarks, and prints a Markdown table.
//!
//! ```text
//! cargo bench --bench remarks -- PATH/sqlite3.c PATH/lua-5.4/src [--no-peers]
//! ```
//!
//! It needs clang 19, LLVM's tools and GNU time. The remarks are kept in cargo's target directory, since
//! making them takes a minute. LLVM's scripts take two more.

mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use support::cost::{Cost, measure_fastest_run};

const SCRIPTS: &str = "/usr/bin/python3 /usr/lib/llvm-19/share/opt-viewer";

/// Commands are repeated for this long, and the fastest run counts.
const TIME_PER_COMMAND: Duration = Duration::from_secs(3);

/// Measures `toyprof remarks` beside LLVM's tools.
#[derive(Parser)]
struct Arguments {
    /// One large C file, for stats, view and export
    big_file: Option<PathBuf>,
    /// A directory of C files, whose remarks at -O2 and -O3 are compared
    project: Option<PathBuf>,
    /// Measure toyprof alone
    #[arg(long)]
    no_peers: bool,
    /// Passed by `cargo bench`, but not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (true, Some(big_file), Some(project)) =
        (arguments.bench, &arguments.big_file, &arguments.project)
    else {
        println!("Skipped: name a large C file and a directory of C files; see --help.");
        return Ok(());
    };
    let (big_file, project) = (big_file.canonicalize()?, project.canonicalize()?);
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("remarks");
    fs::create_dir_all(&directory)?;
    std::env::set_current_dir(&directory)?;
    let big = compile_remarks(&big_file, "-O2")?;
    let [old, new] = [
        compile_remarks(&project, "-O2")?,
        compile_remarks(&project, "-O3")?,
    ];
    let big_yaml = format!("{big}/0.opt.yaml");
    let (source_directory, toyprof) = (
        big_file.parent().context("a file has a directory")?,
        env!("CARGO_BIN_EXE_toyprof"),
    );

    // Each job, then the peers that do the same.
    let jobs = [
        vec![
            format!("toyprof remarks stats {big_yaml}"),
            format!("{SCRIPTS}/opt-stats.py -n {big_yaml}"),
            format!("llvm-remarkutil-19 count --parser=yaml {big_yaml}"),
        ],
        vec![
            format!("toyprof remarks view {big_yaml} -o out -s SOURCES"),
            format!("{SCRIPTS}/opt-viewer.py -n {big_yaml} -o out -s SOURCES"),
        ],
        vec![
            format!("toyprof remarks diff {old} {new} -o out/diff"),
            format!("{SCRIPTS}/opt-diff.py -n {old} {new} -o out/diff"),
        ],
        vec![format!(
            "toyprof remarks filter {big_yaml} --pass inline -o out/inline"
        )],
        vec![format!(
            "toyprof remarks export {big_yaml} -o out/all.jsonl"
        )],
        vec![format!("toyprof remarks export {big_yaml} -o out/all.csv")],
        vec![format!("toyprof remarks export {big_yaml} -o out/all.db")],
    ];
    println!(
        "| command | wall s | CPU s | peak MB | output MB | times slower |\n|---|--:|--:|--:|--:|--:|"
    );
    for commands in jobs {
        let mut ours = None;
        for command in commands
            .iter()
            .take(if arguments.no_peers { 1 } else { usize::MAX })
        {
            let words = command.split(' ').map(|word| match word {
                "toyprof" => Path::new(toyprof),
                "SOURCES" => source_directory,
                _ => Path::new(word),
            });
            let Cost {
                wall_seconds,
                cpu_seconds,
                peak_mb,
                output_mb,
            } = measure_fastest_run(&words.collect::<Vec<_>>(), TIME_PER_COMMAND)?;
            let ratio = wall_seconds / *ours.get_or_insert(wall_seconds);
            let name = command.trim_start_matches(SCRIPTS).trim_start_matches('/');
            println!(
                "| `{name}` | {wall_seconds:.3} | {cpu_seconds:.2} | {peak_mb:.0} | {output_mb:.1} | {ratio:.1} |"
            );
        }
    }
    Ok(())
}

/// Makes a directory of the remarks of a C file, or of a directory of them, unless it is there. Returns its name.
fn compile_remarks(input: &Path, level: &str) -> Result<String> {
    let name =
        format!("{}{level}", input.file_stem().unwrap_or_default().display()).replace(' ', "_");
    if Path::new(&name).exists() {
        return Ok(name);
    }
    let mut sources = match fs::read_dir(input) {
        Ok(entries) => entries
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<_>>()?,
        Err(_) => vec![input.to_owned()],
    };
    sources.retain(|path| path.extension() == Some("c".as_ref()));
    sources.sort();
    let unfinished = tempfile::tempdir_in(".")?;
    for (number, source) in sources.iter().enumerate() {
        // Relative paths keep the size of the remarks the same wherever the sources are.
        let mut clang = Command::new("clang-19");
        clang.current_dir(source.parent().context("a file has a directory")?);
        clang
            .args([level, "-g", "-w", "-fsave-optimization-record", "-c"])
            .args(source.file_name());
        let object = unfinished
            .path()
            .canonicalize()?
            .join(format!("{number}.o"));
        ensure!(
            clang.arg("-o").arg(object).status()?.success(),
            "{clang:?} failed"
        );
    }
    fs::rename(unfinished.keep(), &name)?;
    Ok(name)
}
