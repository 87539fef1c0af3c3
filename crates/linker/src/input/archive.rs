//! Lists the members of archives.

use super::{Format, InputFile, Source, read_forever};
use object::archive::{Header, TERMINATOR, THIN_MAGIC};
use object::read::archive::ArchiveFile;
use relink_diagnostic::{Error, Result};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn parse(input: &InputFile) -> Result<ArchiveFile<'static>> {
    ArchiveFile::parse(input.bytes()?).map_err(|cause| damaged(input, cause))
}

pub fn damaged(input: &InputFile, cause: impl std::fmt::Display) -> Error {
    Error::in_file(&input.path, format!("damaged archive: {cause}"))
}

/// The files of any input: an archive's members in order, or else the input itself.
pub fn sources(input: &'static InputFile) -> Result<Vec<Source>> {
    if input.format != Format::Archive {
        return Ok(vec![Source::whole(input)?]);
    }
    let bytes = input.bytes()?;
    let archive = parse(input)?;
    // Read the index too: an archive that is truncated there would otherwise pass for an empty one.
    archive.symbols().map_err(|cause| damaged(input, cause))?;
    let members = archive.members().map(|member| {
        let member = member?;
        Ok(Source { input, member: Some(member.name()), bytes: member.data(bytes)? })
    });
    members.collect::<object::Result<_>>().map_err(|cause| damaged(input, cause))
}

/// Whether its index says that no member defines anything.
pub fn has_empty_index(input: &InputFile) -> bool {
    let symbols = parse(input).ok().and_then(|archive| archive.symbols().ok()?);
    symbols.is_some_and(|mut symbols| symbols.next().is_none())
}

/// The bytes of the first member of an archive, thin or not.
pub fn first_member(input: &InputFile) -> Option<&'static [u8]> {
    if input.format == Format::ThinArchive {
        return read_forever(thin_members(input).ok()?.first()?).ok();
    }
    parse(input).ok()?.members().next()?.ok()?.data(input.bytes().ok()?).ok()
}

/// The files that a thin archive names. They are relative to the archive.
///
/// When GNU ar adds an ordinary archive to a thin one, it lists each member as that archive's name and an
/// offset in it. Such a run of members comes back as the archive itself.
pub fn thin_members(input: &InputFile) -> Result<Vec<PathBuf>> {
    let folder = input.path.parent().unwrap_or(Path::new(""));
    let entries =
        thin_entries(input.bytes()?).ok_or_else(|| damaged(input, "a member's header is invalid"))?;
    let mut paths = Vec::new();
    for run in entries.chunk_by(|one, next| one.is_nested && one == next) {
        let path = folder.join(OsStr::from_bytes(run[0].name));
        // If it cannot be read, the caller says why.
        if run[0].is_nested
            && let Ok(bytes) = read_forever(&path)
            && let Ok(nested) = ArchiveFile::parse(bytes)
            && !run.len().is_multiple_of(nested.members().count())
        {
            let cause = format!("it must list all the members of {}, or none", path.display());
            return Err(Error::in_file(&input.path, cause).with_hint("make the thin archive again"));
        }
        paths.push(path);
    }
    Ok(paths)
}

#[derive(PartialEq)]
struct ThinEntry {
    name: &'static [u8],
    /// It is one member of the archive called `name`.
    is_nested: bool,
}

/// The `object` crate refuses the names of nested members, so this reads the headers itself.
fn thin_entries(bytes: &'static [u8]) -> Option<Vec<ThinEntry>> {
    let number = |digits: &[u8]| str::from_utf8(digits).ok()?.trim_end().parse::<usize>().ok();
    let mut rest = bytes.get(THIN_MAGIC.len()..)?;
    let (mut entries, mut long_names) = (Vec::new(), &[][..]);
    while !rest.is_empty() {
        let header: &Header;
        (header, rest) = object::from_bytes(rest).ok()?;
        if header.terminator != TERMINATOR {
            return None;
        }
        match header.name.split(|&byte| byte == b' ').next()? {
            // Only the index and the table of long names have their bytes in the archive.
            special @ (b"/" | b"/SYM64/" | b"//") => {
                let (contents, after) = rest.split_at_checked(number(&header.size)?)?;
                rest = after.get(contents.len() % 2..).unwrap_or_default();
                if special == b"//" {
                    long_names = contents;
                }
            }
            [b'/', reference @ ..] => {
                let offset = number(reference.split(|byte| b":/".contains(byte)).next()?)?;
                let line = long_names.get(offset..)?.split(|&byte| byte == b'\n').next()?;
                entries
                    .push(ThinEntry { name: line.strip_suffix(b"/")?, is_nested: reference.contains(&b':') });
            }
            _ => {
                let name = header.name.split(|&byte| byte == b'/').next()?.trim_ascii_end();
                entries.push(ThinEntry { name, is_nested: false });
            }
        }
    }
    Some(entries)
}
