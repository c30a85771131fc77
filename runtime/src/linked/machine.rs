//! Everything in the runtime that is written in assembly or depends on the processor.

use core::arch::{asm, global_asm};
use core::ffi::c_void;

use super::threads::Thread;
use crate::Architecture;

const IS_X86_64: bool = cfg!(target_arch = "x86_64");

pub const ARCHITECTURE: Architecture = if IS_X86_64 {
    Architecture::X86_64
} else {
    Architecture::Aarch64
};

/// The DWARF number of the frame pointer, which is 16 bytes below the CFA of a Cranelift frame.
pub const FRAME_POINTER: u8 = if IS_X86_64 { 6 } else { 29 };

/// The registers of an interrupted thread: the kernel's `ucontext_t`, as words.
#[derive(Clone, Copy)]
pub struct Context(*mut usize);

impl Context {
    const RESULT: usize = if IS_X86_64 { 18 } else { 23 };
    const LINK: usize = 53;
    const STACK: usize = if IS_X86_64 { 20 } else { 54 };
    const COUNTER: usize = if IS_X86_64 { 21 } else { 55 };
    const MASK: usize = if IS_X86_64 { 37 } else { 5 };

    /// # Safety
    /// `context` must be the third argument of a signal handler that is still running.
    pub unsafe fn new(context: *mut c_void) -> Self {
        Self(context.cast())
    }

    /// # Safety
    /// `frame` must be where the stack pointer is when a handler that is still running returns.
    pub unsafe fn in_signal_frame(frame: usize) -> Self {
        const SIGNAL_INFO_BYTES: usize = 128;
        Self((frame + if IS_X86_64 { 0 } else { SIGNAL_INFO_BYTES }) as *mut usize)
    }

    fn get(self, word: usize) -> usize {
        // SAFETY: each of the constants above is within the context.
        unsafe { self.0.add(word).read_volatile() }
    }

    fn set(self, word: usize, value: usize) {
        // SAFETY: as in `get`.
        unsafe { self.0.add(word).write_volatile(value) }
    }

    pub fn program_counter(self) -> usize {
        self.get(Self::COUNTER)
    }

    /// One of aarch64's general registers; 31 is the stack pointer.
    pub fn read_register(self, number: u32) -> usize {
        self.get(Self::RESULT + number as usize)
    }

    pub fn skip_bytes(self, bytes: usize) {
        self.set(Self::COUNTER, self.program_counter() + bytes);
    }

    /// Whether the signal made a system call fail with `EINTR`.
    pub fn interrupted_a_call(self) -> bool {
        self.get(Self::RESULT) as isize == -4
    }

    pub fn stack_pointer(self) -> usize {
        self.get(Self::STACK)
    }

    pub fn blocked_signals(self) -> u64 {
        self.get(Self::MASK) as u64
    }

    /// The words of a system call's first four arguments.
    const CALL_ARGUMENTS: [usize; 4] = if IS_X86_64 {
        [13, 14, 17, 7]
    } else {
        [23, 24, 25, 26]
    };

    pub fn get_call_argument(self, index: usize) -> usize {
        self.get(Self::CALL_ARGUMENTS[index])
    }

    pub fn set_call_argument(self, index: usize, value: usize) {
        self.set(Self::CALL_ARGUMENTS[index], value);
    }

    /// On x86-64, the number of the system call that has just returned, if the code is
    /// `mov eax, NUMBER; syscall`.
    pub fn decode_call_number(self) -> Option<usize> {
        const RCX: usize = 19;
        const MIN_PAGE_BYTES: usize = 4096;
        let end = self.program_counter();
        // `syscall` leaves its return address in `rcx`.
        if !IS_X86_64 || self.get(RCX) != end || end % MIN_PAGE_BYTES < 7 {
            return None;
        }
        // SAFETY: the bytes are in the page of code that the thread has just executed.
        match unsafe { ((end - 7) as *const [u8; 7]).read() } {
            [0xb8, low, high, 0, 0, 0x0f, 0x05] => Some(u16::from_le_bytes([low, high]).into()),
            _ => None,
        }
    }

    /// Steps back to the system call that has just returned, with `result_register` as it was before.
    pub fn rewind_call(self, result_register: usize) {
        self.set(Self::RESULT, result_register);
        self.set(
            Self::COUNTER,
            self.program_counter() - if IS_X86_64 { 2 } else { 4 },
        );
    }

    /// Lets `signals` through once the handler returns.
    pub fn unblock_signals(self, signals: u64) {
        self.set(Self::MASK, self.get(Self::MASK) & !signals as usize);
    }

    /// Runs `walk` as if the thread stood in the call that brought it here. That is right for code
    /// without unwind tables that has no frame: a stub, or the target of a null function pointer.
    pub fn in_caller<T>(self, walk: impl FnOnce(&dyn Fn()) -> T) -> T {
        let (counter, stack) = (self.program_counter(), self.get(Self::STACK));
        let outcome = walk(&|| {
            if IS_X86_64 {
                // SAFETY: `walk` runs this where a fault is caught.
                self.set(
                    Self::COUNTER,
                    unsafe { (stack as *const usize).read_volatile() }.wrapping_sub(1),
                );
                self.set(Self::STACK, stack + 8);
            } else {
                self.set(Self::COUNTER, self.get(Self::LINK).wrapping_sub(1));
            }
        });
        self.set(Self::COUNTER, counter);
        self.set(Self::STACK, stack);
        outcome
    }
}

unsafe extern "C" {
    /// Calls `function(argument)`, on `stack` unless that is null, and returns true. Meanwhile
    /// `*mark` is what [`toyprof_escape`] needs to make it return false instead.
    pub fn toyprof_call_on(
        argument: *mut c_void,
        function: extern "C" fn(*mut c_void),
        stack: *mut u8,
        mark: *mut usize,
    ) -> bool;
    pub fn toyprof_escape(mark: usize) -> !;
    fn _setjmp(buffer: *mut JumpBuffer) -> i32;
}

/// glibc's `jmp_buf`, as words.
pub type JumpBuffer = [usize; 40];

/// The stack pointer that a `longjmp` to `buffer` restores. glibc stores it scrambled with a
/// secret, which a buffer filled at a known stack pointer gives away.
///
/// # Safety
/// `buffer` must have been filled by `setjmp`.
pub unsafe fn jump_target(buffer: *const JumpBuffer) -> usize {
    let (word, rotation) = if IS_X86_64 { (6, 17) } else { (13, 0) };
    let mut own: JumpBuffer = [0; 40];
    let mut stack = 0usize;
    // SAFETY: an ordinary call, and nothing ever jumps to `own`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov r12, rsp", "call {}@PLT", sym _setjmp, in("rdi") &raw mut own, inout("r12") stack, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("mov x20, sp", "bl {}", sym _setjmp, in("x0") &raw mut own, inout("x20") stack, clobber_abi("C"));
        (buffer.cast::<usize>().add(word).read() ^ own[word]).rotate_right(rotation) ^ stack
    }
}

/// What the offsets of thread-local variables count from.
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps it there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", out(reg) pointer, options(nostack, nomem));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem));
    }
    pointer
}

/// The calling thread's record. Stable Rust without `std` has no thread-local variables.
pub fn get_thread_record() -> *mut Thread {
    let record;
    // SAFETY: the local-exec sequence for the variable defined below.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {0}, fs:0", "lea {0}, [{0} + toyprof_thread@tpoff]", out(reg) record, options(nostack, nomem));
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mrs {0}, tpidr_el0",
            "add {0}, {0}, #:tprel_hi12:toyprof_thread",
            "add {0}, {0}, #:tprel_lo12_nc:toyprof_thread",
            out(reg) record,
            options(nostack, nomem),
        );
    }
    record
}

global_asm!(
    ".pushsection .tbss.toyprof_thread,\"awT\",%nobits",
    ".balign 16",
    ".type toyprof_thread, %tls_object",
    "toyprof_thread: .zero {size}",
    ".popsection",
    size = const size_of::<Thread>(),
);

#[cfg(target_arch = "x86_64")]
global_asm!(include_str!("x86_64.s"), options(raw));
#[cfg(target_arch = "aarch64")]
global_asm!(include_str!("aarch64.s"), options(raw));

/// Defines the C function `$name` as a few instructions. It is weak, so that a program may have
/// its own function of that name, and it takes the place of the C library's for shared libraries too.
macro_rules! weak_function {
    ($name:ident, $target:path, $x86_64:literal, $aarch64:literal) => {
        #[cfg(target_arch = "x86_64")]
        weak_function!(@define $name, $target, $x86_64);
        #[cfg(target_arch = "aarch64")]
        weak_function!(@define $name, $target, $aarch64);
    };
    (@define $name:ident, $target:path, $code:literal) => {
        core::arch::global_asm!(
            ".pushsection .text",
            ".balign 4",
            concat!(".weak ", stringify!($name)),
            concat!(".type ", stringify!($name), ", %function"),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            $code,
            ".cfi_endproc",
            ".popsection",
            sym $target,
        );
    };
}

/// Makes `$target` the C functions named.
macro_rules! replace {
    ($($name:ident),+ => $target:path) => {$(
        weak_function!($name, $target, "jmp {}", "b {}");
    )+};
}

/// Makes the C function `$name` call `$before` with its first arguments, then carry on, with all
/// of them, at the address that `$before` returns. This works for variadic functions too.
macro_rules! intercept {
    ($name:ident => $before:path) => {
        weak_function!(
            $name,
            $before,
            "lea r11, [rip + {}]\n jmp toyprof_intercept",
            "adrp x9, {0}\n add x9, x9, :lo12:{0}\n b toyprof_intercept"
        );
    };
}
