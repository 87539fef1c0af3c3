//! Lists the members of archives.

use super::{Format, InputFile, Source, read_forever};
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

/// The bytes of the first member of an archive, thin or not.
pub fn first_member(input: &InputFile) -> Option<&'static [u8]> {
    if input.format == Format::ThinArchive {
        return read_forever(thin_members(input).ok()?.first()?).ok();
    }
    parse(input).ok()?.members().next()?.ok()?.data(input.bytes().ok()?).ok()
}

/// The files that a thin archive names. They are relative to the archive.
pub fn thin_members(input: &InputFile) -> Result<Vec<PathBuf>> {
    let folder = input.path.parent().unwrap_or(Path::new(""));
    let members = parse(input)?.members().map(|member| Ok(folder.join(OsStr::from_bytes(member?.name()))));
    members.collect::<object::Result<_>>().map_err(|cause| damaged(input, cause))
}
