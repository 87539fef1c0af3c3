//! Runs the scripts again, and moves the symbols that they and the linker define.

use super::database::Database;
use super::draft::Draft;
use super::worklist::Worklist;
use crate::base::id::{NameId, PartId};
use crate::config::Rules;
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
use crate::model::naming::key_of;
use crate::model::symbol::Class;
use crate::model::symbol_ref::Standing;
use crate::model::synthetic_section::Table;
use crate::stages::layout::Layout;
use crate::stages::layout::addresses::{Filling, InputSymbol};
use crate::stages::layout::chunks::Share;
use crate::stages::layout::replay::{Replay, ReplayError};
use crate::stages::synthetic::symbol_table;
use foldhash::HashMap;
use relink_elf::{self as elf, LE, SYMBOL_SIZE};

/// Runs the scripts over `layout`, with the symbols of `state`.
pub fn replay(
    rules: &Rules,
    state: &State,
    layout: &mut Layout,
    (parts, pieces): (&[PartId], &mut Share),
    is_final: bool,
) -> Result<Vec<Filling>, Reason> {
    let locate = |text: &str| {
        let record = state.name(state.find(key_of(text.as_bytes()))?);
        let (standing, target) = (record.standing.standing(), record.target);
        let is_home = |section: &crate::stages::layout::OutputSection| section.header == target.section;
        let section = layout.sections.iter().position(|section| section.has_header() && is_home(section));
        (standing.is_own_definition() && standing != Standing::Assigned).then(|| {
            section.map_or(InputSymbol::Absolute(target.address), |section| {
                InputSymbol::InSection(section, target.address)
            })
        })
    };
    let known: HashMap<_, _> =
        rules.script_symbols.names().filter_map(|name| Some((name, locate(name)?))).collect();
    let input_symbol = &|name: &str| known.get(name).copied();
    let asked_for = &rules.script_symbols.asked_for(|key| state.facts_of(key));
    layout.replay(rules, Replay { parts, pieces, input_symbol, asked_for, is_final }).map_err(|error| {
        let name = |section: usize| layout.sections[section].name.escape_ascii().to_string();
        match error {
            ReplayError::Script(error) => error.into(),
            ReplayError::Outgrown(section) if layout.sections[section].capacity == 0 => {
                Reason::NewSection(name(section))
            }
            ReplayError::Outgrown(section) => Reason::ReserveUsedUp(name(section)),
            ReplayError::Moved(section) => Reason::SectionChanged(name(section)),
        }
    })
}

/// Lays out `pieces` afresh in their parts, and writes what the scripts put between pieces.
pub fn replay_and_write(
    db: &mut Database,
    draft: &mut Draft,
    arrays: (&[PartId], &mut Share),
    is_final: bool,
) -> Result<(), Reason> {
    if !db.state.root.layout.has_scripts() {
        return Ok(());
    }
    let mut layout = std::mem::take(&mut db.state.root.layout);
    for filling in replay(db.rules, db.state, &mut layout, arrays, is_final)? {
        filling.render(&layout.sections).for_each(|(offset, bytes)| draft.patch.write(offset, bytes));
    }
    db.state.root.layout = layout;
    Ok(())
}

/// Once every piece has its address.
pub fn run(db: &mut Database, draft: &mut Draft) -> Result<(), Reason> {
    replay_and_write(db, draft, (&[], &mut Share::default()), false)
}

/// Once the last tables have their sizes: checks the scripts' assertions, and that their symbols have stayed.
pub fn confirm(db: &mut Database, draft: &mut Draft) -> Result<(), Reason> {
    db.state.root.layout.measure_sections();
    let old = db.state.root.layout.script_symbols.clone();
    replay_and_write(db, draft, (&[], &mut Share::default()), true)?;
    let moved = db.state.root.layout.script_symbols.iter().zip(&old).find(|(new, old)| new != old);
    moved.map_or(Ok(()), |((name, ..), _)| Err(Reason::ScriptSymbolChanged(name.clone())))
}

pub fn locate_linker_symbols(db: &mut Database, worklist: &Worklist, draft: &mut Draft, is_renumbered: bool) {
    for (name, text) in db.state.root.linker_names.clone() {
        let (old, place) = (*db.state.name(name), db.state.root.layout.linker_symbol(db.rules, &text));
        db.change_name(name, |record| (record.target.address, record.target.section) = place);
        let is_moved = place != (old.target.address, old.target.section) || is_renumbered;
        if is_moved {
            db.forget_section(name);
        }
        if is_moved && old.target.class.contains(Class::LOCAL) && !worklist.rewritten().contains(&old.winner)
        {
            patch_local_symbol(db, draft, name, &text);
        }
    }
}

/// A hidden symbol is listed last among the local symbols of the file that won it.
fn patch_local_symbol(db: &Database, draft: &mut Draft, name: NameId, text: &[u8]) -> Option<()> {
    let image = draft.image;
    let (layout, record) = (&db.state.root.layout, db.state.name(name));
    let pieces = db.state.store.slice(db.state.file(record.winner).pieces);
    let piece = pieces.iter().find(|piece| piece.part == Table::Locals.part())?;
    let start = layout.file_offset(piece.part, piece.offset.into())?;
    let names = &image[layout.table_offset(Table::SymbolNames)? as usize..];
    let symbols: &[elf::Symbol] = elf::records(&image[start as usize..][..piece.size as usize]);
    let index = symbols.iter().rposition(|symbol| elf::string_at(names, symbol.st_name.get(LE)) == text)?;
    let entry = symbol_table::entry(&record.target, symbols[index].st_name.get(LE), &layout.anchors);
    draft.patch.write_field(start + index as u64 * SYMBOL_SIZE, elf::bytes_of(&entry));
    Some(())
}
