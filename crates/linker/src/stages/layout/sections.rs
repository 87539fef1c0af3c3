//! An output section and its parts, and how much of them the section header covers.

use super::reserve::{Exposure, Reserve};
use crate::base::id::{OutputSectionIndex, PartId};
use crate::base::id_vec::IdSlice;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use relink_elf as elf;
use relink_elf::arch::Arch;
use relink_elf::encoding::Encoding;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputSection {
    pub name: Vec<u8>,
    pub attributes: SectionAttributes,
    pub address: u64,
    pub load_address: u64,
    pub offset: u64,
    /// The size of the reserve before the bytes in use. The header's address and offset skip it.
    pub lead: u64,
    pub size: u64,
    /// The size with the reserves.
    pub capacity: u64,
    /// An empty section has no header, and this is then the index of the neighbour to which its symbols are
    /// assigned.
    pub header_index: u32,
    /// For an empty section of an output with reserves: the neighbour at whose start it lies.
    pub anchor: Option<OutputSectionIndex>,
    /// The command line gave its address.
    pub is_placed: bool,
    /// A user's script lays it out.
    pub is_from_script: bool,
}

impl OutputSection {
    /// The byte between chunks.
    #[inline]
    pub fn padding(&self, arch: Arch) -> u8 {
        if self.attributes.has(elf::SHF_EXECINSTR) { arch.abi().trap } else { 0 }
    }

    pub fn is_loaded(&self) -> bool {
        self.capacity > 0 && self.attributes.has(elf::SHF_ALLOC)
    }

    /// How far its load address is from its address.
    pub fn shift(&self) -> u64 {
        self.load_address.wrapping_sub(self.address)
    }

    pub fn is_unwind_index(&self, arch: Arch) -> bool {
        self.is_loaded()
            && arch.unwind_index().is_some_and(|index| index.section_type == self.attributes.kind)
    }

    /// False for `.tbss`, which only describes each thread's copy and has no memory of its own.
    pub fn occupies_memory(&self) -> bool {
        self.is_loaded() && (self.attributes.has_bytes() || !self.attributes.has(elf::SHF_TLS))
    }

    /// A section that is empty or holds only reserve has no header.
    pub fn has_header(&self) -> bool {
        self.size > 0
    }

    /// Sets `lead` and `size` to cover what is visible of the parts. A section from a user's script keeps the
    /// size that its statements gave it.
    pub fn measure(
        &mut self,
        encoding: Encoding,
        extents: &IdSlice<PartId, PartExtent>,
        parts: impl Iterator<Item = PartId>,
    ) {
        if !self.is_from_script {
            let shown = parts.filter_map(|part| shown(encoding, extents, part));
            let hull = shown.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
            (self.lead, self.size) = (hull.start, hull.end.wrapping_sub(hull.start));
            // gdb aborts on a file with no `.text` and over two segments, and the reserve for code splits a segment.
            if self.name == b".text" && self.capacity > 0 {
                self.size = self.size.max(1);
            }
        }
    }
}

/// Where a part is in its output section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartExtent {
    /// `None` for a part that is discarded or was never used.
    pub section: Option<OutputSectionIndex>,
    pub start: u64,
    /// The size of the linker's own bytes, which come before the chunks.
    pub own_size: u64,
    /// `start` plus the size in use. See [`PartExtent::used`] for where those bytes are.
    pub end: u64,
    /// The end of the part with its reserve.
    pub limit: u64,
    pub reserve: Reserve,
    /// Its chunks are in link order, with nothing but padding between them.
    pub is_sequential: bool,
}

impl PartExtent {
    pub fn size(&self) -> u64 {
        self.end.wrapping_sub(self.start)
    }

    /// Where the bytes in use are.
    pub fn used(&self) -> Range<u64> {
        if self.reserve.grows_down { self.limit - self.size()..self.limit } else { self.start..self.end }
    }
}

/// The range of a part that its section's header covers. `None` where a plain link would have nothing.
fn shown(encoding: Encoding, extents: &IdSlice<PartId, PartExtent>, part: PartId) -> Option<Range<u64>> {
    let (extent, table) = (extents[part], SyntheticSection::of(part));
    let size = |table: SyntheticSection| extents[table.part()].size();
    let has_chunks = |extent: &PartExtent| extent.size() > extent.own_size;
    let is_used = match (table, extent.reserve.exposure) {
        (_, Exposure::Shown) => return Some(extent.start..extent.limit),
        (_, Exposure::ThreadLocal) => {
            let mut block = extents.iter().filter(|extent| extent.reserve.exposure == Exposure::ThreadLocal);
            return block.any(has_chunks).then_some(extent.start..extent.limit);
        }
        // With reserves, these three always hold their fixed headers, so their own sizes do not tell.
        (Some(SyntheticSection::Plt), _) => size(SyntheticSection::RelaPlt) > 0,
        (Some(SyntheticSection::GotPlt), _) => {
            size(SyntheticSection::RelaPlt) + size(SyntheticSection::Dynamic) > 0
        }
        (Some(SyntheticSection::EhFrameHdr), _) => has_chunks(&extents[SyntheticSection::EhFrame.part()]),
        // Start-up code may walk the records even if there are none, so the terminator has to be mapped.
        (Some(SyntheticSection::EhFrame), _) if !has_chunks(&extent) && extent.limit > extent.start => {
            return Some(extent.start..extent.start + SyntheticSection::EhFrame.trailer());
        }
        // The first slot is only there for filler relocations to point at.
        (Some(SyntheticSection::Got), _) => {
            extent.size() > encoding.address_size()
                || size(SyntheticSection::RelaDynRelative) + size(SyntheticSection::RelaDynSymbol) > 0
        }
        (Some(_), _) => true,
        (None, _) => has_chunks(&extent),
    };
    let used = extent.used();
    (is_used && !used.is_empty()).then(|| used.start..used.end + table.map_or(0, SyntheticSection::trailer))
}
