//! The relocations of Thumb code and of data. Those of the Arm instruction set, which Cortex-M lacks, are unknown.

use super::NOP;
use super::fields::{field, read_addend, write_addend};
use crate::arch::expr::{Base, Field, Origin, Overflow, RelocExpr, relocation_table};
use crate::arch::settings::{CpuSettings, TypeReferences};
use crate::arch::{Goal, Relaxation, Rewrite};
use crate::records::*;

// `object` has these under their former names, or not at all.
const R_ARM_THM_CALL: u32 = R_ARM_THM_PC22;
const R_ARM_GOTOFF32: u32 = R_ARM_GOTOFF;
const R_ARM_BASE_PREL: u32 = R_ARM_GOTPC;
const R_ARM_GOT_BREL: u32 = R_ARM_GOT32;
const R_ARM_THM_JUMP11: u32 = R_ARM_THM_PC11;
const R_ARM_THM_JUMP8: u32 = R_ARM_THM_PC9;
const R_ARM_THM_ALU_ABS_G0_NC: u32 = 132;
const R_ARM_THM_ALU_ABS_G1_NC: u32 = 133;
const R_ARM_THM_ALU_ABS_G2_NC: u32 = 134;
const R_ARM_THM_ALU_ABS_G3: u32 = 135;
const R_ARM_THM_BF16: u32 = 136;
const R_ARM_THM_BF12: u32 = 137;
const R_ARM_THM_BF18: u32 = 138;

pub const JUMP: u32 = R_ARM_THM_JUMP24;

relocation_table! {
    field:
    R_ARM_ABS32 => Symbol, Zero, WORD;
    R_ARM_ABS32_NOI => Symbol, Zero, WORD;
    R_ARM_ABS16 => Symbol, Zero, HALF;
    R_ARM_ABS8 => Symbol, Zero, BYTE;
    R_ARM_REL32 => Symbol, Pc, WORD;
    R_ARM_REL32_NOI => Symbol, Pc, WORD;
    R_ARM_PREL31 => Symbol, Pc, WORD31;
    R_ARM_TARGET1 => Symbol, Zero, WORD;
    R_ARM_TARGET2 => Symbol, Pc, WORD;
    R_ARM_PLT32_ABS => Plt, Zero, WORD;

    R_ARM_THM_CALL => Plt, Pc, BRANCH24;
    R_ARM_THM_JUMP24 => Plt, Pc, BRANCH24;
    R_ARM_THM_JUMP19 => Plt, Pc, BRANCH19;
    R_ARM_THM_JUMP11 => Plt, Pc, BRANCH11;
    R_ARM_THM_JUMP8 => Plt, Pc, BRANCH8;
    R_ARM_THM_JUMP6 => Plt, Pc, BRANCH6;
    R_ARM_THM_BF16 => Symbol, Pc, FUTURE16;
    R_ARM_THM_BF12 => Symbol, Pc, FUTURE12;
    R_ARM_THM_BF18 => Symbol, Pc, FUTURE18;

    R_ARM_THM_MOVW_ABS_NC => Symbol, Zero, MOVW;
    R_ARM_THM_MOVT_ABS => Symbol, Zero, MOVT;
    R_ARM_THM_MOVW_PREL_NC => Symbol, Pc, MOVW;
    R_ARM_THM_MOVT_PREL => Symbol, Pc, MOVT;
    R_ARM_THM_ALU_ABS_G0_NC => Symbol, Zero, BYTE0;
    R_ARM_THM_ALU_ABS_G1_NC => Symbol, Zero, BYTE1;
    R_ARM_THM_ALU_ABS_G2_NC => Symbol, Zero, BYTE2;
    R_ARM_THM_ALU_ABS_G3 => Symbol, Zero, BYTE3;
    R_ARM_THM_ABS5 => Symbol, Zero, OFFSET5;
    R_ARM_THM_PC8 => Symbol, PcWord, LITERAL8;
    R_ARM_THM_PC12 => Symbol, PcWord, LITERAL12;
    R_ARM_THM_ALU_PREL_11_0 => Symbol, PcWord, ADR12;

    R_ARM_SBREL32 => Symbol, StaticBase, WORD;
    R_ARM_THM_MOVW_BREL_NC => Symbol, StaticBase, MOVW;
    R_ARM_THM_MOVT_BREL => Symbol, StaticBase, MOVT;
    R_ARM_THM_MOVW_BREL => Symbol, StaticBase, MOVW_ALONE;

    R_ARM_GOTOFF32 => Symbol, GotTable, WORD;
    R_ARM_BASE_PREL => GotTable, Pc, WORD;
    R_ARM_BASE_ABS => GotTable, Zero, WORD;
    R_ARM_GOT_BREL => Got, GotTable, WORD;
    R_ARM_GOT_ABS => Got, Zero, WORD;
    R_ARM_GOT_PREL => Got, Pc, WORD;
    R_ARM_THM_GOT_BREL12 => Got, GotTable, OFFSET12;

    R_ARM_TLS_GD32 => TlsGd, Pc, WORD;
    R_ARM_TLS_LDM32 => TlsLd, Pc, WORD;
    R_ARM_TLS_LDO32 => DtpOff, Zero, WORD;
    R_ARM_TLS_IE32 => GotTpOff, Pc, WORD;
    R_ARM_TLS_LE32 => TpOff, Zero, WORD;

    // Hints, which a linker may ignore.
    R_ARM_V4BX => Nothing, Zero, NONE;
    R_ARM_GNU_VTENTRY => Nothing, Zero, NONE;
    R_ARM_GNU_VTINHERIT => Nothing, Zero, NONE;
}

/// A type that is not known gets zero, and is refused only if the link needs it.
pub fn implicit_addend(relocation_type: u32, bytes: &[u8]) -> Option<i64> {
    read_addend(classify(relocation_type).map_or(Field::NONE, |expr| expr.field), bytes).map(i64::from)
}

pub fn store_addend(field: Field, addend: i64, bytes: &mut [u8]) -> Result<(), Overflow> {
    write_addend(field, addend as i32, bytes)
}

/// The ABI's value for a function is `(S + A) | 1` or `S + A`, where `S` lacks the Thumb bit. With the bit in `S`,
/// the first needs one taken from an odd addend, and the second from any.
pub fn settle_relocation(
    settings: &CpuSettings,
    (given, addend): (u32, i64),
    is_thumb: &dyn Fn() -> bool,
) -> (u32, i64) {
    let relocation_type = match (given, settings.type_references) {
        (R_ARM_TARGET1, _) if settings.relative_constructors => R_ARM_REL32,
        (R_ARM_TARGET2, TypeReferences::Absolute) => R_ARM_ABS32,
        (R_ARM_TARGET2, TypeReferences::ThroughGot) => R_ARM_GOT_PREL,
        _ => given,
    };
    let drops_bit = matches!(
        relocation_type,
        R_ARM_ABS32_NOI
            | R_ARM_REL32_NOI
            | R_ARM_ABS16
            | R_ARM_ABS8
            | R_ARM_THM_ABS5
            | R_ARM_THM_PC8
            | R_ARM_THM_PC12
    );
    let is_adjusted = (drops_bit || addend & 1 != 0)
        && classify(relocation_type).is_some_and(|expr| matches!(expr.base, Base::Symbol | Base::Plt))
        && is_thumb();
    (relocation_type, addend.wrapping_sub(is_adjusted.into()))
}

/// A call of a weak function that nothing defines does nothing, as the ABI asks, and so does a jump to it. The
/// symbol of any other short distance is taken to be at the place itself, which leaves the addend in the field.
pub fn relax(
    goal: Goal,
    relocation_type: u32,
    code: &[u8],
    offset: usize,
    addend: i64,
) -> Option<Relaxation> {
    const NOPS: &[u8] = [NOP.to_le_bytes(); 2].as_flattened();
    let expr = classify(relocation_type)
        .filter(|expr| goal == Goal::Absent && offset + expr.field.size() <= code.len())?;
    let rewrite = match (expr.base, expr.origin, expr.field) {
        // These reach address zero, so code can tell by them that the symbol is missing.
        (_, _, field::WORD | field::MOVW | field::MOVT) => return None,
        (Base::Plt, ..) => Rewrite::Sequence(0, &NOPS[..expr.field.size()]),
        (_, Origin::Pc | Origin::PcWord, _) => Rewrite::None,
        _ => return None,
    };
    Some(Relaxation { expr: RelocExpr::NOTHING, shift: 0, addend, rewrite, skips_next: false })
}

pub fn range_hint(relocation_type: u32) -> &'static str {
    match relocation_type {
        R_ARM_THM_CALL | R_ARM_THM_JUMP24 | R_ARM_THM_JUMP19 => {
            "no thunk is within reach: split the section, as -ffunction-sections does"
        }
        R_ARM_THM_JUMP11 | R_ARM_THM_JUMP8 | R_ARM_THM_JUMP6 => {
            "a 16-bit branch cannot go through a thunk: use b.w or bl"
        }
        R_ARM_PREL31 => "check where the script places the two: the field reaches 1 GiB",
        _ => "place the two closer together, or load the whole address, as with ldr r0, =symbol",
    }
}
