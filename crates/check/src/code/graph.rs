//! What the functions and variables of a file refer to, for objects and shared libraries alike.

use super::compare::is_constant;
use super::linked::{Library, LibraryIndex};
use super::node::{Node, Operation, Use};
use super::{Decoded, decode};
use foldhash::HashSet;
use relink_elf::initializers::unrelocated_uses;
use relink_elf::inspect::{ElfFile, Pointee, Symbol};

#[derive(Clone, Copy)]
pub struct Graph<'f> {
    elf: &'f ElfFile<'f>,
    library: Option<Library<'f>>,
}

impl<'f> Graph<'f> {
    /// `index` is `None` for an object.
    pub fn new(elf: &'f ElfFile<'f>, index: Option<&'f LibraryIndex>) -> Self {
        Self { elf, library: index.map(|index| Library::new(elf, index)) }
    }

    pub fn library(&self) -> Option<Library<'f>> {
        self.library
    }

    pub fn symbol(&self, node: Node) -> Option<&'f Symbol<'f>> {
        let Node::Symbol(index) = node else { return None };
        if self.library.is_some() { &self.elf.dynamic_symbols } else { &self.elf.symbols }.get(index)
    }

    /// Empty for what has no symbol.
    pub fn name(&self, node: Node) -> &'f [u8] {
        self.symbol(node).map_or(b"", |symbol| symbol.name)
    }

    /// The node for one of the symbols by which the file is linked.
    pub fn node_of(&self, symbol: &Symbol) -> Option<Node> {
        match self.library {
            Some(library) => Some(library.node_at(symbol.value)),
            None => self.elf.symbol_at(symbol.section? as usize, symbol.value).map(Node::Symbol),
        }
    }

    /// Whether this is a variable that the file defines, and that can change.
    pub fn is_mutable(&self, node: Node) -> bool {
        match (node, self.library) {
            (Node::Address(address), Some(library)) => library.is_mutable(address),
            _ => self.symbol(node).is_some_and(|symbol| {
                symbol.is_variable() && symbol.is_defined && !is_constant(self.elf, symbol)
            }),
        }
    }

    /// `None` for what has no symbol, as in a stripped library.
    pub fn size(&self, node: Node) -> Option<u64> {
        match (node, self.library) {
            (Node::Address(address), Some(library)) => library.size_at(address),
            _ => Some(self.symbol(node)?.size),
        }
    }

    /// A function's instructions. None on other processors than x86-64.
    pub fn code(&self, node: Node) -> Vec<Operation> {
        match (self.library, self.symbol(node).filter(|symbol| symbol.is_function())) {
            (Some(library), _) => library.code(node, &|_| false),
            (None, Some(function)) => decode(self.elf, function)
                .map(|decoded| (decoded.instruction, self.use_in(function, &decoded)))
                .collect(),
            (None, None) => Vec::new(),
        }
    }

    fn use_in(&self, function: &Symbol, decoded: &Decoded) -> Option<Use> {
        let instruction = &decoded.instruction;
        let index = match decoded.pointee(self.elf) {
            Some(Pointee::Symbol { index, .. }) => index,
            Some(Pointee::Anonymous { .. }) => return None,
            // Within one section, a reference needs no relocation.
            None => {
                let address = crate::code::address_in(instruction)?;
                let is_inside = address.wrapping_sub(function.value) < function.size;
                self.elf.symbol_at(function.section? as usize, address).filter(|_| !is_inside)?
            }
        };
        Some(Use { node: Node::Symbol(index), is_call: crate::code::is_branch(instruction) })
    }

    pub fn uses(&self, node: Node) -> Vec<Use> {
        match (self.library, self.symbol(node)) {
            (Some(library), _) => library.uses(node),
            (None, Some(symbol)) => self.uses_in_object(symbol),
            (None, None) => Vec::new(),
        }
    }

    /// From relocations, so for any processor.
    fn uses_in_object(&self, symbol: &Symbol) -> Vec<Use> {
        let file = self.elf;
        let relocated = file.relocations_of(symbol).iter().filter_map(|relocation| {
            let section = file.section_of(symbol)?;
            let index = match file.pointee(section, relocation)? {
                Pointee::Symbol { index, .. } => index,
                // An instruction with an immediate seems to point a little before its variable.
                Pointee::Anonymous { section, offset } => {
                    [1, 4].iter().find_map(|&size| file.symbol_at(section, offset.wrapping_add(size)))?
                }
            };
            Some(Use { node: Node::Symbol(index), is_call: file.is_call(section, relocation) })
        });
        let unrelocated = symbol.is_function().then(|| unrelocated_uses(file, symbol)).into_iter().flatten();
        relocated
            .chain(unrelocated.map(|used| Use { node: Node::Symbol(used.symbol), is_call: used.is_call }))
            .collect()
    }

    /// What `roots` lead to within the file, nearest first, through the uses that pass `follow`.
    pub fn reach(&self, roots: &[Node], follow: impl Fn(Use) -> bool) -> Vec<Node> {
        let (mut found, mut next) = (roots.to_vec(), 0);
        let mut seen: HashSet<_> = roots.iter().copied().collect();
        while let Some(&node) = found.get(next) {
            next += 1;
            let followed = self.uses(node).into_iter().filter(|&used| follow(used)).map(|used| used.node);
            found.extend(followed.filter(|&node| seen.insert(node)));
        }
        found
    }
}
