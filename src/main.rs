//! The `relink` command: the table of subcommands, and the choice between them and the linker.

mod build;
mod check;
mod clean;
mod explain;
mod ld;
mod lists;
mod manual;
mod prefix;
mod print;
mod report;
mod run;
mod table;
mod test;

use clap::{ColorChoice, Parser, Subcommand};
use std::path::Path;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: relink_sys::allocator::Allocator = relink_sys::allocator::Allocator;

#[derive(Parser)]
#[command(name = "relink", version, about, styles = report::HELP_STYLES)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

impl CommandLine {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self.color {
            ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
            ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
            ColorChoice::Auto => {}
        }
        self.command.run()
    }
}

/// Each subcommand is a module with `Arguments` and `run(Arguments) -> anyhow::Result<ExitCode>`.
#[derive(Subcommand)]
enum Command {
    /// Run a build with Relink as its linker, changing none of its files
    Build(build::Arguments),
    /// Link, with GNU ld's command line
    #[command(disable_help_flag = true)]
    Ld(ld::Arguments),
    /// Say what the last link of an output did, and why
    Explain(explain::Arguments),
    /// Remove the state that updates keep
    Clean(clean::Arguments),
    /// Find the clashing definitions and lost registrations that linkers pass in silence
    Check(check::Arguments),
    /// Show a file's link-time lists, and where each entry came from
    Lists(lists::Arguments),
    /// Generate a C file that names every list entry in objects and archives
    Table(table::Arguments),
    /// Run a program, or a shared library's `main`
    Run(run::Arguments),
    /// Print a path for a build file, the manual page or shell completions
    Print(print::Arguments),
    /// Run test programs and test libraries, each test in a process of its own
    Test(test::Arguments),
    #[command(name = relink_runner::host::SUBCOMMAND, hide = true)]
    TestHost(test::HostArguments),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Build(arguments) => build::run(arguments),
            Self::Check(arguments) => check::run(arguments),
            Self::Clean(arguments) => clean::run(arguments),
            Self::Explain(arguments) => explain::run(arguments),
            Self::Ld(arguments) => ld::run(arguments.words),
            Self::Print(arguments) => print::run(arguments),
            Self::Lists(arguments) => lists::run(arguments),
            Self::Table(arguments) => table::run(arguments),
            Self::Run(arguments) => run::run(arguments),
            Self::Test(arguments) => test::run(arguments),
            Self::TestHost(arguments) => test::run_host(arguments),
        }
    }
}

fn main() -> ExitCode {
    // Links are counted in milliseconds, so they never wait for the subcommand parser.
    let mut words = std::env::args_os().peekable();
    let program = words.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    let ending = match name.to_str() {
        Some("ld" | "ld.relink" | "real-ld") => ld::run(words.collect()),
        Some("rustc") => build::rustc::run(words.collect()),
        _ if words.next_if(|word| word == "ld").is_some() => ld::run(words.collect()),
        _ => CommandLine::parse().run(),
    };
    ending.unwrap_or_else(|error| report::failure(&error, 1))
}
