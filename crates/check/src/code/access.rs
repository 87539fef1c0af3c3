//! How code uses the symbols that it does not define, which shows what they were declared as.

use super::{decode, functions};
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, MemorySize, Mnemonic, OpAccess, Register};
use object::elf;
use relink_elf::inspect::{ElfFile, Pointee};

pub struct Access {
    /// The index of the symbol used.
    pub symbol: usize,
    pub kind: AccessKind,
    /// The instruction's section, and its offset there.
    pub site: (usize, u64),
}

pub enum AccessKind {
    Call,
    Memory { offset: u64, size: u64, value: Value },
}

/// What code takes the bytes that it loads or stores for.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Integer,
    Float,
    Pointer,
    Other,
}

impl Value {
    fn of(instruction: &Instruction, next: Option<&Instruction>) -> Self {
        let loaded = instruction.op0_register();
        let is_followed = loaded.is_gpr64()
            && next.is_some_and(|next| {
                next.memory_base() == loaded
                    || next.is_call_near() && matches!(loaded, Register::RDI | Register::RSI)
            });
        match instruction.memory_size() {
            MemorySize::Float32 | MemorySize::Float64 => Self::Float,
            _ if is_followed => Self::Pointer,
            size if size.is_packed() || size.size() > 8 => Self::Other,
            _ => Self::Integer,
        }
    }
}

/// The calls, loads and stores of symbols that satisfy `is_wanted`.
pub fn accesses(file: &ElfFile, is_wanted: impl Fn(usize) -> bool) -> Vec<Access> {
    let mut found = Vec::new();
    let mut info = InstructionInfoFactory::new();
    for function in functions(file) {
        if !file.relocations_of(function).iter().any(|relocation| is_wanted(relocation.symbol as usize)) {
            continue;
        }
        // Position-independent code loads the address first: the register, and whose address it holds.
        let mut address: Option<(Register, usize)> = None;
        let code: Vec<_> = decode(file, function).collect();
        let mut joins: Vec<_> = code.iter().map(|jump| jump.instruction.near_branch_target()).collect();
        joins.sort_unstable();
        for (at, decoded) in code.iter().enumerate() {
            let instruction = &decoded.instruction;
            let site = (function.section.unwrap_or_default() as usize, instruction.ip());
            let size = instruction.memory_size().size() as u64;
            let is_plain =
                instruction.memory_index() == Register::None && instruction.op_mask() == Register::None;
            let mut touch = |symbol, offset: i64| {
                if is_plain && size > 0 && offset >= 0 {
                    let value = Value::of(instruction, code.get(at + 1).map(|next| &next.instruction));
                    found.push(Access {
                        symbol,
                        kind: AccessKind::Memory { offset: offset as u64, size, value },
                        site,
                    });
                }
            };
            if let Some((register, symbol)) = address.take().filter(|_| joins.binary_search(&site.1).is_err())
            {
                if instruction.memory_base() == register {
                    touch(symbol, instruction.memory_displacement64() as i64);
                }
                let is_overwritten = info.info(instruction).used_registers().iter().any(|used| {
                    used.register().full_register() == register && used.access() != OpAccess::Read
                });
                if !is_overwritten && instruction.flow_control() == FlowControl::Next {
                    address = Some((register, symbol));
                }
            }
            let (Some(Pointee::Symbol { index, offset }), Some(relocation)) =
                (decoded.pointee(file), decoded.relocation)
            else {
                continue;
            };
            match relocation.kind {
                _ if !is_wanted(index) => {}
                elf::R_X86_64_PLT32 => found.push(Access { symbol: index, kind: AccessKind::Call, site }),
                elf::R_X86_64_PC32 if instruction.is_ip_rel_memory_operand() => touch(index, offset),
                elf::R_X86_64_GOTPCREL | elf::R_X86_64_REX_GOTPCRELX
                    if instruction.mnemonic() == Mnemonic::Mov =>
                {
                    address = Some((instruction.op0_register(), index));
                }
                _ => {}
            }
        }
    }
    found
}
