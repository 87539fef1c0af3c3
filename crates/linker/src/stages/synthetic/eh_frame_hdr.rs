//! Writes `.eh_frame_hdr`, the index of `.eh_frame`.
//!
//! For each stack frame, an unwinder needs the FDE that covers the return address. `.eh_frame` is in no
//! order, so this section lists the FDEs sorted by their functions' addresses, for a binary search. The
//! unwinder finds it through `PT_GNU_EH_FRAME`.

use crate::base::timing;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

pub const HEADER_SIZE: u64 = 12;
pub const ENTRY_SIZE: u64 = size_of::<FdeEntry>() as u64;

/// The addresses of a function and of its FDE, both relative to the start of `.eh_frame_hdr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct FdeEntry {
    pub function: i32,
    pub record: i32,
}

impl FdeEntry {
    /// `None` if either is more than 2 GiB away.
    #[inline]
    pub fn new(table: u64, function: u64, record: u64) -> Option<Self> {
        let distance = |address: u64| i32::try_from(address.wrapping_sub(table) as i64).ok();
        Some(Self { function: distance(function)?, record: distance(record)? })
    }
}

/// With reserves, one entry in this many is written twice. A duplicate does not disturb the search, and an
/// update can insert an entry by shifting the others only as far as the next duplicate.
const REPEAT_EVERY: usize = 32;

pub fn size(entries: usize, has_slack: bool) -> u64 {
    HEADER_SIZE + (entries + if has_slack { entries / REPEAT_EVERY } else { 0 }) as u64 * ENTRY_SIZE
}

/// The version, the encodings of the next two fields and of the entries, the address of `.eh_frame`, and the
/// number of entries.
pub fn header(layout: &Layout, entries: usize) -> Vec<u8> {
    use gimli::{DW_EH_PE_datarel, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4};
    let frames = layout
        .table_address(SyntheticSection::EhFrame)
        .wrapping_sub(layout.table_address(SyntheticSection::EhFrameHdr) + 4);
    let encodings =
        [1, DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0, DW_EH_PE_udata4.0, DW_EH_PE_datarel.0 | DW_EH_PE_sdata4.0];
    [encodings, (frames as u32).to_le_bytes(), (entries as u32).to_le_bytes()].concat()
}

pub fn render(layout: &Layout, mut entries: Vec<FdeEntry>, has_slack: bool) -> Vec<u8> {
    // They come nearly sorted, which a merge sort makes use of.
    timing::divisible(|| entries.par_sort());
    let mut bytes = header(layout, ((size(entries.len(), has_slack) - HEADER_SIZE) / ENTRY_SIZE) as usize);
    for chunk in entries.chunks(REPEAT_EVERY) {
        bytes.extend_from_slice(bytemuck::cast_slice(chunk));
        bytes.extend_from_slice(bytemuck::cast_slice(
            chunk.get(REPEAT_EVERY - 1..).filter(|_| has_slack).unwrap_or_default(),
        ));
    }
    bytes
}
