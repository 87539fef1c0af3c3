//! `--emit-relocs`: the inputs' relocations, with the output's addresses and symbols, for tools that
//! move code after the link. They keep their types, even where the instruction was relaxed,
//! except in code that has shrunk.

use super::image::Image;
use crate::base::id::{ObjectIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::model::attributes::SectionAttributes;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::emit::render::ObjectWriter;
use crate::stages::layout::chunks::{Chunk, ObjectView};
use crate::stages::layout::listing::Entry;
use crate::stages::layout::listing::for_each_entry;
use crate::stages::layout::offset_map::OffsetMap;
use rayon::prelude::*;
use relink_elf::{self as elf, LE, Relocation};
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The chunks of one file in one part.
struct Run<'a> {
    object_index: ObjectIndex,
    chunks: &'a [Chunk],
    header_index: u32,
    size: u64,
    file_offset: u64,
}

/// Each symbol's index in the output's `.symtab`, or zero if it is not there.
struct Indexes {
    locals: IdVec<ObjectIndex, IdVec<SymbolIndex, u32>>,
    globals: IdVec<SymbolId, AtomicU32>,
}

pub fn append(config: &LinkConfig, link: &Link, image: &mut Image) -> io::Result<()> {
    let encoding = image.encoding;
    let layout = &link.layout;
    let Some(table) =
        layout.section_of(SyntheticSection::LocalSymbols.part()).map(|section| section.header_index)
    else {
        return Ok(());
    };
    add_section_symbols(image, table as usize)?;
    let indexes = Indexes::new(config, link, table - 1);

    let runs_of = |object_index: ObjectIndex| {
        let runs = link.file_layouts[object_index].chunks.chunk_by(|a, b| a.part == b.part).filter_map(
            move |chunks| {
                let mut count = 0;
                chunks.iter().for_each(|chunk| {
                    for_each_table(link.view(object_index), chunk, |table, _| count += table.len())
                });
                let header_index = layout
                    .section_of(chunks[0].part)
                    .filter(|section| count > 0 && section.has_header())?
                    .header_index;
                Some(Run {
                    object_index,
                    chunks,
                    header_index,
                    size: count as u64 * encoding.relocation_size(),
                    file_offset: 0,
                })
            },
        );
        runs.collect::<Vec<_>>()
    };
    let mut runs: Vec<Run> = link.file_layouts.par_indexes().flat_map_iter(runs_of).collect();
    runs.sort_by_key(|run| (run.header_index, run.chunks[0].offset));
    for runs in runs.chunk_by_mut(|a, b| a.header_index == b.header_index) {
        let name = [encoding.relocation_section().1, image.name(runs[0].header_index as usize)].concat();
        let attributes = SectionAttributes {
            flags: elf::SHF_INFO_LINK.into(),
            ..SyntheticSection::RelaDynSymbol.attributes(encoding)
        };
        let section = image.add(&name, attributes, table, runs[0].header_index);
        let mut end = image.reserve(section, runs.iter().map(|run| run.size).sum())?;
        runs.iter_mut().for_each(|run| run.file_offset = (end, end += run.size).0);
    }

    runs.sort_by_key(|run| run.object_index);
    let files = runs.par_chunk_by(|a, b| a.object_index == b.object_index);
    files.try_for_each_init(
        <(IdVec<SymbolIndex, ResolvedSymbol>, Vec<Relocation>)>::default,
        |(resolved_symbols, out), runs| {
            let object_index = runs[0].object_index;
            let (file, cells) = (link.view(object_index), &link.string_cells.values);
            let (file_layout, section_addresses) =
                (&link.file_layouts[object_index], &link.addresses_by_file[object_index]);
            let writer = ObjectWriter { config, layout, cells, file, file_layout, section_addresses };
            writer.gather_symbols(|symbol_id| link.analysis.resolved_symbols[symbol_id], resolved_symbols);
            let globals = file
                .object
                .symbol_refs
                .iter()
                .map(|symbol_ref| indexes.globals[symbol_ref.symbol_id].load(Relaxed));
            let listed: IdVec<SymbolIndex, u32> =
                indexes.locals[object_index].iter().copied().chain(globals).collect();
            // A symbol that is not in `.symtab` is replaced by its output section's symbol, plus an addend.
            let refer = |symbol: SymbolIndex, addend: u64| {
                let resolved = resolved_symbols.get(symbol)?;
                let addend = file.object.output_addend(symbol, addend as i64) as u64;
                if listed[symbol] != 0 {
                    return Some((listed[symbol], addend));
                }
                let mut address = resolved
                    .flags
                    .contains(SymbolFlags::PLACED)
                    .then(|| OffsetMap::whole(resolved.address).address(addend))?;
                let mut section = resolved.section;
                if resolved.flags.contains(SymbolFlags::MERGED) {
                    let merged = resolved.size as usize;
                    address = file.strings.address(merged, address, cells)?;
                    section = layout
                        .section_of(file.object.sections[file.strings.sections[merged].section].part)?
                        .header_index;
                }
                Some(match image.headers[..table as usize].get(section as usize) {
                    Some(header) => (section, address.wrapping_sub(header.sh_addr.get(LE))),
                    None => (0, address),
                })
            };
            runs.iter().try_for_each(|run| {
                out.clear();
                for chunk in run.chunks {
                    let offsets = chunk.offset_map(layout, file.object);
                    for_each_table(file, chunk, |relocations, shift| {
                        out.extend(relocations.iter().map(|relocation| {
                            let place = offsets.address(relocation.r_offset.get(LE).wrapping_add(shift));
                            match refer(SymbolIndex::of(relocation), relocation.r_addend.get(LE) as u64) {
                                Some((symbol, addend)) => {
                                    elf::relocation(place, relocation.r_type(LE, false), symbol, addend)
                                }
                                None => elf::relocation(place, 0, 0, 0),
                            }
                        }));
                    });
                }
                image.write(run.file_offset, &encoding.encode(out))
            })
        },
    )
}

/// Calls `visit` with each run of relocations in a chunk, and what to add to their offsets to make them
/// offsets in the chunk.
fn for_each_table(file: ObjectView, chunk: &Chunk, mut visit: impl FnMut(&[Relocation], u64)) {
    let object = file.object;
    if let Some(section) = chunk.plain_section() {
        let Some(code) = object.shrunk.code(section) else { return visit(object.relocations(section), 0) };
        let mut relocations = code.final_relocations();
        for Relocation { r_offset, .. } in &mut relocations {
            r_offset.set(LE, object.shrunk.offset(section, r_offset.get(LE)));
        }
        visit(&relocations, 0);
    } else if chunk.part == SyntheticSection::EhFrame.part() {
        let mut offset: u64 = 0;
        for (_, record) in object.live_frames(&file.liveness.live) {
            visit(object.frame(record).1, offset.wrapping_sub(record.bytes.start.into()));
            offset += record.bytes.len() as u64;
        }
    }
}

/// Inserts a section symbol for each section before `.symtab`, so that symbol N is that of section N.
fn add_section_symbols(image: &mut Image, table: usize) -> io::Result<()> {
    let encoding = image.encoding;
    let header = image.headers[table];
    let mut old = vec![0; (header.sh_size.get(LE) - encoding.symbol_size()) as usize];
    std::os::unix::fs::FileExt::read_exact_at(
        image.file,
        &mut old,
        header.sh_offset.get(LE) + encoding.symbol_size(),
    )?;
    let info = elf::symbol_info(elf::STB_LOCAL, elf::STT_SECTION);
    let symbols = (1..table).map(|index| {
        elf::symbol(0, info, 0, elf::short_index(index as u32), image.headers[index].sh_addr.get(LE), 0)
    });
    let symbols: Vec<_> = [elf::Symbol::default()].into_iter().chain(symbols).collect();
    image.headers[table].sh_info.set(LE, header.sh_info.get(LE) + table as u32 - 1);
    image.replace(table, &[encoding.encode(&symbols).into_owned(), old])
}

impl Indexes {
    /// Numbers the symbols in the order in which `.symtab` was written. `shift` section symbols have been
    /// inserted.
    fn new(config: &LinkConfig, link: &Link, shift: u32) -> Self {
        let encoding = config.arch.encoding();
        let globals: IdVec<SymbolId, AtomicU32> =
            bytemuck::zeroed_vec(link.analysis.resolved_symbols.len()).into();
        let index_at = |offset: u64| (offset / encoding.symbol_size()) as u32 + shift;
        let mut end = index_at(link.layout.part_extent(SyntheticSection::GlobalSymbols.part()).start);
        let first_globals: Vec<u32> =
            link.file_layouts.iter().map(|file_layout| (end, end += file_layout.global_count).0).collect();
        let number = |(object_index, mut global): (ObjectIndex, u32)| {
            let file = link.view(object_index);
            let mut local = link.file_layouts[object_index]
                .table(SyntheticSection::LocalSymbols)
                .map_or(0, |chunk| index_at(chunk.offset));
            let mut locals = file.object.local_symbols().map_to(0);
            let symbol_id = |symbol_ref: SymbolRefIndex| file.object.symbol_refs[symbol_ref].symbol_id;
            for_each_entry(
                config,
                file,
                |symbol_ref| link.analysis.resolved_symbols[symbol_id(symbol_ref)],
                |_, entry| {
                    let next = if matches!(entry, Entry::Global(_)) { &mut global } else { &mut local };
                    match entry {
                        Entry::Local(symbol) => locals[symbol] = *next,
                        Entry::Hidden(symbol_ref) | Entry::Global(symbol_ref) => {
                            globals[symbol_id(symbol_ref)].store(*next, Relaxed)
                        }
                    }
                    *next += 1;
                },
            );
            locals
        };
        let locals = link.file_layouts.par_indexes().zip(first_globals).map(number).collect();
        Self { locals, globals }
    }
}
