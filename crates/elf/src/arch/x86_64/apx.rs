//! Relaxes the instructions that APX and MOVRS add, which have longer prefixes than REX.
//!
//! APX has 32 general registers, so a register's number takes five bits: three in the ModRM byte, and two in the
//! prefix. Those are `R3` and `R4` for ModRM's reg field, and `B3` and `B4` for its r/m field.
//!
//! ```text
//! REX2  d5  M0 R4 X4 B4 W R3 X3 B3
//! EVEX  62  !R3 !X3 !B3 !R4 B4 map:3   W !v:4 !X4 pp:2   0 0 0 ND !v4 NF 0 0
//! ```

use super::*;

const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;
/// A segment prefix that 64-bit code ignores. It pads an instruction that has become shorter.
const CS: u8 = 0x2e;

const ADD: u8 = 0x03;
const ADD_TO_MEMORY: u8 = 0x01;
const ADD_IMMEDIATE: u8 = 0x81;
const MOV: u8 = 0x8b;
const MOV_IMMEDIATE: u8 = 0xc7;
const LEA: u8 = 0x8d;

/// `before` is the code up to the relocated field.
#[cold]
pub fn relax(goal: Goal, relocation_type: u32, before: &[u8]) -> Option<Rewrite> {
    let (&modrm, prefixes) = before.split_last().filter(|&(modrm, _)| modrm & 0xc7 == 0x05)?;
    // With an immediate operand, the register moves from the reg field to the r/m field.
    let register = 0xc0 | modrm >> 3 & 7;
    let moved = |rex: u8| rex & !0x55 | (rex & 0x44) >> 2;
    let replacing = |bytes: &[u8]| {
        let mut padded = [0; 6];
        padded[..bytes.len()].copy_from_slice(bytes);
        Some(Rewrite::Long(bytes.len() as u8, padded, bytes.len() as u8))
    };
    match (relocation_type, goal, prefixes) {
        // mov x@GOTPCREL(%rip), %reg  =>  lea x(%rip), %reg
        (R_X86_64_CODE_4_GOTPCRELX, Goal::Direct, [.., REX2, ..0x80, MOV]) => replacing(&[LEA, modrm]),
        // lea x@tlsdesc(%rip), %reg  =>  mov x@gottpoff(%rip), %reg
        (R_X86_64_CODE_4_GOTPC32_TLSDESC, Goal::InitialExec, [.., REX2, ..0x80, LEA]) => {
            replacing(&[MOV, modrm])
        }
        // lea x@tlsdesc(%rip), %reg  or  mov x@gottpoff(%rip), %reg  =>  mov $x@tpoff, %reg
        (R_X86_64_CODE_4_GOTPC32_TLSDESC, Goal::LocalExec, &[.., REX2, rex @ ..0x80, LEA])
        | (R_X86_64_CODE_4_GOTTPOFF, Goal::LocalExec, &[.., REX2, rex @ ..0x80, MOV]) => {
            replacing(&[moved(rex), MOV_IMMEDIATE, register])
        }
        // add x@gottpoff(%rip), %reg  =>  add $x@tpoff, %reg
        (R_X86_64_CODE_4_GOTTPOFF, Goal::LocalExec, &[.., REX2, rex @ ..0x80, ADD]) => {
            replacing(&[moved(rex), ADD_IMMEDIATE, register])
        }
        // movrs is a mov with a hint for the cache, and becomes what a mov does.
        (R_X86_64_CODE_5_GOTPCRELX, Goal::Direct, &[.., rex @ 0x40..0x50, 0x0f, 0x38, MOV]) => {
            replacing(&[CS, CS, rex, LEA, modrm])
        }
        (R_X86_64_CODE_5_GOTTPOFF, Goal::LocalExec, &[.., rex @ 0x48..0x50, 0x0f, 0x38, MOV]) => {
            replacing(&[CS, CS, 0x40 | moved(rex & 15), MOV_IMMEDIATE, register])
        }
        // The rest are in EVEX's map 4, with no prefix for the operand size.
        (_, _, &[.., EVEX, first, second, third, opcode]) if first & 7 == 4 && second & 3 == 0 => {
            let rex = !first >> 5 & 4 | !first << 2 & 0x40 | second >> 4 & 8;
            let has_third_operand = third & 0x10 != 0;
            match (relocation_type, goal, opcode) {
                (R_X86_64_CODE_6_GOTPCRELX, Goal::Direct, MOV) => replacing(&[CS, CS, REX2, rex, LEA, modrm]),
                (R_X86_64_CODE_6_GOTTPOFF, Goal::LocalExec, MOV) => {
                    replacing(&[CS, CS, REX2, moved(rex), MOV_IMMEDIATE, register])
                }
                // add x@gottpoff(%rip), %reg, %sum  or  add %reg, x@gottpoff(%rip), %sum
                //   =>  add $x@tpoff, %reg, %sum
                (R_X86_64_CODE_6_GOTTPOFF, Goal::LocalExec, ADD | ADD_TO_MEMORY)
                    if opcode == ADD || has_third_operand =>
                {
                    let first = first & 0x47 | 0x90 | first >> 2 & 0x20 | !first >> 1 & 8;
                    replacing(&[first, second, third, ADD_IMMEDIATE, register])
                }
                _ => None,
            }
        }
        _ => None,
    }
}
