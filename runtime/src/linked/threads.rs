//! Knows every thread, and keeps the counters of each when it ends.

use core::cell::Cell;
use core::ffi::{c_int, c_uint, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::interposers::Original;
use super::restart::{self, RestartState};
use super::{collect, contexts, events, kernel, machine, modules, stop};
use toyprof_format::{Counts, Event};

/// Lets the handler of a stack overflow run. A handler of the program's that asks for a signal
/// stack and has set none up runs here too, hence the size.
const SIGNAL_STACK_BYTES: usize = 1 << 20;

/// glibc runs destructors this many times, for as long as they set their keys again.
const DESTRUCTOR_ROUNDS: usize = 4;

const KEYS_AT_HAND: usize = 32;

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
/// A new thread's routine, its argument, and its creator's signal mask unless the attributes have one.
type Launch = (Routine, *mut c_void, Option<u64>);
/// `pthread_attr_t`.
type Attributes = [usize; if cfg!(target_arch = "x86_64") { 7 } else { 8 }];

unsafe extern "C" {
    static __libc_single_threaded: u8;
    fn __libc_malloc(bytes: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
    fn pthread_atfork(
        prepare: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
    ) -> c_int;
    fn pthread_key_create(key: *mut c_uint, destructor: extern "C" fn(usize)) -> c_int;
    fn pthread_key_delete(key: c_uint) -> c_int;
    fn free(block: *mut c_void);
    fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
    fn pthread_attr_getsigmask_np(attributes: *const Attributes, mask: *mut [u64; 16]) -> c_int;
    fn pthread_attr_init(attributes: *mut Attributes) -> c_int;
    fn pthread_attr_getstack(
        attributes: *const Attributes,
        start: *mut usize,
        bytes: *mut usize,
    ) -> c_int;
    fn pthread_attr_getstacksize(attributes: *const Attributes, bytes: *mut usize) -> c_int;
    fn pthread_attr_setstacksize(attributes: *mut Attributes, bytes: usize) -> c_int;
}

/// A thread's own record, which starts out as zeros. Other threads touch it only while they hold
/// the runtime's lock, and then only its links, its id and what is atomic.
pub struct Thread {
    next: Cell<*const Thread>,
    previous: Cell<*const Thread>,
    pub id: Cell<usize>,
    /// A walk that ends just above this address has seen every frame.
    pub stack_base: Cell<usize>,
    signal_stack: Cell<usize>,
    mask_before_fork: Cell<u64>,
    /// See [`super::lock::attempt`].
    pub escape: Cell<usize>,
    /// Requests to stop that it has not seen yet.
    pub questions: AtomicU32,
    /// The last round of requests that it answered.
    pub acknowledged: Cell<u32>,
    /// A request to stop cut its last system call short.
    pub woken: AtomicBool,
    /// It is in one of the functions of `sleep`, which retry by themselves.
    pub is_sleeping: AtomicBool,
    pub restart: RestartState,
    /// Null until it enters a function that has contexts.
    pub tree: AtomicPtr<contexts::Tree>,
    pub meter: events::Meter,
}

pub fn get_current_thread() -> &'static Thread {
    // SAFETY: zeros are a valid record, and a thread leaves the list before its variables go.
    unsafe { &*machine::get_thread_record() }
}

/// The threads that are running.
pub struct Threads {
    first: *const Thread,
    /// The signal stacks of threads that have ended, each starting with the address of the next.
    spare_stack: usize,
    started: usize,
}

impl Threads {
    pub const NONE: Self = Self {
        first: ptr::null(),
        spare_stack: 0,
        started: 0,
    };

    /// All but the calling thread.
    pub fn others(&self) -> impl Iterator<Item = &'static Thread> {
        // SAFETY: the list links live records.
        core::iter::successors(unsafe { self.first.as_ref() }, |thread| unsafe {
            thread.next.get().as_ref()
        })
        .filter(|&thread| !ptr::eq(thread, get_current_thread()))
    }

    /// Whether there has ever been a second thread.
    pub fn any_started(&self) -> bool {
        self.started > 1
    }

    pub fn adopt_current(&mut self) {
        let thread = get_current_thread();
        thread.id.set(kernel::thread_id());
        thread.previous.set(ptr::null());
        thread.next.set(self.first);
        // SAFETY: the list links live records.
        if let Some(first) = unsafe { self.first.as_ref() } {
            first.previous.set(thread);
        }
        self.first = thread;
        self.started += 1;
    }

    fn remove_current(&mut self) {
        let (previous, next) = (
            get_current_thread().previous.get(),
            get_current_thread().next.get(),
        );
        // SAFETY: the list links live records.
        unsafe {
            next.as_ref().inspect(|next| next.previous.set(previous));
            match previous.as_ref() {
                Some(previous) => previous.next.set(next),
                None => self.first = next,
            }
        }
    }

    fn lend_signal_stack(&mut self) {
        // Such as AddressSanitizer's, which it unmaps when the thread ends.
        if kernel::get_signal_stack().is_some() {
            return;
        }
        let stack = match self.spare_stack {
            0 => kernel::map_stack(SIGNAL_STACK_BYTES),
            // SAFETY: a spare stack starts with the address of the next.
            spare => core::mem::replace(&mut self.spare_stack, unsafe { *(spare as *const usize) }),
        };
        if stack != 0 {
            kernel::set_signal_stack(stack, SIGNAL_STACK_BYTES);
        }
        get_current_thread().signal_stack.set(stack);
    }

    fn take_back_signal_stack(&mut self) {
        let stack = get_current_thread().signal_stack.take();
        if stack != 0 {
            if kernel::get_signal_stack() == Some(stack) {
                kernel::set_signal_stack(0, 0);
            }
            // SAFETY: the stack is mapped, and no longer in use.
            unsafe { *(stack as *mut usize) = core::mem::replace(&mut self.spare_stack, stack) };
        }
    }
}

/// Whether a thread has been started other than through the runtime's `pthread_create`, as it is
/// when the executable has its own definition. Such a thread's counters are lost.
pub fn may_have_unregistered_threads(threads: &Threads) -> bool {
    // SAFETY: glibc writes it only while the process has one thread.
    let is_multithreaded = unsafe { (&raw const __libc_single_threaded).read_volatile() } == 0;
    is_multithreaded && !threads.any_started() && !HAS_CREATED_THREAD.load(Relaxed)
}

/// Whether the runtime has asked glibc for a thread, in this process or before a `fork`.
static HAS_CREATED_THREAD: AtomicBool = AtomicBool::new(false);

/// Precedes each request to glibc for a thread that will register itself.
pub fn prepare_for_thread() {
    super::start_runtime();
    // Only a process with a second thread stops one, so other programs start without this.
    restart::resolve_wrappers();
    HAS_CREATED_THREAD.store(true, Relaxed);
}

static KEY: AtomicU32 = AtomicU32::new(0);

/// Registers the main thread.
pub fn register_main_thread(stack_base: usize) {
    // SAFETY: the functions last as long as the process.
    unsafe {
        // Destructors run in the order of their keys, and those past these make glibc allocate.
        let mut keys = [0; KEYS_AT_HAND];
        let made = keys
            .iter_mut()
            .map_while(|key| (pthread_key_create(key, on_thread_end) == 0).then_some(*key));
        let made = made
            .take_while(|&key| (key as usize) < KEYS_AT_HAND - 1)
            .count()
            .min(KEYS_AT_HAND - 1);
        KEY.store(keys[made], Relaxed);
        keys[..made]
            .iter()
            .for_each(|&key| _ = pthread_key_delete(key));
        pthread_atfork(before_fork, after_fork, in_child);
    }
    register_thread(stack_base);
}

pub fn register_thread(stack_base: usize) {
    get_current_thread().stack_base.set(stack_base);
    let registered = collect::with_state(|state| {
        state.threads.adopt_current();
        state.threads.lend_signal_stack();
    });
    if registered.is_some() {
        // SAFETY: the key was created at start-up.
        unsafe { pthread_setspecific(KEY.load(Relaxed), 1) };
    } else if !modules::get_descriptors().is_empty() {
        // The profile is closed, so whatever it ran before the end would go uncounted.
        kernel::wait_futex(&AtomicU32::new(0), 0, Some(stop::LIBRARY_GRACE_PERIOD));
    }
}

/// Waits for the last round, since the program's own destructors count too.
extern "C" fn on_thread_end(epoch: usize) {
    if epoch < DESTRUCTOR_ROUNDS {
        // SAFETY: the key was created at start-up.
        unsafe { pthread_setspecific(KEY.load(Relaxed), epoch + 1) };
        return;
    }
    let mask = kernel::set_mask(kernel::QUIET);
    let is_last = collect::with_state(|state| {
        modules::retire_own_counters(&mut state.get_base_mut().counters);
        mark_own_free(state.get_base_mut());
        contexts::end_thread();
        events::close_event();
        state.threads.remove_current();
        state.threads.take_back_signal_stack();
        state.threads.others().next().is_none()
    });
    // A handler that ran here would go uncounted, but the last thread goes on to run `exit`.
    if is_last == Some(true) {
        kernel::set_mask(mask);
    }
}

/// glibc calls `free` after a thread's last destructor, when its counters have been given up.
fn mark_own_free(counts: &mut Counts) {
    if let Some(modules::CodeAddress {
        module,
        section,
        offset,
        ..
    }) = modules::find_code_address(free as *const () as usize)
        && modules::get_descriptors()[module].thread_counters.is_some()
        && let Some((point, _)) = section.find_site(offset)
    {
        counts.add_event(module, Event::Unreadable { point }, 1);
    }
}

/// A signal must not find the child before it has set its parent's counts aside.
extern "C" fn before_fork() {
    get_current_thread()
        .mask_before_fork
        .set(kernel::set_mask(kernel::QUIET));
}

extern "C" fn after_fork() {
    kernel::set_mask(get_current_thread().mask_before_fork.get());
}

extern "C" fn in_child() {
    // SAFETY: the child has one thread.
    unsafe { super::signals::reset_handlers() };
    collect::become_child();
    after_fork();
}

replace!(pthread_create => create_thread);
replace!(thrd_create => create_c11);

unsafe extern "C" fn create_thread(
    handle: *mut usize,
    attributes: *const Attributes,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    type Create =
        unsafe extern "C" fn(*mut usize, *const Attributes, Routine, *mut c_void) -> c_int;
    const EAGAIN: c_int = 11;
    static ORIGINAL: Original = Original::new(c"pthread_create");

    // SAFETY: the caller passes what `pthread_create` requires, and `run` frees the block.
    unsafe {
        let original = core::mem::transmute::<usize, Create>(ORIGINAL.address());
        prepare_for_thread();
        let launch = __libc_malloc(size_of::<Launch>());
        if launch.is_null() {
            return EAGAIN;
        }
        // The thread inherits this mask, so no handler runs on it before it has registered.
        let mask = kernel::set_mask(kernel::QUIET);
        let has_own_mask =
            !attributes.is_null() && pthread_attr_getsigmask_np(attributes, &mut [0; 16]) == 0;
        launch
            .cast::<Launch>()
            .write((routine, argument, (!has_own_mask).then_some(mask)));
        let error = original(
            handle,
            &with_space_for_counters(attributes.as_ref()),
            run_thread,
            launch,
        );
        kernel::set_mask(mask);
        if error != 0 {
            __libc_free(launch);
        }
        error
    }
}

unsafe extern "C" fn create_c11(
    handle: *mut usize,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    // SAFETY: a routine that returns `int` leaves it where `thrd_join` looks.
    if unsafe { create_thread(handle, ptr::null(), routine, argument) } == 0 {
        0
    } else {
        THRD_ERROR
    }
}

/// glibc takes a thread's variables out of its stack, which should be no smaller for the counters.
fn with_space_for_counters(given: Option<&Attributes>) -> Attributes {
    let (mut attributes, mut start, mut bytes) = (given.copied().unwrap_or_default(), 0, 0);
    // SAFETY: the copy is only read, never destroyed, so it may share what the original points to.
    unsafe {
        if given.is_none() {
            pthread_attr_init(&raw mut attributes);
        }
        pthread_attr_getstack(&raw const attributes, &raw mut start, &raw mut bytes);
        let has_own_stack = start.wrapping_add(bytes) != 0;
        if !has_own_stack {
            pthread_attr_getstacksize(&raw const attributes, &raw mut bytes);
            pthread_attr_setstacksize(
                &raw mut attributes,
                bytes + (8 * modules::counter_count()).next_multiple_of(4096),
            );
        }
    }
    attributes
}

extern "C" fn run_thread(launch: *mut c_void) -> *mut c_void {
    // SAFETY: `create` filled the block for this thread alone.
    let (routine, argument, creator_mask) = unsafe {
        let launched = launch.cast::<Launch>().read();
        __libc_free(launch);
        launched
    };
    let outermost = 0u8;
    register_thread(&raw const outermost as usize);
    if let Some(mask) = creator_mask {
        kernel::set_mask(mask);
    }
    routine(argument)
}
