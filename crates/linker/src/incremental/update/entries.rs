//! Gives out GOT slots and PLT entries, and decides which variables get copy relocations.
//!
//! It takes the symbols whose needs have changed, frees the entries that they no longer need, and allocates
//! new ones. Other symbols keep theirs, except that a few PLT entries may move. The new indexes go into the
//! symbols' records, from which later steps write the tables and patch the references.
//!
//! This is the last step that can add files to the worklist.

use super::database::Database;
use super::draft::Draft;
use super::files::{OpenFile, OpenFiles};
use super::gc;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, SymbolId};
use crate::incremental::reason::FullLinkReason;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::chunks::copied_symbols;
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::plt;

/// This is the last step that can add files to the worklist.
pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    draft: &mut Draft,
) -> Result<(), FullLinkReason> {
    let mut named = std::collections::BTreeSet::new();
    // Moving the PLT entry of a local symbol adds its file to the worklist, so repeat until none is added.
    loop {
        gc::mark_added(db, open_files, worklist)?;
        let files: Vec<FileId> = worklist.rewritten().difference(&named).copied().collect();
        named.extend(&files);
        files
            .into_iter()
            .chain(worklist.dropped().clone())
            .for_each(|file| assign_local_ids(db, open_files, worklist, file));
        assign_plt_entries(db, worklist)?;
        if named == *worklist.rewritten() {
            break;
        }
    }
    open_files.record_liveness(db);
    if db.changed_ids().any(|symbol_id| db.state.symbol(symbol_id).resolved.is_ifunc_in_rela_dyn()) {
        return Err(FullLinkReason::IfuncAddress);
    }
    if db.config.arch.plt_lacks_landing_pads(db.state.root.layout.bases.plt_style)
        && db
            .changed_ids()
            .any(|symbol_id| db.state.symbol(symbol_id).resolved.needs.contains(Needs::CANONICAL))
    {
        return Err(FullLinkReason::SectionChanged(db.section_name(SyntheticSection::Plt.part())));
    }

    for file in worklist.rewritten().iter().copied().filter(|file| open_files[file].object.library.is_some())
    {
        let OpenFile { object, object_resolution, .. } = &open_files[&file];
        let copied =
            copied_symbols(object, object_resolution, |symbol_id| db.state.symbol(symbol_id).resolved);
        let flags: Vec<_> = object_resolution
            .won()
            .map(|symbol_ref| (object.symbol_refs[symbol_ref].symbol_id, copied.contains(&symbol_ref)))
            .collect();
        flags.into_iter().for_each(|(symbol_id, is_copied)| {
            db.change_symbol(symbol_id, |record| record.resolved.flags.set(SymbolFlags::COPIED, is_copied))
        });
    }
    assign_got_slots(db, draft)?;
    assign_got_relocations(db, draft)
}

/// A local symbol that needs a GOT slot or PLT entry gets a `SymbolId`, as global ones have. This assigns
/// them for one file, reusing the ids that it had.
fn assign_local_ids(db: &mut Database, open_files: &mut OpenFiles, worklist: &Worklist, file: FileId) {
    let old = db.state.store.slice(db.state.file(file).local_symbol_ids).to_vec();
    let mut symbol_ids = Vec::new();
    if worklist.rewritten().contains(&file) {
        open_files.assign_local_ids(file, |object, symbol_ref, needs| {
            let symbol_id = old.get(symbol_ids.len()).copied().unwrap_or_else(|| db.state.new_symbol());
            db.redescribe(symbol_id, ResolvedSymbol::describe_local(object, symbol_ref, needs));
            db.change_symbol(symbol_id, |record| {
                (record.winner, record.winner_info, record.reference_flags, record.resolved.needs) =
                    (file, RefInfo::of(SymbolKind::Alias), ReferenceFlags::HIDDEN, needs);
            });
            symbol_ids.push(symbol_id);
            symbol_id
        });
    }
    for &symbol_id in old.iter().skip(symbol_ids.len()) {
        db.redescribe(symbol_id, ResolvedSymbol::default());
        db.change_symbol(symbol_id, |record| {
            (record.winner, record.resolved.needs) = (FileId::NONE, Needs::empty())
        });
    }
    db.state.change_file(file, |record, store| {
        record.local_symbol_ids = store.replace(record.local_symbol_ids, &symbol_ids)
    });
}

/// The PLT cannot have holes, so when an entry is removed the last one moves into its place.
fn assign_plt_entries(db: &mut Database, worklist: &mut Worklist) -> Result<(), FullLinkReason> {
    let has_entry = |resolved: &ResolvedSymbol| resolved.needs.contains(Needs::PLT);
    let changed = db.changed_symbols().into_iter().filter(|(symbol_id, old)| {
        has_entry(&old.resolved) != has_entry(&db.state.symbol(*symbol_id).resolved)
    });
    let changed: Vec<SymbolId> = changed.map(|(symbol_id, _)| symbol_id).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let mut entries = db.state.store.slice(db.state.root.plt).to_vec();
    for symbol_id in changed {
        let resolved = db.state.symbol(symbol_id).resolved;
        match (entries.get(resolved.plt as usize) == Some(&symbol_id), has_entry(&resolved)) {
            (true, false) => {
                entries.swap_remove(resolved.plt as usize);
                db.change_symbol(symbol_id, |record| record.resolved.plt = 0);
                entries
                    .get(resolved.plt as usize)
                    .inspect(|&&moved| move_plt_entry(db, worklist, moved, resolved.plt));
            }
            (false, true) => {
                db.change_symbol(symbol_id, |record| record.resolved.plt = entries.len() as u32);
                entries.push(symbol_id);
            }
            _ => {}
        }
    }
    let comes_last =
        |db: &Database, symbol_id: SymbolId| plt::comes_last(&db.state.symbol(symbol_id).resolved);
    let boundary = entries.iter().filter(|&&symbol_id| !comes_last(db, symbol_id)).count();
    let misplaced = (0..entries.len()).filter(|&index| comes_last(db, entries[index]) == (index < boundary));
    let misplaced: Vec<usize> = misplaced.collect();
    for (&early, &late) in misplaced.iter().zip(&misplaced[misplaced.len() / 2..]) {
        entries.swap(early, late);
        [early, late]
            .into_iter()
            .for_each(|index| move_plt_entry(db, worklist, entries[index], index as u32));
    }
    db.state.root.plt = db.state.store.replace(db.state.root.plt, &entries);
    let sizes = plt::sizes(db.config, db.state.root.layout.bases.plt_style, entries.len());
    sizes.into_iter().try_for_each(|(table, size)| db.resize(table.part(), size))
}

fn move_plt_entry(db: &mut Database, worklist: &mut Worklist, symbol_id: SymbolId, index: u32) {
    db.change_symbol(symbol_id, |record| record.resolved.plt = index);
    // References to a local symbol have no fixups, so its file has to be rewritten.
    let record = db.state.symbol(symbol_id);
    worklist.extend(
        (record.users.len() == 0 && record.winner != FileId::NONE).then_some(Task::Rewrite(record.winner)),
    );
}

fn assign_got_slots(db: &mut Database, draft: &mut Draft) -> Result<(), FullLinkReason> {
    let slot_size = db.config.arch.encoding().address_size();
    let part = SyntheticSection::Got.part();
    let start = db.state.root.layout.part_extent(part).start;
    let mut changed = db.changed_symbols();
    changed.retain(|(symbol_id, old)| {
        old.resolved.needs.got_slots() != db.state.symbol(*symbol_id).resolved.needs.got_slots()
    });
    for (_, old) in changed.iter().filter(|(_, old)| old.resolved.needs.got_slots() > 0) {
        let first = start + u64::from(old.resolved.got) * slot_size;
        draft.free(db, part, first..first + u64::from(old.resolved.needs.got_slots()) * slot_size);
    }
    for (symbol_id, _) in changed {
        let size = u64::from(db.state.symbol(symbol_id).resolved.needs.got_slots()) * slot_size;
        let offset = if size == 0 { start } else { draft.allocate(db, part, size, slot_size)? };
        db.change_symbol(symbol_id, |record| record.resolved.got = ((offset - start) / slot_size) as u32);
    }
    Ok(())
}

fn assign_got_relocations(db: &mut Database, draft: &mut Draft) -> Result<(), FullLinkReason> {
    let mut requests = Vec::new();
    for (symbol_id, old) in db.changed_symbols() {
        let [before, now] = [old.resolved, db.state.symbol(symbol_id).resolved]
            .map(|resolved| Got::relocations_of(db.config.mode, &resolved));
        if before != now {
            let ((table, size), start) = (before, u64::from(old.got_relocations));
            draft.free(db, table.part(), start..start + size);
            requests.extend((now.1 > 0).then_some((symbol_id, now)));
        }
    }
    for (symbol_id, (table, size)) in requests {
        let offset = draft.allocate(db, table.part(), size, db.config.arch.encoding().address_size())?;
        db.change_symbol(symbol_id, |record| record.got_relocations = offset as u32);
    }
    Ok(())
}
