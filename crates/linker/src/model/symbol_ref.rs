//! The ways in which a file can define or refer to a global symbol, and their precedence.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use relink_elf as elf;

/// In order of precedence: among the loaded files' `SymbolRef`s, the earliest kind wins, and then the lowest
/// rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    /// Assigned by a script or `--defsym`.
    Assigned,
    /// A strong definition in a file under `--override`.
    Override,
    Strong,
    /// A definition's second name, `NAME@VERSION`. Also a local symbol that needs a GOT or PLT entry.
    Alias,
    Common,
    Weak,
    /// Defined by a shared library.
    Shared,
    /// A strong reference. If this or a later kind wins, the symbol is undefined, and the winner only
    /// supplies its name.
    Undefined,
    /// A weak reference.
    WeakUndefined,
    UndefinedInLibrary,
    WeakUndefinedInLibrary,
    /// Defined by an archive member that is not loaded.
    Lazy,
    /// Neither a definition nor a reference: a COMDAT group's local signature, or a library's local symbol.
    Signature,
    /// The file walks the link-time list of which this symbol is the marker.
    ListWalk,
    /// Defined by a library that is only another's dependency. It satisfies other libraries' references, but
    /// no object's.
    InDependency,
}

impl SymbolKind {
    const ALL: [Self; 16] = {
        use SymbolKind::*;
        [
            Assigned,
            Override,
            Strong,
            Alias,
            Common,
            Weak,
            Shared,
            Undefined,
            WeakUndefined,
            UndefinedInLibrary,
            WeakUndefinedInLibrary,
            Lazy,
            Signature,
            ListWalk,
            InDependency,
            InDependency,
        ]
    };

    #[inline]
    pub fn from_bits(bits: u8) -> Self {
        Self::ALL[usize::from(bits & 15)]
    }

    /// Whether the file defines the symbol, loaded or not.
    #[inline]
    pub fn defines(self) -> bool {
        self <= Self::Shared || self == Self::Lazy
    }

    /// Whether the output itself would hold the definition.
    #[inline]
    pub fn is_own_definition(self) -> bool {
        self < Self::Shared
    }

    #[inline]
    pub fn beats_common(self) -> bool {
        self < Self::Common
    }

    /// Whether such a winner has to be as large as the common symbols of its name. For a library's variable,
    /// that is the size of the program's copy.
    pub fn absorbs_commons(self) -> bool {
        matches!(self, Self::Common | Self::Shared)
    }

    /// Whether the file is an object, whose relocations may name the symbol.
    #[inline]
    pub fn is_in_object(self) -> bool {
        self <= Self::WeakUndefined && self != Self::Shared
    }

    #[inline]
    pub fn loads_members(self) -> bool {
        matches!(self, Self::Undefined | Self::UndefinedInLibrary | Self::ListWalk)
    }
}

/// A [`SymbolKind`] (bits 0 to 3), a visibility (bits 4 and 5), and two flags for COMDAT groups. A shared
/// library's symbol has no visibility, and uses those bits for [`RefInfo::versioned`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct RefInfo(pub u8);

impl RefInfo {
    const ONLY_FUNCTION: u8 = 0x10;
    const ONLY_VARIABLE: u8 = 0x20;
    const SIGNS: u8 = 0x40;
    const DISCARDED: u8 = 0x80;

    #[inline]
    pub fn new(symbol_kind: SymbolKind, visibility: u8) -> Self {
        Self(symbol_kind as u8 | (visibility & 3) << 4)
    }

    #[inline]
    pub fn of(symbol_kind: SymbolKind) -> Self {
        Self(symbol_kind as u8)
    }

    /// For a shared library's symbol that has a version. As in GNU ld, a program's variable does not interpose
    /// such a function, nor a function such a variable: they only happen to share a name.
    #[inline]
    pub fn versioned(symbol_kind: SymbolKind, symbol_type: u8) -> Self {
        let only = match symbol_type {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => Self::ONLY_FUNCTION,
            elf::STT_OBJECT | elf::STT_TLS => Self::ONLY_VARIABLE,
            _ => 0,
        };
        Self(symbol_kind as u8 | only)
    }

    /// The kind as the file states it, even if its section was discarded.
    #[inline]
    pub fn kind(self) -> SymbolKind {
        SymbolKind::from_bits(self.0)
    }

    /// A definition in a discarded group is left as a reference to the copy that was kept.
    #[inline]
    pub fn final_kind(self) -> SymbolKind {
        if self.is_discarded() { SymbolKind::Undefined } else { self.kind() }
    }

    /// Whether the symbol is the signature of one of the file's COMDAT groups.
    #[inline]
    pub fn signs_group(self) -> bool {
        self.0 & Self::SIGNS != 0
    }

    pub fn signing(self) -> Self {
        Self(self.0 | Self::SIGNS)
    }

    #[inline]
    pub fn is_discarded(self) -> bool {
        self.0 & Self::DISCARDED != 0
    }

    pub fn with_discarded(self, is_discarded: bool) -> Self {
        Self(self.0 & !Self::DISCARDED | if is_discarded { Self::DISCARDED } else { 0 })
    }

    /// What this `SymbolRef` adds to its symbol's flags.
    #[inline]
    pub fn reference_flags(self) -> ReferenceFlags {
        let visibility = match self.0 >> 4 & 3 {
            elf::STV_DEFAULT => ReferenceFlags::empty(),
            elf::STV_PROTECTED => ReferenceFlags::PROTECTED,
            _ => ReferenceFlags::HIDDEN,
        };
        let known = || match self.0 & (Self::ONLY_FUNCTION | Self::ONLY_VARIABLE) {
            Self::ONLY_FUNCTION => ReferenceFlags::KNOWN_AS_FUNCTION,
            Self::ONLY_VARIABLE => ReferenceFlags::KNOWN_AS_VARIABLE,
            _ => ReferenceFlags::KNOWN_TO_LIBRARY,
        };
        match self.kind() {
            SymbolKind::Undefined => {
                ReferenceFlags::STRONGLY_REFERENCED | ReferenceFlags::REFERENCED | visibility
            }
            SymbolKind::WeakUndefined => ReferenceFlags::REFERENCED | visibility,
            SymbolKind::UndefinedInLibrary | SymbolKind::WeakUndefinedInLibrary => {
                known() | ReferenceFlags::REFERENCED_BY_LIBRARY
            }
            SymbolKind::ListWalk => ReferenceFlags::WALKED,
            SymbolKind::Shared | SymbolKind::InDependency => known() | ReferenceFlags::DEFINED_BY_LIBRARY,
            SymbolKind::Lazy | SymbolKind::Signature => ReferenceFlags::empty(),
            _ => visibility,
        }
    }
}

/// How the loaded files refer to a global symbol: the union over all its `SymbolRef`s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct ReferenceFlags(pub u8);

bitflags! {
    impl ReferenceFlags: u8 {
        /// An object refers to it.
        const REFERENCED = 1;
        /// An object refers to it strongly.
        const STRONGLY_REFERENCED = 2;
        const HIDDEN = 4;
        const PROTECTED = 8;
        /// A shared library defines it or refers to it, so a function of that name in the output must be exported.
        const KNOWN_AS_FUNCTION = 16;
        /// The same for a variable.
        const KNOWN_AS_VARIABLE = 128;
        const KNOWN_TO_LIBRARY = Self::KNOWN_AS_FUNCTION.bits() | Self::KNOWN_AS_VARIABLE.bits();
        /// It is the marker of a link-time list that some file walks.
        const WALKED = 32;
        /// A shared library refers to it. None refers to a marker, so the two can share a bit.
        const REFERENCED_BY_LIBRARY = Self::WALKED.bits();
        /// A shared library defines it, if only one that is another's dependency.
        const DEFINED_BY_LIBRARY = 64;
    }
}

impl ReferenceFlags {
    /// The strictest visibility that any object gives the symbol, which ELF makes the symbol's own.
    #[inline]
    pub fn visibility(self) -> u8 {
        match self {
            _ if self.contains(Self::HIDDEN) => elf::STV_HIDDEN,
            _ if self.contains(Self::PROTECTED) => elf::STV_PROTECTED,
            _ => elf::STV_DEFAULT,
        }
    }
}

/// The most files in one link: the state packs a file's id and a [`RefInfo`] into 32 bits.
pub const MAX_FILES: usize = 1 << 24;
