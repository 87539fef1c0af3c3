//! A hash table in the store, from a name's or a string's key to a number. Nothing is ever removed.

use super::store::{Span, Store};
use crate::key::Key;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Slot {
    key: Key,
    value: u32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct KeyTable {
    slots: Span<Slot>,
    count: u32,
}

fn probes(key: Key, slots: usize) -> impl Iterator<Item = usize> {
    let home = key.home(slots);
    (home..slots).chain(0..home)
}

impl KeyTable {
    pub fn new(store: &mut Store, entries: &[(Key, u32)]) -> Self {
        let mut table = Self::default();
        table.refill(store, entries, entries.len() * 7 / 5 + 1024);
        table
    }

    fn refill(&mut self, store: &mut Store, entries: &[(Key, u32)], size: usize) {
        let mut slots = vec![Slot::zeroed(); size];
        for &(key, value) in entries {
            let free = probes(key, size)
                .find(|&index| slots[index].key.is_vacant())
                .expect("the table is larger than its entries");
            slots[free] = Slot { key, value };
        }
        *self = Self { slots: store.replace(self.slots, &slots), count: entries.len() as u32 };
    }

    /// The slot that holds the key, or else the one that would.
    #[inline]
    fn seek(&self, store: &Store, key: Key) -> (usize, Slot) {
        let slots = probes(key, self.slots.len()).map(|index| (index, *store.get(self.slots, index)));
        slots
            .into_iter()
            .find(|(_, slot)| slot.key == key || slot.key.is_vacant())
            .expect("the table is never full")
    }

    #[inline]
    pub fn find(&self, store: &Store, key: Key) -> Option<u32> {
        let (_, slot) = self.seek(store, key);
        (slot.key == key).then_some(slot.value)
    }

    /// Asks for each slot in advance, so that the cache misses overlap.
    pub fn find_all<'a>(&'a self, store: &'a Store, keys: &'a [Key]) -> impl Iterator<Item = Option<u32>> {
        const AHEAD: usize = 12;
        keys.iter().enumerate().map(move |(index, &key)| {
            keys.get(index + AHEAD).inspect(|later| store.prefetch(self.slots, later.home(self.slots.len())));
            self.find(store, key)
        })
    }

    pub fn insert(&mut self, store: &mut Store, key: Key, value: u32) {
        if self.count as usize > self.slots.len() / 6 * 5 {
            let used = store.slice(self.slots).iter().filter(|slot| !slot.key.is_vacant());
            let entries: Vec<_> = used.map(|slot| (slot.key, slot.value)).collect();
            self.refill(store, &entries, 2 * entries.len());
        }
        let (index, old) = self.seek(store, key);
        store.set(self.slots, index, &Slot { key, value });
        self.count += u32::from(old.key.is_vacant());
    }
}
