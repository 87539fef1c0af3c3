//! How every subcommand speaks on standard error: lld's prefixes, in cargo's colours.

pub use relink_diagnostic::{ERROR, NOTE, WARNING};

use anstyle::{AnsiColor, Style};
use clap::builder::Styles;
use relink_diagnostic::{Diagnostic, Error, Renderer};
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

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

/// Any error in the linker's form, which those with a hint have already. Further lines become notes.
pub fn diagnostics(error: &anyhow::Error) -> Vec<Diagnostic> {
    if let Some(error) = error.downcast_ref::<Error>() {
        return error.diagnostics().to_vec();
    }
    let message = format!("{error:#}");
    let mut lines = message.lines().map(str::to_owned);
    let headline = Diagnostic::error(lines.next().unwrap_or_default());
    vec![Diagnostic { notes: lines.collect(), ..headline }]
}

/// Prints the help, the version or the mistake at which clap has stopped.
pub fn usage(stop: &clap::Error) -> anyhow::Result<ExitCode> {
    let text = stop.render().ansi().to_string();
    if stop.use_stderr() {
        let is_help = stop.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
        _ = write!(anstream::stderr(), "{}{text}", if is_help { "" } else { "relink: " });
    } else {
        anstream::stdout().write_all(text.as_bytes())?;
    }
    Ok(ExitCode::from(stop.exit_code() as u8))
}
