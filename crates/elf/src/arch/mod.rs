//! Everything that depends on the CPU.
//!
//! A CPU's module says what each relocation type means, as a [`RelocExpr`], and encodes instructions. The
//! linker's `stages/reloc` then decides, in the same way for every CPU, what a relocation needs and what its
//! value is.

pub mod aarch64;
mod arm;
pub mod expr;
mod firmware;
pub mod plt;
pub mod riscv;
pub mod settings;
pub mod shrinking;
pub mod x86_64;

pub use firmware::{SecureGateways, UnwindIndex};

use crate::attributes::{AttributeRules, BuildAttributes};
use crate::encoding::{Class, Encoding};
use crate::properties::{Combination, GnuProperties};
use expr::{Field, Overflow, RelocExpr};
use relink_diagnostic::Diagnostic;
use settings::CpuSettings;
use shrinking::Shrinking;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Arch {
    X86_64,
    AArch64,
    Arm,
    RiscV32,
    RiscV64,
}

/// Calls the function of the same name in the CPU's module.
macro_rules! dispatch {
    ($arch:expr, $($item:tt)*) => {
        match $arch {
            Arch::X86_64 => x86_64::$($item)*,
            Arch::AArch64 => aarch64::$($item)*,
            Arch::Arm => arm::$($item)*,
            Arch::RiscV32 => riscv::rv32::$($item)*,
            Arch::RiscV64 => riscv::$($item)*,
        }
    };
}

/// Like `dispatch!`, for a function that only the listed CPUs have. For the others the result is `$otherwise`.
macro_rules! dispatch_or {
    ($arch:expr, $otherwise:expr, [$($cpu:ident),*], $function:ident $arguments:tt) => {
        match $arch {
            $(Arch::$cpu => module_of::$cpu::$function $arguments,)*
            _ => $otherwise,
        }
    };
}

mod module_of {
    pub(super) use super::{
        aarch64 as AArch64, arm as Arm, riscv as RiscV64, riscv::rv32 as RiscV32, x86_64 as X86_64,
    };
}

/// The constants of a processor ABI.
pub struct Abi {
    pub name: &'static str,
    /// What Rust and Debian call the CPU.
    pub triple_name: &'static str,
    pub machine: u16,
    pub encoding: Encoding,
    /// Relink links it for the sake of firmware, and makes only static programs, which are never updated.
    pub is_firmware: bool,
    /// `None` if the output has neither build attributes nor `e_flags`.
    pub attributes: Option<AttributeRules>,
    /// What `-m` calls the CPU.
    pub emulations: &'static [&'static str],
    pub output_format: &'static str,
    /// What `OUTPUT_ARCH` calls the CPU.
    pub output_arch: &'static str,
    pub dynamic_linker: &'static str,
    /// Where an executable starts, unless it is position-independent.
    pub image_base: u64,
    /// The largest page size that a kernel may use. Segments are aligned to it, so that any kernel can map them.
    pub max_page_size: u64,
    pub common_page_size: u64,
    /// Fills the gaps between functions, so that a stray jump there faults.
    pub trap: u8,
    /// Fills the gaps in `.init` and `.fini`. Each is one function made of many inputs, so its gaps are executed.
    pub no_operation: &'static [u8],
    /// The flag of sections that code reaches by 64-bit addresses, so that they can be more than 2 GiB away.
    pub large_flag: u64,
    /// The default script's statements for such data. They come last, to keep the others close together.
    pub large_sections: &'static str,
    /// How many words at the start of `.got.plt` are the dynamic linker's, for lazy binding.
    pub reserved_plt_slots: u64,
    /// Whether `_GLOBAL_OFFSET_TABLE_` is the start of `.got.plt` rather than of `.got`.
    pub got_symbol_is_in_got_plt: bool,
    /// How far a PLT entry can be from its slot.
    pub plt_reach: u64,
    /// The bit of `st_other` that marks a function with arguments in unusual registers. Lazy binding would
    /// overwrite those, so the dynamic linker has to bind it at start-up.
    pub variant_call_flag: u8,
    /// How far into a module's TLS block the offsets that `__tls_get_addr` takes count from.
    pub module_offset_bias: u64,
    /// `None` unless the linker shortens the CPU's code.
    pub shrinking: Option<Shrinking>,
    /// `None` if the CPU needs neither thunks nor veneers.
    pub stubs: Option<Stubs>,
    pub dynamic: DynamicRelocations,
}

/// The code that the linker adds on a CPU with short branches or with errata.
///
/// A *thunk* is placed within reach of a branch whose destination is too far away, and jumps on from there. A
/// *veneer* holds an instruction that was moved out of a sequence which the CPU gets wrong, and jumps back.
pub struct Stubs {
    /// How far the shortest branch that may go through a thunk reaches, either way.
    pub reach: u64,
    /// How far past its own start a branch counts from. Its addend makes up for that.
    pub pc_bias: u64,
    /// The size of a jump, and the alignment of thunks.
    pub instruction_size: u64,
    /// The mapping symbol that tells a disassembler that code follows.
    pub code_marker: &'static [u8],
    /// The instruction that an indirect branch must land on, in a program with branch protection.
    pub landing_pad: &'static [u8],
    /// Whether code starts with a landing pad.
    pub has_landing_pad: fn(&[u8]) -> bool,
    pub write_jump: fn(distance: u64, &mut [u8]) -> Result<(), Overflow>,
    /// Appends a thunk, and returns the size of its code. Any bytes after that are data.
    pub write_thunk: fn(address: u64, destination: u64, ThunkStyle, &mut Vec<u8>) -> Result<u64, Overflow>,
}

/// What a thunk may rely on.
#[derive(Clone, Copy)]
pub struct ThunkStyle<'a> {
    /// The program is never moved, so an absolute address may be used.
    pub is_fixed: bool,
    /// The code's memory cannot be read, so the thunk may hold no data.
    pub is_execute_only: bool,
    pub attributes: &'a BuildAttributes,
}

impl Stubs {
    /// The offset of the first veneer after a section of this size. A jump over the veneers comes before it.
    pub fn first_veneer(&self, size: u64) -> u64 {
        size.next_multiple_of(self.instruction_size) + self.instruction_size
    }

    /// A veneer is the moved instruction and a jump back.
    pub fn veneer_size(&self) -> u64 {
        2 * self.instruction_size
    }
}

/// An instruction's reference into its own section. The assembler knows that distance, and leaves no relocation.
pub struct Reference {
    /// From the start of the instruction.
    pub distance: i64,
    /// Otherwise it takes the address.
    pub is_call: bool,
}

/// The CPU's numbers for the relocations that the dynamic linker applies, by what each one stores.
pub struct DynamicRelocations {
    /// A symbol's address plus the addend.
    pub absolute: u32,
    /// The address at which this module was loaded, plus the addend. It takes no search for a symbol.
    pub relative: u32,
    /// A symbol's address, in a GOT slot.
    pub global_data: u32,
    /// A function's address, in the slot of its PLT entry. The search may wait until the first call.
    pub jump_slot: u32,
    /// The initial value of a library's variable, in the space that the executable has set aside for it.
    pub copy: u32,
    /// What an ifunc's resolver returns. The addend is the resolver's address.
    pub indirect: u32,
    /// The number of the module that has a thread-local variable.
    pub module: u32,
    /// A thread-local's offset in its module's TLS block.
    pub module_offset: u32,
    /// A thread-local's offset from the thread pointer.
    pub thread_offset: u32,
    /// Two words: a function that returns that offset, and its argument.
    pub descriptor: u32,
}

impl DynamicRelocations {
    /// For firmware.
    const NONE: Self = Self {
        absolute: 0,
        relative: 0,
        global_data: 0,
        jump_slot: 0,
        copy: 0,
        indirect: 0,
        module: 0,
        module_offset: 0,
        thread_offset: 0,
        descriptor: 0,
    };
}

/// A cheaper way to reach a symbol than the one that was compiled. A compiler must allow for a symbol being in
/// any module. The linker knows where it is, and may rewrite the instructions: that is *relaxation*.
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
    /// The next relocation is to be ignored: it was for a call of `__tls_get_addr`, which the rewrite removes.
    pub skips_next: bool,
}

#[derive(Clone, Copy)]
pub enum Rewrite {
    None,
    /// How far before the relocation's offset the new bytes start, and those bytes.
    Sequence(u8, &'static [u8]),
    /// The same for bytes that depend on the old ones. The last number says how many of the four are used.
    Computed(u8, [u8; 4], u8),
    /// The same for up to six bytes.
    Long(u8, [u8; 6], u8),
}

impl Rewrite {
    /// The same rewrite, counted from a field that has moved by `shift`.
    #[inline]
    pub fn moved_by(self, shift: i8) -> Self {
        match self {
            Self::None => self,
            Self::Sequence(before, bytes) => Self::Sequence(before.wrapping_add_signed(shift), bytes),
            Self::Long(before, bytes, length) => Self::Long(before.wrapping_add_signed(shift), bytes, length),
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
            Self::Long(before, bytes, length) => (before, &bytes[..usize::from(*length)]),
        };
        code[offset - usize::from(*before)..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// How PLT entries look in one program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct PltStyle {
    pub header_size: u64,
    pub entry_size: u64,
    /// The program has branch protection (IBT or BTI): an indirect branch faults unless it lands on a marked
    /// instruction.
    pub has_landing_pads: bool,
    /// Pointer authentication: the dynamic linker signs each slot, and the entry checks that before it jumps.
    pub authenticates: bool,
}

/// The addresses that one PLT entry is made from. The entry jumps to the address in its slot. With lazy binding,
/// that leads at first to the PLT's header, which has the dynamic linker find the function and fill the slot.
pub struct PltEntry {
    pub header: u64,
    pub address: u64,
    /// Its word of `.got.plt`.
    pub slot: u64,
    pub relocation_index: u32,
}

/// The addend of a `REL` relocation, which the bytes at the start of `field` hold. `None` if the CPU is not
/// known, or the field is cut short. It takes an ELF machine, since a CPU can be read without being linked.
pub fn implicit_addend(machine: u16, relocation_type: u32, field: &[u8]) -> Option<i64> {
    match machine {
        crate::records::EM_ARM => arm::implicit_addend(relocation_type, field),
        _ => None,
    }
}

/// The offsets in `code` at which `reference_at` finds an instruction that leads to `destination`.
fn references_to(
    code: &[u8],
    destination: u64,
    reference_at: fn(&[u8], usize) -> Option<Reference>,
) -> Vec<usize> {
    let leads_there = |&offset: &usize| {
        reference_at(code, offset)
            .is_some_and(|to| (offset as u64).wrapping_add_signed(to.distance) == destination)
    };
    (0..code.len()).step_by(2).filter(leads_there).collect()
}

impl Arch {
    pub const ALL: [Self; 5] = [Self::X86_64, Self::AArch64, Self::Arm, Self::RiscV32, Self::RiscV64];

    #[inline]
    pub fn abi(self) -> &'static Abi {
        dispatch!(self, ABI)
    }

    #[inline(always)]
    pub fn encoding(self) -> Encoding {
        dispatch!(self, ABI.encoding)
    }

    /// The field of a pointer, which is the only one that the dynamic linker can relocate.
    #[inline(always)]
    pub fn address_field(self) -> Field {
        match self.encoding().class {
            Class::Elf32 => Field::EITHER32,
            Class::Elf64 => Field::WORD64,
        }
    }

    pub fn name(self) -> &'static str {
        self.abi().name
    }

    pub fn machine(self) -> u16 {
        self.abi().machine
    }

    pub fn is_firmware(self) -> bool {
        self.abi().is_firmware
    }

    /// Whether no system loads its programs. RISC-V's may be for Linux, and then need their headers in memory,
    /// RELRO and ifuncs.
    pub fn is_only_firmware(self) -> bool {
        self == Self::Arm
    }

    /// Addresses and distances are counted modulo the size of the address space. This gives the equal value that
    /// is nearest to zero.
    #[inline]
    pub fn wrap(self, value: u64) -> u64 {
        match self.encoding().class {
            Class::Elf32 => i64::from(value as i32).cast_unsigned(),
            Class::Elf64 => value,
        }
    }

    /// The CPU of a file with this `e_machine` and class.
    pub fn from_machine(machine: u16, class: Class) -> Option<Self> {
        Self::ALL.into_iter().find(|arch| (arch.machine(), arch.encoding().class) == (machine, class))
    }

    /// Whether a file with this `e_machine` names no CPU at all.
    pub fn is_unspecified(machine: u16) -> bool {
        machine == crate::EM_NONE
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
            .filter(move |_| !self.is_firmware())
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

    /// How to rewrite the instructions of the relocation at `offset`. `None` if they are not a sequence that the
    /// ABI lets a linker change.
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

    /// Stores the addend of a `REL` relocation in its field, for a later link to read.
    pub fn store_addend(self, field: Field, addend: i64, bytes: &mut [u8]) -> Result<(), Overflow> {
        dispatch_or!(self, Err(Overflow), [Arm], store_addend(field, addend, bytes))
    }

    /// What a field's values have to be a multiple of.
    pub fn field_alignment(self, field: Field) -> u64 {
        let index = field.0.checked_sub(Field::INSTRUCTION);
        index.map_or(1, |index| {
            dispatch_or!(self, 1, [AArch64, Arm, RiscV32, RiscV64], field_alignment(index))
        })
    }

    /// Advice for the user whose relocation is out of range.
    pub fn range_hint(self, relocation_type: u32) -> &'static str {
        dispatch!(self, range_hint(relocation_type))
    }

    /// How far a branch reaches, if it is one that may go through a thunk.
    #[inline]
    pub fn branch_reach(self, field: Field) -> Option<u64> {
        dispatch_or!(self, None, [AArch64, Arm], branch_reach(field))
    }

    /// The bit of a function's address that tells its instruction set, and is no part of its place. Zero if the
    /// CPU has none.
    #[inline]
    pub fn mode_bit(self) -> u64 {
        u64::from(self == Self::Arm)
    }

    /// The type and addend that do what a relocation means, given the options and whether its symbol has the
    /// [`Arch::mode_bit`]. The symbol's address is taken to include that bit.
    pub fn settle_relocation(
        self,
        settings: &CpuSettings,
        given: (u32, i64),
        has_mode_bit: &dyn Fn() -> bool,
    ) -> (u32, i64) {
        dispatch_or!(self, given, [Arm], settle_relocation(settings, given, has_mode_bit))
    }

    /// Whether a mapping symbol starts code in an instruction set that the CPU lacks.
    pub fn marks_unusable_code(self, name: &[u8]) -> bool {
        dispatch_or!(self, false, [Arm], marks_unusable_code(name))
    }

    #[inline]
    pub fn unwind_index(self) -> Option<&'static UnwindIndex> {
        (self == Self::Arm).then_some(&arm::UNWIND_INDEX)
    }

    pub fn secure_gateways(self) -> Option<&'static SecureGateways> {
        (self == Self::Arm).then_some(&arm::SECURE_GATEWAYS)
    }

    /// Whether the options ask for any erratum to be worked around.
    pub fn has_errata(self, settings: &CpuSettings) -> bool {
        dispatch_or!(self, false, [AArch64], has_errata(settings))
    }

    /// The settings with only those errata that depend on the code's address.
    #[inline]
    pub fn without_fixed_errata(self, settings: &CpuSettings) -> CpuSettings {
        dispatch_or!(self, settings.clone(), [AArch64], without_fixed_errata(settings))
    }

    /// Visits the offset of each instruction that would set off an erratum if `code` were at `address`.
    /// Moving that instruction to a veneer avoids it.
    #[inline]
    pub fn find_erratum_sites(
        self,
        settings: &CpuSettings,
        code: &[u8],
        address: u64,
        visit: impl FnMut(usize),
    ) {
        dispatch_or!(self, (), [AArch64], find_erratum_sites(settings, code, address, visit));
    }

    /// Mapping symbols mark where data starts among code, and where code resumes. This is true for the former,
    /// false for the latter, and `None` for any other symbol.
    pub fn data_marker(self, name: &[u8]) -> Option<bool> {
        dispatch_or!(self, None, [AArch64], data_marker(name))
    }

    /// Whether the CPU counts this relocation's distance from the end of the instruction. ELF counts from the
    /// field, so the addend includes the difference: a plain call of `f` is `f - 4`.
    pub fn counts_from_next_instruction(self, relocation_type: u32) -> bool {
        dispatch!(self, counts_from_next_instruction(relocation_type))
    }

    /// Whether the instruction whose field is at `offset` stores a constant. The constant follows the field, and
    /// makes that difference larger.
    pub fn stores_constant(self, code: &[u8], offset: usize) -> bool {
        dispatch_or!(self, false, [X86_64, AArch64], stores_constant(code, offset))
    }

    /// Whether a relocation that follows these bytes of code is that of a call or a jump.
    pub fn is_call(self, relocation_type: u32, before: &[u8]) -> bool {
        dispatch!(self, is_call(relocation_type, before))
    }

    /// What the bytes at `offset` refer to, if they look like an instruction with a distance already filled in.
    #[inline]
    pub fn reference_at(self, code: &[u8], offset: usize) -> Option<Reference> {
        dispatch_or!(self, None, [X86_64, AArch64, RiscV32, RiscV64], reference_at(code, offset))
    }

    /// The offsets of the operands in `code` that lead to `destination`, which counts from the start of `code`.
    pub fn operands_naming(self, code: &[u8], destination: u64) -> Vec<usize> {
        dispatch_or!(
            self,
            Vec::new(),
            [X86_64, AArch64, RiscV32, RiscV64],
            operands_naming(code, destination)
        )
    }

    /// Each thread has a copy of the executable's TLS block, at a distance from its thread pointer that the ABI
    /// fixes. This is the thread pointer for a block at `start`.
    pub fn thread_pointer(self, start: u64, size: u64, alignment: u64) -> u64 {
        dispatch!(self, thread_pointer(start, size, alignment))
    }

    /// The version of glibc that a module with TLS descriptors should need. Before it, the functions behind
    /// them could overwrite vector registers.
    pub fn tls_descriptor_version(self) -> Option<&'static [u8]> {
        (self == Self::X86_64).then_some(b"GLIBC_ABI_GNU2_TLS")
    }

    /// `-fsplit-stack`: makes the check at the start of a function ask for room for callees that have no such
    /// check. Returns `false`, and changes nothing, if `code` does not start with one.
    pub fn widen_stack_check(self, code: &mut [u8]) -> bool {
        self == Self::X86_64 && x86_64::split_stack::widen_check(code)
    }

    /// `None` if SFrame is not defined for the CPU.
    pub fn sframe_abi(self) -> Option<crate::sframe::Abi> {
        use crate::records::*;
        let (identity, relocations) = match self.machine() {
            EM_X86_64 => ([3, 0, -8i8 as u8], [R_X86_64_PC32, R_X86_64_PC64]),
            EM_AARCH64 => ([2, 0, 0], [R_AARCH64_PREL32, R_AARCH64_PREL64]),
            _ => return None,
        };
        Some(crate::sframe::Abi { identity, relocations })
    }

    pub fn property_combination(self, property: u32) -> Option<Combination> {
        Combination::generic(property).or_else(|| {
            dispatch_or!(self, None, [X86_64, AArch64, RiscV32, RiscV64], property_combination(property))
        })
    }

    /// Adds the GNU properties that a section stands for, if it holds the CPU's build attributes. `None` if
    /// those are damaged.
    pub fn read_attributes(
        self,
        section_type: u32,
        section: &[u8],
        properties: &mut GnuProperties,
    ) -> Option<()> {
        dispatch_or!(self, Some(()), [AArch64], read_attributes(section_type, section, properties))
    }

    /// Adds the GNU properties that options demand, whatever the objects have.
    pub fn force_properties(self, settings: &CpuSettings, properties: &mut GnuProperties) {
        dispatch_or!(self, (), [X86_64, AArch64], force_properties(settings, properties));
    }

    /// The report that an option asks for, if an object was compiled without branch protection.
    pub fn report_properties(self, settings: &CpuSettings, properties: &GnuProperties) -> Vec<Diagnostic> {
        dispatch_or!(self, Vec::new(), [X86_64, AArch64], report_properties(settings, properties))
    }

    /// For `-z isa-level-report`: the levels of the instruction set that an object needs, and those that it uses.
    pub fn isa_levels(self, properties: &GnuProperties) -> [Vec<&'static str>; 2] {
        dispatch_or!(self, Default::default(), [X86_64], isa_levels(properties))
    }

    /// Gives a relaxed call another padding than the usual one. Any other relaxation stays as it is.
    pub fn pad_call(self, relaxation: Relaxation, padding: settings::CallPadding) -> Relaxation {
        dispatch_or!(self, relaxation, [X86_64], pad_call(relaxation, padding))
    }

    /// The type of the dynamic relocation that fills in an address or a distance of 32 bits.
    pub fn narrow_dynamic_type(self, expr: RelocExpr) -> Option<u32> {
        dispatch_or!(self, None, [X86_64], narrow_dynamic_type(expr))
    }

    pub fn plt_style(self, settings: &CpuSettings, properties: &GnuProperties) -> PltStyle {
        dispatch_or!(
            self,
            PltStyle::default(),
            [X86_64, AArch64, RiscV32, RiscV64],
            plt_style(settings, properties)
        )
    }

    /// The entries of `.dynamic` that tell the dynamic linker how to treat the PLT. They have no values.
    pub fn dynamic_tags(self, style: PltStyle, has_variant_calls: bool) -> Vec<u32> {
        dispatch_or!(self, Vec::new(), [AArch64], dynamic_tags(style, has_variant_calls))
    }

    pub fn write_plt_header(self, style: PltStyle, address: u64, slots: u64, out: &mut Vec<u8>) {
        dispatch_or!(self, (), [X86_64, AArch64], write_plt_header(style, address, slots, out));
    }

    /// `out` holds the PLT so far. Returns what the entry's slot holds until it is bound.
    pub fn write_plt_entry(self, style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
        dispatch_or!(self, 0, [X86_64, AArch64, RiscV32, RiscV64], write_plt_entry(style, entry, out))
    }
}
