//! Decides what becomes of each section of an object.

use super::object::{AHEAD, Home, Object, damaged};
use crate::diagnostic::Result;
use crate::elf::{self, LE, Relocation, SectionHeader};
use crate::id::{NameId, PartId};
use crate::layout::default::describes_the_file;
use crate::layout::parts::{Destination, is_c_identifier};
use crate::options::Strip;
use crate::resolve::target::Class;
use crate::rules::Rules;
use relink_sys::processor::prefetch_after;
use std::io::Read;

/// Starts the name of a section that holds a warning for the link.
pub const NOTICE_PREFIX: &[u8] = b".gnu.warning";
/// The largest alignment of an input section.
const MOST_ALIGNMENT: u64 = 1 << 30;
/// The largest size of an input section, in memory.
const MOST_SIZE: u64 = 1 << 46;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Not copied: a table that the linker reads, or something stripped.
    #[default]
    Ignored,
    /// In a COMDAT group that another file provides, or sent to `/DISCARD/`.
    Discarded,
    /// `.eh_frame`, which is copied record by record.
    Frames,
    Allocated,
    /// Strings or constants, of which the output holds one copy.
    AllocatedMerged,
    Unallocated,
    UnallocatedMerged,
}

impl Kind {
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
        !matches!(self, Self::Ignored | Self::Discarded | Self::Frames)
    }
}

/// What keeps a section under `--gc-sections`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    #[default]
    IfReferenced,
    Always,
    /// Also if anything refers to its `__start_` or `__stop_` symbol.
    IfBounded,
}

#[derive(Clone, Copy, Default)]
pub struct InputSection {
    pub kind: Kind,
    pub retention: Retention,
    /// What it makes of its symbols. Kept here so that they need not read its header.
    pub class: Class,
    pub part: PartId,
    /// The section that holds its relocations, or zero.
    pub relocations: u32,
    /// One more than its group's index, or zero.
    pub group: u32,
    /// One more than the index of its last FDE, or zero.
    pub last_frame: u32,
}

impl Object {
    /// `owns` tells whether this file is the one that provides the group with a given signature.
    pub fn read_sections(&mut self, rules: &Rules, owns: impl Fn(NameId) -> bool) -> Result<()> {
        if self.library.is_some() {
            return Ok(());
        }
        self.sections = vec![InputSection::default(); self.headers.len()];
        self.sort_out(rules, owns).map_err(|cause| self.source.error(cause))?;
        for index in 0..self.mentions.len() {
            let mention = self.mentions[index];
            if mention.role.standing().defines()
                && let Home::Section(section) = self.home(mention.symbol as usize)
            {
                let is_discarded = matches!(self.sections[section].kind, Kind::Discarded | Kind::Ignored);
                self.mentions[index].role = mention.role.with_discarded(is_discarded);
            }
        }
        Ok(())
    }

    fn sort_out(&mut self, rules: &Rules, owns: impl Fn(NameId) -> bool) -> Result<(), String> {
        for (index, group) in self.groups.iter().enumerate() {
            let is_kept = group.signature.is_none_or(|mention| owns(self.mentions[mention as usize].name))
                || group.members.first().is_some_and(|first| self.holds_macros(first.get(LE) as usize));
            for member in group.members {
                let section = self.sections.get_mut(member.get(LE) as usize);
                let section = section.ok_or_else(|| damaged("a group names a section that is not there"))?;
                section.group = index as u32 + 1;
                section.kind = if is_kept { Kind::Ignored } else { Kind::Discarded };
            }
        }
        for (index, header) in self.headers.iter().enumerate().skip(1) {
            prefetch_after(header, 2048);
            self.prefetch_section_name(index + AHEAD);
            if self.sections[index].kind != Kind::Discarded {
                let outcome = self.classify(rules, index, header);
                outcome.map_err(|cause| {
                    format!("section {}: {cause}", self.section_name(index).escape_ascii())
                })?;
            }
        }
        self.dependents.sort_unstable();
        for &(parent, dependent) in &self.dependents {
            if !self.sections[parent as usize].kind.is_copied() {
                self.sections[dependent as usize].kind = Kind::Discarded;
            }
        }
        for index in 0..self.sections.len() {
            match self.sections[index] {
                InputSection { kind: Kind::Frames, .. } => self.read_frames(rules.arch, index)?,
                InputSection { kind: Kind::AllocatedMerged, relocations: 1.., .. } => {
                    self.sections[index].kind = Kind::Allocated
                }
                InputSection { kind: Kind::UnallocatedMerged, relocations: 1.., .. } => {
                    self.sections[index].kind = Kind::Unallocated
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// gcc puts each header's macros in a COMDAT group, but its units import them through local
    /// symbols. So every file keeps its own copy, and depends on no other's.
    #[inline]
    fn holds_macros(&self, section: usize) -> bool {
        section < self.headers.len()
            && !self.has_flag(section, elf::SHF_ALLOC)
            && self.section_name(section) == b".debug_macro"
    }

    #[inline]
    fn classify(&mut self, rules: &Rules, index: usize, header: &SectionHeader) -> Result<(), String> {
        let (section_type, flags) = (header.sh_type.get(LE), header.sh_flags.get(LE));
        let has = |flag: u32| flags & u64::from(flag) != 0;
        match section_type {
            elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB | elf::SHT_GROUP => {
                return Ok(());
            }
            elf::SHT_RELA => {
                self.bytes_of(header)?;
                let target = self.sections.get_mut(header.sh_info.get(LE) as usize);
                target.ok_or_else(|| damaged("it relocates a section that is not there"))?.relocations =
                    index as u32;
                return Ok(());
            }
            // clang describes its call graph profile, which is excluded, with these.
            elf::SHT_REL
                if self
                    .headers
                    .get(header.sh_info.get(LE) as usize)
                    .is_some_and(|target| target.sh_flags.get(LE) & u64::from(elf::SHF_EXCLUDE) != 0) =>
            {
                return Ok(());
            }
            elf::SHT_REL | elf::SHT_CREL => {
                return Err("only relocations of type SHT_RELA are supported".into());
            }
            _ if has(elf::SHF_EXCLUDE) => {
                self.has_intermediate_code |= crate::lto::is_intermediate_section(self.section_name(index));
                // Only the final link excludes it.
                if !rules.settings.is_relocatable() || section_type >= elf::SHT_LOOS {
                    return Ok(());
                }
            }
            // Attributes and the like, which only the tool that wrote them could combine.
            elf::SHT_LOOS.. if !has(elf::SHF_ALLOC) => return Ok(()),
            _ => {}
        }
        let bytes = self.bytes_of(header)?;
        let alignment = header.sh_addralign.get(LE).max(1);
        if !alignment.is_power_of_two() || alignment > MOST_ALIGNMENT || header.sh_size.get(LE) > MOST_SIZE {
            return Err(damaged("its size or alignment is impossible"));
        }

        let name = self.section_name(index);
        if !has(elf::SHF_ALLOC) && self.is_for_the_linker(rules, name, has(elf::SHF_EXECINSTR)) {
            return Ok(());
        }
        if section_type == elf::SHT_NOTE && name == b".note.gnu.property" {
            return self.traits.read_properties(rules.arch, bytes).map_err(damaged);
        }
        if section_type == elf::SHT_NOTE && name == b".note.gnu.build-id" {
            return Ok(());
        }
        let Some(Destination { part, is_kept }) = rules.parts.destination(name, flags, Some(&self.source))?
        else {
            self.sections[index].kind = Kind::Discarded;
            return Ok(());
        };
        if has(elf::SHF_COMPRESSED) {
            self.decompress(index, bytes)?;
        }
        let class = &mut self.sections[index].class;
        class.set(Class::THREAD_LOCAL, has(elf::SHF_TLS));
        class.set(Class::FAR, flags & rules.arch.abi().far_flag != 0);
        if name == b".eh_frame" && has(elf::SHF_ALLOC) {
            self.sections[index].kind = Kind::Frames;
            return Ok(());
        }

        let is_array = is_c_identifier(name);
        let entry_size = header.sh_entsize.get(LE);
        let is_merged = has(elf::SHF_MERGE)
            && !has(elf::SHF_WRITE)
            && !is_array
            && (1..=256).contains(&entry_size)
            && section_type == elf::SHT_PROGBITS
            && (1..u32::MAX as usize).contains(&self.contents(index).len());
        let parent = header.sh_link.get(LE);
        let is_dependent = has(elf::SHF_LINK_ORDER) && parent != 0 && (parent as usize) < self.headers.len();
        if is_dependent {
            self.dependents.push((parent, index as u32));
        }
        let section = &mut self.sections[index];
        section.part = part;
        // A vector table whose assembly gave it no flags still keeps its handlers.
        let is_firmware_table = is_kept && !rules.mode.is_dynamic && !rules.settings.is_relocatable();
        let is_program = has(elf::SHF_ALLOC) || is_firmware_table && !describes_the_file(name);
        section.kind = match (is_program, is_merged) {
            (true, false) => Kind::Allocated,
            (true, true) => Kind::AllocatedMerged,
            (false, false) => Kind::Unallocated,
            (false, true) => Kind::UnallocatedMerged,
        };
        let is_root = match section_type {
            elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY => true,
            elf::SHT_NOTE => section.group == 0,
            _ => !has(elf::SHF_ALLOC) && section.group == 0 || runs_unreferenced(name),
        };
        section.retention = if is_kept
            || has(elf::SHF_GNU_RETAIN)
            || !is_dependent && (is_root || !rules.settings.gc_sections)
        {
            Retention::Always
        } else if is_array && !is_dependent && !rules.settings.start_stop_gc {
            Retention::IfBounded
        } else {
            Retention::IfReferenced
        };
        Ok(())
    }

    /// Sections that are not loaded, and that the output does without.
    fn is_for_the_linker(&mut self, rules: &Rules, name: &[u8], is_executable: bool) -> bool {
        if name.starts_with(b".debug") || name.starts_with(b".stab") {
            return rules.settings.strip != Strip::None;
        }
        self.traits.executable_stack |= is_executable && name == b".note.GNU-stack";
        self.has_notices |= name.starts_with(NOTICE_PREFIX);
        let prefixes: [&[u8]; 5] = [b".note.GNU-", b".gnu.warning", b".gnu.lto_", b".llvmbc", b".llvmcmd"];
        !rules.settings.is_relocatable() && prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    fn decompress(&mut self, index: usize, bytes: &[u8]) -> Result<(), String> {
        let (header, packed) = object::from_bytes::<elf::CompressionHeader64<LE>>(bytes)
            .map_err(|()| damaged("it is cut short"))?;
        let reader: Box<dyn Read> = match header.ch_type.get(LE) {
            elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed).map_err(damaged)?),
            other => return Err(format!("unknown compression type {other}")),
        };
        let size = header.ch_size.get(LE);
        // The header is not trusted with an allocation much larger than the input.
        let mut plain = Vec::with_capacity((size as usize).min(packed.len() * 32));
        reader.take(size).read_to_end(&mut plain).map_err(damaged)?;
        if plain.len() as u64 != size {
            return Err(damaged("it does not decompress to its stated size"));
        }
        self.replace_contents(index, plain);
        Ok(())
    }

    pub(super) fn replace_contents(&mut self, section: usize, bytes: Vec<u8>) {
        let place = self.decompressed.partition_point(|&(other, _)| (other as usize) < section);
        self.decompressed.insert(place, (section as u32, bytes.leak()));
    }

    /// A section's bytes, decompressed. Empty for one that takes no room in the file.
    #[inline]
    pub fn contents(&self, section: usize) -> &'static [u8] {
        match self.decompressed.binary_search_by_key(&(section as u32), |&(index, _)| index) {
            Ok(found) => self.decompressed[found].1,
            Err(_) => self.try_bytes_of(&self.headers[section]).unwrap_or_default(),
        }
    }

    #[inline]
    pub fn relocations(&self, section: usize) -> &'static [Relocation] {
        match self.sections[section].relocations {
            0 => &[],
            table => elf::records(self.contents(table as usize)),
        }
    }

    /// For a loop over sections: asks for what [`Object::prefetch_contents`] will read of a later one.
    #[inline(always)]
    pub fn prefetch_header(&self, section: usize) {
        let Some((input, header)) = self.sections.get(section).zip(self.headers.get(section)) else { return };
        prefetch_after(input, 0);
        // The header of its relocations tends to come next.
        [0, 63, 127].into_iter().for_each(|distance| prefetch_after(header, distance));
    }

    /// For a loop over sections: asks for the start of a later one's relocations, and perhaps its bytes.
    #[inline(always)]
    pub fn prefetch_contents(&self, section: usize, with_bytes: bool) {
        let Some(input) = self.sections.get(section).filter(|input| input.kind.is_copied()) else { return };
        for index in [input.relocations as usize, section].into_iter().take(1 + usize::from(with_bytes)) {
            if let Some(first) = self.source.bytes.get(self.headers[index].sh_offset.get(LE) as usize) {
                [0, 64, 128].into_iter().for_each(|distance| prefetch_after(first, distance));
            }
        }
    }

    /// The names of the sections that a reference to their `__start_` or `__stop_` symbol keeps.
    pub fn sections_kept_by_bounds(&self) -> impl Iterator<Item = &'static [u8]> {
        (0..self.sections.len())
            .filter(|&index| self.sections[index].retention == Retention::IfBounded)
            .map(|index| self.section_name(index))
    }

    /// A section's size and alignment in memory.
    #[inline]
    pub fn extent(&self, section: usize) -> (u64, u64) {
        let header = &self.headers[section];
        if header.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) == 0 {
            return (header.sh_size.get(LE), header.sh_addralign.get(LE).max(1));
        }
        let compression =
            elf::records::<elf::CompressionHeader64<LE>>(self.bytes_of(header).unwrap_or_default()).first();
        let alignment = compression.map_or(1, |header| header.ch_addralign.get(LE));
        (self.contents(section).len() as u64, alignment.clamp(1, MOST_ALIGNMENT).next_power_of_two())
    }

    /// Under `SHF_LINK_ORDER`, the section that one describes.
    pub fn owner_of(&self, section: usize) -> Option<usize> {
        let owner = self.headers[section].sh_link.get(LE) as usize;
        (self.has_flag(section, elf::SHF_LINK_ORDER) && owner != 0).then_some(owner)
    }

    /// `.ctors` or `.dtors`, which run in the opposite order to the arrays that replaced them.
    #[inline]
    pub fn is_old_style_array(&self, section: usize) -> bool {
        let name =
            self.section_names.get(self.headers[section].sh_name.get(LE) as usize..).unwrap_or_default();
        name.starts_with(b".ctors") || name.starts_with(b".dtors")
    }

    #[inline]
    pub fn has_flag(&self, section: usize, flag: u32) -> bool {
        self.headers[section].sh_flags.get(LE) & u64::from(flag) != 0
    }
}

/// Sections that start-up code or a debugger finds without any reference.
#[inline]
fn runs_unreferenced(name: &[u8]) -> bool {
    matches!(name, b".init" | b".fini" | b".jcr" | b".debug_gdb_scripts")
        || [&b".ctors"[..], b".dtors", b".init_array", b".fini_array"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
