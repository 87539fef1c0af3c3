//! What an update still has to do.

use crate::base::id::{FileId, SymbolId};
use foldhash::HashSet;
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub enum Task {
    /// Choose the symbol's winner and its group's owner again.
    Resolve(SymbolId),
    /// Write all chunks of a loaded file again.
    Rewrite(FileId),
    /// Remove the chunks of a file that is no longer loaded.
    Drop(FileId),
    /// Make a shared library's summary again.
    Summarize(FileId),
    /// Run the checks on a file, although its chunks may stay.
    Check(FileId),
}

/// A task that is added twice is done once. Of `Rewrite` and `Drop` for one file, the later holds.
#[derive(Default)]
pub struct Worklist {
    symbols: HashSet<SymbolId>,
    rewritten: BTreeSet<FileId>,
    dropped: BTreeSet<FileId>,
    summarized: BTreeSet<FileId>,
    checked: BTreeSet<FileId>,
}

impl Worklist {
    pub fn add(&mut self, task: Task) {
        match task {
            Task::Resolve(symbol_id) => self.symbols.insert(symbol_id),
            Task::Rewrite(file) => {
                self.dropped.remove(&file);
                self.rewritten.insert(file)
            }
            Task::Drop(file) => {
                self.rewritten.remove(&file);
                self.dropped.insert(file)
            }
            Task::Summarize(file) => self.summarized.insert(file),
            Task::Check(file) => self.checked.insert(file),
        };
    }

    /// The symbols to resolve, sorted by id.
    pub fn symbols(&self) -> Vec<SymbolId> {
        let mut symbols: Vec<_> = self.symbols.iter().copied().collect();
        symbols.sort_unstable();
        symbols
    }

    pub fn rewritten(&self) -> &BTreeSet<FileId> {
        &self.rewritten
    }

    pub fn dropped(&self) -> &BTreeSet<FileId> {
        &self.dropped
    }

    /// The files whose old chunks go: those that are rewritten or dropped.
    pub fn replaced(&self) -> impl Iterator<Item = FileId> {
        self.rewritten.union(&self.dropped).copied()
    }

    pub fn is_replaced(&self, file: FileId) -> bool {
        self.rewritten.contains(&file) || self.dropped.contains(&file)
    }

    pub fn summarized(&self) -> &BTreeSet<FileId> {
        &self.summarized
    }

    pub fn checked(&self) -> &BTreeSet<FileId> {
        &self.checked
    }
}

impl Extend<Task> for Worklist {
    fn extend<Tasks: IntoIterator<Item = Task>>(&mut self, tasks: Tasks) {
        tasks.into_iter().for_each(|task| self.add(task));
    }
}
