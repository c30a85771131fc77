//! Moves a block that exists only for its counter out of the way.
//!
//! Cranelift would put it just before the block that it leads to, and the code that used to fall
//! through to there would then have to jump. Out of line, only the counted edge pays for a jump.

use toyprof_format::{EdgeId, EdgeKind};

use super::Analysis;
use super::actions::{Actions, Step};

/// Whether the node is a block with nothing but a jump, which lowering leaves out.
fn is_empty(analysis: &Analysis<'_>, node: usize) -> bool {
    let (function_graph, segment) = (
        analysis.function_graph,
        analysis.function_graph.segments[node],
    );
    function_graph.nodes[node].successors.len() == 1
        && !function_graph.nodes[node].calls
        && analysis.func.layout.first_inst(segment.block) == Some(segment.last)
}

/// What code on this edge costs beyond itself: a jump, if it would fill a block where a branch now
/// goes straight through.
pub fn jump_cost(analysis: &Analysis<'_>, edge: EdgeId) -> f64 {
    let (function_graph, (from, to)) = (
        analysis.function_graph,
        analysis.function_graph.get_endpoints(edge),
    );
    let needs_block = match function_graph.get_edge(edge).kind {
        EdgeKind::Flow if function_graph.nodes[from].successors.len() > 1 => {
            function_graph.is_critical(edge) || is_empty(analysis, to)
        }
        _ => is_empty(analysis, from),
    };
    if needs_block { 1.2 } else { 0.0 }
}

/// Out of line, Cranelift does not say where values are. The runtime can step over one instruction
/// that counts, so such a block must have no other.
pub fn move_out_of_line(analysis: &Analysis<'_>, actions: &mut Actions) {
    let function_graph = analysis.function_graph;
    if actions
        .variables
        .values()
        .any(|variable| variable.is_added())
    {
        return;
    }
    for edge in function_graph
        .edge_ids()
        .filter(|&edge| function_graph.get_edge(edge).kind == EdgeKind::Flow)
    {
        let (from, to) = function_graph.get_endpoints(edge);
        let through: &[EdgeId] = match function_graph.incoming[from][..] {
            _ if function_graph.is_critical(edge) => &[edge],
            [before]
                if is_empty(analysis, from)
                    && function_graph.nodes[function_graph.get_endpoints(before).0]
                        .successors
                        .len()
                        > 1 =>
            {
                &[before, function_graph.graph.get_body_edge(from), edge]
            }
            _ => continue,
        };
        let steps = through.iter().flat_map(|&edge| actions.get_steps(edge));
        let mut steps = steps.filter(|&&step| actions.touches_counters(step));
        let only_counts = matches!((steps.next(), steps.next()), (Some(Step::Count(_)), None));
        let is_minor = || {
            analysis.frequencies.of(edge)
                < 0.45
                    * analysis
                        .frequencies
                        .of(function_graph.graph.get_body_edge(to))
        };
        if only_counts && from < to && is_minor() {
            actions.out_of_line.insert(edge);
        }
    }
}
