//! Erases the merged strings and constants that no file uses any more.

use super::Update;
use super::loading::for_each_difference;
use crate::base::id::FileId;
use crate::base::intern::Interned;
use crate::incremental::reason::Reason;
use crate::incremental::state::strings::{self, StringRecord, StringUses};
use crate::stages::layout::reserve::Policy;
use crate::stages::merge::{StringCell, StringKind};
use foldhash::HashMap;
use rayon::prelude::*;
use std::collections::BTreeSet;

impl Update<'_> {
    /// Each use of an existing string that a file has gained or lost.
    fn changed_uses(&self, file: FileId) -> Vec<(StringKind, u32, i32)> {
        let old = StringUses::decode(self.state.store.slice(self.state.file(file).string_uses));
        let new = self.rendered.get(&file).map(|file| StringUses::new(&self.opened[file].strings, None));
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
    pub(super) fn erase_strings(&mut self, image: &[u8]) -> Result<(), Reason> {
        let files: Vec<FileId> = self.rendered.union(&self.dropped).copied().collect();
        let changes: Vec<_> = files.par_iter().map(|&file| self.changed_uses(file)).collect();
        let mut totals = HashMap::default();
        for (kind, address, change) in changes.into_iter().flatten() {
            totals.entry((kind.part, address)).or_insert((kind, 0)).1 += change;
        }
        let mut records = Vec::new();
        for ((part, address), (kind, change)) in totals.into_iter().filter(|&(_, (_, change))| change != 0) {
            let root = &self.state.root;
            let offset = u64::from(address) - root.layout.address(part, 0);
            let in_file = root.layout.file_offset(part, offset);
            let in_file = in_file.ok_or_else(|| Reason::SectionChanged(self.section_name(part)))?;
            // The table is searched by key, which the string's own bytes give.
            let string = kind.first(&image[in_file as usize..]);
            let key = kind.key(string);
            let old = root.string_keys.find(&self.state.store, key).ok_or(Reason::Damaged)?;
            let uses = old.uses.strict_add_signed(change);
            if uses == 0 {
                if root.layout.place(part).room.policy != Policy::Heap {
                    return Err(Reason::SectionChanged(self.section_name(part)));
                }
                self.free(part, offset..offset + string.len() as u64);
            }
            records.push((key, StringRecord { address, uses }));
        }
        self.state.postpone(move |state| {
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
    pub(super) fn keep_strings(&mut self, cells: Interned<StringCell>) {
        let opened = self.opened.iter_mut().filter(|(file, _)| self.rendered.contains(file));
        let mut files: Vec<_> =
            opened.map(|(&file, opened)| (file, std::mem::take(&mut opened.strings))).collect();
        files.extend(self.dropped.iter().map(|&file| (file, Default::default())));
        self.state.postpone(move |state| {
            for (key, record) in strings::records(files.iter().map(|(_, strings)| strings), &cells) {
                state.root.string_keys.insert(&mut state.store, key, record);
            }
            let uses =
                files.par_iter().map(|(_, strings)| StringUses::new(strings, Some(&cells.values)).encode());
            for (&(file, _), uses) in files.iter().zip(uses.collect::<Vec<_>>()) {
                state.change_file(file, |file, store| {
                    file.string_uses = store.replace(file.string_uses, &uses)
                });
            }
        });
    }
}
