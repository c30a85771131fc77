//! Reads an optimised function into the nodes of its plan: its blocks, cut after each call.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use toycc_hooks::source::{BlockOrigin, NodeCopy, NodeEnd, Origins, SourceFunction};
use toyprof_format::{Edge, EdgeId, EdgeKind, FlowGraph, PlanNode};

use crate::instrument::calls::{CallAnalysis, CallFacts};
use crate::instrument::sources;

/// A function's flow graph, and where in the IR each part of it is. Nodes are in reverse
/// post-order, so an edge that closes a cycle is one that does not lead to a later node.
pub struct FunctionGraph {
    pub nodes: Vec<PlanNode>,
    pub graph: FlowGraph,
    pub segments: Vec<BlockSegment>,
    /// The flow edges into each node.
    pub incoming: Vec<SmallVec<[EdgeId; 2]>>,
    /// The nodes that end with a return or a tail call.
    pub returning_nodes: Vec<usize>,
    pub first_node: SecondaryMap<Block, usize>,
}

/// The instructions of one node.
#[derive(Clone, Copy)]
pub struct BlockSegment {
    pub block: Block,
    /// Its call, or else the block's terminator.
    pub last: Inst,
}

/// What is known of the source behind a function.
pub struct Provenance<'a> {
    pub origins: &'a Origins,
    /// The source of each instance.
    pub sources: Vec<&'a SourceFunction>,
    pub calls: &'a CallAnalysis<'a>,
}

impl FunctionGraph {
    pub fn read(func: &Function, domtree: &DominatorTree, provenance: &Provenance<'_>) -> Self {
        let blocks = func.dfg.num_blocks();
        let (mut nodes, mut segments) = (
            Vec::<PlanNode>::with_capacity(blocks),
            Vec::with_capacity(blocks),
        );
        let mut first_node = SecondaryMap::with_capacity(blocks);
        // A block that a transform added carries on the node of whichever block leads to it.
        let mut inherited = SecondaryMap::<Block, Option<NodeCopy>>::with_capacity(blocks);
        for &block in domtree.cfg_rpo() {
            first_node[block] = nodes.len();
            let added = || BlockOrigin::Continues(inherited[block].unwrap_or(sources::ENTRY));
            let mut origin = provenance.origins.blocks[block].unwrap_or_else(added);
            let mut may_trap = false;
            for inst in func.layout.block_insts(block) {
                let opcode = func.dfg.insts[inst].opcode();
                if !opcode.is_call() && !opcode.is_terminator() {
                    may_trap |= provenance.calls.may_trap_unobserved(inst);
                    continue;
                }
                let (mut node, next) = provenance.create_node(origin, inst, opcode);
                node.may_trap = std::mem::take(&mut may_trap);
                if !opcode.is_terminator() {
                    node.successors.push(nodes.len() as u32 + 1);
                }
                nodes.push(node);
                segments.push(BlockSegment { block, last: inst });
                origin = next;
            }
            for to in func.block_successors(block) {
                inherited[to].get_or_insert(origin.copy());
            }
        }

        let mut listed_by = vec![usize::MAX; nodes.len()];
        for (index, segment) in segments.iter().enumerate() {
            if func.dfg.insts[segment.last].opcode().is_terminator() {
                let targets = func
                    .block_successors(segment.block)
                    .map(|to| first_node[to]);
                let distinct =
                    targets.filter(|&to| std::mem::replace(&mut listed_by[to], index) != index);
                nodes[index].successors = distinct.map(|to| to as u32).collect();
            }
        }
        let graph = FlowGraph::new(&nodes);
        let mut incoming = vec![SmallVec::new(); nodes.len()];
        for (id, edge) in (0..)
            .map(EdgeId)
            .zip(&graph.edges)
            .filter(|(_, edge)| edge.kind == EdgeKind::Flow)
        {
            incoming[edge.to.node()].push(id);
        }
        let is_return = |&node: &usize| func.dfg.insts[segments[node].last].opcode().is_return();
        Self {
            returning_nodes: (0..nodes.len()).filter(is_return).collect(),
            nodes,
            graph,
            segments,
            incoming,
            first_node,
        }
    }

    pub fn get_edge(&self, id: EdgeId) -> Edge {
        self.graph.edges[id.index()]
    }

    pub fn edge_ids(&self) -> impl Iterator<Item = EdgeId> + use<> {
        (0..self.graph.edges.len() as u32).map(EdgeId)
    }

    /// The nodes that a flow edge leaves and enters.
    pub fn get_endpoints(&self, id: EdgeId) -> (usize, usize) {
        (self.get_edge(id).from.node(), self.get_edge(id).to.node())
    }

    /// Whether code on this flow edge needs a block of its own.
    pub fn is_critical(&self, id: EdgeId) -> bool {
        let (from, to) = self.get_endpoints(id);
        self.nodes[from].successors.len() > 1 && self.incoming[to].len() > 1
    }
}

impl Provenance<'_> {
    /// The node that `inst` ends, and the origin of what follows it.
    fn create_node(
        &self,
        origin: BlockOrigin,
        inst: Inst,
        opcode: Opcode,
    ) -> (PlanNode, BlockOrigin) {
        let shown = self.origins.calls[inst].map(|call| {
            (
                call,
                &self.sources[call.instance.as_u32() as usize].nodes[call.node],
            )
        });
        let callee = shown.and_then(|(_, node)| match &node.end {
            NodeEnd::Call { callee, .. } => Some(callee),
            _ => None,
        });
        let facts = match opcode.is_call() {
            true => self.calls.classify_call(inst, callee),
            false => CallFacts::default(),
        };
        let node = PlanNode {
            origin: sources::convert_node_copy(origin.copy()),
            begins: matches!(origin, BlockOrigin::Begins(_)),
            calls: opcode.is_call(),
            callee: facts.callee,
            may_leave: facts.may_not_return,
            may_trap: false,
            successors: Vec::new(),
        };
        let next = match shown {
            Some((call, node)) => BlockOrigin::Begins(NodeCopy {
                node: node.successors[0],
                ..call
            }),
            None => BlockOrigin::Continues(origin.copy()),
        };
        (node, next)
    }
}
