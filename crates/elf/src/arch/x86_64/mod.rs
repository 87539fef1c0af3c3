//! x86-64, by the System V psABI.

mod apx;
pub mod plt;
pub mod split_stack;

pub use plt::{plt_style, write_plt_entry, write_plt_header};

use super::expr::{Base, Field, Origin, Overflow, RelocExpr};
use super::settings::CpuSettings;
use super::{Abi, DynamicRelocations, Goal, Reference, Relaxation, Rewrite};
use crate::encoding::Encoding;
use crate::properties::{Combination, GnuProperties};
use crate::records::*;
use relink_diagnostic::Diagnostic;

pub const ABI: &Abi = &Abi {
    name: "x86-64",
    triple_name: "x86_64",
    machine: EM_X86_64,
    encoding: Encoding::WIDE,
    is_firmware: false,
    attributes: None,
    emulations: &["elf_x86_64"],
    output_format: "elf64-x86-64",
    output_arch: "i386:x86-64",
    dynamic_linker: "/lib64/ld-linux-x86-64.so.2",
    image_base: 0x40_0000,
    max_page_size: 0x1000,
    common_page_size: 0x1000,
    trap: 0xcc,
    no_operation: &[0x90],
    large_flag: 0x1000_0000,
    large_sections: "
        .lbss : { *(.lbss .lbss.* LARGE_COMMON) }
        .lrodata ALIGN(CONSTANT(MAXPAGESIZE)) : { *(.lrodata .lrodata.*) }
        .ldata ALIGN(CONSTANT(MAXPAGESIZE)) : { *(.ldata .ldata.*) }",
    reserved_plt_slots: 3,
    got_symbol_is_in_got_plt: true,
    plt_reach: 1 << 31,
    variant_call_flag: 0,
    module_offset_bias: 0,
    shrinking: None,
    stubs: None,
    dynamic: DynamicRelocations {
        absolute: R_X86_64_64,
        relative: R_X86_64_RELATIVE,
        global_data: R_X86_64_GLOB_DAT,
        jump_slot: R_X86_64_JUMP_SLOT,
        copy: R_X86_64_COPY,
        indirect: R_X86_64_IRELATIVE,
        module: R_X86_64_DTPMOD64,
        module_offset: R_X86_64_DTPOFF64,
        thread_offset: R_X86_64_TPOFF64,
        descriptor: R_X86_64_TLSDESC,
    },
};

// These mean what the types without `CODE_N` do, for an instruction that starts N bytes before its field: one
// with a REX2 prefix (4), a three-byte opcode (5), or an EVEX prefix (6).
const R_X86_64_CODE_4_GOTPCRELX: u32 = 43;
const R_X86_64_CODE_4_GOTTPOFF: u32 = 44;
const R_X86_64_CODE_4_GOTPC32_TLSDESC: u32 = 45;
const R_X86_64_CODE_5_GOTPCRELX: u32 = 46;
const R_X86_64_CODE_5_GOTTPOFF: u32 = 47;
const R_X86_64_CODE_5_GOTPC32_TLSDESC: u32 = 48;
const R_X86_64_CODE_6_GOTPCRELX: u32 = 49;
const R_X86_64_CODE_6_GOTTPOFF: u32 = 50;
const R_X86_64_CODE_6_GOTPC32_TLSDESC: u32 = 51;

crate::arch::expr::relocation_table! {
    R_X86_64_64 => Symbol, Zero, WORD64;
    R_X86_64_32 => Symbol, Zero, UNSIGNED32;
    R_X86_64_32S => Symbol, Zero, SIGNED32;
    R_X86_64_16 => Symbol, Zero, EITHER16;
    R_X86_64_8 => Symbol, Zero, EITHER8;
    R_X86_64_PC64 => Symbol, Pc, WORD64;
    R_X86_64_PC32 => Symbol, Pc, SIGNED32;
    R_X86_64_PC16 => Symbol, Pc, EITHER16;
    R_X86_64_PC8 => Symbol, Pc, SIGNED8;
    R_X86_64_GOTOFF64 => Symbol, GotTable, WORD64;
    R_X86_64_PLT32 => Plt, Pc, SIGNED32;
    R_X86_64_PLTOFF64 => Plt, GotTable, WORD64;
    R_X86_64_GOT32 => Got, GotTable, SIGNED32;
    R_X86_64_GOT64 => Got, GotTable, WORD64;
    R_X86_64_GOTPLT64 => Got, GotTable, WORD64;
    R_X86_64_GOTPCREL => Got, Pc, SIGNED32;
    R_X86_64_GOTPCRELX => Got, Pc, SIGNED32;
    R_X86_64_REX_GOTPCRELX => Got, Pc, SIGNED32;
    R_X86_64_CODE_4_GOTPCRELX => Got, Pc, SIGNED32;
    R_X86_64_CODE_5_GOTPCRELX => Got, Pc, SIGNED32;
    R_X86_64_CODE_6_GOTPCRELX => Got, Pc, SIGNED32;
    R_X86_64_GOTPCREL64 => Got, Pc, WORD64;
    R_X86_64_GOTPC32 => GotTable, Pc, SIGNED32;
    R_X86_64_GOTPC64 => GotTable, Pc, WORD64;
    R_X86_64_SIZE32 => Size, Zero, UNSIGNED32;
    R_X86_64_SIZE64 => Size, Zero, WORD64;
    R_X86_64_TLSGD => TlsGd, Pc, SIGNED32;
    R_X86_64_TLSLD => TlsLd, Pc, SIGNED32;
    R_X86_64_DTPOFF32 => DtpOff, Zero, SIGNED32;
    R_X86_64_DTPOFF64 => DtpOff, Zero, WORD64;
    R_X86_64_GOTTPOFF => GotTpOff, Pc, SIGNED32;
    R_X86_64_CODE_4_GOTTPOFF => GotTpOff, Pc, SIGNED32;
    R_X86_64_CODE_5_GOTTPOFF => GotTpOff, Pc, SIGNED32;
    R_X86_64_CODE_6_GOTTPOFF => GotTpOff, Pc, SIGNED32;
    R_X86_64_TPOFF32 => TpOff, Zero, SIGNED32;
    R_X86_64_TPOFF64 => TpOff, Zero, WORD64;
    R_X86_64_GOTPC32_TLSDESC => TlsDesc, Pc, SIGNED32;
    R_X86_64_CODE_4_GOTPC32_TLSDESC => TlsDesc, Pc, SIGNED32;
    R_X86_64_CODE_5_GOTPC32_TLSDESC => TlsDesc, Pc, SIGNED32;
    R_X86_64_CODE_6_GOTPC32_TLSDESC => TlsDesc, Pc, SIGNED32;
    R_X86_64_TLSDESC_CALL => TlsDesc, Zero, NONE;
}

/// Every field is a whole number of bytes, which [`Field::store`] writes itself, so none comes here.
pub fn encode(_field: u8, _value: u64, _bytes: &mut [u8]) -> Result<(), Overflow> {
    Err(Overflow)
}

pub fn range_hint(_relocation_type: u32) -> &'static str {
    "if the program is this large, recompile with -mcmodel=medium or -mcmodel=large"
}

const DIRECT: RelocExpr = RelocExpr::new(Base::Symbol, Origin::Pc, Field::SIGNED32);
const LOCAL_EXEC: RelocExpr = RelocExpr::new(Base::TpOff, Origin::Zero, Field::SIGNED32);
const INITIAL_EXEC: RelocExpr = RelocExpr::new(Base::GotTpOff, Origin::Pc, Field::SIGNED32);

#[inline]
pub fn relax(
    goal: Goal,
    relocation_type: u32,
    code: &[u8],
    offset: usize,
    addend: i64,
) -> Option<Relaxation> {
    let (before, after) = code.split_at_checked(offset)?;
    // A displacement counts from the end of its instruction, so its addend includes -4. Local exec has an
    // immediate instead, and takes that out again.
    let (expr, new_addend) = match goal {
        Goal::Direct => (DIRECT, addend),
        Goal::InitialExec => (INITIAL_EXEC, addend),
        Goal::LocalExec => (LOCAL_EXEC, addend.wrapping_add(4)),
        Goal::Absent => return None,
    };
    let relaxation = |rewrite| Relaxation { expr, shift: 0, addend: new_addend, rewrite, skips_next: false };
    let replacing = |bytes: &[u8]| {
        let mut padded = [0; 4];
        padded[..bytes.len()].copy_from_slice(bytes);
        Some(relaxation(Rewrite::Computed(bytes.len() as u8, padded, bytes.len() as u8)))
    };
    let register = |modrm: u8| 0xc0 | modrm >> 3 & 7;
    match (relocation_type, goal) {
        (R_X86_64_GOTPCRELX | R_X86_64_REX_GOTPCRELX, Goal::Direct) if addend == -4 => {
            match *before.last_chunk()? {
                // mov x@GOTPCREL(%rip), %reg  =>  lea x(%rip), %reg
                [0x8b, modrm] => replacing(&[0x8d, modrm]),
                // call *x@GOTPCREL(%rip)  =>  addr32 call x
                [0xff, 0x15] if after.len() >= 4 => replacing(&[0x67, 0xe8]),
                // jmp *x@GOTPCREL(%rip)  =>  jmp x; nop
                [0xff, 0x25] if after.len() >= 4 => Some(Relaxation {
                    shift: -1,
                    ..relaxation(Rewrite::Sequence(2, &[0xe9, 0, 0, 0, 0, 0x90]))
                }),
                _ => None,
            }
        }
        // The register moves from the ModRM byte's reg field to its r/m field, and so REX.R to REX.B.
        (R_X86_64_GOTTPOFF | R_X86_64_GOTPC32_TLSDESC, Goal::LocalExec) => match *before.last_chunk()? {
            // mov x@gottpoff(%rip), %reg  or  lea x@tlsdesc(%rip), %reg  =>  mov $x@tpoff, %reg
            [rex @ (0x48 | 0x4c), 0x8b | 0x8d, modrm] => {
                replacing(&[0x48 | rex >> 2 & 1, 0xc7, register(modrm)])
            }
            // add x@gottpoff(%rip), %reg  =>  add $x@tpoff, %reg
            [rex @ (0x48 | 0x4c), 0x03, modrm] => replacing(&[0x48 | rex >> 2 & 1, 0x81, register(modrm)]),
            _ => None,
        },
        (R_X86_64_CODE_4_GOTPCRELX..=R_X86_64_CODE_6_GOTPC32_TLSDESC, _) if addend == -4 => {
            apx::relax(goal, relocation_type, before).map(relaxation)
        }
        // lea x@tlsdesc(%rip), %reg  =>  mov x@gottpoff(%rip), %reg
        (R_X86_64_GOTPC32_TLSDESC, Goal::InitialExec) => match *before.last_chunk()? {
            [0x8d, modrm] => replacing(&[0x8b, modrm]),
            _ => None,
        },
        // call *x@tlscall(%rax)  =>  nop
        (R_X86_64_TLSDESC_CALL, _) if after.starts_with(&[0xff, 0x10]) => {
            Some(Relaxation { expr: RelocExpr::NOTHING, ..relaxation(Rewrite::Sequence(0, &[0x66, 0x90])) })
        }
        // lea x@tlsgd(%rip), %rdi; call __tls_get_addr  =>  the thread pointer plus x's offset
        (R_X86_64_TLSGD, _) => {
            let (start, length) = tls_call(before, after, true)?;
            let sequence = if goal == Goal::LocalExec { GENERAL_TO_LOCAL } else { GENERAL_TO_INITIAL };
            let rewrite = Rewrite::Sequence(start, &sequence[..length]);
            Some(Relaxation { shift: 12 - start as i8, skips_next: true, ..relaxation(rewrite) })
        }
        // lea x@tlsld(%rip), %rdi; call __tls_get_addr  =>  mov %fs:0, %rax
        (R_X86_64_TLSLD, Goal::LocalExec) => {
            let (start, length) = tls_call(before, after, false)?;
            let rewrite =
                Rewrite::Sequence(start, &LOAD_THREAD_POINTER[LOAD_THREAD_POINTER.len() - length..]);
            Some(Relaxation { expr: RelocExpr::NOTHING, skips_next: true, ..relaxation(rewrite) })
        }
        _ => None,
    }
}

/// mov %fs:0, %rax; lea x@tpoff(%rax), %rax; and for the large model a nop.
const GENERAL_TO_LOCAL: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x8d\x80\0\0\0\0\x66\x0f\x1f\x44\0\0";
/// mov %fs:0, %rax; add x@gottpoff(%rip), %rax; and for the large model a nop.
const GENERAL_TO_INITIAL: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x03\x05\0\0\0\0\x66\x0f\x1f\x44\0\0";
/// A nine-byte nop, then mov %fs:0, %rax padded with prefixes. Its last 12, 13 or 22 bytes replace a call.
const LOAD_THREAD_POINTER: &[u8] = b"\x66\x0f\x1f\x84\0\0\0\0\0\x66\x66\x66\x66\x64\x48\x8b\x04\x25\0\0\0\0";

/// Recognises `lea x(%rip), %rdi` and the call of `__tls_get_addr` after it. Returns how far before
/// the relocation the two start, and their length.
fn tls_call(before: &[u8], after: &[u8], is_general: bool) -> Option<(u8, usize)> {
    if !before.ends_with(&[0x48, 0x8d, 0x3d]) {
        return None;
    }
    let is_padded = is_general && before.ends_with(&[0x66, 0x48, 0x8d, 0x3d]);
    match after.get(4..)? {
        [0x66, 0x66, 0x48, 0xe8, _, _, _, _, ..] | [0x66, 0x48, 0xff, 0x15, _, _, _, _, ..] if is_padded => {
            Some((4, 16))
        }
        [0xe8, _, _, _, _, ..] if !is_general => Some((3, 12)),
        [0xff, 0x15, _, _, _, _, ..] if !is_general => Some((3, 13)),
        // movabs $__tls_get_addr@PLTOFF, %rax; add %reg, %rax; call *%rax
        [0x48, 0xb8, _, _, _, _, _, _, _, _, 0x48 | 0x4c, 0x01, _, 0xff, 0xd0, ..] => Some((3, 22)),
        _ => None,
    }
}

/// The thread pointer is just past the executable's block.
pub fn thread_pointer(start: u64, size: u64, alignment: u64) -> u64 {
    start.wrapping_add(size).wrapping_add(alignment - 1) & !(alignment - 1)
}

pub fn property_combination(property: u32) -> Option<Combination> {
    match property {
        GNU_PROPERTY_X86_UINT32_AND_LO..=GNU_PROPERTY_X86_UINT32_AND_HI => Some(Combination::And),
        GNU_PROPERTY_X86_UINT32_OR_LO..=GNU_PROPERTY_X86_UINT32_OR_HI => Some(Combination::Or),
        GNU_PROPERTY_X86_UINT32_OR_AND_LO..=GNU_PROPERTY_X86_UINT32_OR_AND_HI => Some(Combination::OrIfAll),
        _ => None,
    }
}

const LAM_U48: u32 = 1 << 2;
const LAM_U57: u32 = 1 << 3;

pub fn force_properties(settings: &CpuSettings, properties: &mut GnuProperties) {
    if settings.force_ibt {
        properties.add(GNU_PROPERTY_X86_FEATURE_1_AND, GNU_PROPERTY_X86_FEATURE_1_IBT);
    }
    if settings.force_shadow_stack {
        properties.add(GNU_PROPERTY_X86_FEATURE_1_AND, GNU_PROPERTY_X86_FEATURE_1_SHSTK);
    }
    // Code that copes with the wider tags copes with the narrower ones too.
    if settings.lam_u48 || settings.lam_u57 {
        properties.add(GNU_PROPERTY_X86_FEATURE_1_AND, LAM_U57 | if settings.lam_u48 { LAM_U48 } else { 0 });
    }
    if settings.indirect_extern_access {
        properties.add(GNU_PROPERTY_1_NEEDED, GNU_PROPERTY_1_NEEDED_INDIRECT_EXTERN_ACCESS);
    }
    if let Some(level) = settings.isa_level {
        properties.add(GNU_PROPERTY_X86_ISA_1_NEEDED, 1 << (level - 1));
    }
}

fn has_feature(properties: &GnuProperties, feature: u32) -> bool {
    properties.get(GNU_PROPERTY_X86_FEATURE_1_AND).is_some_and(|features| features & feature == feature)
}

pub fn report_properties(settings: &CpuSettings, properties: &GnuProperties) -> Vec<Diagnostic> {
    let cet = GNU_PROPERTY_X86_FEATURE_1_IBT | GNU_PROPERTY_X86_FEATURE_1_SHSTK;
    let checks = [
        (settings.cet_report, cet, "-z cet-report: it lacks the IBT or the SHSTK property"),
        (settings.lam_reports[0], LAM_U48, "-z lam-u48-report: it lacks the LAM_U48 property"),
        (settings.lam_reports[1], LAM_U57, "-z lam-u57-report: it lacks the LAM_U57 property"),
    ];
    let failed = checks.into_iter().filter(|&(_, feature, _)| !has_feature(properties, feature));
    failed.filter_map(|(report, _, text)| report.diagnostic(|| text.into())).collect()
}

pub fn isa_levels(properties: &GnuProperties) -> [Vec<&'static str>; 2] {
    [GNU_PROPERTY_X86_ISA_1_NEEDED, GNU_PROPERTY_X86_ISA_1_USED].map(|property| {
        let (bits, names) = (
            properties.get(property).unwrap_or(0),
            ["x86-64-baseline", "x86-64-v2", "x86-64-v3", "x86-64-v4"],
        );
        (0..).zip(names).filter_map(|(bit, name)| (bits >> bit & 1 != 0).then_some(name)).collect()
    })
}

pub fn pad_call(relaxation: Relaxation, padding: super::settings::CallPadding) -> Relaxation {
    match relaxation.rewrite {
        Rewrite::Computed(2, [0x67, 0xe8, ..], 2) if padding.is_suffix => Relaxation {
            shift: -1,
            rewrite: Rewrite::Long(2, [0xe8, 0, 0, 0, 0, padding.byte], 6),
            ..relaxation
        },
        Rewrite::Computed(2, [0x67, 0xe8, ..], 2) => {
            Relaxation { rewrite: Rewrite::Computed(2, [padding.byte, 0xe8, 0, 0], 2), ..relaxation }
        }
        _ => relaxation,
    }
}

pub fn narrow_dynamic_type(expr: RelocExpr) -> Option<u32> {
    [R_X86_64_32, R_X86_64_32S, R_X86_64_PC32].into_iter().find(|&kind| classify(kind) == Some(expr))
}

pub fn counts_from_next_instruction(relocation_type: u32) -> bool {
    matches!(
        relocation_type,
        R_X86_64_PC32
            | R_X86_64_PLT32
            | R_X86_64_GOTPCREL
            | R_X86_64_GOTPCRELX
            | R_X86_64_REX_GOTPCRELX
            | R_X86_64_GOTTPOFF
            | R_X86_64_TLSGD
            | R_X86_64_TLSLD
            | R_X86_64_GOTPC32_TLSDESC
            | R_X86_64_CODE_4_GOTPCRELX..=R_X86_64_CODE_6_GOTPC32_TLSDESC
    )
}

/// The opcodes of calls and jumps: direct, conditional, and through the GOT.
pub fn is_call(_relocation_type: u32, before: &[u8]) -> bool {
    matches!(before, [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f] | [.., 0xff, 0x15 | 0x25])
}

/// `mov $constant, x(%rip)`.
pub fn stores_constant(code: &[u8], offset: usize) -> bool {
    matches!(code.get(offset.wrapping_sub(2)), Some(0xc6 | 0xc7))
}

/// call, jmp, and lea relative to %rip. A distance of zero is a field that a relocation has yet to fill.
#[inline]
pub fn reference_at(code: &[u8], offset: usize) -> Option<Reference> {
    let field =
        |at: usize| Some(i64::from(read_word(code, offset + at).filter(|&field| field != 0)?.cast_signed()));
    let (distance, is_call) = match *code.get(offset)? {
        0xe8 | 0xe9 => (field(1)? + 5, true),
        0x8d => (field(2)? + 6, false),
        0xeb => (i64::from(code.get(offset + 1).filter(|&&field| field != 0)?.cast_signed()) + 2, true),
        _ => return None,
    };
    Some(Reference { distance, is_call })
}

/// This tries every offset, without decoding. Four unrelated bytes equal the right distance about once in 2^32.
pub fn operands_naming(code: &[u8], destination: u64) -> Vec<usize> {
    let leads_there = |from: usize, distance: i64| (from as u64).wrapping_add_signed(distance) == destination;
    let long = code.array_windows().enumerate().filter_map(|(at, &[opcode, a, b, c, d])| {
        let is_relative = || match opcode {
            0xe8 | 0xe9 => true,                                   // call, jmp
            0x80..=0x8f if at > 0 && code[at - 1] == 0x0f => true, // jcc
            _ => opcode & 0xc7 == 0x05,                            // an operand relative to %rip
        };
        (leads_there(at + 5, i32::from_le_bytes([a, b, c, d]).into()) && is_relative()).then_some(at + 1)
    });
    let near = (destination as usize).saturating_sub(129)..(destination as usize).saturating_add(127);
    let short = near.filter_map(|at| {
        let [0xeb, distance, ..] = *code.get(at..)? else { return None }; // jmp
        leads_there(at + 2, distance.cast_signed().into()).then_some(at + 1)
    });
    long.chain(short).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn padding_before_a_function_is_not_a_call() {
        // call +9; jmp +7; nopl 0(%rax); ret
        let code = [0xe8, 9, 0, 0, 0, 0xeb, 7, 0x0f, 0x1f, 0x80, 0, 0, 0, 0, 0xc3];
        assert_eq!(super::operands_naming(&code, 14), [1, 6]);
    }
}
