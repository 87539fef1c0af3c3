//! The internal file: what the command line and the scripts define and refer to, as an object.

use super::Object;
use crate::base::id::{Id, SymbolIndex};
use crate::base::id_vec::IdSlice;
use crate::base::key::Key;
use crate::input::{InputFile, Source};
use crate::model::naming::key_of;
use crate::model::symbol_ref::RefInfo;
use crate::options::InputState;
use relink_elf::{self as elf, StringTable};

pub fn internal_file<'a>(names: impl Iterator<Item = (&'a str, RefInfo)>) -> (Object, Vec<Key>) {
    let input = InputFile::in_memory("the command line", InputState::default(), &[]);
    let mut object = Object::empty(Source { input, member: None, bytes: &[] });
    let mut strings = StringTable::default();
    let mut symbols = vec![elf::Symbol::default()];
    let mut keys = Vec::new();
    for (name, ref_info) in names {
        let section = if ref_info.kind().defines() { elf::SHN_ABS } else { elf::SHN_UNDEF };
        object.add_symbol_ref(SymbolIndex::new(symbols.len()), name.len(), ref_info);
        let info = elf::symbol_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
        symbols.push(elf::symbol(strings.add(name.as_bytes()), info, 0, section, 0, 0));
        keys.push(key_of(name.as_bytes()));
    }
    object.first_global = SymbolIndex(1);
    object.symbols = IdSlice::new(symbols.leak());
    object.symbol_names = strings.0.leak();
    (object, keys)
}
