//! Follows the start-up code of a shared library, where calls no longer have relocations.

use super::can_decode;
use foldhash::{HashMap, HashSet, HashSetExt};
use iced_x86::{Decoder, DecoderOptions, FlowControl};
use object::elf;
use relink_linker::initializers::is_initializer_table;
use relink_linker::inspect::{ElfFile, Relocation};

/// The indexes of the dynamic symbols that a library's constructors reach through direct calls.
pub fn symbols_used_at_start_up(library: &ElfFile) -> Vec<usize> {
    let relocations = library.sections.iter().flat_map(|section| section.relocations());
    let slots: HashMap<u64, Relocation> =
        relocations.map(|relocation| (relocation.offset, relocation)).collect();
    let mut pending = if can_decode(library) { constructors(library, &slots) } else { Vec::new() };
    let ends = function_starts(library);
    let (mut seen, mut used) = (HashSet::new(), Vec::new());
    while let Some(start) = pending.pop() {
        // A call that never returns is followed by another function.
        let end = ends.get(ends.partition_point(|&next| next <= start)).copied().unwrap_or(u64::MAX);
        for instruction in Decoder::with_ip(64, code_at(library, start), start, DecoderOptions::NONE) {
            if instruction.ip() >= end || !seen.insert(instruction.ip()) {
                break;
            }
            let slot = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
            let index = slot.and_then(|slot| slots.get(&slot)).map_or(0, |slot| slot.symbol as usize);
            if let Some(symbol) = library.dynamic_symbols.get(index).filter(|_| index != 0) {
                used.push(index);
                let is_call = instruction.is_jmp_near_indirect() || instruction.is_call_near_indirect();
                pending.extend((is_call && symbol.is_defined).then_some(symbol.value));
            }
            pending.extend(Some(instruction.near_branch_target()).filter(|&target| target != 0));
            use FlowControl::*;
            if matches!(
                instruction.flow_control(),
                Return | UnconditionalBranch | IndirectBranch | Exception | Interrupt
            ) {
                break;
            }
        }
    }
    used
}

fn constructors(library: &ElfFile, slots: &HashMap<u64, Relocation>) -> Vec<u64> {
    let tables = library.sections.iter().filter(|section| is_initializer_table(section));
    let entries = tables.flat_map(|table| table.data.as_chunks().0.iter().zip((table.address..).step_by(8)));
    let address = |(stored, at): (&[u8; 8], u64)| match slots.get(&at) {
        Some(slot) => {
            let base = library.dynamic_symbols.get(slot.symbol as usize).map_or(0, |symbol| symbol.value);
            base.wrapping_add_signed(slot.addend)
        }
        // Packed relative relocations keep the address in place.
        None => u64::from_le_bytes(*stored),
    };
    entries.map(address).collect()
}

/// From the search table of `.eh_frame_hdr`, which even a stripped library has.
fn function_starts(library: &ElfFile) -> Vec<u64> {
    // Version 1, then the encodings that all linkers use: 4-byte fields, relative to this section.
    let header =
        library.section_named(".eh_frame_hdr").filter(|header| header.data.starts_with(&[1, 0x1b, 3, 0x3b]));
    let Some(header) = header else { return Vec::new() };
    let fields = header.data.as_chunks().0.iter().skip(3).step_by(2);
    fields.map(|field| header.address.wrapping_add_signed(i32::from_le_bytes(*field).into())).collect()
}

fn code_at<'a>(library: &ElfFile<'a>, address: u64) -> &'a [u8] {
    let mut code = library.sections.iter().filter(|section| section.has(elf::SHF_EXECINSTR));
    code.find_map(|section| {
        section.data.get(address.checked_sub(section.address)? as usize..).filter(|rest| !rest.is_empty())
    })
    .unwrap_or_default()
}

/// Whether two linked functions or variables differ in nothing but the addresses in them.
pub fn is_alike(a: &[u8], b: &[u8], is_code: bool) -> bool {
    let outline = |code| {
        Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(|mut instruction| {
            if instruction.is_ip_rel_memory_operand()
                || instruction.is_call_near()
                || instruction.is_jmp_near()
            {
                instruction.set_memory_displacement64(0);
            }
            instruction
        })
    };
    a == b || is_code && outline(a).eq(outline(b))
}
