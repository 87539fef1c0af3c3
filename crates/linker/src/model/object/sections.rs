//! An object's sections: what is known of each, and its bytes and relocations.

use super::Object;
use crate::base::id::{PartId, SectionIndex};
use crate::model::symbol::SymbolFlags;
use relink_diagnostic::Result;
use relink_elf::{self as elf, LE, Relocation};
use relink_sys::processor::prefetch_after;

/// Starts the name of a section that holds a warning for the link.
pub const GNU_WARNING_PREFIX: &[u8] = b".gnu.warning";
/// The largest alignment of an input section.
pub const MAX_ALIGNMENT: u64 = 1 << 30;

/// Whether `-ggnu-pubnames` writes a section of this name. `.gdb_index` takes its place.
pub fn is_name_list(name: &[u8]) -> bool {
    matches!(name, b".debug_gnu_pubnames" | b".debug_gnu_pubtypes")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SectionKind {
    /// Not copied: a section that only the linker reads, or one that is stripped.
    #[default]
    Ignored,
    /// In a COMDAT group of which another file's copy is kept, or sent to `/DISCARD/`.
    Discarded,
    /// `.eh_frame`, which is copied record by record.
    EhFrame,
    Allocated,
    /// Strings or constants, of which the output holds one copy.
    AllocatedMerged,
    Unallocated,
    UnallocatedMerged,
}

impl SectionKind {
    #[inline]
    pub fn is_allocated(self) -> bool {
        matches!(self, Self::Allocated | Self::AllocatedMerged)
    }

    #[inline]
    pub fn is_merged(self) -> bool {
        matches!(self, Self::AllocatedMerged | Self::UnallocatedMerged)
    }

    #[inline]
    pub fn is_copied(self) -> bool {
        !matches!(self, Self::Ignored | Self::Discarded | Self::EhFrame)
    }
}

/// What keeps a section under `--gc-sections`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    IfReferenced,
    Always,
    /// Kept if it is referenced, or if its `__start_` or `__stop_` symbol is.
    IfBounded,
}

#[derive(Clone, Copy, Default)]
pub struct InputSection {
    pub kind: SectionKind,
    pub retention: Retention,
    /// The flags that its symbols take from it, kept here so that describing them need not read its header.
    pub flags: SymbolFlags,
    pub part: PartId,
    /// The section that holds its relocations, or `NONE`.
    pub relocations: SectionIndex,
    /// One more than its group's index, or zero.
    pub group: u32,
    /// One more than the index of its last FDE, or zero.
    pub last_frame: u32,
}

impl InputSection {
    #[inline]
    pub fn has_relocations(&self) -> bool {
        self.relocations != SectionIndex::NONE
    }
}

impl Object {
    pub fn decompress(&mut self, section: SectionIndex) -> Result<(), String> {
        let plain = self.file().uncompressed(&self.headers[section])?;
        self.replace_contents(section, plain.into_owned());
        Ok(())
    }

    /// Turns a `.zdebug_` section into the `.debug_` section that it stands for, and returns that name. Call
    /// it for sections in their order.
    #[cold]
    pub fn decompress_zdebug(&mut self, section: SectionIndex) -> Result<&'static [u8], String> {
        let plain = self.file().uncompressed_zdebug(&self.headers[section])?;
        self.replace_contents(section, plain);
        let name: &[u8] = [b".", &self.section_name(section)[b".z".len()..]].concat().leak();
        self.renamed.push((section, name));
        Ok(name)
    }

    pub fn replace_contents(&mut self, section: SectionIndex, bytes: Vec<u8>) {
        self.set_contents(section, bytes.leak());
    }

    /// `table` is the section that holds the relocations.
    pub fn replace_relocations(&mut self, table: SectionIndex, relocations: Vec<Relocation>) {
        self.set_contents(table, object::bytes_of_slice(relocations.leak()));
    }

    fn set_contents(&mut self, section: SectionIndex, bytes: &'static [u8]) {
        match self.decompressed.binary_search_by_key(&section, |&(index, _)| index) {
            Ok(found) => self.decompressed[found].1 = bytes,
            Err(place) => self.decompressed.insert(place, (section, bytes)),
        }
    }

    /// A section's relocations, in the order of their offsets. `ld -r` can leave them in another.
    pub fn sort_relocations(&mut self, section: SectionIndex) -> &'static [Relocation] {
        let offset = |relocation: &Relocation| relocation.r_offset.get(LE);
        if !self.relocations(section).is_sorted_by_key(offset) {
            let mut sorted = self.relocations(section).to_vec();
            sorted.sort_by_key(offset);
            self.replace_relocations(self.sections[section].relocations, sorted);
        }
        self.relocations(section)
    }

    /// A section's bytes, decompressed. Empty for one that takes no room in the file.
    #[inline]
    pub fn contents(&self, section: SectionIndex) -> &'static [u8] {
        match self.decompressed.binary_search_by_key(&section, |&(index, _)| index) {
            Ok(found) => self.decompressed[found].1,
            Err(_) => self.file().try_bytes_of(&self.headers[section]).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn relocations(&self, section: SectionIndex) -> &'static [Relocation] {
        match self.sections[section].relocations {
            SectionIndex::NONE => &[],
            table => elf::records(self.contents(table)),
        }
    }

    /// Prefetches what [`Object::prefetch_contents`] will read, for a section that a loop is about to reach.
    #[inline(always)]
    pub fn prefetch_header(&self, section: SectionIndex) {
        let Some((input, header)) = self.sections.get(section).zip(self.headers.get(section)) else { return };
        prefetch_after(input, 0);
        // The header of its relocations tends to come next.
        [0, 63, 127].into_iter().for_each(|distance| prefetch_after(header, distance));
    }

    /// Prefetches the start of a section's relocations, and optionally of its bytes.
    #[inline(always)]
    pub fn prefetch_contents(&self, section: SectionIndex, with_bytes: bool) {
        let Some(input) = self.sections.get(section).filter(|input| input.kind.is_copied()) else { return };
        for index in [input.relocations, section].into_iter().take(1 + usize::from(with_bytes)) {
            if let Some(first) = self.source.bytes.get(self.headers[index].sh_offset.get(LE) as usize) {
                [0, 64, 128].into_iter().for_each(|distance| prefetch_after(first, distance));
            }
        }
    }

    /// The names of the sections that a reference to their `__start_` or `__stop_` symbol keeps.
    pub fn sections_kept_by_bounds(&self) -> impl Iterator<Item = &'static [u8]> {
        self.sections
            .indexes()
            .filter(|&index| self.sections[index].retention == Retention::IfBounded)
            .map(|index| self.section_name(index))
    }

    /// A section's size and alignment in memory.
    #[inline]
    pub fn extent(&self, section: SectionIndex) -> (u64, u64) {
        let header = &self.headers[section];
        if header.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) == 0 {
            let is_replaced = self.decompressed.binary_search_by_key(&section, |&(index, _)| index).is_ok();
            let size = if is_replaced { self.contents(section).len() as u64 } else { header.sh_size.get(LE) };
            return (size, header.sh_addralign.get(LE).max(1));
        }
        let alignment = self.file().compressed(header).map_or(1, |(header, _)| header.ch_addralign.get(LE));
        (self.contents(section).len() as u64, alignment.clamp(1, MAX_ALIGNMENT).next_power_of_two())
    }

    /// A section with `SHF_LINK_ORDER` holds data about another, which this returns. It is kept only if that
    /// one is.
    pub fn owner_of(&self, section: SectionIndex) -> Option<SectionIndex> {
        let owner = SectionIndex(self.headers[section].sh_link.get(LE));
        (self.has_flag(section, elf::SHF_LINK_ORDER) && owner != SectionIndex::NONE).then_some(owner)
    }

    /// `.ctors` or `.dtors`, which run in the opposite order to the arrays that replaced them.
    #[inline]
    pub fn is_old_style_array(&self, section: SectionIndex) -> bool {
        let name =
            self.section_names.get(self.headers[section].sh_name.get(LE) as usize..).unwrap_or_default();
        name.starts_with(b".ctors") || name.starts_with(b".dtors")
    }

    #[inline]
    pub fn has_flag(&self, section: SectionIndex, flag: u32) -> bool {
        self.headers[section].sh_flags.get(LE) & u64::from(flag) != 0
    }
}
