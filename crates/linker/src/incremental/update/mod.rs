//! The update: the stages of a full link, over only the files that an edit reaches.
//!
//! It has two halves. [`follow`] finds what the edit reaches: its steps change symbols in the [`Database`],
//! and add to the [`Worklist`]. [`rewrite`] takes the finished worklist, gives the rewritten files' symbols
//! their addresses, and gathers the bytes to change in a [`Draft`]. Neither the output nor the state on disk
//! changes until both have succeeded, so any step can give up with a [`FullLinkReason`].

mod arrays;
pub mod changes;
mod checks;
mod database;
mod definitions;
pub mod draft;
mod dynamic;
mod eh_frame_hdr;
mod entries;
mod files;
mod fixups;
mod gc;
pub mod gdb_index;
mod invalidate;
pub mod map;
mod members;
mod needs;
mod patch;
mod place;
mod reachability;
mod render;
mod renumber;
mod replay;
mod resolve;
pub mod scripts;
mod shifts;
mod spare_numbers;
pub mod strings;
mod symtab;
mod thunks;
mod units;
mod unwinding;
mod worklist;

use super::reason::FullLinkReason;
use super::state::State;
use crate::Work;
use crate::base::id::FileId;
use crate::base::threads::Threads;
use crate::base::timing;
use crate::config::LinkConfig;
use crate::incremental::Folder;
use crate::incremental::Published;
use crate::incremental::state::Root;
use crate::incremental::state::config_hash;
use crate::input::{InputFile, Source};
use crate::options::warnings::Warnings;
use crate::stages::synthetic::notes;
use arrays::ArrayOffsets;
use changes::Changes;
use database::Database;
use definitions::Comparison;
use draft::Draft;
use files::OpenFiles;
use foldhash::HashSet;
use patch::Patch;
use shifts::Shift;
use std::io;
use worklist::Worklist;

/// An update whose output is in place.
pub struct Updated {
    /// `None` if nothing had changed.
    pub work: Option<Work>,
    pub published: Published,
    patch: Patch,
    comparison: Comparison,
    removed: Vec<FileId>,
}

impl Updated {
    /// Does what only later links and `relink explain` need of the state, and completes `work`.
    pub fn conclude(&self, state: &mut State, work: &mut Work) {
        work.edited = self.comparison.run(state);
        state.apply_deferred();
        state.recycle(&self.removed);
    }

    /// Applies the output's patch to the state's copies of the program too.
    pub fn patch_images(&self, config: &LinkConfig, folder: &Folder, root: &mut Root) -> io::Result<()> {
        root.images.bring_up_to_date(folder, &self.published, |old, file| {
            self.patch.apply(config, &root.layout, &mut root.digest, old, file)
        })
    }
}

/// Brings the output up to date, and `state` in memory. The caller then runs [`Updated::conclude`] and
/// [`Updated::patch_images`], and saves the state.
pub fn update(
    config: &LinkConfig,
    inputs: &[&'static InputFile],
    folder: &Folder,
    state: &mut State,
    clock: i64,
    threads: &mut Threads,
    diagnostics: &mut Warnings,
) -> Result<Updated, FullLinkReason> {
    let output = config.options.output_path();
    if state.root.config_hash != config_hash(config) {
        return Err(FullLinkReason::OptionsChanged);
    }
    state.check_image(folder)?;
    let next_output = state.root.images.next_output(folder, output)?;
    let mut changes = changes::find(config, state, inputs, clock, threads)?;
    changes.relisted = changes::compare_lists(state, config);
    timing::mark("find changes");
    let salt = notes::salt(&config.settings.build_id);
    state.root.digest = state.root.digest.wrapping_add(salt);
    if changes.is_empty() && !state.root.has_warnings && salt == 0 {
        State::invalidate(folder)?;
        let published = state.root.images.publish(folder, next_output, output, |_| Ok(()))?;
        let (patch, comparison, removed) = Default::default();
        return Ok(Updated { work: None, published, patch, comparison, removed });
    }

    let (image, mut open_files) = (next_output.bytes, OpenFiles::new(threads));
    let mut draft = Draft::new(image, &state.root.layout);
    let mut db = Database::new(config, inputs, state);
    let reach = follow(&mut db, &mut open_files, &mut draft, &changes, diagnostics)?;
    let mut work = describe_work(&changes, &open_files, &reach.worklist);
    members::rehash(&mut db, &reach.worklist, &changes.removed, clock);
    let comparison = Comparison::new(&db, &open_files, &reach.worklist, image);
    work.patched_references = rewrite(&mut db, &open_files, &mut draft, reach, diagnostics)?;
    // The process is about to end, which frees it all at once.
    std::mem::forget((db, open_files));

    State::invalidate(folder)?;
    let root = &mut state.root;
    root.has_warnings = diagnostics.has_any;
    let published = root.images.publish(folder, next_output, output, |file| {
        // A copy of the digest is used, since `patch_images` has to start from the same value.
        let ranges = draft.patch.apply(config, &root.layout, &mut root.digest.clone(), image, file)?;
        work.bytes_written = ranges.iter().map(|range| range.end - range.start).sum();
        Ok(())
    })?;
    timing::mark("write");
    let work = (!changes.is_empty()).then_some(work);
    Ok(Updated { work, published, patch: draft.patch, comparison, removed: changes.removed })
}

/// What the first half hands to the second.
struct Reach {
    worklist: Worklist,
    array_offsets: ArrayOffsets,
    shifts: Vec<Shift>,
}

/// The first half: finds all that `changes` reach.
fn follow(
    db: &mut Database,
    open_files: &mut OpenFiles,
    draft: &mut Draft,
    changes: &Changes,
    diagnostics: &mut Warnings,
) -> Result<Reach, FullLinkReason> {
    let mut worklist = members::run(db, open_files, changes)?;
    timing::mark("read changed files");
    resolve::run(db, open_files, &mut worklist, &changes.relisted)?;
    invalidate::follow_symbols(db, &mut worklist)?;
    timing::mark("resolve");
    gc::run(db, open_files, &mut worklist)?;
    timing::mark("mark and scan");
    needs::run(db, open_files);
    invalidate::follow_symbols(db, &mut worklist)?;
    let (array_offsets, shifts) = arrays::run(db, open_files, &mut worklist, draft)?;
    entries::run(db, open_files, &mut worklist, draft)?;
    checks::run(db, open_files, &worklist, diagnostics)?;
    timing::mark("gather needs");
    Ok(Reach { worklist, array_offsets, shifts })
}

/// The second half. Returns the number of references that were patched in files that were not rewritten.
fn rewrite(
    db: &mut Database,
    open_files: &OpenFiles,
    draft: &mut Draft,
    reach: Reach,
    diagnostics: &mut Warnings,
) -> Result<usize, FullLinkReason> {
    let worklist = &reach.worklist;
    let dynamic_tables = dynamic::renew_symbols(db, open_files, worklist, draft)?;
    let placed = place::run(db, open_files, worklist, draft, &reach.array_offsets)?;
    scripts::run(db, draft)?;
    scripts::locate_linker_symbols(db, worklist, draft, placed.is_renumbered);
    timing::mark("place");
    dynamic::write_entries(db, draft, dynamic_tables)?;
    map::run(db, open_files, worklist, &placed);
    let mut thunks = thunks::Thunks::new(db, open_files, worklist, &placed)?;
    let config = db.config;
    let (rendered, indexed) = rayon::join(
        || render::run(db, open_files, draft, &placed),
        || gdb_index::read(config, open_files, worklist),
    );
    let mut rendered = rendered?;
    symtab::run(db, open_files, worklist, draft, &rendered.globals)?;
    unwinding::run(db, open_files, draft, &placed, &mut rendered.fde_entries)?;
    timing::mark("render");
    gdb_index::run(db, open_files, worklist, draft, &placed, indexed?)?;
    shifts::run(db, worklist, draft, reach.shifts)?;
    let patched = fixups::run(db, worklist, draft, &mut thunks)?;
    thunks.finish(db, draft)?;
    scripts::confirm(db, draft)?;
    dynamic::write_headers(db, draft, diagnostics)?;
    render::store(db.state, worklist, rendered);
    let strings = placed.files.into_iter().map(|(file, placed)| (file, placed.strings)).collect();
    strings::store(db, worklist, strings, placed.cells);
    timing::mark("patch references");
    Ok(patched)
}

fn describe_work(changes: &Changes, open_files: &OpenFiles, worklist: &Worklist) -> Work {
    let names = |files: &[(FileId, Source)]| files.iter().map(|(_, source)| source.to_string()).collect();
    let edited: HashSet<FileId> =
        changes.changed.iter().chain(&changes.added).map(|&(file, _)| file).collect();
    let affected = worklist.rewritten().iter().filter(|file| !edited.contains(file));
    Work {
        changed: names(&changes.changed),
        added: names(&changes.added),
        removed: changes.removed.len(),
        affected: affected.map(|file| open_files[file].object.source.to_string()).collect(),
        ..Work::default()
    }
}
