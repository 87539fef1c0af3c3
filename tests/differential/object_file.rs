//! Writes a generated file as a relocatable object, and such objects as an archive.

use crate::code;
use crate::elf_file::{self, Section, symbol_info};
use crate::model::{Access, Entry, File, Form, Kind, Output};
use relink_elf::{self as elf, StringTable};

// The sections that every object has. The first four have relocations, and each has a section symbol with its
// own index.
const CODE: usize = 1;
const DEAD_CODE: usize = 2;
const POINTERS: usize = 3;
const INITIALIZERS: usize = 4;
const SYMBOLS: usize = 5;
const NAMES: usize = 6;

struct Writer {
    sections: Vec<Section>,
    /// By section.
    relocations: [Vec<elf::Relocation>; SYMBOLS],
    symbols: Vec<elf::Symbol>,
    names: StringTable,
}

pub fn object(file: &File, output: Output) -> Vec<u8> {
    let sections = vec![
        Section::default(),
        Section::for_kind(Kind::Function),
        Section { name: ".text.dead".into(), ..Section::for_kind(Kind::Function) },
        Section::for_kind(Kind::Variable),
        Section::new(".init_array", elf::SHT_INIT_ARRAY, elf::SHF_ALLOC | elf::SHF_WRITE),
        Section { link: NAMES, info: SYMBOLS, ..Section::new(".symtab", elf::SHT_SYMTAB, 0) },
        Section::new(".strtab", elf::SHT_STRTAB, 0),
        Section::new(".note.GNU-stack", elf::SHT_PROGBITS, 0),
    ];
    let of_section = |index| elf::symbol(0, if index == 0 { 0 } else { elf::STT_SECTION }, 0, index, 0, 0);
    let symbols = (0..SYMBOLS as u16).map(of_section).collect();
    let mut writer = Writer { sections, relocations: Default::default(), symbols, names: Default::default() };
    writer.add_pointer(INITIALIZERS, CODE);
    writer.sections[CODE].append(&code::report_value(file.tag));
    for entry in &file.entries {
        let symbol = writer.symbols.len();
        writer.add_symbols(entry);
        writer.add_use(entry, symbol, output);
    }
    writer.sections[CODE].append(&[code::RETURN]);

    let Writer { mut sections, relocations, symbols, names } = writer;
    sections[SYMBOLS].append(object::bytes_of_slice(&symbols));
    sections[NAMES].append(&names.0);
    for (info, relocations) in relocations.iter().enumerate().filter(|(_, list)| !list.is_empty()) {
        let table = Section::new(&format!(".rela{}", sections[info].name), elf::SHT_RELA, elf::SHF_INFO_LINK);
        sections.push(Section {
            link: SYMBOLS,
            info,
            bytes: object::bytes_of_slice(relocations).into(),
            ..table
        });
    }
    elf_file::write(sections, &[])
}

impl Writer {
    fn add_symbols(&mut self, entry: &Entry) {
        let mut info = symbol_info(entry);
        let (section, value, size) = match entry.form {
            Form::Reference => {
                // As from a compiler, only a thread-local reference has a type.
                info &= if entry.kind == Kind::ThreadLocal { 0xff } else { 0xf0 };
                (elf::SHN_UNDEF, 0, 0)
            }
            Form::Common => (elf::SHN_COMMON, entry.size, entry.size),
            Form::Definition | Form::Comdat => {
                let mut section = Section::for_kind(entry.kind);
                section.name += &format!(".{}", entry.symbol());
                section.append(&code::body(entry));
                if entry.form == Form::Comdat {
                    section.flags |= elf::SHF_GROUP;
                    let words = [elf::GRP_COMDAT, self.sections.len() as u32 + 1];
                    let (info, bytes) = (self.symbols.len(), words.map(u32::to_le_bytes).concat());
                    let group = Section::new(".group", elf::SHT_GROUP, 0);
                    self.sections.push(Section { link: SYMBOLS, info, bytes, ..group });
                }
                self.sections.push(section);
                (self.sections.len() as u16 - 1, 0, entry.size)
            }
        };
        for name in &entry.names {
            let name = self.names.add(name.as_bytes());
            self.symbols.push(elf::symbol(name, info, entry.visibility, section, value, size));
        }
    }

    fn add_use(&mut self, entry: &Entry, symbol: usize, output: Output) {
        let is_thread_local = entry.kind == Kind::ThreadLocal;
        let through_got = if is_thread_local { elf::R_X86_64_GOTTPOFF } else { elf::R_X86_64_REX_GOTPCRELX };
        match entry.access {
            Access::None => return,
            Access::Dead => return self.add_instruction(DEAD_CODE, code::LOAD, through_got, symbol, -4),
            Access::Got => self.add_instruction(CODE, code::LOAD, through_got, symbol, -4),
            Access::Pointer => {
                let offset = self.add_pointer(POINTERS, symbol);
                self.add_instruction(CODE, code::LOAD, elf::R_X86_64_PC32, POINTERS, offset as i64 - 4);
            }
            Access::Direct if output == Output::Program => {
                self.add_instruction(CODE, code::LOAD_CONSTANT, elf::R_X86_64_32, symbol, 0)
            }
            Access::Direct => self.add_instruction(CODE, code::LOAD_ADDRESS, elf::R_X86_64_PC32, symbol, -4),
            Access::Call => self.add_instruction(CODE, code::CALL, elf::R_X86_64_PLT32, symbol, -4),
        }
        let is_call = entry.access == Access::Call;
        self.sections[CODE].append(&if is_call {
            code::report_value(entry.tag)
        } else {
            code::report_symbol(entry)
        });
    }

    fn add_instruction(&mut self, section: usize, opcode: &[u8], kind: u32, symbol: usize, addend: i64) {
        self.sections[section].append(opcode);
        let offset = self.sections[section].append(&[0; 4]);
        self.relocations[section].push(elf::relocation(offset, kind, symbol as u32, addend as u64));
    }

    fn add_pointer(&mut self, section: usize, symbol: usize) -> u64 {
        let offset = self.sections[section].append(&[0; 8]);
        self.relocations[section].push(elf::relocation(offset, elf::R_X86_64_64, symbol as u32, 0));
        offset
    }
}

/// With an index, as `ar` makes it.
pub fn archive(members: &[File], output: Output) -> Vec<u8> {
    let member = |name: &str, bytes: &[u8]| {
        let header = format!("{name:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 644, bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    let (mut contents, mut offsets, mut names) = (Vec::new(), Vec::new(), String::new());
    for file in members {
        for name in
            file.entries.iter().filter(|entry| entry.form != Form::Reference).flat_map(|entry| &entry.names)
        {
            offsets.push(contents.len());
            names += &format!("{name}\0");
        }
        contents.extend(member(&format!("{}/", file.name), &object(file, output)));
    }
    let index = |start: usize| {
        let words = [offsets.len()].into_iter().chain(offsets.iter().map(|offset| start + offset));
        let bytes: Vec<u8> =
            words.flat_map(|word| (word as u32).to_be_bytes()).chain(names.bytes()).collect();
        [&object::archive::MAGIC[..], &member("/", &bytes)].concat()
    };
    [index(index(0).len()), contents].concat()
}
