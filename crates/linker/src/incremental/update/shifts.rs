//! Moves entries of arrays without rewriting their files. Otherwise one new constructor or test would have every
//! later file with such an entry rewritten, debug info and all.
//!
//! It takes the [`Shift`]s from [`super::arrays`], copies their bytes, corrects the words that count from their
//! own address, and moves their dynamic relocations and fixups with them. That is enough, because nothing refers
//! to an entry that is [movable](crate::incremental::state::arrays::EntryFlags::MOVABLE).

use super::database::Database;
use super::draft::Draft;
use super::worklist::Worklist;
use crate::base::id::{FileId, PartId};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::incremental::state::arrays::{Entry, EntryFlags};
use crate::incremental::state::records::ChunkRecord;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use relink_elf::{self as elf, LE};
use std::ops::Range;

/// The move of one input section within its part.
pub struct Shift {
    pub part: PartId,
    /// With its old offset.
    pub entry: Entry,
    pub to: u64,
}

pub fn run(
    db: &mut Database,
    worklist: &Worklist,
    draft: &mut Draft,
    mut shifts: Vec<Shift>,
) -> Result<(), FullLinkReason> {
    shifts.retain(|shift| !worklist.rewritten().contains(&shift.entry.record.file));
    shifts.sort_by_key(|shift| (shift.entry.record.file, shift.part, shift.entry.record.offset));
    for shifts in shifts.chunk_by(is_same_file) {
        shifts.iter().try_for_each(|shift| copy(&db.state.root.layout, draft, shift))?;
        move_dynamic_relocations(db, draft, shifts);
        move_fixups(db.state, shifts);
    }
    db.state.defer(move |state| shifts.chunk_by(is_same_file).for_each(|shifts| move_chunks(state, shifts)));
    Ok(())
}

fn is_same_file(one: &Shift, other: &Shift) -> bool {
    one.entry.record.file == other.entry.record.file
}

fn copy(layout: &Layout, draft: &mut Draft, Shift { part, entry, to }: &Shift) -> Result<(), FullLinkReason> {
    let (Some(section), from) = (layout.file_offset(*part, 0), entry.range()) else { return Ok(()) };
    let mut bytes = draft.image[(section + from.start) as usize..(section + from.end) as usize].to_vec();
    let words = bytes.as_chunks_mut().0;
    for index in entry.relative_words() {
        let distance = i64::from(i32::from_le_bytes(words[index])) + from.start as i64 - *to as i64;
        words[index] = i32::try_from(distance).map_err(|_| FullLinkReason::Errors)?.to_le_bytes();
    }
    draft.patch.write(section + to, bytes);
    Ok(())
}

/// One file's shifts, as ranges of addresses or of file offsets, each with its new start. Sorted.
struct Moves(Vec<(Range<u64>, u64)>);

impl Moves {
    /// `origin` gives the start of a part's section.
    fn new(shifts: &[Shift], origin: impl Fn(PartId) -> Option<u64>) -> Self {
        let mut moves = Vec::from_iter(shifts.iter().filter_map(|Shift { part, entry, to }| {
            let (origin, from) = (origin(*part)?, entry.range());
            Some((origin + from.start..origin + from.end, origin + to))
        }));
        moves.sort_unstable_by_key(|(from, _)| from.start);
        Self(moves)
    }

    fn apply(&self, position: u64) -> Option<u64> {
        let (from, to) = self.0.get(self.0.partition_point(|(from, _)| from.end <= position))?;
        from.contains(&position).then(|| position - from.start + to)
    }
}

/// The indexes of a file's chunk records in one part.
fn chunks_in(state: &State, file: FileId, part: PartId) -> Range<usize> {
    let chunks = state.file(file).chunks;
    state.store.partition_point(chunks, |chunk| chunk.part < part)
        ..state.store.partition_point(chunks, |chunk| chunk.part <= part)
}

fn move_dynamic_relocations(db: &Database, draft: &mut Draft, shifts: &[Shift]) {
    let (state, file, encoding) = (&*db.state, shifts[0].entry.record.file, db.config.arch.encoding());
    let layout = &state.root.layout;
    let is_loaded =
        |part| layout.section_of(part).is_some_and(|section| section.attributes.has(elf::SHF_ALLOC));
    let moves = Moves::new(shifts, |part| is_loaded(part).then(|| layout.address(part, 0)));
    let tables = [SyntheticSection::RelaDynRelative, SyntheticSection::RelaDynSymbol].into_iter();
    let chunks = tables
        .flat_map(|table| state.store.range(state.file(file).chunks, chunks_in(state, file, table.part())));
    let offsets = chunks.flat_map(|chunk| {
        let in_part = chunk.range().step_by(encoding.relocation_size() as usize);
        in_part.filter_map(|offset| layout.file_offset(chunk.part, offset))
    });
    let image = draft.image;
    let moved = offsets.filter_map(|offset| {
        let bytes = &image[offset as usize..][..encoding.relocation_size() as usize];
        Some((offset, moves.apply(encoding.decode::<elf::Relocation>(bytes)[0].r_offset.get(LE))?))
    });
    // Those of the constructors come first, so the search ends early.
    for (offset, address) in moved.take(shifts.iter().map(|shift| shift.entry.record.pointers as usize).sum())
    {
        draft.patch.write_field(offset, &address.to_le_bytes()[..encoding.address_size() as usize]);
    }
}

fn move_fixups(state: &mut State, shifts: &[Shift]) {
    if !shifts.iter().any(|shift| shift.entry.record.flags.contains(EntryFlags::NAMES_GLOBALS)) {
        return;
    }
    let moves = Moves::new(shifts, |part| state.root.layout.file_offset(part, 0));
    let span = state.file(shifts[0].entry.record.file).fixups;
    let fixups = state.store.slice(span).iter().enumerate();
    let moved =
        fixups.filter_map(|(index, fixup)| Some((index, fixup.moved_to(moves.apply(fixup.offset())?))));
    Vec::from_iter(moved).into_iter().for_each(|(index, fixup)| state.store.set(span, index, &fixup));
}

fn move_chunks(state: &mut State, shifts: &[Shift]) {
    let file = shifts[0].entry.record.file;
    for in_part in shifts.chunk_by(|a, b| a.part == b.part) {
        let (span, moves) = (state.file(file).chunks, Moves::new(in_part, |_| Some(0)));
        for index in chunks_in(state, file, in_part[0].part) {
            let chunk = *state.store.get(span, index);
            if let Some(offset) = moves.apply(chunk.offset).filter(|_| chunk.size > 0) {
                state.store.set(span, index, &ChunkRecord { offset, ..chunk });
            }
        }
    }
}
