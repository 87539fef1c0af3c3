//! Makes the state from a full link. For a large program this runs after the output is published.

use super::arrays::{Entry, EntryReader};
use super::definitions::LinkedObject;
use super::gdb_index::StoredIndex;
use super::hashes::{ContentHash, can_wait, content_hash};
use super::keys::KeyTable;
use super::records::*;
use super::store::Store;
use super::strings::{self, StringUses};
use super::units::UnitParts;
use super::{Root, State, bounded_sections, config_hash, search_hash};
use crate::base::id::{FileId, Id, PartId, SymbolId};
use crate::base::id_vec::IdVec;
use crate::checks::{self, CheckedLink};
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::full::resolve::Resolution;
use crate::full::write::Emitted;
use crate::input::InputFile;
use crate::model::symbol::SymbolFlags;
use crate::model::symbol_ref::RefInfo;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::emit::relocate::Fixup;
use crate::stages::layout::reserve::Policy;
use crate::stages::resolve::force_load::describe_forced_member;
use crate::stages::resolve::members::LoadStage;
use crate::stages::synthetic::got::Got;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering::Relaxed;

/// Hashes the files that have to be hashed before the output is published: see [`can_wait`].
pub fn urgent_hashes(link: &Link, clock: i64) -> IdVec<FileId, Option<ContentHash>> {
    let Resolution { candidates, extract_reasons, .. } = &link.analysis.resolution;
    let hash = |file: FileId| content_hash(&candidates[file].source, extract_reasons[file].is_loaded());
    let is_urgent = |file: FileId| !can_wait(candidates[file].source.input, clock);
    candidates.par_indexes().map(|file| is_urgent(file).then(|| hash(file))).collect()
}

/// What is stored for one file, besides its [`FileRecord`].
#[derive(Default)]
struct Arrays {
    symbol_refs: Vec<SymbolRefRecord>,
    fixups: Vec<Fixup>,
    chunks: Vec<ChunkRecord>,
    string_uses: Vec<u8>,
    local_symbol_ids: Vec<SymbolId>,
    library_symbol_ids: Vec<SymbolId>,
}

fn arrays(link: &Link, emitted: &Emitted, file: FileId) -> Arrays {
    let resolution = &link.analysis.resolution;
    let Some(object_index) = resolution.object_indexes[file] else {
        return Arrays {
            symbol_refs: SymbolRefRecord::lazy_symbols(
                resolution.candidates[file].lazy_symbols.iter().copied(),
            ),
            ..Arrays::default()
        };
    };
    let view = link.view(object_index);
    let object = view.object;
    let order = record_order(object);
    let mut symbol_refs = symbol_ref_records(object, &order, Some(view.liveness));
    Arrays {
        fixups: arrange_fixups(&mut symbol_refs, &order, &emitted.traces[object_index].fixups),
        symbol_refs,
        library_symbol_ids: library_symbol_ids(object),
        string_uses: StringUses::new(view.strings, Some(&link.string_cells.values)).encode(),
        chunks: chunk_records(&link.layout, view, &link.file_layouts[object_index].chunks)
            .into_iter()
            .map(|(record, _)| record)
            .collect(),
        local_symbol_ids: object
            .symbol_refs
            .iter()
            .filter(|symbol_ref| object.is_local_with_id(symbol_ref))
            .map(|symbol_ref| symbol_ref.symbol_id)
            .collect(),
    }
}

fn set_depths(symbols: &mut IdVec<SymbolId, SymbolRecord>) {
    let mut path = Vec::new();
    for mut current in symbols.indexes() {
        while current != SymbolId::ROOT
            && symbols[current].parent != SymbolId::NONE
            && symbols[current].depth == 0
        {
            path.push(current);
            current = symbols[current].parent;
        }
        let mut depth = symbols[current].depth;
        for symbol_id in path.drain(..).rev() {
            depth = depth.saturating_add(1);
            symbols[symbol_id].depth = depth;
        }
    }
}

/// `root` comes from [`initial_root`]. `hashes` comes from [`urgent_hashes`].
pub fn build(
    config: &LinkConfig,
    inputs: &[&'static InputFile],
    link: &Link,
    emitted: &Emitted,
    hashes: IdVec<FileId, Option<ContentHash>>,
    root: Root,
) -> io::Result<State> {
    let resolution = &link.analysis.resolution;
    let arrays: Vec<Arrays> =
        resolution.candidates.par_indexes().map(|file| arrays(link, emitted, file)).collect();
    let items: usize = arrays
        .iter()
        .map(|file| {
            file.symbol_refs.len() + file.fixups.len() + file.chunks.len() + file.string_uses.len() / 8 + 16
        })
        .sum();
    let capacity = 64 * (items + link.string_cells.values.len())
        + 256 * link.analysis.resolved_symbols.len()
        + link.layout.file_size as usize
        + (16 << 20);
    let mut state = State::new(Store::create(capacity)?, root);
    state.keep_symbols(config, link, emitted, &arrays);
    state.keep_files(config, inputs, link, &arrays, hashes);
    state.keep_tables(config, link);
    let objects = resolution.objects.iter().zip(&link.analysis.liveness);
    let objects = objects.filter_map(|(object, liveness)| LinkedObject::new(object, &liveness.live));
    state.summarize(&Vec::from_iter(objects));
    state.keep_thunks(&link.layout.shared_islands);
    state.root.digest = emitted.digest;
    Ok(state)
}

impl State {
    fn keep_symbols(&mut self, config: &LinkConfig, link: &Link, emitted: &Emitted, arrays: &[Arrays]) {
        let (resolution, resolved_symbols) = (&link.analysis.resolution, &link.analysis.resolved_symbols);
        let mut symbols: IdVec<SymbolId, SymbolRecord> = resolved_symbols
            .par_indexes()
            .map(|symbol_id| {
                let slot = resolution.slot(symbol_id);
                let mut record = SymbolRecord::unresolved();
                (record.resolved, record.reference_flags, record.group_owner) =
                    (resolved_symbols[symbol_id], slot.reference_flags(), slot.group_owner());
                if let Some(((file, _), symbol_kind)) = slot.winner().zip(resolution.winning_kind(symbol_id))
                {
                    (record.winner, record.winner_info) = (file, RefInfo::of(symbol_kind));
                }
                if let Some(supporter) = slot.supporter.load(Relaxed).checked_sub(1) {
                    (record.supporter, record.parent) = (FileId(supporter), SymbolId::ROOT);
                }
                record
            })
            .collect();

        let mut ends = vec![0usize; symbols.len() + 1];
        arrays
            .iter()
            .flat_map(|file| &file.symbol_refs)
            .for_each(|record| ends[record.symbol_id.index() + 1] += 1);
        (1..ends.len()).for_each(|index| ends[index] += ends[index - 1]);
        let mut users = vec![SymbolUser::new(FileId::INTERNAL, RefInfo(0)); ends[symbols.len()]];
        for (file, arrays) in (0..).map(FileId).zip(arrays) {
            for record in &arrays.symbol_refs {
                users[ends[record.symbol_id.index()]] = SymbolUser::new(file, record.ref_info);
                ends[record.symbol_id.index()] += 1;
                // A symbol cannot be its own parent. That would happen if an object has two `SymbolRef`s for
                // it, and marking enters by one and comes to the other.
                let symbol = &mut symbols[record.symbol_id];
                if symbol.supporter == file
                    && symbol.parent == SymbolId::ROOT
                    && record.gc_parent != SymbolId::NONE
                    && record.gc_parent != record.symbol_id
                {
                    symbol.parent = record.gc_parent;
                }
            }
        }
        set_depths(&mut symbols);
        let mut start = 0;
        for (symbol, end) in symbols.iter_mut().zip(ends) {
            symbol.users = self.store.put(&users[std::mem::replace(&mut start, end)..end]);
        }

        let globals: Vec<SymbolId> =
            emitted.traces.iter().flat_map(|trace| &trace.globals).map(|&(symbol_id, _)| symbol_id).collect();
        globals
            .iter()
            .zip(1..)
            .for_each(|(&symbol_id, position)| symbols[symbol_id].symtab_position = position);
        link.tables.dynamic.numbered().for_each(|(symbol_id, symbol, _)| {
            symbols[symbol_id].dynsym_fingerprint = dynsym_fingerprint(symbol)
        });
        let mut next = [SyntheticSection::RelaDynRelative, SyntheticSection::RelaDynSymbol]
            .map(|table| link.layout.part_extent(table.part()).used().start);
        for &symbol_id in &link.tables.got {
            let (table, size) = Got::relocations_of(config.mode, &resolved_symbols[symbol_id]);
            let next = &mut next[usize::from(table == SyntheticSection::RelaDynSymbol)];
            symbols[symbol_id].got_relocations = std::mem::replace(next, *next + size) as u32;
        }
        self.root.globals = self.store.new_list(&globals);
        self.root.symbols = self.store.new_list(&symbols);
        self.root.symbol_keys =
            KeyTable::new(&mut self.store, &resolution.slots.entries().collect::<Vec<_>>());
    }

    fn keep_files(
        &mut self,
        config: &LinkConfig,
        inputs: &[&'static InputFile],
        link: &Link,
        arrays: &[Arrays],
        hashes: IdVec<FileId, Option<ContentHash>>,
    ) {
        let resolution = &link.analysis.resolution;
        let mut files = Vec::new();
        let (unit_parts, mut units_end) = (UnitParts::new(&link.layout), Default::default());
        for ((id, candidate), arrays) in resolution.candidates.enumerated().zip(arrays) {
            let store = &mut self.store;
            let mut record = FileRecord {
                extract_reason: resolution.extract_reasons[id],
                symbol_refs: store.put(&arrays.symbol_refs),
                fixups: store.put(&arrays.fixups),
                chunks: store.put(&arrays.chunks),
                string_uses: store.put(&arrays.string_uses),
                local_symbol_ids: store.put(&arrays.local_symbol_ids),
                library_symbol_ids: store.put(&arrays.library_symbol_ids),
                ..FileRecord::default()
            };
            record.locate(&candidate.source);
            record.set_hash(hashes[id], record.extract_reason.is_loaded());
            record.flags.set(FileFlags::FORCED, candidate.is_forced);
            if let Some(object_index) = resolution.object_indexes[id] {
                let file = link.view(object_index);
                let slot = unit_parts
                    .slot(units_end, &link.file_layouts[object_index].chunks)
                    .inspect(|slot| units_end = slot.end);
                record.unit_slot = self.store.put(slot.as_slice());
                record.live_hash = live_hash(file.liveness);
                record.properties = self.root.properties_index(file.liveness.properties(config, file.object));
                self.root.loaded_bytes +=
                    if record.flags.contains(FileFlags::SHARED) { 0 } else { record.size };
            }
            if record.extract_reason.stage == LoadStage::FORCED {
                self.root.force_loaded.push((id, describe_forced_member(candidate.source, &config.naming)));
            }
            files.push(record);
        }

        let (mut next, paths_matter) = (1, config.parts.depends_on_paths());
        let mut records = Vec::new();
        for &input in inputs {
            let count = resolution
                .candidates
                .starting_at(FileId::new(next))
                .iter()
                .take_while(|file| std::ptr::eq(file.source.input, input))
                .count();
            let ids: Vec<FileId> = (next..next + count).map(FileId::new).collect();
            next += count;
            let mut record = InputRecord::new(input, paths_matter);
            record.files = self.store.put(&ids);
            records.push(record);
        }
        self.root.inputs = self.store.put(&records);
        self.root.search_hash = search_hash(inputs);
        self.root.files = self.store.new_list(&files);
        let sources =
            (0..).map(FileId).zip(resolution.candidates.iter().map(|candidate| candidate.source.input));
        self.hash_later(sources.skip(1).filter(|(file, _)| hashes[*file].is_none()).collect());
    }

    fn keep_tables(&mut self, config: &LinkConfig, link: &Link) {
        let Self { store, root, .. } = self;
        let resolution = &link.analysis.resolution;
        root.string_keys = KeyTable::new(store, &strings::records(link.strings.iter(), &link.string_cells));
        root.listed_names = store.put(&config.exports.listed_names());
        root.gdb_index = StoredIndex::new(store, link);
        root.had_units =
            link.layout.sections.iter().any(|section| section.name == b".debug_info" && section.has_header());
        root.plt = store.put(&link.tables.plt);

        let mut arrays: BTreeMap<PartId, Vec<Entry>> = BTreeMap::new();
        for (object, file_layout) in resolution.objects.iter().zip(&link.file_layouts) {
            let (reader, chunks) = (EntryReader::new(config.arch, object), file_layout.chunks.iter());
            for chunk in
                chunks.filter(|chunk| link.layout.part_extent(chunk.part).reserve.policy == Policy::Array)
            {
                if let Some(section) = chunk.plain_section() {
                    arrays.entry(chunk.part).or_default().push(reader.entry(section, chunk.offset));
                }
            }
        }
        for (part, entries) in arrays {
            root.arrays.entry(part).or_default().replace(store, &entries);
        }

        root.config_hash = config_hash(config);
        root.is_disputed = link.analysis.resolution.is_disputed;
        root.ties = link.analysis.resolution.ties.iter().copied().collect();
        root.layout = link.layout.clone();
        root.program = link.program.clone();
        root.libraries = link.analysis.libraries.clone();
        let needed = link.analysis.needed_libraries(config);
        root.needed = needed.iter().map(|library| (library.file, library.soname.clone())).collect();
    }
}

/// Starts the root with all that has to be read from the inputs, such as names, since the build may change
/// them once the output is published. Also returns the serialised dynamic symbols.
pub fn initial_root(config: &LinkConfig, link: &Link) -> (Root, Vec<u8>) {
    let (resolution, resolved_symbols) = (&link.analysis.resolution, &link.analysis.resolved_symbols);
    let defined = resolved_symbols
        .par_enumerated()
        .filter(|(_, resolved)| resolved.flags.contains(SymbolFlags::LINKER));
    let linker_symbols = defined.filter_map(|(symbol_id, _)| {
        Some((symbol_id, resolution.name(resolution.winner(symbol_id)?).to_vec()))
    });
    let kept_by_bounds: BTreeSet<_> =
        resolution.objects.par_iter().flat_map_iter(|object| object.sections_kept_by_bounds()).collect();
    let files = link.analysis.files();
    let watched = files.par_iter().filter(|file| checks::is_watched(config, file)).map(|file| file.object.id);
    let root = Root {
        watched: watched.collect(),
        gnu_warnings: link.analysis.gnu_warnings(),
        linker_symbols: linker_symbols.collect(),
        orphans: resolution.orphans.names().into_iter().map(<[u8]>::to_vec).collect(),
        bounded: bounded_sections(config, &resolution.orphans, |key| resolution.reference_flags_of(key)),
        kept_by_bounds: kept_by_bounds.into_iter().map(<[u8]>::to_vec).collect(),
        ..Root::default()
    };
    (root, postcard::to_stdvec(&link.tables.dynamic.symbols).expect("symbols are plain data"))
}
