//! Reads every file's names and ranges again, and compares them with what `.gdb_index` holds.

use super::Verifier;
use crate::base::id::FileId;
use crate::incremental::state::gdb_index::{StoredIndex, UnitRecord};
use crate::incremental::update::gdb_index::numbers::filler;
use crate::model::synthetic_section::SyntheticSection::{GdbNames, GdbUnits};
use crate::stages::gdb_index::format::{self, NameTable, POOL_ZEROS, Slot, UnitEntry};
use crate::stages::gdb_index::{FileIndex, Name};
use crate::stages::layout::chunks::{ObjectView, SectionAddresses};
use foldhash::HashMap;
use relink_diagnostic::{Error, Result};

/// The words of each name's vector, by slot.
type Vectors = HashMap<u32, Vec<u32>>;

impl Verifier<'_> {
    pub(super) fn compare_gdb_index(
        &self,
        files: &[ObjectView],
        addresses_by_file: &[SectionAddresses],
    ) -> Result<()> {
        let Some(stored) = self.state.root.gdb_index else { return Ok(()) };
        let (store, table) =
            (&self.state.store, NameTable::new(stored.shape, self.layout.table_bytes(GdbNames, self.image)));
        let (entries, addresses) = format::read_units(self.layout.table_bytes(GdbUnits, self.image));
        let records = store.slice(stored.units);
        let front = stored.shape.front(&entries, addresses.len());
        self.expect("the header of .gdb_index", self.layout.table_offset(GdbUnits), &front)?;
        let fillers: Vec<_> = store.slice(self.state.root.unit_gaps).iter().map(filler).collect();
        let mut numbers: HashMap<UnitEntry, u32> = HashMap::default();
        ensure!(entries.len() == records.len(), "the number of units in .gdb_index differs");
        for (number, (&entry, record)) in (0..).zip(entries.iter().zip(records)) {
            let is_right = if record.file == FileId::NONE {
                fillers.contains(&entry)
            } else {
                numbers.insert(entry, number).is_none()
            };
            ensure!(is_right, "unit {number} of .gdb_index is neither a filler nor a unit of its own");
        }

        let (mut vectors, mut mains, mut address_count, mut text) =
            (Vectors::default(), Vec::new(), 0, Vec::new());
        for (file, section_addresses) in files.iter().zip(addresses_by_file) {
            let (index, source) =
                (FileIndex::read(self.config.arch, file.object, &file.liveness.live)?, file.object.source);
            let is_in_order = || entries.iter().filter(|entry| entry.signature().is_none()).is_sorted();
            ensure!(!index.has_cross_references || is_in_order(), "the units of .gdb_index are out of order");
            for unit in &index.units {
                let number = numbers.remove(&unit.entry(section_addresses));
                ensure!(number.is_some(), "{source}: .gdb_index lacks one of its units");
                let number = number.unwrap_or_default();
                let (kept, fresh) =
                    (records[number as usize], UnitRecord::new(self.files[file.object.id], &index, unit));
                let facts = |record: UnitRecord| (record.file, record.main, record.has_cross_references);
                let names = store.slice(kept.names);
                let has_names = names.iter().map(|name| name.tag).eq(unit.names.iter().map(|name| name.tag));
                ensure!(facts(kept) == facts(fresh) && has_names, "{source}: its kept names differ");
                for (name, record) in unit.names.iter().zip(names) {
                    text.clear();
                    index.scopes.spell(name, &mut text);
                    let held = table.text(table.slots[record.slot as usize]);
                    ensure!(held == text, "{source}: .gdb_index lacks {}", text.escape_ascii());
                    vectors
                        .entry(record.slot)
                        .or_default()
                        .push(format::vector_word(Name::kind_in(name.tag), number));
                    if let Some((language, _)) = unit.main.filter(|(_, main)| main.tag == name.tag) {
                        mains.push([language.0.into(), table.slots[record.slot as usize].text]);
                    }
                }
                let held = store
                    .slice(kept.addresses)
                    .iter()
                    .map(|&position| addresses.iter().rev().nth(position as usize).copied());
                let mut pair = [
                    held.collect::<Vec<_>>(),
                    unit.addresses(file.object, section_addresses, number).map(Some).collect(),
                ];
                pair.iter_mut().for_each(|entries| entries.sort_unstable());
                ensure!(pair[0] == pair[1], "{source}: its addresses in .gdb_index differ");
                address_count += unit.address_count();
            }
        }
        ensure!(
            numbers.is_empty() && address_count == addresses.len(),
            ".gdb_index has stale units or addresses"
        );
        let shortcuts = &self.layout.table_bytes(GdbNames, self.image)
            [stored.shape.table_size() as usize..stored.shape.pool_start() as usize];
        let is_named = |main: &[u32; 2]| bytemuck::bytes_of(main) == shortcuts;
        ensure!(
            mains.is_empty() && shortcuts.is_empty() || mains.iter().any(is_named),
            "the main function in .gdb_index differs"
        );
        self.compare_name_table(stored, table, vectors)
    }

    /// Each name can be found by its hash and has its units, and the section holds nothing else.
    fn compare_name_table(&self, stored: StoredIndex, table: NameTable, mut vectors: Vectors) -> Result<()> {
        let (mut passes, mut extents) = (vec![0; table.slots.len()], vec![(0, 0)]);
        let is_named = |&(_, &slot): &(u32, &Slot)| slot != Slot::EMPTY && slot != Slot::TOMBSTONE;
        for (position, &slot) in (0..).zip(table.slots).filter(is_named) {
            let (text, mut words) = (table.text(slot), table.vector(slot));
            let mut fresh = vectors.remove(&position).unwrap_or_default();
            [&mut words, &mut fresh].into_iter().for_each(|words| words.sort_unstable());
            ensure!(
                words == fresh && !words.is_empty(),
                "the units of {} in .gdb_index differ",
                text.escape_ascii()
            );
            for other in stored.shape.probes(format::hash(text)).take_while(|&other| other != position) {
                let slot = table.slots[other as usize];
                ensure!(
                    slot != Slot::EMPTY && table.text(slot) != text,
                    "{} is hidden in .gdb_index",
                    text.escape_ascii()
                );
                passes[other as usize] += 1;
            }
            extents.extend([(slot.text as usize, text.len()), (slot.vector as usize, 4 + 4 * words.len())]);
        }
        let used = table.slots.iter().filter(|&&slot| slot != Slot::EMPTY).count();
        let is_needed = |(&slot, &passes): (&Slot, &u32)| slot != Slot::TOMBSTONE || passes > 0;
        ensure!(
            passes == self.state.store.slice(stored.passes)
                && table.slots.iter().zip(&passes).all(is_needed)
                && (extents.len() / 2, used) == (stored.name_count as usize, stored.used_slots as usize),
            "the counts of the slots of .gdb_index differ"
        );

        extents[0].1 = POOL_ZEROS as usize;
        extents.push((table.pool.len(), 0));
        extents.sort_unstable();
        let between = |[(start, size), (next, _)]: &[(usize, usize); 2]| table.pool.get(start + size..*next);
        let is_zeros = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        let [front, back] = [GdbUnits, GdbNames].map(|table| self.layout.part_extent(table.part()));
        let in_file = |offset| self.layout.file_offset(GdbNames.part(), offset).unwrap_or_default() as usize;
        let reserves = [front.start..front.used().start, back.end..back.limit];
        ensure!(
            extents.array_windows().all(|pair| between(pair).is_some_and(is_zeros))
                && reserves
                    .iter()
                    .all(|range| is_zeros(&self.image[in_file(range.start)..in_file(range.end)])),
            ".gdb_index holds something that was deleted"
        );
        Ok(())
    }
}
