//! An ELF file of either class and byte order, with its segments and its true file offsets.
//!
//! Addresses do not identify bytes: overlays share them, and debug info has none. So a byte is known by its
//! *position*, which is where it would be if all the sections were laid end to end.

use crate::kind::Kind;
use object::read::elf::{FileHeader, ProgramHeader as _, SectionHeader as _, Sym as _};
use object::{Endian as _, Endianness, elf};
use relink_elf::encoding::Record as _;
use relink_elf::reader::{self, Error};
use std::borrow::Cow;
use std::ops::Range;

pub struct Image<'a> {
    pub file_size: u64,
    pub machine: u16,
    pub kind: u16,
    /// The size of an address.
    pub word_size: usize,
    pub endian: Endianness,
    pub entry: u64,
    /// Whether a loader or an operating system is named.
    pub is_hosted: bool,
    /// Where the ELF header and the tables of segments and sections are in the file.
    pub headers: [Range<u64>; 3],
    pub segments: Vec<Segment>,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
    pub dynamic_symbols: Vec<Symbol<'a>>,
    /// The address and index of each section that takes memory, sorted.
    by_address: Vec<(u64, usize)>,
}

/// A `PT_LOAD`.
pub struct Segment {
    pub offset: u64,
    pub address: u64,
    pub load_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    flags: u32,
}

#[derive(Default)]
pub struct Section<'a> {
    pub name: Cow<'a, str>,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub load_address: u64,
    pub offset: u64,
    pub size: u64,
    pub alignment: u64,
    pub link: usize,
    pub info: usize,
    /// Empty if it takes no room in the file.
    pub data: &'a [u8],
    /// The position of its first byte.
    pub start: u64,
    /// What it is, unless it holds the program's own code or data.
    pub table: Option<Kind>,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub name_offset: u32,
    /// Without the Thumb bit.
    pub address: u64,
    /// `None` unless it is the address of a byte in a section.
    pub position: Option<u64>,
    pub size: u64,
    pub kind: u8,
    pub binding: u8,
    pub visibility: u8,
    pub is_defined: bool,
    pub is_thumb: bool,
}

pub struct Relocation {
    pub address: u64,
    pub symbol: usize,
    /// `None` if the relocated bytes hold it.
    pub addend: Option<u64>,
    /// The positions of the record itself.
    pub record: Range<u64>,
}

impl Section<'_> {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// False for `.tbss`, which only describes what each thread gets.
    pub fn takes_memory(&self) -> bool {
        self.size > 0 && self.has(elf::SHF_ALLOC) && !(self.has(elf::SHF_TLS) && self.data.is_empty())
    }

    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    pub fn address_of(&self, position: u64) -> u64 {
        self.address + (position - self.start)
    }

    pub fn position_of(&self, address: u64) -> Option<u64> {
        address
            .checked_sub(self.address)
            .filter(|&offset| offset < self.size)
            .map(|offset| self.start + offset)
    }

    /// The positions of `size` bytes from `offset`, as far as they are inside it.
    pub fn span(&self, offset: u64, size: u64) -> Range<u64> {
        self.start + offset.min(self.size)..self.start + offset.saturating_add(size).min(self.size)
    }

    /// The bytes at these positions. Empty if it has none in the file.
    pub fn bytes(&self, positions: &Range<u64>) -> &[u8] {
        let (start, end) = (positions.start - self.start, positions.end - self.start);
        self.data.get(start as usize..end as usize).unwrap_or_default()
    }
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        matches!(self.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC)
    }

    pub fn is_function_or_variable(&self) -> bool {
        self.is_function() || matches!(self.kind, elf::STT_OBJECT | elf::STT_TLS | elf::STT_COMMON)
    }

    /// For a mapping symbol, such as `$t` or `$d`, the letter that says what kind of bytes follow.
    pub fn mapping_letter(&self) -> Option<u8> {
        match self.name {
            [b'$', letter @ (b'a' | b't' | b'x' | b'd'), ..] if self.kind == elf::STT_NOTYPE => Some(*letter),
            _ => None,
        }
    }

    /// Whether it is a mapping symbol for instructions.
    pub fn starts_code(&self) -> bool {
        self.mapping_letter().is_some_and(|letter| letter != b'd')
    }

    /// Whether it only marks a place, as a script's `_sdata` does.
    pub fn is_marker(&self) -> bool {
        self.is_defined && self.kind == elf::STT_NOTYPE && self.size == 0 && self.binding != elf::STB_LOCAL
    }
}

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> reader::Result<Self> {
        match bytes.get(4) {
            Some(&elf::ELFCLASS32) => Self::parse_as::<elf::FileHeader32<Endianness>>(bytes),
            _ => Self::parse_as::<elf::FileHeader64<Endianness>>(bytes),
        }
    }

    fn parse_as<Header: FileHeader<Endian = Endianness>>(bytes: &'a [u8]) -> reader::Result<Self> {
        let header = Header::parse(bytes).map_err(Error::damaged)?;
        let endian = header.endian().map_err(Error::damaged)?;
        let programs = header.program_headers(endian, bytes).map_err(Error::damaged)?;
        let table = header.sections(endian, bytes).map_err(Error::damaged)?;
        let of_type = |kind| programs.iter().filter(move |program| program.p_type(endian) == kind);
        let has_load_addresses = of_type(elf::PT_LOAD).any(|program| program.p_paddr(endian).into() != 0);
        let segments = of_type(elf::PT_LOAD).map(|program| Segment {
            offset: program.p_offset(endian).into(),
            address: program.p_vaddr(endian).into(),
            load_address: if has_load_addresses { program.p_paddr(endian) } else { program.p_vaddr(endian) }
                .into(),
            file_size: program.p_filesz(endian).into(),
            memory_size: program.p_memsz(endian).into(),
            flags: program.p_flags(endian),
        });
        let sections = table.iter().map(|section| {
            let is_null = section.sh_type(endian) == elf::SHT_NULL;
            Ok(Section {
                name: String::from_utf8_lossy(table.section_name(endian, section).unwrap_or_default()),
                kind: section.sh_type(endian),
                flags: section.sh_flags(endian).into(),
                address: section.sh_addr(endian).into(),
                offset: section.sh_offset(endian).into(),
                size: if is_null { 0 } else { section.sh_size(endian).into() },
                alignment: section.sh_addralign(endian).into(),
                link: section.sh_link(endian) as usize,
                info: section.sh_info(endian) as usize,
                data: if is_null { &[] } else { section.data(endian, bytes).map_err(Error::damaged)? },
                ..Section::default()
            })
        });
        let extent = |offset: u64, size: usize| if size == 0 { 0..0 } else { offset..offset + size as u64 };
        let mut image = Self {
            file_size: bytes.len() as u64,
            machine: header.e_machine(endian),
            kind: header.e_type(endian),
            word_size: size_of::<Header::Word>(),
            endian,
            entry: header.e_entry(endian).into(),
            is_hosted: of_type(elf::PT_INTERP).chain(of_type(elf::PT_DYNAMIC)).next().is_some()
                || table.section_by_name(endian, b".note.ABI-tag").is_some(),
            headers: [
                extent(0, size_of::<Header>()),
                extent(header.e_phoff(endian).into(), size_of_val(programs)),
                extent(header.e_shoff(endian).into(), table.len() * size_of::<Header::SectionHeader>()),
            ],
            segments: segments.collect(),
            sections: sections.collect::<reader::Result<_>>()?,
            symbols: Vec::new(),
            dynamic_symbols: Vec::new(),
            by_address: Vec::new(),
        };
        image.place_sections(bytes)?;

        let tls_start = of_type(elf::PT_TLS).next().map_or(0, |program| program.p_vaddr(endian).into());
        let read_symbols = |kind| {
            let symbols = table.symbols(endian, bytes, kind).map_err(Error::damaged)?;
            let all = symbols.enumerate().map(|(index, symbol)| {
                let section = symbols.symbol_section(endian, symbol, index).ok().flatten();
                let section = section.and_then(|section| image.sections.get(section.0));
                let (kind, value): (_, u64) = (symbol.st_type(), symbol.st_value(endian).into());
                let is_thumb = image.machine == elf::EM_ARM && kind == elf::STT_FUNC && value & 1 != 0;
                let base = match section {
                    Some(section) if image.kind == elf::ET_REL => section.address,
                    _ if kind == elf::STT_TLS => tls_start,
                    _ => 0,
                };
                let address = base.wrapping_add(value - u64::from(is_thumb));
                Symbol {
                    name: symbols.symbol_name(endian, symbol).unwrap_or_default(),
                    name_offset: symbol.st_name(endian),
                    address,
                    position: section.and_then(|section| section.position_of(address)),
                    size: symbol.st_size(endian).into(),
                    kind,
                    binding: symbol.st_bind(),
                    visibility: symbol.st_visibility(),
                    is_defined: !symbol.is_undefined(endian),
                    is_thumb,
                }
            });
            Ok::<Vec<_>, Error>(all.collect())
        };
        (image.symbols, image.dynamic_symbols) =
            (read_symbols(elf::SHT_SYMTAB)?, read_symbols(elf::SHT_DYNSYM)?);
        Ok(image)
    }

    /// Gives each section its position and its load address.
    fn place_sections(&mut self, bytes: &'a [u8]) -> reader::Result<()> {
        /// Sizes are summed and subtracted freely, which this leaves room for.
        const MAX_TOTAL: u64 = 1 << 56;
        let too_large = || Error::damaged("a section or segment does not fit in the address space");
        let mut total = 0u64;
        for segment in &self.segments {
            let size = segment.memory_size.max(segment.file_size);
            total = total.saturating_add(size);
            let highest = segment.address.max(segment.load_address).max(segment.offset);
            highest.checked_add(size).filter(|_| total < MAX_TOTAL).ok_or_else(too_large)?;
        }
        if self.sections.is_empty() {
            self.sections = self.sections_from_segments(bytes)?;
        }
        let mut stored: Vec<_> = self.segments.iter().filter(|segment| segment.file_size > 0).collect();
        stored.sort_by_key(|segment| segment.offset);
        let mut position = 0u64;
        for (index, section) in self.sections.iter_mut().enumerate() {
            if self.kind == elf::ET_REL {
                section.address = position;
            }
            let before = stored.partition_point(|segment| segment.offset <= section.offset);
            let segment = stored[..before].last().filter(|segment| {
                !section.data.is_empty() && section.offset - segment.offset < segment.file_size
            });
            section.load_address = segment
                .map_or(section.address, |segment| segment.load_address + (section.offset - segment.offset));
            section.start = position;
            section.table = Kind::of_table(&section.name, section.kind, section.flags);
            position = position.saturating_add(section.size);
            let highest = section.address.max(section.load_address);
            highest.checked_add(section.size).filter(|_| position < MAX_TOTAL).ok_or_else(too_large)?;
            if section.takes_memory() {
                self.by_address.push((section.address, index));
            }
        }
        self.by_address.sort_unstable();
        Ok(())
    }

    /// Stands in for the section headers of a file that has lost them.
    fn sections_from_segments(&self, bytes: &'a [u8]) -> reader::Result<Vec<Section<'a>>> {
        let headers_end = self.headers[0].end.max(self.headers[1].end);
        let mut sections = Vec::new();
        for (number, segment) in self.segments.iter().enumerate() {
            let skipped = if segment.offset == 0 { headers_end.min(segment.file_size) } else { 0 };
            let stored = segment.offset + skipped..segment.offset + segment.file_size;
            let data =
                bytes.get(stored.start as usize..stored.end as usize).or(stored.is_empty().then_some(&[]));
            let data = data.ok_or_else(|| Error::damaged("a segment reaches past the end of the file"))?;
            let flag = |from, to| if segment.flags & from != 0 { to } else { 0 };
            let flags =
                elf::SHF_ALLOC | flag(elf::PF_W, elf::SHF_WRITE) | flag(elf::PF_X, elf::SHF_EXECINSTR);
            sections.push(Section {
                name: format!("[segment {number}]").into(),
                kind: elf::SHT_PROGBITS,
                flags: flags.into(),
                address: segment.address + skipped,
                offset: stored.start,
                size: data.len() as u64,
                data,
                ..Section::default()
            });
            sections.push(Section {
                name: format!("[zeros of segment {number}]").into(),
                kind: elf::SHT_NOBITS,
                flags: flags.into(),
                address: segment.address + segment.file_size,
                size: segment.memory_size.saturating_sub(segment.file_size),
                ..Section::default()
            });
        }
        Ok(sections)
    }

    /// The position after the last section.
    pub fn end(&self) -> u64 {
        self.sections.last().map_or(0, Section::end)
    }

    pub fn section_named(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The section that holds a position, which must be before [`Image::end`].
    pub fn section_at(&self, position: u64) -> &Section<'a> {
        &self.sections[self.sections.partition_point(|section| section.end() <= position)]
    }

    pub fn position_of(&self, address: u64) -> Option<u64> {
        let before = self.by_address.partition_point(|&(start, _)| start <= address);
        self.sections[self.by_address[..before].last()?.1].position_of(address)
    }

    /// The address of the code that a function pointer leads to.
    pub fn code_address(&self, pointer: u64) -> u64 {
        pointer & !u64::from(self.machine == elf::EM_ARM)
    }

    /// Reads a number of the size of an address from the start of `bytes`.
    #[inline]
    pub fn word(&self, bytes: &[u8]) -> Option<u64> {
        Some(match self.word_size {
            4 => self.endian.read_u32_bytes(*bytes.first_chunk()?).into(),
            _ => self.endian.read_u64_bytes(*bytes.first_chunk()?),
        })
    }

    pub fn word_at(&self, position: u64) -> Option<u64> {
        let section = self.section_at(position);
        self.word(section.data.get((position - section.start) as usize..)?)
    }

    /// The symbols that a table of relocations refers to.
    pub fn symbols_of(&self, relocations: &Section) -> &[Symbol<'a>] {
        match self.sections.get(relocations.link).map(|table| table.kind) {
            Some(elf::SHT_SYMTAB) => &self.symbols,
            _ => &self.dynamic_symbols,
        }
    }

    /// The records of a `SHT_REL` or `SHT_RELA` section. Any other section has none.
    pub fn relocations(&self, section: &Section<'a>) -> impl Iterator<Item = Relocation> {
        let (word, has_addend) = (self.word_size, section.kind == elf::SHT_RELA);
        let size = word * if has_addend { 3 } else { 2 };
        let data = if has_addend || section.kind == elf::SHT_REL { section.data } else { &[] };
        data.chunks_exact(size).zip((section.start..).step_by(size)).filter_map(move |(record, start)| {
            let unused_bits = 64 - 8 * word;
            Some(Relocation {
                address: self.word(record)?,
                symbol: (self.word(&record[word..])? >> if word == 4 { 8 } else { 32 }) as usize,
                addend: self
                    .word(&record[2 * word..])
                    .map(|addend| ((addend << unused_bits) as i64 >> unused_bits) as u64),
                record: start..start + size as u64,
            })
        })
    }

    /// The bytes of a section of a little-endian file, decompressed if need be. Empty if that fails.
    pub fn uncompressed(&self, section: &Section<'a>) -> Cow<'a, [u8]> {
        use relink_elf::CompressionHeader;
        if !section.has(elf::SHF_COMPRESSED) {
            return section.data.into();
        }
        let parts = match self.word_size {
            4 => object::from_bytes(section.data)
                .map(|(header, rest)| (CompressionHeader::widen(header), rest)),
            _ => object::from_bytes::<CompressionHeader>(section.data).map(|(header, rest)| (*header, rest)),
        };
        parts
            .ok()
            .and_then(|(header, stream)| reader::decompress(&header, stream).ok())
            .unwrap_or_default()
            .into()
    }
}
