//! Decides how much room each part keeps for updates, and how updates may use it.
//!
//! A reserve lies outside its section: the section header, the dynamic tags and scripts see only what is in
//! use, and a section with nothing in use has no header. [`Exposure`] has the two exceptions.

use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use relink_elf as elf;
use relink_elf::encoding::Encoding;
use serde::{Deserialize, Serialize};

/// How an update may place chunks in a part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// Chunks can be rewritten, but none can come, go, change size or change places.
    #[default]
    Frozen,
    /// Chunks can be anywhere, with holes between them.
    Heap,
    /// One of [`UNIT_SECTIONS`]. A file's chunks in all of those move together, so that they stay in the same
    /// order in each.
    Units,
    /// Chunks keep their order and leave no gaps, so a change lays all of them out again.
    Array,
    /// A synthetic section that has no chunks: the linker writes it as a whole.
    Whole,
}

/// Whether a part's reserve counts in its section's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exposure {
    #[default]
    Hidden,
    /// The reserve is inside the section, so that the section ends where the next begins. A script that reads
    /// `.` between the two may rely on that. Also see [`crate::config::default_layout::leads_with_dynstr`].
    Shown,
    /// Offsets from the thread pointer depend on the size of the whole TLS block, which therefore must not
    /// change. As soon as any of the block is used, its sections include their reserves.
    ThreadLocal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reserve {
    pub policy: Policy,
    /// Offsets and sizes of chunks are multiples of this, so that no sliver is left between adjacent holes.
    pub granule: u64,
    /// The reserve is an eighth of the part's size, within these bounds.
    pub(super) min: u64,
    pub(super) max: u64,
    pub exposure: Exposure,
    /// The reserve comes first, and the part grows towards lower addresses. Where a section has two parts,
    /// the first can thus grow with no gap between them: relative relocations in `.rela.dyn`, and local
    /// symbols in `.symtab`.
    pub grows_down: bool,
}

/// The debug sections that tools expect to be covered, without gaps, by the units of `.debug_info`, in the
/// same order as those.
pub const UNIT_SECTIONS: [&[u8]; 8] = [
    b".debug_info",
    b".debug_aranges",
    b".debug_line",
    b".debug_str_offsets",
    b".debug_addr",
    b".debug_loc",
    b".debug_loclists",
    b".debug_names",
];

/// The one loaded note that edits change: it says which link-time lists a module holds.
const LIST_NOTES: &[u8] = b".note.relink";

const K: u64 = 1 << 10;

impl Default for Reserve {
    fn default() -> Self {
        Self {
            policy: Policy::Frozen,
            granule: 1,
            min: 0,
            max: 0,
            exposure: Exposure::Hidden,
            grows_down: false,
        }
    }
}

/// The sizes by which a part's minimum reserve is scaled.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Scale {
    /// The size of all chunks of the output.
    pub output: u64,
    /// The most that one file has in the part.
    pub largest_file: u64,
}

/// Sections that any edit may need, so the first link reserves room for them even if they are empty. Each has
/// its name, type, flags and alignment.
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

/// The same for a static program: the SystemTap probes that libstdc++'s exception code brings in.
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

impl Reserve {
    /// `min` is for a large output.
    fn new(policy: Policy, min: u64) -> Self {
        Self { policy, min, max: u64::MAX, ..Self::default() }
    }

    fn heap(granule: u64, min: u64) -> Self {
        Self { granule, ..Self::new(Policy::Heap, min) }
    }

    pub fn for_table(table: SyntheticSection, encoding: Encoding) -> Self {
        let (word, symbol, relocation) =
            (encoding.address_size(), encoding.symbol_size(), encoding.relocation_size());
        use SyntheticSection::*;
        let downward = |reserve| Self { grows_down: true, ..reserve };
        match table {
            Interp | Properties | BuildId | Package | Verdef | Relr | Comment | Shstrtab => Self::default(),
            RelaDynRelative => downward(Self::heap(relocation, 2 * K * relocation)),
            RelaDynSymbol => Self::heap(relocation, 4 * K * relocation),
            Got => Self::heap(word, 2 * K * word),
            EhFrame => Self::heap(4, 128 * K),
            LocalSymbols => downward(Self::heap(symbol, 4 * K * symbol)),
            Strtab => Self::heap(1, 512 * K),
            GlobalSymbols => Self::new(Policy::Whole, 4 * K * symbol),
            Dynstr => Self::new(Policy::Whole, 64 * K),
            Dynsym | RelaPlt | EhFrameHdr => Self::new(Policy::Whole, 24 * K),
            SFrame => Self::new(Policy::Whole, 128 * K),
            Plt | PltSec | Hash | GnuHash => Self::new(Policy::Whole, 16 * K),
            GdbUnits => downward(Self { granule: 4, ..Self::new(Policy::Whole, 256 * K) }),
            GdbNames => Self::heap(4, 2 * K * K),
            GotPlt => Self::new(Policy::Whole, 8 * K),
            Versym | Verneed | Dynamic => Self::new(Policy::Whole, 2 * K),
        }
    }

    /// For input sections that the default layout places. `is_plain` says that they are all that the part holds:
    /// no merged strings, and no common symbols.
    pub fn for_inputs(
        section: &[u8],
        attributes: SectionAttributes,
        is_plain: bool,
        is_shared: bool,
    ) -> Self {
        let is_loaded = attributes.has(elf::SHF_ALLOC);
        match section {
            b".init" | b".fini" => Self::default(),
            b".text" | b".ltext" => Self::heap(16, 512 * K),
            b".rodata" | b".lrodata" => Self::heap(8, 256 * K),
            b".data" | b".data.rel.ro" | b".ldata" => Self::heap(8, 64 * K),
            b".gcc_except_table" => Self::heap(4, 32 * K),
            b".bss" | b".lbss" => Self::heap(8, 4 * K * K),
            // Every thread pays for this reserve. A shared library gets none: glibc takes a library's TLS
            // block out of every thread's stack, or for `dlopen` possibly out of a small fixed area.
            b".tdata" | b".tbss" => {
                let reserve = Self { max: K, exposure: Exposure::ThreadLocal, ..Self::heap(1, 256) };
                if is_shared { reserve.without_reserve() } else { reserve }
            }
            b".comment" | b".GCC.command.line" => Self::heap(1, 4 * K),
            _ if section.starts_with(b".debug_") && !is_loaded && section != b".debug_gdb_scripts" => {
                let min = match section {
                    b".debug_info" | b".debug_str" => K * K,
                    b".debug_line" | b".debug_loc" | b".debug_loclists" | b".debug_ranges" => 256 * K,
                    _ => 128 * K,
                };
                Self::new(if UNIT_SECTIONS.contains(&section) { Policy::Units } else { Policy::Heap }, min)
            }
            _ if attributes.kind == elf::SHT_NOTE && is_loaded && section != LIST_NOTES => Self::default(),
            // Any other section may be an array that the program walks from end to end, where a hole would be
            // read as an entry.
            _ if is_plain && !attributes.has(elf::SHF_TLS) => Self::new(Policy::Array, 16 * K),
            _ => Self::default(),
        }
    }

    /// For a part of a section that a user's script lays out. The script may rely on what is adjacent to the
    /// part, so it gets no reserve.
    pub fn for_scripted_part(is_plain: bool) -> Self {
        Self { policy: if is_plain { Policy::Array } else { Policy::Frozen }, ..Self::default() }
    }

    /// For such a section as a whole, after the last of its statements.
    pub fn for_scripted_section(attributes: SectionAttributes) -> Self {
        let is_fixed = attributes.has(elf::SHF_TLS) || attributes.kind == elf::SHT_NOTE;
        if is_fixed { Self::default() } else { Self::new(Policy::Array, 16 * K) }
    }

    /// A small output gets small reserves, but always enough for any one file's chunks to grow and move.
    pub fn scaled(self, scale: Scale) -> Self {
        const LARGE_OUTPUT: u64 = 16 * K * K;
        let in_proportion = self.min * scale.output.clamp(LARGE_OUTPUT / 32, LARGE_OUTPUT) / LARGE_OUTPUT;
        let one_file = scale.largest_file.saturating_add(scale.largest_file / 4);
        Self { min: self.min.min(in_proportion.max(one_file).max(8 * K)), ..self }
    }

    pub fn without_reserve(self) -> Self {
        Self { min: 0, max: 0, ..self }
    }

    /// Whether the part takes the same room in its section however much of it is used.
    pub fn is_padded(&self) -> bool {
        self.max > 0 || self.exposure != Exposure::Hidden
    }

    /// The size of a part that has `size` bytes in use, with its reserve.
    pub fn capacity(&self, size: u64) -> u64 {
        size.wrapping_add(self.extent((size / 8).clamp(self.min, self.max)))
    }

    /// The room that a chunk takes.
    #[inline]
    pub fn extent(&self, size: u64) -> u64 {
        if self.granule == 1 { size } else { size.next_multiple_of(self.granule) }
    }
}
