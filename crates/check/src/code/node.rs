//! The functions and variables of one file, and the references between them.

use iced_x86::Instruction;

/// A function or variable of a file, or one that it imports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    /// An index in an object's symbols, or in a library's dynamic symbols.
    Symbol(usize),
    /// Something in a library that it does not export.
    Address(u64),
}

#[derive(Clone, Copy)]
pub struct Use {
    pub node: Node,
    /// Otherwise it reads, writes or takes the address.
    pub is_call: bool,
}

/// An instruction, with what it refers to outside its function.
pub type Operation = (Instruction, Option<Use>);
