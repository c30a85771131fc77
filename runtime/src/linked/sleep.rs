//! The sleep functions, which continue for the remaining time after the runtime has stopped the thread.

use core::ffi::{c_int, c_uint, c_void};
use core::ptr;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::interposers::{__errno_location, Original, to_c_string};
use super::threads;

/// `struct timespec`.
type Time = [i64; 2];

const EINTR: c_int = 4;

unsafe extern "C" {
    fn clock_nanosleep(
        clock: c_int,
        flags: c_int,
        requested: *const Time,
        left: *mut Time,
    ) -> c_int;
    fn __poll(files: *mut c_void, count: usize, milliseconds: c_int) -> c_int;
    fn dladdr(address: usize, info: *mut [usize; 4]) -> c_int;
}

/// Makes `$name` call `$replacement`, unless a library other than the C library defines it.
macro_rules! replace_unless_overridden {
    ($($name:ident => $replacement:ident;)+) => {$(
        mod $name {
            use super::{AtomicU8, Original, Relaxed, is_in_libc, to_c_string};

            extern "C" fn select_definition() -> usize {
                const UNKNOWN: u8 = 2;
                static NEXT: Original = Original::new(to_c_string(concat!(stringify!($name), "\0")));
                static IS_IN_LIBC: AtomicU8 = AtomicU8::new(UNKNOWN);
                if IS_IN_LIBC.load(Relaxed) == UNKNOWN {
                    IS_IN_LIBC.store(is_in_libc(NEXT.address()).into(), Relaxed);
                }
                match IS_IN_LIBC.load(Relaxed) {
                    0 => NEXT.address(),
                    _ => super::$replacement as *const () as usize,
                }
            }

            intercept!($name => select_definition);
        }
    )+};
}

replace_unless_overridden! {
    nanosleep => sleep_for;
    usleep => sleep_microseconds;
    sleep => sleep_seconds;
    pause => sleep_until_signal;
}

fn is_in_libc(address: usize) -> bool {
    static LIBC_FUNCTION: Original = Original::new(c"gnu_get_libc_version");
    let get_object_base = |address| {
        let mut info = [0; 4];
        // SAFETY: `info` is laid out as `Dl_info`.
        unsafe { dladdr(address, &raw mut info) };
        info[1]
    };
    get_object_base(address) == get_object_base(LIBC_FUNCTION.address())
}

/// Repeats `wait`, which returns an error number, for as long as only the runtime interrupts it.
fn retry_after_stop(mut wait: impl FnMut() -> c_int) -> c_int {
    let thread = threads::get_current_thread();
    let woken = &thread.woken;
    loop {
        woken.store(false, SeqCst);
        thread.is_sleeping.store(true, SeqCst);
        let error = wait();
        thread.is_sleeping.store(false, SeqCst);
        match error {
            0 => return 0,
            EINTR if woken.load(SeqCst) => {}
            error => {
                // SAFETY: it is the calling thread's `errno`.
                unsafe { *__errno_location() = error };
                return -1;
            }
        }
    }
}

unsafe extern "C" fn sleep_for(mut requested: *const Time, left: *mut Time) -> c_int {
    let mut own = [0; 2];
    let left = if left.is_null() { &raw mut own } else { left };
    // SAFETY: the caller passes what `nanosleep` requires.
    retry_after_stop(|| unsafe {
        clock_nanosleep(0, 0, core::mem::replace(&mut requested, left), left)
    })
}

extern "C" fn sleep_microseconds(count: c_uint) -> c_int {
    let count = i64::from(count);
    // SAFETY: the time is valid.
    unsafe {
        sleep_for(
            &[count / 1_000_000, count % 1_000_000 * 1000],
            ptr::null_mut(),
        )
    }
}

extern "C" fn sleep_seconds(count: c_uint) -> c_uint {
    let mut left = [0; 2];
    // SAFETY: both times are valid.
    if unsafe { sleep_for(&[count.into(), 0], &raw mut left) } == 0 {
        0
    } else {
        left[0] as c_uint
    }
}

extern "C" fn sleep_until_signal() -> c_int {
    // SAFETY: there are no files, so only a signal ends the wait.
    retry_after_stop(|| unsafe {
        if __poll(ptr::null_mut(), 0, -1) < 0 {
            *__errno_location()
        } else {
            0
        }
    })
}
