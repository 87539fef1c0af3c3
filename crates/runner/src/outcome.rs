//! Tests, and what became of them.

use crate::module::{Framework, Kind, Module, Whole};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Test {
    /// Unique within its module.
    pub name: String,
    /// The file and line, if the framework lists them.
    pub place: Option<(String, u32)>,
    /// Disabled, hidden or skipped in the source, so that it runs only on request.
    pub(crate) is_disabled: bool,
    /// Its place in the module's listing.
    pub(crate) position: u32,
    /// The arguments that make a framework's program run it alone.
    pub(crate) selector: Vec<String>,
    /// Whether it is the module's whole command.
    pub(crate) is_whole: bool,
    /// Tests that are expected to take longer start first.
    pub(crate) expected_time: Duration,
}

impl Test {
    /// A test named `set.name`. GoogleTest's rule for disabling lets a set put a prefix and a slash first.
    pub(crate) fn in_set(name: String) -> Self {
        Self {
            is_disabled: name.split(['.', '/']).any(|part| part.starts_with("DISABLED_")),
            name,
            ..Self::default()
        }
    }

    pub(crate) fn whole(whole: &Whole) -> Self {
        Self { name: whole.name.clone(), is_disabled: whole.is_disabled, is_whole: true, ..Self::default() }
    }
}

/// Adds ` #2`, ` #3` and so on to the names that repeat an earlier one.
pub(crate) fn make_unique<'a>(names: impl Iterator<Item = &'a mut String>) {
    let names = Vec::from_iter(names);
    let mut taken = HashSet::<String>::from_iter(names.iter().map(|name| name.to_string()));
    let mut last_numbers = HashMap::new();
    for name in names {
        let number = last_numbers.entry(name.clone()).or_insert(0);
        *number += 1;
        if *number > 1 {
            while !taken.insert(format!("{name} #{number}")) {
                *number += 1;
            }
            *name = format!("{name} #{number}");
        }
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
    /// It did not end as it must, or what it waits for failed. The text says how.
    Unmet(String),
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
            Self::Unmet(_) => "unmet",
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
            Self::Unmet(reason) | Self::NotRun(reason) => out.write_str(reason),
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
    pub is_of_test: bool,
}

impl<'a> Record<'a> {
    pub(crate) fn of_test(module: &'a Module, test: Test, outcome: Outcome) -> Self {
        Self { module, test, outcome, is_of_test: true }
    }

    /// A failure of the module at some `stage`, outside any test.
    pub(crate) fn of_module(module: &'a Module, stage: &str, outcome: Outcome) -> Self {
        Self {
            module,
            test: Test { name: format!("({stage})"), ..Test::default() },
            outcome,
            is_of_test: false,
        }
    }

    /// The name in two parts, if its framework groups tests by name.
    pub(crate) fn group_and_name(&self) -> Option<(&str, &str)> {
        match self.module.kind {
            Kind::Framework(Framework::Libtest) => self.test.name.rsplit_once("::"),
            Kind::Framework(Framework::Doctest | Framework::Catch2Version2 | Framework::Catch2Version3) => {
                None
            }
            _ => self.test.name.split_once('.'),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Tally {
    pub fn of<'r>(records: impl IntoIterator<Item = &'r Record<'r>>) -> Self {
        let mut tally = Self::default();
        records.into_iter().for_each(|record| tally.add(&record.outcome.verdict));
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
