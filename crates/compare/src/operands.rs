//! Finds the operands of machine code that hold a distance from their own instruction.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use relink_elf::arch::Arch;

/// Offsets count from the start of the code's section.
pub struct Operand {
    /// Where the distance is stored, and in how many bytes.
    pub field: u64,
    pub width: u8,
    /// What the distance counts from.
    pub origin: u64,
    /// Where it leads, unless a relocation is to fill it in.
    pub destination: u64,
    /// How many bytes the instruction reads or writes there. It is 0 if it only takes the address.
    pub access_size: u64,
}

/// Appends the operands of the instructions in `code`, which starts at offset `start`.
pub fn find(arch: Arch, code: &[u8], start: u64, operands: &mut Vec<Operand>) {
    if arch == Arch::X86_64 {
        return find_x86_64(code, start, operands);
    }
    // On other CPUs, assemblers fill in only branches. Those are whole words.
    operands.extend((0..code.len()).step_by(4).filter_map(|offset| {
        let (distance, field) = (arch.reference_at(code, offset)?.distance, start + offset as u64);
        let destination = field.wrapping_add_signed(distance);
        Some(Operand { field, width: 3, origin: field, destination, access_size: 0 })
    }));
}

fn find_x86_64(code: &[u8], start: u64, operands: &mut Vec<Operand>) {
    let mut decoder = Decoder::with_ip(64, code, start, DecoderOptions::NONE);
    let mut instruction = Instruction::default();
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        let is_branch = instruction.op0_kind() == OpKind::NearBranch64;
        if !is_branch && !instruction.is_ip_rel_memory_operand() {
            continue;
        }
        let fields = decoder.get_constant_offsets(&instruction);
        let (offset, width, destination) = if is_branch {
            (fields.immediate_offset(), fields.immediate_size(), instruction.near_branch_target())
        } else {
            (fields.displacement_offset(), fields.displacement_size(), instruction.ip_rel_memory_address())
        };
        let is_access = !is_branch && instruction.mnemonic() != Mnemonic::Lea;
        operands.push(Operand {
            field: instruction.ip() + offset as u64,
            width: width as u8,
            origin: instruction.next_ip(),
            destination,
            access_size: if is_access { instruction.memory_size().size() as u64 } else { 0 },
        });
    }
}
