//! The addresses in Thumb code, and the calls in 32-bit Arm code.

use super::code::{Code, Evidence, bits, signed};
use foldhash::HashSet;

struct Thumb<'a, 'b> {
    code: &'a mut Code<'b>,
    registers: [Option<u64>; 16],
    /// The addresses of the literals that were loaded. A stripped file has no other sign that they are data.
    literals: HashSet<u64>,
}

pub fn scan_thumb(code: &mut Code) {
    let mut thumb = Thumb { code, registers: [None; 16], literals: HashSet::default() };
    let mut offset = 0;
    while let Some(first) = thumb.code.half(offset) {
        let address = thumb.code.address(offset);
        if thumb.literals.contains(&address) {
            thumb.code.literal(address).inspect(|&word| thumb.code.refer(offset, word, Evidence::Word));
            offset += 4;
        } else if first < 0xe800 {
            thumb.narrow(offset, first);
            offset += 2;
        } else if let Some(second) = thumb.code.half(offset + 2) {
            thumb.wide(offset, first, second);
            offset += 4;
        } else {
            break;
        }
    }
}

impl Thumb<'_, '_> {
    /// What an instruction reads in `pc`.
    fn pc(&self, offset: usize) -> u64 {
        self.code.address(offset).wrapping_add(4)
    }

    fn branch(&mut self, offset: usize, distance: u64) {
        self.code.refer(offset, self.pc(offset).wrapping_add(distance), Evidence::Relative);
    }

    fn load_literal(&mut self, offset: usize, target: u64, distance: u64) {
        let address = (self.pc(offset) & !3).wrapping_add(distance);
        self.code.refer(offset, address, Evidence::Relative);
        self.literals.insert(address);
        self.registers[target as usize] = self.code.literal(address);
    }

    fn access(&mut self, offset: usize, base: u64, distance: u64) {
        if let Some(value) = self.registers[base as usize].filter(|_| distance > 0) {
            self.code.refer(offset, value.wrapping_add(distance), Evidence::Offset);
        }
    }

    fn forget(&mut self, register: u64) {
        self.registers[register as usize] = None;
    }

    fn narrow(&mut self, offset: usize, half: u32) {
        let (low, high) = (bits(half, 0, 3), bits(half, 8, 3));
        match half >> 11 {
            // b, b.cond
            0x1c => self.branch(offset, signed(bits(half, 0, 11) << 1, 12)),
            0x1a | 0x1b if bits(half, 8, 4) < 14 => self.branch(offset, signed(bits(half, 0, 8) << 1, 9)),
            // ldr Rt, [pc, #imm]
            0x09 => self.load_literal(offset, high, bits(half, 0, 8) << 2),
            // ldr and str of a word, a byte or a halfword, with an offset
            operation @ 0x0c..=0x11 => {
                let scale = [2, 0, 1][(operation as usize - 0x0c) / 2];
                self.access(offset, bits(half, 3, 3), bits(half, 6, 5) << scale);
                if operation & 1 == 1 {
                    self.forget(low);
                }
            }
            // add Rd, pc
            0x08 if half & 0xff78 == 0x4478 => {
                let target = bits(half, 7, 1) << 3 | low;
                self.registers[target as usize].take().inspect(|&distance| self.branch(offset, distance));
            }
            // mov and add of any registers
            0x08 if matches!(half >> 8, 0x44 | 0x46) => self.forget(bits(half, 7, 1) << 3 | low),
            // Shifts, other arithmetic, and loads with an index
            0x00..=0x03 | 0x0b => self.forget(low),
            0x08 if half < 0x4400 && !matches!(bits(half, 6, 4), 8 | 10 | 11) => self.forget(low),
            // movs, adds and subs with an immediate, loads from the stack, and addresses in it
            0x04 | 0x06 | 0x07 | 0x13..=0x15 => self.forget(high),
            _ => {}
        }
    }

    fn wide(&mut self, offset: usize, first: u32, second: u32) {
        let (base, target) = (bits(first, 0, 4), bits(second, 8, 4));
        let immediate = bits(first, 10, 1) << 11 | bits(second, 12, 3) << 8 | bits(second, 0, 8);
        if first >> 11 == 0x1e && second >> 15 == 1 {
            let (sign, j1, j2) = (bits(first, 10, 1), bits(second, 13, 1), bits(second, 11, 1));
            let low = bits(second, 0, 11) << 1;
            if second & 0x5000 != 0 {
                // b.w, bl, and blx, whose target is aligned to a word
                let high =
                    sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | bits(first, 0, 10) << 12;
                let misalignment = if second & 0x1000 == 0 { self.pc(offset) & 2 } else { 0 };
                self.branch(offset, signed(high | low, 25).wrapping_sub(misalignment));
                self.registers[..4].fill(None);
            } else if bits(first, 7, 3) != 7 {
                // b.cond.w
                self.branch(
                    offset,
                    signed(sign << 20 | j2 << 19 | j1 << 18 | bits(first, 0, 6) << 12 | low, 21),
                );
            }
        } else if first & 0xfbf0 == 0xf240 {
            // movw
            self.registers[target as usize] = Some(base << 12 | immediate);
        } else if first & 0xfbf0 == 0xf2c0 {
            // movt
            let value =
                self.registers[target as usize].map(|low| (base << 12 | immediate) << 16 | low & 0xffff);
            value.inspect(|&value| self.code.refer(offset, value, Evidence::Built));
            self.registers[target as usize] = value;
        } else if first & 0xff7f == 0xf85f {
            // ldr.w Rt, [pc, #±imm]
            let distance = bits(second, 0, 12);
            self.load_literal(
                offset,
                bits(second, 12, 4),
                if first & 0x80 != 0 { distance } else { distance.wrapping_neg() },
            );
        } else if first >> 9 == 0x7c {
            // Other loads and stores
            if first & 0x80 != 0 {
                self.access(offset, base, bits(second, 0, 12));
            }
            if first & 0x10 != 0 {
                self.forget(bits(second, 12, 4));
            }
        } else if first >> 11 == 0x1e || matches!(first >> 9, 0x75 | 0x7d) {
            // Data processing, of which addw and add.w with a small constant may lead to a neighbouring variable
            if first & 0xfbf0 == 0xf200 || first & 0xfbf0 == 0xf100 && immediate < 256 {
                self.access(offset, base, immediate);
            }
            self.forget(target);
        }
    }
}

/// Arm code keeps its other addresses in literal pools, which are read as data.
pub fn scan_arm(code: &mut Code) {
    let mut low_halves = [0; 16];
    for (word, offset) in code.bytes.as_chunks().0.iter().zip((0..).step_by(4)) {
        let word = u32::from_le_bytes(*word);
        let (target, half) = (bits(word, 12, 4) as usize, bits(word, 16, 4) << 12 | bits(word, 0, 12));
        if word & 0x0e00_0000 == 0x0a00_0000 {
            // b, bl, and blx, which has one more bit of distance
            let extra = if word >> 28 == 0xf { bits(word, 24, 1) << 1 } else { 0 };
            let distance = signed(bits(word, 0, 24) << 2 | extra, 26);
            code.refer(
                offset,
                code.address(offset).wrapping_add(8).wrapping_add(distance),
                Evidence::Relative,
            );
        } else if word & 0x0ff0_0000 == 0x0300_0000 {
            // movw
            low_halves[target] = half;
        } else if word & 0x0ff0_0000 == 0x0340_0000 {
            // movt
            code.refer(offset, half << 16 | low_halves[target], Evidence::Built);
        }
    }
}
