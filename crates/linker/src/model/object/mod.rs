//! One ELF file's headers and symbols, and the global symbols that it defines or refers to.

pub mod eh_frame;
pub mod internal;
pub mod library;
mod macros;
pub mod sections;
pub mod sframe;
pub mod shrunk;
mod symver;

use super::list_markers;
use super::naming::IntermediateCode;
use super::naming::{Naming, Spelling};
use super::properties::ObjectProperties;
use super::symbol_ref::{RefInfo, SymbolKind};
use crate::base::id::{FileId, Id, SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::key::Key;
use crate::input::intermediate_code::SLIM_MARKER;
use crate::input::{Format, Source, damaged};
use eh_frame::EhFrame;
use library::{Choice, Library};
use relink_diagnostic::Result;
use relink_elf::encoding::Class;
use relink_elf::reader::{self, File, SymbolTable};
use relink_elf::widen::{arch_of, original_class, widen_forever};
use relink_elf::{self as elf, LE, SectionHeader, Symbol};
use relink_sys::processor::prefetch_after;
use sections::InputSection;
use shrunk::ShrunkSections;

/// An object or a shared library, which is read as an object with no sections.
///
/// It holds the tables of the reader's [`File`] and [`SymbolTable`] under typed indexes.
pub struct Object {
    pub id: FileId,
    /// Its bytes are those of a 64-bit file: a 32-bit one has been widened.
    pub source: Source,
    pub headers: &'static IdSlice<SectionIndex, SectionHeader>,
    pub section_names: &'static [u8],
    pub symbols: &'static IdSlice<SymbolIndex, Symbol>,
    pub symbol_names: &'static [u8],
    extended_indexes: &'static [elf::Word],
    pub first_global: SymbolIndex,
    /// One for each global symbol, in order. After those come the extra ones: versioned aliases, walks of
    /// lists, local group signatures, and local symbols with GOT or PLT entries.
    pub symbol_refs: IdVec<SymbolRefIndex, SymbolRef>,
    /// The references that `--wrap` has redirected and the definitions that `.symver` has renamed, each
    /// with its new name. Sorted.
    respelled: Vec<(SymbolRefIndex, &'static [u8])>,
    /// The definitions that have versions in their names.
    pub versioned: Vec<SymbolRefIndex>,
    /// Each plain definition that is at the same place as a versioned one of its name, with that one.
    pub twins: Vec<(SymbolRefIndex, SymbolRefIndex)>,
    pub groups: Vec<Group>,
    /// The `.gnu.linkonce.` sections, which came before COMDAT groups. Each is kept as if it were a group with
    /// the section's name for its signature, which is the `SymbolRef` here.
    pub link_once: Vec<(SectionIndex, SymbolRefIndex)>,
    /// The shared tables of macros, whose symbols end `symbols`. Sorted. See `macros.rs`.
    macro_tables: Vec<SectionIndex>,
    pub library: Option<Box<Library>>,
    pub holds_list_entries: bool,
    pub has_commons: bool,
    /// It holds code for link-time optimization. If it also has machine code, this is set only by `read_sections`.
    pub has_intermediate_code: bool,
    /// It has `.gnu.warning` sections. Known after `read_sections`.
    pub has_gnu_warnings: bool,

    // Filled in by `read_sections`, once it is known which groups this file keeps.
    pub sections: IdVec<SectionIndex, InputSection>,
    pub decompressed: Vec<(SectionIndex, &'static [u8])>,
    /// The `.zdebug_` sections, each with its `.debug_` name. Sorted.
    renamed: Vec<(SectionIndex, &'static [u8])>,
    /// `SHF_LINK_ORDER`: pairs of a section and a dependent, which is live whenever the first is. Sorted.
    pub dependents: Vec<(SectionIndex, SectionIndex)>,
    pub frames: EhFrame,
    pub sframe: sframe::SFrame,
    pub properties: ObjectProperties,
    pub shrunk: ShrunkSections,
}

/// One file's definition of, or reference to, a global symbol.
#[derive(Clone, Copy)]
pub struct SymbolRef {
    pub symbol_id: SymbolId,
    pub symbol: SymbolIndex,
    pub name_length: u32,
    pub ref_info: RefInfo,
}

/// Sections that are kept or dropped together. For COMDAT groups, see `stages/resolve/winner.rs`.
pub struct Group {
    /// The `SymbolRef` of its signature, if it is a COMDAT group.
    pub signature: Option<SymbolRefIndex>,
    members: &'static [elf::Word],
}

impl Group {
    #[inline]
    pub fn members(&self) -> impl Iterator<Item = SectionIndex> + use<> {
        self.members.iter().map(|member| SectionIndex(member.get(LE)))
    }
}

pub type SymbolSection = reader::SymbolSection<SectionIndex>;

impl Object {
    /// Also returns each `SymbolRef`'s key. The caller turns those into [`SymbolRef::symbol_id`].
    pub fn parse(source: Source, naming: &Naming) -> Result<(Self, Vec<Key>)> {
        Self::parse_chosen(source, naming, None)
    }

    /// The same, but a shared library may leave out the `SymbolRef`s that are not chosen.
    pub fn parse_chosen(source: Source, naming: &Naming, choice: Option<Choice>) -> Result<(Self, Vec<Key>)> {
        let mut object = Self::empty(source);
        let mut keys = Vec::new();
        object.read(naming, &mut keys, choice).map_err(|cause| source.error(cause))?;
        Ok((object, keys))
    }

    pub fn empty(source: Source) -> Self {
        Self {
            id: FileId::NONE,
            source,
            headers: IdSlice::new(&[]),
            section_names: &[],
            symbols: IdSlice::new(&[]),
            symbol_names: &[],
            extended_indexes: &[],
            first_global: SymbolIndex::NONE,
            symbol_refs: IdVec::default(),
            respelled: Vec::new(),
            versioned: Vec::new(),
            twins: Vec::new(),
            groups: Vec::new(),
            link_once: Vec::new(),
            macro_tables: Vec::new(),
            library: None,
            holds_list_entries: false,
            has_commons: false,
            has_intermediate_code: false,
            has_gnu_warnings: false,
            sections: IdVec::default(),
            decompressed: Vec::new(),
            renamed: Vec::new(),
            dependents: Vec::new(),
            frames: EhFrame::default(),
            sframe: Default::default(),
            properties: ObjectProperties::default(),
            shrunk: ShrunkSections::default(),
        }
    }

    fn read(&mut self, naming: &Naming, keys: &mut Vec<Key>, choice: Option<Choice>) -> Result<(), String> {
        match Format::of(self.source.bytes) {
            Format::Object | Format::Shared => {}
            Format::Bitcode if naming.intermediate_code == IntermediateCode::ForPlugin => {
                self.has_intermediate_code = true;
                return Ok(());
            }
            Format::Bitcode => {
                return Err("LLVM bitcode needs LLVM's linker plugin: link with clang -flto".into());
            }
            _ => return Err(format!("not an ELF object for {}", naming.arch.name())),
        }
        self.source.bytes = widen_forever(self.source.bytes)?;
        let bytes = self.source.bytes;
        let header = reader::file_header(bytes)?;
        let machine = header.e_machine.get(LE);
        if arch_of(header) != Some(naming.arch)
            && !(relink_elf::arch::Arch::is_unspecified(machine) && naming.accepts_unknown_cpu)
        {
            let bits = if original_class(header) == Class::Elf32 { 32 } else { 64 };
            return Err(format!(
                "it is for another CPU (ELF machine {machine}, {bits}-bit), not for {}",
                naming.arch.name()
            ));
        }
        self.properties.uses_gnu_extensions = header.e_ident.os_abi == elf::ELFOSABI_GNU;
        let file = File::parse(bytes)?;
        (self.headers, self.section_names) = (IdSlice::new(file.headers), file.section_names);
        match header.e_type.get(LE) {
            elf::ET_REL => self.read_relocatable(naming, keys),
            elf::ET_DYN => self.read_library(keys, choice),
            _ => Err("not a relocatable object or a shared library".into()),
        }
    }

    fn read_relocatable(&mut self, naming: &Naming, keys: &mut Vec<Key>) -> Result<(), String> {
        let Some(table) = self.file().section_of_type(elf::SHT_SYMTAB) else { return Ok(()) };
        self.read_symbol_table(table)?;
        let macro_tables = self.read_symbol_refs(naming, keys)?;
        if !macro_tables.is_empty() && !naming.is_relocatable {
            // The `SymbolRef`s of global symbols have to come first, so all are made again.
            self.add_macro_symbols(macro_tables);
            (self.symbol_refs, self.respelled, self.groups, self.link_once, *keys) = Default::default();
            self.read_symbol_refs(naming, keys)?;
        }
        Ok(())
    }

    /// Returns the tables of macros that could be shared and are not yet, each with its group's signature.
    fn read_symbol_refs(
        &mut self,
        naming: &Naming,
        keys: &mut Vec<Key>,
    ) -> Result<Vec<(SectionIndex, SymbolIndex)>, String> {
        self.read_globals(naming, keys)?;
        let mut macro_tables = Vec::new();
        for (index, header) in self.headers.enumerated() {
            prefetch_after(header, 1024);
            if header.sh_type.get(LE) == elf::SHT_GROUP {
                self.read_group(header, keys, &mut macro_tables)
                    .map_err(|cause| format!("group section {}: {cause}", index.0))?;
            } else if self.is_link_once(header) {
                self.link_once.push((index, self.symbol_refs.next_index()));
                keys.push(Key::of(self.section_name(index)));
                self.add_symbol_ref(SymbolIndex::NONE, 0, RefInfo::of(SymbolKind::Signature).signing());
            }
        }
        Ok(macro_tables)
    }

    #[inline]
    fn is_link_once(&self, header: &SectionHeader) -> bool {
        let name = self.section_names.get(header.sh_name.get(LE) as usize..).unwrap_or_default();
        header.sh_flags.get(LE) & u64::from(elf::SHF_GROUP) == 0
            && header.sh_type.get(LE) != elf::SHT_RELA
            && name.starts_with(b".gnu.linkonce.")
    }

    pub fn read_symbol_table(&mut self, header: &SectionHeader) -> Result<(), String> {
        let SymbolTable { symbols, names, first_global, extended_indexes } =
            self.file().symbol_table(header)?;
        (self.symbols, self.symbol_names) = (IdSlice::new(symbols), names);
        (self.first_global, self.extended_indexes) = (SymbolIndex::new(first_global), extended_indexes);
        Ok(())
    }

    fn read_globals(&mut self, naming: &Naming, keys: &mut Vec<Key>) -> Result<(), String> {
        let count = self.global_count();
        self.symbol_refs.reserve_exact(count);
        keys.reserve_exact(count);
        let overrides = self.source.input.state.overrides;
        let (mut further, mut versioned) = (Vec::new(), Vec::new());
        for (index, symbol) in self.global_symbols() {
            self.prefetch_symbol_name(index + AHEAD);
            let rest = self.symbol_names.get(symbol.st_name.get(LE) as usize..);
            let rest = rest.ok_or_else(|| damaged("a symbol's name is outside the string table"))?;
            let end = memchr::memchr2(0, b'@', rest).unwrap_or(rest.len());
            let has_version = rest.get(end) == Some(&b'@');
            let (mut name, (mut key, alias)) = if has_version {
                let name = elf::string_at(rest, 0);
                (name, Spelling::new(name).keys())
            } else {
                (&rest[..end], (Key::of(&rest[..end]), None))
            };
            let is_strong = match symbol.st_bind() {
                elf::STB_GLOBAL => true,
                elf::STB_WEAK | elf::STB_GNU_UNIQUE => false,
                _ => return Err(damaged("a local symbol is among the global ones")),
            };
            let symbol_kind = match self.symbol_section(index) {
                SymbolSection::Undefined if is_strong => SymbolKind::Undefined,
                SymbolSection::Undefined => SymbolKind::WeakUndefined,
                SymbolSection::Section(section) if !self.headers.has_index(section) => {
                    return Err(damaged("a symbol is in a section that is not there"));
                }
                SymbolSection::Common if name == SLIM_MARKER => {
                    if naming.intermediate_code == IntermediateCode::Refused {
                        return Err(
                            "gcc's intermediate code needs gcc's linker plugin: link with gcc -flto".into()
                        );
                    }
                    self.has_intermediate_code = true;
                    SymbolKind::Common
                }
                SymbolSection::Common if naming.inhibits_common => SymbolKind::Undefined,
                SymbolSection::Common => SymbolKind::Common,
                _ if overrides && is_strong => SymbolKind::Override,
                _ if is_strong => SymbolKind::Strong,
                _ => SymbolKind::Weak,
            };
            if symbol_kind.defines() {
                further.extend(alias.map(|key| (index, key, RefInfo::of(SymbolKind::Alias))));
                versioned.extend(has_version.then(|| self.symbol_refs.next_index()));
                self.has_commons |= symbol_kind == SymbolKind::Common;
                self.holds_list_entries |= list_markers::held_list(name).is_some();
                further.extend(list_markers::walked_list(name).map(|list| {
                    (SymbolIndex::NONE, list_markers::holder_key(list), RefInfo::of(SymbolKind::ListWalk))
                }));
            } else if let Some(other) = naming.redirect(key) {
                (name, key) = (other, Key::of(other));
                self.respelled.push((self.symbol_refs.next_index(), other));
            }
            keys.push(key);
            self.add_symbol_ref(index, name.len(), RefInfo::new(symbol_kind, symbol.st_visibility()));
        }
        if !versioned.is_empty() {
            self.join_versions(naming, &versioned, keys);
            self.versioned = versioned;
        }
        for (symbol, key, ref_info) in further {
            keys.push(key);
            self.add_symbol_ref(symbol, self.symbol_name(symbol).len(), ref_info);
        }
        Ok(())
    }

    #[inline]
    pub fn add_symbol_ref(&mut self, symbol: SymbolIndex, name_length: usize, ref_info: RefInfo) {
        self.symbol_refs.push(SymbolRef {
            symbol_id: SymbolId::NONE,
            symbol,
            name_length: name_length as u32,
            ref_info,
        });
    }

    fn read_group(
        &mut self,
        header: &SectionHeader,
        keys: &mut Vec<Key>,
        macro_tables: &mut Vec<(SectionIndex, SymbolIndex)>,
    ) -> Result<(), String> {
        let words: &[elf::Word] = self.file().records_of(header)?;
        let (flags, members) = words.split_first().ok_or_else(|| damaged("it is empty"))?;
        let mut symbol = SymbolIndex(header.sh_info.get(LE));
        if !self.symbols.has_index(symbol) {
            return Err(damaged("its signature is not in the symbol table"));
        }
        let mut is_comdat = flags.get(LE) & elf::GRP_COMDAT != 0;
        // A group of macros has a local signature. Without a symbol to import it by, each file keeps its own.
        if is_comdat
            && symbol < self.first_global
            && let Some(table) = members.first().map(|first| SectionIndex(first.get(LE)))
            && self.holds_macros(table)
        {
            let is_shareable = matches!(self.section_name(table), b".debug_macro" | b".zdebug_macro")
                && !self.symbol_name(symbol).is_empty();
            macro_tables.extend(is_shareable.then_some((table, symbol)));
            match self.macro_symbol(table) {
                Some(added) => symbol = added,
                None => is_comdat = false,
            }
        }
        let signature = is_comdat.then(|| {
            let symbol_ref = self.symbol_ref_of(symbol).unwrap_or_else(|| {
                let added = self.symbol_refs.next_index();
                keys.push(Key::of(self.symbol_or_section_name(symbol)));
                self.add_symbol_ref(symbol, 0, RefInfo::of(SymbolKind::Signature));
                added
            });
            self.symbol_refs[symbol_ref].ref_info = self.symbol_refs[symbol_ref].ref_info.signing();
            symbol_ref
        });
        self.groups.push(Group { signature, members });
        Ok(())
    }

    #[inline(always)]
    pub fn file(&self) -> File<'static> {
        File { bytes: self.source.bytes, headers: self.headers, section_names: self.section_names }
    }

    #[inline(always)]
    fn symbol_table(&self) -> SymbolTable<'static> {
        SymbolTable {
            symbols: self.symbols,
            names: self.symbol_names,
            first_global: self.first_global.index(),
            extended_indexes: self.extended_indexes,
        }
    }

    #[inline]
    pub fn symbol_section(&self, symbol: SymbolIndex) -> SymbolSection {
        self.symbol_table().section(symbol.index()).map(SectionIndex)
    }

    #[inline]
    pub fn symbol_name(&self, symbol: SymbolIndex) -> &'static [u8] {
        self.symbol_table().name(symbol.index())
    }

    /// Names are in no particular order in the string table, so a loop over symbols prefetches them.
    #[inline(always)]
    pub fn prefetch_symbol_name(&self, symbol: SymbolIndex) {
        self.symbols.get(symbol).inspect(|symbol| prefetch_name(self.symbol_names, symbol.st_name.get(LE)));
    }

    #[inline(always)]
    pub fn prefetch_section_name(&self, section: SectionIndex) {
        self.headers.get(section).inspect(|header| prefetch_name(self.section_names, header.sh_name.get(LE)));
    }

    /// A section symbol has no name of its own, so this gives its section's.
    pub fn symbol_or_section_name(&self, symbol: SymbolIndex) -> &'static [u8] {
        match self.symbol_section(symbol) {
            SymbolSection::Section(section)
                if self.symbols[symbol].st_type() == elf::STT_SECTION && self.headers.has_index(section) =>
            {
                self.section_name(section)
            }
            _ => self.symbol_name(symbol),
        }
    }

    /// A `SymbolRef`'s name, with any `@VERSION` that an object spells out.
    #[inline]
    pub fn symbol_ref_name(&self, symbol_ref: SymbolRefIndex) -> &'static [u8] {
        if let Ok(found) = self.respelled.binary_search_by_key(&symbol_ref, |&(index, _)| index) {
            return self.respelled[found].1;
        }
        let SymbolRef { symbol, name_length, .. } = self.symbol_refs[symbol_ref];
        let start = self.symbols.get(symbol).map_or(0, |symbol| symbol.st_name.get(LE) as usize);
        self.symbol_names.get(start..start + name_length as usize).unwrap_or_default()
    }

    #[inline]
    pub fn elf_symbol(&self, symbol_ref: SymbolRefIndex) -> &'static Symbol {
        &self.symbols[self.symbol_refs[symbol_ref].symbol]
    }

    /// Whether a `SymbolRef` was added for a local symbol, because that needs a GOT slot or a PLT entry.
    #[inline]
    pub fn is_local_with_id(&self, symbol_ref: &SymbolRef) -> bool {
        symbol_ref.ref_info.kind() == SymbolKind::Alias && symbol_ref.symbol < self.first_global
    }

    /// Its `SymbolRef`s that have ids, which not all exports of a library do.
    pub fn symbols_by_id(&self) -> Vec<(SymbolId, RefInfo)> {
        let all = self.symbol_refs.iter().map(|symbol_ref| (symbol_ref.symbol_id, symbol_ref.ref_info));
        all.filter(|&(symbol_id, _)| symbol_id != SymbolId::NONE).collect()
    }

    /// libgcc's `__morestack` does not count: `--keep-initializers` loads it into any program.
    pub fn has_split_stack_code(&self) -> bool {
        self.properties.splits_stack && !elf::runtime::is_runtime_library(&self.source.input.path)
    }

    pub fn sections_with_symbols(&self) -> IdVec<SectionIndex, bool> {
        let mut has_symbols = self.headers.map_to(false);
        for symbol in self.symbols.indexes() {
            if let SymbolSection::Section(section) = self.symbol_section(symbol)
                && self.headers.has_index(section)
            {
                has_symbols[section] = true;
            }
        }
        has_symbols
    }

    /// The `SymbolRef`s of its common symbols.
    pub fn commons(&self) -> impl Iterator<Item = SymbolRefIndex> {
        let count = if self.has_commons { self.symbol_refs.len() } else { 0 };
        self.symbol_refs
            .indexes()
            .take(count)
            .filter(|&symbol_ref| self.symbol_refs[symbol_ref].ref_info.kind() == SymbolKind::Common)
    }

    /// The `SymbolRef`s that a common symbol of their name must have room for: an object's common symbols, or
    /// a shared library's variables. The library will use the common symbol in place of its own.
    pub fn common_extents(&self) -> impl Iterator<Item = SymbolRefIndex> {
        let count = if self.has_commons || self.library.is_some() { self.symbol_refs.len() } else { 0 };
        self.symbol_refs.indexes().take(count).filter(|&symbol_ref| self.is_common_extent(symbol_ref))
    }

    pub fn is_common_extent(&self, symbol_ref: SymbolRefIndex) -> bool {
        match self.symbol_refs[symbol_ref].ref_info.kind() {
            SymbolKind::Shared | SymbolKind::InDependency => !self.is_function(symbol_ref),
            symbol_kind => symbol_kind == SymbolKind::Common,
        }
    }

    pub fn is_function(&self, symbol_ref: SymbolRefIndex) -> bool {
        matches!(self.elf_symbol(symbol_ref).st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
    }

    /// ELF does not record the alignment of a library's variable, but it cannot exceed that of its address or
    /// of its section.
    pub fn variable_alignment(&self, symbol: &Symbol) -> u64 {
        let header = self.headers.get(SectionIndex(symbol.st_shndx.get(LE).into()));
        let of_section = header.map_or(8, |header| header.sh_addralign.get(LE).max(1));
        1 << (symbol.st_value.get(LE) | of_section).trailing_zeros()
    }

    /// The local symbols, from the null one on.
    #[inline]
    pub fn local_symbols(&self) -> &'static IdSlice<SymbolIndex, Symbol> {
        self.symbols.before(self.first_global)
    }

    #[inline]
    pub fn global_symbols(&self) -> impl Iterator<Item = (SymbolIndex, &'static Symbol)> + use<> {
        self.symbols.enumerated().skip(self.first_global.index())
    }

    /// The `SymbolRef`s of the global symbols, without those that have no symbol of their own. Not for a
    /// library, which may have dropped some.
    #[inline]
    pub fn global_refs(&self) -> &IdSlice<SymbolRefIndex, SymbolRef> {
        self.symbol_refs.before(SymbolRefIndex::new(self.global_count()))
    }

    /// A global symbol's `SymbolRef`, or `None` for a local symbol. Not for a library, which may have dropped some.
    #[inline]
    pub fn symbol_ref_of(&self, symbol: SymbolIndex) -> Option<SymbolRefIndex> {
        symbol.0.checked_sub(self.first_global.0).map(SymbolRefIndex)
    }

    /// The inverse of [`Object::symbol_ref_of`]. It is past the last symbol for a `SymbolRef` that has none
    /// of its own.
    #[inline]
    pub fn symbol_of(&self, symbol_ref: SymbolRefIndex) -> SymbolIndex {
        self.first_global + symbol_ref.index()
    }

    /// How many of the `SymbolRef`s are the global symbols themselves.
    #[inline]
    pub fn global_count(&self) -> usize {
        self.symbols.len() - self.first_global.index()
    }

    #[inline]
    pub fn section_name(&self, section: SectionIndex) -> &'static [u8] {
        match self.renamed.binary_search_by_key(&section, |&(index, _)| index) {
            Ok(found) => self.renamed[found].1,
            Err(_) => self.file().name_of(&self.headers[section]),
        }
    }
}

/// How many of one file's `SymbolRef`s a thread takes on at once.
pub const SYMBOL_REFS_PER_TASK: usize = 4096;

/// How many items ahead a loop prefetches.
pub const AHEAD: usize = 8;

#[inline(always)]
fn prefetch_name(table: &[u8], offset: u32) {
    if let Some(first) = table.get(offset as usize) {
        // A search for the end of a name reads up to 160 bytes, however short the name.
        [0, 64, 128, 160].into_iter().for_each(|distance| prefetch_after(first, distance));
    }
}
