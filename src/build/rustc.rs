//! The stand-in for rustc, which steers rustc's links to Relink without touching Cargo's flags.
//!
//! gcc can be kept from rustc's own lld only by `COMPILER_PATH`. ccache hashes that variable, so it
//! is set for rustc alone.

use super::{add_clang_option, put_first};
use crate::prefix;
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

/// The rustc that the build would have run.
const ORIGINAL: &str = "RELINK_RUSTC";
/// An edit for clang, which obeys the last `--ld-path`, where ours is the first.
pub const DROP_LD_PATH: &str = "s/^--ld-path=.*//";

pub fn stand_in(build: &mut Command, prefix: &Path) -> Result<()> {
    let stand_in = prefix.join(prefix::RUSTC);
    match env::var_os("RUSTC").or_else(|| env::var_os("CARGO_BUILD_RUSTC")).or_else(configured) {
        // Inside another `relink build`, which has put the original on record.
        Some(chosen) if is_stand_in(chosen.as_ref()) => {}
        Some(chosen) => _ = build.env(ORIGINAL, chosen),
        // For makefiles and Meson. Where there is no rustc, no build must think that there is.
        None if on_path().is_some() => put_first(build, "PATH", folder_of(&stand_in))?,
        None => return Ok(()),
    }
    build.env("RUSTC", stand_in);
    Ok(())
}

fn is_stand_in(rustc: &Path) -> bool {
    rustc.with_file_name("real-ld").is_symlink()
}

fn on_path() -> Option<PathBuf> {
    which::which_all("rustc").ok()?.find(|rustc| !is_stand_in(rustc))
}

fn folder_of(name: &Path) -> &Path {
    name.parent().expect("the name is inside the prefix")
}

/// `build.rustc` of Cargo's configuration, which `RUSTC` is about to hide.
fn configured() -> Option<OsString> {
    let here = env::current_dir().ok()?;
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    here.ancestors().map(|folder| folder.join(".cargo")).chain(home).find_map(|folder| {
        let text =
            ["config", "config.toml"].iter().find_map(|name| fs::read_to_string(folder.join(name)).ok())?;
        let table: toml::Table = text.parse().ok()?;
        let rustc = table.get("build")?.get("rustc")?.as_str()?;
        Some(if rustc.contains('/') { folder.parent()?.join(rustc).into() } else { rustc.into() })
    })
}

/// Runs as `rustc`.
pub fn run(words: Vec<OsString>) -> Result<ExitCode> {
    let names_toolchain = words.first().is_some_and(|word| word.as_encoded_bytes().starts_with(b"+"));
    let program = match env::var_os(ORIGINAL) {
        Some(original) => original.into(),
        None => {
            let found = on_path().context("there is no rustc on PATH")?;
            behind_rustup(&found).filter(|_| !names_toolchain).unwrap_or(found)
        }
    };
    let mut rustc = Command::new(&program);
    // A build may have noted this path while it was configured, and now be running without us.
    if super::is_running() {
        let real_ld = prefix::with_names()?.join(prefix::REAL_LD);
        put_first(&mut rustc, "COMPILER_PATH", folder_of(&real_ld))?;
        add_clang_option(&mut rustc, DROP_LD_PATH, "--ld-path=", &real_ld);
    }
    Err(rustc.args(words).exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// The toolchain's own rustc, if `found` is rustup's proxy. Cargo skips the proxy too: it is slow.
fn behind_rustup(found: &Path) -> Option<PathBuf> {
    let toolchains = Path::new(&env::var_os("RUSTUP_HOME")?).join("toolchains");
    let rustc = toolchains.join(env::var_os("RUSTUP_TOOLCHAIN")?).join("bin/rustc");
    let size = |path: &Path| Some(fs::metadata(path).ok()?.len());
    (size(found)? == size(&found.with_file_name("rustup"))? && rustc.exists()).then_some(rustc)
}
