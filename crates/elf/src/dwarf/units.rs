//! A file's units, and what each says of where it was compiled.

use super::{Dwarf, Unit, UnitHeader, UnitRef};
use gimli::UnitType;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn is_type_unit(header: &UnitHeader) -> bool {
    matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
}

/// The compilation units in order of offset. Damaged ones are left out.
pub fn compilation_units<'a>(dwarf: &Dwarf<'a>) -> impl Iterator<Item = Unit<'a>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?)
        .filter(|header| !is_type_unit(header))
        .filter_map(|header| dwarf.unit(header).ok())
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
