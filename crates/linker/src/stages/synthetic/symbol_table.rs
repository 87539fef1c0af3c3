//! What an entry of `.symtab` or `.dynsym` says.

use super::symbol_table;
use crate::model::symbol::{Class, Needs, Target};
use crate::stages::layout::Layout;
use crate::stages::reloc::value::Anchors;
use relink_elf::{self as elf, SYMBOL_SIZE, Symbol};

/// The entry of a target, for either symbol table.
#[inline]
pub fn entry(target: &Target, name: u32, anchors: &Anchors) -> Symbol {
    let Target { class, mut info, .. } = *target;
    if class.contains(Class::LOCAL) {
        info = elf::symbol_info(elf::STB_LOCAL, info & 15);
    }
    if !class.contains(Class::PLACED) {
        // An undefined function's value tells other modules which address to use for it.
        return elf::symbol(name, info, target.other, elf::SHN_UNDEF, anchors.address_of(target), 0);
    }
    let origin = if info & 15 == elf::STT_TLS { anchors.tls_start } else { 0 };
    elf::symbol(
        name,
        info,
        target.other,
        elf::short_index(target.section),
        target.address.wrapping_sub(origin),
        target.size,
    )
}

/// In `.dynsym`, an ifunc whose PLT entry serves as its address is a plain function there.
pub fn dynamic_entry(target: &Target, name: u32, anchors: &Anchors, plt_section: u32) -> Symbol {
    if target.class.contains(Class::INDIRECT) && target.needs.contains(Needs::CANONICAL) {
        let info = elf::symbol_info(target.info >> 4, elf::STT_FUNC);
        return elf::symbol(
            name,
            info,
            target.other,
            elf::short_index(plt_section),
            anchors.address_of(target),
            0,
        );
    }
    entry(target, name, anchors)
}

/// A global symbol's entry in `.symtab`.
pub fn global_entry(layout: &Layout, target: &Target, name: u32) -> [u8; SYMBOL_SIZE as usize] {
    *elf::bytes_of(&symbol_table::entry(target, name, &layout.anchors))
        .as_array()
        .expect("a symbol has its own size")
}
