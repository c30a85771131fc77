//! Chooses the edges to count, on a bare graph: those outside a maximum spanning tree (Knuth and
//! Stevenson, 1973; Ball and Larus, 1994).
//!
//! If the number of calls is known from the callers, the entry edge is counted for free, and one
//! more edge joins the tree in its place.
//!
//! A *chord* is an edge outside the tree. Each closes one cycle, so the chords' counts determine all
//! the others. For a diamond with these costs, and the entry edge from the exit back to `a`:
//!
//! ```text
//!       a          tree:   a-b, c-d, and the edges through the exit
//!    9 / \ 1       chords: a-c and b-d
//!     b   c        calls = count(a-c) + count(b-d)
//!    9 \ / 1
//!       d
//! ```

use toyprof_format::solve::{Linear, derive_edges};
use toyprof_format::{EdgeId, EdgePair, FlowGraph};

use super::union_find::WeightedUnionFind;

/// The cost of an edge that cannot have a counter.
pub const UNCOUNTABLE: f64 = f64::INFINITY;
/// That of an edge which neither joins the tree nor needs a counter.
pub const EXCLUDED: f64 = f64::NEG_INFINITY;

/// The edges to count, the most expensive first, given what counting each would cost.
pub fn select_chords(graph: &FlowGraph, costs: &[f64]) -> Vec<EdgeId> {
    // The most expensive edges join the tree first, so the counters land on cheap ones. Positive floats
    // are in the order of their bits, and whole numbers sort several times as fast.
    let key =
        |(edge, &cost): (u64, &f64)| u64::from(!(cost.max(0.0) as f32).to_bits()) << 32 | edge;
    let requested = (0..).zip(costs).filter(|(_, cost)| **cost != EXCLUDED);
    let mut keys = Vec::with_capacity(costs.len());
    keys.extend(requested.map(key));
    keys.sort_unstable();
    let mut union_find = WeightedUnionFind::new(graph.point_count());
    let edges = keys.into_iter().map(|key| EdgeId(key as u32));
    let chords: Vec<_> = edges
        .filter(|&edge| !add_tree_edge(&mut union_find, graph, edge))
        .collect();
    log::trace!("{} edges have the chords {chords:?}", graph.edges.len());
    debug_assert!(
        chords
            .iter()
            .all(|chord| costs[chord.index()] != UNCOUNTABLE),
        "the uncountable edges form a cycle"
    );
    chords
}

/// The calls of a function that close a cycle in the call graph.
#[derive(Default)]
pub struct Recursion {
    pub to_itself: Vec<EdgeId>,
    pub to_earlier: Vec<EdgeId>,
}

/// The position of a chord that needs no counter once the number of calls is known.
///
/// The solver finds those numbers callers first, so a call to an earlier function must not depend
/// on this one's. Calls to itself may, unless they cancel it out of its own equation.
pub fn spare_chord(
    graph: &FlowGraph,
    chords: &[EdgeId],
    edge_pairs: &[EdgePair],
    recursion: &Recursion,
) -> Option<usize> {
    let mut known = vec![None; graph.edges.len()];
    (chords
        .iter()
        .chain(edge_pairs.iter().map(|edge_pair| &edge_pair.dropped)))
    .for_each(|chord| known[chord.index()] = Some(Linear::default()));
    known[EdgeId::ENTRY.index()]
        .replace(Linear::CALLS)
        .is_none()
        .then_some(())?;
    let mut union_find = WeightedUnionFind::new(graph.point_count());
    for edge in (0..graph.edges.len() as u32)
        .map(EdgeId)
        .filter(|edge| known[edge.index()].is_none())
    {
        add_tree_edge(&mut union_find, graph, edge);
    }
    let is_solvable = |chord: EdgeId| {
        if recursion.to_itself.is_empty() && recursion.to_earlier.is_empty() {
            return true;
        }
        let mut known = known.clone();
        known[chord.index()] = None;
        derive_edges(graph, known, &vec![0; graph.point_count()]).is_some_and(|counts| {
            let per_call = |edge: &EdgeId| counts[edge.index()].per_call;
            recursion.to_earlier.iter().all(|edge| per_call(edge) == 0)
                && recursion.to_itself.iter().map(per_call).sum::<i64>() != 1
        })
    };
    let reconnecting = chords.iter().enumerate().filter(|(_, chord)| {
        let edge = graph.edges[chord.index()];
        union_find.find_root(edge.from.index()).0 != union_find.find_root(edge.to.index()).0
    });
    // Each try solves the whole function, so their number is bounded.
    reconnecting
        .take(6)
        .find(|&(_, &chord)| is_solvable(chord))
        .map(|(position, _)| position)
}

/// Adds an edge unless it would close a cycle. Returns whether it did.
fn add_tree_edge(union_find: &mut WeightedUnionFind, graph: &FlowGraph, edge: EdgeId) -> bool {
    let edge = graph.edges[edge.index()];
    union_find.merge_sets(edge.from.index(), edge.to.index(), 0)
}

#[cfg(test)]
mod tests {
    use toyprof_format::{EdgeKind, NodeCopy, PlanNode};

    use super::*;

    fn build_graph(nodes: &[(bool, &[u32])]) -> FlowGraph {
        let node = |&(calls, successors): &(bool, &[u32])| PlanNode {
            origin: NodeCopy {
                instance: 0,
                node: 0,
            },
            begins: true,
            calls,
            callee: None,
            may_leave: false,
            may_trap: false,
            successors: successors.to_vec(),
        };
        FlowGraph::new(&nodes.iter().map(node).collect::<Vec<_>>())
    }

    /// Makes the bodies of `cheap` nodes the only edges worth counting.
    fn assign_costs(graph: &FlowGraph, cheap: &[usize]) -> Vec<f64> {
        let cost = |edge: &toyprof_format::Edge| match edge.kind {
            EdgeKind::Body => cheap
                .iter()
                .position(|&node| node == edge.from.node())
                .map_or(100.0, |rank| rank as f64),
            EdgeKind::Flow => 100.0,
            _ => UNCOUNTABLE,
        };
        graph.edges.iter().map(cost).collect()
    }

    #[test]
    fn a_diamond_counts_its_arms_and_spares_the_more_expensive() {
        let graph = build_graph(&[(false, &[1, 2]), (false, &[3]), (false, &[3]), (false, &[])]);
        let chords = select_chords(&graph, &assign_costs(&graph, &[2, 1]));
        assert_eq!(chords, [graph.get_body_edge(1), graph.get_body_edge(2)]);
        assert_eq!(
            spare_chord(&graph, &chords, &[], &Recursion::default()),
            Some(0)
        );
    }

    #[test]
    fn a_single_recursive_call_keeps_its_counter() {
        // With the recursive arm derived, calls = outside calls + calls - base cases, whatever calls is.
        let graph = build_graph(&[(false, &[1, 2]), (true, &[3]), (false, &[3]), (false, &[])]);
        let chords = select_chords(&graph, &assign_costs(&graph, &[2, 1]));
        let recursion = Recursion {
            to_itself: vec![graph.get_call_edge(1)],
            to_earlier: Vec::new(),
        };
        assert_eq!(
            spare_chord(&graph, &chords, &[], &recursion).map(|position| chords[position]),
            Some(graph.get_body_edge(2))
        );
    }
}
