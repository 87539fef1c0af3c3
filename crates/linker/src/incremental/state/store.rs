//! The state file: arrays of plain records, mapped and used in place.
//!
//! Each read is checked against [`Checksums`], so an update pays only for what it reads. Changes stay in
//! this process until [`Store::save`].

use super::checksums::{Checksums, Damaged, Edition};
use super::folder::Folder;
use super::space::FreeSpace;
use bytemuck::{Pod, Zeroable};
use relink_sys::mapping::Overlay;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const PAGE: usize = 4096;
/// Arrays start at multiples of this.
const UNIT: usize = 8;
/// A large array takes a multiple of this, so that it leaves no slivers as it grows and shrinks. Smaller ones
/// have a list of free places for each size.
const GRANULE: usize = 256;

/// An array in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
#[serde(bound = "")]
pub struct Span<T> {
    /// Its start in multiples of [`UNIT`], and its number of items.
    raw: [u32; 2],
    item: PhantomData<T>,
}

impl<T> Default for Span<T> {
    fn default() -> Self {
        Self { raw: [0; 2], item: PhantomData }
    }
}

impl<T> Span<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.raw[1] as usize
    }

    #[inline]
    fn bytes(&self, items: Range<usize>) -> Range<usize> {
        assert!(items.end <= self.len());
        let start = self.raw[0] as usize * UNIT;
        start + items.start * size_of::<T>()..start + items.end * size_of::<T>()
    }

    fn room(&self) -> Range<u64> {
        let bytes = self.bytes(0..self.len());
        bytes.start as u64..(bytes.start + room_for(bytes.len())) as u64
    }
}

fn room_for(size: usize) -> usize {
    size.next_multiple_of(if size < GRANULE { UNIT } else { GRANULE })
}

/// For each small size, in multiples of [`UNIT`]: one more than the start of a free place, or zero. Each such
/// place holds the next in the same way.
type SmallHoles = [u32; GRANULE / UNIT];

/// An array with room to grow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct List<T> {
    pub span: Span<T>,
    pub length: u32,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { span: Span::default(), length: 0 }
    }
}

/// What is needed to open a store again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    edition: Edition,
    pages: usize,
    end: u64,
    holes: Vec<[u64; 2]>,
    small_holes: SmallHoles,
}

pub struct Store {
    bytes: Overlay,
    checksums: Checksums,
    /// By page of the file as it was opened.
    is_dirty: Vec<bool>,
    space: FreeSpace,
    small_holes: SmallHoles,
}

impl Store {
    /// `capacity` only reserves address space, so it can be generous.
    pub fn create(capacity: usize) -> io::Result<Self> {
        let bytes = Overlay::zeroed(capacity.next_multiple_of(PAGE))?;
        Ok(Self::with(bytes, Checksums::default(), &Ledger::default()))
    }

    pub fn open(folder: &Folder, ledger: &Ledger) -> io::Result<Self> {
        let (file, length) = (File::open(folder.state())?, ledger.pages * PAGE);
        if file.metadata()?.len() < length as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let checksums = Checksums::open(&File::open(folder.checksums())?, length, ledger.edition)?;
        Ok(Self::with(Overlay::new(&file, length, 2 * length + (256 << 20))?, checksums, ledger))
    }

    fn with(bytes: Overlay, checksums: Checksums, ledger: &Ledger) -> Self {
        let limit = bytes.len().min(u32::MAX as usize * UNIT) as u64;
        let space = FreeSpace::new(&ledger.holes, ledger.end, limit, GRANULE as u64);
        Self { is_dirty: vec![false; ledger.pages], bytes, checksums, space, small_holes: ledger.small_holes }
    }

    #[inline]
    fn read(&self, range: Range<usize>) -> &[u8] {
        self.checksums.check(&self.bytes, range.clone());
        &self.bytes[range]
    }

    #[inline]
    pub fn prefetch<T>(&self, span: Span<T>, index: usize) {
        self.checksums.prefetch(&self.bytes, span.bytes(index..index + 1).start);
    }

    /// Only the pages that really change are copied and written back.
    #[inline]
    fn write(&mut self, mut start: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (first, rest) = bytes.split_at(bytes.len().min(PAGE - start % PAGE));
            let (page, range) = (start / PAGE, start..start + first.len());
            if page >= self.is_dirty.len() {
                self.bytes[range].copy_from_slice(first);
            } else if self.read(range.clone()) != first {
                self.bytes[range].copy_from_slice(first);
                self.is_dirty[page] = true;
            }
            (start, bytes) = (start + first.len(), rest);
        }
    }

    #[inline]
    pub fn range<T: Pod>(&self, span: Span<T>, items: Range<usize>) -> &[T] {
        bytemuck::cast_slice(self.read(span.bytes(items)))
    }

    #[inline]
    pub fn slice<T: Pod>(&self, span: Span<T>) -> &[T] {
        self.range(span, 0..span.len())
    }

    #[inline]
    pub fn get<T: Pod>(&self, span: Span<T>, index: usize) -> &T {
        &self.range(span, index..index + 1)[0]
    }

    /// A binary search that reads items one by one, so that only the blocks that it touches are checked.
    pub fn partition_point<T: Pod>(&self, span: Span<T>, is_before: impl Fn(&T) -> bool) -> usize {
        let (mut low, mut high) = (0, span.len());
        while low < high {
            let middle = low.midpoint(high);
            if is_before(self.get(span, middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    #[inline]
    pub fn set<T: Pod>(&mut self, span: Span<T>, index: usize, item: &T) {
        self.write(span.bytes(index..index + 1).start, bytemuck::bytes_of(item));
    }

    fn allocate<T>(&mut self, count: usize) -> Span<T> {
        let size = room_for(count * size_of::<T>());
        let start = match self.small_holes.get(size / UNIT) {
            _ if size == 0 => Some(0),
            Some(&first @ 1..) => {
                let start = (first - 1) as usize * UNIT;
                self.small_holes[size / UNIT] =
                    *bytemuck::from_bytes(self.read(start..start + size_of::<u32>()));
                Some(start as u64)
            }
            // Cutting up a large hole would lose it for good.
            Some(_) => Some(self.space.end).filter(|&end| self.space.take_at(end, size as u64)),
            None => self.space.take(size as u64, UNIT as u64, 0),
        };
        // The store is full. So much has been added that a full link is the better choice anyway.
        let (Some(start), Ok(count)) = (start, u32::try_from(count)) else {
            std::panic::resume_unwind(Box::new(Damaged))
        };
        Span { raw: [(start / UNIT as u64) as u32, count], item: PhantomData }
    }

    pub fn put<T: Pod>(&mut self, items: &[T]) -> Span<T> {
        let span = self.allocate(items.len());
        self.write(span.bytes(0..0).start, bytemuck::cast_slice(items));
        span
    }

    pub fn replace<T: Pod>(&mut self, old: Span<T>, items: &[T]) -> Span<T> {
        let same_place = Span { raw: [old.raw[0], items.len() as u32], ..old };
        let (before, after) = (old.room(), same_place.room());
        let is_large = before.end.min(after.end) - before.start >= GRANULE as u64;
        let stays = after == before
            || is_large && (after.end < before.end || self.space.take_at(before.end, after.end - before.end));
        if !stays {
            self.free(old);
            return self.put(items);
        }
        self.space.free(after.end.min(before.end)..before.end);
        self.write(after.start as usize, bytemuck::cast_slice(items));
        same_place
    }

    pub fn free<T>(&mut self, span: Span<T>) {
        let room = span.room();
        match self.small_holes.get_mut((room.end - room.start) as usize / UNIT) {
            _ if room.is_empty() => {}
            Some(first) => {
                let next = std::mem::replace(first, span.raw[0] + 1);
                self.write(room.start as usize, bytemuck::bytes_of(&next));
            }
            None => self.space.free(room),
        }
    }

    pub fn new_list<T: Pod>(&mut self, items: &[T]) -> List<T> {
        let span = self.allocate(items.len() + items.len() / 16 + 64);
        self.write(span.bytes(0..0).start, bytemuck::cast_slice(items));
        List { span, length: items.len() as u32 }
    }

    pub fn items<T: Pod>(&self, list: List<T>) -> &[T] {
        self.range(list.span, 0..list.length as usize)
    }

    /// Returns the new item's index.
    pub fn push<T: Pod>(&mut self, list: &mut List<T>, item: &T) -> u32 {
        if list.length as usize == list.span.len() {
            let mut items = self.items(*list).to_vec();
            items.resize(items.len() + items.len() / 4 + 1024, T::zeroed());
            list.span = self.replace(list.span, &items);
        }
        self.set(list.span, list.length as usize, item);
        list.length += 1;
        list.length - 1
    }

    pub fn pop<T: Pod>(&self, list: &mut List<T>) -> Option<T> {
        list.length = list.length.checked_sub(1)?;
        Some(*self.get(list.span, list.length as usize))
    }

    /// Writes what has changed. Returns what [`Store::open`] takes.
    pub fn save(&self, folder: &Folder, edition: Edition) -> io::Result<Ledger> {
        /// Dirty pages that are this close have their checksums written in one call.
        const MAX_GAP: usize = 64;
        const MAX_PAGES_A_CALL: usize = 256;
        let open = |path| File::options().write(true).open(path);
        let (file, checksums) = (open(folder.state())?, open(folder.checksums())?);
        let pages = self.is_dirty.len().max((self.space.end as usize).div_ceil(PAGE));
        let dirty: Vec<usize> = (0..pages).filter(|&page| self.is_dirty.get(page) != Some(&false)).collect();
        let extent = |pages: &[usize]| pages[0] * PAGE..(pages[pages.len() - 1] + 1) * PAGE;
        for nearby in dirty.chunk_by(|a, b| b - a <= MAX_GAP).flat_map(|run| run.chunks(MAX_PAGES_A_CALL)) {
            self.checksums.write(&checksums, &self.bytes, extent(nearby))?;
            for run in nearby.chunk_by(|a, b| a + 1 == *b).map(extent) {
                file.write_all_at(&self.bytes[run.clone()], run.start as u64)?;
            }
        }
        Checksums::write_edition(&checksums, edition)?;
        Ok(Ledger {
            edition,
            pages,
            end: self.space.end,
            holes: self.space.holes(),
            small_holes: self.small_holes,
        })
    }
}
