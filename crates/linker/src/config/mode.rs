//! The kind of output, as far as it decides how relocations are carried out.

use relink_elf::arch::Arch;

/// What a plan depends on besides the relocation and its target's class.
#[derive(Clone, Copy)]
pub struct OutputMode {
    pub arch: Arch,
    pub is_shared: bool,
    pub is_position_independent: bool,
    /// Whether the output has a `.dynamic` section.
    pub is_dynamic: bool,
    pub relaxes: bool,
    pub allows_copies: bool,
    /// Whether the site of a symbolic relocation holds its addend. That of a relative one always does.
    pub stores_addends: bool,
    /// Whether relative relocations go to `.relr.dyn` where they can.
    pub packs_relative: bool,
}
