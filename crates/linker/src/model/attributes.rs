//! The fields of a section header that follow from the section's contents.

use relink_elf::{self as elf, LE};
use relink_script as script;
use serde::{Deserialize, Serialize};

/// `kind` is `sh_type`, and `entry_size` is `sh_entsize`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SectionAttributes {
    pub kind: u32,
    pub flags: u64,
    pub alignment: u64,
    pub entry_size: u64,
}

impl SectionAttributes {
    #[inline]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// Whether it takes room in the file.
    #[inline]
    pub fn has_bytes(&self) -> bool {
        self.kind != elf::SHT_NOBITS
    }

    /// The attributes of bytes that a script itself puts in a section, as with `LONG`.
    pub const DATA: Self = Self { kind: elf::SHT_PROGBITS, flags: 0, alignment: 1, entry_size: 0 };

    /// The attributes of an output section in a script. `of_inputs` are the combined ones of its input
    /// sections, if it has any.
    pub fn scripted(script: &script::OutputSection, of_inputs: Option<Self>) -> Self {
        let mut attributes = match (of_inputs, script.contents.iter().any(script::Content::is_data)) {
            (Some(attributes), true) => attributes.combine(Self::DATA),
            (Some(attributes), false) => attributes,
            // This is how distributions add a note that names the package.
            (None, true) if script.name.starts_with(".note") => {
                Self { kind: elf::SHT_NOTE, flags: elf::SHF_ALLOC.into(), ..Self::DATA }
            }
            (None, true) => Self { flags: elf::SHF_ALLOC.into(), ..Self::DATA },
            (None, false) => {
                Self { kind: elf::SHT_NOBITS, flags: (elf::SHF_ALLOC | elf::SHF_WRITE).into(), ..Self::DATA }
            }
        };
        attributes.kind =
            if script.no_load { elf::SHT_NOBITS } else { script.section_type.unwrap_or(attributes.kind) };
        attributes.flags &= !u64::from(if script.read_only { elf::SHF_WRITE } else { 0 });
        attributes.flags &= !u64::from(if script.not_allocated { elf::SHF_ALLOC } else { 0 });
        attributes
    }

    /// The header of a section with no address. Its name is left to the caller.
    pub fn header(&self, offset: u64, size: u64, link: u32, info: u32) -> elf::SectionHeader {
        let mut header = elf::null_section_header();
        header.sh_type.set(LE, self.kind);
        header.sh_flags.set(LE, self.flags);
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, size);
        header.sh_link.set(LE, link);
        header.sh_info.set(LE, info);
        header.sh_addralign.set(LE, self.alignment.max(1));
        header.sh_entsize.set(LE, self.entry_size);
        header
    }

    /// The attributes of a section that holds the contents of both.
    #[inline]
    pub fn combine(self, other: Self) -> Self {
        let merging = u64::from(elf::SHF_MERGE | elf::SHF_STRINGS);
        let is_uniform = self.entry_size == other.entry_size && self.flags & merging == other.flags & merging;
        let impure = (self.flags ^ other.flags) & u64::from(elf::SHF_PURE_CODE);
        Self {
            kind: if self.kind == other.kind { self.kind } else { elf::SHT_PROGBITS },
            flags: (self.flags | other.flags) & !impure & if is_uniform { !0 } else { !merging },
            alignment: self.alignment.max(other.alignment),
            entry_size: if is_uniform { self.entry_size } else { 0 },
        }
    }
}
