//! Updates the unwinder's search table in `.eh_frame_hdr`, moving as few entries as possible.
//!
//! The unwinder finds a function's FDE by a binary search of this table, so it must stay sorted, but a
//! repeated entry does no harm. A removed entry is therefore overwritten with its neighbour, and a new one
//! shifts others only as far as the next repeat. If the table outgrows its reserve, it is written again
//! without repeats.

use super::database::Database;
use super::draft::Draft;
use crate::incremental::reason::FullLinkReason;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::synthetic::eh_frame_hdr::{self, ENTRY_SIZE, FdeEntry, HEADER_SIZE};
use std::ops::Range;

/// Removes the entries for addresses in `old_code`, and adds `added`.
pub fn run(
    db: &mut Database,
    draft: &mut Draft,
    old_code: &[Range<u64>],
    added: &mut [FdeEntry],
) -> Result<(), FullLinkReason> {
    let layout = &db.state.root.layout;
    let Some(offset) = layout.table_offset(SyntheticSection::EhFrameHdr) else { return Ok(()) };
    let table = layout.table_address(SyntheticSection::EhFrameHdr);
    let old: &[FdeEntry] = bytemuck::cast_slice(
        &draft.image[(offset + HEADER_SIZE) as usize
            ..(offset + layout.table_size(SyntheticSection::EhFrameHdr)) as usize],
    );
    let mut removed: Vec<_> = old_code
        .iter()
        .map(|range| range.start.wrapping_sub(table) as i64..range.end.wrapping_sub(table) as i64)
        .collect();
    removed.sort_unstable_by_key(|range| range.start);
    added.sort_unstable();
    let splice = splice(old, &removed, added);

    let extent = layout.part_extent(SyntheticSection::EhFrameHdr.part());
    let size = HEADER_SIZE + splice.length as u64 * ENTRY_SIZE;
    if size > extent.limit - extent.start {
        return draft.write_whole(
            db,
            SyntheticSection::EhFrameHdr,
            eh_frame_hdr::render(layout, splice.compacted(old), true),
        );
    }
    draft.patch.write(offset, eh_frame_hdr::header(layout, splice.length));
    for (start, entries) in splice.runs {
        draft
            .patch
            .write_field(offset + HEADER_SIZE + start as u64 * ENTRY_SIZE, bytemuck::cast_slice(&entries));
    }
    if splice.length < old.len() {
        draft.patch.write(offset + size, vec![0; (old.len() - splice.length) * ENTRY_SIZE as usize]);
    }
    db.resize(SyntheticSection::EhFrameHdr.part(), size)
}

struct Splice {
    /// Stretches of the table to overwrite, each with the index of its first entry.
    runs: Vec<(usize, Vec<FdeEntry>)>,
    length: usize,
}

/// Removes the entries of the functions in `removed`, and adds `added`. Both are sorted.
fn splice(old: &[FdeEntry], removed: &[Range<i64>], added: &[FdeEntry]) -> Splice {
    let (mut removed, mut added) =
        (removed.iter().filter(|range| !range.is_empty()).peekable(), added.iter().copied().peekable());
    let mut splice = Splice { runs: Vec::new(), length: old.len() };
    let mut read = 0;
    loop {
        let edits =
            [removed.peek().map(|range| range.start), added.peek().map(|entry| entry.function.into())];
        let Some(first_edit) = edits.into_iter().flatten().min() else { return splice };
        read += old[read..].partition_point(|entry| i64::from(entry.function) < first_edit);
        let (start, mut entries) = (read, Vec::new());
        loop {
            while let Some(entry) = old.get(read) {
                let function = i64::from(entry.function);
                while removed.next_if(|range| range.end <= function).is_some() {}
                let is_repeat = read > start && old[read - 1] == *entry;
                if !is_repeat && !removed.peek().is_some_and(|range| range.contains(&function)) {
                    break;
                }
                read += 1;
            }
            entries.extend(std::iter::from_fn(|| {
                added.next_if(|new| old.get(read).is_none_or(|kept| new.function <= kept.function))
            }));
            let Some(&kept) = old.get(read) else {
                splice.length = start + entries.len();
                splice.runs.push((start, entries));
                return splice;
            };
            let previous = entries.last().or(start.checked_sub(1).map(|before| &old[before])).copied();
            if start + entries.len() <= read {
                entries.resize(read - start, previous.filter(|_| start + entries.len() > 0).unwrap_or(kept));
                break;
            }
            entries.push(kept);
            read += 1;
        }
        splice.runs.push((start, entries));
    }
}

impl Splice {
    /// The whole table, without repeats.
    fn compacted(&self, old: &[FdeEntry]) -> Vec<FdeEntry> {
        let mut entries = old.to_vec();
        entries.resize(self.length.max(old.len()), FdeEntry { function: 0, record: 0 });
        self.runs.iter().for_each(|(start, run)| entries[*start..][..run.len()].copy_from_slice(run));
        entries.truncate(self.length);
        entries.dedup();
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use xxhash_rust::xxh3::xxh3_64;

    #[test]
    fn splicing_equals_building_afresh() {
        let mut table: Vec<FdeEntry> = Vec::new();
        for step in 0..2000i32 {
            let random = |salt: i32| (xxh3_64(bytemuck::bytes_of(&[step, salt])) % 100) as i32;
            let blocks = |salt: i32| (0..40).filter(move |&block| random(salt * 100 + block) < 10);
            let removed: Vec<Range<i64>> =
                blocks(1).map(|block| i64::from(block) * 10..i64::from(block) * 10 + 10).collect();
            let functions = blocks(1).flat_map(|block| (0..10).map(move |index| block * 10 + index));
            let added: Vec<FdeEntry> = functions
                .filter(|&function| random(1000 + function) < 40)
                .map(|function| FdeEntry { function, record: step })
                .collect();
            let mut expected: Vec<FdeEntry> = table
                .iter()
                .copied()
                .filter(|entry| !removed.iter().any(|range| range.contains(&entry.function.into())))
                .collect();
            expected.extend(&added);
            expected.sort();
            expected.dedup();

            let splice = splice(&table, &removed, &added);
            assert_eq!(splice.compacted(&table), expected);
            table.resize(splice.length.max(table.len()), FdeEntry { function: 0, record: 0 });
            splice.runs.iter().for_each(|(start, run)| table[*start..][..run.len()].copy_from_slice(run));
            table.truncate(splice.length);
        }
    }
}
