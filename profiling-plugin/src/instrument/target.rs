//! The one description of where a module's counters are, and of what its host can do.
//!
//! The planner takes its costs from it, the editor its instructions, and the object writer its
//! layout.

use anyhow::{Result, bail, ensure};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::RegallocAlgorithm;
use toycc_hooks::ModuleKind;
use toyprof_runtime::Architecture;

use super::in_process::thread_entry;
use super::{Mode, link};

/// How threads update counters that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Single,
    Atomic,
}

/// Where a module's counters are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterStorage {
    /// In a thread-local array of the executable.
    ThreadLocal(Architecture),
    /// On aarch64, in one array, since the program has one thread. That saves reading the thread
    /// pointer. On x86-64 a thread-local counter is as cheap.
    SingleThreaded,
    /// In the record of each frame's calling context, which the runtime allocates.
    ContextRecords(Architecture),
    /// In a data object for each function.
    SharedData(Sharing),
    /// In a region of this process for each thread, which the x86-64 segment `gs` points to.
    ThreadRegion,
    /// In the region of this process that all threads share.
    SharedInProcess(Sharing),
}

impl CounterStorage {
    /// Whether the counters belong to an object file, and not to this process.
    pub fn is_in_object(self) -> bool {
        !matches!(self, Self::ThreadRegion | Self::SharedInProcess(_))
    }

    /// Whether an update is a placeholder for one x86-64 instruction with a segment prefix.
    pub fn uses_segment_prefix(self) -> bool {
        matches!(
            self,
            Self::ThreadLocal(Architecture::X86_64) | Self::ThreadRegion
        )
    }
}

/// How a module is counted.
#[derive(Clone, Copy, Debug)]
pub struct CountingTarget {
    pub mode: Mode,
    pub storage: CounterStorage,
    /// Whether the runtime can map a stopped frame to its point in the flow graph. If not, every
    /// call and every instruction that may trap needs a fake edge.
    pub maps_frames: bool,
    /// Whether the runtime can also read a value out of a stopped frame, so that a count may stay
    /// in a register.
    pub reads_frame_values: bool,
}

/// What decides a [`CountingTarget`].
pub struct TargetRequest<'a> {
    pub mode: Mode,
    /// The value of `-fprofile-update`.
    pub sharing: Option<Sharing>,
    pub kind: ModuleKind,
    pub isa: &'a dyn TargetIsa,
    pub is_single_threaded: bool,
}

impl CountingTarget {
    pub fn select(request: &TargetRequest) -> Result<Self> {
        let mode = request.mode;
        let storage = select_storage(request)?;
        let walks_frames =
            storage.is_in_object() && !matches!(storage, CounterStorage::SharedData(_));
        let host_reports_frames = matches!(request.kind, ModuleKind::Hosted { .. });
        // Only the backtracking allocator says where values are.
        let locates_values =
            request.isa.flags().regalloc_algorithm() == RegallocAlgorithm::Backtracking;
        if matches!(mode, Mode::Paths | Mode::Contexts | Mode::Events) {
            ensure!(
                walks_frames,
                "paths, contexts and events need an object file with unwind information, and cannot go with -fprofile-update"
            );
        }
        ensure!(
            mode != Mode::Paths || locates_values,
            "-fprofile=paths needs the backtracking allocator"
        );
        Ok(Self {
            mode,
            storage,
            maps_frames: walks_frames || host_reports_frames,
            // Event probes are calls that the plan does not know of, so no loop is free of calls.
            reads_frame_values: walks_frames && locates_values && mode != Mode::Events,
        })
    }

    /// The target for a function whose code cannot be patched.
    pub fn without_patches(mut self) -> Self {
        if self.storage == CounterStorage::ThreadRegion {
            self.storage = CounterStorage::SharedInProcess(Sharing::Atomic);
        }
        self
    }

    /// Whether one instruction adds to a counter, with no register for its address.
    pub fn has_single_instruction_update(&self) -> bool {
        matches!(
            self.storage,
            CounterStorage::ThreadLocal(Architecture::X86_64)
                | CounterStorage::ContextRecords(Architecture::X86_64)
                | CounterStorage::ThreadRegion
        )
    }

    /// The instructions that it takes to add to a counter.
    pub fn get_update_cost(&self) -> f64 {
        match self.storage {
            _ if self.has_single_instruction_update() => 1.0,
            CounterStorage::SharedData(_) | CounterStorage::SharedInProcess(_) => 2.0,
            CounterStorage::ContextRecords(_) => LOAD_ADD_STORE_COST,
            CounterStorage::SingleThreaded => LOAD_ADD_STORE_COST + 1.0,
            CounterStorage::ThreadLocal(_) | CounterStorage::ThreadRegion => {
                LOAD_ADD_STORE_COST + 2.0
            }
        }
    }

    /// The instructions that it takes once the counters' address is in a register, if that is fewer.
    pub fn get_based_update_cost(&self) -> Option<f64> {
        let computes_address = matches!(
            self.storage,
            CounterStorage::ThreadLocal(Architecture::Aarch64) | CounterStorage::SingleThreaded
        );
        (computes_address && self.mode != Mode::Events).then_some(LOAD_ADD_STORE_COST)
    }

    /// How many integer registers the mode needs for itself.
    pub fn get_reserved_register_count(&self) -> u32 {
        u32::from(matches!(self.storage, CounterStorage::ContextRecords(_)))
    }
}

/// An update on aarch64, given the address.
const LOAD_ADD_STORE_COST: f64 = 3.0;

fn select_storage(request: &TargetRequest) -> Result<CounterStorage> {
    match request.kind {
        ModuleKind::Object => {}
        ModuleKind::Jit
        | ModuleKind::Hosted {
            runs_in_process: true,
        } => {
            return Ok(match request.sharing {
                Some(sharing) => CounterStorage::SharedInProcess(sharing),
                None if thread_entry::get_slots().is_some() => CounterStorage::ThreadRegion,
                None => CounterStorage::SharedInProcess(Sharing::Atomic),
            });
        }
        ModuleKind::Hosted {
            runs_in_process: false,
        } => bail!(
            "-fprofile keeps its counters in this process, so the code cannot be saved; use `-run`"
        ),
        ModuleKind::Detached => {
            bail!("-fprofile needs a module to keep its counters in; wrap one in `HookedModule`")
        }
        ModuleKind::Unknown => bail!(
            "-fprofile cannot tell whether a `dyn Module` writes an object or is a JIT; \
             wrap a type that implements `ModuleBackend`"
        ),
    }
    let architecture = link::get_architecture(request.isa.triple())?;
    Ok(match request.sharing {
        Some(sharing) => CounterStorage::SharedData(sharing),
        None if !request.isa.flags().unwind_info() => CounterStorage::SharedData(Sharing::Atomic),
        None if request.mode == Mode::Contexts => CounterStorage::ContextRecords(architecture),
        None if architecture == Architecture::Aarch64 && request.is_single_threaded => {
            CounterStorage::SingleThreaded
        }
        None => CounterStorage::ThreadLocal(architecture),
    })
}
