//! Decides the shape of the code: first what to inline, for the whole module, and then for each
//! function how its nodes are copied and ordered. Arithmetic is left to Cranelift.

mod constants;
pub mod copies;
mod counted;
mod estimate;
mod expand;
mod explain;
mod inline;
mod loops;
mod rotate;
mod select;
mod thread;
mod unroll;

use cranelift_entity::{PrimaryMap, SecondaryMap};
use toycc_hooks::source::{NodeId, Reach, SourceFunctionId};

use self::copies::Graph;
use self::estimate::{Counts, Estimate};
use self::inline::Decision;
use crate::flow::body::{Function, LocalId, Node, Target};
use crate::{Options, Program};

/// Code is hot if it runs at least once for every so many nodes that the program runs.
const HOT_ONE_IN: f64 = 2000.0;

/// A program with its inlining decided.
pub struct Plan<'a> {
    pub(crate) program: &'a Program,
    pub(crate) options: Options,
    functions: PrimaryMap<SourceFunctionId, FunctionPlan>,
    /// The least count of hot code.
    hot_count: f64,
}

#[derive(Default)]
struct FunctionPlan {
    estimates: SecondaryMap<NodeId, Estimate>,
    /// For each call of a function of the module, what every copy of this one does.
    decisions: SecondaryMap<NodeId, Option<Decision>>,
    /// With what is inlined.
    size: u32,
    frame_bytes: u64,
    calls_itself: bool,
    /// Measured, and not counting its callees.
    nodes_per_call: f64,
    /// The locals that are set only to constants and stepped only by constants.
    counters: SecondaryMap<LocalId, bool>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(program: &'a Program, options: Options) -> Self {
        let functions = program
            .module
            .functions
            .keys()
            .map(|_| FunctionPlan::default())
            .collect();
        let mut plan = Self {
            program,
            options,
            functions,
            hot_count: 1.0,
        };
        if options.optimize {
            let all_counts = plan.functions.keys().filter_map(|id| plan.get_counts(id));
            plan.hot_count = (all_counts.map(Counts::total).sum::<f64>() / HOT_ONE_IN).max(1.0);
            for id in plan.functions.keys() {
                plan.functions[id].estimates = estimate::estimate_frequencies(&plan, id);
                if let Some(counts) = plan.get_counts(id) {
                    plan.functions[id].nodes_per_call =
                        counts.total() / counts.get_node_count(NodeId::ENTRY);
                    plan.functions[id].counters =
                        counted::find_counters(&plan.get_function(id).body);
                }
            }
            inline::decide_inlining(&mut plan);
        }
        plan
    }

    /// The blocks of one function's code.
    pub(crate) fn build_graph(&self, root: SourceFunctionId) -> Graph<'_> {
        let mut graph = expand::expand_calls(self, root);
        if !self.options.optimize {
            return graph;
        }
        explain::describe_graph(&mut graph);
        let is_hot = graph.runs.keys().any(|run| graph.is_hot(run));
        if is_hot {
            unroll::unroll_fully(&mut graph);
        }
        thread::thread_jumps(&mut graph);
        rotate::rotate_loops(&mut graph);
        if is_hot && !self.options.keep_edges {
            select::replace_branches(&mut graph);
        }
        graph
    }

    pub(crate) fn get_function(&self, id: SourceFunctionId) -> &'a Function {
        &self.program.module.functions[id]
    }

    /// Whether a node calls a function that is declared `_Noreturn`, or is seen to be.
    pub(crate) fn never_returns(&self, node: &Node) -> bool {
        let module = &self.program.module;
        let is_declared = matches!(node.call().map(|call| call.target),
            Some(Target::Direct(symbol)) if module.symbols[symbol].never_returns);
        let is_seen = |callee| self.functions[callee].estimates[NodeId::ENTRY].doomed;
        self.options.optimize && (is_declared || module.get_callee(node).is_some_and(is_seen))
    }

    /// The counts that may steer a function's code.
    pub(crate) fn get_counts(&self, id: SourceFunctionId) -> Option<Counts<'a>> {
        Counts::of(self.program, id).filter(|_| self.options.optimize && self.options.use_counts)
    }

    /// The functions that something may still call, in source order.
    pub(crate) fn needing_code(&self) -> Vec<SourceFunctionId> {
        let source = &self.program.source.functions;
        let mut needed: PrimaryMap<SourceFunctionId, bool> = source
            .values()
            .map(|it| it.reach != Reach::Local || !self.options.optimize)
            .collect();
        let mut pending: Vec<_> = source.keys().filter(|&id| needed[id]).collect();
        let mut visited = SecondaryMap::<SourceFunctionId, bool>::new();
        while let Some(caller) = pending.pop() {
            if !std::mem::replace(&mut visited[caller], true) {
                for (node, callee) in self.program.module.direct_calls(caller) {
                    needed[callee] |=
                        !self.functions[caller].decisions[node].is_some_and(Decision::inlines);
                    pending.push(callee);
                }
            }
        }
        source.keys().filter(|&id| needed[id]).collect()
    }
}
