//! Saves more room in firmware: a string that is the end of another, as `"ok"` is of `"not ok"`, takes none.

use super::{LiveObject, StringCell, Strings};
use crate::base::id::PartId;
use rayon::prelude::*;
use std::sync::atomic::Ordering::Relaxed;

/// A string that lies inside a *host*. Both are given by their cells.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    host: u32,
    cell: u32,
    offset: u32,
}

struct Candidate {
    /// Strings share room only if they have the same part and size of character.
    group: (PartId, u16),
    bytes: &'static [u8],
    alignment_log: u8,
    file: usize,
    cell: u32,
}

impl Candidate {
    /// Where it would be in `host`, if that ends with it.
    fn offset_in(&self, host: &Self) -> Option<usize> {
        host.bytes.strip_suffix(self.bytes).filter(|_| host.group == self.group).map(<[u8]>::len)
    }
}

impl Strings {
    /// Takes the tails among the loaded strings from their owners. Call it between claiming and settling.
    pub fn share_tails(all: &mut [Self], files: &[LiveObject], cells: &[StringCell]) {
        /// How many hosts to try for one that leaves a tail aligned.
        const TRIES: usize = 32;
        let mut candidates: Vec<_> = all
            .iter()
            .zip(files)
            .enumerate()
            .flat_map(|(file, (own, object))| own.candidates(file, *object, cells))
            .collect();
        // In this order, each string follows those that end with it.
        candidates.par_sort_by(|a, b| {
            let by_end = || b.bytes.iter().rev().cmp(a.bytes.iter().rev());
            a.group.cmp(&b.group).then_with(by_end).then(b.alignment_log.cmp(&a.alignment_log))
        });
        let mut hosts: Vec<&Candidate> = Vec::new();
        for string in &candidates {
            let mut places =
                hosts.iter().rev().take(TRIES).map_while(|host| Some((host, string.offset_in(host)?)));
            let is_aligned = |(host, offset): &(&&Candidate, usize)| {
                host.alignment_log >= string.alignment_log && offset.is_multiple_of(1 << string.alignment_log)
            };
            match places.find(is_aligned) {
                Some((host, offset)) => {
                    // Its owner's claim is now beaten, by the host's.
                    cells[string.cell as usize].store(cells[host.cell as usize].load(Relaxed), Relaxed);
                    all[host.file].tails.push(Tail {
                        host: host.cell,
                        cell: string.cell,
                        offset: offset as u32,
                    });
                }
                None => hosts.push(string),
            }
        }
    }

    fn candidates(&self, file: usize, (object, _): LiveObject, cells: &[StringCell]) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        let is_text = |merged: &&super::MergedSection| {
            merged.kind.is_text && object.sections[merged.section].kind.is_allocated()
        };
        for merged in self.sections.iter().filter(is_text) {
            for owned in &self.owned[merged.owned.start as usize..merged.owned.end as usize] {
                let cell = self.ids[owned.string as usize];
                if cells[cell as usize].load(Relaxed)
                    == super::claim(super::ObjectIndex(file as u32), owned.string)
                {
                    candidates.push(Candidate {
                        group: (merged.kind.part, merged.kind.entry_size),
                        bytes: &object.contents(merged.section)[owned.start as usize..]
                            [..owned.length as usize],
                        alignment_log: merged.kind.alignment_log,
                        file,
                        cell,
                    });
                }
            }
        }
        candidates
    }

    /// Gives the tails of this file's strings their addresses, once those strings have theirs.
    pub fn place_tails(&self, cells: &[StringCell]) {
        for tail in &self.tails {
            cells[tail.cell as usize]
                .store(cells[tail.host as usize].load(Relaxed) + u64::from(tail.offset), Relaxed);
        }
    }

    /// For a string that [`Strings::claimant`] says is this file's: the cell that holds its bytes, and where.
    pub fn host_of(&self, cell: usize) -> (usize, u64) {
        let tail = self.tails.iter().find(|tail| tail.cell as usize == cell);
        tail.map_or((cell, 0), |tail| (tail.host as usize, tail.offset.into()))
    }
}
