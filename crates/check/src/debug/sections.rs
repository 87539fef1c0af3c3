//! A file's debug sections, decompressed and with their relocations applied.

use super::entries::Reader;
use anyhow::Result;
use gimli::{LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, SectionIndex, elf};
use relink_linker::inspect::ElfFile;
use std::borrow::Cow;
use std::convert::Infallible;

/// All that it takes to read entries and name their source files.
const WANTED: [SectionId; 8] = [
    SectionId::DebugInfo,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub struct Sections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> Sections<'a> {
    pub fn load(file: &ElfFile<'a>, bytes: &'a [u8]) -> Result<Self> {
        let mut loaded = Vec::new();
        for (index, section) in
            file.sections.iter().enumerate().filter(|(_, section)| !section.has(elf::SHF_ALLOC))
        {
            let Some(&id) = WANTED.iter().find(|id| id.name().as_bytes() == section.name) else { continue };
            let mut data = Cow::Borrowed(section.data);
            if section.has(elf::SHF_COMPRESSED) {
                let object = ElfFile64::<object::LittleEndian>::parse(bytes)?;
                data = object.section_by_index(SectionIndex(index))?.uncompressed_data()?;
            }
            for relocation in section.relocations() {
                let Some(width) = file.address_size(&relocation) else { continue };
                let base = file.symbols.get(relocation.symbol as usize).map_or(0, |symbol| symbol.value);
                let site = data.to_mut().get_mut(relocation.offset as usize..);
                if let Some(site) = site.and_then(|site| site.get_mut(..width)) {
                    site.copy_from_slice(&base.wrapping_add_signed(relocation.addend).to_le_bytes()[..width]);
                }
            }
            loaded.push((id, data));
        }
        Ok(Self(loaded))
    }

    fn all(&self, id: SectionId) -> impl Iterator<Item = Reader<'_>> {
        self.0.iter().filter(move |section| section.0 == id).map(|(_, data)| Reader::new(data, LittleEndian))
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let first = |id| self.all(id).next().unwrap_or(Reader::new(&[], LittleEndian));
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(first(id)));
        dwarf
    }

    /// With `-fdebug-types-section` an object has a section for each type unit.
    pub fn units(&self) -> gimli::Result<Vec<gimli::UnitHeader<Reader<'_>>>> {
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
