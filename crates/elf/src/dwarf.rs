//! An input's DWARF, decompressed and relocated, for source lines, overrides and the checker.
//!
//! Every section of an object starts at address zero. To tell them apart, relocations are applied as
//! if section N were at `N << 40`.
//!
//! With `-gsplit-dwarf` an input keeps only its line table and a skeleton unit. The entries are in a
//! `.dwo` file, or in a `.dwp` package of many such files. [`for_each_unit`] follows skeletons there.

use crate::inspect::{ElfFile, Relocation};
use foldhash::{HashMap, HashSet};
use gimli::{AttributeValue, DebugTypeSignature, DwoId, LittleEndian, SectionId, UnitType};
use object::elf;
use relink_sys::mapping::View;
use std::borrow::Cow;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
pub type Unit<'a> = gimli::Unit<Reader<'a>>;
pub type UnitRef<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;
pub type UnitHeader<'a> = gimli::UnitHeader<Reader<'a>>;

/// All that it takes to read entries and lines, and to name their source files.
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
    pub fn load(file: &ElfFile<'a>) -> object::Result<Self> {
        Self::load_named(file, |id| Some(id.name()))
    }

    /// The sections of a `.dwo` or `.dwp` file.
    fn load_split(bytes: &'a [u8]) -> object::Result<Self> {
        Self::load_named(&ElfFile::parse(bytes)?, SectionId::dwo_name)
    }

    fn load_named(file: &ElfFile<'a>, name: fn(SectionId) -> Option<&'static str>) -> object::Result<Self> {
        let mut loaded = Vec::new();
        for (index, section) in file.sections.iter().enumerate() {
            let is_section = |&id: &SectionId| name(id).map(str::as_bytes) == Some(section.name);
            let Some(id) = WANTED.into_iter().find(is_section) else { continue };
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

    fn first(&self, id: SectionId) -> Reader<'_> {
        self.all(id).next().unwrap_or(Reader::new(&[], LittleEndian))
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.first(id)));
        dwarf
    }

    /// Those of compilation units and type units alike.
    fn unit_headers(&self) -> gimli::Result<Vec<UnitHeader<'_>>> {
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

/// A unit with its entries, wherever those are stored.
pub struct FullUnit<'u, 'a> {
    pub entries: UnitRef<'u, 'a>,
    /// The source files, by the numbers that the entries use. They may be relative to `compiler_folder`.
    pub source_files: Vec<Option<PathBuf>>,
    pub compiler_folder: &'u Path,
}

type Visit<'v> = &'v mut dyn FnMut(FullUnit) -> gimli::Result<()>;

/// Visits the compilation units and type units of the file at `path`, split or not. Returns whether
/// the entries of every skeleton were found.
pub fn for_each_unit(
    sections: &DebugSections,
    path: &Path,
    split_files: &SplitFiles,
    visit: Visit,
) -> gimli::Result<bool> {
    let (dwarf, mut visited_types, mut is_complete) = (sections.dwarf(), HashSet::default(), true);
    for header in sections.unit_headers()? {
        let unit = dwarf.unit(header)?;
        let unit = unit.unit_ref(&dwarf);
        let compiler_folder = compiler_folder(&unit);
        match unit.dwo_id {
            None => visit(FullUnit { entries: unit, source_files: source_files(unit), compiler_folder })?,
            Some(id) => {
                let skeleton = Skeleton { unit, id };
                let folders = split_files.folders(path, compiler_folder);
                is_complete &= skeleton.visit_dwo(&folders, visit)?
                    || skeleton.visit_packages(split_files, &folders, &mut visited_types, visit)?;
            }
        }
    }
    Ok(is_complete)
}

/// Where one link's split debug info may be. Each folder's packages are opened once, when first needed.
pub struct SplitFiles {
    output: PathBuf,
    packages: Mutex<HashMap<PathBuf, Arc<[DebugSections<'static>]>>>,
}

impl SplitFiles {
    pub fn new(output: &Path) -> Self {
        Self { output: output.into(), packages: Mutex::default() }
    }

    /// The compiler's folder is wrong for a build that was moved, or made with `-fdebug-prefix-map`.
    /// Any folder is safe to try, since a unit is recognised by its id.
    fn folders(&self, input: &Path, compiler_folder: &Path) -> [PathBuf; 4] {
        let beside = |path: &Path| Path::new(".").join(path.parent().unwrap_or(path));
        [Path::new(".").join(compiler_folder), beside(input), beside(&self.output), ".".into()]
    }

    /// A package is named after a program, and the same objects may go into others.
    fn packages_in(&self, folder: &Path) -> Arc<[DebugSections<'static>]> {
        let open = || {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let is_package = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "dwp");
            let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(is_package).collect();
            paths.sort();
            paths.iter().filter_map(|path| DebugSections::load_split(map(path)?.leak()).ok()).collect()
        };
        self.packages.lock().unwrap().entry(folder.into()).or_insert_with(open).clone()
    }
}

fn map(path: &Path) -> Option<View> {
    // The path comes from an input, and could name a pipe or a device.
    let status = std::fs::metadata(path).ok().filter(|status| status.is_file())?;
    View::new(&File::open(path).ok()?, status.len() as usize).ok()
}

/// What an input keeps of a split compilation unit.
struct Skeleton<'u, 'a> {
    unit: UnitRef<'u, 'a>,
    /// A hash of the split unit, which that holds too.
    id: DwoId,
}

impl Skeleton<'_, '_> {
    /// False if no `.dwo` file holds the unit. One from another compilation has another id.
    fn visit_dwo(&self, folders: &[PathBuf], visit: Visit) -> gimli::Result<bool> {
        let Some(name) = self.unit.dwo_name()? else { return Ok(false) };
        let name = Path::new(OsStr::from_bytes(self.unit.attr_string(name)?.slice()));
        let names = [name, Path::new(name.file_name().unwrap_or_default())];
        let paths = names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        for bytes in paths.filter_map(|path| map(&path)) {
            let Ok(sections) = DebugSections::load_split(&bytes) else { continue };
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(self.unit.dwarf);
            let Ok(headers) = sections.unit_headers() else { continue };
            let is_own =
                |header: &UnitHeader| dwarf.unit(*header).is_ok_and(|unit| unit.dwo_id == Some(self.id));
            if headers.iter().filter(|header| !is_type_unit(header)).any(is_own) {
                headers.into_iter().try_for_each(|header| self.visit(&dwarf, header, visit))?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// False if no package holds the unit.
    fn visit_packages(
        &self,
        split_files: &SplitFiles,
        folders: &[PathBuf],
        visited_types: &mut HashSet<DebugTypeSignature>,
        visit: Visit,
    ) -> gimli::Result<bool> {
        for folder in folders {
            for sections in split_files.packages_in(folder).iter() {
                let empty = Reader::new(&[], LittleEndian);
                let loaded: gimli::Result<_> = gimli::DwarfPackage::load(|id| Ok(sections.first(id)), empty);
                let Ok(package) = loaded else { continue };
                let mut pending = Vec::from_iter(package.find_cu(self.id, self.unit.dwarf)?);
                if pending.is_empty() {
                    continue;
                }
                while let Some(dwarf) = pending.pop() {
                    let header = dwarf.units().next()?.or(dwarf.type_units().next()?);
                    let header = header.ok_or(gimli::Error::MissingUnitDie)?;
                    self.visit(&dwarf, header, visit)?;
                    // A package pools the type units of all its files. Only references show whose they are.
                    if package.tu_index.unit_count() > 0 {
                        for signature in type_references(&dwarf.unit(header)?)? {
                            if visited_types.insert(signature) {
                                pending.extend(package.find_tu(signature, self.unit.dwarf)?);
                            }
                        }
                    }
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn visit<'s>(&self, dwarf: &Dwarf<'s>, header: UnitHeader<'s>, visit: Visit) -> gimli::Result<()> {
        let mut unit = dwarf.unit(header)?;
        (unit.addr_base, unit.low_pc) = (self.unit.addr_base, self.unit.low_pc);
        let entries = unit.unit_ref(dwarf);
        // Only type units have a table of source files in the split file.
        let source_files =
            if is_type_unit(&header) { source_files(entries) } else { source_files(self.unit) };
        visit(FullUnit { entries, source_files, compiler_folder: compiler_folder(&self.unit) })
    }
}

fn type_references(unit: &Unit) -> gimli::Result<Vec<DebugTypeSignature>> {
    let (mut entries, mut signatures) = (unit.entries_raw(None)?, Vec::new());
    while !entries.is_empty() {
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        for &specification in abbreviation.attributes() {
            if let AttributeValue::DebugTypesRef(signature) =
                entries.read_attribute(specification)?.raw_value()
            {
                signatures.push(signature);
            }
        }
    }
    Ok(signatures)
}

pub fn is_type_unit(header: &UnitHeader) -> bool {
    matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
}

/// The compilation units that can be read, by offset.
pub fn compilation_units<'a>(dwarf: &Dwarf<'a>) -> impl Iterator<Item = Unit<'a>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?)
        .filter(|header| !is_type_unit(header))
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
