//! Which lines, branch outcomes and functions ran: the model behind `toyprof coverage` and the
//! lcov and Cobertura exports.

mod changes;
mod markers;
mod table;

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::path::PathBuf;

use globset::GlobSet;
use indexmap::IndexMap;

use crate::listing::{FileCounts, Freshness, SourceText, Sources};
use crate::profile::{Profile, resolve_path};
pub use changes::ChangedLines;
use markers::Exclusions;
pub use table::write_table;

/// Which part of a profile counts.
#[derive(Default)]
pub struct Scope {
    /// If it is not empty, only the files that match it.
    pub included: GlobSet,
    /// Not the files that match it.
    pub excluded: GlobSet,
    /// Whether to keep the standard library's files of a Wasm profile.
    pub keeps_standard_library: bool,
    /// Only these lines.
    pub changed_lines: Option<ChangedLines>,
}

/// The coverage of a profile.
pub struct Coverage<'a> {
    /// The files that have a line in scope, by path.
    pub files: Vec<FileCoverage<'a>>,
    /// What a report must say about them.
    pub warnings: Vec<String>,
}

/// The coverage of one source file.
pub struct FileCoverage<'a> {
    /// The canonical path.
    pub path: PathBuf,
    /// The lines that have code, in order.
    pub lines: Vec<LineCoverage>,
    /// The line and the number of calls of each function, by name.
    pub functions: IndexMap<&'a str, (u32, u64)>,
    /// Whether every count is exact.
    pub is_exact: bool,
}

/// The coverage of one line.
pub struct LineCoverage {
    /// The line number.
    pub number: u32,
    /// How often it ran. It is 0 only if no part of it did.
    pub count: u64,
    /// For each branch on it, how often each outcome was taken.
    pub branches: Vec<Vec<u64>>,
}

/// How many items ran, of how many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ratio {
    /// The number that ran.
    pub covered: u64,
    /// The number that exist.
    pub total: u64,
}

impl Ratio {
    /// The ratio of the `counts` that are not 0.
    pub fn from_counts(counts: impl IntoIterator<Item = u64>) -> Self {
        let mut ratio = Self::default();
        for count in counts {
            ratio += Self {
                covered: u64::from(count > 0),
                total: 1,
            };
        }
        ratio
    }

    /// From 0 to 1; 1 if there are no items.
    pub fn fraction(self) -> f64 {
        if self.total == 0 {
            1.0
        } else {
            self.covered as f64 / self.total as f64
        }
    }
}

impl AddAssign for Ratio {
    fn add_assign(&mut self, other: Self) {
        self.covered += other.covered;
        self.total += other.total;
    }
}

/// The ratios of some files.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// Of lines.
    pub lines: Ratio,
    /// Of branch outcomes.
    pub branches: Ratio,
    /// Of functions.
    pub functions: Ratio,
    /// Whether any count is inexact.
    pub is_inexact: bool,
}

impl Totals {
    /// Sums `files`.
    pub fn from_files<'f, 'p: 'f>(files: impl IntoIterator<Item = &'f FileCoverage<'p>>) -> Self {
        let mut totals = Self::default();
        for file in files {
            totals.lines += Ratio::from_counts(file.lines.iter().map(|line| line.count));
            file.lines
                .iter()
                .for_each(|line| totals.branches += line.count_outcomes());
            totals.functions +=
                Ratio::from_counts(file.functions.values().map(|&(_, calls)| calls));
            totals.is_inexact |= !file.is_exact;
        }
        totals
    }
}

impl LineCoverage {
    /// The ratio of the line's branch outcomes.
    pub fn count_outcomes(&self) -> Ratio {
        Ratio::from_counts(self.branches.iter().flatten().copied())
    }
}

impl<'a> Coverage<'a> {
    /// The coverage of the part of `profile` that is in `scope`, without the lines that lcov's
    /// markers exclude.
    pub fn new(profile: &'a Profile, sources: &Sources, scope: &Scope) -> Self {
        let all_counts = FileCounts::of(profile);
        let has_real_file = (0..all_counts.len()).any(|index| {
            !all_counts[index].lines.is_empty() && !sources.get_text(index).is_synthetic()
        });
        let mut versions = BTreeMap::<PathBuf, Vec<usize>>::new();
        for (index, counts) in all_counts.iter().enumerate() {
            let text = sources.get_text(index);
            let is_library = counts.lines.iter().all(|line| line.is_derived)
                && (text.is_standard_library() || has_real_file && text.is_synthetic());
            if !counts.lines.is_empty() && (scope.keeps_standard_library || !is_library) {
                versions
                    .entry(resolve_path(&text.path))
                    .or_default()
                    .push(index);
            }
        }
        let current_directory = resolve_path(".".as_ref());
        let (mut files, mut warnings) = (Vec::new(), Vec::new());
        for (path, indices) in versions {
            let relative = path.strip_prefix(&current_directory).unwrap_or(&path);
            let is_match =
                |patterns: &GlobSet| patterns.is_match(&path) || patterns.is_match(relative);
            if is_match(&scope.excluded) || !scope.included.is_empty() && !is_match(&scope.included)
            {
                continue;
            }
            let is_current =
                |index: &usize| sources.get_text(*index).freshness == Freshness::Current;
            let index = indices
                .iter()
                .copied()
                .max_by_key(is_current)
                .expect("each path has a file");
            if indices.len() > 1 {
                let shown = if is_current(&index) {
                    "the one that is on disk"
                } else {
                    "the last"
                };
                warnings.push(format!(
                    "{}: the profiles have {} versions of this file; showing {shown}",
                    relative.display(),
                    indices.len()
                ));
            }
            let text = sources.get_text(index);
            let file = FileCoverage::new(path, profile, &all_counts[index], text, scope);
            if !file.lines.is_empty() {
                warnings.extend(text.warning());
                files.push(file);
            }
        }
        Self { files, warnings }
    }
}

impl<'a> FileCoverage<'a> {
    fn new(
        path: PathBuf,
        profile: &'a Profile,
        counts: &FileCounts,
        text: &SourceText,
        scope: &Scope,
    ) -> Self {
        let exclusions = Exclusions::find(text);
        let changed = scope
            .changed_lines
            .as_ref()
            .map(|changes| changes.get_lines(&path));
        let (mut lines, mut is_exact) = (Vec::new(), true);
        for line in &counts.lines {
            let number = line.place.line;
            if exclusions.lines.contains(&number)
                || changed.is_some_and(|changed| !changed.contains(&number))
            {
                continue;
            }
            let mut branches = counts.branches_on(number);
            // lcov rejects a line that ran without reaching any of its branches.
            let ran_without_branches =
                line.peak > 0 && branches.iter().all(|branch| branch.count == 0);
            if ran_without_branches || exclusions.branch_lines.contains(&number) {
                branches = &[];
            }
            is_exact &= line.inexact.is_none();
            lines.push(LineCoverage {
                number,
                count: if line.count == 0 {
                    line.peak
                } else {
                    line.count
                },
                branches: branches
                    .iter()
                    .map(|branch| branch.arms.iter().map(|arm| arm.count).collect())
                    .collect(),
            });
        }
        // Macros can give a header's function several bodies.
        let mut functions = IndexMap::<&str, (u32, u64)>::new();
        for function in counts
            .functions
            .iter()
            .map(|&index| &profile.functions[index])
        {
            let number = function.place.line;
            if lines
                .binary_search_by_key(&number, |line| line.number)
                .is_ok()
            {
                let (_, calls) = functions.entry(&function.name).or_insert((number, 0));
                *calls = calls.saturating_add(function.calls());
            }
        }
        Self {
            path,
            lines,
            functions,
            is_exact,
        }
    }
}
