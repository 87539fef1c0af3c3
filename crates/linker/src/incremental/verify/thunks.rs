//! Finds every far call again, and compares the thunks that they need with those of the state and the output.

use super::Verifier;
use crate::incremental::state::State;
use crate::stages::emit::render::ObjectWriter;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{FileLayout, ObjectView, SectionAddresses};
use crate::stages::merge::StringCell;
use relink_diagnostic::{Error, Result};

/// The stored layout with all of the stored thunks, which rendering needs.
pub fn layout_with_thunks(state: &State) -> Layout {
    let mut layout = state.root.layout.clone();
    layout.shared_islands.thunks =
        state.root.thunks.entries(&state.store).map(|(_, thunk)| (thunk.id, thunk)).collect();
    layout
}

impl Verifier<'_> {
    pub(super) fn compare_thunks(
        &self,
        files: &[ObjectView],
        file_layouts: &[FileLayout],
        addresses_by_file: &[SectionAddresses],
        cells: &[StringCell],
    ) -> Result<()> {
        let (config, layout, kept) = (self.config, self.layout, &self.layout.shared_islands);
        let Some(stubs) = config.arch.abi().stubs.as_ref().filter(|_| !kept.islands.is_empty()) else {
            return Ok(());
        };
        let mut fresh = kept.clone();
        fresh.thunks.values_mut().for_each(|thunk| thunk.uses = 0);
        for ((&file, file_layout), section_addresses) in files.iter().zip(file_layouts).zip(addresses_by_file)
        {
            let writer = ObjectWriter { config, layout, cells, file, file_layout, section_addresses };
            let mut calls = writer.far_calls(|symbol_id| self.resolved_symbols[symbol_id]);
            calls.sort_unstable();
            ensure!(
                calls == self.state.far_calls(self.files[file.object.id]),
                "{}: its kept far calls differ",
                file.object.source
            );
            calls.into_iter().for_each(|call| _ = fresh.count(stubs, layout, &|_| None, call, 1));
        }
        ensure!(fresh.thunks == kept.thunks, "the counts of the thunks' calls differ");
        let slots = kept.islands.iter().map(|island| island.fresh as usize - island.freed.len());
        ensure!(slots.sum::<usize>() == kept.thunks.len(), "the islands' free slots differ");
        kept.render_all(config, layout)
            .iter()
            .try_for_each(|(offset, bytes)| self.expect("a thunk", Some(*offset), bytes))
    }
}
