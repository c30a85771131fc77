//! Writes the profile when a signal is about to kill the program, without the program noticing.
//!
//! The runtime's handler stands in wherever the action is the default one, and `sigaction` shows
//! the program what it would have seen. What it ignores is left alone, and its own handlers
//! are at most relayed.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::collect::{self, DumpReason};
use super::kernel::{
    self, Handler, RawAction, SIG_DFL, SIG_IGN, SIGABRT, SignalInfo, get_signal_bit,
};
use super::lock::Lock;
use super::machine::Context;
use super::torn_update;
use crate::syscall::process_id;

/// The signals that cannot be caught, that kill nobody, or that belong to glibc.
const LEFT_ALONE: [c_int; 11] = [9, 17, 18, 19, 20, 21, 22, 23, 28, 32, 33];

/// The signals that an instruction raises, and raises again if it is run again.
const FAULTS: u64 = get_signal_bit(kernel::SIGILL)
    | get_signal_bit(kernel::SIGBUS)
    | get_signal_bit(kernel::SIGFPE)
    | get_signal_bit(kernel::SIGSEGV);

/// glibc's `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

impl Action {
    const DEFAULT: Self = Self::new(SIG_DFL, 0, 0);

    const fn new(handler: usize, flags: c_int, blocked: u64) -> Self {
        let mut mask = [0; 16];
        mask[0] = blocked;
        Self {
            handler,
            mask,
            flags,
            restorer: 0,
        }
    }
}

unsafe extern "C" {
    fn __sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int;
}

/// The signals that the runtime stands in for.
static WATCHED: AtomicU64 = AtomicU64::new(0);
/// For each signal whose handler is one of those below, the action that the program asked for.
static SHOWN: Lock<[Action; 65]> = Lock::new([Action::DEFAULT; 65]);
static ANY_HANDLER: AtomicBool = AtomicBool::new(false);
/// What glibc adds to an action, so that its handler can return.
static RETURN_FLAGS: AtomicUsize = AtomicUsize::new(0);
static RETURN_CODE: AtomicUsize = AtomicUsize::new(0);

pub fn install_handlers() {
    // The kernel keeps signals from killing process 1, unless they are its own faults.
    let fatal = if process_id() == 1 {
        FAULTS
    } else {
        LEFT_ALONE
            .iter()
            .fold(!0, |set, &signal| set & !get_signal_bit(signal))
    };
    WATCHED.store(fatal, Relaxed);
    for signal in (1..=64).filter(|&signal| fatal & get_signal_bit(signal) != 0) {
        let (ours, mut inherited) = (installed_for(signal, Action::DEFAULT), Action::DEFAULT);
        // SAFETY: both are valid actions.
        unsafe {
            __sigaction(signal, &raw const ours, &raw mut inherited);
            if signal == kernel::SIGSEGV {
                const SA_RESTORER: usize = 0x0400_0000;
                let [_, flags, code, _] = kernel::raw_action(signal, None);
                RETURN_FLAGS.store(flags & SA_RESTORER, Relaxed);
                RETURN_CODE.store(code, Relaxed);
            }
            if inherited.handler != SIG_DFL {
                __sigaction(signal, &raw const inherited, ptr::null_mut());
            }
        }
    }
}

/// # Safety
/// Only for the child of a `fork`.
pub unsafe fn reset_handlers() {
    // SAFETY: the child has one thread.
    unsafe { SHOWN.reset() }
}

/// An action for the kernel itself, which takes the signals that glibc rejects.
pub fn raw_action_for(handler: Handler, flags: c_int, blocked: u64) -> RawAction {
    let flags = (flags | kernel::SA_SIGINFO) as usize | RETURN_FLAGS.load(Relaxed);
    [
        handler as usize,
        flags,
        RETURN_CODE.load(Relaxed),
        blocked as usize,
    ]
}

/// Whether a signal can have run code of the program's.
pub fn any_handler() -> bool {
    ANY_HANDLER.load(Relaxed)
}

fn is_watched(signal: c_int) -> bool {
    WATCHED.load(Relaxed) & get_signal_bit(signal) != 0
}

/// What the kernel is given when the program asks for `requested`.
fn installed_for(signal: c_int, requested: Action) -> Action {
    match requested.handler {
        SIG_DFL if is_watched(signal) => Action::new(
            on_fatal as Handler as usize,
            kernel::SA_SIGINFO | kernel::SA_ONSTACK | kernel::SA_RESTART,
            kernel::QUIET,
        ),
        SIG_DFL | SIG_IGN => requested,
        // In the first two cases the default action comes back without a call to `sigaction`.
        _ if requested.flags & kernel::SA_RESETHAND != 0
            || signal == SIGABRT
            || torn_update::CAN_TEAR =>
        {
            Action {
                handler: relay_signal as Handler as usize,
                flags: requested.flags & !kernel::SA_RESETHAND | kernel::SA_SIGINFO,
                ..requested
            }
        }
        _ => requested,
    }
}

extern "C" fn on_fatal(signal: c_int, info: *const SignalInfo, context: *mut c_void) {
    const SI_KERNEL: c_int = 0x80;
    // SAFETY: both come from the kernel, for this delivery.
    let (code, context) = unsafe { ((*info).code, Context::new(context)) };
    collect::dump_profile(DumpReason::Signal(context));
    kernel::raw_action(signal, Some(&[SIG_DFL, 0, 0, 0]));
    // Either way the signal kills once this returns, so a core shows the program's own frame.
    if FAULTS & get_signal_bit(signal) == 0 || code <= 0 || code == SI_KERNEL {
        context.unblock_signals(get_signal_bit(signal));
        let _ = kernel::signal_thread(kernel::thread_id(), signal);
    }
}

extern "C" fn relay_signal(signal: c_int, info: *const SignalInfo, context: *mut c_void) {
    let handler = SHOWN.with(kernel::QUIET, |shown| {
        let action = &mut shown[signal as usize];
        let handler = action.handler;
        if action.flags & kernel::SA_RESETHAND != 0 {
            action.handler = SIG_DFL;
            // SAFETY: it is a valid action.
            unsafe { __sigaction(signal, &installed_for(signal, *action), ptr::null_mut()) };
        }
        handler
    });
    match handler {
        SIG_DFL if is_watched(signal) => on_fatal(signal, info, context),
        SIG_DFL | SIG_IGN => {}
        _ => {
            // SAFETY: it comes from the kernel, for this delivery.
            torn_update::finish(unsafe { Context::new(context) });
            // SAFETY: the program gave this handler; one that takes fewer arguments ignores the rest.
            unsafe { core::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
            // If `abort` raised the signal, it now kills the program unseen.
            if signal == SIGABRT {
                collect::dump_profile(DumpReason::Request);
            }
        }
    }
}

/// Takes a signal that was just sent to this process, if it kills. Without counters the kernel ends
/// every thread at once; with them another may be slow to handle it, while this one runs on.
pub fn take_if_fatal(signal: c_int) {
    if (1..=64).contains(&signal)
        && kernel::raw_action(signal, None)[0] == on_fatal as Handler as usize
    {
        let mask = kernel::set_mask(kernel::QUIET);
        if mask & get_signal_bit(signal) == 0 {
            let _ = kernel::signal_thread(kernel::thread_id(), signal);
        }
        kernel::set_mask(mask);
    }
}

replace!(sigaction => change_action);
replace!(signal, bsd_signal => change_handler);
replace!(sysv_signal, __sysv_signal => change_handler_once);

unsafe extern "C" fn change_action(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller passes what `sigaction` requires.
    unsafe {
        let requested = new.as_ref().copied();
        ANY_HANDLER.fetch_or(
            requested.is_some_and(|action| action.handler > SIG_IGN),
            Relaxed,
        );
        if !(1..=64).contains(&signal) || WATCHED.load(Relaxed) == 0 {
            return __sigaction(signal, new, old);
        }
        let installed = requested.map(|requested| installed_for(signal, requested));
        let mut previous = Action::DEFAULT;
        let status = SHOWN.with(kernel::QUIET, |shown| {
            let status = __sigaction(
                signal,
                installed.as_ref().map_or(ptr::null(), ptr::from_ref),
                &raw mut previous,
            );
            if [
                on_fatal as Handler as usize,
                relay_signal as Handler as usize,
            ]
            .contains(&previous.handler)
            {
                previous = shown[signal as usize];
            }
            if let (0, Some(requested)) = (status, requested) {
                shown[signal as usize] = requested;
            }
            status
        });
        if status == 0 && !old.is_null() {
            old.write(previous);
        }
        status
    }
}

fn swap_handler(signal: c_int, action: Action) -> usize {
    const SIG_ERR: usize = usize::MAX;
    let mut old = Action::DEFAULT;
    // SAFETY: both are valid actions.
    if unsafe { change_action(signal, &raw const action, &raw mut old) } == 0 {
        old.handler
    } else {
        SIG_ERR
    }
}

extern "C" fn change_handler(signal: c_int, handler: usize) -> usize {
    let interrupts =
        (1..=64).contains(&signal) && INTERRUPTING.load(Relaxed) & get_signal_bit(signal) != 0;
    swap_handler(
        signal,
        Action::new(handler, if interrupts { 0 } else { kernel::SA_RESTART }, 0),
    )
}

/// The signals for which `siginterrupt` has told `signal` to omit `SA_RESTART`.
static INTERRUPTING: AtomicU64 = AtomicU64::new(0);

replace!(siginterrupt => set_interrupting);

extern "C" fn set_interrupting(signal: c_int, interrupts: c_int) -> c_int {
    let mut action = Action::DEFAULT;
    // SAFETY: it is a valid action.
    if unsafe { change_action(signal, ptr::null(), &raw mut action) } != 0 {
        return -1;
    }
    if interrupts == 0 {
        INTERRUPTING.fetch_and(!get_signal_bit(signal), Relaxed);
        action.flags |= kernel::SA_RESTART;
    } else {
        INTERRUPTING.fetch_or(get_signal_bit(signal), Relaxed);
        action.flags &= !kernel::SA_RESTART;
    }
    // SAFETY: it is a valid action.
    unsafe { change_action(signal, &raw const action, ptr::null_mut()) }
}

extern "C" fn change_handler_once(signal: c_int, handler: usize) -> usize {
    swap_handler(
        signal,
        Action::new(handler, kernel::SA_RESETHAND | kernel::SA_NODEFER, 0),
    )
}
