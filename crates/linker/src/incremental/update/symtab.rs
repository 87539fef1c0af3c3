//! Updates the global symbols of `.symtab`. Local symbols are chunks of their files, and are written with
//! those.
//!
//! It takes the globals that the rewritten files list, and the changed symbols. An entry that stays is
//! patched in place, and a new one takes a vacated position or is appended. No filler is valid among the globals,
//! so the last entry moves into any position that is left vacant.

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::worklist::Worklist;
use crate::base::id::SymbolId;
use crate::incremental::reason::FullLinkReason;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::synthetic::symbol_table;
use foldhash::HashMap;
use relink_elf as elf;

/// `listed` has the rewritten files' global symbols, each with the offset of its name in `.strtab`.
pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
    listed: &[(SymbolId, u32)],
) -> Result<(), FullLinkReason> {
    let encoding = db.config.arch.encoding();
    let Some(table) = db.state.root.layout.table_offset(SyntheticSection::GlobalSymbols) else {
        return Ok(());
    };
    let offset_of = |position: u32| table + u64::from(position - 1) * encoding.symbol_size();
    let mut name_offsets: HashMap<SymbolId, u32> = listed.iter().copied().collect();
    let mut vacated = Vec::new();
    for file in worklist.replaced() {
        let symbol_ids: Vec<SymbolId> = match open_files.get(&file).filter(|opened| opened.is_partial) {
            Some(opened) => opened.object.symbol_refs.iter().map(|symbol_ref| symbol_ref.symbol_id).collect(),
            None => db.stored_records(file).iter().map(|record| record.symbol_id).collect(),
        };
        for symbol_id in symbol_ids {
            let record = db.state.symbol(symbol_id);
            if record.symtab_position != 0
                && db.original(symbol_id).unwrap_or(record).winner == file
                && !name_offsets.contains_key(&symbol_id)
            {
                vacated.push((record.symtab_position, symbol_id));
            }
        }
    }
    vacated.sort_unstable_by(|a, b| b.cmp(a));
    vacated.dedup();
    vacated.iter().for_each(|&(_, symbol_id)| set_position(db, symbol_id, 0));

    // If a symbol's winner was not rewritten, its name is still where the old entry says in `.strtab`.
    let keep_name = |name_offsets: &mut HashMap<SymbolId, u32>, symbol_id, position| {
        name_offsets
            .entry(symbol_id)
            .or_insert_with(|| elf::read_word(draft.image, offset_of(position) as usize).unwrap_or(0));
    };
    for (symbol_id, old) in db.changed_symbols() {
        let new = db.state.symbol(symbol_id);
        if new.symtab_position != 0 && new.resolved != old.resolved {
            keep_name(&mut name_offsets, symbol_id, new.symtab_position);
        }
    }
    let old_count = db.state.root.globals.length;
    for &(symbol_id, _) in listed {
        if db.state.symbol(symbol_id).symtab_position == 0 {
            let position = vacated.pop().map_or_else(
                || 1 + db.state.store.push(&mut db.state.root.globals, &symbol_id),
                |(position, _)| position,
            );
            set_position(db, symbol_id, position);
        }
    }
    for (position, _) in vacated {
        let last = db.state.root.globals.length;
        if position != last {
            let moved = *db.state.store.get(db.state.root.globals.span, last as usize - 1);
            keep_name(&mut name_offsets, moved, last);
            set_position(db, moved, position);
        }
        db.state.root.globals.length -= 1;
    }

    let count = db.state.root.globals.length;
    db.resize(SyntheticSection::GlobalSymbols.part(), u64::from(count) * encoding.symbol_size())?;
    if count < old_count {
        draft.patch.write(
            offset_of(count + 1),
            vec![0; (old_count - count) as usize * encoding.symbol_size() as usize],
        );
    }
    for (symbol_id, name_offset) in name_offsets {
        let record = db.state.symbol(symbol_id);
        draft.patch.write_field(
            offset_of(record.symtab_position),
            &encoding.encode_one(&symbol_table::entry(
                &record.resolved,
                name_offset,
                &db.state.root.layout.bases,
            )),
        );
    }
    Ok(())
}

fn set_position(db: &mut Database, symbol_id: SymbolId, position: u32) {
    db.change_symbol(symbol_id, |record| record.symtab_position = position);
    if position != 0 {
        db.state.store.set(db.state.root.globals.span, position as usize - 1, &symbol_id);
    }
}
