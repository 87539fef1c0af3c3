//! ELF objects made in memory for inputs that are not objects, so that the usual rules apply to them.

use super::InputFile;
use object::read::elf::Sym as _;
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_elf::encoding::Encoding;
use relink_elf::reader::{self, File, checked_name};
use relink_elf::widen::widen_forever;
use relink_elf::{self as elf, LE, StringTable};
use std::borrow::Cow;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `-b binary`: the bytes as `.data`, between symbols that are named after the path.
pub fn of_raw(arch: Arch, input: &InputFile) -> Result<&'static [u8]> {
    let bytes = input.bytes()?;
    let path = input.path.as_os_str().as_bytes().iter();
    let stem: Vec<u8> = path.map(|&byte| if byte.is_ascii_alphanumeric() { byte } else { b'_' }).collect();
    let mut object = SyntheticObject::new(arch);
    let (data, size) = (SyntheticObject::SECTION, bytes.len() as u64);
    for (ending, section, value) in [("_start", data, 0), ("_end", data, size), ("_size", elf::SHN_ABS, size)]
    {
        let name = [b"_binary_", &stem[..], ending.as_bytes()].concat();
        object.add_symbol(&name, elf::STB_GLOBAL, elf::STT_NOTYPE, section, value, 0);
    }
    let flags = elf::SHF_ALLOC | elf::SHF_WRITE;
    object.contents = Some(Contents { name: ".data", flags, alignment: 1, bytes, relocations: Vec::new() });
    Ok(object.encode(Encoding::WIDE).leak())
}

/// `--just-symbols`: the file's global definitions, as absolute symbols.
pub fn of_symbols(arch: Arch, input: &InputFile) -> Result<&'static [u8]> {
    let mut object = SyntheticObject::new(arch);
    for (name, mut symbol) in absolute_symbols(arch, &input.path, input.bytes()?)? {
        symbol.st_name.set(LE, object.strings.add(name));
        object.symbols.push(symbol);
    }
    Ok(object.encode(Encoding::WIDE).leak())
}

/// The global definitions of the file at `path`, each with its name, and made absolute.
pub fn absolute_symbols(
    arch: Arch,
    path: &Path,
    bytes: &'static [u8],
) -> Result<Vec<(&'static [u8], elf::Symbol)>> {
    if crate::input::cpu_of(bytes) != Some(Ok(arch)) {
        return Err(Error::in_file(path, format!("not an ELF file for {}", arch.name())));
    }
    let read = || {
        let file = File::parse(widen_forever(bytes)?)?;
        let mut table = file.symbols_of_type(elf::SHT_SYMTAB)?;
        if table.symbols.is_empty() {
            table = file.symbols_of_type(elf::SHT_DYNSYM)?;
        }
        let has_address = |symbol: &&elf::Symbol| {
            !symbol.is_undefined(LE) && !symbol.is_common(LE) && symbol.st_type() != elf::STT_TLS
        };
        let globals = table.symbols.iter().filter(|symbol| !symbol.is_local()).filter(has_address);
        let absolute = globals.copied().map(|mut symbol| {
            symbol.st_shndx.set(LE, elf::SHN_ABS);
            Ok((checked_name(table.names, symbol.st_name)?, symbol))
        });
        absolute.collect::<reader::Result<_>>()
    };
    read().map_err(|cause| Error::in_file(path, cause))
}

/// A relocatable object with symbols, and at most one section of contents.
pub struct SyntheticObject<'a> {
    arch: Arch,
    /// `e_flags`.
    pub flags: u32,
    /// The null symbol comes first, and then any other local ones.
    pub symbols: Vec<elf::Symbol>,
    /// The names of both symbols and sections.
    pub strings: StringTable,
    pub contents: Option<Contents<'a>>,
}

pub struct Contents<'a> {
    pub name: &'a str,
    pub flags: u32,
    pub alignment: u64,
    pub bytes: &'a [u8],
    pub relocations: Vec<elf::Relocation>,
}

impl SyntheticObject<'_> {
    const SYMBOLS: u32 = 1;
    const STRINGS: u32 = 2;
    /// The index of the section of contents.
    pub const SECTION: u16 = 3;

    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            flags: 0,
            symbols: vec![elf::Symbol::default()],
            strings: StringTable::default(),
            contents: None,
        }
    }

    /// Returns its index.
    pub fn add_symbol(
        &mut self,
        name: &[u8],
        binding: u8,
        kind: u8,
        section: u16,
        value: u64,
        size: u64,
    ) -> u32 {
        let (name, info) = (self.strings.add(name), elf::symbol_info(binding, kind));
        self.symbols.push(elf::symbol(name, info, 0, section, value, size));
        self.symbols.len() as u32 - 1
    }

    /// An input of the link takes [`Encoding::WIDE`], and then looks as a file for its CPU does once widened.
    pub fn encode(mut self, encoding: Encoding) -> Vec<u8> {
        let mut header = |name: &str, kind: u32, link: u32, info: u32, entry_size: u64| {
            let mut header = elf::null_section_header();
            header.sh_name.set(LE, self.strings.add(name.as_bytes()));
            header.sh_type.set(LE, kind);
            header.sh_link.set(LE, link);
            header.sh_info.set(LE, info);
            header.sh_entsize.set(LE, entry_size);
            header
        };
        let locals = self.symbols.iter().take_while(|symbol| symbol.is_local()).count() as u32;
        let symbols = header(".symtab", elf::SHT_SYMTAB, Self::STRINGS, locals, encoding.symbol_size());
        let strings = header(".strtab", elf::SHT_STRTAB, 0, 0, 0);
        let mut own: Vec<(_, Cow<[u8]>)> = Vec::new();
        if let Some(Contents { name, flags, alignment, bytes, relocations }) = &self.contents {
            let mut section = header(name, elf::SHT_PROGBITS, 0, 0, 0);
            section.sh_flags.set(LE, (*flags).into());
            section.sh_addralign.set(LE, *alignment);
            own.push((section, (*bytes).into()));
            if !relocations.is_empty() {
                let (kind, size) = (encoding.relocation_section().0, encoding.relocation_size());
                own.push((
                    header("", kind, Self::SYMBOLS, Self::SECTION.into(), size),
                    encoding.encode(relocations),
                ));
            }
        }
        let tables = [(symbols, encoding.encode(&self.symbols)), (strings, self.strings.0[..].into())];
        let (mut headers, contents): (Vec<_>, Vec<_>) = tables.into_iter().chain(own).unzip();
        let count = 1 + headers.len() as u64;
        let mut end =
            encoding.size_of::<elf::FileHeader>() + count * encoding.size_of::<elf::SectionHeader>();
        for (header, bytes) in headers.iter_mut().zip(&contents) {
            header.sh_offset.set(LE, end);
            header.sh_size.set(LE, bytes.len() as u64);
            end += bytes.len() as u64;
        }

        let mut front: elf::FileHeader = elf::records(&[0; size_of::<elf::FileHeader>()])[0];
        front.e_ident.magic = elf::ELFMAG;
        front.e_ident.class = encoding.class as u8;
        front.e_ident.data = elf::ELFDATA2LSB;
        front.e_ident.version = elf::EV_CURRENT;
        front.e_type.set(LE, elf::ET_REL);
        front.e_machine.set(LE, self.arch.machine());
        front.e_version.set(LE, elf::EV_CURRENT.into());
        front.e_flags.set(LE, self.flags);
        front.e_ehsize.set(LE, self.arch.encoding().size_of::<elf::FileHeader>() as u16);
        front.e_shoff.set(LE, encoding.size_of::<elf::FileHeader>());
        front.e_shentsize.set(LE, encoding.size_of::<elf::SectionHeader>() as u16);
        front.e_shnum.set(LE, count as u16);
        front.e_shstrndx.set(LE, Self::STRINGS as u16);
        let mut out = Vec::with_capacity(end as usize);
        encoding.push(&front, &mut out);
        [elf::null_section_header()]
            .iter()
            .chain(&headers)
            .for_each(|header| encoding.push(header, &mut out));
        contents.iter().for_each(|bytes| out.extend_from_slice(bytes));
        out
    }
}
