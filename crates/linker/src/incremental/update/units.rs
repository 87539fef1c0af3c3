//! Moves a file's debug units to a slot that fits them, and fills the gaps between slots.

use super::Update;
use crate::base::id::FileId;
use crate::incremental::reason::Reason;
use crate::incremental::state::units::{UnitParts, UnitSlot, UnitSpace};
use crate::stages::layout::fillers::{self, PerUnitSection};
use crate::stages::layout::reserve::UNIT_SECTIONS;
use relink_elf as elf;
use std::collections::BTreeSet;

fn name(section: usize) -> String {
    UNIT_SECTIONS[section].escape_ascii().to_string()
}

impl Update<'_> {
    /// `files` have gained, lost or resized a piece in one of the unit sections.
    pub(super) fn place_units(&mut self, files: &BTreeSet<FileId>, image: &[u8]) -> Result<(), Reason> {
        if files.is_empty() {
            return Ok(());
        }
        let (layout, store) = (&self.state.root.layout, &self.state.store);
        let (parts, old_gaps) = (UnitParts::new(layout), store.slice(self.state.root.unit_gaps).to_vec());
        let mut space = UnitSpace::new(layout, &parts, &old_gaps);
        let old_end = space.tail.start;
        let old_slot = |&file: &FileId| store.slice(self.state.file(file).unit_slot).first().copied();
        let old_slots: Vec<_> = files.iter().map(old_slot).collect();
        old_slots.iter().flatten().for_each(|&slot| space.free(slot));
        for (&file, old) in files.iter().zip(old_slots) {
            let slot = if self.rendered.contains(&file) {
                self.take_slot(file, old, &parts, &mut space)?
            } else {
                None
            };
            self.state.change_file(file, |file, store| {
                file.unit_slot = store.replace(file.unit_slot, slot.as_slice())
            });
        }

        let root = &mut self.state.root;
        let [.., lists, _] = parts.0.map(|part| root.layout.file_offset(part?, 0));
        let has_offsets = lists.is_some_and(|start| elf::read_word(image, start as usize + 8) != Some(0));
        let mut write = |section: usize, offset: u32, bytes: Vec<u8>| {
            let in_file = parts.0[section].and_then(|part| root.layout.file_offset(part, offset.into()));
            in_file.filter(|_| !bytes.is_empty()).inspect(|&offset| self.patch.write(offset, bytes));
        };
        for gap in space.gaps.iter().filter(|gap| old_gaps.binary_search(gap).is_err()) {
            if !fillers::can_fill_unit(gap.sizes()) || fillers::abbreviations(&root.layout).is_none() {
                return Err(Reason::SectionChanged(name(0)));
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
            part.inspect(|part| root.layout.places[part.index()].end = end.into());
        }
        root.unit_gaps = self.state.store.replace(root.unit_gaps, &space.gaps);
        Ok(())
    }

    fn take_slot(
        &mut self,
        file: FileId,
        old: Option<UnitSlot>,
        parts: &UnitParts,
        space: &mut UnitSpace,
    ) -> Result<Option<UnitSlot>, Reason> {
        let pieces = &mut self.opened.get_mut(&file).expect("a rendered file is open").share.pieces;
        let mut sizes = PerUnitSection::default();
        for piece in pieces.iter() {
            parts
                .position(piece.part)
                .inspect(|&section| sizes[section] = sizes[section].saturating_add(piece.size as u32));
        }
        if sizes == PerUnitSection::default() {
            return Ok(None);
        }
        let start = space.take(sizes, old).map_err(|section| Reason::ReserveUsedUp(name(section)))?;
        let mut end = start;
        for piece in pieces {
            let Some(section) = parts.position(piece.part) else { continue };
            piece.offset = end[section].into();
            end[section] += piece.size as u32;
            if piece.size > 0 && !piece.offset.is_multiple_of(piece.alignment()) {
                return Err(Reason::SectionChanged(name(section)));
            }
        }
        Ok(Some(UnitSlot { start, end }))
    }
}
