//! Updates what unwinders read, apart from the files' own records: the PLT's records, `.eh_frame_hdr` and `.sframe`.
//!
//! `.sframe` can have no gap between its index and its rows, so it is written whole. The functions of the files that
//! were not rewritten come from the old table, and no object is opened for them.

use super::database::Database;
use super::draft::Draft;
use super::eh_frame_hdr;
use super::files::OpenFiles;
use super::place::Placed;
use crate::incremental::reason::FullLinkReason;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use crate::stages::synthetic::eh_frame_hdr::FdeEntry;
use crate::stages::synthetic::plt_frames;
use crate::stages::synthetic::sframe::{self, Located};
use std::ops::Range;

/// `fde_entries` are those of the rewritten files.
pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    draft: &mut Draft,
    placed: &Placed,
    fde_entries: &mut Vec<FdeEntry>,
) -> Result<(), FullLinkReason> {
    let (config, layout) = (db.config, &db.state.root.layout);
    // What describes the PLT is made again every time.
    let mut old_code = placed.old_code.clone();
    old_code.extend([SyntheticSection::Plt, SyntheticSection::PltSec].map(|table| {
        let (start, extent) = (layout.table_address(table), layout.part_extent(table.part()));
        start..start + (extent.limit - extent.start)
    }));
    old_code.retain(|range| !range.is_empty());
    old_code.sort_unstable_by_key(|range| range.start);

    if let Some((offset, frames)) =
        layout.table_offset(SyntheticSection::EhFrame).zip(plt_frames::render(config, layout))
    {
        draft.patch.write(offset, frames.bytes);
        fde_entries.extend(frames.fde_entries);
    }
    let name = || SyntheticSection::SFrame.section_name().to_owned();
    let is_discarded = config.parts.hosts[SyntheticSection::SFrame as usize].is_none();
    match (db.state.root.program.properties.sframe, layout.table_offset(SyntheticSection::SFrame)) {
        (Some(format), Some(offset)) => {
            let old = &draft.image[offset as usize..][..layout.table_size(SyntheticSection::SFrame) as usize];
            let kept = kept_functions(layout, old, &old_code).ok_or(FullLinkReason::Damaged)?;
            let added = placed.files.iter().flat_map(|(file, placed)| {
                sframe::functions(open_files[file].view(&placed.strings), &placed.section_addresses)
            });
            let bytes = sframe::render(
                config,
                layout,
                format,
                added.collect::<Vec<Located>>().into_iter().chain(kept),
            )?;
            draft.write_whole(db, SyntheticSection::SFrame, bytes)?;
        }
        (Some(_), None) if !is_discarded => return Err(FullLinkReason::NewSection(name())),
        (None, Some(_)) => return Err(FullLinkReason::SectionGone(name())),
        _ => {}
    }
    eh_frame_hdr::run(db, draft, &old_code, fde_entries)
}

/// The functions of the `old` table that are not in `removed`, which is sorted.
fn kept_functions<'a>(layout: &Layout, old: &'a [u8], removed: &[Range<u64>]) -> Option<Vec<Located<'a>>> {
    let (table, start) =
        (relink_elf::sframe::tables(old).ok()?.pop()?, layout.table_address(SyntheticSection::SFrame));
    let mut removed = removed.iter().peekable();
    let mut kept = Vec::with_capacity(table.count);
    for index in 0..table.count {
        let address = start.wrapping_add_signed(table.distance(index));
        while removed.next_if(|range| range.end <= address).is_some() {}
        if !removed.peek().is_some_and(|range| range.contains(&address)) {
            kept.push((address, table.function(index).ok()??));
        }
    }
    Some(kept)
}
