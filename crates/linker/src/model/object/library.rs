//! Reads a shared library: the symbols that it defines and refers to, their versions, and its dependencies.

use super::{AHEAD, Object, SYMBOL_REFS_PER_TASK, SymbolRef};
use crate::base::id::{Id, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdSlice;
use crate::base::key::{Key, bulk_hash, bulk_seed};
use crate::input::damaged;
use crate::model::list_markers;
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use bytemuck::Zeroable;
use foldhash::HashSet;
use object::read::elf::SectionHeader as _;
use rayon::prelude::*;
use relink_elf::reader::{File, file_header};
use relink_elf::{self as elf, LE};
use std::collections::BTreeSet;
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;
use xxhash_rust::xxh3::Xxh3;

pub struct Library {
    /// What `DT_NEEDED` calls it.
    pub soname: &'static [u8],
    pub dependencies: Vec<&'static [u8]>,
    /// The link-time lists that it has entries of.
    pub held_lists: Vec<Vec<u8>>,
    /// The `SymbolRef`s from this one on are second names, `NAME@VERSION`: of definitions that the plain name
    /// reaches too, and of strong references to a version.
    pub first_alias: SymbolRefIndex,
    versions: &'static IdSlice<SymbolIndex, elf::Versym<LE>>,
    /// By index: the versions that it defines, and those that it needs.
    version_names: Vec<&'static [u8]>,
}

/// Which of a library's `SymbolRef`s are of interest. It is given each one's index too.
pub type Choice<'a> = &'a dyn Fn(SymbolRefIndex, &SymbolRef) -> bool;

/// Whether a library's `SymbolRef` is a definition, so that leaving it out loses no reference.
pub fn is_export(symbol_ref: &SymbolRef) -> bool {
    matches!(
        symbol_ref.ref_info.kind(),
        SymbolKind::Shared | SymbolKind::InDependency | SymbolKind::Signature
    )
}

/// About how many `SymbolRef`s a library has.
pub fn expected_names(bytes: &[u8]) -> usize {
    let file = File::parse(bytes).unwrap_or_default();
    let count = file.symbols_of_type(elf::SHT_DYNSYM).map_or(0, |table| table.symbols.len());
    count * (1 + usize::from(file.section_of_type(elf::SHT_GNU_VERDEF).is_some()))
}

/// A hash of all that a link reads of a library, which is a small part of it. `None` if it is damaged.
pub fn interface_hash(bytes: &[u8]) -> Option<u128> {
    let (front, file) = (file_header(bytes).ok()?, File::parse(bytes).ok()?);
    let lists = relink_catalog::uses(bytes).ok()?;
    let mut hasher = Xxh3::with_seed(bulk_seed());
    (&bytes[..size_of_val(&front.e_ident)], front.e_machine.get(LE), file.section_names).hash(&mut hasher);
    lists.hash(&mut hasher);
    let contents = |header: &elf::SectionHeader| Some(bulk_hash(file.try_bytes_of(header)?, bulk_seed()));
    let mut string_tables = BTreeSet::new();
    for header in file.headers {
        let (kind, link) = (header.sh_type(LE), header.sh_link(LE));
        (header.sh_name(LE), kind, header.sh_flags(LE), header.sh_addralign(LE), link).hash(&mut hasher);
        if matches!(
            kind,
            elf::SHT_DYNSYM
                | elf::SHT_GNU_VERSYM
                | elf::SHT_GNU_VERDEF
                | elf::SHT_GNU_VERNEED
                | elf::SHT_DYNAMIC
        ) {
            (contents(header)?, header.sh_info(LE)).hash(&mut hasher);
            string_tables.extend((kind != elf::SHT_GNU_VERSYM).then_some(link));
        }
    }
    for table in string_tables {
        contents(file.headers.get(table as usize)?)?.hash(&mut hasher);
    }
    Some(hasher.digest128())
}

impl Library {
    fn version_word(&self, symbol: SymbolIndex) -> u16 {
        self.versions.get(symbol).map_or(elf::VER_NDX_GLOBAL, |version| version.0.get(LE))
    }

    /// Whether the plain name means this symbol, whatever its version.
    fn is_default(&self, symbol: SymbolIndex) -> bool {
        self.version_word(symbol) & elf::VERSYM_HIDDEN == 0
    }

    /// Whether a symbol is a strong reference to a plain name. One with a version is required only under its
    /// second name.
    pub fn requires(&self, index: SymbolIndex, symbol: &elf::Symbol) -> bool {
        symbol.st_shndx.get(LE) == elf::SHN_UNDEF
            && symbol.st_bind() != elf::STB_WEAK
            && self.version_word(index) <= elf::VER_NDX_GLOBAL
    }

    /// If it is the C library, its versions that stand for features.
    pub fn feature_versions(&self) -> impl Iterator<Item = &'static [u8]> {
        let names = self.version_names.iter().copied().filter(|name| name.starts_with(b"GLIBC_ABI_"));
        names.filter(|_| self.soname.starts_with(b"libc.so."))
    }

    /// Whether a `SymbolRef` stands for `NAME@VERSION`, and not for the plain name.
    pub fn names_version(&self, object: &Object, symbol_ref: SymbolRefIndex) -> bool {
        symbol_ref >= self.first_alias || !self.is_default(object.symbol_refs[symbol_ref].symbol)
    }

    /// The version that a symbol has, or that a reference asks for.
    pub fn version(&self, symbol: SymbolIndex) -> Option<&'static [u8]> {
        let index = self.version_word(symbol) & elf::VERSYM_VERSION;
        self.version_names.get(usize::from(index)).copied().filter(|_| index > elf::VER_NDX_GLOBAL)
    }
}

impl Object {
    pub fn read_library(&mut self, keys: &mut Vec<Key>, choice: Option<Choice>) -> Result<(), String> {
        let input = self.source.input;
        let fallback =
            input.path.file_name().filter(|_| input.was_searched).unwrap_or(input.path.as_os_str());
        let mut library = Library {
            soname: self.source.member.unwrap_or(fallback.as_bytes()),
            dependencies: Vec::new(),
            held_lists: Vec::new(),
            first_alias: SymbolRefIndex(0),
            versions: IdSlice::new(&[]),
            version_names: Vec::new(),
        };
        if self.headers.is_empty() {
            return Err(
                "a shared library must have section headers, or a dynamic segment with a hash table".into()
            );
        }
        let file = self.file();
        let mut needed_versions = Vec::new();
        for header in file.headers {
            match header.sh_type.get(LE) {
                elf::SHT_DYNSYM => self.read_symbol_table(header)?,
                elf::SHT_GNU_VERSYM => library.versions = IdSlice::new(file.records_of(header)?),
                elf::SHT_GNU_VERDEF => library.version_names = file.version_names(header)?,
                elf::SHT_GNU_VERNEED => needed_versions = file.needed_versions(header)?,
                elf::SHT_DYNAMIC => {
                    let dynamic = file.dynamic_info(header)?;
                    if dynamic.is_program {
                        return Err("it is a program, and cannot be linked against".into());
                    }
                    library.soname = dynamic.soname.unwrap_or(library.soname);
                    library.dependencies.extend(dynamic.needed);
                }
                _ => {}
            }
        }
        for (index, name) in needed_versions {
            let names = &mut library.version_names;
            names.resize(names.len().max(usize::from(index) + 1), &[]);
            names[usize::from(index)] = name;
        }
        self.list_exports(&mut library);
        if let Some(choice) = choice {
            self.keep_chosen(&mut library, choice);
        }
        self.name_exports(&library, keys);
        for list in relink_catalog::uses(self.source.bytes).map_err(damaged)? {
            let key = list_markers::holder_key(list.list);
            if list.role == relink_catalog::Role::Holds {
                library.held_lists.extend((!input.state.indirect).then(|| list.list.to_vec()));
            } else {
                keys.push(key);
                self.add_symbol_ref(SymbolIndex::NONE, 0, RefInfo::of(SymbolKind::ListWalk));
            }
        }
        self.library = Some(Box::new(library));
        Ok(())
    }

    /// Makes the `SymbolRef`s without reading any name.
    fn list_exports(&mut self, library: &mut Library) {
        self.symbol_refs
            .reserve_exact(self.global_count() * if library.version_names.is_empty() { 1 } else { 2 });
        let is_indirect = self.source.input.state.indirect;
        for (index, symbol) in self.global_symbols() {
            let symbol_kind = if symbol.st_shndx.get(LE) == elf::SHN_UNDEF {
                // As in GNU ld, a library that is only another's dependency does not load archive members.
                let is_strong = !is_indirect && library.requires(index, symbol);
                if is_strong { SymbolKind::UndefinedInLibrary } else { SymbolKind::WeakUndefinedInLibrary }
            } else if library.version_word(index) == elf::VER_NDX_LOCAL || symbol.st_bind() == elf::STB_LOCAL
            {
                SymbolKind::Signature
            } else if is_indirect {
                SymbolKind::InDependency
            } else {
                SymbolKind::Shared
            };
            let ref_info = match library.version(index) {
                Some(_) => RefInfo::versioned(symbol_kind, symbol.st_type()),
                None => RefInfo::of(symbol_kind),
            };
            self.add_symbol_ref(index, 0, ref_info);
        }
        library.first_alias = self.symbol_refs.next_index();
        for index in self.symbol_refs.indexes() {
            let mut symbol_ref = self.symbol_refs[index];
            let symbol = symbol_ref.symbol;
            let has_alias = match symbol_ref.ref_info.kind() {
                SymbolKind::Shared => library.is_default(symbol),
                SymbolKind::InDependency => true,
                SymbolKind::WeakUndefinedInLibrary => self.symbols[symbol].st_bind() != elf::STB_WEAK,
                _ => false,
            };
            if symbol_ref.ref_info.kind() == SymbolKind::WeakUndefinedInLibrary && !is_indirect {
                symbol_ref.ref_info =
                    RefInfo::versioned(SymbolKind::UndefinedInLibrary, self.symbols[symbol].st_type());
            }
            self.symbol_refs.extend((has_alias && library.version(symbol).is_some()).then_some(symbol_ref));
        }
    }

    /// Drops exports of a library. Returns the indexes that the remaining `SymbolRef`s had.
    pub fn narrow(&mut self, choice: Choice) -> Vec<SymbolRefIndex> {
        let mut library = self.library.take().expect("only a library is narrowed");
        let kept = self.keep_chosen(&mut library, choice);
        self.library = Some(library);
        kept
    }

    /// Keeps the chosen symbols and the library's own references. It also keeps the aliases of a chosen variable,
    /// because a copy relocation has to move all of its names.
    fn keep_chosen(&mut self, library: &mut Library, choice: Choice) -> Vec<SymbolRefIndex> {
        let symbols = self.symbols;
        let variable = |symbol_ref: &SymbolRef| {
            let symbol = &symbols[symbol_ref.symbol];
            (!matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)).then(|| symbol.st_value.get(LE))
        };
        let (mut is_chosen, mut addresses) = (symbols.map_to(false), HashSet::default());
        for (_, symbol_ref) in self
            .symbol_refs
            .enumerated()
            .filter(|&(index, symbol_ref)| is_export(symbol_ref) && choice(index, symbol_ref))
        {
            is_chosen[symbol_ref.symbol] = true;
            addresses.extend(variable(symbol_ref));
        }
        let is_kept = |&(_, symbol_ref): &(SymbolRefIndex, &SymbolRef)| {
            is_chosen[symbol_ref.symbol]
                || !is_export(symbol_ref)
                || variable(symbol_ref).is_some_and(|address| addresses.contains(&address))
        };
        let (indexes, kept): (Vec<SymbolRefIndex>, Vec<SymbolRef>) =
            self.symbol_refs.enumerated().filter(is_kept).unzip();
        library.first_alias =
            SymbolRefIndex::new(indexes.partition_point(|&index| index < library.first_alias));
        self.symbol_refs = kept.into();
        indexes
    }

    /// A library can have a hundred thousand symbols, so their names are hashed in parallel.
    fn name_exports(&mut self, library: &Library, keys: &mut Vec<Key>) {
        let mut symbol_refs = std::mem::take(&mut self.symbol_refs);
        let (own, aliases) = symbol_refs.split_at_mut(library.first_alias.index());
        keys.resize(own.len(), Key::zeroed());
        let tasks = own.par_chunks_mut(SYMBOL_REFS_PER_TASK).zip(keys.par_chunks_mut(SYMBOL_REFS_PER_TASK));
        tasks.for_each(|(symbol_refs, keys)| {
            for index in 0..symbol_refs.len() {
                symbol_refs.get(index + 2 * AHEAD).inspect(|later| self.prefetch_symbol_name(later.symbol));
                let symbol_ref = &mut symbol_refs[index];
                let (symbol, is_usable) =
                    (symbol_ref.symbol, symbol_ref.ref_info.kind() == SymbolKind::Shared);
                let name = self.symbol_name(symbol);
                let version = (is_usable && !library.is_default(symbol))
                    .then(|| library.version(symbol).unwrap_or_default());
                symbol_ref.name_length = name.len() as u32;
                keys[index] = version.into_iter().fold(Key::of(name), Key::versioned);
            }
        });
        // Both lists are in the order of the symbols.
        let mut originals = own.iter().enumerate();
        for alias in aliases {
            let (index, original) =
                originals.find(|(_, own)| own.symbol == alias.symbol).expect("it is kept too");
            alias.name_length = original.name_length;
            keys.extend(library.version(alias.symbol).map(|version| keys[index].versioned(version)));
        }
        self.symbol_refs = symbol_refs;
    }
}
