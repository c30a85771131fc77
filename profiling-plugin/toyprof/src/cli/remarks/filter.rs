//! `toyprof remarks filter`.

use std::path::PathBuf;

use super::reading::{Dedupe, Inputs, Reading};
use crate::cli::output;

/// Copy the remarks that pass the filters, as YAML
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Write to FILE rather than standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    dedupe: Dedupe,
    #[command(flatten)]
    reading: Reading,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let path = self.output.as_deref();
        self.reading
            .select_remarks(&self.inputs.paths, |selection, progress| {
                output::keep_inputs(selection.files.paths(), path)?;
                progress.clear_for(path);
                output::write_to(path, |out| {
                    selection.write_yaml(self.dedupe.duplicates(), out)
                })
            })
    }
}
