//! Deduplicates the strings and constants of `SHF_MERGE` sections.
//!
//! Such a section, like `.rodata.str1.1` or `.debug_str`, is a series of NUL-terminated strings or of
//! fixed-size constants, and the output needs only one copy of each. Both are called strings here. The
//! section does not stay in one piece, so a reference into it is mapped to a string and an offset within
//! that.
//!
//! The first section in link order to hold a string owns it, and is laid out as just the strings that it
//! owns. So there is no pool to build, and each object writes its own strings.

mod tails;

use crate::base::id::{Id, ObjectIndex, PartId, SectionIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::intern::Interner;
use crate::base::key::Key;
use crate::base::timing::Timed;
use crate::model::object::Object;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::{self as elf, LE};
use relink_sys::processor::{prefetch, prefetch_after, zero_bytes};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The shared slot of one distinct string. Until layout it holds the best claim to own the string, and
/// afterwards the string's address.
pub type StringCell = AtomicU64;

/// For an update: looks up strings that the output already holds, and gives each key's address, if any, in
/// order.
pub type Finder<'a> = &'a (dyn Fn(&[Key], &mut Vec<Option<u64>>) + Sync);

/// Marks an id as an index into [`Strings::placed`], and not a cell's.
const IS_PLACED: u32 = 1 << 31;

/// The live merged sections of one object.
#[derive(Default)]
pub struct Strings {
    pub sections: Vec<MergedSection>,
    /// For each string of each section, its cell.
    ids: Vec<u32>,
    /// The addresses of the strings that the output held already.
    placed: Vec<u64>,
    blocks: Vec<Block>,
    owned: Vec<Owned>,
    /// The strings that lie inside those that it owns.
    tails: Vec<tails::Tail>,
}

pub struct MergedSection {
    pub section: SectionIndex,
    pub kind: StringKind,
    /// The range of its strings in [`Strings::ids`].
    strings: Range<u32>,
    first_block: u32,
    length: u32,
    owned: Range<u32>,
    /// The size of the strings that it owns.
    pub size: u64,
}

/// How to split a merged section into strings, and which other sections' strings they may be merged with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StringKind {
    pub part: PartId,
    alignment_log: u8,
    entry_size: u16,
    is_text: bool,
}

impl StringKind {
    pub fn of(object: &Object, section: SectionIndex) -> Self {
        Self {
            part: object.sections[section].part,
            alignment_log: object.extent(section).1.ilog2() as u8,
            entry_size: object.headers[section].sh_entsize.get(LE) as u16,
            is_text: object.has_flag(section, elf::SHF_STRINGS),
        }
    }

    /// Equal strings are merged only within one part, and at one alignment.
    #[inline]
    pub fn key(self, string: &[u8]) -> Key {
        Key::of(string).within(self.part.0 << 8 | u32::from(self.alignment_log))
    }

    /// The string or constant that `bytes` starts with.
    pub fn first(self, bytes: &[u8]) -> &[u8] {
        let size = usize::from(self.entry_size);
        let is_last = |entry: &[u8]| !self.is_text || entry.iter().all(|&byte| byte == 0);
        &bytes[..bytes.chunks_exact(size).position(is_last).map_or(0, |last| (last + 1) * size)]
    }
}

/// A bitmap of where strings start in 64 bytes of an input section. Counting its bits maps an offset to a
/// string without a search.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Block {
    starts: u64,
    /// The index in `ids` of the first string to start here or later.
    first: u32,
}

#[derive(Clone, Copy)]
struct Owned {
    /// Its index in `ids`.
    string: u32,
    start: u32,
    length: u32,
}

/// A bid to own a string. It is complemented, so that the earliest in link order is the greatest, and an
/// empty cell loses to all.
fn claim(object_index: ObjectIndex, string: u32) -> u64 {
    !(u64::from(object_index.0 + 1) << 32 | u64::from(string))
}

/// Calls `visit` with the end of each string or constant. False if the last one is cut short.
#[inline(always)]
fn split(bytes: &[u8], entry_size: usize, is_text: bool, mut visit: impl FnMut(usize)) -> bool {
    if is_text && entry_size == 1 {
        let (blocks, rest) = bytes.as_chunks::<64>();
        let mut last = [1; 64];
        last[..rest.len()].copy_from_slice(rest);
        for (index, block) in blocks.iter().chain([&last]).enumerate() {
            prefetch_after(block, 2048);
            let mut terminators = zero_bytes(block);
            while terminators != 0 {
                visit(index * 64 + terminators.trailing_zeros() as usize + 1);
                terminators &= terminators - 1;
            }
        }
        return bytes.last().is_none_or(|&last| last == 0);
    }
    let mut last = 0;
    for (index, entry) in bytes.chunks_exact(entry_size).enumerate() {
        if !is_text || entry.iter().all(|&byte| byte == 0) {
            last = (index + 1) * entry_size;
            visit(last);
        }
    }
    last == bytes.len()
}

/// An object, and which of its sections are live.
pub type LiveObject<'a> = (&'a Object, &'a IdSlice<SectionIndex, bool>);

fn merged_sections<'a>((object, live): LiveObject<'a>) -> impl Iterator<Item = SectionIndex> + 'a {
    object.sections.indexes().filter(|&index| object.sections[index].kind.is_merged() && live[index])
}

impl Strings {
    /// A guess at how many distinct strings there are. The more input, the more of it repeats.
    pub fn expected_count(files: &[LiveObject]) -> usize {
        let bytes: usize = files
            .par_iter()
            .timed()
            .map(|&file| merged_sections(file).map(|index| file.0.contents(index).len()).sum::<usize>())
            .sum();
        bytes / 512 + bytes.min(8 << 20) / 48
    }

    /// Splits every file's merged sections and bids for their strings. Threads take the files in link order,
    /// so few bids are later beaten.
    pub fn claim_all(
        files: &[LiveObject],
        cells: &Interner<StringCell>,
        finder: Option<Finder>,
    ) -> Result<IdVec<ObjectIndex, Self>> {
        let claims = files.iter().zip((0..).map(ObjectIndex)).par_bridge().timed().map(
            |(&(object, live), object_index)| {
                (object_index, Self::claim((object, live), object_index, cells, finder))
            },
        );
        let mut claims: Vec<_> = claims.collect();
        claims.sort_unstable_by_key(|&(object_index, _)| object_index);
        claims.into_iter().map(|(_, strings)| strings).collect()
    }

    /// Once every file has claimed: keeps in each the strings that it won, and sizes its sections.
    pub fn settle_all(all: &mut [Self], files: &[LiveObject], cells: &[StringCell]) {
        all.par_iter_mut().zip(files).enumerate().timed().for_each(
            |(object_index, (strings, (object, _)))| {
                strings.settle(object, ObjectIndex::new(object_index), cells)
            },
        );
    }

    fn claim(
        (object, live): LiveObject,
        object_index: ObjectIndex,
        cells: &Interner<StringCell>,
        finder: Option<Finder>,
    ) -> Result<Self> {
        // A finder shares each batch among threads.
        let batch = if finder.is_some() { 4096 } else { 1024 };
        let merged = || merged_sections((object, live));
        let mut strings = Self::default();
        let total: usize = merged().map(|index| object.contents(index).len() + 64).sum();
        strings.blocks.reserve_exact(total / 64);
        strings.ids.reserve(total / 32);
        let mut keys = Vec::with_capacity(batch.min(total));
        let mut extents: Vec<Owned> = Vec::with_capacity(batch.min(total));
        let mut addresses = Vec::new();

        for index in merged() {
            let bytes = object.contents(index);
            let kind = StringKind::of(object, index);
            let first_string = strings.ids.len() as u32;
            let first_block = strings.blocks.len();
            let first_owned = strings.owned.len() as u32;
            let mut count = first_string;
            strings.blocks.resize(first_block + bytes.len() / 64 + 1, Block::default());
            let Self { ids, placed, blocks, owned, .. } = &mut strings;
            let blocks = &mut blocks[first_block..];
            let mut flush = |keys: &mut Vec<Key>, extents: &mut Vec<Owned>| {
                ids.resize(ids.len() + keys.len(), 0);
                if let Some(finder) = finder {
                    finder(keys, &mut addresses);
                    let mut left = 0;
                    for (position, address) in addresses.drain(..).enumerate() {
                        if let Some(address) = address {
                            ids[extents[position].string as usize] = IS_PLACED | placed.len() as u32;
                            placed.push(address);
                        } else {
                            (keys[left], extents[left]) = (keys[position], extents[position]);
                            left += 1;
                        }
                    }
                    keys.truncate(left);
                }
                cells.intern(keys, |position, id, cell| {
                    let extent = extents[position];
                    ids[extent.string as usize] = id;
                    let claim = claim(object_index, extent.string);
                    if cell.load(Relaxed) < claim && cell.fetch_max(claim, Relaxed) < claim {
                        owned.push(extent);
                    }
                });
                keys.clear();
                extents.clear();
            };
            let mut string = count;
            let mut start = 0;
            let is_whole = split(bytes, kind.entry_size.into(), kind.is_text, |end| {
                blocks[start / 64].starts |= 1 << (start % 64);
                keys.push(kind.key(&bytes[start..end]));
                extents.push(Owned { string, start: start as u32, length: (end - start) as u32 });
                (string, start) = (string + 1, end);
                if keys.len() == batch {
                    flush(&mut keys, &mut extents);
                }
            });
            if !is_whole {
                let name = object.section_name(index).escape_ascii();
                return Err(object
                    .source
                    .error(format!("section {name}: its last string or constant is cut short")));
            }
            flush(&mut keys, &mut extents);
            for block in blocks {
                block.first = count;
                count += { block.starts }.count_ones();
            }
            let owned = first_owned..strings.owned.len() as u32;
            strings.sections.push(MergedSection {
                section: index,
                kind,
                strings: first_string..count,
                first_block: first_block as u32,
                length: bytes.len() as u32,
                owned,
                size: 0,
            });
        }
        Ok(strings)
    }

    fn settle(&mut self, object: &Object, object_index: ObjectIndex, cells: &[StringCell]) {
        let mut kept = 0;
        for section in &mut self.sections {
            let alignment = object.extent(section.section).1;
            let first = kept;
            for index in section.owned.clone() {
                let owned = self.owned[index as usize];
                if cells[self.ids[owned.string as usize] as usize].load(Relaxed)
                    == claim(object_index, owned.string)
                {
                    section.size = section.size.next_multiple_of(alignment) + u64::from(owned.length);
                    self.owned[kept as usize] = owned;
                    kept += 1;
                }
            }
            section.owned = first..kept;
        }
        self.owned.truncate(kept as usize);
    }

    /// The strings that a section owns: each one's cell, its offset in the chunk, and its bytes.
    pub fn owned<'a>(
        &'a self,
        object: &Object,
        merged: usize,
    ) -> impl Iterator<Item = (usize, u64, &'static [u8])> + use<'a> {
        let section = &self.sections[merged];
        let (bytes, alignment) = (object.contents(section.section), object.extent(section.section).1);
        let mut end: u64 = 0;
        self.owned[section.owned.start as usize..section.owned.end as usize].iter().map(move |owned| {
            let offset = (end + alignment - 1) & !(alignment - 1);
            end = offset + u64::from(owned.length);
            (
                self.ids[owned.string as usize] as usize,
                offset,
                &bytes[owned.start as usize..][..owned.length as usize],
            )
        })
    }

    /// Before layout, for a byte of an input section: the object that owns its string, that
    /// string's cell, and how far into it the byte is.
    pub fn claimant(
        &self,
        section: SectionIndex,
        offset: u64,
        cells: &[StringCell],
    ) -> Option<(ObjectIndex, usize, u64)> {
        let merged = self.sections.iter().position(|merged| merged.section == section)?;
        let (string, inside) = self.map(merged, &[]).find(offset)?;
        let cell = self.ids[string] as usize;
        Some((ObjectIndex((!cells[cell].load(Relaxed) >> 32) as u32 - 1), cell, inside))
    }

    /// For each string of a merged section: its address if the output held it already, or else its cell.
    pub fn uses(&self, merged: &MergedSection) -> impl Iterator<Item = Result<u64, usize>> {
        let ids = self.ids[merged.strings.start as usize..merged.strings.end as usize].iter();
        ids.map(|&id| id.checked_sub(IS_PLACED).map(|index| self.placed[index as usize]).ok_or(id as usize))
    }

    /// By cell: how many times the files use its string.
    pub fn count_uses<'a>(all: impl Iterator<Item = &'a Self>, cells: usize) -> Vec<u32> {
        let mut counts = vec![0; cells];
        for &id in all.flat_map(|strings| &strings.ids).filter(|&&id| id < IS_PLACED) {
            counts[id as usize] += 1;
        }
        counts
    }

    /// The address of the byte at `offset` of a merged section, once every cell holds an address.
    #[inline]
    pub fn address(&self, merged: usize, offset: u64, cells: &[StringCell]) -> Option<u64> {
        let (string, inside) = self.map(merged, &[]).find(offset)?;
        Some(self.address_of(self.ids[string], cells) + inside)
    }

    #[inline(always)]
    fn address_of(&self, id: u32, cells: &[StringCell]) -> u64 {
        match cells.get(id as usize) {
            Some(cell) => cell.load(Relaxed),
            None => self.placed[(id - IS_PLACED) as usize],
        }
    }

    /// Copies the address of each of the object's strings into `addresses`. In one tight loop the cache
    /// misses overlap, which they would not if each relocation read its own cell.
    pub fn gather_addresses(&self, cells: &[StringCell], addresses: &mut Vec<u64>) {
        // Relocations will ask for these in no order.
        self.blocks.iter().step_by(64 / size_of::<Block>()).for_each(prefetch);
        addresses.clear();
        addresses.extend(self.ids.iter().map(|&id| self.address_of(id, cells)));
    }

    #[inline]
    pub fn map<'a>(&'a self, merged: usize, addresses: &'a [u64]) -> AddressMap<'a> {
        let section = &self.sections[merged];
        AddressMap {
            blocks: &self.blocks[section.first_block as usize..],
            length: section.length.into(),
            addresses,
        }
    }
}

/// From offsets in one merged section to addresses.
#[derive(Clone, Copy)]
pub struct AddressMap<'a> {
    blocks: &'a [Block],
    length: u64,
    addresses: &'a [u64],
}

impl AddressMap<'_> {
    /// The string that holds the byte at `offset`, and how far into it that is.
    #[inline(always)]
    fn find(&self, offset: u64) -> Option<(usize, u64)> {
        if offset > self.length {
            return None;
        }
        let mut index = offset as usize / 64;
        let mut starts = self.blocks[index].starts & u64::MAX >> (63 - offset % 64);
        while starts == 0 {
            index = index.checked_sub(1)?;
            starts = self.blocks[index].starts;
        }
        let start = index as u64 * 64 + u64::from(starts.ilog2());
        Some(((self.blocks[index].first + starts.count_ones() - 1) as usize, offset - start))
    }

    #[inline(always)]
    pub fn address(&self, offset: u64) -> Option<u64> {
        self.find(offset).map(|(string, inside)| self.addresses[string] + inside)
    }
}
