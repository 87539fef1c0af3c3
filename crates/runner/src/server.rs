//! The runner's side of [`crate::protocol`]: lists a server's tests, and has it run them.

use crate::outcome::{Test, Verdict};
use crate::process::{Clock, Event, Process, Stop, ended_early, not_run};
use crate::protocol;
use crate::scratch::Folder;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

pub struct Server {
    pub process: Process,
    channel: UnixStream,
    /// Held so that the channel never reads as closed: only the process's end is a sure sign.
    _far_end: UnixStream,
    received: Vec<u8>,
    /// Whether it can take another request.
    pub is_idle: bool,
    /// A forked child has only the thread that forked it, and would wait for the others for ever.
    pub can_fork: bool,
    folder: Folder,
    forks: u64,
}

enum Reply {
    Message(u32, u32),
    Ended(ExitStatus),
}

impl Server {
    /// `folder` is the temporary folder that `command` names.
    pub fn spawn(mut command: Command, folder: Folder) -> io::Result<Self> {
        let (channel, far_end) = UnixStream::pair()?;
        command.env(protocol::CHANNEL_VARIABLE, far_end.as_raw_fd().to_string());
        command.env(protocol::FOLDER_VARIABLE, folder.path());
        let process = Process::spawn(command, Some(far_end.as_fd()))?;
        Ok(Self {
            process,
            channel,
            _far_end: far_end,
            received: Vec::new(),
            is_idle: false,
            can_fork: false,
            folder,
            forks: 0,
        })
    }

    pub fn wait_until_ready(&mut self, clock: &Clock) -> Result<(), Stop> {
        if self.expect(protocol::READY, clock)? != protocol::VERSION {
            return Err(not_run("it was built with another version of relink/test.h"));
        }
        self.can_fork = !self.process.has_threads();
        self.is_idle = true;
        Ok(())
    }

    pub fn list(&mut self, clock: &Clock) -> Result<Vec<Test>, Stop> {
        self.channel.write_all(&protocol::encode(protocol::LIST, 0))?;
        let count = self.expect(protocol::LISTING, clock)?;
        let (mut ends, mut searched) = (0, 0);
        loop {
            ends += memchr::memchr_iter(0, &self.received[searched..]).count();
            searched = self.received.len();
            if ends >= 3 * count as usize {
                break;
            } else if self.receive(clock)?.is_some() {
                return Err(not_run("it ended while listing its tests"));
            }
        }
        let listing = std::mem::take(&mut self.received);
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<_> = listing.split('\0').collect();
        let test = |(position, [name, file, line]): (u32, &[&str; 3])| Test {
            place: line.parse().ok().map(|line| ((*file).to_owned(), line)),
            position,
            ..Test::in_set((*name).to_owned())
        };
        Ok((0..).zip(fields.as_chunks().0).map(test).collect())
    }

    /// `request` is one of the protocol's ways to run a test.
    pub fn run(&mut self, test: &Test, request: u32, clock: &Clock) -> Result<Verdict, Stop> {
        let _folder = (request != protocol::RUN_HERE).then(|| self.next_folder()).transpose()?;
        self.is_idle = false;
        self.channel.write_all(&protocol::encode(request, test.position))?;
        if request == protocol::RUN_HERE {
            self.channel.shutdown(Shutdown::Write)?;
        }
        let mut claim = None;
        loop {
            match self.reply(clock)? {
                Reply::Message(protocol::RESULT, protocol::PASSED) => claim = Some(Verdict::Passed),
                Reply::Message(protocol::RESULT, protocol::SKIPPED) => claim = Some(Verdict::Skipped),
                Reply::Message(protocol::RESULT, _) => claim = Some(Verdict::Failed),
                Reply::Message(protocol::ENDED, status) => {
                    self.is_idle = true;
                    return Ok(Verdict::of_process(claim, ExitStatus::from_raw(status as i32)));
                }
                Reply::Message(..) => return Err(garbled()),
                Reply::Ended(status) => return Ok(Verdict::of_process(claim, status)),
            }
        }
    }

    /// Lets `utest_main` return, so that the program's own clean-up runs.
    pub fn finish(&mut self, clock: &Clock) -> Result<Verdict, Stop> {
        self.channel.shutdown(Shutdown::Write)?;
        Ok(Verdict::of_process(Some(Verdict::Passed), self.process.wait_for_end(clock)?))
    }

    fn next_folder(&mut self) -> io::Result<Folder> {
        let folder = Folder::create(protocol::forked_folder(self.folder.path(), self.forks + 1))?;
        self.forks += 1;
        Ok(folder)
    }

    fn expect(&mut self, kind: u32, clock: &Clock) -> Result<u32, Stop> {
        match self.reply(clock)? {
            Reply::Message(found, value) if found == kind => Ok(value),
            Reply::Message(..) => Err(garbled()),
            Reply::Ended(status) => Err(ended_early(status)),
        }
    }

    fn reply(&mut self, clock: &Clock) -> Result<Reply, Stop> {
        loop {
            if let Some(&message) = self.received.first_chunk() {
                self.received.drain(..size_of::<protocol::Message>());
                let [kind, value] = protocol::decode(message);
                return Ok(Reply::Message(kind, value));
            } else if let Some(status) = self.receive(clock)? {
                return Ok(Reply::Ended(status));
            }
        }
    }

    /// Waits for more bytes. Returns the server's status if it ends instead.
    fn receive(&mut self, clock: &Clock) -> Result<Option<ExitStatus>, Stop> {
        if let Event::Ended(status) = self.process.wait(Some(self.channel.as_fd()), clock)? {
            return Ok(Some(status));
        }
        let mut buffer = [0; 8192];
        match self.channel.read(&mut buffer)? {
            0 => return Err(garbled()),
            size => self.received.extend(&buffer[..size]),
        }
        Ok(None)
    }
}

fn garbled() -> Stop {
    not_run("something else used the descriptor that connects it to relink test")
}
