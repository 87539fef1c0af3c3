//! Gives each distinct [`Key`] a small integer id and a value, from many threads at once.

use super::key::Key;
use super::timing::Timed;
use bytemuck::Zeroable;
use rayon::prelude::*;
use relink_sys::allocator::fault_in;
use relink_sys::processor::prefetch;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, RwLock};

#[derive(Zeroable)]
#[repr(align(16))]
struct Slot {
    high: AtomicU64,
    /// The key's low word above the id. Zero until the thread that took the slot has filled it.
    rest: AtomicU64,
}

/// The finished table: keys, and a value for each id.
pub struct Interned<T> {
    slots: Vec<Slot>,
    pub values: Vec<T>,
}

/// Values start as zeros, and are changed through atomics. Ids 0 and 1 are never given out.
pub struct Interner<T> {
    table: RwLock<Interned<T>>,
    next_id: AtomicU32,
    /// Threads take ids in blocks, and hand back what they have not used.
    spare_ids: Mutex<Vec<Range<u32>>>,
}

const BATCH: usize = 256;
const PREFETCH_DISTANCE: usize = 40;

impl<T: Zeroable> Interned<T> {
    fn with_room(ids: usize) -> Self {
        Self { slots: bytemuck::zeroed_vec(ids + ids / 2), values: bytemuck::zeroed_vec(ids) }
    }

    fn grow(&mut self) {
        // The allocator is tuned by the size of the input. Tell it the size that usually has this many names.
        const USUAL_INPUT_PER_NAME: u64 = 1024;
        relink_sys::allocator::expect_input(self.values.len() as u64 * USUAL_INPUT_PER_NAME);
        let mut old = std::mem::replace(self, Self::with_room(self.values.len() * 3));
        fault_in(&self.slots);
        self.values[..old.values.len()].swap_with_slice(&mut old.values);
        for (key, id) in old.entries() {
            let mut index = key.home(self.slots.len());
            while *self.slots[index].high.get_mut() != 0 {
                index = self.next_slot(index);
            }
            self.slots[index] = Slot { high: key.high.into(), rest: pack(key, id).into() };
        }
    }
}

fn pack(key: Key, id: u32) -> u64 {
    u64::from(key.low) << 32 | u64::from(id)
}

impl<T> Interned<T> {
    #[inline]
    fn next_slot(&self, index: usize) -> usize {
        if index + 1 == self.slots.len() { 0 } else { index + 1 }
    }

    #[inline]
    fn find_or_insert(&self, key: Key, new_id: impl FnOnce() -> u32) -> u32 {
        let mut index = key.home(self.slots.len());
        loop {
            let slot = &self.slots[index];
            let mut high = slot.high.load(Relaxed);
            if high == 0 {
                match slot.high.compare_exchange(0, key.high, Relaxed, Relaxed) {
                    Ok(_) => {
                        let id = new_id();
                        slot.rest.store(pack(key, id), Release);
                        return id;
                    }
                    Err(other) => high = other,
                }
            }
            if high == key.high {
                let rest = loop {
                    match slot.rest.load(Acquire) {
                        0 => std::thread::yield_now(),
                        rest => break rest,
                    }
                };
                if (rest >> 32) as u32 == key.low {
                    return rest as u32;
                }
            }
            index = self.next_slot(index);
        }
    }

    pub fn find(&self, key: Key) -> Option<u32> {
        let probes =
            std::iter::successors(Some(key.home(self.slots.len())), |&index| Some(self.next_slot(index)));
        probes
            .map_while(|index| self.slots[index].entry())
            .find_map(|(other, id)| (other == key).then_some(id))
    }

    pub fn find_all(&self, keys: &[Key]) -> impl Iterator<Item = Option<u32>> {
        keys.iter().enumerate().map(|(index, &key)| {
            keys.get(index + PREFETCH_DISTANCE)
                .inspect(|later| prefetch(&self.slots[later.home(self.slots.len())]));
            self.find(key)
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = (Key, u32)> {
        self.slots.iter().filter_map(Slot::entry)
    }
}

impl Slot {
    fn entry(&self) -> Option<(Key, u32)> {
        let (high, rest) = (self.high.load(Relaxed), self.rest.load(Relaxed));
        (high != 0).then_some((Key { high, low: (rest >> 32) as u32 }, rest as u32))
    }
}

impl<T: Zeroable> Interner<T> {
    /// `expected` is only a hint: the table grows.
    pub fn new(expected: usize) -> Self {
        const SLOTS_PER_TASK: usize = (2 << 20) / size_of::<Slot>();
        let table = Interned::with_room(expected + 4 * BATCH);
        table.slots.par_chunks(SLOTS_PER_TASK).timed().for_each(fault_in);
        Self { table: RwLock::new(table), next_id: AtomicU32::new(2), spare_ids: Mutex::default() }
    }

    /// Calls `visit` with each key's position, id and value.
    #[inline]
    pub fn intern(&self, keys: &[Key], mut visit: impl FnMut(usize, u32, &T)) {
        let mut free = self.spare_ids.lock().unwrap().pop().unwrap_or(0..0);
        let mut following = 0..0;
        let mut ids = [0; BATCH];
        for (number, batch) in keys.chunks(BATCH).enumerate() {
            if free.is_empty() {
                std::mem::swap(&mut free, &mut following);
            }
            if free.len() < batch.len() && following.is_empty() {
                following = self.take_ids(&mut free);
            }
            let table = self.table.read().unwrap();
            let warm = |key: &Key| prefetch(&table.slots[key.home(table.slots.len())]);
            batch.iter().take(PREFETCH_DISTANCE).for_each(warm);
            for (index, &key) in batch.iter().enumerate() {
                batch.get(index + PREFETCH_DISTANCE).inspect(|key| warm(key));
                ids[index] = table.find_or_insert(key, || free.next().or_else(|| following.next()).unwrap());
                prefetch(&table.values[ids[index] as usize]);
            }
            for (index, &id) in ids[..batch.len()].iter().enumerate() {
                visit(number * BATCH + index, id, &table.values[id as usize]);
            }
        }
        self.spare_ids.lock().unwrap().extend([following, free].into_iter().filter(|ids| !ids.is_empty()));
    }

    /// Takes enough fresh ids for a batch, and grows the table for them. If they directly follow `free`, that
    /// is extended and the result is empty.
    fn take_ids(&self, free: &mut Range<u32>) -> Range<u32> {
        let start = self.next_id.fetch_add(BATCH as u32, Relaxed);
        let end = start + BATCH as u32;
        if self.table.read().unwrap().values.len() < end as usize {
            let mut table = self.table.write().unwrap();
            while table.values.len() < end as usize {
                table.grow();
            }
        }
        self.read(|table| fault_in(&table.values[start as usize..end as usize]));
        if free.end == start {
            free.end = end;
            return 0..0;
        }
        start..end
    }

    pub fn read<R>(&self, reader: impl FnOnce(&Interned<T>) -> R) -> R {
        reader(&self.table.read().unwrap())
    }

    pub fn finish(self) -> Interned<T> {
        let mut table = self.table.into_inner().unwrap();
        table.values.truncate(self.next_id.into_inner() as usize);
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_ids_while_the_table_grows() {
        let keys: Vec<Key> = (0..20_000u32).map(|number| Key::of(&number.to_le_bytes())).collect();
        let interner = Interner::<AtomicU32>::new(0);
        (0..8).into_par_iter().for_each(|round| {
            for batch in keys.chunks(100 + round * 211) {
                interner.intern(batch, |_, _, count| _ = count.fetch_add(1, Relaxed));
            }
        });
        let table = interner.finish();
        assert_eq!(table.entries().count(), keys.len());
        for key in keys {
            assert_eq!(table.values[table.find(key).unwrap() as usize].load(Relaxed), 8);
        }
        assert_eq!(table.find(Key::of(b"absent")), None);
    }
}
