//! `toyprof html`.

use std::path::PathBuf;

use super::remarks::{Pages, Reading};
use crate::html::Report;
use crate::profile::Profile;
use crate::remarks::Store;

/// Write web pages for a profile: heat, branches, flow graphs, spills, paths and a flame graph
#[derive(clap::Args)]
pub struct Args {
    /// A profile, as written by a program built with -fprofile
    profile: PathBuf,
    /// Show these remarks too; for executed spills, make them with -fprofile-annotate=PROFILE
    #[arg(long, value_name = "FILE|DIR")]
    remarks: Vec<PathBuf>,
    #[command(flatten)]
    pages: Pages,
    #[command(flatten)]
    reading: Box<Reading>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let title = self
            .profile
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        self.reading
            .select_remarks(&self.remarks, |selection, progress| {
                let report = Report {
                    title: &title,
                    profile: Some(&Profile::load(&self.profile)?),
                    remarks: &Store::load(selection)?,
                };
                self.pages.write_report(report, &self.remarks, progress)
            })
    }
}
