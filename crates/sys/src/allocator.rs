//! The global allocator: the system's until a job proves large, and mimalloc from then on.
//!
//! mimalloc's huge pages save a large link a quarter of its time. But clearing the first of them can
//! take longer than a whole update.
//!
//! Huge pages can also be far slower than small ones. A virtual machine gives free huge pages back to its host
//! after a few seconds, and keeps only the small fragments; and a kernel that has none free must first compact
//! its memory. So the first use of each huge page is timed, and one that is slow ends their use.

use libmimalloc_sys::{mi_any_heap_contains, mi_option_purge_delay, mi_option_set};
use mimalloc::MiMalloc;
use rustix::time::{ClockId, clock_gettime};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

pub struct Allocator;

/// The system's allocator gives a larger block a mapping of its own.
const MOST_FROM_HEAP: usize = 32 << 20;

/// Whoever is handed one of mimalloc's blocks sees this set, since it was set before the block was made.
static IS_LARGE: AtomicBool = AtomicBool::new(false);

/// Says how much input is about to be linked.
pub fn expect_input(bytes: u64) {
    const LEAST_FOR_HUGE_PAGES: u64 = 48 << 20;
    if bytes >= LEAST_FOR_HUGE_PAGES && !IS_LARGE.load(Ordering::Relaxed) {
        // SAFETY: this sets an integer. What is freed is then kept, rather than faulted in again.
        unsafe { mi_option_set(mi_option_purge_delay, -1) };
        IS_LARGE.store(true, Ordering::Relaxed);
    }
}

const HUGE_PAGE: usize = 2 << 20;

/// The number of the highest huge page that has been timed. mimalloc fills its memory upwards.
static LAST_TIMED: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn new_block(allocate: impl FnOnce(&dyn GlobalAlloc) -> *mut u8, size: usize) -> *mut u8 {
    if !IS_LARGE.load(Ordering::Relaxed) {
        return allocate(&System);
    }
    let block = allocate(&MiMalloc);
    // mimalloc has touched the start of the block already. A large block may stay unused beyond it.
    let next = block.addr() / HUGE_PAGE + 1;
    if next > LAST_TIMED.load(Ordering::Relaxed) && size < HUGE_PAGE {
        time_huge_page(next);
    }
    block
}

#[cold]
fn time_huge_page(number: usize) {
    /// Small pages take about half as long, and a huge page that is at hand a tenth.
    const TOO_SLOW: Duration = Duration::from_micros(1200);
    if LAST_TIMED.fetch_max(number, Ordering::Relaxed) >= number {
        return;
    }
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let before = now();
    populate(number * HUGE_PAGE, 1);
    if now() - before > TOO_SLOW {
        LAST_TIMED.store(usize::MAX, Ordering::Relaxed);
        _ = rustix::thread::disable_transparent_huge_pages(true);
    }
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
        new_block(|allocator| unsafe { allocator.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        new_block(|allocator| unsafe { allocator.alloc_zeroed(layout) }, layout.size())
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
    populate(items.as_ptr().addr(), size_of_val(items));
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
