//! `relink run`: a program, or a shared library's `main`.

use relink_diagnostic::Renderer;
use relink_loader::Launch;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Load this library too
    #[arg(long, value_name = "LIB")]
    with: Vec<PathBuf>,
    /// Replace functions with those of this object, shared library or source file
    #[arg(long = "override", value_name = "FILE")]
    overrides: Vec<PathBuf>,
    /// Only check the symbols and the overrides
    #[arg(long, conflicts_with = "debug")]
    no_run: bool,
    /// Start gdb, stopped at `main`
    #[arg(long)]
    debug: bool,
    /// Have gdb read this module's symbols at once: a file, or NAME for libNAME.so
    #[arg(long, value_name = "MODULE", requires = "debug")]
    symbols: Vec<PathBuf>,
    /// The program or shared library, and its arguments
    #[arg(value_names = ["PATH", "ARGS"], required = true, num_args = 1.., trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let (target, words) = arguments.command.split_first().expect("the path is required");
    let launch = Launch::prepare(Path::new(target), &arguments.overrides, &arguments.with)?;
    Renderer::default().print(&launch.check_overrides()?);
    if arguments.no_run {
        return Ok(ExitCode::SUCCESS);
    }
    match if arguments.debug { launch.debug(words, &arguments.symbols)? } else { launch.exec(words)? } {}
}
