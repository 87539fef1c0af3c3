//! Which symbols a file lists in `.symtab`.

use super::chunks::ObjectView;
use crate::base::id::{SymbolIndex, SymbolRefIndex};
use crate::config::LinkConfig;
use crate::config::default_layout::describes_the_file;
use crate::model::object::sections::InputSection;
use crate::model::object::{AHEAD, SymbolSection};
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::SymbolKind;
use crate::options::{Discard, Strip};
use relink_elf as elf;

#[derive(Clone, Copy)]
pub enum Entry {
    Local(SymbolIndex),
    /// A global symbol that is local in the output, by its visibility or a version script.
    Hidden(SymbolRefIndex),
    Global(SymbolRefIndex),
}

const NOT_IN_SECTION: SymbolFlags =
    SymbolFlags::LINKER.union(SymbolFlags::UNDEFINED).union(SymbolFlags::IMPORTED);

/// Whether a global symbol gets an entry, provided that its section is live. An update learns of a change
/// through [`super::chunks::dependencies`].
#[inline]
pub fn is_listed(config: &LinkConfig, symbol_kind: SymbolKind, resolved: &ResolvedSymbol) -> bool {
    let is_used =
        !resolved.needs.is_empty() || resolved.flags.intersects(SymbolFlags::EXPORTED | SymbolFlags::COPIED);
    if resolved.flags.contains(SymbolFlags::LINKER) {
        is_used || symbol_kind == SymbolKind::Assigned
    } else if resolved.flags.intersects(SymbolFlags::UNDEFINED | SymbolFlags::IMPORTED) {
        resolved.is_dynamic() || config.settings.emit_relocs && is_used
    } else {
        symbol_kind != SymbolKind::Common || !config.settings.gc_sections || is_used
    }
}

/// Whether the options drop a local symbol from `.symtab`. Assemblers keep a `.L` label only for the sake of
/// relocations into a merged section or into code that may shrink, and after the link those are gone.
#[inline]
pub fn is_discarded(discard: Discard, name: &[u8], is_for_relocations: bool) -> bool {
    match discard {
        Discard::None => false,
        Discard::Default => is_for_relocations && name.starts_with(b".L"),
        Discard::Temporary => name.starts_with(b".L"),
        Discard::All => true,
    }
}

/// Calls `visit` with each of the file's entries. A global symbol is listed by its winner, which for an
/// undefined symbol is a file that only refers to it.
#[inline]
pub fn for_each_entry(
    config: &LinkConfig,
    file: ObjectView,
    resolved_of: impl Fn(SymbolRefIndex) -> ResolvedSymbol,
    mut visit: impl FnMut(&'static [u8], Entry),
) {
    let ObjectView { object, object_resolution, liveness, .. } = file;
    let LinkConfig { settings, .. } = config;
    if settings.strip == Strip::All {
        return;
    }
    let mut visit = |name: &'static [u8], entry| {
        // A kept relocation can name any other symbol by its section.
        let is_needed = || {
            matches!(entry, Entry::Global(symbol_ref)
                if settings.emit_relocs && resolved_of(symbol_ref).flags.intersects(NOT_IN_SECTION))
        };
        if config.retained_symbols.as_ref().is_none_or(|retained| retained.contains(name) || is_needed()) {
            visit(name, entry);
        }
    };
    let has_labels_everywhere = config.arch.abi().shrinking.is_some() && !settings.emit_relocs;
    if settings.discard != Discard::All && object.library.is_none() {
        for index in object
            .local_symbols()
            .indexes()
            .skip(1)
            .filter(|&index| object.symbols[index].st_type() != elf::STT_SECTION)
        {
            object.prefetch_symbol_name(index + AHEAD);
            let kind = match object.symbol_section(index) {
                SymbolSection::Section(section) if liveness.has_address(section) => {
                    // A script can make a section part of the program although it lacks `SHF_ALLOC`.
                    let InputSection { kind, part, .. } = object.sections[section];
                    let is_placed = || {
                        config.parts.is_from_script(part) && !describes_the_file(object.section_name(section))
                    };
                    if !kind.is_allocated() && !is_placed() {
                        continue;
                    }
                    Some(kind)
                }
                SymbolSection::Absolute => None,
                _ => continue,
            };
            let name = object.symbol_name(index);
            let is_for_relocations = has_labels_everywhere || kind.is_some_and(|kind| kind.is_merged());
            let is_dropped = is_discarded(settings.discard, name, is_for_relocations);
            if !name.is_empty() && !is_dropped {
                visit(name, Entry::Local(index));
            }
        }
    }
    for symbol_ref in object_resolution
        .won()
        .filter(|&symbol_ref| object.symbol_refs[symbol_ref].ref_info.kind() != SymbolKind::Alias)
    {
        object.prefetch_symbol_name(object.symbol_of(symbol_ref) + AHEAD);
        if object.is_macro_symbol(object.symbol_refs[symbol_ref].symbol) {
            continue;
        }
        let resolved = resolved_of(symbol_ref);
        let has_section = match object.symbol_section(object.symbol_refs[symbol_ref].symbol) {
            SymbolSection::Section(section) if !resolved.flags.intersects(NOT_IN_SECTION) => {
                liveness.has_address(section)
            }
            _ => true,
        };
        if has_section && is_listed(config, object.symbol_refs[symbol_ref].ref_info.final_kind(), &resolved) {
            visit(
                object.symbol_ref_name(symbol_ref),
                if resolved.flags.contains(SymbolFlags::LOCAL) {
                    Entry::Hidden(symbol_ref)
                } else {
                    Entry::Global(symbol_ref)
                },
            );
        }
    }
}
