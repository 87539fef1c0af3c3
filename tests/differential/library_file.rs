//! Writes a generated file as a shared library, so that no linker under test has a hand in its inputs.

use crate::code;
use crate::elf_file::{self, STRIDE, Section, symbol_info};
use crate::model::{Access, Entry, File, Form, Kind};
use relink_elf::{self as elf, LE, StringTable};

/// The versions that every library with versions defines.
pub const VERSIONS: [&str; 2] = ["V1", "V2"];

const SYMBOLS: usize = 1;
const NAMES: usize = 2;
const HASH: usize = 3;
const RELOCATIONS: usize = 4;
const CODE: usize = 5;
const DATA: usize = 6;
const THREAD_DATA: usize = 7;
const ZEROS: usize = 8;
const DYNAMIC: usize = 9;

fn address(section: usize) -> u64 {
    (section * STRIDE) as u64
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Two 16-bit fields as one word.
fn halves(first: u16, second: u16) -> u32 {
    u32::from(first) | u32::from(second) << 16
}

pub fn library(file: &File) -> Vec<u8> {
    let table = |name, kind, link, info| Section { link, info, ..Section::new(name, kind, elf::SHF_ALLOC) };
    let writable = elf::SHF_ALLOC | elf::SHF_WRITE;
    let mut sections = vec![
        Section::default(),
        table(".dynsym", elf::SHT_DYNSYM, NAMES, 1),
        table(".dynstr", elf::SHT_STRTAB, 0, 0),
        table(".hash", elf::SHT_HASH, SYMBOLS, 0),
        table(".rela.dyn", elf::SHT_RELA, SYMBOLS, 0),
        Section::for_kind(Kind::Function),
        Section::for_kind(Kind::Variable),
        Section::for_kind(Kind::ThreadLocal),
        Section::new(".bss", elf::SHT_NOBITS, writable),
        Section { link: NAMES, ..Section::new(".dynamic", elf::SHT_DYNAMIC, writable) },
    ];
    let mut names = StringTable::default();
    sections[SYMBOLS].append(elf::bytes_of(&elf::Symbol::default()));
    for entry in &file.entries {
        add_symbol(&mut sections, entry, names.add(entry.symbol().as_bytes()));
    }
    // GNU ld refuses a table of versions if there are no global symbols.
    let filler =
        elf::symbol(names.add(b"filler"), elf::symbol_info(elf::STB_WEAK, 0), 0, elf::SHN_UNDEF, 0, 0);
    sections[SYMBOLS].append(elf::bytes_of(&filler));
    // One bucket, whose chain runs from the last symbol to the first.
    let count = file.entries.len() as u32 + 1;
    sections[HASH].append(&words(&[1, count + 1, count, 0].into_iter().chain(0..count).collect::<Vec<_>>()));

    let initializer = sections[CODE].append(&code::report_value(file.tag));
    file.entries.iter().zip(1..).for_each(|(entry, symbol)| add_use(&mut sections, entry, symbol));
    sections[CODE].append(&[code::RETURN]);

    let mut tags: Vec<_> =
        file.needs.iter().map(|name| (elf::DT_NEEDED, names.add(name.as_bytes()).into())).collect();
    tags.push((elf::DT_SONAME, names.add(file.name.as_bytes()).into()));
    for (name, kind, address_tag, count_tag, count, bytes) in version_tables(file, &mut names) {
        tags.push((address_tag, address(sections.len())));
        tags.extend(count_tag.map(|tag| (tag, count as u64)));
        sections
            .push(Section { bytes, ..table(name, kind, if count == 0 { SYMBOLS } else { NAMES }, count) });
    }
    tags.extend([
        (elf::DT_INIT, address(CODE) + initializer),
        (elf::DT_HASH, address(HASH)),
        (elf::DT_SYMTAB, address(SYMBOLS)),
        (elf::DT_SYMENT, 24),
        (elf::DT_STRTAB, address(NAMES)),
        (elf::DT_STRSZ, names.0.len() as u64),
        (elf::DT_RELA, address(RELOCATIONS)),
        (elf::DT_RELASZ, sections[RELOCATIONS].bytes.len() as u64),
        (elf::DT_RELAENT, 24),
        (elf::DT_NULL, 0),
    ]);
    sections[NAMES].append(&names.0);
    for (tag, value) in tags {
        sections[DYNAMIC].append(&[tag.into(), value].map(u64::to_le_bytes).concat());
    }

    let of_section = |kind, index| segment(kind, 0, address(index), sections[index].bytes.len() as u64);
    let mut segments = vec![
        segment(elf::PT_LOAD, elf::PF_X, 0, address(sections.len())),
        of_section(elf::PT_DYNAMIC, DYNAMIC),
        segment(elf::PT_GNU_STACK, 0, 0, 0),
    ];
    segments.extend((!sections[THREAD_DATA].bytes.is_empty()).then(|| of_section(elf::PT_TLS, THREAD_DATA)));
    elf_file::write(sections, &segments)
}

fn add_symbol(sections: &mut [Section], entry: &Entry, name: u32) {
    let section = match (entry.form, entry.kind) {
        (Form::Reference, _) => 0,
        (_, Kind::Function | Kind::Ifunc) => CODE,
        (_, Kind::ThreadLocal) => THREAD_DATA,
        (Form::Common, _) => ZEROS,
        _ => DATA,
    };
    let (value, size) = match section {
        0 => (0, 0),
        ZEROS => (address(ZEROS) + sections[ZEROS].append(&vec![0; entry.size as usize]), entry.size),
        THREAD_DATA => (sections[section].append(&code::body(entry)), entry.size),
        _ => (address(section) + sections[section].append(&code::body(entry)), entry.size),
    };
    let symbol = elf::symbol(name, symbol_info(entry), entry.visibility, section as u16, value, size);
    sections[SYMBOLS].append(elf::bytes_of(&symbol));
}

/// A library uses every symbol through a slot that the dynamic linker fills in.
fn add_use(sections: &mut [Section], entry: &Entry, symbol: u32) {
    if matches!(entry.access, Access::None | Access::Dead) {
        return;
    }
    let slot = address(DATA) + sections[DATA].append(&[0; 8]);
    let kind = if entry.kind == Kind::ThreadLocal { elf::R_X86_64_TPOFF64 } else { elf::R_X86_64_GLOB_DAT };
    sections[RELOCATIONS].append(elf::bytes_of(&elf::relocation(slot, kind, symbol, 0)));
    let next = address(CODE) + sections[CODE].append(code::LOAD) + code::LOAD.len() as u64 + 4;
    sections[CODE].append(&words(&[(slot - next) as u32]));
    sections[CODE].append(&code::report_symbol(entry));
}

/// A section's name and type, the dynamic tags for its address and for its count, that count, and its bytes.
type VersionTable = (&'static str, u32, u32, Option<u32>, usize, Vec<u8>);

/// The library's own versions have the indexes 2 and 3, and those that it needs 4 and 5.
fn version_tables(file: &File, names: &mut StringTable) -> Vec<VersionTable> {
    let index_of = |entry: &Entry| {
        let (name, version) = entry.names[0].rsplit_once('@')?;
        let position = VERSIONS.iter().position(|&other| other == version)? as u16;
        Some(match entry.form {
            Form::Reference => 4 + position,
            _ if name.ends_with('@') => 2 + position,
            _ => (2 + position) | elf::VERSYM_HIDDEN,
        })
    };
    let indexes: Vec<u16> = file.entries.iter().map(|entry| index_of(entry).unwrap_or(1)).collect();
    let versym = [0].iter().chain(&indexes).chain(&[1]).flat_map(|index| index.to_le_bytes()).collect();

    let mut definitions = Vec::new();
    for (version, index) in [&*file.name].into_iter().chain(VERSIONS).zip(1..) {
        let (hash, name) = (elf::hash(version.as_bytes()), names.add(version.as_bytes()));
        let (flags, next) = (if index == 1 { elf::VER_FLG_BASE } else { 0 }, if index == 3 { 0 } else { 28 });
        definitions.extend(words(&[halves(1, flags), halves(index, 1), hash, 20, next, name, 0]));
    }
    let mut tables = vec![
        (".gnu.version", elf::SHT_GNU_VERSYM, elf::DT_VERSYM, None, 0, versym),
        (".gnu.version_d", elf::SHT_GNU_VERDEF, elf::DT_VERDEF, Some(elf::DT_VERDEFNUM), 3, definitions),
    ];
    if indexes.iter().any(|index| matches!(index, 4 | 5)) {
        let mut needs = words(&[halves(1, 2), names.add(file.needs[0].as_bytes()), 16, 0]);
        for (version, index) in VERSIONS.into_iter().zip(4..) {
            let (hash, name) = (elf::hash(version.as_bytes()), names.add(version.as_bytes()));
            needs.extend(words(&[hash, halves(0, index), name, if index == 5 { 0 } else { 16 }]));
        }
        tables.push((
            ".gnu.version_r",
            elf::SHT_GNU_VERNEED,
            elf::DT_VERNEED,
            Some(elf::DT_VERNEEDNUM),
            1,
            needs,
        ));
    }
    // Half of the libraries that could do without versions have none.
    if indexes.iter().all(|&index| index == 1) && !is_versioned(file) { Vec::new() } else { tables }
}

/// Whether a library is sure to define [`VERSIONS`], so that another can ask it for them.
pub fn is_versioned(file: &File) -> bool {
    (file.tag / 16).is_multiple_of(2)
}

fn segment(kind: u32, flags: u32, start: u64, size: u64) -> elf::ProgramHeader {
    let mut header: elf::ProgramHeader = elf::records(&[0; size_of::<elf::ProgramHeader>()])[0];
    header.p_type.set(LE, kind);
    header.p_flags.set(LE, elf::PF_R | elf::PF_W | flags);
    header.p_offset.set(LE, start);
    header.p_vaddr.set(LE, start);
    header.p_filesz.set(LE, size);
    header.p_memsz.set(LE, size);
    header.p_align.set(LE, if kind == elf::PT_LOAD { 0x1000 } else { 8 });
    header
}
