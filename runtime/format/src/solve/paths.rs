//! Adds path counts up into edge counts. A frame that never finished its path has a count for the
//! part that it took.

use alloc::vec::Vec;

use super::{Function, Inexact, Linear, Stop};
use crate::{EdgeId, EdgeKind, PathNumbering, Route};

/// A path that ran.
#[derive(Clone, Debug)]
pub struct CountedPath {
    /// The way it took.
    pub route: Route,
    /// How often.
    pub count: u64,
    /// Whether it ends on its last edge, as opposed to in the node that this leads to.
    pub ends_on_edge: bool,
    /// Whether the frames stopped partway.
    pub is_unfinished: bool,
}

/// The counts of the entry and flow edges. Also lists the paths in `function`.
pub(super) fn solve_edges(
    function: &mut Function<'_>,
    mut known: Vec<Option<Linear>>,
    region_paths: u32,
    values: &[i128],
    stops: &[Stop],
) -> Option<Vec<Option<Linear>>> {
    let (nodes, graph) = (&function.plan.nodes, &function.graph);
    let numbering = PathNumbering::new(nodes, graph, region_paths);
    (numbering.path_count() == values.len() as u64).then_some(())?;
    // No path takes the edge into a node that only starts them: the entry, or a return from a
    // call that may not return.
    let mut way_in = alloc::vec![None; nodes.len()];
    for (id, edge) in (0..)
        .map(EdgeId)
        .zip(&graph.edges)
        .filter(|(_, edge)| matches!(edge.kind, EdgeKind::Entry | EdgeKind::Flow))
    {
        known[id.index()] = Some(Linear::default());
        if edge.kind == EdgeKind::Entry || nodes[edge.from.node()].may_leave {
            way_in[edge.to.node()] = Some(id);
        }
    }

    let finished = (0..)
        .zip(values)
        .filter(|&(_, &count)| count != 0)
        .map(|(number, &count)| (number, None, count));
    let unfinished = stops
        .iter()
        .map(|stop| (stop.path / 8, Some(stop.point.node()), stop.count));
    for (number, until, count) in finished.chain(unfinished) {
        let Some(route) = numbering.decode_path(nodes, graph, number, until) else {
            function.inexact = Some(Inexact::LostFrame);
            continue;
        };
        for edge in way_in[route.first_node].iter().chain(&route.edges) {
            known[edge.index()] = known[edge.index()].map(|sum| sum.plus(Linear::constant(count)));
        }
        // A negative count is the part of a path that ran before the counts began.
        if count > 0 {
            let ends_on_edge = route
                .edges
                .last()
                .is_some_and(|&edge| numbering.ends_path(edge));
            function.paths.push(CountedPath {
                route,
                count: count.try_into().unwrap_or(u64::MAX),
                ends_on_edge,
                is_unfinished: until.is_some(),
            });
        }
    }
    Some(known)
}
