//! `toyprof merge`.

use std::path::PathBuf;

use super::output;

/// Add up profiles, of one build or of several
#[derive(clap::Args)]
pub struct Args {
    /// The profile to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Profiles, directories of them, or instrumented binaries, which count as never run
    #[arg(required = true, value_name = "PROFILE|DIR|OBJECT")]
    inputs: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let sum = crate::profile::merge_profiles(&self.inputs, &self.output)?;
        output::write_to(Some(&self.output), |out| Ok(out.write_all(&sum)?))
    }
}
