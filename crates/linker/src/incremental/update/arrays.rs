//! Lays out again each array, such as `.init_array`, in which a rewritten or dropped file has or had
//! sections.
//!
//! An array keeps its order and has no gaps, so one new entry moves all that follow it. This step joins the
//! stored entries of the unchanged files with the new ones of the rewritten files, and sorts them by the full
//! link's rule. It gives the offset of every entry, and the [`Shift`]s that move entries of unchanged files.

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::shifts::Shift;
use super::worklist::{Task, Worklist};
use super::{gc, scripts};
use crate::base::id::{FileId, OutputSectionIndex, PartId, SectionIndex, SymbolId};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::linker_symbols::bound_keys;
use crate::config::parts::is_c_identifier;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::arrays::{self as stored_arrays, Entry, EntryFlags, EntryReader, EntryRecord};
use crate::model::object::sections::SectionKind;
use crate::stages::layout::chunks::FileLayout;
use crate::stages::layout::reserve::Policy;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// The new offset of each input section in the arrays that were laid out again.
pub type ArrayOffsets = HashMap<(FileId, SectionIndex), u64>;

type Arrays = BTreeMap<PartId, Vec<Entry>>;

/// A full link defines no `__start_` and `__stop_` symbols for an array with no entries. Returns those
/// symbols for each array that has lost its last entry, or has one again, so that they are described again.
pub fn note_emptied(db: &mut Database, open_files: &OpenFiles, worklist: &Worklist) -> Vec<SymbolId> {
    let root = &db.state.root;
    let sections = worklist.rewritten().iter().flat_map(|file| &open_files[file].object.sections);
    let present: HashSet<PartId> =
        sections.filter(|section| section.kind.is_copied()).map(|section| section.part).collect();
    let mut emptied = Vec::new();
    for (&part, array) in root.arrays.iter().filter(|(part, _)| !present.contains(part)) {
        let records = array.records;
        let stays = |record: &EntryRecord| !worklist.is_replaced(record.file);
        let name =
            root.layout.section_of(part).map(|section| &section.name).filter(|name| is_c_identifier(name));
        emptied.extend(
            name.filter(|_| !(0..records.len()).any(|index| stays(db.state.store.get(records, index))))
                .cloned(),
        );
    }
    let flipped = emptied
        .iter()
        .chain(&root.emptied)
        .filter(|name| emptied.contains(name) != root.emptied.contains(name));
    let symbol_ids = flipped.flat_map(|name| bound_keys(name)).filter_map(|key| db.state.find(key)).collect();
    db.orphans.emptied.clone_from(&emptied);
    db.state.root.emptied = emptied;
    symbol_ids
}

/// If an entry of an unchanged file moves, that file is rewritten too, unless a [`Shift`] can move the entry.
pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    draft: &mut Draft,
) -> Result<(ArrayOffsets, Vec<Shift>), FullLinkReason> {
    gc::mark_added(db, open_files, worklist)?;
    let replaced: HashSet<FileId> = worklist.replaced().collect();
    let arrays = gather_arrays(db, open_files, worklist, &replaced);
    let old_sizes: IdVec<OutputSectionIndex, u64> =
        db.state.root.layout.sections.iter().map(|section| section.size).collect();
    let offsets = lay_out_arrays(db, draft, &arrays)?;
    clear_gaps(db, draft, &arrays, &offsets, &old_sizes);

    let (mut array_offsets, mut shifts, mut offsets) =
        (ArrayOffsets::default(), Vec::new(), offsets.into_iter());
    for (part, mut entries) in arrays {
        for (entry, offset) in entries.iter_mut().zip(&mut offsets) {
            let EntryRecord { file, section, flags, .. } = entry.record;
            match flags.contains(EntryFlags::MOVABLE) {
                _ if entry.range().start == offset || replaced.contains(&file) => {}
                false => worklist.add(Task::Rewrite(file)),
                true => shifts.push(Shift { part, entry: *entry, to: offset }),
            }
            entry.record.offset = offset;
            array_offsets.insert((file, section), offset);
        }
        db.state.root.arrays.entry(part).or_default().replace(&mut db.state.store, &entries);
    }
    Ok((array_offsets, shifts))
}

fn is_scripted(db: &Database, part: PartId) -> bool {
    db.state.root.layout.section_of(part).is_some_and(|section| section.is_from_script)
}

/// The arrays in which the `replaced` files have or had entries, with all their entries in order.
fn gather_arrays(
    db: &Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    replaced: &HashSet<FileId>,
) -> Arrays {
    let (root, store) = (&db.state.root, &db.state.store);
    let is_array = |part: &PartId| root.layout.part_extent(*part).reserve.policy == Policy::Array;
    let old_chunks = replaced.iter().flat_map(|&file| store.slice(db.state.file(file).chunks));
    let mut arrays: Arrays =
        old_chunks.map(|chunk| chunk.part).filter(is_array).map(|part| (part, Vec::new())).collect();
    for file in worklist.rewritten().iter().map(|file| &open_files[file]) {
        let reader = EntryReader::new(db.config.arch, &file.object);
        for (index, section) in file.object.sections.enumerated() {
            let is_plain = matches!(section.kind, SectionKind::Allocated | SectionKind::Unallocated);
            if file.liveness().live[index] && is_plain && is_array(&section.part) {
                arrays.entry(section.part).or_default().push(reader.entry(index, 0));
            }
        }
    }
    // In a script's section, one part's growth moves those after it.
    let section_of = |part: PartId| root.layout.part_extent(part).section;
    let scripted: HashSet<_> =
        arrays.keys().filter(|&&part| is_scripted(db, part)).map(|&part| section_of(part)).collect();
    if !scripted.is_empty() {
        let all = root.layout.part_extents.indexes().filter(is_array);
        all.filter(|&part| scripted.contains(&section_of(part)))
            .for_each(|part| _ = arrays.entry(part).or_default());
    }
    for (&part, entries) in &mut arrays {
        let stored = root.arrays.get(&part).into_iter().flat_map(|array| array.entries(store));
        entries.extend(stored.filter(|entry| !replaced.contains(&entry.record.file)));
        stored_arrays::sort(
            db.config,
            &root.layout,
            part,
            entries,
            |file| db.rank(file),
            |file| db.source(file),
        );
    }
    arrays
}

/// Returns the offsets of all entries, in the order of `arrays`.
fn lay_out_arrays(db: &mut Database, draft: &mut Draft, arrays: &Arrays) -> Result<Vec<u64>, FullLinkReason> {
    let (mut scripted_parts, mut scripted) = (Vec::new(), FileLayout::default());
    let mut offsets = Vec::new();
    for (&part, entries) in arrays {
        let layout = &db.state.root.layout;
        let (start, address) = (layout.part_extent(part).start, layout.address(part, 0));
        let chunks = entries.iter().map(|entry| entry.chunk(part));
        // The output section cannot move, so an entry cannot ask for more alignment than its address has.
        let has_room = layout.section_of(part).is_some_and(|section| section.capacity > 0);
        if has_room && chunks.clone().any(|chunk| !address.is_multiple_of(chunk.alignment())) {
            return Err(FullLinkReason::SectionChanged(db.section_name(part)));
        }
        if is_scripted(db, part) {
            scripted_parts.push(part);
            offsets.extend(chunks.clone().map(|_| None));
            scripted.chunks.extend(chunks);
            continue;
        }
        let end = chunks.fold(start, |end, chunk| {
            *offsets.push_mut(None).insert(end.next_multiple_of(chunk.alignment())) + chunk.size
        });
        db.resize(part, end - start)?;
    }
    if !scripted_parts.is_empty() {
        scripts::replay_and_write(db, draft, (&scripted_parts, &mut scripted), false)?;
    }
    let mut scripted = scripted.chunks.iter().map(|chunk| chunk.offset);
    Ok(offsets.into_iter().filter_map(|offset| offset.or_else(|| scripted.next())).collect())
}

/// Zeroes the bytes between and after the entries, which may still hold old ones.
fn clear_gaps(
    db: &Database,
    draft: &mut Draft,
    arrays: &Arrays,
    offsets: &[u64],
    old_sizes: &IdSlice<OutputSectionIndex, u64>,
) {
    let layout = &db.state.root.layout;
    let mut taken: BTreeMap<OutputSectionIndex, Vec<Range<u64>>> = BTreeMap::new();
    let mut offsets = offsets.iter();
    for (&part, entries) in arrays {
        let ranges =
            entries.iter().zip(&mut offsets).map(|(entry, &offset)| offset..offset + entry.record.size);
        taken
            .entry(layout.part_extent(part).section.expect("an array has a section"))
            .or_default()
            .extend(ranges);
    }
    for (_, extent) in layout.part_extents.enumerated().filter(|(part, _)| !arrays.contains_key(part)) {
        extent
            .section
            .and_then(|section| taken.get_mut(&section))
            .into_iter()
            .for_each(|ranges| ranges.push(extent.start..extent.limit));
    }
    for (index, mut ranges) in taken {
        let section = &layout.sections[index];
        let last = (section.lead + old_sizes[index]).max(section.size);
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        let mut end = 0;
        for range in
            ranges.into_iter().chain(std::iter::once(last..last)).filter(|_| section.attributes.has_bytes())
        {
            if range.start > end {
                draft.patch.clear(section.offset + end, range.start - end);
            }
            end = end.max(range.end);
        }
    }
}
