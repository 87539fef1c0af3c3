//! Finds the merged strings and constants that are new, and erases those that no file uses any more.
//!
//! The state has the address of each string in the output, and a count of its uses. A rewritten file uses the
//! existing copy where there is one, so strings never move. Its other strings are placed with its chunks.

use super::database::{Database, for_each_difference};
use super::draft::Draft;
use super::worklist::Worklist;
use crate::base::id::{FileId, ObjectIndex};
use crate::base::id_vec::IdVec;
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::incremental::state::strings::{self, StringRecord, StringUses};
use crate::stages::layout::reserve::Policy;
use crate::stages::merge::{LiveObject, StringCell, StringKind, Strings};
use foldhash::HashMap;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// Chooses an owner for each of the files' strings that the output does not hold yet.
pub fn claim(
    state: &State,
    files: &[LiveObject],
) -> relink_diagnostic::Result<(IdVec<ObjectIndex, Strings>, Interned<StringCell>)> {
    // Most of an edited object's strings were in its last version too, so few are expected to be new.
    let cells = Interner::new(Strings::expected_count(files) / 32);
    let finder = |keys: &[Key], addresses: &mut Vec<Option<u64>>| {
        // Each lookup misses the cache, and they are most of the work, so threads share those of one object.
        const KEYS_PER_TASK: usize = 256;
        addresses.resize(keys.len(), None);
        addresses.par_chunks_mut(KEYS_PER_TASK).zip(keys.par_chunks(KEYS_PER_TASK)).for_each(
            |(found, keys)| {
                let records = state.root.string_keys.find_all(&state.store, keys);
                found
                    .iter_mut()
                    .zip(records)
                    .for_each(|(slot, record)| *slot = record.map(|record| record.address));
            },
        );
    };
    let mut strings = Strings::claim_all(files, &cells, Some(&finder))?;
    let cells = cells.finish();
    Strings::settle_all(&mut strings, files, &cells.values);
    Ok((strings, cells))
}

/// Each use of an existing string that a file has gained or lost: its kind, its address, and 1 or -1.
fn changed_uses(db: &Database, file: FileId, strings: Option<&Strings>) -> Vec<(StringKind, u64, i32)> {
    let old = StringUses::decode(db.state.store.slice(db.state.file(file).string_uses));
    let new = strings.map(|strings| StringUses::new(strings, None));
    let (new, mut changes) = (new.unwrap_or_default(), Vec::new());
    for kind in old.kinds().chain(new.kinds()).collect::<BTreeSet<_>>() {
        for_each_difference(
            old.addresses(kind),
            new.addresses(kind),
            |&address| address,
            |&address, is_gained| {
                changes.push((kind, address, if is_gained { 1 } else { -1 }));
            },
        );
    }
    changes
}

/// Frees the room of the strings that have lost their last use.
pub fn erase<'a>(
    db: &mut Database,
    worklist: &Worklist,
    draft: &mut Draft,
    strings_of: impl Fn(FileId) -> Option<&'a Strings> + Sync,
) -> Result<(), FullLinkReason> {
    let files: Vec<FileId> = worklist.replaced().collect();
    let changes: Vec<_> = files.par_iter().map(|&file| changed_uses(db, file, strings_of(file))).collect();
    let mut totals = HashMap::default();
    for (kind, address, change) in changes.into_iter().flatten() {
        totals.entry((kind.part, address)).or_insert((kind, 0)).1 += change;
    }
    let mut records = Vec::new();
    for ((part, address), (kind, change)) in totals.into_iter().filter(|&(_, (_, change))| change != 0) {
        let root = &db.state.root;
        let offset = address - root.layout.address(part, 0);
        let in_file = root.layout.file_offset(part, offset);
        let in_file = in_file.ok_or_else(|| FullLinkReason::SectionChanged(db.section_name(part)))?;
        // Only the address is known here, but the table needs the key, so hash the string in the image.
        let string = kind.first(&draft.image[in_file as usize..]);
        let key = kind.key(string);
        let old = root.string_keys.find(&db.state.store, key).ok_or(FullLinkReason::Damaged)?;
        let uses = old.uses.strict_add_signed(change);
        if uses == 0 {
            if root.layout.part_extent(part).reserve.policy != Policy::Heap {
                return Err(FullLinkReason::SectionChanged(db.section_name(part)));
            }
            draft.free(db, part, offset..offset + string.len() as u64);
        }
        records.push((key, StringRecord { address, uses }));
    }
    db.state.defer(move |state| {
        for (key, record) in records {
            match record.uses {
                0 => state.root.string_keys.remove(&mut state.store, key),
                _ => state.root.string_keys.insert(&mut state.store, key, record),
            }
        }
    });
    Ok(())
}

/// Stores the new strings and each file's uses. `cells` holds the addresses of the new ones.
pub fn store(
    db: &mut Database,
    worklist: &Worklist,
    mut files: Vec<(FileId, Strings)>,
    cells: Interned<StringCell>,
) {
    files.extend(worklist.dropped().iter().map(|&file| (file, Default::default())));
    db.state.defer(move |state| {
        for (key, record) in strings::records(files.iter().map(|(_, strings)| strings), &cells) {
            state.root.string_keys.insert(&mut state.store, key, record);
        }
        let uses =
            files.par_iter().map(|(_, strings)| StringUses::new(strings, Some(&cells.values)).encode());
        for (&(file, _), uses) in files.iter().zip(uses.collect::<Vec<_>>()) {
            state.change_file(file, |file, store| file.string_uses = store.replace(file.string_uses, &uses));
        }
    });
}
