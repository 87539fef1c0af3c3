//! Finds the references that a compiler, assembler or linker has already bound to an address.
//!
//! They no longer name a symbol, so an override cannot redirect them.

use object::elf;
use relink_elf::inspect::{ElfFile, Pointee, Section, Symbol};
use std::collections::BTreeSet;

/// A symbol's name without its `@VERSION`, or the suffix of a function's specialised copy, as in `f.isra.0`.
pub fn source_name<'a>(symbol: &Symbol<'a>) -> &'a [u8] {
    let dot = if symbol.is_function() { b'.' } else { b'@' };
    &symbol.name[..memchr::memchr2(dot, b'@', symbol.name).unwrap_or(symbol.name.len())]
}

/// Whether anything, other than `symbol` itself, refers to it by name. `index` is its index in the
/// table that the file's relocations use.
pub fn is_relocated_against(file: &ElfFile, index: u32, symbol: &Symbol) -> bool {
    loaded_sections(file).any(|(position, section)| {
        let is_own =
            |offset: u64| symbol.section == Some(position) && offset.wrapping_sub(symbol.value) < symbol.size;
        section.relocations().any(|relocation| relocation.symbol == index && !is_own(relocation.offset))
    })
}

/// The functions and variables that refer to any of `bodies` by its address. `None` stands for those
/// whose names were stripped.
pub fn bound_to<'a>(file: &ElfFile<'a>, bodies: &[Symbol<'a>]) -> BTreeSet<Option<&'a [u8]>> {
    let mut places: Vec<_> = bodies.iter().filter_map(|body| Some((body.section?, body.value))).collect();
    places.dedup();
    let mut sites = Vec::new();
    for (index, section) in loaded_sections(file) {
        sites.extend(relocated_sites(file, index, section, &places));
        if section.has(elf::SHF_EXECINSTR) {
            // In an object, a reference to another section always has a relocation, and was found above.
            let in_reach = places.iter().filter(|(owner, _)| !file.is_relocatable || *owner == index);
            for &(_, address) in in_reach {
                let offsets = file
                    .arch
                    .map(|arch| arch.operands_naming(section.data, address.wrapping_sub(section.address)));
                let offsets = offsets.into_iter().flatten().map(|offset| offset as u64);
                let is_final =
                    |&offset: &u64| !file.is_relocatable || section.relocations_in(offset, 1).is_empty();
                sites.extend(offsets.filter(is_final).map(|offset| (index, section.address + offset)));
            }
        }
    }
    let owner = |(section, value): (u32, u64)| {
        let covers = |symbol: &&Symbol| {
            symbol.section == Some(section) && value.wrapping_sub(symbol.value) < symbol.size
        };
        let named = file.symbol_at(section as usize, value).map(|index| &file.symbols[index]);
        named.or_else(|| file.dynamic_symbols.iter().find(covers))
    };
    let is_itself =
        |owner: &Symbol| owner.section.is_some_and(|section| places.contains(&(section, owner.value)));
    sites
        .into_iter()
        .map(owner)
        // Unless the file is stripped, a reference from outside any symbol is in the compiler's own tables.
        .filter(|owner| owner.map_or(file.symbols.is_empty(), |owner| !is_itself(owner)))
        .map(|owner| owner.map(source_name))
        .collect()
}

fn loaded_sections<'f, 'a>(file: &'f ElfFile<'a>) -> impl Iterator<Item = (u32, &'f Section<'a>)> {
    (0..)
        .zip(&file.sections)
        .filter(|(_, section)| section.has(elf::SHF_ALLOC) && section.name != b".eh_frame")
}

/// The section and offset of each of `section`'s relocations that reaches one of `places` without a global symbol.
fn relocated_sites(file: &ElfFile, index: u32, section: &Section, places: &[(u32, u64)]) -> Vec<(u32, u64)> {
    let sites = section.relocations().filter_map(|relocation| {
        if file.is_relocatable {
            let Pointee::Symbol { index: pointee, .. } = file.pointee(section, &relocation)? else {
                return None;
            };
            let pointee = &file.symbols[pointee];
            let is_local = file.symbols[relocation.symbol as usize].is_local();
            return (is_local && places.contains(&(pointee.section?, pointee.value)))
                .then_some((index, relocation.offset));
        }
        if relocation.symbol != 0 || !places.iter().any(|&(_, address)| address == relocation.addend as u64) {
            return None;
        }
        let holds_site = |section: &Section| relocation.offset.wrapping_sub(section.address) < section.size;
        let (holder, _) =
            loaded_sections(file).find(|(_, section)| !section.has(elf::SHF_TLS) && holds_site(section))?;
        Some((holder, relocation.offset))
    });
    sites.collect()
}
