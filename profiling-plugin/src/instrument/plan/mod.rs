//! Decides what to count in one function and how, without changing it.
//!
//! A *node* is a block, or the part of one up to a call. `toyprof_format::FlowGraph` expands the nodes
//! into *points* and *edges*. The steps are:
//!
//! 1. `loops` and `induction` find the loops and their induction variables.
//! 2. `frequency` estimates how often each edge runs.
//! 3. `edges` chooses the counters, with `tree`, `edge_pairs`, `delta`, `equations` and `registers`;
//!    or `paths` numbers the paths.
//! 4. The result is the `Counting` that the profile stores, and the `Actions` that `edit` applies.
//!
//! `-dcounter-plan` prints the result, and `log::trace!` records the decisions.

pub mod actions;
mod delta;
mod edge_pairs;
mod edges;
mod equations;
mod frequency;
mod function_graph;
mod induction;
mod layout;
mod loops;
mod paths;
mod registers;
mod tree;
mod union_find;
mod values;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::loop_analysis::LoopAnalysis;
use toycc_hooks::BlockWeights;
use toycc_hooks::source::SourceFunctionId;
use toyprof_format::{Counting, EdgeId};

use super::Mode;
use super::call_graph::CallGraph;
use super::target::CountingTarget;
use actions::{Actions, Step};
use frequency::{Estimate, Frequencies};
pub use function_graph::{FunctionGraph, Provenance};
use induction::{Induction, Search};
use loops::Loops;
use tree::Recursion;
pub use values::{added_constant, get_constant, match_constant_step};

/// How one function is counted.
pub struct Plan {
    pub counting: Counting,
    pub actions: Actions,
    pub techniques: Techniques,
}

/// What a plan does beyond counting the edges outside a tree.
#[derive(Clone, Copy, Default)]
pub struct Techniques {
    pub from_callers: bool,
    pub by_variables: usize,
    pub in_registers: usize,
}

/// A function to plan for.
pub struct Input<'a> {
    pub isa: &'a dyn TargetIsa,
    pub func: &'a Function,
    pub cfg: &'a ControlFlowGraph,
    pub domtree: &'a DominatorTree,
    pub loops: &'a LoopAnalysis,
    pub function_graph: &'a FunctionGraph,
    /// The call graph and the function's rank in it, if only its direct calls reach the function.
    pub callers: Option<(&'a CallGraph, u32)>,
    pub measured: Option<&'a BlockWeights>,
    pub target: CountingTarget,
}

/// What the planners know of a function.
struct Analysis<'a> {
    isa: &'a dyn TargetIsa,
    func: &'a Function,
    cfg: &'a ControlFlowGraph,
    domtree: &'a DominatorTree,
    function_graph: &'a FunctionGraph,
    target: CountingTarget,
    loops: Loops,
    /// For each loop.
    inductions: Vec<Vec<Induction>>,
    frequencies: Frequencies,
}

pub fn plan_counters(input: &Input<'_>) -> Plan {
    let mode = input.target.mode;
    let analysis = Analysis::new(input);
    let mut plan = match mode {
        // How often a context's callers ran does not say how often they chose this function.
        Mode::Contexts => edges::plan_cheapest_counters(&analysis, None),
        Mode::Edges | Mode::Events => {
            edges::plan_cheapest_counters(&analysis, find_recursion(input).as_ref())
        }
        Mode::Blocks => edges::every_block(&analysis),
        Mode::EveryEdge => edges::every_edge(&analysis),
        Mode::Paths => paths::plan_path_counters(&analysis),
    };
    if mode == Mode::Edges && input.target.has_single_instruction_update() {
        layout::move_out_of_line(&analysis, &mut plan.actions);
    }
    share_address(&analysis, &mut plan.actions);
    log::trace!("plan of {}: {:?}", input.func.name, plan.counting);
    plan
}

impl<'a> Analysis<'a> {
    fn new(input: &Input<'a>) -> Self {
        let &Input {
            isa,
            cfg,
            func,
            domtree,
            function_graph,
            target,
            ..
        } = input;
        let loops = Loops::find(func, input.loops, function_graph);
        let (inductions, trips): (Vec<_>, Vec<_>) = (0..loops.all.len())
            .map(|index| {
                let search = Search {
                    func,
                    domtree,
                    function_graph,
                    loops: &loops,
                    index,
                };
                let inductions = search.inductions();
                let trips = search.expected_trips(&inductions);
                (inductions, trips)
            })
            .unzip();
        let frequencies = Estimate {
            func,
            function_graph,
            loops: &loops,
            trips: &trips,
        }
        .compute_frequencies(input.measured);
        Self {
            isa,
            cfg,
            func,
            domtree,
            function_graph,
            target,
            loops,
            inductions,
            frequencies,
        }
    }

    /// Whether a count may stay in a register throughout a loop.
    fn can_hold(&self, index: usize) -> bool {
        self.target.reads_frame_values && self.loops.all[index].can_hold
    }
}

/// The function's recursive calls, if its number of calls can be had from its callers.
fn find_recursion(input: &Input<'_>) -> Option<Recursion> {
    let (call_graph, own_rank) = input.callers?;
    let mut recursion = Recursion::default();
    for (index, node) in input.function_graph.nodes.iter().enumerate() {
        match node
            .callee
            .and_then(|callee| call_graph.get_rank(SourceFunctionId::from_u32(callee)))
        {
            Some(rank) if rank == own_rank => recursion
                .to_itself
                .push(input.function_graph.graph.get_call_edge(index)),
            Some(rank) if rank < own_rank => recursion
                .to_earlier
                .push(input.function_graph.graph.get_call_edge(index)),
            _ => {}
        }
    }
    Some(recursion)
}

/// Computes the counters' address once, outside the loops, if the updates are busy enough to repay it.
fn share_address(analysis: &Analysis<'_>, actions: &mut Actions) {
    let Some(based_cost) = analysis.target.get_based_update_cost() else {
        return;
    };
    let function_graph = analysis.function_graph;
    let updates = |edge: EdgeId| {
        actions
            .get_steps(edge)
            .iter()
            .filter(|&&step| actions.touches_counters(step))
            .count()
    };
    let at_ends = actions
        .before_end
        .keys()
        .map(|&node| (function_graph.graph.get_body_edge(node), 1));
    let mut uses: Vec<_> = function_graph
        .edge_ids()
        .skip(1)
        .map(|edge| (edge, updates(edge)))
        .filter(|&(_, count)| count > 0)
        .chain(at_ends)
        .collect();
    uses.sort_unstable();
    let block_of =
        |edge: EdgeId| function_graph.segments[function_graph.get_edge(edge).from.node()].block;
    let Some(mut block) = uses.first().map(|&(edge, _)| block_of(edge)) else {
        return;
    };
    for &(edge, _) in &uses {
        while !analysis.domtree.block_dominates(block, block_of(edge)) {
            block = analysis
                .domtree
                .idom(block)
                .expect("the entry dominates every block");
        }
    }
    while let Some(outermost) = analysis
        .loops
        .iter_enclosing_loops(function_graph.first_node[block])
        .last()
    {
        block = analysis
            .domtree
            .idom(function_graph.segments[analysis.loops.all[outermost].header].block)
            .expect("the entry is in no loop");
    }
    let place = function_graph
        .graph
        .get_body_edge(function_graph.first_node[block]);
    let saving = analysis.target.get_update_cost() - based_cost;
    let saved: f64 = uses
        .iter()
        .map(|&(edge, count)| saving * count as f64 * analysis.frequencies.of(edge))
        .sum();
    // Holding the address may take a register that the prologue has to save.
    if saved > (saving + 3.0) * analysis.frequencies.of(place) {
        actions.prepend_step(place, Step::FindCounters);
    }
}
