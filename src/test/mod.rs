//! `relink test`: runs the tests of programs, test libraries, firmware images and projects.

mod console;

use crate::report;
use anyhow::{Context, Result, bail};
use console::Console;
use relink_diagnostic::Error;
use relink_runner::{
    Found, Interrupt, Launcher, Module, Record, Runner, Scratch, Search, Selection, Shard, Suite, Test,
    Verdict,
};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

const TESTS_FAILED: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if no test failed, 1 if one did, and 2 if tests could not be run.")]
pub struct Arguments {
    /// Test programs, test libraries, folders to search for them, CMake build folders or Cargo projects
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Passed on to each program's main
    #[arg(value_name = "ARGS", last = true)]
    arguments: Vec<OsString>,

    /// Run the tests that match a name, or patterns as in 'math.*:io.reads-*.slow'. May be repeated
    #[arg(short, long, value_name = "PATTERNS", allow_hyphen_values = true, help_heading = "Choosing tests")]
    filter: Vec<String>,
    /// Run only the tests that failed when they last ran
    #[arg(long, help_heading = "Choosing tests")]
    rerun_failed: bool,
    /// Run one share of the tests, from 1/TOTAL to TOTAL/TOTAL
    #[arg(long, value_name = "N/TOTAL", help_heading = "Choosing tests")]
    shard: Option<Shard>,
    /// Run disabled, hidden and ignored tests too
    #[arg(long, help_heading = "Choosing tests")]
    run_disabled: bool,
    /// Leave out the files and folders whose name or path matches. May be repeated
    #[arg(long, value_name = "PATTERN", help_heading = "Choosing tests")]
    exclude: Vec<String>,
    /// Pass these words to ctest when it describes a build folder, as in '-C Debug -L fast'
    #[arg(long, value_name = "WORDS", value_parser = words, allow_hyphen_values = true, help_heading = "Choosing tests")]
    ctest_args: Option<Words>,
    /// Pass these words to cargo test, as in '--workspace --release'
    #[arg(long, value_name = "WORDS", value_parser = words, allow_hyphen_values = true, help_heading = "Choosing tests")]
    cargo_args: Option<Words>,
    /// Print the chosen tests, and run none
    #[arg(long, conflicts_with_all = ["junit", "json"], help_heading = "Choosing tests")]
    list: bool,

    /// Load this library before each test library. May be repeated
    #[arg(long, value_name = "LIB", help_heading = "Running")]
    with: Vec<PathBuf>,
    /// Load test libraries into this program, which calls utest_main
    #[arg(long, value_name = "PROGRAM", conflicts_with = "with", help_heading = "Running")]
    driver: Option<PathBuf>,
    /// Start each program with this emulator, probe or tool. The program's path replaces {}, or comes last
    #[arg(long, value_name = "COMMAND", value_parser = words, conflicts_with = "debug", help_heading = "Running")]
    runner: Option<Words>,
    /// Run each program whose name or path matches as one test, which must exit with 0. May be repeated
    #[arg(long, value_name = "PATTERN", help_heading = "Running")]
    whole: Vec<String>,
    /// How many tests run at once [default: one for each core, or 1 with firmware]
    #[arg(short, long, value_name = "N", help_heading = "Running")]
    jobs: Option<NonZeroUsize>,
    /// Fail a test that takes longer; 0 for no limit [default: 60, or 1500 in a CMake or Cargo project]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Running")]
    timeout: Option<Duration>,
    /// Start no more tests after a failure
    #[arg(long, help_heading = "Running")]
    fail_fast: bool,
    /// Run each test N times
    #[arg(long, value_name = "N", default_value = "1", help_heading = "Running")]
    repeat: NonZeroUsize,
    /// Run in a random order, or in that of an earlier run
    #[arg(long, value_name = "SEED", require_equals = true, help_heading = "Running")]
    shuffle: Option<Option<u64>>,
    /// Start the program afresh for each test, so that tests share no file or socket that it opens
    #[arg(long, help_heading = "Running")]
    no_fork: bool,
    /// Start gdb, stopped at this test
    #[arg(long, value_name = "NAME", conflicts_with_all = ["list", "junit", "json"], help_heading = "Running")]
    debug: Option<String>,

    /// Print every test and its output, not only the failures
    #[arg(short, long, help_heading = "Reporting")]
    verbose: bool,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    junit: Option<PathBuf>,
    /// Write a JSON report
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    json: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// One argument, split as a shell would. Under an alias, so that clap does not take it for many arguments.
type Words = Vec<String>;

fn words(text: &str) -> Result<Words> {
    shlex::split(text).context("a quote is not closed")
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    Ok(test(arguments).unwrap_or_else(|error| report::failure(&error, COULD_NOT_RUN)))
}

fn test(arguments: &Arguments) -> Result<ExitCode> {
    let started = Instant::now();
    let junit = arguments.junit.as_deref().map(ReportFile::create).transpose()?;
    let json = arguments.json.as_deref().map(ReportFile::create).transpose()?;
    let launcher = Launcher {
        with: arguments.with.clone(),
        driver: arguments.driver.clone(),
        runner: arguments.runner.clone().unwrap_or_default(),
        arguments: arguments.arguments.clone(),
    };
    let search = Search {
        launcher: &launcher,
        excluded: &arguments.exclude,
        whole: &arguments.whole,
        ctest_arguments: arguments.ctest_args.as_deref().unwrap_or_default(),
        cargo_arguments: arguments.cargo_args.as_deref().unwrap_or_default(),
    };
    let Found { modules, not_run, empty_paths } = search.run(&arguments.paths)?;
    if let Some(path) = empty_paths.first() {
        console::not_run(&not_run, arguments.verbose);
        bail!("{} holds no test program or test library", path.display());
    }
    // Images share one board, unless the user says otherwise.
    let jobs = arguments.jobs.or(modules.iter().any(Module::is_image).then_some(NonZeroUsize::MIN));
    let scratch = Scratch::create()?;
    let interrupt = Interrupt::install()?;
    let runner = Runner {
        launcher: &launcher,
        interrupt: &interrupt,
        scratch: &scratch,
        jobs: jobs.map_or_else(std::thread::available_parallelism, Ok)?,
        timeout: arguments.timeout,
        fail_fast: arguments.fail_fast,
        no_fork: arguments.no_fork,
        run_disabled: arguments.run_disabled,
        keep_output: arguments.verbose,
    };
    let selection = Selection {
        filters: arguments.filter.clone(),
        only_last_failures: arguments.rerun_failed,
        shard: arguments.shard,
        shuffle_seed: arguments.shuffle.map(|seed| seed.unwrap_or_else(Selection::random_seed)),
        slow_first: runner.jobs.get() > 1,
    };

    let (mut suites, mut records) = runner.list(&modules);
    records.iter().for_each(console::module_error);
    let mut selected = if suites.is_empty() { Ok(()) } else { selection.apply(&mut suites) };
    if let Some(name) = &arguments.debug {
        let found = selected.and_then(|()| find(&suites, name));
        runner.close(suites);
        interrupt.end(|| drop(scratch));
        let (module, test) = found?;
        match relink_runner::debug(&launcher, module, &test)? {}
    } else if arguments.list {
        selected = selected.and_then(|()| console::list(&suites));
    } else if selected.is_ok() && !suites.is_empty() {
        let tests = suites.iter().map(|suite| suite.tests.len()).sum::<usize>();
        let planned = tests.saturating_mul(arguments.repeat.get());
        let console = Console::new(
            planned,
            console::has_several_paths(&modules),
            arguments.verbose,
            selection.shuffle_seed,
        );
        records.extend(runner.run(&suites, arguments.repeat.get(), |record| console.show(record)));
        console.close(&records, interrupt.signal().is_some());
        if let Err(error) = relink_runner::remember(&records) {
            report::line(report::WARNING, "warning", format_args!("{error:#}"));
        }
        if planned == 0 {
            selected = Err(Error::new("no test ran: the programs hold none").into());
        } else if records.iter().all(|record| record.outcome.verdict == Verdict::Disabled) {
            selected =
                Err(Error::new("no test ran: all are disabled").with_hint("pass --run-disabled").into());
        }
    }
    runner.close(suites);
    let has_missed_tests = console::not_run(&not_run, arguments.verbose);
    if let Some(file) = junit {
        file.write(&relink_runner::report::junit(&records, started.elapsed()))?;
    }
    if let Some(file) = json {
        file.write(&relink_runner::report::json(&records, started.elapsed(), selection.shuffle_seed))?;
    }
    interrupt.end(|| drop(scratch));
    selected.map(|()| if has_missed_tests { COULD_NOT_RUN.into() } else { exit_code(&records) })
}

fn exit_code(records: &[Record]) -> ExitCode {
    let code = |record: &Record| match &record.outcome.verdict {
        Verdict::NotRun(_) => COULD_NOT_RUN,
        verdict if verdict.is_failure() => TESTS_FAILED,
        _ => 0,
    };
    records.iter().map(code).max().unwrap_or(0).into()
}

fn find<'a>(suites: &[Suite<'a>], name: &str) -> Result<(&'a Module, Test)> {
    let within =
        |suite: &Suite<'a>| Some((suite.module, suite.tests.iter().find(|test| test.name == name)?.clone()));
    let mut found = suites.iter().filter_map(within);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (Some((one, _)), Some((other, _))) => {
            let headline = format!("both {} and {} hold {name}", one.path.display(), other.path.display());
            bail!(Error::new(headline).with_hint("give only one of them"))
        }
        (None, _) => {
            bail!(Error::new(format!("no test is named {name}")).with_hint("--list prints the names"))
        }
    }
}

/// Created before the run, so that a bad path wastes no time and no stale report survives.
struct ReportFile<'a>(&'a Path, File);

impl<'a> ReportFile<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
        Ok(Self(path, file.with_context(|| format!("cannot create {}", path.display()))?))
    }

    fn write(mut self, text: &str) -> Result<()> {
        self.1.write_all(text.as_bytes()).with_context(|| format!("cannot write {}", self.0.display()))
    }
}

#[derive(clap::Parser)]
pub struct HostArguments {
    #[arg(long = relink_runner::ONLY_OPTION)]
    only: Option<String>,
    library: PathBuf,
    with: Vec<PathBuf>,
}

pub fn run_host(arguments: HostArguments) -> Result<ExitCode> {
    let hosted = relink_runner::host(&arguments.library, &arguments.with, arguments.only.as_deref());
    Ok(hosted.unwrap_or_else(|error| report::failure(&error, COULD_NOT_RUN)))
}

/// `words` are the subcommand, the program that Cargo meant to start, and that program's arguments.
pub fn describe_for_cargo(words: Vec<OsString>) -> Result<ExitCode> {
    let program = words.into_iter().nth(1).context("only relink test starts this subcommand")?;
    relink_runner::describe_for_cargo(program).map(|()| ExitCode::SUCCESS)
}
