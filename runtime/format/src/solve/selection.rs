//! Reads and zeroes single functions while their program runs.
//!
//! One function's counts are not some of the counters: they are spread over its inlined copies,
//! and others are derived from them. So zeroing it records how much to take off after solving.

use alloc::vec::Vec;

use super::{Inexact, SourceCounts, solve_profile};
use crate::{Counting, Counts, Event, ModulePlan};

/// The counts of the source functions that have some name, or of all.
#[derive(Clone, Debug)]
pub struct Selection {
    functions: Vec<Selected>,
    only_edges: bool,
}

#[derive(Clone, Debug)]
struct Selected {
    module: usize,
    source: u32,
    counts: SourceCounts,
}

/// Solves `counts` and picks the functions called `name`, or all. None if there is no such function.
pub fn select_functions(
    plans: &[ModulePlan],
    counts: &Counts,
    name: Option<&[u8]>,
) -> Option<Selection> {
    let mut functions = Vec::new();
    for (module, (plan, solved)) in plans
        .iter()
        .zip(solve_profile(plans, counts).ok()?)
        .enumerate()
    {
        let sources = (0..).zip(plan.sources.iter().zip(solved.sources));
        let named = sources
            .filter(|(_, (source, _))| name.is_none_or(|name| source.name.as_bytes() == name));
        functions.extend(named.map(|(source, (_, counts))| Selected {
            module,
            source,
            counts,
        }));
    }
    let has_costs = counts
        .event_counts
        .keys()
        .any(|event_count| matches!(event_count.event, Event::Measured { .. }));
    let only_edges = counts.contexts.is_empty()
        && !has_costs
        && plans
            .iter()
            .flat_map(|plan| &plan.functions)
            .all(|function| matches!(function.counting, Counting::Edges { .. }));
    (!functions.is_empty()).then_some(Selection {
        functions,
        only_edges,
    })
}

impl Selection {
    /// How often they were called, together.
    pub fn calls(&self) -> u64 {
        self.functions.iter().fold(0, |sum, function| {
            sum.saturating_add(function.counts.nodes[0])
        })
    }

    /// How often each node began: each function's entry first, then its other nodes.
    pub fn nodes(&self) -> impl Iterator<Item = u64> {
        self.functions
            .iter()
            .flat_map(|function| function.counts.nodes.iter().copied())
    }

    /// Why the counts are not exact, if they are not.
    pub fn inexact(&self) -> Option<Inexact> {
        self.functions
            .iter()
            .filter_map(|function| function.counts.inexact)
            .max()
    }

    /// Takes these counts off `counts`. Fails, changing nothing, if the profile holds more than
    /// edge counts, since the rest would then contradict them.
    pub fn zero_in(&self, counts: &mut Counts) -> Option<()> {
        self.only_edges.then(|| {
            for function in &self.functions {
                for skip in &function.counts.skips {
                    let event = Event::Skipped {
                        source: function.source,
                        node: skip.node,
                        statement: skip.statement,
                    };
                    counts.add_event(function.module, event, -i128::from(skip.count));
                }
                for (slot, &count) in
                    (0..).zip(function.counts.nodes.iter().chain(&function.counts.edges))
                {
                    counts.add_event(
                        function.module,
                        Event::Zeroed {
                            source: function.source,
                            slot,
                        },
                        -i128::from(count),
                    );
                }
            }
        })
    }
}
