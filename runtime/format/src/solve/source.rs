//! Adds up the inlined and duplicated copies of each source node and edge.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{Function, Inexact};
use crate::{EdgeKind, ModulePlan, SourceNode};

/// The counts of one source function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceCounts {
    /// How often each node began.
    pub nodes: Vec<u64>,
    /// How often each edge was taken, node by node in the order of their successors.
    pub edges: Vec<u64>,
    /// The frames that left a node before its end, in the order of the nodes.
    pub skips: Vec<Skip>,
    /// Why they are not exact, if they are not.
    pub inexact: Option<Inexact>,
}

/// Frames that began a node, and left it by a trap before one of its statements began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skip {
    /// The node.
    pub node: u32,
    /// The index of the first statement that did not begin.
    pub statement: u32,
    /// How many frames there were.
    pub count: u64,
}

/// The counts of a module's source functions so far.
pub(super) struct Sums<'a> {
    plan: &'a ModulePlan,
    sources: Vec<Sum>,
}

struct Sum {
    /// The nodes, then the edges.
    slots: Vec<i128>,
    /// The slot of each node's first edge.
    first_edge: Vec<usize>,
    /// The slots of the edges of wide switches, which are too many to search.
    cases: BTreeMap<(u32, u32), usize>,
    skips: Vec<Skip>,
    inexact: Option<Inexact>,
}

const WIDE: usize = 16;

impl Sum {
    fn new(nodes: &[SourceNode]) -> Self {
        let (mut slot, mut first_edge, mut cases) = (
            nodes.len(),
            Vec::with_capacity(nodes.len()),
            BTreeMap::new(),
        );
        for (from, node) in (0..).zip(nodes) {
            first_edge.push(slot);
            if node.successors.len() >= WIDE {
                cases.extend(node.successors.iter().map(|&to| (from, to)).zip(slot..));
            }
            slot += node.successors.len();
        }
        Self {
            slots: alloc::vec![0; slot],
            first_edge,
            cases,
            skips: Vec::new(),
            inexact: None,
        }
    }

    fn add(&mut self, slot: usize, count: i128) {
        self.slots[slot] = self.slots[slot].saturating_add(count);
    }

    fn edge_slot(&self, nodes: &[SourceNode], from: u32, to: u32) -> Option<usize> {
        let successors = &nodes[from as usize].successors;
        if successors.len() >= WIDE {
            return self.cases.get(&(from, to)).copied();
        }
        Some(
            self.first_edge[from as usize]
                + successors.iter().position(|&successor| successor == to)?,
        )
    }
}

impl<'a> Sums<'a> {
    pub fn new(plan: &'a ModulePlan) -> Self {
        Self {
            plan,
            sources: plan
                .sources
                .iter()
                .map(|source| Sum::new(&source.nodes))
                .collect(),
        }
    }

    pub fn mark_inexact(&mut self, source: usize, reason: Inexact) {
        self.sources[source].inexact = self.sources[source].inexact.max(Some(reason));
    }

    pub fn adjust_count(&mut self, source: usize, slot: usize, count: i128) -> Option<()> {
        let sum = self
            .sources
            .get_mut(source)
            .filter(|sum| slot < sum.slots.len())?;
        sum.add(slot, count);
        Some(())
    }

    /// Fails if `source` has no such node, or `count` is negative.
    pub fn add_skip(
        &mut self,
        source: usize,
        node: u32,
        statement: u32,
        count: i128,
    ) -> Option<()> {
        self.plan.sources.get(source)?.nodes.get(node as usize)?;
        self.sources[source].skips.push(Skip {
            node,
            statement,
            count: count.try_into().ok()?,
        });
        Some(())
    }

    /// Adds one compiled function. Fails if it takes an edge that its source does not have.
    pub fn add(&mut self, function: &Function<'_>) -> Option<()> {
        let plan = function.plan;
        if let Some(reason) = function.inexact {
            plan.instances
                .iter()
                .for_each(|instance| self.mark_inexact(instance.source as usize, reason));
        }
        for (index, edge) in function.graph.edges.iter().enumerate() {
            if !matches!(edge.kind, EdgeKind::Entry | EdgeKind::Flow)
                || !plan.nodes[edge.to.node()].begins
            {
                continue;
            }
            let (to, count) = (plan.nodes[edge.to.node()].origin, function.get_count(index));
            let (sum, nodes) = (
                &mut self.sources[plan.source_of(to)],
                &self.plan.sources[plan.source_of(to)].nodes,
            );
            sum.add(to.node as usize, count);
            let from = (edge.kind == EdgeKind::Flow)
                .then(|| plan.source_edge(edge.from.node(), edge.to.node()));
            if let Some((from, _)) = from.flatten() {
                sum.add(sum.edge_slot(nodes, from.node, to.node)?, count);
            }
        }
        Some(())
    }

    pub fn finish(self) -> Vec<SourceCounts> {
        let clamp = |sum: Sum| {
            let mut inexact = sum.inexact;
            let mut nodes: Vec<u64> = sum
                .slots
                .iter()
                .map(|&count| {
                    u64::try_from(count).unwrap_or_else(|_| {
                        inexact = if count < 0 {
                            inexact.or(Some(Inexact::LostFrame))
                        } else {
                            Some(Inexact::Saturated)
                        };
                        if count < 0 { 0 } else { u64::MAX }
                    })
                })
                .collect();
            let edges = nodes.split_off(sum.first_edge.len());
            SourceCounts {
                nodes,
                edges,
                skips: sum.skips,
                inexact,
            }
        };
        self.sources.into_iter().map(clamp).collect()
    }
}
