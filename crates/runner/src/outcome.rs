//! Tests, and what became of them.

use crate::Module;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Test {
    /// `set.name`, or `set.name/index`.
    pub name: String,
    /// The file and line. GoogleTest's listing does not give them.
    pub place: Option<(String, u32)>,
    /// Its place in the module's listing.
    pub(crate) position: u32,
}

impl Test {
    pub fn set_and_name(&self) -> (&str, &str) {
        self.name.split_once('.').unwrap_or(("", &self.name))
    }

    /// GoogleTest's rule, which lets a parameterised set put a prefix and a slash first.
    pub fn is_disabled(&self) -> bool {
        self.name.split(['.', '/']).any(|part| part.starts_with("DISABLED_"))
    }
}

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Passed,
    Skipped,
    Disabled,
    /// An assertion failed.
    Failed,
    Crashed {
        signal: i32,
    },
    /// The process ended in the middle of the test.
    Exited {
        code: i32,
    },
    /// The test passed, but not the end of its process: how sanitizers report leaks.
    ExitedAfter {
        code: i32,
    },
    TimedOut(Duration),
    /// The module could not be started, for this reason.
    NotRun(String),
}

impl Verdict {
    /// `claim` is what the test said of itself, if it got that far.
    pub(crate) fn of_process(claim: Option<Self>, status: ExitStatus) -> Self {
        match (claim, status.code()) {
            (_, None) => Self::Crashed { signal: status.signal().unwrap_or_default() },
            (None, Some(code)) => Self::Exited { code },
            (Some(Self::Failed), _) => Self::Failed,
            (Some(claim), Some(0)) => claim,
            (Some(_), Some(code)) => Self::ExitedAfter { code },
        }
    }

    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Passed | Self::Skipped | Self::Disabled)
    }

    /// One word, for reports that programs read.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Skipped => "skipped",
            Self::Disabled => "disabled",
            Self::Failed => "assertion",
            Self::Crashed { .. } => "signal",
            Self::Exited { .. } | Self::ExitedAfter { .. } => "exit",
            Self::TimedOut(_) => "timeout",
            Self::NotRun(_) => "not-run",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Passed | Self::Skipped | Self::Disabled => out.write_str(self.kind()),
            Self::Failed => out.write_str("a check failed"),
            Self::Crashed { signal } => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(out, "killed by {name}"),
                None => write!(out, "killed by signal {signal}"),
            },
            Self::Exited { code } => write!(out, "exited with code {code} before its end"),
            Self::ExitedAfter { code } => write!(out, "exited with code {code} after its end"),
            Self::TimedOut(limit) => write!(out, "timed out after {} s", limit.as_secs_f64()),
            Self::NotRun(reason) => out.write_str(reason),
        }
    }
}

pub struct Outcome {
    pub verdict: Verdict,
    /// Standard output and standard error, in the order written.
    pub output: String,
    pub duration: Duration,
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, output: String::new(), duration: Duration::ZERO }
    }
}

pub struct Record<'a> {
    pub module: &'a Module,
    pub test: Test,
    pub outcome: Outcome,
}

impl<'a> Record<'a> {
    /// A failure of the module at some `stage`, outside any test.
    pub(crate) fn of_module(module: &'a Module, stage: &str, outcome: Outcome) -> Self {
        Self { module, test: Test { name: format!("({stage})"), ..Test::default() }, outcome }
    }

    pub fn is_of_test(&self) -> bool {
        !self.test.name.starts_with('(')
    }
}

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Tally {
    pub fn of(records: &[Record]) -> Self {
        let mut tally = Self::default();
        records.iter().for_each(|record| tally.add(&record.outcome.verdict));
        tally
    }

    pub fn add(&mut self, verdict: &Verdict) {
        match verdict {
            Verdict::Passed => self.passed += 1,
            verdict if verdict.is_failure() => self.failed += 1,
            _ => self.skipped += 1,
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}
