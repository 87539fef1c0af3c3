//! Decides which definition wins a symbol, and which file's copy of a COMDAT group is kept.
//!
//! A compiler emits an inline function or a template instance in every object that uses it, as a COMDAT
//! group: a set of sections that a signature symbol identifies. The link keeps one group for each signature,
//! and discards all sections of the others.
//!
//! Each choice is the least of a set of claims, so the order in which files are visited does not matter. It
//! depends only on the loaded files' `SymbolRef`s for that one symbol, and on those files' ranks. The
//! exceptions are [`library_beats_common`], [`order_decides`] and those in [`super::second_names`].

use crate::base::id::{Rank, SectionIndex, SymbolRefIndex};
use crate::model::list_markers;
use crate::model::object::Object;
use crate::model::symbol_ref::{MAX_FILES, RefInfo, ReferenceFlags, SymbolKind};
use crate::options::Settings;
use relink_elf::{self as elf, LE};

/// One `SymbolRef`'s bid for its symbol, ordered by kind, then by its file's rank, then by its index in the
/// file. It is one word, so that threads can take the least with an atomic operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim(pub u64);

impl Claim {
    /// `None` for a reference that cannot win.
    #[inline]
    pub fn new(ref_info: RefInfo, rank: Rank, symbol_ref: SymbolRefIndex) -> Option<Self> {
        let symbol_kind = ref_info.final_kind();
        (symbol_kind < SymbolKind::Lazy)
            .then_some(Self((symbol_kind as u64) << 60 | u64::from(rank.0) << 32 | u64::from(symbol_ref.0)))
    }

    pub fn kind(self) -> SymbolKind {
        SymbolKind::from_bits((self.0 >> 60) as u8)
    }

    #[inline]
    pub fn rank(self) -> Rank {
        Rank((self.0 >> 32) as u32 & (MAX_FILES as u32 - 1))
    }

    #[inline]
    pub fn symbol_ref(self) -> SymbolRefIndex {
        SymbolRefIndex(self.0 as u32)
    }
}

/// Whether several files may have definitions of this kind, and the program can tell which it gets.
#[inline]
pub fn can_tie(settings: &Settings, symbol_kind: SymbolKind) -> bool {
    symbol_kind == SymbolKind::Weak || symbol_kind == SymbolKind::Strong && settings.allow_multiple_definition
}

/// Whether the least of several claims that [`can_tie`] has to yield to a file that is loaded before its own, as
/// in other linkers. Only a member can be loaded after a later file, and all markers of a list are alike.
pub fn order_decides(object: &Object, symbol_ref: SymbolRefIndex) -> bool {
    let name = object.symbol_ref_name(symbol_ref);
    object.source.is_lazy() && list_markers::held_list(name).or(list_markers::walked_list(name)).is_none()
}

/// What common symbols add to their symbol's flags when they lose to a library, and so only refer to it.
pub const BEATEN_COMMON: ReferenceFlags =
    ReferenceFlags::REFERENCED.union(ReferenceFlags::STRONGLY_REFERENCED);

/// Whether the first shared library that defines a symbol takes it from the common symbols that would win it.
/// It does if its variable has an initial value. It is not asked if an object has a weak definition too.
pub fn library_beats_common(
    library: &Object,
    symbol_ref: SymbolRefIndex,
    reference_flags: ReferenceFlags,
) -> bool {
    let symbol = library.elf_symbol(symbol_ref);
    let section = library.headers.get(SectionIndex(symbol.st_shndx.get(LE).into()));
    section.is_some_and(|section| section.sh_type.get(LE) != elf::SHT_NOBITS)
        && symbol.st_bind() == elf::STB_GLOBAL
        && !library.is_function(symbol_ref)
        && reference_flags.visibility() == elf::STV_DEFAULT
}

/// A file's bid for the COMDAT group whose signature is this symbol, if it has such a group. The first file
/// in link order wins.
#[inline]
pub fn group_claim(ref_info: RefInfo, rank: Rank) -> Option<Rank> {
    ref_info.signs_group().then_some(rank)
}
