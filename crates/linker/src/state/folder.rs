//! The folder that holds one output's state, `.relink/NAME/` beside it, and its lock.

use crate::emit::output::folder_of;
use crate::input::Stamp;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const NAME: &str = ".relink";
pub(super) const IMAGE_NAMES: [&str; 2] = ["image0", "image1"];
/// All that a link puts in a state. The lock goes last, since the next link waits on it.
pub(super) const FILE_NAMES: [&str; 7] =
    ["root", "state", "checksums", IMAGE_NAMES[0], IMAGE_NAMES[1], super::report::FILE_NAME, "lock"];
/// The file by which `.relink` ignores itself, and what it holds.
pub(super) const IGNORE_FILE: (&str, &str) = (".gitignore", "*\n");

pub struct Folder {
    pub(super) path: PathBuf,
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
                fs::write(path.with_file_name(IGNORE_FILE.0), IGNORE_FILE.1)?;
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
}

impl Drop for Folder {
    /// Closing is not enough: the parent that waits for a forked link shares the lock.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}
