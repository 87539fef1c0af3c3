//! Counts the uses of each merged string, so that an update can erase one that has none left. A password that
//! was deleted from the source must not stay in the program, nor a deleted function's name in the debug info.

use crate::base::intern::Interned;
use crate::base::key::Key;
use crate::stages::merge::{StringCell, StringKind, Strings};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

/// A string or constant that the output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct StringRecord {
    pub address: u64,
    pub uses: u32,
}

/// The records of the strings that `files` have added to the output. Every cell must hold an address by now.
pub fn records<'a>(
    files: impl Iterator<Item = &'a Strings>,
    cells: &Interned<StringCell>,
) -> Vec<(Key, StringRecord)> {
    let uses = Strings::count_uses(files, cells.values.len());
    let record = |id: usize| StringRecord { address: cells.values[id].load(Relaxed), uses: uses[id] };
    cells.entries().map(|(key, id)| (key, record(id as usize))).collect()
}

/// The sorted addresses of the strings that one file uses.
#[derive(Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StringUses(BTreeMap<StringKind, Vec<u64>>);

impl StringUses {
    /// Without `cells`, it has only the strings that the output held already.
    pub fn new(strings: &Strings, cells: Option<&[StringCell]>) -> Self {
        let mut uses = Self::default();
        for merged in &strings.sections {
            let address = |string: Result<u64, usize>| {
                string.map_or_else(|cell| Some(cells?[cell].load(Relaxed)), Some)
            };
            uses.0.entry(merged.kind).or_default().extend(strings.uses(merged).filter_map(address));
        }
        uses.0.values_mut().for_each(|addresses| addresses.sort_unstable());
        uses
    }

    /// Stores each address as its distance from the one before, which mostly takes one or two bytes.
    pub fn encode(mut self) -> Vec<u8> {
        for addresses in self.0.values_mut() {
            addresses.iter_mut().fold(0, |before, address| std::mem::replace(address, *address - before));
        }
        if self.0.is_empty() { Vec::new() } else { postcard::to_stdvec(&self).expect("they are plain data") }
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let mut uses: Self = if bytes.is_empty() {
            Self::default()
        } else {
            postcard::from_bytes(bytes).expect("the store is intact")
        };
        for addresses in uses.0.values_mut() {
            (1..addresses.len()).for_each(|index| addresses[index] += addresses[index - 1]);
        }
        uses
    }

    pub fn kinds(&self) -> impl Iterator<Item = StringKind> {
        self.0.keys().copied()
    }

    pub fn addresses(&self, kind: StringKind) -> &[u64] {
        self.0.get(&kind).map_or(&[], Vec::as_slice)
    }
}
