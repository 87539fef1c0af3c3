//! The cores that this process may use.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::mpsc;
use std::thread::JoinHandle;

pub fn count() -> usize {
    // A set has room for 1,024 cores, and the call fails on a machine with more.
    sched_getaffinity(None).map_or(CpuSet::MAX_CPU, |cores| cores.count() as usize)
}

/// Starts a thread on another core than this one's. Left to itself, the kernel may queue it behind the
/// busy thread that made it, for longer than a small link takes. From then on it runs anywhere.
pub fn spawn_elsewhere<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let Ok(all) = sched_getaffinity(None) else { return std::thread::Builder::new().spawn(work) };
    let mut others = all;
    others.unset(sched_getcpu());
    let (moved, wait_until_moved) = mpsc::sync_channel::<()>(0);
    let thread = std::thread::Builder::new().spawn(move || {
        _ = wait_until_moved.recv();
        _ = sched_setaffinity(None, &all);
        work()
    })?;
    // SAFETY: the handle keeps the thread's id valid, and the set is a `cpu_set_t` of the given size.
    unsafe {
        libc::pthread_setaffinity_np(thread.as_pthread_t(), size_of_val(&others), (&raw const others).cast())
    };
    drop(moved);
    Ok(thread)
}
