//! The `relink` command: the table of subcommands, and the choice between them and the linker.

mod build;
mod check;
mod clean;
mod color;
mod explain;
mod ld;
mod linker_name;
mod lists;
mod maker;
mod manual;
mod prefix;
mod print;
mod report;
mod run;
mod setup;
mod size;
mod table;
mod test;

use clap::{ColorChoice, Parser, Subcommand};
use std::path::PathBuf;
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
    fn run() -> anyhow::Result<ExitCode> {
        match Self::try_parse() {
            Ok(Self { command, color }) => {
                color::choose(color);
                command.run()
            }
            Err(stop) => {
                color::choose_from_unparsed_words();
                report::usage(&stop)
            }
        }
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
    /// Show where a program's bytes went, why a symbol is there, and what grew
    Size(size::Arguments),
    /// Show a file's link-time lists, and where each entry came from
    Lists(lists::Arguments),
    /// Generate a C file that names every list entry in objects and archives
    Table(table::Arguments),
    /// Run a program, or a shared library's `main`
    Run(run::Arguments),
    /// Print a path for a build file, the manual page or shell completions
    Print(print::Arguments),
    /// Set a build tool up to link with Relink, without `relink build`
    Setup(setup::Arguments),
    /// Run the tests of programs, libraries and projects, each test in a process of its own
    Test(Box<test::Arguments>),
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
            Self::Setup(arguments) => setup::run(arguments),
            Self::Size(arguments) => size::run(arguments),
            Self::Table(arguments) => table::run(arguments),
            Self::Run(arguments) => run::run(arguments),
            Self::Test(arguments) => test::run(&arguments),
        }
    }
}

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let program = PathBuf::from(words.next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let words = Vec::from_iter(words);
    let is_subcommand = |name| words.first().is_some_and(|word| word == name);
    color::inherit();
    // Links are counted in milliseconds, so they do not wait for the subcommand parser.
    let ending = match std::env::var_os(relink_preload::NAMED_LINKER_VARIABLE) {
        Some(named) => ld::run_as(named.as_ref(), words),
        None if linker_name::is_linker(&name) => ld::run_as(&program, words),
        _ if is_subcommand("ld") && !words.get(1).is_some_and(|word| color::is_option(word)) => {
            ld::run(words.into_iter().skip(1).collect())
        }
        // Not in the table, since completions offer even hidden subcommands.
        _ if is_subcommand(relink_runner::HOST_SUBCOMMAND) => test::run_host(Parser::parse_from(words)),
        _ if is_subcommand(relink_runner::DESCRIBE_SUBCOMMAND) => test::describe_for_cargo(words),
        _ => CommandLine::run(),
    };
    ending.unwrap_or_else(|error| report::failure(&error, 1))
}
