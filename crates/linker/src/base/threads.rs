//! The thread pool. Its threads start only once there is work that repays starting them.

use relink_sys::allocator;
use relink_sys::jobs::{Jobserver, Token};
use std::num::NonZeroUsize;
use std::sync::Mutex;

pub struct Threads {
    is_count_given: bool,
    jobserver: Option<Jobserver>,
    /// The threads that the pool counts on, but that have not been started.
    unstarted: Mutex<Vec<rayon::ThreadBuilder>>,
    started: u64,
    tokens: Vec<Token>,
}

/// The least input that is worth one more thread.
const BYTES_PER_THREAD: u64 = 1 << 20;

impl Threads {
    /// Makes this thread the first of a pool. Call it before opening any file: if make has closed the
    /// jobserver's descriptors, a file could take one's number and be mistaken for it.
    pub fn new(given_count: Option<NonZeroUsize>) -> Self {
        let jobserver = given_count.is_none().then(Jobserver::inherited).flatten();
        let count = given_count.map_or_else(relink_sys::cores::count, usize::from);
        let mut unstarted = Vec::new();
        let builder = rayon::ThreadPoolBuilder::new().num_threads(count).use_current_thread();
        let pool = builder
            .spawn_handler(|thread| {
                unstarted.push(thread);
                Ok(())
            })
            .build();
        // Building fails only if this thread is in a pool already, and then that one is used.
        std::mem::forget(pool);
        Self {
            is_count_given: given_count.is_some(),
            jobserver,
            unstarted: unstarted.into(),
            started: 0,
            tokens: Vec::new(),
        }
    }

    /// Starts as many of the pool's threads as `bytes` of input can use.
    pub fn start_for(&mut self, bytes: u64) {
        self.start(bytes / BYTES_PER_THREAD);
    }

    /// Brings the number of threads besides this one up to `count`, as far as the jobserver grants.
    pub fn start(&mut self, count: u64) {
        let unstarted = self.unstarted.get_mut().unwrap();
        while self.started < count && !unstarted.is_empty() {
            // Reading a container's CPU quota takes longer than starting a thread, so it is put off until the
            // second.
            if self.started == 1 && !self.is_count_given {
                let quota = std::thread::available_parallelism().map_or(1, usize::from);
                unstarted.truncate(quota.saturating_sub(2));
            }
            let token = self.jobserver.as_ref().map(Jobserver::try_acquire);
            if matches!(token, Some(None)) {
                return;
            }
            self.tokens.extend(token.flatten());
            let Some(thread) = unstarted.pop() else { return };
            // If the system has no thread to give, the others do its share.
            _ = relink_sys::cores::spawn_elsewhere(|| thread.run());
            self.started += 1;
        }
    }

    /// Starts threads for a full link. It skips much of its input, such as most archive members, so only a
    /// quarter counts.
    pub fn start_to_link(&mut self, bytes: u64) {
        allocator::expect_input(bytes);
        self.start_for(bytes / 4);
    }

    /// While this thread works alone, a second one takes the page faults for the memory that `bytes` of input
    /// will need.
    pub fn ready_memory(&self, bytes: usize) {
        if self.are_started() {
            rayon::spawn(allocator::readier(bytes));
        }
    }

    pub fn are_started(&self) -> bool {
        self.started > 0
    }

    pub fn return_tokens(&mut self) {
        self.tokens.clear();
    }

    /// Takes a token again for each thread that has started, as far as the jobserver has any.
    pub fn retake_tokens(&mut self) {
        if let Some(jobserver) = &self.jobserver {
            let missing = self.started as usize - self.tokens.len();
            self.tokens.extend(std::iter::from_fn(|| jobserver.try_acquire()).take(missing));
        }
    }
}
