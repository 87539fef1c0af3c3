//! Ends a run on Ctrl-C, and sees that no process outlives a run however it ends.

use anyhow::Result;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::fs;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// When dropped, kills every descendant of this process.
pub struct Interrupt {
    signal: Arc<AtomicUsize>,
    alarm: UnixStream,
}

impl Interrupt {
    pub fn install() -> Result<Self> {
        // A daemon that a test starts leaves the test's process group, but comes to us as an orphan.
        process::set_child_subreaper(Some(process::getpid()))?;
        let signal = Arc::new(AtomicUsize::new(0));
        let (alarm, trigger) = UnixStream::pair()?;
        for number in [SIGINT, SIGTERM, SIGHUP] {
            // Under `nohup`, a hang-up must stay harmless.
            if number != SIGHUP || !relink_sys::test_process::is_ignored(number) {
                signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
                signal_hook::low_level::pipe::register(number, trigger.try_clone()?)?;
            }
        }
        Ok(Self { signal, alarm })
    }

    /// The signal that asked for the run to end, if one has.
    pub fn signal(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }

    /// Kills what is left, and calls `clean_up`. If a signal came, then dies of it, which tells a calling shell to
    /// stop too.
    pub fn end(self, clean_up: impl FnOnce()) {
        let signal = self.signal();
        drop(self);
        clean_up();
        // It would outlast an `exec`.
        let _ = process::set_child_subreaper(None);
        if let Some(signal) = signal {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }

    /// Readable once a signal has come.
    pub(crate) fn alarm(&self) -> BorrowedFd<'_> {
        self.alarm.as_fd()
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        // Killing an orphan may orphan its own children, so go on until `wait` finds none at all.
        while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
            if reaped.is_none() {
                let killed = children().filter(|&child| process::kill_process(child, Signal::KILL).is_ok());
                if killed.count() == 0 || process::wait(WaitOptions::empty()).is_err() {
                    return;
                }
            }
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let parent = format!("\nPPid:\t{}\n", std::process::id());
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read(entry.path().join("status")).ok()?;
        memchr::memmem::find(&status, parent.as_bytes()).map(|_| id)
    })
}
