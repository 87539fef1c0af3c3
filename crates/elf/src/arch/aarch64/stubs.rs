//! The code that the linker writes: PLT entries, thunks and landing pads.

use super::fields::fill;
use super::{ABI, NOP, has_landing_pads};
use crate::arch::expr::{Field, Overflow, page};
use crate::arch::settings::CpuSettings;
use crate::arch::{Arch, PltEntry, PltStyle, Stubs, ThunkStyle};
use crate::properties::GnuProperties;
use crate::records::read_word;

const DT_AARCH64_BTI_PLT: u32 = 0x7000_0001;
const DT_AARCH64_PAC_PLT: u32 = 0x7000_0003;
const DT_AARCH64_VARIANT_PCS: u32 = 0x7000_0005;

const BTI_C: u32 = 0xd503_245f;
const ADRP_X16: u32 = 0x9000_0010;
const ADD_X16: u32 = 0x9100_0210;
const BR_X16: u32 = 0xd61f_0200;
const BR_X17: u32 = 0xd61f_0220;

pub const STUBS: Stubs = Stubs {
    reach: 1 << 27,
    pc_bias: 0,
    instruction_size: 4,
    code_marker: b"$x",
    landing_pad: &BTI_C.to_le_bytes(),
    has_landing_pad,
    write_jump,
    write_thunk,
};

fn push(out: &mut Vec<u8>, instructions: &[u32]) {
    out.extend(instructions.iter().flat_map(|instruction| instruction.to_le_bytes()));
}

/// Whether `br x16` may land at the start of `code`: `bti c`, `bti j`, `bti jc`, `paciasp` or `pacibsp`.
fn has_landing_pad(code: &[u8]) -> bool {
    matches!(read_word(code, 0), Some(BTI_C | 0xd503_249f | 0xd503_24df | 0xd503_233f | 0xd503_237f))
}

fn write_jump(distance: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
    *bytes.first_chunk_mut().ok_or(Overflow)? = fill(Field::BRANCH26, 0x1400_0000, distance)?.to_le_bytes();
    Ok(())
}

fn write_thunk(
    address: u64,
    destination: u64,
    style: ThunkStyle,
    out: &mut Vec<u8>,
) -> Result<u64, Overflow> {
    let start = out.len();
    match fill(Field::ADRP, ADRP_X16, page(destination).wrapping_sub(page(address))) {
        Ok(adrp) => push(out, &[adrp, fill(Field::LOW1, ADD_X16, destination)?, BR_X16]),
        // Beyond 4 GiB: movz x16, and three times movk x16.
        Err(_) if style.is_fixed => push(
            out,
            &[
                fill(Field::MOVK0, 0xd280_0010, destination)?,
                fill(Field::MOVK1, 0xf2a0_0010, destination)?,
                fill(Field::MOVK2, 0xf2c0_0010, destination)?,
                fill(Field::MOVK3, 0xf2e0_0010, destination)?,
                BR_X16,
            ],
        ),
        Err(overflow) => return Err(overflow),
    }
    Ok((out.len() - start) as u64)
}

pub fn plt_style(settings: &CpuSettings, properties: &GnuProperties) -> PltStyle {
    let (has_landing_pads, authenticates) = (has_landing_pads(properties), settings.pac_plt);
    let entry_size = if has_landing_pads || authenticates { 24 } else { 16 };
    PltStyle { header_size: 32, entry_size, has_landing_pads, authenticates }
}

pub fn dynamic_tags(style: PltStyle, has_variant_calls: bool) -> Vec<u32> {
    let tags = [
        (style.has_landing_pads, DT_AARCH64_BTI_PLT),
        (style.authenticates, DT_AARCH64_PAC_PLT),
        (has_variant_calls, DT_AARCH64_VARIANT_PCS),
    ];
    tags.into_iter().filter_map(|(is_wanted, tag)| is_wanted.then_some(tag)).collect()
}

/// Leaves a slot's address in x16 and its contents in x17. `out[0]` is at `origin`.
fn push_load(out: &mut Vec<u8>, origin: u64, slot: u64) {
    let distance = page(slot).wrapping_sub(page(origin.wrapping_add(out.len() as u64)));
    let steps =
        [(Field::ADRP, ADRP_X16, distance), (Field::LOW8, 0xf940_0211, slot), (Field::LOW1, ADD_X16, slot)];
    // Layout has checked the distance. If a script has misaligned the slots, the load becomes zero, which traps.
    push(out, &steps.map(|(field, instruction, value)| fill(field, instruction, value).unwrap_or(0)));
}

fn pad(out: &mut Vec<u8>, end: u64) {
    while (out.len() as u64) < end {
        push(out, &[NOP]);
    }
}

pub fn write_plt_header(style: PltStyle, address: u64, slots: u64, out: &mut Vec<u8>) {
    if style.has_landing_pads {
        push(out, &[BTI_C]);
    }
    push(out, &[0xa9bf_7bf0]); // stp x16, x30, [sp, -16]!
    push_load(out, address, slots + 2 * ABI.encoding.address_size());
    push(out, &[BR_X17]);
    pad(out, style.header_size);
}

/// The resolver tells from x16 which slot to bind, so all unbound slots lead to the header.
pub fn write_plt_entry(style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
    let end = out.len() as u64 + style.entry_size;
    if style.has_landing_pads && !Arch::AArch64.plt_lacks_landing_pads(style) {
        push(out, &[BTI_C]);
    }
    push_load(out, entry.header, entry.slot);
    if style.authenticates {
        push(out, &[0xd503_219f]); // autia1716
    }
    push(out, &[BR_X17]);
    pad(out, end);
    entry.header
}
