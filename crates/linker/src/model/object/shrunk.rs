//! Where the bytes of an object's sections are once its code has shrunk.

use super::{Object, SymbolSection};
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::base::id_vec::IdVec;
use relink_elf::arch::shrinking::{Code, Shifts};
use relink_elf::{self as elf, LE};

/// Empty unless the CPU's code can shrink. `full/shrink.rs` fills it in.
#[derive(Default)]
pub struct ShrunkSections {
    pub shifts: IdVec<SectionIndex, Shifts>,
    /// The sections whose instructions the CPU's module writes. Sorted.
    pub code: Vec<(SectionIndex, Code)>,
}

impl ShrunkSections {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.shifts.is_empty()
    }

    /// The offset in a section's chunk of what was at `offset` in the input.
    #[inline]
    pub fn offset(&self, section: SectionIndex, offset: u64) -> u64 {
        self.shifts.get(section).map_or(offset, |shifts| shifts.apply(offset))
    }

    /// What is left of `size` bytes from `offset`.
    #[inline]
    pub fn size(&self, section: SectionIndex, offset: u64, size: u64) -> u64 {
        if size == 0 {
            return 0;
        }
        self.offset(section, offset.wrapping_add(size)).wrapping_sub(self.offset(section, offset))
    }

    #[inline]
    pub fn code(&self, section: SectionIndex) -> Option<&Code> {
        let found = self.code.binary_search_by_key(&section, |&(index, _)| index).ok()?;
        Some(&self.code[found].1)
    }
}

impl Object {
    /// The addend of a section symbol is an offset in the input section, so it moves with that byte.
    #[inline(always)]
    pub fn output_addend(&self, symbol: SymbolIndex, addend: i64) -> i64 {
        if self.shrunk.is_empty() || addend == 0 { addend } else { self.shrunk_addend(symbol, addend) }
    }

    fn shrunk_addend(&self, symbol: SymbolIndex, addend: i64) -> i64 {
        let entry = &self.symbols[symbol];
        match self.symbol_section(symbol) {
            SymbolSection::Section(section) if entry.st_type() == elf::STT_SECTION => {
                self.shrunk.size(section, entry.st_value.get(LE), addend as u64) as i64
            }
            _ => addend,
        }
    }
}
