//! Turns a unit's entries into the names that it has in `.gdb_index`.
//!
//! Most names recur in many units, and most of an edited unit's names are as before. So a name is kept as a
//! key, a scope and its own part, and is spelled out only when the index lacks it.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use super::entries::{Entries, Entry, Language, Walked};
use super::format::{FUNCTION, OTHER, STATIC, TYPE, VARIABLE};
use super::sections::Sections;
use super::spelling;
use crate::base::key::Key;
use foldhash::HashMap;
use gimli::Reader as _;
use gimli::constants::*;
use relink_elf::arch::Arch;
use relink_elf::dwarf::Reader;
use relink_elf::string_at;
use std::sync::OnceLock;

const ANONYMOUS: &[u8] = b"(anonymous namespace)";
/// Bounds the chains of scopes and of declarations, which damaged input could close into loops.
const MAX_STEPS: usize = 64;

#[derive(Clone, Copy)]
pub struct Name {
    /// The highest 56 bits of its key, and its kind. It tells a unit's names apart.
    pub tag: u64,
    rest_of_key: u32,
    scope: u32,
    own: &'static [u8],
}

impl Name {
    /// In `tag`: the parts that [`spelling::is_doubtful`] are left as the compiler wrote them.
    const KEEPS_DOUBTFUL: u8 = 1;

    pub fn kind_in(tag: u64) -> u8 {
        tag as u8 & !Self::KEEPS_DOUBTFUL
    }

    /// Names with the same key have the same text.
    pub fn key(&self) -> (u64, u32) {
        (self.tag >> 8, self.rest_of_key)
    }
}

struct Scope {
    /// `None` for the global scope of a language.
    parent: Option<u32>,
    own: &'static [u8],
    key: Key,
    language: Language,
    /// These two are true if they are of any scope around it.
    is_doubtful: bool,
    is_anonymous: bool,
    /// What it puts before a name, in each of the two spellings.
    prefixes: [OnceLock<Vec<u8>>; 2],
}

/// The scopes of one object's names.
#[derive(Default)]
pub struct Scopes(Vec<Scope>);

impl Scope {
    fn key_of(&self, own: &[u8]) -> Key {
        Key::of(bytemuck::bytes_of(&[self.key, Key::of(own)]))
    }

    fn is_doubtful_with(&self, own: &[u8]) -> bool {
        self.is_doubtful || self.language == Language::Cxx && spelling::is_doubtful(own)
    }
}

impl Scopes {
    fn add(&mut self, scope: Scope) -> u32 {
        self.0.push(scope);
        self.0.len() as u32 - 1
    }

    fn add_global(&mut self, language: Language) -> u32 {
        let (key, prefixes) = (Key::of(&[language as u8]), Default::default());
        self.add(Scope {
            parent: None,
            own: &[],
            key,
            language,
            is_doubtful: false,
            is_anonymous: false,
            prefixes,
        })
    }

    fn add_inner(&mut self, parent: u32, own: &'static [u8]) -> u32 {
        let outer = &self.0[parent as usize];
        self.add(Scope {
            parent: Some(parent),
            own,
            key: outer.key_of(own),
            language: outer.language,
            is_doubtful: outer.is_doubtful_with(own),
            is_anonymous: outer.is_anonymous || own == ANONYMOUS,
            prefixes: Default::default(),
        })
    }

    fn add_name(&self, scope: u32, own: &'static [u8], kind: u8, names: &mut Vec<Name>) {
        if own.is_empty() {
            return;
        }
        let outer = &self.0[scope as usize];
        let key = outer.key_of(own);
        let name = |key: Key, bits: u8| Name {
            tag: key.high & !0xff | u64::from(bits),
            rest_of_key: key.low,
            scope,
            own,
        };
        names.push(name(key, kind));
        if outer.is_doubtful_with(own) {
            names.push(name(key.within(1), kind | Name::KEEPS_DOUBTFUL));
        }
    }

    /// Appends a name's text.
    pub fn spell(&self, name: &Name, text: &mut Vec<u8>) {
        self.spell_in(name.scope, name.own, name.tag as u8 & Name::KEEPS_DOUBTFUL != 0, text);
    }

    fn spell_in(&self, scope: u32, own: &[u8], keeps_doubtful: bool, text: &mut Vec<u8>) {
        let scope = &self.0[scope as usize];
        if let Some(parent) = scope.parent {
            text.extend_from_slice(scope.prefixes[usize::from(keeps_doubtful)].get_or_init(|| {
                let mut prefix = Vec::new();
                self.spell_in(parent, scope.own, keeps_doubtful, &mut prefix);
                prefix.extend_from_slice(if scope.language == Language::Dotted { b"." } else { b"::" });
                prefix
            }));
        }
        if matches!(scope.language, Language::C | Language::Cxx)
            && !(keeps_doubtful && spelling::is_doubtful(own))
        {
            spelling::push_canonical(own, text);
        } else {
            text.extend_from_slice(own);
        }
    }

    /// The names of a skeleton unit, whose entries are in another file.
    pub(super) fn names_from_lists(&mut self, lists: &[List]) -> Vec<Name> {
        // A skeleton does not say its language. Names of others seldom parse as C++, and then stay as they are.
        let (global, mut names) = (self.add_global(Language::Cxx), Vec::new());
        for &(mut rest, width) in lists {
            // An entry is an offset, a kind and a name. The last is only an offset.
            while let Some([kind, text @ ..]) = rest.get(width..).filter(|entry| entry.len() > 1) {
                let own = string_at(text, 0);
                let kind = kind & 0xf0;
                self.add_name(global, own, kind, &mut names);
                // gcc and GDB disagree on which enumerators are global.
                if kind & !STATIC == VARIABLE {
                    self.add_name(global, own, kind ^ STATIC, &mut names);
                }
                rest = text.get(own.len() + 1..).unwrap_or_default();
            }
        }
        sorted(names)
    }
}

fn sorted(mut names: Vec<Name>) -> Vec<Name> {
    names.sort_unstable_by_key(|name| name.tag);
    names.dedup_by_key(|name| name.tag);
    names
}

/// The entries for one unit in `.debug_gnu_pubnames` or `.debug_gnu_pubtypes`, and the size of the offset
/// that each entry starts with.
type List = (&'static [u8], usize);

/// The compiler's lists of names, by their units' offsets.
pub(super) fn compiler_lists(arch: Arch, sections: &Sections) -> gimli::Result<HashMap<usize, Vec<List>>> {
    let mut lists: HashMap<usize, Vec<List>> = HashMap::default();
    for &section in &sections.name_lists {
        let mut relocated = Vec::new();
        sections.relocate(arch, section, &mut relocated);
        let whole = Reader::new(&relocated, gimli::LittleEndian);
        let mut rest = whole;
        while !rest.is_empty() {
            let (length, format) = rest.read_initial_length()?;
            let mut list = rest.split(length)?;
            let (_version, unit, _size) =
                (list.read_u16()?, list.read_offset(format)?, list.read_offset(format)?);
            let entries = &sections.object.contents(section)[list.offset_from(whole)..][..list.len()];
            lists.entry(unit).or_default().push((entries, format.word_size().into()));
        }
    }
    Ok(lists)
}

/// Names the entries of an object's units.
pub(super) struct Namer<'a> {
    entries: &'a Entries,
    scopes: &'a mut Scopes,
    /// By entry: the scope that it is, once that is needed.
    scope_of: Vec<Option<u32>>,
    names: Vec<Name>,
}

/// An entry, with what it takes from the declarations that it completes.
struct Completed {
    own: Option<&'static [u8]>,
    parent: Option<u32>,
    is_external: bool,
}

impl<'a> Namer<'a> {
    pub fn new(entries: &'a Entries, scopes: &'a mut Scopes) -> Self {
        Self { entries, scopes, scope_of: vec![None; entries.all.len()], names: Vec::new() }
    }

    fn complete(&self, entry: &Entry) -> Completed {
        let (mut name, mut parent, mut is_external) = (None, None, false);
        for link in std::iter::successors(Some(entry), |link| self.entries.origin(link)).take(MAX_STEPS) {
            (name, parent) = (name.or(link.name), link.parent);
            is_external |= link.is_external;
        }
        let anonymous = (entry.tag == DW_TAG_namespace).then_some(ANONYMOUS);
        Completed { own: name.map(|name| string_at(name, 0)).or(anonymous), parent, is_external }
    }

    fn scope(&mut self, entry: Option<u32>, global: u32, depth: usize) -> u32 {
        let Some(index) = entry.filter(|_| depth < MAX_STEPS).map(|index| index as usize) else {
            return global;
        };
        if let Some(scope) = self.scope_of[index] {
            return scope;
        }
        let entry = &self.entries.all[index];
        let Completed { own, parent, .. } = self.complete(entry);
        let outer = self.scope(parent, global, depth + 1);
        let Some(own) = own.filter(|_| entry.qualifies) else { return outer };
        // Newer versions of GDB find a name only if its scope is in the index too. A class that is only declared
        // must not be listed as a type, since GDB looks for a type in just the first unit that has it.
        if !entry.is_symbol {
            self.scopes.add_name(outer, own, OTHER, &mut self.names);
        }
        *self.scope_of[index].insert(self.scopes.add_inner(outer, own))
    }

    /// A unit's names, and [`super::IndexedUnit::main`].
    pub fn names_of(&mut self, unit: &Walked) -> (Vec<Name>, Option<(DwLang, Name)>) {
        let (language, entries) = (unit.language, self.entries);
        let global = self.scopes.add_global(language);
        let mut main = None;
        self.names.reserve(entries.all[unit.entries.clone()].iter().filter(|entry| entry.is_symbol).count());
        for index in unit.entries.clone().filter(|&index| entries.all[index].is_symbol) {
            let entry = &entries.all[index];
            let Completed { own: Some(own), parent, is_external } = self.complete(entry) else { continue };
            let scope = self.scope(parent.filter(|_| language != Language::C), global, 0);
            let (kind, first) = (kind(entry.tag, language, is_external), self.names.len());
            self.scopes.add_name(scope, own, kind, &mut self.names);
            // GDB takes the first unit that has a global type, but each unit has its own anonymous namespace. And
            // for other languages it has rules of its own on what is global.
            let is_unsure = matches!(language, Language::Dotted | Language::Other);
            if is_unsure || kind == TYPE && self.scopes.0[scope as usize].is_anonymous {
                self.scopes.add_name(scope, own, kind ^ STATIC, &mut self.names);
            }
            if unit.main == Some(index) && (scope != global || own != b"main") {
                main = self.names.get(first).map(|&name| (unit.code, name));
            }
        }
        for &(index, name) in &unit.linkage_names {
            let entry = &entries.all[index];
            let kind = kind(entry.tag, language, self.complete(entry).is_external);
            self.scopes.add_name(global, string_at(name, 0), kind, &mut self.names);
        }
        (sorted(std::mem::take(&mut self.names)), main)
    }
}

/// GDB looks for a name among the global symbols and then among the static ones, and reads a unit only for the
/// search that its kind says.
fn kind(tag: DwTag, language: Language, is_external: bool) -> u8 {
    let static_unless = |is_global: bool| if is_global { 0 } else { STATIC };
    match tag {
        DW_TAG_subprogram | DW_TAG_inlined_subroutine => FUNCTION | static_unless(is_external),
        DW_TAG_variable | DW_TAG_constant => VARIABLE | static_unless(is_external),
        DW_TAG_enumerator => VARIABLE | static_unless(language == Language::Cxx),
        DW_TAG_module => OTHER,
        DW_TAG_namespace | DW_TAG_imported_declaration => TYPE,
        DW_TAG_class_type | DW_TAG_structure_type | DW_TAG_union_type | DW_TAG_enumeration_type => {
            TYPE | static_unless(language == Language::Cxx)
        }
        _ => TYPE | STATIC,
    }
}
