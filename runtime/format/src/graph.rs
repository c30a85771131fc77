//! The flow graph that counters are placed on and solved over, expanded from a plan's nodes.
//!
//! A node becomes edges, so that running it can be counted like taking a branch, and so that a
//! frame that stopped always stands on a point: before the node, after it, or inside its call.

use alloc::vec::Vec;
use core::ops::Range;

use super::PlanNode;
use super::codec::record;

/// A vertex of a [`FlowGraph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point(pub u32);

impl Point {
    /// Before the instructions of `node`.
    pub fn start(node: usize) -> Self {
        Self(3 * node as u32)
    }

    /// After them, but before its call or branch.
    pub fn end(node: usize) -> Self {
        Self(3 * node as u32 + 1)
    }

    /// Inside the call that ends `node`.
    pub fn in_call(node: usize) -> Self {
        Self(3 * node as u32 + 2)
    }

    /// Outside a function of `node_count` nodes.
    pub fn exit(node_count: usize) -> Self {
        Self::start(node_count)
    }

    /// The node that the point belongs to.
    pub fn node(self) -> usize {
        self.0 as usize / 3
    }

    /// The point as an index into side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An edge of a [`FlowGraph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub u32);
record!(EdgeId { 0 });

impl EdgeId {
    /// The edge into the function.
    pub const ENTRY: Self = Self(0);

    /// The edge as an index into side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What taking an [`Edge`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EdgeKind {
    /// The function is called.
    Entry,
    /// A node's instructions run.
    Body,
    /// A node's call is made. No instruction stands here, so no counter can.
    Call,
    /// Control goes from one node to another.
    Flow,
    /// The function ends. No counter can stand here.
    Return,
    /// The frame is abandoned unseen. No counter can stand here, and the count may be negative.
    Fake,
}

/// An edge of a [`FlowGraph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// Where it starts.
    pub from: Point,
    /// Where it ends.
    pub to: Point,
    /// What it stands for.
    pub kind: EdgeKind,
}

/// A function's flow graph. The entry edge leaves the exit, so flow is conserved at every point.
#[derive(Clone, Debug)]
pub struct FlowGraph {
    /// The entry edge, then the edges of each node, its body first.
    pub edges: Vec<Edge>,
    /// The point outside the function, which is the last.
    pub exit: Point,
    first_edge: Vec<u32>,
}

impl FlowGraph {
    /// Expands `nodes`.
    pub fn new(nodes: &[PlanNode]) -> Self {
        let exit = Point::exit(nodes.len());
        let mut edges = Vec::with_capacity(3 * nodes.len() + 1);
        let mut first_edge = Vec::with_capacity(nodes.len() + 1);
        edges.push(Edge {
            from: exit,
            to: Point::start(0),
            kind: EdgeKind::Entry,
        });
        for (index, node) in nodes.iter().enumerate() {
            first_edge.push(edges.len() as u32);
            let mut add = |from, to, kind| edges.push(Edge { from, to, kind });
            let mut last = Point::end(index);
            add(Point::start(index), last, EdgeKind::Body);
            if node.calls {
                add(last, Point::in_call(index), EdgeKind::Call);
                last = Point::in_call(index);
            }
            for &to in &node.successors {
                add(last, Point::start(to as usize), EdgeKind::Flow);
            }
            if node.successors.is_empty() {
                add(last, exit, EdgeKind::Return);
            } else if node.may_leave {
                add(last, exit, EdgeKind::Fake);
            }
            if node.may_trap {
                add(Point::start(index), exit, EdgeKind::Fake);
            }
        }
        first_edge.push(edges.len() as u32);
        Self {
            edges,
            exit,
            first_edge,
        }
    }

    /// How many points it has.
    pub fn point_count(&self) -> usize {
        self.exit.index() + 1
    }

    /// The indices of the edges that leave the points of `node`.
    pub fn edges_of(&self, node: usize) -> Range<usize> {
        self.first_edge[node] as usize..self.first_edge[node + 1] as usize
    }

    /// The edges from `node` to its successors, in their order.
    pub fn flow_edges(&self, node: usize) -> impl Iterator<Item = EdgeId> {
        self.edges_of(node)
            .filter(|&edge| self.edges[edge].kind == EdgeKind::Flow)
            .map(|edge| EdgeId(edge as u32))
    }

    /// The pairs of edges by which two branches lead to the same node.
    pub fn pair_edges_by_target(
        &self,
        one: usize,
        other: usize,
    ) -> impl Iterator<Item = (EdgeId, EdgeId)> {
        let to = |edge: EdgeId| self.edges[edge.index()].to;
        self.flow_edges(one).take(2).filter_map(move |way| {
            let same = self.flow_edges(other).take(2).find(|&it| to(it) == to(way));
            Some((way, same?))
        })
    }

    /// The edge that runs `node`.
    pub fn get_body_edge(&self, node: usize) -> EdgeId {
        EdgeId(self.first_edge[node])
    }

    /// The edge that makes the call of `node`, which must have one.
    pub fn get_call_edge(&self, node: usize) -> EdgeId {
        EdgeId(self.first_edge[node] + 1)
    }
}
