//! What a symbol has resolved to: all that a relocation or a symbol table needs to know of it.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};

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
        /// The dynamic linker chooses its definition. See `stages/reloc/plan.rs`.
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
        /// In a section of the large code model, which may be beyond the reach of 32-bit offsets.
        const LARGE = 1 << 7;
        /// A local symbol whose section was discarded.
        const DISCARDED = 1 << 8;
        /// Its value comes from the layout or a script.
        const LINKER = 1 << 9;
        /// The output defines it, and lists it in `.dynsym`. See `stages/resolve/scope.rs`.
        const EXPORTED = 1 << 10;
        /// It is a local symbol in the output.
        const LOCAL = 1 << 11;
        /// It has an address: its section is live.
        const PLACED = 1 << 12;
        /// An imported variable that has a copy relocation, or an alias of one.
        const COPIED = 1 << 13;
        /// The section symbol of a merged section: a relocation's addend selects the string.
        const MERGED = 1 << 14;
        /// Undefined, and some object refers to it strongly. A weak reference to it is then an error too.
        const REQUIRED = 1 << 15;
    }
}

impl SymbolFlags {
    /// The flags that are set only after resolution.
    pub const LATE: Self = Self::PLACED.union(Self::COPIED);
}

/// What live relocations need for a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Needs(pub u16);

bitflags! {
    impl Needs: u16 {
        // A symbol's GOT slots are adjacent, in this order. The three `TLS_*` kinds take two slots each.
        const GOT = 1;
        const GOT_TP_OFF = 1 << 1;
        const TLS_GD = 1 << 2;
        const TLS_DESC = 1 << 3;
        const TLS_LD = 1 << 4;
        const PLT = 1 << 5;
        /// Its PLT entry is canonical: it serves as the symbol's address.
        const CANONICAL = 1 << 6;
        /// A copy relocation.
        const COPY = 1 << 7;
        /// A dynamic relocation names it, or it is imported although nothing uses it.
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

    /// Whether it needs more than to be live: a GOT slot, a PLT entry, a copy or a dynamic relocation.
    #[inline]
    pub fn has_entries(self) -> bool {
        self.0 & !Self::USED.0 != 0
    }
}

impl ResolvedSymbol {
    /// What resolution has decided of it, without the addresses, needs and table entries that come later.
    pub fn description(&self) -> Self {
        let Self { size, flags, info, other, common_alignment_log, .. } = *self;
        Self { size, flags: flags - SymbolFlags::LATE, info, other, common_alignment_log, ..Self::default() }
    }

    /// Whether it is an ifunc of the output that a relocation in `.rela.dyn` names. Such relocations must
    /// come last, which only a plain link can arrange.
    #[inline]
    pub fn is_ifunc_in_rela_dyn(&self) -> bool {
        self.flags.contains(SymbolFlags::IFUNC | SymbolFlags::PREEMPTIBLE)
            && self.needs.intersects(Needs::GOT | Needs::DYNAMIC_RELOC)
    }

    /// Whether it belongs in `.dynsym`.
    #[inline]
    pub fn is_dynamic(&self) -> bool {
        self.flags.intersects(SymbolFlags::EXPORTED | SymbolFlags::COPIED)
            || self.flags.contains(SymbolFlags::PREEMPTIBLE) && self.needs.has_entries()
    }
}
