//! Writes the chunks of the rewritten files.

use super::database::{Database, FileRecords};
use super::draft::Draft;
use super::files::OpenFiles;
use super::place::{Placed, PlacedFile};
use super::worklist::Worklist;
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
use crate::incremental::state::records::arrange_sites;
use crate::stages::emit::relocate::Site;
use crate::stages::emit::render::{Renderer, Rendering};
use crate::stages::emit::sink::Sink;
use crate::stages::reloc::plan::Refusal;
use crate::stages::synthetic::eh_frame_hdr::Row;
use foldhash::HashMap;
use rayon::prelude::*;

/// What the rewritten files add to the tables that all files share, and to the state.
#[derive(Default)]
pub struct Rendered {
    pub rows: Vec<Row>,
    /// Each with the offset of its name in `.strtab`.
    pub globals: Vec<(NameId, u32)>,
    sites: Vec<(FileId, Vec<Site>)>,
    records: FileRecords,
}

pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    draft: &mut Draft,
    placed: &Placed,
) -> Result<Rendered, Reason> {
    let mut all = Rendered { records: db.take_changed_records(), ..Rendered::default() };
    let (rules, state) = (db.rules, &*db.state);
    let (layout, cells) = (&state.root.layout, &placed.cells.values[..]);
    let mut records: HashMap<FileId, _> =
        all.records.iter_mut().map(|(&file, records)| (file, records)).collect();
    let files: Vec<_> =
        placed.files.iter().map(|(file, placed)| (&open_files[file], placed, records.remove(file))).collect();
    let rendered = files.into_par_iter().with_max_len(1).map(
        |(opened, PlacedFile { strings, share, placement }, records)| {
            let mut runs = Vec::new();
            // A run that the image already holds is dropped at once, and its buffer serves again.
            let mut keep = |offset: u64, bytes: &mut Vec<u8>| {
                if !draft.image[offset as usize..].starts_with(bytes) || draft.patch.is_underlaid(offset) {
                    runs.push((offset, std::mem::take(bytes)));
                }
            };
            let mut sink = Sink::new(rules, layout, false, &mut keep);
            let mut rendering = Rendering::default();
            let renderer =
                Renderer { rules, layout, cells, file: opened.contributor(strings), share, placement };
            renderer.render(|name| state.name(name).target, &mut sink, &mut rendering);
            sink.flush();
            drop(sink);
            let sites = records.map(|records| arrange_sites(records, &opened.order, &rendering.sites));
            (opened.object.id, runs, sites, rendering)
        },
    );
    for (file, runs, sites, mut rendering) in rendered.collect::<Vec<_>>() {
        if rendering.problems.iter().any(|problem| problem.refusal == Refusal::NoVeneer) {
            return Err(Reason::NoRoomForVeneer);
        }
        if !rendering.problems.is_empty() {
            return Err(Reason::Errors);
        }
        runs.into_iter().for_each(|(offset, bytes)| draft.patch.write(offset, bytes));
        all.rows.append(&mut rendering.frame_rows);
        all.globals.append(&mut rendering.globals);
        all.sites.extend(sites.map(|sites| (file, sites)));
    }
    Ok(all)
}

/// Has the new records replace the stored ones, once the build has gone on.
pub fn store(state: &mut State, worklist: &Worklist, Rendered { mut sites, records, .. }: Rendered) {
    sites.extend(worklist.dropped().iter().map(|&file| (file, Vec::new())));
    state.postpone(move |state| {
        for (file, sites) in sites {
            state.change_file(file, |record, store| record.sites = store.replace(record.sites, &sites));
        }
        for (file, records) in records {
            state.change_file(file, |record, store| {
                record.mentions = store.replace(record.mentions, &records)
            });
        }
    });
}
