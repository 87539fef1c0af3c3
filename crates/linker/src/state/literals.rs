//! Counts the files that use each loaded string or constant, so that an update can erase one that the last of
//! them has dropped. A password that was deleted from the source must not stay in the program.

use super::keys::KeyTable;
use super::store::Store;
use crate::key::Key;
use crate::layout::pieces::Contributor;
use crate::strings::StringCell;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::Relaxed;

/// A string or constant of a merged section that is loaded. Its room is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Literal {
    pub address: u32,
    pub length: u32,
}

fn loaded_sections(file: Contributor) -> impl Iterator<Item = usize> {
    let Contributor { object, strings, .. } = file;
    (0..strings.sections.len())
        .filter(|&merged| object.sections[strings.sections[merged].section as usize].kind.is_allocated())
}

/// The addresses of those that a file brings to the output.
pub fn owned_addresses(file: Contributor, cells: &[StringCell]) -> impl Iterator<Item = u32> {
    let owned = loaded_sections(file).flat_map(move |merged| file.strings.owned(file.object, merged));
    owned.map(|(cell, ..)| cells[cell].load(Relaxed) as u32)
}

/// Those that a file uses, sorted.
pub fn literals(file: Contributor, cells: &[StringCell]) -> Vec<Literal> {
    let extents = loaded_sections(file).flat_map(|merged| file.strings.extents(merged, cells));
    let mut all: Vec<_> =
        extents.map(|(address, length)| Literal { address: address as u32, length: length as u32 }).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// By address. Most literals have one user, and those are left out.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct UserCounts(KeyTable);

fn key(address: u32) -> Key {
    Key::of(&address.to_le_bytes())
}

/// Each distinct one of the files' literals, with its number of users.
pub fn count(mut all: Vec<Literal>) -> Vec<(u32, u32)> {
    all.sort_unstable();
    all.chunk_by(Literal::eq).map(|uses| (uses[0].address, uses.len() as u32)).collect()
}

impl UserCounts {
    pub fn new(store: &mut Store, all: Vec<Literal>) -> Self {
        let shared = count(all).into_iter().filter(|&(_, users)| users > 1);
        Self(KeyTable::new(store, &shared.map(|(address, users)| (key(address), users)).collect::<Vec<_>>()))
    }

    /// Zero for one that has been erased.
    pub fn get(&self, store: &Store, address: u32) -> u32 {
        self.0.find(store, key(address)).unwrap_or(1)
    }

    pub fn set(&mut self, store: &mut Store, address: u32, users: u32) {
        self.0.insert(store, key(address), users);
    }
}
