//! Typed indexes. They mean the same in memory and in kept state, and survive updates.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$meta:meta])* $symbol_id:ident($integer:ty);)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Pod, Zeroable, Serialize, Deserialize)]
        #[repr(transparent)]
        pub struct $symbol_id(pub $integer);

        impl $symbol_id {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An object, an archive member or a shared library.
    FileId(u32);
    /// A global symbol's name. The numbering depends on thread timing, so no output may follow it.
    SymbolId(u32);
    /// A stretch of an output section: one input description of the layout, or one table.
    PartId(u32);
}

impl FileId {
    /// The file that stands for the command line and the scripts.
    pub const INTERNAL: Self = Self(0);
    pub const NONE: Self = Self(u32::MAX);
}

impl SymbolId {
    pub const NONE: Self = Self(0);
    /// As the reason that something is live: it needs none.
    pub const ROOT: Self = Self(1);
}

/// An object's position, and one of its sections.
pub type SectionId = (u32, u32);
