//! `relink build`: runs a build with Relink as its linker, through the environment alone.
//!
//! A preloaded library starts Relink wherever the build starts a linker: see `crates/preload`. No flag,
//! path or `PATH` changes, so no build tool or compiler cache sees a reason to build anything again.

pub mod checks;
pub mod delegate;
mod lost_entries;
pub mod named_linker;
mod other_linker;
pub mod pipes;
mod summary;

use crate::{color, prefix, report};
use anyhow::{Context, Result};
use relink_linker::log;
use relink_preload::{BINARY_VARIABLE, LIBRARY_VARIABLE};
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use summary::Summary;
use tempfile::{NamedTempFile, TempDir};

#[derive(clap::Args)]
#[command(mut_group("Output", |options| options.requires("check")))]
pub struct Arguments {
    /// The build, such as `make -j8` or `cargo test`
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// Also update links that keep no debug info, which are otherwise plain and reproducible
    #[arg(long)]
    incremental: bool,
    /// Link everything plainly, even with debug info or -Wl,--incremental: for builds that you ship
    #[arg(long, conflicts_with = "incremental")]
    no_incremental: bool,
    /// Give every updatable output a .gdb_index, with which gdb starts sooner
    #[arg(long, conflicts_with = "no_incremental")]
    gdb_index: bool,
    /// Print only warnings, and no closing line: for a command that is one step of a build
    #[arg(long, short, conflicts_with = "check")]
    quiet: bool,
    /// Also check every link, as `relink check` does
    #[arg(long)]
    check: bool,
    #[command(flatten, next_help_heading = "With --check")]
    findings: crate::check::Output,
}

/// The codes of a shell, which keep a build that never started apart from one that failed.
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    Ok(build(arguments).unwrap_or_else(|error| report::failure(&error, CANNOT_START)))
}

fn build(arguments: Arguments) -> Result<ExitCode> {
    let (program, words) = arguments.command.split_first().expect("clap requires a command");
    let mut build = Command::new(program);
    build.args(words);
    pass_on_settings(&mut build, &arguments)?;
    let cannot_run = |error: io::Error| {
        let code = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START };
        report::failure(&anyhow::anyhow!("cannot run {}: {error}", program.display()), code)
    };
    if arguments.quiet && is_running() {
        // The outer build takes the links over, and gives the warnings.
        return Ok(cannot_run(build.exec()));
    }

    let log = NamedTempFile::with_prefix("relink-build-").context("cannot make a temporary file")?;
    let started = log.as_file().metadata()?.modified()?;
    let (library, library_folder) = take_over(build.env(log::BUILD_VARIABLE, log.path()))?;
    let checks =
        match arguments.check.then(|| checks::Checks::start(&mut build, arguments.findings)).transpose() {
            Ok(checks) => checks,
            Err(error) => return Ok(report::failure(&error, crate::check::COULD_NOT_CHECK)),
        };
    let status = match relink_sys::relay::run(&mut build) {
        Ok(status) => status,
        Err(error) => return Ok(cannot_run(error)),
    };

    let mut summary = Summary::read(log.path());
    if !arguments.quiet {
        summary.add_other_outputs(&likely_folders(words), &library, started);
    }
    summary.print_warnings();
    if !arguments.quiet {
        summary.print_closing_line(status.success());
    }
    if let Some(outer) = env::var_os(log::BUILD_VARIABLE) {
        // This build is a step of another, which counts its links too.
        _ = File::options()
            .append(true)
            .open(outer)
            .and_then(|mut outer| io::copy(&mut log.as_file(), &mut outer));
    }
    drop((log, library_folder));
    let verdict = checks.map(|checks| checks.finish(status.success())).filter(|_| status.success());
    Ok(verdict.unwrap_or_else(|| relink_sys::relay::end_as(status)))
}

/// Whether this process is part of a `relink build` that has not ended.
pub fn is_running() -> bool {
    env::var_os(BINARY_VARIABLE).is_some_and(|binary| !binary.is_empty())
        && env::var_os(log::BUILD_VARIABLE).is_some_and(|log| fs::exists(log).unwrap_or(false))
}

/// Every setting is a `RELINK_` variable, which the preloaded library puts back into a cleared environment.
fn pass_on_settings(build: &mut Command, arguments: &Arguments) -> Result<()> {
    color::pass_on(build);
    if arguments.no_incremental {
        build.env("RELINK_INCREMENTAL", "0");
    } else if arguments.incremental {
        build.env("RELINK_INCREMENTAL", "1");
    } else if env::var_os("RELINK_INCREMENTAL").is_none_or(|setting| setting.is_empty()) {
        build.env("RELINK_INCREMENTAL", "debug");
    }
    if arguments.gdb_index {
        build.env("RELINK_GDB_INDEX", "1");
    }
    // Links run in many folders, and the user means the one that the build starts in.
    if let Some(path) = env::var_os(log::USER_VARIABLE).filter(|path| !path.is_empty()) {
        build.env(log::USER_VARIABLE, std::path::absolute(path)?);
    }
    if let Ok(folder) = relink_sys::cache::state_dir_path() {
        build.env("RELINK_STATE_DIR", folder);
    }
    Ok(())
}

/// Preloads the library. Returns its path, and the temporary folder that holds it if the prefix cannot.
fn take_over(build: &mut Command) -> Result<(PathBuf, Option<TempDir>)> {
    let mut folder = None;
    // Package builders and containers often have no home folder that can be written.
    let library = prefix::location().and_then(|prefix| prefix::preloaded_library(&prefix)).or_else(|_| {
        let made = TempDir::with_prefix("relink-build-").context("cannot make a temporary folder")?;
        prefix::preloaded_library(folder.insert(made).path())
    })?;
    let mut preload = env::var_os("LD_PRELOAD").unwrap_or_default();
    if !preload.is_empty() {
        preload.push(":");
    }
    preload.push(&library);
    build.env("LD_PRELOAD", preload).env(LIBRARY_VARIABLE, &library).env(BINARY_VARIABLE, prefix::binary()?);
    Ok((library, folder))
}

/// Where the build's outputs may be: here, and in any folder that its command names, as `make -C` does.
fn likely_folders(words: &[OsString]) -> Vec<PathBuf> {
    let named = words.iter().cloned().chain(env::var_os("CARGO_TARGET_DIR")).map(PathBuf::from);
    [".".into()].into_iter().chain(named).collect()
}
