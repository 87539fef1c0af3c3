//! Writes the chunks of the rewritten files to the [`Draft`].
//!
//! It takes the placed files, and copies and relocates each with the full link's [`ObjectWriter`], from the
//! input's own bytes. It gives [`Rendered`]. A relocation that fails ends the update, and the full link
//! reports it.

use super::database::{Database, FileRecords};
use super::draft::Draft;
use super::files::OpenFiles;
use super::place::{Placed, PlacedFile};
use super::worklist::Worklist;
use crate::base::id::{FileId, SymbolId};
use crate::base::timing::Timed;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::incremental::state::records::arrange_fixups;
use crate::stages::emit::relocate::Fixup;
use crate::stages::emit::render::{ObjectWriter, Rendering};
use crate::stages::emit::sink::Sink;
use crate::stages::reloc::plan::RelocError;
use crate::stages::synthetic::eh_frame_hdr::FdeEntry;
use foldhash::HashMap;
use rayon::prelude::*;

/// What the rewritten files add to `.eh_frame_hdr`, to `.symtab` and to the state.
#[derive(Default)]
pub struct Rendered {
    pub fde_entries: Vec<FdeEntry>,
    /// The global symbols for `.symtab`, each with the offset of its name in `.strtab`.
    pub globals: Vec<(SymbolId, u32)>,
    fixups: Vec<(FileId, Vec<Fixup>)>,
    records: FileRecords,
}

pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    draft: &mut Draft,
    placed: &Placed,
) -> Result<Rendered, FullLinkReason> {
    let mut all = Rendered { records: db.take_changed_records(), ..Rendered::default() };
    let (config, state) = (db.config, &*db.state);
    let (layout, cells) = (&state.root.layout, &placed.cells.values[..]);
    let mut records: HashMap<FileId, _> =
        all.records.iter_mut().map(|(&file, records)| (file, records)).collect();
    let files: Vec<_> =
        placed.files.iter().map(|(file, placed)| (&open_files[file], placed, records.remove(file))).collect();
    let rendered = files.into_par_iter().with_max_len(1).timed().map(
        |(opened, PlacedFile { strings, file_layout, section_addresses }, records)| {
            let mut runs = Vec::new();
            // Bytes that the image already holds need no write, and their buffer can be reused.
            let mut keep = |offset: u64, bytes: &mut Vec<u8>| {
                if !draft.image[offset as usize..].starts_with(bytes) || draft.patch.is_underlaid(offset) {
                    runs.push((offset, std::mem::take(bytes)));
                }
            };
            let mut sink = Sink::new(config, layout, false, &mut keep);
            let mut rendering = Rendering::default();
            let writer = ObjectWriter {
                config,
                layout,
                cells,
                file: opened.view(strings),
                file_layout,
                section_addresses,
            };
            writer.render(|symbol_id| state.symbol(symbol_id).resolved, &mut sink, &mut rendering);
            sink.flush();
            drop(sink);
            let fixups = records.map(|records| arrange_fixups(records, &opened.order, &rendering.fixups));
            (opened.object.id, runs, fixups, rendering)
        },
    );
    for (file, runs, fixups, mut rendering) in rendered.collect::<Vec<_>>() {
        if rendering.failures.iter().any(|failure| failure.error == RelocError::NoVeneer) {
            return Err(FullLinkReason::NoRoomForVeneer);
        }
        if !rendering.failures.is_empty() {
            return Err(FullLinkReason::Errors);
        }
        runs.into_iter().for_each(|(offset, bytes)| draft.patch.write(offset, bytes));
        all.fde_entries.append(&mut rendering.fde_entries);
        all.globals.append(&mut rendering.globals);
        all.fixups.extend(fixups.map(|fixups| (file, fixups)));
    }
    Ok(all)
}

/// Stores the new fixups and `SymbolRef` records. Only the next link needs them, so the write is deferred.
pub fn store(state: &mut State, worklist: &Worklist, Rendered { mut fixups, records, .. }: Rendered) {
    fixups.extend(worklist.dropped().iter().map(|&file| (file, Vec::new())));
    state.defer(move |state| {
        for (file, fixups) in fixups {
            state.change_file(file, |record, store| record.fixups = store.replace(record.fixups, &fixups));
        }
        for (file, records) in records {
            state.change_file(file, |record, store| {
                record.symbol_refs = store.replace(record.symbol_refs, &records)
            });
        }
    });
}
