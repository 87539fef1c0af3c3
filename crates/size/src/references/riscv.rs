//! The addresses in RV32 and RV64 code.

use super::code::{Code, Evidence, Known, bits, signed};

const GP: usize = 3;
const SP: u64 = 2;

pub fn scan(code: &mut Code) {
    let mut registers: [Known; 32] = [None; 32];
    let mut offset = 0;
    while let Some(low) = code.half(offset) {
        registers[0] = None;
        registers[GP] = code.global_pointer.map(|value| (value, Evidence::Relative));
        if low & 3 != 3 {
            compressed(code, offset, low, &mut registers);
            offset += 2;
        } else if let Some(high) = code.half(offset + 2) {
            full(code, offset, high << 16 | low, &mut registers);
            offset += 4;
        } else {
            break;
        }
    }
}

fn full(code: &mut Code, offset: usize, word: u32, registers: &mut [Known; 32]) {
    let pc = code.address(offset);
    let (target, base) = (bits(word, 7, 5) as usize, registers[bits(word, 15, 5) as usize]);
    let upper = signed(bits(word, 12, 20) << 12, 32);
    let mut add = |immediate: u64| {
        let (value, evidence) = base?;
        let address = value.wrapping_add(signed(immediate, 12));
        code.refer(offset, address, evidence);
        Some((address, Evidence::Offset))
    };
    match word & 0x7f {
        // lui, auipc
        0x37 => registers[target] = Some((upper, Evidence::Built)),
        0x17 => registers[target] = Some((pc.wrapping_add(upper), Evidence::Relative)),
        // addi
        0x13 if bits(word, 12, 3) == 0 => registers[target] = add(bits(word, 20, 12)),
        // A load from the stack may be an epilogue, after which the function goes on with the earlier value.
        0x03 if bits(word, 15, 5) == SP && is_saved(target) => {}
        // Loads and jalr
        0x03 | 0x67 => {
            add(bits(word, 20, 12));
            registers[target] = None;
        }
        // Floating-point loads, and stores
        0x07 => _ = add(bits(word, 20, 12)),
        0x23 | 0x27 => _ = add(bits(word, 25, 7) << 5 | bits(word, 7, 5)),
        // jal
        0x6f => {
            let distance = bits(word, 31, 1) << 20
                | bits(word, 12, 8) << 12
                | bits(word, 20, 1) << 11
                | bits(word, 21, 10) << 1;
            code.refer(offset, pc.wrapping_add(signed(distance, 21)), Evidence::Relative);
        }
        // Other arithmetic
        0x13 | 0x1b | 0x33 | 0x3b => registers[target] = None,
        _ => {}
    }
}

fn compressed(code: &mut Code, offset: usize, half: u32, registers: &mut [Known; 32]) {
    let is_32_bit = code.image.word_size == 4;
    let (target, short_base, short_target) =
        (bits(half, 7, 5) as usize, 8 + bits(half, 7, 3) as usize, 8 + bits(half, 2, 3) as usize);
    let immediate = signed(bits(half, 12, 1) << 5 | bits(half, 2, 5), 6);
    match (half & 3, half >> 13) {
        // c.j, and c.jal, which only RV32 has
        (1, operation @ (1 | 5)) if operation == 5 || is_32_bit => {
            let fields =
                [(12, 1, 11), (11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5)];
            let distance =
                fields.iter().fold(0, |sum, &(low, count, place)| sum | bits(half, low, count) << place);
            code.refer(offset, code.address(offset).wrapping_add(signed(distance, 12)), Evidence::Relative);
        }
        // c.lui
        (1, 3) => registers[target] = (target as u64 != SP).then_some((immediate << 12, Evidence::Built)),
        // c.lw, c.sw, c.ld, c.sd
        (0, operation @ (2 | 3 | 6 | 7)) => {
            let high = if operation & 1 == 0 || is_32_bit {
                bits(half, 5, 1) << 6 | bits(half, 6, 1) << 2
            } else {
                bits(half, 5, 2) << 6
            };
            if let Some((value, evidence)) = registers[short_base] {
                code.refer(offset, value.wrapping_add(bits(half, 10, 3) << 3 | high), evidence);
            }
            if operation < 4 {
                registers[short_target] = None;
            }
        }
        // c.addi4spn
        (0, 0) => registers[short_target] = None,
        // c.addi, c.addiw, c.li, c.slli
        (1, 0..=2) | (2, 0) => registers[target] = None,
        // Arithmetic on the short registers
        (1, 4) => registers[short_base] = None,
        // c.lwsp, c.ldsp
        (2, 2 | 3) if !is_saved(target) => registers[target] = None,
        // c.mv, c.add
        (2, 4) if bits(half, 2, 5) != 0 => {
            registers[target] = registers[bits(half, 2, 5) as usize].filter(|_| bits(half, 12, 1) == 0);
        }
        _ => {}
    }
}

fn is_saved(register: usize) -> bool {
    matches!(register, 8 | 9 | 18..=27)
}
