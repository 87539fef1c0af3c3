//! Gives section headers back to a shared library that has none, as after `-z nosectionheader` or `sstrip`. They are
//! worked out from `.dynamic` and the segments, and added to a copy in memory.

use object::read::elf::{FileHeader as _, GnuHashTable};
use relink_elf::{self as elf, LE};

const STRINGS: u32 = 1;

/// `None` if the library has its headers, or is too damaged to get any.
pub fn with_section_headers(bytes: &[u8]) -> Option<&'static [u8]> {
    let mut front: elf::FileHeader = *elf::records(bytes).first()?;
    if front.e_shoff.get(LE) != 0 || front.e_ident.class != elf::ELFCLASS64 {
        return None;
    }
    let segments = front.program_headers(LE, bytes).ok()?;
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type.get(LE) == kind);
    let dynamic = of_type(elf::PT_DYNAMIC).next()?;
    let (dynamic_start, dynamic_size) = (dynamic.p_offset.get(LE), dynamic.p_filesz.get(LE));
    let entries: &[elf::DynamicEntry] =
        elf::records(bytes.get(dynamic_start as usize..)?.get(..dynamic_size as usize)?);
    let value = |tag: u32| {
        let mut entries = entries.iter().take_while(|entry| entry.d_tag.get(LE) != u64::from(elf::DT_NULL));
        entries.find(|entry| entry.d_tag.get(LE) == u64::from(tag)).map(|entry| entry.d_val.get(LE))
    };
    // A table's offset, and the most bytes that it can have.
    let table = |tag| {
        let address = value(tag)?;
        of_type(elf::PT_LOAD).find_map(|load| {
            let inside = address.checked_sub(load.p_vaddr.get(LE))?;
            Some((load.p_offset.get(LE).checked_add(inside)?, load.p_filesz.get(LE).checked_sub(inside)?))
        })
    };
    let contents = |tag| bytes.get(table(tag)?.0 as usize..);
    let count = contents(elf::DT_HASH).and_then(|hash| elf::read_word(hash, 4)).or_else(|| {
        let hash = GnuHashTable::<elf::FileHeader>::parse(LE, contents(elf::DT_GNU_HASH)?).ok()?;
        hash.symbol_table_length(LE).or(Some(hash.symbol_base()))
    })?;

    let header = |kind, (offset, size), info| {
        let mut header = elf::null_section_header();
        header.sh_type.set(LE, kind);
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, size);
        header.sh_link.set(LE, STRINGS);
        header.sh_info.set(LE, info);
        header
    };
    let symbols = (table(elf::DT_SYMTAB)?.0, u64::from(count) * size_of::<elf::Symbol>() as u64);
    let mut headers = vec![
        elf::null_section_header(),
        header(elf::SHT_STRTAB, (table(elf::DT_STRTAB)?.0, value(elf::DT_STRSZ)?), 0),
        header(elf::SHT_DYNSYM, symbols, 1),
        header(elf::SHT_DYNAMIC, (dynamic_start, dynamic_size), 0),
    ];
    headers[2].sh_entsize.set(LE, size_of::<elf::Symbol>() as u64);
    headers.extend(
        table(elf::DT_VERSYM).map(|(at, _)| header(elf::SHT_GNU_VERSYM, (at, u64::from(count) * 2), 0)),
    );
    for (kind, tag, number) in [
        (elf::SHT_GNU_VERDEF, elf::DT_VERDEF, elf::DT_VERDEFNUM),
        (elf::SHT_GNU_VERNEED, elf::DT_VERNEED, elf::DT_VERNEEDNUM),
    ] {
        headers.extend(table(tag).map(|extent| header(kind, extent, value(number).unwrap_or(0) as u32)));
    }

    // Of a symbol's section, a link needs to know only whether it is constant, variable or zeros.
    let first = headers.len() as u16;
    for (kind, flags) in
        [(elf::SHT_PROGBITS, 0), (elf::SHT_PROGBITS, elf::SHF_WRITE), (elf::SHT_NOBITS, elf::SHF_WRITE)]
    {
        let mut section = header(kind, (0, 0), 0);
        section.sh_flags.set(LE, (elf::SHF_ALLOC | flags).into());
        section.sh_addralign.set(LE, 64);
        headers.push(section);
    }
    let section_at = |address: u64| {
        let inside = |segment: &elf::ProgramHeader| address.wrapping_sub(segment.p_vaddr.get(LE));
        let holder = |kind| of_type(kind).find(|segment| inside(segment) < segment.p_memsz.get(LE));
        match holder(elf::PT_LOAD).filter(|_| holder(elf::PT_GNU_RELRO).is_none()) {
            Some(load) if inside(load) >= load.p_filesz.get(LE) => first + 2,
            Some(load) if load.p_flags.get(LE) & elf::PF_W != 0 => first + 1,
            _ => first,
        }
    };
    let mut copy = bytes.to_vec();
    let (symbols, _) =
        object::slice_from_bytes_mut::<elf::Symbol>(copy.get_mut(symbols.0 as usize..)?, count as usize)
            .ok()?;
    for symbol in
        symbols.iter_mut().filter(|symbol| !matches!(symbol.st_shndx.get(LE), elf::SHN_UNDEF | elf::SHN_ABS))
    {
        symbol.st_shndx.set(LE, section_at(symbol.st_value.get(LE)));
    }
    copy.resize(copy.len().next_multiple_of(8), 0);
    front.e_shoff.set(LE, copy.len() as u64);
    front.e_shentsize.set(LE, size_of::<elf::SectionHeader>() as u16);
    front.e_shnum.set(LE, headers.len() as u16);
    front.e_shstrndx.set(LE, STRINGS as u16);
    copy[..size_of_val(&front)].copy_from_slice(elf::bytes_of(&front));
    copy.extend_from_slice(object::bytes_of_slice(&headers));
    Some(copy.leak())
}
