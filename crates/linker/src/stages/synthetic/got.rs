//! Fills in the GOT, and makes its dynamic relocations.
//!
//! Code is shared between processes, so the dynamic linker should not patch it. A value that is known only at
//! load time, such as the address of a preemptible symbol or the place of a thread-local variable, goes in a
//! slot of the global offset table, from which the code loads it. A symbol's [`Needs`] say which slots it
//! has.

use crate::config::mode::OutputMode;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::reloc::value::BaseAddresses;
use relink_elf::{self as elf, Relocation};

/// Calls `visit` for each of a symbol's slots, with its contents and the dynamic relocation, if any, that
/// completes it.
#[inline]
pub fn for_each_slot(
    mode: OutputMode,
    bases: &BaseAddresses,
    resolved: &ResolvedSymbol,
    mut visit: impl FnMut(u64, Option<Relocation>),
) {
    let types = &mode.arch.abi().dynamic;
    let is_preemptible = resolved.flags.contains(SymbolFlags::PREEMPTIBLE);
    let symbol = if is_preemptible { resolved.dynamic } else { 0 };
    let from = |origin: u64| {
        if is_preemptible || !resolved.flags.contains(SymbolFlags::PLACED) {
            0
        } else {
            resolved.address.wrapping_sub(origin)
        }
    };
    let mut slot = resolved.got;
    let mut put = |value: u64, relocation: Option<(u32, u32, u64)>| {
        visit(
            value,
            relocation
                .map(|(kind, symbol, addend)| elf::relocation(bases.got_slot(slot), kind, symbol, addend)),
        );
        slot += 1;
    };
    // An executable's own TLS needs no relocations: it is always module 1, and its offsets from the thread
    // pointer are known.
    let is_left_to_loader = is_preemptible || mode.is_shared;

    if resolved.needs.contains(Needs::GOT) {
        let address = bases.address_of(resolved);
        let moves = mode.is_position_independent
            && !resolved.flags.intersects(SymbolFlags::ABSOLUTE | SymbolFlags::UNDEFINED);
        match is_preemptible {
            true => put(0, Some((types.global_data, symbol, 0))),
            false => put(address, moves.then_some((types.relative, 0, address))),
        }
    }
    if resolved.needs.contains(Needs::GOT_TP_OFF) {
        match is_left_to_loader {
            true => put(0, Some((types.thread_offset, symbol, from(bases.tls_start)))),
            false => put(from(bases.thread_pointer), None),
        }
    }
    if resolved.needs.contains(Needs::TLS_GD) {
        put(u64::from(!is_left_to_loader), is_left_to_loader.then_some((types.module, symbol, 0)));
        put(from(bases.module_origin), is_preemptible.then_some((types.module_offset, symbol, 0)));
    }
    if resolved.needs.contains(Needs::TLS_DESC) {
        put(0, Some((types.descriptor, symbol, from(bases.tls_start))));
        put(0, None);
    }
    if resolved.needs.contains(Needs::TLS_LD) {
        // In an executable, local dynamic code that was not relaxed still adds offsets from the thread
        // pointer (see `reloc::plan`). This offset makes `__tls_get_addr` return the thread pointer.
        put(u64::from(!mode.is_shared), mode.is_shared.then_some((types.module, 0, 0)));
        put(if mode.is_shared { 0 } else { bases.thread_pointer.wrapping_sub(bases.tls_start) }, None);
    }
}

/// The GOT and its relocations.
#[derive(Default)]
pub struct Got {
    pub slots: Vec<u8>,
    pub relative: Vec<u8>,
    pub relr: Vec<u8>,
    pub other: Vec<u8>,
}

/// With reserves, slot 0 belongs to no symbol: filler relocations write to it.
pub const SCRATCH_SLOTS: u32 = 1;

impl Got {
    /// Which part of `.rela.dyn` holds the relocations of a symbol's slots, and their size. A symbol has
    /// either one relative relocation, or only other kinds.
    pub fn relocations_of(mode: OutputMode, resolved: &ResolvedSymbol) -> (SyntheticSection, u64) {
        let encoding = mode.arch.encoding();
        let mut found = (SyntheticSection::RelaDynSymbol, 0);
        for_each_slot(mode, &BaseAddresses::before_layout(encoding), resolved, |_, relocation| {
            let Some(relocation) = relocation else { return };
            let is_relative = relocation.r_type(elf::LE, false) == mode.arch.abi().dynamic.relative;
            found = (
                if is_relative { SyntheticSection::RelaDynRelative } else { SyntheticSection::RelaDynSymbol },
                found.1 + encoding.relocation_size(),
            );
        });
        found
    }

    /// `resolved_symbols` are in the order of their slots.
    pub fn new(
        mode: OutputMode,
        bases: &BaseAddresses,
        resolved_symbols: impl Iterator<Item = ResolvedSymbol>,
    ) -> Self {
        let encoding = mode.arch.encoding();
        let mut got = Self::default();
        let mut relr = Vec::new();
        for resolved in resolved_symbols {
            for_each_slot(mode, bases, &resolved, |value, relocation| {
                encoding.push_address(value, &mut got.slots);
                let Some(relocation) = relocation else { return };
                match relocation.r_type(elf::LE, false) == mode.arch.abi().dynamic.relative {
                    true if mode.packs_relative => relr.push(relocation.r_offset.get(elf::LE)),
                    true => encoding.push(&relocation, &mut got.relative),
                    false => encoding.push(&relocation, &mut got.other),
                }
            });
        }
        crate::stages::reloc::relr::encode(encoding, &mut relr, |word| {
            encoding.push_address(word, &mut got.relr)
        });
        got
    }
}
