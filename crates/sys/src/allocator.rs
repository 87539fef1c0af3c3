//! The global allocator: the system's until a job proves large, and mimalloc from then on.
//!
//! mimalloc's huge pages save a large link a quarter of its time. But clearing the first of them can
//! take longer than a whole update.

use libmimalloc_sys::mi_any_heap_contains;
use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Allocator;

/// The system's allocator gives a larger block a mapping of its own.
const MOST_FROM_HEAP: usize = 32 << 20;

/// Whoever is handed one of mimalloc's blocks sees this set, since it was set before the block was made.
static IS_LARGE: AtomicBool = AtomicBool::new(false);

/// Says how much input is about to be linked.
pub fn expect_input(bytes: u64) {
    const LEAST_FOR_HUGE_PAGES: u64 = 48 << 20;
    IS_LARGE.fetch_or(bytes >= LEAST_FOR_HUGE_PAGES, Ordering::Relaxed);
}

#[inline]
fn for_new_blocks() -> &'static dyn GlobalAlloc {
    if IS_LARGE.load(Ordering::Relaxed) { &MiMalloc } else { &System }
}

#[inline]
fn owner_of(block: *mut u8) -> &'static dyn GlobalAlloc {
    // SAFETY: this only looks the address up, and accepts any.
    if IS_LARGE.load(Ordering::Relaxed) && unsafe { mi_any_heap_contains(block.cast()) } {
        &MiMalloc
    } else {
        &System
    }
}

// SAFETY: each call is passed on unchanged, and a block always goes back to the allocator that made it.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that this call needs.
        unsafe { for_new_blocks().alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { for_new_blocks().alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { owner_of(block).dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { owner_of(block).realloc(block, layout, size) }
    }
}

fn populate(address: usize, size: usize) {
    // SAFETY: `sysconf` takes an integer. rustix would read the vDSO for this, which valgrind has unmapped.
    let offset = address % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let start = std::ptr::without_provenance_mut(address - offset);
    // SAFETY: this changes no byte and no mapping, whatever is at the address.
    _ = unsafe { rustix::mm::madvise(start, size + offset, rustix::mm::Advice::LinuxPopulateWrite) };
}

/// For fresh zeros that are about to be read and then written. Each small page would fault twice, and
/// the second fault interrupts all threads.
pub fn fault_in<T>(items: &[T]) {
    if !IS_LARGE.load(Ordering::Relaxed) {
        populate(items.as_ptr().addr(), size_of_val(items));
    }
}

/// Returns a job for a spare thread: to fault in the next `bytes` that this thread will be allocated. A
/// fault costs more than filling its page.
pub fn readier(bytes: usize) -> impl FnOnce() + Send {
    /// Each call locks the address space, which other threads must not wait long for.
    const STEP: usize = 128 << 10;
    let bytes = if IS_LARGE.load(Ordering::Relaxed) { 0 } else { bytes.min(MOST_FROM_HEAP - STEP) };
    let block = std::hint::black_box(Vec::<u8>::with_capacity(bytes));
    let start = block.as_ptr().addr().next_multiple_of(STEP);
    let end = block.as_ptr().addr() + bytes;
    move || {
        for address in (start..end.saturating_sub(STEP)).step_by(STEP) {
            populate(address, STEP);
        }
    }
}

/// Has the system's allocator keep what is freed. Faulting it in again costs an update a tenth of its time.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (parameter, bytes) in [
        (libc::M_MMAP_THRESHOLD, MOST_FROM_HEAP as i32),
        (libc::M_TRIM_THRESHOLD, 1 << 30),
        (libc::M_TOP_PAD, 4 << 20),
    ] {
        // SAFETY: `mallopt` takes integers, and locks the allocator itself.
        unsafe { libc::mallopt(parameter, bytes) };
    }
}
