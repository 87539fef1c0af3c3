//! What each relocation means, and the instructions that can be rewritten.

use super::NOP;
use crate::arch::formula::{Base, Field, Formula, Origin};
use crate::arch::{Goal, Relaxation, Rewrite};
use crate::records::*;

const R_AARCH64_WITHDRAWN_NONE: u32 = 256;
const R_AARCH64_PLT32: u32 = 314;
const R_AARCH64_GOTPCREL32: u32 = 315;

crate::arch::formula::relocation_table! {
    R_AARCH64_WITHDRAWN_NONE => Nothing, Zero, NONE;
    R_AARCH64_ABS64 => Symbol, Zero, WORD64;
    R_AARCH64_ABS32 => Symbol, Zero, EITHER32;
    R_AARCH64_ABS16 => Symbol, Zero, EITHER16;
    R_AARCH64_PREL64 => Symbol, Place, WORD64;
    R_AARCH64_PREL32 => Symbol, Place, SIGNED32;
    R_AARCH64_PREL16 => Symbol, Place, EITHER16;
    R_AARCH64_PLT32 => Plt, Place, SIGNED32;
    R_AARCH64_GOTPCREL32 => Got, Place, SIGNED32;
    R_AARCH64_GOTREL64 => Symbol, GotTable, WORD64;
    R_AARCH64_GOTREL32 => Symbol, GotTable, SIGNED32;

    R_AARCH64_CALL26 => Plt, Place, BRANCH26;
    R_AARCH64_JUMP26 => Plt, Place, BRANCH26;
    R_AARCH64_CONDBR19 => Plt, Place, BRANCH19;
    R_AARCH64_TSTBR14 => Plt, Place, BRANCH14;
    R_AARCH64_LD_PREL_LO19 => Symbol, Place, BRANCH19;
    R_AARCH64_ADR_PREL_LO21 => Symbol, Place, ADR;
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
    R_AARCH64_MOVW_PREL_G0 => Symbol, Place, MOVNZ0;
    R_AARCH64_MOVW_PREL_G0_NC => Symbol, Place, MOVK0;
    R_AARCH64_MOVW_PREL_G1 => Symbol, Place, MOVNZ1;
    R_AARCH64_MOVW_PREL_G1_NC => Symbol, Place, MOVK1;
    R_AARCH64_MOVW_PREL_G2 => Symbol, Place, MOVNZ2;
    R_AARCH64_MOVW_PREL_G2_NC => Symbol, Place, MOVK2;
    R_AARCH64_MOVW_PREL_G3 => Symbol, Place, MOVNZ3;

    R_AARCH64_ADR_GOT_PAGE => Got, Page, ADRP;
    R_AARCH64_LD64_GOT_LO12_NC => Got, OwnPage, LOW8;
    R_AARCH64_LD64_GOTPAGE_LO15 => Got, GotPage, SLOT15;
    R_AARCH64_LD64_GOTOFF_LO15 => Got, GotTable, SLOT15;
    R_AARCH64_GOT_LD_PREL19 => Got, Place, BRANCH19;
    R_AARCH64_MOVW_GOTOFF_G0 => Got, GotTable, MOVNZ0;
    R_AARCH64_MOVW_GOTOFF_G0_NC => Got, GotTable, MOVK0;
    R_AARCH64_MOVW_GOTOFF_G1 => Got, GotTable, MOVNZ1;
    R_AARCH64_MOVW_GOTOFF_G1_NC => Got, GotTable, MOVK1;
    R_AARCH64_MOVW_GOTOFF_G2 => Got, GotTable, MOVNZ2;
    R_AARCH64_MOVW_GOTOFF_G2_NC => Got, GotTable, MOVK2;
    R_AARCH64_MOVW_GOTOFF_G3 => Got, GotTable, MOVNZ3;

    R_AARCH64_TLSGD_ADR_PREL21 => GotGeneral, Place, ADR;
    R_AARCH64_TLSGD_ADR_PAGE21 => GotGeneral, Page, ADRP;
    R_AARCH64_TLSGD_ADD_LO12_NC => GotGeneral, OwnPage, LOW1;
    R_AARCH64_TLSGD_MOVW_G1 => GotGeneral, GotTable, MOVNZ1;
    R_AARCH64_TLSGD_MOVW_G0_NC => GotGeneral, GotTable, MOVK0;
    R_AARCH64_TLSLD_ADR_PREL21 => GotModule, Place, ADR;
    R_AARCH64_TLSLD_ADR_PAGE21 => GotModule, Page, ADRP;
    R_AARCH64_TLSLD_ADD_LO12_NC => GotModule, OwnPage, LOW1;
    R_AARCH64_TLSLD_MOVW_G1 => GotModule, GotTable, MOVNZ1;
    R_AARCH64_TLSLD_MOVW_G0_NC => GotModule, GotTable, MOVK0;
    R_AARCH64_TLSLD_LD_PREL19 => GotModule, Place, BRANCH19;
    R_AARCH64_TLS_DTPREL => ModuleOffset, Zero, WORD64;

    R_AARCH64_TLSLD_MOVW_DTPREL_G0 => ModuleOffset, Zero, MOVNZ0;
    R_AARCH64_TLSLD_MOVW_DTPREL_G0_NC => ModuleOffset, Zero, MOVK0;
    R_AARCH64_TLSLD_MOVW_DTPREL_G1 => ModuleOffset, Zero, MOVNZ1;
    R_AARCH64_TLSLD_MOVW_DTPREL_G1_NC => ModuleOffset, Zero, MOVK1;
    R_AARCH64_TLSLD_MOVW_DTPREL_G2 => ModuleOffset, Zero, MOVNZ2;
    R_AARCH64_TLSLD_ADD_DTPREL_HI12 => ModuleOffset, Zero, HIGH12;
    R_AARCH64_TLSLD_ADD_DTPREL_LO12 => ModuleOffset, Zero, SMALL1;
    R_AARCH64_TLSLD_ADD_DTPREL_LO12_NC => ModuleOffset, Zero, LOW1;
    R_AARCH64_TLSLD_LDST8_DTPREL_LO12 => ModuleOffset, Zero, SMALL1;
    R_AARCH64_TLSLD_LDST8_DTPREL_LO12_NC => ModuleOffset, Zero, LOW1;
    R_AARCH64_TLSLD_LDST16_DTPREL_LO12 => ModuleOffset, Zero, SMALL2;
    R_AARCH64_TLSLD_LDST16_DTPREL_LO12_NC => ModuleOffset, Zero, LOW2;
    R_AARCH64_TLSLD_LDST32_DTPREL_LO12 => ModuleOffset, Zero, SMALL4;
    R_AARCH64_TLSLD_LDST32_DTPREL_LO12_NC => ModuleOffset, Zero, LOW4;
    R_AARCH64_TLSLD_LDST64_DTPREL_LO12 => ModuleOffset, Zero, SMALL8;
    R_AARCH64_TLSLD_LDST64_DTPREL_LO12_NC => ModuleOffset, Zero, LOW8;
    R_AARCH64_TLSLD_LDST128_DTPREL_LO12 => ModuleOffset, Zero, SMALL16;
    R_AARCH64_TLSLD_LDST128_DTPREL_LO12_NC => ModuleOffset, Zero, LOW16;

    R_AARCH64_TLSLE_MOVW_TPREL_G0 => ThreadOffset, Zero, MOVNZ0;
    R_AARCH64_TLSLE_MOVW_TPREL_G0_NC => ThreadOffset, Zero, MOVK0;
    R_AARCH64_TLSLE_MOVW_TPREL_G1 => ThreadOffset, Zero, MOVNZ1;
    R_AARCH64_TLSLE_MOVW_TPREL_G1_NC => ThreadOffset, Zero, MOVK1;
    R_AARCH64_TLSLE_MOVW_TPREL_G2 => ThreadOffset, Zero, MOVNZ2;
    R_AARCH64_TLSLE_ADD_TPREL_HI12 => ThreadOffset, Zero, HIGH12;
    R_AARCH64_TLSLE_ADD_TPREL_LO12 => ThreadOffset, Zero, SMALL1;
    R_AARCH64_TLSLE_ADD_TPREL_LO12_NC => ThreadOffset, Zero, LOW1;
    R_AARCH64_TLSLE_LDST8_TPREL_LO12 => ThreadOffset, Zero, SMALL1;
    R_AARCH64_TLSLE_LDST8_TPREL_LO12_NC => ThreadOffset, Zero, LOW1;
    R_AARCH64_TLSLE_LDST16_TPREL_LO12 => ThreadOffset, Zero, SMALL2;
    R_AARCH64_TLSLE_LDST16_TPREL_LO12_NC => ThreadOffset, Zero, LOW2;
    R_AARCH64_TLSLE_LDST32_TPREL_LO12 => ThreadOffset, Zero, SMALL4;
    R_AARCH64_TLSLE_LDST32_TPREL_LO12_NC => ThreadOffset, Zero, LOW4;
    R_AARCH64_TLSLE_LDST64_TPREL_LO12 => ThreadOffset, Zero, SMALL8;
    R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC => ThreadOffset, Zero, LOW8;
    R_AARCH64_TLSLE_LDST128_TPREL_LO12 => ThreadOffset, Zero, SMALL16;
    R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => ThreadOffset, Zero, LOW16;

    R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 => GotThreadOffset, Page, ADRP;
    R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => GotThreadOffset, OwnPage, LOW8;
    R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => GotThreadOffset, Place, BRANCH19;
    R_AARCH64_TLSIE_MOVW_GOTTPREL_G1 => GotThreadOffset, GotTable, MOVNZ1;
    R_AARCH64_TLSIE_MOVW_GOTTPREL_G0_NC => GotThreadOffset, GotTable, MOVK0;

    R_AARCH64_TLSDESC_ADR_PAGE21 => GotDescriptor, Page, ADRP;
    R_AARCH64_TLSDESC_LD64_LO12 => GotDescriptor, OwnPage, LOW8;
    R_AARCH64_TLSDESC_ADD_LO12 => GotDescriptor, OwnPage, LOW1;
    R_AARCH64_TLSDESC_LD_PREL19 => GotDescriptor, Place, BRANCH19;
    R_AARCH64_TLSDESC_ADR_PREL21 => GotDescriptor, Place, ADR;
    R_AARCH64_TLSDESC_OFF_G1 => GotDescriptor, GotTable, MOVNZ1;
    R_AARCH64_TLSDESC_OFF_G0_NC => GotDescriptor, GotTable, MOVK0;
    R_AARCH64_TLSDESC_LDR => GotDescriptor, Zero, NONE;
    R_AARCH64_TLSDESC_ADD => GotDescriptor, Zero, NONE;
    R_AARCH64_TLSDESC_CALL => GotDescriptor, Zero, NONE;
}

pub fn range_hint(relocation_type: u32) -> &'static str {
    match classify(relocation_type).unwrap_or(Formula::NOTHING) {
        Formula { field: Field::SLOT15, .. } => "the GOT is too large for -fpic: recompile with -fPIC",
        Formula { field: Field::BRANCH26, .. } => {
            "a relative thunk reaches 4 GiB, and must fit between sections: try -ffunction-sections"
        }
        Formula { base: Base::ThreadOffset | Base::ModuleOffset, .. } => "recompile with a larger -mtls-size",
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
    let formula = classify(relocation_type)?;
    let relaxation = |formula, rewrite| Relaxation { formula, shift: 0, addend, rewrite, skips_next: false };
    let replace = |instruction: u32, formula| {
        read_word(code, offset)
            .map(|_| relaxation(formula, Rewrite::Computed(0, instruction.to_le_bytes(), 4)))
    };
    if goal == Goal::Absent {
        // Address zero may be out of reach. So a branch does nothing, and any other distance is zero.
        return match formula {
            Formula { base: Base::Plt, field, .. } if field.is_instruction() => {
                replace(NOP, Formula::NOTHING)
            }
            Formula { origin: Origin::Place | Origin::Page, .. } => {
                Some(relaxation(Formula { base: Base::Nothing, ..formula }, Rewrite::None))
            }
            _ => None,
        };
    }
    if formula.base != Base::GotDescriptor {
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
