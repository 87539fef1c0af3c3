//! Works out a relocation's value from its symbol and the output's addresses.

use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use relink_elf::arch::PltStyle;
use relink_elf::arch::expr::{Base, Origin, RelocExpr, page};
use relink_elf::encoding::Encoding;
use serde::{Deserialize, Serialize};

/// The kind of GOT entry that a base refers to, if any.
#[inline]
pub fn got_need(base: Base) -> Needs {
    match base {
        Base::Got => Needs::GOT,
        Base::GotTpOff => Needs::GOT_TP_OFF,
        Base::TlsGd => Needs::TLS_GD,
        Base::TlsDesc => Needs::TLS_DESC,
        Base::TlsLd => Needs::TLS_LD,
        _ => Needs::empty(),
    }
}

/// The addresses in the output that a [`RelocExpr`] may count from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct BaseAddresses {
    pub encoding: Encoding,
    pub got: u64,
    /// `_GLOBAL_OFFSET_TABLE_`, which on some CPUs is the start of `.got.plt` and not of `.got`.
    pub got_table: u64,
    pub plt: u64,
    pub first_plt_entry: u64,
    pub plt_style: PltStyle,
    pub tls_start: u64,
    /// What the offsets that `__tls_get_addr` takes count from. On most CPUs that is `tls_start`.
    pub module_origin: u64,
    /// What the global pointer holds, on a CPU that has one.
    pub global_pointer: u64,
    /// Where the thread pointer would point if the TLS block were at `tls_start`.
    pub thread_pointer: u64,
    /// See [`Origin::StaticBase`].
    pub static_base: u64,
}

/// What [`BaseAddresses::value`] reads of a symbol.
pub fn dependencies(resolved: &ResolvedSymbol) -> impl PartialEq + use<> {
    let ResolvedSymbol { address, size, got, plt, needs, flags, .. } = *resolved;
    (address, size, got, plt, needs - Needs::USED - Needs::DYNAMIC_RELOC, flags & SymbolFlags::PLACED)
}

/// Whether the value can change only when the file that won the symbol is written again. A relocation in that
/// same file then needs no fixup.
#[inline]
pub fn moves_with_winner(expr: RelocExpr, flags: SymbolFlags) -> bool {
    matches!(expr.base, Base::Symbol | Base::DebugAddress)
        && !flags.intersects(SymbolFlags::IFUNC | SymbolFlags::LINKER | SymbolFlags::UNDEFINED)
}

impl BaseAddresses {
    /// With every address at zero, which is enough to work out the sizes of tables.
    pub fn before_layout(encoding: Encoding) -> Self {
        Self { encoding, ..Self::default() }
    }

    #[inline]
    pub fn plt_entry(&self, index: u32) -> u64 {
        self.first_plt_entry + u64::from(index) * self.plt_style.entry_size
    }

    #[inline]
    pub fn got_slot(&self, index: u32) -> u64 {
        self.got + u64::from(index) * self.encoding.address_size()
    }

    /// The symbol's address as the program sees it: its canonical PLT entry, if it has one.
    #[inline]
    pub fn address_of(&self, resolved: &ResolvedSymbol) -> u64 {
        if resolved.needs.contains(Needs::CANONICAL) {
            self.plt_entry(resolved.plt)
        } else {
            resolved.address
        }
    }

    #[inline(always)]
    pub fn value(&self, expr: RelocExpr, resolved: &ResolvedSymbol, addend: i64, pc: u64) -> u64 {
        let is_placed = resolved.flags.contains(SymbolFlags::PLACED);
        let base = match expr.base {
            Base::Symbol => self.address_of(resolved),
            Base::Plt => self.plt_entry(resolved.plt),
            Base::DebugAddress if is_placed => resolved.address,
            Base::DtpOff if is_placed => resolved.address.wrapping_sub(self.module_origin),
            Base::TpOff if is_placed => resolved.address.wrapping_sub(self.thread_pointer),
            Base::Nothing | Base::DebugAddress | Base::DtpOff | Base::TpOff => return 0,
            Base::GotTable => self.got_table,
            Base::Size => resolved.size,
            got => self.got_slot(resolved.got + resolved.needs.got_slots_before(got_need(got))),
        };
        let value = base.wrapping_add_signed(addend);
        match expr.origin {
            Origin::Zero => value,
            Origin::Pc => value.wrapping_sub(pc),
            Origin::PcWord => value.wrapping_sub(pc & !3),
            Origin::StaticBase => value.wrapping_sub(self.static_base),
            Origin::Page => page(value).wrapping_sub(page(pc)),
            Origin::OwnPage => value - page(value),
            Origin::GotTable => value.wrapping_sub(self.got_table),
            Origin::GotPage => value.wrapping_sub(page(self.got_table)),
        }
    }
}
