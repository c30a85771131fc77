//! Solves one function's flow graph: what enters a point leaves it or stays there unfinished, so
//! a point with one unknown edge gives that edge (Knuth and Stevenson, 1973).
//!
//! For each point, `sum(incoming) = sum(outgoing) + unfinished`. A count is `Linear` in the number of
//! calls `n`, which `calls` may find only later. In a diamond whose left arm ran 3 times, with one frame
//! unfinished in the right arm:
//!
//! ```text
//! entry = n      right arm entered = n - 3      right arm left = n - 4      return = n - 1
//! ```

use alloc::vec;
use alloc::vec::Vec;

use super::{Function, Inexact, SATURATED, Stop, paths};
use crate::{Counter, Counting, EdgeId, EdgeKind, EdgePair, Entry, FlowGraph, FunctionPlan, Term};

/// A count in terms of how often its function was called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    /// The count if there had been no calls.
    pub constant: i128,
    /// What each call adds.
    pub per_call: i64,
}

impl Linear {
    /// The number of calls itself.
    pub const CALLS: Self = Self {
        constant: 0,
        per_call: 1,
    };

    /// A count that does not depend on the number of calls.
    pub fn constant(constant: i128) -> Self {
        Self {
            constant,
            per_call: 0,
        }
    }

    pub(super) fn evaluate_at(self, calls: i128) -> i128 {
        self.constant
            .saturating_add(calls.saturating_mul(self.per_call.into()))
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            constant: self.constant.saturating_add(other.constant),
            per_call: self.per_call + other.per_call,
        }
    }

    fn negated(self) -> Self {
        Self {
            constant: self.constant.saturating_neg(),
            per_call: -self.per_call,
        }
    }
}

pub(super) fn solve_function<'a>(
    plan: &'a FunctionPlan,
    values: &[i128],
    stops: &[Stop],
) -> Option<Function<'a>> {
    let graph = FlowGraph::new(&plan.nodes);
    let known = vec![None; graph.edges.len()];
    let mut function = Function {
        plan,
        graph,
        edges: Vec::new(),
        calls: 0,
        paths: Vec::new(),
        inexact: None,
    };
    let (mut known, edge_pairs) = match &plan.counting {
        Counting::Edges {
            entry,
            counters,
            edge_pairs,
        } => (
            counted_edges(&mut function, known, *entry, counters, values)?,
            &edge_pairs[..],
        ),
        Counting::Paths { region_paths, .. } => (
            paths::solve_edges(&mut function, known, *region_paths, values, stops)?,
            &[][..],
        ),
    };
    for edge_pair in edge_pairs {
        *known.get_mut(edge_pair.dropped.index())? = Some(Linear::default());
    }
    let mut unfinished = vec![0i128; function.graph.point_count()];
    for stop in stops {
        unfinished[stop.point.index()] = unfinished[stop.point.index()].saturating_add(stop.count);
    }
    function.edges = derive_edges(&function.graph, known, &unfinished)?;
    edge_pairs
        .iter()
        .try_for_each(|&edge_pair| merge_edge_pair(&mut function, edge_pair))?;
    Some(function)
}

/// Gives one copy of a branch the counts of both, since by itself it may have come out negative.
fn merge_edge_pair(function: &mut Function<'_>, edge_pair: EdgePair) -> Option<()> {
    let graph = &function.graph;
    let node = |edge: EdgeId| {
        let edge = graph.edges.get(edge.index())?;
        (edge.kind == EdgeKind::Flow).then(|| edge.from.node())
    };
    for (from, to) in graph.pair_edges_by_target(node(edge_pair.dropped)?, node(edge_pair.kept)?) {
        let moved = core::mem::take(&mut function.edges[from.index()]);
        function.edges[to.index()] = function.edges[to.index()].plus(moved);
    }
    Some(())
}

fn counted_edges(
    function: &mut Function<'_>,
    mut known: Vec<Option<Linear>>,
    entry: Entry,
    counters: &[Counter],
    values: &[i128],
) -> Option<Vec<Option<Linear>>> {
    if entry == Entry::Callers {
        known[EdgeId::ENTRY.index()] = Some(Linear::CALLS);
    }
    let mut counts = Vec::with_capacity(counters.len());
    for (counter, &value) in counters.iter().zip(values) {
        if value.unsigned_abs() > SATURATED {
            function.mark_inexact(Inexact::Saturated);
        }
        let mut count = value;
        if let Some(formula) = &counter.formula {
            let sum = sum_of(&formula.counters, values)?
                .saturating_add(sum_of(&formula.counts, &counts)?);
            count = sum.checked_div(formula.divisor.into())?;
            if sum % i128::from(formula.divisor) != 0 {
                function.mark_inexact(Inexact::LostFrame);
            }
        }
        counts.push(count);
        *known.get_mut(counter.edge.index())? = Some(Linear::constant(count));
    }
    Some(known)
}

fn sum_of(terms: &[Term], values: &[i128]) -> Option<i128> {
    terms.iter().try_fold(0i128, |sum, term| {
        let value = values.get(term.counter as usize)?;
        Some(sum.saturating_add(value.saturating_mul(term.factor.into())))
    })
}

/// Fills in the edges that are not `known`, given the frames left `unfinished` on each point.
/// Fails if those edges form a cycle.
pub fn derive_edges(
    graph: &FlowGraph,
    mut known: Vec<Option<Linear>>,
    unfinished: &[i128],
) -> Option<Vec<Linear>> {
    #[derive(Clone, Copy, Default)]
    struct Balance {
        /// What is known to enter, less what is known to leave or stay.
        surplus: Linear,
        unknown: u32,
        /// The indices of the unknown edges, exclusive-ored: the index itself once one is left.
        unknown_bits: usize,
    }

    let stays = |&count: &i128| Balance {
        surplus: Linear::constant(count).negated(),
        ..Balance::default()
    };
    let mut points: Vec<Balance> = unfinished.iter().map(stays).collect();
    for (index, edge) in graph.edges.iter().enumerate() {
        for (point, sign) in [
            (edge.to, core::convert::identity as fn(_) -> _),
            (edge.from, Linear::negated),
        ] {
            let point = &mut points[point.index()];
            match known[index] {
                Some(count) => point.surplus = point.surplus.plus(sign(count)),
                None => {
                    (point.unknown, point.unknown_bits) =
                        (point.unknown + 1, point.unknown_bits ^ index)
                }
            }
        }
    }
    // The exit's balance follows from all the others, and it is where unfinished frames go.
    let exit = graph.exit.index();
    for first in 0..exit {
        let mut point = first;
        while point != exit && points[point].unknown == 1 {
            let Balance {
                surplus,
                unknown_bits: index,
                ..
            } = points[point];
            let edge = graph.edges[index];
            let (count, other) = if edge.from.index() == point {
                (surplus, edge.to)
            } else {
                (surplus.negated(), edge.from)
            };
            known[index] = Some(count);
            points[point].unknown = 0;
            point = other.index();
            let other = &mut points[point];
            *other = Balance {
                surplus: other.surplus.plus(surplus),
                unknown: other.unknown - 1,
                unknown_bits: other.unknown_bits ^ index,
            };
        }
    }
    known.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NodeCopy, PlanNode, Point};

    fn build_diamond() -> FlowGraph {
        let create_node = |successors: &[u32]| PlanNode {
            origin: NodeCopy {
                instance: 0,
                node: 0,
            },
            begins: true,
            calls: false,
            callee: None,
            may_leave: false,
            may_trap: false,
            successors: successors.to_vec(),
        };
        FlowGraph::new(&[&[1, 2][..], &[3], &[3], &[]].map(create_node))
    }

    #[test]
    fn a_diamond_with_an_unfinished_frame_is_solved_in_terms_of_its_calls() {
        let graph = build_diamond();
        let mut known = vec![None; graph.edges.len()];
        known[EdgeId::ENTRY.index()] = Some(Linear::CALLS);
        known[graph.get_body_edge(1).index()] = Some(Linear::constant(3));
        let mut unfinished = vec![0; graph.point_count()];
        unfinished[Point::end(2).index()] = 1;
        let edges = derive_edges(&graph, known, &unfinished).unwrap();
        let counts =
            [0, 1, 2, 3].map(|node| edges[graph.get_body_edge(node).index()].evaluate_at(10));
        assert_eq!(counts, [10, 3, 7, 9]);
    }

    #[test]
    fn a_cycle_of_unknown_edges_has_no_solution() {
        let graph = build_diamond();
        let mut known = vec![None; graph.edges.len()];
        known[EdgeId::ENTRY.index()] = Some(Linear::CALLS);
        assert_eq!(
            derive_edges(&graph, known, &vec![0; graph.point_count()]),
            None
        );
    }
}
