//! Brings the stored lines of the map up to date, and writes the map from them.
//!
//! A map is text, in which nothing has a fixed place. So all of it is written again, but no object is read for it
//! besides those that the update rewrites.

use super::changes::LinkOrder;
use super::database::Database;
use super::files::OpenFiles;
use super::place::Placed;
use super::worklist::Worklist;
use crate::base::id::{FileId, PartId, SymbolId};
use crate::config::LinkConfig;
use crate::full::reports::map::{self, LINKER};
use crate::full::reports::map_lines::{FileLines, LineKind, loading_symbol};
use crate::full::reports::{Extraction, write_pieces};
use crate::incremental::state::State;
use crate::incremental::state::map::StoredMap;
use crate::input::{InputFile, Source};
use crate::model::object::Object;
use crate::stages::layout::reserve::Policy;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use std::collections::BTreeMap;

pub fn run(db: &mut Database, open_files: &OpenFiles, worklist: &Worklist, placed: &Placed) {
    let Some(mut map) = db.state.root.map.take() else { return };
    let (config, state) = (db.config, &*db.state);
    let files = placed.files.par_iter().map(|(&file, placed)| {
        let (view, resolved_of) =
            (open_files[&file].view(&placed.strings), |symbol_id| state.symbol(symbol_id).resolved);
        let symbol_id = state.file(file).extract_reason.symbol_id;
        let lines = FileLines::new(config, &state.root.layout, view, &placed.file_layout, resolved_of, &[]);
        (file, lines, symbol_id, loading_symbol(config, view.object, symbol_id))
    });
    let files: Vec<_> = files.collect();
    leave_strings(db.state, &mut map, worklist, placed);
    for file in worklist.dropped() {
        if let Some(mut stored) = map.files.remove(file) {
            stored.replace(&mut db.state.store, &FileLines::default(), (SymbolId::NONE, ""));
        }
    }
    for (file, lines, symbol_id, name) in files {
        map.files.entry(file).or_default().replace(&mut db.state.store, &lines, (symbol_id, &name));
    }
    db.state.root.map = Some(map);
}

/// Adds the replaced files' strings to [`StoredMap::left_strings`], and takes out what is now free or used again.
fn leave_strings(
    State { store, root, .. }: &mut State,
    map: &mut StoredMap,
    worklist: &Worklist,
    placed: &Placed,
) {
    let mut left: BTreeMap<PartId, Vec<[u64; 2]>> =
        map.left_strings.iter().map(|(&part, &ranges)| (part, store.slice(ranges).to_vec())).collect();
    for stored in worklist.replaced().filter_map(|file| map.files.get(&file)) {
        for line in stored.get(store).lines.iter().filter(|line| line.kind == LineKind::STRINGS) {
            left.entry(line.part).or_default().push([line.offset, line.offset + line.size]);
        }
    }
    for (part, mut ranges) in left {
        let chunks = placed.files.values().flat_map(|placed| &placed.file_layout.chunks);
        let chunks = chunks.filter(|chunk| chunk.part == part && chunk.size > 0);
        let mut taken: Vec<_> = chunks.map(|chunk| [chunk.offset, chunk.offset + chunk.size]).collect();
        taken.extend(root.holes.get(&part).map_or(&[][..], |&holes| store.slice(holes)));
        taken.push([root.layout.part_extent(part).end, u64::MAX]);
        [&mut ranges, &mut taken].into_iter().for_each(|ranges| ranges.sort_unstable());
        let stored = map.left_strings.entry(part).or_default();
        *stored = store.replace(*stored, &subtract(&ranges, &taken));
    }
}

/// The ranges of each list are sorted, and do not overlap.
fn subtract(ranges: &[[u64; 2]], taken: &[[u64; 2]]) -> Vec<[u64; 2]> {
    let mut rest = Vec::new();
    for &[mut start, end] in ranges {
        let later = &taken[taken.partition_point(|&[_, taken_end]| taken_end <= start)..];
        for &[from, to] in later.iter().take_while(|&&[from, _]| from < end) {
            rest.extend((start < from).then_some([start, from]));
            start = to;
        }
        rest.extend((start < end).then_some([start, end]));
    }
    rest
}

/// A file's lines, with the offsets that its entries of arrays have now. Those move without being rewritten, and
/// keep their order.
pub fn stored_lines<'a>(state: &'a State, map: &StoredMap, file: FileId) -> FileLines<'a> {
    let mut all = map.files.get(&file).map(|stored| stored.get(&state.store)).unwrap_or_default();
    let is_array = |part| state.root.layout.part_extent(part).reserve.policy == Policy::Array;
    let entries =
        all.lines.iter().enumerate().filter(|(_, line)| line.kind == LineKind::CHUNK && is_array(line.part));
    let mut entries: Vec<_> = entries.map(|(position, line)| (line.part, line.offset, position)).collect();
    if entries.is_empty() {
        return all;
    }
    let chunks = state
        .store
        .slice(state.file(file).chunks)
        .iter()
        .filter(|chunk| chunk.size > 0 && is_array(chunk.part));
    let mut chunks: Vec<_> = chunks.map(|chunk| (chunk.part, chunk.range().start)).collect();
    entries.sort_unstable();
    chunks.sort_unstable();
    for ((_, old, position), (_, new)) in entries.into_iter().zip(chunks) {
        if old != new {
            all.lines.to_mut()[position].offset = new;
        }
    }
    all
}

/// Writes the map, if one is asked for. The state's deferred changes must have been made.
pub fn write(config: &LinkConfig, inputs: &[&'static InputFile], state: &State) -> Result<()> {
    let Some((path, stored)) = config.options.map_path().zip(state.root.map.as_ref()) else { return Ok(()) };
    let (link_order, layout) = (LinkOrder::new(state), &state.root.layout);
    let loaded: Vec<FileId> =
        link_order.order.iter().copied().filter(|file| stored.files.contains_key(file)).collect();
    let mut sources: BTreeMap<FileId, Source> =
        BTreeMap::from([(FileId::INTERNAL, config.internal_file().0.source)]);
    for &file in loaded.iter().filter(|&&file| file != FileId::INTERNAL) {
        let input = inputs[link_order.inputs[file] as usize];
        let source = state.file(file).source(input);
        sources
            .insert(file, source.ok_or_else(|| Error::in_file(&input.path, "it changed during the link"))?);
    }
    let mut files: Vec<_> = loaded
        .par_iter()
        .map(|&file| (sources[&file].to_string(), stored_lines(state, stored, file)))
        .collect();

    let mut extractions = Vec::new();
    for (&file, (member, _)) in loaded.iter().zip(&files).filter(|(file, _)| sources[file].is_lazy()) {
        let (reason, (symbol_id, name)) =
            (state.file(file).extract_reason, stored.files[&file].loading_symbol);
        let symbol = if symbol_id == reason.symbol_id {
            String::from_utf8_lossy(state.store.slice(name)).into_owned()
        } else {
            let (mut object, keys) = Object::parse(sources[&file], &config.naming)?;
            for (symbol_ref, key) in object.symbol_refs.iter_mut().zip(keys) {
                symbol_ref.symbol_id = state.find(key).unwrap_or_default();
            }
            loading_symbol(config, &object, reason.symbol_id)
        };
        let name_of = |by| sources.get(&by).map(Source::to_string).unwrap_or_default();
        extractions.push(Extraction::new(member.clone(), reason, symbol, name_of));
    }

    let mut left = FileLines::default();
    for (&part, &ranges) in &stored.left_strings {
        let name = String::from_utf8_lossy(layout.section_of(part).map_or(&[], |section| &section.name));
        state
            .store
            .slice(ranges)
            .iter()
            .for_each(|&[start, end]| left.add(LineKind::STRINGS, part, start, end - start, &name));
    }
    files.push((LINKER.into(), left));
    write_pieces(&path, &map::map(config, layout, &extractions, &files))
}
