//! Lays out again the packed parts that the rendered files have sections in: arrays that keep link
//! order and have no gaps.

use super::shifting::Shift;
use super::{Reason, Update};
use crate::id::{FileId, NameId, PartId};
use crate::input::sections::Kind;
use crate::layout::boundary::bound_keys;
use crate::layout::parts::is_c_identifier;
use crate::layout::reserve::Policy;
use crate::state::records::PackedRecord;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// The offsets of the sections in the parts that were laid out, by file and section.
pub(super) type Packed = HashMap<(FileId, u32), u64>;

fn extent(record: &PackedRecord) -> Range<u64> {
    u64::from(record.offset)..u64::from(record.offset) + u64::from(record.size)
}

impl Update<'_> {
    /// An array with no entries has no `__start_` and `__stop_` symbols. Returns the names of those
    /// symbols for each array that has lost its last entry, or has one again.
    pub(super) fn note_empty_arrays(&mut self) -> Vec<NameId> {
        let root = &self.state.root;
        let sections = self.rendered.iter().flat_map(|file| &self.opened[file].object.sections);
        let present: HashSet<PartId> =
            sections.filter(|section| section.kind.is_copied()).map(|section| section.part).collect();
        let mut emptied = Vec::new();
        for &(part, records) in root.packed.iter().filter(|(part, _)| !present.contains(part)) {
            let stays = |record: &PackedRecord| {
                !self.rendered.contains(&record.file) && !self.dropped.contains(&record.file)
            };
            let name = root
                .layout
                .section_of(part)
                .map(|section| &section.name)
                .filter(|name| is_c_identifier(name));
            emptied.extend(
                name.filter(|_| !(0..records.len()).any(|index| stays(self.state.store.get(records, index))))
                    .cloned(),
            );
        }
        let flipped = emptied
            .iter()
            .chain(&root.emptied)
            .filter(|name| emptied.contains(name) != root.emptied.contains(name));
        let names =
            flipped.flat_map(|name| bound_keys(name)).filter_map(|key| self.state.find(key)).collect();
        self.rules.parts.set_gone(&emptied);
        self.state.root.emptied = emptied;
        names
    }

    /// A file whose section moves joins the rendered ones, unless the section can simply be shifted.
    pub(super) fn pack(&mut self) -> Result<Packed, Reason> {
        self.mark_unaffected()?;
        let layout = &self.state.root.layout;
        let is_packed = |part: PartId| layout.place(part).room.policy == Policy::Packed;
        let mut parts: BTreeMap<PartId, Vec<PackedRecord>> = BTreeMap::new();
        for &file in self.rendered.union(&self.dropped) {
            let old = self.state.store.slice(self.state.file(file).pieces);
            old.iter()
                .filter(|piece| is_packed(piece.part))
                .for_each(|piece| _ = parts.entry(piece.part).or_default());
        }
        for file in self.rendered.iter().map(|file| self.opened[file].contributor()) {
            for (index, section) in file.object.sections.iter().enumerate() {
                if file.marks.live[index]
                    && matches!(section.kind, Kind::Allocated | Kind::Unallocated)
                    && is_packed(section.part)
                {
                    parts.entry(section.part).or_default().push(PackedRecord::new(
                        self.rules,
                        file.object,
                        index,
                        0,
                    ));
                }
            }
        }
        let replaced = self.rendered.union(&self.dropped).copied().collect();
        let mut packed = Packed::default();
        for (part, added) in parts {
            self.pack_part(part, added, &replaced, &mut packed)?;
        }
        Ok(packed)
    }

    fn pack_part(
        &mut self,
        part: PartId,
        mut records: Vec<PackedRecord>,
        replaced: &HashSet<FileId>,
        packed: &mut Packed,
    ) -> Result<(), Reason> {
        let root = &self.state.root;
        let position = root.packed.iter().position(|&(other, _)| other == part);
        let span = position.map(|position| root.packed[position].1).unwrap_or_default();
        let place = root.layout.place(part);
        let section = root.layout.section_of(part).expect("a packed part has a section");
        records.extend(self.state.store.slice(span).iter().filter(|record| !replaced.contains(&record.file)));
        records
            .sort_by_key(|record| (record.priority, self.roster.ranks[record.file.index()], record.section));
        // With more alignment, the start would move.
        if records.iter().any(|record| !section.address.is_multiple_of(record.alignment.into())) {
            return Err(Reason::SectionChanged(self.section_name(part)));
        }

        let mut end = place.start;
        let mut gaps = Vec::new();
        for record in &mut records {
            let offset = end.next_multiple_of(record.alignment.into());
            if offset + u64::from(record.size) > place.limit {
                return Err(Reason::ReserveUsedUp(self.section_name(part)));
            }
            let from = extent(record);
            record.offset = offset as u32;
            match record.is_movable {
                _ if from.start == offset || replaced.contains(&record.file) => {}
                0 => _ = self.rendered.insert(record.file),
                _ => self.shifts.push(Shift { file: record.file, part, from, to: offset }),
            }
            packed.insert((record.file, record.section), offset);
            gaps.push(end..offset);
            end = extent(record).end;
        }
        gaps.push(end..place.end);
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            if let Some(offset) = root.layout.file_offset(part, gap.start) {
                self.patch.write(offset, vec![0; (gap.end - gap.start) as usize]);
            }
        }

        let span = self.state.store.replace(span, &records);
        match position {
            Some(position) => self.state.root.packed[position].1 = span,
            None => self.state.root.packed.push((part, span)),
        }
        self.resize(part, end - place.start)
    }
}
