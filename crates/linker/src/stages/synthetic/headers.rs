//! Writes the ELF header, the program headers, the section headers and `.shstrtab`.

use super::ProgramInfo;
use crate::config::LinkConfig;
use crate::model::properties::ObjectProperties;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::segments::{self, Segment};
use crate::stages::layout::{Layout, OutputSection};
use object::{U16, U32, U64};
use relink_elf::arch::PltStyle;
use relink_elf::{self as elf, LE, StringTable};

/// Returns the ELF and program headers, `.shstrtab` and the section headers, each with its file offset.
pub fn render(config: &LinkConfig, layout: &Layout, program: &ProgramInfo) -> [(u64, Vec<u8>); 3] {
    let encoding = config.arch.encoding();
    let mut names = StringTable::default();
    let mut sections = vec![elf::null_section_header()];
    for section in layout.sections.iter().filter(|section| section.has_header()) {
        sections.push(section_header(config, layout, program, section, names.add(&section.name)));
    }
    for &(index, part) in &layout.link_order {
        let section = &layout.sections[index];
        if let Some(owner) =
            layout.section_of(part).filter(|owner| owner.has_header() && section.has_header())
        {
            let header = &mut sections[section.header_index as usize];
            header.sh_link.set(LE, owner.header_index);
            header.sh_flags.set(LE, section.attributes.flags | u64::from(elf::SHF_LINK_ORDER));
        }
    }
    names.0.resize(layout.table_size(SyntheticSection::Shstrtab) as usize, 0);

    let kind = if config.mode.is_position_independent { elf::ET_DYN } else { elf::ET_EXEC };
    let mut header = elf::FileHeader {
        e_entry: U64::new(LE, program.entry),
        e_phoff: U64::new(LE, encoding.size_of::<elf::FileHeader>()),
        e_phentsize: half(encoding.size_of::<elf::ProgramHeader>()),
        e_phnum: half(layout.segments.len() as u64),
        ..file_header(config, &program.properties, kind)
    };
    let names_index = index_of(layout, SyntheticSection::Shstrtab);
    point_to_sections(&mut header, &mut sections, layout.section_headers_offset, names_index);
    let mut sections = encoding.encode(&sections).into_owned();
    sections.resize((layout.file_size - layout.section_headers_offset) as usize, 0);
    let mut front = encoding.encode_one(&header).into_owned();
    for segment in layout.segments.iter().filter(|segment| is_shown(layout, segment)) {
        encoding.push(&program_header(config, layout, segment), &mut front);
    }
    // The segments that were left out become `PT_NULL`, since `objcopy --only-keep-debug` fails on a gap
    // after the headers.
    front.resize(segments::header_size(encoding, layout.segments.len()) as usize, 0);
    let names_offset =
        layout.table_offset(SyntheticSection::Shstrtab).expect("every output names its sections");
    [(0, front), (names_offset, names.0), (layout.section_headers_offset, sections)]
}

/// A segment whose sections are all reserve is left out until one of them is used.
fn is_shown(layout: &Layout, segment: &Segment) -> bool {
    segment.holds_headers
        || segment.sections.is_empty()
        || segment.sections.iter().any(|&index| layout.sections[index].has_header())
}

fn half(value: u64) -> U16<LE> {
    U16::new(LE, value as u16)
}

/// The header of a file that has no segments or sections yet.
pub fn file_header(config: &LinkConfig, properties: &ObjectProperties, kind: u16) -> elf::FileHeader {
    let encoding = config.arch.encoding();
    elf::FileHeader {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: encoding.class as u8,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: if properties.uses_gnu_extensions { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE },
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, kind),
        e_machine: U16::new(LE, config.arch.machine()),
        e_version: U32::new(LE, elf::EV_CURRENT.into()),
        e_flags: U32::new(LE, properties.header_flags),
        e_ehsize: half(encoding.size_of::<elf::FileHeader>()),
        e_shentsize: half(encoding.size_of::<elf::SectionHeader>()),
        ..elf::records(&[0; size_of::<elf::FileHeader>()])[0]
    }
}

/// Records the section headers in the ELF header. A count or an index that does not fit its 16 bits goes in
/// section header 0.
pub fn point_to_sections(
    file: &mut elf::FileHeader,
    sections: &mut [elf::SectionHeader],
    offset: u64,
    names: u32,
) {
    let count = sections.len() as u64;
    let fits = count < elf::SHN_LORESERVE.into();
    file.e_shoff.set(LE, offset);
    file.e_shnum = half(if fits { count } else { 0 });
    file.e_shstrndx.set(LE, elf::short_index(names));
    sections[0].sh_size.set(LE, if fits { 0 } else { count });
    sections[0].sh_link.set(LE, if elf::short_index(names) == elf::SHN_XINDEX { names } else { 0 });
}

fn index_of(layout: &Layout, table: SyntheticSection) -> u32 {
    layout
        .section_of(table.part())
        .filter(|section| layout.has(table) && section.has_header())
        .map_or(0, |section| section.header_index)
}

fn section_header(
    config: &LinkConfig,
    layout: &Layout,
    program: &ProgramInfo,
    section: &OutputSection,
    name: u32,
) -> elf::SectionHeader {
    let index = |table| index_of(layout, table);
    let symbols = if layout.has(SyntheticSection::Dynsym) {
        index(SyntheticSection::Dynsym)
    } else {
        index(SyntheticSection::LocalSymbols)
    };
    let (link, info) = match section.attributes.kind {
        elf::SHT_SYMTAB => (
            index(SyntheticSection::Strtab),
            (layout.table_size(SyntheticSection::LocalSymbols) / layout.bases.encoding.symbol_size()) as u32,
        ),
        elf::SHT_DYNSYM => (index(SyntheticSection::Dynstr), 1),
        elf::SHT_DYNAMIC => (index(SyntheticSection::Dynstr), 0),
        elf::SHT_GNU_VERDEF => (index(SyntheticSection::Dynstr), program.dynamic.version_definitions),
        elf::SHT_GNU_VERNEED => (index(SyntheticSection::Dynstr), program.dynamic.version_needs),
        elf::SHT_RELA if section.header_index == index(SyntheticSection::RelaPlt) => {
            (symbols, index(SyntheticSection::GotPlt))
        }
        elf::SHT_RELA | elf::SHT_HASH | elf::SHT_GNU_HASH | elf::SHT_GNU_VERSYM => (symbols, 0),
        // Tools expect it to name the code that it describes.
        _ if section.is_unwind_index(config.arch) => {
            let code = layout.sections.iter().filter(|code| code.attributes.has(elf::SHF_EXECINSTR));
            (code.max_by_key(|code| code.size).map_or(0, |code| code.header_index), 0)
        }
        _ => (0, 0),
    };
    let link_order = if section.is_unwind_index(config.arch) && link != 0 { elf::SHF_LINK_ORDER } else { 0 };
    let info_link =
        if section.attributes.kind == elf::SHT_RELA && info != 0 { elf::SHF_INFO_LINK } else { 0 };
    let kind = match program.properties.sframe {
        Some(format) if section.attributes.kind == elf::SHT_GNU_SFRAME => format.section_type(),
        _ => section.attributes.kind,
    };
    // perf finds the PLT's entries by this size.
    let PltStyle { header_size, entry_size, .. } = layout.bases.plt_style;
    let is_plt = [SyntheticSection::Plt, SyntheticSection::PltSec]
        .into_iter()
        .any(|table| section.header_index == index(table) && section.size == layout.table_size(table));
    let entry_size =
        if is_plt && header_size == entry_size { entry_size } else { section.attributes.entry_size };
    elf::SectionHeader {
        sh_name: U32::new(LE, name),
        sh_type: U32::new(LE, kind),
        sh_flags: U64::new(LE, section.attributes.flags | u64::from(info_link | link_order)),
        sh_addr: U64::new(LE, section.address + section.lead),
        sh_offset: U64::new(LE, section.offset + section.lead),
        sh_size: U64::new(LE, section.size),
        sh_link: U32::new(LE, link),
        sh_info: U32::new(LE, info),
        sh_addralign: U64::new(LE, section.attributes.alignment.max(1)),
        sh_entsize: U64::new(LE, entry_size),
    }
}

fn program_header(config: &LinkConfig, layout: &Layout, segment: &Segment) -> elf::ProgramHeader {
    let encoding = config.arch.encoding();
    let is_load = segment.kind == elf::PT_LOAD;
    let sections = || {
        segment.sections.iter().map(|&index| &layout.sections[index]).filter(|section| section.has_header())
    };
    let end_of =
        |section: &OutputSection| section.address + if is_load { section.capacity } else { section.size };
    let headers_end = layout.base + segments::header_size(encoding, layout.segments.len());
    let (address, offset) = match sections().next() {
        _ if segment.kind == elf::PT_PHDR => {
            (layout.base + encoding.size_of::<elf::FileHeader>(), encoding.size_of::<elf::FileHeader>())
        }
        _ if segment.holds_headers => (layout.base, 0),
        Some(first) => (first.address + first.lead, first.offset + first.lead),
        None => (0, 0),
    };
    let min_end = if segment.holds_headers { headers_end } else { address };
    let file_end =
        sections().filter(|section| section.attributes.has_bytes()).map(end_of).fold(min_end, u64::max);
    let in_memory = sections().filter(|section| section.occupies_memory() || segment.kind == elf::PT_TLS);
    let memory_end = in_memory.map(end_of).fold(min_end.max(segment.min_end), u64::max);
    let shift = sections().next().map_or(0, OutputSection::shift);
    let (memory_size, alignment) = match segment.kind {
        elf::PT_LOAD => (memory_end - address, segments::load_alignment(config, segment, &layout.sections)),
        elf::PT_GNU_STACK => (config.settings.stack_size.unwrap_or(0), 16),
        elf::PT_GNU_RELRO => (memory_end - address, 1),
        elf::PT_PHDR => (memory_end - address, encoding.address_size()),
        _ => (memory_end - address, sections().fold(1, |max, section| section.attributes.alignment.max(max))),
    };
    elf::ProgramHeader {
        p_type: U32::new(LE, segment.kind),
        p_flags: U32::new(LE, segment.flags),
        p_offset: U64::new(LE, offset),
        p_vaddr: U64::new(LE, address),
        p_paddr: U64::new(LE, segment.load_address.unwrap_or(address.wrapping_add(shift))),
        p_filesz: U64::new(LE, file_end - address),
        p_memsz: U64::new(LE, memory_size),
        p_align: U64::new(LE, alignment),
    }
}
