//! The range thunks of the output, and each file's calls through them.

use super::State;
use super::keys::KeyTable;
use crate::base::id::FileId;
use crate::base::key::Key;
use crate::stages::layout::shared_islands::{FarCall, SharedIslands, ThunkId};

impl State {
    pub fn thunk_key(id: ThunkId) -> Key {
        Key::of(bytemuck::bytes_of(&id))
    }

    /// Sorted.
    pub fn far_calls(&self, file: FileId) -> &[FarCall] {
        self.root.far_calls.get(&file).map_or(&[], |&calls| self.store.slice(calls))
    }

    pub fn set_far_calls(&mut self, file: FileId, mut calls: Vec<FarCall>) {
        calls.sort_unstable();
        let stored = self.store.replace(self.root.far_calls.remove(&file).unwrap_or_default(), &calls);
        self.root.far_calls.extend((!calls.is_empty()).then_some((file, stored)));
    }

    pub(super) fn keep_thunks(&mut self, shared: &SharedIslands) {
        if shared.islands.is_empty() {
            return;
        }
        let thunks: Vec<_> =
            shared.thunks.values().map(|&thunk| (Self::thunk_key(thunk.id), thunk)).collect();
        self.root.thunks = KeyTable::new(&mut self.store, &thunks);
        let mut calls = shared.calls.clone();
        calls.sort_unstable();
        for calls in calls.chunk_by(|a, b| a.0 == b.0) {
            self.set_far_calls(calls[0].0, calls.iter().map(|&(_, call)| call).collect());
        }
    }
}
