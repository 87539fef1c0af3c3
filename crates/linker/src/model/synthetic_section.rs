//! The parts of the output that the linker makes itself.

use super::attributes::Shape;
use crate::base::id::PartId;
use relink_elf::*;

macro_rules! tables {
    ($($(#[$meta:meta])* $table:ident $name:literal, $kind:expr, $flags:expr, $alignment:expr, $entry_size:expr;)*) => {
        /// Tables that share a section name follow each other in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Table { $($(#[$meta])* $table,)* }

        impl Table {
            pub const ALL: &[Self] = &[$(Self::$table,)*];

            /// The input section that it passes for in a script.
            pub fn section_name(self) -> &'static str {
                match self { $(Self::$table => $name,)* }
            }

            pub fn shape(self) -> Shape {
                match self {
                    $(Self::$table => Shape { kind: $kind, flags: u64::from($flags), alignment: $alignment, entry_size: $entry_size },)*
                }
            }
        }
    };
}

const READ: u32 = SHF_ALLOC;
const WRITE: u32 = SHF_ALLOC | SHF_WRITE;

tables! {
    Interpreter ".interp", SHT_PROGBITS, READ, 1, 0;
    Properties ".note.gnu.property", SHT_NOTE, READ, 8, 0;
    BuildId ".note.gnu.build-id", SHT_NOTE, READ, 4, 0;
    Package ".note.package", SHT_NOTE, READ, 4, 0;
    Hash ".hash", SHT_HASH, READ, 8, 4;
    GnuHash ".gnu.hash", SHT_GNU_HASH, READ, 8, 0;
    DynamicSymbols ".dynsym", SHT_DYNSYM, READ, 8, SYMBOL_SIZE;
    DynamicStrings ".dynstr", SHT_STRTAB, READ, 1, 0;
    Versions ".gnu.version", SHT_GNU_VERSYM, READ, 2, 2;
    VersionDefinitions ".gnu.version_d", SHT_GNU_VERDEF, READ, 8, 0;
    VersionNeeds ".gnu.version_r", SHT_GNU_VERNEED, READ, 8, 0;
    /// Relative relocations come first, where the dynamic linker has a fast loop for them.
    Relative ".rela.dyn", SHT_RELA, READ, 8, RELOCATION_SIZE;
    Symbolic ".rela.dyn", SHT_RELA, READ, 8, RELOCATION_SIZE;
    PltRelocations ".rela.plt", SHT_RELA, READ, 8, RELOCATION_SIZE;
    Packed ".relr.dyn", SHT_RELR, READ, 8, 8;
    Plt ".plt", SHT_PROGBITS, READ | SHF_EXECINSTR, 16, 0;
    FrameIndex ".eh_frame_hdr", SHT_PROGBITS, READ, 4, 0;
    Frames ".eh_frame", SHT_PROGBITS, READ, 8, 0;
    Dynamic ".dynamic", SHT_DYNAMIC, WRITE, 8, 16;
    Got ".got", SHT_PROGBITS, WRITE, 8, 8;
    PltSlots ".got.plt", SHT_PROGBITS, WRITE, 8, 8;
    Comment ".comment", SHT_PROGBITS, SHF_MERGE | SHF_STRINGS, 1, 1;
    Locals ".symtab", SHT_SYMTAB, 0u32, 8, SYMBOL_SIZE;
    Globals ".symtab", SHT_SYMTAB, 0u32, 8, SYMBOL_SIZE;
    SymbolNames ".strtab", SHT_STRTAB, 0u32, 1, 0;
    SectionNames ".shstrtab", SHT_STRTAB, 0u32, 1, 0;
}

impl Table {
    #[inline]
    pub const fn part(self) -> PartId {
        PartId(self as u32)
    }

    #[inline]
    pub fn of(part: PartId) -> Option<Self> {
        Self::ALL.get(part.index()).copied()
    }

    /// Whether it is about the file rather than the program, and so beyond a script's reach.
    pub fn is_file_table(self) -> bool {
        self as u16 >= Self::Locals as u16
    }

    /// Whether a script may discard it although it has contents. A kernel that relocates itself is linked
    /// as a shared library, but has no use for what a dynamic linker reads.
    pub fn is_optional(self, keeps_dynamic: bool) -> bool {
        use Table::*;
        match self {
            Interpreter | Properties | BuildId | Package | Hash | GnuHash | FrameIndex | Frames | Comment => {
                true
            }
            Dynamic | DynamicSymbols | DynamicStrings | Versions | VersionDefinitions | VersionNeeds => {
                !keeps_dynamic
            }
            _ => false,
        }
    }

    /// Zeros that follow its contents: `.eh_frame` ends with an empty record.
    pub fn trailer(self) -> u64 {
        if self == Self::Frames { 4 } else { 0 }
    }
}
