//! `toyprof remarks diff`.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{Reading, Verdict};
use crate::cli::{is_closed_pipe, output};
use crate::palette::Palette;
use crate::remarks::{Builds, Diff, Files, Matching};

/// The number of remarks in each file of `opt-diff.py`.
const DEFAULT_PART_SIZE: usize = 100_000;

/// Compare the remarks of two builds; code that only moved is no change
#[derive(clap::Args)]
pub struct Args {
    /// The old build's remark file or directory
    old: PathBuf,
    /// The new build's
    new: PathBuf,
    #[command(flatten)]
    report: Report,
    /// Compare locations too, as opt-diff.py does
    #[arg(long)]
    exact: bool,
    /// Exit with status 4 if there is such a difference
    #[arg(long, value_name = "WHAT")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
struct Report {
    /// Also write the differences as YAML, for `view` or opt-viewer.py; {} in FILE numbers its parts
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The most remarks in one part [default: 100000]
    #[arg(short, long, value_name = "N", requires = "output")]
    max_size: Option<NonZeroUsize>,
    /// The most rows in each list of the summary
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// A new missed optimisation, not merely one with other numbers
    Missed,
    /// Any difference
    Any,
}

impl Args {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.report.max_size.is_none() || self.report.pattern().is_some(),
            "--max-size needs {{}} in the output's name, as in -o 'diff{{}}.opt.yaml'"
        );
        let (old, new) = (Files::find(&[self.old])?, Files::find(&[self.new])?);
        let inputs = [old.paths(), new.paths()].concat();
        let matching = if self.exact {
            Matching::Exact
        } else {
            Matching::IgnoreMoves
        };
        let mut complaint = None;
        self.reading
            .run_with_progress(old.bytes() + new.bytes(), |filter, progress| {
                let builds = Builds::load(&old, &new, progress)?;
                progress.set_stage("comparing");
                let diff = builds.compute_diff(matching, filter);
                complaint = self
                    .fail_on
                    .and_then(|fail_on| fail_on.describe_failure(&diff));
                progress.clear();
                // A job that pipes the summary into `head` must still fail.
                (self.report.write_diff(&diff, &inputs)).or_else(|error| {
                    if is_closed_pipe(&error) {
                        Ok(())
                    } else {
                        Err(error)
                    }
                })
            })?;
        complaint.map_or(
            Ok(()),
            |complaint| Err(Verdict::Forbidden(complaint).into()),
        )
    }
}

impl FailOn {
    fn describe_failure(self, diff: &Diff) -> Option<String> {
        match (self, diff.new_misses()) {
            (Self::Missed, 0) => None,
            (Self::Missed, 1) => Some("1 new missed optimisation".into()),
            (Self::Missed, count) => Some(format!("{count} new missed optimisations")),
            (Self::Any, _) => (!diff.is_empty()).then(|| "the remarks differ".into()),
        }
    }
}

impl Report {
    fn pattern(&self) -> Option<&str> {
        self.output
            .as_deref()?
            .to_str()
            .filter(|name| name.contains("{}"))
    }

    fn write_diff(&self, diff: &Diff, inputs: &[PathBuf]) -> Result<()> {
        if let Some(path) = &self.output {
            let part_size = match self.pattern() {
                Some(_) => self.max_size.map_or(DEFAULT_PART_SIZE, NonZeroUsize::get),
                None => usize::MAX,
            };
            for (number, write) in diff.yaml_parts(part_size).into_iter().enumerate() {
                let numbered = self
                    .pattern()
                    .map(|pattern| pattern.replace("{}", &number.to_string()));
                let part = Some(numbered.as_ref().map_or(path.as_path(), Path::new));
                output::keep_inputs(inputs, part)?;
                output::write_to(part, |out| Ok(write(out)?))?;
            }
            if path == Path::new("-") {
                return Ok(diff.write_summary(
                    self.top,
                    &Palette::for_stream(&io::stderr()),
                    &mut io::stderr(),
                )?);
            }
        }
        output::print_buffered(|out| {
            Ok(diff.write_summary(self.top, &output::get_palette(), out)?)
        })
    }
}
