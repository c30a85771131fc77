//! The paths of a profile, as paths through source functions.
//!
//! The program counts paths through compiled functions. Each is dealt out here among the functions
//! that were inlined along it, so that a function has the same paths wherever it was inlined.

use indexmap::IndexMap;
use toyprof_format::solve::CountedPath;
use toyprof_format::{self as format, FlowGraph, FunctionPlan, ModulePlan, NodeCopy};

use super::NodeEnd;

/// An acyclic path through one function, and how often it ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountedRoute {
    /// An index into [`Profile::functions`](super::Profile::functions).
    pub function: u32,
    /// Indices into that function's nodes, in the order they ran.
    pub nodes: Vec<u32>,
    /// Why it goes no further.
    pub end: PathEnd,
    /// How often it ran.
    pub count: u64,
}

/// How a path ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PathEnd {
    /// The function returns.
    Returns,
    /// A loop goes round again, by an edge to this node if the source has one there.
    Repeats(Option<u32>),
    /// Likewise, but because the function has too many paths and is counted in regions.
    Cut(Option<u32>),
    /// Another path starts after this call: it has a loop and was inlined, or it may not return.
    InCall,
    /// The program or the thread ended first.
    Unfinished,
}

impl CountedRoute {
    /// Each node, with the one that followed it.
    pub fn steps(&self) -> impl Iterator<Item = (u32, Option<u32>)> {
        let last = match self.end {
            PathEnd::Repeats(next) | PathEnd::Cut(next) => next,
            _ => None,
        };
        self.nodes
            .iter()
            .copied()
            .zip(self.nodes.iter().skip(1).copied().map(Some).chain([last]))
    }
}

/// The paths of all modules so far.
#[derive(Default)]
pub(super) struct Routes(IndexMap<(u32, Vec<u32>, PathEnd), u64>);

/// The paths of one module, by the index of their source in it.
pub(super) fn of_module(plan: &ModulePlan, paths: &[Vec<CountedPath>]) -> Vec<CountedRoute> {
    let mut routes = Vec::new();
    for (function, paths) in plan
        .functions
        .iter()
        .zip(paths)
        .filter(|(_, paths)| !paths.is_empty())
    {
        let graph = FlowGraph::new(&function.nodes);
        paths
            .iter()
            .for_each(|path| distribute_paths(&plan.sources, function, &graph, path, &mut routes));
    }
    routes
}

fn distribute_paths(
    sources: &[format::SourceFunction],
    plan: &FunctionPlan,
    graph: &FlowGraph,
    path: &CountedPath,
    routes: &mut Vec<CountedRoute>,
) {
    let mut finish = |instance: u32, nodes: Vec<u32>, end: PathEnd| {
        let function = plan.instances[instance as usize].source;
        let last = nodes
            .last()
            .map(|&node| &sources[function as usize].nodes[node as usize].end);
        let end = if matches!(last, Some(NodeEnd::Return)) {
            PathEnd::Returns
        } else {
            end
        };
        routes.push(CountedRoute {
            function,
            nodes,
            end,
            count: path.count,
        });
    };
    let mut here = plan.nodes[path.route.first_node].origin;
    let mut open = IndexMap::<u32, Vec<u32>>::from([(here.instance, vec![here.node])]);
    let mut end = if path.is_unfinished {
        PathEnd::Unfinished
    } else {
        PathEnd::InCall
    };
    for (position, edge) in path.route.edges.iter().enumerate() {
        let (from, to) = (
            graph.edges[edge.index()].from.node(),
            graph.edges[edge.index()].to.node(),
        );
        let next @ NodeCopy { instance, node } = plan.nodes[to].origin;
        if path.ends_on_edge && position + 1 == path.route.edges.len() {
            let successor = plan
                .source_edge(from, to)
                .filter(|_| instance == here.instance)
                .map(|_| node);
            end = if to <= from {
                PathEnd::Repeats(successor)
            } else {
                PathEnd::Cut(successor)
            };
        } else if plan.nodes[to].begins {
            if let Some(earlier) = (node == 0).then(|| open.shift_remove(&instance)).flatten() {
                finish(instance, earlier, PathEnd::Returns);
            }
            open.entry(instance).or_default().push(node);
            here = next;
        }
    }
    for (instance, nodes) in open {
        finish(
            instance,
            nodes,
            if instance == here.instance || path.is_unfinished {
                end
            } else {
                PathEnd::InCall
            },
        );
    }
}

impl Routes {
    /// Adds a module's paths, given the program's index for each of its sources.
    pub fn add(&mut self, routes: Vec<CountedRoute>, functions: &[u32]) {
        for route in routes {
            let sum = self
                .0
                .entry((functions[route.function as usize], route.nodes, route.end))
                .or_default();
            *sum = sum.saturating_add(route.count);
        }
    }

    /// The most frequent first.
    pub fn finish(self) -> Vec<CountedRoute> {
        let mut routes: Vec<_> = self
            .0
            .into_iter()
            .map(|((function, nodes, end), count)| CountedRoute {
                function,
                nodes,
                end,
                count,
            })
            .collect();
        routes.sort_by_key(|route| std::cmp::Reverse(route.count));
        routes
    }
}
