//! `toyprof show`.

use std::path::PathBuf;

use super::output;
use super::report_flags::Tables;
use crate::profile::Profile;

/// Summarise a profile: its hottest functions, lines and branches
#[derive(clap::Args)]
pub struct Args {
    /// A profile, as written by a program built with -fprofile
    profile: PathBuf,
    #[command(flatten)]
    tables: Tables,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let profile = Profile::load(&self.profile)?;
        output::print_buffered(|out| {
            Ok(crate::report::write_summary(
                &profile,
                &self.tables.options(),
                out,
            )?)
        })
    }
}
