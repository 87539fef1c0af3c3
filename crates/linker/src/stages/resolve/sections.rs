//! Decides what becomes of each section of an object: whether it is kept, which part it goes to, and whether
//! it is a root for `--gc-sections`.

use crate::base::id::{SectionIndex, SymbolId};
use crate::config::LinkConfig;
use crate::config::default_layout::describes_the_file;
use crate::config::parts::{Destination, NO_PART, is_c_identifier};
use crate::input::damaged;
use crate::input::intermediate_code::is_intermediate_section;
use crate::model::object::sections::is_name_list;
use crate::model::object::sections::{
    GNU_WARNING_PREFIX, InputSection, MAX_ALIGNMENT, Retention, SectionKind,
};
use crate::model::object::{AHEAD, Object, SymbolSection};
use crate::model::symbol::SymbolFlags;
use crate::options::Strip;
use crate::stages::orphans::Orphans;
use relink_diagnostic::Result;
use relink_elf::{self as elf, LE, SectionHeader};
use relink_sys::processor::prefetch_after;
use std::borrow::Cow;

impl Object {
    /// Classifies the sections, and flags the definitions in those that are dropped. `owns` tells whether
    /// this file's copy of the COMDAT group with a given signature is the one to keep.
    pub fn read_sections(
        &mut self,
        config: &LinkConfig,
        orphans: &Orphans,
        owns: impl Fn(SymbolId) -> bool,
    ) -> Result<()> {
        if self.library.is_some() {
            let is_static = !config.mode.is_dynamic || self.source.input.state.static_only;
            if self.source.member.is_some() && is_static {
                return Err(self.source.error("attempted static link of a shared library"));
            }
            return Ok(());
        }
        self.sections = self.headers.map_to(InputSection::default());
        self.classify_sections(config, orphans, owns).map_err(|cause| self.source.error(cause))?;
        for index in self.symbol_refs.indexes() {
            let symbol_ref = self.symbol_refs[index];
            if symbol_ref.ref_info.kind().defines()
                && let SymbolSection::Section(section) = self.symbol_section(symbol_ref.symbol)
            {
                let is_discarded =
                    matches!(self.sections[section].kind, SectionKind::Discarded | SectionKind::Ignored);
                self.symbol_refs[index].ref_info = symbol_ref.ref_info.with_discarded(is_discarded);
            }
        }
        Ok(())
    }

    fn classify_sections(
        &mut self,
        config: &LinkConfig,
        orphans: &Orphans,
        owns: impl Fn(SymbolId) -> bool,
    ) -> Result<(), String> {
        for (index, group) in self.groups.iter().enumerate() {
            let is_kept =
                group.signature.is_none_or(|symbol_ref| owns(self.symbol_refs[symbol_ref].symbol_id));
            for member in group.members() {
                let section = self.sections.get_mut(member);
                let section = section.ok_or_else(|| damaged("a group names a section that is not there"))?;
                section.group = index as u32 + 1;
                section.kind = if is_kept { SectionKind::Ignored } else { SectionKind::Discarded };
            }
        }
        for &(section, signature) in &self.link_once {
            if !owns(self.symbol_refs[signature].symbol_id) {
                self.sections[section].kind = SectionKind::Discarded;
            }
        }
        for (index, header) in self.headers.enumerated().skip(1) {
            prefetch_after(header, 2048);
            self.prefetch_section_name(index + AHEAD);
            if self.sections[index].kind != SectionKind::Discarded {
                let outcome = self.classify(config, orphans, index, header);
                outcome.map_err(|cause| {
                    format!("section {}: {cause}", self.section_name(index).escape_ascii())
                })?;
            }
        }
        self.dependents.sort_unstable();
        for &(parent, dependent) in &self.dependents {
            if !self.sections[parent].kind.is_copied() {
                self.sections[dependent].kind = SectionKind::Discarded;
            }
        }
        for index in self.sections.indexes() {
            match self.sections[index].kind {
                SectionKind::EhFrame => self.read_frames(config.arch, index)?,
                // Contents that are yet to be relocated cannot be compared, so these are not merged.
                SectionKind::AllocatedMerged if self.sections[index].has_relocations() => {
                    self.sections[index].kind = SectionKind::Allocated
                }
                SectionKind::UnallocatedMerged if self.sections[index].has_relocations() => {
                    self.sections[index].kind = SectionKind::Unallocated
                }
                _ => {}
            }
        }
        self.redirect_macro_imports();
        self.read_sframe(config.arch)
    }

    #[inline]
    fn classify(
        &mut self,
        config: &LinkConfig,
        orphans: &Orphans,
        index: SectionIndex,
        header: &SectionHeader,
    ) -> Result<(), String> {
        let (section_type, flags) = (header.sh_type.get(LE), header.sh_flags.get(LE));
        let has = |flag: u32| flags & u64::from(flag) != 0;
        match section_type {
            elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB | elf::SHT_GROUP => {
                return Ok(());
            }
            // clang uses relocations without addends for its call graph profile, a section that is excluded anyway.
            elf::SHT_REL | elf::SHT_CREL
                if self.headers.get(SectionIndex(header.sh_info.get(LE))).is_some_and(|destination| {
                    destination.sh_flags.get(LE) & u64::from(elf::SHF_EXCLUDE) != 0
                        && (section_type == elf::SHT_REL || destination.sh_type.get(LE) >= elf::SHT_LOOS)
                }) =>
            {
                return Ok(());
            }
            // clang gives these addends of zero, and leaves the true ones in the code.
            elf::SHT_CREL if config.arch.encoding().relocation_section().0 == elf::SHT_REL => {
                return Err(format!("CREL relocations are not supported for {}", config.arch.name()));
            }
            elf::SHT_RELA | elf::SHT_CREL => {
                if let Cow::Owned(relocations) = self.file().relocations_in(header)? {
                    self.replace_relocations(index, relocations);
                }
                let destination = self.sections.get_mut(SectionIndex(header.sh_info.get(LE)));
                destination.ok_or_else(|| damaged("it relocates a section that is not there"))?.relocations =
                    index;
                return Ok(());
            }
            elf::SHT_REL => return Err("relocations of type SHT_REL are not supported".into()),
            _ if has(elf::SHF_EXCLUDE) => {
                self.has_intermediate_code |= is_intermediate_section(self.section_name(index));
                // `-r` keeps an `SHF_EXCLUDE` section, for the final link to drop.
                if !config.settings.is_relocatable() || section_type >= elf::SHT_LOOS {
                    return Ok(());
                }
            }
            // `full/build_attributes.rs` merges these.
            _ if config
                .arch
                .abi()
                .attributes
                .as_ref()
                .is_some_and(|rules| rules.section_type == section_type) => {}
            // Other CPUs' attributes cannot be joined end to end either. The output has them as GNU properties.
            elf::SHT_LOPROC..=elf::SHT_HIPROC if !has(elf::SHF_ALLOC) => {
                let bytes = self.file().bytes_of(header)?;
                let outcome = config.arch.read_attributes(section_type, bytes, &mut self.properties.gnu);
                return outcome.ok_or_else(|| damaged("its attributes are cut short"));
            }
            elf::SHT_GNU_ATTRIBUTES => return Ok(()),
            elf::SHT_LLVM_DEPENDENT_LIBRARIES if !config.settings.is_relocatable() => {
                let names = self.file().bytes_of(header)?.split(|&byte| byte == 0);
                let names = names.filter(|name| !name.is_empty() && !config.settings.no_dependent_libraries);
                self.properties.add_libraries(names);
                return Ok(());
            }
            // A section of an unknown type is joined to its namesakes, as the gABI says. But one that links to
            // a table holds indexes into it, which would be wrong in the output.
            elf::SHT_LOOS.. if !has(elf::SHF_ALLOC | elf::SHF_LINK_ORDER) && header.sh_link.get(LE) != 0 => {
                return Ok(());
            }
            _ => {}
        }
        let bytes = self.file().bytes_of(header)?;
        let alignment = header.sh_addralign.get(LE).max(1);
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT || header.sh_size.get(LE) > MAX_SIZE {
            return Err(damaged("its size or alignment is impossible"));
        }

        let mut name = self.section_name(index);
        if !has(elf::SHF_ALLOC | elf::SHF_COMPRESSED) && name.starts_with(b".zdebug_") {
            name = self.decompress_zdebug(index)?;
        }
        if !has(elf::SHF_ALLOC) && self.is_for_the_linker(config, name, has(elf::SHF_EXECINSTR)) {
            return Ok(());
        }
        if config.has_gdb_index && is_name_list(name) {
            return if has(elf::SHF_COMPRESSED) { self.decompress(index) } else { Ok(()) };
        }
        if section_type == elf::SHT_NOTE && name == b".note.gnu.property" {
            let is_known = |kind| config.arch.property_combination(kind).is_some();
            return self.properties.gnu.read(config.arch.encoding().class, bytes, is_known).map_err(damaged);
        }
        if section_type == elf::SHT_NOTE && name == b".note.gnu.build-id" {
            return Ok(());
        }
        if section_type == elf::SHT_GNU_SFRAME || name == b".sframe" {
            let is_wanted = !config.settings.discard_sframe
                && config.parts.destination(b".sframe", flags, Some(&self.source)).is_some();
            self.sframe.sources.extend(is_wanted.then_some(index));
            return Ok(());
        }
        // annobin writes a section of notes for each section of code.
        if name.starts_with(b".gnu.build.attributes.")
            && config.parts.is_default
            && !config.settings.is_relocatable()
        {
            name = b".gnu.build.attributes";
        }
        // The sections of an unwind index make one table, even if a script does not gather them.
        if let Some(index) = config.arch.unwind_index().filter(|index| index.section_type == section_type)
            && config.parts.destination(name, flags, Some(&self.source)).is_some_and(|to| to.part == NO_PART)
            && !config.settings.is_relocatable()
        {
            name = index.section_name;
        }
        let Some(Destination { part, is_kept }) =
            orphans.destination(config, name, flags, Some(&self.source))?
        else {
            self.sections[index].kind = SectionKind::Discarded;
            return Ok(());
        };
        if has(elf::SHF_COMPRESSED) {
            self.decompress(index)?;
        }
        let symbol_flags = &mut self.sections[index].flags;
        symbol_flags.set(SymbolFlags::THREAD_LOCAL, has(elf::SHF_TLS));
        symbol_flags.set(SymbolFlags::LARGE, flags & config.arch.abi().large_flag != 0);
        if name == b".eh_frame" && has(elf::SHF_ALLOC) {
            self.sections[index].kind = SectionKind::EhFrame;
            return Ok(());
        }

        // The program may walk such a section from `__start_` to `__stop_`, so equal entries must not be
        // merged.
        let is_array = is_c_identifier(name);
        let entry_size = header.sh_entsize.get(LE);
        let is_merged = has(elf::SHF_MERGE)
            && !has(elf::SHF_WRITE)
            && !is_array
            && (1..=256).contains(&entry_size)
            && section_type == elf::SHT_PROGBITS
            && (1..u32::MAX as usize).contains(&self.contents(index).len());
        let parent = SectionIndex(header.sh_link.get(LE));
        let is_dependent =
            has(elf::SHF_LINK_ORDER) && parent != SectionIndex::NONE && self.headers.has_index(parent);
        if is_dependent {
            self.dependents.push((parent, index));
        }
        let section = &mut self.sections[index];
        section.part = part;
        // In firmware, a vector table is often written in assembly without `SHF_ALLOC`. Under `KEEP` it
        // counts as loaded, so that its relocations keep the handlers alive.
        let is_firmware_table = is_kept && !config.mode.is_dynamic && !config.settings.is_relocatable();
        let is_program = has(elf::SHF_ALLOC) || is_firmware_table && !describes_the_file(name);
        section.kind = match (is_program, is_merged) {
            (true, false) => SectionKind::Allocated,
            (true, true) => SectionKind::AllocatedMerged,
            (false, false) => SectionKind::Unallocated,
            (false, true) => SectionKind::UnallocatedMerged,
        };
        let is_root = match section_type {
            elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY => true,
            elf::SHT_NOTE => section.group == 0,
            _ => !has(elf::SHF_ALLOC) && section.group == 0 || is_found_by_name(name),
        };
        section.retention = if is_kept
            || has(elf::SHF_GNU_RETAIN)
            || !is_dependent && (is_root || !config.settings.gc_sections)
        {
            Retention::Always
        } else if is_array && !is_dependent && !config.settings.start_stop_gc {
            Retention::IfBounded
        } else {
            Retention::IfReferenced
        };
        Ok(())
    }

    /// Whether a section that is not loaded is left out of the output: it is stripped, or is only a message
    /// to the linker. Records what such a message says.
    fn is_for_the_linker(&mut self, config: &LinkConfig, name: &[u8], is_executable: bool) -> bool {
        if name.starts_with(b".debug") || name.starts_with(b".stab") {
            return config.settings.strip != Strip::None;
        }
        self.properties.executable_stack |= is_executable && name == b".note.GNU-stack";
        self.properties.splits_stack |= name == b".note.GNU-split-stack";
        self.has_gnu_warnings |= name.starts_with(GNU_WARNING_PREFIX);
        let prefixes: [&[u8]; 3] = [b".note.GNU-", b".gnu.warning", b".gnu.lto_"];
        !config.settings.is_relocatable() && prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}

/// Sections that start-up code or a debugger finds without any reference.
#[inline]
fn is_found_by_name(name: &[u8]) -> bool {
    matches!(name, b".init" | b".fini" | b".jcr" | b".debug_gdb_scripts")
        || [&b".ctors"[..], b".dtors", b".init_array", b".fini_array"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// The largest size of an input section, in memory.
const MAX_SIZE: u64 = 1 << 46;
