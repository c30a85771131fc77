//! Finds the branches that were copied, as a rotated loop's test is copied before the loop.
//!
//! Each copy adds a cycle to the flow graph, and so would add a counter. But the source has one
//! branch, and its counts do not depend on which copy was run.
//!
//! ```text
//! guard: if (i < n) goto body; else goto done;      guard -> done is taken as zero,
//! body:  ...; if (i < n) goto body; else goto done;  and body -> done gets the sum of both
//! ```

use toyprof_format::{EdgeId, EdgePair};

use super::Analysis;

/// Pairs the less frequent edge of each copy with that of another. No edge is in two pairs.
pub fn find_edge_pairs(analysis: &Analysis<'_>) -> Vec<EdgePair> {
    let (function_graph, mut edge_pairs) = (analysis.function_graph, Vec::new());
    let key = |&node: &usize| {
        let node = &function_graph.nodes[node];
        let [one, other] = [0, 1].map(|index| node.successors[index]);
        (
            one.min(other),
            one.max(other),
            node.origin.instance,
            node.origin.node,
        )
    };
    let is_candidate = |&node: &usize| {
        let node = &function_graph.nodes[node];
        let merges = |&to: &u32| {
            function_graph.incoming[to as usize].len() > 1
                && !function_graph.nodes[to as usize].may_trap
        };
        node.successors.len() == 2 && !node.calls && node.successors.iter().all(merges)
    };
    let mut branches: Vec<usize> = (0..function_graph.nodes.len())
        .filter(is_candidate)
        .collect();
    branches.sort_by_key(key);
    for copies in branches.chunk_by(|one, other| key(one) == key(other)) {
        for &[first, second] in copies.as_chunks().0 {
            let candidates = function_graph.graph.pair_edges_by_target(first, second);
            let frequency =
                |&(one, other): &(EdgeId, EdgeId)| analysis.frequencies.sum(&[one, other]);
            let rarer = candidates.min_by(|one, other| frequency(one).total_cmp(&frequency(other)));
            edge_pairs.extend(rarer.map(|(dropped, kept)| EdgePair { dropped, kept }));
        }
    }
    log::trace!("duplicated edges: {edge_pairs:?}");
    edge_pairs
}
