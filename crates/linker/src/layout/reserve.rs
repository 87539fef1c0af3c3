//! The room that an output keeps for updates, and how each part's room may be used.

use super::Shape;
use super::parts::Description;
use super::tables::Table;
use crate::elf::{self, RELOCATION_SIZE, SYMBOL_SIZE};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// Pieces can be rewritten, but none can come, go or change size.
    #[default]
    Frozen,
    /// Pieces can be anywhere, with holes between them.
    Heap,
    /// Pieces keep link order and leave no gaps, so a change lays all of them out again.
    Packed,
    /// A table that the linker writes from its start.
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub policy: Policy,
    /// Offsets and sizes of pieces are multiples of this, so that holes join up.
    pub granule: u64,
    /// The least reserve. A large part gets an eighth of its size.
    least: u64,
    /// Whether the section's size includes the reserve.
    pub is_visible: bool,
}

/// The one loaded note that edits change: it says which link-time lists a module holds.
const LIST_NOTES: &[u8] = b".note.relink";

const K: u64 = 1 << 10;

impl Default for Room {
    fn default() -> Self {
        Self { policy: Policy::Frozen, granule: 1, least: 0, is_visible: false }
    }
}

/// Sections that any edit may need, which the first link makes even if it has nothing to put there.
pub const EXPECTED: &[(&str, u32, u32, u64)] = {
    const WRITE: u32 = elf::SHF_ALLOC | elf::SHF_WRITE;
    &[
        (".text", elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, 64),
        (".rodata", elf::SHT_PROGBITS, elf::SHF_ALLOC, 64),
        (".gcc_except_table", elf::SHT_PROGBITS, elf::SHF_ALLOC, 4),
        (".tdata", elf::SHT_PROGBITS, WRITE | elf::SHF_TLS, 64),
        (".tbss", elf::SHT_NOBITS, WRITE | elf::SHF_TLS, 64),
        (".init_array", elf::SHT_INIT_ARRAY, WRITE, 8),
        (".fini_array", elf::SHT_FINI_ARRAY, WRITE, 8),
        (".data.rel.ro", elf::SHT_PROGBITS, WRITE, 64),
        (".data", elf::SHT_PROGBITS, WRITE, 64),
        (".bss", elf::SHT_NOBITS, WRITE, 64),
    ]
};

/// The same for a static program: the probes that come with libstdc++'s exceptions.
pub const EXPECTED_STATIC: &[(&str, u32, u32, u64)] =
    &[(".note.stapsdt", elf::SHT_NOTE, 0, 4), (".stapsdt.base", elf::SHT_PROGBITS, elf::SHF_ALLOC, 1)];

/// The same, if the output has debug info.
pub const EXPECTED_DEBUG: &[&str] = &[
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_loc",
    ".debug_loclists",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

impl Room {
    const fn heap(granule: u64, least: u64, is_visible: bool) -> Self {
        Self { policy: Policy::Heap, granule, least, is_visible }
    }

    fn of(policy: Policy, least: u64) -> Self {
        Self { policy, least, ..Self::default() }
    }

    pub fn for_table(table: Table) -> Self {
        use Table::*;
        match table {
            Interpreter | Properties | BuildId | Package | VersionDefinitions | GotRelocations | Packed
            | Comment | SectionNames => Self::default(),
            Relative => Self::heap(RELOCATION_SIZE, 2 * K * RELOCATION_SIZE, true),
            Symbolic => Self::heap(RELOCATION_SIZE, 2 * K * RELOCATION_SIZE, false),
            Got => Self::heap(8, 2 * K * 8, true),
            Frames => Self::heap(4, 128 * K, false),
            Locals => Self::heap(SYMBOL_SIZE, 4 * K * SYMBOL_SIZE, true),
            SymbolNames => Self::heap(1, 512 * K, false),
            Globals => Self::of(Policy::Whole, 4 * K * SYMBOL_SIZE),
            DynamicStrings => Self::of(Policy::Whole, 64 * K),
            DynamicSymbols | PltRelocations | FrameIndex => Self::of(Policy::Whole, 24 * K),
            Plt | Hash | GnuHash => Self::of(Policy::Whole, 16 * K),
            PltSlots => Self::of(Policy::Whole, 8 * K),
            Versions | VersionNeeds | Dynamic => Self::of(Policy::Whole, 2 * K),
        }
    }

    /// `is_shared` outputs keep few spare thread-locals: `dlopen` may have to fit them in a fixed area.
    pub fn for_inputs(
        section: &[u8],
        shape: Shape,
        description: Option<&Description>,
        has_strings: bool,
        is_shared: bool,
    ) -> Self {
        if description.is_some_and(|description| description.is_from_script)
            || shape.kind == elf::SHT_NOTE && shape.has(elf::SHF_ALLOC) && section != LIST_NOTES
        {
            return Self::default();
        }
        match section {
            b".init" | b".fini" => Self::default(),
            b".text" => Self::heap(16, 512 * K, true),
            b".rodata" => Self::heap(8, 256 * K, true),
            b".data" | b".data.rel.ro" => Self::heap(8, 64 * K, true),
            b".gcc_except_table" => Self::heap(4, 32 * K, true),
            b".bss" => Self::heap(8, 4 * K * K, true),
            b".tdata" | b".tbss" => Self::heap(1, if is_shared { 256 } else { K }, true),
            b".debug_info" | b".debug_str" => Self::heap(1, K * K, false),
            b".debug_line" | b".debug_loc" | b".debug_loclists" | b".debug_ranges" => {
                Self::heap(1, 256 * K, false)
            }
            _ if section.starts_with(b".debug_") && !shape.has(elf::SHF_ALLOC) => {
                Self::heap(1, 128 * K, false)
            }
            _ if has_strings => Self::heap(1, 4 * K, false),
            _ if shape.has(elf::SHF_TLS) => Self::default(),
            // Any other section may be an array, found by its ends.
            _ => Self::of(Policy::Packed, 16 * K),
        }
    }

    /// The size of a part that has `size` bytes in use, with its reserve.
    pub fn capacity(&self, size: u64) -> u64 {
        if self.policy == Policy::Frozen { size } else { size + self.extent(self.least.max(size / 8)) }
    }

    /// The room that a piece takes.
    #[inline]
    pub fn extent(&self, size: u64) -> u64 {
        if self.granule == 1 { size } else { size.next_multiple_of(self.granule) }
    }
}
