//! `relink clean`: removes kept state. The outputs themselves stay.

use anyhow::{Context, Result, anyhow};
use relink_linker::{STATE_FOLDER, remove_state};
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
    std::fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let (mut count, mut bytes) = (0, 0);
    let mut entries = walkdir::WalkDir::new(&folder).into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|error| anyhow!("{error}"))?;
        if entry.file_type().is_dir() && entry.file_name() == STATE_FOLDER {
            entries.skip_current_dir();
            bytes += remove_state(entry.path())
                .with_context(|| format!("cannot remove {}", entry.path().display()))?;
            count += 1;
        }
    }
    writeln!(
        io::stdout(),
        "Removed {count} {STATE_FOLDER} folder{}, {}",
        if count == 1 { "" } else { "s" },
        indicatif::HumanBytes(bytes)
    )?;
    Ok(ExitCode::SUCCESS)
}
