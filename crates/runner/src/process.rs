//! One supervised process: its own process group, its output captured, and every wait bounded.

use crate::{Interrupt, Outcome, Verdict};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Why a wait ended early.
pub enum Stop {
    Interrupted,
    /// The process ended, or overran its time, or could not be talked to.
    Failed(Verdict),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(Verdict::NotRun(error.to_string()))
    }
}

/// The time allowed for one step: a start-up, a test or a shutdown.
#[derive(Clone, Copy)]
pub struct Clock<'a> {
    pub started: Instant,
    pub limit: Option<Duration>,
    pub interrupt: &'a Interrupt,
}

impl Clock<'_> {
    /// The outcome of the step, or `None` if the user interrupted it.
    pub fn outcome(&self, verdict: Result<Verdict, Stop>, output: String) -> Option<Outcome> {
        let (Ok(verdict) | Err(Stop::Failed(verdict))) = verdict else { return None };
        Some(Outcome { verdict, output, duration: self.started.elapsed() })
    }
}

pub enum Event {
    Readable,
    Ended(ExitStatus),
}

/// When dropped, kills its whole process group.
pub struct Process {
    child: Child,
    is_reaped: bool,
    exit_notice: OwnedFd,
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    output: Capture,
    _lifeline: PipeWriter,
}

impl Process {
    /// The process inherits `channel`.
    pub fn spawn(mut command: Command, channel: Option<BorrowedFd>) -> io::Result<Self> {
        // Descriptors are made inheritable for one spawn alone. A `pre_exec` would need no lock, but
        // would trade `posix_spawn` for a slower `fork`.
        static SPAWNING: Mutex<()> = Mutex::new(());
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let (tripwire, lifeline) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        let child = {
            let _guard = SPAWNING.lock().expect("no holder panics");
            let set =
                |flags| channel.iter().chain([&tripwire.as_fd()]).try_for_each(|fd| fcntl_setfd(fd, flags));
            set(FdFlags::empty())?;
            let child = command.spawn();
            set(FdFlags::CLOEXEC)?;
            child.map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot run {}: {error}", command.get_program().display()),
                )
            })?
        };
        let id = Pid::from_child(&child);
        relink_sys::test_process::kill_group_on_hang_up(tripwire.as_fd(), id)?;
        let exit_notice = pidfd_open(id, PidfdFlags::empty())?;
        Ok(Self {
            child,
            is_reaped: false,
            exit_notice,
            pipe: Some(pipe),
            output: Capture::default(),
            _lifeline: lifeline,
        })
    }

    /// Keeps all output from now on, however long.
    pub fn keep_all_output(&mut self) {
        self.output.is_unlimited = true;
    }

    pub fn has_threads(&self) -> bool {
        std::fs::read_dir(format!("/proc/{}/task", self.child.id())).is_ok_and(|threads| threads.count() > 1)
    }

    /// Captures output until `channel` is readable or, failing that, the process has ended.
    pub fn wait(&mut self, channel: Option<BorrowedFd>, clock: &Clock) -> Result<Event, Stop> {
        loop {
            let left = clock.limit.map(|limit| limit.saturating_sub(clock.started.elapsed()));
            let exit_notice = self.exit_notice.as_fd();
            let watched = [
                Some(clock.interrupt.alarm()),
                channel,
                Some(exit_notice),
                self.pipe.as_ref().map(AsFd::as_fd),
            ];
            // An absent descriptor's place is taken by one that is asked nothing.
            let mut polled = watched.map(|fd| match fd {
                Some(fd) => PollFd::from_borrowed_fd(fd, PollFlags::IN),
                None => PollFd::from_borrowed_fd(clock.interrupt.alarm(), PollFlags::empty()),
            });
            match poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(io::Error::from(error).into()),
            }
            let [interrupted, readable, ended, has_output] = polled.map(|fd| !fd.revents().is_empty());
            if has_output {
                self.capture();
            }
            if interrupted {
                return Err(Stop::Interrupted);
            } else if readable {
                return Ok(Event::Readable);
            } else if ended {
                return Ok(Event::Ended(self.kill()?));
            } else if let (Some(limit), Some(Duration::ZERO)) = (clock.limit, left) {
                return Err(Stop::Failed(Verdict::TimedOut(limit)));
            }
        }
    }

    pub fn wait_for_end(&mut self, clock: &Clock) -> Result<ExitStatus, Stop> {
        match self.wait(None, clock)? {
            Event::Ended(status) => Ok(status),
            Event::Readable => unreachable!("no channel was watched"),
        }
    }

    /// What has been written since the last call.
    pub fn take_output(&mut self) -> String {
        self.capture();
        std::mem::take(&mut self.output).into_text()
    }

    /// Reads what the pipe holds, but no more than a pipe can: the writer may never stop.
    fn capture(&mut self) {
        const LARGEST_PIPE: u64 = 1 << 20;
        let Some(pipe) = &self.pipe else { return };
        let mut bytes = Vec::new();
        if pipe.take(LARGEST_PIPE).read_to_end(&mut bytes).is_ok_and(|size| (size as u64) < LARGEST_PIPE) {
            self.pipe = None;
        }
        self.output.add(&bytes);
    }

    fn kill(&mut self) -> io::Result<ExitStatus> {
        // Once the leader is reaped, its number may name someone else's group.
        if !std::mem::replace(&mut self.is_reaped, true) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            // It may have moved to another group.
            let _ = self.child.kill();
        }
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// The start and the end of some output. A test that prints in an endless loop must not fill memory.
#[derive(Default)]
struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    is_unlimited: bool,
}

impl Capture {
    const KEPT_AT_EACH_END: usize = 256 << 10;

    fn add(&mut self, bytes: &[u8]) {
        let room = if self.is_unlimited { usize::MAX } else { Self::KEPT_AT_EACH_END - self.head.len() };
        let (head, tail) = bytes.split_at(room.min(bytes.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(Self::KEPT_AT_EACH_END);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes of output left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
