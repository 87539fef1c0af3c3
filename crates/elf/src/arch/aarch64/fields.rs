//! The immediates of instructions, and which bits of a value each one takes.

use crate::arch::expr::{Field, Overflow};

/// Where an instruction keeps its immediate.
#[derive(Clone, Copy)]
enum Slot {
    /// A distance in instructions: how many bits it has, and the position of the lowest.
    Distance(u32, u32),
    /// `adr` and `adrp`: two low bits at 29, and the rest at 5.
    Address,
    /// The 12 bits of `add`, or of a load or store, which multiplies them by the size of the access. The value's
    /// bits from this position up are dropped.
    Offset(u32),
    /// The 16 bits of `movz` and `movk`.
    Move,
    /// The same bits, but a negative value also turns `movz` into `movn`, which inverts them.
    SignedMove,
}

#[derive(Clone, Copy)]
enum Range {
    Any,
    Signed(u32),
    Unsigned(u32),
}

/// Each row gives a field's slot, the lowest bit of the value that goes there, and the values that fit.
macro_rules! fields {
    ($($name:ident $slot:expr, $shift:expr, $range:expr;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($name,)* }

        impl Field {
            $(pub(super) const $name: Self = Self(Self::INSTRUCTION + Index::$name as u8);)*
        }

        const FIELDS: &[(Slot, u32, Range)] = {
            use {Range::*, Slot::*};
            &[$(($slot, $shift, $range),)*]
        };
    };
}

fields! {
    BRANCH26 Distance(26, 0), 2, Signed(28);
    BRANCH19 Distance(19, 5), 2, Signed(21);
    BRANCH14 Distance(14, 5), 2, Signed(16);
    ADR Address, 0, Signed(21);
    ADRP Address, 12, Signed(33);
    ADRP_ANY Address, 12, Any;
    // The number is the size of the access in bytes.
    LOW1 Offset(12), 0, Any;
    LOW2 Offset(12), 1, Any;
    LOW4 Offset(12), 2, Any;
    LOW8 Offset(12), 3, Any;
    LOW16 Offset(12), 4, Any;
    SMALL1 Offset(12), 0, Unsigned(12);
    SMALL2 Offset(12), 1, Unsigned(12);
    SMALL4 Offset(12), 2, Unsigned(12);
    SMALL8 Offset(12), 3, Unsigned(12);
    SMALL16 Offset(12), 4, Unsigned(12);
    HIGH12 Offset(24), 12, Unsigned(24);
    SLOT15 Offset(15), 3, Unsigned(15);
    // The number says which sixteen bits.
    MOVZ0 Move, 0, Unsigned(16);
    MOVZ1 Move, 16, Unsigned(32);
    MOVZ2 Move, 32, Unsigned(48);
    MOVK0 Move, 0, Any;
    MOVK1 Move, 16, Any;
    MOVK2 Move, 32, Any;
    MOVK3 Move, 48, Any;
    MOVNZ0 SignedMove, 0, Signed(17);
    MOVNZ1 SignedMove, 16, Signed(33);
    MOVNZ2 SignedMove, 32, Signed(49);
    MOVNZ3 SignedMove, 48, Any;
}

/// A branch or a scaled offset cannot express the low bits of its value, so they have to be zero.
#[inline]
fn alignment(slot: Slot, shift: u32) -> u64 {
    if matches!(slot, Slot::Distance(..) | Slot::Offset(..=15)) { 1 << shift } else { 1 }
}

pub fn field_alignment(field: u8) -> u64 {
    FIELDS.get(usize::from(field)).map_or(1, |&(slot, shift, _)| alignment(slot, shift))
}

/// A thunk overwrites x16, which the ABI allows only at `b` and `bl`.
#[inline]
pub fn branch_reach(field: Field) -> Option<u64> {
    (field == Field::BRANCH26).then_some(crate::arch::aarch64::STUBS.reach)
}

#[inline]
pub fn encode(field: u8, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
    let word = bytes.first_chunk_mut().ok_or(Overflow)?;
    *word = fill(Field(field + Field::INSTRUCTION), u32::from_le_bytes(*word), value)?.to_le_bytes();
    Ok(())
}

/// The instruction with `value` in place of whatever the field held.
#[inline]
pub fn fill(field: Field, instruction: u32, value: u64) -> Result<u32, Overflow> {
    let &(slot, shift, range) = FIELDS.get(usize::from(field.0 - Field::INSTRUCTION)).ok_or(Overflow)?;
    let fits = match range {
        Range::Any => true,
        Range::Signed(bits) => value.wrapping_add(1 << (bits - 1)) >> bits == 0,
        Range::Unsigned(bits) => value >> bits == 0,
    };
    if !fits || value & (alignment(slot, shift) - 1) != 0 {
        return Err(Overflow);
    }
    let insert = |into: u32, bits: u64, count: u32, position: u32| {
        let mask = ((1 << count) - 1) << position;
        into & !mask | (bits as u32) << position & mask
    };
    const KEEPS_OTHER_BITS: u32 = 1 << 29;
    const IS_NOT_INVERTED: u32 = 1 << 30;
    let bits = value >> shift;
    Ok(match slot {
        Slot::Distance(count, position) => insert(instruction, bits, count, position),
        Slot::Address => insert(insert(instruction, bits, 2, 29), bits >> 2, 19, 5),
        Slot::Offset(end) => insert(instruction, (value & ((1 << end) - 1)) >> shift, 12, 10),
        Slot::SignedMove if instruction & KEEPS_OTHER_BITS == 0 => match value.cast_signed() {
            ..0 => insert(instruction & !IS_NOT_INVERTED, !bits, 16, 5),
            _ => insert(instruction | IS_NOT_INVERTED, bits, 16, 5),
        },
        Slot::Move | Slot::SignedMove => insert(instruction, bits, 16, 5),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_value_replaces_an_old_one() {
        let values = [0, 16, 0xff0, 0x7ff0, 0x12_3450, 0xffff_f000, !0xf, !0xf_ffff, 0x1234_5678_9abc_def0];
        for field in (0..FIELDS.len() as u8).map(|index| Field(Field::INSTRUCTION + index)) {
            for (old, new) in values.into_iter().flat_map(|old| values.map(|new| (old, new))) {
                let Ok(used) = fill(field, 0xd280_0003, old) else { continue };
                assert_eq!(fill(field, used, new).ok(), fill(field, 0xd280_0003, new).ok(), "{field:?}");
            }
        }
    }

    #[test]
    fn a_branch_reaches_128_mebibytes() {
        let branch = |distance: i64| fill(Field::BRANCH26, 0x9400_0000, distance as u64).ok();
        assert_eq!([branch((1 << 27) - 4), branch(-1 << 27)], [Some(0x95ff_ffff), Some(0x9600_0000)]);
        assert_eq!([branch(1 << 27), branch((-1 << 27) - 4), branch(2)], [None; 3]);
    }
}
