//! The zeroed words in which a module orders its entries on first use. C code uses the same ones.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Release};

const UNTOUCHED: u32 = 0;
const BUSY: u32 = 1;
const DONE: u32 = 2;

#[repr(C)]
pub struct State {
    pub order: Once,
    pub identities: Once,
    pub indexed: AtomicU32,
    pub inline_count: AtomicU32,
}

#[repr(transparent)]
pub struct Once(AtomicU32);

impl Once {
    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire) == DONE
    }

    /// Returns when `work` has been done, by this thread or another. `work` must not panic.
    #[inline]
    pub fn ensure(&self, work: impl FnOnce()) {
        if !self.is_done() && self.claim() {
            work();
            self.0.store(DONE, Release);
        }
    }

    #[cold]
    fn claim(&self) -> bool {
        loop {
            match self.0.compare_exchange(UNTOUCHED, BUSY, Acquire, Acquire) {
                Err(BUSY) => pause(),
                outcome => return outcome.is_ok(),
            }
        }
    }
}

fn pause() {
    #[cfg(unix)]
    {
        unsafe extern "C" {
            safe fn sched_yield() -> core::ffi::c_int;
        }
        sched_yield();
    }
    core::hint::spin_loop();
}
