//! The memory of in-process counters.
//!
//! A counter has the same offset in every region, and its value is the sum over all regions. Each
//! running thread has a region of its own, and one more is shared. A region is reserved address
//! space, so a thread pays only for the pages that it touches. When a thread ends, its region keeps
//! its counts and goes to the next new thread.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};

pub const COUNTER_BYTES: usize = size_of::<u64>();
const MAX_COUNTER_COUNT: usize = 1 << 25;
const REGION_BYTES: usize = MAX_COUNTER_COUNT * COUNTER_BYTES;

/// The start of a mapping of `REGION_BYTES`, which is never unmapped.
#[derive(Clone, Copy)]
pub struct Region(&'static [AtomicU64]);

impl Region {
    pub fn get_address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// The counter at `index`, which generated code may be updating.
    pub fn read_counter(self, index: usize) -> u64 {
        self.0[index].load(Ordering::Acquire)
    }

    fn write_protect(self) -> io::Result<()> {
        let start = self.0.as_ptr().cast_mut().cast();
        // SAFETY: the range is this region's mapping, and Rust code only reads it.
        match unsafe { libc::mprotect(start, REGION_BYTES, libc::PROT_READ) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

struct Registry {
    regions: Vec<Region>,
    idle_regions: Vec<Region>,
    shared_region: Option<Region>,
    allocated_counter_count: usize,
    is_write_protected: bool,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    regions: Vec::new(),
    idle_regions: Vec::new(),
    shared_region: None,
    allocated_counter_count: 0,
    is_write_protected: false,
});

fn lock_registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Registry {
    fn map_region(&mut self) -> io::Result<Region> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping overlaps no other memory.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), REGION_BYTES, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the range is the new mapping. Without huge pages, a thread pays 4 KiB at a time.
        unsafe { libc::madvise(start, REGION_BYTES, libc::MADV_NOHUGEPAGE) };
        // SAFETY: the mapping is zeroed, aligned, and never unmapped.
        let region = Region(unsafe { std::slice::from_raw_parts(start.cast(), MAX_COUNTER_COUNT) });
        if self.is_write_protected {
            region.write_protect()?;
        }
        self.regions.push(region);
        Ok(region)
    }
}

/// Reserves `count` counters in every region, and returns the index of the first.
pub fn allocate_counters(count: usize) -> Result<usize> {
    let mut registry = lock_registry();
    let first = registry.allocated_counter_count;
    ensure!(
        count <= MAX_COUNTER_COUNT - first,
        "this process has reached the limit of {MAX_COUNTER_COUNT} counters"
    );
    registry.allocated_counter_count += count;
    Ok(first)
}

/// The region of the counters that all threads share.
pub fn get_shared_region() -> io::Result<Region> {
    let mut registry = lock_registry();
    let region = match registry.shared_region {
        Some(region) => region,
        None => registry.map_region()?,
    };
    Ok(*registry.shared_region.insert(region))
}

/// A region that no running thread has.
pub fn acquire_region() -> io::Result<Region> {
    let mut registry = lock_registry();
    match registry.idle_regions.pop() {
        Some(region) => Ok(region),
        None => registry.map_region(),
    }
}

/// Takes back the region of a thread that is ending.
pub fn release_region(region: Region) {
    lock_registry().idle_regions.push(region);
}

pub fn list_regions() -> Vec<Region> {
    lock_registry().regions.clone()
}

/// Generated code never runs with the registry locked, so a handler of its faults may call this.
pub fn is_protected_address(address: usize) -> bool {
    let registry = lock_registry();
    let mut offsets =
        (registry.regions.iter()).map(|region| address.wrapping_sub(region.get_address()));
    registry.is_write_protected && offsets.any(|offset| offset < REGION_BYTES)
}

pub fn write_protect_regions() -> io::Result<()> {
    let mut registry = lock_registry();
    registry.is_write_protected = true;
    registry
        .regions
        .iter()
        .try_for_each(|region| region.write_protect())
}
