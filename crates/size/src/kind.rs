//! What kind of thing some bytes are.

use object::elf;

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
    pub fn of_table(name: &str, kind: u32, flags: u64) -> Option<Self> {
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_loaded = flags & u64::from(elf::SHF_ALLOC) != 0;
        Some(match kind {
            elf::SHT_REL | elf::SHT_RELA | elf::SHT_RELR => Self::Relocations,
            elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX => Self::Symbols,
            elf::SHT_STRTAB if name == ".shstrtab" => Self::Headers,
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
            _ if name == ".relro_padding" => Self::Padding,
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
