//! Puts sections together as an ELF file. A compiler or an assembler would cost more than the links do.

use crate::model::{Entry, Kind};
use relink_elf::{self as elf, LE, StringTable};

#[derive(Default)]
pub struct Section {
    pub name: String,
    pub kind: u32,
    pub flags: u32,
    pub link: usize,
    pub info: usize,
    pub bytes: Vec<u8>,
}

/// Each section of a shared library is at this address times its index, so code can be written before the
/// sizes are known.
pub const STRIDE: usize = 0x400;

impl Section {
    pub fn new(name: &str, kind: u32, flags: u32) -> Self {
        Self { name: name.into(), kind, flags, ..Self::default() }
    }

    /// An empty section of the kind that holds such a definition.
    pub fn for_kind(kind: Kind) -> Self {
        let (name, flags) = match kind {
            Kind::Function | Kind::Ifunc => (".text", elf::SHF_EXECINSTR),
            Kind::Variable => (".data", elf::SHF_WRITE),
            Kind::ThreadLocal => (".tdata", elf::SHF_WRITE | elf::SHF_TLS),
        };
        Self::new(name, elf::SHT_PROGBITS, elf::SHF_ALLOC | flags)
    }

    /// Returns the offset of `bytes`.
    pub fn append(&mut self, bytes: &[u8]) -> u64 {
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u64
    }
}

pub fn symbol_info(entry: &Entry) -> u8 {
    let kind = match entry.kind {
        Kind::Function => elf::STT_FUNC,
        Kind::Ifunc => elf::STT_GNU_IFUNC,
        Kind::Variable => elf::STT_OBJECT,
        Kind::ThreadLocal => elf::STT_TLS,
    };
    elf::symbol_info(if entry.is_weak { elf::STB_WEAK } else { elf::STB_GLOBAL }, kind)
}

/// `sections` starts with the null section. A file with segments is a shared library.
pub fn write(mut sections: Vec<Section>, segments: &[elf::ProgramHeader]) -> Vec<u8> {
    sections.push(Section::new(".shstrtab", elf::SHT_STRTAB, 0));
    let mut names = StringTable::default();
    let name_offsets: Vec<u32> = sections.iter().map(|section| names.add(section.name.as_bytes())).collect();
    sections.last_mut().unwrap().bytes = names.0;

    let is_library = !segments.is_empty();
    let mut bytes = [&[0; size_of::<elf::FileHeader>()], object::bytes_of_slice(segments)].concat();
    let mut headers = vec![elf::null_section_header(); sections.len()];
    for (index, (section, header)) in sections.iter().zip(&mut headers).enumerate().skip(1) {
        let offset = if is_library { index * STRIDE } else { bytes.len().next_multiple_of(8) };
        assert!(offset >= bytes.len());
        bytes.resize(offset, 0);
        bytes.extend_from_slice(&section.bytes);
        let (entry_size, alignment) = match section.kind {
            elf::SHT_SYMTAB | elf::SHT_DYNSYM | elf::SHT_RELA => (24, 8),
            elf::SHT_DYNAMIC => (16, 8),
            elf::SHT_GROUP | elf::SHT_HASH => (4, 4),
            elf::SHT_GNU_VERSYM => (2, 2),
            _ => (0, 8),
        };
        header.sh_name.set(LE, name_offsets[index]);
        header.sh_type.set(LE, section.kind);
        header.sh_flags.set(LE, section.flags.into());
        header.sh_addr.set(LE, if is_library && section.flags != 0 { offset as u64 } else { 0 });
        header.sh_offset.set(LE, offset as u64);
        header.sh_size.set(LE, section.bytes.len() as u64);
        header.sh_link.set(LE, section.link as u32);
        header.sh_info.set(LE, section.info as u32);
        header.sh_addralign.set(LE, alignment);
        header.sh_entsize.set(LE, entry_size);
    }
    bytes.resize(bytes.len().next_multiple_of(8), 0);

    let header_offset = bytes.len() as u64;
    let (header, _) = object::from_bytes_mut::<elf::FileHeader>(&mut bytes).unwrap();
    header.e_ident.magic = elf::ELFMAG;
    header.e_ident.class = elf::ELFCLASS64;
    header.e_ident.data = elf::ELFDATA2LSB;
    header.e_ident.version = elf::EV_CURRENT;
    header.e_ident.os_abi = elf::ELFOSABI_GNU;
    header.e_type.set(LE, if is_library { elf::ET_DYN } else { elf::ET_REL });
    header.e_machine.set(LE, elf::EM_X86_64);
    header.e_version.set(LE, elf::EV_CURRENT.into());
    header.e_ehsize.set(LE, size_of::<elf::FileHeader>() as u16);
    if is_library {
        header.e_phoff.set(LE, size_of::<elf::FileHeader>() as u64);
        header.e_phentsize.set(LE, size_of::<elf::ProgramHeader>() as u16);
        header.e_phnum.set(LE, segments.len() as u16);
    }
    header.e_shoff.set(LE, header_offset);
    header.e_shentsize.set(LE, size_of::<elf::SectionHeader>() as u16);
    header.e_shnum.set(LE, headers.len() as u16);
    header.e_shstrndx.set(LE, headers.len() as u16 - 1);
    [&bytes, object::bytes_of_slice(&headers)].concat()
}
