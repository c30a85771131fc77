//! The natural loops of a [`FunctionGraph`], with the edges that enter, repeat and leave each.

use cranelift_codegen::ir::Function;
use cranelift_codegen::loop_analysis::{self, LoopAnalysis};
use cranelift_entity::SecondaryMap;
use toyprof_format::{EdgeId, EdgeKind};

use super::FunctionGraph;

/// Deeper loops are taken as part of the one around them, which keeps the work linear.
const MAX_LOOP_DEPTH: usize = 10;

/// The loops of a function, each before those inside it.
pub struct Loops {
    pub all: Vec<Loop>,
    innermost: Vec<Option<usize>>,
}

pub struct Loop {
    pub header: usize,
    pub parent: Option<usize>,
    /// In order, those of inner loops included.
    pub nodes: Vec<usize>,
    pub entries: Vec<EdgeId>,
    pub back_edges: Vec<EdgeId>,
    pub exits: Vec<EdgeId>,
    /// Whether a count may stay in a register here: no call can abandon the frame unseen, and no
    /// block is cold, since Cranelift does not say where values are in those.
    pub can_hold: bool,
    pub has_call: bool,
}

impl Loop {
    /// Where a node is among [`nodes`](Self::nodes), if it is in the loop.
    pub fn find_position(&self, node: usize) -> Option<usize> {
        self.nodes.binary_search(&node).ok()
    }
}

impl Loops {
    pub fn find(func: &Function, analysis: &LoopAnalysis, function_graph: &FunctionGraph) -> Self {
        let mut loops = Self {
            all: Vec::new(),
            innermost: Vec::with_capacity(function_graph.nodes.len()),
        };
        let mut ours = SecondaryMap::<loop_analysis::Loop, Option<usize>>::new();
        for (node, segment) in function_graph.segments.iter().enumerate() {
            if let Some(found) = analysis
                .is_loop_header(segment.block)
                .filter(|&found| ours[found].is_none())
            {
                let parent = analysis.loop_parent(found).and_then(|parent| ours[parent]);
                ours[found] = if analysis.loop_level(segment.block).level() > MAX_LOOP_DEPTH {
                    parent
                } else {
                    Some(loops.start_loop(node, parent))
                };
            }
            let mut enclosing_loop = analysis
                .innermost_loop(segment.block)
                .and_then(|found| ours[found]);
            loops.innermost.push(enclosing_loop);
            while let Some(outer) = enclosing_loop.map(|index| &mut loops.all[index]) {
                outer.nodes.push(node);
                outer.can_hold &= !function_graph.nodes[node].may_leave
                    && !func.is_effectively_cold(segment.block);
                outer.has_call |= function_graph.nodes[node].calls;
                enclosing_loop = outer.parent;
            }
        }
        for id in function_graph
            .edge_ids()
            .filter(|&id| function_graph.get_edge(id).kind == EdgeKind::Flow)
        {
            let (from, to) = function_graph.get_endpoints(id);
            if let Some(index) = loops.headed_by(to) {
                let repeats = loops.contains(index, from);
                let entered = &mut loops.all[index];
                if repeats {
                    &mut entered.back_edges
                } else {
                    &mut entered.entries
                }
                .push(id);
            }
            let mut enclosing_loop = loops.innermost[from];
            while let Some(index) = enclosing_loop.filter(|&index| !loops.contains(index, to)) {
                loops.all[index].exits.push(id);
                enclosing_loop = loops.all[index].parent;
            }
        }
        loops
    }

    fn start_loop(&mut self, header: usize, parent: Option<usize>) -> usize {
        let (nodes, entries, back_edges, exits) = Default::default();
        self.all.push(Loop {
            header,
            parent,
            nodes,
            entries,
            back_edges,
            exits,
            can_hold: true,
            has_call: false,
        });
        self.all.len() - 1
    }

    /// The loops that `node` is in, from the innermost outwards.
    pub fn iter_enclosing_loops(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[node], |&index| self.all[index].parent)
    }

    /// The innermost loop that holds both ends of all these edges.
    pub fn around_edges(&self, function_graph: &FunctionGraph, edges: &[EdgeId]) -> Option<usize> {
        matches!(
            function_graph.get_edge(edges[0]).kind,
            EdgeKind::Body | EdgeKind::Flow
        )
        .then_some(())?;
        let ends = || {
            edges
                .iter()
                .flat_map(|&edge| <[usize; 2]>::from(function_graph.get_endpoints(edge)))
        };
        self.iter_enclosing_loops(function_graph.get_endpoints(edges[0]).0)
            .find(|&index| ends().all(|node| self.contains(index, node)))
    }

    pub fn contains(&self, index: usize, node: usize) -> bool {
        self.iter_enclosing_loops(node)
            .any(|enclosing_loop| enclosing_loop == index)
    }

    pub fn headed_by(&self, node: usize) -> Option<usize> {
        self.innermost[node].filter(|&index| self.all[index].header == node)
    }
}
