//! Carries out a [`Actions`]: inserts its steps into the IR, and notes for every instruction what a
//! frame stopped there would have left undone.

mod contexts;
mod events;
mod split;
pub mod trace;
mod updates;
mod widen;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, MemFlagsData, StackSlot, Value, types,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use toycc_hooks::source::{Derivation, Origins};
use toyprof_format::{EdgeId, Point};

use super::plan::actions::{Actions, Holder, Step, Sum, Variable, VariableId};
use super::plan::{FunctionGraph, added_constant};
use super::target::CounterStorage;
pub use contexts::InContext;
pub use events::Charging;
use split::EdgeInsertionPoint;
use trace::{PendingCounter, Placeholder, Trace, Tracer};
use updates::Sign;
pub use updates::{CounterAccess, CounterBase};
pub use widen::widen_variables;

/// Instruments `func`. With `origins`, it also traces the state of each instruction.
pub fn apply_actions(
    func: &mut Function,
    origins: Option<&mut Origins>,
    function_graph: &FunctionGraph,
    actions: &Actions,
    access: CounterAccess,
    mut attribution: Option<Charging>,
) -> Trace {
    let places = split::choose_insertion_points(func, function_graph, actions);
    let (tags, derivation) = origins
        .map(|origins| (&mut origins.tags, origins.derivation.as_deref()))
        .unzip();
    let mut editor = Editor {
        cursor: FuncCursor::new(func),
        tracer: Tracer::new(tags, function_graph.nodes.len()),
        function_graph,
        actions,
        storage: access.storage,
        base: access.base,
        update_flags: access.update_flags,
        derivation: derivation.flatten(),
        counters: None,
        calls_passed: 0,
        placeholder_slot: None,
        frame: Frame::default(),
        arrivals: vec![None; function_graph.nodes.len()],
    };
    (0..function_graph.nodes.len())
        .for_each(|node| editor.instrument_node(node, &places, attribution.as_mut()));
    if let CounterBase::Context(context) = access.base {
        editor.enter_context(context);
    }
    editor.tracer.finish()
}

/// The state of a frame at the cursor.
#[derive(Clone, Default)]
struct Frame {
    /// None where the frame has nothing unfinished.
    point: Option<Point>,
    variables: SmallVec<[Live; 2]>,
    /// A counter, and its new value that is about to be stored.
    storing: Option<(u32, Value)>,
}

/// A variable's present value.
#[derive(Clone, Copy)]
struct Live {
    id: VariableId,
    sum: Sum,
}

struct Editor<'a> {
    cursor: FuncCursor<'a>,
    tracer: Tracer<'a>,
    function_graph: &'a FunctionGraph,
    actions: &'a Actions,
    storage: CounterStorage,
    base: CounterBase,
    update_flags: MemFlagsData,
    derivation: Option<&'a Derivation>,
    /// The address of the counters, once [`Step::FindCounters`] has run.
    counters: Option<Value>,
    calls_passed: usize,
    placeholder_slot: Option<StackSlot>,
    frame: Frame,
    /// For each node that an edge has reached, the frame in which it begins.
    arrivals: Vec<Option<Frame>>,
}

impl Editor<'_> {
    fn instrument_node(
        &mut self,
        node: usize,
        places: &FxHashMap<EdgeId, EdgeInsertionPoint>,
        mut attribution: Option<&mut Charging>,
    ) {
        let (function_graph, segment) = (self.function_graph, self.function_graph.segments[node]);
        let body = function_graph.graph.get_body_edge(node);
        if function_graph.first_node[segment.block] == node {
            self.cursor.goto_first_inst(segment.block);
            self.frame = self.arrivals[node].clone().unwrap_or_default();
            self.tracer.forget_state();
            match function_graph.incoming[node][..] {
                [] => {
                    self.instrument_edge(EdgeId::ENTRY);
                    self.note_frame();
                    self.tracer.note_entry();
                }
                [only] if places.get(&only) == Some(&EdgeInsertionPoint::Target) => {
                    self.instrument_edge(only)
                }
                _ => self.set_position(Point::start(node)),
            }
        }
        if function_graph.nodes[node].begins {
            self.tracer
                .update_progress(|progress| progress.begun_statement_count = 0);
        }
        if let Some(attribution) = &mut attribution {
            self.attribute_node_cost(attribution, node);
        }
        // A counter between a load and its use would keep the two from becoming one instruction.
        let counts_late = function_graph.nodes[node].may_trap;
        if !counts_late {
            self.instrument_edge(body);
        }
        while let Some(inst) = self
            .cursor
            .current_inst()
            .filter(|&inst| inst != segment.last)
        {
            self.skip_instruction(inst);
        }
        if counts_late {
            self.instrument_edge(body);
        }
        if let Some(&step) = self.actions.before_end.get(&node) {
            self.emit_step(step);
        }
        match (self.base, attribution) {
            (CounterBase::Context(context), _) if function_graph.nodes[node].calls => {
                self.announce_call(context)
            }
            (CounterBase::Context(context), _) if self.is_return_node(node) => {
                self.leave_context(context)
            }
            (_, Some(attribution)) => self.attribute_exit_cost(attribution, node),
            _ => {}
        }
        if self.cursor.func.dfg.insts[segment.last]
            .opcode()
            .is_terminator()
        {
            self.instrument_branch(node, places);
        } else {
            self.pass_call(node);
            function_graph
                .graph
                .flow_edges(node)
                .for_each(|edge| self.instrument_edge(edge));
        }
        self.tracer.end_node();
    }

    fn is_return_node(&self, node: usize) -> bool {
        self.cursor.func.dfg.insts[self.function_graph.segments[node].last]
            .opcode()
            .is_return()
    }

    /// Notes the statements that have begun when `inst` runs. The optimiser moves an instruction
    /// without side effects across statements and nodes, so such a one says nothing.
    fn note_statements(&mut self, inst: Inst) {
        let Some(derivation) = self.derivation else {
            return;
        };
        let dfg = &self.cursor.func.dfg;
        let opcode = dfg.insts[inst].opcode();
        if opcode.can_trap()
            || opcode.is_call()
            || opcode.is_terminator()
            || dfg.insts[inst].memflags_trap_code(dfg).is_some()
        {
            let count = derivation.begun_statement_counts[inst];
            self.tracer.update_progress(|progress| {
                progress.begun_statement_count = progress.begun_statement_count.max(count);
            });
        }
    }

    /// Moves the cursor past an instruction of the program's.
    fn skip_instruction(&mut self, inst: Inst) {
        self.note_statements(inst);
        self.note_frame();
        self.tracer.tag(self.cursor.func, inst);
        self.cursor.next_inst();
    }

    fn pass_call(&mut self, node: usize) {
        self.note_statements(self.function_graph.segments[node].last);
        self.note_frame();
        self.tracer.tag_call(
            self.cursor.func,
            self.function_graph.segments[node].last,
            Point::in_call(node),
        );
        self.cursor.next_inst();
        self.frame.point = self.frame.point.and(Some(Point::in_call(node)));
        self.tracer.forget_state();
    }

    /// Handles the terminator of `node`, and the edges out of it.
    fn instrument_branch(&mut self, node: usize, places: &FxHashMap<EdgeId, EdgeInsertionPoint>) {
        let (function_graph, last) = (self.function_graph, self.function_graph.segments[node].last);
        let (mut direct, mut own_blocks) = (SmallVec::<[usize; 2]>::new(), Vec::new());
        for edge in function_graph.graph.flow_edges(node) {
            match places.get(&edge) {
                Some(&EdgeInsertionPoint::Own(block)) => own_blocks.push((edge, block)),
                place => {
                    if place == Some(&EdgeInsertionPoint::Source) {
                        self.instrument_edge(edge);
                    }
                    direct.push(function_graph.get_endpoints(edge).1);
                }
            }
        }
        self.enter_targets(&direct, last);
        if function_graph.nodes[node].calls {
            self.pass_call(node)
        } else {
            self.skip_instruction(last)
        }
        let frame = self.frame.clone();
        for (edge, block) in own_blocks {
            self.cursor.goto_first_inst(block);
            self.frame = frame.clone();
            self.tracer.forget_state();
            let jump = self
                .cursor
                .current_inst()
                .expect("an edge's block has its jump");
            self.instrument_edge(edge);
            self.enter_targets(&[function_graph.get_endpoints(edge).1], jump);
            self.skip_instruction(jump);
        }
    }

    /// Hands the frame on to the `targets` of `branch`, passing the added variables where flow merges.
    fn enter_targets(&mut self, targets: &[usize], branch: Inst) {
        let added = self.frame.variables.iter().map(|live| live.id);
        let added: SmallVec<[VariableId; 2]> = added
            .filter(|&id| self.actions.variables[id].is_added())
            .collect();
        let (function_graph, actions) = (self.function_graph, self.actions);
        let merged = |to: usize| {
            actions
                .at_merge
                .get(&to)
                .copied()
                .unwrap_or(Some(0))
                .filter(|_| function_graph.incoming[to].len() > 1 && !added.is_empty())
        };
        let mut arguments = FxHashMap::<Block, SmallVec<[Value; 2]>>::default();
        for (to, offset) in targets.iter().filter_map(|&to| Some((to, merged(to)?))) {
            arguments.insert(
                function_graph.segments[to].block,
                added
                    .iter()
                    .map(|&id| self.materialize_variable(id, offset))
                    .collect(),
            );
        }
        for &to in targets {
            if self.arrivals[to].is_none() {
                let at_branch = self.frame.clone();
                for (&id, offset) in added.iter().filter_map(|id| Some((id, merged(to)?))) {
                    let parameter = self
                        .cursor
                        .func
                        .dfg
                        .append_block_param(function_graph.segments[to].block, types::I64);
                    self.set(id, Sum::of(parameter, offset));
                }
                self.arrivals[to] = Some(std::mem::replace(&mut self.frame, at_branch));
            }
        }
        if !arguments.is_empty() {
            split::rewrite_destinations(self.cursor.func, branch, |_, target, passed| {
                passed.extend(
                    arguments
                        .get(target)
                        .into_iter()
                        .flatten()
                        .copied()
                        .map(BlockArg::Value),
                );
            });
        }
    }

    /// Takes the steps of an edge, after which the frame stands at its end.
    fn instrument_edge(&mut self, edge: EdgeId) {
        self.actions
            .get_steps(edge)
            .iter()
            .for_each(|&step| self.emit_step(step));
        self.set_position(self.function_graph.get_edge(edge).to);
    }

    fn set_position(&mut self, point: Point) {
        self.frame.point = Some(point);
        self.tracer.forget_state();
    }

    fn emit_step(&mut self, step: Step) {
        match step {
            Step::Count(counter) => {
                self.tracer
                    .update_progress(|progress| progress.counter = Some(counter));
                self.increment_counter(counter);
                self.tracer
                    .update_progress(|progress| progress.counter = None);
            }
            Step::RegisterThread => self.register_thread(),
            Step::Set(id, sum) => self.set(id, sum),
            Step::Advance(id, amount) => {
                let sum = &mut self.get_live_variable(id).sum;
                sum.offset = sum.offset.wrapping_add(amount);
            }
            Step::Borrow(id, start) => {
                self.flush_variable(id, start, Sign::Minus);
                self.set(id, Sum::of(start, 0));
            }
            Step::Flush(id) => {
                let value = self.materialize_variable(id, 0);
                self.flush_variable(id, value, Sign::Plus);
                self.forget_variable(id);
            }
            Step::CountPath(id) => {
                self.count_path(id);
                self.forget_variable(id);
                self.frame.point = None;
            }
            Step::FindCounters => self.counters = Some(self.find_counters(0)),
        }
        self.tracer.forget_state();
    }

    /// Adds a variable's value to its counter, or to the register that stands in for that.
    fn flush_variable(&mut self, id: VariableId, value: Value, sign: Sign) {
        let Some(register) = self.actions.get_target_variable(id) else {
            let flushed = (sign == Sign::Plus).then_some(id);
            return self.add(self.actions.variables[id].counter, value, sign, flushed);
        };
        let Sum { base, offset } = self.get_live_variable(register).sum;
        let sum = self.insert(|cursor| {
            let base = base.unwrap_or_else(|| cursor.ins().iconst(types::I64, 0));
            sign.apply_operator(cursor, base, value)
        });
        self.set(register, Sum::of(sum, offset));
    }

    fn get_live_variable(&mut self, id: VariableId) -> &mut Live {
        self.frame
            .variables
            .iter_mut()
            .find(|live| live.id == id)
            .expect("a variable is set before it is used")
    }

    /// Variables are kept in order, so that all the edges into a block pass them alike.
    fn set(&mut self, id: VariableId, sum: Sum) {
        self.forget_variable(id);
        let position = self
            .frame
            .variables
            .partition_point(|live| live.id.as_u32() < id.as_u32());
        self.frame.variables.insert(position, Live { id, sum });
    }

    fn forget_variable(&mut self, id: VariableId) {
        self.frame.variables.retain(|live| live.id != id);
        self.tracer.forget_state();
    }

    /// The variable less `offset`, as one 64-bit value.
    fn materialize_variable(&mut self, id: VariableId, offset: i64) -> Value {
        let Sum {
            base,
            offset: pending,
        } = self.get_live_variable(id).sum;
        let Some(mut value) = base else {
            return self.insert(|cursor| cursor.ins().iconst(types::I64, pending - offset));
        };
        if pending != offset {
            let amount = pending.wrapping_sub(offset);
            value = self.insert(|cursor| {
                if added_constant(cursor.func, value).is_none() {
                    return cursor.ins().iadd_imm_s(value, amount);
                }
                // Lowering would fold two adds into one, and keep the first's operand alive for it.
                let negated = cursor.ins().iconst(types::I64, amount.wrapping_neg());
                cursor.ins().isub(value, negated)
            });
            self.set(id, Sum::of(value, offset));
        }
        value
    }

    /// Inserts instructions at the cursor, all in the frame's present state.
    fn insert<T>(&mut self, build: impl FnOnce(&mut FuncCursor<'_>) -> T) -> T {
        self.insert_placeholder(None, build)
    }

    fn insert_placeholder<T>(
        &mut self,
        placeholder: Option<Placeholder>,
        build: impl FnOnce(&mut FuncCursor<'_>) -> T,
    ) -> T {
        self.note_frame();
        let next = self
            .cursor
            .current_inst()
            .expect("code goes before an instruction");
        let srcloc = self
            .tracer
            .tag_for_inserted(self.cursor.func, next, placeholder);
        self.cursor.set_srcloc(srcloc);
        build(&mut self.cursor)
    }

    fn note_frame(&mut self) {
        if !self.tracer.wants_state() {
            return;
        }
        let block = self.cursor.current_block();
        let is_cold = block.is_some_and(|block| self.cursor.func.is_effectively_cold(block));
        let (frame, variables) = (&self.frame, &self.actions.variables);
        let pending_counter = |func: &Function, live: &Live| PendingCounter {
            counter: variables[live.id].counter,
            purpose: variables[live.id].purpose,
            location_expressions: list_location_expressions(func, &variables[live.id], live.sum),
        };
        self.tracer
            .note_state(self.cursor.func, frame.point, is_cold, |func| {
                let storing = frame
                    .storing
                    .into_iter()
                    .flat_map(|(counter, value)| PendingCounter::replacing(counter, value));
                frame
                    .variables
                    .iter()
                    .map(|live| pending_counter(func, live))
                    .chain(storing)
                    .collect()
            });
    }
}

/// The ways to compute a sum from a stopped frame, the best first. Any value of a program's variable
/// may be the one that is live. And lowering may fold an add into an address, which leaves only its
/// operand in a register.
fn list_location_expressions(func: &Function, variable: &Variable, sum: Sum) -> SmallVec<[Sum; 2]> {
    if let Holder::Program { induction, .. } = &variable.holder
        && let Some(known) = sum.base.and_then(|base| induction.get_member(base))
    {
        let relatives = induction.members.iter().filter(|it| it.root == known.root);
        return relatives
            .map(|it| Sum::of(it.value, sum.offset.wrapping_add(known.offset - it.offset)))
            .collect();
    }
    let operand = |sum: &Sum| {
        added_constant(func, sum.base?)
            .map(|(base, amount)| Sum::of(base, sum.offset.wrapping_add(amount)))
    };
    std::iter::successors(Some(sum), operand).take(3).collect()
}
