//! The `toyprof` command line: one module for each subcommand, each with its `Args` and a `run`.
//!
//! A subcommand returns its errors, with the file as their outermost context. They are printed
//! here, as `error: FILE: cause`.

mod annotate;
mod compile_stats;
mod completions;
mod contexts;
mod coverage;
mod diff;
mod export;
mod html;
mod merge;
mod output;
mod paths;
mod remarks;
mod report_flags;
mod show;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Reports on toycc's run-time profiles, compile-time statistics and optimisation remarks.
#[derive(Parser)]
#[command(name = "toyprof", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Show(show::Args),
    Annotate(annotate::Args),
    Coverage(coverage::Args),
    Export(export::Args),
    Html(html::Args),
    Paths(paths::Args),
    Merge(merge::Args),
    Diff(diff::Args),
    Contexts(contexts::Args),
    CompileStats(compile_stats::Args),
    Remarks(remarks::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show(args) => args.run(),
            Self::Annotate(args) => args.run(),
            Self::Coverage(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Html(args) => args.run(),
            Self::Paths(args) => args.run(),
            Self::Merge(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Contexts(args) => args.run(),
            Self::CompileStats(args) => args.run(),
            Self::Remarks(args) => args.run(),
            Self::Completions(args) => args.run(),
        }
    }
}

/// Runs `toyprof` with the arguments of this process.
///
/// The status is 0 on success, 1 for bad input and 2 for a bad command line. The remark tools add
/// 3 for records that they had to skip, and 4 for a difference that `--fail-on` or
/// `compile-stats --threshold` forbids. `coverage` gives 4 below a threshold.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has all that it wanted.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::print_error(format_args!("{error:#}"));
            error
                .downcast_ref()
                .map_or(ExitCode::FAILURE, remarks::Verdict::status)
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
