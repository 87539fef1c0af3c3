//! Facts about a linked file.

use object::Endianness::Little;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, File, Object, ObjectSection, ObjectSymbol};

pub struct Elf {
    bytes: Vec<u8>,
}

#[derive(Debug)]
pub struct Section {
    pub address: u64,
    pub size: u64,
    pub kind: u32,
    pub flags: u32,
    pub data: Vec<u8>,
}

#[derive(Debug)]
pub struct Segment {
    pub flags: u32,
    pub address: u64,
    pub load_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Segment {
    pub fn holds(&self, address: u64) -> bool {
        (self.address..self.address + self.memory_size).contains(&address)
    }
}

impl Elf {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes }
    }

    fn file(&self) -> File<'_> {
        File::parse(&self.bytes[..]).unwrap()
    }

    pub fn entry(&self) -> u64 {
        self.file().entry()
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        self.file().build_id().unwrap().map(<[u8]>::to_vec)
    }

    /// Whether `.symtab` defines it.
    pub fn defines(&self, name: &str) -> bool {
        self.file().symbol_by_name(name).is_some_and(|symbol| !symbol.is_undefined())
    }

    #[track_caller]
    pub fn symbol(&self, name: &str) -> u64 {
        assert!(self.defines(name), "no symbol {name}");
        self.file().symbol_by_name(name).unwrap().address()
    }

    /// Those of `names`, in the order of their addresses.
    #[track_caller]
    pub fn in_order(&self, names: &str) -> String {
        let mut names: Vec<_> = names.split(' ').collect();
        names.sort_by_key(|name| (self.symbol(name), std::cmp::Reverse(*name)));
        names.join(" ")
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.file().section_by_name(name).is_some()
    }

    #[track_caller]
    pub fn section(&self, name: &str) -> Section {
        fn read(file: ElfFile<impl FileHeader<Endian = Endianness>>, name: &str) -> Section {
            let Some(section) = file.section_by_name(name) else { panic!("no section {name}") };
            let header = section.elf_section_header();
            Section {
                address: section.address(),
                size: section.size(),
                kind: header.sh_type(Little),
                flags: header.sh_flags(Little).into() as u32,
                data: section.data().unwrap().to_vec(),
            }
        }
        match self.file() {
            File::Elf32(file) => read(file, name),
            File::Elf64(file) => read(file, name),
            _ => panic!("not ELF"),
        }
    }

    pub fn segments(&self, kind: u32) -> Vec<Segment> {
        fn read(headers: &[impl ProgramHeader<Endian = Endianness>], kind: u32) -> Vec<Segment> {
            let headers = headers.iter().filter(|header| header.p_type(Little) == kind);
            headers
                .map(|header| Segment {
                    flags: header.p_flags(Little),
                    address: header.p_vaddr(Little).into(),
                    load_address: header.p_paddr(Little).into(),
                    file_size: header.p_filesz(Little).into(),
                    memory_size: header.p_memsz(Little).into(),
                    alignment: header.p_align(Little).into(),
                })
                .collect()
        }
        match self.file() {
            File::Elf32(file) => read(file.elf_program_headers(), kind),
            File::Elf64(file) => read(file.elf_program_headers(), kind),
            _ => panic!("not ELF"),
        }
    }

    /// The loadable segment that holds `address`.
    #[track_caller]
    pub fn segment_at(&self, address: u64) -> Segment {
        self.segments(object::elf::PT_LOAD).into_iter().find(|segment| segment.holds(address)).unwrap()
    }

    pub fn occurrences(&self, text: &str) -> usize {
        self.bytes.windows(text.len()).filter(|window| *window == text.as_bytes()).count()
    }
}
