//! The state of the module that is being instrumented: its plan so far, and what is known about
//! the calls between its functions.

use std::sync::Arc;

use anyhow::Result;
use cranelift_entity::SecondaryMap;
use cranelift_module::{DataDescription, FuncId, Linkage};
use toycc_hooks::source::{Reach, SourceFunctionId};
use toycc_hooks::{FunctionEnd, FunctionStart, HostCalls, HostDescription, ModuleStart, Outcome};

use super::call_graph::CallGraph;
use super::function::FunctionState;
use super::object::EmittedFunction;
use super::probes::Probes;
use super::sources::PlanBuilder;
use super::target::{CounterStorage, CountingTarget, Sharing, TargetRequest};
use super::{Mode, libc};

/// What is kept of a [`HostDescription`].
pub struct HostFacts {
    pub calls: Arc<dyn HostCalls>,
    pub has_exceptions: bool,
    pub is_entry_point: SecondaryMap<FuncId, bool>,
    /// The entry points that count their entries and returns, by which a frame that is live or was
    /// never reported is detected.
    pub counts_activations: SecondaryMap<FuncId, bool>,
}

impl HostFacts {
    fn new(host: &HostDescription) -> Self {
        let mut is_entry_point = SecondaryMap::new();
        let mut counts_activations = SecondaryMap::new();
        for (id, function) in host.functions.iter() {
            is_entry_point[id] = function.is_entry_point;
            counts_activations[id] = function.is_entry_point
                && !(host.has_exceptions && function.reach == Reach::Anywhere);
        }
        // An exception that the module catches may unwind a frame that the module called.
        for function in host.functions.values().filter(|_| host.has_exceptions) {
            for &callee in &function.callees {
                counts_activations[callee] = false;
            }
        }
        Self {
            calls: host.calls.clone(),
            has_exceptions: host.has_exceptions,
            is_entry_point,
            counts_activations,
        }
    }
}

/// The module being instrumented.
pub struct ModuleState {
    pub target: CountingTarget,
    pub host: Option<HostFacts>,
    /// Only a front end's own tables, or a host, describe the whole module in advance.
    pub call_graph: Option<CallGraph>,
    pub probes: Option<Probes>,
    pub plan: PlanBuilder,
    /// In the order of the plan's functions.
    pub emitted: Vec<EmittedFunction>,
    /// The source function of each function that was described in advance.
    pub described_sources: SecondaryMap<FuncId, Option<SourceFunctionId>>,
    /// For a function that is known to leave only by returning, the value of `epoch` since when.
    always_returns_since: SecondaryMap<FuncId, Option<u32>>,
    /// How many functions have ended. A function uses only what was known when it began, so that
    /// the output does not depend on the thread count.
    epoch: u32,
    /// How many of the module's declarations have been looked at.
    examined_declaration_count: usize,
}

impl ModuleState {
    pub fn new(start: &mut ModuleStart, mode: Mode, sharing: Option<Sharing>) -> Result<Self> {
        let description = start.description;
        let mut call_graph = (description.program).map(|program| {
            CallGraph::new(program, start.module.declarations(), description.extent)
        });
        let target = CountingTarget::select(&TargetRequest {
            mode,
            sharing,
            kind: start.kind,
            isa: start.module.isa(),
            is_single_threaded: call_graph.as_ref().is_some_and(CallGraph::has_one_thread),
        })?;
        let mut described_sources = SecondaryMap::new();
        for (source, &id) in description.functions.iter() {
            if let Some(id) = id {
                described_sources[id] = Some(source);
            }
        }
        if let Some(host) = start.host {
            let defined = host
                .functions
                .iter()
                .filter(|(_, function)| !function.is_imported);
            for (index, (id, _)) in (0..).zip(defined) {
                described_sources[id] = Some(SourceFunctionId::from_u32(index));
            }
            call_graph = Some(CallGraph::for_host(host, &described_sources));
        }
        Ok(Self {
            target,
            host: start.host.map(HostFacts::new),
            call_graph: call_graph.filter(|_| target.maps_frames),
            probes: Probes::declare(mode, start.module)?,
            plan: PlanBuilder::new(description.program),
            emitted: Vec::new(),
            described_sources,
            always_returns_since: SecondaryMap::new(),
            epoch: 0,
            examined_declaration_count: 0,
        })
    }

    pub fn begin_function(&mut self, start: &mut FunctionStart) -> Result<FunctionState> {
        let declarations = start.module.declarations().get_functions();
        for (id, declaration) in declarations.skip(self.examined_declaration_count) {
            self.examined_declaration_count += 1;
            let is_libc_leaf = declaration
                .name
                .as_deref()
                .is_some_and(libc::always_returns);
            if declaration.linkage == Linkage::Import && is_libc_leaf {
                self.always_returns_since[id] = Some(self.epoch);
            }
        }
        let mut function = FunctionState::default();
        function.epoch = self.epoch;
        function.source_index = match start.function.source {
            Some(source) => source.as_u32(),
            None => self.plan.reserve_source(),
        };
        if let CounterStorage::SharedData(_) | CounterStorage::ContextRecords(_) =
            self.target.storage
        {
            function.data = Some(start.module.declare_anonymous_data(true, false)?);
        }
        Ok(function)
    }

    /// Whether a call to `callee`, from a function that began at `epoch`, always returns.
    pub fn always_returns(&self, callee: FuncId, epoch: u32) -> bool {
        self.always_returns_since[callee].is_some_and(|since| since <= epoch)
    }

    /// Adds `function` to the plan. Returns whether it has one.
    pub fn end_function(
        &mut self,
        function: &mut FunctionState,
        end: &mut FunctionEnd,
    ) -> Result<bool> {
        let id = end.function.id;
        let plan = function.plan.take();
        let plan = plan.filter(|_| end.outcome == Outcome::Succeeded);
        if let Some(data) = function.data {
            let mut contents = DataDescription::new();
            contents.set_align(8);
            match (&mut self.probes, &plan) {
                (Some(probes), Some(plan)) => {
                    probes.describe_function(end.module, id, plan, &mut contents)
                }
                _ => contents
                    .define_zeroinit(8 * plan.as_ref().map_or(1, |plan| plan.counter_count())),
            }
            end.module.define_data(data, &contents)?;
        }
        self.epoch += 1;
        let Some(plan) = plan else {
            self.plan
                .name_source(function.source_index, &end.function.name);
            return Ok(false);
        };
        if self.host.is_none() {
            let linkage = end.module.declarations().get_function_decl(id).linkage;
            let always_returns = function.always_returns;
            self.always_returns_since[id] =
                (always_returns && linkage != Linkage::Preemptible).then_some(self.epoch);
        }
        if let Some((source, program)) = function.derived_source.take().zip(end.program) {
            self.plan
                .set_derived_source(function.source_index, source, program);
        }
        self.plan.add_function(plan);
        self.emitted.extend(function.emitted.take());
        Ok(true)
    }
}
