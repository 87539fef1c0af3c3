//! `relink ld`, which is also what runs under the names `ld` and `ld.relink`.

use crate::build;
use anyhow::{Result, bail};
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
    if !build::checks::are_wanted() {
        let for_delegate = build::is_running().then(|| words.clone());
        return link(words, for_delegate);
    }
    // The check follows in this process, so the link must end in it too.
    let code = link([vec!["--no-fork".into()], words.clone()].concat(), Some(words.clone()))?;
    if code == ExitCode::SUCCESS {
        build::checks::record(words)?;
    }
    Ok(code)
}

fn link(words: Vec<OsString>, for_delegate: Option<Vec<OsString>>) -> Result<ExitCode> {
    match (relink_linker::run(words), for_delegate) {
        (Ending::Linked, _) => Ok(ExitCode::SUCCESS),
        (Ending::Failed, _) => Ok(ExitCode::FAILURE),
        (Ending::Unsupported(reason), Some(words)) => build::delegate::run(&words, reason),
        (Ending::Unsupported(reason), None) => bail!(reason),
    }
}
