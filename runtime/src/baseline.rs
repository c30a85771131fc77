//! Keeps track of which counts of a running process have been written or zeroed.
//!
//! Live counters are never changed from outside, since a thread may be halfway through an update.
//! Zeroing and dumping instead subtract what they saw from a base that every later look adds in.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use toyprof_format::solve::select_functions;
use toyprof_format::{ContextCounts, Counts, Event, ModulePlan};

/// The bookkeeping of one process.
#[derive(Debug, Default)]
pub struct CounterBaseline {
    /// What threads and frames that are gone have counted, less what has been written or zeroed.
    base: Counts,
    /// What has been written since the last zeroing.
    written: Counts,
    /// Whether a dump has already counted this process as a run.
    is_counted: bool,
}

const NOTHING: Counts = Counts {
    runs: 0,
    counters: Vec::new(),
    event_counts: BTreeMap::new(),
    contexts: ContextCounts::EMPTY,
};

/// A JIT gains counters as it goes, and most processes never need these at all.
fn ensure_size(counts: &mut Counts, counter_count: usize) -> &mut Counts {
    counts.counters.resize(counter_count, 0);
    counts
}

impl CounterBaseline {
    /// Nothing has been written or zeroed.
    pub const fn new() -> Self {
        Self {
            base: NOTHING,
            written: NOTHING,
            is_counted: false,
        }
    }

    /// Where to add counts that the live counters and frames will no longer show.
    pub fn get_base_mut(&mut self, counter_count: usize) -> &mut Counts {
        ensure_size(&mut self.base, counter_count)
    }

    /// What a dump should write, given what the `live` counters and frames show.
    pub fn compute_unwritten(&self, mut live: Counts) -> Counts {
        live.add_wrapping(&self.base, 1);
        live.runs = u64::from(!self.is_counted);
        live
    }

    /// What the program sees when it reads its counts: dumping does not zero them.
    pub fn since_zeroing(&self, mut unwritten: Counts) -> Counts {
        unwritten.add_wrapping(&self.written, 1);
        unwritten
    }

    /// `unwritten` has been written.
    pub fn record_dump(&mut self, unwritten: &Counts) {
        self.is_counted = true;
        self.subtract_counts(unwritten);
        ensure_size(&mut self.written, unwritten.counters.len()).add_wrapping(unwritten, 1);
    }

    /// Zeroes everything.
    pub fn reset_all(&mut self, unwritten: &Counts) {
        self.subtract_counts(unwritten);
        self.written = NOTHING;
    }

    /// Zeroes the functions called `name`. Fails if there is none, or the mode does not allow it.
    pub fn zero_function(
        &mut self,
        plans: &[ModulePlan],
        unwritten: &Counts,
        name: &[u8],
    ) -> Option<()> {
        select_functions(plans, unwritten, Some(name))?.zero_in(&mut self.base)?;
        let written = ensure_size(&mut self.written, unwritten.counters.len());
        select_functions(plans, written, Some(name))?.zero_in(written)
    }

    fn subtract_counts(&mut self, seen: &Counts) {
        let base = self.get_base_mut(seen.counters.len());
        base.add_wrapping(seen, -1);
        // A mark does not subtract: whatever spoiled `seen` spoils all that is measured from it.
        base.event_counts.retain(|event_count, _| {
            matches!(
                event_count.event,
                Event::Unfinished { .. }
                    | Event::Zeroed { .. }
                    | Event::Cost { .. }
                    | Event::Skipped { .. }
            )
        });
        let lasting = seen.event_counts.keys().filter(|event_count| {
            matches!(
                event_count.event,
                Event::LostFrames | Event::Unreadable { .. }
            )
        });
        base.event_counts
            .extend(lasting.map(|&event_count| (event_count, 1)));
    }
}
