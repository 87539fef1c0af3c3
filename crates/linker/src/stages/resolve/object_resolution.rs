//! The outcome of resolution for one object, which is all that later stages need to process it.

use super::describe::flags_in_object;
use crate::base::id::{SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::SymbolFlags;

#[derive(Default)]
pub struct ObjectResolution {
    /// Empty for a shared library, which has no relocations to plan.
    pub symbol_flags: IdVec<SymbolIndex, SymbolFlags>,
    /// The section that defines each symbol, or `NONE` if it is in no section that can be live.
    pub defining_sections: IdVec<SymbolIndex, SectionIndex>,
    /// Whether each `SymbolRef` is the winner of its symbol.
    pub wins: IdVec<SymbolRefIndex, bool>,
}

impl ObjectResolution {
    pub fn new(
        object: &Object,
        wins: IdVec<SymbolRefIndex, bool>,
        flags_of: impl Fn(SymbolId) -> SymbolFlags,
    ) -> Self {
        if object.library.is_some() {
            return Self { wins, ..Self::default() };
        }
        let locals = object.local_symbols().indexes().map(|symbol| flags_in_object(object, symbol));
        let globals = object.global_refs().iter().map(|symbol_ref| flags_of(symbol_ref.symbol_id));
        let symbol_flags = locals.chain(globals).collect();
        let defining_section = |symbol: SymbolIndex| match object.symbol_section(symbol) {
            SymbolSection::Section(index)
                if object.sections.get(index).is_some_and(|section| section.kind.is_copied()) =>
            {
                index
            }
            _ => SectionIndex::NONE,
        };
        Self {
            symbol_flags,
            defining_sections: object.symbols.indexes().map(defining_section).collect(),
            wins,
        }
    }

    pub fn won(&self) -> impl Iterator<Item = SymbolRefIndex> {
        self.wins.enumerated().filter_map(|(symbol_ref, &wins)| wins.then_some(symbol_ref))
    }
}
