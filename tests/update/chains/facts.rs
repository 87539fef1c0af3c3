//! What two links of one generated program must agree on, put in words that hold no address.

use super::program::PREFIX;
use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget, SymbolKind, SymbolSection, elf,
};
use std::collections::HashMap;

type Symbol<'a, 'file> = ElfSymbol64<'a, 'file, LittleEndian>;

fn is_generated(symbol: &Symbol) -> bool {
    symbol.name().unwrap().contains(PREFIX)
}

/// A place that holds a reference.
pub struct Site {
    /// The symbol that it lies in.
    owner: String,
    offset: u64,
    width: usize,
    is_relative: bool,
    /// What to take from the value to reach the target.
    addend: i64,
}

pub struct Linked<'a> {
    file: ElfFile64<'a, LittleEndian>,
    /// The address and size of each generated function and variable, but for thread-locals.
    /// Local symbols of different objects may share a name, such as the cold parts of weak functions.
    places: Vec<(&'a str, (u64, u64))>,
    /// By address: the symbol, if any, and the addend.
    dynamic_relocations: HashMap<u64, (Option<&'a str>, i64)>,
}

impl<'a> Linked<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let file = ElfFile64::parse(bytes).unwrap();
        let places = file
            .symbols()
            .filter(|symbol| {
                is_generated(symbol) && !symbol.is_undefined() && symbol.kind() != SymbolKind::Tls
            })
            .map(|symbol| (symbol.name().unwrap(), (symbol.address(), symbol.size())))
            .collect();
        let name = |target| match target {
            RelocationTarget::Symbol(index) => {
                file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()
            }
            _ => None,
        };
        let relocations = file.dynamic_relocations().into_iter().flatten();
        let dynamic_relocations =
            relocations.map(|(address, it)| (address, (name(it.target()), it.addend()))).collect();
        Self { file, places, dynamic_relocations }
    }

    /// Whether a section of this name holds a generated symbol.
    pub fn has_symbol_in(&self, section: &str) -> bool {
        let index = self.file.section_by_name(section).map(|section| section.index());
        index.is_some()
            && self.file.symbols().any(|symbol| is_generated(&symbol) && symbol.section_index() == index)
    }

    /// The generated symbols that the file defines, and those that it exports.
    pub fn symbols(&self) -> Vec<String> {
        let describe = |table, symbol: Symbol| {
            let binding = if symbol.is_local() {
                "local"
            } else if symbol.is_weak() {
                "weak"
            } else {
                "global"
            };
            let (name, kind, size) = (symbol.name().unwrap(), symbol.kind(), symbol.size());
            let is_number = symbol.section() == SymbolSection::Absolute;
            let value = if is_number { format!(", is {}", symbol.address()) } else { String::new() };
            (is_generated(&symbol) && !symbol.is_undefined())
                .then(|| format!("{table} {name}: {binding} {kind:?} of {size}{value}"))
        };
        let defined = self.file.symbols().filter_map(|symbol| describe("defines", symbol));
        let exported = self.file.dynamic_symbols().filter_map(|symbol| describe("exports", symbol));
        let mut lines: Vec<_> = defined.chain(exported).collect();
        lines.sort();
        lines
    }

    /// The references that generated symbols make, in a file that was linked with `--emit-relocs`.
    pub fn sites(&self) -> Vec<Site> {
        let is_x86 = self.file.architecture() == Architecture::X86_64;
        let is_loaded = |section: &object::read::elf::ElfSection64<LittleEndian>| section.address() != 0;
        let relocations = self.file.sections().filter(is_loaded).flat_map(|section| section.relocations());
        let site = |(address, relocation): (u64, object::Relocation)| {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
            let (width, is_relative) = match (is_x86, r_type) {
                (true, elf::R_X86_64_64) | (false, elf::R_AARCH64_ABS64) => (8, false),
                (true, elf::R_X86_64_32 | elf::R_X86_64_32S) => (4, false),
                (true, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) => (4, true),
                (true, elf::R_X86_64_GOTPCREL | elf::R_X86_64_REX_GOTPCRELX) => (4, true),
                _ => return None,
            };
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let target = self.file.symbol_by_index(index).unwrap();
            let addend = match target.kind() {
                // Generated code takes only the addresses of local things, so the field ends its instruction.
                SymbolKind::Section => -4 * i64::from(is_relative),
                // Linkers may leave an absent symbol to the loader, or not. Running the program covers it.
                _ if target.is_undefined() && target.is_weak() => return None,
                _ if is_generated(&target) || target.is_local() => relocation.addend(),
                _ => return None,
            };
            let (owner, offset) =
                self.symbol_at(address).filter(|(owner, _)| self.only_address(owner).is_some())?;
            Some(Site { owner: owner.into(), offset, width, is_relative, addend })
        };
        relocations.filter_map(site).collect()
    }

    /// Where each of `sites` leads in this file.
    pub fn references(&self, sites: &[Site]) -> Vec<String> {
        let follow = |site: &Site| {
            let address = self.only_address(&site.owner).unwrap() + site.offset;
            let target = if site.width == 8 {
                self.pointer(address, site.addend)
            } else {
                let base = if site.is_relative { address } else { 0 };
                self.target(base.wrapping_add_signed(self.field(address) - site.addend))
            };
            format!("{}+{} refers to {target}", site.owner, site.offset)
        };
        sites.iter().map(follow).collect()
    }

    /// `None` unless exactly one symbol has this name.
    fn only_address(&self, name: &str) -> Option<u64> {
        let mut namesakes = self.places.iter().filter(|(other, _)| *other == name);
        namesakes.next().filter(|_| namesakes.next().is_none()).map(|(_, (address, _))| *address)
    }

    /// Of several names for one place, the first in the alphabet.
    fn symbol_at(&self, address: u64) -> Option<(&'a str, u64)> {
        let holders =
            self.places.iter().filter(|(_, (start, size))| (*start..start + size).contains(&address));
        holders.map(|(name, (start, _))| (*name, address - start)).min()
    }

    /// The name of the section that holds `address`, and its bytes from there on.
    fn contents(&self, address: u64) -> (&'a str, &'a [u8]) {
        let contents = self.file.sections().filter(|section| section.address() != 0).find_map(|section| {
            let bytes = section.data().unwrap().get(address.checked_sub(section.address())? as usize..)?;
            (!bytes.is_empty()).then(|| (section.name().unwrap(), bytes))
        });
        contents.unwrap_or(("nothing", &[]))
    }

    fn field(&self, address: u64) -> i64 {
        i32::from_le_bytes(*self.contents(address).1.first_chunk().unwrap()).into()
    }

    /// What the pointer at `address` will lead to, once the program is loaded.
    fn pointer(&self, address: u64, addend: i64) -> String {
        let value = match self.dynamic_relocations.get(&address) {
            Some((Some(name), _)) => {
                let alias = self.only_address(name).and_then(|address| self.symbol_at(address));
                return format!("{}+0", alias.map_or(*name, |alias| alias.0));
            }
            Some(&(None, value)) => value,
            None => i64::from_le_bytes(*self.contents(address).1.first_chunk().unwrap()),
        };
        self.target((value - addend) as u64)
    }

    /// Looks through the PLT and the GOT, which linkers use or bypass as they see fit.
    fn target(&self, address: u64) -> String {
        if let Some((name, offset)) = self.symbol_at(address) {
            return format!("{name}+{offset}");
        }
        let (section, bytes) = self.contents(address);
        if section.starts_with(".got") {
            self.pointer(address, 0)
        } else if let Some(jump) =
            bytes.windows(2).take(16).position(|it| it == [0xff, 0x25] && section.starts_with(".plt"))
        {
            let field = address + jump as u64 + 2;
            self.pointer((field + 4).wrapping_add_signed(self.field(field)), 0)
        } else if bytes.starts_with(PREFIX.as_bytes()) {
            format!("{:?}", std::ffi::CStr::from_bytes_until_nul(bytes).unwrap())
        } else {
            "something without a name".into()
        }
    }
}
