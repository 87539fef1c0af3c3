//! An input's debug sections, decompressed and relocated.
//!
//! Every section of an object starts at address zero. To tell them apart, relocations are applied as
//! if the loaded ones were laid end to end.

use super::{Dwarf, Reader, UnitHeader};
use crate::inspect::{ElfFile, Relocation};
use crate::reader::Result;
use gimli::{LittleEndian, SectionId};
use object::elf;
use std::borrow::Cow;
use std::convert::Infallible;

/// The sections that hold entries, line tables and the names of source files.
const WANTED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugCuIndex,
    SectionId::DebugTuIndex,
];

/// With `-fdebug-types-section` an object has a section for each type unit, so an id may repeat.
pub struct DebugSections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> DebugSections<'a> {
    pub fn load(file: &ElfFile<'a>) -> Result<Self> {
        Self::load_named(file, |id| Some(id.name()))
    }

    /// The sections of a `.dwo` or `.dwp` file.
    pub(super) fn load_split(bytes: &'a [u8]) -> Result<Self> {
        Self::load_named(&ElfFile::parse(bytes)?, SectionId::dwo_name)
    }

    fn load_named(file: &ElfFile<'a>, name: fn(SectionId) -> Option<&'static str>) -> Result<Self> {
        let mut loaded = Vec::new();
        for (index, section) in file.sections.iter().enumerate() {
            let is_section = |&id: &SectionId| name(id).map(str::as_bytes) == Some(section.name);
            let Some(id) = WANTED.into_iter().find(is_section) else { continue };
            let mut data = file.uncompressed(index)?;
            for relocation in section.relocations() {
                let Some(site) = data.to_mut().get_mut(relocation.offset as usize..) else { continue };
                let value = relocated_value(file, &relocation);
                if let Some(site) = file.address_size(&relocation).and_then(|width| site.get_mut(..width)) {
                    site.copy_from_slice(&value.to_le_bytes()[..site.len()]);
                } else if let Some(arch) = file.arch.filter(|arch| arch.abi().shrinking.is_some()) {
                    // Where code may shrink, each distance in it is added up by relocations.
                    _ = arch.classify(relocation.kind).map(|expr| expr.field.store(arch, value, site));
                }
            }
            // Other sections refer to the `.debug_info` that is in no group, so it goes before the type units.
            loaded.insert(if section.has(elf::SHF_GROUP) { loaded.len() } else { 0 }, (id, data));
        }
        Ok(Self(loaded))
    }

    fn all(&self, id: SectionId) -> impl Iterator<Item = Reader<'_>> {
        self.0.iter().filter(move |section| section.0 == id).map(|(_, data)| Reader::new(data, LittleEndian))
    }

    pub(super) fn first(&self, id: SectionId) -> Reader<'_> {
        self.all(id).next().unwrap_or(Reader::new(&[], LittleEndian))
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.first(id)));
        dwarf
    }

    /// The headers of all compilation units and type units.
    pub(super) fn unit_headers(&self) -> gimli::Result<Vec<UnitHeader<'_>>> {
        let mut all = Vec::new();
        for section in self.all(SectionId::DebugInfo) {
            let mut units = gimli::DebugInfo::from(section).units();
            while let Some(unit) = units.next()? {
                all.push(unit);
            }
        }
        for section in self.all(SectionId::DebugTypes) {
            let mut units = gimli::DebugTypes::from(section).units();
            while let Some(unit) = units.next()? {
                all.push(unit);
            }
        }
        Ok(all)
    }
}

/// The address that a byte of an object has in its relocated debug info.
pub fn address(file: &ElfFile, section: usize, offset: u64) -> u64 {
    file.sections.get(section).map_or(0, |section| section.trial_address).wrapping_add(offset)
}

/// What a relocation in debug info stores: an [`address`], or an offset in another debug section.
pub fn relocated_value(file: &ElfFile, relocation: &Relocation) -> u64 {
    let Some(symbol) = file.symbols.get(relocation.symbol as usize) else { return 0 };
    address(file, symbol.section.unwrap_or(0) as usize, symbol.value.wrapping_add_signed(relocation.addend))
}
