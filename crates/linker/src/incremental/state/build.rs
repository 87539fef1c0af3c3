//! Makes the state from a full link. For a large program this runs after the build has gone on.

use super::arrays::Entry;
use super::hashes::{ContentHash, can_wait, content_hash};
use super::keys::KeyTable;
use super::records::*;
use super::store::Store;
use super::strings::{self, StringUses};
use super::units::UnitParts;
use super::{Root, State, bounded_sections, rules_hash};
use crate::base::id::{FileId, NameId, PartId};
use crate::checks::{self, Subject};
use crate::config::Rules;
use crate::full::program::Link;
use crate::full::write::Emitted;
use crate::input::InputFile;
use crate::model::symbol::Class;
use crate::model::symbol_ref::Role;
use crate::model::synthetic_section::Table;
use crate::stages::emit::relocate::Site;
use crate::stages::layout::chunks::Content;
use crate::stages::layout::reserve::Policy;
use crate::stages::resolve::members::Stage;
use crate::stages::resolve::rescue::describe_rescued_member;
use crate::stages::synthetic::got::Got;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::Ordering::Relaxed;

/// By file: the hashes that cannot wait.
pub fn urgent_hashes(link: &Link, clock: i64) -> Vec<Option<ContentHash>> {
    let candidates = link.analysis.resolution.candidates.par_iter();
    candidates.map(|file| (!can_wait(file.source.input, clock)).then(|| content_hash(&file.source))).collect()
}

/// One file's arrays.
#[derive(Default)]
struct Arrays {
    mentions: Vec<MentionRecord>,
    sites: Vec<Site>,
    pieces: Vec<PieceRecord>,
    string_uses: Vec<u8>,
    local_names: Vec<NameId>,
    library_names: Vec<NameId>,
}

fn arrays(link: &Link, emitted: &Emitted, file: usize) -> Arrays {
    let resolution = &link.analysis.resolution;
    if !resolution.causes[file].is_loaded() {
        return Arrays {
            mentions: MentionRecord::offers(resolution.candidates[file].offers.iter().copied()),
            ..Arrays::default()
        };
    }
    let position = resolution.positions[file] as usize;
    let contributor = link.contributor(position);
    let object = contributor.object;
    let order = record_order(object);
    let mut mentions = mention_records(object, &order, Some(contributor.marks));
    Arrays {
        sites: arrange_sites(&mut mentions, &order, &emitted.traces[position].sites),
        mentions,
        library_names: library_names(object),
        string_uses: StringUses::new(contributor.strings, Some(&link.string_cells.values)).encode(),
        pieces: piece_records(&link.layout, contributor, &link.shares[position].pieces)
            .into_iter()
            .map(|(record, _)| record)
            .collect(),
        local_names: object
            .mentions
            .iter()
            .filter(|mention| object.is_local_name(mention))
            .map(|mention| mention.name)
            .collect(),
    }
}

/// `root` has the fields that the link itself does not decide.
pub fn build(
    rules: &Rules,
    inputs: &[&'static InputFile],
    link: &Link,
    emitted: &Emitted,
    hashes: Vec<Option<ContentHash>>,
    root: Root,
) -> io::Result<State> {
    let resolution = &link.analysis.resolution;
    let arrays: Vec<Arrays> =
        (0..resolution.candidates.len()).into_par_iter().map(|file| arrays(link, emitted, file)).collect();
    let items: usize = arrays
        .iter()
        .map(|file| {
            file.mentions.len() + file.sites.len() + file.pieces.len() + file.string_uses.len() / 8 + 16
        })
        .sum();
    let capacity = 64 * (items + link.string_cells.values.len())
        + 256 * link.analysis.targets.len()
        + link.layout.file_size as usize
        + (16 << 20);
    let mut state = State::new(Store::create(capacity)?, root);
    state.keep_names(rules, link, emitted, &arrays);
    state.keep_files(rules, inputs, link, &arrays, hashes);
    state.keep_tables(rules, link);
    state.root.digest = emitted.digest;
    Ok(state)
}

impl State {
    fn keep_names(&mut self, rules: &Rules, link: &Link, emitted: &Emitted, arrays: &[Arrays]) {
        let (resolution, targets) = (&link.analysis.resolution, &link.analysis.targets);
        let mut names: Vec<NameRecord> = (0..targets.len() as u32)
            .into_par_iter()
            .map(NameId)
            .map(|name| {
                let cell = resolution.cell(name);
                let mut record = NameRecord::unresolved();
                (record.target, record.facts, record.group_owner) =
                    (targets[name.index()], cell.facts(), cell.group_owner());
                if let Some(((file, _), standing)) = cell.winner().zip(resolution.winning_standing(name)) {
                    (record.winner, record.standing) = (file, Role::of(standing));
                }
                if let Some(supporter) = cell.supporter.load(Relaxed).checked_sub(1) {
                    (record.supporter, record.parent) = (FileId(supporter), NameId::ROOT);
                }
                record
            })
            .collect();

        let mut ends = vec![0usize; names.len() + 1];
        arrays.iter().flat_map(|file| &file.mentions).for_each(|record| ends[record.name.index() + 1] += 1);
        (1..ends.len()).for_each(|index| ends[index] += ends[index - 1]);
        let mut mentioners = vec![Mentioner::new(FileId::INTERNAL, Role(0)); ends[names.len()]];
        for (file, arrays) in (0..).map(FileId).zip(arrays) {
            for record in &arrays.mentions {
                mentioners[ends[record.name.index()]] = Mentioner::new(file, record.role);
                ends[record.name.index()] += 1;
                // An object may mention a name twice, and reach it again after passing through it.
                let name = &mut names[record.name.index()];
                if name.supporter == file
                    && name.parent == NameId::ROOT
                    && record.entry != NameId::NONE
                    && record.entry != record.name
                {
                    name.parent = record.entry;
                }
            }
        }
        let mut start = 0;
        for (name, end) in names.iter_mut().zip(ends) {
            name.mentioners = self.store.put(&mentioners[std::mem::replace(&mut start, end)..end]);
        }

        let globals: Vec<NameId> =
            emitted.traces.iter().flat_map(|trace| &trace.globals).map(|&(name, _)| name).collect();
        globals.iter().zip(1..).for_each(|(name, slot)| names[name.index()].symbol_slot = slot);
        link.tables
            .dynamic
            .symbols
            .iter()
            .for_each(|symbol| names[symbol.name.index()].listing = listing_of(symbol));
        let mut next =
            [Table::Relative, Table::Symbolic].map(|table| link.layout.place(table.part()).used().start);
        for name in &link.tables.got {
            let (table, size) = Got::relocations_of(rules.mode, &targets[name.index()]);
            let next = &mut next[usize::from(table == Table::Symbolic)];
            names[name.index()].got_relocations = std::mem::replace(next, *next + size) as u32;
        }
        self.root.globals = self.store.new_list(&globals);
        self.root.names = self.store.new_list(&names);
        self.root.name_keys = KeyTable::new(&mut self.store, &resolution.names.entries().collect::<Vec<_>>());
    }

    fn keep_files(
        &mut self,
        rules: &Rules,
        inputs: &[&'static InputFile],
        link: &Link,
        arrays: &[Arrays],
        hashes: Vec<Option<ContentHash>>,
    ) {
        let resolution = &link.analysis.resolution;
        let mut files = Vec::new();
        let (unit_parts, mut units_end) = (UnitParts::new(&link.layout), Default::default());
        for (index, (candidate, arrays)) in resolution.candidates.iter().zip(arrays).enumerate() {
            let store = &mut self.store;
            let mut record = FileRecord {
                hash: hashes[index].unwrap_or_default(),
                cause: resolution.causes[index],
                mentions: store.put(&arrays.mentions),
                sites: store.put(&arrays.sites),
                pieces: store.put(&arrays.pieces),
                string_uses: store.put(&arrays.string_uses),
                local_names: store.put(&arrays.local_names),
                library_names: store.put(&arrays.library_names),
                ..FileRecord::default()
            };
            record.locate(&candidate.source);
            record.flags.set(FileFlags::RESCUED, candidate.is_rescued);
            if record.cause.is_loaded() {
                let position = resolution.positions[index] as usize;
                let file = link.contributor(position);
                let slot = unit_parts
                    .slot(units_end, &link.shares[position].pieces)
                    .inspect(|slot| units_end = slot.end);
                record.unit_slot = self.store.put(slot.as_slice());
                record.live_hash = live_hash(file.marks);
                record.traits = self.root.traits_index(file.marks.traits(rules, file.object));
                self.root.loaded_bytes +=
                    if record.flags.contains(FileFlags::SHARED) { 0 } else { record.size };
            }
            if record.cause.stage == Stage::RESCUED {
                self.root
                    .rescued
                    .push((FileId(index as u32), describe_rescued_member(candidate.source, &rules.naming)));
            }
            files.push(record);
        }

        let (mut next, paths_matter) = (1, rules.parts.depends_on_paths());
        let mut records = Vec::new();
        for &input in inputs {
            let count = resolution.candidates[next..]
                .iter()
                .take_while(|file| std::ptr::eq(file.source.input, input))
                .count();
            let ids: Vec<FileId> = (next..next + count).map(|id| FileId(id as u32)).collect();
            next += count;
            let mut record = InputRecord::new(input, paths_matter);
            record.files = self.store.put(&ids);
            records.push(record);
        }
        self.root.inputs = self.store.put(&records);
        self.root.files = self.store.new_list(&files);
        let sources =
            (0..).map(FileId).zip(resolution.candidates.iter().map(|candidate| candidate.source.input));
        self.hash_later(sources.skip(1).filter(|(file, _)| hashes[file.index()].is_none()).collect());
    }

    fn keep_tables(&mut self, rules: &Rules, link: &Link) {
        let Self { store, root, .. } = self;
        let resolution = &link.analysis.resolution;
        root.string_keys = KeyTable::new(store, &strings::records(link.strings.iter(), &link.string_cells));
        root.listed_names = store.put(&rules.exports.listed_names());
        root.plt = store.put(&link.tables.plt);

        let mut arrays: BTreeMap<PartId, Vec<Entry>> = BTreeMap::new();
        for (object, share) in resolution.objects.iter().zip(&link.shares) {
            let pieces = share.pieces.iter().filter(|piece| piece.content == Content::Section);
            for piece in pieces.filter(|piece| link.layout.place(piece.part).room.policy == Policy::Packed) {
                arrays.entry(piece.part).or_default().push(Entry::new(
                    object,
                    piece.index as usize,
                    piece.offset,
                ));
            }
        }
        for (part, entries) in arrays {
            root.arrays.entry(part).or_default().replace(store, &entries);
        }

        root.rules_hash = rules_hash(rules);
        root.layout = link.layout.clone();
        root.program = link.program.clone();
        root.libraries = link.analysis.libraries.clone();
        let needed = link.analysis.needed_libraries(rules);
        root.needed = needed.iter().map(|library| (library.file, library.soname.clone())).collect();
    }
}

/// What has to be copied out of the inputs before the build is free to change them.
pub fn spellings(rules: &Rules, link: &Link) -> (Root, Vec<u8>) {
    let (resolution, targets) = (&link.analysis.resolution, &link.analysis.targets);
    let defined = targets.par_iter().enumerate().filter(|(_, target)| target.class.contains(Class::LINKER));
    let linker_names = defined.filter_map(|(name, _)| {
        let (position, mention) = resolution.winner(NameId(name as u32))?;
        Some((NameId(name as u32), resolution.objects[position].mention_text(mention).to_vec()))
    });
    let kept_by_bounds: BTreeSet<_> =
        resolution.objects.par_iter().flat_map_iter(|object| object.sections_kept_by_bounds()).collect();
    let files = link.analysis.files();
    let watched = files.par_iter().filter(|file| checks::is_watched(rules, file)).map(|file| file.object.id);
    let root = Root {
        watched: watched.collect(),
        notices: link.analysis.notices(),
        linker_names: linker_names.collect(),
        orphans: resolution.orphans.names().into_iter().map(<[u8]>::to_vec).collect(),
        bounded: bounded_sections(rules, &resolution.orphans, |key| resolution.facts_of(key)),
        kept_by_bounds: kept_by_bounds.into_iter().map(<[u8]>::to_vec).collect(),
        ..Root::default()
    };
    (root, postcard::to_stdvec(&link.tables.dynamic.symbols).expect("symbols are plain data"))
}
