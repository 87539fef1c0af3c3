//! What a name has resolved to: all that a relocation or a symbol table needs to know of it.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use relink_elf::{self as elf, LE};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ResolvedSymbol {
    pub address: u64,
    pub size: u64,
    /// Its first GOT slot, if it needs any.
    pub got: u32,
    /// Its PLT entry, if it needs one.
    pub plt: u32,
    /// Its index in `.dynsym`, or zero.
    pub dynamic: u32,
    /// The output section's header index, or `elf::ABSOLUTE`.
    pub section: u32,
    pub flags: SymbolFlags,
    pub needs: Needs,
    /// `st_info` and `st_other`.
    pub info: u8,
    pub other: u8,
    pub common_alignment_log: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct SymbolFlags(pub u16);

bitflags! {
    impl SymbolFlags: u16 {
        /// The dynamic linker decides what it means.
        const PREEMPTIBLE = 1;
        const UNDEFINED = 1 << 1;
        /// Defined by a shared library.
        const IMPORTED = 1 << 2;
        /// An imported function.
        const FUNCTION = 1 << 3;
        const ABSOLUTE = 1 << 4;
        /// An ifunc: its address is that of a resolver.
        const IFUNC = 1 << 5;
        const THREAD_LOCAL = 1 << 6;
        /// In a section that 32-bit offsets need not reach.
        const LARGE = 1 << 7;
        /// A local symbol whose section was discarded.
        const DISCARDED = 1 << 8;
        /// Its value comes from the layout or a script.
        const LINKER = 1 << 9;
        const EXPORTED = 1 << 10;
        /// It is a local symbol in the output.
        const LOCAL = 1 << 11;
        /// It has an address: its section is live.
        const PLACED = 1 << 12;
        /// Imported data that the executable holds a copy of.
        const COPIED = 1 << 13;
        /// The symbol of a merged section, whose addend chooses the string.
        const MERGED = 1 << 14;
        /// Undefined, and some object needs it: then a weak reference to it is an error too.
        const REQUIRED = 1 << 15;
    }
}

impl SymbolFlags {
    /// The flags that are set only after resolution.
    pub const LATE: Self = Self::PLACED.union(Self::COPIED);
}

/// What live relocations ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Needs(pub u16);

bitflags! {
    impl Needs: u16 {
        // A name's GOT slots are adjacent, in this order. The last three take two each.
        const GOT = 1;
        const GOT_TP_OFF = 1 << 1;
        const TLS_GD = 1 << 2;
        const TLS_DESC = 1 << 3;
        const TLS_LD = 1 << 4;
        const PLT = 1 << 5;
        /// Its PLT entry is its address.
        const CANONICAL = 1 << 6;
        const COPY = 1 << 7;
        /// A dynamic relocation names it.
        const DYNAMIC_RELOC = 1 << 8;
        /// Something live refers to it.
        const USED = 1 << 9;
    }
}

impl Needs {
    #[inline]
    pub fn got_slots(self) -> u32 {
        const SLOTS: [u8; 32] = {
            let mut slots = [0; 32];
            let mut needs = 0;
            while needs < 32 {
                slots[needs] = ((needs & 3).count_ones() + 2 * (needs >> 2).count_ones()) as u8;
                needs += 1;
            }
            slots
        };
        SLOTS[usize::from(self.0 & 31)].into()
    }

    #[inline]
    pub fn got_slots_before(self, need: Self) -> u32 {
        Self(self.0 & need.0.wrapping_sub(1)).got_slots()
    }

    /// Whether it asks for an entry in any table.
    #[inline]
    pub fn has_entries(self) -> bool {
        self.0 & !Self::USED.0 != 0
    }
}

impl ResolvedSymbol {
    /// A common symbol is as large and as aligned as any file asks.
    pub fn absorb_common(&mut self, symbol: &elf::Symbol) {
        self.size = self.size.max(symbol.st_size.get(LE));
        self.common_alignment_log =
            self.common_alignment_log.max(symbol.st_value.get(LE).max(1).ilog2() as u16);
    }

    /// What resolution has decided of it, without the addresses, needs and table entries that come later.
    pub fn description(&self) -> Self {
        let Self { size, flags, info, other, common_alignment_log, .. } = *self;
        Self { size, flags: flags - SymbolFlags::LATE, info, other, common_alignment_log, ..Self::default() }
    }

    /// Whether it belongs in `.dynsym`.
    #[inline]
    pub fn is_dynamic(&self) -> bool {
        self.flags.intersects(SymbolFlags::EXPORTED | SymbolFlags::COPIED)
            || self.flags.contains(SymbolFlags::PREEMPTIBLE) && self.needs.has_entries()
    }
}
