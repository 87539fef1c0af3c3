//! Asks the kernel whether anyone else has a file open.

use std::fs::File;
use std::os::fd::AsRawFd;

/// From `<asm-generic/fcntl.h>`.
const F_SETSIG: libc::c_int = 10;

/// Whether `file` is the only open description of its file: a write lease is granted only then.
/// Running programs and mappings count as open, except on file systems that stack on others.
pub fn is_sole_opener(file: &File) -> bool {
    let descriptor = file.as_raw_fd();
    // SAFETY: these commands take integers and touch no memory. Breaking a lease sends SIGIO, which
    // kills, so SIGURG, which is ignored, is chosen first.
    unsafe {
        libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_WRLCK) == 0
            && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_UNLCK) == 0
    }
}
