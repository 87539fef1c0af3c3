//! Updates the tables that the dynamic linker reads, and the file's headers.
//!
//! It takes the changed symbols, and writes to the [`Draft`]. A GOT slot or `.dynsym` entry whose symbol has
//! only moved is patched in place. If the set of dynamic symbols or of needed libraries changes, the full
//! link's code builds `.dynsym` and the tables that go with it again, since the hash table dictates the order
//! of symbols.

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::worklist::Worklist;
use crate::base::id::SymbolId;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::records::dynsym_fingerprint;
use crate::model::naming::key_of;
use crate::model::symbol::ResolvedSymbol;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::warnings::Warnings;
use crate::stages::layout::segments;
use crate::stages::resolve::libraries;
use crate::stages::synthetic::dynamic_symbols::{self, DynamicSymbol, DynamicTables};
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::{ProgramInfo, dynamic_section, glibc_versions, headers, plt};
use foldhash::HashMap;
use relink_elf::{self as elf, LE};

/// Writes the GOT slots, `.dynsym` entries and PLT of the changed symbols. `renewed` is from [`renew_symbols`].
pub fn write_entries(
    db: &mut Database,
    draft: &mut Draft,
    renewed: Option<DynamicTables>,
) -> Result<(), FullLinkReason> {
    let encoding = db.config.arch.encoding();
    let is_renumbered = renewed.is_some();
    if let Some(tables) = renewed {
        let symbols =
            tables.render_symbols(&db.state.root.layout, |symbol_id| db.state.symbol(symbol_id).resolved);
        draft.write_whole(db, SyntheticSection::Dynsym, symbols)?;
    }
    let layout = &db.state.root.layout;
    let mut is_plt_changed = is_renumbered;
    for (symbol_id, old) in db.changed_symbols() {
        let (old, new) = (old.resolved, db.state.symbol(symbol_id).resolved);
        if new == old {
            continue;
        }
        is_plt_changed |= plt::dependencies(&new) != plt::dependencies(&old);
        if new.needs.got_slots() > 0 {
            let got = Got::new(db.config.mode, &layout.bases, std::iter::once(new));
            let slots = layout
                .table_offset(SyntheticSection::Got)
                .map(|table| table + u64::from(new.got) * encoding.address_size());
            slots.inspect(|&offset| draft.patch.write_field(offset, &got.slots));
            let relocations = if got.relative.is_empty() { got.other } else { got.relative };
            let offset = layout.file_offset(
                SyntheticSection::RelaDynSymbol.part(),
                db.state.symbol(symbol_id).got_relocations.into(),
            );
            offset
                .filter(|_| !relocations.is_empty())
                .inspect(|&offset| draft.patch.write_field(offset, &relocations));
        }
        if let Some(table) =
            layout.table_offset(SyntheticSection::Dynsym).filter(|_| new.dynamic != 0 && !is_renumbered)
        {
            let offset = table + u64::from(new.dynamic) * encoding.symbol_size();
            let name_offset = elf::read_word(draft.image, offset as usize).unwrap_or(0);
            draft.patch.write_field(
                offset,
                &encoding.encode_one(&dynamic_symbols::entry(layout, &new, name_offset)),
            );
        }
    }
    if is_plt_changed {
        let resolved_symbols: Vec<ResolvedSymbol> = db
            .state
            .store
            .slice(db.state.root.plt)
            .iter()
            .map(|&symbol_id| db.state.symbol(symbol_id).resolved)
            .collect();
        for (table, bytes) in plt::render(db.config, layout, &resolved_symbols) {
            draft.write_whole(db, table, bytes)?;
        }
    }
    Ok(())
}

/// Builds the dynamic tables again if their symbols or libraries have changed, which renumbers the symbols.
/// Writes all but `.dynsym`, which needs addresses: [`write_entries`] writes that from the result.
pub fn renew_symbols(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
) -> Result<Option<DynamicTables<'static>>, FullLinkReason> {
    let config = db.config;
    if !config.mode.is_dynamic {
        return Ok(None);
    }
    let mut changed: HashMap<SymbolId, Option<DynamicSymbol>> = HashMap::default();
    for opened in worklist.rewritten().iter().map(|file| &open_files[file]) {
        for symbol_ref in opened.object_resolution.won() {
            let symbol_id = opened.object.symbol_refs[symbol_ref].symbol_id;
            let record = db.state.symbol(symbol_id);
            if record.resolved.is_dynamic() {
                let symbol = DynamicSymbol::new(config, &opened.object, symbol_ref, &record.resolved)?;
                changed.extend(
                    (dynsym_fingerprint(&symbol) != record.dynsym_fingerprint)
                        .then_some((symbol_id, Some(symbol))),
                );
            }
        }
    }
    let has_left = |symbol_id: SymbolId| {
        db.state.symbol(symbol_id).dynsym_fingerprint != 0
            && !db.state.symbol(symbol_id).resolved.is_dynamic()
    };
    changed
        .extend(db.changed_ids().filter(|&symbol_id| has_left(symbol_id)).map(|symbol_id| (symbol_id, None)));
    let needed = libraries::needed(config, &db.state.root.libraries, |key| db.state.reference_flags_of(key));
    let needed: Vec<_> = needed.into_iter().cloned().collect();
    let needed: Vec<_> = needed.iter().collect();
    let needed_now: Vec<_> = needed.iter().map(|library| (library.file, library.soname.clone())).collect();
    let program = &db.state.root.program;
    let has_same_features =
        glibc_versions::relied_on(config, &program.properties, &needed) == program.dynamic.glibc_features;
    if changed.is_empty() && needed_now == db.state.root.needed && has_same_features {
        return Ok(None);
    }

    let stored = db.state.store.slice(db.state.root.dynamic_symbols).to_vec().leak();
    let old: Vec<DynamicSymbol> = postcard::from_bytes(stored).map_err(|_| FullLinkReason::Damaged)?;
    let mut added: Vec<DynamicSymbol> = changed.values().flatten().copied().collect();
    added.sort_unstable_by_key(|symbol| symbol.name);
    let stays =
        |symbol: &DynamicSymbol| symbol.symbol_id.is_some_and(|symbol_id| !changed.contains_key(&symbol_id));
    let symbols = old.iter().copied().filter(stays).chain(added).collect();
    let mut tables = DynamicTables::new(config, symbols, &needed, &program.properties);
    changed.keys().for_each(|&symbol_id| {
        db.change_symbol(symbol_id, |record| (record.resolved.dynamic, record.dynsym_fingerprint) = (0, 0))
    });
    for (symbol_id, symbol, index) in tables.numbered() {
        // No fixup holds a `.dynsym` index, and the relocations that do are renumbered below.
        db.change_symbol_quietly(symbol_id, |record| {
            (record.resolved.dynamic, record.dynsym_fingerprint) = (index, dynsym_fingerprint(symbol))
        });
    }
    renumber_relocations(db, draft, &old);

    db.resize(SyntheticSection::Dynsym.part(), tables.symbols_size(db.config.arch.encoding()))?;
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

/// Puts the new `.dynsym` indexes in the existing dynamic relocations. A relocation whose symbol is gone is
/// overwritten later, with the chunk or GOT slot that it belongs to.
fn renumber_relocations(db: &Database, draft: &mut Draft, old_symbols: &[DynamicSymbol]) {
    let layout = &db.state.root.layout;
    let Some(offset) = layout.table_offset(SyntheticSection::RelaDynSymbol) else { return };
    // The reserve is included, so that every later write to the table lies wholly inside this one.
    let extent = layout.part_extent(SyntheticSection::RelaDynSymbol.part());
    let mut bytes = draft.image[offset as usize..][..(extent.limit - extent.start) as usize].to_vec();
    db.config.arch.encoding().edit(&mut bytes, |relocation: &mut elf::Relocation| {
        if let Some(&DynamicSymbol { symbol_id: Some(symbol_id), .. }) =
            old_symbols.get((relocation.r_sym(LE, false) as usize).wrapping_sub(1))
        {
            let index = db.state.symbol(symbol_id).resolved.dynamic;
            relocation.set_r_info(LE, false, index, relocation.r_type(LE, false));
        }
    });
    draft.patch.write_beneath(offset, bytes);
}

/// `.dynamic` and the headers are small, and are simply made again.
pub fn write_headers(
    db: &mut Database,
    draft: &mut Draft,
    diagnostics: &mut Warnings,
) -> Result<(), FullLinkReason> {
    let (config, root) = (db.config, &db.state.root);
    let mut warnings =
        Vec::from_iter(segments::warn_of_writable_code(config, &root.layout.segments, &root.layout.sections));
    let find = |name: &str| db.state.resolved_of(key_of(name.as_bytes()));
    let program = ProgramInfo::new(
        config,
        &root.layout,
        root.program.properties.clone(),
        root.program.dynamic.clone(),
        find,
        &mut warnings,
    );
    diagnostics.add(warnings)?;
    if config.mode.is_dynamic {
        draft.write_whole(
            db,
            SyntheticSection::Dynamic,
            dynamic_section::render(config, &root.layout, &program),
        )?;
    }
    headers::render(config, &db.state.root.layout, &program)
        .into_iter()
        .for_each(|(offset, bytes)| draft.patch.write(offset, bytes));
    db.state.root.program = program;
    Ok(())
}
