//! A hash table in the store, from the key of a symbol or merged string to a small record. It probes
//! linearly.

use super::store::{Span, Store};
use crate::base::key::Key;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Slot<T> {
    key: Key,
    value: T,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct KeyTable<T: Pod> {
    slots: Span<Slot<T>>,
    count: u32,
}

impl<T: Pod> Default for KeyTable<T> {
    fn default() -> Self {
        Self { slots: Span::default(), count: 0 }
    }
}

fn probes(start: usize, slots: usize) -> impl Iterator<Item = usize> {
    (start..slots).chain(0..start)
}

impl<T: Pod> KeyTable<T> {
    pub fn new(store: &mut Store, entries: &[(Key, T)]) -> Self {
        let mut table = Self::default();
        table.refill(store, entries, entries.len() * 7 / 5 + 64);
        table
    }

    fn refill(&mut self, store: &mut Store, entries: &[(Key, T)], size: usize) {
        let mut slots = vec![Slot::zeroed(); size];
        for &(key, value) in entries {
            let free = probes(key.home(size), size).find(|&index| slots[index].key.is_vacant());
            slots[free.expect("the table is larger than its entries")] = Slot { key, value };
        }
        *self = Self { slots: store.replace(self.slots, &slots), count: entries.len() as u32 };
    }

    pub fn entries<'a>(&self, store: &'a Store) -> impl Iterator<Item = (Key, T)> + use<'a, T> {
        store.slice(self.slots).iter().filter(|slot| !slot.key.is_vacant()).map(|slot| (slot.key, slot.value))
    }

    /// The slot that holds the key, or else the one that would.
    #[inline]
    fn seek(&self, store: &Store, key: Key) -> (usize, Slot<T>) {
        let size = self.slots.len();
        let mut slots = probes(key.home(size), size).map(|index| (index, *store.get(self.slots, index)));
        slots.find(|(_, slot)| { slot.key } == key || slot.key.is_vacant()).expect("the table is never full")
    }

    #[inline]
    pub fn find(&self, store: &Store, key: Key) -> Option<T> {
        let (_, slot) = self.seek(store, key);
        (!slot.key.is_vacant()).then_some(slot.value)
    }

    /// Looks up many keys, prefetching their slots so that the cache misses overlap.
    pub fn find_all<'a>(&'a self, store: &'a Store, keys: &'a [Key]) -> impl Iterator<Item = Option<T>> {
        const AHEAD: usize = 12;
        keys.iter().enumerate().map(move |(index, &key)| {
            keys.get(index + AHEAD).inspect(|later| store.prefetch(self.slots, later.home(self.slots.len())));
            self.find(store, key)
        })
    }

    pub fn insert(&mut self, store: &mut Store, key: Key, value: T) {
        if self.count as usize > self.slots.len() / 6 * 5 {
            let entries: Vec<_> = self.entries(store).collect();
            self.refill(store, &entries, 2 * entries.len());
        }
        let (index, old) = self.seek(store, key);
        store.set(self.slots, index, &Slot { key, value });
        self.count += u32::from(old.key.is_vacant());
    }

    /// A search ends at the first free slot, so later keys that belong before the gap move up into it.
    pub fn remove(&mut self, store: &mut Store, key: Key) {
        let (mut gap, slot) = self.seek(store, key);
        self.count -= u32::from(!slot.key.is_vacant());
        let size = self.slots.len();
        for index in probes(gap, size).skip(usize::from(!slot.key.is_vacant())) {
            let slot = *store.get(self.slots, index);
            if slot.key.is_vacant() {
                break;
            }
            let distance_from = |start: usize| (index + size - start) % size;
            if distance_from(slot.key.home(size)) >= distance_from(gap) {
                store.set(self.slots, gap, &slot);
                gap = index;
            }
        }
        store.set(self.slots, gap, &Slot::zeroed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_map_as_keys_come_and_go() {
        let mut store = Store::create(1 << 20).unwrap();
        let (mut table, mut model) = (KeyTable::new(&mut store, &[]), std::collections::HashMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        let keys: Vec<Key> = (0..300u32).map(|number| Key::of(&number.to_le_bytes())).collect();
        for step in 0..3000u32 {
            let key = keys[random.usize(..keys.len())];
            if random.bool() {
                table.insert(&mut store, key, step);
                model.insert(key, step);
            } else {
                table.remove(&mut store, key);
                model.remove(&key);
            }
            assert!(keys.iter().all(|key| table.find(&store, *key) == model.get(key).copied()));
        }
        assert_eq!(table.count as usize, model.len());
    }
}
