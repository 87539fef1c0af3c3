//! Where each file's debug units are, and the gaps between them.
//!
//! Tools expect [`UNIT_SECTIONS`] to follow the order of the units in `.debug_info`. So a file has one slot that
//! runs through all of them, the slots are in the same order in each, and a file's pieces there move together.

use crate::base::id::PartId;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::Piece;
use crate::stages::layout::fillers::{PerUnitSection, can_fill_unit};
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

/// The part that each of the sections consists of.
pub struct UnitParts(pub [Option<PartId>; UNIT_SECTIONS.len()]);

impl UnitParts {
    pub fn new(layout: &Layout) -> Self {
        let parts =
            || (0..).map(PartId).zip(&layout.places).filter(|(_, place)| place.room.policy == Policy::Units);
        let is_named =
            |part, name: &[u8]| layout.section_of(part).is_some_and(|section| section.name == name);
        Self(UNIT_SECTIONS.map(|name| parts().map(|(part, _)| part).find(|&part| is_named(part, name))))
    }

    pub fn position(&self, part: PartId) -> Option<usize> {
        self.0.iter().position(|&other| other == Some(part))
    }

    /// The slot from `start` to the end of a file's pieces; `None` if it has none here.
    pub fn slot(&self, start: PerUnitSection, pieces: &[Piece]) -> Option<UnitSlot> {
        let mut end = start;
        for piece in pieces.iter().filter(|piece| piece.size > 0) {
            self.position(piece.part).inspect(|&section| end[section] = (piece.offset + piece.size) as u32);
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
    /// With `.debug_names`, every unit is expected to have an index there, and so every gap.
    needs_names: bool,
}

impl UnitSpace {
    pub fn new(layout: &Layout, parts: &UnitParts, gaps: &[UnitSlot]) -> Self {
        let places = parts.0.map(|part| part.map(|part| layout.place(part)).unwrap_or_default());
        let tail = UnitSlot {
            start: places.map(|place| place.end as u32),
            end: places.map(|place| place.limit as u32),
        };
        let [.., names] = places;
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

    /// Takes room where the file's `old` slot started if it can, since most bytes then stay as they are. Fails with
    /// the section whose reserve is used up.
    pub fn take(&mut self, sizes: PerUnitSection, old: Option<UnitSlot>) -> Result<PerUnitSection, usize> {
        let rest = |room: &UnitSlot| {
            let start: PerUnitSection = from_fn(|section| room.start[section].saturating_add(sizes[section]));
            let short = (0..sizes.len()).find(|&section| start[section] > room.end[section]);
            short.map_or(Ok(UnitSlot { start, ..*room }), Err)
        };
        let fits = |gap: &UnitSlot| {
            rest(gap).is_ok_and(|rest| {
                let left @ [.., names] = rest.sizes();
                rest.start == rest.end || can_fill_unit(left) && (names > 0 || !self.needs_names)
            })
        };
        let is_old = |room: &UnitSlot| old.is_some_and(|old| old.start == room.start);
        let at_old_place = self.gaps.iter().position(|gap| is_old(gap) && fits(gap));
        let stays_last = is_old(&self.tail) && rest(&self.tail).is_ok();
        let index = at_old_place.or_else(|| self.gaps.iter().position(fits).filter(|_| !stays_last));
        let room = index.map_or(&mut self.tail, |index| &mut self.gaps[index]);
        let start = std::mem::replace(room, rest(room)?).start;
        self.gaps.retain(|gap| gap.start != gap.end);
        Ok(start)
    }
}
