//! Keeps the busiest counters of a loop in registers, and adds them to memory on leaving the loop.
//! That pays where an update takes several instructions, or where stores are what a loop waits for.
//!
//! For a counter with `f` updates in a loop that is entered `e` times, memory costs `f` updates. A
//! register costs `f` additions, and `e` initialisations and updates. The planner chooses the cheaper,
//! in order of frequency, until a node of the loop has no free register.

use cranelift_codegen::ir::Opcode;
use smallvec::SmallVec;
use toyprof_format::EdgeId;
use toyprof_runtime::descriptor::Purpose;

use super::Analysis;
use super::actions::{Actions, Holder, Step, Sum, Variable, VariableId};
use crate::allocation::Pressure;

/// A loop with more nodes would get too many parameters to compile in linear time.
const MAX_LOOP: usize = 400;

/// A loop may run far less often than was guessed, and then entering and leaving it is all there is.
const CAUTION: f64 = 2.0;

/// A counter that is yet to be given its place.
pub struct Candidate {
    pub counter: u32,
    /// How often it is updated.
    pub frequency: f64,
    /// The innermost loop around all its updates.
    pub enclosing_loop: Option<usize>,
    pub counts: Counts,
}

pub enum Counts {
    Edges(SmallVec<[EdgeId; 2]>),
    Variable(VariableId),
}

/// The instructions that so many updates inside a loop take, wherever their counter is best kept.
pub fn estimate_cost(
    analysis: &Analysis<'_>,
    enclosing_loop: impl Fn() -> Option<usize>,
    frequency: f64,
) -> f64 {
    if analysis.target.has_single_instruction_update() {
        return frequency;
    }
    let enclosing_loop = enclosing_loop();
    let in_registers =
        find_candidate_loops(analysis, enclosing_loop, frequency).map(|(_, cost)| cost);
    in_registers.fold(frequency * update_cost(analysis, enclosing_loop), f64::min)
}

fn update_cost(analysis: &Analysis<'_>, enclosing_loop: Option<usize>) -> f64 {
    let target = analysis.target;
    enclosing_loop
        .and(target.get_based_update_cost())
        .unwrap_or(target.get_update_cost())
}

/// The loops through which a counter is cheaper in a register, each with the instructions it takes.
fn find_candidate_loops(
    analysis: &Analysis<'_>,
    enclosing_loop: Option<usize>,
    frequency: f64,
) -> impl Iterator<Item = (usize, f64)> {
    let (loops, update) = (&analysis.loops, update_cost(analysis, enclosing_loop));
    let outwards = std::iter::successors(enclosing_loop.filter(|_| update > 1.0), |&index| {
        loops.all[index].parent
    });
    let possible = outwards
        .take_while(|&index| analysis.can_hold(index) && loops.all[index].nodes.len() <= MAX_LOOP);
    let priced = possible.map(move |index| {
        let the_loop = &loops.all[index];
        // Across a call, the register is one that the prologue saves and the epilogue restores.
        let saves = f64::from(the_loop.has_call) * analysis.frequencies.of(EdgeId::ENTRY);
        let visits = analysis.frequencies.sum(&the_loop.entries);
        (
            index,
            frequency + CAUTION * (visits * (update + 1.0) + saves),
        )
    });
    priced.filter(move |&(_, cost)| cost < frequency * update)
}

/// Whether a loop is short, stores, and counts on most trips. A second store would halve how many
/// of its own the processor can have under way, which has cost 70% in time.
fn is_store_bound(analysis: &Analysis<'_>, index: usize, frequency: f64) -> bool {
    const SHORT: usize = 16;
    let (func, function_graph, the_loop) = (
        analysis.func,
        analysis.function_graph,
        &analysis.loops.all[index],
    );
    let is_busy = frequency
        > 0.6
            * analysis
                .frequencies
                .of(function_graph.graph.get_body_edge(the_loop.header));
    let opcodes = || {
        let blocks = the_loop
            .nodes
            .iter()
            .map(|&node| function_graph.segments[node].block);
        blocks
            .flat_map(|block| func.layout.block_insts(block))
            .map(|inst| func.dfg.insts[inst].opcode())
            .filter(|&opcode| opcode != Opcode::Iconst)
    };
    is_busy
        && analysis.can_hold(index)
        && !the_loop.has_call
        && opcodes().nth(SHORT).is_none()
        && opcodes().any(|opcode| opcode.can_store())
}

/// Writes the steps that count, with the busiest counters in registers. Returns how many those are.
pub fn write_counter_steps(
    analysis: &Analysis<'_>,
    mut candidates: Vec<Candidate>,
    actions: &mut Actions,
) -> usize {
    candidates.sort_by(|one, other| other.frequency.total_cmp(&one.frequency));
    let (mut free_registers, mut last_steps, mut pending) = (None, Vec::new(), 0);
    for Candidate {
        counter,
        frequency,
        enclosing_loop,
        counts,
    } in candidates
    {
        let mut candidate_loops: Vec<_> =
            find_candidate_loops(analysis, enclosing_loop, frequency).collect();
        candidate_loops.sort_by(|one, other| one.1.total_cmp(&other.1));
        let for_stores = enclosing_loop.filter(|&index| {
            matches!(counts, Counts::Edges(_))
                && analysis.target.has_single_instruction_update()
                && is_store_bound(analysis, index, frequency)
        });
        let mut candidate_loops = candidate_loops.iter().map(|home| home.0).chain(for_stores);
        let home = candidate_loops.find(|&index| {
            free_registers
                .get_or_insert_with(|| FreeRegisters::new(analysis))
                .reserve_register(analysis, index)
        });
        let register = home.map(|index| assign_register(analysis, index, counter, actions));
        pending += usize::from(register.is_some());
        match counts {
            Counts::Edges(edges) => {
                let step =
                    register.map_or(Step::Count(counter), |register| Step::Advance(register, 1));
                last_steps.extend(edges.into_iter().map(|edge| (edge, step)));
            }
            Counts::Variable(variable) => {
                if let Holder::Program { through, .. } = &mut actions.variables[variable].holder {
                    *through = register;
                }
            }
        }
    }
    // The step that counts an edge is its last, so that a frame is past the edge once it is done.
    last_steps
        .into_iter()
        .for_each(|(edge, step)| actions.add(edge, step));
    pending
}

fn assign_register(
    analysis: &Analysis<'_>,
    index: usize,
    counter: u32,
    actions: &mut Actions,
) -> VariableId {
    let the_loop = &analysis.loops.all[index];
    let register = actions.variables.push(Variable {
        counter,
        purpose: Purpose::Add,
        holder: Holder::Profile,
    });
    for &entry in &the_loop.entries {
        actions.add(entry, Step::Set(register, Sum::constant(0)));
    }
    for &exit in &the_loop.exits {
        actions.add(exit, Step::Flush(register));
    }
    register
}

/// How many integer registers are unused in each node.
struct FreeRegisters(Vec<u32>);

impl FreeRegisters {
    fn new(analysis: &Analysis<'_>) -> Self {
        let taken = analysis.target.get_reserved_register_count();
        let pressure = Pressure::measure(analysis.func, analysis.cfg, analysis.isa);
        let free = |live: u32| pressure.registers[0].saturating_sub(live + taken);
        let segments = analysis.function_graph.segments.iter();
        let mut free_registers: Vec<_> = segments
            .map(|segment| free(pressure.blocks[segment.block][0]))
            .collect();
        for call in &pressure.calls {
            // One is left for the address of the counters.
            let preserved = pressure.preserved[0].saturating_sub(call.live_across[0] + taken + 1);
            let first = &mut free_registers[analysis.function_graph.first_node[call.block]];
            *first = preserved.min(*first);
        }
        Self(free_registers)
    }

    /// Takes a register throughout a loop, if there is one.
    fn reserve_register(&mut self, analysis: &Analysis<'_>, index: usize) -> bool {
        let nodes = &analysis.loops.all[index].nodes;
        let has_capacity = nodes.iter().all(|&node| self.0[node] > 0);
        nodes
            .iter()
            .filter(|_| has_capacity)
            .for_each(|&node| self.0[node] -= 1);
        has_capacity
    }
}
