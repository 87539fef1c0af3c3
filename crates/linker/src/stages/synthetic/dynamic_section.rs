//! `.dynamic`: where the dynamic linker finds everything else.

use super::Program;
use crate::config::Rules;
use crate::model::synthetic_section::Table;
use crate::options::{OutputKind, Symbolic};
use crate::stages::layout::Layout;
use relink_elf::*;

const ENTRY_SIZE: u64 = 16;
/// The most entries that [`render`] writes besides those that name strings. The rest are `DT_NULL`.
const MOST_OTHER_ENTRIES: u64 = 40;

pub fn size(rules: &Rules, string_tags: usize) -> u64 {
    (string_tags as u64 + MOST_OTHER_ENTRIES + u64::from(rules.settings.spare_dynamic_tags)) * ENTRY_SIZE
}

pub fn render(rules: &Rules, layout: &Layout, program: &Program) -> Vec<u8> {
    let Program { dynamic, traits, .. } = program;
    let settings = rules.settings;
    let mut entries: Vec<(u32, u64)> =
        dynamic.string_tags.iter().map(|&(tag, offset)| (tag, offset.into())).collect();
    let at = |table| layout.table_address(table);
    let mut add =
        |is_wanted: bool, more: &[(u32, u64)]| entries.extend_from_slice(if is_wanted { more } else { &[] });

    for (tag, address) in [DT_INIT, DT_FINI].into_iter().zip(program.init_and_fini) {
        add(address.is_some(), &[(tag, address.unwrap_or(0))]);
    }
    for (name, address_tag, size_tag) in [
        (".preinit_array", DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ),
        (".init_array", DT_INIT_ARRAY, DT_INIT_ARRAYSZ),
        (".fini_array", DT_FINI_ARRAY, DT_FINI_ARRAYSZ),
    ] {
        if let Some(section) =
            layout.sections.iter().find(|section| section.name == name.as_bytes() && section.size > 0)
        {
            add(true, &[(address_tag, section.address), (size_tag, section.size)]);
        }
    }
    add(layout.has(Table::Hash), &[(DT_HASH, at(Table::Hash))]);
    add(layout.has(Table::GnuHash), &[(DT_GNU_HASH, at(Table::GnuHash))]);
    add(
        true,
        &[(DT_STRTAB, at(Table::DynamicStrings)), (DT_STRSZ, layout.table_size(Table::DynamicStrings))],
    );
    add(
        true,
        &[(DT_SYMTAB, at(Table::DynamicSymbols)), (DT_SYMENT, SYMBOL_SIZE), (DT_PLTGOT, at(Table::PltSlots))],
    );
    add(!rules.mode.is_shared, &[(DT_DEBUG, 0)]);

    let size = layout.table_size(Table::PltRelocations);
    add(
        size > 0,
        &[(DT_JMPREL, at(Table::PltRelocations)), (DT_PLTRELSZ, size), (DT_PLTREL, DT_RELA.into())],
    );
    for tag in rules.arch.dynamic_tags(layout.anchors.plt_style, dynamic.has_variant_calls) {
        add(true, &[(tag, 0)]);
    }
    let parts = [Table::Relative, Table::Symbolic];
    let size = parts.iter().map(|&table| layout.table_size(table)).sum();
    let first = parts.into_iter().find(|&table| layout.table_size(table) > 0).unwrap_or(Table::Relative);
    add(size > 0, &[(DT_RELA, at(first)), (DT_RELASZ, size), (DT_RELAENT, RELOCATION_SIZE)]);
    let relative = layout.table_size(Table::Relative) / RELOCATION_SIZE;
    add(relative > 0, &[(DT_RELACOUNT, relative)]);
    let size = layout.table_size(Table::Packed);
    add(size > 0, &[(DT_RELR, at(Table::Packed)), (DT_RELRSZ, size), (DT_RELRENT, ADDRESS_SIZE)]);

    let (definitions, needs) = (u64::from(dynamic.version_definitions), u64::from(dynamic.version_needs));
    add(definitions + needs > 0, &[(DT_VERSYM, at(Table::Versions))]);
    add(definitions > 0, &[(DT_VERDEF, at(Table::VersionDefinitions)), (DT_VERDEFNUM, definitions)]);
    add(needs > 0, &[(DT_VERNEED, at(Table::VersionNeeds)), (DT_VERNEEDNUM, needs)]);

    let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
    let is_symbolic = rules.mode.is_shared && settings.symbolic == Symbolic::All;
    let flags = settings.dynamic_flags
        | bit(traits.text_relocations, DF_TEXTREL)
        | bit(traits.static_tls, DF_STATIC_TLS)
        | bit(is_symbolic, DF_SYMBOLIC);
    let flags_1 = settings.dynamic_flags_1 | bit(settings.output_kind == OutputKind::Pie, DF_1_PIE);
    add(traits.text_relocations, &[(DT_TEXTREL, 0)]);
    add(flags != 0, &[(DT_FLAGS, flags.into())]);
    add(flags_1 != 0, &[(DT_FLAGS_1, flags_1.into())]);

    let mut bytes: Vec<u8> =
        entries.into_iter().flat_map(|(tag, value)| [tag.into(), value]).flat_map(u64::to_le_bytes).collect();
    let size = self::size(rules, dynamic.string_tags.len()) as usize;
    assert!(bytes.len() < size, "MOST_OTHER_ENTRIES is too low");
    bytes.resize(size, 0);
    bytes
}
