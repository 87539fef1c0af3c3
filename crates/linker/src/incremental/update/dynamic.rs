//! Updates the tables that the dynamic linker reads. One whose membership changes is made again whole.

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::worklist::Worklist;
use crate::base::id::NameId;
use crate::incremental::reason::Reason;
use crate::incremental::state::records::listing_of;
use crate::model::naming::key_of;
use crate::model::symbol::Target;
use crate::model::synthetic_section::Table;
use crate::options::warnings::Diagnostics;
use crate::stages::layout::segments;
use crate::stages::resolve::libraries;
use crate::stages::synthetic::dynamic_symbols::{self, DynamicSymbol, DynamicTables};
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::{Program, dynamic_section, headers, plt};
use foldhash::HashMap;
use relink_elf::{self as elf, ADDRESS_SIZE, LE, SYMBOL_SIZE};

pub fn write_entries(
    db: &mut Database,
    draft: &mut Draft,
    renewed: Option<DynamicTables>,
) -> Result<(), Reason> {
    let is_renumbered = renewed.is_some();
    if let Some(tables) = renewed {
        let symbols = tables.render_symbols(&db.state.root.layout, |name| db.state.name(name).target);
        draft.write_whole(db, Table::DynamicSymbols, symbols)?;
    }
    let layout = &db.state.root.layout;
    let mut is_plt_changed = is_renumbered;
    for (name, old) in db.changed_names() {
        let (old, new) = (old.target, db.state.name(name).target);
        if new == old {
            continue;
        }
        is_plt_changed |= plt::dependencies(&new) != plt::dependencies(&old);
        if new.needs.got_slots() > 0 {
            let got = Got::new(db.rules.mode, &layout.anchors, std::iter::once(new));
            let slots =
                layout.table_offset(Table::Got).map(|table| table + u64::from(new.got) * ADDRESS_SIZE);
            slots.inspect(|&offset| draft.patch.write_field(offset, &got.slots));
            let relocations = if got.relative.is_empty() { got.other } else { got.relative };
            let offset =
                layout.file_offset(Table::Symbolic.part(), db.state.name(name).got_relocations.into());
            offset
                .filter(|_| !relocations.is_empty())
                .inspect(|&offset| draft.patch.write_field(offset, &relocations));
        }
        if let Some(table) =
            layout.table_offset(Table::DynamicSymbols).filter(|_| new.dynamic != 0 && !is_renumbered)
        {
            let offset = table + u64::from(new.dynamic) * SYMBOL_SIZE;
            let text = elf::read_word(draft.image, offset as usize).unwrap_or(0);
            draft.patch.write_field(offset, elf::bytes_of(&dynamic_symbols::entry(layout, &new, text)));
        }
    }
    if is_plt_changed {
        let targets: Vec<Target> =
            db.state.store.slice(db.state.root.plt).iter().map(|&name| db.state.name(name).target).collect();
        for (table, bytes) in plt::render(db.rules, layout, &targets) {
            draft.write_whole(db, table, bytes)?;
        }
    }
    Ok(())
}

/// Makes the dynamic tables again if their symbols or libraries have changed, which numbers the symbols anew.
/// Writes all but `.dynsym`, which needs addresses.
pub fn renew_symbols(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
) -> Result<Option<DynamicTables<'static>>, Reason> {
    let rules = db.rules;
    if !rules.mode.is_dynamic {
        return Ok(None);
    }
    let mut changed: HashMap<NameId, Option<DynamicSymbol>> = HashMap::default();
    for opened in worklist.rewritten().iter().map(|file| &open_files[file]) {
        for mention in opened.binding.won() {
            let record = db.state.name(opened.object.mentions[mention].name);
            if record.target.is_dynamic() {
                let symbol = DynamicSymbol::new(rules, &opened.object, mention, &record.target)?;
                changed
                    .extend((listing_of(&symbol) != record.listing).then_some((symbol.name, Some(symbol))));
            }
        }
    }
    let has_left =
        |name: NameId| db.state.name(name).listing != 0 && !db.state.name(name).target.is_dynamic();
    changed.extend(db.changed_ids().filter(|&name| has_left(name)).map(|name| (name, None)));
    let needed = libraries::needed(rules, &db.state.root.libraries, |key| db.state.facts_of(key));
    let needed: Vec<_> = needed.into_iter().cloned().collect();
    let needed: Vec<_> = needed.iter().collect();
    let needed_now: Vec<_> = needed.iter().map(|library| (library.file, library.soname.clone())).collect();
    if changed.is_empty() && needed_now == db.state.root.needed {
        return Ok(None);
    }

    let stored = db.state.store.slice(db.state.root.dynamic_symbols).to_vec().leak();
    let old: Vec<DynamicSymbol> = postcard::from_bytes(stored).map_err(|_| Reason::Damaged)?;
    let mut added: Vec<DynamicSymbol> = changed.values().flatten().copied().collect();
    added.sort_unstable_by_key(|symbol| symbol.text);
    let symbols =
        old.iter().copied().filter(|symbol| !changed.contains_key(&symbol.name)).chain(added).collect();
    let mut tables = DynamicTables::new(rules, symbols, &needed);
    changed
        .keys()
        .for_each(|&name| db.change_name(name, |record| (record.target.dynamic, record.listing) = (0, 0)));
    for (symbol, index) in tables.symbols.iter().zip(1..) {
        // The index is in no site, so a change of it alone need not be followed up.
        db.change_name_quietly(symbol.name, |record| {
            (record.target.dynamic, record.listing) = (index, listing_of(symbol))
        });
    }
    renumber_relocations(db, draft, &old);

    db.resize(Table::DynamicSymbols.part(), tables.symbols_size())?;
    for (table, bytes) in std::mem::take(&mut tables.tables) {
        draft.write_whole(db, table, bytes)?;
    }
    let root = &mut db.state.root;
    root.dynamic_symbols = db.state.store.replace(
        root.dynamic_symbols,
        &postcard::to_stdvec(&tables.symbols).expect("symbols are plain data"),
    );
    (root.needed, root.program.dynamic) = (needed_now, tables.summary.clone());
    Ok(Some(tables))
}

/// Those that name a symbol that is gone are overwritten later, with the piece or slot that they belong to.
fn renumber_relocations(db: &Database, draft: &mut Draft, old_symbols: &[DynamicSymbol]) {
    let layout = &db.state.root.layout;
    let Some(offset) = layout.table_offset(Table::Symbolic) else { return };
    // Whatever else is written to the table lies wholly inside this.
    let place = layout.place(Table::Symbolic.part());
    let mut bytes = draft.image[offset as usize..][..(place.limit - place.start) as usize].to_vec();
    for relocation in elf::records_mut::<elf::Relocation>(&mut bytes) {
        if let Some(symbol) = old_symbols.get((relocation.r_sym(LE, false) as usize).wrapping_sub(1)) {
            let index = db.state.name(symbol.name).target.dynamic;
            relocation.set_r_info(LE, false, index, relocation.r_type(LE, false));
        }
    }
    draft.patch.write_beneath(offset, bytes);
}

/// `.dynamic` and the headers are small, and are simply made again.
pub fn write_headers(
    db: &mut Database,
    draft: &mut Draft,
    diagnostics: &mut Diagnostics,
) -> Result<(), Reason> {
    let (rules, root) = (db.rules, &db.state.root);
    let mut warnings =
        Vec::from_iter(segments::warn_of_writable_code(rules, &root.layout.segments, &root.layout.sections));
    let find = |name: &str| db.state.target_of(key_of(name.as_bytes()));
    let program = Program::new(
        rules,
        &root.layout,
        root.program.traits.clone(),
        root.program.dynamic.clone(),
        find,
        &mut warnings,
    );
    diagnostics.add(warnings)?;
    if rules.mode.is_dynamic {
        draft.write_whole(db, Table::Dynamic, dynamic_section::render(rules, &root.layout, &program))?;
    }
    headers::render(rules, &db.state.root.layout, &program)
        .into_iter()
        .for_each(|(offset, bytes)| draft.patch.write(offset, bytes));
    db.state.root.program = program;
    Ok(())
}
