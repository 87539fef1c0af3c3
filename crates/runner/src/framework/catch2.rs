//! Catch2. Its filters ignore case and cannot quote a `*` at either end of a name.
//!
//! Version 3 avoids them: a test is one of as many shards as there are tests. Version 2 has only the filters.

use super::{Claim, Program, listed_but_not_run, parse_listing, place};
use crate::outcome::{Test, Verdict};
use crate::process::{Stop, ended_early, not_run};
use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// A filter, which unlike none takes in hidden tests. Since 3.9 the default order is random.
const ALL_IN_ORDER: [&str; 3] = ["*", "--order", "decl"];

pub fn list_version_3(program: &mut Program) -> Result<Vec<Test>, Stop> {
    let report =
        program.listing(&[&["--list-tests"], &ALL_IN_ORDER[..]].concat(), Some("--reporter=xml::out="))?;
    let listing = parse_listing(&report)?;
    let cases = Vec::from_iter(listing.descendants().filter(|node| node.has_tag_name("TestCase")));
    let test = |(position, case): (usize, &roxmltree::Node)| {
        let field = |name| case.descendants().find(|node| node.has_tag_name(name))?.text();
        let shard = [format!("--shard-count={}", cases.len()), format!("--shard-index={position}")];
        Test {
            name: field("Name").unwrap_or_default().trim().to_owned(),
            place: place(field("File"), field("Line")),
            is_disabled: field("Tags").is_some_and(|tags| tags.contains("[.]")),
            selector: ALL_IN_ORDER.map(String::from).into_iter().chain(shard).collect(),
            ..Test::default()
        }
    };
    Ok(cases.iter().enumerate().map(test).collect())
}

pub fn run_version_3(program: &mut Program, test: &Test) -> Result<(Claim, ExitStatus), Stop> {
    // Automake's format is one line for each test, and leaves the output to the console's reporter.
    let ending = program.run_one(test, &["--reporter=console"], Some("--reporter=automake::out="))?;
    let result = ending.report.strip_prefix(":test-result: ").and_then(|line| line.split_once(' '));
    // The listing spells out the bytes that XML cannot hold.
    if result.is_some_and(|(_, name)| !test.name.starts_with(name.trim()) && !test.name.contains("\\x")) {
        return Err(not_run("the program ran another test in its place: does its main shuffle them?"));
    }
    let verdict = match result.map(|(verdict, _)| verdict) {
        Some("PASS" | "XFAIL") => Some(Verdict::Passed),
        Some("SKIP") => Some(Verdict::Skipped),
        Some(_) => Some(Verdict::Failed),
        None if program.output.contains("No tests ran") => {
            return Ok((Err(listed_but_not_run()), ending.status));
        }
        None => None,
    };
    drop_banner(program.output);
    // Catch2 counts a run of nothing but skips as a failure, with a code of its own.
    let is_only_skip = verdict == Some(Verdict::Skipped) && ending.status.code() == Some(4);
    Ok((Ok(verdict), if is_only_skip { ExitStatus::default() } else { ending.status }))
}

pub fn list_version_2(program: &mut Program) -> Result<Vec<Test>, Stop> {
    let visible = HashSet::<_>::from_iter(names_and_places(program, None)?);
    let all = names_and_places(program, Some("*"))?;
    let names = Vec::from_iter(all.iter().map(|(name, _)| name.to_ascii_lowercase()));
    let mut uses = HashMap::<_, usize>::new();
    names.iter().for_each(|name| *uses.entry(name).or_default() += 1);

    let test = |(listed, name): (&Listed, &String)| {
        let pattern = pattern(name);
        let mut filter = quoted(&pattern);
        let mut is_ambiguous = uses[name] > 1;
        if pattern.starts_with('*') || pattern.ends_with('*') {
            for other in names.iter().filter(|other| *other != name && matches(&pattern, other)) {
                match self::pattern(other) {
                    other if matches(&other, name) => is_ambiguous = true,
                    other => filter += &format!("~{}", quoted(&other)),
                }
            }
        }
        // Only the XML report tells apart the tests of one run.
        let reporter = if is_ambiguous { XML_REPORTER } else { "--reporter=console" };
        Test {
            name: listed.0.clone(),
            place: listed.1.clone(),
            is_disabled: !visible.contains(listed),
            selector: vec![reporter.to_owned(), filter],
            ..Test::default()
        }
    };
    Ok(all.iter().zip(&names).map(test).collect())
}

const XML_REPORTER: &str = "--reporter=xml";

type Listed = (String, Option<(String, u32)>);

/// The place after each name also tells the listing from whatever else the program prints.
fn names_and_places(program: &mut Program, filter: Option<&str>) -> Result<Vec<Listed>, Stop> {
    let arguments = ["--list-test-names-only", "--verbosity=high", "--order=decl"].into_iter().chain(filter);
    // The exit code is the count of tests.
    let status = program.query(&Vec::from_iter(arguments), None)?.status;
    if status.signal().is_some() {
        return Err(ended_early(status));
    }
    let listed = |line: &str| {
        let (name, location) = line.rsplit_once("\t@")?;
        let (file, line) = location.rsplit_once(':')?;
        // A name that starts with `#` is listed in quotes.
        let name = if name.starts_with("\"#") { name[1..].strip_suffix('"')? } else { name };
        Some((name.trim().to_owned(), place(Some(file), Some(line))))
    };
    Ok(program.output.lines().filter_map(listed).collect())
}

/// The narrowest pattern that matches a name. Nothing can quote the prefix that negates a pattern.
fn pattern(name: &str) -> String {
    if name.starts_with("exclude:") { format!("*{}", &name[1..]) } else { name.to_owned() }
}

fn matches(pattern: &str, name: &str) -> bool {
    let rest = pattern.strip_prefix('*').unwrap_or(pattern);
    let middle = rest.strip_suffix('*').unwrap_or(rest);
    match (rest != pattern, middle != rest) {
        (true, true) => name.contains(middle),
        (true, false) => name.ends_with(middle),
        (false, true) => name.starts_with(middle),
        (false, false) => name == middle,
    }
}

fn quoted(pattern: &str) -> String {
    let escape = |letter| "\\\",[".contains(letter).then_some('\\').into_iter().chain([letter]);
    format!("\"{}\"", String::from_iter(pattern.chars().flat_map(escape)))
}

pub fn run_version_2(program: &mut Program, test: &Test) -> Result<(Claim, ExitStatus), Stop> {
    if test.selector[0] == XML_REPORTER {
        return run_among_others(program, test);
    }
    let status = program.run_one(test, &[], None)?.status;
    // The summary follows a rule of 79 signs, unless the console's width was changed.
    let summary = program.output.rsplit_once("=====\n").and_then(|(_, rest)| rest.lines().next());
    let claim = match summary.unwrap_or_default() {
        "No tests ran" => Err(listed_but_not_run()),
        line if line.starts_with("All tests passed") => Ok(Some(Verdict::Passed)),
        line if !line.starts_with("test cases:") => Ok(None),
        line if line.split(" | ").any(|count| count.ends_with(" failed")) => Ok(Some(Verdict::Failed)),
        _ => Ok(Some(Verdict::Passed)),
    };
    drop_banner(program.output);
    Ok((claim, status))
}

/// Runs a test that no filter can part from some others, and takes its own element of the report.
fn run_among_others(program: &mut Program, test: &Test) -> Result<(Claim, ExitStatus), Stop> {
    let ending = program.run_one(test, &[], Some("--out="))?;
    let Ok(report) = roxmltree::Document::parse(&ending.report) else { return Ok((Ok(None), ending.status)) };
    let is_it = |case: &roxmltree::Node| {
        case.has_tag_name("TestCase")
            && place(case.attribute("filename"), case.attribute("line")) == test.place
            && case.attribute("name").is_some_and(|name| test.name.starts_with(name.trim()))
    };
    let Some(case) = report.descendants().find(is_it) else { return Ok((Ok(None), ending.status)) };
    program.output.push_str(&ending.report[case.range()]);
    let has_passed = case
        .children()
        .any(|node| node.has_tag_name("OverallResult") && node.attribute("success") == Some("true"));
    // The others' failures decide the exit code too.
    Ok(match has_passed {
        true => (Ok(Some(Verdict::Passed)), ExitStatus::default()),
        false => (Ok(Some(Verdict::Failed)), ending.status),
    })
}

/// Removes the lines that introduce the run, which speak of our filter and of options.
fn drop_banner(output: &mut String) {
    let is_banner = |line: &&str| {
        ["Filters: ", "Randomness seeded to: ", "~~~~~~~~~~", "Run with -? for options"]
            .iter()
            .any(|start| line.starts_with(start))
            || line.trim_end().ends_with(" host application.")
    };
    *output = String::from_iter(output.split_inclusive('\n').filter(|line| !is_banner(line)))
        .trim_start_matches('\n')
        .to_owned();
}
