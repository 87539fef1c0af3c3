//! Runs a child on this process's behalf: signals sent here go to it, and its ending becomes ours.

use libc::{c_int, c_void, siginfo_t};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const RELAYED: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

static CHILD: AtomicI32 = AtomicI32::new(0);
/// A signal that came before the child's id was known.
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn relay(signal: c_int, information: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to an `SA_SIGINFO` handler.
    let is_from_terminal = unsafe { (*information).si_code } == libc::SI_KERNEL;
    match CHILD.load(SeqCst) {
        0 => EARLY.store(signal, SeqCst),
        // A terminal sends its keys to the whole process group, so the child has this one already.
        _ if is_from_terminal && signal != libc::SIGHUP => {}
        // SAFETY: `kill` touches no memory, and may be called in a handler.
        child => _ = unsafe { libc::kill(child, signal) },
    }
}

/// Runs the command to its end. Call it once, as the last real work of the process.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    for signal in RELAYED {
        // SAFETY: zeros are a valid `sigaction`, and the handler only uses atomics and `kill`.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // An ignored signal, as under `nohup`, must stay ignored in the child.
            if action.sa_sigaction != libc::SIG_IGN {
                action.sa_sigaction = relay as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
    let mut child = command.spawn()?;
    CHILD.store(child.id() as i32, SeqCst);
    if let signal @ 1.. = EARLY.load(SeqCst) {
        // SAFETY: `kill` touches no memory.
        unsafe { libc::kill(child.id() as i32, signal) };
    }
    let status = child.wait();
    CHILD.store(0, SeqCst);
    status
}

/// Dies of the signal that killed the child, or else returns its exit code.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // SAFETY: these calls change only this process's own settings.
    unsafe {
        // A core dump of this process would take the place of the child's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
