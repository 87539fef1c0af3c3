//! Searches a build's folders for the programs and shared libraries that another linker made.
//!
//! Most are left from a build without Relink, and are still up to date. A few get past the take-over, such as
//! those that Go links by itself.

use super::lost_entries::{self, Loss};
use crate::maker::{LinkedFile, Maker};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The search reads this many folder entries for each millisecond of the build, which is about 1% of it.
const ENTRIES_PER_MILLISECOND: usize = 20;
const LEAST_ENTRIES: usize = 1_500;
const MOST_ENTRIES: usize = 100_000;
/// Asking for a file's status, and reading a program's headers, take as long as reading this many entries.
const STATUS_COST: usize = 4;
const READING_COST: usize = 40;
/// How much of the archives is searched for list entries.
const MOST_ARCHIVE_BYTES: u64 = 64 << 20;

const OTHER_EXTENSIONS: [&str; 18] = [
    "c", "cc", "cpp", "h", "hpp", "rs", "py", "go", "md", "txt", "json", "cmake", "o", "lo", "d", "dwo",
    "rmeta", "gcno",
];
/// These hold a build tool's trials, or other people's programs.
const OTHER_FOLDERS: [&str; 5] =
    ["CMakeFiles", "meson-private", "incremental", "node_modules", "site-packages"];

pub struct OtherOutput {
    pub path: PathBuf,
    /// Whether it was written during this build.
    pub is_new: bool,
    /// Judged by the archives that lie near it, since its link is not known.
    pub losses: Vec<Loss>,
}

pub struct Search<'a> {
    started: SystemTime,
    /// The file names of this build's outputs, whose scripts may have discarded Relink's mark.
    linked: HashSet<&'a OsStr>,
    /// By device and inode, since Cargo gives a program two names.
    seen: HashSet<(u64, u64)>,
    budget: usize,
    /// The newest first, which leads to a build's folders before its sources.
    folders: BinaryHeap<(SystemTime, PathBuf)>,
    outputs: Vec<(PathBuf, SystemTime)>,
    archives: Vec<(PathBuf, SystemTime, u64)>,
}

impl<'a> Search<'a> {
    /// `known` identifies files that are accounted for.
    pub fn new(started: SystemTime, linked: HashSet<&'a OsStr>, known: HashSet<(u64, u64)>) -> Self {
        let milliseconds = started.elapsed().unwrap_or_default().as_millis() as usize;
        let budget = (milliseconds * ENTRIES_PER_MILLISECOND).clamp(LEAST_ENTRIES, MOST_ENTRIES);
        let (folders, outputs, archives) = Default::default();
        Self { started, linked, seen: known, budget, folders, outputs, archives }
    }

    pub fn run(mut self, roots: &[PathBuf]) -> Vec<OtherOutput> {
        for root in roots {
            if let Ok(status) = fs::metadata(root)
                && status.is_dir()
                && self.is_unseen(&status)
            {
                self.folders.push((SystemTime::now(), root.clone()));
            }
        }
        while let Some((_, folder)) = self.folders.pop() {
            if fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .try_for_each(|entry| self.visit(&entry))
                .is_none()
            {
                break;
            }
        }
        self.archives.sort_by_key(|&(_, modified, _)| Reverse(modified));
        self.outputs.sort_by_key(|&(_, modified)| Reverse(modified));
        let mut bytes_left = MOST_ARCHIVE_BYTES;
        let judge = |(path, modified): &(PathBuf, SystemTime)| {
            let mut archives = Vec::new();
            if lost_entries::walks_lists(path) {
                for (archive, _, size) in self.archives.iter().filter(|(_, made, _)| made <= modified) {
                    if let Some(left) = bytes_left.checked_sub(*size) {
                        bytes_left = left;
                        archives.push(archive.clone());
                    }
                }
            }
            OtherOutput {
                path: path.strip_prefix(".").unwrap_or(path).into(),
                is_new: *modified >= self.started,
                losses: if archives.is_empty() { Vec::new() } else { lost_entries::in_link(path, &archives) },
            }
        };
        self.outputs.iter().map(judge).collect()
    }

    /// `None` once the budget is spent.
    fn visit(&mut self, entry: &DirEntry) -> Option<()> {
        self.spend(1)?;
        let name = entry.file_name();
        let extension = Path::new(&name).extension().unwrap_or_default();
        let is_passed_over = match entry.file_type() {
            // libtool links into `.libs`.
            Ok(kind) if kind.is_dir() => {
                name.as_encoded_bytes().starts_with(b".") && name != ".libs"
                    || is_among(&name, &OTHER_FOLDERS)
            }
            Ok(kind) => !kind.is_file() || is_among(extension, &OTHER_EXTENSIONS),
            Err(_) => true,
        };
        if is_passed_over {
            return Some(());
        }
        self.spend(STATUS_COST)?;
        let Some(status) = entry.metadata().ok().filter(|status| self.is_unseen(status)) else {
            return Some(());
        };
        let (path, modified) = (entry.path(), status.modified().unwrap_or(SystemTime::UNIX_EPOCH));
        if status.is_dir() {
            self.folders.push((modified, path));
        } else if is_among(extension, &["a", "rlib"]) {
            self.archives.push((path, modified, status.len()));
        } else if status.mode() & 0o100 != 0 {
            self.spend(READING_COST)?;
            let is_anothers = |file: LinkedFile| match file.maker {
                Maker::Unknown => {
                    file.has_symbols && modified >= self.started && !self.linked.contains(&*name)
                }
                maker => maker == Maker::Another,
            };
            if LinkedFile::read(&path).is_some_and(is_anothers) {
                // Lost entries are worth a longer search for the archives that hold them.
                if lost_entries::walks_lists(&path) {
                    self.budget = self.budget.max(MOST_ENTRIES / 10);
                }
                self.outputs.push((path, modified));
            }
        }
        Some(())
    }

    fn spend(&mut self, cost: usize) -> Option<()> {
        self.budget.checked_sub(cost).map(|left| self.budget = left)
    }

    fn is_unseen(&mut self, status: &Metadata) -> bool {
        self.seen.insert((status.dev(), status.ino()))
    }
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|other| name == *other)
}
