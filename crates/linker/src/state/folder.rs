//! The folder that holds one output's state, `.relink/NAME/` beside it, and its lock.

use crate::emit::output::folder_of;
use crate::input::Stamp;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub const NAME: &str = ".relink";
pub(super) const IMAGE_NAMES: [&str; 2] = ["image0", "image1"];
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// State is removed once it has not been used for this long, or sooner if its output is gone.
const MOST_AGE: Duration = DAY.saturating_mul(14);
const MOST_AGE_WITHOUT_OUTPUT: Duration = DAY;
/// Past this total in one `.relink`, the states that were used longest ago are removed.
const MOST_BYTES: u64 = 20 << 30;

pub struct Folder {
    path: PathBuf,
    lock: File,
}

/// Sets a file's times to the file system's present, and returns its stamp.
pub fn touch(file: &File) -> io::Result<Stamp> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now })?;
    Ok(Stamp::new(&file.metadata()?))
}

fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

impl Folder {
    pub fn path_for(output: &Path) -> PathBuf {
        folder_of(output).join(NAME).join(output.file_name().unwrap_or_default())
    }

    /// Waits for any other link of the same output.
    pub fn lock(output: &Path) -> io::Result<Self> {
        let path = Self::path_for(output);
        loop {
            let lock = open_or_create(&path.join("lock")).or_else(|_| {
                // The output's own folder is not ours to make.
                fs::metadata(folder_of(output))?;
                fs::create_dir_all(&path)?;
                fs::write(path.with_file_name(".gitignore"), "*\n")?;
                open_or_create(&path.join("lock"))
            })?;
            lock.lock()?;
            // It may have been pruned while we waited.
            if lock.metadata()?.nlink() > 0 {
                return Ok(Self { path, lock });
            }
        }
    }

    /// The file system's time. It also marks the state as used.
    pub fn clock(&self) -> io::Result<i64> {
        Ok(touch(&self.lock)?.modified)
    }

    pub fn root(&self) -> PathBuf {
        self.path.join("root")
    }

    pub fn state(&self) -> PathBuf {
        self.path.join("state")
    }

    pub fn checksums(&self) -> PathBuf {
        self.path.join("checksums")
    }

    pub fn image(&self, index: usize) -> PathBuf {
        self.path.join(IMAGE_NAMES[index])
    }

    pub fn report(&self) -> PathBuf {
        self.path.join(super::report::FILE_NAME)
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        open_or_create(path)
    }

    /// Removes the states of other outputs in the same folder that are old, or too large together.
    pub fn prune_others(&self) -> io::Result<()> {
        let all = self.path.parent().unwrap_or(&self.path);
        let mut states = Vec::new();
        for entry in fs::read_dir(all)?.flatten().filter(|entry| entry.path() != self.path) {
            let Ok(used) = fs::metadata(entry.path().join("lock")).and_then(|lock| lock.modified()) else {
                continue;
            };
            let files = fs::read_dir(entry.path())?.flatten().filter_map(|file| file.metadata().ok());
            let bytes: u64 = files.map(|file| file.blocks() * 512).sum();
            states.push((SystemTime::now().duration_since(used).unwrap_or_default(), bytes, entry));
        }
        states.sort_by_key(|&(age, ..)| age);
        let mut total = 0;
        for (age, bytes, entry) in states {
            total += bytes;
            let has_output = all.with_file_name(entry.file_name()).exists();
            if total > MOST_BYTES || age > if has_output { MOST_AGE } else { MOST_AGE_WITHOUT_OUTPUT } {
                let lock = File::open(entry.path().join("lock"))?;
                if lock.try_lock().is_ok() {
                    fs::remove_dir_all(entry.path())?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Folder {
    /// Closing is not enough: the parent that waits for a forked link shares the lock.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

/// Removes one `.relink` folder, waiting for any link that is using it. Returns the bytes freed.
pub fn remove(all: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(all)? {
        let path = entry?.path();
        let Ok(lock) = File::open(path.join("lock")) else { continue };
        lock.lock()?;
        let files = fs::read_dir(&path)?.flatten().filter_map(|file| file.metadata().ok());
        bytes += files.filter(|file| file.nlink() == 1).map(|file| file.blocks() * 512).sum::<u64>();
        fs::remove_dir_all(&path)?;
    }
    fs::remove_dir_all(all)?;
    Ok(bytes)
}
