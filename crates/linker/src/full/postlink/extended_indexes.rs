//! `.symtab_shndx`, which holds the section indexes that are too large for a symbol's 16 bits.

use super::image::Image;
use crate::base::id::{ObjectIndex, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::emit::render::ObjectWriter;
use crate::stages::layout::Layout;
use crate::stages::layout::listing::Entry;
use crate::stages::layout::listing::for_each_entry;
use rayon::prelude::*;
use relink_elf::{self as elf, LE};
use std::io;

pub fn are_needed(layout: &Layout) -> bool {
    layout.sections.iter().any(|section| elf::short_index(section.header_index) == elf::SHN_XINDEX)
}

pub fn append(config: &LinkConfig, link: &Link, image: &mut Image) -> io::Result<()> {
    let layout = &link.layout;
    let Some(table) = layout
        .section_of(SyntheticSection::LocalSymbols.part())
        .filter(|_| layout.has(SyntheticSection::LocalSymbols))
    else {
        return Ok(());
    };
    let (locals, globals): (Vec<_>, Vec<_>) =
        link.file_layouts.par_indexes().map(|object_index| sections_of(config, link, object_index)).unzip();
    // `--emit-relocs` has put a symbol for each section after the null one.
    let added = (image.headers[table.header_index as usize].sh_size.get(LE) - table.size)
        / image.encoding.symbol_size();
    let sections = (0..=added as u32).chain(locals.into_iter().chain(globals).flatten());
    let words =
        sections.map(|section| if elf::short_index(section) == elf::SHN_XINDEX { section } else { 0 });
    let attributes = SectionAttributes { kind: elf::SHT_SYMTAB_SHNDX, flags: 0, alignment: 4, entry_size: 4 };
    let section = image.add(b".symtab_shndx", attributes, table.header_index, 0);
    image.replace(section, &[words.flat_map(u32::to_le_bytes).collect()])
}

/// The section index of each symbol that a file lists in `.symtab`: the local ones, then the global ones.
fn sections_of(config: &LinkConfig, link: &Link, object_index: ObjectIndex) -> (Vec<u32>, Vec<u32>) {
    let Link { layout, analysis, .. } = link;
    let (file, cells) = (link.view(object_index), &link.string_cells.values);
    let (file_layout, section_addresses) =
        (&link.file_layouts[object_index], &link.addresses_by_file[object_index]);
    let writer = ObjectWriter { config, layout, cells, file, file_layout, section_addresses };
    let mut resolved_symbols = IdVec::default();
    writer.gather_symbols(|symbol_id| analysis.resolved_symbols[symbol_id], &mut resolved_symbols);
    let resolved =
        |symbol_ref: SymbolRefIndex| analysis.resolved_symbols[file.object.symbol_refs[symbol_ref].symbol_id];
    let (mut locals, mut globals) = (Vec::new(), Vec::new());
    for_each_entry(config, file, resolved, |_, entry| match entry {
        Entry::Local(symbol) => locals.push(resolved_symbols[symbol].section),
        Entry::Hidden(symbol_ref) => locals.push(resolved(symbol_ref).section),
        Entry::Global(symbol_ref) => globals.push(resolved(symbol_ref).section),
    });
    writer.for_each_island_symbol(|_, _, section| locals.push(section));
    (locals, globals)
}
