//! Counts distinct remarks by pass and name, and prints them as LLVM's `opt-stats.py` does.

use std::cmp::Reverse;
use std::fmt;

use anyhow::Result;
use indexmap::IndexMap;

use super::identity::{Identifier, Identity, Seen};
use super::{Remark, Selection};
use crate::display::escape_controls;

/// How many distinct remarks there are of each pass and name.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// By pass and name, in the order first seen, which breaks ties.
    counts: IndexMap<(String, String), u64>,
    /// How many records were left out for having no location.
    pub unlocated: u64,
}

/// What becomes of a remark without a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unlocated {
    /// It is left out, as by `opt-stats.py`.
    Skip,
    /// It counts like any other.
    Count,
}

#[derive(Default)]
struct Batch {
    /// Pass and name joined, and the length of the pass.
    types: indexmap::IndexSet<(String, usize), rustc_hash::FxBuildHasher>,
    remarks: Vec<(Identity, usize)>,
    unlocated: u64,
    identifier: Identifier,
    scratch: (String, usize),
}

impl Batch {
    fn add(&mut self, remark: &Remark) {
        self.scratch.0.clear();
        self.scratch.0.extend([&*remark.pass, &*remark.name]);
        self.scratch.1 = remark.pass.len();
        let index = (self.types.get_index_of(&self.scratch))
            .unwrap_or_else(|| self.types.insert_full(self.scratch.clone()).0);
        self.remarks
            .push((self.identifier.identify_remark(remark), index));
    }
}

impl Stats {
    /// Counts the selected remarks.
    pub fn of(selection: Selection, unlocated: Unlocated) -> Result<Self> {
        let mut stats = Self::default();
        let mut seen = Seen::default();
        let visit = |batch: &mut Batch, remark: &Remark, _: &str| {
            if remark.location.is_none() && unlocated == Unlocated::Skip {
                batch.unlocated += 1;
            } else {
                batch.add(remark);
            }
        };
        selection.scan_remarks(visit, |batch| {
            let mut counts = vec![0; batch.types.len()];
            for (identity, index) in batch.remarks {
                counts[index] += u64::from(seen.insert(identity));
            }
            for ((mut pass, length), count) in batch.types.into_iter().zip(counts) {
                let name = pass.split_off(length);
                *stats.counts.entry((pass, name)).or_default() += count;
            }
            stats.unlocated += batch.unlocated;
            Ok(())
        })?;
        Ok(stats)
    }

    /// The number of distinct remarks.
    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    fn write_top(&self, f: &mut fmt::Formatter, label: fn(&str, &str) -> String) -> fmt::Result {
        let mut counts = IndexMap::<String, u64>::new();
        for ((pass, name), count) in &self.counts {
            *counts.entry(label(pass, name)).or_default() += count;
        }
        counts.sort_by_key(|_, &count| Reverse(count));
        let total = self.total() as f64;
        for (label, &count) in counts.iter().take(10) {
            let label = escape_controls(label);
            writeln!(f, "  {label:30} {:2.0}%", count as f64 * 100.0 / total)?;
        }
        Ok(())
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:24} {:10}\n\n",
            "Total number of remarks",
            self.total()
        )?;
        writeln!(f, "Top 10 remarks by pass:")?;
        self.write_top(f, |pass, _| pass.to_owned())?;
        writeln!(f, "\nTop 10 remarks:")?;
        self.write_top(f, |pass, name| format!("{pass}/{name}"))
    }
}
