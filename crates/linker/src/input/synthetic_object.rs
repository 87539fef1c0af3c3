//! ELF objects made in memory for inputs that are not objects, so that the usual rules apply to them.

use super::InputFile;
use object::read::elf::Sym as _;
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_elf::reader::{self, File, checked_name};
use relink_elf::widen::widen_forever;
use relink_elf::{self as elf, LE, StringTable};
use std::os::unix::ffi::OsStrExt;

const DATA_SECTION: u16 = 3;

/// `-b binary`: the bytes as `.data`, between symbols that are named after the path.
pub fn of_raw(arch: Arch, input: &InputFile) -> Result<&'static [u8]> {
    let data = input.bytes()?;
    let path = input.path.as_os_str().as_bytes().iter();
    let stem: Vec<u8> = path.map(|&byte| if byte.is_ascii_alphanumeric() { byte } else { b'_' }).collect();
    let mut strings = StringTable::default();
    let size = data.len() as u64;
    let marks = [("_start", DATA_SECTION, 0), ("_end", DATA_SECTION, size), ("_size", elf::SHN_ABS, size)];
    let mut symbols = vec![elf::Symbol::default()];
    for (ending, section, value) in marks {
        let name = strings.add(&[b"_binary_", &stem[..], ending.as_bytes()].concat());
        symbols.push(elf::symbol(
            name,
            elf::symbol_info(elf::STB_GLOBAL, elf::STT_NOTYPE),
            0,
            section,
            value,
            0,
        ));
    }
    Ok(object(arch, &symbols, strings, Some(data)))
}

/// `--just-symbols`: the file's global definitions, as absolute symbols.
pub fn of_symbols(arch: Arch, input: &InputFile) -> Result<&'static [u8]> {
    let bytes = input.bytes()?;
    if crate::input::cpu_of(bytes) != Some(Ok(arch)) {
        return Err(Error::in_file(&input.path, format!("not an ELF file for {}", arch.name())));
    }
    let read = || {
        let file = File::parse(widen_forever(bytes)?)?;
        let mut table = file.symbols_of_type(elf::SHT_SYMTAB)?;
        if table.symbols.is_empty() {
            table = file.symbols_of_type(elf::SHT_DYNSYM)?;
        }
        let mut strings = StringTable::default();
        let mut symbols = vec![elf::Symbol::default()];
        let has_address = |symbol: &&elf::Symbol| {
            !symbol.is_undefined(LE) && !symbol.is_common(LE) && symbol.st_type() != elf::STT_TLS
        };
        for symbol in table.symbols.iter().filter(|symbol| !symbol.is_local()).filter(has_address) {
            let mut symbol = *symbol;
            symbol.st_name.set(LE, strings.add(checked_name(table.names, symbol.st_name)?));
            symbol.st_shndx.set(LE, elf::SHN_ABS);
            symbols.push(symbol);
        }
        Ok(object(arch, &symbols, strings, None))
    };
    read().map_err(|cause: reader::Error| Error::in_file(&input.path, cause))
}

/// Makes a relocatable object with these symbols, and with a `.data` section if there is `data`. The first
/// symbol must be the null one, and all others global.
pub fn object(
    arch: Arch,
    symbols: &[elf::Symbol],
    mut strings: StringTable,
    data: Option<&[u8]>,
) -> &'static [u8] {
    let data_name = strings.add(b".data");
    let tables = [(elf::SHT_SYMTAB, object::bytes_of_slice(symbols)), (elf::SHT_STRTAB, &strings.0[..])];
    let contents: Vec<_> = tables.into_iter().chain(data.map(|data| (elf::SHT_PROGBITS, data))).collect();
    let mut sections = vec![elf::null_section_header(); 1 + contents.len()];
    let mut end = size_of::<elf::FileHeader>() + size_of_val(&sections[..]);
    for (section, (kind, bytes)) in sections[1..].iter_mut().zip(&contents) {
        section.sh_type.set(LE, *kind);
        section.sh_offset.set(LE, end as u64);
        section.sh_size.set(LE, bytes.len() as u64);
        end += bytes.len();
    }
    sections[1].sh_link.set(LE, 2);
    sections[1].sh_info.set(LE, 1);
    if let Some(section) = sections.get_mut(usize::from(DATA_SECTION)) {
        section.sh_name.set(LE, data_name);
        section.sh_flags.set(LE, (elf::SHF_ALLOC | elf::SHF_WRITE).into());
    }

    let mut header: elf::FileHeader = elf::records(&[0; size_of::<elf::FileHeader>()])[0];
    header.e_ident.magic = elf::ELFMAG;
    header.e_ident.class = elf::ELFCLASS64;
    header.e_ident.data = elf::ELFDATA2LSB;
    header.e_ident.version = elf::EV_CURRENT;
    header.e_type.set(LE, elf::ET_REL);
    header.e_machine.set(LE, arch.machine());
    header.e_ehsize.set(LE, arch.encoding().size_of::<elf::FileHeader>() as u16);
    header.e_shoff.set(LE, size_of::<elf::FileHeader>() as u64);
    header.e_shentsize.set(LE, size_of::<elf::SectionHeader>() as u16);
    header.e_shnum.set(LE, sections.len() as u16);
    header.e_shstrndx.set(LE, 2);
    let mut parts = vec![elf::bytes_of(&header), object::bytes_of_slice(&sections)];
    parts.extend(contents.iter().map(|&(_, bytes)| bytes));
    parts.concat().leak()
}
