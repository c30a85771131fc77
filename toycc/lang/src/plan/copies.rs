//! One function's code as a graph of copies of source nodes. The passes over it only add copies and
//! redirect edges, so every path still begins the nodes that the source would. The exception is
//! `select`, which does not run when edges are counted.

use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use toycc_hooks::Remark;
use toycc_hooks::source::{Instance, InstanceId, NodeId, SourceFunctionId};

use super::Plan;
use super::loops::Loops;
use crate::flow::body::{Body, End, Node};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunId(u32);
entity_impl!(RunId, "run");

/// The nodes of one block: each but the last ends in a call that stays a call.
#[derive(Clone)]
pub struct Run {
    pub instance: InstanceId,
    pub first: NodeId,
    pub last: NodeId,
    /// As those of the last node. An inlined call has the callee's entry, an inlined return has
    /// what follows the call, and a branch that is decided or is a `select` has just one.
    pub successors: SmallVec<[RunId; 2]>,
    /// The index of the successor to lay out next.
    pub likely: usize,
    pub cold: bool,
    /// How often the node ran in this instance; 0 without a profile to use.
    pub count: f64,
    /// The last node too ends in a call that stays one, and that never returns.
    pub stops: bool,
    /// How the branch at its end can be done without branching.
    pub select: Option<Select>,
}

/// Two ways that are both computed, up to where they meet.
#[derive(Clone, Copy)]
pub struct Select {
    pub arms: [RunId; 2],
    pub join: RunId,
}

/// The entry is run 0.
pub struct Graph<'a> {
    pub plan: &'a Plan<'a>,
    pub instances: PrimaryMap<InstanceId, Instance>,
    pub runs: PrimaryMap<RunId, Run>,
    pub remarks: Vec<Remark>,
}

impl<'a> Graph<'a> {
    pub fn get_function(&self, run: RunId) -> SourceFunctionId {
        self.instances[self.runs[run].instance].function
    }

    pub fn get_body(&self, run: RunId) -> &'a Body {
        &self.plan.get_function(self.get_function(run)).body
    }

    pub fn last_node(&self, run: RunId) -> &'a Node {
        &self.get_body(run).nodes[self.runs[run].last]
    }

    pub fn iter_nodes(&self, run: RunId) -> impl Iterator<Item = (NodeId, &'a Node)> + use<'a> {
        let (nodes, &Run { first, last, .. }) = (&self.get_body(run).nodes, &self.runs[run]);
        std::iter::successors(Some(first), move |&id| {
            (id != last).then(|| nodes[id].successors[0])
        })
        .map(|id| (id, &nodes[id]))
    }

    pub fn get_size(&self, run: RunId) -> u32 {
        self.iter_nodes(run)
            .map(|(_, node)| super::inline::estimate_size(self.get_body(run), node))
            .sum()
    }

    pub fn has_calls(&self, run: RunId) -> bool {
        self.runs[run].first != self.runs[run].last || self.runs[run].stops
    }

    pub fn is_hot(&self, run: RunId) -> bool {
        self.runs[run].count >= self.plan.hot_count
    }

    /// The targets for true and for false, if the run still ends in a branch.
    pub fn get_arms(&self, run: RunId) -> Option<[RunId; 2]> {
        let is_branch = matches!(self.last_node(run).end, End::Branch(_));
        self.runs[run].successors[..]
            .try_into()
            .ok()
            .filter(|_| is_branch)
    }

    /// The measured share of a branch's or a switch's runs that go to one successor.
    pub fn get_probability(&self, run: RunId, index: usize) -> Option<f64> {
        Some(
            self.plan
                .get_counts(self.get_function(run))?
                .get_probability(self.runs[run].last, index),
        )
    }

    pub fn loops(&self) -> Loops<RunId> {
        Loops::find(self.runs.len(), |run| &self.runs[run].successors)
    }

    pub fn copy_run(&mut self, run: RunId) -> RunId {
        self.runs.push(self.runs[run].clone())
    }

    /// Copies runs that follow one another, and returns the first copy and the last.
    pub fn copy_path(&mut self, path: &[RunId]) -> (RunId, RunId) {
        let first = self.copy_run(path[0]);
        let last = path[1..].iter().fold(first, |previous, &run| {
            let copy = self.copy_run(run);
            self.set_jump(previous, copy);
            copy
        });
        (first, last)
    }

    /// Leaves a run with one successor.
    pub fn set_jump(&mut self, from: RunId, to: RunId) {
        let run = &mut self.runs[from];
        (run.successors, run.likely) = (smallvec::smallvec![to], 0);
    }

    pub fn redirect_edge(&mut self, from: RunId, old: RunId, new: RunId) {
        self.runs[from]
            .successors
            .iter_mut()
            .filter(|next| **next == old)
            .for_each(|next| *next = new);
    }
}
