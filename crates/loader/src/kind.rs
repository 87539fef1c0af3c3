//! Tells programs from shared libraries, which ELF gives one type if they are position-independent.

use object::ReadRef;
use object::elf;
use object::read::elf::{Dyn, ElfFile, FileHeader, ProgramHeader};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Module,
    DynamicProgram,
    StaticProgram,
}

impl Kind {
    /// `None` for an object or a core dump.
    pub fn of<'a, Header: FileHeader>(file: &ElfFile<'a, Header, impl ReadRef<'a>>) -> Option<Self> {
        let (endian, segments) = (file.endian(), file.elf_program_headers());
        let tables = segments.iter().filter_map(|segment| segment.dynamic(endian, file.data()).ok()?);
        let says_pie = tables.flatten().any(|entry| {
            entry.tag32(endian) == Some(elf::DT_FLAGS_1)
                && entry.d_val(endian).into() & u64::from(elf::DF_1_PIE) != 0
        });
        let has_interpreter = segments.iter().any(|segment| segment.p_type(endian) == elf::PT_INTERP);
        match file.elf_header().e_type(endian) {
            elf::ET_DYN | elf::ET_EXEC if has_interpreter => Some(Self::DynamicProgram),
            elf::ET_DYN if !says_pie => Some(Self::Module),
            elf::ET_DYN | elf::ET_EXEC => Some(Self::StaticProgram),
            _ => None,
        }
    }
}
