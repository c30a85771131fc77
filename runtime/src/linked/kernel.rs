//! Signals, futexes and memory, straight from the kernel.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use crate::syscall::{self, Errno};

pub const SIGILL: c_int = 4;
pub const SIGABRT: c_int = 6;
pub const SIGBUS: c_int = 7;
pub const SIGFPE: c_int = 8;
pub const SIGSEGV: c_int = 11;
pub const SIGPIPE: c_int = 13;
pub const SIGXFSZ: c_int = 25;
/// Asks a thread to stop. glibc keeps this one for itself, so no program can block or handle it.
pub const SIGSTOP_THREAD: c_int = 33;

pub const SIG_DFL: usize = 0;
pub const SIG_IGN: usize = 1;
pub const SA_SIGINFO: c_int = 4;
pub const SA_ONSTACK: c_int = 0x0800_0000;
pub const SA_RESTART: c_int = 0x1000_0000;
pub const SA_NODEFER: c_int = 0x4000_0000;
pub const SA_RESETHAND: c_int = c_int::MIN;

/// The start of `siginfo_t`.
#[repr(C)]
pub struct SignalInfo {
    _number: c_int,
    _error: c_int,
    pub code: c_int,
}

pub type Handler = extern "C" fn(c_int, *const SignalInfo, *mut c_void);

pub const fn get_signal_bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Every signal but the one that stops a thread, which must get through to one that is waiting.
pub const QUIET: u64 = !get_signal_bit(SIGSTOP_THREAD);

/// Blocks exactly the signals in `mask`, and returns those that were blocked.
pub fn set_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    // SAFETY: both sets are the 8 bytes stated.
    let _ = unsafe {
        syscall::invoke_syscall(
            syscall::SIGPROCMASK,
            [2, &raw const mask as usize, &raw mut old as usize, 8],
        )
    };
    old
}

pub fn pending_signals() -> u64 {
    let mut pending = 0u64;
    // SAFETY: the set is the 8 bytes stated.
    let _ = unsafe { syscall::invoke_syscall(syscall::SIGPENDING, [&raw mut pending as usize, 8]) };
    pending
}

/// Takes any pending ones of the blocked `signals`, so that they are never delivered.
pub fn discard_signals(signals: u64) {
    let now = [0u64; 2];
    // SAFETY: the set is the 8 bytes stated, and `now` is a `timespec`.
    while unsafe {
        syscall::invoke_syscall(
            syscall::SIGTIMEDWAIT,
            [&raw const signals as usize, 0, &raw const now as usize, 8],
        )
    }
    .is_ok()
    {}
}

pub fn signal_thread(thread_id: usize, signal: c_int) -> Result<(), Errno> {
    // SAFETY: takes no pointer.
    unsafe {
        syscall::invoke_syscall(
            syscall::TGKILL,
            [syscall::process_id(), thread_id, signal as usize],
        )
    }
    .map(drop)
}

pub fn signal_process(process: c_int, signal: c_int) -> Result<(), Errno> {
    // SAFETY: takes no pointer.
    unsafe { syscall::invoke_syscall(syscall::KILL, [process as usize, signal as usize]) }.map(drop)
}

/// The kernel's `struct sigaction`: the handler, its flags, the code it returns through, its mask.
pub type RawAction = [usize; 4];

/// Returns the action for `signal`, and replaces it if there is a `new` one.
pub fn raw_action(signal: c_int, new: Option<&RawAction>) -> RawAction {
    let (mut old, new) = ([0; 4], new.map_or(ptr::null(), ptr::from_ref));
    // SAFETY: both actions have the kernel's layout, with the 8-byte mask stated.
    let _ = unsafe {
        syscall::invoke_syscall(
            syscall::SIGACTION,
            [signal as usize, new as usize, &raw mut old as usize, 8],
        )
    };
    old
}

/// Sets the calling thread's signal stack; an empty one disables it.
pub fn set_signal_stack(start: usize, bytes: usize) {
    let stack = [start, if bytes == 0 { 2 } else { 0 }, bytes];
    // SAFETY: it is laid out as `stack_t`.
    let _ = unsafe { syscall::invoke_syscall(syscall::SIGALTSTACK, [&raw const stack as usize]) };
}

/// The start of the calling thread's signal stack, if it has one.
pub fn get_signal_stack() -> Option<usize> {
    let mut stack = [0usize; 3];
    // SAFETY: it is laid out as `stack_t`.
    let _ = unsafe { syscall::invoke_syscall(syscall::SIGALTSTACK, [0, &raw mut stack as usize]) };
    (stack[2] != 0).then_some(stack[0])
}

pub fn get_monotonic_milliseconds() -> u64 {
    const CLOCK_MONOTONIC: usize = 1;
    let mut time = [0u64; 2];
    // SAFETY: it is laid out as `timespec`.
    let _ = unsafe {
        syscall::invoke_syscall(
            syscall::CLOCK_GETTIME,
            [CLOCK_MONOTONIC, &raw mut time as usize],
        )
    };
    time[0] * 1000 + time[1] / 1_000_000
}

/// Maps a stack of `bytes` above an inaccessible guard area. Returns its lowest address, or 0.
pub fn map_stack(bytes: usize) -> usize {
    /// The largest page size of either target.
    const GUARD_BYTES: usize = 64 << 10;
    const PROT_NONE: usize = 0;
    let start = map_memory(GUARD_BYTES + bytes) as usize;
    if start == 0 {
        return 0;
    }
    // SAFETY: nothing else uses the new mapping.
    let _ = unsafe { syscall::invoke_syscall(syscall::MPROTECT, [start, GUARD_BYTES, PROT_NONE]) };
    start + GUARD_BYTES
}

/// Sleeps while `word` is `value`. Returns false if `limit` passed first.
pub fn wait_futex(word: &AtomicU32, value: u32, limit: Option<Duration>) -> bool {
    let limit = limit.map(|limit| [limit.as_secs(), limit.subsec_nanos().into()]);
    let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: FUTEX_WAIT_PRIVATE on a live word, with a `timespec` or null.
    unsafe {
        syscall::invoke_syscall(
            syscall::FUTEX,
            [word.as_ptr() as usize, 128, value as usize, limit as usize],
        ) != Err(Errno(110))
    }
}

pub fn wake_futex(word: &AtomicU32, sleepers: i32) {
    // SAFETY: FUTEX_WAKE_PRIVATE on a live word.
    let _ = unsafe {
        syscall::invoke_syscall(
            syscall::FUTEX,
            [word.as_ptr() as usize, 129, sleepers as usize],
        )
    };
}

/// Fresh zeroed memory, or null.
pub fn map_memory(bytes: usize) -> *mut u8 {
    // SAFETY: a private anonymous mapping where the kernel likes.
    unsafe { syscall::invoke_syscall(syscall::MMAP, [0, bytes, 3, 0x22, usize::MAX, 0]) }
        .unwrap_or(0) as *mut u8
}

/// # Safety
/// The memory must come from [`map_memory`], and not be used again.
pub unsafe fn unmap_memory(start: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for it.
    let _ = unsafe { syscall::invoke_syscall(syscall::MUNMAP, [start as usize, bytes]) };
}

/// The current directory, if it still has a name that fits `buffer`.
pub fn current_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes within `buffer`.
    let length = unsafe {
        syscall::invoke_syscall(
            syscall::GETCWD,
            [buffer.as_mut_ptr() as usize, buffer.len()],
        )
    }
    .ok()?;
    Some(&buffer[..length - 1])
}

/// Runs `work` with the limit on open files as high as the process may raise it.
pub fn with_max_file_limit<R>(work: impl FnOnce() -> R) -> R {
    const OPEN_FILES: usize = 7;
    let exchange = |new: *const [u64; 2], old: *mut [u64; 2]| {
        // SAFETY: each is null or laid out as `struct rlimit`.
        unsafe {
            syscall::invoke_syscall(
                syscall::PRLIMIT,
                [0, OPEN_FILES, new as usize, old as usize],
            )
        }
        .is_ok()
    };
    let mut limits = [0; 2];
    let raised =
        exchange(ptr::null(), &raw mut limits) && exchange(&[limits[1]; 2], ptr::null_mut());
    let result = work();
    if raised {
        exchange(&raw const limits, ptr::null_mut());
    }
    result
}

pub fn thread_id() -> usize {
    // SAFETY: takes no argument, and cannot fail.
    unsafe { syscall::invoke_syscall(syscall::GETTID, []) }.unwrap_or(0)
}

pub fn exit_process(status: c_int) -> ! {
    loop {
        // SAFETY: takes no pointer.
        let _ = unsafe { syscall::invoke_syscall(syscall::EXIT_GROUP, [status as usize]) };
    }
}
