//! A whole ELF file, read for questions about what its functions and variables hold.
//!
//! Linking works on sections and never needs this. Error hints, `--keep-initializers` and the
//! checker reason about symbols: which bytes are this function's, and what do they refer to?

use crate::arch::Arch;
use crate::arch::expr::{Base, Origin, RelocExpr};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian, Object, ObjectSection, SectionIndex, SymbolIndex, elf};
use std::borrow::Cow;
use std::sync::OnceLock;

type Header = elf::FileHeader64<LittleEndian>;

pub struct ElfFile<'a> {
    bytes: &'a [u8],
    pub machine: u16,
    /// `None` for a CPU that Relink does not link.
    pub arch: Option<Arch>,
    pub is_relocatable: bool,
    pub sections: Vec<Section<'a>>,
    /// `.symtab`, by index. Empty in a stripped file.
    pub symbols: Vec<Symbol<'a>>,
    /// `.dynsym`, by index.
    pub dynamic_symbols: Vec<Symbol<'a>>,
    /// The functions and variables of `symbols`, by section and value.
    by_place: OnceLock<Vec<u32>>,
}

pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
    /// Empty if the section takes no room in the file.
    pub data: &'a [u8],
    /// The relocations that apply to this section; in a linked file, those that it holds.
    raw_relocations: &'a [elf::Rela64<LittleEndian>],
    sorted_relocations: OnceLock<Vec<Relocation>>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub value: u64,
    pub size: u64,
    /// `None` for undefined, absolute and common symbols.
    pub section: Option<u32>,
    pub is_defined: bool,
    pub kind: u8,
    pub binding: u8,
    pub visibility: u8,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub addend: i64,
    pub symbol: u32,
    pub kind: u32,
}

/// What a relocation points at.
#[derive(Clone, Copy)]
pub enum Target {
    Symbol {
        index: usize,
        offset: i64,
    },
    /// Bytes with no function or variable over them, such as a string literal.
    Anonymous {
        section: usize,
        offset: u64,
    },
}

impl Section<'_> {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// In the file's order.
    pub fn relocations(&self) -> impl Iterator<Item = Relocation> {
        self.raw_relocations.iter().map(|rela| Relocation {
            offset: rela.r_offset.get(LittleEndian),
            addend: rela.r_addend.get(LittleEndian),
            symbol: rela.r_sym(LittleEndian, false),
            kind: rela.r_type(LittleEndian, false),
        })
    }

    /// The relocations of `size` bytes from `start`, by offset.
    pub fn relocations_in(&self, start: u64, size: u64) -> &[Relocation] {
        let all = self.sorted_relocations.get_or_init(|| {
            let mut all: Vec<_> = self.relocations().collect();
            all.sort_by_key(|relocation| relocation.offset);
            all
        });
        let rest = &all[all.partition_point(|relocation| relocation.offset < start)..];
        &rest[..rest.partition_point(|relocation| relocation.offset - start < size)]
    }
}

impl Symbol<'_> {
    pub fn is_local(&self) -> bool {
        self.binding == elf::STB_LOCAL
    }

    pub fn is_function(&self) -> bool {
        matches!(self.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.kind, elf::STT_OBJECT | elf::STT_TLS | elf::STT_COMMON)
    }

    /// A function or variable of the source, where `.L` names are the compiler's literals.
    fn is_entity(&self) -> bool {
        self.section.is_some() && (self.is_function() || self.is_variable()) && !self.name.starts_with(b".L")
    }
}

impl<'a> ElfFile<'a> {
    /// Reads a 64-bit little-endian object, program or shared library.
    pub fn parse(bytes: &'a [u8]) -> object::Result<Self> {
        let header = Header::parse(bytes)?;
        let endian = header.endian()?;
        let table = header.sections(endian, bytes)?;
        let is_relocatable = header.e_type(endian) == elf::ET_REL;
        let mut sections = Vec::with_capacity(table.len());
        for section in table.iter() {
            sections.push(Section {
                name: table.section_name(endian, section)?,
                kind: section.sh_type(endian),
                flags: section.sh_flags(endian),
                address: section.sh_addr(endian),
                size: section.sh_size(endian),
                alignment: section.sh_addralign(endian).max(1),
                data: section.data(endian, bytes)?,
                raw_relocations: &[],
                sorted_relocations: OnceLock::new(),
            });
        }
        for (index, section) in table.iter().enumerate() {
            if let Some((relocations, _)) = section.rela(endian, bytes)? {
                let owner = if is_relocatable { section.sh_info(endian) as usize } else { index };
                if let Some(owner) = sections.get_mut(owner) {
                    owner.raw_relocations = relocations;
                }
            }
        }
        Ok(Self {
            bytes,
            machine: header.e_machine(endian),
            arch: Arch::from_machine(header.e_machine(endian)),
            is_relocatable,
            sections,
            symbols: read_symbols(&table, bytes, elf::SHT_SYMTAB)?,
            dynamic_symbols: read_symbols(&table, bytes, elf::SHT_DYNSYM)?,
            by_place: OnceLock::new(),
        })
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// A section's bytes, by its index.
    pub fn uncompressed(&self, section: usize) -> object::Result<Cow<'a, [u8]>> {
        if !self.sections[section].has(elf::SHF_COMPRESSED) {
            return Ok(self.sections[section].data.into());
        }
        ElfFile64::<LittleEndian>::parse(self.bytes)?
            .section_by_index(SectionIndex(section))?
            .uncompressed_data()
    }

    pub fn section_of(&self, symbol: &Symbol) -> Option<&Section<'a>> {
        Some(&self.sections[symbol.section? as usize])
    }

    /// Whether the compiler emits `symbol` wherever it is used, for the linker to keep one copy.
    pub fn is_comdat(&self, symbol: &Symbol) -> bool {
        self.section_of(symbol).is_some_and(|section| section.has(elf::SHF_GROUP))
            && matches!(symbol.binding, elf::STB_WEAK | elf::STB_GNU_UNIQUE)
    }

    /// Empty for a variable that is all zeros and takes no room in the file.
    pub fn bytes_of(&self, symbol: &Symbol) -> &'a [u8] {
        let bytes = self.section_of(symbol).and_then(|section| {
            // Once linked, a value is an address, or an offset in the thread-local block, which starts with data.
            let is_offset = self.is_relocatable || symbol.kind == elf::STT_TLS;
            let start = symbol.value.checked_sub(if is_offset { 0 } else { section.address })?;
            section.data.get(start as usize..)?.get(..symbol.size as usize)
        });
        bytes.unwrap_or_default()
    }

    pub fn relocations_of(&self, symbol: &Symbol) -> &[Relocation] {
        self.section_of(symbol).map_or(&[], |section| section.relocations_in(symbol.value, symbol.size))
    }

    /// The source file's name, as the compiler recorded it.
    pub fn source_name(&self) -> Option<&'a [u8]> {
        self.symbols.iter().find(|symbol| symbol.kind == elf::STT_FILE).map(|symbol| symbol.name)
    }

    /// The indexes of the functions and variables in a section, by value.
    pub fn symbols_in(&self, section: usize) -> &[u32] {
        let place = |index: &u32| {
            let symbol = &self.symbols[*index as usize];
            (symbol.section.unwrap_or_default() as usize, symbol.value, symbol.size)
        };
        let all = self.by_place.get_or_init(|| {
            let indexes = 0..self.symbols.len() as u32;
            let mut all: Vec<_> = indexes.filter(|&index| self.symbols[index as usize].is_entity()).collect();
            all.sort_by_key(place);
            all
        });
        let rest = &all[all.partition_point(|index| place(index).0 < section)..];
        &rest[..rest.partition_point(|index| place(index).0 == section)]
    }

    /// The index of the function or variable that covers `value` in a section.
    pub fn symbol_at(&self, section: usize, value: u64) -> Option<usize> {
        let symbols = self.symbols_in(section);
        let after = symbols.partition_point(|&index| self.symbols[index as usize].value <= value);
        let index = *symbols[..after].last()? as usize;
        (value - self.symbols[index].value < self.symbols[index].size).then_some(index)
    }

    /// What a relocation in `site` points at. An instruction of varying length is taken to end with the
    /// relocated field, which is wrong by up to four bytes when an immediate follows.
    pub fn target(&self, site: &Section, relocation: &Relocation) -> Option<Target> {
        let bias =
            if site.has(elf::SHF_EXECINSTR) && self.counts_from_next_instruction(relocation) { 4 } else { 0 };
        self.target_with_bias(relocation, bias)
    }

    /// Whether the addend of a relocation in code is less by the distance to the instruction's end.
    pub fn counts_from_next_instruction(&self, relocation: &Relocation) -> bool {
        self.arch.is_some_and(|arch| arch.counts_from_next_instruction(relocation.kind))
    }

    /// Whether a relocation in `site` is that of a call or a jump.
    pub fn is_call(&self, site: &Section, relocation: &Relocation) -> bool {
        let before = site.data.get(..relocation.offset as usize).filter(|_| site.has(elf::SHF_EXECINSTR));
        self.arch.zip(before).is_some_and(|(arch, before)| arch.is_call(relocation.kind, before))
    }

    /// The size of a relocation's field, if that is whole bytes and gets the symbol's plain address, or
    /// its offset among the thread-locals.
    pub fn address_size(&self, relocation: &Relocation) -> Option<usize> {
        let RelocExpr { base, origin, field } = self.arch?.classify(relocation.kind)?;
        (matches!(base, Base::Symbol | Base::DtpOff) && origin == Origin::Zero && !field.is_instruction())
            .then(|| field.size())
    }

    /// Assemblers rewrite references to local symbols as section plus offset. This undoes that.
    pub fn target_with_bias(&self, relocation: &Relocation, bias: i64) -> Option<Target> {
        let index = relocation.symbol as usize;
        let symbol = self.symbols.get(index)?;
        let offset = relocation.addend.wrapping_add(bias);
        let Some(section) = symbol.section.filter(|_| symbol.is_local() && !symbol.is_entity()) else {
            return Some(Target::Symbol { index, offset });
        };
        let (section, value) = (section as usize, symbol.value.wrapping_add_signed(offset));
        Some(match self.symbol_at(section, value) {
            Some(index) => Target::Symbol { index, offset: (value - self.symbols[index].value) as i64 },
            None => Target::Anonymous { section, offset: value },
        })
    }
}

fn read_symbols<'a>(
    sections: &SectionTable<'a, Header>,
    bytes: &'a [u8],
    kind: u32,
) -> object::Result<Vec<Symbol<'a>>> {
    let table = sections.symbols(LittleEndian, bytes, kind)?;
    let mut symbols = Vec::with_capacity(table.len());
    for (index, symbol) in table.iter().enumerate() {
        let section = table.symbol_section(LittleEndian, symbol, SymbolIndex(index))?;
        if let Some(section) = section {
            sections.section(section)?;
        }
        symbols.push(Symbol {
            name: table.symbol_name(LittleEndian, symbol)?,
            value: symbol.st_value(LittleEndian),
            size: symbol.st_size(LittleEndian),
            section: section.map(|section| section.0 as u32),
            is_defined: !symbol.is_undefined(LittleEndian),
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            visibility: symbol.st_visibility(),
        });
    }
    Ok(symbols)
}
