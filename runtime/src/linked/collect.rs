//! Turns the state of a running process into counts, and keeps track of which have been written.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;

use super::destination::Destination;
use super::frames::{self, FrameDisposition};
use super::lock::{self, Lock, Stack};
use super::machine::Context;
use super::threads::{self, Threads};
use super::{contexts, events, heap, kernel, modules, stop};
use crate::baseline::CounterBaseline;
use crate::syscall::process_id;
use toyprof_format::{Counts, Event};

/// What the runtime knows of the process.
pub struct State {
    pub threads: Threads,
    pub baseline: CounterBaseline,
    finished: bool,
}

impl State {
    const NEW: Self = Self {
        threads: Threads::NONE,
        baseline: CounterBaseline::new(),
        finished: false,
    };

    /// Where threads and frames that are gone leave their counts.
    pub fn get_base_mut(&mut self) -> &mut Counts {
        self.baseline.get_base_mut(modules::counter_count())
    }
}

struct Process {
    destination: Option<Destination>,
    state: State,
}

static PROCESS: Lock<Process> = Lock::new(Process {
    destination: None,
    state: State::NEW,
});

/// The process that the state belongs to; 0 if nothing is instrumented.
static OWNER: AtomicUsize = AtomicUsize::new(0);

/// Whether a child may share this memory, and so these counters.
static HAS_SHARED_MEMORY_CHILD: AtomicBool = AtomicBool::new(false);

pub fn record_shared_memory_child() {
    HAS_SHARED_MEMORY_CHILD.store(true, Relaxed);
}

/// Apart from `PROCESS`, so that it takes no room in the executable.
static STACK: Lock<Stack> = Lock::new(Stack::new());

/// Why the counts are wanted.
#[derive(Clone, Copy)]
pub enum DumpReason {
    /// The program asked, and carries on.
    Request,
    /// It is about to try something that ends it, such as `exec`.
    Departure,
    /// It is exiting.
    Exit,
    /// A signal is about to kill it.
    Signal(Context),
}

pub fn initialize_state() {
    OWNER.store(process_id(), Relaxed);
    PROCESS.with(kernel::QUIET, |process| {
        process.destination = Some(Destination::new());
    });
}

/// Runs `work` with the runtime to itself. Returns none if memory ran out or the profile is closed.
pub fn with_state<R>(work: impl FnOnce(&mut State) -> R) -> Option<R> {
    with_process(|state, _| work(state))
}

fn with_process<R>(work: impl FnOnce(&mut State, &Destination) -> R) -> Option<R> {
    let (mut work, mut result) = (Some(work), None);
    enter_runtime(&mut |state, destination| {
        result = work.take().map(|work| work(state, destination))
    });
    result
}

fn enter_runtime(work: &mut dyn FnMut(&mut State, &Destination)) {
    if ![0, process_id()].contains(&OWNER.load(Relaxed)) {
        if HAS_SHARED_MEMORY_CHILD.load(Relaxed) {
            // The state is the parent's, which will write this child's counts with its own.
            return;
        }
        // A child made without `fork`'s handlers: what it has run so far cannot be told apart.
        become_child();
        with_state(|state| frames::mark_all(state.get_base_mut(), Event::LostFrames));
    }
    PROCESS.with(kernel::QUIET, |Process { destination, state }| {
        let Some(destination) = destination.as_ref().filter(|_| !state.finished) else {
            return;
        };
        if STACK
            .with(kernel::QUIET, |stack| {
                lock::try_run(Some(stack), || work(state, destination))
            })
            .is_none()
        {
            destination.report_no_memory();
        }
        stop::resume_threads();
    });
}

/// Makes the child of a `fork` count from zero, with the frames that it inherited.
pub fn become_child() {
    // SAFETY: a new child has one thread. Another may have been changing the state at the fork,
    // so that is forgotten, not dropped.
    unsafe {
        PROCESS.reset();
        STACK.reset();
        stop::reset_stop_state();
        heap::forget_free_blocks();
    }
    events::close_event();
    OWNER.store(process_id(), Relaxed);
    PROCESS.with(kernel::QUIET, |process| {
        core::mem::forget(core::mem::replace(&mut process.state, State::NEW));
        process.state.threads.adopt_current();
    });
    with_state(|state| {
        let inherited = collect_unwritten(state, DumpReason::Request);
        state.baseline.reset_all(&inherited);
    });
}

/// Everything counted and not yet written. Other threads stay stopped until `state` is given back.
pub fn collect_unwritten(state: &mut State, dump_reason: DumpReason) -> Counts {
    let mut counts = Counts::zero(modules::counter_count());
    // A thread that ran on now would go uncounted, so it lingers for as long as ending should take.
    let (own, others, grace_period, context) = match dump_reason {
        DumpReason::Request => (
            FrameDisposition::Resumed,
            FrameDisposition::Resumed,
            Duration::ZERO,
            None,
        ),
        DumpReason::Departure => (
            FrameDisposition::Abandoned,
            FrameDisposition::Outlived,
            Duration::from_millis(50),
            None,
        ),
        DumpReason::Exit => (
            FrameDisposition::Abandoned,
            FrameDisposition::Outlived,
            Duration::from_secs(1),
            None,
        ),
        DumpReason::Signal(context) => (
            FrameDisposition::Abandoned,
            FrameDisposition::Abandoned,
            Duration::from_secs(1),
            Some(context),
        ),
    };
    let any_others = stop::record_all_threads(
        &state.threads,
        &mut counts,
        others,
        grace_period,
        |counts| frames::record_all(counts, own, context),
    );
    state
        .threads
        .others()
        .chain([threads::get_current_thread()])
        .for_each(|thread| modules::add_thread_counters(thread, &mut counts.counters));
    if threads::may_have_unregistered_threads(&state.threads) {
        frames::mark_all(&mut counts, Event::LostFrames);
    }
    modules::add_shared_counters(&mut counts.counters);
    contexts::add_all(&mut counts);
    events::add_all(&mut counts);
    for (index, module) in modules::get_descriptors().iter().enumerate() {
        if module.code_sections.len == 0 && (context.is_some() || any_others) {
            counts.add_event(index, Event::InterruptedAnywhere, 1);
        }
        if module.races != 0 && state.threads.any_started() {
            counts.add_event(index, Event::Raced, 1);
        }
    }
    state.baseline.compute_unwritten(counts)
}

/// Adds what is unwritten to the profile. Returns whether it could.
pub fn dump_profile(dump_reason: DumpReason) -> bool {
    let stored = with_process(|state, destination| {
        state.finished = matches!(dump_reason, DumpReason::Exit | DumpReason::Signal(_));
        let counts = collect_unwritten(state, dump_reason);
        let stored = destination.store_counts(&counts);
        if stored && !state.finished {
            state.baseline.record_dump(&counts);
        }
        stored
    });
    stored == Some(true)
}
