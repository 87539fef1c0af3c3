//! The immediates of instructions, and the data fields that add to what they hold.

use crate::arch::expr::{Field, Overflow};

/// A run of an immediate's bits: the lowest bit of the value, how many there are, and their place in the instruction.
type Bits = (u32, u32, u32);

const B_TYPE: &[Bits] = &[(12, 1, 31), (5, 6, 25), (1, 4, 8), (11, 1, 7)];
const J_TYPE: &[Bits] = &[(20, 1, 31), (1, 10, 21), (11, 1, 20), (12, 8, 12)];
const I_TYPE: &[Bits] = &[(0, 12, 20)];
const S_TYPE: &[Bits] = &[(5, 7, 25), (0, 5, 7)];
const U_TYPE: &[Bits] = &[(12, 20, 12)];
const CB_TYPE: &[Bits] = &[(8, 1, 12), (3, 2, 10), (6, 2, 5), (1, 2, 3), (5, 1, 2)];
const CJ_TYPE: &[Bits] =
    &[(11, 1, 12), (4, 1, 11), (8, 2, 9), (10, 1, 8), (6, 1, 7), (7, 1, 6), (1, 3, 3), (5, 1, 2)];
const C_LUI: &[Bits] = &[(17, 1, 12), (12, 5, 2)];

/// Each row gives a field's name, and how to store `$value` in `$bytes`.
macro_rules! fields {
    ($value:ident, $bytes:ident; $($name:ident => $store:expr;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($name,)* }

        impl Field {
            $(pub(super) const $name: Self = Self(Self::INSTRUCTION + Index::$name as u8);)*
        }

        /// Unlike other CPUs' fields, the ones that add and subtract depend on what the bytes hold.
        #[inline]
        pub fn encode(field: u8, $value: u64, $bytes: &mut [u8]) -> Result<(), Overflow> {
            match Field(Field::INSTRUCTION + field) {
                $(Field::$name => $store,)*
                _ => Err(Overflow),
            }
        }
    };
}

fields! {
    value, bytes;
    RV_BRANCH => scatter::<4>(bytes, B_TYPE, distance(value, 13)?);
    RV_JUMP => scatter::<4>(bytes, J_TYPE, distance(value, 21)?);
    RV_SHORT_BRANCH => scatter::<2>(bytes, CB_TYPE, distance(value, 9)?);
    RV_SHORT_JUMP => scatter::<2>(bytes, CJ_TYPE, distance(value, 12)?);
    RV_HIGH => scatter::<4>(bytes, U_TYPE, high_part(value));
    RV_SHORT_HIGH => scatter::<2>(bytes, C_LUI, signed(high_part(value), 18)?);
    RV_LOW_I => scatter::<4>(bytes, I_TYPE, value);
    RV_LOW_S => scatter::<4>(bytes, S_TYPE, value);
    // Only `code.rs` can fill this one, since it depends on other instructions.
    RV_SEQUENCE => Err(Overflow);
    RV_ADD8 => update::<1>(bytes, |old| old.wrapping_add(value));
    RV_ADD16 => update::<2>(bytes, |old| old.wrapping_add(value));
    RV_ADD32 => update::<4>(bytes, |old| old.wrapping_add(value));
    RV_ADD64 => update::<8>(bytes, |old| old.wrapping_add(value));
    // The six bits are the operand of `DW_CFA_advance_loc`, which shares a byte with its opcode.
    RV_SUB6 => update::<1>(bytes, |old| old & 0xc0 | old.wrapping_sub(value) & 0x3f);
    RV_SUB8 => update::<1>(bytes, |old| old.wrapping_sub(value));
    RV_SUB16 => update::<2>(bytes, |old| old.wrapping_sub(value));
    RV_SUB32 => update::<4>(bytes, |old| old.wrapping_sub(value));
    RV_SUB64 => update::<8>(bytes, |old| old.wrapping_sub(value));
    RV_SET6 => update::<1>(bytes, |old| old & 0xc0 | value & 0x3f);
    RV_SET8 => update::<1>(bytes, |_| value);
    RV_SET16 => update::<2>(bytes, |_| value);
    RV_SET32 => update::<4>(bytes, |_| value);
}

pub fn field_alignment(field: u8) -> u64 {
    match Field(Field::INSTRUCTION + field) {
        Field::RV_BRANCH | Field::RV_JUMP | Field::RV_SHORT_BRANCH | Field::RV_SHORT_JUMP => 2,
        _ => 1,
    }
}

/// What `lui` or `auipc` must supply. The next instruction adds twelve bits with a sign, so this is rounded to the
/// nearest multiple of 4096.
#[inline]
pub fn high_part(value: u64) -> u64 {
    value.wrapping_add(0x800) & !0xfff
}

/// Whether a value is a signed number of so many bits.
#[inline]
pub fn fits(value: u64, bits: u32) -> bool {
    value.wrapping_add(1 << (bits - 1)) >> bits == 0
}

#[inline]
fn signed(value: u64, bits: u32) -> Result<u64, Overflow> {
    if fits(value, bits) { Ok(value) } else { Err(Overflow) }
}

#[inline]
fn distance(value: u64, bits: u32) -> Result<u64, Overflow> {
    if value & 1 == 0 { signed(value, bits) } else { Err(Overflow) }
}

#[inline(always)]
fn update<const SIZE: usize>(bytes: &mut [u8], change: impl FnOnce(u64) -> u64) -> Result<(), Overflow> {
    let field = bytes.first_chunk_mut::<SIZE>().ok_or(Overflow)?;
    let mut old = [0; 8];
    old[..SIZE].copy_from_slice(field);
    field.copy_from_slice(&change(u64::from_le_bytes(old)).to_le_bytes()[..SIZE]);
    Ok(())
}

#[inline(always)]
fn scatter<const SIZE: usize>(bytes: &mut [u8], layout: &[Bits], value: u64) -> Result<(), Overflow> {
    update::<SIZE>(bytes, |old| {
        layout.iter().fold(old, |instruction, &(from, count, to)| {
            let mask = (1 << count) - 1;
            instruction & !(mask << to) | (value >> from & mask) << to
        })
    })
}

/// The distance that a `jal` holds.
pub fn jump_distance(instruction: u32) -> i64 {
    let bits = J_TYPE.iter().map(|&(to, count, from)| (instruction >> from & ((1 << count) - 1)) << to);
    (bits.sum::<u32>().cast_signed() << 11 >> 11).into()
}
