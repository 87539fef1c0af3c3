//! What each relocation means, and the instructions that can be rewritten.

use super::NOP;
use crate::arch::expr::{Base, Field, Origin, RelocExpr};
use crate::arch::{Goal, Relaxation, Rewrite};
use crate::records::*;

const R_AARCH64_WITHDRAWN_NONE: u32 = 256;
const R_AARCH64_PLT32: u32 = 314;
const R_AARCH64_GOTPCREL32: u32 = 315;

crate::arch::expr::relocation_table! {
    R_AARCH64_WITHDRAWN_NONE => Nothing, Zero, NONE;
    R_AARCH64_ABS64 => Symbol, Zero, WORD64;
    R_AARCH64_ABS32 => Symbol, Zero, EITHER32;
    R_AARCH64_ABS16 => Symbol, Zero, EITHER16;
    R_AARCH64_PREL64 => Symbol, Pc, WORD64;
    R_AARCH64_PREL32 => Symbol, Pc, SIGNED32;
    R_AARCH64_PREL16 => Symbol, Pc, EITHER16;
    R_AARCH64_PLT32 => Plt, Pc, SIGNED32;
    R_AARCH64_GOTPCREL32 => Got, Pc, SIGNED32;
    R_AARCH64_GOTREL64 => Symbol, GotTable, WORD64;
    R_AARCH64_GOTREL32 => Symbol, GotTable, SIGNED32;

    R_AARCH64_CALL26 => Plt, Pc, BRANCH26;
    R_AARCH64_JUMP26 => Plt, Pc, BRANCH26;
    R_AARCH64_CONDBR19 => Plt, Pc, BRANCH19;
    R_AARCH64_TSTBR14 => Plt, Pc, BRANCH14;
    R_AARCH64_LD_PREL_LO19 => Symbol, Pc, BRANCH19;
    R_AARCH64_ADR_PREL_LO21 => Symbol, Pc, ADR;
    R_AARCH64_ADR_PREL_PG_HI21 => Symbol, Page, ADRP;
    R_AARCH64_ADR_PREL_PG_HI21_NC => Symbol, Page, ADRP_ANY;
    R_AARCH64_ADD_ABS_LO12_NC => Symbol, OwnPage, LOW1;
    R_AARCH64_LDST8_ABS_LO12_NC => Symbol, OwnPage, LOW1;
    R_AARCH64_LDST16_ABS_LO12_NC => Symbol, OwnPage, LOW2;
    R_AARCH64_LDST32_ABS_LO12_NC => Symbol, OwnPage, LOW4;
    R_AARCH64_LDST64_ABS_LO12_NC => Symbol, OwnPage, LOW8;
    R_AARCH64_LDST128_ABS_LO12_NC => Symbol, OwnPage, LOW16;
    R_AARCH64_MOVW_UABS_G0 => Symbol, Zero, MOVZ0;
    R_AARCH64_MOVW_UABS_G0_NC => Symbol, Zero, MOVK0;
    R_AARCH64_MOVW_UABS_G1 => Symbol, Zero, MOVZ1;
    R_AARCH64_MOVW_UABS_G1_NC => Symbol, Zero, MOVK1;
    R_AARCH64_MOVW_UABS_G2 => Symbol, Zero, MOVZ2;
    R_AARCH64_MOVW_UABS_G2_NC => Symbol, Zero, MOVK2;
    R_AARCH64_MOVW_UABS_G3 => Symbol, Zero, MOVK3;
    R_AARCH64_MOVW_SABS_G0 => Symbol, Zero, MOVNZ0;
    R_AARCH64_MOVW_SABS_G1 => Symbol, Zero, MOVNZ1;
    R_AARCH64_MOVW_SABS_G2 => Symbol, Zero, MOVNZ2;
    R_AARCH64_MOVW_PREL_G0 => Symbol, Pc, MOVNZ0;
    R_AARCH64_MOVW_PREL_G0_NC => Symbol, Pc, MOVK0;
    R_AARCH64_MOVW_PREL_G1 => Symbol, Pc, MOVNZ1;
    R_AARCH64_MOVW_PREL_G1_NC => Symbol, Pc, MOVK1;
    R_AARCH64_MOVW_PREL_G2 => Symbol, Pc, MOVNZ2;
    R_AARCH64_MOVW_PREL_G2_NC => Symbol, Pc, MOVK2;
    R_AARCH64_MOVW_PREL_G3 => Symbol, Pc, MOVNZ3;

    R_AARCH64_ADR_GOT_PAGE => Got, Page, ADRP;
    R_AARCH64_LD64_GOT_LO12_NC => Got, OwnPage, LOW8;
    R_AARCH64_LD64_GOTPAGE_LO15 => Got, GotPage, SLOT15;
    R_AARCH64_LD64_GOTOFF_LO15 => Got, GotTable, SLOT15;
    R_AARCH64_GOT_LD_PREL19 => Got, Pc, BRANCH19;
    R_AARCH64_MOVW_GOTOFF_G0 => Got, GotTable, MOVNZ0;
    R_AARCH64_MOVW_GOTOFF_G0_NC => Got, GotTable, MOVK0;
    R_AARCH64_MOVW_GOTOFF_G1 => Got, GotTable, MOVNZ1;
    R_AARCH64_MOVW_GOTOFF_G1_NC => Got, GotTable, MOVK1;
    R_AARCH64_MOVW_GOTOFF_G2 => Got, GotTable, MOVNZ2;
    R_AARCH64_MOVW_GOTOFF_G2_NC => Got, GotTable, MOVK2;
    R_AARCH64_MOVW_GOTOFF_G3 => Got, GotTable, MOVNZ3;

    R_AARCH64_TLSGD_ADR_PREL21 => TlsGd, Pc, ADR;
    R_AARCH64_TLSGD_ADR_PAGE21 => TlsGd, Page, ADRP;
    R_AARCH64_TLSGD_ADD_LO12_NC => TlsGd, OwnPage, LOW1;
    R_AARCH64_TLSGD_MOVW_G1 => TlsGd, GotTable, MOVNZ1;
    R_AARCH64_TLSGD_MOVW_G0_NC => TlsGd, GotTable, MOVK0;
    R_AARCH64_TLSLD_ADR_PREL21 => TlsLd, Pc, ADR;
    R_AARCH64_TLSLD_ADR_PAGE21 => TlsLd, Page, ADRP;
    R_AARCH64_TLSLD_ADD_LO12_NC => TlsLd, OwnPage, LOW1;
    R_AARCH64_TLSLD_MOVW_G1 => TlsLd, GotTable, MOVNZ1;
    R_AARCH64_TLSLD_MOVW_G0_NC => TlsLd, GotTable, MOVK0;
    R_AARCH64_TLSLD_LD_PREL19 => TlsLd, Pc, BRANCH19;
    R_AARCH64_TLS_DTPREL => DtpOff, Zero, WORD64;

    R_AARCH64_TLSLD_MOVW_DTPREL_G0 => DtpOff, Zero, MOVNZ0;
    R_AARCH64_TLSLD_MOVW_DTPREL_G0_NC => DtpOff, Zero, MOVK0;
    R_AARCH64_TLSLD_MOVW_DTPREL_G1 => DtpOff, Zero, MOVNZ1;
    R_AARCH64_TLSLD_MOVW_DTPREL_G1_NC => DtpOff, Zero, MOVK1;
    R_AARCH64_TLSLD_MOVW_DTPREL_G2 => DtpOff, Zero, MOVNZ2;
    R_AARCH64_TLSLD_ADD_DTPREL_HI12 => DtpOff, Zero, HIGH12;
    R_AARCH64_TLSLD_ADD_DTPREL_LO12 => DtpOff, Zero, SMALL1;
    R_AARCH64_TLSLD_ADD_DTPREL_LO12_NC => DtpOff, Zero, LOW1;
    R_AARCH64_TLSLD_LDST8_DTPREL_LO12 => DtpOff, Zero, SMALL1;
    R_AARCH64_TLSLD_LDST8_DTPREL_LO12_NC => DtpOff, Zero, LOW1;
    R_AARCH64_TLSLD_LDST16_DTPREL_LO12 => DtpOff, Zero, SMALL2;
    R_AARCH64_TLSLD_LDST16_DTPREL_LO12_NC => DtpOff, Zero, LOW2;
    R_AARCH64_TLSLD_LDST32_DTPREL_LO12 => DtpOff, Zero, SMALL4;
    R_AARCH64_TLSLD_LDST32_DTPREL_LO12_NC => DtpOff, Zero, LOW4;
    R_AARCH64_TLSLD_LDST64_DTPREL_LO12 => DtpOff, Zero, SMALL8;
    R_AARCH64_TLSLD_LDST64_DTPREL_LO12_NC => DtpOff, Zero, LOW8;
    R_AARCH64_TLSLD_LDST128_DTPREL_LO12 => DtpOff, Zero, SMALL16;
    R_AARCH64_TLSLD_LDST128_DTPREL_LO12_NC => DtpOff, Zero, LOW16;

    R_AARCH64_TLSLE_MOVW_TPREL_G0 => TpOff, Zero, MOVNZ0;
    R_AARCH64_TLSLE_MOVW_TPREL_G0_NC => TpOff, Zero, MOVK0;
    R_AARCH64_TLSLE_MOVW_TPREL_G1 => TpOff, Zero, MOVNZ1;
    R_AARCH64_TLSLE_MOVW_TPREL_G1_NC => TpOff, Zero, MOVK1;
    R_AARCH64_TLSLE_MOVW_TPREL_G2 => TpOff, Zero, MOVNZ2;
    R_AARCH64_TLSLE_ADD_TPREL_HI12 => TpOff, Zero, HIGH12;
    R_AARCH64_TLSLE_ADD_TPREL_LO12 => TpOff, Zero, SMALL1;
    R_AARCH64_TLSLE_ADD_TPREL_LO12_NC => TpOff, Zero, LOW1;
    R_AARCH64_TLSLE_LDST8_TPREL_LO12 => TpOff, Zero, SMALL1;
    R_AARCH64_TLSLE_LDST8_TPREL_LO12_NC => TpOff, Zero, LOW1;
    R_AARCH64_TLSLE_LDST16_TPREL_LO12 => TpOff, Zero, SMALL2;
    R_AARCH64_TLSLE_LDST16_TPREL_LO12_NC => TpOff, Zero, LOW2;
    R_AARCH64_TLSLE_LDST32_TPREL_LO12 => TpOff, Zero, SMALL4;
    R_AARCH64_TLSLE_LDST32_TPREL_LO12_NC => TpOff, Zero, LOW4;
    R_AARCH64_TLSLE_LDST64_TPREL_LO12 => TpOff, Zero, SMALL8;
    R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC => TpOff, Zero, LOW8;
    R_AARCH64_TLSLE_LDST128_TPREL_LO12 => TpOff, Zero, SMALL16;
    R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => TpOff, Zero, LOW16;

    R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 => GotTpOff, Page, ADRP;
    R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => GotTpOff, OwnPage, LOW8;
    R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => GotTpOff, Pc, BRANCH19;
    R_AARCH64_TLSIE_MOVW_GOTTPREL_G1 => GotTpOff, GotTable, MOVNZ1;
    R_AARCH64_TLSIE_MOVW_GOTTPREL_G0_NC => GotTpOff, GotTable, MOVK0;

    R_AARCH64_TLSDESC_ADR_PAGE21 => TlsDesc, Page, ADRP;
    R_AARCH64_TLSDESC_LD64_LO12 => TlsDesc, OwnPage, LOW8;
    R_AARCH64_TLSDESC_ADD_LO12 => TlsDesc, OwnPage, LOW1;
    R_AARCH64_TLSDESC_LD_PREL19 => TlsDesc, Pc, BRANCH19;
    R_AARCH64_TLSDESC_ADR_PREL21 => TlsDesc, Pc, ADR;
    R_AARCH64_TLSDESC_OFF_G1 => TlsDesc, GotTable, MOVNZ1;
    R_AARCH64_TLSDESC_OFF_G0_NC => TlsDesc, GotTable, MOVK0;
    R_AARCH64_TLSDESC_LDR => TlsDesc, Zero, NONE;
    R_AARCH64_TLSDESC_ADD => TlsDesc, Zero, NONE;
    R_AARCH64_TLSDESC_CALL => TlsDesc, Zero, NONE;
}

pub fn range_hint(relocation_type: u32) -> &'static str {
    match classify(relocation_type).unwrap_or(RelocExpr::NOTHING) {
        RelocExpr { field: Field::SLOT15, .. } => "the GOT is too large for -fpic: recompile with -fPIC",
        RelocExpr { field: Field::BRANCH26, .. } => {
            "a relative thunk reaches 4 GiB, and must fit between sections: try -ffunction-sections"
        }
        RelocExpr { base: Base::TpOff | Base::DtpOff, .. } => "recompile with a larger -mtls-size",
        _ => "if the program is this large, recompile with a larger -mcmodel",
    }
}

/// Only descriptors are relaxed. The two instructions of a load from the GOT need not be adjacent
/// or use one register, so neither can be rewritten by itself; and C libraries keep `__tls_get_addr`
/// even in static programs.
#[inline]
pub fn relax(
    goal: Goal,
    relocation_type: u32,
    code: &[u8],
    offset: usize,
    addend: i64,
) -> Option<Relaxation> {
    let expr = classify(relocation_type)?;
    let relaxation = |expr, rewrite| Relaxation { expr, shift: 0, addend, rewrite, skips_next: false };
    let replace = |instruction: u32, expr| {
        read_word(code, offset).map(|_| relaxation(expr, Rewrite::Computed(0, instruction.to_le_bytes(), 4)))
    };
    if goal == Goal::Absent {
        // An undefined weak symbol is at address zero, which may be out of reach. So a branch to it becomes a nop,
        // and any other distance to it is zero.
        return match expr {
            RelocExpr { base: Base::Plt, field, .. } if field.is_instruction() => {
                replace(NOP, RelocExpr::NOTHING)
            }
            RelocExpr { origin: Origin::Pc | Origin::Page, .. } => {
                Some(relaxation(RelocExpr { base: Base::Nothing, ..expr }, Rewrite::None))
            }
            _ => None,
        };
    }
    if expr.base != Base::TlsDesc {
        return None;
    }

    // In every code model, one instruction puts the descriptor's address in x0, and then a call leaves
    // the variable's offset there. Those two are replaced, and the others are not needed:
    //
    //                                  local exec                   initial exec
    //   adrp x0, :tlsdesc:v            nop                          nop
    //   ldr  x1, [x0, :tlsdesc_lo12:v] nop                          nop
    //   add  x0, x0, :tlsdesc_lo12:v   movz x0, :tprel_g1:v         adrp x0, :gottprel:v
    //   blr  x1                        movk x0, :tprel_g0_nc:v      ldr  x0, [x0, :gottprel_lo12:v]
    let (instruction, like) = match (relocation_type, goal) {
        (R_AARCH64_TLSDESC_ADD_LO12 | R_AARCH64_TLSDESC_ADR_PREL21 | R_AARCH64_TLSDESC_ADD, _) => {
            match goal {
                Goal::LocalExec => (0xd2a0_0000, R_AARCH64_TLSLE_MOVW_TPREL_G1),
                _ => (0x9000_0000, R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21),
            }
        }
        (R_AARCH64_TLSDESC_CALL, Goal::LocalExec) => (0xf280_0000, R_AARCH64_TLSLE_MOVW_TPREL_G0_NC),
        (R_AARCH64_TLSDESC_CALL, _) => (0xf940_0000, R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC),
        _ => (NOP, R_AARCH64_NONE),
    };
    replace(instruction, classify(like)?)
}
