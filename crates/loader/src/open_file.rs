//! Files that are named through a descriptor. One that lives in memory needs no removing, which a
//! process that is replaced by `exec` could not do.

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub struct OpenFile {
    file: File,
    path: PathBuf,
}

impl OpenFile {
    pub fn new(file: File) -> Result<Self> {
        // With the process id spelled out, children and debuggers can open the path too.
        let process = Path::new("/proc").join(fs::read_link("/proc/self").context("cannot read /proc")?);
        Ok(Self { path: process.join(format!("fd/{}", file.as_raw_fd())), file })
    }

    pub fn in_memory(name: &str, contents: &[u8]) -> Result<Self> {
        let failure = "cannot create a file in memory";
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC).context(failure)?);
        file.write_all(contents).context(failure)?;
        Self::new(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path that is valid until this process ends or is replaced.
    pub fn keep(self) -> PathBuf {
        std::mem::forget(self.file);
        self.path
    }

    /// A path that is still valid in the program that replaces this process.
    pub fn keep_across_exec(self) -> Result<PathBuf> {
        fcntl_setfd(&self.file, FdFlags::empty())?;
        Ok(self.keep())
    }
}
