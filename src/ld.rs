//! `relink ld`, which is also what runs under the names `ld` and `ld.relink`.

use crate::report;
use relink_linker::Ending;
use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Options and inputs; `relink ld --help` lists them
    #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<OsString>,
}

pub fn run(words: Vec<OsString>) -> ExitCode {
    match relink_linker::run(words) {
        Ending::Linked => ExitCode::SUCCESS,
        Ending::Failed => ExitCode::FAILURE,
        Ending::Unsupported(reason) => report::failure(&anyhow::anyhow!(reason), 1),
    }
}
