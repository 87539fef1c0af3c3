//! The records of a run as JUnit XML and as JSON.

use crate::outcome::{Record, Tally, Verdict};
use serde_json::json;
use std::collections::HashMap;
use std::fmt::{self, Display, Write};
use std::time::Duration;

pub fn json(records: &[Record], duration: Duration, shuffle_seed: Option<u64>) -> String {
    let describe = |Record { module, test, outcome, .. }: &Record| {
        let verdict = &outcome.verdict;
        json!({
            "module": module.path.to_string_lossy(),
            "name": test.name,
            "file": test.place.as_ref().map(|(file, _)| file),
            "line": test.place.as_ref().map(|(_, line)| line),
            "status": match verdict {
                Verdict::Passed => "passed",
                Verdict::Skipped | Verdict::Disabled => "skipped",
                _ => "failed",
            },
            "cause": verdict.kind(),
            "message": verdict.to_string(),
            "seconds": outcome.duration.as_secs_f64(),
            "output": outcome.output,
        })
    };
    let Tally { passed, failed, skipped } = Tally::of(records);
    let report = json!({
        "passed": passed,
        "failed": failed,
        "skipped": skipped,
        "seconds": duration.as_secs_f64(),
        "seed": shuffle_seed,
        "tests": Vec::from_iter(records.iter().map(describe)),
    });
    format!("{report:#}\n")
}

/// One `testsuite` for each file, and one for the commands of each project.
pub fn junit(records: &[Record], duration: Duration) -> String {
    let write = |out: &mut fmt::Formatter| {
        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(out, "<testsuites {}>", totals(records.iter(), duration))?;
        for records in by_path(records) {
            let name = records[0].module.path.to_string_lossy();
            let totals =
                totals(records.iter().copied(), records.iter().map(|record| record.outcome.duration).sum());
            let skipped = Tally::of(records.iter().copied()).skipped;
            writeln!(out, r#"  <testsuite name="{}" {totals} skipped="{skipped}">"#, escaped(&name))?;
            records.iter().try_for_each(|record| write_case(out, record))?;
            writeln!(out, "  </testsuite>")?;
        }
        writeln!(out, "</testsuites>")
    };
    fmt::from_fn(write).to_string()
}

/// The records of each path, in the order in which the paths first appear.
fn by_path<'r, 'a>(records: &'r [Record<'a>]) -> Vec<Vec<&'r Record<'a>>> {
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    for record in records {
        let place = *places.entry(&record.module.path).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(record);
    }
    groups
}

/// In JUnit a failure is a failed check, and anything else that goes wrong is an error.
fn is_junit_failure(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Failed | Verdict::Unmet(_))
}

fn totals<'r>(records: impl Iterator<Item = &'r Record<'r>> + Clone, duration: Duration) -> String {
    let failures = records.clone().filter(|record| is_junit_failure(&record.outcome.verdict)).count();
    let (tests, errors) = (records.clone().count(), Tally::of(records).failed - failures);
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" time="{:.3}""#, duration.as_secs_f64())
}

fn write_case(out: &mut fmt::Formatter, record: &Record) -> fmt::Result {
    let Record { module, test, outcome, .. } = record;
    let file_name = module.path.file_name().unwrap_or_default().to_string_lossy();
    let (set, name) = record.group_and_name().unwrap_or((&file_name, &test.name));
    let seconds = outcome.duration.as_secs_f64();
    write!(
        out,
        r#"    <testcase classname="{}" name="{}" time="{seconds:.3}""#,
        escaped(set),
        escaped(name)
    )?;
    if let Some((file, line)) = &test.place {
        write!(out, r#" file="{}" line="{line}""#, escaped(file))?;
    }
    let (kind, message) = (outcome.verdict.kind(), outcome.verdict.to_string());
    let (message, output) = (escaped(&message), escaped(&outcome.output));
    match &outcome.verdict {
        Verdict::Passed if outcome.output.is_empty() => return writeln!(out, "/>"),
        Verdict::Passed => write!(out, "><system-out>{output}</system-out>")?,
        Verdict::Skipped | Verdict::Disabled => {
            write!(out, r#"><skipped message="{message}">{output}</skipped>"#)?
        }
        verdict if is_junit_failure(verdict) => {
            write!(out, r#"><failure type="{kind}" message="{message}">{output}</failure>"#)?
        }
        _ => write!(out, r#"><error type="{kind}" message="{message}">{output}</error>"#)?,
    }
    writeln!(out, "</testcase>")
}

/// XML 1.0 has no way at all to hold most control characters, so they are spelled out.
fn escaped(text: &str) -> impl Display {
    fmt::from_fn(move |out| {
        text.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\r' => write!(out, "&#{};", u32::from(character)),
            '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => out.write_char(character),
            _ => write!(out, "\\x{:02x}", u32::from(character)),
        })
    })
}
