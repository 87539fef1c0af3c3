//! The list of synthetic sections, which the linker makes itself, with their names and attributes.

use super::attributes::SectionAttributes;
use crate::base::id::{Id, PartId};
use relink_elf::encoding::Encoding;
use relink_elf::*;

macro_rules! tables {
    ($encoding:ident, $word:ident; $($(#[$meta:meta])* $table:ident $name:literal, $kind:expr, $flags:expr, $alignment:expr, $entry_size:expr;)*) => {
        /// Those that share a name are parts of one output section, in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum SyntheticSection { $($(#[$meta])* $table,)* }

        impl SyntheticSection {
            pub const ALL: &[Self] = &[$(Self::$table,)*];

            /// The name under which a script's input descriptions match it.
            pub fn section_name(self) -> &'static str {
                match self { $(Self::$table => $name,)* }
            }

            pub fn attributes(self, $encoding: Encoding) -> SectionAttributes {
                let $word = $encoding.address_size();
                match self {
                    $(Self::$table => SectionAttributes { kind: $kind, flags: u64::from($flags), alignment: $alignment, entry_size: $entry_size },)*
                }
            }
        }
    };
}

const READ: u32 = SHF_ALLOC;
const WRITE: u32 = SHF_ALLOC | SHF_WRITE;

tables! {
    encoding, word;
    Interp ".interp", SHT_PROGBITS, READ, 1, 0;
    Properties ".note.gnu.property", SHT_NOTE, READ, word, 0;
    BuildId ".note.gnu.build-id", SHT_NOTE, READ, 4, 0;
    Package ".note.package", SHT_NOTE, READ, 4, 0;
    Hash ".hash", SHT_HASH, READ, word, 4;
    GnuHash ".gnu.hash", SHT_GNU_HASH, READ, word, 0;
    Dynsym ".dynsym", SHT_DYNSYM, READ, word, encoding.symbol_size();
    Dynstr ".dynstr", SHT_STRTAB, READ, 1, 0;
    Versym ".gnu.version", SHT_GNU_VERSYM, READ, 2, 2;
    Verdef ".gnu.version_d", SHT_GNU_VERDEF, READ, word, 0;
    Verneed ".gnu.version_r", SHT_GNU_VERNEED, READ, word, 0;
    /// Relative relocations come first, where the dynamic linker has a fast loop for them.
    RelaDynRelative ".rela.dyn", encoding.relocation_section().0, READ, word, encoding.relocation_size();
    RelaDynSymbol ".rela.dyn", encoding.relocation_section().0, READ, word, encoding.relocation_size();
    RelaPlt ".rela.plt", encoding.relocation_section().0, READ, word, encoding.relocation_size();
    Relr ".relr.dyn", SHT_RELR, READ, word, word;
    Plt ".plt", SHT_PROGBITS, READ | SHF_EXECINSTR, 16, 0;
    PltSec ".plt.sec", SHT_PROGBITS, READ | SHF_EXECINSTR, 16, 0;
    EhFrameHdr ".eh_frame_hdr", SHT_PROGBITS, READ, 4, 0;
    EhFrame ".eh_frame", SHT_PROGBITS, READ, word, 0;
    SFrame ".sframe", SHT_GNU_SFRAME, READ, word, 0;
    Dynamic ".dynamic", SHT_DYNAMIC, WRITE, word, encoding.size_of::<DynamicEntry>();
    Got ".got", SHT_PROGBITS, WRITE, word, word;
    GotPlt ".got.plt", SHT_PROGBITS, WRITE, word, word;
    Comment ".comment", SHT_PROGBITS, SHF_MERGE | SHF_STRINGS, 1, 1;
    /// See `stages/gdb_index/format.rs` for the two parts.
    GdbUnits ".gdb_index", SHT_PROGBITS, 0u32, 4, 0;
    GdbNames ".gdb_index", SHT_PROGBITS, 0u32, 4, 0;
    LocalSymbols ".symtab", SHT_SYMTAB, 0u32, word, encoding.symbol_size();
    GlobalSymbols ".symtab", SHT_SYMTAB, 0u32, word, encoding.symbol_size();
    Strtab ".strtab", SHT_STRTAB, 0u32, 1, 0;
    Shstrtab ".shstrtab", SHT_STRTAB, 0u32, 1, 0;
}

impl SyntheticSection {
    #[inline]
    pub const fn part(self) -> PartId {
        PartId(self as u32)
    }

    #[inline]
    pub fn of(part: PartId) -> Option<Self> {
        Self::ALL.get(part.index()).copied()
    }

    /// Whether it is `.symtab`, `.strtab` or `.shstrtab`, which scripts can neither place nor discard.
    pub fn is_file_table(self) -> bool {
        self as u16 >= Self::LocalSymbols as u16
    }

    /// Whether a script may discard it although it has contents. A kernel that relocates itself is linked
    /// as a shared library, but has no use for what a dynamic linker reads.
    pub fn is_optional(self, keeps_dynamic: bool) -> bool {
        use SyntheticSection::*;
        match self {
            Interp | Properties | BuildId | Package | Hash | GnuHash | EhFrameHdr | EhFrame | Comment => true,
            SFrame => true,
            GdbUnits | GdbNames => true,
            Dynamic | Dynsym | Dynstr | Versym | Verdef | Verneed => !keeps_dynamic,
            _ => false,
        }
    }

    /// Zeros that follow its contents: `.eh_frame` ends with an empty record.
    pub fn trailer(self) -> u64 {
        if self == Self::EhFrame { 4 } else { 0 }
    }
}
