//! Adds and removes the names that the rewritten units have gained and lost.
//!
//! A name's slot and text never move. Its vector of units is changed in place, or moves if it outgrows its room.
//! When its last unit loses it, both are erased.

use super::{Units, section_name};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::gdb_index::{NameRecord, StoredIndex};
use crate::incremental::state::store::Store;
use crate::incremental::update::database::Database;
use crate::incremental::update::draft::Draft;
use crate::model::synthetic_section::SyntheticSection::GdbNames;
use crate::stages::gdb_index::Name;
use crate::stages::gdb_index::format::{self, NameTable, Slot, split_word, vector_word};
use foldhash::HashMap;
use std::collections::BTreeMap;

/// What happens to one name's vector. It also gets the units' new numbers.
#[derive(Default)]
struct Change {
    /// With old numbers.
    removed: Vec<u32>,
    /// With new numbers.
    added: Vec<u32>,
}

/// The hash table, as this update has changed it.
struct Table<'a> {
    old: NameTable<'a>,
    stored: &'a mut StoredIndex,
    /// By slot: the text of each new name.
    created: HashMap<u32, Vec<u8>>,
    /// The slots to write.
    slots: HashMap<u32, Slot>,
}

impl Table<'_> {
    fn old_slot(&self, position: u32) -> Slot {
        self.old.slots[position as usize]
    }

    /// Counts a name in or out of the slots that its search passes, and returns those that none passes now.
    fn count_passes(&self, store: &mut Store, text: &[u8], position: u32, change: i32) -> Vec<u32> {
        let passed = self.stored.shape.probes(format::hash(text)).take_while(|&other| other != position);
        let is_clear = |&other: &u32| {
            let passes = store.get(self.stored.passes, other as usize).strict_add_signed(change);
            store.set(self.stored.passes, other as usize, &passes);
            passes == 0
        };
        passed.filter(is_clear).collect()
    }

    fn find_or_create(&mut self, store: &mut Store, text: Vec<u8>) -> Result<u32, FullLinkReason> {
        let mut free = None;
        for position in self.stored.shape.probes(format::hash(&text)) {
            match (self.created.get(&position), self.old_slot(position)) {
                (Some(other), _) if *other == text => return Ok(position),
                (Some(_), _) => {}
                (None, Slot::TOMBSTONE) => free = free.or(Some(position)),
                (None, Slot::EMPTY) => {
                    self.stored.used_slots += u32::from(free.is_none());
                    free = free.or(Some(position));
                    break;
                }
                (None, slot) if self.old.text(slot) == text => return Ok(position),
                (None, _) => {}
            }
        }
        self.stored.name_count += 1;
        // A search for a name that is not there ends only at an empty slot.
        let has_room = self.stored.used_slots < self.stored.shape.slot_count;
        let position =
            free.filter(|_| has_room).ok_or_else(|| FullLinkReason::ReserveUsedUp(section_name()))?;
        self.count_passes(store, &text, position, 1);
        self.created.insert(position, text);
        Ok(position)
    }

    fn delete(&mut self, store: &mut Store, position: u32) {
        let mut clear = self.count_passes(store, self.old.text(self.old_slot(position)), position, -1);
        self.stored.name_count -= 1;
        self.slots.insert(position, Slot::TOMBSTONE);
        clear.extend((*store.get(self.stored.passes, position as usize) == 0).then_some(position));
        for position in clear.into_iter().filter(|position| !self.created.contains_key(position)) {
            if self.slots.get(&position).unwrap_or(&self.old_slot(position)) == &Slot::TOMBSTONE {
                self.slots.insert(position, Slot::EMPTY);
                self.stored.used_slots -= 1;
            }
        }
    }
}

/// Compares each unit's names with those that it had, and returns the changes by slot.
fn compare(
    store: &mut Store,
    table: &mut Table,
    units: &mut Units,
) -> Result<BTreeMap<u32, Change>, FullLinkReason> {
    let mut changes: BTreeMap<u32, Change> = BTreeMap::new();
    let remove = |changes: &mut BTreeMap<u32, Change>, record: &NameRecord, old: u32| {
        changes.entry(record.slot).or_default().removed.push(vector_word(Name::kind_in(record.tag), old));
    };
    for (old, unit) in &units.gone {
        store.slice(unit.names).iter().for_each(|record| remove(&mut changes, record, *old));
    }
    for (number, unit) in (0..).zip(&mut units.all) {
        let old_number = unit.old.unwrap_or(number);
        if old_number != number {
            store
                .slice(unit.record.names)
                .iter()
                .for_each(|record| _ = changes.entry(record.slot).or_default());
        }
        let Some((file, fresh)) = unit.fresh else { continue };
        let old = store.slice(unit.record.names);
        if old.iter().map(|record| record.tag).eq(fresh.names.iter().map(|name| name.tag)) {
            continue;
        }
        let old = old.to_vec();
        let (mut old, mut records) = (old.iter().peekable(), Vec::with_capacity(fresh.names.len()));
        for name in &fresh.names {
            while let Some(record) = old.next_if(|record| { record.tag } < name.tag) {
                remove(&mut changes, record, old_number);
            }
            records.push(match old.next_if(|record| { record.tag } == name.tag) {
                Some(&record) => record,
                None => {
                    let mut text = Vec::new();
                    file.scopes.spell(name, &mut text);
                    let slot = table.find_or_create(store, text)?;
                    changes.entry(slot).or_default().added.push(vector_word(Name::kind_in(name.tag), number));
                    NameRecord { tag: name.tag, slot }
                }
            });
        }
        old.for_each(|record| remove(&mut changes, record, old_number));
        unit.new_names = Some(records);
    }
    Ok(changes)
}

impl Change {
    /// New words take the places of those that go, so that few words change.
    fn apply(mut self, old: &[u32], numbers: &[u32]) -> Vec<u32> {
        self.removed.sort_unstable();
        let (mut words, mut vacant) = (Vec::with_capacity(old.len() + self.added.len()), Vec::new());
        for &word in old {
            if let Ok(index) = self.removed.binary_search(&word) {
                self.removed.remove(index);
                vacant.push(words.len());
            }
            let (kind, unit) = split_word(word);
            words.push(vector_word(kind, numbers[unit as usize]));
        }
        for index in vacant.into_iter().rev() {
            match self.added.pop() {
                Some(word) => words[index] = word,
                None => _ = words.swap_remove(index),
            }
        }
        words.append(&mut self.added);
        words
    }
}

pub(super) fn run(
    db: &mut Database,
    draft: &mut Draft,
    stored: &mut StoredIndex,
    units: &mut Units,
) -> Result<(), FullLinkReason> {
    let (layout, part) = (&db.state.root.layout, GdbNames.part());
    let old = NameTable::new(stored.shape, layout.table_bytes(GdbNames, draft.image));
    // The table's offset in the file, and the pool's in the file and in the section.
    let table_offset = layout.table_offset(GdbNames).unwrap_or_default();
    let (pool_offset, pool) = (
        table_offset + stored.shape.pool_start(),
        layout.part_extent(part).start + stored.shape.pool_start(),
    );
    let in_section = |offset: u32, start: usize, end: usize| {
        pool + u64::from(offset) + start as u64..pool + u64::from(offset) + end as u64
    };
    let mut table = Table { old, stored, created: HashMap::default(), slots: HashMap::default() };

    // All room is freed before any is taken.
    let mut unplaced = Vec::new();
    for (position, change) in compare(&mut db.state.store, &mut table, units)? {
        if table.created.contains_key(&position) {
            unplaced.push((position, change.added));
            continue;
        }
        let slot = table.old_slot(position);
        let old_words = old.vector(slot);
        let words = change.apply(&old_words, &units.numbers);
        let [old_size, size] = [&old_words, &words].map(|words| format::vector_size(words.len(), true));
        let kept_size = if words.is_empty() || size > old_size { 0 } else { size };
        draft.free(db, part, in_section(slot.vector, kept_size, old_size));
        if words.is_empty() {
            draft.free(db, part, in_section(slot.text, 0, format::text_size(old.text(slot).len(), true)));
            table.delete(&mut db.state.store, position);
        } else if kept_size == 0 {
            unplaced.push((position, words));
        } else {
            let mut bytes = Vec::with_capacity(size);
            format::push_vector(&words, true, &mut bytes);
            let pairs = bytes.chunks(4).zip(old.pool[slot.vector as usize..].chunks(4));
            for (offset, (new, old)) in (pool_offset + u64::from(slot.vector)..).step_by(4).zip(pairs) {
                if new != old {
                    draft.patch.write_field(offset, new);
                }
            }
        }
    }
    if table.stored.name_count > table.stored.shape.max_names() {
        return Err(FullLinkReason::ReserveUsedUp(section_name()));
    }

    let mut bytes = Vec::new();
    let mut place = |bytes: &mut Vec<u8>| {
        let offset = draft.allocate(db, part, bytes.len() as u64, 4)? - pool;
        draft.patch.write_field(pool_offset + offset, bytes);
        bytes.clear();
        Ok::<_, FullLinkReason>(offset as u32)
    };
    for (position, words) in unplaced {
        format::push_vector(&words, true, &mut bytes);
        let mut slot = Slot { vector: place(&mut bytes)?, ..table.old_slot(position) };
        if let Some(text) = table.created.get(&position) {
            format::push_text(text, true, &mut bytes);
            slot.text = place(&mut bytes)?;
        }
        table.slots.insert(position, slot);
    }
    for (position, slot) in table.slots {
        draft.patch.write_field(
            table_offset + u64::from(position) * size_of::<Slot>() as u64,
            bytemuck::bytes_of(&slot),
        );
    }
    Ok(())
}
