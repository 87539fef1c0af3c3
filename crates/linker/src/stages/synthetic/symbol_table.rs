//! Makes the entries of `.symtab` and `.dynsym`.

use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::stages::reloc::value::BaseAddresses;
use relink_elf::{self as elf, Symbol};

/// A symbol's entry, for either table. `name` is the offset of its name in the string table.
#[inline]
pub fn entry(resolved: &ResolvedSymbol, name: u32, bases: &BaseAddresses) -> Symbol {
    let ResolvedSymbol { flags, mut info, .. } = *resolved;
    if flags.contains(SymbolFlags::LOCAL) {
        info = elf::symbol_info(elf::STB_LOCAL, info & 15);
    }
    if !flags.contains(SymbolFlags::PLACED) {
        // The value is zero, unless the symbol has a canonical PLT entry. A non-zero value tells the dynamic
        // linker to give other modules that address for the function.
        return elf::symbol(name, info, resolved.other, elf::SHN_UNDEF, bases.address_of(resolved), 0);
    }
    // A TLS symbol's value is its offset in the TLS block.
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

/// A symbol's entry in `.dynsym`. An ifunc with a canonical PLT entry is exported as a plain function at that
/// entry, so that other modules get the same address for it.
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
