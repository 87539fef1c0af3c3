//! Brings `.gdb_index` up to date.
//!
//! It takes the placed files, and reads the names of their units again. A unit keeps its number if it can
//! ([`numbers`]), so only the names that it has gained or lost are touched ([`names`]), and its own address entries
//! ([`addresses`]). The list of units is made again, at 16 bytes for each.

mod addresses;
mod names;
pub mod numbers;

use super::database::Database;
use super::draft::Draft;
use super::files::OpenFiles;
use super::place::Placed;
use super::worklist::Worklist;
use crate::base::id::FileId;
use crate::base::parallel::in_order;
use crate::base::timing;
use crate::config::LinkConfig;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::State;
use crate::incremental::state::gdb_index::{NameRecord, StoredIndex, UnitRecord};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gdb_index::format::{self, AddressEntry, MAX_UNITS, UnitEntry};
use crate::stages::gdb_index::{FileIndex, IndexedUnit};
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::Result;

/// A unit of the updated program.
struct Unit<'a> {
    entry: UnitEntry,
    /// Its old number, or that of the unit that it replaces.
    old: Option<u32>,
    /// Still with the old names and addresses.
    record: UnitRecord,
    /// If its file is rewritten.
    fresh: Option<(&'a FileIndex, &'a IndexedUnit)>,
    /// These two are set if they have changed.
    new_names: Option<Vec<NameRecord>>,
    new_addresses: Option<Vec<u32>>,
}

impl Unit<'_> {
    fn new(entry: UnitEntry, old: Option<u32>, record: UnitRecord) -> Self {
        Self { entry, old, record, fresh: None, new_names: None, new_addresses: None }
    }
}

/// The units before and after the update.
struct Units<'a> {
    /// By new number.
    all: Vec<Unit<'a>>,
    /// Those that no unit replaces, with their old numbers.
    gone: Vec<(u32, UnitRecord)>,
    /// From old numbers to new ones.
    numbers: Vec<u32>,
}

fn section_name() -> String {
    SyntheticSection::GdbNames.section_name().into()
}

/// Reads the rewritten files' debug info, if the output is to have an index. It needs no addresses, so it can run
/// beside other steps.
pub fn read(
    config: &LinkConfig,
    open_files: &OpenFiles,
    worklist: &Worklist,
) -> Result<Vec<(FileId, FileIndex)>> {
    let files = worklist.rewritten().iter().filter(|_| config.has_gdb_index);
    let files: Vec<_> = files.map(|file| &open_files[file]).collect();
    in_order(files.par_iter().with_max_len(1).map(|opened| {
        Ok((opened.object.id, FileIndex::read(config.arch, &opened.object, &opened.liveness().live)?))
    }))
}

pub fn run(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
    draft: &mut Draft,
    placed: &Placed,
    files: Vec<(FileId, FileIndex)>,
) -> Result<(), FullLinkReason> {
    let Some(mut stored) = db.state.root.gdb_index else { return check_still_none(db, &files) };
    let old_part = db.state.root.layout.table_bytes(SyntheticSection::GdbUnits, draft.image);
    let (old_entries, old_addresses) = format::read_units(old_part);
    let mut units = pair_units(db, worklist, placed, &files, stored, &old_entries)?;
    if files.iter().any(|(_, file)| file.hides_names) {
        return Err(FullLinkReason::SectionGone(section_name()));
    }
    numbers::assign(db.state, &mut units, &old_entries);
    if units.all.len() >= MAX_UNITS {
        return Err(FullLinkReason::ReserveUsedUp(section_name()));
    }
    names::run(db, draft, &mut stored, &mut units)?;
    let address_count = addresses::run(db, open_files, draft, placed, &mut units, old_addresses);
    let entries: Vec<_> = units.all.iter().map(|unit| unit.entry).collect();
    write_front(db, draft, stored.shape.front(&entries, address_count), address_count)?;
    draft.fill_holes(db)?;
    db.state.root.layout.measure_sections();
    store(db.state, stored, units);
    // The process is about to end, which frees it all at once.
    std::mem::forget(files);
    timing::mark("index debug info");
    Ok(())
}

/// An output has no index if it has no units, or if one hid its names. The first units bring the section.
fn check_still_none(db: &Database, files: &[(FileId, FileIndex)]) -> Result<(), FullLinkReason> {
    let has_units = files.iter().any(|(_, file)| !file.units.is_empty());
    if has_units && !db.state.root.had_units {
        return Err(FullLinkReason::NewSection(section_name()));
    }
    Ok(())
}

/// Lists the units in no order. A rewritten file's compile units replace its old ones in turn, and a type unit
/// replaces the one with its signature.
fn pair_units<'a>(
    db: &Database,
    worklist: &Worklist,
    placed: &Placed,
    files: &'a [(FileId, FileIndex)],
    stored: StoredIndex,
    old_entries: &[UnitEntry],
) -> Result<Units<'a>, FullLinkReason> {
    let records = db.state.store.slice(stored.units);
    let identity = |file: FileId, entry: UnitEntry| entry.signature().ok_or(file);
    let (mut all, mut replaced) = (Vec::new(), HashMap::<_, Vec<u32>>::default());
    // The old and the new units' main functions. The section names one, and that cannot change.
    let mut mains = [Vec::new(), Vec::new()];
    for (number, (&entry, &record)) in (0..).zip(old_entries.iter().zip(records)) {
        if worklist.is_replaced(record.file) {
            replaced.entry(identity(record.file, entry)).or_default().push(number);
            mains[0].push(record.main);
        } else if record.file != FileId::NONE {
            all.push(Unit::new(entry, Some(number), record));
        }
    }
    for numbers in replaced.values_mut() {
        numbers.sort_unstable_by_key(|&number| std::cmp::Reverse(old_entries[number as usize]));
    }
    for (file, index) in files {
        for unit in &index.units {
            let entry = unit.entry(&placed.files[file].section_addresses);
            let old = replaced.get_mut(&identity(*file, entry)).and_then(Vec::pop);
            let UnitRecord { names, addresses, .. } =
                old.map_or_else(UnitRecord::spare, |old| records[old as usize]);
            let record = UnitRecord { names, addresses, ..UnitRecord::new(*file, index, unit) };
            mains[1].push(record.main);
            all.push(Unit { fresh: Some((index, unit)), ..Unit::new(entry, old, record) });
        }
    }
    for mains in &mut mains {
        mains.retain(|&main| main != 0);
        mains.sort_unstable();
    }
    if mains[0] != mains[1] {
        return Err(FullLinkReason::SectionChanged(section_name()));
    }
    let mut gone: Vec<_> = replaced.into_values().flatten().map(|old| (old, records[old as usize])).collect();
    gone.sort_unstable_by_key(|&(old, _)| old);
    Ok(Units { all, gone, numbers: Vec::new() })
}

/// Writes the header and the list of units before the address entries, and clears what the part no longer uses.
fn write_front(
    db: &mut Database,
    draft: &mut Draft,
    front: Vec<u8>,
    address_count: usize,
) -> Result<(), FullLinkReason> {
    /// The list is written in pieces, since those that are as before are skipped.
    const PIECE_SIZE: usize = 4096;
    let table = SyntheticSection::GdbUnits;
    let start = |db: &Database| db.state.root.layout.table_offset(table).unwrap_or_default();
    let old_start = start(db);
    db.resize(table.part(), (front.len() + address_count * size_of::<AddressEntry>()) as u64)?;
    let new_start = start(db);
    if new_start > old_start {
        draft.patch.write(old_start, vec![0; (new_start - old_start) as usize]);
    }
    for (offset, piece) in (new_start..).step_by(PIECE_SIZE).zip(front.chunks(PIECE_SIZE)) {
        draft.patch.write_field(offset, piece);
    }
    Ok(())
}

/// Stores the units' records. Only the next link needs them, so the write is deferred.
fn store(state: &mut State, mut stored: StoredIndex, Units { all, gone, .. }: Units) {
    let units: Vec<_> =
        all.into_iter().map(|unit| (unit.record, unit.new_names, unit.new_addresses)).collect();
    state.defer(move |State { store, root, .. }| {
        for (_, record) in gone {
            store.replace(record.names, &[]);
            store.replace(record.addresses, &[]);
        }
        let mut records = Vec::new();
        for (mut record, names, addresses) in units {
            names.inspect(|names| record.names = store.replace(record.names, names));
            addresses.inspect(|addresses| record.addresses = store.replace(record.addresses, addresses));
            records.push(record);
        }
        stored.units = store.replace(stored.units, &records);
        root.gdb_index = Some(stored);
    });
}
