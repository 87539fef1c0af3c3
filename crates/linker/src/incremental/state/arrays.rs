//! The stored entries of each array, such as `.init_array`. With them an update can sort the array and lay it
//! out again without opening every file.

use super::store::{Span, Store};
use crate::base::id::{FileId, PartId, Rank, SectionIndex, SymbolIndex};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::object::Object;
use crate::stages::layout::Layout;
use crate::stages::layout::array_order;
use crate::stages::layout::array_order::SortKeys;
use crate::stages::layout::chunks::{Chunk, ChunkKind};
use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use relink_elf::arch::Arch;
use relink_elf::arch::expr::{Field, Origin, RelocExpr};
use relink_elf::{self as elf, LE};
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct EntryRecord {
    pub file: FileId,
    pub section: SectionIndex,
    pub offset: u64,
    pub size: u64,
    /// Where its name is in [`StoredArray::names`].
    name: u32,
    /// Under `SHF_LINK_ORDER`: the section that it describes, and that one's part. Otherwise zero.
    owner: SectionIndex,
    owner_part: PartId,
    /// Where its [`Entry::relative_words`] are in [`StoredArray::relative_words`].
    relative_words: [u32; 2],
    /// How many addresses it holds, each of which may have a dynamic relocation.
    pub pointers: u32,
    pub alignment_log: u16,
    pub flags: EntryFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct EntryFlags(u16);

bitflags! {
    impl EntryFlags: u16 {
        /// It is data with no symbol by which anything could refer to it, and only its `relative_words` depend
        /// on where it is.
        const MOVABLE = 1;
        /// It refers to global symbols, and so may have fixups.
        const NAMES_GLOBALS = 2;
    }
}

/// One input section of an array.
#[derive(Clone, Copy)]
pub struct Entry {
    pub record: EntryRecord,
    name: &'static [u8],
    /// A bit for each 32-bit word, set if the word is a distance from its own address.
    relative_words: &'static [u8],
}

/// Makes the entries of one object.
pub struct EntryReader<'a> {
    arch: Arch,
    object: &'a Object,
    has_symbols: OnceCell<IdVec<SectionIndex, bool>>,
}

impl<'a> EntryReader<'a> {
    pub fn new(arch: Arch, object: &'a Object) -> Self {
        Self { arch, object, has_symbols: OnceCell::new() }
    }

    pub fn entry(&self, section: SectionIndex, offset: u64) -> Entry {
        let object = self.object;
        let (size, alignment) = object.extent(section);
        let has_symbols = self.has_symbols.get_or_init(|| object.sections_with_symbols())[section];
        let mut is_movable = size > 0 && !has_symbols && !object.has_flag(section, elf::SHF_EXECINSTR);
        let (mut flags, mut pointers, mut relative_words) = (EntryFlags::empty(), 0, Vec::new());
        for relocation in object.relocations(section) {
            let offset = relocation.r_offset.get(LE);
            match self.arch.classify(relocation.r_type(LE, false)) {
                _ if !is_movable => break,
                Some(RelocExpr { origin: Origin::Zero, .. }) => pointers += 1,
                Some(RelocExpr { origin: Origin::Pc, field: Field::SIGNED32 | Field::EITHER32, .. })
                    if offset.is_multiple_of(4) && offset < size =>
                {
                    let word = offset as usize / 4;
                    relative_words.resize(relative_words.len().max(word / 8 + 1), 0);
                    relative_words[word / 8] |= 1 << (word % 8);
                }
                _ => is_movable = false,
            }
            if object.symbol_ref_of(SymbolIndex::of(relocation)).is_some() {
                flags |= EntryFlags::NAMES_GLOBALS;
            }
        }
        flags.set(EntryFlags::MOVABLE, is_movable);

        let owner = object.owner_of(section);
        let record = EntryRecord {
            file: object.id,
            section,
            offset,
            size,
            name: 0,
            owner: owner.unwrap_or(SectionIndex::NONE),
            owner_part: owner
                .and_then(|owner| object.sections.get(owner))
                .map_or(PartId(0), |owner| owner.part),
            alignment_log: alignment.ilog2() as u16,
            relative_words: [0; 2],
            pointers,
            flags,
        };
        Entry { record, name: object.section_name(section), relative_words: relative_words.leak() }
    }
}

impl Entry {
    /// The indexes of the words that count from their own address.
    pub fn relative_words(&self) -> impl Iterator<Item = usize> {
        (0..8 * self.relative_words.len()).filter(|word| self.relative_words[word / 8] >> (word % 8) & 1 != 0)
    }

    pub fn range(&self) -> Range<u64> {
        self.record.offset..self.record.offset + self.record.size
    }

    pub fn chunk(&self, part: PartId) -> Chunk {
        let EntryRecord { section, offset, size, alignment_log, .. } = self.record;
        let alignment_log = alignment_log as u8;
        Chunk { offset, size, part, kind: ChunkKind::Section(section), alignment_log, needs_alignment: false }
    }
}

/// Puts entries in the order that a full link gives them: the script's, that of the sections that they describe,
/// and otherwise that of the inputs.
pub fn sort(
    config: &LinkConfig,
    layout: &Layout,
    part: PartId,
    entries: &mut Vec<Entry>,
    rank: impl Fn(FileId) -> Rank,
    source: impl Fn(FileId) -> Option<Source>,
) {
    entries.sort_by_key(|entry| (rank(entry.record.file), entry.record.section));
    if let Some(description) = config.parts.description(part).filter(|description| description.is_sorted()) {
        let sort_keys = |Entry { record, name, .. }: &Entry| {
            SortKeys::new(description, || source(record.file), name, 1 << record.alignment_log)
        };
        array_order::sort(entries, description, sort_keys);
    }
    array_order::sort_some(entries, |&Entry { record, .. }| {
        let owner = (
            layout.part_extent(record.owner_part).section,
            record.owner_part,
            rank(record.file),
            record.owner,
        );
        (record.owner != SectionIndex::NONE).then_some(owner)
    });
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct StoredArray {
    pub records: Span<EntryRecord>,
    names: Span<u8>,
    relative_words: Span<u8>,
}

impl StoredArray {
    pub fn entries(self, store: &Store) -> impl Iterator<Item = Entry> {
        let [names, words] =
            [self.names, self.relative_words].map(|span| &*store.slice(span).to_vec().leak());
        store.slice(self.records).iter().map(move |&record| {
            let [start, end] = record.relative_words.map(|index| index as usize);
            Entry { record, name: elf::string_at(names, record.name), relative_words: &words[start..end] }
        })
    }

    pub fn replace(&mut self, store: &mut Store, entries: &[Entry]) {
        let (mut names, mut records) = (elf::StringTable::default(), Vec::with_capacity(entries.len()));
        let mut words = Vec::new();
        for namesakes in entries.chunk_by(|a, b| a.name == b.name) {
            let name = names.add(namesakes[0].name);
            for entry in namesakes {
                let start = words.len() as u32;
                words.extend_from_slice(entry.relative_words);
                records.push(EntryRecord {
                    name,
                    relative_words: [start, words.len() as u32],
                    ..entry.record
                });
            }
        }
        self.relative_words = store.replace(self.relative_words, &words);
        (self.records, self.names) =
            (store.replace(self.records, &records), store.replace(self.names, &names.0));
    }
}
