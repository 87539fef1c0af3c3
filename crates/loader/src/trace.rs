//! Asks the dynamic loader what it would load and fail to bind, without running any of it.
//!
//! This is the loader's mode behind `ldd -r`, so search paths and symbol versions are its own.

use crate::shell;
use anyhow::{Context, Result, bail};
use relink_diagnostic::{Diagnostic, Error, demangle};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Default)]
pub struct Trace {
    /// In the order in which symbols are looked up.
    pub libraries: Vec<PathBuf>,
    pub missing_libraries: Vec<String>,
    pub unresolved: Vec<Unresolved>,
}

pub struct Unresolved {
    pub symbol: String,
    pub referrer: String,
}

impl Trace {
    pub fn of_libraries(libraries: &[PathBuf]) -> Result<Self> {
        Self::of_program(shell::create(libraries)?.path(), None)
    }

    /// `preload` replaces `LD_PRELOAD`.
    pub fn of_program(program: &Path, preload: Option<&OsStr>) -> Result<Self> {
        let output = Command::new(shell::interpreter()?)
            .arg(program)
            .envs(["LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"].map(|name| (name, "1")))
            .envs(preload.map(|libraries| ("LD_PRELOAD", libraries)))
            .output()
            .context("cannot run the dynamic loader")?;
        let complaints = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            match complaints.split_once("error while loading shared libraries: ") {
                Some((_, cause)) => bail!("cannot load {}", cause.trim()),
                None => bail!("the dynamic loader failed ({}): {}", output.status, complaints.trim()),
            }
        }
        // The loader only warns of a library that it cannot preload.
        if let Some((library, _)) = complaints.split_once("' from LD_PRELOAD cannot be preloaded") {
            bail!("cannot load {}", library.rsplit_once("object '").map_or(library, |(_, name)| name));
        }
        let mut trace = Self::default();
        for line in String::from_utf8_lossy(&output.stdout).lines().map(str::trim_start) {
            if let Some(name) = line.strip_suffix(" => not found") {
                trace.missing_libraries.push(name.to_owned());
            } else if let Some((entry, _address)) = line.rsplit_once(" (0x") {
                let path = entry.split_once(" => ").map_or(entry, |(_, path)| path);
                // The kernel's own library has no path.
                trace.libraries.extend(path.contains('/').then(|| path.into()));
            }
        }
        let unresolved = complaints.lines().filter_map(|line| {
            let (symbol, referrer) = line.strip_prefix("undefined symbol: ")?.split_once("\t(")?;
            Some((referrer.strip_suffix(')')?, symbol))
        });
        trace.unresolved = BTreeSet::from_iter(unresolved)
            .into_iter()
            .map(|(referrer, symbol)| Unresolved { symbol: symbol.into(), referrer: referrer.into() })
            .collect();
        Ok(trace)
    }

    /// Fails if anything is missing, and names it.
    pub fn check(&self) -> Result<()> {
        const SHOWN: usize = 20;
        if !self.missing_libraries.is_empty() {
            bail!("cannot find library {}", self.missing_libraries.join(", "));
        }
        let describe = |Unresolved { symbol, referrer }: &Unresolved| {
            let (name, version) = symbol.split_at(symbol.find(", version ").unwrap_or(symbol.len()));
            Diagnostic::error(format!("undefined symbol: {}{version}", demangle(name.as_bytes())))
                .with_note(format!("referenced by {referrer}"))
        };
        let mut errors: Vec<_> = self.unresolved.iter().take(SHOWN).map(describe).collect();
        if self.unresolved.len() > SHOWN {
            let rest = format!("and {} more undefined symbols", self.unresolved.len() - SHOWN);
            errors[SHOWN - 1].notes.push(rest);
        }
        if !errors.is_empty() {
            bail!(Error::from(errors).with_hint("name the library that defines it with --with"));
        }
        Ok(())
    }
}
