//! Writes runs of bytes to the output from many threads.
//!
//! The kernel lets one thread at a time write to a file, and the others spin. So a thread that finds
//! the file busy puts its run aside and renders on. With many threads the file is always busy, and then they
//! store their runs through mappings, which costs several times as much but waits for nobody.

use crate::base::output;
use crate::stages::synthetic::notes;
use relink_sys::mapping::write_through_mapping;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard};

/// How many bytes a thread puts aside at most.
const MAX_BACKLOG: usize = 4 << 20;

pub struct Writer<'a> {
    file: &'a File,
    is_hashed: bool,
    can_map: bool,
    /// Held while a thread calls `pwrite`.
    turn: Mutex<()>,
    written: Mutex<Written>,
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
    written: Written,
    backlog: Vec<(u64, Vec<u8>)>,
    spare_buffers: Vec<Vec<u8>>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, is_hashed: bool) -> Self {
        let (turn, written) = Default::default();
        Self { file, is_hashed, can_map: output::is_local(file), turn, written }
    }

    pub fn lane(&self) -> Lane<'_> {
        Lane { writer: self, written: Written::default(), backlog: Vec::new(), spare_buffers: Vec::new() }
    }

    /// Returns the digest. The first `stale` bytes of the file are those of an old output, and whatever of
    /// them was not overwritten is zeroed.
    pub fn finish(self, stale: u64) -> io::Result<u128> {
        const ZEROS: &[u8] = &[0; 16 << 10];
        let Written { digest, mut ranges, error } = self.written.into_inner().unwrap();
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
}

impl Lane<'_> {
    /// May swap `bytes` for an empty buffer.
    pub fn write(&mut self, offset: u64, bytes: &mut Vec<u8>) {
        let writer = self.writer;
        if writer.is_hashed {
            self.written.digest = self.written.digest.wrapping_add(notes::digest(offset, bytes));
        }
        self.written.ranges.push(offset..offset + bytes.len() as u64);
        let is_full = self.backlog.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() + bytes.len()
            > MAX_BACKLOG
            || self.backlog.len() == 256;
        match writer.turn.try_lock() {
            Ok(turn) => self.put(turn, offset, bytes),
            Err(_) if !is_full => self.put_aside(offset, bytes),
            Err(_) if writer.can_map && write_through_mapping(writer.file, offset, bytes).is_ok() => {}
            Err(_) => self.put(writer.turn.lock().unwrap(), offset, bytes),
        }
    }

    fn put_aside(&mut self, offset: u64, bytes: &mut Vec<u8>) {
        // Small runs are copied, so that large buffers are not held for them.
        let is_large = bytes.len() >= bytes.capacity() / 4 && bytes.len() >= 64 << 10;
        let kept = if is_large {
            std::mem::replace(bytes, self.spare_buffers.pop().unwrap_or_default())
        } else {
            bytes.clone()
        };
        self.backlog.push((offset, kept));
    }

    /// Writes a run, and then those that were put aside.
    fn put(&mut self, _turn: MutexGuard<()>, offset: u64, bytes: &[u8]) {
        let mut put = |offset, bytes: &[u8]| {
            if self.written.error.is_none() {
                self.written.error = self.writer.file.write_all_at(bytes, offset).err();
            }
        };
        put(offset, bytes);
        for (offset, mut bytes) in self.backlog.drain(..) {
            put(offset, &bytes);
            bytes.clear();
            self.spare_buffers.extend((bytes.capacity() >= 64 << 10).then_some(bytes));
        }
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        let writer = self.writer;
        let must_map =
            || writer.can_map && rayon::current_num_threads() > 2 && writer.turn.try_lock().is_err();
        self.backlog.retain(|(offset, bytes)| {
            !must_map() || write_through_mapping(writer.file, *offset, bytes).is_err()
        });
        if let Some(turn) = (!self.backlog.is_empty()).then(|| writer.turn.lock().ok()).flatten() {
            self.put(turn, 0, &[]);
        }
        if let Ok(mut all) = writer.written.lock() {
            all.digest = all.digest.wrapping_add(self.written.digest);
            all.ranges.append(&mut self.written.ranges);
            all.error = all.error.take().or(self.written.error.take());
        }
    }
}
