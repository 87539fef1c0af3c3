//! `relink clean`: removes kept state. The outputs themselves stay.

use anyhow::{Context, Result};
use relink_check::counted;
use relink_linker::clean_state;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// The state of every output at or below this folder is removed
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments) -> Result<ExitCode> {
    fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let removed =
        clean_state(&folder).with_context(|| format!("cannot remove the state for {}", folder.display()))?;
    let (outputs, bytes) = (counted(removed.states, "output"), indicatif::HumanBytes(removed.bytes));
    writeln!(io::stdout(), "Removed the state of {outputs}, {bytes}")?;
    Ok(ExitCode::SUCCESS)
}
