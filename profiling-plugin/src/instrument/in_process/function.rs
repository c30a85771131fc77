//! What one function needs, beside its plan, to be counted in this process.

use anyhow::{Context, Result};
use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::{CompiledCode, MachTrap};
use toycc_hooks::source::Origins;
use toycc_hooks::{AbandonedFrame, StopCause, Transform};
use toyprof_format::{EdgeId, FunctionPlan};

use super::regions::{self, COUNTER_BYTES, Region};
use super::stops::{Stop, StopTable};
use crate::instrument::edit::trace::Trace;
use crate::instrument::module::HostFacts;
use crate::instrument::plan::FunctionGraph;
use crate::instrument::plan::actions::{Actions, Step};

/// A function's counters. Those of its plan come first. If it counts its activations, one for its
/// entries and one for its returns follow.
pub struct LiveFunction {
    /// An index into each region.
    first_counter: usize,
    plan_counter_count: u32,
    counts_activations: bool,
    stops: StopTable,
}

impl LiveFunction {
    pub fn new(plan_counter_count: usize, counts_activations: bool) -> Result<Self> {
        let counter_count = plan_counter_count + 2 * usize::from(counts_activations);
        Ok(Self {
            first_counter: regions::allocate_counters(counter_count)?,
            plan_counter_count: plan_counter_count as u32,
            counts_activations,
            stops: StopTable::default(),
        })
    }

    pub fn counts_activations(&self) -> bool {
        self.counts_activations
    }

    fn get_entry_counter(&self) -> u32 {
        self.plan_counter_count
    }

    fn get_return_counter(&self) -> u32 {
        self.plan_counter_count + 1
    }

    /// The offset of its first counter in each region, in bytes.
    pub fn get_region_offset(&self) -> u32 {
        (self.first_counter * COUNTER_BYTES) as u32
    }

    /// The address of its first counter in the region that all threads share.
    pub fn get_shared_address(&self) -> Result<usize> {
        let region = regions::get_shared_region().context("cannot map the counters")?;
        Ok(region.get_address() + self.get_region_offset() as usize)
    }

    /// Adds the steps that count its entries and returns, if it counts those.
    pub fn add_activation_steps(&self, function_graph: &FunctionGraph, actions: &mut Actions) {
        if !self.counts_activations {
            return;
        }
        actions.prepend_step(EdgeId::ENTRY, Step::Count(self.get_entry_counter()));
        for &node in &function_graph.returning_nodes {
            actions
                .before_end
                .insert(node, Step::Count(self.get_return_counter()));
        }
    }

    /// Records where in `code` a frame can stop.
    pub fn map_stops(
        &mut self,
        code: &CompiledCode,
        added_traps: &[MachTrap],
        trace: &Trace,
        origins: &Origins,
        plan: &FunctionPlan,
    ) {
        self.stops = StopTable::new(code, added_traps, trace, origins, plan);
    }

    /// Where `frame` stopped; `None` if that is ambiguous.
    pub fn find_stop(&self, frame: &AbandonedFrame) -> Option<Stop> {
        match frame.cause {
            StopCause::Trap(TrapCode::STACK_OVERFLOW) => Some(Stop::IN_PROLOGUE),
            StopCause::WriteFault(address) => {
                let counter = regions::list_regions().iter().find_map(|region| {
                    let offset = address.checked_sub(region.get_address())?;
                    let counter = (offset / COUNTER_BYTES).checked_sub(self.first_counter)?;
                    (counter <= self.get_return_counter() as usize).then_some(counter as u32)
                })?;
                match counter == self.get_entry_counter() {
                    true => Some(Stop::IN_PROLOGUE),
                    false => self.stops.find_update(counter),
                }
            }
            _ => self.stops.find_instruction(frame),
        }
    }

    /// Appends the counters of its plan to `counters`.
    pub fn append_counters(&self, regions: &[Region], counters: &mut Vec<u64>) {
        counters
            .extend((0..self.plan_counter_count).map(|index| self.read_counter(regions, index)));
    }

    pub fn read_entries(&self, regions: &[Region]) -> u64 {
        self.read_counter(regions, self.get_entry_counter())
    }

    pub fn read_returns(&self, regions: &[Region]) -> u64 {
        self.read_counter(regions, self.get_return_counter())
    }

    fn read_counter(&self, regions: &[Region], index: u32) -> u64 {
        let index = self.first_counter + index as usize;
        let values = regions.iter().map(|region| region.read_counter(index));
        values.fold(0, u64::wrapping_add)
    }
}

/// Adds a registration of the thread wherever a thread that has not run counted code may arrive:
/// at the function's entry, and after a call that may switch threads. Without a `host`, any
/// function may be entered.
pub fn add_registration_steps(
    ir: &Transform,
    function_graph: &FunctionGraph,
    host: Option<&HostFacts>,
    actions: &mut Actions,
) {
    if host.is_none_or(|host| host.is_entry_point[ir.function.id]) {
        actions.prepend_step(EdgeId::ENTRY, Step::RegisterThread);
    }
    let Some(host) = host else {
        return;
    };
    for (index, node) in function_graph.nodes.iter().enumerate() {
        if node.calls
            && host
                .calls
                .may_switch_threads(ir.func, function_graph.segments[index].last)
        {
            for edge in function_graph.graph.flow_edges(index) {
                actions.prepend_step(edge, Step::RegisterThread);
            }
        }
    }
}
