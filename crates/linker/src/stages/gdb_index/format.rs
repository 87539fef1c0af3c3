//! The bytes of `.gdb_index`, by "The .gdb_index section format" in GDB's manual.
//!
//! The section is two parts. The first has the header, the list of units, and the address ranges of each unit.
//! The second has a hash table of names, and a pool with each name's text and its vector of units. Only the
//! header records where anything starts, so the first part can grow downwards and the second upwards.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

// A name's kind, which shares a word of its vector with a unit's number.
pub const TYPE: u8 = 0x10;
pub const VARIABLE: u8 = 0x20;
pub const FUNCTION: u8 = 0x30;
pub const OTHER: u8 = 0x40;
pub const STATIC: u8 = 0x80;

pub const MAX_UNITS: usize = 1 << 24;

pub fn vector_word(kind: u8, unit: u32) -> u32 {
    u32::from(kind) << 24 | unit
}

/// The kind and the unit.
pub fn split_word(word: u32) -> (u8, u32) {
    ((word >> 24) as u8, word % MAX_UNITS as u32)
}

/// An entry of the list of units. A unit's number is its position there, and type units come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UnitEntry {
    Compile { offset: u64, length: u64 },
    Type { offset: u64, type_offset: u64, signature: u64 },
}

impl UnitEntry {
    pub fn offset(self) -> u64 {
        let (Self::Compile { offset, .. } | Self::Type { offset, .. }) = self;
        offset
    }

    pub fn moved_by(mut self, distance: u64) -> Self {
        let (Self::Compile { offset, .. } | Self::Type { offset, .. }) = &mut self;
        *offset = offset.wrapping_add(distance);
        self
    }

    /// `None` for a compile unit.
    pub fn signature(self) -> Option<u64> {
        if let Self::Type { signature, .. } = self { Some(signature) } else { None }
    }
}

/// Entries may be in any order, but newer versions of GDB reject the index if one is empty or two overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C, packed)]
pub struct AddressEntry {
    pub start: u64,
    pub end: u64,
    pub unit: u32,
}

/// A slot of the hash table, with two offsets into the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Slot {
    pub text: u32,
    pub vector: u32,
}

impl Slot {
    pub const EMPTY: Self = Self { text: 0, vector: 0 };
    /// Stands where a name was deleted, if the search for another passes here: an empty name in no unit.
    pub const TOMBSTONE: Self = Self { text: 4, vector: 0 };
}

/// The pool starts with this many zeros, which [`Slot::TOMBSTONE`] points to.
pub const POOL_ZEROS: u32 = 8;

/// What stays the same in an index for as long as it is updated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// A power of two.
    pub slot_count: u32,
    /// Whether the main function has another name than `main`, as in Rust. Only version 9 can say so, in two
    /// words after the hash table. GDB 13 ignores that version, but with version 8 it would not find the function.
    pub names_main: bool,
}

impl Shape {
    pub fn table_size(self) -> u64 {
        u64::from(self.slot_count) * size_of::<Slot>() as u64
    }

    /// The pool's offset in the second part.
    pub fn pool_start(self) -> u64 {
        self.table_size() + if self.names_main { 8 } else { 0 }
    }

    pub fn max_names(self) -> u32 {
        self.slot_count / 4 * 3
    }

    /// The slots in the order in which a name with this hash is looked for.
    pub fn probes(self, hash: u32) -> impl Iterator<Item = u32> {
        let step = hash.wrapping_mul(17) | 1;
        (0..self.slot_count).map(move |count| hash.wrapping_add(step.wrapping_mul(count)) % self.slot_count)
    }

    /// The header and the list of units. The address entries follow directly.
    pub fn front(self, units: &[UnitEntry], address_count: usize) -> Vec<u8> {
        let mut lists = [Vec::new(), Vec::new()];
        for &unit in units {
            match unit {
                UnitEntry::Compile { offset, length } => lists[0].extend([offset, length]),
                UnitEntry::Type { offset, type_offset, signature } => {
                    lists[1].extend([offset, type_offset, signature])
                }
            }
        }
        let mut header: Vec<u32> = if self.names_main { vec![9, 28] } else { vec![8, 24] };
        let [compile_units, type_units] = lists.each_ref().map(|list| size_of_val(&list[..]));
        let sizes = [
            compile_units,
            type_units,
            address_count * size_of::<AddressEntry>(),
            self.table_size() as usize,
        ];
        for size in sizes.into_iter().chain(self.names_main.then_some(8)) {
            header.push(header[header.len() - 1].wrapping_add(size as u32));
        }
        let lists = lists.into_iter().flatten().flat_map(u64::to_le_bytes);
        header.into_iter().flat_map(u32::to_le_bytes).chain(lists).collect()
    }
}

/// Reads back the first part of an index that Relink wrote.
pub fn read_units(part: &[u8]) -> (Vec<UnitEntry>, &[AddressEntry]) {
    let [_, compile_units, type_units, addresses] = bytemuck::pod_read_unaligned::<[u32; 4]>(&part[..16]);
    let area = |start: u32, end: u32| &part[start as usize..end as usize];
    let compile_units = area(compile_units, type_units).chunks(16).map(bytemuck::pod_read_unaligned);
    let type_units = area(type_units, addresses).chunks(24).map(bytemuck::pod_read_unaligned);
    let compile_units = compile_units.map(|[offset, length]: [u64; 2]| UnitEntry::Compile { offset, length });
    let type_units = type_units.map(|[offset, type_offset, signature]: [u64; 3]| UnitEntry::Type {
        offset,
        type_offset,
        signature,
    });
    (compile_units.chain(type_units).collect(), bytemuck::cast_slice(&part[addresses as usize..]))
}

/// The second part of an index that Relink wrote.
#[derive(Clone, Copy)]
pub struct NameTable<'a> {
    pub slots: &'a [Slot],
    pub pool: &'a [u8],
}

impl<'a> NameTable<'a> {
    pub fn new(shape: Shape, part: &'a [u8]) -> Self {
        let slots = bytemuck::cast_slice(&part[..shape.table_size() as usize]);
        Self { slots, pool: &part[shape.pool_start() as usize..] }
    }

    pub fn text(self, slot: Slot) -> &'a [u8] {
        relink_elf::string_at(self.pool, slot.text)
    }

    /// The words of a name's vector, without their count.
    pub fn vector(self, slot: Slot) -> Vec<u32> {
        let (count, words) = self.pool[slot.vector as usize..].split_at(4);
        bytemuck::pod_collect_to_vec(&words[..4 * bytemuck::pod_read_unaligned::<u32>(count) as usize])
    }
}

/// The room that a vector of `length` units takes in the pool. With reserves it has up to a quarter more, so
/// that a name that many units share seldom moves when one more does.
pub fn vector_size(length: usize, has_reserves: bool) -> usize {
    let words = length + 1;
    4 * if has_reserves { words.next_multiple_of(1 << words.ilog2().saturating_sub(2)) } else { words }
}

/// The room that a text takes in the pool. With reserves it is whole words, so that a vector can take its place.
pub fn text_size(length: usize, has_reserves: bool) -> usize {
    (length + 1).next_multiple_of(if has_reserves { 4 } else { 1 })
}

/// Appends a vector, and zeros up to its [`vector_size`].
pub fn push_vector(words: &[u32], has_reserves: bool, bytes: &mut Vec<u8>) {
    let end = bytes.len() + vector_size(words.len(), has_reserves);
    bytes.extend((words.len() as u32).to_le_bytes());
    bytes.extend_from_slice(bytemuck::cast_slice(words));
    bytes.resize(end, 0);
}

/// Appends a text, and zeros up to its [`text_size`].
pub fn push_text(text: &[u8], has_reserves: bool, bytes: &mut Vec<u8>) {
    let end = bytes.len() + text_size(text.len(), has_reserves);
    bytes.extend_from_slice(text);
    bytes.resize(end, 0);
}

/// GDB's hash: `hash = hash * 67 + tolower(byte) - 113`. It is computed a block at a time with powers of 67,
/// so that the multiplications do not wait for each other.
pub fn hash(name: &[u8]) -> u32 {
    const BLOCK: usize = 16;
    const POWERS: [u32; BLOCK + 1] = {
        let mut powers = [1u32; BLOCK + 1];
        let mut index = BLOCK;
        while index > 0 {
            powers[index - 1] = powers[index].wrapping_mul(67);
            index -= 1;
        }
        powers
    };
    let term = |byte: &u8| u32::from(byte.to_ascii_lowercase()).wrapping_sub(113);
    let (blocks, rest) = name.as_chunks::<BLOCK>();
    let hash = blocks.iter().fold(0, |hash: u32, block| {
        let terms = block.iter().zip(&POWERS[1..]).map(|(byte, &power)| term(byte).wrapping_mul(power));
        hash.wrapping_mul(POWERS[0]).wrapping_add(terms.fold(0, u32::wrapping_add))
    });
    rest.iter().fold(hash, |hash, byte| hash.wrapping_mul(67).wrapping_add(term(byte)))
}
