//! Makes the stand-in for a claimed file: an ELF object with nothing but its symbols, for the usual rules to
//! resolve.

use super::registrations;
use crate::input::synthetic_object::SyntheticObject;
use crate::model::list_markers;
use relink_elf as elf;
use relink_elf::arch::Arch;
use relink_elf::encoding::Encoding;
use relink_sys::plugin::{Kind, Symbol};

/// The object's global symbols start with `symbols`, in order. `number` must differ between the stand-ins of
/// a link.
pub fn object(arch: Arch, number: usize, symbols: &[Symbol], contents: &[u8]) -> &'static [u8] {
    // Definitions are absolute symbols. Two of those are duplicates only if their values differ, so each file
    // has its own.
    let value = 1 << 63 | number as u64;
    let mut object = SyntheticObject::new(arch);
    let SyntheticObject { symbols: table, strings, .. } = &mut object;
    for symbol in symbols {
        let (binding, section, value) = match symbol.kind {
            // Of the copies of a COMDAT group the first wins, so their symbols behave as weak definitions.
            Kind::Defined if !symbol.is_in_group => (elf::STB_GLOBAL, elf::SHN_ABS, value),
            Kind::Defined | Kind::WeakDefined => (elf::STB_WEAK, elf::SHN_ABS, value),
            Kind::Undefined => (elf::STB_GLOBAL, elf::SHN_UNDEF, 0),
            Kind::WeakUndefined => (elf::STB_WEAK, elf::SHN_UNDEF, 0),
            Kind::Common => (elf::STB_GLOBAL, elf::SHN_COMMON, 1),
        };
        let (name, info) = (strings.add(&symbol.name), elf::symbol_info(binding, elf::STT_NOTYPE));
        table.push(elf::symbol(name, info, symbol.visibility, section, value, symbol.size));
    }
    let holds =
        registrations::held_lists(contents).into_iter().map(|list| [list_markers::HOLDS, &list].concat());
    let walks = symbols.iter().filter_map(|symbol| registrations::walked_list(&symbol.name));
    for marker in holds.chain(walks.map(|list| [list_markers::WALKS, list].concat())) {
        let info = elf::symbol_info(elf::STB_WEAK, elf::STT_NOTYPE);
        table.push(elf::symbol(strings.add(&marker), info, elf::STV_HIDDEN, elf::SHN_ABS, value, 0));
    }
    object.encode(Encoding::WIDE).leak()
}
