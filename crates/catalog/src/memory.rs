//! Follows pointers in a file's data: through relocations in an object, and addresses once linked.

use crate::Problem;
use object::{
    Architecture, BinaryFormat, Bytes, Endian, File, Object, ObjectKind, ObjectSection, ObjectSegment,
    ObjectSymbol, Relocation, RelocationTarget, Section, SectionIndex, Symbol,
};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub section: SectionIndex,
    pub offset: u64,
}

impl Place {
    pub fn plus(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

pub struct Memory<'file, 'data> {
    pub file: &'file File<'data>,
    relocations: HashMap<Place, Relocation>,
    /// The start of each section of a linked file that has contents, in order.
    starts: Vec<(u64, SectionIndex)>,
}

impl<'file, 'data> Memory<'file, 'data> {
    pub fn new(file: &'file File<'data>) -> Self {
        let has_contents = |section: &Section| section.file_range().is_some_and(|(_, size)| size > 0);
        let mut starts: Vec<_> = (file.sections().filter(has_contents))
            .filter(|section| {
                !matches!(section.flags(), object::SectionFlags::Elf { sh_flags }
                if sh_flags & u64::from(object::elf::SHF_ALLOC) == 0)
            })
            .map(|section| (section.address(), section.index()))
            .collect();
        starts.sort_by_key(|&(address, _)| address);
        Self { file, relocations: HashMap::new(), starts }
    }

    pub fn is_linked(&self) -> bool {
        self.file.kind() != ObjectKind::Relocatable
    }

    /// The places of the `size`-byte records in a section, whose pointers can then be followed.
    pub fn records(&mut self, section: &Section<'data, 'file>, size: u64) -> Result<Vec<Place>, Problem> {
        let start = Place { section: section.index(), offset: 0 };
        if !self.is_linked() {
            for (offset, relocation) in section.relocations() {
                // RISC-V writes a difference as two relocations, the target's first.
                self.relocations.entry(start.plus(offset)).or_insert(relocation);
            }
        }
        Ok((0..section.data()?.len() as u64 / size).map(|index| start.plus(index * size)).collect())
    }

    /// Everything from a place to the end of its section.
    pub fn bytes(&self, place: Place) -> Option<Bytes<'data>> {
        let data = self.file.section_by_index(place.section).ok()?.data().ok()?;
        data.get(usize::try_from(place.offset).ok()?..).map(Bytes)
    }

    pub fn word(&self, place: Place) -> Option<u32> {
        Some(self.file.endianness().read_u32_bytes(*self.bytes(place)?.0.first_chunk()?))
    }

    pub fn text(&self, place: Place) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(place)?.read_string().ok()?).into_owned())
    }

    pub fn pointer_size(&self) -> u64 {
        self.file.architecture().address_size().map_or(8, |size| size.bytes().into())
    }

    pub fn address(&self, place: Place) -> Option<u64> {
        let section = self.file.section_by_index(place.section).ok()?;
        self.is_linked().then(|| section.address().wrapping_add(place.offset))
    }

    /// Where a 32-bit offset from the place itself leads. Zero leads nowhere.
    pub fn relative(&self, place: Place) -> Option<Place> {
        let stored = i64::from(self.word(place)? as i32) as u64;
        match self.address(place) {
            Some(_) if stored == 0 => None,
            Some(address) => self.at(address.wrapping_add(stored)),
            None => self.relocated(place, stored),
        }
    }

    /// Where a pointer leads.
    pub fn absolute(&self, place: Place) -> Option<Place> {
        let stored = match self.pointer_size() {
            8 => self.file.endianness().read_u64_bytes(*self.bytes(place)?.0.first_chunk()?),
            _ => self.word(place)?.into(),
        };
        if !self.is_linked() {
            return self.relocated(place, stored);
        }
        if stored == 0 || self.file.format() != BinaryFormat::MachO {
            return self.at(stored);
        }
        // A chained fixup keeps its target in 36 bits, as an address or as an offset in the image.
        let target = stored & ((1 << 36) - 1);
        let base = self.file.segments().find(|segment| segment.name() == Ok(Some("__TEXT")))?.address();
        self.at(if target < base { target.checked_add(base)? } else { target })
    }

    pub fn place_of(&self, symbol: &Symbol) -> Option<Place> {
        self.within(symbol.section_index()?, symbol.address())
    }

    /// A symbol's name as C spells it.
    pub fn c_name(&self, symbol: &Symbol<'data, '_>) -> &'data str {
        let name = symbol.name().unwrap_or_default();
        let is_prefixed = match self.file.format() {
            BinaryFormat::Elf => false,
            BinaryFormat::MachO => true,
            _ => self.file.architecture() == Architecture::I386,
        };
        if is_prefixed { name.strip_prefix('_').unwrap_or(name) } else { name }
    }

    fn within(&self, section: SectionIndex, address: u64) -> Option<Place> {
        let start = self.file.section_by_index(section).ok()?.address();
        Some(Place { section, offset: address.wrapping_sub(start) })
    }

    fn at(&self, address: u64) -> Option<Place> {
        let index = self.starts.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        self.within(self.starts[index].1, address)
    }

    fn relocated(&self, place: Place, stored: u64) -> Option<Place> {
        let relocation = self.relocations.get(&place)?;
        let addend = if relocation.has_implicit_addend() { stored } else { relocation.addend() as u64 };
        match relocation.target() {
            RelocationTarget::Symbol(index) => {
                Some(self.place_of(&self.file.symbol_by_index(index).ok()?)?.plus(addend))
            }
            RelocationTarget::Section(section) => self.within(section, addend),
            _ => None,
        }
    }
}
