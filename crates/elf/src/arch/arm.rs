//! 32-bit Arm, by "ELF for the Arm Architecture". Relink can read objects for Cortex-M, but does not link them.

use crate::records::*;

/// `object` has this under its former name.
const R_ARM_THM_CALL: u32 = R_ARM_THM_PC22;

/// The addend that the bytes at the start of `field` hold, for a relocation of this type.
pub fn implicit_addend(relocation_type: u32, field: &[u8]) -> Option<i64> {
    if relocation_type == R_ARM_NONE {
        return Some(0);
    }
    // A wide Thumb instruction is two halfwords, so here its first is bits 0 to 15, and its second 16 to 31.
    let word = read_word(field, 0)?;
    let bits = |position: u32, count: u32| word >> position & ((1 << count) - 1);
    let (value, width) = match relocation_type {
        R_ARM_ABS32 | R_ARM_REL32 | R_ARM_TARGET1 | R_ARM_TARGET2 | R_ARM_TLS_LE32 | R_ARM_TLS_LDO32 => {
            (word, 32)
        }
        // In unwind tables, which use the top bit for themselves.
        R_ARM_PREL31 => (word, 31),
        // bl and b.w hold S:I1:I2:imm10:imm11:0. I1 and I2 are each stored as whether they equal the sign, S.
        R_ARM_THM_CALL | R_ARM_THM_JUMP24 => {
            let sign = bits(10, 1);
            let [i1, i2] = [29, 27].map(|position| u32::from(bits(position, 1) == sign));
            (sign << 24 | i1 << 23 | i2 << 22 | bits(0, 10) << 12 | bits(16, 11) << 1, 25)
        }
        // movw and movt hold imm4:i:imm3:imm8. Even movt has the whole addend there, not its upper half.
        R_ARM_THM_MOVW_ABS_NC | R_ARM_THM_MOVT_ABS => {
            (bits(0, 4) << 12 | bits(10, 1) << 11 | bits(28, 3) << 8 | bits(16, 8), 16)
        }
        _ => return None,
    };
    Some((value.cast_signed() << (32 - width) >> (32 - width)).into())
}
