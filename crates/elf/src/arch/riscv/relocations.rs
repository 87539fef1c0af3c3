//! What each relocation means.

use crate::arch::expr::{Base, Field, Origin, RelocExpr};
use crate::arch::{Goal, Relaxation, Rewrite};
use crate::records::*;

crate::arch::expr::relocation_table! {
    R_RISCV_32 => Symbol, Zero, EITHER32;
    R_RISCV_64 => Symbol, Zero, WORD64;
    R_RISCV_32_PCREL => Symbol, Pc, SIGNED32;
    R_RISCV_PLT32 => Plt, Pc, SIGNED32;
    R_RISCV_GOT32_PCREL => Got, Pc, SIGNED32;
    R_RISCV_TLS_DTPREL32 => DtpOff, Zero, EITHER32;
    R_RISCV_TLS_DTPREL64 => DtpOff, Zero, WORD64;

    R_RISCV_BRANCH => Plt, Pc, RV_BRANCH;
    R_RISCV_JAL => Plt, Pc, RV_JUMP;
    R_RISCV_RVC_BRANCH => Plt, Pc, RV_SHORT_BRANCH;
    R_RISCV_RVC_JUMP => Plt, Pc, RV_SHORT_JUMP;

    // The linker may remove code between two labels, so the assembler leaves their distance to a pair of these.
    R_RISCV_ADD8 => Symbol, Zero, RV_ADD8;
    R_RISCV_ADD16 => Symbol, Zero, RV_ADD16;
    R_RISCV_ADD32 => Symbol, Zero, RV_ADD32;
    R_RISCV_ADD64 => Symbol, Zero, RV_ADD64;
    R_RISCV_SUB6 => Symbol, Zero, RV_SUB6;
    R_RISCV_SUB8 => Symbol, Zero, RV_SUB8;
    R_RISCV_SUB16 => Symbol, Zero, RV_SUB16;
    R_RISCV_SUB32 => Symbol, Zero, RV_SUB32;
    R_RISCV_SUB64 => Symbol, Zero, RV_SUB64;
    R_RISCV_SET6 => Symbol, Zero, RV_SET6;
    R_RISCV_SET8 => Symbol, Zero, RV_SET8;
    R_RISCV_SET16 => Symbol, Zero, RV_SET16;
    R_RISCV_SET32 => Symbol, Zero, RV_SET32;
    R_RISCV_SET_ULEB128 => Symbol, Zero, MINUEND;
    R_RISCV_SUB_ULEB128 => Symbol, Zero, LEB128_DIFFERENCE;

    // `code.rs` applies the rest. Those with no base are marks, or name the label of an `auipc`, whose value they share.
    R_RISCV_CALL => Plt, Pc, RV_SEQUENCE;
    R_RISCV_CALL_PLT => Plt, Pc, RV_SEQUENCE;
    R_RISCV_HI20 => Symbol, Zero, RV_SEQUENCE;
    R_RISCV_LO12_I => Symbol, Zero, RV_SEQUENCE;
    R_RISCV_LO12_S => Symbol, Zero, RV_SEQUENCE;
    R_RISCV_PCREL_HI20 => Symbol, Pc, RV_SEQUENCE;
    R_RISCV_GOT_HI20 => Got, Pc, RV_SEQUENCE;
    R_RISCV_TLS_GOT_HI20 => GotTpOff, Pc, RV_SEQUENCE;
    R_RISCV_TLS_GD_HI20 => TlsGd, Pc, RV_SEQUENCE;
    R_RISCV_PCREL_LO12_I => Nothing, Zero, RV_SEQUENCE;
    R_RISCV_PCREL_LO12_S => Nothing, Zero, RV_SEQUENCE;
    R_RISCV_TPREL_HI20 => TpOff, Zero, RV_SEQUENCE;
    R_RISCV_TPREL_ADD => TpOff, Zero, RV_SEQUENCE;
    R_RISCV_TPREL_LO12_I => TpOff, Zero, RV_SEQUENCE;
    R_RISCV_TPREL_LO12_S => TpOff, Zero, RV_SEQUENCE;
    // A static program has nothing to fill in a descriptor, so these always become local exec.
    R_RISCV_TLSDESC_HI20 => TpOff, Zero, RV_SEQUENCE;
    R_RISCV_TLSDESC_LOAD_LO12 => Nothing, Zero, RV_SEQUENCE;
    R_RISCV_TLSDESC_ADD_LO12 => Nothing, Zero, RV_SEQUENCE;
    R_RISCV_TLSDESC_CALL => Nothing, Zero, RV_SEQUENCE;
    R_RISCV_ALIGN => Nothing, Zero, NONE;
    R_RISCV_RELAX => Nothing, Zero, NONE;
}

/// A branch to a weak symbol that nothing defines may not reach address zero. A correct program never takes it, so
/// it becomes a branch to itself. All other rewriting depends on addresses, and is done by `code.rs`.
#[inline]
pub fn relax(
    goal: Goal,
    relocation_type: u32,
    _code: &[u8],
    _offset: usize,
    _addend: i64,
) -> Option<Relaxation> {
    let field = classify(relocation_type)?.field;
    (goal == Goal::Absent && is_branch(relocation_type)).then_some(Relaxation {
        expr: RelocExpr::new(Base::Nothing, Origin::Zero, field),
        shift: 0,
        addend: 0,
        rewrite: Rewrite::None,
        skips_next: false,
    })
}

fn is_branch(relocation_type: u32) -> bool {
    matches!(relocation_type, R_RISCV_BRANCH | R_RISCV_JAL | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP)
}

pub fn is_call(relocation_type: u32, _before: &[u8]) -> bool {
    is_branch(relocation_type) || matches!(relocation_type, R_RISCV_CALL | R_RISCV_CALL_PLT)
}

pub fn range_hint(relocation_type: u32) -> &'static str {
    match relocation_type {
        R_RISCV_HI20 => "recompile with -mcmodel=medany, which works at addresses from 2 GiB up",
        R_RISCV_SUB_ULEB128 => "the assembler left too few bytes for this distance",
        _ if is_branch(relocation_type) => "use call or tail, which reach 2 GiB",
        _ => "keep code within 2 GiB of what it refers to, or compile with -fPIC",
    }
}
