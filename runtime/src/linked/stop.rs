//! Stops the other threads with a signal, has each record its own frames, and lets them go again.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use core::time::Duration;

use super::frames::{self, FrameDisposition};
use super::kernel::{self, Handler, SIGBUS, SIGSEGV, SIGSTOP_THREAD, SignalInfo};
use super::lock::{self, Lock, Stack};
use super::machine::Context;
use super::threads::{self, Thread, Threads};
use super::{modules, signals};
use toyprof_format::{Counts, Event};

/// How long the next thread may take to answer before the rest are given up.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// A thread that is busy in the C library may hold a lock that exiting needs, so it waits for the
/// end no longer than this.
pub const LIBRARY_GRACE_PERIOD: Duration = Duration::from_millis(100);

/// What a walk must be able to receive.
const FAULTS: u64 = kernel::get_signal_bit(SIGSEGV) | kernel::get_signal_bit(SIGBUS);

#[derive(Clone, Copy)]
struct Request {
    counts: *mut Counts,
    disposition: FrameDisposition,
    grace_period: Duration,
}

static REQUEST: Lock<Option<Request>> = Lock::new(None);
static STACK: Lock<Stack> = Lock::new(Stack::new());
static ANSWERS: AtomicU32 = AtomicU32::new(0);
/// Odd while threads are stopped.
static EPOCH: AtomicU32 = AtomicU32::new(0);
/// glibc's handler for the signal, by which it makes `setuid` reach every thread.
static LIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// Records the frames of the other threads, then runs `record_own`. They stay stopped until
/// [`resume_threads`]. Returns whether there were any.
pub fn record_all_threads(
    threads: &Threads,
    counts: &mut Counts,
    disposition: FrameDisposition,
    grace_period: Duration,
    record_own: impl FnOnce(&mut Counts),
) -> bool {
    let guard = signals::raw_action_for(on_fault, kernel::SA_NODEFER, 0);
    let actions =
        [SIGSEGV, SIGBUS].map(|signal| (signal, kernel::raw_action(signal, Some(&guard))));
    let any_others = threads.others().next().is_some();
    if any_others
        && !send_request(
            threads,
            Request {
                counts: ptr::from_mut(counts),
                disposition,
                grace_period,
            },
        )
    {
        frames::mark_all(counts, Event::LostFrames);
    }
    let mask = kernel::set_mask(kernel::QUIET & !FAULTS);
    record_own(counts);
    kernel::set_mask(mask);
    for (signal, action) in actions {
        kernel::raw_action(signal, Some(&action));
    }
    any_others
}

/// Lets the stopped threads go.
pub fn resume_threads() {
    if EPOCH.load(SeqCst) % 2 == 1 {
        EPOCH.fetch_add(1, SeqCst);
        kernel::wake_futex(&EPOCH, i32::MAX);
    }
}

/// # Safety
/// Only for the child of a `fork`.
pub unsafe fn reset_stop_state() {
    // SAFETY: the child has one thread.
    unsafe { (REQUEST.reset(), STACK.reset()) };
    REQUEST.with(!0, |request| *request = None);
    // The thread remembers the last epoch that it acknowledged, so no epoch may recur.
    EPOCH.store(EPOCH.load(SeqCst).next_multiple_of(2), SeqCst);
}

/// Returns whether every thread answered.
fn send_request(threads: &Threads, request: Request) -> bool {
    let action = signals::raw_action_for(on_stop, kernel::SA_ONSTACK | kernel::SA_RESTART, !0);
    let [previous, ..] = kernel::raw_action(SIGSTOP_THREAD, None);
    if previous != action[0] {
        LIBC_HANDLER.store(previous, SeqCst);
        kernel::raw_action(SIGSTOP_THREAD, Some(&action));
    }
    ANSWERS.store(0, SeqCst);
    EPOCH.fetch_add(1, SeqCst);
    REQUEST.with(!0, |slot| *slot = Some(request));
    let (mut requested, mut reached) = (0, 0);
    for thread in threads.others() {
        thread.restart.observe_thread(thread.id.get());
        thread.questions.fetch_add(1, SeqCst);
        requested += 1;
        reached += u32::from(kernel::signal_thread(thread.id.get(), SIGSTOP_THREAD).is_ok());
    }
    loop {
        let answers = ANSWERS.load(SeqCst);
        // A walk of a deep stack holds the lock, so waiting for that is not counted as silence.
        if answers >= reached
            || !kernel::wait_futex(&ANSWERS, answers, Some(STOP_TIMEOUT))
                && REQUEST.with(!0, |_| ANSWERS.load(SeqCst) == answers)
        {
            break;
        }
    }
    REQUEST.with(!0, |slot| *slot = None);
    ANSWERS.load(SeqCst) == requested
}

extern "C" fn on_stop(signal: c_int, info: *const SignalInfo, raw_context: *mut c_void) {
    let thread = threads::get_current_thread();
    if thread
        .questions
        .fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1))
        .is_err()
    {
        let handler = LIBC_HANDLER.load(SeqCst);
        if handler > kernel::SIG_IGN {
            // SAFETY: it was this signal's handler.
            unsafe { core::mem::transmute::<usize, Handler>(handler)(signal, info, raw_context) };
        }
        return;
    }
    // SAFETY: this is the handler that received it.
    let context = unsafe { Context::new(raw_context) };
    thread.woken.store(context.interrupted_a_call(), SeqCst);
    serve_request(thread, context);
    if context.interrupted_a_call() && !thread.is_sleeping.load(SeqCst) {
        thread.restart.restart_call(context);
    }
}

/// Records the frames of `thread`, the calling one, and waits until it may resume.
fn serve_request(thread: &Thread, context: Context) {
    let acknowledged = REQUEST.with(!0, |request| {
        let (request, epoch) = ((*request)?, EPOCH.load(SeqCst));
        // An earlier request that was given up may still have had its signal on the way.
        if thread.acknowledged.replace(epoch) == epoch {
            return None;
        }
        // SAFETY: the asking thread leaves the counts alone while the request stands.
        let counts = unsafe { &mut *request.counts };
        STACK.with(!FAULTS, |stack| {
            lock::try_run(Some(stack), || {
                frames::record_all(counts, request.disposition, Some(context))
            })
        })?;
        ANSWERS.fetch_add(1, SeqCst);
        Some((epoch, request.disposition, request.grace_period))
    });
    let Some((epoch, disposition, grace_period)) = acknowledged else {
        return;
    };
    kernel::wake_futex(&ANSWERS, 1);
    while EPOCH.load(SeqCst) == epoch {
        kernel::wait_futex(&EPOCH, epoch, None);
    }
    let may_hold_lock = !context.interrupted_a_call()
        && modules::find_code_address(context.program_counter()).is_none();
    // Death by a signal needs no lock.
    let grace_period = if may_hold_lock && disposition != FrameDisposition::Abandoned {
        grace_period.min(LIBRARY_GRACE_PERIOD)
    } else {
        grace_period
    };
    if !grace_period.is_zero() {
        kernel::wait_futex(&EPOCH, epoch + 1, Some(grace_period));
    }
}

/// Ends a walk that met a smashed stack. A fault of the program's own recurs once this returns,
/// and by then has its proper handler again.
extern "C" fn on_fault(_: c_int, _: *const SignalInfo, _: *mut c_void) {
    lock::abandon_attempt();
}
