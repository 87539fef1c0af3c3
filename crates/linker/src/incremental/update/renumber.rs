//! Numbers the section headers again, after an output section has become empty or ceased to be.
//!
//! An empty section has no header, so the indexes of later ones change. Every symbol holds such an index in
//! `st_shndx`, so this step then corrects all symbols: in the state, in `.symtab` and in `.dynsym`.

use super::database::Database;
use super::draft::Draft;
use crate::base::id::{Id, SymbolId};
use crate::incremental::state::records::SymbolRecord;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::{Layout, OutputSection};
use relink_elf::{self as elf, LE};

/// The new section index of a symbol at `address` whose old one is `index`.
fn renumber(old: &[OutputSection], layout: &Layout, index: u32, address: u64, is_thread_local: bool) -> u32 {
    let candidates =
        || old.iter().zip(&layout.sections).filter(|(old, _)| old.header_index == index && old.capacity > 0);
    let holds = |section: &OutputSection, size| address.wrapping_sub(section.address) <= size;
    let owner = candidates().find(|(old, _)| old.has_header());
    // A symbol in a section that had no header carries the index of a neighbouring section.
    let headerless = candidates().rfind(|(old, _)| {
        old.is_loaded() && old.attributes.has(elf::SHF_TLS) == is_thread_local && holds(old, old.capacity)
    });
    let section = owner.filter(|(old, _)| holds(old, old.lead + old.size)).or(headerless).or(owner);
    section.map_or(index, |(_, new)| new.header_index)
}

/// Returns whether any header has a new index.
pub fn run(db: &mut Database, draft: &mut Draft) -> bool {
    let layout = &mut db.state.root.layout;
    let old = layout.sections.clone();
    layout.measure_sections();
    layout.number_sections();
    // No symbol refers to `.symtab` or to the sections after it, so their indexes may change freely.
    let symbols = layout
        .part_extent(SyntheticSection::LocalSymbols.part())
        .section
        .map_or(old.len(), |section| section.index());
    let is_moved = |(old, new): (&OutputSection, &OutputSection)| {
        old.header_index != new.header_index && (old.has_header() || old.is_loaded())
    };
    if !old.iter().take(symbols).zip(&layout.sections).any(is_moved) {
        return false;
    }

    let layout = layout.clone();
    for symbol_id in (0..db.state.root.symbols.length).map(SymbolId) {
        db.change_symbol_quietly(symbol_id, |SymbolRecord { resolved, .. }| {
            resolved.section = renumber(
                &old,
                &layout,
                resolved.section,
                resolved.address,
                resolved.info & 15 == elf::STT_TLS,
            );
        });
    }
    for table in [SyntheticSection::LocalSymbols, SyntheticSection::Dynsym]
        .into_iter()
        .filter(|&table| layout.has(table))
    {
        let Some(section) = layout.section_of(table.part()) else { continue };
        let mut bytes = draft.image[section.offset as usize..][..section.capacity as usize].to_vec();
        db.config.arch.encoding().edit(&mut bytes, |symbol: &mut elf::Symbol| {
            if let index @ 1..elf::SHN_LORESERVE = symbol.st_shndx.get(LE) {
                let is_thread_local = symbol.st_type() == elf::STT_TLS;
                let origin = if is_thread_local { layout.bases.tls_start } else { 0 };
                let address = symbol.st_value.get(LE).wrapping_add(origin);
                symbol
                    .st_shndx
                    .set(LE, renumber(&old, &layout, index.into(), address, is_thread_local) as u16);
            }
        });
        draft.patch.write_beneath(section.offset, bytes);
    }
    true
}
