//! `relink build`: runs a build with Relink as its linker, through the environment alone.
//!
//! | Who links | How it comes to Relink |
//! |---|---|
//! | gcc, and builds that run `ld` | `ld` first on `PATH` |
//! | clang, which looks beside itself first | a `-B` that it adds to its own command line |
//! | rustc, which brings its own lld | a stand-in for rustc, named by `RUSTC` and first on `PATH` |
//!
//! None of these is hashed by ccache or fingerprinted by Cargo, so nothing is compiled again.

pub mod checks;
pub mod delegate;
mod other_linker;
pub mod rustc;
mod summary;

use crate::{color, prefix, report};
use anyhow::{Context, Result};
use relink_linker::log;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, ExitCode};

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
    /// Also check every link, as `relink check` does
    #[arg(long)]
    check: bool,
    #[command(flatten, next_help_heading = "With --check")]
    findings: crate::check::Output,
}

/// clang edits its command line as this variable says. A leading `#` makes it do so quietly.
const CLANG_EDITS: &str = "CCC_OVERRIDE_OPTIONS";
/// clang-cl knows none of the options that we add. In clang's other modes an unknown one stays an error.
const ALLOW_UNKNOWN: &str = "x-Wunknown-argument x-Werror=unknown-argument ^-Wno-unknown-argument";

/// The codes of a shell, which keep a build that never started apart from one that failed.
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    Ok(build(arguments).unwrap_or_else(|error| report::failure(&error, CANNOT_START)))
}

fn build(arguments: Arguments) -> Result<ExitCode> {
    let prefix = prefix::with_names()?;
    let ld_folder = prefix.join(prefix::LD_FOLDER);
    let log =
        tempfile::NamedTempFile::with_prefix("relink-build-").context("cannot make a temporary file")?;
    let started = log.as_file().metadata()?.modified()?;

    let (program, words) = arguments.command.split_first().expect("clap requires a command");
    let mut build = Command::new(program);
    build.args(words).env(log::BUILD_VARIABLE, log.path());
    put_first(&mut build, "PATH", &ld_folder)?;
    add_clang_option(&mut build, ALLOW_UNKNOWN, "-B", &ld_folder);
    rustc::stand_in(&mut build, &prefix)?;
    color::pass_on(&mut build);
    if arguments.no_incremental {
        build.env("RELINK_INCREMENTAL", "0");
    } else if arguments.incremental {
        build.env("RELINK_INCREMENTAL", "1");
    } else if env::var_os("RELINK_INCREMENTAL").is_none_or(|setting| setting.is_empty()) {
        build.env("RELINK_INCREMENTAL", "debug");
    }
    // Links run in many folders, and the user means the one that the build starts in.
    if let Some(path) = env::var_os(log::USER_VARIABLE).filter(|path| !path.is_empty()) {
        build.env(log::USER_VARIABLE, std::path::absolute(path)?);
    }

    let checks =
        match arguments.check.then(|| checks::Checks::start(&mut build, arguments.findings)).transpose() {
            Ok(checks) => checks,
            Err(error) => return Ok(report::failure(&error, crate::check::COULD_NOT_CHECK)),
        };

    let status = match relink_sys::relay::run(&mut build) {
        Ok(status) => status,
        Err(error) => {
            let code = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START };
            return Ok(report::failure(&anyhow::anyhow!("cannot run {}: {error}", program.display()), code));
        }
    };
    summary::print(log.path(), started, status.success());
    if let Some(outer) = env::var_os(log::BUILD_VARIABLE) {
        // This build is a step of another, which would otherwise think that no link came to Relink.
        _ = File::options()
            .append(true)
            .open(outer)
            .and_then(|mut outer| io::copy(&mut log.as_file(), &mut outer));
    }
    drop(log);
    let verdict = checks.map(|checks| checks.finish(status.success())).filter(|_| status.success());
    Ok(verdict.unwrap_or_else(|| relink_sys::relay::end_as(status)))
}

/// Whether this process is part of a `relink build`.
pub fn is_running() -> bool {
    env::var_os(log::BUILD_VARIABLE).is_some()
}

fn put_first(command: &mut Command, variable: &str, folder: &Path) -> Result<()> {
    let pending = command.get_envs().find(|(name, _)| *name == variable).and_then(|(_, value)| value);
    let old = pending.map(OsString::from).or_else(|| env::var_os(variable)).filter(|old| !old.is_empty());
    let folders = std::iter::once(folder.to_owned()).chain(old.iter().flat_map(env::split_paths));
    let new =
        env::join_paths(folders).with_context(|| format!("cannot add {} to {variable}", folder.display()))?;
    command.env(variable, new);
    Ok(())
}

/// Makes clang apply `edits`, and put `OPTIONPATH` first: after a `--`, it would be taken for a file.
fn add_clang_option(command: &mut Command, edits: &str, option: &str, path: &Path) {
    // Edits are split at spaces and cannot be quoted. Such a clang is left to search `PATH`.
    if path.as_os_str().as_encoded_bytes().contains(&b' ') {
        return;
    }
    let mut all = env::var_os(CLANG_EDITS).unwrap_or("#".into());
    all.push(format!(" {edits} ^{option}"));
    all.push(path);
    command.env(CLANG_EDITS, all);
}
