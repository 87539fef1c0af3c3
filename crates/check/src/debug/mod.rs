//! What one file's debug info says of its classes, definitions and declarations.

mod entries;
mod type_reader;
mod types;

pub use types::{Difference, Layout, Names, ScalarClass, Type};

use crate::names::{self, NameId};
use crate::place::Place;
use entries::{Entries, Entry};
use foldhash::{HashMap, HashSet};
use gimli::constants as dw;
use relink_linker::dwarf::{self, DebugSections, UnitRef};
use relink_linker::inspect::{ElfFile, Symbol};
use std::path::Path;
use std::sync::{Arc, Mutex};
use type_reader::{Detail, TypeReader};

#[derive(Default)]
pub struct DebugInfo {
    pub coverage: Coverage,
    /// How each unit was compiled.
    pub builds: Vec<Build>,
    pub classes: Vec<Class>,
    /// The external functions and variables that are defined here, or inlined here, by name.
    pub definitions: Vec<Definition>,
    /// The type of each global symbol that the file defines or refers to, by name.
    pub declarations: Vec<Declaration>,
}

#[derive(Default, Clone, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Absent,
    /// The entries are in a `.dwo` file.
    Split,
    /// `-g1` or `-gline-tables-only`.
    LinesOnly,
    Damaged(String),
    OtherLanguage,
    Full,
}

pub struct Build {
    pub is_cxx: bool,
    pub is_optimized: bool,
    /// The language and the options that shape code, which only gcc records.
    pub flags: Option<Vec<String>>,
}

pub struct Class {
    pub name: Arc<str>,
    pub layout: Arc<Layout>,
    pub place: Option<Place>,
}

pub struct Definition {
    pub id: NameId,
    pub name: Box<[u8]>,
    pub place: Place,
    /// The value of a constant, which optimised code holds nowhere else.
    pub value: Option<i64>,
    pub is_cxx: bool,
    /// Written by the compiler, whose place says where it was first needed.
    pub is_implicit: bool,
}

pub struct Declaration {
    pub id: NameId,
    pub is_definition: bool,
    pub r#type: Type,
    pub place: Option<Place>,
}

/// Each distinct class once, however many objects describe it.
#[derive(Default)]
pub struct SharedClasses(Mutex<HashMap<NameAndFingerprint, Arc<Layout>>>);

type NameAndFingerprint = (Arc<str>, u64);

impl SharedClasses {
    fn share(&self, classes: &mut [Class]) {
        let mut shared = self.0.lock().unwrap();
        for class in classes {
            let entry = shared.entry((class.name.clone(), class.layout.fingerprint));
            class.name = entry.key().0.clone();
            class.layout = entry.or_insert_with(|| class.layout.clone()).clone();
        }
    }
}

impl DebugInfo {
    /// `globals` are the symbols by which the file is linked.
    pub fn read(file: &ElfFile, globals: &[Symbol], shared: &SharedClasses) -> Self {
        // A Rust program's debug info is large, and would be relocated only to be passed over.
        let compiler = file.section_named(".comment").filter(|_| file.is_relocatable);
        if compiler.is_some_and(|compiler| compiler.data.starts_with(b"\0rustc")) {
            return Self { coverage: Coverage::OtherLanguage, ..Self::default() };
        }
        let mut info = Self::default();
        if let Err(error) = info.read_units(file, globals, shared) {
            return Self { coverage: Coverage::Damaged(error.to_string()), ..Self::default() };
        }
        // A definition sorts before the declarations of its name.
        info.declarations.sort_by_key(|declaration| (declaration.id, !declaration.is_definition));
        info.declarations.dedup_by_key(|declaration| declaration.id);
        info.definitions.sort_by_key(|definition| definition.id);
        info.definitions.dedup_by_key(|definition| definition.id);
        info
    }

    pub fn definition(&self, id: NameId) -> Option<&Definition> {
        let index = self.definitions.binary_search_by_key(&id, |definition| definition.id).ok()?;
        Some(&self.definitions[index])
    }

    pub fn declaration(&self, id: NameId) -> Option<&Declaration> {
        let index = self.declarations.binary_search_by_key(&id, |declaration| declaration.id).ok()?;
        Some(&self.declarations[index])
    }

    fn read_units(
        &mut self,
        file: &ElfFile,
        globals: &[Symbol],
        shared: &SharedClasses,
    ) -> anyhow::Result<()> {
        let sections = DebugSections::load(file)?;
        let (dwarf, headers) = (sections.dwarf(), sections.unit_headers()?);
        if headers.is_empty() {
            return Ok(());
        }
        let globals =
            globals.iter().filter(|symbol| !symbol.is_local()).map(|symbol| NameId::of(symbol.name));
        let globals: HashSet<_> = globals.collect();
        for header in headers {
            let is_type_unit = matches!(header.type_(), gimli::UnitType::Type { .. });
            let unit = dwarf.unit(header)?;
            let entries = Entries::read(&dwarf, &unit)?;
            let coverage = match (unit.dwo_id, entries.is_c() || entries.is_cxx()) {
                (Some(_), _) => Coverage::Split,
                (_, false) => Coverage::OtherLanguage,
                _ if describes_types(&entries) => Coverage::Full,
                _ => Coverage::LinesOnly,
            };
            if matches!(coverage, Coverage::Full | Coverage::LinesOnly) {
                if !is_type_unit {
                    self.builds.push(Build::of(&entries));
                }
                let first_class = self.classes.len();
                let reader = UnitReader {
                    entries: &entries,
                    types: TypeReader::new(&entries),
                    paths: source_paths(unit.unit_ref(&dwarf)),
                    globals: &globals,
                    has_types: coverage == Coverage::Full,
                };
                reader.add_to(self);
                shared.share(&mut self.classes[first_class..]);
            }
            if self.coverage != Coverage::Full {
                self.coverage = coverage;
            }
        }
        Ok(())
    }
}

/// Without types every function would seem to be `void f()`.
fn describes_types(entries: &Entries) -> bool {
    entries.all.iter().any(|entry| entry.type_offset.is_some() || entry.is_prototyped || entry.is_record())
}

impl Build {
    fn of(entries: &Entries) -> Self {
        let producer = String::from_utf8_lossy(entries.producer);
        // "GNU C++17 12.2.0 -mtune=generic -march=x86-64 -g -O2"
        let words: Vec<_> = producer.split(' ').collect();
        let has_flags = words[0] == "GNU" && words.iter().any(|word| word.starts_with('-'));
        let level = words.iter().rfind(|word| word.starts_with("-O"));
        let shapes_code = |word: &&&str| !word.starts_with("-g") && !word.starts_with("-O");
        Self {
            is_cxx: entries.is_cxx(),
            is_optimized: if has_flags {
                level.is_some_and(|&level| level != "-O0")
            } else {
                entries.describes_calls
            },
            flags: has_flags.then(|| words.iter().filter(shapes_code).map(|&word| word.to_owned()).collect()),
        }
    }
}

/// A unit's source files, by the numbers that its entries use.
fn source_paths(unit: UnitRef) -> Vec<Option<Arc<Path>>> {
    let folder = dwarf::compiler_folder(&unit);
    dwarf::source_files(unit).into_iter().map(|file| Some(Place::tidy(&folder.join(file?)))).collect()
}

struct UnitReader<'u, 'a> {
    entries: &'u Entries<'a>,
    types: TypeReader<'u, 'a>,
    paths: Vec<Option<Arc<Path>>>,
    globals: &'u HashSet<NameId>,
    has_types: bool,
}

impl UnitReader<'_, '_> {
    fn add_to(mut self, info: &mut DebugInfo) {
        let entries = self.entries;
        let mut index = 1;
        while let Some(entry) = entries.all.get(index) {
            if entry.tag == dw::DW_TAG_namespace
                && entry.parent == 0
                && names::is_standard_namespace(entry.name)
            {
                index = entries.after(index);
                continue;
            }
            if entry.is_record() && entries.is_cxx() {
                info.classes.extend(self.class(index));
            } else if matches!(entry.tag, dw::DW_TAG_subprogram | dw::DW_TAG_variable) {
                self.add_symbol(index, info);
            }
            index += 1;
        }
    }

    fn place(&self, entry: &Entry) -> Option<Place> {
        let path = self.paths.get(entry.file? as usize)?.clone()?;
        (entry.line != 0).then_some(Place { path, line: entry.line })
    }

    fn class(&mut self, index: usize) -> Option<Class> {
        if !self.types.is_shared(index, 0) {
            return None;
        }
        let layout = self.types.layout(index, 0);
        let name = self.types.qualified_name(index);
        (!names::is_standard_class(&name) && (layout.size.is_some() || !layout.virtuals.is_empty()))
            .then(|| Class { name, layout, place: self.place(&self.entries.all[index]) })
    }

    fn add_symbol(&mut self, index: usize, info: &mut DebugInfo) {
        let (entry, declaration) = self.entries.completed(index);
        let (name, is_function) = (entry.symbol_name(), entry.tag == dw::DW_TAG_subprogram);
        if !entry.is_external || names::is_standard(name) {
            return;
        }
        let scope = self.entries.all[declaration].parent;
        let is_mangled = name.starts_with(b"_Z");
        let is_definition = !entry.is_declaration && (entry.has_code || !is_function);
        let value = entry.number.filter(|_| !is_function);
        // gcc gives no linkage name to what has no symbol. Its plain name is not the symbol's.
        let is_scoped = !is_mangled && scope != 0 && (self.entries.all[scope].is_record() || value.is_some());
        if (is_definition || value.is_some()) && self.types.is_shared(scope, 0) {
            let name: Box<[u8]> = if is_scoped {
                self.types.qualified_name(declaration).as_bytes().into()
            } else {
                name.into()
            };
            if let Some(place) = self.place(&entry).filter(|_| !(is_scoped && is_function)) {
                let (is_cxx, is_implicit) = (self.entries.is_cxx(), entry.is_artificial);
                info.definitions.push(Definition {
                    id: NameId::of(&name),
                    name,
                    place,
                    value,
                    is_cxx,
                    is_implicit,
                });
            }
        }
        let id = NameId::of(name);
        // gcc declares its built-in functions, and those that it calls by itself, with no types.
        let is_built_in = entry.name.starts_with(b"__builtin_") || entry.line == 0 || entry.is_artificial;
        if self.has_types && !is_scoped && !is_built_in && self.globals.contains(&id) {
            let r#type = if is_function {
                self.types.function(&entry, declaration)
            } else {
                self.types.type_of(&entry, Detail::Members, 0)
            };
            info.declarations.push(Declaration { id, is_definition, r#type, place: self.place(&entry) });
        }
    }
}
