//! The GOT slots of one name.

use crate::config::mode::Mode;
use crate::model::symbol::{Class, Needs, Target};
use crate::model::synthetic_section::Table;
use crate::stages::reloc::value::Anchors;
use relink_elf::{self as elf, Relocation};

/// Calls `visit` with each slot's contents, and the relocation that completes it at load time.
#[inline]
pub fn for_each_slot(
    mode: Mode,
    anchors: &Anchors,
    target: &Target,
    mut visit: impl FnMut(u64, Option<Relocation>),
) {
    let types = &mode.arch.abi().dynamic;
    let is_preemptible = target.class.contains(Class::PREEMPTIBLE);
    let symbol = if is_preemptible { target.dynamic } else { 0 };
    let from = |origin: u64| {
        if is_preemptible || !target.class.contains(Class::PLACED) {
            0
        } else {
            target.address.wrapping_sub(origin)
        }
    };
    let mut slot = target.got;
    let mut put = |value: u64, relocation: Option<(u32, u32, u64)>| {
        visit(
            value,
            relocation
                .map(|(kind, symbol, addend)| elf::relocation(anchors.got_slot(slot), kind, symbol, addend)),
        );
        slot += 1;
    };
    // The executable is always module 1, and its offsets from the thread pointer are known.
    let is_left_to_loader = is_preemptible || mode.is_shared;

    if target.needs.contains(Needs::GOT) {
        let address = anchors.address_of(target);
        let moves =
            mode.is_position_independent && !target.class.intersects(Class::ABSOLUTE | Class::UNDEFINED);
        match is_preemptible {
            true => put(0, Some((types.global_data, symbol, 0))),
            false => put(address, moves.then_some((types.relative, 0, address))),
        }
    }
    if target.needs.contains(Needs::GOT_THREAD_OFFSET) {
        match is_left_to_loader {
            true => put(0, Some((types.thread_offset, symbol, from(anchors.tls_start)))),
            false => put(from(anchors.thread_pointer), None),
        }
    }
    if target.needs.contains(Needs::GOT_GENERAL) {
        put(u64::from(!is_left_to_loader), is_left_to_loader.then_some((types.module, symbol, 0)));
        put(from(anchors.tls_start), is_preemptible.then_some((types.module_offset, symbol, 0)));
    }
    if target.needs.contains(Needs::GOT_DESCRIPTOR) {
        put(0, Some((types.descriptor, symbol, from(anchors.tls_start))));
        put(0, None);
    }
    if target.needs.contains(Needs::GOT_MODULE) {
        // An executable's code adds offsets from the thread pointer, so that is what it must be given.
        put(u64::from(!mode.is_shared), mode.is_shared.then_some((types.module, 0, 0)));
        put(if mode.is_shared { 0 } else { anchors.thread_pointer.wrapping_sub(anchors.tls_start) }, None);
    }
}

/// The GOT and its relocations.
#[derive(Default)]
pub struct Got {
    pub slots: Vec<u8>,
    pub relative: Vec<u8>,
    pub packed: Vec<u8>,
    pub other: Vec<u8>,
}

/// In a GOT that can be updated, slot 0 is the harmless target of filler relocations.
pub const SCRATCH_SLOTS: u32 = 1;

impl Got {
    /// The table that a name's relocations are in, and their size. A name has either one relative relocation, or
    /// only others.
    pub fn relocations_of(mode: Mode, target: &Target) -> (Table, u64) {
        let mut found = (Table::Symbolic, 0);
        for_each_slot(mode, &Anchors::default(), target, |_, relocation| {
            let Some(relocation) = relocation else { return };
            let is_relative = relocation.r_type(elf::LE, false) == mode.arch.abi().dynamic.relative;
            found =
                (if is_relative { Table::Relative } else { Table::Symbolic }, found.1 + elf::RELOCATION_SIZE);
        });
        found
    }

    /// `targets` are in the order of their slots.
    pub fn new(mode: Mode, anchors: &Anchors, targets: impl Iterator<Item = Target>) -> Self {
        let mut got = Self::default();
        let mut packed = Vec::new();
        for target in targets {
            for_each_slot(mode, anchors, &target, |value, relocation| {
                got.slots.extend(value.to_le_bytes());
                let Some(relocation) = relocation else { return };
                match relocation.r_type(elf::LE, false) == mode.arch.abi().dynamic.relative {
                    true if mode.packs_relative => packed.push(relocation.r_offset.get(elf::LE)),
                    true => got.relative.extend_from_slice(elf::bytes_of(&relocation)),
                    false => got.other.extend_from_slice(elf::bytes_of(&relocation)),
                }
            });
        }
        crate::stages::reloc::relr::encode(&mut packed, |word| got.packed.extend(word.to_le_bytes()));
        got
    }
}
