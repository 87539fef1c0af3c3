//! Replaces the address entries of the rewritten units.
//!
//! The entries are in no order, but no position may be left unused. So new entries take the places of old ones,
//! and if there are fewer, the entries at the front move into the places that are left.

use super::Units;
use crate::incremental::update::database::Database;
use crate::incremental::update::draft::Draft;
use crate::incremental::update::files::OpenFiles;
use crate::incremental::update::place::Placed;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gdb_index::format::AddressEntry;

/// Returns the new number of entries.
pub(super) fn run(
    db: &Database,
    open_files: &OpenFiles,
    draft: &mut Draft,
    placed: &Placed,
    units: &mut Units,
    old: &[AddressEntry],
) -> usize {
    let (store, layout) = (&db.state.store, &db.state.root.layout);
    let old_entry = |position: u32| old[old.len() - 1 - position as usize];
    let mut free: Vec<u32> =
        units.gone.iter().flat_map(|(_, record)| store.slice(record.addresses)).copied().collect();
    let (mut entries, mut renumbered) = (Vec::new(), Vec::new());
    for (number, unit) in (0..).zip(&mut units.all) {
        if let Some((_, fresh)) = unit.fresh {
            free.extend(store.slice(unit.record.addresses));
            let file = &unit.record.file;
            entries.extend(fresh.addresses(
                &open_files[file].object,
                &placed.files[file].section_addresses,
                number,
            ));
            unit.new_addresses = Some(Vec::new());
        } else if unit.old != Some(number) {
            renumbered.extend(store.slice(unit.record.addresses));
        }
    }
    free.sort_unstable();
    let (old_count, count) = (old.len() as u32, (old.len() + entries.len() - free.len()) as u32);
    let kept_entry = |position| AddressEntry {
        unit: units.numbers[old_entry(position).unit as usize],
        ..old_entry(position)
    };
    entries
        .extend((count..old_count).filter(|position| free.binary_search(position).is_err()).map(kept_entry));

    let end = layout.table_offset(SyntheticSection::GdbNames).unwrap_or_default();
    let mut write = |position: u32, entry: AddressEntry| {
        // Past the reserve, the update is given up later.
        let offset = end.saturating_sub((u64::from(position) + 1) * size_of::<AddressEntry>() as u64);
        draft.patch.write_field(offset, bytemuck::bytes_of(&entry));
    };
    renumbered
        .into_iter()
        .filter(|&position| position < count)
        .for_each(|position| write(position, kept_entry(position)));
    for (position, entry) in free.into_iter().chain(old_count..count).zip(entries) {
        write(position, entry);
        let unit = &mut units.all[entry.unit as usize];
        let staying =
            || store.slice(unit.record.addresses).iter().copied().filter(|&old| old < count).collect();
        unit.new_addresses.get_or_insert_with(staying).push(position);
    }
    count as usize
}
