//! RISC-V, by its ELF psABI. RV32 and RV64 differ only in their constants. Only static programs are linked.

mod attributes;
pub mod choose;
pub mod code;
mod fields;
mod instructions;
mod isa;
mod relocations;
mod write;

pub use fields::{encode, field_alignment};
pub use relocations::{classify, is_call, range_hint, relax, relocation_name};

use super::expr::Field;
use super::settings::CpuSettings;
use super::{Abi, DynamicRelocations, PltEntry, PltStyle, Reference, Shrinking};
use crate::encoding::{Class, Encoding};
use crate::properties::{Combination, GnuProperties};
use crate::records::*;
use instructions::*;

const SHRINKING: Shrinking = Shrinking {
    instruction_alignment: attributes::instruction_alignment,
    global_pointer: "__global_pointer$",
    allows_global_pointer: attributes::allows_global_pointer,
    data_start: "PROVIDE(__DATA_BEGIN__ = .); ",
    small_data: "PROVIDE(__SDATA_BEGIN__ = .);
        .sdata : { *(.srodata .srodata.*) *(.sdata .sdata.* .gnu.linkonce.s.*) }
        PROVIDE(__bss_start = .); PROVIDE(__bss_start__ = .);
        .sbss : { *(.sbss .sbss.* .gnu.linkonce.sb.*) }",
    // It reaches 2 KiB either way: all small data if it can, and as much of its neighbours as is left.
    after_data: "PROVIDE(__BSS_END__ = .);
        PROVIDE(__global_pointer$ = MIN(__SDATA_BEGIN__ + 0x800, MAX(__DATA_BEGIN__ + 0x800, . - 0x800)));",
};

pub const ABI: &Abi = &RV64;

const RV64: Abi = Abi {
    name: "RV64",
    triple_name: "riscv64",
    machine: EM_RISCV,
    encoding: Encoding::WIDE,
    is_firmware: true,
    attributes: Some(attributes::RULES),
    emulations: &["elf64lriscv", "elf64lriscv_lp64", "elf64lriscv_lp64f"],
    output_format: "elf64-littleriscv",
    output_arch: "riscv",
    dynamic_linker: "",
    image_base: 0x1_0000,
    max_page_size: 0x1000,
    common_page_size: 0x1000,
    trap: 0,
    no_operation: &NOP.to_le_bytes(),
    large_flag: 0,
    large_sections: "",
    reserved_plt_slots: 0,
    got_symbol_is_in_got_plt: false,
    plt_reach: (1 << 31) - 0x1000,
    variant_call_flag: 0x80,
    module_offset_bias: 0x800,
    stubs: None,
    shrinking: Some(SHRINKING),
    dynamic: DynamicRelocations { indirect: R_RISCV_IRELATIVE, ..DynamicRelocations::NONE },
};

/// All but these two items are RV64's.
pub mod rv32 {
    pub use super::*;

    pub const ABI: &Abi = &Abi {
        name: "RV32",
        triple_name: "riscv32",
        encoding: Encoding { class: Class::Elf32, ..Encoding::WIDE },
        emulations: &["elf32lriscv", "elf32lriscv_ilp32", "elf32lriscv_ilp32f"],
        output_format: "elf32-littleriscv",
        plt_reach: u64::MAX,
        ..RV64
    };

    pub fn write_plt_entry(style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
        write_jump_through_slot(LW, style, entry, out)
    }
}

/// The thread pointer is at the start of the executable's block.
pub fn thread_pointer(start: u64, _size: u64, _alignment: u64) -> u64 {
    start
}

/// `GNU_PROPERTY_RISCV_FEATURE_1_AND`, which marks code with landing pads or a shadow stack.
const FEATURES: u32 = 0xc000_0000;

pub fn property_combination(property: u32) -> Option<Combination> {
    (property == FEATURES).then_some(Combination::And)
}

/// Only ifuncs have PLT entries, and nothing is bound lazily, so there is no header.
pub fn plt_style(_settings: &CpuSettings, properties: &GnuProperties) -> PltStyle {
    let has_landing_pads = properties.get(FEATURES).is_some_and(|features| features & 1 != 0);
    PltStyle { header_size: 0, entry_size: 16, has_landing_pads, authenticates: false }
}

pub fn write_plt_entry(style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
    write_jump_through_slot(LD, style, entry, out)
}

/// `auipc t3, slot; load t3, slot(t3); jalr t1, t3`, after a landing pad or before a `nop`.
fn write_jump_through_slot(load: u32, style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
    let mut code = [(AUIPC, T3, ZERO), (load, T3, T3), (JALR, T1, T3)]
        .map(|(operation, to, from)| with_source(with_destination(operation, to), from).to_le_bytes());
    let distance = entry.slot.wrapping_sub(entry.address + if style.has_landing_pads { 4 } else { 0 });
    for (field, instruction) in [Field::RV_HIGH, Field::RV_LOW_I].into_iter().zip(&mut code) {
        _ = encode(field.0 - Field::INSTRUCTION, distance, instruction);
    }
    // `lpad 0` is encoded as `auipc zero, 0`.
    out.extend(style.has_landing_pads.then_some(AUIPC.to_le_bytes()).iter().flatten());
    out.extend(code.as_flattened());
    out.extend((!style.has_landing_pads).then_some(NOP.to_le_bytes()).iter().flatten());
    0
}

pub fn counts_from_next_instruction(_relocation_type: u32) -> bool {
    false
}

/// `jal`, and `auipc` with `jalr` or `addi`, which clang fills in itself under `-mno-relax`. A distance of zero is a
/// field that a relocation has yet to fill.
#[inline]
pub fn reference_at(code: &[u8], offset: usize) -> Option<Reference> {
    let first = read_word(code, offset).filter(|_| offset.is_multiple_of(2))?;
    let (distance, is_call) = match opcode(first) {
        JAL if destination(first) <= RA => (fields::jump_distance(first), true),
        AUIPC => {
            let second = read_word(code, offset + 4).filter(|&second| {
                matches!(second & 0x707f, JALR | ADDI) && source(second) == destination(first)
            })?;
            let [high, low] = [(first & !0xfff).cast_signed(), second.cast_signed() >> 20].map(i64::from);
            (high + low, opcode(second) == JALR)
        }
        _ => return None,
    };
    (distance != 0).then_some(Reference { distance, is_call })
}

pub fn operands_naming(code: &[u8], destination: u64) -> Vec<usize> {
    super::references_to(code, destination, reference_at)
}
