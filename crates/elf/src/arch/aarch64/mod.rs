//! AArch64, by Arm's ELF and System V ABIs for it.

mod attributes;
pub mod errata;
pub mod fields;
pub mod relocations;
pub mod stubs;

pub use attributes::read_attributes;
pub use errata::{data_marker, find_erratum_sites, has_errata, without_fixed_errata};
pub use fields::{branch_reach, encode, field_alignment};
pub use relocations::{classify, range_hint, relax, relocation_name};
pub use stubs::{STUBS, dynamic_tags, plt_style, write_plt_entry, write_plt_header};

use super::settings::CpuSettings;
use super::{Abi, DynamicRelocations, Reference};
use crate::encoding::Encoding;
use crate::properties::{Combination, GnuProperties};
use crate::records::*;
use relink_diagnostic::{Diagnostic, Report};

const NOP: u32 = 0xd503_201f;

pub const ABI: &Abi = &Abi {
    name: "AArch64",
    triple_name: "aarch64",
    machine: EM_AARCH64,
    encoding: Encoding::WIDE,
    is_firmware: false,
    attributes: None,
    emulations: &["aarch64linux", "aarch64elf"],
    output_format: "elf64-littleaarch64",
    output_arch: "aarch64",
    dynamic_linker: "/lib/ld-linux-aarch64.so.1",
    image_base: 0x40_0000,
    max_page_size: 0x1_0000,
    common_page_size: 0x1000,
    trap: 0,
    no_operation: &NOP.to_le_bytes(),
    large_flag: 0,
    large_sections: "",
    reserved_plt_slots: 3,
    got_symbol_is_in_got_plt: false,
    plt_reach: (1 << 32) - 0x1000,
    // STO_AARCH64_VARIANT_PCS: the function takes arguments in vector or other unusual registers.
    variant_call_flag: 0x80,
    module_offset_bias: 0,
    shrinking: None,
    stubs: Some(STUBS),
    dynamic: DynamicRelocations {
        absolute: R_AARCH64_ABS64,
        relative: R_AARCH64_RELATIVE,
        global_data: R_AARCH64_GLOB_DAT,
        jump_slot: R_AARCH64_JUMP_SLOT,
        copy: R_AARCH64_COPY,
        indirect: R_AARCH64_IRELATIVE,
        module: R_AARCH64_TLS_DTPMOD,
        module_offset: R_AARCH64_TLS_DTPREL,
        thread_offset: R_AARCH64_TLS_TPREL,
        descriptor: R_AARCH64_TLSDESC,
    },
};

/// The thread pointer is at a control block of two words, which the executable's block follows.
pub fn thread_pointer(start: u64, _size: u64, alignment: u64) -> u64 {
    start.wrapping_sub(alignment.max(2 * ABI.encoding.address_size()))
}

pub fn property_combination(property: u32) -> Option<Combination> {
    (property == GNU_PROPERTY_AARCH64_FEATURE_1_AND).then_some(Combination::And)
}

pub fn force_properties(settings: &CpuSettings, properties: &mut GnuProperties) {
    if settings.force_bti {
        properties.add(GNU_PROPERTY_AARCH64_FEATURE_1_AND, GNU_PROPERTY_AARCH64_FEATURE_1_BTI);
    }
    match settings.guarded_stack {
        Some(true) => properties.add(GNU_PROPERTY_AARCH64_FEATURE_1_AND, GUARDED_STACK),
        Some(false) => properties.0.retain_mut(|(kind, bits)| {
            *bits &= if *kind == GNU_PROPERTY_AARCH64_FEATURE_1_AND { !GUARDED_STACK } else { !0 };
            *bits != 0 || *kind != GNU_PROPERTY_AARCH64_FEATURE_1_AND
        }),
        None => {}
    }
}

const GUARDED_STACK: u32 = 1 << 2;

fn has_landing_pads(properties: &GnuProperties) -> bool {
    let features = properties.get(GNU_PROPERTY_AARCH64_FEATURE_1_AND);
    features.is_some_and(|features| features & GNU_PROPERTY_AARCH64_FEATURE_1_BTI != 0)
}

pub fn report_properties(settings: &CpuSettings, properties: &GnuProperties) -> Vec<Diagnostic> {
    let features = properties.get(GNU_PROPERTY_AARCH64_FEATURE_1_AND).unwrap_or(0);
    let is_forced = settings.guarded_stack == Some(true) && features & GUARDED_STACK == 0;
    let report = is_forced.then(|| settings.guarded_stack_report.unwrap_or(Report::Warning));
    let of_stack =
        report.and_then(|report| report.diagnostic(|| "-z gcs=always: it lacks the GCS property".into()));
    report_landing_pads(settings, properties).into_iter().chain(of_stack).collect()
}

fn report_landing_pads(settings: &CpuSettings, properties: &GnuProperties) -> Option<Diagnostic> {
    // Forcing the mark on code without landing pads makes a program that may trap.
    let (report, option) = match settings.bti_report {
        _ if has_landing_pads(properties) => return None,
        Report::Ignore if settings.force_bti => (Report::Warning, "force-bti"),
        report => (report, "bti-report"),
    };
    report.diagnostic(|| format!("-z {option}: it lacks the BTI property"))
}

pub fn counts_from_next_instruction(_relocation_type: u32) -> bool {
    false
}

pub fn is_call(relocation_type: u32, _before: &[u8]) -> bool {
    matches!(relocation_type, R_AARCH64_CALL26 | R_AARCH64_JUMP26)
}

pub fn stores_constant(_code: &[u8], _offset: usize) -> bool {
    false
}

/// `b` and `bl`. A distance of zero is a field that a relocation has yet to fill.
#[inline]
pub fn reference_at(code: &[u8], offset: usize) -> Option<Reference> {
    let branch =
        read_word(code, offset).filter(|word| offset.is_multiple_of(4) && word >> 26 & 0x1f == 0b00101)?;
    let distance = i64::from(branch.cast_signed() << 6 >> 4);
    (distance != 0).then_some(Reference { distance, is_call: true })
}

pub fn operands_naming(code: &[u8], destination: u64) -> Vec<usize> {
    super::references_to(code, destination, reference_at)
}

#[cfg(test)]
mod tests {
    #[test]
    fn branches_are_found_in_both_directions() {
        // bl +8; nop; nop; b -4; cbz x0, -8
        let code =
            [0x9400_0002_u32, 0xd503_201f, 0xd503_201f, 0x17ff_ffff, 0xb4ff_ffc0].map(u32::to_le_bytes);
        assert_eq!(super::operands_naming(code.as_flattened(), 8), [0, 12]);
    }
}
