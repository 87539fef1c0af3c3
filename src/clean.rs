//! `relink clean`: removes kept state. The outputs themselves stay.

use crate::report;
use anyhow::{Context, Result, anyhow};
use relink_check::counted;
use relink_linker::{STATE_FOLDER, clean_state};
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to clean, with all folders below it
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments) -> Result<ExitCode> {
    fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let (mut count, mut bytes) = (0, 0);
    let mut entries = walkdir::WalkDir::new(&folder).into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|error| anyhow!("{error}"))?;
        if entry.file_type().is_dir() && entry.file_name() == STATE_FOLDER {
            entries.skip_current_dir();
            let name = entry.path().display();
            let (freed, is_gone) =
                clean_state(entry.path()).with_context(|| format!("cannot clean {name}"))?;
            bytes += freed;
            if is_gone {
                count += 1;
            } else {
                let message = format!("{name} stays: it holds files that Relink did not make");
                report::line(report::WARNING, "warning", message);
            }
        }
    }
    let folders = counted(count, &format!("{STATE_FOLDER} folder"));
    writeln!(io::stdout(), "Removed {folders}, {}", indicatif::HumanBytes(bytes))?;
    Ok(ExitCode::SUCCESS)
}
