//! The thread pool. Its threads start only once there is work that repays starting them.

use crate::options::Options;
use relink_sys::jobs::{Jobserver, Token};
use std::num::NonZeroUsize;

pub struct Threads {
    wanted: Option<NonZeroUsize>,
    jobserver: Option<Jobserver>,
    /// The threads that the pool counts on, but that have not been started.
    unstarted: Vec<rayon::ThreadBuilder>,
    tokens: Vec<Token>,
}

/// The least input that is worth one more thread.
const BYTES_PER_THREAD: u64 = 1 << 20;

const LEAST_BYTES_FOR_HUGE_PAGES: u64 = 48 << 20;

impl Threads {
    /// Call before opening any file, which could take the number of a jobserver's closed descriptor.
    pub fn new(options: &Options) -> Self {
        let jobserver = options.threads.is_none().then(Jobserver::inherited).flatten();
        Self { wanted: options.threads, jobserver, unstarted: Vec::new(), tokens: Vec::new() }
    }

    /// Makes this thread the first of a pool that is sized for `bytes` of input.
    pub fn make_pool(&mut self, bytes: u64) {
        let useful = (bytes / (4 * BYTES_PER_THREAD) + 1) as usize;
        let available = || std::thread::available_parallelism().map_or(1, usize::from).min(useful);
        let count = self.wanted.map_or_else(|| if useful == 1 { 1 } else { available() }, usize::from);
        let builder = rayon::ThreadPoolBuilder::new().num_threads(count).use_current_thread();
        let pool = builder
            .spawn_handler(|thread| {
                self.unstarted.push(thread);
                Ok(())
            })
            .build();
        // The only error is that this thread is in a pool already, which then serves.
        std::mem::forget(pool);
    }

    /// Starts as many of the pool's threads as `bytes` of input can use, and the jobserver grants.
    pub fn start_for(&mut self, bytes: u64) {
        if bytes >= LEAST_BYTES_FOR_HUGE_PAGES {
            relink_sys::allocator::expect_large_job();
        }
        for _ in 0..bytes / BYTES_PER_THREAD {
            let token =
                self.jobserver.as_ref().filter(|_| !self.unstarted.is_empty()).map(Jobserver::try_acquire);
            if matches!(token, Some(None)) {
                return;
            }
            self.tokens.extend(token.flatten());
            let Some(thread) = self.unstarted.pop() else { return };
            // If the system has no thread to give, the others do its share.
            _ = std::thread::Builder::new().spawn(|| thread.run());
        }
    }

    pub fn return_tokens(&mut self) {
        self.tokens.clear();
    }
}
