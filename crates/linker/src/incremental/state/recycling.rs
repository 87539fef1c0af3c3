//! Reuses the ids of symbols and files that are gone, so that the state does not grow with each new name.

use super::State;
use super::records::{FileRecord, SymbolRecord};
use super::store::List;
use crate::base::id::{FileId, Id, SymbolId};
use crate::base::key::Key;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct FreeIds {
    symbols: List<SymbolId>,
    files: List<FileId>,
    /// How many symbols have been made since the unused ones were last collected.
    new_symbols: u32,
}

impl State {
    pub fn new_symbol(&mut self) -> SymbolId {
        let Self { store, root, .. } = self;
        root.free_ids.new_symbols += 1;
        let free = store.pop(&mut root.free_ids.symbols);
        free.unwrap_or_else(|| SymbolId(store.push(&mut root.symbols, &SymbolRecord::unresolved())))
    }

    pub fn new_file(&mut self) -> FileId {
        let Self { store, root, .. } = self;
        let free = store.pop(&mut root.free_ids.files);
        free.unwrap_or_else(|| FileId(store.push(&mut root.files, &FileRecord::default())))
    }

    /// Call it when an update is over, with the files that have left the link.
    pub fn recycle(&mut self, removed: &[FileId]) {
        for &file in removed {
            self.change_file(file, |record, store| std::mem::take(record).free_arrays(store));
            self.store.push(&mut self.root.free_ids.files, &file);
        }
        // Collecting reads every symbol, so it waits until a good share of them are new.
        if self.root.free_ids.new_symbols > self.root.symbols.length / 8 + 256 {
            self.collect_symbols();
        }
    }

    fn collect_symbols(&mut self) {
        let is_unused = |record: &SymbolRecord| record.users.len() == 0 && record.winner == FileId::NONE;
        let entries = self.root.symbol_keys.entries(&self.store);
        let unused = entries.filter(|&(_, id)| is_unused(self.symbol(SymbolId(id))));
        for key in unused.map(|(key, _)| key).collect::<Vec<Key>>() {
            self.root.symbol_keys.remove(&mut self.store, key);
        }
        let Self { store, root, .. } = self;
        (root.free_ids.symbols.length, root.free_ids.new_symbols) = (0, 0);
        for index in (SymbolId::ROOT.index() + 1..root.symbols.length as usize).rev() {
            if is_unused(store.get(root.symbols.span, index)) {
                store.set(root.symbols.span, index, &SymbolRecord::unresolved());
                store.push(&mut root.free_ids.symbols, &SymbolId::new(index));
            }
        }
    }
}
