//! An output section, the parts that it is made of, and how much of it shows.

use super::reserve::{Exposure, Room};
use crate::base::id::PartId;
use crate::model::attributes::Shape;
use crate::model::synthetic_section::Table;
use relink_elf as elf;
use relink_elf::arch::Arch;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputSection {
    pub name: Vec<u8>,
    pub shape: Shape,
    pub address: u64,
    pub load_address: u64,
    pub offset: u64,
    /// The reserve in front of what is in use. The section's header starts after it.
    pub lead: u64,
    pub size: u64,
    /// The size with the reserves.
    pub capacity: u64,
    /// Its header's index. An empty section has no header, and its symbols go to a neighbour's.
    pub header: u32,
    /// For an empty section of an output with reserves: the neighbour at whose start it lies.
    pub anchor: Option<u32>,
    /// The command line gave its address.
    pub is_placed: bool,
    /// A user's script lays it out.
    pub is_from_script: bool,
}

impl OutputSection {
    /// The byte between pieces.
    #[inline]
    pub fn padding(&self, arch: Arch) -> u8 {
        if self.shape.has(elf::SHF_EXECINSTR) { arch.abi().trap } else { 0 }
    }

    pub fn is_loaded(&self) -> bool {
        self.capacity > 0 && self.shape.has(elf::SHF_ALLOC)
    }

    /// `.tbss` is loaded, but only as a description of each thread's copy.
    pub fn occupies_memory(&self) -> bool {
        self.is_loaded() && (self.shape.has_bytes() || !self.shape.has(elf::SHF_TLS))
    }

    /// A section that is all reserve has none until something is put in it.
    pub fn has_header(&self) -> bool {
        self.size > 0
    }

    /// Makes the section as large as what its parts show. A script's statements say how large its sections are.
    pub fn measure(&mut self, places: &[Place], parts: impl Iterator<Item = PartId>) {
        if !self.is_from_script {
            let shown = parts.filter_map(|part| shown(places, part));
            let hull = shown.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
            (self.lead, self.size) = (hull.start, hull.end.wrapping_sub(hull.start));
        }
    }
}

/// Where a part is in its output section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// `None` for a part that is discarded or was never used.
    pub section: Option<u32>,
    pub start: u64,
    /// The size of the linker's own bytes, which come before the pieces.
    pub head: u64,
    /// `start` plus the size of what is in use, and the end of the reserve.
    pub end: u64,
    pub limit: u64,
    pub room: Room,
    /// Its pieces are in link order, with nothing but padding between them.
    pub is_sequential: bool,
}

impl Place {
    pub fn size(&self) -> u64 {
        self.end.wrapping_sub(self.start)
    }

    /// Where the bytes in use are.
    pub fn used(&self) -> Range<u64> {
        if self.room.grows_down { self.limit - self.size()..self.limit } else { self.start..self.end }
    }
}

/// What readers of the output see of a part. It is nothing where a plain link would have nothing.
fn shown(places: &[Place], part: PartId) -> Option<Range<u64>> {
    let (place, table) = (places[part.index()], Table::of(part));
    let size = |table: Table| places[table.part().index()].size();
    let has_pieces = |place: &Place| place.size() > place.head;
    let is_used = match (table, place.room.exposure) {
        (_, Exposure::Shown) => return Some(place.start..place.limit),
        (_, Exposure::ThreadLocal) => {
            let mut block = places.iter().filter(|place| place.room.exposure == Exposure::ThreadLocal);
            return block.any(has_pieces).then_some(place.start..place.limit);
        }
        // These always hold a header of their own.
        (Some(Table::Plt), _) => size(Table::PltRelocations) > 0,
        (Some(Table::PltSlots), _) => size(Table::PltRelocations) + size(Table::Dynamic) > 0,
        (Some(Table::FrameIndex), _) => size(Table::Frames) > 0,
        // The first slot is only there for the relocations in holes to point at.
        (Some(Table::Got), _) => {
            place.size() > elf::ADDRESS_SIZE || size(Table::Relative) + size(Table::Symbolic) > 0
        }
        (Some(_), _) => true,
        (None, _) => has_pieces(&place),
    };
    let used = place.used();
    (is_used && !used.is_empty()).then(|| used.start..used.end + table.map_or(0, Table::trailer))
}
