//! Compares an object's inline function or variable with the copy that a shared library exports.
//!
//! The loader binds both to one copy. The library's has lost its relocations, so less can be
//! compared than between objects: sizes and plain data, and constants in code that is otherwise alike.

use super::inline_copies::{byte_difference, finding, is_comparable_name, size_difference};
use crate::code::decode;
use crate::debug::Difference;
use crate::finding::Finding;
use crate::link::name_index::Mention;
use crate::link::{Entity, Link};
use iced_x86::Instruction;
use object::elf;
use rayon::prelude::*;

pub fn check(link: &Link) -> Vec<Finding> {
    link.names.shared().filter_map(|mentions| check_name(link, mentions)).collect()
}

fn check_name(link: &Link, mentions: &[Mention]) -> Option<Finding> {
    let copies = link.definitions(mentions).filter(|copy| copy.file.is_checked());
    let is_exported_inline = |copy: &Entity| copy.file.is_shared() && !copy.is_strong();
    let mut exports = copies.clone().filter(is_exported_inline).peekable();
    let name = exports.peek().map(|export| export.symbol.name).filter(|name| is_comparable_name(name))?;
    let own = copies.clone().find(|copy| copy.is_comdat() && copy.symbol.visibility == elf::STV_DEFAULT)?;
    exports.find_map(|export| {
        let difference = if own.symbol.is_function() {
            replaced_constant(own, export)
        } else {
            let is_plain = own.file.elf.relocations_of(own.symbol).is_empty();
            size_difference(own, export).or_else(|| is_plain.then(|| byte_difference(link, own, export))?)
        };
        Some(finding(link, name, [own, export], difference?))
    })
}

/// A copy with the very instructions of an unoptimised one is unoptimised too.
fn replaced_constant(own: Entity, export: Entity) -> Option<Difference> {
    let code = |copy: Entity| decode(&copy.file.elf, copy.symbol).collect::<Vec<_>>();
    let (own_code, exported_code) = own.file.is_unoptimized().then(|| (code(own), code(export)))?;
    if own_code.len() != exported_code.len() {
        return None;
    }
    let constant = |instruction: &Instruction| {
        (0..instruction.op_count()).find_map(|operand| instruction.try_immediate(operand).ok())
    };
    let mut replaced = None;
    for (a, b) in own_code.iter().zip(&exported_code) {
        // Linkers rewrite relocated instructions.
        if a.relocation.is_none() && a.instruction.mnemonic() != b.instruction.mnemonic() {
            return None;
        }
        let is_frame_size = a.instruction.op0_register() == iced_x86::Register::RSP;
        let constants = constant(&a.instruction).zip(constant(&b.instruction));
        let is_address = |value| value == 0 && a.relocation.is_some();
        replaced = replaced.or(constants.filter(|&(a, b)| a != b && !is_frame_size && !is_address(a)));
    }
    replaced
        .map(|(a, b)| (format!("uses the constant {}", a as i64), format!("uses the constant {}", b as i64)))
}
