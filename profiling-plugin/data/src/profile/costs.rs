//! What each function cost by itself (`-fprofile=events`).

use std::collections::BTreeMap;

use toyprof_format::{COST_PARTS, Counts, Event, METRICS};

use super::FormatError;

/// One measured metric, such as the processor's ticks or page faults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventCosts {
    /// `ticks`, or the event's name as `perf` spells it.
    pub event: String,
    /// For each of [`Profile::functions`](super::Profile::functions), its own share: without its
    /// callees' and without what measuring cost.
    pub own: Vec<u64>,
}

/// The metrics that were measured. `functions` gives, for each module's sources, an index below
/// `function_count`.
pub(super) fn event_costs(
    counts: &Counts,
    functions: &[Vec<u32>],
    function_count: usize,
) -> Result<Vec<EventCosts>, FormatError> {
    const MISMATCH: FormatError = FormatError::Corrupt("its costs do not fit its plans");
    let mut sums = BTreeMap::<u8, Vec<i128>>::new();
    for (event_count, &parts) in &counts.event_counts {
        let (Event::Measured { metric } | Event::Cost { metric, .. }) = event_count.event else {
            continue;
        };
        let sums = sums
            .entry(metric)
            .or_insert_with(|| vec![0; function_count]);
        if let Event::Cost { source, .. } = event_count.event {
            let function = functions
                .get(event_count.module as usize)
                .and_then(|all| all.get(source as usize));
            let sum = &mut sums[*function.ok_or(MISMATCH)? as usize];
            *sum = sum.saturating_add(parts);
        }
    }
    // A function that costs less than the probe's cost varies may come out below zero.
    let whole = |parts: i128| (parts / i128::from(COST_PARTS)).clamp(0, u64::MAX.into()) as u64;
    let costs = sums.into_iter().map(|(metric, sums)| {
        let event = METRICS
            .get(usize::from(metric))
            .ok_or(MISMATCH)?
            .name
            .to_owned();
        Ok(EventCosts {
            event,
            own: sums.into_iter().map(whole).collect(),
        })
    });
    costs.collect()
}
