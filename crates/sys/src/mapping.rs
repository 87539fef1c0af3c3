//! Files as memory.
//!
//! A mapping shows what another process writes to its file, and faults if the file is cut short.
//! Like every linker, Relink relies on the build not to rewrite a file while it is being linked.

use memmap2::{Mmap, MmapMut, MmapOptions};
use rustix::mm::{MapFlags, ProtFlags};
use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};

/// A read-only view of a whole file.
pub struct View(Mmap);

impl View {
    pub fn new(file: &File, length: usize) -> io::Result<Self> {
        // SAFETY: the file does not change while it is mapped; see the module's comment.
        unsafe { MmapOptions::new().len(length).map(file) }.map(Self)
    }

    /// For a file of which only scattered pages are needed: one that is not in the cache is then read
    /// alone, and not with megabytes around it.
    pub fn sparse(file: &File, length: usize) -> io::Result<Self> {
        let view = Self::new(file, length)?;
        view.0.advise(memmap2::Advice::Random)?;
        Ok(view)
    }

    /// Takes the page faults now, where the kernel can.
    pub fn populate(&self) {
        _ = self.0.advise(memmap2::Advice::PopulateRead);
    }

    /// Keeps the mapping until the process ends.
    pub fn leak(self) -> &'static [u8] {
        Box::leak(Box::new(self))
    }
}

impl Deref for View {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Stores bytes in a file that nobody else uses, within its present size. Unlike `pwrite`, it does not lock the
/// file. It fails before Linux 5.14, and if the disk is full.
pub fn write_through_mapping(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    // SAFETY: nothing else reads or writes this range meanwhile, and nothing shortens the file.
    let mut pages = unsafe { MmapOptions::new().offset(offset).len(bytes.len()).map_mut(file) }?;
    // This reports as an error what would otherwise be a SIGBUS.
    pages.advise(memmap2::Advice::PopulateWrite)?;
    pages.copy_from_slice(bytes);
    Ok(())
}

/// A file followed by zeros. Writes stay in this process.
pub struct Overlay(MmapMut);

impl Overlay {
    pub fn zeroed(capacity: usize) -> io::Result<Self> {
        MmapOptions::new().len(capacity).no_reserve_swap().map_anon().map(Self)
    }

    /// `length` must not exceed the file's size.
    pub fn new(file: &File, length: usize, capacity: usize) -> io::Result<Self> {
        let mut overlay = Self::zeroed(capacity.max(length))?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: this replaces the start of a mapping that we own, that is at least `length` long
        // and that nothing borrows yet. Dropping it unmaps both parts.
        unsafe { rustix::mm::mmap(overlay.0.as_mut_ptr().cast(), length, access, flags, file, 0) }?;
        Ok(overlay)
    }
}

impl Deref for Overlay {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Overlay {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
