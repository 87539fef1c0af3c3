//! The addresses in AArch64 code.

use super::code::{Code, Evidence, Known, bits, signed};

pub fn scan(code: &mut Code) {
    let mut registers: [Known; 32] = [None; 32];
    for (word, offset) in code.bytes.as_chunks().0.iter().zip((0..).step_by(4)) {
        let word = u32::from_le_bytes(*word);
        let pc = code.address(offset);
        let relative = |low, count| pc.wrapping_add(signed(bits(word, low, count), count) << 2);
        let (target, base) = (bits(word, 0, 5) as usize, registers[bits(word, 5, 5) as usize]);
        if word & 0x7c00_0000 == 0x1400_0000 {
            // b, bl
            code.refer(offset, relative(0, 26), Evidence::Relative);
        } else if word & 0xff00_0010 == 0x5400_0000
            || word & 0x7e00_0000 == 0x3400_0000
            || word & 0x3b00_0000 == 0x1800_0000
        {
            // b.cond, cbz, cbnz, ldr (literal)
            code.refer(offset, relative(5, 19), Evidence::Relative);
        } else if word & 0x1f00_0000 == 0x1000_0000 {
            let distance = signed(bits(word, 5, 19) << 2 | bits(word, 29, 2), 21);
            registers[target] = Some(if word >> 31 == 1 {
                // adrp
                ((pc & !0xfff).wrapping_add(distance << 12), Evidence::Relative)
            } else {
                // adr
                code.refer(offset, pc.wrapping_add(distance), Evidence::Relative);
                (pc.wrapping_add(distance), Evidence::Offset)
            });
        } else if word & 0xffc0_0000 == 0x9100_0000 {
            // add Xd, Xn, #imm
            registers[target] = base.map(|(value, evidence)| {
                let address = value.wrapping_add(bits(word, 10, 12));
                code.refer(offset, address, evidence);
                (address, Evidence::Offset)
            });
        } else if word & 0x3b00_0000 == 0x3900_0000 {
            // ldr, str with an unsigned offset, which counts in units of the access
            let (is_vector, operation) = (bits(word, 26, 1) == 1, bits(word, 22, 2));
            let scale = if is_vector && operation >= 2 { 4 } else { bits(word, 30, 2) };
            if let Some((value, evidence)) = base {
                code.refer(offset, value.wrapping_add(bits(word, 10, 12) << scale), evidence);
            }
            if !is_vector && operation != 0 && !restores_register(word) {
                registers[target] = None;
            }
        } else if word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000 {
            // Any other data processing
            registers[target] = None;
        }
        registers[31] = None;
    }
}

/// An epilogue in the middle of a function reloads saved registers from the stack. The code after it still has
/// their earlier values.
fn restores_register(word: u32) -> bool {
    bits(word, 5, 5) == 31 && bits(word, 0, 5) >= 19
}
