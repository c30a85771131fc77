//! Linux system calls, made directly. They are safe in a signal handler, leave `errno` alone, and
//! cannot be captured by a program that defines its own `read` or `rename`.

/// The number of an error, as in `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

macro_rules! numbers {
    ($($(#[$attribute:meta])* $name:ident = $x86_64:literal, $aarch64:literal;)*) => {$(
        $(#[$attribute])*
        pub const $name: usize = if cfg!(target_arch = "x86_64") { $x86_64 } else { $aarch64 };
    )*};
}

numbers! {
    WRITE = 1, 64;
    CLOSE = 3, 57;
    PREAD = 17, 67;
    GETPID = 39, 172;
    FLOCK = 73, 32;
    FCHMOD = 91, 52;
    OPENAT = 257, 56;
    FSTATAT = 262, 79;
    UNLINKAT = 263, 35;
    RENAMEAT = 264, 38;
    LINKAT = 265, 37;
    READLINKAT = 267, 78;
    RENAMEAT2 = 316, 276;
    MKDIRAT = 258, 34;
    FCHOWN = 93, 55;
    FCHMODAT = 268, 53;
    FTRUNCATE = 77, 46;
    UNAME = 63, 160;
    MPROTECT = 10, 226;
    CLOCK_GETTIME = 228, 113;
    READ = 0, 63;
    FCNTL = 72, 25;
    PERF_EVENT_OPEN = 298, 241;
    MMAP = 9, 222;
    MUNMAP = 11, 215;
    SIGACTION = 13, 134;
    SIGPROCMASK = 14, 135;
    KILL = 62, 129;
    GETCWD = 79, 17;
    SIGPENDING = 127, 136;
    SIGTIMEDWAIT = 128, 137;
    SIGALTSTACK = 131, 132;
    GETTID = 186, 178;
    FUTEX = 202, 98;
    EXIT_GROUP = 231, 94;
    PRLIMIT = 302, 261;
    TGKILL = 234, 131;
}

/// Makes a system call, passing zero for the arguments that are left out.
///
/// # Safety
/// The arguments must be what that call requires.
pub unsafe fn invoke_syscall<const N: usize>(
    number: usize,
    given: [usize; N],
) -> Result<usize, Errno> {
    let arguments: [usize; 6] =
        core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: the kernel's calling convention, with the arguments that the caller vouches for.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            in("x4") arguments[4], in("x5") arguments[5],
            options(nostack),
        );
    }
    if (-4095..0).contains(&result) {
        Err(Errno(-result as i32))
    } else {
        Ok(result as usize)
    }
}

/// The calling process's id.
pub fn process_id() -> usize {
    // SAFETY: takes no argument, and cannot fail.
    unsafe { invoke_syscall(GETPID, []) }.unwrap_or(0)
}
