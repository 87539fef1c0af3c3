//! The kind of output, as far as it decides how relocations are carried out.

use relink_elf::arch::Arch;
use relink_elf::arch::settings::CallPadding;

/// All that a relocation's plan depends on, besides the relocation itself and its symbol's flags.
#[derive(Clone, Copy)]
pub struct OutputMode {
    pub arch: Arch,
    pub is_shared: bool,
    pub is_position_independent: bool,
    /// Whether the output has a `.dynamic` section.
    pub is_dynamic: bool,
    pub relaxes: bool,
    pub allows_copies: bool,
    pub call_padding: Option<CallPadding>,
    /// `-z noreloc-overflow`: whether the dynamic linker may fill in fields of 32 bits.
    pub allows_narrow_addresses: bool,
    /// `--apply-dynamic-relocs`: whether a dynamic relocation against a symbol also has its addend stored in
    /// the relocated field. The field of a relative relocation always holds its value.
    pub stores_addends: bool,
    /// Whether relative relocations go to `.relr.dyn` where they can.
    pub packs_relative: bool,
}
