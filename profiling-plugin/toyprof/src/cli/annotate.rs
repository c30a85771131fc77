//! `toyprof annotate`.

use std::path::PathBuf;

use super::output;
use super::report_flags::{SourceDirectory, chosen_functions};
use crate::listing::Sources;
use crate::profile::Profile;
use crate::report::{AnnotateOptions, annotate_sources};

/// Print the source with the count of each line and branch
#[derive(clap::Args)]
pub struct Args {
    /// A profile, as written by a program built with -fprofile
    profile: PathBuf,
    /// Only this function; may be repeated
    #[arg(short, long, value_name = "NAME")]
    function: Vec<String>,
    /// Leave out the branches
    #[arg(long)]
    no_branches: bool,
    #[command(flatten)]
    sources: SourceDirectory,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let profile = Profile::load(&self.profile)?;
        let sources = Sources::new(&profile, self.sources.path());
        let options = AnnotateOptions {
            functions: chosen_functions(&profile, &self.profile, &self.function)?,
            lines_only: self.no_branches,
            palette: output::get_palette(),
        };
        output::print_buffered(|out| Ok(annotate_sources(&profile, &sources, &options, out)?))
    }
}
