//! The flags that the reports on a profile share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::output;
use crate::profile::Profile;
use crate::report::ShowOptions;

#[derive(clap::Args)]
pub struct SourceDirectory {
    /// Where to look for sources that have moved [default: the current directory]
    #[arg(short, long, value_name = "DIR")]
    source_dir: Option<PathBuf>,
}

impl SourceDirectory {
    pub fn path(&self) -> &Path {
        self.source_dir.as_deref().unwrap_or(Path::new(""))
    }
}

#[derive(clap::Args)]
pub struct Tables {
    /// The most rows in each table; 0 shows all
    #[arg(short = 'n', long, value_name = "N", default_value_t = ShowOptions::default().rows)]
    top: usize,
    #[command(flatten)]
    sources: SourceDirectory,
}

impl Tables {
    pub fn options(&self) -> ShowOptions {
        ShowOptions {
            rows: if self.top == 0 { usize::MAX } else { self.top },
            source_directory: self.sources.path().to_owned(),
            palette: output::get_palette(),
        }
    }
}

/// The indices of the functions that `--function` names; none if it names none.
pub fn chosen_functions(
    profile: &Profile,
    path: &Path,
    names: &[String],
) -> anyhow::Result<Option<BTreeSet<usize>>> {
    let mut chosen = BTreeSet::new();
    for name in names {
        let indices = 0..profile.functions.len();
        let named: Vec<_> = indices
            .filter(|&index| profile.functions[index].name == *name)
            .collect();
        ensure!(
            !named.is_empty(),
            "{}: the profile has no function `{name}`",
            path.display()
        );
        chosen.extend(named);
    }
    Ok(Some(chosen).filter(|chosen| !chosen.is_empty()))
}
