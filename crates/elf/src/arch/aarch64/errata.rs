//! Finds the instruction sequences that early Cortex-A53 processors can get wrong.
//!
//! Both errata go away if the sequence's last instruction is reached by a branch. The patterns here are
//! a little wider than Arm's, which costs a needless branch at worst, and makes them hold whether or
//! not relocations have been applied.

use crate::arch::settings::CpuSettings;
use crate::records::read_word;

const ZERO_REGISTER: u32 = 31;

pub fn has_errata(settings: &CpuSettings) -> bool {
    settings.fix_erratum_843419 || settings.fix_erratum_835769
}

/// Erratum 835769 depends only on the instructions, and 843419 also on where they are in a page.
pub fn without_fixed_errata(settings: &CpuSettings) -> CpuSettings {
    CpuSettings { fix_erratum_835769: false, ..settings.clone() }
}

/// `$d` starts data, and `$x` code. Either may have a suffix after a dot.
pub fn data_marker(name: &[u8]) -> Option<bool> {
    match name {
        [b'$', kind @ (b'd' | b'x')] | [b'$', kind @ (b'd' | b'x'), b'.', ..] => Some(*kind == b'd'),
        _ => None,
    }
}

#[inline]
pub fn find_erratum_sites(settings: &CpuSettings, code: &[u8], address: u64, mut visit: impl FnMut(usize)) {
    if settings.fix_erratum_843419 && address.is_multiple_of(4) {
        // Each offset is that of the end of a page.
        for end in (0x1000 - (address & 0xfff) as usize..code.len()).step_by(0x1000) {
            let starts = [8, 4].into_iter().filter_map(|before| end.checked_sub(before));
            starts.filter_map(|start| wrong_address(code, start)).for_each(&mut visit);
        }
    }
    if settings.fix_erratum_835769 {
        for (index, &[first, second]) in code.as_chunks().0.array_windows().enumerate() {
            if has_wrong_product(u32::from_le_bytes(first), u32::from_le_bytes(second)) {
                visit(4 * index + 4);
            }
        }
    }
}

fn register(instruction: u32, position: u32) -> u32 {
    instruction >> position & 31
}

fn is_load_or_store(instruction: u32) -> bool {
    instruction & 0x0a00_0000 == 0x0800_0000
}

/// Whether this is sure to be a load into that general register.
fn loads(instruction: u32, wanted: u32) -> bool {
    let (size, operation) = (instruction >> 30, instruction >> 22 & 3);
    let is_atomic = instruction & 0x0120_0c00 == 0x0020_0000;
    let is_first = register(instruction, 0) == wanted;
    wanted != ZERO_REGISTER
        && match instruction & 0x3e00_0000 {
            // One register. With a size of 3, the other operations are prefetches.
            0x3800_0000 => is_first && !is_atomic && (operation == 1 || operation > 1 && size < 3),
            // A pair.
            0x2800_0000 => operation & 1 == 1 && (is_first || register(instruction, 10) == wanted),
            _ => false,
        }
}

/// Erratum 843419: `adrp` in one of a page's last two words; a load or store that leaves its register
/// alone; perhaps one more instruction; and a load or store at an unsigned offset from that register,
/// which may use a wrong address. Returns the offset of that last one.
#[inline]
fn wrong_address(code: &[u8], start: usize) -> Option<usize> {
    let base = register(read_word(code, start).filter(|word| word & 0x9f00_0000 == 0x9000_0000)?, 0);
    read_word(code, start + 4).filter(|&word| is_load_or_store(word) && !loads(word, base))?;
    [start + 8, start + 12].into_iter().find(|&offset| {
        read_word(code, offset)
            .is_some_and(|word| word & 0x3b00_0000 == 0x3900_0000 && register(word, 5) == base)
    })
}

/// Erratum 835769: a 64-bit multiply-accumulate straight after a load, store or prefetch, unless it
/// has to wait for what was loaded.
#[inline]
fn has_wrong_product(first: u32, second: u32) -> bool {
    // madd and msub, and their signed and unsigned long forms. Adding zero is a plain multiplication.
    matches!(second >> 21, 0x4d8 | 0x4d9 | 0x4dd)
        && register(second, 10) != ZERO_REGISTER
        && is_load_or_store(first)
        && ![5, 10, 16].into_iter().any(|position| loads(first, register(second, position)))
}
