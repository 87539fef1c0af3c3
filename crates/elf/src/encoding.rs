//! How a file stores its records, which its CPU's ABI decides.
//!
//! `ELFCLASS32` has the same fields as `ELFCLASS64`, but addresses and sizes take four bytes, and some
//! records order their fields differently. A `RELA` relocation has a field for its addend. A `REL` relocation
//! has none, and the addend is what the relocated bytes hold beforehand.

use crate::records::*;
use object::{I32, Pod, U32};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    pub class: Class,
    pub relocations: RelocationFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Elf32 = ELFCLASS32 as isize,
    #[default]
    Elf64 = ELFCLASS64 as isize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RelocationFormat {
    Rel,
    #[default]
    Rela,
}

/// A record in the form that it has in memory.
pub trait Record: Pod {
    /// Its `ELFCLASS32` form.
    type Narrow: Pod;

    /// Whether its last word is an addend, which `REL` leaves out.
    const ENDS_IN_ADDEND: bool = false;

    /// Values lose their high bits, so the caller must know that they fit.
    fn narrow(&self) -> Self::Narrow;
    fn widen(narrow: &Self::Narrow) -> Self;
}

impl Encoding {
    /// The form that records have in memory, so that nothing has to be converted.
    pub const WIDE: Self = Self { class: Class::Elf64, relocations: RelocationFormat::Rela };

    #[inline]
    pub const fn address_size(self) -> u64 {
        match self.class {
            Class::Elf32 => 4,
            Class::Elf64 => 8,
        }
    }

    #[inline]
    pub const fn symbol_size(self) -> u64 {
        self.size_of::<Symbol>()
    }

    #[inline]
    pub const fn relocation_size(self) -> u64 {
        self.size_of::<Relocation>()
    }

    /// The type of a section of relocations, and what its name has before that of the relocated section.
    pub const fn relocation_section(self) -> (u32, &'static [u8]) {
        match self.relocations {
            RelocationFormat::Rel => (SHT_REL, b".rel"),
            RelocationFormat::Rela => (SHT_RELA, b".rela"),
        }
    }

    /// How many bytes a record takes in a file.
    #[inline]
    pub const fn size_of<T: Record>(self) -> u64 {
        let whole = match self.class {
            Class::Elf32 => size_of::<T::Narrow>(),
            Class::Elf64 => size_of::<T>(),
        };
        let lacks_addend = T::ENDS_IN_ADDEND && matches!(self.relocations, RelocationFormat::Rel);
        whole as u64 - if lacks_addend { self.address_size() } else { 0 }
    }

    /// Appends a record as a file stores it.
    #[inline]
    pub fn push<T: Record>(self, record: &T, out: &mut Vec<u8>) {
        let size = self.size_of::<T>() as usize;
        match self.class {
            Class::Elf32 => out.extend_from_slice(&bytes_of(&record.narrow())[..size]),
            Class::Elf64 => out.extend_from_slice(&bytes_of(record)[..size]),
        }
    }

    /// Appends a word of the size of an address, such as a GOT slot.
    #[inline]
    pub fn push_address(self, value: u64, out: &mut Vec<u8>) {
        out.extend_from_slice(&value.to_le_bytes()[..self.address_size() as usize]);
    }

    #[inline]
    pub fn encode_one<T: Record>(self, record: &T) -> Cow<'_, [u8]> {
        self.encode(std::slice::from_ref(record))
    }

    /// Records as a file stores them.
    #[inline]
    pub fn encode<T: Record>(self, records: &[T]) -> Cow<'_, [u8]> {
        if self == Self::WIDE {
            return object::bytes_of_slice(records).into();
        }
        let mut bytes = Vec::new();
        records.iter().for_each(|record| self.push(record, &mut bytes));
        bytes.into()
    }

    /// The whole records among a file's `bytes`. A `REL` relocation gets an addend of zero.
    #[inline]
    pub fn decode<T: Record>(self, bytes: &[u8]) -> Cow<'_, [T]> {
        if self == Self::WIDE {
            return records(bytes).into();
        }
        if self.class == Class::Elf32 && self.size_of::<T>() == size_of::<T::Narrow>() as u64 {
            return records(bytes).iter().map(T::widen).collect();
        }
        let decode = |stored: &[u8]| {
            let mut padded = [0; size_of::<FileHeader>()];
            padded[..stored.len()].copy_from_slice(stored);
            match self.class {
                Class::Elf32 => T::widen(&records(&padded)[0]),
                Class::Elf64 => records(&padded)[0],
            }
        };
        bytes.chunks_exact(self.size_of::<T>() as usize).map(decode).collect()
    }

    /// Changes each of the whole records among a file's `bytes`.
    #[inline]
    pub fn edit<T: Record>(self, bytes: &mut [u8], change: impl FnMut(&mut T)) {
        if self == Self::WIDE {
            return records_mut(bytes).iter_mut().for_each(change);
        }
        let mut records = self.decode(bytes).into_owned();
        records.iter_mut().for_each(change);
        let encoded = self.encode(&records);
        bytes[..encoded.len()].copy_from_slice(&encoded);
    }
}

/// Each row has a record's two forms, the fields that are the same in both, and those that are as wide as an
/// address.
macro_rules! convert_by_field {
    ($($wide:ident, $narrow:ident: $($same:ident)*, $($word:ident)*;)*) => {$(
        impl Record for $wide {
            type Narrow = $narrow<LE>;

            fn narrow(&self) -> Self::Narrow {
                $narrow { $($same: self.$same,)* $($word: U32::new(LE, self.$word.get(LE) as u32),)* }
            }

            fn widen(narrow: &Self::Narrow) -> Self {
                let mut wide: Self = records(&[0; size_of::<Self>()])[0];
                $(wide.$same = narrow.$same;)*
                $(wide.$word.set(LE, narrow.$word.get(LE).into());)*
                wide
            }
        }
    )*};
}

convert_by_field! {
    FileHeader, FileHeader32:
        e_ident e_type e_machine e_version e_flags e_ehsize e_phentsize e_phnum e_shentsize e_shnum e_shstrndx,
        e_entry e_phoff e_shoff;
    SectionHeader, SectionHeader32:
        sh_name sh_type sh_link sh_info, sh_flags sh_addr sh_offset sh_size sh_addralign sh_entsize;
    ProgramHeader, ProgramHeader32: p_type p_flags, p_offset p_vaddr p_paddr p_filesz p_memsz p_align;
    CompressionHeader, CompressionHeader32: ch_type, ch_size ch_addralign;
    DynamicEntry, Dyn32: , d_tag d_val;
    Symbol, Sym32: st_name st_info st_other st_shndx, st_value st_size;
}

/// `r_info` splits into symbol and type at bit 8 in one class, and at bit 32 in the other.
impl Record for Relocation {
    type Narrow = Rela32<LE>;

    const ENDS_IN_ADDEND: bool = true;

    fn narrow(&self) -> Self::Narrow {
        Rela32 {
            r_offset: U32::new(LE, self.r_offset.get(LE) as u32),
            r_info: Rela32::r_info(LE, self.r_sym(LE, false), self.r_type(LE, false) as u8),
            r_addend: I32::new(LE, self.r_addend.get(LE) as i32),
        }
    }

    fn widen(narrow: &Self::Narrow) -> Self {
        let addend = i64::from(narrow.r_addend.get(LE)) as u64;
        relocation(narrow.r_offset.get(LE).into(), narrow.r_type(LE), narrow.r_sym(LE), addend)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REL32: Encoding = Encoding { class: Class::Elf32, relocations: RelocationFormat::Rel };
    const RELA32: Encoding = Encoding { class: Class::Elf32, relocations: RelocationFormat::Rela };

    #[test]
    fn sizes_are_those_of_the_specification() {
        let sizes = |encoding: Encoding| {
            [
                encoding.size_of::<FileHeader>(),
                encoding.size_of::<ProgramHeader>(),
                encoding.size_of::<SectionHeader>(),
                encoding.size_of::<CompressionHeader>(),
                encoding.size_of::<DynamicEntry>(),
                encoding.size_of::<Symbol>(),
                encoding.size_of::<Relocation>(),
            ]
        };
        assert_eq!(sizes(Encoding::WIDE), [64, 56, 64, 24, 16, 24, 24]);
        assert_eq!(sizes(RELA32), [52, 32, 40, 12, 8, 16, 12]);
        assert_eq!(sizes(REL32), [52, 32, 40, 12, 8, 16, 8]);
    }

    #[test]
    fn a_narrow_symbol_has_its_value_and_size_before_its_type() {
        let symbols = [symbol(1, 0x12, 2, 3, 0x0800_0001, 4)];
        assert_eq!(*REL32.encode(&symbols), [1, 0, 0, 0, 1, 0, 0, 8, 4, 0, 0, 0, 0x12, 2, 3, 0]);
    }

    #[test]
    fn records_are_edited_where_they_are() {
        for encoding in [Encoding::WIDE, REL32] {
            let table = |value| {
                let mut bytes = encoding.encode(&[symbol(1, 2, 3, 4, value, 6); 2]).into_owned();
                encoding.push_address(7, &mut bytes);
                bytes
            };
            let mut bytes = table(5);
            encoding.edit(&mut bytes, |symbol: &mut Symbol| symbol.st_value.set(LE, 9));
            assert_eq!(bytes, table(9));
            assert_eq!(bytes.len() as u64, 2 * encoding.symbol_size() + encoding.address_size());
        }
    }

    #[test]
    fn only_rela_stores_an_addend() {
        let relocations = [relocation(0x10, 2, 0x304, -4_i64 as u64)];
        let stored = [0x10, 0, 0, 0, 2, 4, 3, 0, 0xfc, 0xff, 0xff, 0xff];
        assert_eq!(*RELA32.encode(&relocations), stored);
        assert_eq!(*REL32.encode(&relocations), stored[..8]);
        assert_eq!(bytes_of(&RELA32.decode::<Relocation>(&stored)[0]), bytes_of(&relocations[0]));
        assert_eq!(
            bytes_of(&REL32.decode::<Relocation>(&stored)[0]),
            bytes_of(&relocation(0x10, 2, 0x304, 0))
        );
    }
}
