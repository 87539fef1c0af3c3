//! Lists and runs the tests of a GoogleTest program through its documented flags.

use crate::launch::flags_for;
use crate::process::{Clock, Process, Stop};
use crate::server::{ended_early, not_run};
use crate::{Test, Verdict};
use std::ffi::OsString;
use std::process::Command;

/// `output` receives what the program printed, if that explains a failure.
pub fn list(mut command: Command, clock: &Clock, output: &mut String) -> Result<Vec<Test>, Stop> {
    command.arg("--gtest_list_tests");
    let mut process = Process::spawn(command, None)?;
    process.keep_all_output();
    let status = process.wait_for_end(clock);
    *output = process.take_output();
    match status? {
        status if status.success() => Ok(parse_listing(output)),
        status => Err(ended_early(status)),
    }
}

/// A set's line ends in a dot, its tests follow indented, and `#` starts a parameter's value. The
/// program may print anything else around them.
fn parse_listing(listing: &str) -> Vec<Test> {
    let mut tests = Vec::new();
    let mut set = None;
    for line in listing.lines() {
        let line = line.split_once("  # ").map_or(line, |(name, _)| name);
        let is_name = |word: &&str| !word.is_empty() && !word.contains(char::is_whitespace);
        if let Some(name) = line.strip_suffix('.').filter(is_name) {
            set = Some(name);
        } else if let (Some(set), Some(name)) = (set, line.strip_prefix("  ").filter(is_name)) {
            tests.push(Test { name: format!("{set}.{name}"), ..Test::default() });
        }
    }
    tests
}

pub fn run(mut command: Command, test: &Test, clock: &Clock, output: &mut String) -> Result<Verdict, Stop> {
    // The report is written last, so it tells a finished test from one that called `exit(0)`. What
    // is printed would not: a program may replace the printer.
    let report = tempfile::Builder::new().prefix("relink-test-").suffix(".xml").tempfile()?;
    let mut report_flag = OsString::from("--gtest_output=xml:");
    report_flag.push(report.path());
    command.args(flags_for(&test.name)).arg(report_flag);
    let mut process = Process::spawn(command, None)?;
    let status = process.wait_for_end(clock);
    *output = process.take_output();
    let status = status?;
    let report = std::fs::read(&report)?;
    let has = |element: &str| memchr::memmem::find(&report, element.as_bytes()).is_some();
    let claim = match () {
        () if report.is_empty() => None,
        () if has("<failure ") && !status.success() => Some(Verdict::Failed),
        () if has("<skipped") || has(" result=\"skipped\"") => Some(Verdict::Skipped),
        () if has("<testcase ") => Some(Verdict::Passed),
        () => return Err(not_run("the program listed this test, but did not run it")),
    };
    Ok(Verdict::of_process(claim, status))
}
