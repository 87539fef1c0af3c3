//! One supervised process: its own process group, its output captured, and every wait bounded.

use crate::interrupt::Interrupt;
use crate::outcome::{Outcome, Verdict};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, test_kill_process_group};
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

pub fn not_run(reason: impl Into<String>) -> Stop {
    Stop::Failed(Verdict::NotRun(reason.into()))
}

pub fn ended_early(status: ExitStatus) -> Stop {
    match Verdict::of_process(None, status) {
        Verdict::Exited { code } => not_run(format!("exited with code {code} before it offered any test")),
        crash => not_run(format!("{crash} before it offered any test")),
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
    /// The kernel kills the group when this closes, even if the runner itself is killed.
    lifeline: Option<PipeWriter>,
    spares_group: bool,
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
                // The error does not say whether the program or the folder is missing.
                let subject = match command.get_current_dir().filter(|folder| !folder.is_dir()) {
                    Some(folder) => format!("in {}", folder.display()),
                    None => command.get_program().display().to_string(),
                };
                io::Error::new(error.kind(), format!("cannot run {subject}: {error}"))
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
            lifeline: Some(lifeline),
            spares_group: false,
        })
    }

    /// Keeps all output from now on, however long.
    pub fn keep_all_output(&mut self) {
        self.output.is_unlimited = true;
    }

    /// If the process ends by itself, what it started lives on until the end of the run.
    pub fn spare_group(&mut self) {
        self.spares_group = true;
    }

    /// Sends SIGTERM to the group.
    pub fn ask_to_stop(&self) {
        if !self.is_reaped {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::TERM);
        }
    }

    pub fn has_threads(&self) -> bool {
        std::fs::read_dir(format!("/proc/{}/task", self.child.id())).is_ok_and(|threads| threads.count() > 1)
    }

    /// Captures output until `channel` is readable or, failing that, the process has ended.
    pub fn wait(&mut self, channel: Option<BorrowedFd>, clock: &Clock) -> Result<Event, Stop> {
        loop {
            if let Some(event) = self.wait_once(channel, clock)? {
                return Ok(event);
            }
        }
    }

    /// Waits for output, and moves it to the end of `bytes`. Returns the status if the process has ended.
    pub fn read(&mut self, clock: &Clock, bytes: &mut Vec<u8>) -> Result<Option<ExitStatus>, Stop> {
        self.keep_all_output();
        let event = self.wait_once(None, clock);
        self.capture();
        bytes.append(&mut self.output.head);
        Ok(if let Some(Event::Ended(status)) = event? { Some(status) } else { None })
    }

    /// Returns `None` if only output came.
    fn wait_once(&mut self, channel: Option<BorrowedFd>, clock: &Clock) -> Result<Option<Event>, Stop> {
        let left = clock.limit.map(|limit| limit.saturating_sub(clock.started.elapsed()));
        let exit_notice = self.exit_notice.as_fd();
        let watched =
            [Some(clock.interrupt.alarm()), channel, Some(exit_notice), self.pipe.as_ref().map(AsFd::as_fd)];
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
            Err(Stop::Interrupted)
        } else if readable {
            Ok(Some(Event::Readable))
        } else if ended {
            Ok(Some(Event::Ended(if self.spares_group { self.reap_alone()? } else { self.kill()? })))
        } else if let (Some(limit), Some(Duration::ZERO)) = (clock.limit, left) {
            Err(Stop::Failed(Verdict::TimedOut(limit)))
        } else {
            Ok(None)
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

    fn reap_alone(&mut self) -> io::Result<ExitStatus> {
        self.is_reaped = true;
        self.capture();
        let status = self.child.wait()?;
        if test_kill_process_group(Pid::from_child(&self.child)).is_ok() {
            std::mem::forget(self.lifeline.take());
            // A server would block on a full pipe, and die of a closed one.
            if let Some(mut pipe) = self.pipe.take() {
                rustix::io::ioctl_fionbio(&pipe, false)?;
                std::thread::spawn(move || io::copy(&mut pipe, &mut io::sink()));
            }
        }
        Ok(status)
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
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    is_unlimited: bool,
}

impl Capture {
    const KEPT_AT_EACH_END: usize = 256 << 10;

    pub fn add(&mut self, bytes: &[u8]) {
        let room = if self.is_unlimited { usize::MAX } else { Self::KEPT_AT_EACH_END - self.head.len() };
        let (head, tail) = bytes.split_at(room.min(bytes.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(Self::KEPT_AT_EACH_END);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes of output left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
