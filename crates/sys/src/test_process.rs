//! The process control that the test runner needs: forking a test, and killing what it leaves.

use rustix::process::Pid;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Has the kernel kill a process group when the last writer of `pipe` closes, which also happens if
/// that writer dies of SIGKILL. Someone must keep this reading end open.
pub fn kill_group_on_hang_up(pipe: BorrowedFd, group: Pid) -> io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    let owner = -group.as_raw_nonzero().get();
    for (command, value) in
        [(libc::F_SETOWN, owner), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)]
    {
        // SAFETY: the descriptor is open, and each command takes an integer.
        check(unsafe { libc::fcntl(pipe.as_raw_fd(), command, value) })?;
    }
    Ok(())
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// A handle of our own to a descriptor that the parent left open.
pub fn inherit(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: copying fails harmlessly if the number is not open, and nothing else owns the copy.
    unsafe { Ok(File::from_raw_fd(check(libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3))?)) }
}

/// Undoes what Rust's start-up did to signals, so that tests meet them as a C program would, and
/// makes C's standard output unbuffered, so that a crash loses none.
pub fn prepare_for_c_code() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the default action is valid for any signal, the name is a C string, and `stdout` is open.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        // Rust leaves a sanitizer's handlers in place, and so must we.
        if libc::dlsym(libc::RTLD_DEFAULT, c"__sanitizer_set_death_callback".as_ptr()).is_null() {
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            libc::signal(libc::SIGBUS, libc::SIG_DFL);
        }
        libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IONBF, 0);
    }
}

pub fn flush_c_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Returns the child's id, or `None` in the child. The process must have only one thread.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    Ok(Pid::from_raw(check(unsafe { libc::fork() })?))
}
