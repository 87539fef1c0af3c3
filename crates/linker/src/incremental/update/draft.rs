//! The output while an update works on it: the bytes to change, and the free space of each part.

use super::database::Database;
use super::patch::Patch;
use crate::base::id::PartId;
use crate::incremental::fillers::Filler;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::incremental::state::space::FreeSpace;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::{Layout, PartExtent};
use std::collections::BTreeMap;
use std::ops::Range;

/// The free space of one part, as this update has changed it.
#[derive(Clone)]
pub struct Heap {
    extent: PartExtent,
    /// It always grows upwards: in a part that grows down, its offsets are mirrored.
    space: FreeSpace,
    /// The size of the null symbol if the part holds the local symbols, and otherwise zero. That part grows
    /// down, and the null symbol has to stay in front of it.
    margin: u64,
    old_holes: Vec<[u64; 2]>,
    freed: Vec<Range<u64>>,
}

/// Converts offsets in the section to offsets in a heap's [`FreeSpace`], or back. They differ only in a part
/// that grows down.
pub fn mirror(extent: &PartExtent, range: Range<u64>) -> Range<u64> {
    let sum = extent.start + extent.limit;
    if extent.reserve.grows_down { sum - range.end..sum - range.start } else { range }
}

impl Heap {
    /// Takes exactly this room, if it is free.
    pub fn take_at(&mut self, offset: u64, size: u64) -> bool {
        let is_inside = offset + size <= self.extent.limit;
        is_inside && self.space.take_at(mirror(&self.extent, offset..offset + size).start, size)
    }

    /// Takes back room that this update has given out, and that holds nothing yet.
    pub fn give_back(&mut self, range: Range<u64>) {
        self.space.free(mirror(&self.extent, range));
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
        let old_sizes = SyntheticSection::ALL.iter().map(|&table| layout.table_size(table)).collect();
        Self { image, patch: Patch::default(), heaps: BTreeMap::new(), old_sizes }
    }

    /// Writes a table from its start, and clears what it no longer uses.
    pub fn write_whole(
        &mut self,
        db: &mut Database,
        table: SyntheticSection,
        mut bytes: Vec<u8>,
    ) -> Result<(), FullLinkReason> {
        db.resize(table.part(), bytes.len() as u64)?;
        bytes.resize(bytes.len().max(self.old_sizes[table as usize] as usize), 0);
        db.state.root.layout.table_offset(table).inspect(|&offset| self.patch.write(offset, bytes));
        Ok(())
    }

    pub fn heap(&mut self, db: &Database, part: PartId) -> &mut Heap {
        let State { store, root, .. } = &*db.state;
        self.heaps.entry(part).or_insert_with(|| {
            let extent = root.layout.part_extent(part);
            let holes = root.holes.get(&part).map_or(&[][..], |&holes| store.slice(holes));
            let margin = if part == SyntheticSection::LocalSymbols.part() {
                db.config.arch.encoding().symbol_size()
            } else {
                0
            };
            let min_hole = Filler::of(&root.layout, part).min_size();
            let space = FreeSpace::new(holes, extent.end - margin, extent.limit - margin, min_hole);
            Heap { extent, space, margin, old_holes: holes.to_vec(), freed: Vec::new() }
        })
    }

    pub fn free(&mut self, db: &Database, part: PartId, range: Range<u64>) {
        if !range.is_empty() {
            let heap = self.heap(db, part);
            heap.freed.push(mirror(&heap.extent, range.clone()));
            heap.give_back(range);
        }
    }

    pub fn allocate(
        &mut self,
        db: &Database,
        part: PartId,
        size: u64,
        alignment: u64,
    ) -> Result<u64, FullLinkReason> {
        let origin = db.state.root.layout.address(part, 0);
        let heap = self.heap(db, part);
        // A part that grows down holds records of one size, which are aligned wherever they are.
        let start = heap.space.take(size, if heap.extent.reserve.grows_down { 1 } else { alignment }, origin);
        let offset = start.map(|start| mirror(&heap.extent, start..start + size).start);
        offset.ok_or_else(|| FullLinkReason::ReserveUsedUp(db.section_name(part)))
    }

    /// Ends the allocation of room. Writes fillers over what was freed and not used again, so that no old
    /// code or record stays, and stores each part's holes.
    pub fn fill_holes(&mut self, db: &mut Database) -> Result<(), FullLinkReason> {
        /// Erased strings leave many small holes. Past this many holes in a part, the small ones are
        /// forgotten.
        const MAX_SMALL_HOLES: usize = 1024;
        const SMALL_HOLE: u64 = 24;
        for (part, Heap { extent, space, margin, old_holes, freed }) in std::mem::take(&mut self.heaps) {
            let layout = &db.state.root.layout;
            let (filler, mut holes) = (Filler::of(layout, part), space.holes());
            if holes.iter().any(|[start, end]| end - start < filler.min_size()) {
                return Err(FullLinkReason::SectionChanged(db.section_name(part)));
            }
            let is_new = |hole: &&[u64; 2]| old_holes.binary_search(hole).is_err();
            let dirty: Vec<Range<u64>> = match filler {
                Filler::Padding => freed.into_iter().flat_map(|range| space.holes_within(range)).collect(),
                _ => holes.iter().filter(is_new).map(|&[start, end]| start..end).collect(),
            };
            let tail =
                Some((space.end..extent.end - margin, Filler::Padding)).filter(|(tail, _)| !tail.is_empty());
            for (range, filler) in dirty.into_iter().map(|hole| (hole, filler)).chain(tail) {
                let range = mirror(&extent, range);
                if let Some(offset) = layout.file_offset(part, range.start) {
                    self.patch.write(offset, filler.render(db.config, layout, part, range));
                }
            }

            if holes.len() > MAX_SMALL_HOLES {
                holes.retain(|[start, end]| filler != Filler::Padding || end - start >= SMALL_HOLE);
            }
            let State { store, root, .. } = &mut *db.state;
            let stored = root.holes.entry(part).or_default();
            *stored = store.replace(*stored, &holes);
            root.layout.part_extents[part].end = space.end + margin;
        }
        Ok(())
    }
}
