//! What an instrumented object tells the runtime about itself. The plugin writes these records and
//! the runtime reads them; they never reach a profile.

/// The section that holds one [`ModuleDescriptor`] for each instrumented object.
pub const SECTION: &str = "toyprof_modules";

/// Defined by the runtime and needed by every descriptor, so that a link without the runtime, or
/// with one that expects other records, fails.
pub const RUNTIME_SYMBOL: &str = "toyprof_runtime_v2";

/// One instrumented object.
#[repr(C)]
pub struct ModuleDescriptor {
    /// The address of [`RUNTIME_SYMBOL`].
    pub runtime: *const u8,
    /// A hash of the object's plan, code and data.
    pub identity: u64,
    /// The plan, as [`toyprof_format::ModulePlan::encode`] gives it.
    pub plan: Table<u8>,
    /// How many counters the plan has.
    pub counter_count: u64,
    /// Gives the calling thread's counters. None if all threads share them.
    pub thread_counters: Option<extern "C" fn() -> *const u64>,
    /// The shared counters, function by function.
    pub shared_counters: Table<Table<u64>>,
    /// 1 if threads that update one counter at once may lose a count.
    pub races: u64,
    /// The sections that hold its functions. Empty if frames cannot be mapped.
    pub code_sections: Table<CodeSection>,
    /// The size of one [`ContextRecord`](crate::probes::ContextRecord) for each of its functions.
    pub context_bytes: u64,
    /// One for each source function, if events are measured.
    pub accumulators: Table<crate::probes::CostAccumulator>,
}

/// A section of instrumented code.
#[repr(C)]
pub struct CodeSection {
    /// What the offsets of `sites` count from.
    pub code: *const u8,
    /// Sorted by offset; the last marks the end of the code.
    pub sites: Table<Site>,
    /// What `sites` index.
    pub pending: Table<PendingValue>,
}

/// An array elsewhere in the object.
#[repr(C)]
pub struct Table<T> {
    /// The first element.
    pub start: *const T,
    /// The number of elements.
    pub len: u64,
}

/// The state of a frame whose program counter is at or after `offset`, up to the next site.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// Where the state begins.
    pub offset: u32,
    /// The frame's place in the module's flow graphs, or [`Site::NOWHERE`].
    pub point: u32,
    /// The first of its [`PendingValue`] values, which end where those of the next site begin.
    pub first_pending: u32,
}

impl Site {
    /// The point of code that has no plan.
    pub const NOWHERE: u32 = u32::MAX;

    /// The record as it stands in an object.
    pub fn encode(self) -> [[u8; 4]; 3] {
        [self.offset, self.point, self.first_pending].map(u32::to_le_bytes)
    }
}

/// A value that a frame holds and the counters do not show yet.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingValue {
    /// Added to the value.
    pub bias: i64,
    /// The counter that it belongs to.
    pub counter: u32,
    /// The DWARF number of a register, or an offset from the frame's CFA.
    pub at: i32,
    /// How to read `at`.
    pub storage: Storage,
    /// What to do with the sum.
    pub purpose: Purpose,
}

impl PendingValue {
    /// The record as it stands in an object.
    pub fn encode(self) -> [[u8; 8]; 3] {
        let place = u64::from(self.counter) | u64::from(self.at as u32) << 32;
        let kinds = self.storage as u64 | (self.purpose as u64) << 32;
        [self.bias as u64, place, kinds].map(u64::to_le_bytes)
    }
}

/// Where a [`PendingValue`] value is.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In a register.
    Register,
    /// In the frame.
    Stack,
    /// Nowhere: the value is 0, so the bias is all.
    Constant,
    /// In the counter itself, which a store is about to replace.
    Counter,
    /// The allocator did not say, so a frame stopped here has inexact counts.
    Unknown,
}

/// What a [`PendingValue`] value means.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The counter is short by this much.
    Add,
    /// The counter is over by this much.
    Subtract,
    /// The number of the path taken so far.
    Path,
    /// The address of the frame's [`ContextRecord`](crate::probes::ContextRecord).
    Context,
}
