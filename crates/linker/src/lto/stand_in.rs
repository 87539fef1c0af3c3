//! An ELF object that holds nothing but a claimed file's symbols, so that the usual rules resolve them.

use super::registrations;
use crate::arch::Arch;
use crate::elf::{self, LE, StringTable};
use crate::resolve::lists;
use relink_sys::plugin::{Kind, Symbol};

/// Its first mentions are `symbols`, in order. `number` tells it from the link's other stand-ins.
pub fn object(arch: Arch, number: usize, symbols: &[Symbol], contents: &[u8]) -> &'static [u8] {
    // Absolute symbols clash only if their values differ.
    let value = 1 << 63 | number as u64;
    let mut strings = StringTable::default();
    let mut table = vec![elf::Symbol::default()];
    for symbol in symbols {
        let (binding, section, value) = match symbol.kind {
            // The copies of a COMDAT group yield to the first, as weak definitions do.
            Kind::Defined if !symbol.is_in_group => (elf::STB_GLOBAL, elf::SHN_ABS, value),
            Kind::Defined | Kind::WeakDefined => (elf::STB_WEAK, elf::SHN_ABS, value),
            Kind::Undefined => (elf::STB_GLOBAL, elf::SHN_UNDEF, 0),
            Kind::WeakUndefined => (elf::STB_WEAK, elf::SHN_UNDEF, 0),
            Kind::Common => (elf::STB_GLOBAL, elf::SHN_COMMON, 1),
        };
        let (name, info) = (strings.add(&symbol.name), elf::symbol_info(binding, elf::STT_NOTYPE));
        table.push(elf::symbol(name, info, symbol.visibility, section, value, symbol.size));
    }
    let holds = registrations::held_lists(contents).into_iter().map(|list| [lists::HOLDS, &list].concat());
    let walks = symbols.iter().filter_map(|symbol| registrations::walked_list(&symbol.name));
    for marker in holds.chain(walks.map(|list| [lists::WALKS, list].concat())) {
        let info = elf::symbol_info(elf::STB_WEAK, elf::STT_NOTYPE);
        table.push(elf::symbol(strings.add(&marker), info, elf::STV_HIDDEN, elf::SHN_ABS, value, 0));
    }
    file(arch, object::bytes_of_slice(&table), &strings.0).leak()
}

/// The file header, three section headers, the symbols and their names.
fn file(arch: Arch, symbols: &[u8], strings: &[u8]) -> Vec<u8> {
    let start = size_of::<elf::FileHeader>() + 3 * size_of::<elf::SectionHeader>();
    let mut bytes = [&vec![0; start], symbols, strings].concat();
    let room = "there is room for the headers";
    let (header, rest) = object::from_bytes_mut::<elf::FileHeader>(&mut bytes).expect(room);
    header.e_ident.magic = elf::ELFMAG;
    header.e_ident.class = elf::ELFCLASS64;
    header.e_ident.data = elf::ELFDATA2LSB;
    header.e_ident.version = elf::EV_CURRENT;
    header.e_type.set(LE, elf::ET_REL);
    header.e_machine.set(LE, arch.machine());
    header.e_shoff.set(LE, size_of::<elf::FileHeader>() as u64);
    header.e_shentsize.set(LE, size_of::<elf::SectionHeader>() as u16);
    header.e_shnum.set(LE, 3);
    header.e_shstrndx.set(LE, 2);

    let (sections, _) = object::slice_from_bytes_mut::<elf::SectionHeader>(rest, 3).expect(room);
    let places =
        [(elf::SHT_SYMTAB, start, symbols.len()), (elf::SHT_STRTAB, start + symbols.len(), strings.len())];
    for (section, (kind, offset, size)) in sections[1..].iter_mut().zip(places) {
        section.sh_type.set(LE, kind);
        section.sh_offset.set(LE, offset as u64);
        section.sh_size.set(LE, size as u64);
    }
    sections[1].sh_link.set(LE, 2);
    sections[1].sh_info.set(LE, 1);
    bytes
}
