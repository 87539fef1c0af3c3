//! Looks for a sign that a build ran another linker: a new program, in or below the current folder.

use crate::maker::{LinkedFile, Maker};
use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

/// The search reads this many folder entries for each millisecond of the build, which is about 1% of it.
const ENTRIES_PER_MILLISECOND: u128 = 20;
const LEAST_ENTRIES: u128 = 500;
const MOST_ENTRIES: u128 = 100_000;
/// Asking for a file's status takes as long as reading this many entries.
const STATUS_COST: u128 = 4;
/// Most of a build tree, and never a program.
const OTHER_EXTENSIONS: [&str; 10] = ["o", "d", "a", "c", "cc", "cpp", "h", "lo", "rlib", "rmeta"];

/// Another linker's output that is no older than `started`. Upper folders are searched first.
pub fn program_written_since(started: SystemTime) -> Option<PathBuf> {
    let is_new = |status: &Metadata| status.modified().is_ok_and(|time| time >= started);
    let milliseconds = started.elapsed().unwrap_or_default().as_millis();
    let mut budget = (milliseconds * ENTRIES_PER_MILLISECOND).clamp(LEAST_ENTRIES, MOST_ENTRIES);
    let mut folders = VecDeque::from([PathBuf::from(".")]);
    while let Some(folder) = folders.pop_front() {
        budget = budget.checked_sub(STATUS_COST)?;
        let Ok(status) = fs::metadata(&folder) else { continue };
        // Linkers make a new file, which moves its folder's time. A folder with two links has none below it.
        let has_new_file = is_new(&status);
        if !has_new_file && status.nlink() == 2 {
            continue;
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            budget = budget.checked_sub(1)?;
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.extend((!entry.file_name().as_encoded_bytes().starts_with(b".")).then_some(path));
            } else if has_new_file
                && !OTHER_EXTENSIONS.iter().any(|other| path.extension() == Some(other.as_ref()))
            {
                budget = budget.checked_sub(STATUS_COST)?;
                let is_candidate = |status| is_new(&status) && status.is_file() && status.mode() & 0o100 != 0;
                if entry.metadata().is_ok_and(is_candidate)
                    && LinkedFile::read(&path).is_some_and(|file| file.maker == Maker::Another)
                {
                    return Some(path);
                }
            }
        }
    }
    None
}
