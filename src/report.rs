//! How every subcommand speaks on standard error: lld's prefixes, in cargo's colours.
//!
//! `anstream` drops the colours unless a terminal is listening, and obeys `NO_COLOR` and
//! `CLICOLOR_FORCE`.

use anstyle::{AnsiColor, Style};
use clap::builder::Styles;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub const ERROR: Style = AnsiColor::BrightRed.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::BrightGreen.on_default().bold();
pub const NOTE: Style = AnsiColor::BrightCyan.on_default().bold();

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
    line(ERROR, "error", format_args!("{error:#}"));
    ExitCode::from(code)
}
