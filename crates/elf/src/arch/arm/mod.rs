//! Cortex-M: the microcontroller profile of 32-bit Arm, by "ELF for the Arm Architecture".
//!
//! These CPUs run only the Thumb instruction set. The address of a Thumb function has its lowest bit set, in the
//! symbol's value and in every pointer to it, although the code starts at the even address.

mod attributes;
mod fields;
mod relocations;

pub use fields::{encode, field_alignment};
pub use relocations::{classify, implicit_addend, range_hint, relax, relocation_name, store_addend};

use super::{Abi, DynamicRelocations};
use crate::encoding::{Class, Encoding, RelocationFormat};
use crate::records::*;

/// `mov r8, r8`, which every Thumb CPU has.
const NOP: u16 = 0x46c0;

pub const ABI: &Abi = &Abi {
    name: "Cortex-M",
    triple_name: "arm",
    machine: EM_ARM,
    encoding: Encoding { class: Class::Elf32, relocations: RelocationFormat::Rel },
    is_firmware: true,
    attributes: Some(attributes::RULES),
    emulations: &["armelf"],
    output_format: "elf32-littlearm",
    output_arch: "arm",
    dynamic_linker: "",
    image_base: 0x8000,
    max_page_size: 0x1000,
    common_page_size: 0x1000,
    // Scripts put constants and vector tables among the code, and tools expect zeros between those.
    trap: 0,
    no_operation: &NOP.to_le_bytes(),
    large_flag: 0,
    large_sections: "",
    reserved_plt_slots: 0,
    got_symbol_is_in_got_plt: false,
    plt_reach: 0,
    variant_call_flag: 0,
    stubs: None,
    dynamic: DynamicRelocations::NONE,
};

/// The thread pointer is at a control block of two words, which the thread-locals follow.
pub fn thread_pointer(start: u64, _size: u64, alignment: u64) -> u64 {
    start.wrapping_sub(alignment.max(2 * ABI.encoding.address_size()))
}

/// A branch counts from four bytes past its own start.
pub fn counts_from_next_instruction(relocation_type: u32) -> bool {
    is_call(relocation_type, &[])
}

pub fn is_call(relocation_type: u32, _before: &[u8]) -> bool {
    classify(relocation_type)
        .is_some_and(|expr| expr.base == super::expr::Base::Plt && expr.field.is_instruction())
}
