//! `-Map`, `--cref` and `--print-memory-usage`, in the forms that readers of GNU ld's expect.

use super::Extraction;
use super::map_lines::{FileLines, Line, LineKind, LocalSymbol, start_of};
use crate::base::id::{FileId, ObjectIndex, OutputSectionIndex};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::full::link::Link;
use crate::model::object::SymbolSection;
use crate::model::symbol::ResolvedSymbol;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use crate::stages::layout::regions::Usage;
use rayon::prelude::*;
use std::fmt::Write as _;
use std::io::Write as _;

/// What stands in place of a file beside the linker's own bytes.
pub const LINKER: &str = "<linker>";

/// A file's name, and its lines.
pub type MappedFile<'a> = (String, FileLines<'a>);

/// A chunk with its symbols, or a script's symbol. Rows are sorted by section and address.
#[derive(Clone, Copy)]
enum Row<'a> {
    ScriptSymbol(&'a str),
    /// With the position of the chunk's line.
    Chunk(&'a MappedFile<'a>, usize),
}

/// For `--print-map-locals`, sorted.
fn local_symbols(config: &LinkConfig, link: &Link, index: ObjectIndex) -> Vec<LocalSymbol> {
    let file = link.view(index);
    let own = file.object.local_symbols().indexes().filter(|_| file.object.library.is_none());
    let placed = own.filter_map(|symbol| {
        let SymbolSection::Section(section) = file.object.symbol_section(symbol) else { return None };
        let name = Some(file.object.symbol_name(symbol)).filter(|name| !name.is_empty())?;
        let mut resolved = ResolvedSymbol { info: file.object.symbols[symbol].st_info, ..Default::default() };
        link.addresses_by_file[index].locate(
            &link.layout,
            file,
            &link.string_cells.values,
            symbol,
            &mut resolved,
        );
        Some((section, start_of(config, &resolved), format!("(local) {}", config.show(name))))
    });
    let mut placed: Vec<_> = placed.collect();
    placed.sort_unstable();
    placed
}

/// By object.
pub fn mapped_files(config: &LinkConfig, link: &Link) -> Vec<MappedFile<'static>> {
    let files = link.file_layouts.par_indexes().map(|object_index| {
        let (file, file_layout) = (link.view(object_index), &link.file_layouts[object_index]);
        let locals = if config.options.reports.map_locals {
            local_symbols(config, link, object_index)
        } else {
            Vec::new()
        };
        let resolved_of = |symbol_id| link.analysis.resolved_symbols[symbol_id];
        (
            file.object.source.to_string(),
            FileLines::new(config, &link.layout, file, file_layout, resolved_of, &locals),
        )
    });
    files.collect()
}

/// What comes before the output sections.
pub fn introduction(
    config: &LinkConfig,
    regions: &[Usage],
    extractions: &[Extraction],
    files: &[MappedFile],
) -> Vec<u8> {
    let mut text = b"Archive member included to satisfy reference by file (symbol)\n\n".to_vec();
    for Extraction { referrer, member, symbol } in extractions {
        push_column(member.as_bytes(), 30, &mut text);
        _ = writeln!(text, "{referrer} ({symbol})");
    }
    if config.options.reports.map_discarded {
        text.extend(b"\nDiscarded input sections\n\n");
        for file in files {
            let discarded = file.1.lines.iter().filter(|line| line.kind == LineKind::DISCARDED);
            discarded.for_each(|line| push_chunk(file, line, 0, &mut text));
        }
    }
    text.extend(
        b"\nMemory Configuration\n\nName             Origin             Length             Attributes\n",
    );
    for Usage { name, origin, length, .. } in regions {
        _ = writeln!(text, "{name:16} {origin:#018x} {length:#018x}");
    }
    _ = writeln!(text, "{:16} {:#018x} {:#018x}\n\nLinker script and memory map\n", "*default*", 0, u64::MAX);
    text
}

/// The map's text, in pieces.
pub fn map(
    config: &LinkConfig,
    layout: &Layout,
    extractions: &[Extraction],
    files: &[MappedFile],
) -> Vec<Vec<u8>> {
    /// How many rows make a piece.
    const ROWS: usize = 1024;
    let text = introduction(config, &layout.regions, extractions, files);
    let own = (LINKER.into(), linker_lines(layout, files));
    let symbols = layout.script_symbols.iter().map(|(name, address, section)| {
        (section.unwrap_or(OutputSectionIndex(u32::MAX)), *address, Row::ScriptSymbol(name))
    });
    let chunks = std::iter::once(&own).chain(files).flat_map(|file| {
        file.1.lines.iter().enumerate().filter(|(_, line)| line.kind.is_chunk()).filter_map(
            move |(position, line)| {
                let section = layout.part_extent(line.part).section?;
                Some((section, layout.address(line.part, line.offset), Row::Chunk(file, position)))
            },
        )
    });
    let mut rows: Vec<_> = symbols.chain(chunks).collect();
    rows.par_sort_by_key(|&(section, address, _)| (section, address));
    let format = |rows: &[(OutputSectionIndex, u64, Row)]| {
        let mut text = Vec::new();
        rows.iter().for_each(|&(_, address, row)| push_row(address, row, &mut text));
        text
    };
    let (mut pieces, mut rest) = (vec![text], &rows[..]);
    for (index, section) in layout.sections.enumerated() {
        if section.has_header() {
            let mut text = Vec::new();
            push_heading(&section.name, section.address.wrapping_add(section.lead), section.size, &mut text);
            if section.load_address != section.address {
                _ = write!(text, " load address {:#018x}", section.load_address.wrapping_add(section.lead));
            }
            text.push(b'\n');
            pieces.push(text);
        }
        let own = rest.split_off(..rest.partition_point(|row| row.0 == index)).unwrap_or_default();
        pieces.par_extend(own.par_chunks(ROWS).map(format));
    }
    pieces.push(format(rest));
    pieces
}

/// Pads `name` to `width`. If it is too long, the padding goes on the next line.
fn push_column(name: &[u8], width: usize, text: &mut Vec<u8>) {
    text.extend_from_slice(name);
    let padding = if name.len() < width { width - name.len() } else { width };
    text.extend((name.len() >= width).then_some(b'\n'));
    text.resize(text.len() + padding, b' ');
}

/// Appends a number of at least `digits` hexadecimal digits, aligned to the right of `width`. A map has so many
/// that `write!` would take most of its time.
fn push_hex(number: u64, digits: u32, width: usize, text: &mut Vec<u8>) {
    let digits = digits.max(number.checked_ilog2().map_or(0, |log| log / 4 + 1));
    text.resize(text.len() + width.saturating_sub(2 + digits as usize), b' ');
    text.extend_from_slice(b"0x");
    text.extend((0..digits).rev().map(|digit| b"0123456789abcdef"[(number >> (4 * digit)) as usize % 16]));
}

/// Leaves the line open.
pub fn push_heading(name: &[u8], address: u64, size: u64, text: &mut Vec<u8>) {
    text.push(b'\n');
    push_column(String::from_utf8_lossy(name).as_bytes(), 16, text);
    _ = write!(text, "{address:#018x} {size:#10x}");
}

fn push_chunk((source, lines): &MappedFile, line: &Line, address: u64, text: &mut Vec<u8>) {
    push_section(lines.name(line), address, line.size, source, text);
}

pub fn push_section(name: &[u8], address: u64, size: u64, source: &str, text: &mut Vec<u8>) {
    text.push(b' ');
    push_column(name, 15, text);
    text.extend((name.len() >= 15).then_some(b' '));
    push_hex(address, 16, 0, text);
    text.push(b' ');
    push_hex(size, 1, 10, text);
    [b" ", source.as_bytes(), b"\n"].into_iter().for_each(|part| text.extend_from_slice(part));
}

pub fn push_symbol(address: u64, name: &[u8], text: &mut Vec<u8>) {
    push_hex(address, 16, 34, text);
    [&[b' '; 16], name, b"\n"].into_iter().for_each(|part| text.extend_from_slice(part));
}

fn push_row(address: u64, row: Row, text: &mut Vec<u8>) {
    match row {
        Row::ScriptSymbol(name) => push_symbol(address, name.as_bytes(), text),
        Row::Chunk(file @ (_, lines), position) => {
            push_chunk(file, &lines.lines[position], address, text);
            for line in lines.lines[position + 1..].iter().take_while(|line| line.kind == LineKind::SYMBOL) {
                push_symbol(address.wrapping_add(line.offset), lines.name(line), text);
            }
        }
    }
}

/// The synthetic sections in which no file has a chunk, and the islands that belong to no file.
fn linker_lines(layout: &Layout, files: &[MappedFile]) -> FileLines<'static> {
    let mut has_chunks = vec![false; SyntheticSection::ALL.len()];
    for (_, file) in files {
        // Chunks are sorted by part, and those of synthetic sections come first.
        let tables = file
            .lines
            .iter()
            .filter(|line| line.kind.is_chunk())
            .map_while(|line| SyntheticSection::of(line.part));
        tables.for_each(|table| has_chunks[table as usize] = true);
    }
    let mut lines = FileLines::default();
    for &table in SyntheticSection::ALL.iter().filter(|&&table| !has_chunks[table as usize]) {
        // An updatable output has tables that are only reserve.
        if layout.has(table) && layout.section_of(table.part()).is_some_and(|section| section.has_header()) {
            let used = layout.part_extent(table.part()).used();
            lines.add(
                LineKind::CHUNK,
                table.part(),
                used.start,
                layout.table_size(table),
                table.section_name(),
            );
        }
    }
    for island in &layout.shared_islands.islands {
        let offset = island.address - layout.address(island.part, 0);
        lines.add(LineKind::CHUNK, island.part, offset, island.size(), "__range_thunks");
    }
    lines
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
