//! Puts a finished file under the output's name. No file that anyone can see is written to, and a
//! link that is killed leaves the old file, the new one or nothing.

use crate::diagnostic::Error;
use crate::options::Options;
use relink_sys::lease::is_sole_opener;
use rustix::fs::{AtFlags, CWD, FallocateFlags, MemfdFlags, Mode, OFlags, RenameFlags};
use rustix::io::ReadWriteFlags;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct PendingOutput {
    pub file: File,
    path: PathBuf,
    way: Way,
}

enum Way {
    /// It has no name yet.
    Unnamed,
    /// It is the old output, or the file system cannot make files without names.
    Named(PathBuf),
    /// The output is a device or a pipe, which gets a copy.
    Streamed,
}

pub fn cannot_write(options: &Options, cause: io::Error) -> Error {
    Error::new(format!("cannot write {}: {cause}", options.output_path().display()))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether something other than a regular file has this name, such as `/dev/null`.
pub fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Writing into room that is already allocated is much faster.
pub fn allocate(file: &File, offset: u64, size: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, FallocateFlags::empty(), offset, size) {
        Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// A smaller program that can be updated is mostly reserve, which is better left as holes.
pub const LEAST_ALLOCATED: u64 = 16 << 20;

pub fn set_size(file: &File, size: u64) -> io::Result<()> {
    if size >= LEAST_ALLOCATED {
        allocate(file, 0, size)?;
    }
    file.set_len(size)
}

/// Removes the old output, which renaming over would make ext4 flush the new one. Freeing its pages
/// takes long, so the file is held until the process ends.
pub fn remove(path: &Path) -> io::Result<()> {
    std::mem::forget(rustix::fs::open(
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    ));
    fs::remove_file(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Makes `path` a name of the file that `source` names.
pub fn link_into_place(source: &Path, path: &Path) -> io::Result<()> {
    loop {
        remove(path)?;
        match rustix::fs::linkat(CWD, source, CWD, path, AtFlags::SYMLINK_FOLLOW) {
            // Another link of the same output got in between.
            Err(rustix::io::Errno::EXIST) => {}
            outcome => return Ok(outcome?),
        }
    }
}

impl PendingOutput {
    pub fn create(path: &Path, is_executable: bool) -> io::Result<Self> {
        let mode = if is_executable { 0o777 } else { 0o666 };
        let pending = |file, way| Self { file, path: path.to_owned(), way };
        if is_special(path) {
            return Ok(pending(
                rustix::fs::memfd_create("output", MemfdFlags::CLOEXEC)?.into(),
                Way::Streamed,
            ));
        }
        let unnamed = rustix::fs::open(
            folder_of(path),
            OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
            Mode::from_raw_mode(mode),
        );
        if let Some(file) = unnamed.ok().filter(|_| Path::new("/proc/self/fd").exists()) {
            return Ok(pending(file.into(), Way::Unnamed));
        }
        let temporary = folder_of(path).join(format!(".relink-output-{}", std::process::id()));
        let file =
            File::options().read(true).write(true).create(true).truncate(true).mode(mode).open(&temporary)?;
        Ok(pending(file, Way::Named(temporary)))
    }

    /// The same, but it may hold stale bytes.
    pub fn create_or_recycle(path: &Path) -> io::Result<Self> {
        Self::recycle(path).map_or_else(|| Self::create(path, true), Ok)
    }

    /// Takes the old output out of sight, if nothing else refers to it. Writing over pages that are
    /// already in the cache takes half the time of having new ones made.
    fn recycle(path: &Path) -> Option<Self> {
        const LEAST_SIZE: u64 = 4 << 20;
        /// ext4, XFS and tmpfs: they write in place, and their leases see mappings.
        const FILE_SYSTEMS: [u32; 3] = [0xef53, 0x5846_5342, 0x0102_1994];
        let is_own = |old: &fs::Metadata| {
            old.is_file() && old.nlink() == 1 && old.uid() == rustix::process::geteuid().as_raw()
        };
        let old = fs::symlink_metadata(path).ok().filter(|old| is_own(old) && old.len() >= LEAST_SIZE)?;
        let file = File::options().read(true).write(true).open(path).ok()?;
        let kind = rustix::fs::fstatfs(&file).ok()?.f_type as u32;
        let middle = rustix::io::preadv2(
            &file,
            &mut [io::IoSliceMut::new(&mut [0])],
            old.len() / 2,
            ReadWriteFlags::NOWAIT,
        );
        if !FILE_SYSTEMS.contains(&kind) || middle == Err(rustix::io::Errno::AGAIN) || !is_sole_opener(&file)
        {
            return None;
        }

        // One that is there and not locked was left by a link that was killed.
        let temporary = path.with_file_name(OsString::from_iter([
            ".".as_ref(),
            path.file_name()?,
            ".relink-partial".as_ref(),
        ]));
        if File::open(&temporary).is_ok_and(|left| left.try_lock().is_ok()) {
            fs::remove_file(&temporary).ok()?;
        }
        file.try_lock().ok()?;
        rustix::fs::renameat_with(CWD, path, CWD, &temporary, RenameFlags::NOREPLACE).ok()?;
        let moved = fs::symlink_metadata(&temporary).ok();
        let pending = Self { file, path: path.to_owned(), way: Way::Named(temporary) };
        let is_same = moved
            .zip(pending.file.metadata().ok())
            .is_some_and(|(moved, ours)| moved.ino() == ours.ino() && is_own(&ours));
        let mask = rustix::process::umask(Mode::empty());
        rustix::process::umask(mask);
        (is_same
            && is_sole_opener(&pending.file)
            && rustix::fs::fchmod(&pending.file, Mode::from_raw_mode(0o777) & !mask).is_ok())
        .then_some(pending)
    }

    /// Closes the file too: a program cannot be run while it is open for writing.
    pub fn publish(mut self) -> io::Result<()> {
        let outcome = match &self.way {
            Way::Unnamed => {
                link_into_place(Path::new(&format!("/proc/self/fd/{}", self.file.as_raw_fd())), &self.path)
            }
            Way::Named(temporary) => remove(&self.path).and_then(|()| fs::rename(temporary, &self.path)),
            Way::Streamed => {
                io::copy(&mut self.file, &mut File::options().write(true).open(&self.path)?).map(drop)
            }
        };
        // By now, a temporary name may be another link's.
        outcome.map(|()| self.way = Way::Unnamed)
    }
}

impl Drop for PendingOutput {
    fn drop(&mut self) {
        if let Way::Named(temporary) = &self.way {
            _ = fs::remove_file(temporary);
        }
    }
}
