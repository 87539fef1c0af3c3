//! `.eh_frame_hdr`: the FDEs sorted by function, for the unwinder's binary search.

use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use bytemuck::{Pod, Zeroable};

pub const HEADER_SIZE: u64 = 12;
pub const ENTRY_SIZE: u64 = size_of::<FdeEntry>() as u64;

/// Both count from the start of the table.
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

/// A table that can be updated repeats one row in this many, so that a new row shifts few others.
const REPEAT_EVERY: usize = 32;

pub fn size(entries: usize, has_slack: bool) -> u64 {
    HEADER_SIZE + (entries + if has_slack { entries / REPEAT_EVERY } else { 0 }) as u64 * ENTRY_SIZE
}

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
    entries.sort();
    let mut bytes = header(layout, ((size(entries.len(), has_slack) - HEADER_SIZE) / ENTRY_SIZE) as usize);
    for chunk in entries.chunks(REPEAT_EVERY) {
        bytes.extend_from_slice(bytemuck::cast_slice(chunk));
        bytes.extend_from_slice(bytemuck::cast_slice(
            chunk.get(REPEAT_EVERY - 1..).filter(|_| has_slack).unwrap_or_default(),
        ));
    }
    bytes
}
