//! What changed between the remarks of two builds. `matching` decides, and `summary` words it.

mod matching;
mod summary;

use std::io::{self, Write};

use anyhow::Result;
use rayon::prelude::*;

use super::store::{Record, Store};
use super::{Change, Files, Filter, Kind, Remark, Selection, Watcher};

/// When two remarks are the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// When they say the same about the same function, wherever its code now stands.
    IgnoreMoves,
    /// Only when every location agrees too, as for `opt-diff.py`.
    Exact,
}

/// The remarks of an old and a new build.
pub struct Builds {
    store: Store,
    /// The old build's records come first.
    old_count: usize,
}

impl Builds {
    /// Reads both, unfiltered: a remark that moves out of a filter's reach has not gone.
    pub fn load(old: &Files, new: &Files, watcher: &dyn Watcher) -> Result<Self> {
        let filter = &Filter::default();
        let mut store = Store::load(Selection {
            files: old,
            filter,
            watcher,
        })?;
        let old_count = store.records.len();
        store.append_selection(Selection {
            files: new,
            filter,
            watcher,
        })?;
        Ok(Self { store, old_count })
    }

    /// The differences in which a remark passes `filter`.
    pub fn compute_diff(&self, matching: Matching, filter: &Filter) -> Diff<'_> {
        let store = &self.store;
        let (old, new) = store.records.split_at(self.old_count);
        let selected = |difference: &Difference| {
            (difference.sides()).any(|(_, record)| filter.matches(&store.get_remark(record)))
        };
        let differences = matching::find_differences(store, old, new, matching);
        let mut differences: Vec<_> = differences.into_par_iter().filter(selected).collect();
        store.sort_hottest_first(&mut differences, Difference::latest);
        Diff { store, differences }
    }
}

/// The differences between two builds, hottest first.
pub struct Diff<'a> {
    store: &'a Store,
    differences: Vec<Difference<'a>>,
}

#[derive(Clone, Copy)]
enum Difference<'a> {
    Added(&'a Record),
    Removed(&'a Record),
    /// The same words with other numbers, such as a cost.
    Changed {
        old: &'a Record,
        new: &'a Record,
    },
}

impl<'a> Difference<'a> {
    fn latest(&self) -> &'a Record {
        match *self {
            Self::Added(record) | Self::Removed(record) | Self::Changed { new: record, .. } => {
                record
            }
        }
    }

    fn sides(&self) -> impl Iterator<Item = (Change, &'a Record)> + use<'a> {
        let (old, new) = match *self {
            Self::Added(new) => (None, Some(new)),
            Self::Removed(old) => (Some(old), None),
            Self::Changed { old, new } => (Some(old), Some(new)),
        };
        let old = old.map(|record| (Change::Removed, record));
        old.into_iter()
            .chain(new.map(|record| (Change::Added, record)))
    }

    fn is_new_miss(&self) -> bool {
        matches!(self, Self::Added(record) if record.kind.family() == Kind::Missed)
    }
}

impl Diff<'_> {
    /// Whether the builds agree.
    pub fn is_empty(&self) -> bool {
        self.differences.is_empty()
    }

    /// How many missed optimisations the old build did not have, not even with other numbers.
    pub fn new_misses(&self) -> usize {
        self.differences
            .iter()
            .filter(|difference| difference.is_new_miss())
            .count()
    }

    /// The diff as YAML, in parts of at most `remarks_per_part` remarks; at least one part. As from
    /// `opt-diff.py`, a changed remark is one removed and one added.
    pub fn yaml_parts(
        &self,
        remarks_per_part: usize,
    ) -> Vec<impl FnOnce(&mut dyn Write) -> io::Result<()>> {
        let sides: Vec<_> = self
            .differences
            .iter()
            .flat_map(Difference::sides)
            .collect();
        let mut parts: Vec<_> = sides.chunks(remarks_per_part).map(<[_]>::to_vec).collect();
        if parts.is_empty() {
            parts.push(Vec::new());
        }
        let writer = |part: Vec<_>| move |out: &mut dyn Write| self.write_yaml(&part, out);
        parts.into_iter().map(writer).collect()
    }

    fn write_yaml(&self, sides: &[(Change, &Record)], out: &mut dyn Write) -> io::Result<()> {
        let encode = |sides: &[(Change, &Record)]| {
            let mut yaml = String::new();
            for &(change, record) in sides {
                let remark = Remark {
                    change: Some(change),
                    ..self.store.get_remark(record)
                };
                remark.write_yaml(&mut yaml);
            }
            yaml
        };
        for round in sides.chunks(1 << 14) {
            let texts: Vec<_> = round.par_chunks(256).map(encode).collect();
            texts
                .iter()
                .try_for_each(|text| out.write_all(text.as_bytes()))?;
        }
        Ok(())
    }
}
