//! The PLT, in the psABI's two forms. Tools name an entry by matching its code, so not even the padding may differ.
//!
//! Under indirect branch tracking (IBT), both an entry and the stub that its unbound slot leads to must start with
//! `endbr64`. That does not fit in 16 bytes, so the stubs stay in `.plt` and the entries go to `.plt.sec`.

use super::has_feature;
use crate::arch::plt::{PltMarks, PltUnwinding};
use crate::arch::settings::CpuSettings;
use crate::arch::{PltEntry, PltStyle};
use crate::properties::GnuProperties;
use crate::records::GNU_PROPERTY_X86_FEATURE_1_IBT;
use gimli::constants::*;

const DT_X86_64_PLT: u32 = 0x7000_0000;
const DT_X86_64_PLTSZ: u32 = 0x7000_0001;
const DT_X86_64_PLTENT: u32 = 0x7000_0003;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

pub fn plt_style(settings: &CpuSettings, properties: &GnuProperties) -> PltStyle {
    let has_landing_pads = settings.ibt_plt || has_feature(properties, GNU_PROPERTY_X86_FEATURE_1_IBT);
    PltStyle { header_size: 16, entry_size: 16, has_landing_pads, authenticates: false }
}

/// Appends an instruction that ends in a displacement to `destination`. `out[0]` is at `origin`.
fn push_relative(out: &mut Vec<u8>, origin: u64, opcode: &[u8], destination: u64) {
    out.extend_from_slice(opcode);
    let end = origin.wrapping_add(out.len() as u64 + 4);
    out.extend((destination.wrapping_sub(end) as u32).to_le_bytes());
}

pub fn write_plt_header(_style: PltStyle, address: u64, slots: u64, out: &mut Vec<u8>) {
    push_relative(out, address, &[0xff, 0x35], slots + 8); // push link_map(%rip)
    push_relative(out, address, &[0xff, 0x25], slots + 16); // jmp *resolver(%rip)
    out.extend([0x0f, 0x1f, 0x40, 0]); // nop
}

pub fn write_plt_entry(style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
    if !style.has_landing_pads {
        push_relative(out, entry.header, &[0xff, 0x25], entry.slot); // jmp *slot(%rip)
    }
    let stub = entry.header + out.len() as u64;
    if style.has_landing_pads {
        out.extend(ENDBR64);
    }
    out.push(0x68); // push $index
    out.extend(entry.relocation_index.to_le_bytes());
    push_relative(out, entry.header, &[0xe9], entry.header); // jmp header
    if style.has_landing_pads {
        out.extend([0x66, 0x90]); // nop
    }
    stub
}

pub fn write_second_entry(entry: &PltEntry, out: &mut Vec<u8>) {
    let origin = entry.address.wrapping_sub(out.len() as u64);
    out.extend(ENDBR64);
    push_relative(out, origin, &[0xff, 0x25], entry.slot); // jmp *slot(%rip)
    out.extend([0x66, 0x0f, 0x1f, 0x44, 0, 0]); // nop
}

pub fn marks(style: PltStyle) -> PltMarks {
    PltMarks {
        tags: [DT_X86_64_PLT, DT_X86_64_PLTSZ, DT_X86_64_PLTENT],
        jump_offset: if style.has_landing_pads { ENDBR64.len() as u64 } else { 0 },
        versions: [b"GLIBC_ABI_DT_X86_64_PLT", b"GLIBC_2.36"],
    }
}

/// Only `push` moves the stack: once in each stub, and once more in the header.
pub fn unwinding(style: PltStyle) -> PltUnwinding {
    const RSP: u8 = 7;
    const RIP: u8 = 16;
    let pushed = if style.has_landing_pads { 9 } else { 11 };
    let header: &[u8] = &[
        [DW_CFA_def_cfa_offset.0, 16, DW_CFA_advance_loc.0 | 6],
        [DW_CFA_def_cfa_offset.0, 24, DW_CFA_advance_loc.0 | 10],
    ]
    .concat();
    // rsp + 8 + (((rip & 15) >= pushed) << 3)
    let in_stubs: &[u8] = &[
        &[DW_OP_breg0.0 + RSP, 8, DW_OP_breg0.0 + RIP, 0, DW_OP_lit15.0, DW_OP_and.0][..],
        &[DW_OP_lit0.0 + pushed, DW_OP_ge.0, DW_OP_lit3.0, DW_OP_shl.0, DW_OP_plus.0],
    ]
    .concat();
    PltUnwinding {
        factors: [1, -8i8 as u8 & 0x7f, RIP],
        at_call: &[DW_CFA_def_cfa.0, RSP, 8, DW_CFA_offset.0 | RIP, 1],
        instructions: [header, &[DW_CFA_def_cfa_expression.0, in_stubs.len() as u8], in_stubs].concat(),
        header_rows: vec![(0, 16), (6, 24)],
        entry_rows: vec![(0, 8), (pushed, 16)],
    }
}
