//! Everything that depends on the CPU. A CPU's module classifies relocations and encodes
//! instructions; what a relocation needs and what its value is are decided in `reloc`.

mod x86_64;

use crate::diagnostic::Diagnostic;
use crate::input::traits::{Combination, Traits};
use crate::options::CpuSettings;
use crate::reloc::formula::{Formula, Overflow};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Arch {
    X86_64,
}

/// Calls the function of the same name in the CPU's module.
macro_rules! dispatch {
    ($arch:expr, $($item:tt)*) => {
        match $arch {
            Arch::X86_64 => x86_64::$($item)*,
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
    pub dynamic_linker: &'static str,
    pub image_base: u64,
    pub max_page_size: u64,
    pub common_page_size: u64,
    /// Fills the gaps between functions.
    pub trap: u8,
    /// Fills the gaps in `.init` and `.fini`, which run from top to bottom.
    pub no_operation: &'static [u8],
    /// The section flag of data that 32-bit offsets need not reach.
    pub far_flag: u64,
    /// Where the default layout puts such data, after everything else.
    pub far_sections: &'static str,
    /// The words of `.got.plt` that the dynamic linker uses.
    pub reserved_plt_slots: u64,
    /// Whether `_GLOBAL_OFFSET_TABLE_` is the start of `.got.plt` rather than of `.got`.
    pub anchors_at_plt_slots: bool,
    pub dynamic: DynamicRelocations,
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
}

/// The instructions around a relocation, rewritten for a [`Goal`].
pub struct Relaxation {
    pub formula: Formula,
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
    pub const ALL: [Self; 1] = [Self::X86_64];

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
    pub fn classify(self, relocation_type: u32) -> Option<Formula> {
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

    /// Stores a value in a field of an instruction, and leaves its other bits alone.
    #[inline]
    pub fn encode(self, field: u8, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
        dispatch!(self, encode(field, value, bytes))
    }

    /// Where the thread pointer would be if the executable's TLS block were at its own addresses.
    pub fn thread_pointer(self, start: u64, size: u64, alignment: u64) -> u64 {
        dispatch!(self, thread_pointer(start, size, alignment))
    }

    pub fn property_combination(self, property: u32) -> Option<Combination> {
        dispatch!(self, property_combination(property))
    }

    /// Adds the properties that options force.
    pub fn force_properties(self, settings: &CpuSettings, traits: &mut Traits) {
        dispatch!(self, force_properties(settings, traits));
    }

    /// Complains, if asked to, of an object that lacks a protection.
    pub fn report_properties(self, settings: &CpuSettings, traits: &Traits) -> Option<Diagnostic> {
        dispatch!(self, report_properties(settings, traits))
    }

    pub fn plt_style(self, settings: &CpuSettings, traits: &Traits) -> PltStyle {
        dispatch!(self, plt_style(settings, traits))
    }

    pub fn write_plt_header(self, style: PltStyle, address: u64, slots: u64, out: &mut Vec<u8>) {
        dispatch!(self, write_plt_header(style, address, slots, out));
    }

    /// `out` holds the PLT so far. Returns what the entry's slot holds until it is bound.
    pub fn write_plt_entry(self, style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) -> u64 {
        dispatch!(self, write_plt_entry(style, entry, out))
    }
}
