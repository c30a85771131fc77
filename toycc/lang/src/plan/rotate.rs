//! Loop rotation: the way into a loop gets its own copy of the exit test, which leaves the original
//! at the bottom, where it is also the jump back.

use toycc_hooks::{Remark, RemarkKind};

use super::copies::{Graph, RunId};
use super::explain::Subject;
use super::loops::Loops;

const MAX_COPIED: u32 = 30;

pub fn rotate_loops(graph: &mut Graph) {
    let loops = graph.loops();
    // Inner loops first: the copy of an outer test then inherits its edge to an inner copy.
    for header in loops.headers().rev() {
        let exits = |run: RunId| {
            let leaves = |next: &RunId| !loops.contains(header, *next);
            loops.get_innermost_loop(run) == Some(header)
                && graph
                    .get_arms(run)
                    .is_some_and(|arms| arms.iter().any(leaves))
        };
        let test = find_path_to_branch(graph, &loops, header);
        if loops.iter_latches(header).all(exits) || !exits(test[test.len() - 1]) {
            continue;
        }
        let cost: u32 = test.iter().map(|&run| graph.get_size(run)).sum();
        if cost > MAX_COPIED {
            graph.add_remark(Subject::Start(header), || {
                Remark::new(RemarkKind::Missed, "loop-rotate", "TooCostly")
                    .text("loop not rotated: its test is too large to copy (cost=")
                    .value("Cost", cost)
                    .text(", threshold=")
                    .value("Threshold", MAX_COPIED)
                    .text(")")
            });
            continue;
        }
        let (guard, _) = graph.copy_path(&test);
        for from in loops.iter_entries(header) {
            graph.redirect_edge(from, header, guard);
        }
        graph.add_remark(Subject::Start(header), || {
            Remark::new(RemarkKind::Passed, "loop-rotate", "Rotated")
                .text("loop rotated: its test is at the bottom")
        });
    }
}

/// The runs from a header to the first that chooses, as through the call in `while (more())`.
fn find_path_to_branch(graph: &Graph, loops: &Loops<RunId>, header: RunId) -> Vec<RunId> {
    let onward = |run: &RunId| match graph.runs[*run].successors[..] {
        [next] if loops.get_predecessors(next).len() == 1 => Some(next),
        _ => None,
    };
    std::iter::successors(Some(header), onward).collect()
}
