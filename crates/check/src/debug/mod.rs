//! What one file's debug info says of its classes, enums, definitions and declarations.

mod entries;
mod enumeration;
mod type_reader;
mod types;

pub use enumeration::{Enumerators, LastEnumerator};
pub use types::{Difference, Layout, Names, ScalarClass, Type};

use crate::names::{self, NameId};
use crate::place::Place;
use entries::{Entries, Entry};
use foldhash::{HashMap, HashSet};
use gimli::constants as dw;
use relink_elf::dwarf::{self, DebugSections, FullUnit, SplitFiles};
use relink_elf::inspect::{ElfFile, Symbol};
use std::cell::LazyCell;
use std::path::Path;
use std::sync::{Arc, Mutex};
use type_reader::{Detail, TypeReader};

#[derive(Default)]
pub struct DebugInfo {
    pub coverage: Coverage,
    /// How each unit was compiled.
    pub builds: Vec<Build>,
    pub classes: Vec<Class>,
    pub enums: Vec<Enum>,
    /// The external functions and variables that are defined here, or inlined here, by name.
    pub definitions: Vec<Definition>,
    /// The type of each global symbol that the file defines or refers to, by name.
    pub declarations: Vec<Declaration>,
}

#[derive(Default, Clone, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Absent,
    /// Some entries are in a `.dwo` file that is missing, or has been replaced.
    SplitOffAndLost,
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

pub struct Enum {
    /// For an enum without a name: its scope, and its first enumerator.
    pub name: Arc<str>,
    pub identity: EnumIdentity,
    pub enumerators: Arc<Enumerators>,
    pub place: Option<Place>,
}

/// What makes two enums one type.
#[derive(Clone, Copy, PartialEq)]
pub enum EnumIdentity {
    /// In C++, a name means one type throughout the program.
    Name,
    /// In C, files may use one tag for different types, so it must also come from one header.
    NameAndPlace,
    /// An enum without a name, outside any class.
    Place,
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

/// What the files of one link have in common when their debug info is read.
pub struct DebugContext {
    split_files: SplitFiles,
    /// Each distinct class and enum once, however many objects describe it.
    layouts: Mutex<HashMap<NameAndFingerprint, Arc<Layout>>>,
    enumerators: Mutex<HashSet<Arc<Enumerators>>>,
}

type NameAndFingerprint = (Arc<str>, u64);

impl DebugContext {
    pub fn new(output: &Path) -> Self {
        Self {
            split_files: SplitFiles::new(output),
            layouts: Mutex::default(),
            enumerators: Mutex::default(),
        }
    }

    fn share_enums(&self, enums: &mut [Enum]) {
        let mut shared = self.enumerators.lock().unwrap();
        for Enum { enumerators, .. } in enums {
            match shared.get(enumerators) {
                Some(known) => *enumerators = known.clone(),
                None => drop(shared.insert(enumerators.clone())),
            }
        }
    }

    fn share_classes(&self, classes: &mut [Class]) {
        let mut shared = self.layouts.lock().unwrap();
        for class in classes {
            let entry = shared.entry((class.name.clone(), class.layout.fingerprint));
            class.name = entry.key().0.clone();
            class.layout = entry.or_insert_with(|| class.layout.clone()).clone();
        }
    }
}

impl DebugInfo {
    /// `globals` are the symbols by which the file is linked, and `path` is where it or its archive is.
    pub fn read(file: &ElfFile, path: &Path, globals: &[Symbol], context: &DebugContext) -> Self {
        // A Rust program's debug info is large, and would be relocated only to be passed over.
        let compiler = file.section_named(".comment").filter(|_| file.is_relocatable);
        if compiler.is_some_and(|compiler| compiler.data.starts_with(b"\0rustc")) {
            return Self { coverage: Coverage::OtherLanguage, ..Self::default() };
        }
        let mut info = Self::default();
        if let Err(error) = info.read_units(file, path, globals, context) {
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
        path: &Path,
        globals: &[Symbol],
        context: &DebugContext,
    ) -> anyhow::Result<()> {
        let sections = DebugSections::load(file)?;
        let globals = globals.iter().filter(|symbol| !symbol.is_local());
        let globals = LazyCell::new(|| globals.map(|symbol| NameId::of(symbol.name)).collect());
        let mut read = |unit: FullUnit| self.read_unit(unit, &globals, context);
        if !dwarf::for_each_unit(&sections, path, &context.split_files, &mut read)? {
            self.coverage = Coverage::SplitOffAndLost;
        }
        Ok(())
    }

    fn read_unit(
        &mut self,
        unit: FullUnit,
        globals: &HashSet<NameId>,
        context: &DebugContext,
    ) -> gimli::Result<()> {
        let entries = Entries::read(unit.entries.dwarf, &unit.entries)?;
        let coverage = match entries.is_c() || entries.is_cxx() {
            false => Coverage::OtherLanguage,
            true if describes_types(&entries) => Coverage::Full,
            true => Coverage::LinesOnly,
        };
        if coverage != Coverage::OtherLanguage {
            if !dwarf::is_type_unit(&unit.entries.header) {
                self.builds.push(Build::of(&entries));
            }
            let (first_class, first_enum) = (self.classes.len(), self.enums.len());
            let paths = source_paths(&unit);
            let reader = UnitReader {
                entries: &entries,
                types: TypeReader::new(&entries, &paths),
                globals,
                has_types: coverage == Coverage::Full,
            };
            reader.add_to(self);
            context.share_classes(&mut self.classes[first_class..]);
            context.share_enums(&mut self.enums[first_enum..]);
        }
        if self.coverage != Coverage::Full {
            self.coverage = coverage;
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
fn source_paths(unit: &FullUnit) -> Vec<Option<Arc<Path>>> {
    unit.source_files
        .iter()
        .map(|file| Some(Place::tidy(&unit.compiler_folder.join(file.as_ref()?))))
        .collect()
}

struct UnitReader<'u, 'a> {
    entries: &'u Entries<'a>,
    types: TypeReader<'u, 'a>,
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
            } else if entry.tag == dw::DW_TAG_enumeration_type {
                info.enums.extend(self.enumeration(index));
            } else if matches!(entry.tag, dw::DW_TAG_subprogram | dw::DW_TAG_variable) {
                self.add_symbol(index, info);
            }
            index += 1;
        }
    }

    fn place(&self, entry: &Entry) -> Option<Place> {
        let path = self.types.path(entry)?.clone();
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

    fn enumeration(&mut self, index: usize) -> Option<Enum> {
        let (entries, scope) = (self.entries, self.entries.scope(index));
        // C has no scopes for tags, though compilers may describe one inside the struct that declares it.
        let is_c_member = entries.is_c() && entries.all[scope].is_record();
        if !is_c_member && !self.types.is_shared(scope, 0) {
            return None;
        }
        let enumerators = self.types.enumerators(index)?;
        let is_named = !self.types.own_name(index).is_empty();
        let name = match (is_named, scope == 0 || is_c_member) {
            (true, true) => String::from_utf8_lossy(self.types.own_name(index)).into(),
            (true, false) => self.types.qualified_name(index),
            (false, true) => enumerators.first_name().into(),
            (false, false) => {
                format!("{}::{}", self.types.qualified_name(scope), enumerators.first_name()).into()
            }
        };
        let identity = match (is_named, entries.is_cxx()) {
            (true, true) => EnumIdentity::Name,
            (true, false) => EnumIdentity::NameAndPlace,
            (false, true) if entries.all[scope].is_record() => EnumIdentity::Name,
            (false, _) => EnumIdentity::Place,
        };
        let place = self.place(&entries.all[index]);
        (!names::is_standard_class(&name)).then_some(Enum { name, identity, enumerators, place })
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
