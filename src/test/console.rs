//! What `relink test` prints: failures as they happen, a progress bar on a terminal, and a summary.

use crate::report::{self, ERROR, GOOD, NOTE, WARNING};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use relink_diagnostic::{Diagnostic, Renderer};
use relink_runner::{Module, NotRun, Record, Suite, Tally, Verdict};
use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;
use std::time::Duration;

pub struct Console {
    planned: usize,
    names_modules: bool,
    is_verbose: bool,
    bar: ProgressBar,
    tally: Mutex<Tally>,
}

impl Console {
    pub fn new(planned: usize, names_modules: bool, is_verbose: bool, shuffle_seed: Option<u64>) -> Self {
        if let Some(seed) = shuffle_seed {
            print(format_args!("Shuffled with --shuffle={seed}\n"));
        }
        let template = "{prefix:.green.bold} [{bar:25}] {pos}/{len} {elapsed}: {wide_msg}";
        let style =
            ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(planned as u64).with_style(style).with_prefix("Testing");
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { planned, names_modules, is_verbose, bar, tally: Mutex::default() }
    }

    pub fn show(&self, record: &Record) {
        let outcome = &record.outcome;
        let mut tally = self.tally.lock().expect("no holder panics");
        tally.add(&outcome.verdict);
        self.bar.inc(record.is_of_test.into());
        self.bar.set_message(tally.to_string());
        let (style, label, cause) = match &outcome.verdict {
            verdict if verdict.is_failure() => (ERROR, "FAIL", format!(": {verdict}")),
            _ if !self.is_verbose => return,
            Verdict::Passed => (GOOD, "PASS", String::new()),
            verdict => (WARNING, "SKIP", format!(": {verdict}")),
        };
        let (name, output) = (self.name(record), indented(&outcome.output));
        let seconds = outcome.duration.as_secs_f64();
        self.bar.suspend(|| {
            print(format_args!("{style}{label}{style:#} [{seconds:.3} s] {name}{cause}\n{output}"))
        });
    }

    pub fn close(self, records: &[Record], was_interrupted: bool) {
        self.bar.finish_and_clear();
        let tally = Tally::of(records);
        if tally.failed > 0 {
            let mut seen = HashSet::new();
            let failed = records.iter().filter(|record| record.outcome.verdict.is_failure());
            let lines =
                failed.map(|record| format!("    {}: {}\n", self.name(record), record.outcome.verdict));
            print(format_args!(
                "\nFailed:\n{}",
                String::from_iter(lines.filter(|line| seen.insert(line.clone())))
            ));
        }
        let left = self.planned - records.iter().filter(|record| record.is_of_test).count();
        if left > 0 {
            let cause = if was_interrupted { "Interrupted" } else { "Stopped after a failure" };
            print(format_args!("{WARNING}{cause}{WARNING:#}: {left} not run\n"));
        }
        let style = if tally.failed > 0 { ERROR } else { GOOD };
        print(format_args!("{style}{tally}{style:#}\n"));
    }

    fn name(&self, record: &Record) -> String {
        if self.names_modules || !record.is_of_test {
            format!("{} {}", record.module.path.display(), record.test.name)
        } else {
            record.test.name.clone()
        }
    }
}

/// Reports a module that would not give its tests.
pub fn module_error(Record { module, outcome, .. }: &Record) {
    let message = format!("{}: {}\n{}", module.path.display(), outcome.verdict, indented(&outcome.output));
    report::line(ERROR, "error", message.trim_end());
}

/// Names the executables that were passed over. Returns whether any of them looks like a test program.
pub fn not_run(files: &[NotRun], is_verbose: bool) -> bool {
    const SHOWN: usize = 20;
    let others = files.iter().filter(|file| file.suspicion.is_none());
    let mut names = Vec::from_iter(others.map(|file| file.path.display().to_string()));
    if !is_verbose && names.len() > SHOWN {
        let rest = names.split_off(SHOWN).len();
        names.push(format!("and {rest} more, which --verbose names"));
    }
    if !names.is_empty() {
        report::line(
            NOTE,
            "note",
            format_args!("not run, since they show no sign of tests: {}", names.join(", ")),
        );
    }
    let error = |file: &NotRun| {
        let (path, suspicion) = (file.path.display(), file.suspicion.as_ref()?);
        Some(Diagnostic::error(format!("{path} was not run, but looks like a test program: {suspicion}")))
    };
    let mut errors = Vec::from_iter(files.iter().filter_map(error));
    let Some(last) = errors.pop() else { return false };
    errors.push(
        last.with_hint("--whole PATTERN runs a program as one test, and --exclude PATTERN leaves it out"),
    );
    Renderer::default().print(&errors);
    true
}

/// If not, a test's name says enough.
pub fn has_several_paths<'a>(modules: impl IntoIterator<Item = &'a Module>) -> bool {
    HashSet::<_>::from_iter(modules.into_iter().map(|module| &module.path)).len() > 1
}

/// Bare names for one module, so that they can be passed to `--filter`. Otherwise a path and a tab first.
pub fn list(suites: &[Suite]) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let names_modules = has_several_paths(suites.iter().map(|suite| suite.module));
    for suite in suites {
        let prefix = if names_modules { format!("{}\t", suite.module.path.display()) } else { String::new() };
        suite.tests.iter().try_for_each(|test| writeln!(out, "{prefix}{}", test.name))?;
    }
    Ok(out.flush()?)
}

fn indented(output: &str) -> String {
    output.lines().flat_map(|line| ["    ", line, "\n"]).collect()
}

/// With no reader left, the exit code and the reports still tell how the run went.
fn print(text: impl Display) {
    let _ = anstream::stdout().write_all(text.to_string().as_bytes());
}
