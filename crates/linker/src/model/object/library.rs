//! Shared libraries: what they define, under which versions, and what they need.

use super::{AHEAD, Object, SYMBOL_REFS_PER_TASK, SymbolRef};
use crate::base::id::{Id, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdSlice;
use crate::base::key::{Key, bulk_hash, bulk_seed};
use crate::input::damaged;
use crate::model::list_markers;
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use bytemuck::Zeroable;
use foldhash::HashSet;
use object::read::elf::{Dyn as _, FileHeader as _, SectionHeader as _};
use rayon::prelude::*;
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
    /// The mentions from this one on are second names, with the version, of symbols that came before.
    pub first_alias: SymbolRefIndex,
    versions: &'static IdSlice<SymbolIndex, elf::Versym<LE>>,
    version_names: Vec<&'static [u8]>,
}

/// Which of a library's mentions are of interest. It is given each one's index too.
pub type Choice<'a> = &'a dyn Fn(SymbolRefIndex, &SymbolRef) -> bool;

/// Whether a library's mention only offers something, and asks for nothing.
pub fn is_export(symbol_ref: &SymbolRef) -> bool {
    matches!(
        symbol_ref.ref_info.kind(),
        SymbolKind::Shared | SymbolKind::InDependency | SymbolKind::Signature
    )
}

/// About how many names a library mentions.
pub fn expected_names(bytes: &[u8]) -> usize {
    let headers = elf::FileHeader::parse(bytes).and_then(|header| header.section_headers(LE, bytes));
    let count = |header: &elf::SectionHeader| match header.sh_type.get(LE) {
        elf::SHT_DYNSYM => header.data(LE, bytes).map_or(0, |table| table.len() / elf::SYMBOL_SIZE as usize),
        _ => 0,
    };
    let headers = headers.unwrap_or_default();
    let has_versions = headers.iter().any(|header| header.sh_type.get(LE) == elf::SHT_GNU_VERDEF);
    headers.iter().map(count).max().unwrap_or(0) * (1 + usize::from(has_versions))
}

/// A hash of all that a link reads of a library, which is a small part of it. `None` if it is damaged.
pub fn interface_hash(bytes: &[u8]) -> Option<u128> {
    let file = elf::FileHeader::parse(bytes).ok()?;
    let lists = relink_catalog::uses(bytes).ok()?;
    let mut hasher = Xxh3::with_seed(bulk_seed());
    (&bytes[..size_of_val(&file.e_ident)], file.e_machine.get(LE), file.e_shstrndx.get(LE)).hash(&mut hasher);
    lists.hash(&mut hasher);
    let headers = file.section_headers(LE, bytes).ok()?;
    let contents = |header: &elf::SectionHeader| Some(bulk_hash(header.data(LE, bytes).ok()?, bulk_seed()));
    let mut string_tables = BTreeSet::from([file.shstrndx(LE, bytes).ok()?]);
    for header in headers {
        let (kind, link) = (header.sh_type(LE), header.sh_link(LE));
        (header.sh_name(LE), kind, header.sh_flags(LE), header.sh_addralign(LE), link).hash(&mut hasher);
        if matches!(kind, elf::SHT_DYNSYM | elf::SHT_GNU_VERSYM | elf::SHT_GNU_VERDEF | elf::SHT_DYNAMIC) {
            (contents(header)?, header.sh_info(LE)).hash(&mut hasher);
            string_tables.extend((kind != elf::SHT_GNU_VERSYM).then_some(link));
        }
    }
    for table in string_tables {
        contents(headers.get(table as usize)?)?.hash(&mut hasher);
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

    /// Whether this link must find a definition for a symbol. A reference to a version is bound to
    /// a library already.
    pub fn requires(&self, index: SymbolIndex, symbol: &elf::Symbol) -> bool {
        symbol.st_shndx.get(LE) == elf::SHN_UNDEF
            && symbol.st_bind() != elf::STB_WEAK
            && self.version_word(index) <= elf::VER_NDX_GLOBAL
    }

    /// The version that a defined symbol has.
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
            soname: fallback.as_bytes(),
            dependencies: Vec::new(),
            held_lists: Vec::new(),
            first_alias: SymbolRefIndex(0),
            versions: IdSlice::new(&[]),
            version_names: Vec::new(),
        };
        if self.headers.is_empty() {
            return Err("a shared library without section headers cannot be linked against".into());
        }
        for header in self.headers {
            match header.sh_type.get(LE) {
                elf::SHT_DYNSYM => self.read_symbol_table(header)?,
                elf::SHT_GNU_VERSYM => library.versions = IdSlice::new(elf::records(self.bytes_of(header)?)),
                elf::SHT_GNU_VERDEF => library.version_names = self.version_names(header)?,
                elf::SHT_DYNAMIC => self.read_dynamic(header, &mut library)?,
                _ => {}
            }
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

    fn read_dynamic(&self, header: &elf::SectionHeader, library: &mut Library) -> Result<(), String> {
        let strings = self.linked_bytes(header.sh_link.get(LE))?;
        for entry in elf::records::<elf::Dyn64<LE>>(self.bytes_of(header)?) {
            let value = entry.d_val(LE);
            match entry.tag32(LE) {
                Some(elf::DT_NULL) => break,
                Some(elf::DT_SONAME) => library.soname = elf::string_at(strings, value as u32),
                Some(elf::DT_NEEDED) => library.dependencies.push(elf::string_at(strings, value as u32)),
                Some(elf::DT_FLAGS_1) if value & u64::from(elf::DF_1_PIE) != 0 => {
                    return Err("it is a program, and cannot be linked against".into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn version_names(&self, header: &elf::SectionHeader) -> Result<Vec<&'static [u8]>, String> {
        let strings = self.linked_bytes(header.sh_link.get(LE))?;
        let mut names = Vec::new();
        let Some((mut definitions, _)) = header.gnu_verdef(LE, self.source.bytes).map_err(damaged)? else {
            return Ok(names);
        };
        while let Some((definition, mut spellings)) = definitions.next().map_err(damaged)? {
            let index = usize::from(definition.vd_ndx.get(LE) & elf::VERSYM_VERSION);
            names.resize(names.len().max(index + 1), &[][..]);
            if let Some(spelling) = spellings.next().map_err(damaged)? {
                names[index] = elf::string_at(strings, spelling.vda_name.get(LE));
            }
        }
        Ok(names)
    }

    /// Makes the mentions without reading any name.
    fn list_exports(&mut self, library: &mut Library) {
        self.symbol_refs
            .reserve_exact(self.global_count() * if library.version_names.is_empty() { 1 } else { 2 });
        let is_indirect = self.source.input.state.indirect;
        for (index, symbol) in self.global_symbols() {
            let symbol_kind = if symbol.st_shndx.get(LE) == elf::SHN_UNDEF {
                // As in GNU ld, an indirect library comes too late to load members.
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
            self.add_symbol_ref(index, 0, RefInfo::of(symbol_kind));
        }
        library.first_alias = self.symbol_refs.next_index();
        for index in self.symbol_refs.indexes() {
            let symbol_ref = self.symbol_refs[index];
            let symbol = symbol_ref.symbol;
            let has_alias = library.is_default(symbol) && library.version(symbol).is_some();
            self.symbol_refs.extend(
                (has_alias && symbol_ref.ref_info.kind() == SymbolKind::Shared).then_some(symbol_ref),
            );
        }
    }

    /// Drops exports of a library. Returns the indexes that the remaining mentions had.
    pub fn narrow(&mut self, choice: Choice) -> Vec<SymbolRefIndex> {
        let mut library = self.library.take().expect("only a library is narrowed");
        let kept = self.keep_chosen(&mut library, choice);
        self.library = Some(library);
        kept
    }

    /// Keeps the symbols of the chosen mentions, the library's own references, and all that shares an address with
    /// those: a variable is copied together with its other names.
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

    /// A library can have a hundred thousand symbols, so this is shared out.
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
                let version = library.version(symbol).filter(|_| is_usable && !library.is_default(symbol));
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
