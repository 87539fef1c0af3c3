//! Gives out and takes back room in the parts whose pieces can be anywhere, and fills the holes that are left.

use super::Update;
use crate::base::id::PartId;
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
use crate::incremental::state::space::FreeSpace;
use crate::model::synthetic_section::Table;
use crate::stages::layout::Place;
use crate::stages::layout::fillers::Filler;
use relink_elf::SYMBOL_SIZE;
use std::ops::Range;

/// A part whose free space this update has changed.
#[derive(Clone)]
pub(super) struct Heap {
    place: Place,
    /// It always grows upwards: in a part that grows down, its offsets are mirrored.
    space: FreeSpace,
    /// The null symbol, which stays in front of the local symbols wherever they start.
    margin: u64,
    old_holes: Vec<[u64; 2]>,
    freed: Vec<Range<u64>>,
}

/// Between offsets in the section and offsets in a heap's free space, either way.
pub(super) fn mirror(place: &Place, range: Range<u64>) -> Range<u64> {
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

impl Update<'_> {
    pub(super) fn heap(&mut self, part: PartId) -> &mut Heap {
        let State { store, root, .. } = &*self.state;
        self.heaps.entry(part).or_insert_with(|| {
            let place = root.layout.place(part);
            let holes = root.holes.get(&part).map_or(&[][..], |&holes| store.slice(holes));
            let margin = if part == Table::Locals.part() { SYMBOL_SIZE } else { 0 };
            let least_hole = Filler::of(&root.layout, part).least_size();
            let space = FreeSpace::new(holes, place.end - margin, place.limit - margin, least_hole);
            Heap { place, space, margin, old_holes: holes.to_vec(), freed: Vec::new() }
        })
    }

    pub(super) fn free(&mut self, part: PartId, range: Range<u64>) {
        if !range.is_empty() {
            let heap = self.heap(part);
            heap.freed.push(mirror(&heap.place, range.clone()));
            heap.give_back(range);
        }
    }

    pub(super) fn allocate(&mut self, part: PartId, size: u64, alignment: u64) -> Result<u64, Reason> {
        let origin = self.state.root.layout.address(part, 0);
        let heap = self.heap(part);
        // A part that grows down holds records of one size, which are aligned wherever they are.
        let start = heap.space.take(size, if heap.place.room.grows_down { 1 } else { alignment }, origin);
        let offset = start.map(|start| mirror(&heap.place, start..start + size).start);
        offset.ok_or_else(|| Reason::ReserveUsedUp(self.section_name(part)))
    }

    /// Sets how much of a part is in use.
    pub(super) fn resize(&mut self, part: PartId, size: u64) -> Result<(), Reason> {
        let place = self.state.root.layout.place(part);
        if place.start + size > place.limit {
            return Err(Reason::ReserveUsedUp(self.section_name(part)));
        }
        self.state.root.layout.places[part.index()].end = place.start + size;
        Ok(())
    }

    /// Overwrites what was freed and not used again, so that no old code or record stays.
    pub(super) fn fill_holes(&mut self) -> Result<(), Reason> {
        /// Erased strings leave many small holes. Past this many, the smallest are no longer worth their upkeep.
        const MOST_SMALL_HOLES: usize = 1024;
        const SMALL_HOLE: u64 = 24;
        for (part, Heap { place, space, margin, old_holes, freed }) in std::mem::take(&mut self.heaps) {
            let layout = &self.state.root.layout;
            let (filler, mut holes) = (Filler::of(layout, part), space.holes());
            if holes.iter().any(|[start, end]| end - start < filler.least_size()) {
                return Err(Reason::SectionChanged(self.section_name(part)));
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
                    self.patch.write(offset, filler.render(self.rules, layout, part, range));
                }
            }

            if holes.len() > MOST_SMALL_HOLES {
                holes.retain(|[start, end]| filler != Filler::Padding || end - start >= SMALL_HOLE);
            }
            let State { store, root, .. } = &mut *self.state;
            let stored = root.holes.entry(part).or_default();
            *stored = store.replace(*stored, &holes);
            root.layout.places[part.index()].end = space.end + margin;
        }
        Ok(())
    }
}
