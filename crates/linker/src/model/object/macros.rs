//! Lets all units share one copy of each header's macros, under `gcc -g3`.
//!
//! gcc puts a header's table in a COMDAT group, but a unit imports it through a local symbol, which cannot refer to
//! another file's copy. So each such group is given a weak, hidden symbol, named as its signature is, and the
//! imports are pointed at that. From there on it is resolved and updated as an inline function is.

use super::{Object, SymbolSection};
use crate::base::id::{Id, SectionIndex, SymbolIndex};
use crate::base::id_vec::IdSlice;
use relink_elf::{self as elf, LE};

impl Object {
    /// Whether a section is a table of macros, for the program or for a later compiler.
    #[inline]
    pub(super) fn holds_macros(&self, section: SectionIndex) -> bool {
        self.headers.has_index(section)
            && !self.has_flag(section, elf::SHF_ALLOC)
            && self.section_name(section).ends_with(b"debug_macro")
    }

    /// Appends a symbol for each of `tables`, which come with their groups' signatures.
    #[cold]
    pub(super) fn add_macro_symbols(&mut self, mut tables: Vec<(SectionIndex, SymbolIndex)>) {
        tables.sort_unstable();
        let (mut symbols, mut extended_indexes) = (self.symbols.to_vec(), self.extended_indexes.to_vec());
        extended_indexes.resize(symbols.len(), elf::Word::new(LE, 0));
        for &(table, signature) in &tables {
            let name = self.symbols[signature].st_name.get(LE);
            let info = elf::symbol_info(elf::STB_WEAK, elf::STT_NOTYPE);
            symbols.push(elf::symbol(name, info, elf::STV_HIDDEN, elf::short_index(table.0), 0, 0));
            extended_indexes.push(elf::Word::new(LE, table.0));
        }
        (self.symbols, self.extended_indexes) = (IdSlice::new(symbols.leak()), extended_indexes.leak());
        self.macro_tables = tables.into_iter().map(|(table, _)| table).collect();
    }

    /// The symbol that was added for a table, if any.
    pub(super) fn macro_symbol(&self, table: SectionIndex) -> Option<SymbolIndex> {
        Some(SymbolIndex::new(self.own_symbol_count() + self.macro_tables.binary_search(&table).ok()?))
    }

    /// How many symbols the file itself has. The others are in no table of the output, and in no report.
    #[inline]
    pub fn own_symbol_count(&self) -> usize {
        self.symbols.len() - self.macro_tables.len()
    }

    #[inline]
    pub fn is_macro_symbol(&self, symbol: SymbolIndex) -> bool {
        symbol.index() >= self.own_symbol_count()
    }

    /// Points the imports at the added symbols. Call it once all sections are classified.
    pub fn redirect_macro_imports(&mut self) {
        if self.macro_tables.is_empty() {
            return;
        }
        for section in self.sections.indexes() {
            let input = self.sections[section];
            if !input.kind.is_copied() || !input.has_relocations() || !self.holds_macros(section) {
                continue;
            }
            let redirected = |relocation: &elf::Relocation| {
                let local = Some(SymbolIndex::of(relocation)).filter(|&symbol| symbol < self.first_global)?;
                let SymbolSection::Section(table) = self.symbol_section(local) else { return None };
                let (offset, kind) = (relocation.r_offset.get(LE), relocation.r_type(LE, false));
                let addend =
                    self.symbols[local].st_value.get(LE).wrapping_add_signed(relocation.r_addend.get(LE));
                Some(elf::relocation(offset, kind, self.macro_symbol(table)?.0, addend))
            };
            let old = self.relocations(section);
            if old.iter().any(|relocation| redirected(relocation).is_some()) {
                let new =
                    old.iter().map(|relocation| redirected(relocation).unwrap_or(*relocation)).collect();
                self.replace_relocations(input.relocations, new);
            }
        }
    }
}
