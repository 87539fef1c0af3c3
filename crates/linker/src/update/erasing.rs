//! Erases the loaded strings and constants that no file uses any more.

use super::Update;
use crate::state::literals::{Literal, literals, owned_addresses};
use crate::strings::StringCell;
use foldhash::HashSet;
use rayon::prelude::*;

impl Update<'_> {
    /// `cells` holds the addresses of the strings that are new.
    pub(super) fn erase_literals(&mut self, cells: &[StringCell]) {
        let used =
            self.rendered.par_iter().map(|&file| (file, literals(self.opened[&file].contributor(), cells)));
        let mut files: Vec<_> = used.collect();
        files.extend(self.dropped.difference(&self.rendered).map(|&file| (file, Vec::new())));
        let (store, root) = (&self.state.store, &self.state.root);
        let mut changes: Vec<(Literal, i32)> = Vec::new();
        for (file, new) in &files {
            let old = store.slice(self.state.file(*file).literals);
            if old == new {
                continue;
            }
            for (these, others, change) in [(old, &new[..], -1), (new, old, 1)] {
                let only_here = these.iter().filter(|literal| others.binary_search(literal).is_err());
                changes.extend(only_here.map(|&literal| (literal, change)));
            }
        }
        changes.sort_unstable();

        let rendered = self.rendered.iter().map(|file| self.opened[file].contributor());
        let added: HashSet<u32> = rendered.flat_map(|file| owned_addresses(file, cells)).collect();
        let mut counts = Vec::new();
        for changes in changes.chunk_by(|a, b| a.0 == b.0) {
            let Literal { address, length } = changes[0].0;
            let stored = root.literal_users.get(store, address);
            let before = if added.contains(&address) { 0 } else { stored };
            let users = before.strict_add_signed(changes.iter().map(|&(_, change)| change).sum());
            counts.extend((users != stored).then_some((address, users)));
            if let Some(offset) = root.layout.offset_of(address.into()).filter(|_| users == 0) {
                self.patch.write(offset, vec![0; length as usize]);
            }
        }
        self.state.postpone(move |state| {
            for (address, users) in counts {
                state.root.literal_users.set(&mut state.store, address, users);
            }
            for (file, literals) in files {
                state
                    .change_file(file, |file, store| file.literals = store.replace(file.literals, &literals));
            }
        });
    }
}
