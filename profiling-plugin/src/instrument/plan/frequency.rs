//! Estimates how often each edge runs for one call of its function: branch probabilities from the
//! look of the code (Ball and Larus, PLDI 1993), spread through the loops (Wu and Larus, MICRO 1994).
//!
//! A wrong estimate puts a counter on a busier edge. It never makes a count wrong.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, InstructionData, Opcode};
use toycc_hooks::BlockWeights;
use toyprof_format::{EdgeId, EdgeKind};

use super::values::{Comparison, get_constant, get_definition};
use super::{FunctionGraph, Loops};

/// How often each edge of a flow graph runs.
pub struct Frequencies(Vec<f64>);

impl Frequencies {
    pub fn of(&self, edge: EdgeId) -> f64 {
        self.0[edge.index()]
    }

    pub fn sum(&self, edges: &[EdgeId]) -> f64 {
        edges.iter().map(|&edge| self.of(edge)).sum()
    }
}

pub struct Estimate<'a> {
    pub func: &'a Function,
    pub function_graph: &'a FunctionGraph,
    pub loops: &'a Loops,
    /// For each loop, the trips to expect and the exit that ends them.
    pub trips: &'a [(f64, Option<EdgeId>)],
}

impl Estimate<'_> {
    /// A profile decides where there is one, and the estimate breaks its ties.
    pub fn compute_frequencies(&self, measured: Option<&BlockWeights>) -> Frequencies {
        let (function_graph, probabilities) = (self.function_graph, self.probabilities());
        let mut edges = vec![0.0; function_graph.graph.edges.len()];
        let mut trips = vec![1.0; function_graph.nodes.len()];
        for the_loop in self.loops.all.iter().rev() {
            self.propagate_flow(
                the_loop.nodes.iter().copied(),
                &probabilities,
                &trips,
                &mut edges,
            );
            let repeats: f64 = the_loop
                .back_edges
                .iter()
                .map(|edge| edges[edge.index()])
                .sum();
            trips[the_loop.header] = 1.0 / (1.0 - repeats.min(0.999));
        }
        self.propagate_flow(
            0..function_graph.nodes.len(),
            &probabilities,
            &trips,
            &mut edges,
        );
        edges[EdgeId::ENTRY.index()] = 1.0;

        if let Some(weights) = measured {
            for (frequency, edge) in edges.iter_mut().zip(&function_graph.graph.edges) {
                let segment = |node: usize| function_graph.segments[node].block;
                let count = match edge.kind {
                    EdgeKind::Entry => weights.entry().count,
                    EdgeKind::Flow if !function_graph.nodes[edge.from.node()].calls => {
                        weights
                            .edge(segment(edge.from.node()), segment(edge.to.node()))
                            .count
                    }
                    _ => weights.block(segment(edge.from.node())).count,
                };
                *frequency = count + *frequency / (1.0 + *frequency);
            }
        }
        Frequencies(edges)
    }

    /// Runs the first of `nodes` once, and follows the flow forwards through the rest.
    fn propagate_flow(
        &self,
        nodes: impl Iterator<Item = usize>,
        probabilities: &[f64],
        trips: &[f64],
        edges: &mut [f64],
    ) {
        for (position, node) in nodes.enumerate() {
            let forward = self.function_graph.incoming[node]
                .iter()
                .filter(|&&edge| self.function_graph.get_endpoints(edge).0 < node);
            let arrivals = if position == 0 {
                1.0
            } else {
                forward.map(|edge| edges[edge.index()]).sum()
            };
            for edge in self.function_graph.graph.edges_of(node) {
                edges[edge] = arrivals * trips[node] * probabilities[edge];
            }
        }
    }

    /// For each edge, the chance that its node, once begun, takes it.
    fn probabilities(&self) -> Vec<f64> {
        let function_graph = self.function_graph;
        let doomed = self.doomed();
        let mut odds = vec![1.0; function_graph.graph.edges.len()];
        let chains = self.chains();
        for (index, the_loop) in self.loops.all.iter().enumerate() {
            let (trips, counted_exit) = self.trips[index];
            for &exit in &the_loop.exits {
                let chance = match counted_exit {
                    Some(counted) if counted == exit => 1.0 / trips,
                    Some(_) => 0.08,
                    None => 1.0 / trips / (the_loop.exits.len() as f64).sqrt(),
                };
                odds[exit.index()] = f64::min(odds[exit.index()], chance / (1.0 - chance));
            }
        }
        for node in (0..function_graph.nodes.len())
            .filter(|&node| function_graph.nodes[node].successors.len() > 1)
        {
            let leaves_loop = function_graph
                .graph
                .flow_edges(node)
                .any(|edge| odds[edge.index()] != 1.0);
            for edge in function_graph.graph.flow_edges(node) {
                if doomed[function_graph.get_endpoints(edge).1] {
                    odds[edge.index()] = 1e-4;
                } else if !leaves_loop {
                    odds[edge.index()] = self.estimate_odds(edge) * chains[edge.index()];
                }
            }
            let total: f64 = function_graph
                .graph
                .flow_edges(node)
                .map(|edge| odds[edge.index()])
                .sum();
            function_graph
                .graph
                .flow_edges(node)
                .for_each(|edge| odds[edge.index()] /= total);
        }
        odds
    }

    /// The odds of the edges that leave a chain of tests early, as in `a && b && c`. If the whole is
    /// as likely as not to hold, each test must be likely to.
    fn chains(&self) -> Vec<f64> {
        let function_graph = self.function_graph;
        let mut odds = vec![1.0; function_graph.graph.edges.len()];
        for edges in function_graph
            .incoming
            .iter()
            .filter(|edges| edges.len() > 1)
        {
            let follows = |&one: &EdgeId, &next: &EdgeId| {
                let (one, next) = (
                    function_graph.get_endpoints(one).0,
                    function_graph.get_endpoints(next).0,
                );
                [one, next]
                    .iter()
                    .all(|&node| function_graph.nodes[node].successors.len() == 2)
                    && matches!(function_graph.incoming[next][..], [only] if function_graph.get_endpoints(only).0 == one)
            };
            for chain in edges.chunk_by(follows).filter(|chain| chain.len() > 1) {
                let each = (1.0 / chain.len() as f64).exp2() - 1.0;
                chain.iter().for_each(|edge| odds[edge.index()] = each);
            }
        }
        odds
    }

    /// For each node, whether all ways on from it are cold or trap.
    fn doomed(&self) -> Vec<bool> {
        let mut doomed = vec![false; self.function_graph.nodes.len()];
        for (index, node) in self.function_graph.nodes.iter().enumerate().rev() {
            doomed[index] = self
                .func
                .is_effectively_cold(self.function_graph.segments[index].block)
                || !node.successors.is_empty()
                    && node.successors.iter().all(|&to| doomed[to as usize]);
        }
        doomed
    }

    /// How likely an edge that stays in its loop is, against 1 for one of which nothing is known.
    fn estimate_odds(&self, edge: EdgeId) -> f64 {
        let (func, function_graph) = (self.func, self.function_graph);
        let (from, to) = function_graph.get_endpoints(edge);
        let straight_on = |&node: &usize| match function_graph.nodes[node].successors[..] {
            [next] if next as usize > node && function_graph.incoming[node].len() == 1 => {
                Some(next as usize)
            }
            _ => None,
        };
        let mut ahead = std::iter::successors(Some(to), straight_on).take(4);
        if let Some(entered) = ahead.find_map(|node| {
            self.loops
                .headed_by(node)
                .filter(|&index| !self.loops.contains(index, from))
        }) {
            let guarded =
                function_graph.incoming[to].len() == 1 || self.loops.headed_by(to).is_some();
            if guarded {
                return if self.trips[entered].1.is_some() {
                    12.0
                } else {
                    1.5
                };
            }
        }
        if let Some(test) = Comparison::on_edge(func, function_graph, edge) {
            return comparison_odds(test.condition, get_constant(func, test.right));
        }
        match func.dfg.insts[function_graph.segments[from].last] {
            // A value is tested against zero, and the second edge is for when it is.
            InstructionData::Brif { arg, .. }
                if to != function_graph.nodes[from].successors[0] as usize =>
            {
                let is_comparison = get_definition(func, arg).is_some_and(|data| {
                    matches!(data.opcode(), Opcode::Fcmp | Opcode::Band | Opcode::Bor)
                });
                if is_comparison { 1.0 } else { 0.6 }
            }
            _ => 1.0,
        }
    }
}

/// Values are seldom equal, seldom negative, and seldom beyond a constant that they are held against.
fn comparison_odds(condition: IntCC, bound: Option<i64>) -> f64 {
    match (condition, condition.unsigned(), bound) {
        (IntCC::Equal, ..) => 0.5,
        (IntCC::SignedLessThan | IntCC::SignedLessThanOrEqual, _, Some(..=0)) => 0.3,
        (_, IntCC::UnsignedGreaterThan | IntCC::UnsignedGreaterThanOrEqual, Some(1..)) => 0.5,
        _ => 1.0,
    }
}
