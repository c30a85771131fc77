//! `toyprof remarks view`, and the options that `toyprof html` shares with it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::reading::{Inputs, Progress, Reading};
use crate::cli::output;
use crate::display::escape_controls;
use crate::html::{Options, Report};
use crate::remarks::Store;

/// Each source's page has its own warning too.
const MAX_WARNINGS: usize = 5;

/// Write web pages that list the remarks and show each under its source line
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    pages: Pages,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
pub struct Pages {
    /// The directory for the pages; open index.html in it
    #[arg(
        short,
        long,
        alias = "output",
        value_name = "DIR",
        default_value = "html"
    )]
    output_dir: PathBuf,
    /// Where to look for the sources
    #[arg(short, long, value_name = "DIR")]
    source_dir: Option<PathBuf>,
    /// Show sources without syntax colours
    #[arg(long)]
    no_highlight: bool,
    /// Demangle with COMMAND, which reads and prints one symbol a line [default: built in, for C++ and Rust]
    #[arg(long, value_name = "COMMAND")]
    demangler: Option<String>,
    /// List only the hottest N remarks; the source pages show all
    #[arg(long, value_name = "N", default_value_t = Options::default().max_listed_remarks)]
    max_hottest_remarks_on_index: usize,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let paths = &self.inputs.paths;
        let title = match &paths[..] {
            [only] => only
                .file_name()
                .unwrap_or("remarks".as_ref())
                .to_string_lossy(),
            _ => "remarks".into(),
        };
        self.reading.select_remarks(paths, |selection, progress| {
            let report = Report {
                title: &title,
                remarks: &Store::load(selection)?,
                profile: None,
            };
            self.pages.write_report(report, paths, progress)
        })
    }
}

impl Pages {
    /// Sources are also looked for beside the `inputs`.
    pub fn write_report(
        self,
        report: Report,
        inputs: &[PathBuf],
        progress: &Progress,
    ) -> Result<()> {
        if let Some(directory) = &self.source_dir {
            ensure!(
                directory.is_dir(),
                "{}: no such source directory",
                directory.display()
            );
        }
        let get_directory = |input: &PathBuf| match input.parent() {
            Some(parent) if !input.is_dir() => parent.to_owned(),
            _ => input.clone(),
        };
        let mut fallback_dirs: Vec<_> = inputs.iter().map(get_directory).collect();
        fallback_dirs.dedup();
        let options = Options {
            source_dir: self.source_dir,
            fallback_dirs,
            highlight: !self.no_highlight,
            demangler: self.demangler,
            max_listed_remarks: self.max_hottest_remarks_on_index,
        };
        progress.set_stage("writing pages");
        let warnings = report.write_pages(&self.output_dir, &options)?;
        progress.clear();
        for warning in warnings.iter().take(MAX_WARNINGS) {
            output::print_warning(escape_controls(warning));
        }
        if warnings.len() > MAX_WARNINGS {
            output::print_warning(format_args!(
                "{} more sources have such a warning on their page",
                warnings.len() - MAX_WARNINGS
            ));
        }
        let index = Path::join(&self.output_dir, "index.html");
        output::print_buffered(|out| Ok(writeln!(out, "wrote {}", index.display())?))
    }
}
