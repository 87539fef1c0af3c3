//! What only some CPUs' PLTs have: a second section, marks for the dynamic linker, and unwind information.

use super::settings::CpuSettings;
use super::{Arch, PltEntry, PltStyle, x86_64};

/// `-z mark-plt`: tells the dynamic linker where each entry's jump is, so that it can make that a direct one.
pub struct PltMarks {
    /// The dynamic tags for the address of the section that has the entries, its size, and the size of one.
    pub tags: [u32; 3],
    /// Where the jump is in an entry. Its address becomes the addend of the slot's relocation.
    pub jump_offset: u64,
    /// The version of glibc that stands for the feature, and the first that does not add the addend to the slot.
    pub versions: [&'static [u8]; 2],
}

/// How to unwind from inside the PLT, as a profiler or a signal handler must.
pub struct PltUnwinding {
    /// A CIE's code alignment, data alignment and return address register, encoded.
    pub factors: [u8; 3],
    /// The call frame instructions that hold just after a call, and so throughout `.plt.sec`.
    pub at_call: &'static [u8],
    /// The further ones for `.plt`.
    pub instructions: Vec<u8>,
    /// The same for SFrame: offsets in the header, each with the distance from the stack pointer to the caller's.
    pub header_rows: Vec<(u8, u8)>,
    /// Likewise in each entry of `.plt`. The first holds throughout `.plt.sec`.
    pub entry_rows: Vec<(u8, u8)>,
}

impl Arch {
    /// Whether calls go to entries in `.plt.sec`, so that `.plt` holds only what lazy binding runs.
    pub fn splits_plt(self, style: PltStyle) -> bool {
        self == Self::X86_64 && style.has_landing_pads
    }

    /// Appends an entry to `.plt.sec`, if the PLT has one.
    pub fn write_second_plt_entry(self, style: PltStyle, entry: &PltEntry, out: &mut Vec<u8>) {
        if self.splits_plt(style) {
            x86_64::plt::write_second_entry(entry, out);
        }
    }

    /// The style for a position-independent output in which only direct branches lead to the PLT's entries. Under
    /// BTI they then need no landing pads. objdump and gdb assume that, and would otherwise misname the entries.
    pub fn plt_style_for_direct_branches(self, style: PltStyle) -> PltStyle {
        if self == Self::AArch64 && !style.authenticates {
            PltStyle { entry_size: 16, ..style }
        } else {
            style
        }
    }

    /// Whether an indirect branch to an entry would fault.
    pub fn plt_lacks_landing_pads(self, style: PltStyle) -> bool {
        self == Self::AArch64 && style.has_landing_pads && style.entry_size == 16
    }

    pub fn plt_marks(self, settings: &CpuSettings, style: PltStyle) -> Option<PltMarks> {
        (self == Self::X86_64 && settings.mark_plt).then(|| x86_64::plt::marks(style))
    }

    /// `None` where the entries leave the stack and the return address alone, as unwinders assume of code that
    /// has no record.
    pub fn plt_unwinding(self, style: PltStyle) -> Option<PltUnwinding> {
        (self == Self::X86_64).then(|| x86_64::plt::unwinding(style))
    }
}
