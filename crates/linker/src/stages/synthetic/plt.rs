//! The PLT, with its slots in `.got.plt` and their relocations.

use crate::config::Rules;
use crate::model::symbol::Needs;
use crate::model::symbol::{Class, Target};
use crate::model::synthetic_section::Table;
use crate::stages::layout::Layout;
use relink_elf::arch::{PltEntry, PltStyle};
use relink_elf::{self as elf, ADDRESS_SIZE, RELOCATION_SIZE};

pub fn sizes(rules: &Rules, style: PltStyle, entries: usize) -> [(Table, u64); 3] {
    let entries = entries as u64;
    let is_present = entries > 0 || rules.keeps_state;
    let slots =
        if is_present || rules.mode.is_dynamic { rules.arch.abi().reserved_plt_slots + entries } else { 0 };
    [
        (Table::Plt, if is_present { style.header_size + entries * style.entry_size } else { 0 }),
        (Table::PltSlots, slots * ADDRESS_SIZE),
        (Table::PltRelocations, entries * RELOCATION_SIZE),
    ]
}

/// `targets` are in the order of their entries.
pub fn render(rules: &Rules, layout: &Layout, targets: &[Target]) -> [(Table, Vec<u8>); 3] {
    let (arch, anchors) = (rules.arch, &layout.anchors);
    let reserved = arch.abi().reserved_plt_slots as usize;
    let slots_address = layout.table_address(Table::PltSlots);
    let mut code = Vec::new();
    let mut slots = vec![0; reserved + targets.len()];
    let mut relocations = vec![elf::relocation(0, 0, 0, 0); targets.len()];
    if rules.mode.is_dynamic {
        slots[0] = layout.table_address(Table::Dynamic);
    }
    arch.write_plt_header(anchors.plt_style, anchors.plt, slots_address, &mut code);

    // An ifunc's resolver may call through the PLT, so those are relocated last.
    let is_imported = |target: &Target| target.class.contains(Class::PREEMPTIBLE);
    let mut next = [targets.iter().filter(|target| is_imported(target)).count(), 0];
    for target in targets {
        let counter = &mut next[usize::from(is_imported(target))];
        let index = std::mem::replace(counter, *counter + 1);
        let slot = slots_address + (reserved + index) as u64 * ADDRESS_SIZE;
        let entry = PltEntry {
            header: anchors.plt,
            address: anchors.plt_entry(target.plt),
            slot,
            relocation_index: index as u32,
        };
        slots[reserved + index] = arch.write_plt_entry(anchors.plt_style, &entry, &mut code);
        relocations[index] = match is_imported(target) {
            true => elf::relocation(slot, arch.abi().dynamic.jump_slot, target.dynamic, 0),
            false => elf::relocation(slot, arch.abi().dynamic.indirect, 0, target.address),
        };
    }
    let slots = slots.into_iter().flat_map(u64::to_le_bytes).collect();
    [
        (Table::Plt, code),
        (Table::PltSlots, slots),
        (Table::PltRelocations, object::bytes_of_slice(&relocations).to_vec()),
    ]
}

/// What [`render`] depends on, of a symbol, besides its index in `.dynsym`.
pub fn dependencies(target: &Target) -> Option<(u32, Option<u64>)> {
    let resolver = (!target.class.contains(Class::PREEMPTIBLE)).then_some(target.address);
    target.needs.contains(Needs::PLT).then_some((target.plt, resolver))
}
