//! A checksum for each small block of the state file, in a file of their own.
//!
//! An update's reads are scattered. Blocks are the size of what a cache miss fetches anyway, so checking
//! one on its first use costs next to nothing.

use relink_sys::mapping::View;
use relink_sys::processor::prefetch;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use xxhash_rust::xxh3::xxh3_64;

pub const BLOCK: usize = 128;

/// The panic payload of a read whose block fails its check. Unwinding spares every read an error to return.
pub struct Damaged;

/// A number that is new at each save. The checksum file starts with it and the root holds it too, so a
/// checksum file from an earlier save is refused.
pub type Edition = u64;
const HEADER: usize = size_of::<Edition>();

#[derive(Default)]
pub struct Checksums {
    /// By block of the state file as it was opened.
    stored: &'static [u32],
    /// One bit for each block, set once it has passed its check.
    is_checked: Vec<AtomicU64>,
}

#[inline]
fn checksum(block: usize, bytes: &[u8]) -> u32 {
    xxh3_64(&bytes[block * BLOCK..][..BLOCK]) as u32 ^ block as u32
}

impl Checksums {
    /// For a state file of `length` bytes.
    pub fn open(file: &File, length: usize, edition: Edition) -> io::Result<Self> {
        let blocks = length / BLOCK;
        let size = HEADER + blocks * size_of::<u32>();
        if file.metadata()?.len() < size as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let stored = View::new(file, size)?.leak().strip_prefix(&edition.to_le_bytes());
        let stored = bytemuck::cast_slice(stored.ok_or(io::ErrorKind::InvalidData)?);
        Ok(Self { stored, is_checked: bytemuck::zeroed_vec(blocks.div_ceil(64)) })
    }

    /// The stored checksum of a block that has not been checked yet. Such a block has not been changed
    /// either.
    #[inline]
    fn unchecked(&self, block: usize) -> Option<u32> {
        let stored = self.stored.get(block)?;
        (self.is_checked[block / 64].load(Relaxed) >> (block % 64) & 1 == 0).then_some(stored).copied()
    }

    /// Unwinds with [`Damaged`] unless this range of `bytes` is as it was written.
    #[inline]
    pub fn check(&self, bytes: &[u8], range: Range<usize>) {
        let blocks = range.start / BLOCK..range.end.div_ceil(BLOCK);
        if blocks.len() > 1 || self.unchecked(blocks.start).is_some() {
            self.check_blocks(bytes, blocks);
        }
    }

    #[inline(never)]
    fn check_blocks(&self, bytes: &[u8], mut blocks: Range<usize>) {
        while !blocks.is_empty() {
            let (word, mut passed) = (blocks.start / 64, 0);
            let count = 64 - blocks.start % 64;
            for block in blocks.by_ref().take(count) {
                let Some(stored) = self.unchecked(block) else { continue };
                if stored != checksum(block, bytes) {
                    std::panic::resume_unwind(Box::new(Damaged));
                }
                passed |= 1 << (block % 64);
            }
            if passed != 0 {
                self.is_checked[word].fetch_or(passed, Relaxed);
            }
        }
    }

    /// Prefetches the block that holds `offset`, and its checksum.
    #[inline]
    pub fn prefetch(&self, bytes: &[u8], offset: usize) {
        let block = offset / BLOCK;
        self.stored.get(block).inspect(|stored| prefetch(*stored));
        bytes[block * BLOCK..][..BLOCK].iter().step_by(64).for_each(prefetch);
    }

    /// Writes the checksums of a range of whole blocks.
    pub fn write(&self, file: &File, bytes: &[u8], range: Range<usize>) -> io::Result<()> {
        let blocks = range.start / BLOCK..range.end / BLOCK;
        let offset = HEADER + blocks.start * size_of::<u32>();
        let sums: Vec<u32> =
            blocks.map(|block| self.unchecked(block).unwrap_or_else(|| checksum(block, bytes))).collect();
        file.write_all_at(bytemuck::cast_slice(&sums), offset as u64)
    }

    pub fn write_edition(file: &File, edition: Edition) -> io::Result<()> {
        file.write_all_at(&edition.to_le_bytes(), 0)
    }
}
