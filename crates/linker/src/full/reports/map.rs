//! `-Map`, `--cref` and `--print-memory-usage`, in the forms that readers of GNU ld's expect.

use super::extractions;
use crate::base::id::{FileId, ObjectIndex, OutputSectionIndex};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::full::link::Link;
use crate::model::object::SymbolSection;
use crate::model::object::sections::SectionKind;
use crate::model::symbol::SymbolFlags;
use crate::model::symbol_ref::SymbolKind;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::chunks::{Chunk, ChunkKind};
use crate::stages::layout::regions::Usage;
use rayon::prelude::*;
use relink_elf::LE;
use std::fmt::Write as _;

/// Lines of the map, with the output section and the address by which they are sorted.
type Row = (OutputSectionIndex, u64, String);

pub fn map(config: &LinkConfig, link: &Link) -> String {
    let layout = &link.layout;
    let mut text = String::from("Archive member included to satisfy reference by file (symbol)\n\n");
    for (referrer, member, symbol) in extractions(config, &link.analysis) {
        push_column(&mut text, 0, &member, 30);
        _ = writeln!(text, "{referrer} ({symbol})");
    }
    if config.options.reports.map_discarded {
        text += "\nDiscarded input sections\n\n";
        text += &discarded_sections(&link.analysis);
    }
    text += "\nMemory Configuration\n\nName             Origin             Length             Attributes\n";
    for Usage { name, origin, length, .. } in &layout.regions {
        _ = writeln!(text, "{name:16} {origin:#018x} {length:#018x}");
    }
    _ = writeln!(text, "{:16} {:#018x} {:#018x}\n\nLinker script and memory map\n", "*default*", 0, u64::MAX);

    let mut rows = linker_rows(link);
    rows.par_extend(
        link.file_layouts.par_indexes().flat_map_iter(|object_index| file_rows(config, link, object_index)),
    );
    rows.par_sort_by_key(|&(section, address, _)| (section, address));
    text.reserve(rows.iter().map(|(.., lines)| lines.len()).sum::<usize>() + 100 * layout.sections.len());
    let mut rows = rows.into_iter().peekable();
    for (index, section) in layout.sections.enumerated() {
        if section.has_header() {
            text.push('\n');
            push_column(&mut text, 0, &String::from_utf8_lossy(&section.name), 16);
            _ = write!(text, "{:#018x} {:#10x}", section.address, section.size);
            if section.load_address != section.address {
                _ = write!(text, " load address {:#018x}", section.load_address);
            }
            text.push('\n');
        }
        while let Some((.., lines)) = rows.next_if(|row| row.0 == index) {
            text += &lines;
        }
    }
    text.extend(rows.map(|(.., lines)| lines));
    text
}

/// The input sections that `--gc-sections`, `/DISCARD/`, folding or another file's COMDAT group has removed.
fn discarded_sections(analysis: &Analysis) -> String {
    let mut text = String::new();
    for (object, liveness) in analysis.resolution.objects.iter().zip(&analysis.liveness) {
        let source = object.source.to_string();
        for (index, section) in object.sections.enumerated() {
            if section.kind == SectionKind::Discarded || section.kind.is_copied() && !liveness.live[index] {
                let name = String::from_utf8_lossy(object.section_name(index));
                text += &chunk_line(&name, 0, object.headers[index].sh_size.get(LE), &source);
            }
        }
    }
    text
}

/// Appends `text`, padded to `width`. If it is too long, the padding goes on the next line.
fn push_column(out: &mut String, indent: usize, text: &str, width: usize) {
    const SPACES: &str = "                                ";
    out.push_str(&SPACES[..indent]);
    out.push_str(text);
    if indent + text.len() < width {
        out.push_str(&SPACES[..width - indent - text.len()]);
    } else {
        out.push('\n');
        out.push_str(&SPACES[..width]);
    }
}

/// Appends `0x` and so many digits. A map has millions, and padding through `format!` is several times slower.
fn push_hex(out: &mut String, value: u64, digits: u32) {
    out.push_str("0x");
    out.extend(
        (0..digits).rev().map(|place| char::from(b"0123456789abcdef"[(value >> (4 * place) & 15) as usize])),
    );
}

fn chunk_line(name: &str, address: u64, size: u64, file: &str) -> String {
    // There is room for one symbol's line too.
    let mut line = String::with_capacity(2 * name.len() + file.len() + 100);
    push_column(&mut line, 1, name, 16);
    push_hex(&mut line, address, 16);
    let digits = size.max(1).ilog2() / 4 + 1;
    line.push_str(&"        "[..9usize.saturating_sub(digits as usize).max(1)]);
    push_hex(&mut line, size, digits);
    line.extend([" ", file, "\n"]);
    line
}

fn push_symbol_line(out: &mut String, address: u64, name: &str) {
    push_column(out, 0, "", 16);
    push_hex(out, address, 16);
    push_column(out, 0, "", 16);
    out.extend([name, "\n"]);
}

/// The rows of the scripts' symbols, and of the synthetic sections in which no file has a chunk.
fn linker_rows(link: &Link) -> Vec<Row> {
    let layout = &link.layout;
    let symbols = layout.script_symbols.iter().map(|(name, address, section)| {
        let mut line = String::new();
        push_symbol_line(&mut line, *address, name);
        (section.unwrap_or(OutputSectionIndex(u32::MAX)), *address, line)
    });
    let has_chunks = |table: SyntheticSection| {
        link.file_layouts.iter().any(|file_layout| file_layout.table(table).is_some())
    };
    let tables = SyntheticSection::ALL.iter().filter(|&&table| layout.has(table) && !has_chunks(table));
    let tables = tables.filter_map(|&table| {
        let address = layout.table_address(table);
        let line = chunk_line(table.section_name(), address, layout.table_size(table), "<linker>");
        Some((layout.part_extent(table.part()).section?, address, line))
    });
    symbols.chain(tables).collect()
}

/// One file's chunks, each with the global symbols that are in it.
fn file_rows(config: &LinkConfig, link: &Link, object_index: ObjectIndex) -> Vec<Row> {
    let file = link.view(object_index);
    let (object, source) = (file.object, file.object.source.to_string());
    let placed = file.object_resolution.won().filter_map(|symbol_ref| {
        let resolved = link.analysis.resolved_symbols[object.symbol_refs[symbol_ref].symbol_id];
        let is_own = object.symbol_refs[symbol_ref].ref_info.kind() != SymbolKind::Alias
            && !object.is_macro_symbol(object.symbol_refs[symbol_ref].symbol)
            && resolved.flags & (SymbolFlags::PLACED | SymbolFlags::LINKER) == SymbolFlags::PLACED;
        let SymbolSection::Section(section) = object.symbol_section(object.symbol_refs[symbol_ref].symbol)
        else {
            return None;
        };
        let mode_bit = if resolved.info & 15 == relink_elf::STT_FUNC { config.arch.mode_bit() } else { 0 };
        is_own.then_some((section, resolved.address & !mode_bit, symbol_ref))
    });
    let mut symbols: Vec<_> = placed.collect();
    symbols.sort_unstable();

    let row = |chunk: &Chunk| {
        let address = link.layout.address(chunk.part, chunk.offset);
        let section = chunk.section(file.strings);
        let name = match (section, SyntheticSection::of(chunk.part)) {
            (Some(section), _) => String::from_utf8_lossy(object.section_name(section)),
            (None, Some(table)) => table.section_name().into(),
            (None, None) => if object.library.is_some() { ".dynbss" } else { "COMMON" }.into(),
        };
        let mut lines = chunk_line(&name, address, chunk.size, &source);
        let mut add = |address, symbol_ref| {
            push_symbol_line(&mut lines, address, &config.show(object.symbol_ref_name(symbol_ref)))
        };
        if let ChunkKind::CommonOrCopy(symbol_ref) = chunk.kind {
            add(address, symbol_ref);
        }
        let first = symbols.partition_point(|symbol| Some(symbol.0) < section);
        for &(_, address, symbol_ref) in
            symbols[first..].iter().take_while(|symbol| Some(symbol.0) == section)
        {
            add(address, symbol_ref);
        }
        Some((link.layout.part_extent(chunk.part).section?, address, lines))
    };
    link.file_layouts[object_index].chunks.iter().filter(|chunk| chunk.size > 0).filter_map(row).collect()
}

/// `--cref`: for each global symbol of the objects, the file that won it, and then the others that use it.
pub fn cross_references(config: &LinkConfig, analysis: &Analysis) -> String {
    let resolution = &analysis.resolution;
    let objects = resolution.objects.enumerated();
    let mut uses = Vec::new();
    for (object_index, object) in
        objects.filter(|(_, file)| file.id != FileId::INTERNAL && file.library.is_none())
    {
        let own = object.global_refs().iter().filter(|symbol_ref| !object.is_macro_symbol(symbol_ref.symbol));
        uses.extend(own.map(|symbol_ref| (symbol_ref.symbol_id, object_index)));
    }
    uses.par_sort_unstable();
    let files: IdVec<ObjectIndex, String> =
        resolution.objects.iter().map(|object| object.source.to_string()).collect();
    let entries = uses.par_chunk_by(|a, b| a.0 == b.0).filter_map(|uses| {
        let winner = resolution.winner(uses[0].0)?;
        let name = config.show(resolution.name(winner));
        let mut lines = format!("{name:49} {}\n", files[winner.object]);
        for &(_, user) in uses.iter().filter(|&&(_, user)| user != winner.object) {
            _ = writeln!(lines, "{:50}{}", "", files[user]);
        }
        Some(lines)
    });
    let mut entries: Vec<String> = entries.collect();
    entries.par_sort_unstable();
    format!("\nCross Reference Table\n\n{:50}File\n{}", "Symbol", entries.concat())
}

pub fn memory_usage(regions: &[Usage]) -> String {
    let size = |bytes: u64| {
        let units = [(30, "GB"), (20, "MB"), (10, "KB")].into_iter().filter(|_| bytes != 0);
        let (shift, unit) = { units }.find(|&(shift, _)| bytes.trailing_zeros() >= shift).unwrap_or((0, "B"));
        format!("{} {unit}", bytes >> shift)
    };
    let mut text = String::from("Memory region         Used Size  Region Size  %age Used\n");
    for Usage { name, length, used, .. } in regions {
        let percent = *used as f64 * 100.0 / (*length).max(1) as f64;
        _ = writeln!(text, "{name:>16}: {:>13}{:>13}{percent:10.2}%", size(*used), size(*length));
    }
    text
}
