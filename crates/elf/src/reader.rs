//! The one parser of ELF files: the header, sections, symbols, dynamic entries and compressed sections.
//!
//! It reads 64-bit little-endian files in place, and checks each part only when that is asked for, so opening
//! a file costs the same however large it is. A 32-bit file goes through [`crate::widen`] first.

use crate::records::*;
use object::read::elf::{Crel, CrelIterator, Dyn as _, FileHeader as _, SectionHeader as _};
use std::borrow::Cow;
use std::fmt;
use std::io::Read;

/// Why a file cannot be read. The caller adds the file's name.
#[derive(Debug)]
pub struct Error(pub(crate) String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self(format!("damaged ELF file: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.0
    }
}

/// An object, program or shared library. The default is a file with no sections.
#[derive(Clone, Copy, Default)]
pub struct File<'a> {
    pub bytes: &'a [u8],
    pub headers: &'a [SectionHeader],
    pub section_names: &'a [u8],
}

/// `.symtab` or `.dynsym`. The default is empty.
#[derive(Clone, Copy, Default)]
pub struct SymbolTable<'a> {
    pub symbols: &'a [Symbol],
    pub names: &'a [u8],
    /// Local symbols come first in a table. This is the index after them.
    pub first_global: usize,
    /// `st_shndx` has 16 bits. A file with more sections than that keeps each symbol's index here.
    pub extended_indexes: &'a [Word],
}

/// Where a symbol is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolSection<Index = u32> {
    Undefined,
    Absolute,
    /// The file gives only a size and an alignment, and the linker finds the space.
    Common,
    /// In a damaged file, there may be no section with this index.
    Section(Index),
}

impl SymbolSection {
    /// The same, with the caller's own type for the index.
    #[inline(always)]
    pub fn map<Index>(self, index: impl FnOnce(u32) -> Index) -> SymbolSection<Index> {
        match self {
            Self::Undefined => SymbolSection::Undefined,
            Self::Absolute => SymbolSection::Absolute,
            Self::Common => SymbolSection::Common,
            Self::Section(section) => SymbolSection::Section(index(section)),
        }
    }
}

/// Checks only that the file is 64-bit ELF.
#[inline]
pub fn file_header(bytes: &[u8]) -> Result<&FileHeader> {
    FileHeader::parse(bytes).map_err(Error::damaged)
}

impl<'a> File<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = file_header(bytes)?;
        header.endian().map_err(Error::damaged)?;
        let headers = header.section_headers(LE, bytes).map_err(Error::damaged)?;
        let mut file = Self { bytes, headers, section_names: &[] };
        if !headers.is_empty() {
            file.section_names = file.string_table(header.shstrndx(LE, bytes).map_err(Error::damaged)?)?;
        }
        Ok(file)
    }

    #[inline]
    pub fn name_of(&self, header: &SectionHeader) -> &'a [u8] {
        string_at(self.section_names, header.sh_name.get(LE))
    }

    /// The last section of a type. Symbol tables tend to be at the end, so the search starts there.
    #[inline]
    pub fn section_of_type(&self, kind: u32) -> Option<&'a SectionHeader> {
        self.headers.iter().rev().find(|header| header.sh_type.get(LE) == kind)
    }

    /// [`File::bytes_of`], for hot loops.
    #[inline(always)]
    pub fn try_bytes_of(&self, header: &SectionHeader) -> Option<&'a [u8]> {
        let (offset, size) = header.file_range(LE).unwrap_or_default();
        self.bytes.get(offset as usize..)?.get(..size as usize)
    }

    /// A section's bytes as stored, perhaps compressed. Empty for `SHT_NOBITS`.
    #[inline]
    pub fn bytes_of(&self, header: &SectionHeader) -> Result<&'a [u8]> {
        self.try_bytes_of(header).ok_or_else(|| Error::damaged("a section reaches past the end of the file"))
    }

    /// A section that is an array, such as a table of relocations or the members of a group.
    #[inline]
    pub fn records_of<T: object::Pod>(&self, header: &SectionHeader) -> Result<&'a [T]> {
        self.bytes_of(header).map(records)
    }

    /// The relocations in a section of type `SHT_RELA`, or of type `SHT_CREL`, which stores each as its differences
    /// from the one before.
    pub fn relocations_in(&self, header: &SectionHeader) -> Result<Cow<'a, [Relocation]>> {
        if header.sh_type.get(LE) != SHT_CREL {
            return self.records_of(header).map(Cow::Borrowed);
        }
        let compact = CrelIterator::new(self.bytes_of(header)?).map_err(Error::damaged)?;
        if !compact.is_rela() {
            return Err(Error("CREL relocations without addends are not supported".into()));
        }
        // The count is not trusted with an allocation: each relocation takes at least a byte.
        let mut all = Vec::with_capacity(compact.len().min(header.sh_size.get(LE) as usize));
        for next in compact {
            let Crel { r_offset, r_type, r_sym, r_addend } = next.map_err(Error::damaged)?;
            all.push(relocation(r_offset, r_type, r_sym, r_addend as u64));
        }
        Ok(all.into())
    }

    pub fn string_table(&self, section: u32) -> Result<&'a [u8]> {
        let header = self.headers.get(section as usize);
        self.bytes_of(header.ok_or_else(|| Error::damaged("a string table is not there"))?)
    }

    /// The table in a section of type `SHT_SYMTAB` or `SHT_DYNSYM`.
    pub fn symbol_table(&self, header: &SectionHeader) -> Result<SymbolTable<'a>> {
        let mut extended_indexes: &[Word] = &[];
        if self.headers.len() >= usize::from(SHN_LORESERVE)
            && header.sh_type.get(LE) == SHT_SYMTAB
            && let Some(indexes) = self.section_of_type(SHT_SYMTAB_SHNDX)
        {
            extended_indexes = self.records_of(indexes)?;
        }
        let symbols = self.records_of(header)?;
        let names = self.string_table(header.sh_link.get(LE))?;
        let first_global = header.sh_info.get(LE) as usize;
        if first_global > symbols.len() || first_global == 0 && !symbols.is_empty() {
            return Err(Error::damaged("the symbol table's count of local symbols is wrong"));
        }
        Ok(SymbolTable { symbols, names, first_global, extended_indexes })
    }

    /// The table of type `SHT_SYMTAB` or `SHT_DYNSYM`. Empty if the file has none.
    pub fn symbols_of_type(&self, kind: u32) -> Result<SymbolTable<'a>> {
        self.section_of_type(kind).map_or(Ok(SymbolTable::default()), |header| self.symbol_table(header))
    }

    /// The two parts of a compressed section: a header with the original size and alignment, and the stream.
    pub fn compressed(&self, header: &SectionHeader) -> Result<(&'a CompressionHeader, &'a [u8])> {
        object::from_bytes(self.bytes_of(header)?).map_err(|()| Error::damaged("it is cut short"))
    }

    /// A section's bytes, decompressed if it has `SHF_COMPRESSED`.
    pub fn uncompressed(&self, header: &SectionHeader) -> Result<Cow<'a, [u8]>> {
        if header.sh_flags.get(LE) & u64::from(SHF_COMPRESSED) == 0 {
            return self.bytes_of(header).map(Cow::from);
        }
        let (compression, stream) = self.compressed(header)?;
        decompress(compression, stream).map(Cow::from)
    }

    /// The same for a `.zdebug_` section, the older form: `ZLIB`, a big-endian size, and the stream.
    pub fn uncompressed_zdebug(&self, header: &SectionHeader) -> Result<Vec<u8>> {
        let parts = self.bytes_of(header)?.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk);
        let (size, stream) = parts.ok_or_else(|| Error::damaged("it has no compression header"))?;
        let mut compression: CompressionHeader = records(&[0; size_of::<CompressionHeader>()])[0];
        compression.ch_type.set(LE, ELFCOMPRESS_ZLIB);
        compression.ch_size.set(LE, u64::from_be_bytes(*size));
        decompress(&compression, stream)
    }

    /// Reads a section of type `SHT_DYNAMIC`.
    pub fn dynamic_info(&self, header: &SectionHeader) -> Result<DynamicInfo<'a>> {
        let strings = self.string_table(header.sh_link.get(LE))?;
        let mut info = DynamicInfo::default();
        for entry in self.records_of::<DynamicEntry>(header)? {
            let text = || string_at(strings, entry.d_val(LE) as u32);
            match entry.tag32(LE) {
                Some(DT_NULL) => break,
                Some(DT_SONAME) => info.soname = Some(text()),
                Some(DT_NEEDED) => info.needed.push(text()),
                Some(DT_RUNPATH) => info.run_path = text(),
                Some(DT_RPATH) if info.run_path.is_empty() => info.run_path = text(),
                Some(DT_FLAGS_1) => info.is_program |= entry.d_val(LE) & u64::from(DF_1_PIE) != 0,
                _ => {}
            }
        }
        Ok(info)
    }

    /// The names of the versions that a section of type `SHT_GNU_VERDEF` defines, by their indexes.
    pub fn version_names(&self, header: &SectionHeader) -> Result<Vec<&'a [u8]>> {
        let strings = self.string_table(header.sh_link.get(LE))?;
        let mut names = Vec::new();
        let Some((mut definitions, _)) = header.gnu_verdef(LE, self.bytes).map_err(Error::damaged)? else {
            return Ok(names);
        };
        while let Some((definition, mut spellings)) = definitions.next().map_err(Error::damaged)? {
            let index = usize::from(definition.vd_ndx.get(LE) & VERSYM_VERSION);
            names.resize(names.len().max(index + 1), &[][..]);
            // The first name is the version's own, and any others are its parents'.
            if let Some(spelling) = spellings.next().map_err(Error::damaged)? {
                names[index] = string_at(strings, spelling.vda_name.get(LE));
            }
        }
        Ok(names)
    }

    /// The index and name of each version in a `SHT_GNU_VERNEED` section.
    pub fn needed_versions(&self, header: &SectionHeader) -> Result<Vec<(u16, &'a [u8])>> {
        let strings = self.string_table(header.sh_link.get(LE))?;
        let mut needed = Vec::new();
        let Some((mut libraries, _)) = header.gnu_verneed(LE, self.bytes).map_err(Error::damaged)? else {
            return Ok(needed);
        };
        while let Some((_, mut versions)) = libraries.next().map_err(Error::damaged)? {
            while let Some(version) = versions.next().map_err(Error::damaged)? {
                let index = version.vna_other.get(LE) & VERSYM_VERSION;
                needed.push((index, string_at(strings, version.vna_name.get(LE))));
            }
        }
        Ok(needed)
    }
}

/// What a shared library's `.dynamic` says of its place among others.
#[derive(Default)]
pub struct DynamicInfo<'a> {
    /// The name by which its users ask for it.
    pub soname: Option<&'a [u8]>,
    pub needed: Vec<&'a [u8]>,
    /// `DT_RUNPATH`, or else the older `DT_RPATH`: where to look for the needed libraries.
    pub run_path: &'a [u8],
    /// A position-independent executable has the same file type as a library, but cannot be loaded as one.
    pub is_program: bool,
}

impl<'a> SymbolTable<'a> {
    #[inline]
    pub fn name(&self, symbol: usize) -> &'a [u8] {
        string_at(self.names, self.symbols[symbol].st_name.get(LE))
    }

    #[inline(always)]
    pub fn section(&self, symbol: usize) -> SymbolSection {
        match self.symbols[symbol].st_shndx.get(LE) {
            SHN_UNDEF => SymbolSection::Undefined,
            section @ ..SHN_LORESERVE => SymbolSection::Section(section.into()),
            SHN_ABS => SymbolSection::Absolute,
            SHN_XINDEX => SymbolSection::Section(
                self.extended_indexes.get(symbol).map_or(u32::MAX, |index| index.get(LE)),
            ),
            // CPUs reserve further indexes for common symbols of other sizes.
            _ => SymbolSection::Common,
        }
    }
}

/// Like [`string_at`], but an offset outside the table is an error.
pub fn checked_name(table: &[u8], offset: Word) -> Result<&[u8]> {
    if offset.get(LE) as usize >= table.len() {
        return Err(Error::damaged("a name is outside its string table"));
    }
    Ok(string_at(table, offset.get(LE)))
}

/// The bytes that a compressed section's stream stands for.
pub fn decompress(header: &CompressionHeader, stream: &[u8]) -> Result<Vec<u8>> {
    let reader: Box<dyn Read> = match header.ch_type.get(LE) {
        ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(stream)),
        ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(stream).map_err(Error::damaged)?),
        other => return Err(Error(format!("unknown compression type {other}"))),
    };
    let size = header.ch_size.get(LE);
    // The header is not trusted with an allocation much larger than the input.
    let mut plain = Vec::with_capacity((size as usize).min(stream.len() * 32));
    reader.take(size).read_to_end(&mut plain).map_err(Error::damaged)?;
    if plain.len() as u64 != size {
        return Err(Error::damaged("it does not decompress to its stated size"));
    }
    Ok(plain)
}
