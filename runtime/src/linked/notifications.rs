//! The threads of `SIGEV_THREAD` notifications, which glibc starts without `pthread_create`.

use core::ffi::{CStr, c_char, c_int};
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

use super::interposers::{RTLD_NEXT, mark_untracked_thread, to_c_string};
use super::threads;

const SIGEV_THREAD: c_int = 2;

unsafe extern "C" {
    fn dlvsym(handle: isize, name: *const c_char, version: *const c_char) -> usize;
}

/// `struct sigevent`.
#[repr(C)]
#[derive(Clone, Copy)]
struct SignalEvent {
    value: usize,
    signal: c_int,
    kind: c_int,
    callback: usize,
    rest: [usize; 5],
}

type Callback = extern "C" fn(usize);

/// The program's distinct callbacks. A table of functions, unlike a record for each timer, needs no freeing.
static CALLBACKS: [AtomicUsize; TRAMPOLINES.len()] = [const { AtomicUsize::new(0) }; _];

macro_rules! list_trampolines {
    ($($index:literal)+) => { [$(run_callback::<$index>),+] };
}
const TRAMPOLINES: [Callback; 16] = list_trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

extern "C" fn run_callback<const INDEX: usize>(value: usize) {
    let outermost = 0u8;
    threads::register_thread(&raw const outermost as usize);
    // SAFETY: the program gave this function for a notification.
    unsafe { core::mem::transmute::<usize, Callback>(CALLBACKS[INDEX].load(SeqCst))(value) }
}

/// Calls the original `name` through `call`, with a copy of `event` whose callback first registers
/// its thread.
///
/// # Safety
/// `event` must be null or valid.
unsafe fn call_with_trampoline(
    name: &CStr,
    event: *const SignalEvent,
    call: impl FnOnce(usize, *const SignalEvent) -> c_int,
) -> c_int {
    // SAFETY: the caller vouches for it.
    let mut copy = unsafe { event.as_ref() }.copied();
    if let Some(event) = copy.as_mut().filter(|event| event.kind == SIGEV_THREAD) {
        threads::prepare_for_thread();
        let claim =
            |slot: &AtomicUsize| match slot.compare_exchange(0, event.callback, SeqCst, SeqCst) {
                Ok(_) => true,
                Err(callback) => callback == event.callback,
            };
        match CALLBACKS.iter().position(claim) {
            Some(index) => event.callback = TRAMPOLINES[index] as usize,
            None => mark_untracked_thread(0),
        }
    }
    call(
        find_original(name),
        copy.as_ref().map_or(ptr::null(), ptr::from_ref),
    )
}

fn find_original(name: &CStr) -> usize {
    // SAFETY: both are C strings.
    unsafe { dlvsym(RTLD_NEXT, name.as_ptr(), c"GLIBC_2.34".as_ptr()) }
}

replace!(timer_create => create_timer);
replace!(mq_notify => request_queue_notification);

unsafe extern "C" fn create_timer(clock: c_int, event: *const SignalEvent, timer: usize) -> c_int {
    type Original = extern "C" fn(c_int, *const SignalEvent, usize) -> c_int;
    // SAFETY: the caller passes what `timer_create` requires.
    unsafe {
        call_with_trampoline(c"timer_create", event, |original, event| {
            core::mem::transmute::<usize, Original>(original)(clock, event, timer)
        })
    }
}

unsafe extern "C" fn request_queue_notification(queue: c_int, event: *const SignalEvent) -> c_int {
    type Original = extern "C" fn(c_int, *const SignalEvent) -> c_int;
    // SAFETY: the caller passes what `mq_notify` requires.
    unsafe {
        call_with_trampoline(c"mq_notify", event, |original, event| {
            core::mem::transmute::<usize, Original>(original)(queue, event)
        })
    }
}

/// These functions keep the caller's `struct sigevent`, which is at an offset from one of their
/// arguments. So its callback cannot be replaced, and the counts are marked inexact.
macro_rules! notifying {
    ($($($name:ident),+ => $argument:literal + $offset:literal;)+) => {$($(
        mod $name {
            extern "C" fn before(a: usize, b: usize, c: usize, d: usize) -> usize {
                let name = const { super::to_c_string(concat!(stringify!($name), "\0")) };
                super::before_notification(name, [a, b, c, d][$argument], $offset)
            }

            intercept!($name => before);
        }
    )+)+};
}

notifying! {
    aio_read, aio_write, aio_read64, aio_write64 => 0 + 32;
    aio_fsync, aio_fsync64 => 1 + 32;
    lio_listio, lio_listio64, getaddrinfo_a => 3 + 0;
}

fn before_notification(name: &CStr, argument: usize, offset: usize) -> usize {
    // SAFETY: the argument is null or leads to a `struct sigevent`.
    if argument != 0
        && unsafe { (*((argument + offset) as *const SignalEvent)).kind } == SIGEV_THREAD
    {
        mark_untracked_thread(0);
    }
    find_original(name)
}
