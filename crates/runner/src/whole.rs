//! Runs a command as a single test, and judges it as CTest does.

use crate::launch::Launcher;
use crate::module::{Expectation, Module, Whole};
use crate::outcome::Verdict;
use crate::process::{Capture, Clock, Process, Stop, not_run};
use crate::scratch::Scratch;
use regex_lite::Regex;
use std::process::ExitStatus;
use std::time::Instant;

pub fn run(
    module: &Module,
    whole: &Whole,
    launcher: &Launcher,
    scratch: &Scratch,
    clock: &Clock,
    output: &mut String,
) -> Result<Verdict, Stop> {
    let expectation = &whole.expectation;
    if let Some(file) = expectation.required_files.iter().find(|file| !file.exists()) {
        return Err(not_run(format!("it needs {}, which is missing", file.display())));
    }
    // A test in a sequence may leave files and servers for the tests that follow.
    let is_in_sequence = whole.constraints.is_in_sequence;
    let own_folder = (!is_in_sequence).then(|| scratch.folder()).transpose()?;
    let folder =
        own_folder.as_ref().map_or_else(|| scratch.shared_folder(), |folder| Ok(folder.path().to_owned()))?;
    let mut process = Process::spawn(launcher.whole(module, whole, Some(&folder))?, None)?;
    if is_in_sequence {
        process.spare_group();
    }
    let mut bytes = Vec::new();
    let status = if reads_output(expectation) {
        watch(&mut process, expectation, *clock, &mut bytes)
    } else {
        process.wait_for_end(clock)
    };
    let mut shown = Capture::default();
    shown.add(&bytes);
    *output = shown.into_text() + &process.take_output();
    judge(expectation, status?, &searched_text(&bytes))
}

/// Output as CTest searches it: each line, even the last, ends in a bare line feed.
fn searched_text(output: &[u8]) -> String {
    let mut text = String::from_iter(as_letters(output));
    text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
    text.replace("\r\n", "\n")
}

/// CMake's regular expressions match bytes, so each byte stands for one character.
fn as_letters(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.iter().copied().map(char::from)
}

fn reads_output(expectation: &Expectation) -> bool {
    let Expectation { pass_patterns, fail_patterns, skip_patterns, timeout_after_match, .. } = expectation;
    timeout_after_match.is_some()
        || [pass_patterns, fail_patterns, skip_patterns].iter().any(|list| !list.is_empty())
}

/// Gathers all the output, since a pattern may match any part of it.
fn watch(
    process: &mut Process,
    expectation: &Expectation,
    mut clock: Clock,
    bytes: &mut Vec<u8>,
) -> Result<ExitStatus, Stop> {
    const LIMIT: usize = 256 << 20;
    /// A match that starts the clock may reach this far back into what was already searched.
    const OVERLAP: usize = 4096;
    let mut awaited = expectation.timeout_after_match.as_ref();
    loop {
        let start = bytes.len().saturating_sub(OVERLAP);
        if let Some(status) = process.read(&clock, bytes)? {
            return Ok(status);
        } else if bytes.len() > LIMIT {
            return Err(Stop::Failed(Verdict::Unmet("it printed over 256 MiB, too much to search".into())));
        } else if let Some((patterns, limit)) = awaited
            && first_match(patterns, &searched_text(&bytes[start..]))?.is_some()
        {
            clock = Clock { started: Instant::now(), limit: Some(*limit), ..clock };
            awaited = None;
        }
    }
}

fn judge(expectation: &Expectation, status: ExitStatus, output: &str) -> Result<Verdict, Stop> {
    let Some(code) = status.code() else { return Ok(Verdict::of_process(None, status)) };
    if expectation.skip_code == Some(code) || first_match(&expectation.skip_patterns, output)?.is_some() {
        return Ok(Verdict::Skipped);
    }
    let wanted = &expectation.pass_patterns;
    let fault = if let Some(pattern) = first_match(&expectation.fail_patterns, output)? {
        Some(format!("its output matches {pattern}"))
    } else if wanted.is_empty() {
        (code != 0).then(|| format!("exited with code {code}"))
    } else {
        first_match(wanted, output)?
            .is_none()
            .then(|| format!("its output does not match {}", wanted.join(" or ")))
    };
    Ok(match (fault, expectation.will_fail) {
        (None, false) | (Some(_), true) => Verdict::Passed,
        (None, true) => Verdict::Unmet("it passed, but was expected to fail".into()),
        (Some(fault), false) => Verdict::Unmet(fault.replace('\n', "\\n")),
    })
}

fn first_match<'a>(patterns: &'a [String], text: &str) -> Result<Option<&'a String>, Stop> {
    for pattern in patterns {
        let regex = Regex::new(&translated(pattern));
        if regex
            .map_err(|error| not_run(format!("cannot read the pattern {pattern}: {error}")))?
            .is_match(text)
        {
            return Ok(Some(pattern));
        }
    }
    Ok(None)
}

/// In CMake's regular expressions `.` matches a line's end, braces are plain, a backslash makes any character
/// plain, and within brackets only `^`, `-` and `]` mean anything.
fn translated(pattern: &str) -> String {
    let plain = |letter: char| format!("\\x{{{:x}}}", u32::from(letter));
    let mut regex = String::from("(?s)");
    let mut letters = as_letters(pattern.as_bytes()).peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => regex.extend(letters.next().map(plain)),
            '{' | '}' | ']' => regex += &plain(letter),
            '[' => {
                regex.push('[');
                regex.extend(letters.next_if_eq(&'^'));
                regex.extend(letters.next().map(plain));
                while let Some(letter) = letters.next_if(|&letter| letter != ']') {
                    let is_range = letter == '-' && letters.peek() != Some(&']');
                    regex += &if is_range { "-".to_owned() } else { plain(letter) };
                }
                regex.extend(letters.next());
            }
            _ => regex.push(letter),
        }
    }
    regex
}
