//! What running a program adds to a profile: dense counters, and a sparse event count of rare events.
//! Everything here adds up across runs, so merging needs no plan.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::vec::Vec;

use super::codec::{Codec, Reader, Writer, choice, record};
use super::{ContextCounts, FormatError};

/// The numbers of one or more runs of one build.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// How many processes contributed.
    pub runs: u64,
    /// The low 64 bits of every counter, module after module. They are signed, since a variable
    /// that counts may fall.
    pub counters: Vec<u64>,
    /// How often each event happened. None has a count of zero.
    pub event_counts: BTreeMap<EventCount, i128>,
    /// The counters again, by calling context, if those were recorded.
    pub contexts: ContextCounts,
}

/// An event in one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCount {
    /// The module's place in the file, or 0 for an [`Event::Carry`].
    pub module: u32,
    /// What happened.
    pub event: Event,
}
record!(EventCount { module, event });

/// Something that counters do not record. Points are numbered through a whole module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// +1 for each frame that stood here when the counts were written, and -1 for each that stood
    /// here when they began: at a zeroing, or in the child of a `fork`.
    Unfinished {
        /// Where it stood.
        point: u32,
        /// The path that it had taken, if paths are counted.
        path: u64,
    },
    /// A fatal signal stopped a frame here.
    Interrupted {
        /// Where it stood.
        point: u32,
    },
    /// A frame here held part of a count that could not be read.
    Unreadable {
        /// Where it stood.
        point: u32,
    },
    /// A stack or a thread could not be inspected, so any function may be affected.
    LostFrames,
    /// A signal may have stopped any function of a module that cannot place its frames.
    InterruptedAnywhere,
    /// Threads shared counters that are not atomic.
    Raced,
    /// A counter overflowed, and is short by 2^64.
    Carry {
        /// An index into [`Counts::counters`].
        counter: u32,
    },
    /// Added to a derived count, because the program zeroed that function alone.
    Zeroed {
        /// The source function.
        source: u32,
        /// An index into its nodes followed by its edges.
        slot: u32,
    },
    /// A function spent one of [`super::COST_PARTS`] parts of a unit of something.
    Cost {
        /// The source function.
        source: u32,
        /// An index into [`super::METRICS`].
        metric: u8,
    },
    /// A metric was measured, so a function without a cost in it spent none.
    Measured {
        /// An index into [`super::METRICS`].
        metric: u8,
    },
    /// +1 for each frame that a trap removed from a source node before a statement began.
    Skipped {
        /// The source function.
        source: u32,
        /// The node.
        node: u32,
        /// The index of the first of the node's statements that did not begin.
        statement: u32,
    },
}
choice!(Event {
    0 => Unfinished { point, path },
    1 => Interrupted { point },
    2 => Unreadable { point },
    3 => LostFrames {},
    4 => InterruptedAnywhere {},
    5 => Raced {},
    6 => Carry { counter },
    7 => Zeroed { source, slot },
    8 => Cost { source, metric },
    9 => Measured { metric },
    10 => Skipped { source, node, statement },
});

const OTHER_BUILD: FormatError = FormatError::Corrupt("its counters do not fit its plans");

impl Counts {
    /// `counter_count` counters at zero.
    pub fn zero(counter_count: usize) -> Self {
        Self {
            counters: alloc::vec![0; counter_count],
            ..Self::default()
        }
    }

    /// Adds `amount` to the event count of an event.
    pub fn add_event(&mut self, module: usize, event: Event, amount: i128) {
        match self.event_counts.entry(EventCount {
            module: module as u32,
            event,
        }) {
            Entry::Vacant(_) if amount == 0 => {}
            Entry::Vacant(entry) => drop(entry.insert(amount)),
            Entry::Occupied(mut entry) => match entry.get().saturating_add(amount) {
                0 => drop(entry.remove()),
                sum => *entry.get_mut() = sum,
            },
        }
    }

    /// Adds encoded counts of the same build. After an error, only part has been added.
    pub fn add_encoded(&mut self, bytes: &[u8]) -> Result<(), FormatError> {
        let mut input = Reader::new(bytes);
        self.runs = self.runs.saturating_add(input.get()?);
        if input.read_length()? != self.counters.len() {
            return Err(OTHER_BUILD);
        }
        for index in 0..self.counters.len() {
            let amount = input.get::<u64>()? as i64;
            let (sum, carried) = (self.counters[index] as i64).overflowing_add(amount);
            self.counters[index] = sum as u64;
            if carried {
                self.add_event(
                    0,
                    Event::Carry {
                        counter: index as u32,
                    },
                    amount.signum().into(),
                );
            }
        }
        for _ in 0..input.read_length()? {
            let EventCount { module, event } = input.get()?;
            self.add_event(module as usize, event, input.get()?);
        }
        self.contexts.add_encoded(&mut input)?;
        input.finish()
    }

    /// The same counts in a program of `counter_count` counters, where module `m` has the index
    /// `module_indices[m]` and counter `c` the index `counter_indices[c]`.
    pub fn relocate(
        &self,
        module_indices: &[u32],
        counter_indices: &[u32],
        counter_count: usize,
    ) -> Result<Self, FormatError> {
        let look_up =
            |indices: &[u32], index: u32| indices.get(index as usize).copied().ok_or(OTHER_BUILD);
        let mut relocated = Self::zero(counter_count);
        relocated.runs = self.runs;
        for (index, &value) in (0..).zip(&self.counters) {
            relocated.counters[look_up(counter_indices, index)? as usize] = value;
        }
        for (&EventCount { module, event }, &count) in &self.event_counts {
            match event {
                Event::Carry { counter } => {
                    let counter = look_up(counter_indices, counter)?;
                    relocated.add_event(0, Event::Carry { counter }, count);
                }
                _ => relocated.add_event(look_up(module_indices, module)? as usize, event, count),
            }
        }
        relocated.contexts = self
            .contexts
            .renumber_modules(module_indices)
            .ok_or(OTHER_BUILD)?;
        Ok(relocated)
    }

    /// Reads encoded counts.
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let mut input = Reader::new(bytes);
        input.get::<u64>()?;
        let mut counts = Self::zero(input.read_length()?);
        counts.add_encoded(bytes)?;
        Ok(counts)
    }

    /// The counts as they stand in a file.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::default();
        out.bytes.reserve(2 * self.counters.len() + 64);
        self.runs.put(&mut out);
        self.counters.put(&mut out);
        (self.event_counts.len() as u64).put(&mut out);
        for (event_count, count) in &self.event_counts {
            event_count.put(&mut out);
            count.put(&mut out);
        }
        self.contexts.put(&mut out);
        out.bytes
    }

    /// Adds `sign` times `other`, modulo 2^64: the arithmetic of a running process, where a
    /// baseline is kept as a negative count.
    pub fn add_wrapping(&mut self, other: &Self, sign: i64) {
        for (counter, &amount) in self.counters.iter_mut().zip(&other.counters) {
            *counter = counter.wrapping_add(amount.wrapping_mul(sign as u64));
        }
        for (event_count, &count) in &other.event_counts {
            self.add_event(
                event_count.module as usize,
                event_count.event,
                count * i128::from(sign),
            );
        }
        self.contexts.add_wrapping(&other.contexts, sign);
    }
}
