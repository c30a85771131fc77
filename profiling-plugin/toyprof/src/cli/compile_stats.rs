//! `toyprof compile-stats`.

use std::path::PathBuf;

use super::output;
use super::remarks::Verdict;
use crate::compile_stats::{Build, Layout, compare_builds, find_regressions, summarise_build};

/// Sum the CSV dumps of a build (toycc -dump-into-csv), worst functions and stages first
#[derive(clap::Args)]
pub struct Args {
    /// Dumps, or directories of them
    #[arg(required = true, value_name = "CSV|DIR")]
    dumps: Vec<PathBuf>,
    /// Show what changed since this earlier build
    #[arg(long, value_name = "CSV|DIR")]
    against: Vec<PathBuf>,
    /// Fail, with status 4, if a counter's total grew by more than this
    #[arg(long, value_name = "PERCENT", requires = "against", value_parser = parse_percent)]
    threshold: Option<f64>,
    /// Hold only these counters to the threshold, such as spill,reload,emit.code_bytes
    #[arg(
        long,
        value_name = "NAMES",
        requires = "threshold",
        value_delimiter = ','
    )]
    counters: Vec<String>,
    /// The most rows in each table of functions or stages; 0 shows all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    top: usize,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number, 0 or more")
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let new = Build::read(&self.dumps)?;
        let layout = Layout {
            rows: if self.top == 0 { usize::MAX } else { self.top },
            palette: output::get_palette(),
        };
        if self.against.is_empty() {
            return output::print_buffered(|out| Ok(summarise_build(&new, &layout, out)?));
        }
        let old = Build::read(&self.against)?;
        let grown = self
            .threshold
            .map(|percent| find_regressions(&old, &new, percent, &self.counters));
        let grown = grown.transpose()?.unwrap_or_default();
        let printed = output::print_buffered(|out| Ok(compare_builds(&old, &new, &layout, out)?));
        // The verdict comes first, so that a closed pipe cannot hide it.
        anyhow::ensure!(
            grown.is_empty(),
            Verdict::Forbidden(format!("past the threshold:\n  {}", grown.join("\n  ")))
        );
        printed
    }
}
