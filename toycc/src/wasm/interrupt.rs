//! Keeps a guest's counts exact when a signal such as Ctrl-C ends it, at no cost while it runs.
//!
//! A watcher thread takes the signal and write-protects the counters. Every loop and every
//! recursion has an update, so a running guest soon faults on one. That fault is passed to Wasmtime
//! as a trap, which unwinds with a backtrace. A guest that is blocked in a system call never
//! faults, so the watcher also signals its thread, which then takes its own backtrace.

use std::ffi::{c_int, c_void};
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use toycc_hooks::{Console, Result, Run, StopCause};
use toycc_profiling::Instrumenter;
use toycc_wasmtime::HookedEngine;
use wasmtime::{Store, WasmBacktrace};
use wasmtime_wasi::p1::WasiP1Ctx;

const TERMINATING_SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// Asks the guest's thread whether it is blocked.
const PROBE_SIGNAL: c_int = libc::SIGURG;
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The terminating signal that has arrived, or 0.
static RECEIVED_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The end of the pipe by which a handler wakes the watcher.
static WAKEUP_DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);
/// The address of the counter that the guest faulted on, or 0.
static FAULT_ADDRESS: AtomicUsize = AtomicUsize::new(0);
/// Null unless the guest is running.
static RUNNING_STORE: AtomicPtr<Store<WasiP1Ctx>> = AtomicPtr::new(std::ptr::null_mut());
static WASMTIME_HANDLER: OnceLock<Handler> = OnceLock::new();
static BLOCKED_BACKTRACE: Mutex<Option<WasmBacktrace>> = Mutex::new(None);

/// A guest whose thread is being watched.
pub struct Interruption(());

impl Interruption {
    /// Starts to watch the calling thread, which is about to run `store`. `None` if the code has
    /// no counters.
    pub fn watch_signals(
        engine: &HookedEngine,
        store: &Store<WasiP1Ctx>,
        path: &Path,
    ) -> Result<Option<Self>> {
        let counts = engine
            .lock_hooks()
            .plugin::<Instrumenter>()
            .map(Instrumenter::live_counts);
        let Some(counts) = counts.filter(|counts| counts.has_modules()) else {
            return Ok(None);
        };
        let (mut wakeup_reader, wakeup_writer) = std::io::pipe()?;
        WAKEUP_DESCRIPTOR.store(wakeup_writer.into_raw_fd(), SeqCst);
        for signal in TERMINATING_SIGNALS {
            if !is_ignored(signal) {
                install_handler(signal, wake_watcher, libc::SA_RESTART | libc::SA_ONSTACK);
            }
        }
        // SAFETY: the call has no preconditions.
        let guest_thread = unsafe { libc::pthread_self() };
        RUNNING_STORE.store(std::ptr::from_ref(store).cast_mut(), SeqCst);
        let engine = engine.clone();
        let program = path.with_extension("");
        let started = SystemTime::now();
        std::thread::Builder::new().spawn(move || {
            wakeup_reader
                .read_exact(&mut [0])
                .expect("the pipe is never closed");
            let signal = RECEIVED_SIGNAL.load(SeqCst);
            WASMTIME_HANDLER.get_or_init(|| get_handler(libc::SIGSEGV));
            install_handler(
                libc::SIGSEGV,
                forward_fault,
                libc::SA_ONSTACK | libc::SA_NODEFER,
            );
            install_handler(PROBE_SIGNAL, capture_if_blocked, libc::SA_RESTART);
            let stopped = counts.write_protect().and_then(|()| {
                let backtrace = wait_until_blocked(guest_thread);
                engine.record_backtrace(&backtrace, 0, StopCause::Call);
                let run = Run {
                    program,
                    process_id: std::process::id(),
                    started,
                    status: ExitStatusExt::from_raw(signal),
                };
                // The guest's thread holds the locks of the standard streams.
                let console = &mut Console {
                    out: &mut std::io::sink(),
                    err: &mut std::io::sink(),
                    colour: false,
                    output: &run.program,
                };
                engine.lock_hooks().after_run(&run, console)
            });
            if let Err(error) = stopped {
                let message = format!("error: {error:#}\n");
                // SAFETY: `message` is valid for its length.
                unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
            }
            terminate_by_signal(signal)
        })?;
        Ok(Some(Self(())))
    }

    /// Ends the watch. If a signal has stopped the guest with `result`, records the abandoned
    /// frames and returns the signal.
    pub fn finish<T>(self, engine: &HookedEngine, result: &wasmtime::Result<T>) -> Option<i32> {
        RUNNING_STORE.store(std::ptr::null_mut(), SeqCst);
        let address = FAULT_ADDRESS.load(SeqCst);
        let backtrace = result
            .as_ref()
            .err()?
            .downcast_ref()
            .filter(|_| address != 0)?;
        engine.record_backtrace(backtrace, 0, StopCause::WriteFault(address));
        Some(RECEIVED_SIGNAL.load(SeqCst))
    }
}

/// Ends the process as the default action of `signal` does.
pub fn terminate_by_signal(signal: c_int) -> ! {
    // SAFETY: the default action needs no handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

/// Returns only if the guest turns out to be blocked. Otherwise its own thread ends the process.
fn wait_until_blocked(guest_thread: libc::pthread_t) -> WasmBacktrace {
    loop {
        std::thread::sleep(PROBE_INTERVAL);
        if let Some(backtrace) = BLOCKED_BACKTRACE
            .lock()
            .ok()
            .and_then(|mut slot| slot.take())
        {
            return backtrace;
        }
        // SAFETY: the guest runs on the main thread, which outlives this one.
        unsafe { libc::pthread_kill(guest_thread, PROBE_SIGNAL) };
    }
}

extern "C" fn wake_watcher(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    if RECEIVED_SIGNAL.swap(signal, SeqCst) == 0 {
        // SAFETY: the descriptor is open, and the buffer has one byte.
        unsafe { libc::write(WAKEUP_DESCRIPTOR.load(SeqCst), [0_u8].as_ptr().cast(), 1) };
    }
}

/// Passes a fault to Wasmtime. One on a counter goes as `SIGILL`, since Wasmtime aborts on a
/// faulting address outside the guest's memory.
extern "C" fn forward_fault(mut signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, which has an address for `SIGSEGV`.
    let address = unsafe { (*info).si_addr() } as usize;
    if toycc_profiling::LiveCounts::is_protected_address(address) {
        FAULT_ADDRESS.store(address, SeqCst);
        signal = libc::SIGILL;
    }
    WASMTIME_HANDLER.get().expect("set before this handler")(signal, info, context);
}

/// If the guest's thread is in a system call, takes its backtrace and never returns. Wasm code
/// makes no system calls, so the thread is in a host function, and all its Wasm frames are in calls.
extern "C" fn capture_if_blocked(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let store = RUNNING_STORE.load(SeqCst);
    if store.is_null() || FAULT_ADDRESS.load(SeqCst) != 0 || !is_in_blocking_call(context) {
        return;
    }
    // SAFETY: the store is live, and the code that was using it on this thread never resumes.
    let backtrace = WasmBacktrace::force_capture(unsafe { &*store });
    if let Ok(mut slot) = BLOCKED_BACKTRACE.lock() {
        *slot = Some(backtrace);
    }
    loop {
        std::thread::sleep(Duration::MAX);
    }
}

/// Whether the signal whose `context` this is has interrupted a system call. The kernel then either
/// moves the program counter back to the call, or makes the call return `EINTR`.
fn is_in_blocking_call(context: *mut c_void) -> bool {
    // SAFETY: the kernel passes a valid context.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let (address, result, instruction) = (
        registers.gregs[libc::REG_RIP as usize] as usize,
        registers.gregs[libc::REG_RAX as usize],
        [0x0f_u8, 0x05],
    );
    #[cfg(target_arch = "aarch64")]
    let (address, result, instruction) = (
        registers.pc as usize,
        registers.regs[0] as i64,
        0xd400_0001_u32.to_le_bytes(),
    );
    let was_interrupted = result == -i64::from(libc::EINTR);
    let address = if was_interrupted {
        address - instruction.len()
    } else {
        address
    };
    // SAFETY: the bytes are those of the next instruction, or of the end of the last.
    unsafe { std::slice::from_raw_parts(address as *const u8, instruction.len()) == instruction }
}

fn get_action(signal: c_int) -> libc::sigaction {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: the call only writes `action`, for which zero is valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init()
    }
}

fn is_ignored(signal: c_int) -> bool {
    get_action(signal).sa_sigaction == libc::SIG_IGN
}

/// The handler that an engine has installed for `signal`.
fn get_handler(signal: c_int) -> Handler {
    let action = get_action(signal);
    assert_ne!(
        action.sa_flags & libc::SA_SIGINFO,
        0,
        "Wasmtime handles signal {signal}"
    );
    // SAFETY: with `SA_SIGINFO`, the field is a function of this type.
    unsafe { std::mem::transmute::<libc::sighandler_t, Handler>(action.sa_sigaction) }
}

fn install_handler(signal: c_int, handler: Handler, flags: c_int) {
    let mut action = get_action(signal);
    action.sa_sigaction = handler as libc::sighandler_t;
    action.sa_flags = flags | libc::SA_SIGINFO;
    // SAFETY: `handler` has the type that `SA_SIGINFO` requires.
    unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
}
