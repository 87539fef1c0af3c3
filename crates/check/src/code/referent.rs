//! What a relocation refers to, in terms that mean the same in every object.

use crate::names::starts_with_any;
use memchr::memmem;
use object::elf;
use relink_diagnostic::demangle;
use relink_elf::inspect::{ElfFile, Pointee, Symbol};
use std::fmt;
use std::hash::{Hash, Hasher};
use xxhash_rust::xxh3::Xxh3Default;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Referent {
    /// Demangled, so that the variants of one constructor are equal.
    Name(String),
    /// A `static` constant, which each object has its own copy of.
    Constant(String, Vec<u8>),
    Text(String),
    /// A literal in memory, such as a floating-point number.
    Bytes(Vec<u8>),
    /// Something that may soundly differ between objects, or whose extent is unknown.
    Opaque,
}

impl Referent {
    /// `load_size` is how many bytes the instruction reads there, or zero if it takes the address.
    pub fn of(file: &ElfFile, target: Pointee, load_size: usize) -> Self {
        match target {
            Pointee::Symbol { index, .. } => Self::of_symbol(file, &file.symbols[index]),
            Pointee::Anonymous { section, offset } => {
                let section = &file.sections[section];
                let data = section.data.get(offset as usize..).unwrap_or_default();
                if section.has(elf::SHF_EXECINSTR | elf::SHF_WRITE)
                    || !section.relocations_in(offset, 1).is_empty()
                {
                    Self::Opaque
                } else if load_size > 0 {
                    data.get(..load_size).map_or(Self::Opaque, |bytes| Self::Bytes(bytes.into()))
                } else {
                    Self::of_text(data)
                }
            }
        }
    }

    fn of_symbol(file: &ElfFile, symbol: &Symbol) -> Self {
        if !symbol.is_local() {
            return Self::Name(demangle(symbol.name));
        }
        // Compilers number local names, unnamed types and lambdas within each object.
        let is_numbered = ["$_", "._anon", "__PRETTY_FUNCTION__", "__func__", "__FUNCTION__"];
        if is_numbered.iter().any(|mark| memmem::find(symbol.name, mark.as_bytes()).is_some()) {
            return Self::Opaque;
        }
        let name = demangle(symbol.name.split(|byte| b".$".contains(byte)).next().unwrap_or_default());
        let is_constant = symbol.is_variable()
            && file.section_of(symbol).is_some_and(|section| !section.has(elf::SHF_WRITE))
            && file.relocations_of(symbol).is_empty();
        if is_constant { Self::Constant(name, file.bytes_of(symbol).into()) } else { Self::Name(name) }
    }

    fn of_text(data: &[u8]) -> Self {
        let text = memchr::memchr(0, data).and_then(|end| str::from_utf8(&data[..end]).ok());
        let is_printable = |text: &&str| text.chars().all(|c| !c.is_control() || "\n\r\t\x1b".contains(c));
        // gcc spells a template's `__PRETTY_FUNCTION__` with whichever typedefs it met first.
        match text.filter(is_printable).filter(|text| !text.contains("[with ")) {
            Some(text) => Self::Text(text.split_inclusive([' ', '(', '"']).map(without_folder).collect()),
            None => Self::Opaque,
        }
    }
}

/// `__FILE__` is a header's path as it was included, which varies from folder to folder.
fn without_folder(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_source = starts_with_any(extension.as_bytes(), &["h", "H", "c", "in", "ip", "tc", "tp", "def"]);
    if is_source && !word.contains("://") { name } else { word }
}

impl fmt::Display for Referent {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => write!(out, "`{name}`"),
            Self::Constant(name, bytes) => {
                write!(out, "its own `{name}`, which is {}", describe_bytes(bytes))
            }
            Self::Text(text) => write!(out, "the string {text:?}"),
            Self::Bytes(bytes) => write!(out, "the constant {}", describe_bytes(bytes)),
            Self::Opaque => write!(out, "private data"),
        }
    }
}

/// Small values as numbers, and the start of larger ones in hexadecimal.
pub fn describe_bytes(bytes: &[u8]) -> String {
    if bytes.len() > 8 {
        let shown: Vec<_> = bytes.iter().take(24).map(|byte| format!("{byte:02x}")).collect();
        return format!("{{{}{}}}", shown.join(" "), if bytes.len() > 24 { " …" } else { "" });
    }
    let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    // An integer this large is far more likely to be a floating-point number's bits.
    let float = match bytes.len() {
        4 => f64::from(f32::from_bits(value as u32)),
        _ => f64::from_bits(value),
    };
    if (1e-12..1e12).contains(&float.abs()) {
        format!("{value:#x} (as a float, {float})")
    } else {
        value.to_string()
    }
}

/// Equal for two copies with the same bytes and referents. Unequal proves nothing.
pub fn fingerprint(file: &ElfFile, symbol: &Symbol) -> u64 {
    let mut hasher = Xxh3Default::new();
    (symbol.size, file.bytes_of(symbol)).hash(&mut hasher);
    let Some(site) = file.section_of(symbol) else { return 0 };
    for relocation in file.relocations_of(symbol) {
        (relocation.offset - symbol.value).hash(&mut hasher);
        match file.pointee(site, relocation) {
            Some(Pointee::Symbol { index, offset }) => {
                let target = &file.symbols[index];
                (target.name, offset).hash(&mut hasher);
                if target.is_local() && target.is_variable() {
                    let bytes = file.bytes_of(target);
                    bytes[..bytes.len().min(4096)].hash(&mut hasher);
                }
            }
            // A string, or a constant of up to 16 bytes.
            Some(Pointee::Anonymous { section, offset }) => {
                let section = &file.sections[section];
                let data = section.data.get(offset as usize..).unwrap_or_default();
                let least = if section.has(elf::SHF_STRINGS) { 0 } else { data.len().min(16) };
                data[..memchr::memchr(0, data).unwrap_or(data.len()).max(least)].hash(&mut hasher);
            }
            None => {}
        }
    }
    hasher.finish()
}
