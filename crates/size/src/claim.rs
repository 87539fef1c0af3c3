//! A run of bytes, and what kind of thing they are.

use crate::image::Section;
use object::elf;
use rayon::prelude::*;
use std::ops::Range;

/// What some bytes are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Function,
    Variable,
    UnnamedCode,
    UnnamedData,
    Strings,
    Padding,
    Reserved,
    Unwinding,
    Relocations,
    Symbols,
    DynamicLinking,
    DebugInfo,
    Notes,
    Headers,
}

impl Kind {
    /// What stands for the name of bytes that have none.
    pub fn label(self) -> &'static str {
        match self {
            Self::Function | Self::UnnamedCode => "[unnamed code]",
            Self::Variable | Self::UnnamedData => "[unnamed data]",
            Self::Strings => "[strings]",
            Self::Padding => "[padding]",
            Self::Reserved => "[reserved]",
            Self::Unwinding => "[unwind tables]",
            Self::Relocations => "[relocations]",
            Self::Symbols => "[symbol table]",
            Self::DynamicLinking => "[dynamic linking]",
            Self::DebugInfo => "[debug info]",
            Self::Notes => "[notes]",
            Self::Headers => "[ELF headers]",
        }
    }

    /// The kind of a section that holds neither the program's code nor its data.
    pub fn of_table(section: &Section) -> Option<Self> {
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| section.name.starts_with(prefix));
        let is_loaded = section.has(elf::SHF_ALLOC);
        Some(match section.kind {
            elf::SHT_REL | elf::SHT_RELA | elf::SHT_RELR => Self::Relocations,
            elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX => Self::Symbols,
            elf::SHT_STRTAB if section.name == ".shstrtab" => Self::Headers,
            _ if !is_loaded && is(&[".debug", ".zdebug", ".gdb_index", ".stab", ".gnu_debug"]) => {
                Self::DebugInfo
            }
            elf::SHT_STRTAB if !is_loaded => Self::Symbols,
            elf::SHT_DYNSYM | elf::SHT_STRTAB | elf::SHT_DYNAMIC | elf::SHT_HASH | elf::SHT_GNU_HASH => {
                Self::DynamicLinking
            }
            _ if is(&[".gnu.version", ".interp", ".plt", ".iplt", ".got", ".igot"]) => Self::DynamicLinking,
            _ if is(&[".eh_frame", ".gcc_except_table", ".ARM.exidx", ".ARM.extab", ".sframe"]) => {
                Self::Unwinding
            }
            _ if section.name == ".relro_padding" => Self::Padding,
            elf::SHT_NOTE => Self::Notes,
            _ if !is_loaded => Self::Notes,
            _ => return None,
        })
    }

    pub fn is_named(self) -> bool {
        matches!(self, Self::Function | Self::Variable)
    }

    /// Whether it is the program's own, and has no symbol.
    pub fn is_unnamed(self) -> bool {
        matches!(self, Self::UnnamedCode | Self::UnnamedData | Self::Strings)
    }
}

#[derive(Clone)]
pub struct Claim {
    pub positions: Range<u64>,
    pub kind: Kind,
    /// An index into the names that were found with it.
    pub name: Option<u32>,
    pub is_thumb: bool,
    /// For a record: the position of what it describes.
    pub serves: Option<u64>,
}

impl Claim {
    pub fn new(positions: Range<u64>, kind: Kind) -> Self {
        Self { positions, kind, name: None, is_thumb: false, serves: None }
    }

    pub fn record(positions: Range<u64>, kind: Kind, serves: Option<u64>) -> Self {
        Self { serves, ..Self::new(positions, kind) }
    }
}

/// Sorts claims, and cuts off what an earlier one has taken. Of those that start together, the first wins.
pub fn settle(claims: &mut Vec<Claim>) {
    claims.par_sort_by_key(|claim| claim.positions.start);
    let mut end = 0;
    claims.retain_mut(|claim| {
        claim.positions.start = claim.positions.start.max(end);
        end = end.max(claim.positions.end);
        !claim.positions.is_empty()
    });
}
