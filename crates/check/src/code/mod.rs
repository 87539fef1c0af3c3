//! Reads x86-64 machine code.

pub mod access;
pub mod compare;
pub mod features;
pub mod graph;
pub mod linked;
pub mod node;
pub mod optimization;
pub mod passive;
pub mod referent;
pub mod steps;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use object::elf;
use relink_elf::inspect::{ElfFile, Pointee, Relocation, Symbol};

/// An instruction of an object, with the relocation that falls inside it.
pub struct Decoded {
    pub instruction: Instruction,
    pub relocation: Option<Relocation>,
}

impl Decoded {
    /// What the relocated field points at, exactly.
    pub fn pointee(&self, file: &ElfFile) -> Option<Pointee> {
        let relocation = self.relocation.as_ref()?;
        let to_end = self.instruction.next_ip().wrapping_sub(relocation.offset) as i64;
        file.pointee_with_bias(
            relocation,
            if file.counts_from_next_instruction(relocation) { to_end } else { 0 },
        )
    }
}

pub fn can_decode(file: &ElfFile) -> bool {
    file.machine == elf::EM_X86_64
}

/// A call or a jump, of any form.
fn is_branch(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(
        instruction.flow_control(),
        Call | IndirectCall | UnconditionalBranch | ConditionalBranch | IndirectBranch
    )
}

/// The address that an instruction gives relative to itself.
fn address_in(instruction: &Instruction) -> Option<u64> {
    if instruction.is_ip_rel_memory_operand() {
        Some(instruction.ip_rel_memory_address())
    } else {
        (instruction.op0_kind() == iced_x86::OpKind::NearBranch64).then(|| instruction.near_branch_target())
    }
}

/// A function's instructions, addressed from the start of its section. None on other processors.
pub fn decode<'f>(file: &'f ElfFile, function: &Symbol) -> impl Iterator<Item = Decoded> + use<'f> {
    let code = if can_decode(file) { file.bytes_of(function) } else { &[] };
    let mut relocations = file.relocations_of(function).iter().peekable();
    Decoder::with_ip(64, code, function.value, DecoderOptions::NONE).into_iter().map(move |instruction| {
        let mut relocation = None;
        while let Some(&inside) = relocations.next_if(|next| next.offset < instruction.next_ip()) {
            relocation = Some(inside);
        }
        Decoded { instruction, relocation }
    })
}

/// The functions that a file defines.
pub fn functions<'f, 'a>(file: &'f ElfFile<'a>) -> impl Iterator<Item = &'f Symbol<'a>> {
    file.symbols.iter().filter(|symbol| symbol.is_function() && symbol.section.is_some())
}
