//! Hands a link that Relink cannot do to the linker that the build would have used without it.

use super::{CLANG_EDITS, checks, rustc};
use crate::{prefix, report};
use anyhow::{Context, Result};
use relink_linker::log::{self, Mode, Record};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

pub fn run(words: &[OsString], reason: String) -> Result<ExitCode> {
    let started = Instant::now();
    let linker = asked_of_compiler().unwrap_or("ld".into());
    let status = relink_sys::relay::run(without_relink(&linker).args(words))
        .with_context(|| format!("{reason}, and {} cannot be run instead", linker.display()))?;
    if !status.success() {
        return Ok(relink_sys::relay::end_as(status));
    }
    let output = words.windows(2).rfind(|pair| pair[0] == "-o").map_or(OsStr::new("a.out"), |pair| &pair[1]);
    let output = output.to_string_lossy().into_owned();
    let ms = started.elapsed().as_secs_f64() * 1e3;
    if checks::are_wanted() {
        checks::record_delegated(&output, &reason)?;
    }
    if let Err(error) = log::append(&Record { output, mode: Mode::Delegated, reason, ms }) {
        report::line(report::WARNING, "warning", error);
    }
    Ok(ExitCode::SUCCESS)
}

/// Asks the compiler that started this link which linker it runs when left alone.
fn asked_of_compiler() -> Option<OsString> {
    let parent = PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
    let compiler = fs::read_link(parent.join("exe")).ok()?;
    let name = compiler.file_name()?.to_str()?;
    if name.contains("clang") {
        // The name that clang was called by may hold its target. `-###` prints the commands last.
        let line = fs::read(parent.join("cmdline")).ok()?;
        let mut words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0).map(OsStr::from_bytes);
        let printed = without_relink(words.next()?).args(words).arg("-###").output().ok()?.stderr;
        shlex::Shlex::new(String::from_utf8_lossy(&printed).lines().last()?).next().map(Into::into)
    } else if name == "collect2" {
        let options = shlex::split(&env::var("COLLECT_GCC_OPTIONS").ok()?)?;
        let flavour = options.iter().rev().find_map(|option| option.strip_prefix("-fuse-ld="));
        let name = flavour.map_or("ld".into(), |flavour| format!("ld.{flavour}"));
        // gcc has put its -B folders in COMPILER_PATH.
        let mut gcc = without_relink(env::var_os("COLLECT_GCC")?);
        let printed = gcc.arg(format!("-print-prog-name={name}")).output().ok()?.stdout;
        Some(OsStr::from_bytes(printed.trim_ascii_end()).into())
    } else {
        None
    }
}

/// A command that sees none of the ways in which `relink build` leads to this binary.
fn without_relink(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let binary = env::current_exe().ok();
    let leads_here = |folder: &Path| {
        ["ld", "real-ld"].iter().any(|name| fs::canonicalize(folder.join(name)).ok() == binary)
    };
    for variable in ["PATH", "COMPILER_PATH"] {
        let kept = env::var_os(variable).and_then(|old| {
            env::join_paths(env::split_paths(&old).filter(|folder| !leads_here(folder))).ok()
        });
        match kept.filter(|kept| !kept.is_empty()) {
            Some(kept) => command.env(variable, kept),
            None => command.env_remove(variable),
        };
    }
    if let Ok(edits) = env::var(CLANG_EDITS) {
        let is_ours = |edit: &&str| {
            edit.ends_with(prefix::REAL_LD)
                || *edit == rustc::DROP_LD_PATH
                || edit.strip_prefix("^-B").is_some_and(|path| leads_here(path.as_ref()))
        };
        command
            .env(CLANG_EDITS, edits.split(' ').filter(|edit| !is_ours(edit)).collect::<Vec<_>>().join(" "));
    }
    command
}
