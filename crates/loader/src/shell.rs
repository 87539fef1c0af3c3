//! Writes a shell: the least ELF file that depends on a list of libraries and calls their `main`.
//!
//! Through a shell the dynamic loader takes the libraries as one set, as if they had been linked
//! into a program. They may refer to each other in any direction, and all of them are bound before
//! any constructor runs. Writing it costs microseconds, and needs no compiler.

use crate::open_file::OpenFile;
use anyhow::{Context, Result};
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{I64, NativeEndian, ReadCache, U16, U32, U64, bytes_of, bytes_of_slice};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use cpu::MACHINE;

const ENDIAN: NativeEndian = NativeEndian {};
const PAGE: u64 = 0x10000;
const START_CODE: u64 = 0x200;
const INIT_CODE: u64 = 0x240;
/// The addresses of `IMPORTS`, which the loader fills in, open the writable segment.
const SLOTS: u64 = PAGE + 0x280;
const IMPORTS: [&str; 3] = ["main", "__libc_start_main", "putenv"];

/// The entry point passes `main`, `argc`, `argv`, two nulls, the loader's exit function and the top
/// of the stack to `__libc_start_main`. The constructor passes the string after the slots to `putenv`.
#[cfg(target_arch = "x86_64")]
mod cpu {
    pub const MACHINE: u16 = object::elf::EM_X86_64;
    pub const SLOT_RELOCATION: u32 = object::elf::R_X86_64_GLOB_DAT;
    pub const START: &[&[u8]] = &[
        &[0x48, 0x8b, 0x3d, 0x79, 0x00, 0x01, 0x00], // mov SLOTS(%rip), %rdi
        &[0x48, 0x8b, 0x05, 0x7a, 0x00, 0x01, 0x00], // mov SLOTS+8(%rip), %rax
        &[0x31, 0xed],                               // xor %ebp, %ebp
        &[0x49, 0x89, 0xd1],                         // mov %rdx, %r9
        &[0x5e],                                     // pop %rsi
        &[0x48, 0x89, 0xe2],                         // mov %rsp, %rdx
        &[0x48, 0x83, 0xe4, 0xf0],                   // and $-16, %rsp
        &[0x50, 0x54],                               // push %rax; push %rsp
        &[0x31, 0xc9],                               // xor %ecx, %ecx
        &[0x45, 0x31, 0xc0],                         // xor %r8d, %r8d
        &[0xff, 0xd0],                               // call *%rax
    ];
    pub const INIT: &[&[u8]] = &[
        &[0x48, 0x8d, 0x3d, 0x51, 0x00, 0x01, 0x00], // lea SLOTS+24(%rip), %rdi
        &[0xff, 0x25, 0x43, 0x00, 0x01, 0x00],       // jmp *SLOTS+16(%rip)
    ];
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    pub const MACHINE: u16 = object::elf::EM_AARCH64;
    pub const SLOT_RELOCATION: u32 = object::elf::R_AARCH64_GLOB_DAT;
    pub const START: &[&[u8]] = &[
        &[0xe5, 0x03, 0x00, 0xaa], // mov x5, x0
        &[0xe0, 0x03, 0x08, 0x58], // ldr x0, SLOTS
        &[0x10, 0x04, 0x08, 0x58], // ldr x16, SLOTS+8
        &[0x1d, 0x00, 0x80, 0xd2], // mov x29, #0
        &[0xe1, 0x03, 0x40, 0xf9], // ldr x1, [sp]
        &[0xe2, 0x23, 0x00, 0x91], // add x2, sp, #8
        &[0x03, 0x00, 0x80, 0xd2], // mov x3, #0
        &[0x04, 0x00, 0x80, 0xd2], // mov x4, #0
        &[0xe6, 0x03, 0x00, 0x91], // mov x6, sp
        &[0x00, 0x02, 0x3f, 0xd6], // blr x16
    ];
    pub const INIT: &[&[u8]] = &[
        &[0xc0, 0x02, 0x08, 0x10], // adr x0, SLOTS+24
        &[0x70, 0x02, 0x08, 0x58], // ldr x16, SLOTS+16
        &[0x00, 0x02, 0x1f, 0xd6], // br x16
    ];
}

/// The dynamic loader that started this process.
pub fn interpreter() -> Result<PathBuf> {
    let file = ReadCache::new(File::open("/proc/self/exe")?);
    let segments = FileHeader64::<NativeEndian>::parse(&file)?.program_headers(ENDIAN, &file)?;
    let path = segments.iter().find_map(|segment| segment.interpreter(ENDIAN, &file).ok().flatten());
    Ok(OsStr::from_bytes(path.context("a statically linked relink cannot load libraries")?).into())
}

/// A file in the current folder needs a slash, or the loader would search for it.
pub fn loader_name(library: &Path) -> Result<PathBuf> {
    Ok(if library.exists() { std::path::absolute(library)? } else { library.to_owned() })
}

/// A shell that is both a program and a library. Earlier libraries' definitions win.
pub fn create(libraries: &[PathBuf]) -> Result<OpenFile> {
    write(libraries, None)
}

/// A library that, once loaded, sets a variable (`NAME=VALUE`) or removes it (`NAME`).
pub fn variable_setter(assignment: &OsStr) -> Result<OpenFile> {
    write(&[], Some(assignment))
}

fn write(libraries: &[PathBuf], assignment: Option<&OsStr>) -> Result<OpenFile> {
    let mut strings = vec![0];
    let mut add_string = |text: &[u8]| {
        let offset = strings.len() as u64;
        strings.extend(text.iter().chain(&[0]));
        offset
    };
    let interpreter = interpreter()?;
    let interpreter = interpreter.as_os_str().as_bytes();
    let interpreter_offset = add_string(interpreter);
    let mut dynamic = Vec::new();
    for library in libraries.iter().map(PathBuf::as_path).chain([Path::new("libc.so.6")]) {
        dynamic.push((elf::DT_NEEDED, add_string(loader_name(library)?.as_os_str().as_bytes())));
    }
    let mut symbols = vec![Sym64::<NativeEndian>::default()];
    let mut relocations = Vec::new();
    for (index, name) in (0..).zip(IMPORTS) {
        let st_name = U32::new(ENDIAN, add_string(name.as_bytes()) as u32);
        // Weak, because libraries that are only loaded need no `main`.
        symbols.push(Sym64 { st_name, st_info: elf::STB_WEAK << 4, ..Default::default() });
        relocations.push(Rela64 {
            r_offset: word(SLOTS + 8 * u64::from(index)),
            r_info: Rela64::r_info(ENDIAN, false, index + 1, cpu::SLOT_RELOCATION),
            r_addend: I64::new(ENDIAN, 0),
        });
    }

    let mut image = vec![0; START_CODE as usize];
    image.extend(cpu::START.concat());
    image.resize(INIT_CODE as usize, 0);
    image.extend(cpu::INIT.concat());
    image.resize((SLOTS - PAGE) as usize + 8 * IMPORTS.len(), 0);
    let mut append = |bytes: &[u8]| {
        let address = PAGE + image.len() as u64;
        image.extend(bytes);
        image.resize(image.len().next_multiple_of(8), 0);
        address
    };
    if let Some(assignment) = assignment {
        append(&[assignment.as_bytes(), &[0]].concat());
        dynamic.push((elf::DT_INIT, INIT_CODE));
    }
    let strings_address = append(&strings);
    dynamic.extend([
        (elf::DT_STRTAB, strings_address),
        (elf::DT_STRSZ, strings.len() as u64),
        (elf::DT_SYMTAB, append(bytes_of_slice(&symbols))),
        (elf::DT_SYMENT, size_of_val(&symbols[0]) as u64),
        (elf::DT_RELA, append(bytes_of_slice(&relocations))),
        (elf::DT_RELASZ, size_of_val(&relocations[..]) as u64),
        (elf::DT_RELAENT, size_of_val(&relocations[0]) as u64),
        (elf::DT_DEBUG, 0),
        (elf::DT_NULL, 0),
    ]);
    let entry = |(tag, value): (u32, u64)| Dyn64 { d_tag: word(tag.into()), d_val: word(value) };
    let dynamic: Vec<_> = dynamic.into_iter().map(entry).collect();
    let dynamic_address = append(bytes_of_slice(&dynamic));

    let read_write = elf::PF_R | elf::PF_W;
    let segments = [
        segment(elf::PT_PHDR, elf::PF_R, HEADER_SIZE.into(), 6 * usize::from(SEGMENT_HEADER_SIZE)),
        segment(elf::PT_INTERP, elf::PF_R, strings_address + interpreter_offset, interpreter.len() + 1),
        segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, 0, (SLOTS - PAGE) as usize),
        segment(elf::PT_LOAD, read_write, SLOTS, image.len() - (SLOTS - PAGE) as usize),
        segment(elf::PT_DYNAMIC, read_write, dynamic_address, size_of_val(&dynamic[..])),
        segment(elf::PT_GNU_STACK, read_write, 0, 0),
    ];
    let headers = [bytes_of(&file_header(segments.len() as u16)), bytes_of_slice(&segments)].concat();
    image[..headers.len()].copy_from_slice(&headers);
    OpenFile::in_memory("relink-shell", &image)
}

const HEADER_SIZE: u16 = size_of::<FileHeader64<NativeEndian>>() as u16;
const SEGMENT_HEADER_SIZE: u16 = size_of::<ProgramHeader64<NativeEndian>>() as u16;

fn word(value: u64) -> U64<NativeEndian> {
    U64::new(ENDIAN, value)
}

fn segment(kind: u32, flags: u32, address: u64, size: usize) -> ProgramHeader64<NativeEndian> {
    ProgramHeader64 {
        p_type: U32::new(ENDIAN, kind),
        p_flags: U32::new(ENDIAN, flags),
        p_offset: word(address.checked_sub(PAGE).unwrap_or(address)),
        p_vaddr: word(address),
        p_paddr: word(address),
        p_filesz: word(size as u64),
        p_memsz: word(size as u64),
        p_align: word(if kind == elf::PT_LOAD { PAGE } else { 1 }),
    }
}

fn file_header(segment_count: u16) -> FileHeader64<NativeEndian> {
    let half = |value| U16::new(ENDIAN, value);
    FileHeader64 {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: half(elf::ET_DYN),
        e_machine: half(cpu::MACHINE),
        e_version: U32::new(ENDIAN, elf::EV_CURRENT.into()),
        e_entry: word(START_CODE),
        e_phoff: word(HEADER_SIZE.into()),
        e_shoff: word(0),
        e_flags: U32::new(ENDIAN, 0),
        e_ehsize: half(HEADER_SIZE),
        e_phentsize: half(SEGMENT_HEADER_SIZE),
        e_phnum: half(segment_count),
        e_shentsize: half(0),
        e_shnum: half(0),
        e_shstrndx: half(0),
    }
}
