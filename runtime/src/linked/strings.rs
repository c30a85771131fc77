//! A program may define `memcpy`, `strlen` and the like, and their counts must not include the
//! runtime's calls or the unwinder's.
//!
//! The runtime's own calls bind to the local symbols below. For the unwinder's, the linker is
//! given `--wrap` for each function of `toyprof_runtime::UNWINDER_CALLS` that the program defines.

use core::arch::global_asm;
use core::ffi::c_int;

use super::threads;

unsafe extern "C" {
    fn __memcpy_chk(to: *mut u8, from: *const u8, bytes: usize, room: usize) -> *mut u8;
    fn __memmove_chk(to: *mut u8, from: *const u8, bytes: usize, room: usize) -> *mut u8;
    fn __memset_chk(to: *mut u8, byte: c_int, bytes: usize, room: usize) -> *mut u8;
}

// The room and the reads are hidden from the optimiser, which would turn each function back into
// a call of itself.

unsafe extern "C" fn copy_bytes(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    // SAFETY: the caller passes what `memcpy` requires.
    unsafe { __memcpy_chk(to, from, bytes, core::hint::black_box(bytes)) }
}

unsafe extern "C" fn move_bytes(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    // SAFETY: the caller passes what `memmove` requires.
    unsafe { __memmove_chk(to, from, bytes, core::hint::black_box(bytes)) }
}

unsafe extern "C" fn fill_bytes(to: *mut u8, byte: c_int, bytes: usize) -> *mut u8 {
    // SAFETY: the caller passes what `memset` requires.
    unsafe { __memset_chk(to, byte, bytes, core::hint::black_box(bytes)) }
}

unsafe extern "C" fn find_byte(mut text: *const u8, requested: c_int) -> *const u8 {
    loop {
        // SAFETY: the caller passes a C string, and the loop ends at its NUL.
        match unsafe { text.read_volatile() } {
            byte if byte == requested as u8 => return text,
            0 => return core::ptr::null(),
            _ => text = text.wrapping_add(1),
        }
    }
}

unsafe extern "C" fn get_length(text: *const u8) -> usize {
    // SAFETY: the caller passes a C string.
    unsafe { find_byte(text, 0) as usize - text as usize }
}

unsafe extern "C" fn compare_bytes(left: *const u8, right: *const u8, bytes: usize) -> c_int {
    // SAFETY: the caller passes what `memcmp` requires.
    let read = |start: *const u8, index| c_int::from(unsafe { start.add(index).read_volatile() });
    (0..bytes)
        .map(|index| read(left, index) - read(right, index))
        .find(|&difference| difference != 0)
        .unwrap_or(0)
}

macro_rules! local {
    ($($name:ident => $own:ident),+) => {$(
        global_asm!(concat!(".set ", stringify!($name), ", {}"), sym $own);
    )+};
}

local!(memcpy => copy_bytes, memmove => move_bytes, memset => fill_bytes, strlen => get_length, bcmp => compare_bytes, memcmp => compare_bytes);

/// `$wrapper` is the runtime's own function during a walk, and the program's at any other time.
macro_rules! wrap {
    ($($wrapper:ident => $own:ident or $real:ident;)+) => {$(
        mod $wrapper {
            // Without `--wrap` nothing defines it, and nothing calls the wrapper.
            core::arch::global_asm!(concat!(".weak ", stringify!($real)));
            unsafe extern "C" {
                fn $real();
            }

            extern "C" fn choose_implementation() -> usize {
                if super::threads::get_current_thread().escape.get() == 0 {
                    $real as *const () as usize
                } else {
                    super::$own as *const () as usize
                }
            }

            intercept!($wrapper => choose_implementation);
        }
    )+};
}

wrap! {
    __wrap_memcpy => copy_bytes or __real_memcpy;
    __wrap_memset => fill_bytes or __real_memset;
    __wrap_strchr => find_byte or __real_strchr;
    __wrap_strlen => get_length or __real_strlen;
}
