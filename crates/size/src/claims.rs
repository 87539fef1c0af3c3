//! The bytes that something accounts for: a symbol, or a record that is there for one.

use crate::image::{Image, Section, Symbol};
use crate::map::Map;
use crate::names::Name;
use crate::unwind::Unwinding;
use object::elf;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::ops::Range;

/// What some bytes are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Function,
    Variable,
    UnnamedCode,
    UnnamedData,
    Strings,
    Padding,
    Reserved,
    Unwinding,
    Relocations,
    Symbols,
    DynamicLinking,
    DebugInfo,
    Notes,
    Headers,
}

impl Kind {
    /// What stands for the name of bytes that have none.
    pub fn label(self) -> &'static str {
        match self {
            Self::Function | Self::UnnamedCode => "[unnamed code]",
            Self::Variable | Self::UnnamedData => "[unnamed data]",
            Self::Strings => "[strings]",
            Self::Padding => "[padding]",
            Self::Reserved => "[reserved]",
            Self::Unwinding => "[unwind tables]",
            Self::Relocations => "[relocations]",
            Self::Symbols => "[symbol table]",
            Self::DynamicLinking => "[dynamic linking]",
            Self::DebugInfo => "[debug info]",
            Self::Notes => "[notes]",
            Self::Headers => "[ELF headers]",
        }
    }

    /// The kind of a section that holds neither the program's code nor its data.
    pub fn of_table(section: &Section) -> Option<Self> {
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| section.name.starts_with(prefix));
        let is_loaded = section.has(elf::SHF_ALLOC);
        Some(match section.kind {
            elf::SHT_REL | elf::SHT_RELA | elf::SHT_RELR => Self::Relocations,
            elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX => Self::Symbols,
            elf::SHT_STRTAB if section.name == ".shstrtab" => Self::Headers,
            _ if !is_loaded && is(&[".debug", ".zdebug", ".gdb_index", ".stab", ".gnu_debug"]) => {
                Self::DebugInfo
            }
            elf::SHT_STRTAB if !is_loaded => Self::Symbols,
            elf::SHT_DYNSYM | elf::SHT_STRTAB | elf::SHT_DYNAMIC | elf::SHT_HASH | elf::SHT_GNU_HASH => {
                Self::DynamicLinking
            }
            _ if is(&[".gnu.version", ".interp", ".plt", ".iplt", ".got", ".igot"]) => Self::DynamicLinking,
            _ if is(&[".eh_frame", ".gcc_except_table", ".ARM.exidx", ".ARM.extab", ".sframe"]) => {
                Self::Unwinding
            }
            _ if section.name == ".relro_padding" => Self::Padding,
            elf::SHT_NOTE => Self::Notes,
            _ if !is_loaded => Self::Notes,
            _ => return None,
        })
    }

    pub fn is_named(self) -> bool {
        matches!(self, Self::Function | Self::Variable)
    }

    /// Whether it is the program's own, and has no symbol.
    pub fn is_unnamed(self) -> bool {
        matches!(self, Self::UnnamedCode | Self::UnnamedData | Self::Strings)
    }
}

#[derive(Clone)]
pub struct Claim {
    pub positions: Range<u64>,
    pub kind: Kind,
    /// An index into [`Claims::names`].
    pub name: Option<u32>,
    pub is_thumb: bool,
    /// For a record: the position of what it describes.
    pub serves: Option<u64>,
}

impl Claim {
    pub fn new(positions: Range<u64>, kind: Kind) -> Self {
        Self { positions, kind, name: None, is_thumb: false, serves: None }
    }

    pub fn record(positions: Range<u64>, kind: Kind, serves: Option<u64>) -> Self {
        Self { serves, ..Self::new(positions, kind) }
    }
}

pub struct Claims<'a> {
    /// Functions and variables. Sorted, and without overlaps.
    pub symbols: Vec<Claim>,
    pub records: Vec<Claim>,
    pub names: Vec<Name<'a>>,
}

/// Sorts claims, and cuts off what an earlier one has taken. Of those that start together, the first wins.
pub fn settle(claims: &mut Vec<Claim>) {
    claims.par_sort_by_key(|claim| claim.positions.start);
    let mut end = 0;
    claims.retain_mut(|claim| {
        claim.positions.start = claim.positions.start.max(end);
        end = end.max(claim.positions.end);
        !claim.positions.is_empty()
    });
}

impl<'a> Claims<'a> {
    pub fn new(image: &Image<'a>, map: Option<&Map<'a>>, unwinding: &Unwinding) -> Self {
        let mut claims = Self { symbols: Vec::new(), records: unwinding.records.clone(), names: Vec::new() };
        claims.add_symbols(image, map);
        if let Some(map) = map.filter(|_| image.symbols.is_empty()) {
            claims.add_from_map(image, map);
        }
        // In a stripped file, unwind records still tell where each function is.
        let functions = unwinding
            .functions
            .iter()
            .filter(|range| Kind::of_table(image.section_at(range.start)).is_none());
        claims.symbols.extend(functions.map(|range| Claim::new(range.clone(), Kind::Function)));
        settle(&mut claims.symbols);
        for section in &image.sections {
            claims.add_records(image, section);
        }
        claims
    }

    fn add_symbols(&mut self, image: &Image<'a>, map: Option<&Map>) {
        let all = if image.symbols.is_empty() { &image.dynamic_symbols } else { &image.symbols };
        let mut chosen: Vec<_> = all.iter().filter(|symbol| takes_bytes(image, symbol)).collect();
        // Of several names for the same bytes, prefer the one that a programmer would write.
        chosen.par_sort_unstable_by(|a, b| {
            let rank = |symbol: &Symbol| {
                let underscores = symbol.name.iter().take_while(|&&byte| byte == b'_').count();
                let is_local = symbol.binding == elf::STB_LOCAL;
                // A weak name may be one of many for a default handler.
                let is_weak = symbol.binding == elf::STB_WEAK;
                (
                    Reverse(symbol.size),
                    symbol.kind == elf::STT_NOTYPE,
                    underscores,
                    is_weak,
                    is_local,
                    symbol.name.len(),
                )
            };
            a.position.cmp(&b.position).then_with(|| (rank(a), a.name).cmp(&(rank(b), b.name)))
        });
        let mut end = 0;
        chosen.retain(|symbol| {
            let start = symbol.position.unwrap_or(0);
            let own_end = start.saturating_add(symbol.size.max(1));
            own_end > end && (symbol.size > 0 || start >= end) && {
                end = own_end;
                true
            }
        });
        self.names = chosen.par_iter().map(|symbol| Name::of_symbol(symbol.name)).collect();
        for (index, symbol) in chosen.iter().enumerate() {
            let Some(start) = symbol.position else { continue };
            let section = image.section_at(start);
            // Assembly often gives no size. Then the symbol reaches to the next, or ends with its input section.
            let end = if symbol.size > 0 {
                start.saturating_add(symbol.size)
            } else {
                let listed = map.and_then(|map| map.input_section_at(start)).map(|input| input.positions.end);
                let next = chosen.get(index + 1).and_then(|next| next.position);
                listed.into_iter().chain(next).min().unwrap_or(u64::MAX)
            };
            let is_code =
                symbol.is_function() || symbol.kind == elf::STT_NOTYPE && section.has(elf::SHF_EXECINSTR);
            self.symbols.push(Claim {
                name: Some(index as u32),
                is_thumb: symbol.is_thumb,
                ..Claim::new(
                    start..end.min(section.end()),
                    if is_code { Kind::Function } else { Kind::Variable },
                )
            });
        }
    }

    /// For a stripped file: the map's symbols, and the names in those of sections such as `.text.NAME`.
    fn add_from_map(&mut self, image: &Image, map: &Map<'a>) {
        for input in map.input_sections.iter().filter(|input| input.file.is_some() && !input.is_merged()) {
            let (section, positions) = (image.section_at(input.positions.start), &input.positions);
            if Kind::of_table(section).is_some() {
                continue;
            }
            let rest = &map.symbols[map.symbols.partition_point(|symbol| symbol.0 < positions.start)..];
            let mut symbols = rest[..rest.partition_point(|symbol| symbol.0 < positions.end)].to_vec();
            let own_name = [
                ".text.startup.",
                ".text.unlikely.",
                ".text.",
                ".rodata.",
                ".data.",
                ".bss.",
                ".sdata.",
                ".sbss.",
            ]
            .iter()
            .find_map(|prefix| input.name.strip_prefix(prefix))
            .filter(|name| !name.contains('.') && symbols.is_empty());
            symbols.extend(own_name.map(|name| (positions.start, name)));
            symbols.dedup_by_key(|symbol| symbol.0);
            let is_code = section.has(elf::SHF_EXECINSTR) && !input.name.contains("data");
            for (index, &(start, name)) in symbols.iter().enumerate() {
                let end = symbols.get(index + 1).map_or(positions.end, |next| next.0);
                let claim = Claim::new(start..end, if is_code { Kind::Function } else { Kind::Variable });
                self.symbols.push(Claim { name: Some(self.names.len() as u32), ..claim });
                self.names.push(Name::of_symbol(name.as_bytes()));
            }
        }
    }

    /// The entries of symbol tables and relocation tables.
    fn add_records(&mut self, image: &Image, section: &Section<'a>) {
        let symbols = match section.kind {
            elf::SHT_SYMTAB => &image.symbols[..],
            elf::SHT_DYNSYM => &image.dynamic_symbols,
            _ => &[],
        };
        let Some(kind) = Kind::of_table(section) else { return };
        let entry_size = if image.word_size == 4 { 16 } else { 24 };
        for (symbol, index) in symbols.iter().zip(0..).filter(|(symbol, _)| symbol.position.is_some()) {
            self.records.push(Claim::record(
                section.span(index * entry_size, entry_size),
                kind,
                symbol.position,
            ));
            if let Some(names) = image.sections.get(section.link).filter(|_| !symbol.name.is_empty()) {
                let name = names.span(symbol.name_offset.into(), symbol.name.len() as u64 + 1);
                self.records.push(Claim::record(name, kind, symbol.position));
            }
        }
        let relocated = image.sections.get(section.info).filter(|_| !section.has(elf::SHF_ALLOC));
        for relocation in image.relocations(section) {
            let serves = match relocated {
                Some(relocated) if image.kind == elf::ET_REL => {
                    relocated.position_of(relocated.address.wrapping_add(relocation.address))
                }
                Some(relocated) => relocated.position_of(relocation.address),
                None => image.position_of(relocation.address),
            };
            self.records.push(Claim::record(relocation.record, kind, serves));
        }
    }
}

/// Whether a symbol is the name of the bytes at its address.
fn takes_bytes(image: &Image, symbol: &Symbol) -> bool {
    let Some(position) = symbol.position else { return false };
    if symbol.name.is_empty() || symbol.name.starts_with(b".L") || symbol.mapping_letter().is_some() {
        return false;
    }
    if symbol.size > 0 {
        return symbol.is_function_or_variable() || symbol.kind == elf::STT_NOTYPE;
    }
    // A label in code is most likely a function, unless its name is that of a bound, such as `__data_start`.
    let is_bound = || {
        let words = symbol.name.split(|&byte| byte == b'_').filter(|word| !word.is_empty());
        let bounds: [&[u8]; 9] =
            [b"start", b"end", b"stop", b"begin", b"etext", b"stext", b"srodata", b"erodata", b"sidata"];
        { words }.any(|word| bounds.contains(&word))
    };
    symbol.is_function()
        || symbol.kind == elf::STT_NOTYPE
            && image.section_at(position).has(elf::SHF_EXECINSTR)
            && (symbol.name == b"_start" || !is_bound())
}
