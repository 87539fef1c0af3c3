//! What an entry of `.symtab` or `.dynsym` says.

use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::stages::reloc::value::BaseAddresses;
use relink_elf::{self as elf, Symbol};

/// The entry of a target, for either symbol table.
#[inline]
pub fn entry(resolved: &ResolvedSymbol, name: u32, bases: &BaseAddresses) -> Symbol {
    let ResolvedSymbol { flags, mut info, .. } = *resolved;
    if flags.contains(SymbolFlags::LOCAL) {
        info = elf::symbol_info(elf::STB_LOCAL, info & 15);
    }
    if !flags.contains(SymbolFlags::PLACED) {
        // An undefined function's value tells other modules which address to use for it.
        return elf::symbol(name, info, resolved.other, elf::SHN_UNDEF, bases.address_of(resolved), 0);
    }
    let origin = if info & 15 == elf::STT_TLS { bases.tls_start } else { 0 };
    elf::symbol(
        name,
        info,
        resolved.other,
        elf::short_index(resolved.section),
        resolved.address.wrapping_sub(origin),
        resolved.size,
    )
}

/// In `.dynsym`, an ifunc whose PLT entry serves as its address is a plain function there.
pub fn dynamic_entry(
    resolved: &ResolvedSymbol,
    name: u32,
    bases: &BaseAddresses,
    plt_section: u32,
) -> Symbol {
    if resolved.flags.contains(SymbolFlags::IFUNC) && resolved.needs.contains(Needs::CANONICAL) {
        let info = elf::symbol_info(resolved.info >> 4, elf::STT_FUNC);
        return elf::symbol(
            name,
            info,
            resolved.other,
            elf::short_index(plt_section),
            bases.address_of(resolved),
            0,
        );
    }
    entry(resolved, name, bases)
}
