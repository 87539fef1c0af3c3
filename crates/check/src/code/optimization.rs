//! Recognises an unoptimised object by its code, for when no debug info says so.
//!
//! A wrong "no" only skips a comparison, while a wrong "yes" raises false alarms. Frame pointers
//! prove nothing alone, since distributions keep them in optimised code too.

use super::{Decoded, decode, functions};
use crate::names::starts_with_any;
use iced_x86::{Instruction, Mnemonic, Register};
use relink_elf::inspect::{ElfFile, Pointee, Symbol};

/// No optimiser leaves a call to an inline function this small.
const TINY: u64 = 32;

/// Whether every function sets up a frame pointer, and none ends in a tail call.
pub fn has_only_plain_frames(file: &ElfFile) -> bool {
    let is_tail_call = |decoded: &Decoded| decoded.instruction.is_jmp_near() && decoded.relocation.is_some();
    bodies(file).all(|code| sets_up_frame(&code) && !code.iter().any(is_tail_call))
}

pub fn looks_unoptimized(file: &ElfFile) -> bool {
    let is_naive =
        |code: &[Decoded]| spills_argument(&code[2..]) || code.iter().any(|call| calls_tiny(file, call));
    has_only_plain_frames(file) && {
        let (count, naive) =
            bodies(file).fold((0, 0), |sum, code| (sum.0 + 1, sum.1 + usize::from(is_naive(&code))));
        naive > 0 && naive * 4 >= count
    }
}

fn bodies(file: &ElfFile) -> impl Iterator<Item = Vec<Decoded>> {
    // Compilers write thunks and the terminate helper the same way at every level.
    let is_compiled = |function: &&Symbol| !starts_with_any(function.name, &["_ZT", "__clang_", "__x86_"]);
    let is_code = |decoded: &Decoded| decoded.instruction.mnemonic() != Mnemonic::Endbr64;
    functions(file).filter(is_compiled).map(move |function| decode(file, function).filter(is_code).collect())
}

fn sets_up_frame(code: &[Decoded]) -> bool {
    let is = |at: usize, mnemonic| {
        code.get(at).is_some_and(|decoded| {
            decoded.instruction.mnemonic() == mnemonic && decoded.instruction.op0_register() == Register::RBP
        })
    };
    is(0, Mnemonic::Push) && is(1, Mnemonic::Mov)
}

/// Whether the first thing that a function does is to store its first argument in its frame.
fn spills_argument(code: &[Decoded]) -> bool {
    let makes_room = |instruction: &&Instruction| instruction.op0_register() == Register::RSP;
    let first = code.iter().map(|decoded| &decoded.instruction).find(|instruction| !makes_room(instruction));
    first.is_some_and(|store| {
        store.memory_base() == Register::RBP
            && matches!(store.op1_register(), Register::RDI | Register::EDI | Register::XMM0)
    })
}

fn calls_tiny(file: &ElfFile, call: &Decoded) -> bool {
    let Some(Pointee::Symbol { index, .. }) = call.pointee(file) else { return false };
    let callee = &file.symbols[index];
    call.instruction.is_call_near() && file.is_comdat(callee) && callee.size <= TINY
}
