//! Emits one function: a block for each run of its planned graph, and the origin of each.

use cranelift_codegen::ir::{self, Block, InstBuilder, SourceLoc, StackSlot, Value};
use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use toycc_hooks::Remark;
use toycc_hooks::source::{
    BlockOrigin, InstanceId, Location, NodeCopy, NodeId, Origins, SourceFunctionId,
};

use super::call::References;
use super::declare::{Built, Lowering};
use super::register_type;
use super::select::Speculation;
use crate::Checked;
use crate::flow::body::{End, Function, LocalId, Node, OpId, Test};
use crate::plan::copies::{Graph, Run, RunId};
use crate::text::files::Position;

pub(super) struct Emitter<'a> {
    pub lowering: &'a Lowering<'a>,
    pub module: &'a Checked,
    pub graph: &'a Graph<'a>,
    pub remarks: Vec<Remark>,
    pub speculation: Speculation,
    pub builder: FunctionBuilder<'a>,
    pub origins: Origins,
    pub references: References,
    /// The node in hand, and its function.
    pub at: NodeCopy,
    pub function: &'a Function,
    /// The values of the node in hand.
    pub values: SecondaryMap<OpId, Option<Value>>,
    /// Where each instance's registers start, above those of the instances around it.
    pub first_register: PrimaryMap<InstanceId, u32>,
    /// By register, then by type. Register 0 carries the results of calls.
    variables: Vec<[Option<Variable>; 4]>,
    pub stack_slots: FxHashMap<(InstanceId, LocalId), StackSlot>,
    pub labels: FxHashMap<(InstanceId, LocalId), u32>,
    blocks: SecondaryMap<RunId, Option<Block>>,
    /// How many of each run's predecessors are still to be emitted.
    awaited: SecondaryMap<RunId, usize>,
    position: Option<(Position, InstanceId)>,
}

impl<'a> Emitter<'a> {
    pub fn build_function(lowering: &Lowering, root: SourceFunctionId) -> Built {
        let plan = &lowering.plan;
        let source = plan.get_function(root);
        let mut graph = plan.build_graph(root);
        let remarks = std::mem::take(&mut graph.remarks);
        let name = ir::UserFuncName::user(0, lowering.func_id(source.symbol).as_u32());
        let mut function =
            ir::Function::with_name_signature(name, lowering.create_signature(source));
        let mut first_register = PrimaryMap::<InstanceId, u32>::new();
        for instance in graph.instances.values() {
            first_register.push(instance.inlined_at.map_or(1, |NodeCopy { instance, .. }| {
                first_register[instance]
                    + plan
                        .get_function(graph.instances[instance].function)
                        .body
                        .registers
            }));
        }
        let mut context = FunctionBuilderContext::new();
        let mut emitter = Emitter {
            lowering,
            module: &plan.program.module,
            graph: &graph,
            remarks,
            speculation: Speculation::default(),
            builder: FunctionBuilder::new(&mut function, &mut context),
            origins: Origins {
                instances: graph.instances.clone(),
                ..Origins::default()
            },
            references: References::default(),
            at: NodeCopy {
                instance: InstanceId::ROOT,
                node: NodeId::ENTRY,
            },
            function: source,
            values: SecondaryMap::new(),
            first_register,
            variables: Vec::new(),
            stack_slots: FxHashMap::default(),
            labels: FxHashMap::default(),
            blocks: SecondaryMap::new(),
            awaited: SecondaryMap::new(),
            position: None,
        };
        emitter.emit_runs();
        let Emitter {
            builder,
            origins,
            remarks,
            ..
        } = emitter;
        builder.finalize(lowering.config);
        Built {
            function,
            origins,
            remarks,
        }
    }

    fn emit_runs(&mut self) {
        let loops = self.graph.loops();
        for &run in &loops.order {
            self.blocks[run] = Some(self.builder.create_block());
            self.awaited[run] = loops.get_predecessors(run).len();
        }
        let entry = self.get_block(loops.order[0]);
        self.builder.append_block_params_for_function_params(entry);
        self.builder.switch_to_block(entry);
        self.builder.seal_block(entry);
        self.set_location(self.module.symbols[self.function.symbol].span.start);
        let arguments = self.builder.block_params(entry).to_vec();
        self.emit_parameters(&arguments);
        for &run in &loops.order {
            self.emit_run(run, |next| loops.is_back_edge(run, next));
            // Sealing a block early spares the SSA builder parameters that it would later remove.
            for &next in &self.graph.runs[run].successors {
                self.awaited[next] -= 1;
                if self.awaited[next] == 0 {
                    self.builder.seal_block(self.get_block(next));
                }
            }
        }
    }

    fn emit_parameters(&mut self, arguments: &[Value]) {
        for (index, &local) in self.function.parameters.iter().enumerate() {
            let scalar = self.function.body.locals[local]
                .scalar
                .expect("parameters are scalars");
            let value = self.receive_value(arguments.get(index).copied(), scalar);
            self.initialize_parameter(local, value);
        }
    }

    fn emit_run(&mut self, id: RunId, is_back_edge: impl Fn(RunId) -> bool) {
        let (run, block) = (&self.graph.runs[id], self.get_block(id));
        if id.index() > 0 {
            self.builder.switch_to_block(block);
        }
        if run.cold {
            self.builder.set_cold_block(block);
        }
        self.enter_block(NodeCopy {
            instance: run.instance,
            node: run.first,
        });
        self.origins.blocks[block] = Some(BlockOrigin::Begins(self.at));
        for (node_id, node) in self.graph.iter_nodes(id) {
            self.at.node = node_id;
            node.ops().for_each(|op| self.emit_operation(op));
            self.set_location(node.position);
            match node.call() {
                Some(call) if node_id != run.last => self.emit_call(node, call),
                Some(call) if run.stops => {
                    self.emit_call(node, call);
                    self.emit_unreachable(node.successors[0]);
                }
                _ => self.emit_end(id, node, &is_back_edge),
            }
        }
    }

    /// The trap gets a block of its own, since Cranelift takes any block with one to be cold.
    fn emit_unreachable(&mut self, begun: NodeId) {
        self.at.node = begun;
        let block = self.create_continuation();
        self.builder.ins().jump(block, &[]);
        self.builder.switch_to_block(block);
        self.builder.seal_block(block);
        self.builder.ins().trap(ir::TrapCode::unwrap_user(1));
    }

    pub fn enter_block(&mut self, at: NodeCopy) {
        self.at = at;
        self.function = self
            .lowering
            .plan
            .get_function(self.graph.instances[at.instance].function);
    }

    fn emit_end(&mut self, id: RunId, node: &Node, is_back_edge: impl Fn(RunId) -> bool) {
        let run = &self.graph.runs[id];
        match (&node.end, &run.successors[..], run.select) {
            (End::Branch(test), [_, _], _) => return self.emit_branch(id, *test, is_back_edge),
            (End::Branch(test), _, Some(select)) => self.emit_select(*test, select),
            (End::Switch(switch), ..) => return self.emit_switch(switch, id),
            (End::Return(value), [], _) => {
                let result = self.convert_result(*value);
                self.builder.ins().return_(result.as_slice());
                return;
            }
            _ => self.hand_over(run, node),
        }
        let next = self.get_block(run.successors[0]);
        self.builder.ins().jump(next, &[]);
    }

    fn emit_branch(&mut self, id: RunId, test: Test, is_back_edge: impl Fn(RunId) -> bool) {
        let run = &self.graph.runs[id];
        // Cranelift lays out a branch's second target next, unless that is already placed.
        let second = if is_back_edge(run.successors[run.likely]) {
            1 - run.likely
        } else {
            run.likely
        };
        let condition = self.emit_test(test, second == 1);
        let [first, second] =
            [1 - second, second].map(|index| self.get_block(run.successors[index]));
        self.builder.ins().brif(condition, first, &[], second, &[]);
    }

    fn convert_result(&mut self, value: Option<OpId>) -> Option<Value> {
        let ty = register_type(self.function.result?);
        Some(
            value
                .map(|value| self.get_value(value))
                .unwrap_or_else(|| self.emit_zero(ty)),
        )
    }

    /// Passes the arguments into an inlined call, or the result out of one.
    pub fn hand_over(&mut self, run: &Run, node: &Node) {
        match &node.end {
            End::Call(call) => {
                let arguments: SmallVec<[_; 8]> = call
                    .arguments
                    .iter()
                    .map(|&it| self.get_value(it))
                    .collect();
                let instance = self.graph.runs[run.successors[0]].instance;
                self.enter_block(NodeCopy {
                    instance,
                    node: NodeId::ENTRY,
                });
                self.emit_parameters(&arguments);
            }
            End::Return(value) => {
                let result = self.convert_result(*value);
                let site = self.graph.instances[run.instance]
                    .inlined_at
                    .expect("it has a caller");
                self.enter_block(site);
                self.set_result(
                    self.function.body.nodes[site.node]
                        .call()
                        .expect("it was called"),
                    result,
                );
            }
            _ => {}
        }
    }

    pub fn get_block(&self, run: RunId) -> Block {
        self.blocks[run].expect("a run that is reached has a block")
    }

    /// A further block for the node in hand.
    pub fn create_continuation(&mut self) -> Block {
        let block = self.builder.create_block();
        self.origins.blocks[block] = Some(BlockOrigin::Continues(self.at));
        block
    }

    pub fn get_value(&self, op: OpId) -> Value {
        self.values[op].expect("a value is computed before it is used")
    }

    pub fn type_of(&self, value: Value) -> ir::Type {
        self.builder.func.dfg.value_type(value)
    }

    pub fn get_variable(&mut self, register: u32, ty: ir::Type) -> Variable {
        let register = register as usize;
        if self.variables.len() <= register {
            self.variables.resize(register + 1, [None; 4]);
        }
        let class = 2 * usize::from(ty.is_float()) + usize::from(ty.bytes() == 8);
        *self.variables[register][class].get_or_insert_with(|| self.builder.declare_var(ty))
    }

    /// Gives a place to the instructions that follow.
    pub fn set_location(&mut self, position: Position) {
        let instance = self.at.instance;
        if self.position.replace((position, instance)) != Some((position, instance)) {
            self.builder
                .set_srcloc(SourceLoc::new(self.origins.locations.len() as u32));
            self.origins.locations.push(Location {
                place: self.module.files.get_location(position),
                instance,
            });
        }
    }
}
