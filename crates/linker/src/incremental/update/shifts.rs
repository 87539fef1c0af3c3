//! Moves entries of `.init_array` and `.fini_array` without rewriting their files. Otherwise one new
//! constructor would have every later file with a constructor rewritten, debug info and all.
//!
//! It takes the [`Shift`]s from [`super::arrays`], copies their bytes, and moves their dynamic relocations
//! and fixups with them. That is enough, because such a section holds only absolute pointers and nothing
//! refers to it.

use super::database::Database;
use super::draft::Draft;
use super::worklist::Worklist;
use crate::base::id::{FileId, PartId};
use crate::incremental::state::records::ChunkRecord;
use crate::model::synthetic_section::SyntheticSection;
use relink_elf::{self as elf, LE};
use std::ops::Range;

/// The move of one input section within its part.
pub struct Shift {
    pub file: FileId,
    pub part: PartId,
    pub from: Range<u64>,
    pub to: u64,
}

pub fn run(db: &mut Database, worklist: &Worklist, draft: &mut Draft, mut shifts: Vec<Shift>) {
    shifts.retain(|shift| !worklist.rewritten().contains(&shift.file));
    shifts.sort_by_key(|shift| shift.file);
    shifts.chunk_by(|a, b| a.file == b.file).for_each(|shifts| shift_file(db, draft, shifts));
}

fn shift_file(db: &mut Database, draft: &mut Draft, shifts: &[Shift]) {
    let encoding = db.config.arch.encoding();
    let image = draft.image;
    let (layout, store, stored) = (&db.state.root.layout, &db.state.store, db.state.file(shifts[0].file));
    let (mut chunks, mut fixups) = (store.slice(stored.chunks).to_vec(), store.slice(stored.fixups).to_vec());
    let in_file = |part, offset| layout.file_offset(part, offset).expect("arrays and relocations have bytes");
    // Where a position moves to, if a shift covers it. `origin` gives the start of a part's section, as an
    // address or as a file offset.
    let shifted = |position: u64, origin: &dyn Fn(PartId) -> u64| {
        let shift =
            shifts.iter().find(|shift| shift.from.contains(&position.wrapping_sub(origin(shift.part))))?;
        Some(position - shift.from.start + shift.to)
    };

    for Shift { part, from, to, .. } in shifts {
        let bytes = &image[in_file(*part, from.start) as usize..in_file(*part, from.end) as usize];
        draft.patch.write(in_file(*part, *to), bytes.to_vec());
    }
    let is_relocations = |chunk: &&ChunkRecord| {
        [SyntheticSection::RelaDynRelative.part(), SyntheticSection::RelaDynSymbol.part()]
            .contains(&chunk.part)
    };
    for chunk in chunks.iter().filter(is_relocations) {
        let start = in_file(chunk.part, chunk.offset.into());
        let relocations = encoding.decode::<elf::Relocation>(&image[start as usize..][..chunk.size as usize]);
        for (relocation, index) in relocations.iter().zip(0..) {
            if let Some(address) = shifted(relocation.r_offset.get(LE), &|part| layout.address(part, 0)) {
                draft.patch.write_field(
                    start + index * encoding.relocation_size(),
                    &address.to_le_bytes()[..encoding.address_size() as usize],
                );
            }
        }
    }
    for fixup in &mut fixups {
        *fixup =
            shifted(fixup.offset(), &|part| in_file(part, 0)).map_or(*fixup, |offset| fixup.moved_to(offset));
    }
    for chunk in &mut chunks {
        let shift = shifts.iter().find(|shift| shift.part == chunk.part && shift.from == chunk.range());
        chunk.offset = shift.map_or(chunk.offset, |shift| shift.to as u32);
    }
    db.state.change_file(shifts[0].file, |record, store| {
        (record.chunks, record.fixups) =
            (store.replace(record.chunks, &chunks), store.replace(record.fixups, &fixups));
    });
}
