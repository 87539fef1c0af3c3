//! Runs the scripts again, and moves the symbols that they and the linker define.

use super::Update;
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
pub(super) fn replay(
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

impl Update<'_> {
    /// Lays out `pieces` afresh in their parts, and writes what the scripts put between pieces.
    pub(super) fn replay_scripts(
        &mut self,
        arrays: (&[PartId], &mut Share),
        is_final: bool,
    ) -> Result<(), Reason> {
        if !self.state.root.layout.has_scripts() {
            return Ok(());
        }
        let mut layout = std::mem::take(&mut self.state.root.layout);
        for filling in replay(self.rules, self.state, &mut layout, arrays, is_final)? {
            filling.render(&layout.sections).for_each(|(offset, bytes)| self.patch.write(offset, bytes));
        }
        self.state.root.layout = layout;
        Ok(())
    }

    /// Once every piece has its address.
    pub(super) fn run_scripts(&mut self) -> Result<(), Reason> {
        self.replay_scripts((&[], &mut Share::default()), false)
    }

    /// Once the last tables have their sizes: checks the scripts' assertions, and that their symbols have stayed.
    pub(super) fn confirm_scripts(&mut self) -> Result<(), Reason> {
        self.state.root.layout.measure_sections();
        let old = self.state.root.layout.script_symbols.clone();
        self.replay_scripts((&[], &mut Share::default()), true)?;
        let moved = self.state.root.layout.script_symbols.iter().zip(&old).find(|(new, old)| new != old);
        moved.map_or(Ok(()), |((name, ..), _)| Err(Reason::ScriptSymbolChanged(name.clone())))
    }

    pub(super) fn locate_linker_symbols(&mut self, image: &[u8]) {
        for (name, text) in self.state.root.linker_names.clone() {
            let (old, place) =
                (*self.state.name(name), self.state.root.layout.linker_symbol(self.rules, &text));
            self.change_name(name, |record| (record.target.address, record.target.section) = place);
            let is_moved = place != (old.target.address, old.target.section) || self.is_renumbered;
            if is_moved {
                // This has its entries written again, even if only their section's index may be out of date.
                self.originals.entry(name).or_insert(old).target.section = u32::MAX;
            }
            if is_moved && old.target.class.contains(Class::LOCAL) && !self.rendered.contains(&old.winner) {
                self.patch_local_symbol(name, &text, image);
            }
        }
    }

    /// A hidden symbol is listed last among the local symbols of the file that won it.
    fn patch_local_symbol(&mut self, name: NameId, text: &[u8], image: &[u8]) -> Option<()> {
        let (layout, record) = (&self.state.root.layout, self.state.name(name));
        let pieces = self.state.store.slice(self.state.file(record.winner).pieces);
        let piece = pieces.iter().find(|piece| piece.part == Table::Locals.part())?;
        let start = layout.file_offset(piece.part, piece.offset.into())?;
        let names = &image[layout.table_offset(Table::SymbolNames)? as usize..];
        let symbols: &[elf::Symbol] = elf::records(&image[start as usize..][..piece.size as usize]);
        let index =
            symbols.iter().rposition(|symbol| elf::string_at(names, symbol.st_name.get(LE)) == text)?;
        let entry = symbol_table::entry(&record.target, symbols[index].st_name.get(LE), &layout.anchors);
        self.patch.write_field(start + index as u64 * SYMBOL_SIZE, elf::bytes_of(&entry));
        Some(())
    }
}
