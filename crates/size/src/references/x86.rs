//! The addresses in x86-64 and 32-bit x86 code.

use super::code::{Code, Evidence};
use iced_x86::{Decoder, DecoderOptions, Instruction, OpKind};

pub fn scan(code: &mut Code, bitness: u32) {
    let mut decoder = Decoder::with_ip(bitness, code.bytes, code.start, DecoderOptions::NONE);
    let has_absolute_addresses = code.image.kind != object::elf::ET_DYN;
    let mut instruction = Instruction::default();
    while decoder.can_decode() {
        let offset = decoder.position();
        decoder.decode_out(&mut instruction);
        if matches!(instruction.op0_kind(), OpKind::NearBranch64 | OpKind::NearBranch32) {
            code.refer(offset, instruction.near_branch_target(), Evidence::Relative);
            continue;
        }
        let is_relative = instruction.is_ip_rel_memory_operand();
        if is_relative {
            code.refer(offset, instruction.ip_rel_memory_address(), Evidence::Relative);
        }
        if has_absolute_addresses && instruction.len() > 4 {
            let fields = decoder.get_constant_offsets(&instruction);
            if !is_relative && fields.displacement_size() >= 4 {
                code.refer(
                    offset + fields.displacement_offset(),
                    instruction.memory_displacement64(),
                    Evidence::Word,
                );
            }
            let last = instruction.op_count().saturating_sub(1);
            if let Some(value) =
                (fields.immediate_size() >= 4).then(|| instruction.try_immediate(last).ok()).flatten()
            {
                code.refer(offset + fields.immediate_offset(), value, Evidence::Word);
            }
        }
    }
}
