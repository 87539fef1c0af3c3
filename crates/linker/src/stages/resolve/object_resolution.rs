//! One object's view of the resolution. Later stages work on an object through this alone.

use super::describe::flags_in_object;
use crate::base::id::SymbolId;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::SymbolFlags;

#[derive(Default)]
pub struct ObjectResolution {
    /// By symbol. Empty for a shared library, which has no relocations to plan.
    pub symbol_flags: Vec<SymbolFlags>,
    /// By symbol: the section that defines it, if that can be live, or else zero.
    pub defining_sections: Vec<u32>,
    /// By mention: whether it is the one that won its name.
    pub wins: Vec<bool>,
}

impl ObjectResolution {
    pub fn new(object: &Object, wins: Vec<bool>, flags_of: impl Fn(SymbolId) -> SymbolFlags) -> Self {
        if object.library.is_some() {
            return Self { wins, ..Self::default() };
        }
        let locals = (0..object.first_global).map(|symbol| flags_in_object(object, symbol));
        let globals = object.symbol_refs[..object.global_count()]
            .iter()
            .map(|symbol_ref| flags_of(symbol_ref.symbol_id));
        let symbol_flags = locals.chain(globals).collect();
        let symbol_section = |symbol: usize| match object.symbol_section(symbol) {
            SymbolSection::Section(index)
                if object.sections.get(index).is_some_and(|section| section.kind.is_copied()) =>
            {
                index as u32
            }
            _ => 0,
        };
        Self {
            symbol_flags,
            defining_sections: (0..object.symbols.len()).map(symbol_section).collect(),
            wins,
        }
    }

    pub fn won(&self) -> impl Iterator<Item = usize> {
        self.wins.iter().enumerate().filter_map(|(symbol_ref, &wins)| wins.then_some(symbol_ref))
    }
}
