//! The notes in which a linked ELF file says which lists it holds and walks.

use crate::{Problem, Shape};
use object::elf::{FileHeader32, FileHeader64, PT_NOTE};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Bytes, Endianness, FileKind, U32};
use std::collections::HashSet;

const OWNER: &[u8] = b"Relink";
const TYPE: u32 = u32::from_le_bytes(*b"LIST");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Holds,
    Walks,
}

/// One thing that a module does with one list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Use<'data> {
    pub list: &'data [u8],
    pub role: Role,
    /// The name and role can be trusted in any format, and the shape only in [`crate::FORMAT`].
    pub format: u32,
    pub shape: Shape,
}

/// The lists that a program or shared library holds and walks. Only its program headers and notes are
/// touched.
pub fn uses(linked_elf: &[u8]) -> Result<Vec<Use<'_>>, Problem> {
    match FileKind::parse(linked_elf) {
        Ok(FileKind::Elf64) => uses_in::<FileHeader64<Endianness>>(linked_elf),
        Ok(FileKind::Elf32) => uses_in::<FileHeader32<Endianness>>(linked_elf),
        _ => Err(Problem::NotAnObject),
    }
}

fn uses_in<Elf: FileHeader<Endian = Endianness>>(data: &[u8]) -> Result<Vec<Use<'_>>, Problem> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let mut found = Vec::new();
    for segment in header.program_headers(endian, data)? {
        if segment.p_type(endian) != PT_NOTE {
            continue;
        }
        let bytes = segment.data(endian, data).map_err(|()| Problem::Damaged("note segment"))?;
        // An alignment of 0 means 4, which is the step even where a segment claims 8. As at run
        // time, a foreign note that cannot be stepped over ends its segment.
        let mut notes = NoteIterator::<Elf>::new(endian, Elf::Word::default(), bytes)?;
        while let Ok(Some(note)) = notes.next() {
            if note.name() == OWNER && note.n_type(endian) == TYPE {
                found.push(parse(endian, Bytes(note.desc())).ok_or(Problem::Damaged("note"))?);
            }
        }
    }
    // lld keeps every copy of a note that link-time optimisation made.
    let mut seen = HashSet::new();
    found.retain(|&found| seen.insert(found));
    Ok(found)
}

fn parse(endian: Endianness, note: Bytes<'_>) -> Option<Use<'_>> {
    let [format, role, name, size, alignment] =
        note.read_at::<[U32<Endianness>; 5]>(0).ok()?.map(|word| word.get(endian));
    let role = match role {
        1 => Role::Holds,
        2 => Role::Walks,
        _ => return None,
    };
    Some(Use {
        list: note.read_string_at(name as usize).ok()?,
        role,
        format,
        shape: Shape { size, alignment },
    })
}
