//! `.symtab_shndx`, which holds the section indexes that are too large for a symbol's 16 bits.

use super::image::Image;
use crate::config::Rules;
use crate::full::program::Link;
use crate::model::attributes::Shape;
use crate::model::synthetic_section::Table;
use crate::stages::emit::render::Renderer;
use crate::stages::layout::Layout;
use crate::stages::layout::listing::Entry;
use crate::stages::layout::listing::for_each_entry;
use rayon::prelude::*;
use relink_elf::{self as elf, LE, SYMBOL_SIZE};
use std::io;

pub fn are_needed(layout: &Layout) -> bool {
    layout.sections.iter().any(|section| elf::short_index(section.header) == elf::SHN_XINDEX)
}

pub fn append(rules: &Rules, link: &Link, image: &mut Image) -> io::Result<()> {
    let layout = &link.layout;
    let Some(table) = layout.section_of(Table::Locals.part()).filter(|_| layout.has(Table::Locals)) else {
        return Ok(());
    };
    let (locals, globals): (Vec<_>, Vec<_>) =
        (0..link.shares.len()).into_par_iter().map(|position| sections_of(rules, link, position)).unzip();
    // `--emit-relocs` has put a symbol for each section after the null one.
    let added = (image.headers[table.header as usize].sh_size.get(LE) - table.size) / SYMBOL_SIZE;
    let sections = (0..=added as u32).chain(locals.into_iter().chain(globals).flatten());
    let words =
        sections.map(|section| if elf::short_index(section) == elf::SHN_XINDEX { section } else { 0 });
    let shape = Shape { kind: elf::SHT_SYMTAB_SHNDX, flags: 0, alignment: 4, entry_size: 4 };
    let section = image.add(b".symtab_shndx", shape, table.header, 0);
    image.replace(section, &[words.flat_map(u32::to_le_bytes).collect()])
}

/// The sections of the local symbols that a file lists, and of the global ones.
fn sections_of(rules: &Rules, link: &Link, position: usize) -> (Vec<u32>, Vec<u32>) {
    let Link { layout, analysis, .. } = link;
    let (file, cells) = (link.contributor(position), &link.string_cells.values);
    let (share, placement) = (&link.shares[position], &link.placements[position]);
    let renderer = Renderer { rules, layout, cells, file, share, placement };
    let mut targets = Vec::new();
    renderer.gather_targets(|name| analysis.targets[name.index()], &mut targets);
    let target = |mention: usize| analysis.targets[file.object.mentions[mention].name.index()];
    let (mut locals, mut globals) = (Vec::new(), Vec::new());
    for_each_entry(rules, file, target, |_, entry| match entry {
        Entry::Local(symbol) => locals.push(targets[symbol].section),
        Entry::Hidden(mention) => locals.push(target(mention).section),
        Entry::Global(mention) => globals.push(target(mention).section),
    });
    renderer.for_each_island_symbol(|_, _, section| locals.push(section));
    (locals, globals)
}
