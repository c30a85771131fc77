//! `toyprof paths`.

use std::path::PathBuf;

use anyhow::ensure;

use super::output;
use super::report_flags::Tables;
use crate::profile::Profile;

/// Show the hottest paths, as source lines with the way that each branch went
#[derive(clap::Args)]
pub struct Args {
    /// A profile, as written by a program built with -fprofile=paths
    profile: PathBuf,
    /// Only the paths of this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    #[command(flatten)]
    tables: Tables,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (profile, file) = (Profile::load(&self.profile)?, self.profile.display());
        ensure!(
            !profile.paths.is_empty(),
            "{file}: the profile has no paths; build the program with -fprofile=paths"
        );
        if let Some(name) = &self.function {
            ensure!(
                profile
                    .functions
                    .iter()
                    .any(|function| function.name == *name),
                "{file}: the profile has no function `{name}`"
            );
        }
        output::print_buffered(|out| {
            Ok(crate::report::write_paths(
                &profile,
                self.function.as_deref(),
                &self.tables.options(),
                out,
            )?)
        })
    }
}
