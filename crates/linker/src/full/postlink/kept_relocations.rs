//! `--emit-relocs`: the inputs' relocations, with the output's addresses and symbols, for tools that
//! move code after the link. They keep their types, even where the instruction was relaxed.

use super::image::Image;
use crate::config::Rules;
use crate::full::program::Link;
use crate::model::attributes::Shape;
use crate::model::symbol::{Class, Target};
use crate::model::synthetic_section::Table;
use crate::stages::emit::render::Renderer;
use crate::stages::layout::chunks::{Content, Contributor, Piece};
use crate::stages::layout::listing::Entry;
use crate::stages::layout::listing::for_each_entry;
use rayon::prelude::*;
use relink_elf::{self as elf, LE, RELOCATION_SIZE, Relocation, SYMBOL_SIZE};
use std::io;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The pieces of one file in one part.
struct Run<'a> {
    position: usize,
    pieces: &'a [Piece],
    header: u32,
    size: u64,
    file_offset: u64,
}

/// Where `.symtab` lists things. Zero means that it does not.
struct Indexes {
    /// By object, then by local symbol.
    locals: Vec<Vec<u32>>,
    names: Vec<AtomicU32>,
}

pub fn append(rules: &Rules, link: &Link, image: &mut Image) -> io::Result<()> {
    let layout = &link.layout;
    let Some(table) = layout.section_of(Table::Locals.part()).map(|section| section.header) else {
        return Ok(());
    };
    add_section_symbols(image, table as usize)?;
    let indexes = Indexes::new(rules, link, table - 1);

    let runs_of = |position: usize| {
        let runs = link.shares[position].pieces.chunk_by(|a, b| a.part == b.part).filter_map(move |pieces| {
            let mut count = 0;
            pieces.iter().for_each(|piece| {
                for_each_table(link.contributor(position), piece, |_, table, _| count += table.len())
            });
            let header =
                layout.section_of(pieces[0].part).filter(|section| count > 0 && section.has_header())?.header;
            Some(Run { position, pieces, header, size: count as u64 * RELOCATION_SIZE, file_offset: 0 })
        });
        runs.collect::<Vec<_>>()
    };
    let mut runs: Vec<Run> = (0..link.shares.len()).into_par_iter().flat_map_iter(runs_of).collect();
    runs.sort_by_key(|run| (run.header, run.pieces[0].offset));
    for runs in runs.chunk_by_mut(|a, b| a.header == b.header) {
        let name = [b".rela", image.name(runs[0].header as usize)].concat();
        let shape = Shape { flags: elf::SHF_INFO_LINK.into(), ..Table::Symbolic.shape() };
        let section = image.add(&name, shape, table, runs[0].header);
        let mut end = image.reserve(section, runs.iter().map(|run| run.size).sum())?;
        runs.iter_mut().for_each(|run| run.file_offset = (end, end += run.size).0);
    }

    runs.sort_by_key(|run| run.position);
    let files = runs.par_chunk_by(|a, b| a.position == b.position);
    files.try_for_each_init(<(Vec<Target>, Vec<Relocation>)>::default, |(targets, out), runs| {
        let position = runs[0].position;
        let (file, cells) = (link.contributor(position), &link.string_cells.values);
        let (share, placement) = (&link.shares[position], &link.placements[position]);
        let renderer = Renderer { rules, layout, cells, file, share, placement };
        renderer.gather_targets(|name| link.analysis.targets[name.index()], targets);
        let globals =
            file.object.mentions.iter().map(|mention| indexes.names[mention.name.index()].load(Relaxed));
        let listed: Vec<u32> = indexes.locals[position].iter().copied().chain(globals).collect();
        // A symbol that is not listed is named by its distance from its section's.
        let refer = |symbol: usize, addend: u64| {
            let target = targets.get(symbol)?;
            if listed[symbol] != 0 {
                return Some((listed[symbol], addend));
            }
            let mut address =
                target.class.contains(Class::PLACED).then(|| target.address.wrapping_add(addend))?;
            let mut section = target.section;
            if target.class.contains(Class::MERGED) {
                let merged = target.size as usize;
                address = file.strings.address(merged, address, cells)?;
                section = layout
                    .section_of(file.object.sections[file.strings.sections[merged].section as usize].part)?
                    .header;
            }
            Some(match image.headers[..table as usize].get(section as usize) {
                Some(header) => (section, address.wrapping_sub(header.sh_addr.get(LE))),
                None => (0, address),
            })
        };
        runs.iter().try_for_each(|run| {
            out.clear();
            let is_array = matches!(
                image.headers[run.header as usize].sh_type.get(LE),
                elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY
            );
            for piece in run.pieces {
                let start = layout.address(piece.part, piece.offset);
                for_each_table(file, piece, |section, relocations, shift| {
                    let is_reversed = is_array && file.object.is_old_style_array(section);
                    out.extend(relocations.iter().map(|relocation| {
                        let offset = relocation.r_offset.get(LE).wrapping_add(shift);
                        let place = start.wrapping_add(if is_reversed {
                            piece.size.saturating_sub(offset + 8)
                        } else {
                            offset
                        });
                        match refer(relocation.r_sym(LE, false) as usize, relocation.r_addend.get(LE) as u64)
                        {
                            Some((symbol, addend)) => {
                                elf::relocation(place, relocation.r_type(LE, false), symbol, addend)
                            }
                            None => elf::relocation(place, 0, 0, 0),
                        }
                    }));
                });
            }
            image.write(run.file_offset, object::bytes_of_slice(out))
        })
    })
}

/// Calls `visit` with an input section, some of its relocations, and what turns their offsets into
/// offsets in the piece.
fn for_each_table(file: Contributor, piece: &Piece, mut visit: impl FnMut(usize, &[Relocation], u64)) {
    let object = file.object;
    if piece.content == Content::Section {
        visit(piece.index as usize, object.relocations(piece.index as usize), 0);
    } else if piece.part == Table::Frames.part() {
        let mut offset: u64 = 0;
        for (_, record) in object.live_frames(&file.marks.live) {
            visit(
                record.source as usize,
                object.frame(record).1,
                offset.wrapping_sub(record.bytes.start.into()),
            );
            offset += record.bytes.len() as u64;
        }
    }
}

/// Gives each section before `.symtab` a symbol whose index is its own.
fn add_section_symbols(image: &mut Image, table: usize) -> io::Result<()> {
    let header = image.headers[table];
    let mut old = vec![0; (header.sh_size.get(LE) - SYMBOL_SIZE) as usize];
    std::os::unix::fs::FileExt::read_exact_at(image.file, &mut old, header.sh_offset.get(LE) + SYMBOL_SIZE)?;
    let info = elf::symbol_info(elf::STB_LOCAL, elf::STT_SECTION);
    let symbols = (1..table).map(|index| {
        elf::symbol(0, info, 0, elf::short_index(index as u32), image.headers[index].sh_addr.get(LE), 0)
    });
    let symbols: Vec<_> = [elf::Symbol::default()].into_iter().chain(symbols).collect();
    image.headers[table].sh_info.set(LE, header.sh_info.get(LE) + table as u32 - 1);
    image.replace(table, &[object::bytes_of_slice(&symbols).to_vec(), old])
}

impl Indexes {
    /// Counts as the writer of `.symtab` does, after `shift` symbols of sections.
    fn new(rules: &Rules, link: &Link, shift: u32) -> Self {
        let names: Vec<AtomicU32> = bytemuck::zeroed_vec(link.analysis.targets.len());
        let index_at = |offset: u64| (offset / SYMBOL_SIZE) as u32 + shift;
        let mut end = index_at(link.layout.place(Table::Globals.part()).start);
        let first_globals: Vec<u32> =
            link.shares.iter().map(|share| (end, end += share.global_count).0).collect();
        let number = |(position, mut global): (usize, u32)| {
            let file = link.contributor(position);
            let mut local =
                link.shares[position].table(Table::Locals).map_or(0, |piece| index_at(piece.offset));
            let mut locals = vec![0; file.object.first_global];
            let name = |mention: usize| file.object.mentions[mention].name.index();
            for_each_entry(
                rules,
                file,
                |mention| link.analysis.targets[name(mention)],
                |_, entry| {
                    let next = if matches!(entry, Entry::Global(_)) { &mut global } else { &mut local };
                    match entry {
                        Entry::Local(symbol) => locals[symbol] = *next,
                        Entry::Hidden(mention) | Entry::Global(mention) => {
                            names[name(mention)].store(*next, Relaxed)
                        }
                    }
                    *next += 1;
                },
            );
            locals
        };
        let locals = first_globals.into_par_iter().enumerate().map(number).collect();
        Self { locals, names }
    }
}
