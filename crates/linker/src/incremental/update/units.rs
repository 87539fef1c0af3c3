//! Moves a file's DWARF units to a slot that fits them, and fills the gaps between slots.
//!
//! It takes the files whose chunks in [`UNIT_SECTIONS`] have changed size, and sets those chunks' offsets.
//! Tools read these sections from end to end, so each gap is filled with a valid, empty unit.
//! [`crate::incremental::state::units`] explains slots.

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::spare_numbers::Spares;
use crate::base::id::FileId;
use crate::incremental::fillers::{self, PerUnitSection};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::units::{UnitParts, UnitSlot, UnitSpace};
use crate::stages::gdb_index::compile_unit_count;
use crate::stages::layout::chunks::Chunk;
use crate::stages::layout::filler_abbreviations;
use crate::stages::layout::reserve::UNIT_SECTIONS;
use relink_elf as elf;
use std::collections::BTreeMap;

fn name(section: usize) -> String {
    UNIT_SECTIONS[section].escape_ascii().to_string()
}

/// `files` have gained, lost or resized a chunk in one of the unit sections. A dropped file has no chunks.
pub fn place(
    db: &mut Database,
    open_files: &OpenFiles,
    draft: &mut Draft,
    files: BTreeMap<FileId, &mut [Chunk]>,
) -> Result<(), FullLinkReason> {
    if files.is_empty() {
        return Ok(());
    }
    let (layout, store) = (&db.state.root.layout, &db.state.store);
    let (parts, old_gaps) = (UnitParts::new(layout), store.slice(db.state.root.unit_gaps).to_vec());
    let mut space = UnitSpace::new(layout, &parts, &old_gaps);
    let old_end = space.tail.start;
    let old_slot = |&file: &FileId| store.slice(db.state.file(file).unit_slot).first().copied();
    let old_slots: Vec<_> = files.keys().map(old_slot).collect();
    old_slots.iter().flatten().for_each(|&slot| space.free(slot));
    let mut spares = Spares::new(db.state, draft.image, &space.gaps);
    for ((file, chunks), old) in files.into_iter().zip(old_slots) {
        let numbers = spares.as_mut().filter(|_| !chunks.is_empty()).map(|spares| {
            let opened = &open_files[&file];
            (spares, compile_unit_count(&opened.object, &opened.liveness().live))
        });
        let slot = take_slot(chunks, old, &parts, &mut space, numbers)?;
        db.state
            .change_file(file, |file, store| file.unit_slot = store.replace(file.unit_slot, slot.as_slice()));
    }

    let root = &mut db.state.root;
    let [.., lists, _] = parts.0.map(|part| root.layout.file_offset(part?, 0));
    let has_offsets = lists.is_some_and(|start| elf::read_word(draft.image, start as usize + 8) != Some(0));
    let mut write = |section: usize, offset: u32, bytes: Vec<u8>| {
        let in_file = parts.0[section].and_then(|part| root.layout.file_offset(part, offset.into()));
        in_file.filter(|_| !bytes.is_empty()).inspect(|&offset| draft.patch.write(offset, bytes));
    };
    for gap in space.gaps.iter().filter(|gap| old_gaps.binary_search(gap).is_err()) {
        if !fillers::can_fill_unit(gap.sizes(), has_offsets)
            || filler_abbreviations::render(&root.layout).is_none()
        {
            return Err(FullLinkReason::SectionChanged(name(0)));
        }
        for (section, bytes) in
            fillers::render_unit(gap.start, gap.sizes(), has_offsets).into_iter().enumerate()
        {
            write(section, gap.start[section], bytes);
        }
    }
    for (section, (end, old_end)) in space.tail.start.into_iter().zip(old_end).enumerate() {
        write(section, end, vec![0; old_end.saturating_sub(end) as usize]);
    }
    for (part, end) in parts.0.into_iter().zip(space.tail.start) {
        part.inspect(|&part| root.layout.part_extents[part].end = end.into());
    }
    root.unit_gaps = db.state.store.replace(root.unit_gaps, &space.gaps);
    Ok(())
}

/// `numbers` is set if `.gdb_index` limits where units may go. It has the count of the file's compile units.
fn take_slot(
    chunks: &mut [Chunk],
    old: Option<UnitSlot>,
    parts: &UnitParts,
    space: &mut UnitSpace,
    numbers: Option<(&mut Spares, usize)>,
) -> Result<Option<UnitSlot>, FullLinkReason> {
    let mut sizes = PerUnitSection::default();
    for chunk in chunks.iter() {
        parts.position(chunk.part).inspect(|&section| {
            sizes[section] = sizes[section].saturating_add(chunk.size.try_into().unwrap_or(u32::MAX))
        });
    }
    if sizes == PerUnitSection::default() {
        return Ok(None);
    }
    let admits = |gap: &UnitSlot| {
        numbers.as_ref().is_none_or(|(spares, count)| spares.admit(gap, *count, gap.sizes() == sizes))
    };
    let room =
        space.take(sizes, old, admits).map_err(|section| FullLinkReason::ReserveUsedUp(name(section)))?;
    numbers.into_iter().for_each(|(spares, count)| spares.take(&room, count));
    let (start, mut end) = (room.start, room.start);
    for chunk in chunks {
        let Some(section) = parts.position(chunk.part) else { continue };
        chunk.offset = end[section].into();
        end[section] += chunk.size as u32;
        if chunk.size > 0 && !chunk.offset.is_multiple_of(chunk.alignment()) {
            return Err(FullLinkReason::SectionChanged(name(section)));
        }
    }
    Ok(Some(UnitSlot { start, end }))
}
