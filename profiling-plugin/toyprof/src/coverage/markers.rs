//! lcov's exclusion markers, such as `LCOV_EXCL_LINE`.

use rustc_hash::FxHashSet;

use crate::listing::{Freshness, SourceText};

/// The numbers of the excluded lines of one file.
#[derive(Default)]
pub struct Exclusions {
    pub lines: FxHashSet<u32>,
    /// Only the branches of these are excluded.
    pub branch_lines: FxHashSet<u32>,
}

impl Exclusions {
    /// The markers of an edited file may be on other lines than were compiled, so they are ignored.
    pub fn find(text: &SourceText) -> Self {
        let mut exclusions = Self::default();
        if text.freshness != Freshness::Current {
            return exclusions;
        }
        let (mut is_in_section, mut is_in_branch_section) = (false, false);
        for number in 1..=text.line_count() {
            let line = text.get_line(number).unwrap_or_default();
            let markers: Vec<_> = line.split("LCOV_EXCL_").skip(1).collect();
            let has_marker = |marker: &str| markers.iter().any(|rest| rest.starts_with(marker));
            // A section includes the line of its start, and not that of its stop.
            is_in_section = (is_in_section || has_marker("START")) && !has_marker("STOP");
            is_in_branch_section =
                (is_in_branch_section || has_marker("BR_START")) && !has_marker("BR_STOP");
            if is_in_section || has_marker("LINE") {
                exclusions.lines.insert(number);
            }
            if is_in_branch_section || has_marker("BR_LINE") {
                exclusions.branch_lines.insert(number);
            }
        }
        exclusions
    }
}
