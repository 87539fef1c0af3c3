//! Runs the tests of a bare-metal image under an emulator or a probe, and reads each verdict from its console.
//!
//! Such a program takes no arguments. It holds a plan instead, which `include/relink/test/bare_metal.inc`
//! describes, and each boot gets a copy of the image with the plan filled in.

use crate::launch::Launcher;
use crate::module::Module;
use crate::outcome::{Outcome, Test, Verdict};
use crate::process::{Capture, Clock, Process, Stop, ended_early, not_run};
use crate::scratch::{Folder, Scratch};
use crate::traits::IMAGE_MARK;
use std::fs;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// A plan can choose among this many neighbouring tests.
const WINDOW: u32 = 512;
/// The mode of a plan that has not been filled in.
const UNPLANNED: u8 = b'-';

const HEADER: &str = "[==========] Running ";
const FOOTER: &str = "[==========] ";
const LISTED: &str = "[   TEST   ] ";
const STARTED: &str = "[ RUN      ] ";
const ENDINGS: [(&str, Verdict); 3] = [
    ("[       OK ] ", Verdict::Passed),
    ("[  FAILED  ] ", Verdict::Failed),
    ("[  SKIPPED ] ", Verdict::Skipped),
];

pub struct Image<'a> {
    pub module: &'a Module,
    pub launcher: &'a Launcher,
    pub scratch: &'a Scratch,
    /// The time allowed for a boot, and for each test.
    pub clock: Clock<'a>,
}

impl Image<'_> {
    /// `output` receives what else the console said.
    pub fn list(&self, output: &mut String) -> Result<Vec<Test>, Stop> {
        let mut boot = self.boot(b"L")?;
        let mut tests = Vec::new();
        let mut read = || loop {
            let line = boot.line()?.map_err(ended_early)?;
            if let Some((_, fields)) = line.split_once(LISTED)
                && let [name, file, line] = Vec::from_iter(fields.splitn(3, '\t'))[..]
            {
                let place = line.trim().parse().ok().map(|line| (file.to_owned(), line));
                tests.push(Test { place, position: tests.len() as u32, ..Test::in_set(name.to_owned()) });
            } else if line.contains(HEADER) {
                return Err(not_run("the runner did not load the file that it was given"));
            } else if let Some((_, footer)) = line.split_once(FOOTER) {
                let is_whole = footer.trim() == format!("{} listed", tests.len());
                return if is_whole { Ok(()) } else { Err(not_run("the console lost part of the listing")) };
            } else {
                boot.said.add(line.as_bytes());
            }
        };
        let listing = read();
        *output = boot.take_said();
        boot.end(listing.is_ok());
        listing.map(|()| tests)
    }

    /// Boots once, for the first of `tests` and as many more as a plan can hold, and reports each that ends. A
    /// crash or a hang ends the boot, as does a `false` from `report`. `tests` are in the order of the listing.
    pub fn run(&self, tests: &[&Test], mut report: impl FnMut(Outcome) -> bool) {
        let first = tests[0].position;
        let tests = &tests[..tests.partition_point(|test| test.position - first < WINDOW)];
        let mut chosen = [0; WINDOW as usize / 8];
        for offset in tests.iter().map(|test| (test.position - first) as usize) {
            chosen[offset / 8] |= 1 << (offset % 8);
        }
        let mut boot = match self.boot(&[&b"R"[..], &first.to_le_bytes(), &chosen].concat()) {
            Ok(boot) => boot,
            Err(stop) => {
                self.clock.outcome(Err(stop), String::new()).map(report);
                return;
            }
        };
        for test in tests {
            let verdict = boot.follow(test);
            let has_ended = verdict.is_ok();
            let said = boot.take_said();
            if !boot.clock.outcome(verdict, said).is_some_and(&mut report) || !has_ended {
                return boot.end(false);
            }
        }
        boot.end(true);
    }

    fn boot(&self, plan: &[u8]) -> Result<Boot<'_>, Stop> {
        if self.launcher.runner.is_empty() {
            return Err(not_run("it is a bare-metal image: name an emulator or a probe with --runner"));
        }
        let mut bytes = fs::read(&self.module.path)?;
        // Each file that calls `utest_main` has a plan of its own.
        let blank = [IMAGE_MARK.as_bytes(), &[UNPLANNED]].concat();
        for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, &blank)) {
            let place = bytes[at + IMAGE_MARK.len()..].iter_mut();
            place.zip(plan).for_each(|(byte, planned)| *byte = *planned);
        }
        let folder = self.scratch.folder()?;
        // Tools tell a file's format by the end of its name.
        let copy = folder.path().join(self.module.path.file_name().unwrap_or_default());
        fs::write(&copy, bytes)?;
        fs::set_permissions(&copy, fs::metadata(&self.module.path)?.permissions())?;
        Ok(Boot {
            process: Process::spawn(self.launcher.image(self.module, &copy, folder.path())?, None)?,
            clock: Clock { started: Instant::now(), ..self.clock },
            unread: Vec::new(),
            start: 0,
            status: None,
            said: Capture::default(),
            _folder: folder,
        })
    }
}

/// One run of the runner.
struct Boot<'a> {
    process: Process,
    clock: Clock<'a>,
    /// What the console has sent, of which the bytes from `start` on are still to be read.
    unread: Vec<u8>,
    start: usize,
    status: Option<ExitStatus>,
    /// The lines that were not the header's own.
    said: Capture,
    _folder: Folder,
}

impl Boot<'_> {
    /// Reads to the end of `test`. A probe may put a time before each line, and a test may leave one unfinished,
    /// so labels are looked for anywhere in a line.
    fn follow(&mut self, test: &Test) -> Result<Verdict, Stop> {
        let mut has_started = false;
        loop {
            let line = self.line()?.map_err(|status| match has_started {
                true => Stop::Failed(Verdict::of_process(None, status)),
                false => not_run(format!("the runner ended before this test started ({status})")),
            })?;
            let before = |label| line.trim_end().strip_suffix(&test.name)?.strip_suffix(label);
            if !has_started && before(STARTED).is_some() {
                has_started = true;
                self.take_said();
                self.clock.started = Instant::now();
            } else if !has_started {
                self.said.add(line.as_bytes());
            } else if let Some((said, verdict)) =
                ENDINGS.iter().find_map(|(label, verdict)| Some((before(label)?, verdict)))
            {
                self.said.add(said.as_bytes());
                return Ok(verdict.clone());
            } else if line.contains(HEADER) {
                return Err(Stop::Failed(Verdict::Unmet("the target restarted".into())));
            } else {
                self.said.add(line.as_bytes());
            }
        }
    }

    /// The next line with its end, or the runner's status once there is no more.
    fn line(&mut self) -> Result<Result<String, ExitStatus>, Stop> {
        const LONGEST: usize = 1 << 20;
        loop {
            let rest = &self.unread[self.start..];
            let is_last = !rest.is_empty() && (self.status.is_some() || rest.len() > LONGEST);
            if let Some(size) = memchr::memchr(b'\n', rest).map(|at| at + 1).or(is_last.then_some(rest.len()))
            {
                self.start += size;
                return Ok(Ok(String::from_utf8_lossy(&rest[..size]).replace("\r\n", "\n")));
            } else if let Some(status) = self.status {
                return Ok(Err(status));
            }
            self.unread.drain(..std::mem::take(&mut self.start));
            match self.process.read(&self.clock, &mut self.unread) {
                Ok(status) => self.status = status,
                Err(stop) => {
                    // An unfinished line may be the last words of a test that hangs.
                    self.said.add(&std::mem::take(&mut self.unread));
                    return Err(stop);
                }
            }
        }
    }

    fn take_said(&mut self) -> String {
        std::mem::take(&mut self.said).into_text()
    }

    /// Most firmware never exits. A runner is asked to stop before it is killed, so that it can release its probe.
    fn end(mut self, may_exit: bool) {
        let within = |milliseconds| Clock {
            started: Instant::now(),
            limit: Some(Duration::from_millis(milliseconds)),
            ..self.clock
        };
        if self.status.is_none() && !(may_exit && self.process.wait_for_end(&within(250)).is_ok()) {
            self.process.ask_to_stop();
            let _ = self.process.wait_for_end(&within(2000));
        }
    }
}
