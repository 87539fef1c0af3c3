//! The few instructions that the linker reads or writes, with all immediates zero.

pub type Register = u8;

pub const ZERO: Register = 0;
pub const RA: Register = 1;
pub const SP: Register = 2;
pub const GP: Register = 3;
pub const TP: Register = 4;
pub const T1: Register = 6;
pub const A0: Register = 10;
pub const T3: Register = 28;

pub const LUI: u32 = 0x37;
pub const AUIPC: u32 = 0x17;
pub const JAL: u32 = 0x6f;
pub const JALR: u32 = 0x67;
pub const ADD: u32 = 0x33;
pub const ADDI: u32 = 0x13;
pub const LW: u32 = 0x2003;
pub const LD: u32 = 0x3003;
pub const NOP: u32 = ADDI;

// The compressed ones take two bytes.
pub const C_NOP: u32 = 0x0001;
/// Only RV32 has it.
pub const C_JAL: u32 = 0x2001;
pub const C_LI: u32 = 0x4001;
pub const C_LUI: u32 = 0x6001;
pub const C_J: u32 = 0xa001;

#[inline]
pub fn opcode(instruction: u32) -> u32 {
    instruction & 0x7f
}

#[inline]
pub fn destination(instruction: u32) -> Register {
    (instruction >> 7 & 31) as Register
}

#[inline]
pub fn source(instruction: u32) -> Register {
    (instruction >> 15 & 31) as Register
}

#[inline]
pub fn with_destination(instruction: u32, register: Register) -> u32 {
    instruction & !(31 << 7) | u32::from(register) << 7
}

#[inline]
pub fn with_source(instruction: u32, register: Register) -> u32 {
    instruction & !(31 << 15) | u32::from(register) << 15
}

/// Whether an instruction adds its immediate to its source, so that another register and immediate with the same
/// sum will do. One that sets `gp` does not count: it is start-up code, which cannot use `gp` yet.
#[inline]
pub fn can_change_base(instruction: u32) -> bool {
    const LOAD: u32 = 0x03;
    const FLOAT_LOAD: u32 = 0x07;
    const STORE: u32 = 0x23;
    const FLOAT_STORE: u32 = 0x27;
    const ADDIW: u32 = 0x1b;
    match opcode(instruction) {
        LOAD | FLOAT_LOAD | STORE | FLOAT_STORE | JALR => true,
        ADDI | ADDIW => instruction >> 12 & 7 == 0 && destination(instruction) != GP,
        _ => false,
    }
}
