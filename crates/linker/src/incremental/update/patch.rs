//! The bytes that an update changes, and writing them in few large calls.

use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::BuildId;
use crate::stages::layout::Layout;
use crate::stages::synthetic::notes;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Writes that are this close are joined: writing the unchanged bytes between them costs less than another
/// call.
const MAX_GAP: u64 = 16 << 10;
const BUFFER_SIZE: usize = 256 << 10;

/// Writes to the output, by file offset. They must not overlap, except that one may lie wholly inside one
/// made with `write_beneath` or `clear`, and then goes on top.
#[derive(Default)]
pub struct Patch {
    beneath: Vec<(u64, Vec<u8>)>,
    runs: Vec<(u64, Vec<u8>)>,
    /// Zeros between the entries of arrays, which a script may fill.
    gaps: Vec<(u64, Vec<u8>)>,
    /// The many small writes: each one's file offset, and the range of its bytes in `field_bytes`.
    fields: Vec<(u64, Range<u32>)>,
    field_bytes: Vec<u8>,
}

impl Patch {
    pub fn write(&mut self, offset: u64, bytes: Vec<u8>) {
        self.runs.push((offset, bytes));
    }

    pub fn clear(&mut self, offset: u64, size: u64) {
        self.gaps.push((offset, vec![0; size as usize]));
    }

    pub fn write_beneath(&mut self, offset: u64, bytes: Vec<u8>) {
        self.beneath.push((offset, bytes));
    }

    /// Whether a `write_beneath` covers this offset. If so, a write there is needed even if the old image
    /// already has the same bytes.
    pub fn is_underlaid(&self, offset: u64) -> bool {
        self.beneath.iter().any(|(start, bytes)| offset.wrapping_sub(*start) < bytes.len() as u64)
    }

    #[inline]
    pub fn write_field(&mut self, offset: u64, bytes: &[u8]) {
        let start = self.field_bytes.len() as u32;
        self.field_bytes.extend_from_slice(bytes);
        self.fields.push((offset, start..self.field_bytes.len() as u32));
    }

    /// Writes the patch to `file`, which holds the bytes `old`, and gives it a new build ID if any byte
    /// changes. Returns the ranges that were written.
    pub fn apply(
        &self,
        config: &LinkConfig,
        layout: &Layout,
        digest: &mut u128,
        old: &[u8],
        file: &File,
    ) -> io::Result<Vec<Range<u64>>> {
        let fields = self
            .fields
            .iter()
            .map(|(offset, range)| (*offset, &self.field_bytes[range.start as usize..range.end as usize]));
        let mut writes: Vec<(u64, &[u8])> = self
            .beneath
            .iter()
            .chain(&self.gaps)
            .chain(&self.runs)
            .map(|(offset, bytes)| (*offset, &bytes[..]))
            .chain(fields)
            .collect();
        writes.sort_by_key(|&(offset, _)| offset);

        let mut written: Vec<Range<u64>> = Vec::new();
        let mut sum = 0u128;
        let mut put = |start: u64, bytes: &[u8]| {
            if !bytes.is_empty() {
                sum = sum.wrapping_add(notes::digest(start, bytes));
                written.push(start..start + bytes.len() as u64);
            }
            file.write_all_at(bytes, start)
        };
        let (mut start, mut buffer) = (0, Vec::with_capacity(2 * BUFFER_SIZE));
        for (index, &(offset, bytes)) in writes.iter().enumerate() {
            let end = start + buffer.len() as u64;
            if offset < end {
                buffer[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
                continue;
            }
            let is_covered =
                writes.get(index + 1).is_some_and(|&(next, _)| next < offset + bytes.len() as u64);
            if !is_covered && old[offset as usize..].starts_with(bytes) {
                continue;
            }
            let is_large = bytes.len() >= BUFFER_SIZE && !is_covered;
            if buffer.is_empty() || offset - end > MAX_GAP || buffer.len() >= BUFFER_SIZE || is_large {
                put(start, &buffer)?;
                buffer.clear();
                start = offset;
            } else {
                buffer.extend_from_slice(&old[end as usize..offset as usize]);
            }
            if is_large {
                put(offset, bytes)?;
                start = offset + bytes.len() as u64;
            } else {
                buffer.extend_from_slice(bytes);
            }
        }
        put(start, &buffer)?;

        let is_new = !written.is_empty() || config.settings.build_id == BuildId::Uuid;
        if let Some(note) = layout.table_offset(SyntheticSection::BuildId).filter(|_| is_new) {
            // The old digest and the changes determine the new file, so hashing them spares hashing the whole
            // file.
            *digest = notes::digest(0, bytemuck::bytes_of(&[*digest, sum]));
            let (offset, id) =
                (note + notes::BUILD_ID_OFFSET, notes::build_id(&config.settings.build_id, *digest));
            file.write_all_at(&id, offset)?;
            written.push(offset..offset + id.len() as u64);
        }
        Ok(written)
    }
}
