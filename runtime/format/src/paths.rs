//! Numbers the acyclic paths of a function from 0 (Ball and Larus, "Efficient path profiling",
//! MICRO 1996): a path's number is the sum of the values of its edges.
//!
//! A path starts at the entry or where another ended. It ends at a return, on a back edge, in a
//! call that may not return, or on an edge into a node from which too many paths lead.

use alloc::vec;
use alloc::vec::Vec;

use super::{EdgeId, FlowGraph, PlanNode};

/// The numbering of one function's paths.
#[derive(Clone, Debug)]
pub struct PathNumbering {
    values: Vec<u64>,
    ends_path: Vec<bool>,
    /// For each node, the number of the first path that starts at it or at a later node.
    first: Vec<u64>,
}

/// A path, or the start of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// Where it starts.
    pub first_node: usize,
    /// The flow edges that it takes, the one that ends it included.
    pub edges: Vec<EdgeId>,
}

impl PathNumbering {
    /// Numbers the paths through `nodes`, which are in reverse post-order. No path carries on into
    /// a node from which more than `region_paths` lead.
    pub fn new(nodes: &[PlanNode], graph: &FlowGraph, region_paths: u32) -> Self {
        let (mut values, mut ends_path) =
            (vec![0; graph.edges.len()], vec![false; graph.edges.len()]);
        let (mut onward, mut is_start) = (vec![0u64; nodes.len()], vec![false; nodes.len()]);
        is_start[0] = true;
        for (index, node) in nodes.iter().enumerate().rev() {
            let mut count = 0;
            for edge in graph.flow_edges(index) {
                let to = graph.edges[edge.index()].to.node();
                let ends = to <= index || node.may_leave || onward[to] > region_paths.into();
                (values[edge.index()], ends_path[edge.index()]) = (count, ends);
                is_start[to] |= ends;
                count += if node.may_leave {
                    0
                } else if ends {
                    1
                } else {
                    onward[to]
                };
            }
            onward[index] = count.max(1);
        }
        let mut first = vec![0u64];
        for (node, paths) in onward.into_iter().enumerate() {
            first.push(first[node].saturating_add(if is_start[node] { paths } else { 0 }));
        }
        Self {
            values,
            ends_path,
            first,
        }
    }

    /// How many paths there are.
    pub fn path_count(&self) -> u64 {
        self.first[self.first.len() - 1]
    }

    /// The number of the first path that starts at `node`.
    pub fn first_from(&self, node: usize) -> u64 {
        self.first[node]
    }

    /// What taking a flow edge adds to the number.
    pub fn get_increment(&self, edge: EdgeId) -> u64 {
        self.values[edge.index()]
    }

    /// Whether another path starts where this flow edge leads.
    pub fn ends_path(&self, edge: EdgeId) -> bool {
        self.ends_path[edge.index()]
    }

    /// The path with this number, up to the node `until` if there is one. None if there is no such
    /// path, or it does not get there.
    pub fn decode_path(
        &self,
        nodes: &[PlanNode],
        graph: &FlowGraph,
        number: u64,
        until: Option<usize>,
    ) -> Option<Route> {
        let first_node = (number < self.path_count())
            .then(|| self.first.partition_point(|&first| first <= number) - 1)?;
        let (mut node, mut rest, mut edges) =
            (first_node, number - self.first[first_node], Vec::new());
        while Some(node) != until {
            let first_edge = graph
                .flow_edges(node)
                .next()
                .filter(|_| !nodes[node].may_leave);
            let Some(first_edge) = first_edge else { break };
            let choices = &self.values[first_edge.index()..][..nodes[node].successors.len()];
            let edge =
                EdgeId(first_edge.0 + choices.partition_point(|&value| value <= rest) as u32 - 1);
            rest -= self.get_increment(edge);
            edges.push(edge);
            if self.ends_path(edge) {
                break;
            }
            node = graph.edges[edge.index()].to.node();
        }
        until
            .is_none_or(|until| until == node)
            .then_some(Route { first_node, edges })
    }
}
