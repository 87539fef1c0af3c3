//! doctest. A test is chosen by its position, because names may repeat and its filters cannot quote a `*`.
//!
//! Options have the `dt-` prefix, which works even where the bare ones are left to the program's own `main`.

use super::{Claim, Program, listed_but_not_run, parse_listing, place};
use crate::outcome::{Test, Verdict};
use crate::process::Stop;
use std::process::ExitStatus;

/// Positions count the tests that pass the filters, in this order. Without `exit`, a program whose tests are
/// built into it would go on to its own work.
const ALL_IN_ORDER: [&str; 3] = ["--dt-no-skip", "--dt-order-by=file", "--dt-exit"];

pub fn list(program: &mut Program) -> Result<Vec<Test>, Stop> {
    let (mut tests, marks_skipped) = listed(program, &ALL_IN_ORDER)?;
    if !marks_skipped {
        // Older versions tell only by leaving the skipped tests out.
        let (enabled, _) = listed(program, &ALL_IN_ORDER[1..])?;
        let mut enabled = enabled.iter().peekable();
        for test in &mut tests {
            test.is_disabled =
                enabled.next_if(|next| (&next.name, &next.place) == (&test.name, &test.place)).is_none();
        }
    }
    Ok(tests)
}

/// Also returns whether the listing says which tests are skipped.
fn listed(program: &mut Program, options: &[&str]) -> Result<(Vec<Test>, bool), Stop> {
    let arguments = [&["--dt-list-test-cases", "--dt-reporters=xml"], options].concat();
    let report = program.listing(&arguments, Some("--dt-out="))?;
    // A reporter that `main` chose may have written to the same file.
    let start = report.find("<?xml").unwrap_or(0);
    let end = report.rfind("</doctest>").map_or(report.len(), |at| at + "</doctest>".len());
    let listing = parse_listing(report.get(start..end).unwrap_or_default())?;
    let test = |(position, case): (u32, roxmltree::Node)| {
        let range = ["first", "last"].map(|end| format!("--dt-{end}={}", position + 1));
        Test {
            name: case.attribute("name").unwrap_or_default().to_owned(),
            place: place(case.attribute("filename"), case.attribute("line")),
            is_disabled: case.attribute("skipped") == Some("true"),
            position,
            selector: ALL_IN_ORDER.map(String::from).into_iter().chain(range).collect(),
            ..Test::default()
        }
    };
    let cases = || listing.descendants().filter(|node| node.has_tag_name("TestCase"));
    Ok(((0..).zip(cases()).map(test).collect(), cases().all(|case| case.has_attribute("skipped"))))
}

pub fn run(program: &mut Program, test: &Test) -> Result<(Claim, ExitStatus), Stop> {
    let quiet = ["--dt-reporters=console", "--dt-no-intro", "--dt-no-version", "--dt-no-colors"];
    let status = program.run_one(test, &quiet, None)?.status;
    let Some((before, summary)) = program.output.rsplit_once("[doctest] test cases:") else {
        return Ok((Ok(None), status));
    };
    // The summary counts the tests outside the range as passed, so it is not shown.
    let counted = summary.split_whitespace().next().and_then(|count| count.parse::<u32>().ok());
    let (verdict, after) =
        summary.split_once("[doctest] Status: ").and_then(|(_, rest)| rest.split_once('\n')).unzip();
    let claim = match verdict {
        _ if counted <= Some(test.position) => Err(listed_but_not_run()),
        Some("SUCCESS!") => Ok(Some(Verdict::Passed)),
        Some(_) => Ok(Some(Verdict::Failed)),
        None => Ok(None),
    };
    let before = before.trim_end_matches('\n').trim_end_matches('=');
    *program.output = [before, after.unwrap_or_default()].concat();
    Ok((claim, status))
}
