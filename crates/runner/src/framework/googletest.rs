//! GoogleTest, and whatever else answers its flags.

use super::{Claim, Program, listed_but_not_run};
use crate::outcome::{Test, Verdict};
use crate::process::Stop;
use std::process::ExitStatus;

/// The flags that make a program run one test.
pub fn selector(name: &str) -> Vec<String> {
    vec![format!("--gtest_filter={name}"), "--gtest_also_run_disabled_tests".to_owned()]
}

/// A set's line ends in a dot, its tests follow indented, and `#` starts a parameter's value. The
/// program may print anything else around them.
pub fn list(program: &mut Program) -> Result<Vec<Test>, Stop> {
    program.listing(&["--gtest_list_tests"], None)?;
    let mut tests = Vec::new();
    let mut set = None;
    for line in program.output.lines() {
        let line = line.split_once("  # ").map_or(line, |(name, _)| name);
        let is_name = |word: &&str| !word.is_empty() && !word.contains(char::is_whitespace);
        if let Some(name) = line.strip_suffix('.').filter(is_name) {
            set = Some(name);
        } else if let (Some(set), Some(name)) = (set, line.strip_prefix("  ").filter(is_name)) {
            let name = format!("{set}.{name}");
            tests.push(Test { selector: selector(&name), ..Test::in_set(name) });
        }
    }
    Ok(tests)
}

pub fn run(program: &mut Program, test: &Test) -> Result<(Claim, ExitStatus), Stop> {
    // What is printed cannot be relied on: a program may replace the printer.
    let ending = program.run_one(test, &[], Some("--gtest_output=xml:"))?;
    let has = |element| ending.report.contains(element);
    let claim = match () {
        () if ending.report.is_empty() => Ok(None),
        // A `main` may look at the results and decide that a failure was expected.
        () if has("<failure ") && !ending.status.success() => Ok(Some(Verdict::Failed)),
        () if has("<skipped") || has(" result=\"skipped\"") => Ok(Some(Verdict::Skipped)),
        () if has("<testcase ") => Ok(Some(Verdict::Passed)),
        () => Err(listed_but_not_run()),
    };
    Ok((claim, ending.status))
}
