//! A profile arranged by source line, which is how every report shows it: the count of each line,
//! the branches on it, and its text.
//!
//! ```
//! # let profile = toyprof::profile::Profile::default();
//! use toyprof::listing::{FileCounts, SourceText};
//!
//! for (file, counts) in profile.files.iter().zip(FileCounts::of(&profile)) {
//!     let text = SourceText::load(file);
//!     for line in &counts.lines {
//!         println!("{} {}", line.count, text.get_line(line.place.line).unwrap_or(""));
//!     }
//! }
//! ```

mod branches;
mod lines;
mod path_lines;
mod text;

pub use branches::{Arm, Branch, edge_label, function_branches};
pub use lines::{Line, function_lines, statements_run};
pub use path_lines::{PathLine, path_ending, path_lines};
pub use text::{Freshness, SourceText, Sources, list_path_suffixes};

use crate::profile::Profile;

/// The counts of one source file.
#[derive(Clone, Debug, Default)]
pub struct FileCounts<'a> {
    /// The functions defined here, as indices into [`Profile::functions`], by position.
    pub functions: Vec<usize>,
    /// The lines that hold code, in order, each once.
    pub lines: Vec<Line>,
    /// The conditions and switches, by position.
    pub branches: Vec<Branch<'a>>,
}

impl<'a> FileCounts<'a> {
    /// The counts of each of [`Profile::files`].
    pub fn of(profile: &'a Profile) -> Vec<Self> {
        let mut files = vec![Self::default(); profile.files.len()];
        for (index, function) in profile.functions.iter().enumerate() {
            if let Some(file) = files.get_mut(function.place.file as usize) {
                file.functions.push(index);
            }
            for line in function_lines(profile, index) {
                files[line.place.file as usize].lines.push(line);
            }
            for branch in function_branches(profile, index) {
                files[branch.place.file as usize].branches.push(branch);
            }
        }
        for file in &mut files {
            file.functions
                .sort_by_key(|&index| profile.functions[index].place);
            lines::keep_one_per_line(&mut file.lines);
            file.branches.sort_by_key(|branch| branch.place);
        }
        files
    }

    /// The count of a line, if it holds code.
    pub fn get_line(&self, number: u32) -> Option<&Line> {
        let index = self
            .lines
            .binary_search_by_key(&number, |line| line.place.line);
        Some(&self.lines[index.ok()?])
    }

    /// The branches on a line, from left to right.
    pub fn branches_on(&self, number: u32) -> &[Branch<'a>] {
        let before = |number| {
            self.branches
                .partition_point(|b| u64::from(b.place.line) < number)
        };
        &self.branches[before(u64::from(number))..before(u64::from(number) + 1)]
    }
}

fn is_known(profile: &Profile, place: crate::profile::Place) -> bool {
    place.line != 0 && (place.file as usize) < profile.files.len()
}
