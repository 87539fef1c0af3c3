//! `relink check`, and the options and printing that `relink build --check` shares with it.

use crate::report;
use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use relink_check::{Report, Suppressions};
use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;

pub const COULD_NOT_CHECK: u8 = 2;
const DEFAULT_SUPPRESSIONS: &str = ".relink-suppressions";
/// A check that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if there are no findings, 1 if there are, and 2 if the inputs could not be checked."
)]
pub struct Arguments {
    #[command(flatten)]
    output: Output,
    /// Objects, archives and shared libraries in link order, or a whole linker command line
    #[arg(value_name = "INPUT", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the findings
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write the findings here instead of to standard output
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Findings to leave out [default: .relink-suppressions, if there is one]
    #[arg(long, value_name = "FILE")]
    suppressions: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Sarif,
}

pub fn run(Arguments { mut output, words }: Arguments) -> Result<ExitCode> {
    let checked = output.take_options(words).and_then(|words| {
        let suppressions = output.suppressions()?;
        let options = relink_linker::options::parse(without_linker(words)?)?;
        let bar = ProgressBar::hidden()
            .with_style(ProgressStyle::with_template("checking {wide_bar} {bytes}/{total_bytes}")?);
        let shown = Once::new();
        let report = relink_check::check(&options, &|done, total| {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            if bar.elapsed() > PATIENCE {
                shown.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
            }
        });
        bar.finish_and_clear();
        output.print(report?, &suppressions)
    });
    Ok(checked.unwrap_or_else(|error| report::failure(&error, COULD_NOT_CHECK)))
}

/// A command line that is pasted from a build log starts with the program.
fn without_linker(mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let program = words.first().and_then(|word| Path::new(word).file_name()?.to_str()).unwrap_or_default();
    let is =
        |names: &[&str]| program.split('-').any(|part| names.contains(&part)) && !program.ends_with(".o");
    if is(&["ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", "ld.relink", "mold", "wild", "collect2"])
        && is_program(program)
    {
        words.remove(0);
    } else if is(&["cc", "c++", "gcc", "g++", "clang", "clang++"]) && is_program(program) {
        bail!("{program} is a compiler, not a linker: use `relink build --check -- {program} …`");
    }
    Ok(words)
}

fn is_program(name: &str) -> bool {
    !name.starts_with('-') && !name.ends_with(".a") && !name.contains(".so")
}

impl Output {
    /// Takes this command's own options from among the linker's, so that they may also come last.
    fn take_options(&mut self, words: Vec<OsString>) -> Result<Vec<OsString>> {
        let (mut words, mut rest) = (words.into_iter().peekable(), Vec::new());
        while let Some(word) = words.next() {
            let text = word.to_str().unwrap_or_default();
            let (option, joined) =
                text.split_once('=').map_or((text, None), |(option, value)| (option, Some(value)));
            let value = joined.map(OsStr::new).or(words.peek().map(OsString::as_os_str));
            let path = || value.map(PathBuf::from).with_context(|| format!("{option} needs a file"));
            // The linker has a --format too, with other values.
            match (option, value.and_then(|value| Format::from_str(value.to_str()?, false).ok())) {
                ("--format", Some(format)) => self.format = format,
                ("--report", _) => self.report = Some(path()?),
                ("--suppressions", _) => self.suppressions = Some(path()?),
                _ => {
                    rest.push(word);
                    continue;
                }
            }
            words.next_if(|_| joined.is_none());
        }
        Ok(rest)
    }

    pub fn suppressions(&self) -> Result<Suppressions> {
        let default = Some(Path::new(DEFAULT_SUPPRESSIONS)).filter(|path| path.exists());
        self.suppressions
            .as_deref()
            .or(default)
            .map_or_else(|| Ok(Suppressions::default()), Suppressions::read)
    }

    /// Returns the exit code that the findings call for.
    pub fn print(&self, mut report: Report, suppressions: &Suppressions) -> Result<ExitCode> {
        suppressions.apply(&mut report);
        let mut text = Vec::new();
        match self.format {
            Format::Text => relink_check::write_text(&report, &mut text)?,
            Format::Sarif => relink_check::write_sarif(&report, &mut text)?,
        }
        match &self.report {
            Some(path) => std::fs::write(path, anstream::adapter::strip_bytes(&text).into_vec())
                .with_context(|| format!("cannot write {}", path.display()))?,
            // Findings stay findings when `head` has seen enough.
            None => match anstream::stdout().write_all(&text) {
                Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
                _ => {}
            },
        }
        Ok(ExitCode::from(u8::from(!report.findings.is_empty())))
    }
}
