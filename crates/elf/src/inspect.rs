//! Questions about what the functions and variables of an ELF file hold.
//!
//! Linking works on sections and never needs this. Error hints, `--keep-initializers` and the checker reason
//! about symbols: which bytes are this function's, and what do they refer to? They ask of most sections and
//! symbols many times, so an [`ElfFile`] takes them all from the reader at once, and indexes them on demand.

use crate::arch::Arch;
use crate::arch::expr::{Base, Origin, RelocExpr};
use crate::reader::{Error, File, Result, SymbolSection, checked_name, file_header};
use crate::records::{self as elf, LE};
use crate::widen::{arch_of, widen_forever};
use std::borrow::Cow;
use std::sync::OnceLock;

pub struct ElfFile<'a> {
    file: File<'a>,
    pub machine: u16,
    /// `None` for a CPU that Relink does not link.
    pub arch: Option<Arch>,
    pub is_relocatable: bool,
    pub sections: Vec<Section<'a>>,
    /// `.symtab`, by index. Empty in a stripped file.
    pub symbols: Vec<Symbol<'a>>,
    /// `.dynsym`, by index.
    pub dynamic_symbols: Vec<Symbol<'a>>,
    /// The indexes of the functions and variables in `symbols`, sorted by section and value.
    by_place: OnceLock<Vec<u32>>,
}

pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    /// Where an object's loaded section would be if all were laid end to end. See [`crate::dwarf::address`].
    pub(crate) trial_address: u64,
    pub size: u64,
    pub alignment: u64,
    /// Empty if the section takes no room in the file.
    pub data: &'a [u8],
    /// In an object, the relocations that apply to this section. In a linked file, those that it contains.
    raw_relocations: Cow<'a, [elf::Relocation]>,
    sorted_relocations: OnceLock<Vec<Relocation>>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// A function's is where its code starts, without any [`Arch::mode_bit`].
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
pub enum Pointee {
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
            offset: rela.r_offset.get(LE),
            addend: rela.r_addend.get(LE),
            symbol: rela.r_sym(LE, false),
            kind: rela.r_type(LE, false),
        })
    }

    /// The relocations that apply to `size` bytes from `start`, sorted by offset.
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

    /// Whether it is a function or variable of the source. Names that start with `.L` are the compiler's literals.
    fn is_entity(&self) -> bool {
        self.section.is_some() && (self.is_function() || self.is_variable()) && !self.name.starts_with(b".L")
    }
}

impl<'a> ElfFile<'a> {
    /// Reads a little-endian object, program or shared library. The wide copy of a 32-bit one is never freed.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        /// Between sections, so that the end of one is not the start of the next.
        const GAP: u64 = 16;
        let bytes = widen_forever(bytes)?;
        let (header, file) = (file_header(bytes)?, File::parse(bytes)?);
        let (machine, is_relocatable) = (header.e_machine.get(LE), header.e_type.get(LE) == elf::ET_REL);
        let mut sections = Vec::with_capacity(file.headers.len());
        let mut next = GAP;
        for section in file.headers {
            let mut trial_address = 0;
            if section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0 {
                (trial_address, next) = (next, next.wrapping_add(section.sh_size.get(LE)).wrapping_add(GAP));
            }
            sections.push(Section {
                trial_address,
                name: checked_name(file.section_names, section.sh_name)?,
                kind: section.sh_type.get(LE),
                flags: section.sh_flags.get(LE),
                address: section.sh_addr.get(LE),
                size: section.sh_size.get(LE),
                alignment: section.sh_addralign.get(LE).max(1),
                data: file.bytes_of(section)?,
                raw_relocations: Cow::Borrowed(&[]),
                sorted_relocations: OnceLock::new(),
            });
        }
        for (index, section) in file.headers.iter().enumerate() {
            let owner = if is_relocatable { section.sh_info.get(LE) as usize } else { index };
            // clang's call graph profile, which is excluded from links, has relocations without addends.
            if matches!(section.sh_type.get(LE), elf::SHT_RELA | elf::SHT_CREL)
                && let Some(owner) = sections.get_mut(owner)
                && owner.name != b".llvm.call-graph-profile"
            {
                owner.raw_relocations = file.relocations_in(section)?;
            }
        }
        let mode_bit = arch_of(header).map_or(0, Arch::mode_bit);
        Ok(Self {
            file,
            machine,
            arch: arch_of(header),
            is_relocatable,
            sections,
            symbols: symbols_of_type(&file, elf::SHT_SYMTAB, mode_bit)?,
            dynamic_symbols: symbols_of_type(&file, elf::SHT_DYNSYM, mode_bit)?,
            by_place: OnceLock::new(),
        })
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// The bytes of the section with this index, decompressed if need be.
    pub fn uncompressed(&self, section: usize) -> Result<Cow<'a, [u8]>> {
        self.file.uncompressed(&self.file.headers[section])
    }

    pub fn section_of(&self, symbol: &Symbol) -> Option<&Section<'a>> {
        Some(&self.sections[symbol.section? as usize])
    }

    /// Whether the compiler emits `symbol` wherever it is used, for the linker to keep one copy.
    pub fn is_comdat(&self, symbol: &Symbol) -> bool {
        self.section_of(symbol).is_some_and(|section| section.has(elf::SHF_GROUP))
            && matches!(symbol.binding, elf::STB_WEAK | elf::STB_GNU_UNIQUE)
    }

    /// A function's code, or a variable's initial value. Empty for a variable in `.bss`.
    pub fn bytes_of(&self, symbol: &Symbol) -> &'a [u8] {
        let bytes = self.section_of(symbol).and_then(|section| {
            // In a linked file a symbol's value is an address, except that a thread-local's counts from the
            // start of the TLS block, which is also the start of `.tdata`.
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

    /// What a relocation in the section `site` points at. Where addends count from the next instruction, the
    /// relocated field is taken to end its own. That is wrong by up to four bytes if an immediate follows.
    pub fn pointee(&self, site: &Section, relocation: &Relocation) -> Option<Pointee> {
        let bias =
            if site.has(elf::SHF_EXECINSTR) && self.counts_from_next_instruction(relocation) { 4 } else { 0 };
        self.pointee_with_bias(relocation, bias)
    }

    /// See [`Arch::counts_from_next_instruction`].
    pub fn counts_from_next_instruction(&self, relocation: &Relocation) -> bool {
        self.arch.is_some_and(|arch| arch.counts_from_next_instruction(relocation.kind))
    }

    /// Whether a relocation in `site` is that of a call or a jump.
    pub fn is_call(&self, site: &Section, relocation: &Relocation) -> bool {
        let before = site.data.get(..relocation.offset as usize).filter(|_| site.has(elf::SHF_EXECINSTR));
        self.arch.zip(before).is_some_and(|(arch, before)| arch.is_call(relocation.kind, before))
    }

    /// The size of a relocation's field, if it is a data word that gets the symbol's address, or its offset in
    /// the TLS block. Debug info has only these kinds.
    pub fn address_size(&self, relocation: &Relocation) -> Option<usize> {
        let RelocExpr { base, origin, field } = self.arch?.classify(relocation.kind)?;
        (matches!(base, Base::Symbol | Base::DtpOff) && origin == Origin::Zero && !field.is_instruction())
            .then(|| field.size())
    }

    /// What a relocation points at, if `bias` is added to its addend. Assemblers turn a reference to a local
    /// symbol into its section plus an offset, so this looks for the symbol again.
    pub fn pointee_with_bias(&self, relocation: &Relocation, bias: i64) -> Option<Pointee> {
        let index = relocation.symbol as usize;
        // One that only marks an instruction, or names another, refers to nothing.
        let expr = self.arch.and_then(|arch| arch.classify(relocation.kind));
        let symbol =
            self.symbols.get(index).filter(|_| expr.is_none_or(|expr| expr.base != Base::Nothing))?;
        let offset = relocation.addend.wrapping_add(bias);
        let Some(section) = symbol.section.filter(|_| symbol.is_local() && !symbol.is_entity()) else {
            return Some(Pointee::Symbol { index, offset });
        };
        let (section, value) = (section as usize, symbol.value.wrapping_add_signed(offset));
        Some(match self.symbol_at(section, value) {
            Some(index) => Pointee::Symbol { index, offset: (value - self.symbols[index].value) as i64 },
            None => Pointee::Anonymous { section, offset: value },
        })
    }
}

fn symbols_of_type<'a>(file: &File<'a>, kind: u32, mode_bit: u64) -> Result<Vec<Symbol<'a>>> {
    let table = file.symbols_of_type(kind)?;
    let mut symbols = Vec::with_capacity(table.symbols.len());
    for (index, symbol) in table.symbols.iter().enumerate() {
        let (section, is_defined) = match table.section(index) {
            SymbolSection::Section(section) if (section as usize) < file.headers.len() => {
                (Some(section), true)
            }
            SymbolSection::Section(_) => {
                return Err(Error::damaged("a symbol is in a section that is not there"));
            }
            other => (None, other != SymbolSection::Undefined),
        };
        symbols.push(Symbol {
            name: checked_name(table.names, symbol.st_name)?,
            value: symbol.st_value.get(LE) & if symbol.st_type() == elf::STT_FUNC { !mode_bit } else { !0 },
            size: symbol.st_size.get(LE),
            section,
            is_defined,
            kind: symbol.st_type(),
            binding: symbol.st_bind(),
            visibility: symbol.st_visibility(),
        });
    }
    Ok(symbols)
}
