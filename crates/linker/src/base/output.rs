//! Creates the output file out of sight, and publishes it under its name once it is complete.
//!
//! No file that anyone else can see is written to, so a link that is killed leaves the old file, the new one
//! or nothing. An existing file may be reused in place of a new one, but only if nobody else has it open and
//! it has all the attributes that a new one would.

use super::file_attributes::Attributes;
use relink_diagnostic::Error;
use relink_sys::lease::is_sole_opener;
use rustix::fs::{AtFlags, CWD, FallocateFlags, MemfdFlags, Mode, OFlags, RenameFlags};
use rustix::io::ReadWriteFlags;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub struct PendingOutput {
    pub file: File,
    path: PathBuf,
    way: Way,
}

enum Way {
    /// Opened with `O_TMPFILE`, so it has no name yet.
    Unnamed,
    /// It has a temporary name: it is being reused, or the file system lacks `O_TMPFILE`.
    Named(PathBuf),
    /// The output is a device or a pipe, which gets a copy.
    Streamed,
}

pub fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::new(format!("cannot write {}: {cause}", path.display()))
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

/// Smaller outputs are left sparse. With reserves, they are mostly unused room.
pub const MIN_ALLOCATED: u64 = 16 << 20;

pub fn set_size(file: &File, size: u64) -> io::Result<()> {
    if size >= MIN_ALLOCATED {
        allocate(file, 0, size)?;
    }
    file.set_len(size)
}

/// Removes a file if it exists. Renaming over it instead would make ext4 flush the new one. Freeing its pages
/// is slow, so a descriptor keeps it alive until the process ends.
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
fn link_into_place(source: &Path, path: &Path) -> io::Result<()> {
    loop {
        remove(path)?;
        match rustix::fs::linkat(CWD, source, CWD, path, AtFlags::SYMLINK_FOLLOW) {
            // Another link of the same output got in between.
            Err(rustix::io::Errno::EXIST) => {}
            outcome => return Ok(outcome?),
        }
    }
}

/// Whether a file has one name, and nobody else has it open, mapped or running.
fn is_unseen(file: &File) -> bool {
    file.metadata().is_ok_and(|status| status.is_file() && status.nlink() == 1)
        && has_exact_leases(file)
        && is_sole_opener(file)
}

/// Whether a lease (`F_SETLEASE`) reliably shows who else uses this file. On overlayfs it misses mappings,
/// and on NFS it misses other machines.
pub fn has_exact_leases(file: &File) -> bool {
    is_local(file)
}

/// Whether a file is on one of the usual local file systems.
pub fn is_local(file: &File) -> bool {
    /// ext4, XFS, tmpfs, Btrfs and F2FS, from `<linux/magic.h>`.
    const FILE_SYSTEMS: [u32; 5] = [0xef53, 0x5846_5342, 0x0102_1994, BTRFS, 0xf2f5_2010];
    file_system(file).is_some_and(|kind| FILE_SYSTEMS.contains(&kind))
}

const BTRFS: u32 = 0x9123_683e;

fn file_system(file: &File) -> Option<u32> {
    rustix::fs::fstatfs(file).ok().map(|status| status.f_type as u32)
}

/// Opens the old output, if it passes `is_suitable` and nobody else can see it.
pub fn open_if_unseen(path: &Path, access: OFlags, is_suitable: impl Fn(&Metadata) -> bool) -> Option<File> {
    fs::symlink_metadata(path).ok().filter(|old| old.is_file() && old.nlink() == 1 && is_suitable(old))?;
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    (is_unseen(&file) && is_suitable(&file.metadata().ok()?)).then_some(file)
}

/// The name that the old output has while it is being written over.
fn partial_name(path: &Path) -> Option<PathBuf> {
    let name = OsString::from_iter([".".as_ref(), path.file_name()?, ".relink-partial".as_ref()]);
    Some(path.with_file_name(name))
}

/// Removes what a killed link left under [`partial_name`]. A link that is under way holds a lock on it.
fn remove_abandoned(path: &Path) {
    let Some(partial) = partial_name(path) else { return };
    if let Ok(left) = File::options().write(true).open(&partial)
        && left.try_lock().is_ok()
    {
        _ = fs::remove_file(&partial);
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
        remove_abandoned(path);
        let unnamed = rustix::fs::open(
            folder_of(path),
            OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
            Mode::from_raw_mode(mode),
        );
        if let Some(file) = unnamed.ok().filter(|_| Path::new("/proc/self/fd").exists()) {
            return Ok(pending(file.into(), Way::Unnamed));
        }
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".relink-output-")
            // The builder's own way of opening would put the temporary name into errors.
            .make_in(folder_of(path), |name| {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
                Ok(File::from(rustix::fs::open(name, flags, Mode::from_raw_mode(mode))?))
            })?
            .keep()?;
        Ok(pending(file, Way::Named(temporary)))
    }

    /// Like [`Self::create`], but it may reuse the old output, whose stale bytes the caller must overwrite.
    /// Writing over pages that are already in the cache takes half the time of allocating new ones.
    pub fn create_or_recycle(path: &Path) -> io::Result<Self> {
        const MIN_SIZE: u64 = 4 << 20;
        let is_cached = |old: &File| {
            let middle = old.metadata().map_or(0, |old| old.len() / 2);
            let read = rustix::io::preadv2(
                old,
                &mut [io::IoSliceMut::new(&mut [0])],
                middle,
                ReadWriteFlags::NOWAIT,
            );
            read != Err(rustix::io::Errno::AGAIN)
        };
        let new = Self::create(path, true)?;
        let old = open_if_unseen(path, OFlags::RDWR, |old| old.len() >= MIN_SIZE);
        // Btrfs never writes in place, so nothing is gained there.
        let old = old.filter(|old| file_system(old) != Some(BTRFS) && is_cached(old));
        Ok(old.and_then(|old| new.reuse_old(old)).unwrap_or(new))
    }

    /// Renames the old output, from [`open_if_unseen`], to a hidden name, to be written in place of this new
    /// file.
    pub fn reuse_old(&self, old: File) -> Option<Self> {
        let attributes = Attributes::of(&self.file).ok().filter(|new| new.are_those_of(&old))?;
        let (partial, before) = (partial_name(&self.path)?, old.metadata().ok()?);
        old.try_lock().ok()?;
        rustix::fs::renameat_with(CWD, &self.path, CWD, &partial, RenameFlags::NOREPLACE).ok()?;
        let moved = fs::symlink_metadata(&partial);
        let pending = Self { file: old, path: self.path.clone(), way: Way::Named(partial) };
        // Until it was renamed, anyone could still open, link, change or replace it.
        let is_same = moved.is_ok_and(|moved| {
            (moved.ino(), moved.modified().ok()) == (before.ino(), before.modified().ok())
        });
        (is_same && is_unseen(&pending.file) && attributes.are_those_of(&pending.file)).then_some(pending)
    }

    /// Keeps this file under `name` rather than the output's, readable by its owner alone. It keeps the group
    /// and the ACL that it got from the output's folder. Fails if `name` is on another mount.
    pub fn set_aside(mut self, name: &Path) -> io::Result<()> {
        self.file.set_permissions(Permissions::from_mode(0o600))?;
        self.path = name.to_owned();
        self.publish()
    }

    /// Takes a file that was [set aside](Self::set_aside), to be written in place of this new one.
    pub fn reuse_set_aside(&self, name: &Path) -> Option<Self> {
        let file = File::options().read(true).write(true).open(name).ok()?;
        let pending = Self { file, path: self.path.clone(), way: Way::Named(name.to_owned()) };
        let attributes = Attributes::of(&self.file).ok()?;
        // A backup made of hard links may have given it a second name.
        pending.file.metadata().ok().filter(|status| status.nlink() == 1)?;
        pending.file.set_permissions(Permissions::from_mode(attributes.mode)).ok()?;
        attributes.are_those_of(&pending.file).then_some(pending)
    }

    /// Puts the file under the output's name, and closes it: a program cannot be run while it is open for
    /// writing.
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
        // Keep `drop` from removing the temporary name, which another link may be using by now.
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
