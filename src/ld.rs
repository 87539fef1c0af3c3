//! `relink ld`, which is also what runs under the names `ld` and `ld.relink`.

use crate::build;
use anyhow::Result;
use relink_linker::Ending;
use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Options and inputs; `relink ld --help` lists them
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<OsString>,
}

pub fn run(words: Vec<OsString>) -> Result<ExitCode> {
    let kept = build::is_running().then(|| words.clone());
    let is_checked = build::checks::are_wanted();
    // The check follows in this process, so the link must end in it too.
    let no_fork = is_checked.then(|| "--no-fork".into());
    match (relink_linker::run(no_fork.into_iter().chain(words).collect()), kept) {
        (Ending::Linked, Some(words)) if is_checked => {
            build::checks::record(words).map(|()| ExitCode::SUCCESS)
        }
        (Ending::Linked, _) => Ok(ExitCode::SUCCESS),
        (Ending::Failed, _) => Ok(ExitCode::FAILURE),
        (Ending::Unsupported(error, _), Some(words)) if error.to_string().contains("supported") => {
            build::delegate::run(&words, error.diagnostics()[0].headline.clone())
        }
        (Ending::Unsupported(error, renderer), _) => {
            renderer.print(error.diagnostics());
            Ok(ExitCode::FAILURE)
        }
    }
}
