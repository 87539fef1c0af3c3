//! Lists and runs other frameworks' tests through their command lines, with a fresh process for each test.
//!
//! Every framework exits with 0 if its filter matches nothing, and so does a test that calls `exit(0)`. So a
//! test passes only if the framework's own report says that it ran to its end.

mod catch2;
mod doctest;
mod googletest;
mod libtest;

pub use googletest::selector as googletest_selector;

use crate::launch::Launcher;
use crate::module::{Framework, Module};
use crate::outcome::{Test, Verdict, make_unique};
use crate::process::{Clock, Process, Stop, ended_early, not_run};
use crate::scratch::{Scratch, SideFile};
use std::ffi::{OsStr, OsString};
use std::process::ExitStatus;

/// What a framework's report says of a test. `None` if the report is unfinished.
type Claim = Result<Option<Verdict>, Stop>;

/// Starts one module's program.
pub struct Program<'a> {
    pub module: &'a Module,
    pub launcher: &'a Launcher,
    pub scratch: &'a Scratch,
    pub clock: &'a Clock<'a>,
    /// What it printed last.
    pub output: &'a mut String,
}

/// How a run of the program ended.
struct Ending {
    status: ExitStatus,
    /// The file that it was asked to write.
    report: String,
}

impl Program<'_> {
    pub fn list(mut self, framework: Framework) -> Result<Vec<Test>, Stop> {
        let mut tests = match framework {
            Framework::GoogleTest => googletest::list(&mut self),
            Framework::Doctest => doctest::list(&mut self),
            Framework::Catch2Version2 => catch2::list_version_2(&mut self),
            Framework::Catch2Version3 => catch2::list_version_3(&mut self),
            Framework::Libtest => libtest::list(&mut self),
        }?;
        make_unique(tests.iter_mut().map(|test| &mut test.name));
        Ok(tests)
    }

    pub fn run(mut self, framework: Framework, test: &Test, run_disabled: bool) -> Result<Verdict, Stop> {
        let (claim, ending) = match framework {
            Framework::GoogleTest => googletest::run(&mut self, test),
            Framework::Doctest => doctest::run(&mut self, test),
            Framework::Catch2Version2 => catch2::run_version_2(&mut self, test),
            Framework::Catch2Version3 => catch2::run_version_3(&mut self, test),
            Framework::Libtest => libtest::run(&mut self, test, run_disabled),
        }?;
        Ok(Verdict::of_process(claim?, ending))
    }

    /// Runs the program for a listing, which is kept however long it is.
    fn query(&mut self, arguments: &[&str], report_option: Option<&str>) -> Result<Ending, Stop> {
        self.start(arguments, report_option, true)
    }

    /// Runs the program for a listing, and demands that it succeed.
    fn listing(&mut self, arguments: &[&str], report_option: Option<&str>) -> Result<String, Stop> {
        let Ending { status, report } = self.query(arguments, report_option)?;
        if status.success() { Ok(report) } else { Err(ended_early(status)) }
    }

    fn run_one(&mut self, test: &Test, more: &[&str], report_option: Option<&str>) -> Result<Ending, Stop> {
        let arguments = more.iter().copied().chain(test.selector.iter().map(String::as_str));
        self.start(&Vec::from_iter(arguments), report_option, false)
    }

    /// `report_option` gets the path of a file appended to it.
    fn start(
        &mut self,
        arguments: &[&str],
        report_option: Option<&str>,
        is_listing: bool,
    ) -> Result<Ending, Stop> {
        let folder = self.scratch.folder()?;
        let report = report_option.map(|option| (option, folder.side_file()));
        let mut command = self.launcher.command(self.module, Some(folder.path()))?;
        command.args(
            report.iter().map(|(option, file)| OsString::from_iter([OsStr::new(option), file.0.as_ref()])),
        );
        command.args(arguments);
        let mut process = Process::spawn(command, None)?;
        if is_listing {
            process.keep_all_output();
        }
        let status = process.wait_for_end(self.clock);
        *self.output = process.take_output();
        Ok(Ending {
            status: status?,
            report: report.as_ref().map(|(_, file)| SideFile::text(file)).unwrap_or_default(),
        })
    }
}

fn parse_listing(xml: &str) -> Result<roxmltree::Document<'_>, Stop> {
    roxmltree::Document::parse(xml)
        .map_err(|_| not_run("it did not list its tests: does its main pass on its arguments?"))
}

fn place(file: Option<&str>, line: Option<&str>) -> Option<(String, u32)> {
    Some((file?.to_owned(), line?.trim().parse().ok()?))
}

fn listed_but_not_run() -> Stop {
    not_run("the program listed this test, but did not run it")
}
