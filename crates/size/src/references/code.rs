//! What a CPU's decoder is given, and how it reports.
//!
//! Decoders read a function once from top to bottom, and remember the constants that registers were last given.
//! That finds the addresses which take two instructions to build, without following branches.

use crate::image::{Image, Section};

/// How an address was found.
#[derive(Clone, Copy, PartialEq)]
pub enum Evidence {
    /// It is relative to the program counter, so it is surely an address.
    Relative,
    /// A word of data or an immediate, which may be just a number.
    Word,
    /// The same, but built by several instructions.
    Built,
    /// An offset from an address in a register. Compilers reach neighbouring variables so, but the register may
    /// have changed.
    Offset,
}

pub struct Code<'a> {
    pub image: &'a Image<'a>,
    pub section: &'a Section<'a>,
    /// The address of `bytes`.
    pub start: u64,
    pub bytes: &'a [u8],
    /// RISC-V's `gp`.
    pub global_pointer: Option<u64>,
    /// Takes the address of an instruction or its operand, and the address that it refers to.
    pub note: &'a mut dyn FnMut(u64, u64, Evidence),
}

impl Code<'_> {
    pub fn refer(&mut self, offset: usize, address: u64, evidence: Evidence) {
        let address = if self.image.word_size == 4 { address & 0xffff_ffff } else { address };
        (self.note)(self.start + offset as u64, address, evidence);
    }

    pub fn address(&self, offset: usize) -> u64 {
        self.start + offset as u64
    }

    pub fn half(&self, offset: usize) -> Option<u32> {
        Some(u16::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?).into())
    }

    /// The word of a literal pool in the same section.
    pub fn literal(&self, address: u64) -> Option<u64> {
        self.image.word(self.section.data.get(address.checked_sub(self.section.address)? as usize..)?)
    }
}

/// A register's value, and what it means to add an offset to it.
pub type Known = Option<(u64, Evidence)>;

/// `count` bits of an instruction, from bit `low` up.
pub fn bits(instruction: u32, low: u32, count: u32) -> u64 {
    u64::from(instruction >> low & ((1 << count) - 1))
}

/// Extends the sign of a value that has `count` bits.
pub fn signed(value: u64, count: u32) -> u64 {
    ((value << (64 - count)) as i64 >> (64 - count)) as u64
}
