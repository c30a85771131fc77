//! Finds how often the functions without a counter of their own entry were called: as often as
//! their call sites ran.
//!
//! A site's count may depend on its own function's number of calls. The planner lets such
//! dependencies run one way only, apart from a function's calls to itself, which leave one
//! equation in one unknown.

use alloc::vec;
use alloc::vec::Vec;

use super::{Function, Inexact, Linear, SATURATED};
use crate::{Counting, EdgeKind, Entry, ModulePlan};

/// Sets `calls` in each function, and spreads inexactness to all that is derived from it.
pub(super) fn resolve_call_counts(plan: &ModulePlan, functions: &mut [Function<'_>]) -> Option<()> {
    let mut derived = vec![None; plan.sources.len()];
    for (index, function) in plan.functions.iter().enumerate() {
        if matches!(
            function.counting,
            Counting::Edges {
                entry: Entry::Callers,
                ..
            }
        ) {
            derived[function.instances[0].source as usize] = Some(index);
        }
    }
    let sites: Vec<Vec<(usize, Linear)>> = functions
        .iter()
        .map(|function| {
            let nodes = function.plan.nodes.iter().enumerate();
            nodes
                .filter_map(|(index, node)| {
                    Some((
                        derived[node.callee? as usize]?,
                        function.edges[function.graph.get_call_edge(index).index()],
                    ))
                })
                .collect()
        })
        .collect();

    let mut incoming = vec![Linear::default(); functions.len()];
    let mut waiting = vec![0usize; functions.len()];
    for (caller, sites) in sites.iter().enumerate() {
        for &(callee, count) in sites {
            if callee == caller || count.per_call == 0 {
                incoming[callee] = incoming[callee].plus(count);
            } else {
                waiting[callee] += 1;
            }
        }
    }
    let mut ready: Vec<usize> = (0..functions.len())
        .filter(|&index| waiting[index] == 0)
        .collect();
    while let Some(caller) = ready.pop() {
        let divisor = 1 - i128::from(incoming[caller].per_call);
        let calls = incoming[caller].constant.checked_div(divisor)?;
        functions[caller].calls = calls;
        if incoming[caller].constant % divisor != 0 {
            functions[caller].mark_inexact(Inexact::LostFrame);
        }
        for &(callee, count) in sites[caller]
            .iter()
            .filter(|(callee, count)| *callee != caller && count.per_call != 0)
        {
            incoming[callee] = incoming[callee].plus(Linear::constant(count.evaluate_at(calls)));
            waiting[callee] -= 1;
            if waiting[callee] == 0 {
                ready.push(callee);
            }
        }
    }
    if waiting.iter().any(|&count| count != 0) {
        return None;
    }

    functions.iter_mut().for_each(check_consistency);
    let mut marked: Vec<usize> = (0..functions.len()).collect();
    while let Some(caller) = marked.pop() {
        for &(callee, _) in &sites[caller] {
            if functions[callee].inexact < functions[caller].inexact {
                functions[callee].inexact = functions[caller].inexact;
                marked.push(callee);
            }
        }
    }
    Some(())
}

/// Marks a function whose counts cannot be true, whatever went unseen to make them so.
fn check_consistency(function: &mut Function<'_>) {
    for edge in 0..function.edges.len() {
        let count = function.get_count(edge);
        if count.unsigned_abs() > SATURATED {
            function.mark_inexact(Inexact::Saturated);
        } else if count < 0
            && function.graph.edges[edge].kind != EdgeKind::Fake
            && function.inexact.is_none()
        {
            function.mark_inexact(Inexact::LostFrame);
        }
    }
}
