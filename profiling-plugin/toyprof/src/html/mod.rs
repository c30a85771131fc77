//! The viewer: static pages for remarks, a profile, or both, that work from `file://`.
//!
//! Rust derives everything and writes it into each page as JSON; the scripts in `assets/` draw it.
//! They put the user's text into text nodes only, so nothing in it can become markup. A long page
//! is cut into parts that the browser unpacks as they come into view.

mod flame;
mod graph;
mod highlight;
mod language;
mod names;
mod overview;
mod page;
mod paths;
mod remark_list;
mod site;
mod snippets;
mod source_page;
mod table;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::profile::Profile;
use crate::remarks::Store;
use site::Site;

/// How the pages are made.
#[derive(Clone, Debug)]
pub struct Options {
    /// The first place to look for sources.
    pub source_dir: Option<PathBuf>,
    /// Where to look for the sources of remarks after that and the current directory.
    pub fallback_dirs: Vec<PathBuf>,
    /// Whether sources get syntax colours.
    pub highlight: bool,
    /// A command that demangles one symbol a line, in place of the built-in demanglers.
    pub demangler: Option<String>,
    /// The list of remarks holds the hottest so many. Source pages hold all.
    pub max_listed_remarks: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            source_dir: None,
            fallback_dirs: Vec::new(),
            highlight: true,
            demangler: None,
            max_listed_remarks: 1_000_000,
        }
    }
}

/// What to show.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    /// The heading of the pages.
    pub title: &'a str,
    /// The remarks, which may be none.
    pub remarks: &'a Store,
    /// The counts.
    pub profile: Option<&'a Profile>,
}

impl Report<'_> {
    /// Writes the pages into `directory`, with `index.html` last. Returns a warning for each source
    /// that is missing or has changed; its page says the same.
    pub fn write_pages(self, directory: &Path, options: &Options) -> Result<Vec<String>> {
        let site = Site::new(self, options)?;
        fs::create_dir_all(directory)
            .with_context(|| format!("{}: cannot create the directory", directory.display()))?;
        page::write_assets(directory)?;
        let pages = site
            .pages
            .par_iter()
            .map(|page| source_page::write_source_page(&site, page, directory));
        let warnings = pages.collect::<Result<Vec<_>>>()?;
        if site.has_remark_list() {
            remark_list::write_remark_list(&site, directory)?;
        }
        if let Some(profile) = self.profile {
            overview::write_overview(&site, profile, directory)?;
        }
        Ok(warnings.into_iter().flatten().collect())
    }
}
