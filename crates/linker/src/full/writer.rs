//! Writes runs of bytes to the output from many threads.
//!
//! The kernel lets one thread at a time write to a file, and the others spin. So a thread that finds
//! the file busy puts its run aside and renders on.

use crate::stages::synthetic::notes;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard};

/// How many bytes a thread puts aside before it waits for the file.
const MAX_BACKLOG: usize = 4 << 20;

pub struct Writer<'a> {
    file: &'a File,
    is_hashed: bool,
    turn: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    /// The sum of the runs' digests.
    digest: u128,
    ranges: Vec<Range<u64>>,
    error: Option<io::Error>,
}

/// One thread's handle to the writer, with the runs that it has put aside.
pub struct Lane<'a> {
    writer: &'a Writer<'a>,
    digest: u128,
    backlog: Vec<(u64, Vec<u8>)>,
    spare_buffers: Vec<Vec<u8>>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, is_hashed: bool) -> Self {
        Self { file, is_hashed, turn: Mutex::default() }
    }

    pub fn lane(&self) -> Lane<'_> {
        Lane { writer: self, digest: 0, backlog: Vec::new(), spare_buffers: Vec::new() }
    }

    /// Returns the digest. The first `stale` bytes of the file are those of an old output, and whatever of
    /// them was not overwritten is zeroed.
    pub fn finish(self, stale: u64) -> io::Result<u128> {
        const ZEROS: &[u8] = &[0; 16 << 10];
        let Written { digest, mut ranges, error } = self.turn.into_inner().unwrap();
        error.map_or(Ok(()), Err)?;
        ranges.sort_unstable_by_key(|range| range.start);
        let mut done = 0;
        for range in ranges.into_iter().chain(std::iter::once(stale..stale)) {
            let end = range.start.min(stale);
            for start in (done..end).step_by(ZEROS.len()) {
                self.file.write_all_at(&ZEROS[..ZEROS.len().min((end - start) as usize)], start)?;
            }
            done = done.max(range.end);
        }
        Ok(digest)
    }

    fn put(&self, written: &mut Written, offset: u64, bytes: &[u8]) {
        if written.error.is_none() {
            written.error = self.file.write_all_at(bytes, offset).err();
            written.ranges.push(offset..offset + bytes.len() as u64);
        }
    }
}

impl Lane<'_> {
    /// May swap `bytes` for an empty buffer.
    pub fn write(&mut self, offset: u64, bytes: &mut Vec<u8>) {
        let writer = self.writer;
        if writer.is_hashed {
            self.digest = self.digest.wrapping_add(notes::digest(offset, bytes));
        }
        let is_full = self.backlog.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() + bytes.len()
            > MAX_BACKLOG
            || self.backlog.len() == 256;
        match if is_full { writer.turn.lock().ok() } else { writer.turn.try_lock().ok() } {
            Some(mut written) => {
                writer.put(&mut written, offset, bytes);
                self.write_backlog(written);
            }
            None => {
                // Small runs are copied, so that large buffers are not held for them.
                let is_large = bytes.len() >= bytes.capacity() / 4 && bytes.len() >= 64 << 10;
                let kept = if is_large {
                    std::mem::replace(bytes, self.spare_buffers.pop().unwrap_or_default())
                } else {
                    bytes.clone()
                };
                self.backlog.push((offset, kept));
            }
        }
    }

    fn write_backlog(&mut self, mut written: MutexGuard<Written>) {
        written.digest = written.digest.wrapping_add(std::mem::take(&mut self.digest));
        for (offset, mut bytes) in self.backlog.drain(..) {
            self.writer.put(&mut written, offset, &bytes);
            bytes.clear();
            self.spare_buffers.extend((bytes.capacity() >= 64 << 10).then_some(bytes));
        }
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        if let Ok(written) = self.writer.turn.lock() {
            self.write_backlog(written);
        }
    }
}
