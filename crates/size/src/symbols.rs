//! The bytes that something accounts for: a symbol, or a record that is there for one.

use crate::claim::{Claim, settle};
use crate::image::{Image, Section, Symbol};
use crate::kind::Kind;
use crate::map::Map;
use crate::names::Name;
use crate::unwind::Unwinding;
use object::elf;
use rayon::prelude::*;
use std::cmp::Reverse;

pub struct Claims<'a> {
    /// Functions and variables. Sorted, and without overlaps.
    pub symbols: Vec<Claim>,
    pub records: Vec<Claim>,
    pub names: Vec<Name<'a>>,
}

impl<'a> Claims<'a> {
    pub fn new(image: &Image<'a>, map: Option<&Map<'a>>, unwinding: &Unwinding) -> Self {
        let mut claims = Self { symbols: Vec::new(), records: unwinding.records.clone(), names: Vec::new() };
        claims.add_symbols(image, map);
        if let Some(map) = map.filter(|_| image.symbols.is_empty()) {
            claims.add_from_map(image, map);
        }
        // In a stripped file, unwind records still tell where each function is.
        let functions =
            unwinding.functions.iter().filter(|range| image.section_at(range.start).table.is_none());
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
            if section.table.is_some() {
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
        let Some(kind) = section.table else { return };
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
    // Compilers make these names up for literals, and they differ from build to build.
    let is_literal = [&b".L"[..], b"anon.", b".str"].iter().any(|prefix| symbol.name.starts_with(prefix));
    if symbol.name.is_empty() || is_literal || symbol.mapping_letter().is_some() {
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
