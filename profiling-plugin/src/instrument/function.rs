//! Takes one function through instrumentation: read its flow graph, plan, edit, and patch the code.

use anyhow::{Context, Result};
use cranelift_codegen::MachTrap;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, TrapCode};
use cranelift_module::DataId;
use toycc_hooks::source::SourceFunctionId;
use toycc_hooks::{Kept, Patch, Transform};
use toyprof_format::{self as format, FunctionPlan};

use super::calls::CallAnalysis;
use super::edit::trace::{PlaceholderKind, Trace};
use super::edit::{self, Charging, CounterAccess, CounterBase, InContext};
use super::in_process::{self, LiveFunction};
use super::module::ModuleState;
use super::object::EmittedFunction;
use super::plan::{self, FunctionGraph, Provenance};
use super::sites::SiteTable;
use super::target::CounterStorage;
use super::{Mode, probes, relax, remark, sites, sources};

/// In a hosted module each update may trap, so that the host can stop the code at one by
/// write-protecting the counters.
const UPDATE_TRAP_CODE: TrapCode = TrapCode::HEAP_OUT_OF_BOUNDS;

/// One function on its way through the plugin.
#[derive(Default)]
pub struct FunctionState {
    /// The index of its source in the module's plan.
    pub(super) source_index: u32,
    /// How many functions had ended when it began.
    pub(super) epoch: u32,
    /// The data object of its shared counters, or of its identity if it has contexts.
    pub(super) data: Option<DataId>,
    /// Its source, if the tables were derived from its IR.
    pub(super) derived_source: Option<format::SourceFunction>,
    pub(super) plan: Option<FunctionPlan>,
    /// Whether it is left only by returning, as far as the runtime cannot see otherwise.
    pub(super) always_returns: bool,
    pub(super) live: Option<LiveFunction>,
    edited: Option<(Trace, CounterBase)>,
    pub(super) emitted: Option<EmittedFunction>,
}

impl FunctionState {
    pub(super) fn instrument_function(
        &mut self,
        ir: &mut Transform,
        module: &ModuleState,
    ) -> Result<()> {
        let target = match ir.is_patchable {
            true => module.target,
            false => module.target.without_patches(),
        };
        if target.mode == Mode::Paths {
            prepare_for_paths(ir);
        }
        let tables = ir.program.zip(ir.origins.as_deref());
        let (program, origins) = tables.context("the function has no source tables")?;
        let calls = CallAnalysis::new(module, ir.func, origins, ir.function.id, self.epoch);
        self.always_returns = calls.always_returns;
        let provenance = Provenance {
            origins,
            sources: (origins.instances.values())
                .map(|instance| &program.functions[instance.function])
                .collect(),
            calls: &calls,
        };
        let own_source = SourceFunctionId::from_u32(self.source_index);
        let own_rank = module
            .call_graph
            .as_ref()
            .and_then(|graph| graph.get_rank(own_source));
        let function_graph = FunctionGraph::read(ir.func, ir.domtree, &provenance);
        let has_counts = provenance.sources[0].counts.is_some();
        let measured = has_counts.then(|| ir.weights());
        let mut plan = plan::plan_counters(&plan::Input {
            isa: ir.isa,
            func: ir.func,
            cfg: ir.cfg,
            domtree: ir.domtree,
            loops: ir.loops,
            function_graph: &function_graph,
            callers: module.call_graph.as_ref().zip(own_rank),
            measured: measured.as_ref(),
            target,
        });
        ir.remarks
            .emit(|| remark::describe_plan(&provenance.sources[0].name, &function_graph, &plan));
        self.derived_source = sources::convert_derived_function(program, origins);
        let mut function = FunctionPlan {
            instances: sources::convert_instances(origins, self.source_index),
            nodes: Vec::new(),
            counting: plan.counting,
        };
        ir.counters
            .add("instrument", "counter", function.counter_count() as u64);

        let is_private = own_rank.is_some();
        let imports =
            (module.probes.as_ref()).map(|probes| probes.import_routine(ir.func, self.data));
        let base = match target.storage {
            CounterStorage::ThreadLocal(_) | CounterStorage::SingleThreaded => {
                CounterBase::Relocated
            }
            CounterStorage::ContextRecords(architecture) => {
                let imports = imports.expect("contexts have probes");
                let context =
                    InContext::new(ir.func, architecture, &function_graph, is_private, imports);
                CounterBase::Context(context)
            }
            CounterStorage::SharedData(_) => {
                let data = self.data.expect("declared when the function began");
                CounterBase::Symbol(probes::data_symbol(ir.func, data))
            }
            CounterStorage::ThreadRegion | CounterStorage::SharedInProcess(_) => {
                let host = module.host.as_ref();
                let counts_activations =
                    host.is_some_and(|host| host.counts_activations[ir.function.id]);
                let live = LiveFunction::new(function.counter_count(), counts_activations)?;
                let live = self.live.insert(live);
                live.add_activation_steps(&function_graph, &mut plan.actions);
                if target.storage == CounterStorage::ThreadRegion {
                    in_process::add_registration_steps(
                        ir,
                        &function_graph,
                        host,
                        &mut plan.actions,
                    );
                    CounterBase::Relocated
                } else {
                    CounterBase::Absolute(live.get_shared_address()? as i64)
                }
            }
        };
        let access = CounterAccess {
            storage: target.storage,
            base,
            update_flags: MemFlagsData::trusted()
                .with_trap_code(module.host.as_ref().map(|_| UPDATE_TRAP_CODE)),
        };
        let attribution = imports
            .filter(|_| target.mode == Mode::Events)
            .map(|imports| Charging::new(&function.instances, is_private, imports));
        let needs_tags = target.maps_frames || target.storage.uses_segment_prefix();
        let origins = ir.origins.as_deref_mut().filter(|_| needs_tags);
        let block_count = ir.func.dfg.num_blocks();
        edit::widen_variables(ir.func, &function_graph, &mut plan.actions);
        let trace = edit::apply_actions(
            ir.func,
            origins,
            &function_graph,
            &plan.actions,
            access,
            attribution,
        );
        ir.kept = Kept::TIDINESS;
        let has_new_blocks =
            ir.func.dfg.num_blocks() > block_count || target.mode == Mode::Contexts;
        ir.kept.set(Kept::FLOW_GRAPH, !has_new_blocks);
        self.edited = Some((trace, base));
        function.nodes = function_graph.nodes;
        self.plan = Some(function);
        Ok(())
    }

    pub(super) fn patch_code(&mut self, patch: &mut Patch, module: &ModuleState) -> Result<()> {
        let (trace, base) = self.edited.take().expect("the function was instrumented");
        let fixups = relax::relax_placeholders(patch.code, &trace, module.target.storage)?;
        if let Some(live) = &mut self.live {
            relax::resolve_in_region(patch.code, &fixups, live.get_region_offset());
            if let (Some(_), Some(origins), Some(plan)) = (&module.host, patch.origins, &self.plan)
            {
                // Cranelift takes the operand of a placeholder for a stack slot, which cannot trap.
                let updates = (patch.code.buffer.get_srclocs_sorted().iter()).filter(|range| {
                    let tag = trace.tag(range.loc).and_then(|(_, tag)| tag.placeholder);
                    tag.is_some_and(|found| found.kind == PlaceholderKind::Update)
                });
                patch.added_traps.extend(updates.map(|range| MachTrap {
                    offset: range.start,
                    code: UPDATE_TRAP_CODE,
                }));
                live.map_stops(patch.code, patch.added_traps, &trace, origins, plan);
            }
            return Ok(());
        }
        let mut sites = match module.target.maps_frames {
            true => sites::build_site_table(patch.isa, patch.code, &trace),
            false => SiteTable::default(),
        };
        if let CounterBase::Context(context) = base {
            sites = probes::hold_record(&sites, patch.code, context.slot)?;
        }
        self.emitted = Some(EmittedFunction {
            id: patch.function.id,
            code_bytes: patch.code.code_info().total_size,
            data: self.data,
            fixups,
            sites,
        });
        Ok(())
    }
}

/// A frame holds its path wherever it is, and Cranelift does not say where values are in a cold
/// block. So none stays cold, and a trap, which makes its block cold, gets a block of its own.
fn prepare_for_paths(ir: &mut Transform<'_>) {
    let blocks: Vec<_> = ir.func.layout.blocks().collect();
    for block in blocks {
        let last = ir
            .func
            .layout
            .last_inst(block)
            .expect("a block has a terminator");
        if ir.func.dfg.insts[last].opcode() == Opcode::Trap
            && ir.func.layout.first_inst(block) != Some(last)
        {
            let trap_block = ir.func.dfg.make_block();
            let srcloc = ir.func.srcloc(last);
            ir.func.layout.split_block(trap_block, last);
            let mut cursor = FuncCursor::new(ir.func)
                .with_srcloc(srcloc)
                .at_bottom(block);
            cursor.ins().jump(trap_block, &[]);
        }
    }
    if ir
        .func
        .layout
        .blocks()
        .any(|block| ir.func.layout.is_cold(block))
    {
        clear_cold_marks(ir.func);
    }
    ir.cfg.compute(ir.func);
    ir.domtree.compute(ir.func, ir.cfg);
    ir.loops.compute(ir.func, ir.cfg, ir.domtree);
}

/// A layout has no way to take a cold mark back, so it is laid out afresh.
fn clear_cold_marks(func: &mut cranelift_codegen::ir::Function) {
    let old = std::mem::replace(&mut func.layout, cranelift_codegen::ir::Layout::new());
    for block in old.blocks() {
        func.layout.append_block(block);
        old.block_insts(block)
            .for_each(|inst| func.layout.append_inst(inst, block));
    }
}
