//! The folder that holds one output's state, `links/NAME-KEY/` in the user's state folder, and its lock.
//!
//! The key is a hash of the output's real path and of the machine, since machines can share a home folder.

use super::sandbox::lasting_path;
use crate::base::output::{self, folder_of};
use crate::input::Stamp;
use relink_sys::cache;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub(super) const LINKS: &str = "links";
/// In `links/`. Its mtime is when the states were last pruned.
pub(super) const PRUNED_MARK: &str = ".pruned";
const ROOT: &str = "root";
const STATE: &str = "state";
const CHECKSUMS: &str = "checksums";
const IMAGE: &str = "image";
const SPARE: &str = "spare";
const REPORT: &str = "report.json";
const LINEAGE: &str = "lineage.json";
/// Holds the output's real path.
const OUTPUT: &str = "output";
const LOCK: &str = "lock";
/// Every file of a state, in the order of removal. The lock is last, since the next link waits on it.
pub(super) const FILE_NAMES: [&str; 9] =
    [ROOT, STATE, CHECKSUMS, IMAGE, SPARE, REPORT, LINEAGE, OUTPUT, LOCK];

/// Where a state is, or would be.
#[derive(Clone, PartialEq, Eq)]
pub struct Location(pub(super) PathBuf);

/// A state whose lock this process holds.
pub struct Folder {
    pub(super) location: Location,
    lock: File,
}

/// Sets a file's times to the file system's present, and returns its stamp.
pub fn touch(file: &File) -> io::Result<Stamp> {
    // Linux reads its precise clock only for a file whose times have been asked for since they were set.
    file.metadata()?;
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now })?;
    Ok(Stamp::new(&file.metadata()?))
}

/// The canonical path of an output, however a link spells it. The output itself need not exist.
pub fn real_path(output: &Path) -> io::Result<PathBuf> {
    Ok(fs::canonicalize(folder_of(output))?.join(output.file_name().unwrap_or_default()))
}

/// Whether `text` is a 64-bit hash in hexadecimal.
pub(super) fn is_hash(text: &str) -> bool {
    text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Opens for reading and writing: on NFS, an exclusive lock needs write access.
fn open_or_create(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl Location {
    /// `output` is a [`real_path`].
    pub fn of(output: &Path) -> io::Result<Self> {
        static MACHINE: LazyLock<u64> =
            LazyLock::new(|| xxh3_64(&fs::read("/etc/machine-id").unwrap_or_default()));
        let output = lasting_path(output);
        // The name is only for people who look into the folder.
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.trim_start_matches('.').chars().take(40).collect();
        let key = xxh3_64_with_seed(output.as_os_str().as_bytes(), *MACHINE);
        Ok(Self(cache::state_dir_path()?.join(LINKS).join(format!("{name}-{key:016x}"))))
    }

    /// The states of all outputs, on all machines.
    pub fn all() -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(cache::state_dir_path()?.join(LINKS)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let is_state = |entry: &fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && entry.file_name().to_string_lossy().rsplit_once('-').is_some_and(|(_, key)| is_hash(key))
        };
        Ok(entries.flatten().filter(is_state).map(|entry| Self(entry.path())).collect())
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// The real path of the output whose state this is.
    pub fn output(&self) -> Option<PathBuf> {
        fs::read(self.0.join(OUTPUT)).ok().map(|path| OsString::from_vec(path).into())
    }

    /// The same, but only if it was linked on this machine.
    pub fn local_output(&self) -> Option<PathBuf> {
        self.output().filter(|output| Self::of(output).is_ok_and(|location| location == *self))
    }

    /// When a link last used the state.
    pub(super) fn last_use(&self) -> io::Result<SystemTime> {
        fs::metadata(self.0.join(LOCK)).or_else(|_| fs::metadata(&self.0))?.modified()
    }

    pub(super) fn lineage(&self) -> PathBuf {
        self.0.join(LINEAGE)
    }

    /// Waits for any link that is using the state. `NotFound` if there is no state, or it is removed
    /// meanwhile.
    pub(super) fn lock(&self) -> io::Result<Folder> {
        self.lock_with(File::lock)
    }

    pub(super) fn try_lock(&self) -> io::Result<Folder> {
        self.lock_with(|lock| Ok(lock.try_lock()?))
    }

    fn lock_with(&self, acquire: impl Fn(&File) -> io::Result<()>) -> io::Result<Folder> {
        let path = self.0.join(LOCK);
        loop {
            let lock = open_or_create(&path)?;
            acquire(&lock)?;
            // The state may have been removed or renamed while we waited.
            let held = lock.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|named| named.ino() == held) {
                return Ok(Folder { location: self.clone(), lock });
            }
        }
    }

    /// Reads the report once no link is under way. This works in a read-only state folder too.
    pub(super) fn read_report(&self) -> io::Result<Vec<u8>> {
        let lock = File::open(self.0.join(LOCK))?;
        lock.lock_shared()?;
        fs::read(self.0.join(REPORT))
    }
}

impl Folder {
    /// Makes the folder if it is missing, and waits for any other link of the same output, which is a
    /// [`real_path`].
    pub fn lock(output: &Path) -> io::Result<Self> {
        /// Another process may remove the folder before it is locked.
        const ATTEMPTS: usize = 8;
        let location = Location::of(output)?;
        cache::make_private_dir(&cache::state_dir()?.join(LINKS))?;
        let attempt = || cache::make_private_dir(&location.0).and_then(|()| location.lock());
        let is_final = |outcome: &io::Result<Self>| {
            !outcome.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
        };
        let folder = std::iter::repeat_with(attempt).take(ATTEMPTS).find(is_final).unwrap_or_else(attempt)?;
        // This marks the state as used.
        touch(&folder.lock)?;
        let output = lasting_path(output);
        if location.output().as_ref() != Some(&output) {
            folder.write(&location.0.join(OUTPUT), output.as_os_str().as_bytes())?;
        }
        Ok(folder)
    }

    pub fn root(&self) -> PathBuf {
        self.location.0.join(ROOT)
    }

    pub fn state(&self) -> PathBuf {
        self.location.0.join(STATE)
    }

    pub fn checksums(&self) -> PathBuf {
        self.location.0.join(CHECKSUMS)
    }

    pub fn image(&self) -> PathBuf {
        self.location.0.join(IMAGE)
    }

    pub fn spare(&self) -> PathBuf {
        self.location.0.join(SPARE)
    }

    pub fn report(&self) -> PathBuf {
        self.location.0.join(REPORT)
    }

    /// Makes the file if it is missing.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        open_or_create(path)
    }

    pub(super) fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        overwrite(&self.open(path)?, bytes)
    }

    /// Replaces the large files with empty ones. All files are created before the output is published, since
    /// the build may then remove the state folder, and a file created during that would make the removal
    /// fail.
    pub fn empty(&self) -> io::Result<()> {
        output::remove(&self.spare())?;
        for path in [self.state(), self.checksums(), self.image()] {
            output::remove(&path)?;
            self.open(&path)?;
        }
        self.open(&self.location.0.with_file_name(PRUNED_MARK))?;
        self.open(&self.report()).map(drop)
    }

    /// Whether the state's file system has this many bytes free. One that does not say is taken to have them.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        let space = rustix::fs::fstatvfs(&self.lock).ok().filter(|space| space.f_blocks > 0);
        space.is_none_or(|space| space.f_bavail.saturating_mul(space.f_frsize) >= bytes)
    }
}

/// Replaces a file's contents without truncating it first, which would make ext4 flush it.
pub(super) fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64)
}

impl Drop for Folder {
    /// Closing is not enough: the parent that waits for a forked link shares the lock.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}
