//! The options of every command that reads remarks: filters, threads and progress.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use regex::Regex;

use super::Verdict;
use crate::cli::output;
use crate::remarks::{BadRecord, Duplicates, Files, Filter, Kind, Selection, Watcher};

/// Less than this is read before a bar could be seen.
const PROGRESS_FROM_BYTES: u64 = 32 << 20;

const FILTERS: &str = "Filters (a remark must pass all; patterns are regular expressions)";

#[derive(clap::Args)]
#[group(skip)]
pub struct Reading {
    /// Use N threads [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Show no progress bar
    #[arg(short, long)]
    no_progress_indicator: bool,

    /// The pass, such as `inline` or `^(gvn|licm)$`
    #[arg(long, visible_alias = "filter", value_name = "RE", help_heading = FILTERS)]
    pass: Option<Regex>,
    /// The remark's name, such as `TooCostly`
    #[arg(long, value_name = "RE", help_heading = FILTERS)]
    name: Option<Regex>,
    /// The kinds, with commas between; `missed` includes `failure`, and `analysis` its two special cases
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = create_kind_parser(), help_heading = FILTERS)]
    kind: Vec<Kind>,
    /// The function, mangled or demangled
    #[arg(long, value_name = "RE", help_heading = FILTERS)]
    function: Option<Regex>,
    /// The source path
    #[arg(long, value_name = "RE", help_heading = FILTERS)]
    path: Option<Regex>,
    /// Source paths to leave out
    #[arg(long, value_name = "RE", help_heading = FILTERS)]
    exclude_path: Option<Regex>,
    /// The least hotness
    #[arg(long, value_name = "COUNT", help_heading = FILTERS)]
    min_hotness: Option<u64>,
}

fn create_kind_parser() -> impl TypedValueParser<Value = Kind> {
    let names = Kind::ALL.map(|kind| PossibleValue::new(kind.tag().to_lowercase()));
    PossibleValuesParser::new(names).map(|name| {
        let mut kinds = Kind::ALL.into_iter();
        (kinds.find(|kind| kind.tag().eq_ignore_ascii_case(&name))).expect("`name` is a kind's tag")
    })
}

/// The remarks of one build.
#[derive(clap::Args)]
pub struct Inputs {
    /// Remark files, directories to search for *.opt.yaml, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    pub paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Dedupe {
    /// Leave out remarks that repeat an earlier one in all but hotness, as the other tools do
    #[arg(long)]
    dedupe: bool,
}

impl Dedupe {
    pub fn duplicates(&self) -> Duplicates {
        if self.dedupe {
            Duplicates::Drop
        } else {
            Duplicates::Keep
        }
    }
}

impl Reading {
    /// Runs `job` on the selected remarks of `paths`.
    pub fn select_remarks(
        self,
        paths: &[PathBuf],
        job: impl FnOnce(Selection, &Progress) -> Result<()>,
    ) -> Result<()> {
        let files = &Files::find(paths)?;
        self.run_with_progress(files.bytes(), |filter, watcher| {
            job(
                Selection {
                    files,
                    filter,
                    watcher,
                },
                watcher,
            )
        })
    }

    /// Runs a `job` that reads so many `bytes`, and fails afterwards if it skipped any record.
    pub fn run_with_progress(
        self,
        bytes: u64,
        job: impl FnOnce(&Filter, &Progress) -> Result<()>,
    ) -> Result<()> {
        if let Some(jobs) = self.jobs {
            let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs.get().min(4 * cores));
            pool.build_global().context("cannot start the threads")?;
        }
        let filter = Filter {
            pass: self.pass,
            name: self.name,
            function: self.function,
            path: self.path,
            exclude_path: self.exclude_path,
            kinds: self.kind,
            min_hotness: self.min_hotness.unwrap_or(0),
        };
        let shown = !self.no_progress_indicator && bytes >= PROGRESS_FROM_BYTES;
        let progress = Progress::new(shown.then_some(bytes));
        job(&filter, &progress)?;
        match progress.skipped.into_inner() {
            0 => Ok(()),
            count => Err(Verdict::Skipped(count).into()),
        }
    }
}

/// A bar on standard error, if that is a terminal, and the warnings about bad records.
pub struct Progress {
    bar: ProgressBar,
    skipped: AtomicU64,
}

impl Progress {
    fn new(bytes: Option<u64>) -> Self {
        let target =
            bytes.map_or_else(ProgressDrawTarget::hidden, |_| ProgressDrawTarget::stderr());
        let bar = ProgressBar::with_draw_target(bytes, target)
            .with_style(create_style("reading {bar:30} {bytes} of {total_bytes}"))
            .with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            skipped: AtomicU64::new(0),
        }
    }

    /// Names the work that follows the reading.
    pub fn set_stage(&self, activity: &'static str) {
        if !self.bar.is_hidden() {
            self.bar.set_style(create_style("{msg} {spinner}"));
            self.bar.set_message(activity);
            self.bar.enable_steady_tick(Duration::from_millis(100));
        }
    }

    /// Makes way for output on the same terminal.
    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// The same, if that is where `output` leads.
    pub fn clear_for(&self, output: Option<&std::path::Path>) {
        use std::io::IsTerminal;
        if output.is_none_or(|path| path.as_os_str() == "-") && std::io::stdout().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
    }
}

fn create_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

impl Watcher for Progress {
    fn advanced(&self, bytes: u64) {
        self.bar.inc(bytes);
    }

    fn skipped(&self, record: &BadRecord) {
        self.skipped.fetch_add(1, Ordering::Relaxed);
        self.bar.suspend(|| output::print_warning(record));
    }
}
