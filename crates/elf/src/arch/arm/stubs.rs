//! The code that the linker writes: thunks, and the gateways of TrustZone.

use super::NOP;
use super::attributes::{enforces_branch_targets, has_wide_loads, has_wide_moves};
use super::fields::field;
use super::relocations::JUMP;
use crate::arch::expr::{Field, Overflow};
use crate::arch::{Arch, SecureGateways, Stubs, ThunkStyle};

/// A branch, and an instruction that reads the PC, count from this far past their own start.
const PC_BIAS: u64 = 4;
/// A `b.w` whose field holds the addend of a jump to its symbol.
const B_W: [u16; 2] = [0xf7ff, 0xbffe];

pub const STUBS: Stubs = Stubs {
    reach: 1 << 20,
    pc_bias: PC_BIAS,
    instruction_size: 4,
    code_marker: b"$t",
    landing_pad: &[],
    has_landing_pad: |_| true,
    write_jump,
    write_thunk,
};

pub const SECURE_GATEWAYS: SecureGateways = SecureGateways {
    section_name: ".gnu.sgstubs",
    prefix: b"__acle_se_",
    // sg; b.w
    code: [0xe97f_u16.to_le_bytes(), 0xe97f_u16.to_le_bytes(), B_W[0].to_le_bytes(), B_W[1].to_le_bytes()]
        .as_flattened(),
    jump: (4, JUMP, -(PC_BIAS as i64)),
    alignment: 32,
};

#[inline]
pub fn branch_reach(field: Field) -> Option<u64> {
    match field {
        field::BRANCH24 => Some(1 << 24),
        field::BRANCH19 => Some(STUBS.reach),
        _ => None,
    }
}

fn push(out: &mut Vec<u8>, halfwords: &[u16]) {
    out.extend(halfwords.iter().flat_map(|halfword| halfword.to_le_bytes()));
}

fn push_with(out: &mut Vec<u8>, halfwords: &[u16], field: Field, value: u64) -> Result<(), Overflow> {
    let start = out.len();
    push(out, halfwords);
    field.store(Arch::Arm, value, &mut out[start..])
}

fn write_jump(distance: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
    let mut jump = Vec::new();
    push_with(&mut jump, &B_W, field::BRANCH24, distance.wrapping_sub(PC_BIAS))?;
    bytes.get_mut(..jump.len()).ok_or(Overflow)?.copy_from_slice(&jump);
    Ok(())
}

/// Writes the smallest thunk that the CPU and the style allow. It may change `ip` and the flags, and use two words
/// of the stack.
fn write_thunk(
    address: u64,
    destination: u64,
    style: ThunkStyle,
    out: &mut Vec<u8>,
) -> Result<u64, Overflow> {
    let (start, destination) = (out.len(), destination | 1);
    // What to load, if the PC is added by the instruction at `offset`.
    let operand = |offset: u64| match style.is_fixed {
        true => destination,
        false => destination.wrapping_sub(address).wrapping_sub(offset + PC_BIAS),
    };
    let add_pc = |instruction: &'static [u16]| if style.is_fixed { &[] } else { instruction };
    // Static functions have no landing pad, and a `pop` is the one way to jump that needs none.
    let may_jump = !enforces_branch_targets(style.attributes);
    let mut literal = None;
    if may_jump && has_wide_loads(style.attributes) && style.is_fixed && !style.is_execute_only {
        push(out, &[0xf8df, 0xf000]); // ldr.w pc, [pc]
        literal = Some(destination);
    } else if may_jump && has_wide_moves(style.attributes) {
        push_with(out, &[0xf240, 0x0c00], field::MOVW, operand(8))?; // movw ip
        push_with(out, &[0xf2c0, 0x0c00], field::MOVT, operand(8))?; // movt ip
        push(out, add_pc(&[0x44fc])); // add ip, pc
        push(out, &[0x4760]); // bx ip
    } else {
        // These instructions cannot load `ip`, so the destination takes the place of a saved register.
        push(out, &[0xb403]); // push {r0, r1}
        if style.is_execute_only {
            push_with(out, &[0x2000], field::BYTE3, operand(16))?; // movs r0
            for byte in [field::BYTE2, field::BYTE1, field::BYTE0] {
                push(out, &[0x0200]); // lsls r0, r0, #8
                push_with(out, &[0x3000], byte, operand(16))?; // adds r0
            }
        } else {
            push(out, &[if style.is_fixed { 0x4801 } else { 0x4802 }]); // ldr r0, the literal
            literal = Some(operand(4));
        }
        push(out, add_pc(&[0x4478])); // add r0, pc
        push(out, &[0x9001, 0xbd01]); // str r0, [sp, #4]; pop {r0, pc}
    }
    if !(out.len() - start).is_multiple_of(4) {
        push(out, &[NOP]);
    }
    let code_size = (out.len() - start) as u64;
    out.extend(literal.iter().flat_map(|&literal| (literal as u32).to_le_bytes()));
    Ok(code_size)
}
