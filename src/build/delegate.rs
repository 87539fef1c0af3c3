//! Hands a link that Relink cannot do to the linker that the build named.
//!
//! A link that then succeeds prints nothing: rustc would swallow a warning, and a configure script would
//! take it for a refusal. It leaves a record instead, and the build warns when it ends.

use super::checks;
use super::lost_entries::{self, Loss};
use super::named_linker::NamedLinker;
use crate::report;
use anyhow::Result;
use relink_diagnostic::{Error, Renderer};
use relink_linker::log::{self, Mode, Record};
use relink_linker::options::{InputSource, Options, parse_known};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// A line of the build's log, besides the link's `Record`.
#[derive(Serialize, Deserialize)]
pub struct Delegation {
    pub output: String,
    /// The output's device and inode.
    pub identity: Option<(u64, u64)>,
    pub linker: String,
    pub reason: String,
    pub losses: Vec<Loss>,
}

pub fn run(
    linker: &NamedLinker,
    words: Vec<OsString>,
    error: &Error,
    renderer: Renderer,
) -> Result<ExitCode> {
    let started = Instant::now();
    let name = linker.to_string();
    let status = linker.link(&words);
    if !status.as_ref().is_ok_and(|status| status.success()) {
        let note = match &status {
            Ok(_) => format!("{name} was tried instead, and failed too"),
            Err(cause) => format!("{name} cannot be run instead: {cause}"),
        };
        let mut diagnostics = error.diagnostics().to_vec();
        diagnostics.iter_mut().take(1).for_each(|first| first.notes.push(note.clone()));
        renderer.print(&diagnostics);
        return Ok(status.map_or(ExitCode::FAILURE, relink_sys::relay::end_as));
    }
    let ms = started.elapsed().as_secs_f64() * 1e3;

    let options = parse_known(words).unwrap_or_default();
    let path = options.output_path();
    let output = path.display().to_string();
    let first = error.diagnostics().iter().find(|diagnostic| diagnostic.is_error());
    let reason = first.map(|first| first.headline.clone()).unwrap_or_default();
    if checks::are_wanted() {
        checks::record_delegated(&output, &reason)?;
    }
    let delegation = Delegation {
        output: output.clone(),
        identity: fs::metadata(path).ok().map(|status| (status.dev(), status.ino())),
        linker: name,
        reason: reason.clone(),
        losses: lost_entries::in_link(path, &libraries(&options)),
    };
    let logged = log::append(&Record { output, mode: Mode::Delegated, reason, ms });
    if let Err(error) = logged.map_err(Into::into).and_then(|()| delegation.append_to_log()) {
        report::line(report::WARNING, "warning", error);
    }
    Ok(ExitCode::SUCCESS)
}

impl Delegation {
    fn append_to_log(&self) -> Result<()> {
        let log = std::env::var_os(log::BUILD_VARIABLE).unwrap_or_default();
        // One write, so that the lines of parallel links stay whole.
        let line = serde_json::to_string(self)? + "\n";
        Ok(File::options().append(true).open(log)?.write_all(line.as_bytes())?)
    }
}

/// The inputs that may be libraries. The linker's own search would pass over those for another CPU.
fn libraries(options: &Options) -> Vec<PathBuf> {
    let search = |names: &[String]| {
        let folders = options.search_paths.iter();
        folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.exists())
    };
    let found = options.inputs.iter().filter_map(|input| match &input.source {
        InputSource::Path(path) => (path.extension() != Some("o".as_ref())).then(|| path.clone()),
        InputSource::Library(name) => match name.to_str()?.strip_prefix(':') {
            Some(whole) => search(&[whole.into()]),
            None => {
                let names = [".so", ".a"].map(|ending| format!("lib{}{ending}", name.display()));
                search(&names[usize::from(input.state.static_only)..])
            }
        },
        InputSource::Script(_) => None,
    });
    let mut found = Vec::from_iter(found);
    found.sort();
    found.dedup();
    found
}
