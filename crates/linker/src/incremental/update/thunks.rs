//! Gives the far calls of an update their thunks, and erases the thunks that no call uses any more.
//!
//! It takes the placed files, before they are rendered, and later each fixup of a branch. The state has each file's
//! far calls, and each thunk with its count of calls. See [`crate::stages::layout::shared_islands`].

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::place::Placed;
use super::worklist::Worklist;
use crate::base::id::FileId;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::stages::emit::render::ObjectWriter;
use crate::stages::layout::shared_islands::{FarCall, SharedIslands};
use rayon::prelude::*;
use relink_elf::arch::expr::Field;
use std::collections::BTreeMap;

pub struct Thunks {
    shared: SharedIslands,
    /// The changes to files' far calls, by place. `None` is a call that is no longer far.
    changed: BTreeMap<FileId, BTreeMap<u64, Option<FarCall>>>,
}

impl Thunks {
    /// Also gives the layout the thunks that the rewritten files need.
    pub fn new(
        db: &mut Database,
        open_files: &OpenFiles,
        worklist: &Worklist,
        placed: &Placed,
    ) -> Result<Self, FullLinkReason> {
        let mut thunks =
            Self { shared: db.state.root.layout.shared_islands.clone(), changed: BTreeMap::new() };
        if thunks.shared.islands.is_empty() {
            return Ok(thunks);
        }
        let (config, state) = (db.config, &*db.state);
        for file in worklist.replaced() {
            state.far_calls(file).iter().try_for_each(|&call| thunks.count(db, file, call, -1))?;
        }
        let found = placed.files.par_iter().map(|(file, placed_file)| {
            let writer = ObjectWriter {
                config,
                layout: &state.root.layout,
                cells: &placed.cells.values,
                file: open_files[file].view(&placed_file.strings),
                file_layout: &placed_file.file_layout,
                section_addresses: &placed_file.section_addresses,
            };
            (*file, writer.far_calls(|symbol_id| state.symbol(symbol_id).resolved))
        });
        for (file, calls) in found.collect::<Vec<_>>() {
            calls.into_iter().try_for_each(|call| thunks.count(db, file, call, 1))?;
        }
        db.state.root.layout.shared_islands = thunks.shared.clone();
        Ok(thunks)
    }

    fn count(
        &mut self,
        db: &Database,
        file: FileId,
        call: FarCall,
        change: i32,
    ) -> Result<(), FullLinkReason> {
        let (state, stubs) = (&*db.state, db.config.arch.abi().stubs.as_ref());
        let earlier = |id| state.root.thunks.find(&state.store, State::thunk_key(id));
        self.changed.entry(file).or_default().insert(call.place, (change > 0).then_some(call));
        stubs
            .and_then(|stubs| self.shared.count(stubs, &state.root.layout, &earlier, call, change))
            .ok_or(FullLinkReason::NoRoomForThunk)
    }

    /// What to store in a field at `place` whose value changes from `old` to `new`. That is `new`, unless the field
    /// is a branch that now needs a thunk.
    #[inline]
    pub fn redirect(
        &mut self,
        db: &Database,
        file: FileId,
        field: Field,
        place: u64,
        [old, new]: [u64; 2],
    ) -> Result<u64, FullLinkReason> {
        let arch = db.config.arch;
        let Some(stubs) = arch.abi().stubs.as_ref().filter(|_| !self.shared.islands.is_empty()) else {
            return Ok(new);
        };
        if let Some(call) = FarCall::of(arch, field, place, old) {
            self.count(db, file, call, -1)?;
        }
        let Some(call) = FarCall::of(arch, field, place, new) else { return Ok(new) };
        self.count(db, file, call, 1)?;
        let thunk = self.shared.thunk_for(stubs, call).ok_or(FullLinkReason::NoRoomForThunk)?;
        Ok(thunk.wrapping_sub(place).wrapping_sub(stubs.pc_bias))
    }

    /// Writes the thunks, and stores them.
    pub fn finish(self, db: &mut Database, draft: &mut Draft) -> Result<(), FullLinkReason> {
        let Self { mut shared, changed } = self;
        if shared.is_overfull() {
            return Err(FullLinkReason::NoRoomForThunk);
        }
        for thunk in shared.thunks.values() {
            let code =
                shared.render(db.config, &db.state.root.layout, thunk).ok_or(FullLinkReason::Errors)?;
            draft.patch.write_field(shared.file_offset(thunk), &code);
        }
        shared.free_unused();
        let thunks = std::mem::take(&mut shared.thunks);
        db.state.root.layout.shared_islands = shared;
        db.state.defer(move |state| {
            for thunk in thunks.into_values() {
                match (thunk.uses, State::thunk_key(thunk.id)) {
                    (0, key) => state.root.thunks.remove(&mut state.store, key),
                    (_, key) => state.root.thunks.insert(&mut state.store, key, thunk),
                }
            }
            for (file, changed) in changed {
                let kept = state.far_calls(file).iter().filter(|call| !changed.contains_key(&call.place));
                let calls = kept.chain(changed.values().flatten()).copied().collect();
                state.set_far_calls(file, calls);
            }
        });
        Ok(())
    }
}
