//! `toyprof remarks`: its subcommands, and how they end.

mod diff;
mod export;
mod filter;
mod reading;
mod stats;
mod view;

use std::process::ExitCode;

pub(super) use reading::Reading;
pub(super) use view::Pages;

/// Count, compare, filter, export and view the optimisation remarks of toycc, clang and rustc
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 done, 1 failed, 2 bad command line, 3 done but bad records \
                        were skipped, 4 a difference that --fail-on forbids."
)]
pub struct Args {
    #[command(subcommand)]
    command: Box<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    Stats(stats::Args),
    Diff(diff::Args),
    Filter(filter::Args),
    Export(export::Args),
    View(view::Args),
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        match *self.command {
            Command::Stats(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Filter(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::View(args) => args.run(),
        }
    }
}

/// The output is complete, and still a script must not take the run for a success.
#[derive(Debug, thiserror::Error)]
pub enum Verdict {
    #[error("{0} bad {records} skipped; the output covers the rest", records = if *.0 == 1 { "record was" } else { "records were" })]
    Skipped(u64),
    #[error("{0}")]
    Forbidden(String),
}

impl Verdict {
    pub fn status(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Skipped(_) => 3,
            Self::Forbidden(_) => 4,
        })
    }
}
