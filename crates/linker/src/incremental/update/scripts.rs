//! Runs the linker scripts again, and moves the symbols that they and the linker define.
//!
//! Symbols such as `_end` and `__stop_NAME` depend on the sizes of sections, which an update changes. The
//! full link's interpreter runs over the stored layout to give their new values. If a script would move a
//! section, or outgrow its reserve, the link is a full one.

use super::database::Database;
use super::draft::Draft;
use super::replay::{self, Replay, ReplayError};
use super::worklist::Worklist;
use crate::base::id::{OutputSectionIndex, PartId, SymbolId};
use crate::config::LinkConfig;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::model::naming::key_of;
use crate::model::symbol::SymbolFlags;
use crate::model::symbol_ref::SymbolKind;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use crate::stages::layout::addresses::{FillBytes, InputSymbol};
use crate::stages::layout::chunks::FileLayout;
use crate::stages::synthetic::symbol_table;
use foldhash::HashMap;
use relink_elf::{self as elf, LE};

/// Runs the scripts over `layout`, with the symbols of `state`. Returns the bytes that the scripts themselves
/// write.
pub fn replay(
    config: &LinkConfig,
    state: &State,
    layout: &mut Layout,
    (parts, chunks): (&[PartId], &mut FileLayout),
    is_final: bool,
) -> Result<Vec<FillBytes>, FullLinkReason> {
    let locate = |name: &str| {
        let record = state.symbol(state.find(key_of(name.as_bytes()))?);
        let (symbol_kind, resolved) = (record.kind(), record.resolved);
        let is_its_section =
            |section: &crate::stages::layout::OutputSection| section.header_index == resolved.section;
        let section = layout.sections.find_index(|section| section.has_header() && is_its_section(section));
        (symbol_kind.is_own_definition() && symbol_kind != SymbolKind::Assigned).then(|| {
            section.map_or(InputSymbol::Absolute(resolved.address), |section| {
                InputSymbol::InSection(section, resolved.address)
            })
        })
    };
    let known: HashMap<_, _> =
        config.script_symbols.names().filter_map(|name| Some((name, locate(name)?))).collect();
    let input_symbol = &|name: &str| known.get(name).copied();
    let provisions = &config.script_symbols.provisions(|key| state.reference_flags_of(key));
    replay::run(layout, config, Replay { parts, chunks, input_symbol, provisions, is_final }).map_err(
        |error| {
            let name = |section: OutputSectionIndex| layout.sections[section].name.escape_ascii().to_string();
            match error {
                ReplayError::Script(error) => error.into(),
                ReplayError::Outgrown(section) if layout.sections[section].capacity == 0 => {
                    FullLinkReason::NewSection(name(section))
                }
                ReplayError::Outgrown(section) => FullLinkReason::ReserveUsedUp(name(section)),
                ReplayError::Moved(section) => FullLinkReason::SectionChanged(name(section)),
            }
        },
    )
}

/// Runs the scripts, which lay out the given arrays afresh, and writes the data and fill that they put
/// between chunks.
pub fn replay_and_write(
    db: &mut Database,
    draft: &mut Draft,
    arrays: (&[PartId], &mut FileLayout),
    is_final: bool,
) -> Result<(), FullLinkReason> {
    if !db.state.root.layout.has_scripts() {
        return Ok(());
    }
    let mut layout = std::mem::take(&mut db.state.root.layout);
    for fill_bytes in replay(db.config, db.state, &mut layout, arrays, is_final)? {
        fill_bytes.render(&layout.sections).for_each(|(offset, bytes)| draft.patch.write(offset, bytes));
    }
    db.state.root.layout = layout;
    Ok(())
}

/// Gives the scripts' symbols their values. Every chunk must have its address.
pub fn run(db: &mut Database, draft: &mut Draft) -> Result<(), FullLinkReason> {
    replay_and_write(db, draft, (&[], &mut FileLayout::default()), false)
}

/// Runs the scripts once more, when `.symtab` and `.eh_frame_hdr` have their final sizes. Checks their
/// assertions, and that none of their symbols has moved since references to it were written.
pub fn confirm(db: &mut Database, draft: &mut Draft) -> Result<(), FullLinkReason> {
    db.state.root.layout.measure_sections();
    let old = db.state.root.layout.script_symbols.clone();
    replay_and_write(db, draft, (&[], &mut FileLayout::default()), true)?;
    let moved = db.state.root.layout.script_symbols.iter().zip(&old).find(|(new, old)| new != old);
    moved.map_or(Ok(()), |((name, ..), _)| Err(FullLinkReason::ScriptSymbolChanged(name.clone())))
}

pub fn locate_linker_symbols(db: &mut Database, worklist: &Worklist, draft: &mut Draft, is_renumbered: bool) {
    for (symbol_id, name) in db.state.root.linker_symbols.clone() {
        let (old, place) =
            (*db.state.symbol(symbol_id), db.state.root.layout.linker_symbol(db.config, &name));
        db.change_symbol(symbol_id, |record| (record.resolved.address, record.resolved.section) = place);
        let is_moved = place != (old.resolved.address, old.resolved.section) || is_renumbered;
        if is_moved {
            db.forget_section(symbol_id);
        }
        if is_moved
            && old.resolved.flags.contains(SymbolFlags::LOCAL)
            && !worklist.rewritten().contains(&old.winner)
        {
            patch_local_symbol(db, draft, symbol_id, &name);
        }
    }
}

/// Patches the `.symtab` entry of a hidden symbol that the linker defines. It is among the last local symbols
/// of the file that won it.
fn patch_local_symbol(db: &Database, draft: &mut Draft, symbol_id: SymbolId, name: &[u8]) -> Option<()> {
    let encoding = db.config.arch.encoding();
    let image = draft.image;
    let (layout, record) = (&db.state.root.layout, db.state.symbol(symbol_id));
    let chunks = db.state.store.slice(db.state.file(record.winner).chunks);
    let chunk = chunks.iter().find(|chunk| chunk.part == SyntheticSection::LocalSymbols.part())?;
    let start = layout.file_offset(chunk.part, chunk.offset)?;
    let strtab = &image[layout.table_offset(SyntheticSection::Strtab)? as usize..];
    let symbols = encoding.decode::<elf::Symbol>(&image[start as usize..][..chunk.size as usize]);
    let index = symbols.iter().rposition(|symbol| elf::string_at(strtab, symbol.st_name.get(LE)) == name)?;
    let entry = symbol_table::entry(&record.resolved, symbols[index].st_name.get(LE), &layout.bases);
    draft.patch.write_field(start + index as u64 * encoding.symbol_size(), &encoding.encode_one(&entry));
    Some(())
}
