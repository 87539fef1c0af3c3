//! Puts a finished file under the output's name. The old file is never written to, and a link that
//! is killed leaves it, the new file or nothing.

use crate::diagnostic::Error;
use crate::options::Options;
use rustix::fs::{AtFlags, CWD, FallocateFlags, MemfdFlags, Mode, OFlags};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub struct PendingOutput {
    pub file: File,
    path: PathBuf,
    way: Way,
}

enum Way {
    /// It has no name yet.
    Unnamed,
    /// The file system cannot make files without names.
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

    /// Closes the file too: a program cannot be run while it is open for writing.
    pub fn publish(mut self) -> io::Result<()> {
        match &self.way {
            Way::Unnamed => {
                link_into_place(Path::new(&format!("/proc/self/fd/{}", self.file.as_raw_fd())), &self.path)
            }
            Way::Named(temporary) => remove(&self.path).and_then(|()| fs::rename(temporary, &self.path)),
            Way::Streamed => {
                io::copy(&mut self.file, &mut File::options().write(true).open(&self.path)?).map(drop)
            }
        }
    }
}

impl Drop for PendingOutput {
    fn drop(&mut self) {
        if let Way::Named(temporary) = &self.way {
            // After publishing, there is nothing left to remove.
            _ = fs::remove_file(temporary);
        }
    }
}
