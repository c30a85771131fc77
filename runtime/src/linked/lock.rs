//! A lock that is safe in a signal handler, and a way to run code that may not finish.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{kernel, machine, threads};

/// A value that one thread uses at a time. Signals wait meanwhile, so no handler can find its own
/// thread holding the lock.
pub struct Lock<T> {
    /// 0 when free, 1 when held, 2 when a thread may be waiting too.
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: `with` gives the value to one thread at a time.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            state: AtomicU32::new(0),
            value: UnsafeCell::new(value),
        }
    }

    /// Runs `work` with only the signals in `mask` blocked.
    pub fn with<R>(&self, mask: u64, work: impl FnOnce(&mut T) -> R) -> R {
        let mask = kernel::set_mask(mask);
        if self.state.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
            while self.state.swap(2, Acquire) != 0 {
                kernel::wait_futex(&self.state, 2, None);
            }
        }
        // SAFETY: the lock is held.
        let result = work(unsafe { &mut *self.value.get() });
        if self.state.swap(0, Release) == 2 {
            kernel::wake_futex(&self.state, 1);
        }
        kernel::set_mask(mask);
        result
    }

    /// Frees the lock in the child of a `fork`, where its holder does not exist.
    ///
    /// # Safety
    /// The calling thread must be the only one, and not be inside [`Self::with`].
    pub unsafe fn reset(&self) {
        self.state.store(0, Relaxed);
    }
}

/// Room for the runtime's own frames: a program's signal stack may be tiny, or nearly full.
#[repr(align(16))]
pub struct Stack([u8; 1 << 16]);

impl Stack {
    pub const fn new() -> Self {
        Self([0; 1 << 16])
    }
}

/// Runs `work`, on `stack` if there is one. Returns none if [`abandon_attempt`] cut it short, in which
/// case nothing that it owned has been dropped.
pub fn try_run<R>(stack: Option<&mut Stack>, work: impl FnOnce() -> R) -> Option<R> {
    extern "C" fn run_work(work: *mut c_void) {
        // SAFETY: the pointer is to `work` below, which outlives the call.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }

    let (mut work, mut result) = (Some(work), None);
    let mut work: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    let top = stack.map_or(ptr::null_mut(), |stack| stack.0.as_mut_ptr_range().end);
    let mark = &threads::get_current_thread().escape;
    let outer = mark.get();
    // SAFETY: the stack is borrowed exclusively, and the mark is valid until the call returns.
    let finished =
        unsafe { machine::toyprof_call_on((&raw mut work).cast(), run_work, top, mark.as_ptr()) };
    mark.set(outer);
    result.filter(|_| finished)
}

/// Ends the calling thread's innermost [`try_run`]. Returns if there is none.
pub fn abandon_attempt() {
    let mark = threads::get_current_thread().escape.get();
    if mark != 0 {
        // SAFETY: the attempt that set the mark is still running on this thread.
        unsafe { machine::toyprof_escape(mark) }
    }
}
