//! Updates the global symbols of `.symtab`. No entry can stand in for a missing one, so the last moves
//! into its place.

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::worklist::Worklist;
use crate::base::id::NameId;
use crate::incremental::reason::Reason;
use crate::model::synthetic_section::Table;
use crate::stages::synthetic::symbol_table::global_entry;
use foldhash::HashMap;
use relink_elf::{self as elf, SYMBOL_SIZE};

/// `listed` has the rendered files' global symbols, each with its offset in `.strtab`.
pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
    listed: &[(NameId, u32)],
) -> Result<(), Reason> {
    let Some(table) = db.state.root.layout.table_offset(Table::Globals) else { return Ok(()) };
    let offset_of = |slot: u32| table + u64::from(slot - 1) * SYMBOL_SIZE;
    let mut texts: HashMap<NameId, u32> = listed.iter().copied().collect();
    let mut vacated = Vec::new();
    for file in worklist.replaced() {
        let names: Vec<NameId> = match open_files.get(&file).filter(|opened| opened.is_partial) {
            Some(opened) => opened.object.mentions.iter().map(|mention| mention.name).collect(),
            None => db.stored_records(file).iter().map(|record| record.name).collect(),
        };
        for name in names {
            let record = db.state.name(name);
            if record.symbol_slot != 0
                && db.original(name).unwrap_or(record).winner == file
                && !texts.contains_key(&name)
            {
                vacated.push((record.symbol_slot, name));
            }
        }
    }
    vacated.sort_unstable_by(|a, b| b.cmp(a));
    vacated.dedup();
    vacated.iter().for_each(|&(_, name)| set_slot(db, name, 0));

    // The entries whose winners were not rendered keep their spellings.
    let keep_text = |texts: &mut HashMap<NameId, u32>, name, slot| {
        texts
            .entry(name)
            .or_insert_with(|| elf::read_word(draft.image, offset_of(slot) as usize).unwrap_or(0));
    };
    for (name, old) in db.changed_names() {
        let new = db.state.name(name);
        if new.symbol_slot != 0 && new.target != old.target {
            keep_text(&mut texts, name, new.symbol_slot);
        }
    }
    let old_count = db.state.root.globals.length;
    for &(name, _) in listed {
        if db.state.name(name).symbol_slot == 0 {
            let slot = vacated
                .pop()
                .map_or_else(|| 1 + db.state.store.push(&mut db.state.root.globals, &name), |(slot, _)| slot);
            set_slot(db, name, slot);
        }
    }
    for (slot, _) in vacated {
        let last = db.state.root.globals.length;
        if slot != last {
            let moved = *db.state.store.get(db.state.root.globals.room, last as usize - 1);
            keep_text(&mut texts, moved, last);
            set_slot(db, moved, slot);
        }
        db.state.root.globals.length -= 1;
    }

    let count = db.state.root.globals.length;
    db.resize(Table::Globals.part(), u64::from(count) * SYMBOL_SIZE)?;
    if count < old_count {
        draft.patch.write(offset_of(count + 1), vec![0; (old_count - count) as usize * SYMBOL_SIZE as usize]);
    }
    for (name, text) in texts {
        let record = db.state.name(name);
        draft.patch.write_field(
            offset_of(record.symbol_slot),
            &global_entry(&db.state.root.layout, &record.target, text),
        );
    }
    Ok(())
}

fn set_slot(db: &mut Database, name: NameId, slot: u32) {
    db.change_name(name, |record| record.symbol_slot = slot);
    if slot != 0 {
        db.state.store.set(db.state.root.globals.room, slot as usize - 1, &name);
    }
}
