//! Writes the output of a full link.
//!
//! Files are rendered in batches into small buffers, which are written with `pwrite`. That is several
//! times as fast as filling a mapping, and needs no memory in proportion to the output.

use super::link::Link;
use super::writer::{Lane, Writer};
use crate::base::id::{Id, ObjectIndex, SymbolId, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::base::output;
use crate::base::timing::{TaskClock, Timed};
use crate::checks::relocations;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::BuildId;
use crate::stages::emit::relocate::Fixup;
use crate::stages::emit::render::{ObjectWriter, Rendering};
use crate::stages::emit::sink::Sink;
use crate::stages::layout::filler_abbreviations;
use crate::stages::synthetic::eh_frame_hdr::{self, FdeEntry};
use crate::stages::synthetic::symbol_table;
use crate::stages::synthetic::{headers, notes, plt_frames, sframe};
use rayon::prelude::*;
use relink_diagnostic::{Diagnostic, Result};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How much output one task renders. The build ID depends on it, so it must not follow the number of threads.
const BATCH_SIZE: u64 = 2 << 20;

/// What the state keeps from rendering one file: its fixups, and its global symbols with their `.strtab`
/// offsets.
#[derive(Default)]
pub struct Trace {
    pub fixups: Vec<(SymbolRefIndex, Fixup)>,
    pub globals: Vec<(SymbolId, u32)>,
}

pub struct Emitted {
    /// Empty unless the link has reserves.
    pub traces: IdVec<ObjectIndex, Trace>,
    pub digest: u128,
}

/// What a batch gives besides bytes. These are joined in link order once all batches are done.
#[derive(Default)]
struct BatchResult {
    fde_entries: Vec<FdeEntry>,
    traces: Vec<Trace>,
    diagnostics: Vec<Diagnostic>,
}

pub fn emit(config: &LinkConfig, link: &Link, file: &File) -> Result<Emitted> {
    let layout = &link.layout;
    let cannot_write = |cause| output::cannot_write(config.options.output_path(), cause);
    let old_size = file.metadata().map_err(cannot_write)?.len();
    output::set_size(file, layout.file_size).map_err(cannot_write)?;
    let writer = Writer::new(file, matches!(config.settings.build_id, BuildId::Hash(_)));

    let batches = batches(link);
    let counts = link.file_layouts.iter().map(|file_layout| u64::from(file_layout.global_count));
    let first_globals: IdVec<ObjectIndex, u64> =
        counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    let next = AtomicUsize::new(0);
    let work = |clock: &mut TaskClock, worker: usize| {
        let mut lane = writer.lane();
        if worker == 0 {
            clock.start_task();
            write_tables(config, link, &mut lane);
        }
        let mut drain = |offset, bytes: &mut Vec<u8>| lane.write(offset, bytes);
        let mut sink = Sink::new(config, layout, true, &mut drain);
        let mut rendering = Rendering::default();
        let mut done = Vec::new();
        while let Some(batch) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
            clock.start_task();
            let mut results = BatchResult::default();
            for object_index in batch.clone().map(ObjectIndex::new) {
                render_file(
                    config,
                    link,
                    object_index,
                    first_globals[object_index],
                    &mut sink,
                    &mut rendering,
                    &mut results,
                );
            }
            sink.flush();
            done.push((
                batch.start,
                BatchResult { fde_entries: std::mem::take(&mut rendering.fde_entries), ..results },
            ));
        }
        done
    };
    let workers = (0..rayon::current_num_threads().min(batches.len() + 1)).into_par_iter().with_max_len(1);
    let mut results: Vec<_> = workers.map_with(TaskClock::for_new_loop(), work).flatten_iter().collect();
    results.sort_unstable_by_key(|&(start, _)| start);

    let mut all = BatchResult::default();
    for (_, mut batch) in results {
        all.fde_entries.append(&mut batch.fde_entries);
        all.traces.append(&mut batch.traces);
        all.diagnostics.append(&mut batch.diagnostics);
    }
    if !all.diagnostics.is_empty() {
        return Err(all.diagnostics.into());
    }
    if let Some((offset, mut frames)) =
        layout.table_offset(SyntheticSection::EhFrame).zip(plt_frames::render(config, layout))
    {
        writer.lane().write(offset, &mut frames.bytes);
        all.fde_entries.splice(..0, frames.fde_entries);
    }
    if let Some((offset, format)) =
        layout.table_offset(SyntheticSection::SFrame).zip(link.program.properties.sframe)
    {
        let files = link.addresses_by_file.enumerated();
        let functions = files.flat_map(|(index, addresses)| sframe::functions(link.view(index), addresses));
        writer.lane().write(offset, &mut sframe::render(config, layout, format, functions)?);
    }
    if let Some(offset) = layout.table_offset(SyntheticSection::EhFrameHdr) {
        writer.lane().write(offset, &mut eh_frame_hdr::render(layout, all.fde_entries, config.has_reserves));
    }
    let digest = writer.finish(old_size.min(layout.file_size)).map_err(cannot_write)?;
    let digest = digest.wrapping_add(notes::salt(&config.settings.build_id));
    if let Some(offset) = layout.table_offset(SyntheticSection::BuildId) {
        file.write_all_at(
            &notes::build_id(&config.settings.build_id, digest),
            offset + notes::BUILD_ID_OFFSET,
        )
        .map_err(cannot_write)?;
    }
    Ok(Emitted { traces: all.traces.into(), digest })
}

/// Splits the objects into batches. Unusually large ones come first, so that no thread is left with one at
/// the end.
fn batches(link: &Link) -> Vec<Range<usize>> {
    let sizes: Vec<u64> = link
        .file_layouts
        .par_iter()
        .timed()
        .map(|file_layout| file_layout.chunks.iter().map(|chunk| chunk.size.min(1 << 30)).sum())
        .collect();
    let mut batches = Vec::new();
    let (mut start, mut size) = (0, 0);
    for (index, file_size) in sizes.iter().enumerate() {
        size += file_size;
        if size >= BATCH_SIZE || index + 1 == sizes.len() {
            batches.push((start..index + 1, size));
            (start, size) = (index + 1, 0);
        }
    }
    batches.sort_by_key(|&(_, size)| std::cmp::Reverse((size / (2 * BATCH_SIZE)).checked_ilog2()));
    batches.into_iter().map(|(files, _)| files).collect()
}

fn render_file(
    config: &LinkConfig,
    link: &Link,
    object_index: ObjectIndex,
    first_global: u64,
    sink: &mut Sink,
    rendering: &mut Rendering,
    results: &mut BatchResult,
) {
    let Link { layout, analysis, .. } = link;
    let file = link.view(object_index);
    let writer = ObjectWriter {
        config,
        layout,
        cells: &link.string_cells.values,
        file,
        file_layout: &link.file_layouts[object_index],
        section_addresses: &link.addresses_by_file[object_index],
    };
    writer.render(|symbol_id| analysis.resolved_symbols[symbol_id], sink, rendering);
    if !rendering.globals.is_empty() {
        let (part, encoding) = (SyntheticSection::GlobalSymbols.part(), config.arch.encoding());
        let bytes = sink.at(part, layout.part_extent(part).start + first_global * encoding.symbol_size());
        for &(symbol_id, name_offset) in &rendering.globals {
            let resolved = &analysis.resolved_symbols[symbol_id];
            encoding.push(&symbol_table::entry(resolved, name_offset, &layout.bases), bytes);
        }
    }
    results.diagnostics.extend(relocations::failures(config, file.object, &rendering.failures));
    if config.has_reserves {
        results.traces.push(Trace { fixups: rendering.fixups.clone(), globals: rendering.globals.clone() });
    }
}

fn write_tables(config: &LinkConfig, link: &Link, lane: &mut Lane) {
    let layout = &link.layout;
    let tables =
        link.tables.render(config, layout, &link.analysis.resolved_symbols, &link.program).into_iter();
    let tables = tables.filter_map(|(table, bytes)| Some((layout.table_offset(table)?, bytes)));
    let abbreviations = filler_abbreviations::render(layout);
    for (offset, mut bytes) in
        headers::render(config, layout, &link.program).into_iter().chain(tables).chain(abbreviations)
    {
        lane.write(offset, &mut bytes);
    }
    if let Some(index) = &link.gdb_index {
        index.write(&link.analysis, layout, &link.addresses_by_file, |offset, bytes| {
            lane.write(offset, bytes)
        });
    }
    for (offset, mut bytes) in layout.shared_islands.render_all(config, layout) {
        lane.write(offset, &mut bytes);
    }
    for fill_bytes in
        layout.fills.iter().filter(|fill_bytes| fill_bytes.pattern.iter().any(|&byte| byte != 0))
    {
        fill_bytes.render(&layout.sections).for_each(|(offset, mut bytes)| lane.write(offset, &mut bytes));
    }
}
