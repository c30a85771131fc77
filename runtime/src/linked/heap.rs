//! The runtime's allocator. `malloc` is not safe in a signal handler, and may be what crashed.
//!
//! It has no lock of its own: only the holder of the runtime's lock allocates, or one of the
//! threads that it has stopped and is waiting for.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::UnsafeCell;
use core::ptr;

use super::kernel;

/// Blocks come in powers of two up to this size. Larger ones are mapped one by one.
const MAX_BLOCK: usize = 1 << 15;
const CHUNK_BYTES: usize = 1 << 18;

struct Heap {
    /// For each size, a list threaded through the free blocks.
    free: [*mut u8; 16],
    /// What is left of the current chunk; it has never been written.
    fresh: (*mut u8, usize),
}

struct Allocator(UnsafeCell<Heap>);

// SAFETY: see the module's comment.
unsafe impl Sync for Allocator {}

#[repr(align(16))]
struct Chunk(#[expect(dead_code, reason = "used through its address")] [u8; CHUNK_BYTES]);

/// Lets a program that has used up its address space still write its profile.
static mut FIRST_CHUNK: Chunk = Chunk([0; CHUNK_BYTES]);

#[global_allocator]
static ALLOCATOR: Allocator = Allocator(UnsafeCell::new(Heap {
    free: [ptr::null_mut(); 16],
    fresh: ((&raw mut FIRST_CHUNK).cast(), CHUNK_BYTES),
}));

/// Forgets all free memory, which another thread may have been changing at a `fork`.
///
/// # Safety
/// The calling thread must be the only one.
pub unsafe fn forget_free_blocks() {
    // SAFETY: nobody else is allocating.
    unsafe {
        *ALLOCATOR.0.get() = Heap {
            free: [ptr::null_mut(); 16],
            fresh: (ptr::null_mut(), 0),
        }
    };
}

fn block_bytes(layout: Layout) -> usize {
    layout.size().max(16).next_power_of_two()
}

// SAFETY: blocks are disjoint, and aligned to 16, which no type in the runtime exceeds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_BLOCK {
            return kernel::map_memory(layout.size());
        }
        // SAFETY: one thread allocates at a time.
        let heap = unsafe { &mut *self.0.get() };
        let bytes = block_bytes(layout);
        let list = &mut heap.free[bytes.ilog2() as usize];
        if !list.is_null() {
            // SAFETY: a free block starts with the address of the next.
            return core::mem::replace(list, unsafe { list.cast::<*mut u8>().read() });
        }
        if heap.fresh.1 < bytes {
            match kernel::map_memory(CHUNK_BYTES) {
                chunk if chunk.is_null() => return chunk,
                chunk => heap.fresh = (chunk, CHUNK_BYTES),
            }
        }
        let block = heap.fresh.0;
        heap.fresh = (block.wrapping_add(bytes), heap.fresh.1 - bytes);
        block
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block is `layout.size()` bytes long; a mapped one is zero already.
        unsafe {
            let block = self.alloc(layout);
            if !block.is_null() && layout.size() <= MAX_BLOCK {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `alloc` with this layout, and one thread frees at a time.
        unsafe {
            if layout.size() > MAX_BLOCK {
                return kernel::unmap_memory(block, layout.size());
            }
            let list = &mut (*self.0.get()).free[block_bytes(layout).ilog2() as usize];
            block
                .cast::<*mut u8>()
                .write(core::mem::replace(list, block));
        }
    }
}
