//! A global allocator that counts bytes, for the memory columns of the timing tree.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

/// Wraps an allocator so that [`Needs::MEMORY`](crate::Needs::MEMORY) can be met. Until a plugin
/// needs that, it costs one test for each allocation.
///
/// ```
/// #[global_allocator]
/// static HEAP: toycc_hooks::CountingAllocator = toycc_hooks::CountingAllocator(std::alloc::System);
/// ```
pub struct CountingAllocator<A = System>(pub A);

// SAFETY: every request goes to the inner allocator unchanged, and counting never allocates.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_resize(0, layout.size());
        // SAFETY: the caller's promises are the ones that the inner allocator asks for.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record_resize(0, layout.size());
        // SAFETY: as in `alloc`.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        record_resize(layout.size(), 0);
        // SAFETY: as in `alloc`.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record_resize(layout.size(), new_size);
        // SAFETY: as in `alloc`.
        unsafe { self.0.realloc(block, layout, new_size) }
    }
}

static COUNTING: AtomicBool = AtomicBool::new(false);
static PROCESS: Meter = Meter::new();
static HIGHEST_BYTES: AtomicI64 = AtomicI64::new(0);

thread_local! {
    static THREAD: Meter = const { Meter::new() };
}

pub(crate) fn start_counting() {
    COUNTING.store(true, Relaxed);
}

#[inline]
fn record_resize(old_bytes: usize, new_bytes: usize) {
    if COUNTING.load(Relaxed) {
        count_allocation(new_bytes as i64 - old_bytes as i64);
    }
}

#[cold]
fn count_allocation(growth: i64) {
    THREAD.with(|meter| meter.add_unshared(growth));
    raise_peak(&HIGHEST_BYTES, PROCESS.add(growth));
}

/// A new peak is rare, and a plain load is far cheaper than a locked update.
fn raise_peak(peak: &AtomicI64, live: i64) {
    if live > peak.load(Relaxed) {
        peak.fetch_max(live, Relaxed);
    }
}

struct Meter {
    allocated: AtomicU64,
    /// Signed, since blocks are freed that another thread allocated, or that nobody counted.
    live: AtomicI64,
    /// The most that `live` has been since the innermost open reading began.
    peak: AtomicI64,
}

impl Meter {
    const fn new() -> Self {
        Self {
            allocated: AtomicU64::new(0),
            live: AtomicI64::new(0),
            peak: AtomicI64::new(0),
        }
    }

    fn add(&self, growth: i64) -> i64 {
        let live = self.live.fetch_add(growth, Relaxed) + growth;
        if growth > 0 {
            self.allocated.fetch_add(growth as u64, Relaxed);
            raise_peak(&self.peak, live);
        }
        live
    }

    /// The same without locked instructions, for a meter that only this thread touches.
    fn add_unshared(&self, growth: i64) {
        let live = self.live.load(Relaxed) + growth;
        self.live.store(live, Relaxed);
        if growth > 0 {
            let allocated = self.allocated.load(Relaxed) + growth as u64;
            self.allocated.store(allocated, Relaxed);
            raise_peak(&self.peak, live);
        }
    }
}

/// Whose allocations a reading covers.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Process,
    Thread,
}

impl Scope {
    fn with<T>(self, read: impl FnOnce(&Meter) -> T) -> T {
        match self {
            Self::Process => read(&PROCESS),
            Self::Thread => THREAD.with(read),
        }
    }
}

/// The heap at the start of a span. The readings of one scope must nest.
pub(crate) struct HeapSnapshot {
    scope: Scope,
    allocated: u64,
    live: i64,
    outer_peak: i64,
}

impl HeapSnapshot {
    pub fn begin(scope: Scope) -> Option<Self> {
        COUNTING.load(Relaxed).then(|| {
            scope.with(|meter| {
                let (allocated, live) = (meter.allocated.load(Relaxed), meter.live.load(Relaxed));
                Self {
                    scope,
                    allocated,
                    live,
                    outer_peak: meter.peak.swap(live, Relaxed),
                }
            })
        })
    }

    pub fn end(self, cost: &mut crate::Cost) {
        self.scope.with(|meter| {
            let peak = meter.peak.fetch_max(self.outer_peak, Relaxed);
            cost.allocated_bytes = meter.allocated.load(Relaxed) - self.allocated;
            cost.peak_bytes = (peak - self.live).max(0) as u64;
            cost.process_peak_bytes = HIGHEST_BYTES.load(Relaxed) as u64;
        });
    }
}
