//! What the linker knows of code that shrinks once addresses are known. Only RISC-V has any.

pub use super::riscv::choose::LowParts;
pub use super::riscv::code::{Code, Freedom};
use crate::attributes::BuildAttributes;

/// What a link needs to know of a CPU with such code.
pub struct Shrinking {
    /// Shrinking moves code by a multiple of this, in a program with the given `e_flags`.
    pub instruction_alignment: fn(flags: u32) -> u64,
    /// The symbol whose value start-up code keeps in a register. One instruction reaches the data near it.
    pub global_pointer: &'static str,
    /// Whether a program with these attributes leaves that register free.
    pub allows_global_pointer: fn(&BuildAttributes) -> bool,
    /// The first statements in `.data`. They keep it even if it is empty, so that `-Tdata` moves the small data too.
    pub data_start: &'static str,
    /// The statements for small variables, which go between `.data` and `.bss`.
    pub small_data: &'static str,
    /// The statements after `.bss`, which define the global pointer.
    pub after_data: &'static str,
}

/// What one round of layout lets [`Code::choose`] do.
#[derive(Clone, Copy)]
pub struct Round {
    /// `None` if it is not to be used.
    pub global_pointer: Option<u64>,
    /// The sizes have settled. Only now are the instructions that keep their size given their forms.
    pub is_last: bool,
    pub may_shrink: bool,
    /// Whether an instruction that has to grow back stays that long.
    pub is_growth_final: bool,
    /// A form is chosen only if it would reach with its target this much further away.
    pub margin: u64,
}

/// Why a section cannot be read as [`Code`].
#[derive(Clone, Copy)]
pub enum Fault {
    /// The relocated bytes are not in the section, or overlap others.
    Outside,
    /// A relocation is for the low part of a value, and the instruction that it names has no high part.
    NoHighPart,
}

/// How the bytes of a section have moved. Each entry starts a stretch that is copied whole, and has its offsets in
/// the input and in the output.
#[derive(Clone, Default)]
pub struct Shifts(Vec<(u32, u32)>);

impl Shifts {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn push(&mut self, input: u32, output: u32) {
        self.0.push((input, output));
    }

    /// The output's offset for one in the input. That of a removed byte is the one of the next byte that stays.
    #[inline]
    pub fn apply(&self, offset: u64) -> u64 {
        let after = self.0.partition_point(|&(input, _)| i64::from(input) <= offset.cast_signed());
        let (input, output) = after.checked_sub(1).map_or((0, 0), |index| self.0[index]);
        let moved = offset.wrapping_sub(input.into()).wrapping_add(output.into()).cast_signed();
        self.0.get(after).map_or(moved, |&(_, next)| moved.min(next.into())).cast_unsigned()
    }
}
