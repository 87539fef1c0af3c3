//! Finds the entries that `-gsplit-dwarf` has moved out of an input.
//!
//! With that option an object keeps only its line table and a skeleton unit, so that the linker has less to
//! copy. The entries are in a `.dwo` file beside it, or in a `.dwp` package of many such files.

use super::sections::DebugSections;
use super::units::{compiler_folder, is_type_unit, source_files};
use super::walker::{Selection, Walker};
use super::{Dwarf, Reader, Unit, UnitHeader, UnitRef};
use foldhash::{HashMap, HashSet};
use gimli::{Abbreviation, AttributeSpecification, AttributeValue, DebugTypeSignature, DwoId, LittleEndian};
use relink_sys::mapping::View;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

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

    /// The folders to search. The compiler's is wrong for a build that was moved, or made with
    /// `-fdebug-prefix-map`. Any folder is safe to try, since a unit is recognised by its id.
    fn folders(&self, input: &Path, compiler_folder: &Path) -> [PathBuf; 4] {
        let beside = |path: &Path| Path::new(".").join(path.parent().unwrap_or(path));
        [Path::new(".").join(compiler_folder), beside(input), beside(&self.output), ".".into()]
    }

    /// All of a folder's packages. Each is named after one program, but its objects may be linked into others.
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
    /// A hash of the split unit. Both halves hold it, which shows that they belong together.
    id: DwoId,
}

impl Skeleton<'_, '_> {
    /// Returns false if no `.dwo` file holds the unit. A file left by an earlier compilation has another id.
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

    /// Returns false if no package holds the unit.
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
                    // A package pools the type units of all its files, so follow references to find this unit's.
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

/// Selects the attributes that can name a type unit.
#[derive(Clone, Copy)]
struct TypeReferences;

impl Selection for TypeReferences {
    fn of(_: &Abbreviation) -> Self {
        Self
    }

    fn wants(self, attribute: AttributeSpecification) -> bool {
        matches!(attribute.form(), gimli::DW_FORM_ref_sig8 | gimli::DW_FORM_indirect)
    }
}

fn type_references(unit: &Unit) -> gimli::Result<Vec<DebugTypeSignature>> {
    let (mut walker, mut signatures) = (Walker::<TypeReferences>::new(unit)?, Vec::new());
    let mut add = |_, value| {
        if let AttributeValue::DebugTypesRef(signature) = value {
            signatures.push(signature);
        }
        Ok(())
    };
    while walker.next(&mut add)?.is_some() {}
    Ok(signatures)
}
