//! Everything that depends on the CPU. A CPU's module classifies relocations and encodes
//! instructions; what a relocation needs and what its value is are decided in `reloc`.

pub mod aarch64;
pub mod expr;
pub mod settings;
pub mod x86_64;

use crate::properties::{Combination, GnuProperties};
use expr::{Field, Overflow, RelocExpr};
use relink_diagnostic::Diagnostic;
use settings::CpuSettings;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Arch {
    X86_64,
    AArch64,
}

/// Calls the function of the same name in the CPU's module.
macro_rules! dispatch {
    ($arch:expr, $($item:tt)*) => {
        match $arch {
            Arch::X86_64 => x86_64::$($item)*,
            Arch::AArch64 => aarch64::$($item)*,
        }
    };
}

/// The same for what only some CPUs have. The others give `$otherwise`.
macro_rules! dispatch_or {
    ($arch:expr, $otherwise:expr, $($item:tt)*) => {
        match $arch {
            Arch::X86_64 => $otherwise,
            Arch::AArch64 => aarch64::$($item)*,
        }
    };
}

/// The constants of a processor ABI.
pub struct Abi {
    pub name: &'static str,
    /// What Rust and Debian call the CPU.
    pub triple_name: &'static str,
    pub machine: u16,
    pub emulations: &'static [&'static str],
    pub output_format: &'static str,
    /// What `OUTPUT_ARCH` calls the CPU.
    pub output_arch: &'static str,
    pub dynamic_linker: &'static str,
    pub image_base: u64,
    pub max_page_size: u64,
    pub common_page_size: u64,
    /// Fills the gaps between functions.
    pub trap: u8,
    /// Fills the gaps in `.init` and `.fini`, which run from top to bottom.
    pub no_operation: &'static [u8],
    /// The section flag of data that 32-bit offsets need not reach.
    pub large_flag: u64,
    /// Where the default layout puts such data, after everything else.
    pub large_sections: &'static str,
    /// The words of `.got.plt` that the dynamic linker uses.
    pub reserved_plt_slots: u64,
    /// Whether `_GLOBAL_OFFSET_TABLE_` is the start of `.got.plt` rather than of `.got`.
    pub got_symbol_is_in_got_plt: bool,
    /// How far a PLT entry can be from its slot.
    pub plt_reach: u64,
    /// The bit of `st_other` for functions whose arguments lazy binding would destroy.
    pub variant_call_flag: u8,
    /// `None` if the CPU needs neither thunks nor veneers.
    pub stubs: Option<Stubs>,
    pub dynamic: DynamicRelocations,
}

/// What thunks and veneers are made of.
pub struct Stubs {
    /// How far a jump or a call can go, either way.
    pub reach: u64,
    pub instruction_size: u64,
    /// The mapping symbol that says that code follows.
    pub code_marker: &'static [u8],
    /// Marks a place where a thunk's indirect branch may land.
    pub landing_pad: &'static [u8],
    /// Whether code starts with such a mark.
    pub has_landing_pad: fn(&[u8]) -> bool,
    pub write_jump: fn(distance: u64, &mut [u8]) -> Result<(), Overflow>,
    /// Appends a thunk. With `is_fixed`, it may hold an absolute address.
    pub write_thunk: fn(address: u64, destination: u64, is_fixed: bool, &mut Vec<u8>) -> Result<(), Overflow>,
}

impl Stubs {
    /// Where the veneers start, after a section of this size.
    pub fn first_veneer(&self, size: u64) -> u64 {
        size.next_multiple_of(self.instruction_size) + self.instruction_size
    }

    /// The instruction, and a jump back.
    pub fn veneer_size(&self) -> u64 {
        2 * self.instruction_size
    }
}

/// An instruction's use of a place in its own section, which takes no relocation.
pub struct Reference {
    /// From the start of the instruction.
    pub distance: i64,
    /// Otherwise it takes the address.
    pub is_call: bool,
}

pub struct DynamicRelocations {
    pub absolute: u32,
    pub relative: u32,
    pub global_data: u32,
    pub jump_slot: u32,
    pub copy: u32,
    pub indirect: u32,
    pub module: u32,
    pub module_offset: u32,
    pub thread_offset: u32,
    pub descriptor: u32,
}

/// A cheaper way to reach a symbol, which the linker has found to be possible.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// By its address, not through the GOT.
    Direct,
    /// At an offset from the thread pointer that the GOT holds.
    InitialExec,
    /// At an offset from the thread pointer that is known now.
    LocalExec,
    /// Not at all: it is a weak symbol that nothing defines.
    Absent,
}

/// The instructions around a relocation, rewritten for a [`Goal`].
pub struct Relaxation {
    pub expr: RelocExpr,
    /// How far the relocated field moves.
    pub shift: i8,
    pub addend: i64,
    pub rewrite: Rewrite,
    /// The next relocation belonged to a call that is now gone.
    pub skips_next: bool,
}

#[derive(Clone, Copy)]
pub enum Rewrite {
    None,
    /// Bytes that start this far before the relocation's offset.
    Sequence(u8, &'static [u8]),
    /// The same, for the first so many of up to four computed bytes.
    Computed(u8, [u8; 4], u8),
}

impl Rewrite {
    /// The same bytes, for a field that has moved by `shift`.
    #[inline]
    pub fn moved_by(self, shift: i8) -> Self {
        match self {
            Self::None => self,
            Self::Sequence(before, bytes) => Self::Sequence(before.wrapping_add_signed(shift), bytes),
            Self::Computed(before, bytes, length) => {
                Self::Computed(before.wrapping_add_signed(shift), bytes, length)
            }
        }
    }

    /// [`Arch::relax`] has checked that the bytes are inside `code`.
    #[inline]
    pub fn apply(&self, code: &mut [u8], offset: usize) {
        let (before, bytes) = match self {
            Self::None => return,
            Self::Sequence(before, bytes) => (before, *bytes),
            Self::Computed(before, bytes, length) => (before, &bytes[..usize::from(*length)]),
        };
        code[offset - usize::from(*before)..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// How PLT entries look in one program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct PltStyle {
    pub header_size: u64,
    pub entry_size: u64,
    /// Indirect branches may land only on marked instructions.
    pub has_landing_pads: bool,
    /// The dynamic linker signs the slots, and each entry checks its own.
    pub authenticates: bool,
}

/// The addresses that one PLT entry is made from.
pub struct PltEntry {
    pub header: u64,
    pub address: u64,
    /// Its word of `.got.plt`.
    pub slot: u64,
    pub relocation_index: u32,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::AArch64];

    #[inline]
    pub fn abi(self) -> &'static Abi {
        dispatch!(self, ABI)
    }

    pub fn name(self) -> &'static str {
        self.abi().name
    }

    pub fn machine(self) -> u16 {
        self.abi().machine
    }

    pub fn from_machine(machine: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.machine() == machine)
    }

    pub fn from_emulation(emulation: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.abi().emulations.contains(&emulation))
    }

    pub fn host() -> Option<Self> {
        Self::ALL.into_iter().find(|arch| arch.abi().triple_name == std::env::consts::ARCH)
    }

    /// Where `-l` looks after the `-L` folders.
    pub fn library_folders(self) -> impl Iterator<Item = PathBuf> {
        let own = format!("lib/{}-linux-gnu", self.abi().triple_name);
        let roots = ["/usr/local", "/", "/usr"].map(PathBuf::from);
        [own, "lib64".into(), "lib".into()]
            .into_iter()
            .flat_map(move |folder| roots.clone().map(|root| root.join(&folder)))
    }

    #[inline]
    pub fn classify(self, relocation_type: u32) -> Option<RelocExpr> {
        dispatch!(self, classify(relocation_type))
    }

    pub fn relocation_name(self, relocation_type: u32) -> String {
        dispatch!(self, relocation_name(relocation_type))
            .map_or_else(|| format!("type {relocation_type}"), str::to_owned)
    }

    /// `None` if the instructions are not ones that can be rewritten.
    #[inline]
    pub fn relax(
        self,
        goal: Goal,
        relocation_type: u32,
        code: &[u8],
        offset: usize,
        addend: i64,
    ) -> Option<Relaxation> {
        dispatch!(self, relax(goal, relocation_type, code, offset, addend))
    }

    /// Stores a value in a field of an instruction, and leaves its other bits alone. What the field
    /// held before does not matter.
    #[inline]
    pub fn encode(self, field: u8, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
        dispatch!(self, encode(field, value, bytes))
    }

    /// What a field's values have to be a multiple of.
    pub fn field_alignment(self, field: Field) -> u64 {
        let index = field.0.checked_sub(Field::INSTRUCTION);
        index.map_or(1, |index| dispatch_or!(self, 1, field_alignment(index)))
    }

    /// What to do about a value that does not fit.
    pub fn range_hint(self, relocation_type: u32) -> &'static str {
        dispatch!(self, range_hint(relocation_type))
    }

    /// How far a branch reaches, if it is one that may go through a thunk.
    #[inline]
    pub fn branch_reach(self, field: Field) -> Option<u64> {
        dispatch_or!(self, None, branch_reach(field))
    }

    /// Whether the options ask for any erratum to be worked around.
    pub fn has_errata(self, settings: &CpuSettings) -> bool {
        dispatch_or!(self, false, has_errata(settings))
    }

    /// The options less the errata that stay with the code wherever it is put.
    #[inline]
    pub fn without_fixed_errata(self, settings: &CpuSettings) -> CpuSettings {
        dispatch_or!(self, settings.clone(), without_fixed_errata(settings))
    }

    /// Visits the offset of each instruction that would set off an erratum if `code` were at `address`.
    /// It can run from any other address instead.
    #[inline]
    pub fn find_erratum_sites(
        self,
        settings: &CpuSettings,
        code: &[u8],
        address: u64,
        visit: impl FnMut(usize),
    ) {
        dispatch_or!(self, (), find_erratum_sites(settings, code, address, visit));
    }

    /// Whether a mapping symbol says that data follows, or else code. `None` for any other symbol.
    pub fn data_marker(self, name: &[u8]) -> Option<bool> {
        dispatch_or!(self, None, data_marker(name))
    }

    /// Whether the addend of a relocation in code is less by the distance to the instruction's end.
    pub fn counts_from_next_instruction(self, relocation_type: u32) -> bool {
        dispatch!(self, counts_from_next_instruction(relocation_type))
    }

    /// Whether the instruction with such a relocation at `offset` stores a constant, which follows the field.
    pub fn stores_constant(self, code: &[u8], offset: usize) -> bool {
        dispatch!(self, stores_constant(code, offset))
    }

    /// Whether a relocation that follows these bytes of code is that of a call or a jump.
    pub fn is_call(self, relocation_type: u32, before: &[u8]) -> bool {
        dispatch!(self, is_call(relocation_type, before))
    }

    /// What the bytes at `offset` refer to, if they look like an instruction that needs no relocation to.
    #[inline]
    pub fn reference_at(self, code: &[u8], offset: usize) -> Option<Reference> {
        dispatch!(self, reference_at(code, offset))
    }

    /// The offsets of the operands in `code` that lead to `target`, which counts from the code's start.
    pub fn operands_naming(self, code: &[u8], target: u64) -> Vec<usize> {
        dispatch!(self, operands_naming(code, target))
    }

    /// Where the thread pointer would be if the executable's TLS block were at its own addresses.
    pub fn thread_pointer(self, start: u64, size: u64, alignment: u64) -> u64 {
        dispatch!(self, thread_pointer(start, size, alignment))
    }

    pub fn property_combination(self, property: u32) -> Option<Combination> {
        Combination::generic(property).or_else(|| dispatch!(self, property_combination(property)))
    }

    /// Adds the properties that options force.
    pub fn force_properties(self, settings: &CpuSettings, properties: &mut GnuProperties) {
        dispatch!(self, force_properties(settings, properties));
    }

    /// Complains, if asked to, of an object that lacks a protection.
    pub fn report_properties(self, settings: &CpuSettings, properties: &GnuProperties) -> Option<Diagnostic> {
        dispatch!(self, report_properties(settings, properties))
    }

    pub fn plt_style(self, settings: &CpuSettings, properties: &GnuProperties) -> PltStyle {
        dispatch!(self, plt_style(settings, properties))
    }

    /// The entries of `.dynamic` that tell the dynamic linker how to treat the PLT. They have no values.
    pub fn dynamic_tags(self, style: PltStyle, has_variant_calls: bool) -> Vec<u32> {
        dispatch_or!(self, Vec::new(), dynamic_tags(style, has_variant_calls))
    }

    pub fn write_plt_header(self, style: PltStyle, address: u64, slots: u64, out: &mut Vec<u8>) {
        dispatch!(self, write_plt_header(style, address, slots, out));
    }

    /// `out` holds the PLT so far. Returns what the entry's slot holds until it is bound.
    pub fn write_plt_entry(self, style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
        dispatch!(self, write_plt_entry(style, entry, out))
    }
}
