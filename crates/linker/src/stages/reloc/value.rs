//! Works out a relocation's value from its symbol and the output's addresses.

use crate::model::symbol::{Class, Needs, Target};
use relink_elf::ADDRESS_SIZE;
use relink_elf::arch::PltStyle;
use relink_elf::arch::formula::{Base, Formula, Origin, page};
use serde::{Deserialize, Serialize};

/// The GOT entry that a base stands for.
#[inline]
pub fn got_need(base: Base) -> Needs {
    match base {
        Base::Got => Needs::GOT,
        Base::GotThreadOffset => Needs::GOT_THREAD_OFFSET,
        Base::GotGeneral => Needs::GOT_GENERAL,
        Base::GotDescriptor => Needs::GOT_DESCRIPTOR,
        Base::GotModule => Needs::GOT_MODULE,
        _ => Needs::empty(),
    }
}

/// The addresses that formulas count from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Anchors {
    pub got: u64,
    pub got_table: u64,
    pub plt: u64,
    pub plt_style: PltStyle,
    pub tls_start: u64,
    pub thread_pointer: u64,
}

/// What [`Anchors::value`] depends on, of its symbol.
pub fn dependencies(target: &Target) -> impl PartialEq + use<> {
    let Target { address, size, got, plt, needs, class, .. } = *target;
    (address, size, got, plt, needs - Needs::USED - Needs::LOOKUP, class & Class::PLACED)
}

/// Whether those can change only when the file that has won the symbol is written again. A use in that file then needs no fixup.
#[inline]
pub fn moves_with_winner(formula: Formula, class: Class) -> bool {
    matches!(formula.base, Base::Symbol | Base::Described)
        && !class.intersects(Class::INDIRECT | Class::LINKER | Class::UNDEFINED)
}

impl Anchors {
    #[inline]
    pub fn plt_entry(&self, index: u32) -> u64 {
        self.plt + self.plt_style.header_size + u64::from(index) * self.plt_style.entry_size
    }

    #[inline]
    pub fn got_slot(&self, index: u32) -> u64 {
        self.got + u64::from(index) * ADDRESS_SIZE
    }

    /// What the program sees as the symbol's address.
    #[inline]
    pub fn address_of(&self, target: &Target) -> u64 {
        if target.needs.contains(Needs::CANONICAL) { self.plt_entry(target.plt) } else { target.address }
    }

    #[inline(always)]
    pub fn value(&self, formula: Formula, target: &Target, addend: i64, place: u64) -> u64 {
        let is_placed = target.class.contains(Class::PLACED);
        let base = match formula.base {
            Base::Symbol => self.address_of(target),
            Base::Plt => self.plt_entry(target.plt),
            Base::Described if is_placed => target.address,
            Base::ModuleOffset if is_placed => target.address.wrapping_sub(self.tls_start),
            Base::ThreadOffset if is_placed => target.address.wrapping_sub(self.thread_pointer),
            Base::Nothing | Base::Described | Base::ModuleOffset | Base::ThreadOffset => return 0,
            Base::GotTable => self.got_table,
            Base::Size => target.size,
            got => self.got_slot(target.got + target.needs.got_slots_before(got_need(got))),
        };
        let value = base.wrapping_add_signed(addend);
        match formula.origin {
            Origin::Zero => value,
            Origin::Place => value.wrapping_sub(place),
            Origin::Page => page(value).wrapping_sub(page(place)),
            Origin::OwnPage => value - page(value),
            Origin::GotTable => value.wrapping_sub(self.got_table),
            Origin::GotPage => value.wrapping_sub(page(self.got_table)),
        }
    }
}
