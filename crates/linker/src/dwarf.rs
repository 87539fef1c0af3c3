//! An input's DWARF, decompressed and relocated, for source lines, overrides and the checker.
//!
//! Every section of an object starts at address zero. To tell them apart, relocations are applied as
//! if section N were at `N << 40`.

use crate::inspect::{ElfFile, Relocation};
use gimli::{LittleEndian, SectionId, UnitType};
use object::elf;
use std::borrow::Cow;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
pub type Unit<'a> = gimli::Unit<Reader<'a>>;
pub type UnitRef<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;
pub type UnitHeader<'a> = gimli::UnitHeader<Reader<'a>>;

/// All that it takes to read entries and lines, and to name their source files.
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

/// With `-fdebug-types-section` an object has a section for each type unit, so an id may repeat.
pub struct DebugSections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> DebugSections<'a> {
    pub fn load(file: &ElfFile<'a>) -> object::Result<Self> {
        let mut loaded = Vec::new();
        for (index, section) in file.sections.iter().enumerate() {
            let Some(&id) = WANTED.iter().find(|id| id.name().as_bytes() == section.name) else { continue };
            let mut data = file.uncompressed(index)?;
            for relocation in section.relocations() {
                let Some(width) = file.address_size(&relocation) else { continue };
                let site = data.to_mut().get_mut(relocation.offset as usize..);
                if let Some(site) = site.and_then(|site| site.get_mut(..width)) {
                    site.copy_from_slice(&target(file, &relocation).to_le_bytes()[..width]);
                }
            }
            // Type units are in groups, and come after the section that the others refer to.
            loaded.insert(if section.has(elf::SHF_GROUP) { loaded.len() } else { 0 }, (id, data));
        }
        Ok(Self(loaded))
    }

    fn all(&self, id: SectionId) -> impl Iterator<Item = Reader<'_>> {
        self.0.iter().filter(move |section| section.0 == id).map(|(_, data)| Reader::new(data, LittleEndian))
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        let first = |id| self.all(id).next().unwrap_or(Reader::new(&[], LittleEndian));
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(first(id)));
        dwarf
    }

    /// Those of compilation units and type units alike.
    pub fn unit_headers(&self) -> gimli::Result<Vec<UnitHeader<'_>>> {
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

/// The compilation units that can be read, by offset.
pub fn compilation_units<'a>(dwarf: &Dwarf<'a>) -> impl Iterator<Item = Unit<'a>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?)
        .filter(|header| !matches!(header.type_(), UnitType::Type { .. }))
        .filter_map(|header| dwarf.unit(header).ok())
}

/// Where relocated debug info has this byte of an object.
pub fn address(section: usize, offset: u64) -> u64 {
    ((section as u64) << 40).wrapping_add(offset)
}

/// An address, or else an offset in another debug section.
pub fn target(file: &ElfFile, relocation: &Relocation) -> u64 {
    let Some(symbol) = file.symbols.get(relocation.symbol as usize) else { return 0 };
    let section = symbol.section.filter(|&section| file.sections[section as usize].has(elf::SHF_ALLOC));
    address(section.unwrap_or(0) as usize, symbol.value.wrapping_add_signed(relocation.addend))
}

/// Where the compiler ran. Empty if that is not recorded.
pub fn compiler_folder<'a>(unit: &Unit<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(unit.comp_dir.map_or(&[], |folder| folder.slice())))
}

/// A unit's source files, by the numbers that it uses. They may be relative to [`compiler_folder`].
pub fn source_files(unit: UnitRef) -> Vec<Option<PathBuf>> {
    let Some(program) = &unit.line_program else { return Vec::new() };
    let header = program.header();
    let path = |value| Some(Path::new(OsStr::from_bytes(unit.attr_string(value).ok()?.slice())));
    let file = |number| {
        let file = header.file(number)?;
        // Folder 0 is where the compiler ran.
        let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(path);
        Some(folder.unwrap_or(Path::new("")).join(path(file.path_name())?))
    };
    (0..=header.file_names().len() as u64).map(file).collect()
}
