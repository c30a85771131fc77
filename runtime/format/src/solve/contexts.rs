//! Solves one calling context, just as its function is solved as a whole.

use alloc::vec::Vec;

use super::{MISMATCH, Stop, flow, sign_extend_counters};
use crate::{EdgeKind, FormatError, ModulePlan, Point};

/// How often each source node began in one context of a compiled function.
pub struct ContextNodes {
    /// For each of [`FunctionPlan::instances`](crate::FunctionPlan::instances), by node.
    pub instances: Vec<Vec<u64>>,
    /// False if some count came out negative or too large, and was clamped.
    pub is_valid: bool,
}

/// Solves the `counters` of one context of a function. `unfinished` has the frames left on each of
/// its points, which count from the function's first.
pub fn solve_context(
    module: &ModulePlan,
    function: usize,
    counters: &[u64],
    unfinished: impl Iterator<Item = (u32, i128)>,
) -> Result<ContextNodes, FormatError> {
    let plan = &module.functions[function];
    let stops: Vec<_> = unfinished
        .map(|(point, count)| Stop {
            path: 0,
            point: Point(point),
            count,
        })
        .collect();
    if counters.len() != plan.counter_count()
        || stops
            .iter()
            .any(|stop| stop.point.node() >= plan.nodes.len())
    {
        return Err(MISMATCH);
    }
    let solved =
        flow::solve_function(plan, &sign_extend_counters(counters), &stops).ok_or(MISMATCH)?;

    let zeros = |source: u32| alloc::vec![0_u64; module.sources[source as usize].nodes.len()];
    let instances = plan.instances.iter().map(|instance| zeros(instance.source));
    let mut nodes = ContextNodes {
        instances: instances.collect(),
        is_valid: solved.inexact.is_none(),
    };
    for (index, edge) in solved.graph.edges.iter().enumerate() {
        if matches!(edge.kind, EdgeKind::Entry | EdgeKind::Flow)
            && plan.nodes[edge.to.node()].begins
        {
            let origin = plan.nodes[edge.to.node()].origin;
            let sum = &mut nodes.instances[origin.instance as usize][origin.node as usize];
            let count = u64::try_from(solved.get_count(index));
            nodes.is_valid &= count.is_ok();
            *sum = sum.saturating_add(count.unwrap_or(0));
        }
    }
    Ok(nodes)
}
