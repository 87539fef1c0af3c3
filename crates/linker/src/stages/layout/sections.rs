//! An output section, the parts that it is made of, and how much of it shows.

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
    /// The reserve in front of what is in use. The section's header starts after it.
    pub lead: u64,
    pub size: u64,
    /// The size with the reserves.
    pub capacity: u64,
    /// Its header's index. An empty section has no header, and its symbols go to a neighbour's.
    pub header: u32,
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

    /// `.tbss` is loaded, but only as a description of each thread's copy.
    pub fn occupies_memory(&self) -> bool {
        self.is_loaded() && (self.attributes.has_bytes() || !self.attributes.has(elf::SHF_TLS))
    }

    /// A section that is all reserve has none until something is put in it.
    pub fn has_header(&self) -> bool {
        self.size > 0
    }

    /// Makes the section as large as what its parts show. A script's statements say how large its sections are.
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
    /// `start` plus the size of what is in use, and the end of the reserve.
    pub end: u64,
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

/// What readers of the output see of a part. It is nothing where a plain link would have nothing.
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
        // These always hold a header of their own.
        (Some(SyntheticSection::Plt), _) => size(SyntheticSection::RelaPlt) > 0,
        (Some(SyntheticSection::GotPlt), _) => {
            size(SyntheticSection::RelaPlt) + size(SyntheticSection::Dynamic) > 0
        }
        (Some(SyntheticSection::EhFrameHdr), _) => size(SyntheticSection::EhFrame) > 0,
        // The first slot is only there for the relocations in holes to point at.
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
