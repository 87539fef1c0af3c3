//! `relink ld`, which is also what runs under a linker's name, or in a linker's place.

use crate::build::named_linker::NamedLinker;
use crate::build::{self, checks, delegate, pipes};
use crate::linker_name;
use anyhow::{Context, Result};
use relink_linker::Ending;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Options and inputs; `relink ld --help` lists them
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<OsString>,
}

/// Runs as the linker at `path`, or in place of it.
pub fn run_as(path: &Path, mut words: Vec<OsString>) -> Result<ExitCode> {
    let is_in_build = build::is_running();
    let _copies = (is_in_build.then(|| pipes::replace_with_copies(&mut words)).transpose())
        .context("cannot copy a piped input")?;
    let named = NamedLinker::replaced();
    if let Some(named) = &named
        && let Some(code) = named.run_unless_replaceable(&words)?
    {
        return Ok(code);
    }
    let emulation = linker_name::default_emulation(path).map(|name| ["-m".into(), name.into()]);
    let plugin = named.as_ref().and_then(|named| named.missing_plugin(&words));
    let plugin = plugin.map(|path| ["-plugin".into(), path.into()]);
    link(emulation.into_iter().chain(plugin).flatten().collect(), words, named)
}

pub fn run(words: Vec<OsString>) -> Result<ExitCode> {
    link(Vec::new(), words, None)
}

/// `implied` says what another linker would have assumed.
fn link(implied: Vec<OsString>, words: Vec<OsString>, named: Option<NamedLinker>) -> Result<ExitCode> {
    let is_checked = checks::are_wanted();
    let kept = (is_checked || build::is_running()).then(|| words.clone());
    // The check follows in this process, so the link must end in it too.
    let no_fork = is_checked.then(|| "--no-fork".into());
    match (relink_linker::run(implied.into_iter().chain(no_fork).chain(words).collect()), kept) {
        (Ending::Linked, Some(words)) if is_checked => checks::record(words).map(|()| ExitCode::SUCCESS),
        (Ending::Linked, _) => Ok(ExitCode::SUCCESS),
        (Ending::Failed, _) => Ok(ExitCode::FAILURE),
        (Ending::Unsupported(error, renderer), kept) => {
            match kept.and_then(|words| Some((named.or_else(NamedLinker::usual)?, words))) {
                Some((named, words)) => delegate::run(&named, words, &error, renderer),
                None => {
                    renderer.print(error.diagnostics());
                    Ok(ExitCode::FAILURE)
                }
            }
        }
    }
}
