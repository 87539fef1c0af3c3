//! Typed indexes, so that one kind cannot be taken for another. [`super::id_vec`] has what they index.

use bytemuck::{Pod, Zeroable};
use relink_elf::{LE, Relocation};
use serde::{Deserialize, Serialize};

pub trait Id: Copy + Send + Sync + 'static {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident;)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Pod, Zeroable, Serialize, Deserialize)]
        #[repr(transparent)]
        pub struct $name(pub u32);

        impl Id for $name {
            #[inline(always)]
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline(always)]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::ops::Add<usize> for $name {
            type Output = Self;

            #[inline(always)]
            fn add(self, distance: usize) -> Self {
                Self::new(self.index() + distance)
            }
        }
    )*};
}

// These are stored in the state, and keep their values across updates.
ids! {
    /// An object, an archive member or a shared library.
    FileId;
    /// A global symbol. The numbering depends on thread timing, so no output may follow it.
    SymbolId;
    /// A stretch of an output section: one input description of the layout, or one synthetic section.
    PartId;
    /// An output section, in layout order. It is not the index of its header: an empty section has none.
    OutputSectionIndex;
}

// These hold for one run.
ids! {
    /// A file's place in link order, loaded or not.
    Rank;
    /// An object's place among the loaded ones, in link order. An update counts only those that it works on.
    ObjectIndex;
}

// These count within one object.
ids! {
    /// An input section: the index of its header.
    SectionIndex;
    /// An entry of the object's ELF symbol table, local or global.
    SymbolIndex;
    /// One of the object's `SymbolRef`s.
    SymbolRefIndex;
}

impl FileId {
    /// The file that stands for the command line and the scripts.
    pub const INTERNAL: Self = Self(0);
    pub const NONE: Self = Self(u32::MAX);
}

impl SymbolId {
    pub const NONE: Self = Self(0);
    /// The GC parent of a symbol that a root refers to directly, or that is a root itself.
    pub const ROOT: Self = Self(1);
}

impl ObjectIndex {
    /// That of [`FileId::INTERNAL`], which is always loaded.
    pub const INTERNAL: Self = Self(0);
}

impl SectionIndex {
    /// ELF's null section.
    pub const NONE: Self = Self(0);
}

impl SymbolIndex {
    /// ELF's null symbol.
    pub const NONE: Self = Self(0);

    /// The symbol that a relocation refers to. In a damaged object, it may be past the end of the table.
    #[inline(always)]
    pub fn of(relocation: &Relocation) -> Self {
        Self(relocation.r_sym(LE, false))
    }
}

/// An input section, among those of all objects. These sort in link order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionId {
    pub object: ObjectIndex,
    pub section: SectionIndex,
}

/// A `SymbolRef`, among those of all objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SymbolRefId {
    pub object: ObjectIndex,
    pub symbol_ref: SymbolRefIndex,
}

impl SymbolRefId {
    /// As one word, which sorts in link order with one comparison.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.object.0) << 32 | u64::from(self.symbol_ref.0)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self { object: ObjectIndex((bits >> 32) as u32), symbol_ref: SymbolRefIndex(bits as u32) }
    }
}
