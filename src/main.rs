//! The `relink` command: the table of subcommands, and the choice between them and the linker.

mod ld;
mod report;
mod run;

use clap::{Parser, Subcommand};
use std::path::Path;
use std::process::ExitCode;

#[derive(Parser)]
#[command(name = "relink", version, about, styles = report::HELP_STYLES)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

/// Each subcommand is a module with `Arguments` and `run(Arguments) -> anyhow::Result<ExitCode>`.
#[derive(Subcommand)]
enum Command {
    /// Link, with GNU ld's command line
    #[command(disable_help_flag = true)]
    Ld(ld::Arguments),
    /// Run a program, or a shared library's `main`
    Run(run::Arguments),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Ld(arguments) => Ok(ld::run(arguments.words)),
            Self::Run(arguments) => run::run(arguments),
        }
    }
}

fn main() -> ExitCode {
    // Links are counted in milliseconds, so they never wait for the subcommand parser.
    let mut words = std::env::args_os().peekable();
    let program = words.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    if name == "ld" || name == "ld.relink" || words.next_if(|word| word == "ld").is_some() {
        return ld::run(words.collect());
    }
    CommandLine::parse().command.run().unwrap_or_else(|error| report::failure(&error, 1))
}
