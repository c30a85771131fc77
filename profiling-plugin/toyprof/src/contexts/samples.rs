//! The model of an LLVM sample profile, and how its parts add up.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet, map::Entry};
use rustc_hash::FxBuildHasher;

/// Counts by source line for each calling context, or for each function if there are no contexts.
#[derive(Debug, Default)]
pub struct SampleProfile {
    pub(super) names: IndexSet<Box<str>, FxBuildHasher>,
    /// The frames run from the outermost caller to the leaf, whose location is 0.
    pub(super) contexts: Contexts,
    pub(super) has_contexts: bool,
}

pub(super) type Contexts = IndexMap<Box<[Frame]>, Samples, FxBuildHasher>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NameId(pub u32);

/// A line, counted from the function's first, or the number of a probe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Location {
    pub offset: u16,
    /// Tells apart the blocks of one line.
    pub discriminator: u32,
}

/// A function, and the call that it is making.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub name: NameId,
    pub location: Location,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Samples {
    pub total: u64,
    pub head: u64,
    /// Each location's count, under no name, and how often it called each target.
    pub body: BTreeMap<(Location, Option<NameId>), u64>,
    pub inlined: BTreeMap<(Location, NameId), Samples>,
    /// 0 unless the locations are probes.
    pub checksum: u64,
    pub attributes: u32,
}

/// The function whose counts cannot be added up, being of different code.
#[derive(Debug)]
pub(super) struct ChecksumMismatch(pub NameId);

impl SampleProfile {
    /// Whether the counts are by calling context, rather than by function.
    pub fn has_contexts(&self) -> bool {
        self.has_contexts
    }

    pub(super) fn intern_name(&mut self, name: &str) -> NameId {
        let known = self.names.get_index_of(name);
        NameId(known.unwrap_or_else(|| self.names.insert_full(name.into()).0) as u32)
    }

    pub(super) fn get_name(&self, id: NameId) -> &str {
        &self.names[id.0 as usize]
    }
}

/// Adds `samples` to the context of `frames`, which end with the leaf.
pub(super) fn add_context(
    contexts: &mut Contexts,
    frames: &[Frame],
    samples: Samples,
) -> Result<(), ChecksumMismatch> {
    match contexts.entry(frames.into()) {
        Entry::Occupied(known) => known
            .into_mut()
            .add(samples, frames[frames.len() - 1].name)?,
        Entry::Vacant(new) => _ = new.insert(samples),
    }
    Ok(())
}

impl Samples {
    pub fn add_count(&mut self, location: Location, target: Option<NameId>, count: u64) {
        let sum = self.body.entry((location, target)).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn add_inlined(
        &mut self,
        call: (Location, NameId),
        samples: Self,
    ) -> Result<(), ChecksumMismatch> {
        match self.inlined.get_mut(&call) {
            Some(known) => known.add(samples, call.1)?,
            None => _ = self.inlined.insert(call, samples),
        }
        Ok(())
    }

    /// As in LLVM, attributes are not combined.
    fn add(&mut self, other: Self, function: NameId) -> Result<(), ChecksumMismatch> {
        if self.checksum == 0 {
            self.checksum = other.checksum;
        } else if other.checksum != 0 && other.checksum != self.checksum {
            return Err(ChecksumMismatch(function));
        }
        self.total = self.total.saturating_add(other.total);
        self.head = self.head.saturating_add(other.head);
        for ((location, target), count) in other.body {
            self.add_count(location, target, count);
        }
        other
            .inlined
            .into_iter()
            .try_for_each(|(call, samples)| self.add_inlined(call, samples))
    }
}
