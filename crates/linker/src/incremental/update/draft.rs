//! The bytes that an update is going to change, and the room that it gives out and takes back for them.

use super::database::Database;
use super::patch::Patch;
use crate::base::id::PartId;
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
use crate::incremental::state::space::FreeSpace;
use crate::model::synthetic_section::Table;
use crate::stages::layout::fillers::Filler;
use crate::stages::layout::{Layout, Place};
use relink_elf::SYMBOL_SIZE;
use std::collections::BTreeMap;
use std::ops::Range;

/// A part whose free space this update has changed.
#[derive(Clone)]
pub struct Heap {
    place: Place,
    /// It always grows upwards: in a part that grows down, its offsets are mirrored.
    space: FreeSpace,
    /// The null symbol, which stays in front of the local symbols wherever they start.
    margin: u64,
    old_holes: Vec<[u64; 2]>,
    freed: Vec<Range<u64>>,
}

/// Between offsets in the section and offsets in a heap's free space, either way.
pub fn mirror(place: &Place, range: Range<u64>) -> Range<u64> {
    let sum = place.start + place.limit;
    if place.room.grows_down { sum - range.end..sum - range.start } else { range }
}

impl Heap {
    /// Takes exactly this room, if it is free.
    pub fn take_at(&mut self, offset: u64, size: u64) -> bool {
        let is_inside = offset + size <= self.place.limit;
        is_inside && self.space.take_at(mirror(&self.place, offset..offset + size).start, size)
    }

    /// Takes back room that this update has given out, and that holds nothing yet.
    pub fn give_back(&mut self, range: Range<u64>) {
        self.space.free(mirror(&self.place, range));
    }
}

/// The new program, as a patch to the old image.
pub struct Draft<'a> {
    pub image: &'a [u8],
    pub patch: Patch,
    pub heaps: BTreeMap<PartId, Heap>,
    /// The size of each synthetic section before the update.
    old_sizes: Vec<u64>,
}

impl<'a> Draft<'a> {
    pub fn new(image: &'a [u8], layout: &Layout) -> Self {
        let old_sizes = Table::ALL.iter().map(|&table| layout.table_size(table)).collect();
        Self { image, patch: Patch::default(), heaps: BTreeMap::new(), old_sizes }
    }

    /// Writes a table from its start, and clears what it no longer uses.
    pub fn write_whole(&mut self, db: &mut Database, table: Table, mut bytes: Vec<u8>) -> Result<(), Reason> {
        db.resize(table.part(), bytes.len() as u64)?;
        bytes.resize(bytes.len().max(self.old_sizes[table as usize] as usize), 0);
        db.state.root.layout.table_offset(table).inspect(|&offset| self.patch.write(offset, bytes));
        Ok(())
    }

    pub fn heap(&mut self, db: &Database, part: PartId) -> &mut Heap {
        let State { store, root, .. } = &*db.state;
        self.heaps.entry(part).or_insert_with(|| {
            let place = root.layout.place(part);
            let holes = root.holes.get(&part).map_or(&[][..], |&holes| store.slice(holes));
            let margin = if part == Table::Locals.part() { SYMBOL_SIZE } else { 0 };
            let least_hole = Filler::of(&root.layout, part).least_size();
            let space = FreeSpace::new(holes, place.end - margin, place.limit - margin, least_hole);
            Heap { place, space, margin, old_holes: holes.to_vec(), freed: Vec::new() }
        })
    }

    pub fn free(&mut self, db: &Database, part: PartId, range: Range<u64>) {
        if !range.is_empty() {
            let heap = self.heap(db, part);
            heap.freed.push(mirror(&heap.place, range.clone()));
            heap.give_back(range);
        }
    }

    pub fn allocate(
        &mut self,
        db: &Database,
        part: PartId,
        size: u64,
        alignment: u64,
    ) -> Result<u64, Reason> {
        let origin = db.state.root.layout.address(part, 0);
        let heap = self.heap(db, part);
        // A part that grows down holds records of one size, which are aligned wherever they are.
        let start = heap.space.take(size, if heap.place.room.grows_down { 1 } else { alignment }, origin);
        let offset = start.map(|start| mirror(&heap.place, start..start + size).start);
        offset.ok_or_else(|| Reason::ReserveUsedUp(db.section_name(part)))
    }

    /// Overwrites what was freed and not used again, so that no old code or record stays.
    pub fn fill_holes(&mut self, db: &mut Database) -> Result<(), Reason> {
        /// Erased strings leave many small holes. Past this many, the smallest are no longer worth their upkeep.
        const MOST_SMALL_HOLES: usize = 1024;
        const SMALL_HOLE: u64 = 24;
        for (part, Heap { place, space, margin, old_holes, freed }) in std::mem::take(&mut self.heaps) {
            let layout = &db.state.root.layout;
            let (filler, mut holes) = (Filler::of(layout, part), space.holes());
            if holes.iter().any(|[start, end]| end - start < filler.least_size()) {
                return Err(Reason::SectionChanged(db.section_name(part)));
            }
            let is_new = |hole: &&[u64; 2]| old_holes.binary_search(hole).is_err();
            let dirty: Vec<Range<u64>> = match filler {
                Filler::Padding => freed.into_iter().flat_map(|range| space.holes_within(range)).collect(),
                _ => holes.iter().filter(is_new).map(|&[start, end]| start..end).collect(),
            };
            let tail =
                Some((space.end..place.end - margin, Filler::Padding)).filter(|(tail, _)| !tail.is_empty());
            for (range, filler) in dirty.into_iter().map(|hole| (hole, filler)).chain(tail) {
                let range = mirror(&place, range);
                if let Some(offset) = layout.file_offset(part, range.start) {
                    self.patch.write(offset, filler.render(db.rules, layout, part, range));
                }
            }

            if holes.len() > MOST_SMALL_HOLES {
                holes.retain(|[start, end]| filler != Filler::Padding || end - start >= SMALL_HOLE);
            }
            let State { store, root, .. } = &mut *db.state;
            let stored = root.holes.entry(part).or_default();
            *stored = store.replace(*stored, &holes);
            root.layout.places[part.index()].end = space.end + margin;
        }
        Ok(())
    }
}
