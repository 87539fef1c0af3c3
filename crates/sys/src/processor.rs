//! Instructions that safe Rust cannot ask for.

/// Starts to load `value` into the cache.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_address(std::ptr::from_ref(value).cast());
}

#[inline(always)]
fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch of any address has no effect on the program.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts to load what lies `distance` bytes after `value`, if anything does. Mapped files are
/// scattered in memory, so the processor's own prefetcher stops at each of their pages.
#[inline(always)]
pub fn prefetch_after<T>(value: &T, distance: usize) {
    prefetch_address(std::ptr::from_ref(value).cast::<u8>().wrapping_add(distance));
}

/// A bit for each byte that is zero.
#[inline(always)]
pub fn zero_bytes(block: &[u8; 64]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    return block.as_chunks::<16>().0.iter().rev().fold(0, |mask, chunk| {
        use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_setzero_si128};
        // SAFETY: SSE2 is part of x86-64, and the load reads the 16 bytes of `chunk`, at any alignment.
        let bits = unsafe {
            _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128(chunk.as_ptr().cast()), _mm_setzero_si128()))
        };
        mask << 16 | bits as u64
    });
    #[cfg(not(target_arch = "x86_64"))]
    block.iter().rev().fold(0, |mask, &byte| mask << 1 | u64::from(byte == 0))
}
