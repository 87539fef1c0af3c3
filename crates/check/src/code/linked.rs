//! Follows the code of a shared library, where calls no longer have relocations.

use super::node::{Node, Operation, Use};
use super::{address_in, can_decode, is_branch};
use foldhash::HashSet;
use iced_x86::{ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use object::elf;
use relink_elf::initializers::is_initializer_table;
use relink_elf::inspect::{ElfFile, Relocation, Section, Symbol};
use std::ops::Range;

/// How much of a variable without a symbol is searched for pointers.
const UNNAMED_DATA_SIZE: u64 = 64;

/// A library's tables, sorted by address.
pub struct LibraryIndex {
    relocations: Vec<Relocation>,
    function_starts: Vec<u64>,
    /// The functions and variables that have symbols.
    extents: Vec<(Range<u64>, Node)>,
}

impl LibraryIndex {
    pub fn new(library: &ElfFile) -> Self {
        let loaded = library.sections.iter().filter(|section| section.has(elf::SHF_ALLOC));
        let mut relocations: Vec<_> = loaded.flat_map(|section| section.relocations()).collect();
        relocations.sort_by_key(|relocation| relocation.offset);
        let exports = library.dynamic_symbols.iter().zip((0..).map(Node::Symbol));
        let others = library.symbols.iter().map(|symbol| (symbol, Node::Address(symbol.value)));
        let mut extents: Vec<_> = exports
            .chain(others)
            .filter(|(symbol, _)| has_extent(symbol))
            .map(|(symbol, node)| (symbol.value..symbol.value.saturating_add(symbol.size), node))
            .collect();
        // Of the symbols for one address, the first export stands for all.
        extents.sort_by_key(|(extent, _)| extent.start);
        extents.dedup_by_key(|(extent, _)| extent.start);
        Self { relocations, function_starts: function_starts(library), extents }
    }
}

fn has_extent(symbol: &Symbol) -> bool {
    symbol.section.is_some() && symbol.size > 0 && symbol.kind != elf::STT_TLS
}

#[derive(Clone, Copy)]
pub struct Library<'f> {
    elf: &'f ElfFile<'f>,
    index: &'f LibraryIndex,
}

impl<'f> Library<'f> {
    pub fn new(elf: &'f ElfFile<'f>, index: &'f LibraryIndex) -> Self {
        Self { elf, index }
    }

    /// The functions that run when the library is loaded.
    pub fn constructors(&self) -> Vec<Node> {
        let tables = self.elf.sections.iter().filter(|section| is_initializer_table(section));
        let entries = tables.flat_map(|table| {
            table
                .data
                .as_chunks()
                .0
                .iter()
                .zip(0..)
                .map(|(stored, index)| (stored, table.address.wrapping_add(8 * index)))
        });
        // Packed relative relocations keep the address in place.
        entries
            .map(|(stored, at)| {
                self.pointer_at(at).unwrap_or_else(|| self.node_at(u64::from_le_bytes(*stored)))
            })
            .collect()
    }

    pub fn node_at(&self, address: u64) -> Node {
        self.extent_at(address).map_or(Node::Address(address), |(_, node)| *node)
    }

    pub fn size_at(&self, address: u64) -> Option<u64> {
        self.extent_at(address).map(|(extent, _)| extent.end - extent.start)
    }

    fn extent_at(&self, address: u64) -> Option<&(Range<u64>, Node)> {
        let extents = &self.index.extents;
        let before = &extents[..extents.partition_point(|(extent, _)| extent.start <= address)];
        before.last().filter(|(extent, _)| extent.contains(&address))
    }

    fn address_of(&self, node: Node) -> Option<u64> {
        match node {
            Node::Symbol(index) => Some(&self.elf.dynamic_symbols[index])
                .filter(|symbol| has_extent(symbol))
                .map(|symbol| symbol.value),
            Node::Address(address) => Some(address),
        }
    }

    fn section_at(&self, address: u64) -> Option<&'f Section<'f>> {
        let is_placed = |section: &&Section| section.has(elf::SHF_ALLOC) && !section.has(elf::SHF_TLS);
        self.elf
            .sections
            .iter()
            .filter(is_placed)
            .find(|section| address.wrapping_sub(section.address) < section.size)
    }

    fn relocations_in(&self, range: Range<u64>) -> &[Relocation] {
        let all = &self.index.relocations;
        let rest = &all[all.partition_point(|relocation| relocation.offset < range.start)..];
        &rest[..rest.partition_point(|relocation| relocation.offset < range.end)]
    }

    /// What the loader stores at an address.
    fn pointer_at(&self, address: u64) -> Option<Node> {
        self.pointee(self.relocations_in(address..address.saturating_add(1)).first()?)
    }

    fn pointee(&self, relocation: &Relocation) -> Option<Node> {
        let index = relocation.symbol as usize;
        let symbol = self.elf.dynamic_symbols.get(index)?;
        Some(match index {
            0 => self.node_at(relocation.addend as u64),
            _ if has_extent(symbol) => self.node_at(symbol.value),
            _ => Node::Symbol(index),
        })
    }

    pub fn is_mutable(&self, address: u64) -> bool {
        let is_variable = |section: &Section| {
            section.has(elf::SHF_WRITE) && !section.name.starts_with(b".data.rel.ro") && !is_got(section)
        };
        // `__dso_handle` points to itself. Every static with a destructor refers to it.
        self.section_at(address).is_some_and(is_variable)
            && self.pointer_at(address) != Some(Node::Address(address))
    }

    pub fn uses(&self, node: Node) -> Vec<Use> {
        let Some(start) = self.address_of(node) else { return Vec::new() };
        if self.section_at(start).is_some_and(|section| section.has(elf::SHF_EXECINSTR)) {
            return self.code(node, &|_| false).into_iter().filter_map(|(_, used)| used).collect();
        }
        let end =
            self.extent_at(start).map_or(start.saturating_add(UNNAMED_DATA_SIZE), |(extent, _)| extent.end);
        let pointers =
            self.relocations_in(start..end).iter().filter_map(|relocation| self.pointee(relocation));
        pointers.map(|node| Use { node, is_call: false }).collect()
    }

    fn instructions(&self, addresses: Range<u64>) -> impl Iterator<Item = Instruction> + use<'f> {
        let section = self
            .section_at(addresses.start)
            .filter(|section| section.has(elf::SHF_EXECINSTR) && can_decode(self.elf));
        let code = section
            .and_then(|section| section.data.get(addresses.start.wrapping_sub(section.address) as usize..));
        let decoder = Decoder::with_ip(64, code.unwrap_or_default(), addresses.start, DecoderOptions::NONE);
        decoder.into_iter().take_while(move |instruction| instruction.ip() < addresses.end)
    }

    /// The instructions that can run in a function, by address. The initialisation of a variable is left
    /// out if `is_set` holds for its guard.
    pub fn code(&self, function: Node, is_set: &dyn Fn(Node) -> bool) -> Vec<Operation> {
        let Some(start) = self.address_of(function) else { return Vec::new() };
        let Some(section) = self.section_at(start) else { return Vec::new() };
        // A call that never returns is followed by another function.
        let starts = &self.index.function_starts;
        let next = starts.get(starts.partition_point(|&next| next <= start));
        let end = next.copied().unwrap_or(section.address.saturating_add(section.size));
        let (mut pending, mut seen, mut code) = (vec![start], HashSet::default(), Vec::new());
        let mut has_taken_all_blocks = false;
        while let Some(block) = pending.pop() {
            // While a guard that is set is being tested: whether the test will find zero.
            let mut finds_zero = None;
            for instruction in
                self.instructions(block..end).take_while(|instruction| seen.insert(instruction.ip()))
            {
                let used = self.use_in(&instruction, start..end);
                code.push((instruction, used));
                if used.is_some_and(|used| is_set(used.node)) {
                    finds_zero = Some(false);
                }
                let target =
                    Some(instruction.near_branch_target()).filter(|target| (start..end).contains(target));
                match instruction.flow_control() {
                    // gcc's unoptimised code negates the guard, and tests that.
                    _ if instruction.mnemonic() == Mnemonic::Sete => {
                        finds_zero = finds_zero.map(|zero| !zero)
                    }
                    FlowControl::ConditionalBranch => {
                        let is_taken = finds_zero
                            .take()
                            .map(|zero| zero == (instruction.condition_code() == ConditionCode::e));
                        pending.extend(target.filter(|_| is_taken != Some(false)));
                        if is_taken == Some(true) {
                            break;
                        }
                    }
                    FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {}
                    // A `switch` can go to any block.
                    FlowControl::IndirectBranch
                        if used.is_none() && !starts.is_empty() && !has_taken_all_blocks =>
                    {
                        has_taken_all_blocks = true;
                        pending.extend(self.instructions(start..end).map(|instruction| instruction.ip()));
                        break;
                    }
                    _ => {
                        pending.extend(target);
                        break;
                    }
                }
            }
        }
        code.sort_by_key(|(instruction, _)| instruction.ip());
        code
    }

    /// Looks through the PLT and the GOT.
    fn use_in(&self, instruction: &Instruction, function: Range<u64>) -> Option<Use> {
        let is_local_jump = |address: &u64| function.contains(address) && !instruction.is_call_near();
        let address = address_in(instruction).filter(|address| !is_local_jump(address))?;
        let section = self.section_at(address)?;
        let node = if section.name.starts_with(b".plt") {
            // The jump may follow an `endbr64`.
            let jump =
                self.instructions(address..u64::MAX).take(2).find(Instruction::is_jmp_near_indirect)?;
            self.pointer_at(address_in(&jump)?)?
        } else if is_got(section) {
            self.pointer_at(address)?
        } else {
            self.node_at(address)
        };
        Some(Use { node, is_call: is_branch(instruction) })
    }
}

fn is_got(section: &Section) -> bool {
    section.name.starts_with(b".got")
}

/// From the search table of `.eh_frame_hdr`, which even a stripped library has.
fn function_starts(library: &ElfFile) -> Vec<u64> {
    // Version 1, then the encodings that all linkers use: 4-byte fields, relative to this section.
    let header =
        library.section_named(".eh_frame_hdr").filter(|header| header.data.starts_with(&[1, 0x1b, 3, 0x3b]));
    let Some(header) = header else { return Vec::new() };
    let fields = header.data.as_chunks().0.iter().skip(3).step_by(2);
    fields.map(|field| header.address.wrapping_add_signed(i32::from_le_bytes(*field).into())).collect()
}

/// Whether two linked functions or variables differ in nothing but the addresses in them.
pub fn is_alike(a: &[u8], b: &[u8], is_code: bool) -> bool {
    let outline = |code| {
        Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(|mut instruction| {
            if instruction.is_ip_rel_memory_operand()
                || instruction.is_call_near()
                || instruction.is_jmp_near()
            {
                instruction.set_memory_displacement64(0);
            }
            instruction
        })
    };
    a == b || is_code && outline(a).eq(outline(b))
}
