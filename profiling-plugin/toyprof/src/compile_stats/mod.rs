//! Sums the CSV dumps that toycc writes for a build, and compares two builds.

mod compare;
mod read;
mod summary;

use std::collections::BTreeMap;

use indexmap::IndexMap;

pub use compare::{compare_builds, find_regressions};
pub use summary::summarise_build;

use crate::palette::Palette;

/// The dumps of one build, added up.
#[derive(Debug, Default)]
pub struct Build {
    dumps: u64,
    nanoseconds: u64,
    /// Each stage's time with all that is inside it, by its path without files and functions.
    stages: IndexMap<String, u64>,
    /// By `STAGE.COUNTER`, where the stage is the last name of the path.
    counters: BTreeMap<String, u64>,
    functions: IndexMap<FunctionKey, Function>,
    /// The deepest directory that contains those in which the compilers ran, if the dumps name them.
    root: Option<std::path::PathBuf>,
}

/// How the tables are shown.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The most rows in a table of functions or stages.
    pub rows: usize,
    /// The colours.
    pub palette: Palette,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct FunctionKey {
    name: String,
    /// Empty for a module of several files.
    file: String,
}

/// The counters that tables show for each function.
const FUNCTION_COUNTERS: [&str; 5] = ["spill", "reload", "move", "spill_cost", "code_bytes"];

#[derive(Clone, Debug, Default)]
struct Function {
    nanoseconds: u64,
    /// By index in [`Build::stages`].
    stages: Vec<(usize, u64)>,
    /// In the order of [`FUNCTION_COUNTERS`].
    counters: [Option<u64>; FUNCTION_COUNTERS.len()],
}

impl Function {
    fn stack_accesses(&self) -> u64 {
        let [spills, reloads, ..] = self.counters;
        spills.unwrap_or(0).saturating_add(reloads.unwrap_or(0))
    }

    fn spill_cost(&self) -> Option<u64> {
        let [_, _, _, cost, _] = self.counters;
        cost
    }
}

impl Build {
    /// The time of each of these stages, less that of the stages inside it.
    fn self_times(
        &self,
        totals: impl Iterator<Item = (usize, u64)> + Clone,
    ) -> IndexMap<&str, u64> {
        let path = |index: usize| self.stages.get_index(index).map_or("", |(path, _)| path);
        let mut own: IndexMap<&str, u64> = totals
            .clone()
            .map(|(index, time)| (path(index), time))
            .collect();
        for (index, time) in totals {
            if let Some(parent) = path(index)
                .rsplit_once('/')
                .and_then(|(parent, _)| own.get_mut(parent))
            {
                *parent = parent.saturating_sub(time);
            }
        }
        own
    }

    fn self_stage_times(&self) -> IndexMap<&str, u64> {
        self.self_times(self.stages.values().copied().enumerate())
    }
}

fn format_seconds(nanoseconds: u64) -> String {
    format!("{:.6}s", nanoseconds as f64 / 1e9)
}
