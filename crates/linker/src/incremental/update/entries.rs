//! Gives out GOT slots and PLT entries, and decides which variables are copied.

use super::database::Database;
use super::draft::Draft;
use super::files::{OpenFiles, Opened};
use super::gc;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::model::symbol::{Class, Needs, Target};
use crate::model::symbol_ref::{Facts, Role, Standing};
use crate::model::synthetic_section::Table;
use crate::stages::layout::chunks::copied_mentions;
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::plt;
use relink_elf::ADDRESS_SIZE;

/// This is the last step that can add files to the worklist.
pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    draft: &mut Draft,
) -> Result<(), Reason> {
    let mut named = std::collections::BTreeSet::new();
    // A PLT entry that moves may belong to a local symbol of some further file.
    loop {
        gc::mark_added(db, open_files, worklist)?;
        let files: Vec<FileId> = worklist.rewritten().difference(&named).copied().collect();
        named.extend(&files);
        files
            .into_iter()
            .chain(worklist.dropped().clone())
            .for_each(|file| name_locals(db, open_files, worklist, file));
        assign_plt_entries(db, worklist)?;
        if named == *worklist.rewritten() {
            break;
        }
    }
    open_files.record_marks(db);

    for file in worklist.rewritten().iter().copied().filter(|file| open_files[file].object.library.is_some())
    {
        let Opened { object, binding, .. } = &open_files[&file];
        let copied = copied_mentions(object, binding, |name| db.state.name(name).target);
        let flags: Vec<_> =
            binding.won().map(|mention| (object.mentions[mention].name, copied.contains(&mention))).collect();
        flags.into_iter().for_each(|(name, is_copied)| {
            db.change_name(name, |record| record.target.class.set(Class::COPIED, is_copied))
        });
    }
    assign_got_slots(db, draft)?;
    assign_got_relocations(db, draft)
}

/// Gives a file's local symbols with table entries their names, reusing those that it had.
fn name_locals(db: &mut Database, open_files: &mut OpenFiles, worklist: &Worklist, file: FileId) {
    let old = db.state.store.slice(db.state.file(file).local_names).to_vec();
    let mut names = Vec::new();
    if worklist.rewritten().contains(&file) {
        open_files.name_locals(file, |object, mention, needs| {
            let name = old.get(names.len()).copied().unwrap_or_else(|| db.new_name());
            db.redescribe(name, Target::describe_local(object, mention, needs));
            db.change_name(name, |record| {
                (record.winner, record.standing, record.facts, record.target.needs) =
                    (file, Role::of(Standing::Alias), Facts::HIDDEN, needs);
            });
            names.push(name);
            name
        });
    }
    for &name in old.iter().skip(names.len()) {
        db.redescribe(name, Target::default());
        db.change_name(name, |record| (record.winner, record.target.needs) = (FileId::NONE, Needs::empty()));
    }
    db.state
        .change_file(file, |record, store| record.local_names = store.replace(record.local_names, &names));
}

/// The PLT has no holes, so its last entry takes the place of one that goes.
fn assign_plt_entries(db: &mut Database, worklist: &mut Worklist) -> Result<(), Reason> {
    let has_entry = |target: &Target| target.needs.contains(Needs::PLT);
    let changed = db
        .changed_names()
        .into_iter()
        .filter(|(name, old)| has_entry(&old.target) != has_entry(&db.state.name(*name).target));
    let changed: Vec<NameId> = changed.map(|(name, _)| name).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let mut entries = db.state.store.slice(db.state.root.plt).to_vec();
    for name in changed {
        let target = db.state.name(name).target;
        match (entries.get(target.plt as usize) == Some(&name), has_entry(&target)) {
            (true, false) => {
                entries.swap_remove(target.plt as usize);
                db.change_name(name, |record| record.target.plt = 0);
                if let Some(&moved) = entries.get(target.plt as usize) {
                    db.change_name(moved, |record| record.target.plt = target.plt);
                    // References to a local symbol have no sites.
                    let record = db.state.name(moved);
                    worklist.extend(
                        (record.mentioners.len() == 0 && record.winner != FileId::NONE)
                            .then_some(Task::Rewrite(record.winner)),
                    );
                }
            }
            (false, true) => {
                db.change_name(name, |record| record.target.plt = entries.len() as u32);
                entries.push(name);
            }
            _ => {}
        }
    }
    db.state.root.plt = db.state.store.replace(db.state.root.plt, &entries);
    let sizes = plt::sizes(db.rules, db.state.root.layout.anchors.plt_style, entries.len());
    sizes.into_iter().try_for_each(|(table, size)| db.resize(table.part(), size))
}

fn assign_got_slots(db: &mut Database, draft: &mut Draft) -> Result<(), Reason> {
    let part = Table::Got.part();
    let start = db.state.root.layout.place(part).start;
    let mut changed = db.changed_names();
    changed
        .retain(|(name, old)| old.target.needs.got_slots() != db.state.name(*name).target.needs.got_slots());
    for (_, old) in changed.iter().filter(|(_, old)| old.target.needs.got_slots() > 0) {
        let first = start + u64::from(old.target.got) * ADDRESS_SIZE;
        draft.free(db, part, first..first + u64::from(old.target.needs.got_slots()) * ADDRESS_SIZE);
    }
    for (name, _) in changed {
        let size = u64::from(db.state.name(name).target.needs.got_slots()) * ADDRESS_SIZE;
        let offset = if size == 0 { start } else { draft.allocate(db, part, size, ADDRESS_SIZE)? };
        db.change_name(name, |record| record.target.got = ((offset - start) / ADDRESS_SIZE) as u32);
    }
    Ok(())
}

fn assign_got_relocations(db: &mut Database, draft: &mut Draft) -> Result<(), Reason> {
    let mut requests = Vec::new();
    for (name, old) in db.changed_names() {
        let [before, now] = [old.target, db.state.name(name).target]
            .map(|target| Got::relocations_of(db.rules.mode, &target));
        if before != now {
            let ((table, size), start) = (before, u64::from(old.got_relocations));
            draft.free(db, table.part(), start..start + size);
            requests.extend((now.1 > 0).then_some((name, now)));
        }
    }
    for (name, (table, size)) in requests {
        let offset = draft.allocate(db, table.part(), size, ADDRESS_SIZE)?;
        db.change_name(name, |record| record.got_relocations = offset as u32);
    }
    Ok(())
}
