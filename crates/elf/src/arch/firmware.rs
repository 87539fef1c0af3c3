//! What only some microcontrollers' ABIs ask of a linker, described so that it need not know which.

use super::expr::Field;

/// The table through which exceptions find how to unwind each function, in place of `.eh_frame`.
///
/// An entry is two words. The first is the distance to a function, and the entry holds for all code up to the
/// next entry's. The second is the steps for unwinding, or the distance to a longer record of them.
pub struct UnwindIndex {
    pub section_type: u32,
    pub section_name: &'static [u8],
    pub segment_type: u32,
    /// The symbols at its start and its end.
    pub bounds: [&'static [u8]; 2],
    /// The default script's statements for it and for the longer records.
    pub statements: &'static str,
    /// Where a word keeps a distance.
    pub distance: Field,
    /// The second word for code that cannot be unwound.
    pub cannot_unwind: u32,
}

impl UnwindIndex {
    pub const ENTRY_SIZE: usize = 8;
}

/// The only places at which code outside a CPU's secure state may enter it. Each is a few instructions that switch
/// state and jump to an *entry function*.
pub struct SecureGateways {
    pub section_name: &'static str,
    /// The compiler marks an entry function with a second symbol, whose name has this in front.
    pub prefix: &'static [u8],
    pub code: &'static [u8],
    /// The offset, type and addend of the relocation that points a gateway at its function.
    pub jump: (u64, u32, i64),
    /// The CPU gives out secure memory in blocks of this size, so the section starts and ends on one.
    pub alignment: u64,
}
