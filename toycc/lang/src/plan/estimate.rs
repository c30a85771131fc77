//! Which way a function's branches go and which of its nodes are rare: from a profile, or else
//! guessed from its loops and from calls that never return.

use cranelift_entity::SecondaryMap;
use toycc_hooks::source::{MeasuredCounts, NodeId, SourceFunctionId};

use super::Plan;
use super::loops::Loops;
use crate::Program;
use crate::flow::body::End;

/// A node is cold if it runs on less than this share of the turns of its loop. Out of line it costs
/// two jumps and saves one, which would pay up to a third; the margin is for other inputs.
const COLD_SHARE: f64 = 0.1;
/// The source's order stands unless the false way is taken at least this often.
const LEAST_TO_INVERT: f64 = 0.9;

#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub loop_depth: u32,
    /// Every way on from here ends the program.
    pub doomed: bool,
    /// It belongs out of line.
    pub cold: bool,
    /// The index of the successor to lay out next.
    pub likely: usize,
}

/// The measured counts of a function that ran. Nothing but speed depends on their being right.
#[derive(Clone, Copy)]
pub struct Counts<'a>(&'a MeasuredCounts);

impl<'a> Counts<'a> {
    pub fn of(program: &'a Program, id: SourceFunctionId) -> Option<Self> {
        let counts = program.source.functions[id].counts.as_ref();
        counts
            .filter(|counts| counts.nodes[NodeId::ENTRY] > 0)
            .map(Self)
    }

    pub fn get_node_count(self, node: NodeId) -> f64 {
        self.0.nodes[node] as f64
    }

    pub fn get_edge_count(self, node: NodeId, index: usize) -> f64 {
        self.0.edges[node]
            .get(index)
            .map_or(0.0, |&count| count as f64)
    }

    /// The share of a node's runs that go to one successor.
    pub fn get_probability(self, node: NodeId, index: usize) -> f64 {
        (self.get_edge_count(node, index) / self.get_node_count(node).max(1.0)).min(1.0)
    }

    pub fn total(self) -> f64 {
        self.0
            .nodes
            .keys()
            .map(|node| self.get_node_count(node))
            .sum()
    }
}

pub fn estimate_frequencies(
    plan: &Plan,
    function: SourceFunctionId,
) -> SecondaryMap<NodeId, Estimate> {
    let nodes = &plan.get_function(function).body.nodes;
    let counts = plan.get_counts(function);
    let loops = Loops::find(nodes.len(), |node| &nodes[node].successors);
    let mut estimates = SecondaryMap::<NodeId, Estimate>::with_capacity(nodes.len());
    for &id in loops.order.iter().rev() {
        let node = &nodes[id];
        let leads_to_doom = !node.successors.is_empty()
            && node.successors.iter().all(|&next| estimates[next].doomed);
        let appeal = |index: usize| {
            let next = node.successors[index];
            // Staying in a loop comes before the counts: an exit laid out next would split the loop.
            let taken = counts.map(|counts| counts.get_probability(id, index) >= LEAST_TO_INVERT);
            (!loops.is_exit(id, next), taken, !estimates[next].doomed)
        };
        let likely = usize::from(matches!(node.end, End::Branch(_)) && appeal(1) > appeal(0));
        let doomed = plan.never_returns(node) || leads_to_doom;
        estimates[id] = Estimate {
            loop_depth: loops.get_depth(id),
            doomed,
            cold: false,
            likely,
        };
    }
    for &id in &loops.order {
        estimates[id].cold = match (counts, loops.get_enclosing_loop(id)) {
            (Some(_), Some(header)) if estimates[header].cold => true,
            (Some(counts), header) => {
                counts.get_node_count(id)
                    < COLD_SHARE * counts.get_node_count(header.unwrap_or(NodeId::ENTRY))
            }
            // In a function that always ends the program, to be doomed is nothing unusual.
            (None, _) => estimates[id].doomed && !estimates[NodeId::ENTRY].doomed,
        };
    }
    // The main way into code that stays in line, such as a long loop, stays in line too.
    for &id in loops.order.iter().rev() {
        let weight = |&from: &NodeId| {
            (
                !estimates[from].cold,
                counts.map(|it| it.get_node_count(from) as u64),
            )
        };
        if let Some(from) = loops
            .iter_entries(id)
            .max_by_key(weight)
            .filter(|&from| !estimates[id].cold && !estimates[from].doomed)
        {
            estimates[from].cold = false;
        }
    }
    estimates
}
