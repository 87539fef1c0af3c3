//! Moves entries of the constructor arrays without rendering their files. Otherwise one new
//! constructor would have every later file with a constructor written again, debug info and all.

use super::Update;
use crate::base::id::{FileId, PartId};
use crate::incremental::state::records::PieceRecord;
use crate::model::synthetic_section::Table;
use relink_elf::{self as elf, LE, RELOCATION_SIZE};
use std::ops::Range;

/// A section that holds only pointers, and that nothing refers to.
pub(super) struct Shift {
    pub file: FileId,
    pub part: PartId,
    pub from: Range<u64>,
    pub to: u64,
}

impl Update<'_> {
    pub(super) fn shift_entries(&mut self, image: &[u8]) {
        let mut shifts = std::mem::take(&mut self.shifts);
        shifts.retain(|shift| !self.rendered.contains(&shift.file));
        shifts.sort_by_key(|shift| shift.file);
        shifts.chunk_by(|a, b| a.file == b.file).for_each(|shifts| self.shift_file(image, shifts));
    }

    fn shift_file(&mut self, image: &[u8], shifts: &[Shift]) {
        let (layout, store, stored) =
            (&self.state.root.layout, &self.state.store, self.state.file(shifts[0].file));
        let (mut pieces, mut sites) =
            (store.slice(stored.pieces).to_vec(), store.slice(stored.sites).to_vec());
        let in_file =
            |part, offset| layout.file_offset(part, offset).expect("arrays and relocations have bytes");
        // A position after the shifts, given where each part's section starts.
        let shifted = |position: u64, origin: &dyn Fn(PartId) -> u64| {
            let shift = shifts
                .iter()
                .find(|shift| shift.from.contains(&position.wrapping_sub(origin(shift.part))))?;
            Some(position - shift.from.start + shift.to)
        };

        for Shift { part, from, to, .. } in shifts {
            let bytes = &image[in_file(*part, from.start) as usize..in_file(*part, from.end) as usize];
            self.patch.write(in_file(*part, *to), bytes.to_vec());
        }
        let is_relocations =
            |piece: &&PieceRecord| [Table::Relative.part(), Table::Symbolic.part()].contains(&piece.part);
        for piece in pieces.iter().filter(is_relocations) {
            let start = in_file(piece.part, piece.offset.into());
            let relocations: &[elf::Relocation] =
                elf::records(&image[start as usize..][..piece.size as usize]);
            for (relocation, index) in relocations.iter().zip(0..) {
                if let Some(address) = shifted(relocation.r_offset.get(LE), &|part| layout.address(part, 0)) {
                    self.patch.write_field(start + index * RELOCATION_SIZE, &address.to_le_bytes());
                }
            }
        }
        for site in &mut sites {
            *site = shifted(site.offset(), &|part| in_file(part, 0))
                .map_or(*site, |offset| site.moved_to(offset));
        }
        for piece in &mut pieces {
            let shift = shifts.iter().find(|shift| shift.part == piece.part && shift.from == piece.range());
            piece.offset = shift.map_or(piece.offset, |shift| shift.to as u32);
        }
        self.state.change_file(shifts[0].file, |record, store| {
            (record.pieces, record.sites) =
                (store.replace(record.pieces, &pieces), store.replace(record.sites, &sites));
        });
    }
}
