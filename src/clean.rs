//! `relink clean`: removes kept state. The outputs themselves stay.

use crate::report;
use anyhow::{Context, Result, anyhow};
use relink_check::counted;
use relink_linker::STATE_FOLDER;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// All that a link puts in a state. The lock goes last, since the next link waits on it.
const STATE_FILES: [&str; 7] = ["root", "state", "checksums", "image0", "image1", "report.json", "lock"];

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
            bytes += remove_states(entry.path()).with_context(|| format!("cannot clean {name}"))?;
            if remove_if_empty(entry.path()).with_context(|| format!("cannot remove {name}"))? {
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

/// Waits for any link that is using a state. Returns the bytes freed.
fn remove_states(all: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for state in fs::read_dir(all)? {
        let state = state?;
        // A state is a folder with an empty file for its lock.
        let Ok(lock) = File::open(state.path().join("lock")) else { continue };
        if !state.file_type()?.is_dir() || lock.metadata()?.len() > 0 {
            continue;
        }
        lock.lock()?;
        for file in STATE_FILES.map(|name| state.path().join(name)) {
            let Ok(status) = fs::symlink_metadata(&file) else { continue };
            fs::remove_file(file)?;
            bytes += if status.nlink() == 1 { status.blocks() * 512 } else { 0 };
        }
        // What stays is reported with the folder above.
        _ = fs::remove_dir(state.path());
    }
    Ok(bytes)
}

/// The file by which the folder ignores itself does not count.
fn remove_if_empty(all: &Path) -> io::Result<bool> {
    let is_ours =
        |file: &Path| file.ends_with(".gitignore") && fs::read(file).is_ok_and(|text| text == b"*\n");
    let is_empty = fs::read_dir(all)?.all(|entry| entry.is_ok_and(|entry| is_ours(&entry.path())));
    if is_empty {
        fs::remove_dir_all(all)?;
    }
    Ok(is_empty)
}
