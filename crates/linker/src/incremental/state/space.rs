//! An allocator for a stretch of bytes that is used from its start: a part of the output, or the state file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Clone, Default)]
pub struct FreeSpace {
    /// From each hole's start to its end. Holes never touch each other, or `end`.
    holes: BTreeMap<u64, u64>,
    /// The same holes as size and start, for finding the best fit.
    by_size: BTreeSet<(u64, u64)>,
    /// From here to `limit`, nothing is in use.
    pub end: u64,
    limit: u64,
    /// Taking room never leaves a hole smaller than this.
    min_hole: u64,
}

impl FreeSpace {
    pub fn new(holes: &[[u64; 2]], end: u64, limit: u64, min_hole: u64) -> Self {
        let by_size = holes.iter().map(|&[start, end]| (end - start, start)).collect();
        Self {
            holes: holes.iter().map(|&[start, end]| (start, end)).collect(),
            by_size,
            end,
            limit,
            min_hole,
        }
    }

    pub fn holes(&self) -> Vec<[u64; 2]> {
        self.holes.iter().map(|(&start, &end)| [start, end]).collect()
    }

    /// The parts of `range` that lie in holes.
    pub fn holes_within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let overlapping = self.holes.range(..range.end).rev().take_while(move |&(_, &end)| end > range.start);
        overlapping.map(move |(&start, &end)| start.max(range.start)..end.min(range.end))
    }

    fn add_hole(&mut self, start: u64, end: u64) {
        if start < end {
            self.holes.insert(start, end);
            self.by_size.insert((end - start, start));
        }
    }

    fn remove_hole(&mut self, start: u64) -> Option<u64> {
        let end = self.holes.remove(&start)?;
        self.by_size.remove(&(end - start, start));
        Some(end)
    }

    pub fn free(&mut self, Range { mut start, end }: Range<u64>) {
        if start == end {
            return;
        }
        if let Some((&before, _)) =
            self.holes.range(..start).next_back().filter(|&(_, &hole_end)| hole_end == start)
        {
            self.remove_hole(before);
            start = before;
        }
        let end = self.remove_hole(end).unwrap_or(end);
        if end == self.end { self.end = start } else { self.add_hole(start, end) }
    }

    fn may_leave(&self, size: u64) -> bool {
        size == 0 || size >= self.min_hole
    }

    /// Takes exactly this room, if it is free.
    pub fn take_at(&mut self, start: u64, size: u64) -> bool {
        let end = start + size;
        if start >= self.end {
            let fits = end <= self.limit && self.may_leave(start - self.end);
            if fits {
                self.add_hole(self.end, start);
                self.end = end;
            }
            return fits;
        }
        let Some((&hole_start, &hole_end)) = self.holes.range(..=start).next_back() else { return false };
        let fits = end <= hole_end && self.may_leave(start - hole_start) && self.may_leave(hole_end - end);
        if fits {
            self.remove_hole(hole_start);
            self.add_hole(hole_start, start);
            self.add_hole(end, hole_end);
        }
        fits
    }

    /// Takes the smallest hole that fits, or else room at the end. Returns a `start` such that `origin +
    /// start` is aligned.
    pub fn take(&mut self, size: u64, alignment: u64, origin: u64) -> Option<u64> {
        /// How many holes to try that are large enough, but may fail on alignment or leave too small a rest.
        const MAX_TRIES: usize = 8;
        let align = |start: u64| (origin + start).next_multiple_of(alignment) - origin;
        let sure = size + 2 * self.min_hole + alignment;
        let tight = self.by_size.range((size, 0)..(sure, 0)).take(MAX_TRIES);
        let mut starts = [0; MAX_TRIES + 3];
        let holes = tight.chain(self.by_size.range((sure, 0)..).take(1)).map(|&(_, start)| start);
        let count = holes
            .chain([self.end, self.end + self.min_hole])
            .zip(&mut starts)
            .map(|(start, slot)| *slot = align(start))
            .count();
        starts[..count].iter().copied().find(|&start| self.take_at(start, size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use xxhash_rust::xxh3::xxh3_64;

    #[test]
    fn chunks_never_overlap_and_freeing_them_all_leaves_nothing() {
        let mut space = FreeSpace::new(&[], 0, 1 << 20, 16);
        let mut chunks: Vec<Range<u64>> = Vec::new();
        for step in 0..5000u64 {
            let random = xxh3_64(&step.to_le_bytes());
            if random % 5 < 2 && !chunks.is_empty() {
                space.free(chunks.swap_remove((random >> 8) as usize % chunks.len()));
                continue;
            }
            let (size, alignment) = (16 + (random >> 8) % 300, 1 << ((random >> 32) % 5));
            let start = space.take(size, alignment, 3).unwrap();
            assert!((start + 3).is_multiple_of(alignment));
            assert!(chunks.iter().all(|chunk| chunk.end <= start || start + size <= chunk.start));
            assert!(space.holes().iter().all(|[start, end]| end - start >= 16));
            chunks.push(start..start + size);
        }
        chunks.into_iter().for_each(|chunk| space.free(chunk));
        assert_eq!((space.end, space.holes()), (0, Vec::new()));
    }
}
