//! Writes the PLT's unwind records, which come first in `.eh_frame`.
//!
//! A profiler's sample or a signal can find the program in the PLT, with something pushed on the stack. As with
//! GNU ld, the records are there only if the objects have some of their own.

use super::eh_frame_hdr::FdeEntry;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4};
use relink_elf::arch::PltStyle;
use relink_elf::arch::plt::PltUnwinding;

pub struct PltFrames {
    pub bytes: Vec<u8>,
    /// For `.eh_frame_hdr`.
    pub fde_entries: Vec<FdeEntry>,
}

/// How to unwind through the PLT, if the output is to say so.
pub fn unwinding(config: &LinkConfig, style: PltStyle) -> Option<PltUnwinding> {
    config.arch.plt_unwinding(style).filter(|_| !config.settings.no_generated_unwind_info)
}

/// The sections that get an FDE each.
fn described(config: &LinkConfig, style: PltStyle) -> &'static [SyntheticSection] {
    &[SyntheticSection::Plt, SyntheticSection::PltSec][..1 + usize::from(config.arch.splits_plt(style))]
}

/// The size of the records, and the number of FDEs among them.
pub fn size(config: &LinkConfig, style: PltStyle) -> (u64, usize) {
    let code = vec![(0, 0); described(config, style).len()];
    let records = unwinding(config, style).and_then(|unwinding| encode(&unwinding, 0, &code));
    records.map_or((0, 0), |(bytes, fdes)| (bytes.len() as u64, fdes.len()))
}

/// `None` if the layout has no room for the records.
pub fn render(config: &LinkConfig, layout: &Layout) -> Option<PltFrames> {
    let (style, extent) = (layout.bases.plt_style, layout.part_extent(SyntheticSection::EhFrame.part()));
    let unwinding = unwinding(config, style).filter(|_| extent.own_size == size(config, style).0)?;
    let tables = described(config, style).iter();
    let code: Vec<_> = tables.map(|&table| (layout.table_address(table), layout.table_size(table))).collect();
    let [address, index] =
        [SyntheticSection::EhFrame, SyntheticSection::EhFrameHdr].map(|table| layout.table_address(table));
    if extent.size() == extent.own_size {
        return Some(PltFrames { bytes: vec![0; extent.own_size as usize], fde_entries: Vec::new() });
    }
    let is_needed = layout.table_size(SyntheticSection::RelaPlt) > 0;
    let Some((bytes, fdes)) = encode(&unwinding, address, &code).filter(|_| is_needed) else {
        // The room is kept for an update, and holds a CIE that nothing uses.
        let (mut bytes, _) = encode(&unwinding, address, &[])?;
        bytes.resize(extent.own_size as usize, 0);
        bytes[..4].copy_from_slice(&(extent.own_size as u32 - 4).to_le_bytes());
        return Some(PltFrames { bytes, fde_entries: Vec::new() });
    };
    let entries = code.iter().zip(fdes).filter_map(|(&(start, _), fde)| FdeEntry::new(index, start, fde));
    Some(PltFrames { bytes, fde_entries: entries.collect() })
}

/// A CIE at `address`, then an FDE for each address and size in `code`, of which the first is `.plt`. Also returns
/// the FDEs' addresses. `None` if the code is out of their reach.
fn encode(unwinding: &PltUnwinding, address: u64, code: &[(u64, u64)]) -> Option<(Vec<u8>, Vec<u64>)> {
    let record = |fields: &[&[u8]]| {
        let mut bytes = [&[0; 4][..], &fields.concat()].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
        bytes
    };
    // The id of a CIE, version 1, and one byte of augmentation, which says how addresses are encoded.
    let augmentation = [1, DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0];
    let mut bytes = record(&[&[0; 4], b"\x01zR\0", &unwinding.factors, &augmentation, unwinding.at_call]);
    let mut fdes = Vec::new();
    for (&(start, size), instructions) in code.iter().zip([&unwinding.instructions[..], &[]]) {
        let fde = address.wrapping_add(bytes.len() as u64);
        let distance = i32::try_from(start.wrapping_sub(fde).wrapping_sub(8) as i64).ok()?;
        let words = [bytes.len() as u32 + 4, distance as u32, size as u32].map(u32::to_le_bytes);
        bytes.extend(record(&[words.as_flattened(), &[0], instructions]));
        fdes.push(fde);
    }
    Some((bytes, fdes))
}
