//! Deals a function's source counts out to its blocks and edges.
//!
//! Code with one copy takes its count from the source. The conservation of flow then settles what
//! it can of the rest, such as the two tests of a rotated loop. What remains is estimated: flow
//! splits at each branch as it did in the source, and a node's copies are scaled to its count.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{SourceCounts, Weight, compute_ratio};
use crate::source::{BlockOrigin, InstanceId, NodeCopy, NodeId};

/// Each round lets the estimates see one more iteration of the loops that have been copied.
const ITERATION_COUNT: usize = 3;

pub struct DistributedCounts {
    pub blocks: SecondaryMap<Block, Weight>,
    pub edges: FxHashMap<(Block, Block), Weight>,
}

pub fn distribute_counts(
    func: &Function,
    cfg: &ControlFlowGraph,
    domtree: &DominatorTree,
    counts: SourceCounts,
) -> DistributedCounts {
    let mut dealer = Dealer {
        func,
        counts,
        order: domtree.cfg_rpo().copied().collect(),
        blocks: SecondaryMap::new(),
        edges: Vec::new(),
        copies: FxHashMap::default(),
    };
    dealer.connect_vertices(cfg);
    dealer.take_source_counts();
    dealer.conserve_flow();
    dealer.resolve_single_entries(domtree);
    dealer.conserve_flow();
    for _ in 0..ITERATION_COUNT {
        dealer.estimate_frequencies();
    }
    let mut blocks = SecondaryMap::new();
    for &block in &dealer.order {
        let mut weight = dealer.blocks[block].weight;
        weight.is_exact &= !dealer.blocks[block].leaks;
        blocks[block] = weight;
    }
    let edges = dealer.edges.iter();
    DistributedCounts {
        blocks,
        edges: edges.map(|it| ((it.from, it.to), it.weight)).collect(),
    }
}

struct Dealer<'a> {
    func: &'a Function,
    counts: SourceCounts<'a>,
    /// Reverse post-order.
    order: Vec<Block>,
    blocks: SecondaryMap<Block, Vertex>,
    edges: Vec<Edge>,
    /// The blocks that begin each node.
    copies: FxHashMap<NodeCopy, SmallVec<[Block; 2]>>,
}

#[derive(Clone, Default)]
struct Vertex {
    weight: Weight,
    /// A call in the block returned less or more often than it was made.
    leaks: bool,
    entries: SmallVec<[usize; 2]>,
    exits: SmallVec<[usize; 2]>,
    /// The sum of its exits' demands.
    demand: f64,
}

struct Edge {
    from: Block,
    to: Block,
    weight: Weight,
    /// In proportion to the edge's part of what leaves `from`.
    demand: f64,
}

impl Dealer<'_> {
    fn connect_vertices(&mut self, cfg: &ControlFlowGraph) {
        for &from in &self.order {
            if let Some(copy) = self.get_begun_node(from) {
                self.copies.entry(copy).or_default().push(from);
            }
            for to in cfg.succ_iter(from) {
                self.blocks[from].exits.push(self.edges.len());
                self.blocks[to].entries.push(self.edges.len());
                self.edges.push(Edge {
                    from,
                    to,
                    weight: Weight::default(),
                    demand: 0.0,
                });
            }
        }
    }

    fn take_source_counts(&mut self) {
        let mut source_edges = FxHashMap::default();
        for &block in self.order.iter().rev() {
            let (first, last) = (self.get_begun_node(block), self.last_node(block));
            let only_copy = first.filter(|copy| self.copies[copy].len() == 1);
            let is_entry = block == self.order[0];
            let counted = only_copy.or(is_entry.then_some(NodeCopy {
                instance: InstanceId::ROOT,
                node: NodeId::ENTRY,
            }));
            let weight =
                counted.map_or(Weight::default(), |copy| self.counts.get_node_weight(copy));
            let counts_differ = |(first, last): (NodeCopy, NodeCopy)| {
                self.counts.get_node_weight(first).count != self.counts.get_node_weight(last).count
            };
            self.blocks[block].leaks = first.zip(last).is_some_and(counts_differ);
            self.blocks[block].weight = weight;

            let exits = self.blocks[block].exits.clone();
            // A `switch` may reach one node from several of its blocks.
            let ends_node = exits
                .iter()
                .all(|&it| self.get_begun_node(self.edges[it].to).is_some());
            let taken = last.map(|last| {
                &*(source_edges.entry(last)).or_insert_with(|| self.counts.get_edge_counts(last))
            });
            for index in exits {
                let to = self.edges[index].to;
                let next = self.get_begun_node(to);
                let counted = taken.zip(next).and_then(|(taken, next)| taken.get(&next));
                let edge = &mut self.edges[index];
                edge.demand = match (counted, next) {
                    (Some(&count), _) => count,
                    (None, Some(next)) => self.counts.get_node_weight(next).count,
                    (None, None) => self.blocks[to].demand,
                };
                self.blocks[block].demand += edge.demand;
                if weight.is_exact && ends_node && counted.is_some() {
                    edge.weight = Weight::exact(edge.demand);
                }
            }
        }
    }

    /// A block runs as often as it is entered, and as often as it is left.
    fn conserve_flow(&mut self) {
        let mut pending = self.order.clone();
        // How many of each block's entries and exits are open, so that a `switch` is summed once.
        let mut open = SecondaryMap::<Block, [usize; 2]>::new();
        for edge in self.edges.iter().filter(|edge| !edge.weight.is_exact) {
            open[edge.to][0] += 1;
            open[edge.from][1] += 1;
        }
        while let Some(block) = pending.pop() {
            for side in 0..if self.blocks[block].leaks { 1 } else { 2 } {
                let vertex = &mut self.blocks[block];
                let edges = [&vertex.entries, &vertex.exits][side];
                let known = || edges.iter().map(|&it| self.edges[it].weight);
                let sum = || known().filter(|it| it.is_exact).map(|it| it.count).sum();
                match (vertex.weight.is_exact, open[block][side]) {
                    (false, 0) if !edges.is_empty() => {
                        vertex.weight = Weight::exact(sum());
                        pending.push(block);
                    }
                    (true, count) if count == 1 || count > 1 && vertex.weight.count == 0.0 => {
                        let rest = f64::max(vertex.weight.count - sum(), 0.0);
                        for &index in edges {
                            let edge = &mut self.edges[index];
                            if !edge.weight.is_exact {
                                edge.weight = Weight::exact(rest);
                                open[edge.to][0] -= 1;
                                open[edge.from][1] -= 1;
                                pending.extend([edge.from, edge.to]);
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    /// If a loop ran, and the only way into it was reached once, then that way was taken once.
    fn resolve_single_entries(&mut self, domtree: &DominatorTree) {
        for &block in &self.order {
            let Vertex {
                weight, entries, ..
            } = &self.blocks[block];
            let mut outer = entries
                .iter()
                .filter(|&&it| !domtree.block_dominates(block, self.edges[it].from));
            if let (Some(&index), None) = (outer.next(), outer.next())
                && weight.is_exact
                && weight.count > 0.0
                && self.blocks[self.edges[index].from].weight == Weight::exact(1.0)
            {
                self.edges[index].weight = Weight::exact(1.0);
            }
        }
    }

    fn estimate_frequencies(&mut self) {
        for index in 0..self.order.len() {
            let block = self.order[index];
            let has_one_copy = self
                .get_begun_node(block)
                .is_some_and(|it| self.copies[&it].len() == 1);
            let vertex = &mut self.blocks[block];
            if !(vertex.weight.is_exact || has_one_copy || index == 0) {
                let entries = vertex.entries.iter();
                vertex.weight.count = entries.map(|&it| self.edges[it].weight.count).sum();
            }
            split_remainder(vertex, &mut self.edges);
        }
        for (&copy, blocks) in self.copies.iter().filter(|(_, blocks)| blocks.len() > 1) {
            let sum = |is_exact: bool| -> f64 {
                let weights = blocks.iter().map(|&block| self.blocks[block].weight);
                let chosen = weights.filter(|weight| weight.is_exact == is_exact);
                chosen.map(|weight| weight.count).sum()
            };
            let rest = f64::max(self.counts.get_node_weight(copy).count - sum(true), 0.0);
            let factor = compute_ratio(rest, sum(false));
            for &block in blocks {
                let vertex = &mut self.blocks[block];
                if !vertex.weight.is_exact {
                    vertex.weight.count *= factor;
                    split_remainder(vertex, &mut self.edges);
                }
            }
        }
    }

    fn get_begun_node(&self, block: Block) -> Option<NodeCopy> {
        match self.counts.origins.blocks[block]? {
            BlockOrigin::Begins(copy) => Some(copy),
            BlockOrigin::Continues(_) => None,
        }
    }

    /// The node that a block ends in, which after a call is not the one that it starts in.
    fn last_node(&self, block: Block) -> Option<NodeCopy> {
        let origins = self.counts.origins;
        let mut calls = self.func.layout.block_insts(block).rev();
        let Some(call) = calls.find_map(|inst| origins.calls[inst]) else {
            return origins.blocks[block].map(BlockOrigin::copy);
        };
        let successors = &self.counts.get_function(call.instance).nodes[call.node].successors;
        Some(NodeCopy {
            node: *successors.first()?,
            ..call
        })
    }
}

/// Shares what a block's exact exits leave over among its other exits.
fn split_remainder(vertex: &Vertex, edges: &mut [Edge]) {
    let (mut rest, mut demand, mut ways) = (vertex.weight.count, 0.0, 0.0);
    for edge in vertex.exits.iter().map(|&index| &edges[index]) {
        if edge.weight.is_exact {
            rest -= edge.weight.count;
        } else {
            demand += edge.demand;
            ways += 1.0;
        }
    }
    for &index in &vertex.exits {
        let edge = &mut edges[index];
        if !edge.weight.is_exact {
            let part = if demand > 0.0 {
                edge.demand / demand
            } else {
                1.0 / ways
            };
            edge.weight.count = rest.max(0.0) * part;
        }
    }
}
