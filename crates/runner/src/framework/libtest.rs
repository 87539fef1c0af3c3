//! Rust's test programs, on stable Rust.

use super::{Claim, Program, listed_but_not_run};
use crate::outcome::{Test, Verdict};
use crate::process::Stop;
use std::process::ExitStatus;

pub fn list(program: &mut Program) -> Result<Vec<Test>, Stop> {
    program.listing(&["--list", "--format", "terse"], None)?;
    let test = |line: &str| {
        let name = [": test", ": benchmark", ": bench"].iter().find_map(|kind| line.strip_suffix(kind))?;
        let selector = ["--exact", "--", name].map(String::from).into();
        Some(Test { name: name.to_owned(), selector, ..Test::default() })
    };
    Ok(program.output.lines().filter_map(test).collect())
}

/// The listing does not say which tests are ignored. Running one does, which saves listing twice.
pub fn run(program: &mut Program, test: &Test, run_disabled: bool) -> Result<(Claim, ExitStatus), Stop> {
    // Giving either option twice is an error. Captured output would be lost in a crash.
    let is_new = |options: [&str; 2]| {
        !program.launcher.arguments.iter().any(|given| options.iter().any(|option| given == option))
    };
    let uncaptured = is_new(["--nocapture", "--no-capture"]).then_some("--nocapture");
    let ignored = (run_disabled && is_new(["--include-ignored", "--ignored"])).then_some("--include-ignored");
    let status = program.run_one(test, &Vec::from_iter(uncaptured.into_iter().chain(ignored)), None)?.status;

    let output = program.output.strip_prefix("\nrunning 1 test\n").unwrap_or(program.output);
    let Some((before, rest)) = output.rsplit_once("\ntest result: ") else {
        *program.output = output.to_owned();
        return Ok((Ok(None), status));
    };
    let (summary, after) = rest.split_once('\n').unwrap_or((rest, ""));
    let claim = match () {
        // The word before the counts may be in colour.
        () if !summary.contains(" 0 failed") => Ok(Some(Verdict::Failed)),
        () if !summary.contains(" 0 passed") || !summary.contains(" 0 measured") => Ok(Some(Verdict::Passed)),
        () if !summary.contains(" 0 ignored") => Ok(Some(Verdict::Disabled)),
        () => Err(listed_but_not_run()),
    };
    let before = before.strip_suffix(&format!("\nfailures:\n    {}\n", test.name)).unwrap_or(before);
    *program.output = [before.strip_suffix("\nfailures:\n").unwrap_or(before), after.trim_start()].concat();
    Ok((claim, status))
}
