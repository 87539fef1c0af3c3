//! Writes `.dynamic`, through which the dynamic linker finds everything else.

use super::ProgramInfo;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::{OutputKind, Symbolic};
use crate::stages::layout::Layout;
use relink_elf::*;

/// Room for the entries that [`render`] writes, besides those that name strings. Which are needed is known
/// only after layout, so the spare ones are `DT_NULL`.
const MAX_OTHER_ENTRIES: u64 = 40;

const DT_GNU_FLAGS_1: u32 = 0x6fff_fdf4;
const DF_GNU_1_UNIQUE: u64 = 1;

pub fn size(config: &LinkConfig, string_tags: usize) -> u64 {
    (string_tags as u64
        + MAX_OTHER_ENTRIES
        + u64::from(config.settings.is_loaded_once)
        + u64::from(config.settings.spare_dynamic_tags))
        * config.arch.encoding().size_of::<DynamicEntry>()
}

pub fn render(config: &LinkConfig, layout: &Layout, program: &ProgramInfo) -> Vec<u8> {
    let encoding = config.arch.encoding();
    let ProgramInfo { dynamic, properties, .. } = program;
    let settings = config.settings;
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
    add(layout.has(SyntheticSection::Hash), &[(DT_HASH, at(SyntheticSection::Hash))]);
    add(layout.has(SyntheticSection::GnuHash), &[(DT_GNU_HASH, at(SyntheticSection::GnuHash))]);
    add(
        true,
        &[(DT_STRTAB, at(SyntheticSection::Dynstr)), (DT_STRSZ, layout.table_size(SyntheticSection::Dynstr))],
    );
    add(
        true,
        &[
            (DT_SYMTAB, at(SyntheticSection::Dynsym)),
            (DT_SYMENT, encoding.symbol_size()),
            (DT_PLTGOT, at(SyntheticSection::GotPlt)),
        ],
    );
    add(!config.mode.is_shared, &[(DT_DEBUG, 0)]);

    let size = layout.table_size(SyntheticSection::RelaPlt);
    add(
        size > 0,
        &[(DT_JMPREL, at(SyntheticSection::RelaPlt)), (DT_PLTRELSZ, size), (DT_PLTREL, DT_RELA.into())],
    );
    add(true, &super::plt::marks(config, layout));
    for tag in config.arch.dynamic_tags(layout.bases.plt_style, dynamic.has_variant_calls) {
        add(true, &[(tag, 0)]);
    }
    let parts = [SyntheticSection::RelaDynRelative, SyntheticSection::RelaDynSymbol];
    let size = parts.iter().map(|&table| layout.table_size(table)).sum();
    let first = parts
        .into_iter()
        .find(|&table| layout.table_size(table) > 0)
        .unwrap_or(SyntheticSection::RelaDynRelative);
    add(size > 0, &[(DT_RELA, at(first)), (DT_RELASZ, size), (DT_RELAENT, encoding.relocation_size())]);
    let relative = layout.table_size(SyntheticSection::RelaDynRelative) / encoding.relocation_size();
    add(relative > 0, &[(DT_RELACOUNT, relative)]);
    let size = layout.table_size(SyntheticSection::Relr);
    add(
        size > 0,
        &[(DT_RELR, at(SyntheticSection::Relr)), (DT_RELRSZ, size), (DT_RELRENT, encoding.address_size())],
    );

    let (definitions, needs) = (u64::from(dynamic.version_definitions), u64::from(dynamic.version_needs));
    add(definitions + needs > 0, &[(DT_VERSYM, at(SyntheticSection::Versym))]);
    add(definitions > 0, &[(DT_VERDEF, at(SyntheticSection::Verdef)), (DT_VERDEFNUM, definitions)]);
    add(needs > 0, &[(DT_VERNEED, at(SyntheticSection::Verneed)), (DT_VERNEEDNUM, needs)]);

    let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
    // The flag makes the loader bind every reference to the library itself, even those that a list leaves open.
    let is_symbolic = config.mode.is_shared
        && settings.symbolic == Symbolic::All
        && !settings.dynamic_list_data
        && !config.exports.has_lists();
    let flags = settings.dynamic_flags
        | bit(properties.text_relocations, DF_TEXTREL)
        | bit(properties.static_tls, DF_STATIC_TLS)
        | bit(is_symbolic, DF_SYMBOLIC);
    let flags_1 = settings.dynamic_flags_1 | bit(settings.output_kind == OutputKind::Pie, DF_1_PIE);
    add(properties.text_relocations, &[(DT_TEXTREL, 0)]);
    add(flags != 0, &[(DT_FLAGS, flags.into())]);
    add(flags_1 != 0, &[(DT_FLAGS_1, flags_1.into())]);
    add(settings.is_loaded_once, &[(DT_GNU_FLAGS_1, DF_GNU_1_UNIQUE)]);

    let mut bytes = Vec::new();
    for word in entries.into_iter().flat_map(|(tag, value)| [tag.into(), value]) {
        encoding.push_address(word, &mut bytes);
    }
    let size = self::size(config, dynamic.string_tags.len()) as usize;
    assert!(bytes.len() < size, "MAX_OTHER_ENTRIES is too low");
    bytes.resize(size, 0);
    bytes
}
