//! Derives the count of every node and edge of the source from a plan and its counters.
//!
//! Three steps: solve each compiled function in terms of its number of calls (`flow`), find those
//! numbers across the call graph (`calls`), and add the copies of each source node up (`source`).

mod calls;
mod contexts;
mod flow;
mod paths;
mod selection;
mod source;

use alloc::vec::Vec;

use crate::{Counts, Event, EventCount, FlowGraph, FormatError, FunctionPlan, ModulePlan, Point};
pub use contexts::{ContextNodes, solve_context};
pub use flow::{Linear, derive_edges};
pub use paths::CountedPath;
pub use selection::{Selection, select_functions};
pub use source::{Skip, SourceCounts};

/// The counts of one module.
#[derive(Clone, Debug)]
pub struct ModuleCounts {
    /// For each of [`ModulePlan::sources`].
    pub sources: Vec<SourceCounts>,
    /// For each of [`ModulePlan::functions`], the paths that ran, if paths were counted.
    pub paths: Vec<Vec<CountedPath>>,
}

/// Why a function's counts are not exact, from the mildest reason to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inexact {
    /// A signal stopped the function between two of its statements.
    Interrupted,
    /// A frame or a thread could not be inspected when the counts were collected.
    LostFrame,
    /// Threads shared counters that are not atomic.
    Raced,
    /// A count reached the largest number that the profile can hold.
    Saturated,
}

impl Inexact {
    /// The reason, as reports word it after "inexact: ".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Interrupted => "stopped by a signal; each count is within one for each stop",
            Self::LostFrame => "a frame or thread could not be inspected",
            Self::Raced => "threads shared counters that are not atomic",
            Self::Saturated => "a count overflowed",
        }
    }
}

/// Past this, arithmetic on a count may have hit the end of its range.
const SATURATED: u128 = 1 << 100;

const MISMATCH: FormatError = FormatError::Corrupt("its counts do not fit its plans");

/// Solves every module of a profile.
pub fn solve_profile(
    plans: &[ModulePlan],
    counts: &Counts,
) -> Result<Vec<ModuleCounts>, FormatError> {
    let mut counters: Vec<i128> = sign_extend_counters(&counts.counters);
    let mut events = alloc::vec![Vec::new(); plans.len()];
    for (&EventCount { module, event }, &count) in &counts.event_counts {
        if let Event::Carry { counter } = event {
            let counter = counters.get_mut(counter as usize).ok_or(MISMATCH)?;
            *counter = counter.saturating_add(count.saturating_mul(1 << 64));
        } else {
            events
                .get_mut(module as usize)
                .ok_or(MISMATCH)?
                .push((event, count));
        }
    }
    let mut rest = counters.as_slice();
    let modules = plans.iter().zip(&events).map(|(plan, events)| {
        solve_module(
            plan,
            rest.split_off(..plan.counter_count()).ok_or(MISMATCH)?,
            events,
        )
    });
    let modules = modules.collect::<Result<_, _>>()?;
    if rest.is_empty() {
        Ok(modules)
    } else {
        Err(MISMATCH)
    }
}

fn sign_extend_counters(counters: &[u64]) -> Vec<i128> {
    counters.iter().map(|&low| (low as i64).into()).collect()
}

/// A compiled function on its way through the solver.
struct Function<'a> {
    plan: &'a FunctionPlan,
    graph: FlowGraph,
    /// The count of each edge of `graph`.
    edges: Vec<Linear>,
    /// What `edges` are in terms of.
    calls: i128,
    paths: Vec<CountedPath>,
    /// Spreads to everything that is derived from this function.
    inexact: Option<Inexact>,
}

impl Function<'_> {
    fn get_count(&self, edge: usize) -> i128 {
        self.edges[edge].evaluate_at(self.calls)
    }

    fn mark_inexact(&mut self, reason: Inexact) {
        self.inexact = self.inexact.max(Some(reason));
    }
}

/// Frames that stood on a point of one function.
#[derive(Clone, Copy)]
struct Stop {
    point: Point,
    /// The offset of the counter of the path that they were on, in bytes.
    path: u64,
    count: i128,
}

fn solve_module(
    plan: &ModulePlan,
    mut counters: &[i128],
    events: &[(Event, i128)],
) -> Result<ModuleCounts, FormatError> {
    let mut first_points = alloc::vec![0];
    for function in &plan.functions {
        first_points.push(first_points[first_points.len() - 1] + function.point_count());
    }
    let locate = |point: u32| {
        let index = first_points.partition_point(|&first| first <= point as usize) - 1;
        let local = Point(point - first_points[index] as u32);
        let is_inside = plan
            .functions
            .get(index)
            .is_some_and(|function| local.node() < function.nodes.len());
        if is_inside {
            Ok((index, local))
        } else {
            Err(MISMATCH)
        }
    };

    let mut sums = source::Sums::new(plan);
    let mut stops = alloc::vec![Vec::new(); plan.functions.len()];
    let mut marks = alloc::vec![None; plan.functions.len()];
    let mut everywhere = None;
    for &(event, count) in events {
        match event {
            Event::Unfinished { point, path } => {
                let (index, point) = locate(point)?;
                stops[index].push(Stop { point, path, count });
            }
            Event::Interrupted { point } => {
                let (index, point) = locate(point)?;
                let function = &plan.functions[index];
                let node = &function.nodes[point.node()];
                // A call that the source shows ends its node, so all of that node has run.
                let ends_source_node = node
                    .successors
                    .iter()
                    .all(|&next| function.nodes[next as usize].begins);
                if !(point == Point::in_call(point.node()) && ends_source_node) {
                    sums.mark_inexact(function.source_of(node.origin), Inexact::Interrupted);
                }
            }
            Event::Unreadable { point } => marks[locate(point)?.0] = Some(Inexact::LostFrame),
            Event::LostFrames => everywhere = everywhere.max(Some(Inexact::LostFrame)),
            Event::InterruptedAnywhere => everywhere = everywhere.max(Some(Inexact::Interrupted)),
            Event::Raced => everywhere = everywhere.max(Some(Inexact::Raced)),
            Event::Zeroed { source, slot } => sums
                .adjust_count(source as usize, slot as usize, count)
                .ok_or(MISMATCH)?,
            Event::Skipped {
                source,
                node,
                statement,
            } => sums
                .add_skip(source as usize, node, statement, count)
                .ok_or(MISMATCH)?,
            Event::Carry { .. } | Event::Cost { .. } | Event::Measured { .. } => {}
        }
    }

    let mut functions = Vec::with_capacity(plan.functions.len());
    for ((function, stops), mark) in plan.functions.iter().zip(&stops).zip(marks) {
        let own = counters
            .split_off(..function.counter_count())
            .ok_or(MISMATCH)?;
        let mut function = flow::solve_function(function, own, stops).ok_or(MISMATCH)?;
        function.inexact = function.inexact.max(mark).max(everywhere);
        functions.push(function);
    }
    calls::resolve_call_counts(plan, &mut functions).ok_or(MISMATCH)?;
    for function in &functions {
        sums.add(function).ok_or(MISMATCH)?;
    }
    Ok(ModuleCounts {
        sources: sums.finish(),
        paths: functions
            .into_iter()
            .map(|function| function.paths)
            .collect(),
    })
}
