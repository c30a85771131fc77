//! Merges or drops the contexts that hardly ran, as llvm-profgen does.

use anyhow::anyhow;
use rustc_hash::FxHashMap;

use super::samples::{
    ChecksumMismatch, Contexts, Location, NameId, SampleProfile, Samples, add_context,
};

/// What to do with each context whose total is below a threshold.
#[derive(Clone, Copy, Debug, Default)]
pub struct ColdContexts {
    /// By default, the smallest count among the hottest lines that make up 99% of all counts.
    pub threshold: Option<u64>,
    /// Sum them under their last frames, this many with the leaf.
    pub merge_to_frames: Option<std::num::NonZeroUsize>,
    /// Drop what is still cold after that.
    pub trim: bool,
}

impl SampleProfile {
    /// Applies `cold`. Fails if it would add up counts of a function that differ in their checksum.
    pub fn reduce_cold(&mut self, cold: ColdContexts) -> anyhow::Result<()> {
        if cold.merge_to_frames.is_none() && !cold.trim {
            return Ok(());
        }
        let threshold = cold.threshold.unwrap_or_else(|| self.hot_count());
        self.reduce_below(threshold, cold)
            .map_err(|mismatch| anyhow!(self.describe(mismatch)))
    }

    pub(super) fn describe(&self, ChecksumMismatch(function): ChecksumMismatch) -> String {
        let name = self.get_name(function);
        format!(
            "`{name}` has two checksums, so its counts are of different code and cannot be added"
        )
    }

    fn reduce_below(&mut self, threshold: u64, cold: ColdContexts) -> Result<(), ChecksumMismatch> {
        let mut merged = Contexts::default();
        for (frames, samples) in self
            .contexts
            .extract_if(.., |_, samples| samples.total < threshold)
        {
            if let Some(kept) = cold.merge_to_frames {
                let frames = &frames[frames.len().saturating_sub(kept.get())..];
                add_context(
                    &mut merged,
                    frames,
                    Samples {
                        attributes: 0,
                        ..samples
                    },
                )?;
            }
        }
        for (frames, samples) in merged {
            if !cold.trim || samples.total >= threshold || self.contexts.contains_key(&frames) {
                add_context(&mut self.contexts, &frames, samples)?;
            }
        }
        Ok(())
    }

    /// LLVM takes this from lines summed over their contexts, which would else dilute the hot ones.
    fn hot_count(&self) -> u64 {
        let mut lines = Lines::default();
        for (frames, samples) in &self.contexts {
            lines.add(None, frames[frames.len() - 1].name, samples);
        }
        let mut counts: Vec<u64> = lines.counts.into_values().collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let requested = counts.iter().map(|&count| u128::from(count)).sum::<u128>() * 99 / 100;
        let mut covered = 0;
        let needed = counts.into_iter().take_while(|&count| {
            let is_needed = covered < requested;
            covered += u128::from(count);
            is_needed
        });
        needed.last().unwrap_or(0)
    }
}

/// The count of each line of each body. A body is a function, or a copy of it inlined in a body.
#[derive(Default)]
struct Lines {
    bodies: FxHashMap<(Option<(usize, Location)>, NameId), usize>,
    counts: FxHashMap<(usize, Location), u64>,
}

impl Lines {
    fn add(&mut self, inlined_at: Option<(usize, Location)>, name: NameId, samples: &Samples) {
        const DUPLICATED_INTO_BASE: u32 = 4;
        let next = self.bodies.len();
        let body = *self.bodies.entry((inlined_at, name)).or_insert(next);
        for (&(location, _), &count) in samples
            .body
            .iter()
            .filter(|((_, target), _)| target.is_none())
        {
            let sum = self.counts.entry((body, location)).or_default();
            *sum = sum.saturating_add(count);
        }
        for (&(location, callee), samples) in &samples.inlined {
            if samples.attributes & DUPLICATED_INTO_BASE == 0 {
                self.add(Some((body, location)), callee, samples);
            }
        }
    }
}
