//! Writes the PLT, with its slots in `.got.plt` and their relocations in `.rela.plt`.
//!
//! A call to a preemptible function or an ifunc goes to its entry in the procedure linkage table, which jumps
//! through a slot. With *lazy binding*, the slot at first leads to the PLT's header, which calls the dynamic
//! linker through the reserved slots at the start of `.got.plt`. That applies the slot's `JUMP_SLOT`
//! relocation, so later calls go straight to the function. Under `-z now` all slots are bound at start-up.
//!
//! The slot of an ifunc that is not preemptible has an `IRELATIVE` relocation: at start-up, its resolver is
//! called and the result is stored.

use crate::base::id::SectionIndex;
use crate::config::LinkConfig;
use crate::model::object::Object;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::Needs;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use relink_elf as elf;
use relink_elf::arch::{PltEntry, PltStyle};

/// `entries` are the symbols that have one.
pub fn style<'a>(
    config: &LinkConfig,
    properties: &ObjectProperties,
    objects: &[Object],
    mut entries: impl Iterator<Item = &'a ResolvedSymbol>,
) -> PltStyle {
    let general = config.arch.plt_style(&config.settings.cpu, &properties.gnu);
    let direct = config.arch.plt_style_for_direct_branches(general);
    // An indirect branch reaches an entry through a pointer to it, or through a thunk.
    let is_direct = direct != general
        && config.mode.is_position_independent
        && !entries.any(|resolved| resolved.needs.contains(Needs::CANONICAL))
        && !may_need_thunks(config, objects);
    if is_direct { direct } else { general }
}

/// Whether code could end up out of a branch's reach, as far as can be told before layout.
fn may_need_thunks(config: &LinkConfig, objects: &[Object]) -> bool {
    let code = objects.iter().flat_map(|object| {
        let is_code = |&section: &SectionIndex| {
            object.sections[section].kind.is_allocated() && object.has_flag(section, elf::SHF_EXECINSTR)
        };
        object.sections.indexes().filter(is_code).map(|section| object.extent(section))
    });
    let size = code.fold(0, |sum: u64, (size, alignment)| sum.saturating_add(size + alignment));
    let is_spread = config.parts.is_scripted || !config.settings.section_starts.is_empty();
    // The other half is for the PLT itself, veneers and reserves.
    is_spread || config.arch.abi().stubs.as_ref().is_some_and(|stubs| size > stubs.reach / 2)
}

pub fn sizes(config: &LinkConfig, style: PltStyle, entries: usize) -> Vec<(SyntheticSection, u64)> {
    let encoding = config.arch.encoding();
    let entries = entries as u64;
    let is_present = entries > 0 || config.has_reserves;
    let slots =
        if is_present || config.mode.is_dynamic { config.arch.abi().reserved_plt_slots + entries } else { 0 };
    let mut sizes = vec![
        (SyntheticSection::Plt, if is_present { style.header_size + entries * style.entry_size } else { 0 }),
        (SyntheticSection::GotPlt, slots * encoding.address_size()),
        (SyntheticSection::RelaPlt, entries * encoding.relocation_size()),
    ];
    sizes.extend(
        config.arch.splits_plt(style).then_some((SyntheticSection::PltSec, entries * style.entry_size)),
    );
    sizes
}

/// `resolved_symbols` are in the order of their entries.
pub fn render(
    config: &LinkConfig,
    layout: &Layout,
    resolved_symbols: &[ResolvedSymbol],
) -> Vec<(SyntheticSection, Vec<u8>)> {
    let encoding = config.arch.encoding();
    let (arch, bases) = (config.arch, &layout.bases);
    let reserved = arch.abi().reserved_plt_slots as usize;
    let slots_address = layout.table_address(SyntheticSection::GotPlt);
    let marks = arch.plt_marks(&config.settings.cpu, bases.plt_style);
    let (mut code, mut second) = (Vec::new(), Vec::new());
    let mut slots = vec![0; reserved + resolved_symbols.len()];
    let mut relocations = vec![elf::relocation(0, 0, 0, 0); resolved_symbols.len()];
    if config.mode.is_dynamic {
        slots[0] = layout.table_address(SyntheticSection::Dynamic);
    }
    arch.write_plt_header(bases.plt_style, bases.plt, slots_address, &mut code);

    // An ifunc's resolver may itself call through the PLT, so `IRELATIVE` relocations come after all
    // `JUMP_SLOT`s.
    let is_preemptible = |resolved: &ResolvedSymbol| resolved.flags.contains(SymbolFlags::PREEMPTIBLE);
    let mut next = [resolved_symbols.iter().filter(|resolved| is_preemptible(resolved)).count(), 0];
    for resolved in resolved_symbols {
        let counter = &mut next[usize::from(is_preemptible(resolved))];
        let index = std::mem::replace(counter, *counter + 1);
        let slot = slots_address + (reserved + index) as u64 * encoding.address_size();
        let entry = PltEntry {
            header: bases.plt,
            address: bases.plt_entry(resolved.plt),
            slot,
            relocation_index: index as u32,
        };
        slots[reserved + index] = arch.write_plt_entry(bases.plt_style, &entry, &mut code);
        arch.write_second_plt_entry(bases.plt_style, &entry, &mut second);
        let jump = marks.as_ref().map_or(0, |marks| entry.address + marks.jump_offset);
        relocations[index] = match is_preemptible(resolved) {
            true => elf::relocation(slot, arch.abi().dynamic.jump_slot, resolved.dynamic, jump),
            false => elf::relocation(slot, arch.abi().dynamic.indirect, 0, resolved.address),
        };
    }
    let mut got_plt = Vec::new();
    slots.into_iter().for_each(|slot| encoding.push_address(slot, &mut got_plt));
    let mut tables = vec![
        (SyntheticSection::Plt, code),
        (SyntheticSection::GotPlt, got_plt),
        (SyntheticSection::RelaPlt, encoding.encode(&relocations).into_owned()),
    ];
    tables.extend(arch.splits_plt(bases.plt_style).then_some((SyntheticSection::PltSec, second)));
    tables
}

/// The entries of `.dynamic` for `-z mark-plt`.
pub fn marks(config: &LinkConfig, layout: &Layout) -> Vec<(u32, u64)> {
    let (style, table) = (layout.bases.plt_style, layout.plt_entries());
    let marks = config.arch.plt_marks(&config.settings.cpu, style);
    let marks = marks.filter(|_| layout.table_size(SyntheticSection::RelaPlt) > 0);
    let values = [layout.table_address(table), layout.table_size(table), style.entry_size];
    marks.into_iter().flat_map(|marks| marks.tags).zip(values).collect()
}

/// Whether a symbol's entry belongs after all those that are bound by name. Its relocation does, and perf names
/// the entries by the order of the relocations.
pub fn comes_last(resolved: &ResolvedSymbol) -> bool {
    !resolved.flags.contains(SymbolFlags::PREEMPTIBLE)
}

/// What [`render`] reads of a symbol, besides its index in `.dynsym`.
pub fn dependencies(resolved: &ResolvedSymbol) -> Option<(u32, Option<u64>)> {
    let resolver = (!resolved.flags.contains(SymbolFlags::PREEMPTIBLE)).then_some(resolved.address);
    resolved.needs.contains(Needs::PLT).then_some((resolved.plt, resolver))
}
