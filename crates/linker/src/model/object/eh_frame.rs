//! Splits an object's `.eh_frame` into its unwind records.
//!
//! `.eh_frame` tells an unwinder how to restore the caller's registers, for exceptions and backtraces. It is
//! a series of records. An FDE (frame description entry) covers one function, and points back to a CIE
//! (common information entry), which holds what many FDEs share. One section has the records of all the
//! object's functions, so it cannot be kept or dropped whole: an FDE is copied if its function is live, and a
//! CIE if such an FDE uses it.

use super::sections::SectionKind;
use super::{Object, SymbolSection};
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::base::id_vec::IdSlice;
use crate::input::damaged;
use relink_elf::arch::Arch;
use relink_elf::{self as elf, LE, Relocation};
use std::ops::Range;

#[derive(Default)]
pub struct EhFrame {
    /// The CIEs, and the FDEs of sections that are not discarded, in input order.
    pub records: Vec<Record>,
    /// The CIEs that an earlier object has too, each with how far that copy is before this object's records. Sorted.
    pub borrowed_cies: Vec<(u32, u32)>,
}

/// The offset in an FDE of its function's address, after the length and the pointer to the CIE.
pub const FUNCTION_FIELD: u64 = 8;

pub struct Record {
    /// The `.eh_frame` section that it is in.
    pub source: SectionIndex,
    pub bytes: Range<u32>,
    pub relocations: Range<u32>,
    /// For an FDE, the section of its function. `NONE` for a CIE.
    pub function: SectionIndex,
    /// For an FDE, the index of its CIE.
    pub cie: u32,
    /// Links the FDEs of one section: one more than the index of the previous, or zero.
    pub previous: u32,
}

impl Record {
    pub fn is_cie(&self) -> bool {
        self.function == SectionIndex::NONE
    }
}

impl Object {
    pub fn read_frames(&mut self, arch: Arch, source: SectionIndex) -> Result<(), String> {
        let bytes = self.contents(source);
        let relocations = self.sort_relocations(source);
        self.frames.records.reserve(relocations.len() / 2);
        let mut cies: Vec<(usize, u32)> = Vec::new();
        let (mut start, mut next_relocation) = (0, 0);
        while start < bytes.len() {
            let cut_short = || damaged("an unwind record in .eh_frame is cut short");
            let length = elf::read_word(bytes, start).ok_or_else(cut_short)? as usize;
            let end = start + 4 + length;
            if length == 0 {
                start = end;
                continue;
            }
            let pointer = elf::read_word(bytes.get(..end).unwrap_or_default(), start + 4)
                .ok_or_else(cut_short)? as usize;
            let first = next_relocation;
            let inside =
                relocations[first..].iter().take_while(|relocation| relocation.r_offset.get(LE) < end as u64);
            next_relocation += inside.count();
            let mut record = Record {
                source,
                bytes: start as u32..end as u32,
                relocations: first as u32..next_relocation as u32,
                function: SectionIndex::NONE,
                cie: 0,
                previous: 0,
            };
            let count = self.frames.records.len() as u32;
            if pointer == 0 {
                cies.push((start, count));
                self.frames.records.push(record);
            } else if let Some(function) =
                self.described_section(arch, &bytes[..end], start, &relocations[first..next_relocation])
            {
                let found =
                    cies.binary_search_by_key(&(start + 4).wrapping_sub(pointer), |&(offset, _)| offset);
                record.cie = cies[found.map_err(|_| damaged("an FDE in .eh_frame has no CIE"))?].1;
                record.function = function;
                record.previous = std::mem::replace(&mut self.sections[function].last_frame, count + 1);
                self.frames.records.push(record);
            }
            start = end;
        }
        Ok(())
    }

    /// The section of the function that the FDE at `start` covers. `None` if the FDE is to be dropped.
    fn described_section(
        &self,
        arch: Arch,
        bytes: &[u8],
        start: usize,
        relocations: &[Relocation],
    ) -> Option<SectionIndex> {
        let first =
            relocations.first().filter(|first| first.r_offset.get(LE) == start as u64 + FUNCTION_FIELD)?;
        let symbol = Some(SymbolIndex::of(first)).filter(|&symbol| self.symbols.has_index(symbol))?;
        // An empty function has the same address as the next one, whose FDE a binary search could then miss.
        let width = arch.classify(first.r_type(LE, false)).map_or(4, |expr| expr.field.size());
        let size_field = start + FUNCTION_FIELD as usize + width;
        let has_size = bytes.get(size_field..)?.get(..width)?.iter().any(|&byte| byte != 0);
        if !has_size && !self.relocates_to_size(size_field, &relocations[1..]) {
            return None;
        }
        match self.symbol_section(symbol) {
            SymbolSection::Section(section) if self.sections.get(section)?.kind.is_allocated() => {
                Some(section)
            }
            _ => None,
        }
    }

    /// Where code can shrink, a function's size is left to two relocations, for its end and its start. Whether the
    /// field has those, and they differ.
    fn relocates_to_size(&self, field: usize, relocations: &[Relocation]) -> bool {
        let place = |relocation: &Relocation| {
            let symbol = self.symbols.get(SymbolIndex::of(relocation))?;
            let place = symbol.st_value.get(LE).wrapping_add_signed(relocation.r_addend.get(LE));
            (relocation.r_offset.get(LE) == field as u64).then_some(place)
        };
        matches!(relocations, [end, start, ..] if place(end).zip(place(start)).is_some_and(|(end, start)| end != start))
    }

    /// Whether it has an `.eh_frame` of just the zero word that ends all records, as `crtend.o` does.
    pub fn ends_frames(&self) -> bool {
        self.frames.records.is_empty()
            && self.sections.enumerated().any(|(index, section)| {
                section.kind == SectionKind::EhFrame && self.contents(index) == [0; 4]
            })
    }

    /// A record's bytes and relocations. The relocations' offsets count from the section's start.
    #[inline]
    pub fn frame(&self, record: &Record) -> (&'static [u8], &'static [Relocation]) {
        let widen = |range: &Range<u32>| range.start as usize..range.end as usize;
        let source = record.source;
        (&self.contents(source)[widen(&record.bytes)], &self.relocations(source)[widen(&record.relocations)])
    }

    /// The records to write: the FDEs of `live` sections, and the CIEs that those use.
    pub fn live_frames<'a>(
        &'a self,
        live: &'a IdSlice<SectionIndex, bool>,
    ) -> impl Iterator<Item = (usize, &'a Record)> {
        let records = &self.frames.records;
        let is_live = |record: &Record| !record.is_cie() && live[record.function];
        let mut used: Vec<u32> =
            records.iter().filter(|record| is_live(record)).map(|record| record.cie).collect();
        used.dedup();
        used.sort_unstable();
        used.retain(|&cie| self.borrowed_cie(cie).is_none());
        let is_used = move |index: usize| used.binary_search(&(index as u32)).is_ok();
        records
            .iter()
            .enumerate()
            .filter(move |&(index, record)| if record.is_cie() { is_used(index) } else { is_live(record) })
    }

    #[inline]
    fn borrowed_cie(&self, cie: u32) -> Option<u32> {
        let borrowed = &self.frames.borrowed_cies;
        borrowed.binary_search_by_key(&cie, |&(index, _)| index).ok().map(|found| borrowed[found].1)
    }

    /// Appends the live records to `out`, with each FDE pointing at the copy of its CIE. `visit` gets each
    /// record, the offset of its copy from the first, and the copy's bytes.
    #[inline]
    pub fn copy_frames(
        &self,
        live: &IdSlice<SectionIndex, bool>,
        out: &mut Vec<u8>,
        mut visit: impl FnMut(&Record, u64, &mut [u8]),
    ) {
        let first = out.len();
        // Each CIE's index among the records, and where it starts in `out`.
        let mut cies: Vec<(u32, usize)> = Vec::new();
        for (index, record) in self.live_frames(live) {
            let start = out.len();
            out.extend_from_slice(self.frame(record).0);
            if record.is_cie() {
                cies.push((index as u32, start));
            } else {
                let cie = match self.borrowed_cie(record.cie) {
                    Some(distance) => first.wrapping_sub(distance as usize),
                    None => cies[cies.partition_point(|&(cie, _)| cie < record.cie)].1,
                };
                out[start + 4..start + 8]
                    .copy_from_slice(&((start + 4).wrapping_sub(cie) as u32).to_le_bytes());
            }
            visit(record, (start - first) as u64, &mut out[start..]);
        }
    }
}
