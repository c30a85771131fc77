//! The runtime that instrumented programs link. It costs nothing while they run: only when counts
//! are wanted does it stop the threads, walk their stacks, and add up their counters.
//!
//! `collect` is the centre. `signals`, `threads`, `interposers` and `api` are the ways in, and
//! `frames` finds what each stack has left unfinished. All of it may run in a signal handler, so
//! it takes no lock of the C library's and has its own `heap`.

#[macro_use]
mod machine;

mod api;
mod collect;
mod contexts;
mod destination;
mod events;
mod frames;
mod heap;
mod interposers;
mod kernel;
mod lock;
mod modules;
mod notifications;
mod restart;
mod signals;
mod sleep;
mod stop;
mod strings;
mod threads;
mod torn_update;

use core::ffi::{c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use collect::DumpReason;

unsafe extern "C" {
    fn __cxa_atexit(function: extern "C" fn(), argument: *mut c_void, object: *mut c_void)
    -> c_int;
    fn fcloseall() -> c_int;
    fn __cxa_at_quick_exit(function: extern "C" fn(), object: *mut c_void) -> c_int;
}

#[unsafe(export_name = "toyprof_runtime_v2")]
static PRESENT: u8 = 1;

// Before any library starts, so that `finish` comes after every other exit handler and destructor.
#[used]
#[unsafe(link_section = ".preinit_array")]
static PREPARE: extern "C" fn(c_int, *const *const c_char) = prepare_runtime;

// Priority 0 starts before the program's constructors.
#[used]
#[unsafe(link_section = ".init_array.00000")]
static START: extern "C" fn() = start_runtime;

/// An address just above the main thread's outermost frame; 0 once the runtime has started.
static MAIN_STACK_BASE: AtomicUsize = AtomicUsize::new(0);

/// Each thread in `exit` takes handlers off one list, and the first to find it empty ends the
/// process. So there is one for each that [`interposers`] lets in, and some for those that it cannot see.
extern "C" fn prepare_runtime(_argc: c_int, argv: *const *const c_char) {
    // The arguments lie just above the outermost frame.
    MAIN_STACK_BASE.store(argv as usize - 64, Relaxed);
    for _ in 0..interposers::MAX_EXITING + 4 {
        // SAFETY: the function lasts as long as the process.
        unsafe { __cxa_atexit(flush_and_finish, ptr::null_mut(), ptr::null_mut()) };
    }
}

/// Runs once: before the program's constructors, or when a library's constructor creates a thread.
extern "C" fn start_runtime() {
    let stack_base = MAIN_STACK_BASE.swap(0, Relaxed);
    if stack_base == 0 {
        return;
    }
    interposers::resolve_early();
    if modules::get_descriptors().is_empty() {
        return;
    }
    contexts::initialize_contexts();
    events::initialize_events();
    collect::initialize_state();
    threads::register_main_thread(stack_base);
    signals::install_handlers();
    // SAFETY: `finish` is a function that lasts as long as the process.
    unsafe { __cxa_at_quick_exit(finish, ptr::null_mut()) };
}

/// Does the final flush of `exit` first. It can block while other threads run on, and it calls the
/// callbacks of `fopencookie`; both must be counted.
extern "C" fn flush_and_finish() {
    static IS_FLUSHED: AtomicBool = AtomicBool::new(false);
    if !IS_FLUSHED.swap(true, Relaxed) {
        // SAFETY: glibc's `fcloseall` is the routine that `exit` calls next. It flushes the streams
        // and makes them unbuffered, and closes none.
        unsafe { fcloseall() };
    }
    finish();
}

extern "C" fn finish() {
    static FINISHED: AtomicBool = AtomicBool::new(false);
    if !FINISHED.load(Relaxed) {
        collect::dump_profile(DumpReason::Exit);
        FINISHED.store(true, Relaxed);
    }
}

/// Running out of memory is the only panic expected, and it must not change how the program ends.
#[panic_handler]
fn handle_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    lock::abandon_attempt();
    kernel::exit_process(127)
}
