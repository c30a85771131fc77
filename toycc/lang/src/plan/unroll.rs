//! Unrolls the innermost loops that a profile shows to be hot.

use rustc_hash::FxHashMap;
use toycc_hooks::{Remark, RemarkKind};

use super::copies::{Graph, RunId};
use super::counted::trip_count;
use super::explain::Subject;

/// A nest of short loops is unrolled from the inside, this deep.
const MAX_LEVELS: usize = 3;
const MAX_TRIPS: u64 = 16;
const MAX_FULL_SIZE: u64 = 400;

/// Replaces each loop of a few fixed trips by that many copies, in which the counter is constant.
pub fn unroll_fully(graph: &mut Graph) {
    for _ in 0..MAX_LEVELS {
        let loops = graph.loops();
        let runs_before = graph.runs.len();
        for members in loops.innermost_loops() {
            let header = members[0];
            let size = u64::from(compute_size(graph, &members));
            let worthwhile = |&trips: &u64| trips <= MAX_TRIPS && trips * size <= MAX_FULL_SIZE;
            if !graph.is_hot(header) || members.iter().any(|&run| graph.has_calls(run)) {
                continue;
            }
            let Some(trips) = trip_count(graph, &loops, header, &members).filter(worthwhile) else {
                continue;
            };
            let [_, leave] = graph
                .get_arms(header)
                .expect("a counted loop starts with its test");
            let mut next = graph.copy_run(header);
            graph.set_jump(next, leave);
            for _ in 0..trips {
                next = copy_iteration(graph, &members, next);
                let body = graph.runs[next].successors[0];
                graph.set_jump(next, body);
            }
            for from in loops.iter_entries(header) {
                graph.redirect_edge(from, header, next);
            }
            graph.add_remark(Subject::Start(header), || {
                Remark::new(RemarkKind::Passed, "loop-unroll", "FullyUnrolled")
                    .text("completely unrolled a hot loop of ")
                    .value("UnrollCount", trips)
                    .text(" trips")
            });
        }
        if graph.runs.len() == runs_before {
            return;
        }
    }
}

fn compute_size(graph: &Graph, members: &[RunId]) -> u32 {
    members.iter().map(|&run| graph.get_size(run)).sum()
}

/// Copies one turn of a loop, whose header is its first member, to go on to `next`.
fn copy_iteration(graph: &mut Graph, members: &[RunId], next: RunId) -> RunId {
    let copies: FxHashMap<_, _> = members
        .iter()
        .map(|&run| (run, graph.copy_run(run)))
        .collect();
    for run in members {
        for successor in &mut graph.runs[copies[run]].successors {
            *successor = match copies.get(successor) {
                Some(_) if *successor == members[0] => next,
                copy => *copy.unwrap_or(successor),
            };
        }
    }
    copies[&members[0]]
}
