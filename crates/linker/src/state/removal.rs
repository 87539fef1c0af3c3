//! Removes states, for `relink clean` or because they are old. A file that no link made stays.

use super::folder::{FILE_NAMES, Folder, IGNORE_FILE};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// State is removed once it has not been used for this long, or sooner if its output is gone.
const MOST_AGE: Duration = DAY.saturating_mul(14);
const MOST_AGE_WITHOUT_OUTPUT: Duration = DAY;
/// Past this total in one `.relink`, the states that were used longest ago are removed.
const MOST_BYTES: u64 = 20 << 30;

/// The states in a `.relink` folder, each with its lock: the folders that have an empty file of that name.
fn states(all: &Path) -> io::Result<impl Iterator<Item = (PathBuf, File)>> {
    Ok(fs::read_dir(all)?.flatten().filter_map(|entry| {
        let lock = File::open(entry.path().join("lock")).ok()?;
        (entry.file_type().ok()?.is_dir() && lock.metadata().ok()?.len() == 0).then(|| (entry.path(), lock))
    }))
}

fn files(state: &Path) -> impl Iterator<Item = (PathBuf, fs::Metadata)> {
    let paths = FILE_NAMES.map(|name| state.join(name)).into_iter();
    paths.filter_map(|path| fs::symlink_metadata(&path).ok().map(|status| (path, status)))
}

/// The caller holds its lock. Returns the bytes freed.
fn remove(state: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for (path, status) in files(state) {
        fs::remove_file(path)?;
        bytes += if status.nlink() == 1 { status.blocks() * 512 } else { 0 };
    }
    // This fails if it holds other files.
    _ = fs::remove_dir(state);
    Ok(bytes)
}

/// Empties one `.relink` folder, waiting for any link that is using it. Returns the bytes freed, and whether
/// the folder is gone.
pub fn clean(all: &Path) -> io::Result<(u64, bool)> {
    let mut bytes = 0;
    for (state, lock) in states(all)? {
        lock.lock()?;
        bytes += remove(&state)?;
    }
    let (name, text) = IGNORE_FILE;
    let is_ours =
        |file: &Path| file.ends_with(name) && fs::read(file).is_ok_and(|held| held == text.as_bytes());
    let is_empty = fs::read_dir(all)?.all(|entry| entry.is_ok_and(|entry| is_ours(&entry.path())));
    if is_empty {
        fs::remove_dir_all(all)?;
    }
    Ok((bytes, is_empty))
}

impl Folder {
    /// Removes the states of other outputs in the same folder that are old, or too large together.
    pub fn prune_others(&self) -> io::Result<()> {
        let all = self.path.parent().unwrap_or(&self.path);
        let mut others = Vec::new();
        for (state, lock) in states(all)?.filter(|(state, _)| *state != self.path) {
            let age = SystemTime::now().duration_since(lock.metadata()?.modified()?).unwrap_or_default();
            others.push((age, state));
        }
        others.sort();
        let mut total = 0;
        for (age, state) in others {
            total += files(&state).map(|(_, status)| status.blocks() * 512).sum::<u64>();
            let has_output = state.file_name().is_some_and(|name| all.with_file_name(name).exists());
            if total > MOST_BYTES || age > if has_output { MOST_AGE } else { MOST_AGE_WITHOUT_OUTPUT } {
                let lock = File::open(state.join("lock"))?;
                if lock.try_lock().is_ok() {
                    remove(&state)?;
                }
            }
        }
        Ok(())
    }
}
