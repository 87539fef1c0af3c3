//! Demangles the names of the Itanium C++ ABI, to the letter as `c++filt -i` prints them.
//!
//! Version scripts name C++ symbols in that spelling, so a difference of one space would hide a symbol.

mod expressions;
mod parser;
mod printer;

use std::borrow::Cow;

/// How deep parsing and printing may recurse.
const MAX_DEPTH: usize = 256;

/// An index in the list of a name's nodes, which share their children.
type NodeId = usize;

enum Node<'a> {
    Name(&'a str),
    Text(Cow<'a, str>),
    /// Its children, with nothing between them.
    Joined(Vec<NodeId>),
    /// Its children, with commas between them.
    List(Vec<NodeId>),
    /// `scope::name`.
    Nested(NodeId, NodeId),
    /// A function, and an entity inside it.
    Local(NodeId, NodeId),
    /// A name and the `List` of its arguments.
    Template(NodeId, NodeId),
    /// A constructor's or destructor's name.
    Structor(NodeId),
    /// `operator T`.
    Conversion(NodeId),
    /// The signature of a lambda. In it, a `Parameter` is one of the `List` of `names`, or else an `auto`.
    Closure {
        signature: NodeId,
        names: NodeId,
    },
    /// A template's parameter. The function that is being printed gives the argument.
    Parameter(usize),
    /// A pattern, which is printed once for each element of the pack in it.
    Expansion(NodeId),
    /// `sizeof...`.
    PackLength(NodeId),
    /// A function's name and type.
    Encoding(NodeId, NodeId),
    Function {
        result: Option<NodeId>,
        parameters: NodeId,
        qualifiers: NodeId,
    },
    /// A type and what follows it, such as ` const`.
    Qualified(NodeId, &'static str),
    Pointer(NodeId),
    Reference {
        target: NodeId,
        is_rvalue: bool,
    },
    MemberPointer {
        class: NodeId,
        target: NodeId,
    },
    Array {
        element: NodeId,
        length: NodeId,
    },
    /// An expression that needs no parentheses as an operand.
    Primary(NodeId),
}

pub fn demangle(name: &str) -> Option<String> {
    let (nodes, root) = parser::parse(name)?;
    printer::print(&nodes, root)
}
