//! `toyprof diff`.

use std::path::PathBuf;

use super::output;
use super::report_flags::Tables;
use crate::profile::Profile;

/// Compare two profiles, also across an edit of the source
#[derive(clap::Args)]
pub struct Args {
    /// The earlier profile
    old: PathBuf,
    /// The later profile
    new: PathBuf,
    #[command(flatten)]
    tables: Tables,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (old, new) = (Profile::load(&self.old)?, Profile::load(&self.new)?);
        output::print_buffered(|out| {
            Ok(crate::report::write_diff(
                &old,
                &new,
                &self.tables.options(),
                out,
            )?)
        })
    }
}
