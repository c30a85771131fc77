//! The reports that a person reads on a terminal.
//!
//! ```
//! # let profile = toyprof::profile::Profile::default();
//! let mut summary = Vec::new();
//! toyprof::report::write_summary(&profile, &Default::default(), &mut summary)?;
//! # Ok::<(), std::io::Error>(())
//! ```

mod annotate;
pub(crate) mod cells;
mod diff;
mod paths;
mod show;
pub(crate) mod table;

use std::io::{self, Write};
use std::path::PathBuf;

pub use annotate::{AnnotateOptions, annotate_sources};
pub use diff::write_diff;
#[cfg(feature = "html")]
pub(crate) use paths::cut_note;
pub use paths::write_paths;
pub use show::write_summary;

use crate::display::escape_controls;
use crate::palette::Palette;
use crate::profile::{Caller, Function, Profile};

/// How [`write_summary`] and [`write_diff`] present their tables.
#[derive(Clone, Debug)]
pub struct ShowOptions {
    /// The most rows in each table.
    pub rows: usize,
    /// Where else to look for the sources.
    pub source_directory: PathBuf,
    /// The colours.
    pub palette: Palette,
}

impl Default for ShowOptions {
    fn default() -> Self {
        Self {
            rows: 10,
            source_directory: PathBuf::new(),
            palette: Palette::default(),
        }
    }
}

/// For each reason that makes some of these functions inexact, a sentence that names them.
pub fn inexact_notes<'a>(functions: impl IntoIterator<Item = &'a Function>) -> Vec<String> {
    const MAX_NAMES: usize = 8;
    let mut inexact: Vec<_> = functions
        .into_iter()
        .filter_map(|function| Some((function.inexact?, function.name.as_str())))
        .collect();
    inexact.sort_by_key(|&(reason, _)| reason);
    let note = |group: &[(crate::profile::Inexact, &str)]| {
        let names: Vec<_> = group
            .iter()
            .take(MAX_NAMES)
            .map(|&(_, name)| name)
            .collect();
        let more = match group.len() - names.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        format!(
            "inexact: {}: in {}{more}",
            group[0].0.reason(),
            names.join(", ")
        )
    };
    inexact.chunk_by(|a, b| a.0 == b.0).map(note).collect()
}

/// A sentence that says how much of a context profile was folded, if any was.
pub fn folding_note(profile: &Profile) -> Option<String> {
    let folded = profile
        .contexts
        .iter()
        .filter(|context| context.caller == Caller::Folded);
    let calls = cells::sum(folded.map(|context| context.calls()));
    (calls > 0).then(|| {
        format!(
            "{} went past the limits of the context tree and are shown under `{}`, without their \
             callers, and with the calls inlined into them; each function's totals are whole",
            cells::format_plural(calls, "call"),
            crate::contexts::FOLDED_FRAME
        )
    })
}

/// Writes a paragraph of notes, if there are any.
fn write_notes(
    notes: impl IntoIterator<Item = String>,
    palette: &Palette,
    out: &mut dyn Write,
) -> io::Result<()> {
    let style = palette.warning;
    for (index, note) in notes.into_iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        writeln!(out, "{gap}{style}{}{style:#}", escape_controls(&note))?;
    }
    Ok(())
}

/// The key to the `~` before inexact counts.
fn inexact_key<'a>(functions: impl IntoIterator<Item = &'a Function>) -> Vec<String> {
    inexact_notes(functions)
        .into_iter()
        .map(|note| format!("~ {note}"))
        .collect()
}

/// The `most` items of highest weight, heaviest first, without those that weigh nothing. Ties stay
/// in order.
pub(crate) fn select_heaviest<T>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    weight: impl Fn(&T) -> u64,
) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().filter(|item| weight(item) > 0).collect();
    items.sort_by_cached_key(|item| std::cmp::Reverse(weight(item)));
    items.truncate(most);
    items
}
