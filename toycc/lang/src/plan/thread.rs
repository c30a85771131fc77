//! Jump threading: where a run's constants decide a branch a little further on, as after
//! `return 1` in an inlined predicate, it gets its own copy of the way there, without the test.

use cranelift_entity::EntityRef;
use toycc_hooks::{Remark, RemarkKind};

use super::constants::Constants;
use super::copies::{Graph, RunId};
use super::explain::Subject;
use super::loops::Loops;

const MAX_COPIED: u32 = 20;

pub fn thread_jumps(graph: &mut Graph) {
    let loops = graph.loops();
    let mut decided = Vec::new();
    // Later runs first, so that a path found is never changed afterwards.
    for &from in loops.order.iter().rev() {
        let is_join =
            |&next: &RunId| loops.get_predecessors(next).len() > 1 && !loops.is_header(next);
        if !graph.runs[from].successors.iter().any(is_join) {
            continue;
        }
        let mut constants = Constants::default();
        constants.follow_run(graph, from);
        for index in 0..graph.runs[from].successors.len() {
            let join = graph.runs[from].successors[index];
            if !constants.is_empty()
                && is_join(&join)
                && let Some((path, target)) = decided_path(graph, &loops, constants.clone(), join)
            {
                let (first, last) = graph.copy_path(&path);
                graph.set_jump(last, target);
                // Out of line, the copies save a cold run a jump there and back.
                for copy in (first.index()..=last.index()).map(RunId::new) {
                    graph.runs[copy].cold |= graph.runs[from].cold || graph.runs[target].cold;
                }
                graph.runs[from].successors[index] = first;
                decided.push(path[path.len() - 1]);
            }
        }
    }
    decided.sort_by_key(|run| run.as_u32());
    decided.dedup();
    for branch in decided {
        graph.add_remark(Subject::Branch(branch), || {
            Remark::new(RemarkKind::Passed, "jump-threading", "Threaded")
                .text("this test is skipped on the paths where its outcome is known")
        });
    }
}

/// The runs up to the last branch that the constants decide, and where that goes.
fn decided_path(
    graph: &Graph,
    loops: &Loops<RunId>,
    mut constants: Constants,
    mut run: RunId,
) -> Option<(Vec<RunId>, RunId)> {
    let (mut path, mut size, mut best) = (Vec::new(), 0, None);
    // Copying a header would give its loop a second way in.
    while !loops.is_header(run) {
        size += graph.get_size(run);
        let Some(next) = (size <= MAX_COPIED)
            .then(|| constants.follow_run(graph, run))
            .flatten()
        else {
            break;
        };
        path.push(run);
        if graph.get_arms(run).is_some() {
            best = Some((path.len(), next));
        }
        run = next;
    }
    let (length, target) = best?;
    path.truncate(length);
    Some((path, target))
}
