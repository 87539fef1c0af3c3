//! Where Thumb instructions keep their operands.
//!
//! An instruction is one halfword or two. Here the first is bits 0 to 15 of a word, and the second bits 16 to 31.

use crate::arch::expr::{Field, Overflow};

/// Which values a field takes, and how it shows their sign.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Range {
    Signed,
    Unsigned,
    /// The field takes this many bits further up in the value, and ignores the rest.
    Slice(u32),
    /// The value's magnitude. The two masks are the instruction's bits for adding and for subtracting.
    Magnitude(u32, u32),
}

struct Shape {
    /// Each run of bits: its position in the value, its length, and its position in the instruction.
    runs: &'static [(u32, u32, u32)],
    range: Range,
    alignment: u64,
}

macro_rules! fields {
    ($($(#[$meta:meta])* $name:ident = $number:expr, $runs:expr, $range:expr, $alignment:expr;)*) => {
        /// Other CPUs have fields of the same names, so these are not constants of [`Field`].
        pub mod field {
            use super::Field;
            pub const NONE: Field = Field::NONE;
            pub const WORD: Field = Field::EITHER32;
            pub const HALF: Field = Field::EITHER16;
            pub const BYTE: Field = Field::EITHER8;
            $($(#[$meta])* pub const $name: Field = Field($number);)*
        }

        fn shape(field: Field) -> Option<Shape> {
            use Range::*;
            match field {
                $(field::$name => Some(Shape { runs: $runs, range: $range, alignment: $alignment }),)*
                _ => None,
            }
        }
    };
}

const MOVE: &[(u32, u32, u32)] = &[(0, 8, 16), (8, 3, 28), (11, 1, 10), (12, 4, 0)];
const IMMEDIATE8: &[(u32, u32, u32)] = &[(0, 8, 0)];

// A branch ignores the lowest bit of its distance, which is the Thumb bit, and so needs no alignment.
fields! {
    /// `bl` and `b.w`.
    BRANCH24 = Field::INSTRUCTION, &[(1, 11, 16), (12, 10, 0), (22, 1, 27), (23, 1, 29), (24, 1, 10)], Signed, 1;
    /// `b.w` with a condition.
    BRANCH19 = Field::INSTRUCTION + 1, &[(1, 11, 16), (12, 6, 0), (18, 1, 29), (19, 1, 27), (20, 1, 10)], Signed, 1;
    MOVW = Field::INSTRUCTION + 2, MOVE, Slice(0), 1;
    MOVT = Field::INSTRUCTION + 3, MOVE, Slice(16), 1;
    /// A `movw` that has no `movt`.
    MOVW_ALONE = Field::INSTRUCTION + 4, MOVE, Unsigned, 1;
    ADR12 = Field::INSTRUCTION + 5, &[(0, 8, 16), (8, 3, 28), (11, 1, 10)], Magnitude(0, 0xa0), 1;
    LITERAL12 = Field::INSTRUCTION + 6, &[(0, 12, 16)], Magnitude(0x80, 0), 1;
    OFFSET12 = Field::INSTRUCTION + 7, &[(0, 12, 16)], Unsigned, 1;
    /// `bf`, `bfcsel` and `bfl`, which announce a later branch.
    FUTURE16 = Field::INSTRUCTION + 8, &[(1, 1, 27), (2, 10, 17), (12, 5, 0)], Signed, 1;
    FUTURE12 = Field::INSTRUCTION + 9, &[(1, 1, 27), (2, 10, 17), (12, 1, 0)], Signed, 1;
    FUTURE18 = Field::INSTRUCTION + 10, &[(1, 1, 27), (2, 10, 17), (12, 7, 0)], Signed, 1;
    /// A word of an unwind table, which uses the top bit for itself.
    WORD31 = Field::INSTRUCTION + 11, &[(0, 31, 0)], Signed, 1;
    BRANCH11 = Field::SHORT_INSTRUCTION, &[(1, 11, 0)], Signed, 1;
    BRANCH8 = Field::SHORT_INSTRUCTION + 1, &[(1, 8, 0)], Signed, 1;
    /// `cbz` and `cbnz`.
    BRANCH6 = Field::SHORT_INSTRUCTION + 2, &[(1, 5, 3), (6, 1, 9)], Unsigned, 1;
    LITERAL8 = Field::SHORT_INSTRUCTION + 3, &[(2, 8, 0)], Unsigned, 4;
    OFFSET5 = Field::SHORT_INSTRUCTION + 4, &[(2, 5, 6)], Unsigned, 4;
    /// The `movs` and `adds` that build an address byte by byte, on a CPU without `movw`.
    BYTE0 = Field::SHORT_INSTRUCTION + 5, IMMEDIATE8, Slice(0), 1;
    BYTE1 = Field::SHORT_INSTRUCTION + 6, IMMEDIATE8, Slice(8), 1;
    BYTE2 = Field::SHORT_INSTRUCTION + 7, IMMEDIATE8, Slice(16), 1;
    BYTE3 = Field::SHORT_INSTRUCTION + 8, IMMEDIATE8, Slice(24), 1;
}

fn mask(length: u32) -> u32 {
    (1 << length) - 1
}

fn sign_extended(bits: u32, width: u32) -> i32 {
    bits.cast_signed() << (32 - width) >> (32 - width)
}

/// `bl` and `b.w` store bits 22 and 23 as whether they equal the sign. This converts in both directions.
fn flipped(field: Field, bits: u32) -> u32 {
    if field == field::BRANCH24 && bits >> 24 & 1 == 0 { bits ^ 3 << 22 } else { bits }
}

impl Shape {
    fn width(&self) -> u32 {
        self.runs.last().map_or(0, |&(position, length, _)| position + length)
    }

    /// Stores `value` without checking that it fits.
    fn put(&self, field: Field, value: i32, bytes: &mut [u8]) -> Option<()> {
        let (mut word, mut bits) = (load(field, bytes)?, flipped(field, value.cast_unsigned()));
        if let Range::Magnitude(adding, subtracting) = self.range {
            word = word & !(adding | subtracting) | if value < 0 { subtracting } else { adding };
            bits = value.unsigned_abs();
        }
        for &(from, length, to) in self.runs {
            word = word & !(mask(length) << to) | (bits >> from & mask(length)) << to;
        }
        bytes[..field.size()].copy_from_slice(&word.to_le_bytes()[..field.size()]);
        Some(())
    }
}

fn load(field: Field, bytes: &[u8]) -> Option<u32> {
    Some(bytes.get(..field.size())?.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
}

pub fn encode(index: u8, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
    let field = Field(index + Field::INSTRUCTION);
    let shape = shape(field).ok_or(Overflow)?;
    let (bits, width) = (value as u32, shape.width());
    let (stored, fits) = match shape.range {
        Range::Signed => (bits, sign_extended(bits, width) == bits.cast_signed()),
        Range::Unsigned => (bits, bits >> width == 0),
        Range::Slice(shift) => (bits >> shift, true),
        Range::Magnitude(..) => (bits, bits.cast_signed().unsigned_abs() >> width == 0),
    };
    if !fits || !value.is_multiple_of(shape.alignment) {
        return Err(Overflow);
    }
    shape.put(field, stored.cast_signed(), bytes).ok_or(Overflow)
}

pub fn field_alignment(index: u8) -> u64 {
    shape(Field(index + Field::INSTRUCTION)).map_or(1, |shape| shape.alignment)
}

/// The addend that a field holds before it is relocated. Even a field for a value's upper bits holds the addend's
/// lower ones. `None` if the field is cut short.
pub fn read_addend(field: Field, bytes: &[u8]) -> Option<i32> {
    let word = load(field, bytes)?;
    let Some(shape) = shape(field) else {
        return Some(if field == Field::NONE { 0 } else { sign_extended(word, 8 * field.size() as u32) });
    };
    let bits =
        shape.runs.iter().fold(0, |bits, &(from, length, to)| bits | (word >> to & mask(length)) << from);
    Some(match (field, shape.range) {
        (field::MOVW | field::MOVT | field::MOVW_ALONE, _) | (_, Range::Signed) => {
            sign_extended(flipped(field, bits), shape.width())
        }
        // These cannot go backwards, so their largest values stand for the -4 that counting from the PC needs.
        (field::BRANCH6 | field::LITERAL8, _) => ((bits + 4) & mask(shape.width())).cast_signed() - 4,
        (_, Range::Magnitude(adding, subtracting)) if word & (adding | subtracting) == subtracting => {
            -bits.cast_signed()
        }
        _ => bits.cast_signed(),
    })
}

/// The inverse of [`read_addend`].
pub fn write_addend(field: Field, addend: i32, bytes: &mut [u8]) -> Result<(), Overflow> {
    let Some(shape) = shape(field) else {
        return field.store(crate::arch::Arch::Arm, i64::from(addend).cast_unsigned(), bytes);
    };
    shape.put(field, addend, bytes).filter(|()| read_addend(field, bytes) == Some(addend)).ok_or(Overflow)
}
