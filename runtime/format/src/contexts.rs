//! The counters of each calling context. They are a function's ordinary counters, kept apart for
//! each chain of real calls that led to it, and are in [`Counts::counters`](super::Counts) as well.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

use super::FormatError;
use super::codec::{Codec, Decoded, Reader, Writer, choice, record};

/// The maximum number of real calls in a context. Deeper calls are folded.
pub const MAX_CONTEXT_DEPTH: u32 = 2048;

/// A compiled function, as reached through one chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContextKey {
    /// How it was reached.
    pub reached: Reached,
    /// The module's place in the file.
    pub module: u32,
    /// An index into [`ModulePlan::functions`](super::ModulePlan::functions).
    pub function: u32,
}
record!(ContextKey {
    reached,
    module,
    function
});

/// How a context was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reached {
    /// With no instrumented frame on the stack.
    Outside,
    /// By any chain for which there was no room.
    Folded,
    /// By a call.
    Call {
        /// The caller, which is an earlier context.
        context: u32,
        /// Which of its nodes that end with a call.
        site: u32,
    },
}
choice!(Reached { 0 => Outside {}, 1 => Folded {}, 2 => Call { context, site } });

/// A tree of contexts. Those of several runs add up by their keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContextCounts {
    indices: BTreeMap<ContextKey, u32>,
    contexts: Vec<(ContextKey, Range<usize>)>,
    counters: Vec<u64>,
    /// [`Event::Unfinished`](super::Event::Unfinished), by context and point.
    unfinished: BTreeMap<(u32, u32), i128>,
}

const MISMATCH: FormatError = FormatError::Corrupt("its contexts do not form a tree");

impl ContextCounts {
    /// No contexts.
    pub const EMPTY: Self = Self {
        indices: BTreeMap::new(),
        contexts: Vec::new(),
        counters: Vec::new(),
        unfinished: BTreeMap::new(),
    };

    /// Whether there are no contexts.
    pub fn is_empty(&self) -> bool {
        self.contexts.is_empty()
    }

    /// Each context with its counters, a caller before its callees.
    pub fn iter(&self) -> impl Iterator<Item = (ContextKey, &[u64])> {
        self.contexts
            .iter()
            .map(|(key, range)| (*key, &self.counters[range.clone()]))
    }

    /// The points at which frames of a context were left unfinished, and how many.
    pub fn iter_unfinished_frames(&self, context: u32) -> impl Iterator<Item = (u32, i128)> {
        let frames = self.unfinished.range((context, 0)..=(context, u32::MAX));
        frames.map(|(&(_, point), &count)| (point, count))
    }

    /// The index and counters of a context, which starts with `length` zeros if it is new.
    pub fn get_or_insert(&mut self, key: ContextKey, length: usize) -> (u32, &mut [u64]) {
        let index = *self.indices.entry(key).or_insert_with(|| {
            let range = self.counters.len()..self.counters.len() + length;
            self.counters.resize(range.end, 0);
            self.contexts.push((key, range));
            self.contexts.len() as u32 - 1
        });
        (
            index,
            &mut self.counters[self.contexts[index as usize].1.clone()],
        )
    }

    /// Adds to the frames of a context that stand unfinished on a point of its module.
    pub fn add_unfinished(&mut self, context: u32, point: u32, frames: i128) {
        let sum = self.unfinished.entry((context, point)).or_default();
        *sum = sum.saturating_add(frames);
    }

    /// Adds `sign` times `other`. Counters wrap: one that does has carried in its function's total.
    pub(super) fn add_wrapping(&mut self, other: &Self, sign: i64) {
        let mut renumbered = Vec::with_capacity(other.contexts.len());
        for (key, counters) in other.iter() {
            let key = key
                .renumber_callers(&renumbered)
                .expect("a caller comes first");
            let (index, sums) = self.get_or_insert(key, counters.len());
            for (sum, count) in sums.iter_mut().zip(counters) {
                *sum = sum.wrapping_add(count.wrapping_mul(sign as u64));
            }
            renumbered.push(index);
        }
        for (&(context, point), &frames) in &other.unfinished {
            self.add_unfinished(
                renumbered[context as usize],
                point,
                frames * i128::from(sign),
            );
        }
    }

    /// The same contexts, where module `m` has the index `module_indices[m]`.
    pub(super) fn renumber_modules(&self, module_indices: &[u32]) -> Option<Self> {
        let mut renumbered = self.clone();
        renumbered.indices.clear();
        for (index, (key, _)) in (0..).zip(&mut renumbered.contexts) {
            key.module = *module_indices.get(key.module as usize)?;
            renumbered.indices.insert(*key, index);
        }
        Some(renumbered)
    }

    pub(super) fn add_encoded(&mut self, input: &mut Reader<'_>) -> Decoded<()> {
        let mut renumbered = Vec::new();
        for _ in 0..input.read_length()? {
            let key = input
                .get::<ContextKey>()?
                .renumber_callers(&renumbered)
                .ok_or(MISMATCH)?;
            let length = input.read_length()?;
            let (index, sums) = self.get_or_insert(key, length);
            if sums.len() != length {
                return Err(MISMATCH);
            }
            for sum in sums {
                *sum = sum.wrapping_add(input.get()?);
            }
            renumbered.push(index);
        }
        for _ in 0..input.read_length()? {
            let context = *renumbered
                .get(input.get::<u32>()? as usize)
                .ok_or(MISMATCH)?;
            self.add_unfinished(context, input.get()?, input.get()?);
        }
        Ok(())
    }

    pub(super) fn put(&self, out: &mut Writer) {
        (self.contexts.len() as u64).put(out);
        for (key, counters) in self.iter() {
            key.put(out);
            (counters.len() as u64).put(out);
            counters.iter().for_each(|counter| counter.put(out));
        }
        (self.unfinished.len() as u64).put(out);
        for ((context, point), frames) in &self.unfinished {
            context.put(out);
            point.put(out);
            frames.put(out);
        }
    }
}

impl ContextKey {
    fn renumber_callers(mut self, indices: &[u32]) -> Option<Self> {
        if let Reached::Call { context, .. } = &mut self.reached {
            *context = *indices.get(*context as usize)?;
        }
        Some(self)
    }
}
