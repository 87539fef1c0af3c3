//! One object's view of the resolution. Later stages work on an object through this alone.

use super::describe::flags_in_object;
use crate::base::id::{SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::SymbolFlags;

#[derive(Default)]
pub struct ObjectResolution {
    /// By symbol. Empty for a shared library, which has no relocations to plan.
    pub symbol_flags: IdVec<SymbolIndex, SymbolFlags>,
    /// By symbol: the section that defines it, if that can be live, or else zero.
    pub defining_sections: IdVec<SymbolIndex, SectionIndex>,
    /// By mention: whether it is the one that won its name.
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
