//! ELF's records as Relink holds them in memory: 64-bit and little-endian, with explicit addends.

pub use object::LittleEndian as LE;
pub use object::elf::*;

use object::{I64, Pod, U16, U32, U64};

pub type FileHeader = FileHeader64<LE>;
pub type SectionHeader = SectionHeader64<LE>;
pub type ProgramHeader = ProgramHeader64<LE>;
pub type CompressionHeader = CompressionHeader64<LE>;
pub type DynamicEntry = Dyn64<LE>;
pub type Symbol = Sym64<LE>;
pub type Relocation = Rela64<LE>;
pub type Word = U32<LE>;

/// Code that can be run but not read. Both of Arm's ABIs give it this number, and no other CPU uses that.
pub const SHF_PURE_CODE: u32 = 0x2000_0000;

pub const DT_RELRSZ: u32 = 35;
pub const DT_RELR: u32 = 36;
pub const DT_RELRENT: u32 = 37;

#[inline]
pub fn symbol(name: u32, info: u8, other: u8, section: u16, value: u64, size: u64) -> Symbol {
    Symbol {
        st_name: U32::new(LE, name),
        st_info: info,
        st_other: other,
        st_shndx: U16::new(LE, section),
        st_value: U64::new(LE, value),
        st_size: U64::new(LE, size),
    }
}

#[inline]
pub fn symbol_info(binding: u8, kind: u8) -> u8 {
    binding << 4 | kind
}

#[inline]
pub fn relocation(address: u64, kind: u32, symbol: u32, addend: u64) -> Relocation {
    Relocation {
        r_offset: U64::new(LE, address),
        r_info: Relocation::r_info(LE, false, symbol, kind),
        r_addend: I64::new(LE, addend as i64),
    }
}

#[inline]
pub fn bytes_of<T: Pod>(record: &T) -> &[u8] {
    object::bytes_of(record)
}

/// `bytes` as an array of records. An incomplete last record is left out.
#[inline]
pub fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

#[inline]
pub(crate) fn records_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    let count = bytes.len() / size_of::<T>();
    object::slice_from_bytes_mut(bytes, count).map_or(&mut [], |(records, _)| records)
}

pub fn null_section_header() -> SectionHeader {
    records(&[0; size_of::<SectionHeader>()])[0]
}

/// `SHN_ABS` as a 32-bit section index. Its own number will not do, since a large file has a section with it.
pub const ABSOLUTE: u32 = 0xffff_0000 | SHN_ABS as u32;

/// A section index for a 16-bit field. `SHN_XINDEX` says that it did not fit, and is stored elsewhere.
#[inline]
pub fn short_index(section: u32) -> u16 {
    if section < SHN_LORESERVE.into() || section == ABSOLUTE { section as u16 } else { SHN_XINDEX }
}

/// The string at `offset` of a string table; empty if there is none.
#[inline]
pub fn string_at(table: &[u8], offset: u32) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

#[inline]
pub fn read_word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A string table that is being built.
pub struct StringTable(pub Vec<u8>);

impl Default for StringTable {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl StringTable {
    pub fn add(&mut self, text: &[u8]) -> u32 {
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(text);
        self.0.push(0);
        offset
    }
}
