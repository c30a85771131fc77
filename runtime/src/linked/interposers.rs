//! The C library functions that end a process or abandon frames without running exit handlers.
//! Each interposer records what would be lost, then does what the original does.

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use core::time::Duration;

use super::collect::{self, DumpReason};
use super::frames::{self, FrameDisposition};
use super::machine::{self, JumpBuffer};
use super::{kernel, signals};
use crate::syscall::{Errno, process_id};
use toyprof_format::Event;

pub const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(handle: isize, name: *const c_char) -> usize;
    pub fn __errno_location() -> *mut c_int;
    fn __fork() -> c_int;
}

/// A function of the C library that the runtime hides.
pub struct Original {
    name: &'static CStr,
    address: AtomicUsize,
}

impl Original {
    pub const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicUsize::new(0),
        }
    }

    pub fn address(&self) -> usize {
        if self.address.load(Relaxed) == 0 {
            // SAFETY: the name is a C string.
            self.address
                .store(unsafe { dlsym(RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.address.load(Relaxed)
    }
}

/// Runs `$before` ahead of each function named. These may be called from a signal handler, where
/// it is too late to look the originals up, so `resolve_early` does.
macro_rules! precede {
    ($($($name:ident),+ => $before:ident;)+) => {
        $($(
            mod $name {
                pub static ORIGINAL: super::Original = super::Original::new(super::to_c_string(concat!(stringify!($name), "\0")));

                extern "C" fn before(first_argument: usize) -> usize {
                    super::$before(first_argument);
                    ORIGINAL.address()
                }

                intercept!($name => before);
            }
        )+)+

        pub fn resolve_early() {
            $($($name::ORIGINAL.address();)+)+
            CLONE.address();
        }
    };
}

pub const fn to_c_string(name: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name ends with its only NUL"),
    }
}

precede! {
    execve, execv, execvp, execvpe, execl, execlp, execle, execveat, fexecve, daemon => before_departure;
    longjmp, _longjmp, siglongjmp, __longjmp_chk => before_jump;
    pthread_exit, thrd_exit => before_thread_exit;
    exit => before_exit;
    abort => before_abort;
    pthread_setcanceltype => before_cancel_type;
}

fn before_departure(_: usize) {
    collect::dump_profile(DumpReason::Departure);
}

/// A program that can jump has a fake edge at every call that can lead to the jump. That leaves
/// only the frames that a signal stopped between calls.
fn before_jump(buffer: usize) {
    if signals::any_handler() {
        // SAFETY: the caller is about to jump to this buffer.
        let target = unsafe { machine::jump_target(buffer as *const JumpBuffer) };
        collect::with_state(|state| frames::record_below(state.get_base_mut(), target));
    }
}

fn before_thread_exit(_: usize) {
    collect::with_state(|state| {
        frames::record_all(state.get_base_mut(), FrameDisposition::Abandoned, None)
    });
}

/// How many threads are let into `exit` at once.
pub const MAX_EXITING: u32 = 8;

/// Any more wait for one of those to end the process.
fn before_exit(_: usize) {
    static EXITING: AtomicU32 = AtomicU32::new(0);
    if EXITING.fetch_add(1, Relaxed) >= MAX_EXITING {
        (0..20).for_each(|_| {
            _ = kernel::wait_futex(&AtomicU32::new(0), 0, Some(Duration::from_millis(100)))
        });
    }
}

/// `abort` overrides an ignored signal by itself, so no handler of the runtime's would run.
fn before_abort(_: usize) {
    if kernel::raw_action(kernel::SIGABRT, None)[0] == kernel::SIG_IGN {
        collect::dump_profile(DumpReason::Exit);
    }
}

/// For what starts a thread that the runtime never meets, whose counters go with it.
pub fn mark_untracked_thread(_: usize) {
    collect::with_state(|state| frames::mark_all(state.get_base_mut(), Event::LostFrames));
}

static CLONE: Original = Original::new(c"clone");
intercept!(clone => before_clone);

extern "C" fn before_clone(_function: usize, _stack: usize, flags: usize) -> usize {
    const CLONE_VM: usize = 0x100;
    mark_untracked_thread(0);
    if flags & CLONE_VM != 0 {
        collect::record_shared_memory_child();
    }
    CLONE.address()
}

/// A frame that is cancelled between calls leaves by no fake edge.
fn before_cancel_type(kind: usize) {
    const ASYNCHRONOUS: u32 = 1;
    if kind as u32 == ASYNCHRONOUS {
        mark_untracked_thread(0);
    }
}

replace!(_exit, _Exit => exit_now);

extern "C" fn exit_now(status: c_int) -> ! {
    collect::dump_profile(DumpReason::Exit);
    kernel::exit_process(status)
}

replace!(kill => send_signal);

extern "C" fn send_signal(process: c_int, signal: c_int) -> c_int {
    if let Err(Errno(error)) = kernel::signal_process(process, signal) {
        // SAFETY: it is the calling thread's `errno`.
        unsafe { *__errno_location() = error };
        return -1;
    }
    if [0, process_id()].contains(&(process as usize)) {
        signals::take_if_fatal(signal);
    }
    0
}

// A child that shared its parent's memory would share its counters.
replace!(vfork => fork_instead);

extern "C" fn fork_instead() -> c_int {
    // SAFETY: whatever may follow `vfork` may follow `fork`.
    unsafe { __fork() }
}
