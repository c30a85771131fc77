//! Restarts a system call that the runtime's stop signal interrupted, so that the program never
//! sees an `EINTR` of ours.
//!
//! `SA_RESTART` does not cover `poll`, `select`, `epoll_wait` and other calls with a timeout, and by
//! the time that a handler runs the kernel has overwritten one register with the error. That is the
//! call's number on x86-64, and its first argument on aarch64. The requester reads both from
//! `/proc` before it sends the signal.

use alloc::format;
use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use super::interposers::Original;
use super::kernel;
use super::machine::{ARCHITECTURE, Context};
use crate::store::files::File;
use crate::{Architecture, syscall};

/// A thread's state for restarts. It starts out as zeros.
pub struct RestartState {
    /// The number and the first argument of the call that the thread was last seen in, then its
    /// stack pointer and program counter.
    observed_call: [AtomicUsize; 4],
    /// When the call that has [`RESTARTED_TAG`] in its timeout expires, in milliseconds.
    deadline: Cell<u64>,
}

/// The C library's wrappers whose timeout is an `int` of milliseconds, and its argument index.
static TIMED_WRAPPERS: [(Original, usize); 3] = [
    (Original::new(c"poll"), 2),
    (Original::new(c"epoll_wait"), 3),
    (Original::new(c"epoll_pwait"), 3),
];

/// An upper bound on the offset of the system call within one of the [`TIMED_WRAPPERS`].
const MAX_WRAPPER_BYTES: usize = 160;

/// Marks the register of a timeout that was reduced. The kernel reads only its low half.
const RESTARTED_TAG: usize = 0x746f_7970 << 32;

/// Looks the wrappers up, which a signal handler could not.
pub fn resolve_wrappers() {
    for (wrapper, _) in &TIMED_WRAPPERS {
        wrapper.address();
    }
}

impl RestartState {
    /// Records the system call that the thread `thread_id` is blocked in, if any.
    pub fn observe_thread(&self, thread_id: usize) {
        let path = format!("/proc/self/task/{thread_id}/syscall");
        let text = File::open_to_read(path.as_bytes()).and_then(|file| file.read(0, 256));
        let text = text.unwrap_or_default();
        // The number in decimal; then six arguments, the stack pointer and the program counter.
        let mut words = str::from_utf8(&text)
            .unwrap_or_default()
            .split_ascii_whitespace();
        let fields: [usize; 9] = core::array::from_fn(|index| {
            let digits = words.next().unwrap_or_default().trim_start_matches("0x");
            usize::from_str_radix(digits, if index == 0 { 10 } else { 16 }).unwrap_or(0)
        });
        for (slot, index) in self.observed_call.iter().zip([0, 1, 7, 8]) {
            slot.store(fields[index], SeqCst);
        }
    }

    /// Makes `context`, whose system call failed with `EINTR`, make that call again.
    pub fn restart_call(&self, context: Context) {
        // A signal that arrived during the stop would have interrupted the call too.
        let is_signal_due =
            kernel::pending_signals() & kernel::QUIET & !context.blocked_signals() != 0;
        let [number, first_argument, stack_pointer, program_counter] = self
            .observed_call
            .each_ref()
            .map(|slot| slot.swap(0, SeqCst));
        let is_observed = (stack_pointer, program_counter)
            == (context.stack_pointer(), context.program_counter());
        let overwritten = match ARCHITECTURE {
            // Linux releases the descriptor even if `close` is interrupted.
            Architecture::X86_64 => (context.decode_call_number())
                .or(is_observed.then_some(number))
                .filter(|&number| number != syscall::CLOSE),
            Architecture::Aarch64 => {
                (is_observed && number != syscall::CLOSE).then_some(first_argument)
            }
        };
        if let Some(overwritten) = overwritten.filter(|_| !is_signal_due) {
            self.reduce_timeout(context);
            context.rewind_call(overwritten);
        }
    }

    /// Keeps repeated stops from postponing a timeout for ever. Only in the C library's wrappers is
    /// the argument's register known to be dead after the call.
    fn reduce_timeout(&self, context: Context) {
        let get_offset =
            |wrapper: &Original| context.program_counter().wrapping_sub(wrapper.address());
        let Some(&(_, index)) =
            (TIMED_WRAPPERS.iter()).find(|(wrapper, _)| get_offset(wrapper) < MAX_WRAPPER_BYTES)
        else {
            return;
        };
        // On aarch64 `poll` calls `ppoll`, whose timeout the kernel updates.
        if (ARCHITECTURE, index) == (Architecture::Aarch64, 2) {
            return;
        }
        let argument = context.get_call_argument(index);
        let Ok(timeout) = u64::try_from(argument as i32) else {
            return;
        };
        let now = kernel::get_monotonic_milliseconds();
        if argument >> 32 << 32 != RESTARTED_TAG {
            self.deadline.set(now + timeout + 1);
        }
        let remaining = self.deadline.get().saturating_sub(now).min(timeout);
        context.set_call_argument(index, RESTARTED_TAG | remaining as usize);
    }
}
