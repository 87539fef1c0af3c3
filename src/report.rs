//! How every subcommand speaks on standard error: lld's prefixes, in cargo's colours.
//!
//! `anstream` drops the colours unless a terminal is listening, and obeys `NO_COLOR` and
//! `CLICOLOR_FORCE`, or `--color`.

use anstyle::{AnsiColor, Style};
use clap::builder::Styles;
use relink_linker::diagnostic::{Diagnostic, Error, Renderer};
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub use relink_linker::diagnostic::{ERROR, NOTE, WARNING};
pub const GOOD: Style = AnsiColor::BrightGreen.on_default().bold();

pub const HELP_STYLES: Styles = Styles::styled()
    .header(GOOD)
    .usage(GOOD)
    .literal(NOTE)
    .placeholder(AnsiColor::Cyan.on_default())
    .error(ERROR)
    .valid(NOTE)
    .invalid(WARNING);

/// Prints `relink: LABEL: MESSAGE`.
pub fn line(style: Style, label: &str, message: impl Display) {
    // One write, so that parallel jobs do not interleave. A failure has nowhere to be reported.
    let text = format!("relink: {style}{label}:{style:#} {message}\n");
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Prints an error with its causes, and returns the exit code to end with.
pub fn failure(error: &anyhow::Error, code: u8) -> ExitCode {
    // A reader that has seen enough, such as `head`, is not an error.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    Renderer::default().print(&diagnostics(error));
    ExitCode::from(code)
}

/// Any error in the linker's form. A message's further lines are notes, and the last may be a `hint: `.
pub fn diagnostics(error: &anyhow::Error) -> Vec<Diagnostic> {
    if let Some(error) = error.downcast_ref::<Error>() {
        return error.diagnostics().to_vec();
    }
    let message = format!("{error:#}");
    let (text, hint) =
        message.rsplit_once("\nhint: ").map_or((&*message, None), |(text, hint)| (text, Some(hint)));
    let mut lines = text.lines().map(str::to_owned);
    let headline = Diagnostic::error(lines.next().unwrap_or_default());
    vec![Diagnostic { notes: lines.collect(), hint: hint.map(str::to_owned), ..headline }]
}
