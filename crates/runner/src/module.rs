//! What is run: a file of tests or one command, with all that its project says about running it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// How a module lists its tests and runs one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// A program that calls `utest_main`.
    Program,
    /// A shared library of tests.
    Library,
    /// A bare-metal program that calls `utest_main`.
    Image,
    Framework(Framework),
    /// A command that is a single test.
    Whole,
}

/// The frameworks whose programs are started afresh for each test.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framework {
    GoogleTest,
    Doctest,
    Catch2Version2,
    Catch2Version3,
    /// Rust's own harness, and libtest-mimic.
    Libtest,
}

pub struct Module {
    /// The file. For a command that CTest or Cargo runs as one test, the project's folder.
    pub path: PathBuf,
    pub(crate) kind: Kind,
    /// Whether it has a sanitizer or coverage counters, which report when a process exits.
    pub(crate) is_instrumented: bool,
    /// `None` unless CTest or Cargo described it.
    pub(crate) setting: Option<Setting>,
    /// How to run it as a single test. Any kind but [`Kind::Whole`] falls back on this if it lists no tests.
    pub(crate) whole: Option<Whole>,
}

impl Module {
    pub(crate) fn new(path: PathBuf, kind: Kind) -> Self {
        Self { path, kind, is_instrumented: false, setting: None, whole: None }
    }

    pub fn is_image(&self) -> bool {
        self.kind == Kind::Image
    }
}

#[derive(Default)]
pub(crate) struct Setting {
    pub folder: PathBuf,
    /// `None` removes a variable.
    pub environment: Vec<(OsString, Option<OsString>)>,
    /// Zero is no limit.
    pub timeout: Option<Duration>,
    /// For a test that gets a time-out neither from `timeout` nor from the user.
    pub default_timeout: Option<Duration>,
    /// Dearer tests start first.
    pub cost: f64,
}

/// A test that is one command.
#[derive(Default)]
pub(crate) struct Whole {
    /// Unique among the modules of one path.
    pub name: String,
    /// Empty if the program is missing.
    pub command: Vec<OsString>,
    /// Whether the project built the program. Tools such as `cmake` get neither `--runner` nor `ARGS`.
    pub is_own_program: bool,
    pub is_disabled: bool,
    pub expectation: Expectation,
    pub constraints: Constraints,
}

/// What passing means. By default it is to exit with 0.
#[derive(Default, PartialEq)]
pub(crate) struct Expectation {
    pub required_files: Vec<PathBuf>,
    pub will_fail: bool,
    pub skip_code: Option<i32>,
    /// CMake's regular expressions, to look for in the output.
    pub pass_patterns: Vec<String>,
    pub fail_patterns: Vec<String>,
    pub skip_patterns: Vec<String>,
    /// Output that starts the clock again, with this limit.
    pub timeout_after_match: Option<(Vec<String>, Duration)>,
}

/// When a test may run. Tests are named by [`Whole::name`].
#[derive(Default, PartialEq)]
pub(crate) struct Constraints {
    /// No two tests hold one lock at once.
    pub locks: Vec<String>,
    /// How many jobs it takes besides its own.
    pub extra_jobs: usize,
    /// The tests that must end first, if they run at all.
    pub after: Vec<String>,
    /// The tests that set up its fixtures. They run whenever it does, and must pass first.
    pub set_ups: Vec<String>,
    /// The tests that clean up its fixtures. They run whenever it does.
    pub clean_ups: Vec<String>,
    /// Whether it waits for another test, or another for it. Such tests hand each other files and servers.
    pub is_in_sequence: bool,
}
