//! Lets the build go on while this process tidies up.

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, WaitOptions, getpid, getppid, set_parent_process_death_signal, waitpid};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

/// The process that the build is waiting for.
pub struct Waiter(File);

/// Forks, and returns in the child. The parent exits when it is released, or else as the child does.
///
/// Must be called before any thread is started.
pub fn fork() -> io::Result<Waiter> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    let parent = getpid();
    // SAFETY: the process has one thread, so the child inherits no held lock.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // Killing the linker must stop the link.
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() != Some(parent) {
                exit_at_once(1);
            }
            Ok(Waiter(writer.into()))
        }
        child => {
            drop(writer);
            wait(reader.into(), Pid::from_raw(child))
        }
    }
}

fn wait(mut pipe: File, child: Option<Pid>) -> ! {
    if pipe.read_exact(&mut [0]).is_ok() {
        exit_at_once(0);
    }
    let status = waitpid(child, WaitOptions::empty()).ok().flatten().map(|(_, status)| status);
    if let Some(signal) = status.and_then(|status| status.terminating_signal()) {
        // SAFETY: restoring a signal's default action and raising it touch no memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    exit_at_once(status.and_then(|status| status.exit_status()).unwrap_or(1))
}

impl Waiter {
    /// Makes the parent exit with success. Nothing can be printed afterwards.
    pub fn release(mut self) -> io::Result<()> {
        set_parent_process_death_signal(None)?;
        // Build tools read our output until its last writer is gone.
        let null = File::options().read(true).write(true).open("/dev/null")?;
        for stream in 0..3 {
            // SAFETY: the standard streams stay open, and nothing else owns their descriptors.
            unsafe { libc::dup2(null.as_raw_fd(), stream) };
        }
        self.0.write_all(&[0])
    }
}

/// Ends the process without running exit handlers, which are the other process's to run.
pub fn exit_at_once(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}
