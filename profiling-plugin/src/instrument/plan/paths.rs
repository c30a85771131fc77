//! Plans Ball-Larus path counters over the numbering that the solver shares.
//!
//! Adding a constant to the path variable costs nothing until flow merges. There the busiest edge
//! sets what the merged variable is relative to, so those edges form a spanning tree and only its
//! chords get an instruction.
//!
//! For two diamonds in a row, the arms of the first add 0 or 2 and those of the second 0 or 1, so the
//! variable is 0 to 3 at the return, where it selects the counter to increment.

use toyprof_format::{Counting, EdgeId, PathNumbering};
use toyprof_runtime::descriptor::Purpose;

use super::actions::{Actions, Holder, Step, Sum, Variable};
use super::{Analysis, Plan, Techniques};

/// The variable holds the offset of the path's counter, not its index.
const COUNTER_BYTES: i64 = 8;

pub fn plan_path_counters(analysis: &Analysis<'_>) -> Plan {
    let (function_graph, graph) = (analysis.function_graph, &analysis.function_graph.graph);
    let (numbering, counting) = number_paths(analysis);
    let mut actions = Actions::default();
    let path = actions.variables.push(Variable {
        counter: 0,
        purpose: Purpose::Path,
        holder: Holder::Profile,
    });
    let first = |node| Sum::constant(COUNTER_BYTES * numbering.first_from(node) as i64);
    actions.add(EdgeId::ENTRY, Step::Set(path, first(0)));

    // For each edge, the constant that it brings on top of a register; none if it is all constant.
    let mut brings: Vec<Option<i64>> = vec![None; graph.edges.len()];
    for (index, node) in function_graph.nodes.iter().enumerate() {
        let incoming = &function_graph.incoming[index];
        let mut offset = incoming.first().and_then(|edge| brings[edge.index()]);
        if incoming.len() > 1 {
            let in_register = incoming
                .iter()
                .filter(|edge| brings[edge.index()].is_some());
            let busiest = in_register.max_by(|&&one, &&other| {
                analysis
                    .frequencies
                    .of(one)
                    .total_cmp(&analysis.frequencies.of(other))
            });
            let all_start_here = incoming.iter().all(|&edge| numbering.ends_path(edge));
            offset = (!all_start_here)
                .then(|| busiest.and_then(|edge| brings[edge.index()]).unwrap_or(0));
            actions.at_merge.insert(index, offset);
        }
        let ends_inside = node.successors.is_empty() || node.may_leave;
        if ends_inside {
            actions.before_end.insert(index, Step::CountPath(path));
        }
        for edge in graph.flow_edges(index) {
            let value = COUNTER_BYTES * numbering.get_increment(edge) as i64;
            if value != 0 {
                actions.add(edge, Step::Advance(path, value));
            }
            if numbering.ends_path(edge) {
                if !ends_inside {
                    actions.add(edge, Step::CountPath(path));
                }
                actions.add(
                    edge,
                    Step::Set(path, first(function_graph.get_endpoints(edge).1)),
                );
            } else {
                brings[edge.index()] = offset.map(|offset| offset + value);
            }
        }
    }
    Plan {
        counting,
        actions,
        techniques: Techniques::default(),
    }
}

/// Cuts the function into regions as large as its share of the counters allows.
fn number_paths(analysis: &Analysis<'_>) -> (PathNumbering, Counting) {
    let (nodes, graph) = (
        &analysis.function_graph.nodes,
        &analysis.function_graph.graph,
    );
    let budget = 4096 + 2 * graph.edges.len() as u64;
    let mut region_paths = 1 << 12;
    loop {
        let numbering = PathNumbering::new(nodes, graph, region_paths);
        if numbering.path_count() <= budget || region_paths == 1 {
            let paths = numbering.path_count() as u32;
            return (
                numbering,
                Counting::Paths {
                    region_paths,
                    paths,
                },
            );
        }
        region_paths /= 2;
    }
}
