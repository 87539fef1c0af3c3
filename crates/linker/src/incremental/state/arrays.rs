//! The stored entries of each array, such as `.init_array`. With them an update can sort the array and lay it
//! out again without opening every file.

use super::store::{Span, Store};
use crate::base::id::{FileId, PartId, Rank, SectionIndex};
use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::object::Object;
use crate::stages::layout::Layout;
use crate::stages::layout::array_order;
use crate::stages::layout::array_order::SortKeys;
use crate::stages::layout::chunks::{Chunk, ChunkKind};
use bytemuck::{Pod, Zeroable};
use relink_elf::{self as elf, LE};
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct EntryRecord {
    pub file: FileId,
    pub section: SectionIndex,
    pub offset: u32,
    pub size: u32,
    /// Where its name is in [`StoredArray::names`].
    name: u32,
    /// Under `SHF_LINK_ORDER`: the section that it describes, and that one's part. Otherwise zero.
    owner: SectionIndex,
    owner_part: PartId,
    pub alignment_log: u16,
    /// Not zero if it holds only pointers, and has no symbol by which anything could refer to it.
    pub is_movable: u16,
}

/// One input section of an array.
#[derive(Clone, Copy)]
pub struct Entry {
    pub record: EntryRecord,
    name: &'static [u8],
}

impl Entry {
    pub fn new(object: &Object, section: SectionIndex, offset: u64) -> Self {
        let (size, alignment) = object.extent(section);
        let is_array =
            matches!(object.headers[section].sh_type.get(LE), elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY);

        let owner = object.owner_of(section);
        let record = EntryRecord {
            file: object.id,
            section,
            offset: offset as u32,
            size: size.try_into().unwrap_or(u32::MAX),
            name: 0,
            owner: owner.unwrap_or(SectionIndex::NONE),
            owner_part: owner
                .and_then(|owner| object.sections.get(owner))
                .map_or(PartId(0), |owner| owner.part),
            alignment_log: alignment.ilog2() as u16,
            is_movable: (is_array && size > 0 && !object.has_symbols_in(section)).into(),
        };
        Self { record, name: object.section_name(section) }
    }

    pub fn range(&self) -> Range<u64> {
        u64::from(self.record.offset)..u64::from(self.record.offset) + u64::from(self.record.size)
    }

    pub fn chunk(&self, part: PartId) -> Chunk {
        let EntryRecord { section, offset, size, alignment_log, .. } = self.record;
        let (offset, size, alignment_log) = (offset.into(), size.into(), alignment_log as u8);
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
        let sort_keys = |Entry { record, name }: &Entry| {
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
}

impl StoredArray {
    pub fn entries(self, store: &Store) -> impl Iterator<Item = Entry> {
        let names: &'static [u8] = store.slice(self.names).to_vec().leak();
        store
            .slice(self.records)
            .iter()
            .map(|&record| Entry { record, name: elf::string_at(names, record.name) })
    }

    pub fn replace(&mut self, store: &mut Store, entries: &[Entry]) {
        let (mut names, mut records) = (elf::StringTable::default(), Vec::with_capacity(entries.len()));
        for namesakes in entries.chunk_by(|a, b| a.name == b.name) {
            let name = names.add(namesakes[0].name);
            records.extend(namesakes.iter().map(|entry| EntryRecord { name, ..entry.record }));
        }
        (self.records, self.names) =
            (store.replace(self.records, &records), store.replace(self.names, &names.0));
    }
}
