//! Where each file's DWARF units are, and the gaps between them.
//!
//! Tools expect the contents of [`UNIT_SECTIONS`] to follow the order of the units in `.debug_info`. So a
//! file has one *slot*, which is a range in each of those sections. Slots are in the same order in every
//! section, and a file's chunks there move together.

use crate::base::id::PartId;
use crate::incremental::fillers::{PerUnitSection, can_fill_unit};
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::Chunk;
use crate::stages::layout::reserve::{Policy, UNIT_SECTIONS};
use bytemuck::{Pod, Zeroable};
use std::array::from_fn;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct UnitSlot {
    pub start: PerUnitSection,
    pub end: PerUnitSection,
}

impl UnitSlot {
    pub fn sizes(&self) -> PerUnitSection {
        from_fn(|section| self.end[section] - self.start[section])
    }
}

/// The part that makes up each of [`UNIT_SECTIONS`], if the output has that section.
pub struct UnitParts(pub [Option<PartId>; UNIT_SECTIONS.len()]);

impl UnitParts {
    pub fn new(layout: &Layout) -> Self {
        let parts = || {
            (0..)
                .map(PartId)
                .zip(&layout.part_extents)
                .filter(|(_, extent)| extent.reserve.policy == Policy::Units)
        };
        let is_named =
            |part, name: &[u8]| layout.section_of(part).is_some_and(|section| section.name == name);
        Self(UNIT_SECTIONS.map(|name| parts().map(|(part, _)| part).find(|&part| is_named(part, name))))
    }

    pub fn position(&self, part: PartId) -> Option<usize> {
        self.0.iter().position(|&other| other == Some(part))
    }

    /// The slot from `start` to the end of a file's chunks; `None` if it has none here.
    pub fn slot(&self, start: PerUnitSection, chunks: &[Chunk]) -> Option<UnitSlot> {
        let mut end = start;
        for chunk in chunks.iter().filter(|chunk| chunk.size > 0) {
            self.position(chunk.part).inspect(|&section| end[section] = (chunk.offset + chunk.size) as u32);
        }
        (end != start).then_some(UnitSlot { start, end })
    }
}

/// The free room.
pub struct UnitSpace {
    /// Sorted. They never touch each other, or the tail.
    pub gaps: Vec<UnitSlot>,
    /// From the last slot to the end of the reserve.
    pub tail: UnitSlot,
    /// The output has `.debug_names`. Every unit must then have an index there, including the filler in a
    /// gap.
    needs_names: bool,
}

impl UnitSpace {
    pub fn new(layout: &Layout, parts: &UnitParts, gaps: &[UnitSlot]) -> Self {
        let extents = parts.0.map(|part| part.map(|part| layout.part_extent(part)).unwrap_or_default());
        let tail = UnitSlot {
            start: extents.map(|extent| extent.end as u32),
            // Offsets in 32-bit DWARF cannot use more of the reserve.
            end: extents.map(|extent| extent.limit.min(u64::from(u32::MAX - 1)) as u32),
        };
        let [.., names] = extents;
        Self { gaps: gaps.to_vec(), tail, needs_names: names.size() > 0 }
    }

    pub fn free(&mut self, mut slot: UnitSlot) {
        let mut index = self.gaps.partition_point(|gap| *gap < slot);
        if self.gaps.get(index).is_some_and(|next| next.start == slot.end) {
            slot.end = self.gaps.remove(index).end;
        }
        if index > 0 && self.gaps[index - 1].end == slot.start {
            index -= 1;
            slot.start = self.gaps.remove(index).start;
        }
        if slot.end == self.tail.start { self.tail.start = slot.start } else { self.gaps.insert(index, slot) }
    }

    /// Takes a slot from the start of the tail or of a gap that `admits` it, and returns that room as it was. It
    /// prefers where the file's `old` slot started, since most bytes then stay as they are. The error is the index
    /// of the section whose reserve is used up.
    pub fn take(
        &mut self,
        sizes: PerUnitSection,
        old: Option<UnitSlot>,
        admits: impl Fn(&UnitSlot) -> bool,
    ) -> Result<UnitSlot, usize> {
        let rest = |room: &UnitSlot| {
            let start: PerUnitSection = from_fn(|section| room.start[section].saturating_add(sizes[section]));
            let short = (0..sizes.len()).find(|&section| start[section] > room.end[section]);
            short.map_or(Ok(UnitSlot { start, ..*room }), Err)
        };
        let fits = |gap: &UnitSlot| {
            rest(gap).is_ok_and(|rest| {
                let left @ [.., names] = rest.sizes();
                rest.start == rest.end || can_fill_unit(left, true) && (names > 0 || !self.needs_names)
            }) && admits(gap)
        };
        let is_old = |room: &UnitSlot| old.is_some_and(|old| old.start == room.start);
        let at_old_place = self.gaps.iter().position(|gap| is_old(gap) && fits(gap));
        let stays_last = is_old(&self.tail) && rest(&self.tail).is_ok();
        let index = at_old_place.or_else(|| self.gaps.iter().position(fits).filter(|_| !stays_last));
        let room = index.map_or(&mut self.tail, |index| &mut self.gaps[index]);
        let whole = std::mem::replace(room, rest(room)?);
        self.gaps.retain(|gap| gap.start != gap.end);
        Ok(whole)
    }
}
