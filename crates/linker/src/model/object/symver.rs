//! Joins a definition to the versioned name that `.symver` has given it.
//!
//! `.symver f, f@V` leaves two symbols at one place, `f` and `f@V`. They are one definition, and the output
//! must not export the plain one beside the other.

use super::Object;
use crate::base::id::{Id, SymbolIndex, SymbolRefIndex};
use crate::base::key::Key;
use crate::model::naming::{Naming, Spelling};
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use foldhash::HashMap;
use relink_elf::LE;

impl Object {
    /// `versioned` are the definitions that have a version in their names, and `keys` those of the global symbols.
    pub(super) fn join_versions(&mut self, naming: &Naming, versioned: &[SymbolRefIndex], keys: &mut [Key]) {
        let mut by_name: HashMap<Key, Vec<SymbolRefIndex>> = HashMap::default();
        for &index in versioned {
            by_name.entry(Key::of(self.spelling(index).name)).or_default().push(index);
        }
        let mut pairs = Vec::new();
        for plain in self.global_refs().indexes().collect::<Vec<_>>() {
            let Some(namesakes) = by_name.get(&keys[plain.index()]) else { continue };
            let symbol_kind = self.symbol_refs[plain].ref_info.kind();
            if !matches!(symbol_kind, SymbolKind::Override | SymbolKind::Strong | SymbolKind::Weak)
                || namesakes.contains(&plain)
            {
                continue;
            }
            let is_default = |&index: &SymbolRefIndex| self.spelling(index).is_default;
            let twins = namesakes.iter().copied().filter(|&index| self.is_same_definition(plain, index));
            let Some(twin) = twins.min_by_key(|index| !is_default(index)) else { continue };
            pairs.push((plain, twin));
            if is_default(&twin) {
                // Both have the plain name's key already.
            } else if namesakes.iter().any(is_default) {
                // The plain name is another definition's, so this symbol only refers to its twin. A weak one
                // yields to that definition.
                self.symbol_refs[plain].ref_info = RefInfo::of(SymbolKind::Undefined);
                if symbol_kind == SymbolKind::Weak {
                    pairs.pop();
                    continue;
                }
                keys[plain.index()] = keys[twin.index()];
            } else if naming.is_relocatable || symbol_kind == SymbolKind::Weak {
                // The final link needs both names. So does this one, until it is known whether `NAME` loses
                // to another file's.
                continue;
            } else {
                // The name is retired. Other objects still reach it as `NAME`, so that is the symbol to export.
                self.symbol_refs[twin].ref_info = RefInfo::of(SymbolKind::Alias);
            }
            self.respelled.push((plain, self.symbol_name(self.symbol_of(twin))));
        }
        self.respelled.sort_unstable();
        self.twins = pairs;
    }

    /// Makes a retired definition two again.
    pub fn part_twins(&mut self, plain: SymbolRefIndex, twin: SymbolRefIndex) {
        self.twins.retain(|&(other, _)| other != plain);
        self.respelled.retain(|&(other, _)| other != plain);
        let is_discarded = self.symbol_refs[twin].ref_info.is_discarded();
        let ref_info = RefInfo::new(SymbolKind::Strong, self.elf_symbol(twin).st_visibility());
        self.symbol_refs[twin].ref_info = ref_info.with_discarded(is_discarded);
    }

    /// Gives a definition a version.
    pub fn respell(&mut self, symbol_ref: SymbolRefIndex, spelling: &'static [u8]) {
        if let Err(place) = self.respelled.binary_search_by_key(&symbol_ref, |&(index, _)| index) {
            self.respelled.insert(place, (symbol_ref, spelling));
        }
    }

    fn spelling(&self, symbol_ref: SymbolRefIndex) -> Spelling<'static> {
        Spelling::new(self.symbol_name(self.symbol_of(symbol_ref)))
    }

    fn is_same_definition(&self, one: SymbolRefIndex, other: SymbolRefIndex) -> bool {
        let definition = |index: SymbolIndex| {
            let symbol = &self.symbols[index];
            (self.symbol_section(index), symbol.st_value.get(LE), symbol.st_bind(), symbol.st_visibility())
        };
        definition(self.symbol_of(one)) == definition(self.symbol_of(other))
    }
}
