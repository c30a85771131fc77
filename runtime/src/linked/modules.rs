//! The instrumented objects in this program, as the linker gathered them.

use alloc::vec::Vec;
use core::slice;

use super::machine;
use super::threads::Thread;
use crate::descriptor::{CodeSection, ModuleDescriptor, PendingValue, Site, Table};
use toyprof_format::compute_checksum;

// The section exists even if no object is instrumented, so that its bounds do.
core::arch::global_asm!(
    ".pushsection toyprof_modules,\"awR\",%progbits",
    ".balign 8",
    ".popsection"
);

unsafe extern "C" {
    static __start_toyprof_modules: u64;
    static __stop_toyprof_modules: u64;
    static __ehdr_start: [u64; 8];
}

pub fn get_descriptors() -> &'static [ModuleDescriptor] {
    let (start, stop) = (
        &raw const __start_toyprof_modules,
        &raw const __stop_toyprof_modules,
    );
    let count = (stop as usize - start as usize) / size_of::<ModuleDescriptor>();
    // SAFETY: the section holds descriptors and nothing else.
    unsafe { slice::from_raw_parts(start.cast(), count) }
}

/// Each module, with the index of its first counter among those of the program.
pub fn with_first_counters() -> impl Iterator<Item = (&'static ModuleDescriptor, usize)> {
    get_descriptors().iter().scan(0, |next, module| {
        Some((
            module,
            core::mem::replace(next, *next + module.counter_count as usize),
        ))
    })
}

pub fn counter_count() -> usize {
    get_descriptors()
        .iter()
        .map(|module| module.counter_count as usize)
        .sum()
}

pub fn collect_plans() -> Vec<&'static [u8]> {
    get_descriptors()
        .iter()
        .map(|module| module.plan.elements())
        .collect()
}

/// Adds the counters that `thread`, which must not be running, has of its own.
pub fn add_thread_counters(thread: &Thread, sums: &mut [u64]) {
    // Every thread's variables are laid out alike, so the distance between two records is also
    // the distance between their counters.
    let distance =
        (&raw const *thread as isize).wrapping_sub(machine::get_thread_record() as isize);
    for (module, first) in with_first_counters() {
        if let Some(own_counters) = module.thread_counters {
            add(
                own_counters().wrapping_byte_offset(distance),
                &mut sums[first..][..module.counter_count as usize],
            );
        }
    }
}

/// Moves the calling thread's counters into `sums`, as it ends.
pub fn retire_own_counters(sums: &mut [u64]) {
    add_thread_counters(super::threads::get_current_thread(), sums);
    for module in get_descriptors() {
        if let Some(own_counters) = module.thread_counters {
            // SAFETY: they are this thread's, and it is in the middle of no update.
            unsafe {
                own_counters()
                    .cast_mut()
                    .write_bytes(0, module.counter_count as usize)
            };
        }
    }
}

pub fn add_shared_counters(sums: &mut [u64]) {
    for (module, mut first) in with_first_counters() {
        for counters in module.shared_counters.elements() {
            add(counters.start, &mut sums[first..][..counters.len as usize]);
            first += counters.len as usize;
        }
    }
}

fn add(counters: *const u64, sums: &mut [u64]) {
    for (index, sum) in sums.iter_mut().enumerate() {
        // SAFETY: the descriptor says that there are this many.
        let count = unsafe { counters.add(index).read_volatile() };
        // Most are zero, and a page of sums that is never written costs nothing.
        if count != 0 {
            *sum = sum.wrapping_add(count);
        }
    }
}

/// The linker's build id covers everything in the program, objects from other compilers included.
pub fn build_id() -> u64 {
    get_descriptors().iter().fold(
        compute_checksum(0, linker_build_id().unwrap_or(&[])),
        |id, module| compute_checksum(id, &module.identity.to_le_bytes()),
    )
}

fn linker_build_id() -> Option<&'static [u8]> {
    const LOAD: u32 = 1;
    const NOTE: u32 = 4;
    // SAFETY: the ELF header, its program headers and the notes that they name are all mapped.
    unsafe {
        let base = (&raw const __ehdr_start).cast::<u8>();
        let segments = slice::from_raw_parts(
            base.add(__ehdr_start[4] as usize).cast::<[u64; 7]>(),
            __ehdr_start[7] as u16 as usize,
        );
        let first_address = segments.iter().find(|segment| segment[0] as u32 == LOAD)?[2];
        segments
            .iter()
            .filter(|segment| segment[0] as u32 == NOTE)
            .find_map(|segment| {
                let notes = slice::from_raw_parts(
                    base.add((segment[2] - first_address) as usize),
                    segment[4] as usize,
                );
                // A note is the size of its name, the size of its body, its type, its name, its body.
                let kind = notes
                    .windows(8)
                    .position(|window| window == b"\x03\0\0\0GNU\0")?;
                let bytes = u32::from_le_bytes(*notes[..kind].last_chunk()?);
                notes[kind + 8..].get(..bytes as usize)
            })
    }
}

impl<T> Table<T> {
    pub(super) fn elements(&self) -> &'static [T] {
        // SAFETY: the plugin points each table at that many elements, which are never unmapped.
        if self.len == 0 {
            &[]
        } else {
            unsafe { slice::from_raw_parts(self.start, self.len as usize) }
        }
    }
}

impl ModuleDescriptor {
    /// The calling thread's counters, in a module that has `sites` and so keeps them in one array.
    pub(super) fn own_counters(&self) -> *const u64 {
        match self.thread_counters {
            Some(own_counters) => own_counters(),
            None => self.shared_counters.elements()[0].start,
        }
    }

    pub(super) fn own_counter(&self, index: u32) -> u64 {
        // SAFETY: the index comes from the module's own tables.
        unsafe { self.own_counters().add(index as usize).read_volatile() }
    }
}

impl CodeSection {
    /// The code that `sites` describe.
    pub(super) fn machine_code(&self) -> &'static [u8] {
        Table {
            start: self.code,
            len: self
                .sites
                .elements()
                .last()
                .map_or(0, |end| end.offset.into()),
        }
        .elements()
    }

    /// The point of a frame at `offset`, and what it holds.
    pub(super) fn find_site(&self, offset: usize) -> Option<(u32, &'static [PendingValue])> {
        let sites = self.sites.elements();
        let next = sites.partition_point(|site| site.offset as usize <= offset);
        let (site, next) = (sites[next.checked_sub(1)?], sites.get(next)?);
        let pending =
            &self.pending.elements()[site.first_pending as usize..next.first_pending as usize];
        (site.point != Site::NOWHERE).then_some((site.point, pending))
    }
}

/// An address in instrumented code.
pub struct CodeAddress {
    pub module: usize,
    /// The index of the module's first counter among those of the program.
    pub first_counter: usize,
    pub section: &'static CodeSection,
    /// From the start of `section`.
    pub offset: usize,
}

/// Locates `address`, if it is in instrumented code.
pub fn find_code_address(address: usize) -> Option<CodeAddress> {
    let mut modules = with_first_counters().enumerate();
    modules.find_map(|(module, (descriptor, first_counter))| {
        descriptor
            .code_sections
            .elements()
            .iter()
            .find_map(|section| {
                let offset = address.wrapping_sub(section.code as usize);
                (offset < section.machine_code().len()).then_some(CodeAddress {
                    module,
                    first_counter,
                    section,
                    offset,
                })
            })
    })
}
