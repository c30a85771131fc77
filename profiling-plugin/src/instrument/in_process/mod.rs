//! The counters of code that runs in the compiler's own process, as a JIT's or Wasmtime's does.
//!
//! `regions` holds the counters, and `thread_entry` gives each thread a region of its own.
//! `function` is what one function needs beside its plan, and `stops` maps its abandoned frames.

mod function;
mod regions;
mod stops;
pub mod thread_entry;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow};
use cranelift_module::FuncId;
use rustc_hash::FxHashMap;
use toycc_hooks::{AbandonedFrame, HostedModuleId};
use toyprof_data::profile::Profile;
use toyprof_format::solve::{Selection, select_functions};
use toyprof_format::{Counts, Event, ModulePlan, compute_checksum};
use toyprof_runtime::baseline::CounterBaseline;
use toyprof_runtime::store::{self, Build, Errno, Notice};

use super::sources::PlanBuilder;
pub use function::{LiveFunction, add_registration_steps};

/// Reads, zeroes and writes the counts of functions that run in this process. A clone refers to the same
/// counts, and may be used from a callback while those functions are running.
///
/// ```
/// use toycc_profiling::Instrumenter;
///
/// let hooks = toycc_profiling::hooks().with_flags(["-fprofile"])?;
/// let counts = hooks.plugin::<Instrumenter>().expect("it is one of them").live_counts();
/// // Compile through `HookedModule::new(jit_module, hooks)` and run the code, then:
/// assert_eq!(counts.read(Some("fib")).map(|fib| fib.calls()), None);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Default)]
pub struct LiveCounts(Arc<Mutex<Process>>);

#[derive(Default)]
struct Process {
    plans: Vec<ModulePlan>,
    /// In the order of the plans and their functions.
    functions: Vec<RegisteredFunction>,
    /// The host's id of the last module, if it is hosted.
    current_host: Option<HostedModuleId>,
    /// Indices into `functions`.
    hosted_functions: FxHashMap<(HostedModuleId, FuncId), usize>,
    /// The number of points of the last module so far.
    point_count: u32,
    counter_count: usize,
    baseline: CounterBaseline,
}

struct RegisteredFunction {
    live: LiveFunction,
    /// An index into the plans.
    module: usize,
    /// The index of its source in its module's plan.
    source: u32,
    /// The number of its first point in its module.
    first_point: u32,
    /// How many of its activations a trap has ended.
    abandoned_activation_count: u64,
}

impl Process {
    fn unwritten(&self) -> Counts {
        let regions = regions::list_regions();
        let counted = || (self.functions.iter()).filter(|found| found.live.counts_activations());
        // With the returns read first and the entries last, equal numbers show that no activation
        // overlapped the reading of the counters.
        let returns: Vec<_> = counted()
            .map(|found| found.live.read_returns(&regions))
            .collect();
        let mut counts = Counts::default();
        for function in &self.functions {
            function
                .live
                .append_counters(&regions, &mut counts.counters);
        }
        let regions = regions::list_regions();
        for (function, return_count) in counted().zip(returns) {
            let ended_count = return_count + function.abandoned_activation_count;
            if function.live.read_entries(&regions) != ended_count {
                counts.add_event(function.module, Event::LostFrames, 1);
            }
        }
        self.baseline.compute_unwritten(counts)
    }

    fn record_abandoned_frame(&mut self, frame: &AbandonedFrame) {
        let Some(&index) = self.hosted_functions.get(&(frame.module, frame.function)) else {
            return;
        };
        let function = &mut self.functions[index];
        let base = self.baseline.get_base_mut(self.counter_count);
        let Some(stop) = function.live.find_stop(frame) else {
            let point = function.first_point;
            function.abandoned_activation_count += 1;
            return base.add_event(function.module, Event::Unreadable { point }, 1);
        };
        function.abandoned_activation_count += u64::from(stop.has_entered);
        let point = function.first_point + stop.point.0;
        base.add_event(function.module, Event::Unfinished { point, path: 0 }, 1);
        let source = &self.plans[function.module].sources[function.source as usize];
        let statement_count = source.nodes[stop.source_node as usize].statements.len();
        if (stop.begun_statement_count as usize) < statement_count {
            let skipped = Event::Skipped {
                source: function.source,
                node: stop.source_node,
                statement: stop.begun_statement_count,
            };
            base.add_event(function.module, skipped, 1);
        }
    }

    fn encoded_plans(&self) -> (u64, Vec<u8>) {
        let plans: Vec<u8> = self.plans.iter().flat_map(ModulePlan::encode).collect();
        (compute_checksum(0, &plans), plans)
    }
}

impl LiveCounts {
    fn lock(&self) -> MutexGuard<'_, Process> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin_module(&self, host: Option<HostedModuleId>) {
        let mut process = self.lock();
        process.plans.push(ModulePlan::default());
        process.current_host = host;
        process.point_count = 0;
    }

    /// Whether any code has been compiled with counters in this process.
    pub fn has_modules(&self) -> bool {
        !self.lock().plans.is_empty()
    }

    /// Takes the function `id`, which was last added to `builder`.
    pub(super) fn add_function(&self, builder: &mut PlanBuilder, id: FuncId, live: LiveFunction) {
        let process = &mut *self.lock();
        let module = process.plans.len() - 1;
        builder.flush_into(&mut process.plans[module]);
        let plan = process.plans[module]
            .functions
            .last()
            .expect("one was just added");
        if let Some(host) = process.current_host {
            process
                .hosted_functions
                .insert((host, id), process.functions.len());
        }
        process.functions.push(RegisteredFunction {
            live,
            module,
            source: plan.instances[0].source,
            first_point: process.point_count,
            abandoned_activation_count: 0,
        });
        process.point_count += plan.point_count() as u32;
        process.counter_count += plan.counter_count();
    }

    pub(super) fn record_abandoned_frames(&self, frames: &[AbandonedFrame]) {
        let mut process = self.lock();
        frames
            .iter()
            .for_each(|frame| process.record_abandoned_frame(frame));
    }

    /// Makes every counter of this process read-only for good, so that running code faults at its
    /// next update. A host that is about to exit can turn that fault into a trap, and report it as
    /// `StopCause::WriteFault`.
    pub fn write_protect(&self) -> Result<()> {
        regions::write_protect_regions().context("cannot write-protect the counters")
    }

    /// Whether `address` is that of a counter that [`write_protect`](Self::write_protect) has made
    /// read-only. A signal handler may call it.
    pub fn is_protected_address(address: usize) -> bool {
        regions::is_protected_address(address)
    }

    /// The counts of the functions called `name`, or of all, since they were last zeroed.
    pub fn read(&self, name: Option<&str>) -> Option<Selection> {
        let process = self.lock();
        select_functions(
            &process.plans,
            &process.baseline.since_zeroing(process.unwritten()),
            name.map(str::as_bytes),
        )
    }

    /// Everything since it was last zeroed, as `toyprof` would read it from a file.
    pub fn profile(&self) -> Result<Profile> {
        let process = self.lock();
        Ok(Profile::from_counts(
            process.encoded_plans().0,
            process.plans.clone(),
            &process.baseline.since_zeroing(process.unwritten()),
        )?)
    }

    /// Zeroes every count. What has been dumped stays in its file.
    pub fn reset(&self) {
        let mut process = self.lock();
        let unwritten = process.unwritten();
        process.baseline.reset_all(&unwritten);
    }

    /// Zeroes the counts of the functions called `name`.
    pub fn reset_function(&self, name: &str) -> Result<()> {
        let process = &mut *self.lock();
        let unwritten = process.unwritten();
        process
            .baseline
            .zero_function(&process.plans, &unwritten, name.as_bytes())
            .ok_or_else(|| anyhow!("no function `{name}` has counters"))
    }

    pub(super) fn get_build_id(&self) -> u64 {
        self.lock().encoded_plans().0
    }

    /// Adds what has been counted since the last dump to the profile at `path`. Once more functions
    /// have been compiled the build is another, and the notice says where the earlier profile went.
    pub fn dump(&self, path: impl AsRef<Path>) -> Result<Option<Notice>> {
        let (path, mut process) = (path.as_ref(), self.lock());
        let ((id, plans), unwritten) = (process.encoded_plans(), process.unwritten());
        let stored = store::add(
            path.as_os_str().as_bytes(),
            Build {
                id,
                plans: &[&plans],
            },
            &unwritten,
        );
        let notice = stored
            .map_err(|Errno(error)| std::io::Error::from_raw_os_error(error))
            .with_context(|| path.display().to_string())?;
        process.baseline.record_dump(&unwritten);
        Ok(notice)
    }
}
