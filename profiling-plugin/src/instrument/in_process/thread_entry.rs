//! Gives each thread that runs in-process code a region of counters, on x86-64.
//!
//! The segment `gs`, which Linux programs leave unused, points to the region, so that an update is
//! `add qword gs:[offset], 1`. A new thread inherits its parent's `gs` but not its thread-local
//! variables. So wherever the host can enter, generated code runs
//!
//! ```text
//! cmp  qword fs:[region], 0
//! jne  +8
//! call fs:[routine]          ; changes no register
//! ```
//!
//! Both slots use the initial-exec model, which keeps their offsets fixed even in a host that is
//! itself a shared library.

/// The offsets of the two thread-local slots from the thread pointer.
#[derive(Clone, Copy)]
pub struct Slots {
    /// The address of the thread's region, or 0.
    pub region: i32,
    /// The address of the routine that registers the thread.
    pub routine: i32,
}

/// `None`, since only x86-64 has a spare segment.
#[cfg(not(target_arch = "x86_64"))]
pub fn get_slots() -> Option<Slots> {
    None
}

#[cfg(target_arch = "x86_64")]
pub use x86_64::get_slots;

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::arch::{asm, global_asm};
    use std::cell::Cell;
    use std::sync::OnceLock;

    use super::super::regions::{self, Region};
    use super::Slots;

    // From Linux's `asm/prctl.h`.
    const ARCH_SET_GS: libc::c_int = 0x1001;
    const ARCH_GET_GS: libc::c_int = 0x1004;

    // The routine saves what the System V convention lets `register_thread` clobber. Cranelift uses
    // only the low 128 bits of a vector register, and keeps nothing below the stack pointer.
    global_asm!(
        ".pushsection .tdata,\"awT\",@progbits",
        ".balign 8",
        ".globl toyprof_thread_slots",
        ".hidden toyprof_thread_slots",
        "toyprof_thread_slots:",
        ".quad 0",
        ".quad 2f",
        ".popsection",
        "2:",
        "push rbp",
        "mov rbp, rsp",
        ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\register",
        ".endr",
        "sub rsp, 256",
        "and rsp, -16",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps [rsp + 16 * \\index], xmm\\index",
        ".endr",
        "call {register_thread}",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps xmm\\index, [rsp + 16 * \\index]",
        ".endr",
        "lea rsp, [rbp - 72]",
        ".irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "pop \\register",
        ".endr",
        "pop rbp",
        "ret",
        register_thread = sym register_thread,
    );

    /// `None` if the host uses `gs` itself.
    pub fn get_slots() -> Option<Slots> {
        static SLOTS: OnceLock<Option<Slots>> = OnceLock::new();
        *SLOTS.get_or_init(|| {
            let mut segment_base = usize::MAX;
            // SAFETY: the system call writes one word to `segment_base`.
            unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_GET_GS, &raw mut segment_base) };
            let region = i32::try_from(get_region_slot_offset()).ok()?;
            (segment_base == 0).then_some(Slots {
                region,
                routine: region + size_of::<usize>() as i32,
            })
        })
    }

    fn get_region_slot_offset() -> isize {
        let offset;
        // SAFETY: this reads an entry of the global offset table.
        unsafe {
            asm!(
                "mov {}, qword ptr [rip + toyprof_thread_slots@gottpoff]",
                out(reg) offset,
                options(nostack, pure, readonly, preserves_flags),
            );
        }
        offset
    }

    fn set_region_slot(address: usize) {
        // SAFETY: the slot is this thread's, and no Rust reference to it exists.
        unsafe {
            asm!(
                "mov qword ptr fs:[{}], {}",
                in(reg) get_region_slot_offset(),
                in(reg) address,
                options(nostack, preserves_flags),
            );
        }
    }

    /// Releases the thread's region when the thread ends.
    struct Registration(Cell<Option<Region>>);

    impl Drop for Registration {
        fn drop(&mut self) {
            set_region_slot(0);
            if let Some(region) = self.0.take() {
                regions::release_region(region);
            }
        }
    }

    thread_local! {
        static REGISTRATION: Registration = const { Registration(Cell::new(None)) };
    }

    extern "C" fn register_thread() {
        let region = regions::acquire_region().expect("address space for a thread's counters");
        // SAFETY: nothing else in this process uses `gs`.
        let status =
            unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, region.get_address()) };
        assert_eq!(status, 0, "`arch_prctl` sets `gs`, since it could read it");
        set_region_slot(region.get_address());
        // Code that a later thread-local destructor runs keeps this region for good.
        let _ = REGISTRATION.try_with(|registration| registration.0.set(Some(region)));
    }
}
