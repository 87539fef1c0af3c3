//! Cortex-M: the microcontroller profile of 32-bit Arm, by "ELF for the Arm Architecture".
//!
//! These CPUs run only the Thumb instruction set. The address of a Thumb function has its lowest bit set, in the
//! symbol's value and in every pointer to it, although the code starts at the even address.

mod attributes;
mod fields;
mod relocations;
mod stubs;

pub use fields::{encode, field_alignment};
pub use relocations::{
    classify, implicit_addend, range_hint, relax, relocation_name, settle_relocation, store_addend,
};
pub use stubs::{SECURE_GATEWAYS, branch_reach};

use super::{Abi, DynamicRelocations, UnwindIndex};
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
    module_offset_bias: 0,
    shrinking: None,
    stubs: Some(stubs::STUBS),
    dynamic: DynamicRelocations::NONE,
};

/// By the "Exception Handling ABI for the Arm Architecture".
pub const UNWIND_INDEX: UnwindIndex = UnwindIndex {
    section_type: SHT_ARM_EXIDX,
    section_name: b".ARM.exidx",
    segment_type: PT_ARM_EXIDX,
    bounds: [b"__exidx_start", b"__exidx_end"],
    statements: ".ARM.extab : { *(.ARM.extab*) } .ARM.exidx : { *(.ARM.exidx*) }",
    distance: fields::field::WORD31,
    cannot_unwind: 1,
};

pub fn marks_unusable_code(name: &[u8]) -> bool {
    matches!(name, b"$a" | [b'$', b'a', b'.', ..])
}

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
