//! What one file adds to the output, as chunks that are placed independently.

use super::Layout;
use super::listing::Entry;
use super::listing::is_listed;
use super::offset_map::OffsetMap;
use crate::base::id::{PartId, SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::model::attributes::SectionAttributes;
use crate::model::object::sections::SectionKind;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::SymbolKind;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gc::Liveness;
use crate::stages::layout::listing::for_each_entry;
use crate::stages::merge::{StringCell, Strings};
use crate::stages::orphans::Orphans;
use crate::stages::resolve::object_resolution::ObjectResolution;
use relink_diagnostic::Result;
use relink_elf::encoding::Encoding;
use relink_elf::{self as elf, LE};
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkKind {
    Section(SectionIndex),
    /// The strings that a merged section owns. The number is its index in [`Strings::sections`].
    Strings(u32),
    /// Zeroed space for a common symbol, or for the variable of a copy relocation.
    CommonOrCopy(SymbolRefIndex),
    /// The file's contribution to a synthetic section, such as its unwind records or its dynamic relocations.
    Synthetic,
}

#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    /// From the start of its output section.
    pub offset: u64,
    pub size: u64,
    pub part: PartId,
    pub kind: ChunkKind,
    pub alignment_log: u8,
    /// Its padding was trimmed for that alignment, so `SUBALIGN` may not lower it.
    pub needs_alignment: bool,
}

/// An object, with all that the stages before layout have worked out about it.
#[derive(Clone, Copy)]
pub struct ObjectView<'a> {
    pub object: &'a Object,
    pub object_resolution: &'a ObjectResolution,
    pub liveness: &'a Liveness,
    pub strings: &'a Strings,
}

#[derive(Default)]
pub struct FileLayout {
    /// Sorted by part.
    pub chunks: Vec<Chunk>,
    /// How many entries it has in `.eh_frame_hdr`, and in the global part of `.symtab`.
    pub fde_count: u32,
    pub global_count: u32,
}

/// The variables of a shared library that get copy relocations, with every other symbol at the same address.
/// `environ` and `__environ` are one variable, so both must move to the copy.
pub fn copied_symbols(
    object: &Object,
    object_resolution: &ObjectResolution,
    resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
) -> Vec<SymbolRefIndex> {
    let Some(library) = &object.library else { return Vec::new() };
    let value = |symbol_ref| object.elf_symbol(symbol_ref).st_value.get(LE);
    let resolved = |symbol_ref: SymbolRefIndex| resolved_of(object.symbol_refs[symbol_ref].symbol_id);
    let imports = || {
        object_resolution
            .won()
            .filter(|&symbol_ref| object.symbol_refs[symbol_ref].ref_info.kind() == SymbolKind::Shared)
    };
    let mut values: Vec<u64> =
        imports().filter(|&symbol_ref| resolved(symbol_ref).needs.contains(Needs::COPY)).map(value).collect();
    values.sort_unstable();
    let is_alias = |&symbol_ref: &SymbolRefIndex| {
        values.binary_search(&value(symbol_ref)).is_ok() && {
            let ResolvedSymbol { flags, needs, size, .. } = resolved(symbol_ref);
            let is_variable = flags.contains(SymbolFlags::IMPORTED)
                && !flags.intersects(SymbolFlags::FUNCTION | SymbolFlags::THREAD_LOCAL);
            // A symbol with no size, such as `__start_NAME`, marks a place in the library and stays there.
            let is_marker = size == 0 && !needs.contains(Needs::COPY);
            is_variable && !is_marker && (symbol_ref < library.first_alias || !needs.is_empty())
        }
    };
    if values.is_empty() { Vec::new() } else { imports().filter(is_alias).collect() }
}

/// What a file's chunks read of a global symbol that the file has won.
#[derive(PartialEq)]
pub struct Dependencies {
    description: ResolvedSymbol,
    /// Whether an import, a common symbol or a script's symbol is listed or takes room depends on how it is
    /// used. `None` for other definitions.
    usage: Option<(Needs, bool)>,
}

/// `None` if the winner has nothing for the symbol: no definition, no copy and no entry in `.symtab`. In a
/// library that `has_copies`, any symbol may be an alias of a copied one: see [`copied_symbols`].
pub fn dependencies(
    config: &LinkConfig,
    symbol_kind: SymbolKind,
    resolved: &ResolvedSymbol,
    has_copies: bool,
) -> Option<Dependencies> {
    let is_plain_definition =
        symbol_kind.is_own_definition() && !matches!(symbol_kind, SymbolKind::Assigned | SymbolKind::Common);
    let needs = resolved.needs & (Needs::USED | Needs::COPY | Needs::CANONICAL | Needs::PLT);
    (symbol_kind.is_own_definition() || has_copies || is_listed(config, symbol_kind, resolved)).then(|| {
        Dependencies {
            description: resolved.description(),
            usage: (!is_plain_definition).then(|| (needs, resolved.is_dynamic())),
        }
    })
}

impl FileLayout {
    pub fn new(
        config: &LinkConfig,
        orphans: &Orphans,
        file: ObjectView,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
    ) -> Result<Self> {
        let encoding = config.arch.encoding();
        let ObjectView { object, object_resolution, liveness, strings } = file;
        let mut file_layout = Self::default();
        let is_plain = |index: SectionIndex| {
            liveness.live[index]
                && matches!(object.sections[index].kind, SectionKind::Allocated | SectionKind::Unallocated)
        };
        file_layout.chunks.reserve_exact(liveness.live.iter().filter(|&&is_live| is_live).count() + 6);
        for index in object.sections.indexes().filter(|&index| is_plain(index)) {
            file_layout.add(ChunkKind::Section(index), object.sections[index].part, object.extent(index));
        }
        for (index, merged) in strings.sections.iter().enumerate() {
            let section = merged.section;
            file_layout.add(
                ChunkKind::Strings(index as u32),
                object.sections[section].part,
                (merged.size, object.extent(section).1),
            );
        }
        let copies =
            file_layout.add_commons_and_copies(config, orphans, object, object_resolution, &resolved_of)?;

        let mut frame_bytes = 0;
        for (_, record) in object.live_frames(&liveness.live) {
            frame_bytes += record.bytes.len() as u64;
            file_layout.fde_count += u32::from(!record.is_cie());
        }
        let (mut locals, mut name_bytes) = (0, 0);
        for_each_entry(
            config,
            file,
            |symbol_ref| resolved_of(object.symbol_refs[symbol_ref].symbol_id),
            |name, entry| {
                name_bytes += name.len() as u64 + 1;
                match entry {
                    Entry::Local(_) | Entry::Hidden(_) => locals += 1,
                    Entry::Global(_) => file_layout.global_count += 1,
                }
            },
        );
        let word = encoding.address_size();
        for (table, size, alignment) in [
            (SyntheticSection::EhFrame, frame_bytes, 4),
            (
                SyntheticSection::RelaDynRelative,
                u64::from(liveness.relative_relocations) * encoding.relocation_size(),
                word,
            ),
            (
                SyntheticSection::RelaDynSymbol,
                (u64::from(liveness.symbol_relocations) + copies) * encoding.relocation_size(),
                word,
            ),
            (SyntheticSection::Relr, u64::from(liveness.relr_words) * word, word),
            (SyntheticSection::LocalSymbols, locals * encoding.symbol_size(), word),
            (SyntheticSection::Strtab, name_bytes, 1),
        ] {
            if size > 0 {
                file_layout.add(ChunkKind::Synthetic, table.part(), (size, alignment));
            }
        }
        file_layout.chunks.sort_by_key(|chunk| chunk.part);
        Ok(file_layout)
    }

    #[inline]
    fn add(&mut self, kind: ChunkKind, part: PartId, (size, alignment): (u64, u64)) {
        self.chunks.push(Chunk {
            offset: 0,
            size,
            part,
            kind,
            alignment_log: alignment.ilog2() as u8,
            needs_alignment: false,
        });
    }

    /// Adds a chunk for each common symbol that the file has won, and for each of a library's variables that
    /// is copied. Returns the number of copy relocations.
    fn add_commons_and_copies(
        &mut self,
        config: &LinkConfig,
        orphans: &Orphans,
        object: &Object,
        object_resolution: &ObjectResolution,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
    ) -> Result<u64> {
        let mut add = |symbol_ref: SymbolRefIndex, name: &'static str, extent: (u64, u64)| {
            let flags = zeros_for(object.elf_symbol(symbol_ref)).flags;
            let destination = orphans.destination(config, name.as_bytes(), flags, Some(&object.source));
            let destination =
                destination.ok().flatten().filter(|_| extent.0 < 1 << 46 && extent.1 <= 1 << 30);
            let symbol = || config.show(object.symbol_ref_name(symbol_ref));
            let part = destination
                .ok_or_else(|| object.source.error(format!("there is no room for {} in {name}", symbol())))?
                .part;
            let part = orphans.moved_commons.get(&(object.id, symbol_ref)).copied().unwrap_or(part);
            self.add(ChunkKind::CommonOrCopy(symbol_ref), part, extent);
            Ok::<_, relink_diagnostic::Error>(())
        };
        if object.has_commons {
            for symbol_ref in object.commons().filter(|&symbol_ref| object_resolution.wins[symbol_ref]) {
                let resolved = resolved_of(object.symbol_refs[symbol_ref].symbol_id);
                let name = common_section_name(resolved.flags);
                if !config.settings.gc_sections
                    || !resolved.needs.is_empty()
                    || crate::stages::gc::is_root(config, resolved.flags)
                {
                    add(symbol_ref, name, (resolved.size, 1 << resolved.common_alignment_log))?;
                }
            }
        }
        let mut copied = copied_symbols(object, object_resolution, resolved_of);
        let symbol = |symbol_ref| object.elf_symbol(symbol_ref);
        // A protected symbol is not preemptible, so the library would go on using the original and not the
        // copy.
        let is_protected =
            |&&symbol_ref: &&SymbolRefIndex| symbol(symbol_ref).st_visibility() == elf::STV_PROTECTED;
        if let Some(&symbol_ref) = copied.iter().find(is_protected) {
            let name = config.show(object.symbol_ref_name(symbol_ref));
            let error = object.source.error(format!("the protected variable {name} cannot be copied"));
            return Err(error.with_hint("compile the code that uses it with -fPIC"));
        }
        // One copy for each address, of the size of the largest symbol there.
        copied.sort_by_key(|&symbol_ref| {
            (symbol(symbol_ref).st_value.get(LE), !symbol(symbol_ref).st_size.get(LE))
        });
        copied.dedup_by_key(|symbol_ref| symbol(*symbol_ref).st_value.get(LE));
        for &symbol_ref in &copied {
            let symbol = symbol(symbol_ref);
            let section = SectionIndex(symbol.st_shndx.get(LE).into());
            let header = object.headers.get(section);
            // The copy of a constant goes in RELRO: the dynamic linker can write it, and the program cannot.
            let is_constant = header.is_some_and(|header| {
                header.sh_flags.get(LE) & u64::from(elf::SHF_WRITE) == 0
                    || object.section_name(section) == b".data.rel.ro"
            });
            add(
                symbol_ref,
                if is_constant { ".data.rel.ro" } else { ".bss" },
                (symbol.st_size.get(LE), object.variable_alignment(symbol)),
            )?;
        }
        Ok(copied.len() as u64)
    }

    pub fn table(&self, table: SyntheticSection) -> Option<&Chunk> {
        self.chunks
            .iter()
            .take_while(|chunk| chunk.part <= table.part())
            .find(|chunk| chunk.part == table.part())
    }
}

/// The name under which a script's input descriptions match a common symbol.
pub fn common_section_name(flags: SymbolFlags) -> &'static str {
    match flags {
        _ if flags.contains(SymbolFlags::THREAD_LOCAL) => ".tcommon",
        _ if flags.contains(SymbolFlags::LARGE) => "LARGE_COMMON",
        _ => "COMMON",
    }
}

/// The attributes of the space for a common symbol or a copy, apart from its alignment.
pub fn zeros_for(symbol: &elf::Symbol) -> SectionAttributes {
    let thread_local = if symbol.st_type() == elf::STT_TLS { elf::SHF_TLS } else { 0 };
    let flags = (elf::SHF_ALLOC | elf::SHF_WRITE | thread_local).into();
    SectionAttributes { kind: elf::SHT_NOBITS, flags, alignment: 1, entry_size: 0 }
}

impl Chunk {
    #[inline]
    pub fn alignment(&self) -> u64 {
        1 << self.alignment_log
    }

    /// The input section that it is a copy of. A merged section has no such chunk.
    #[inline]
    pub fn plain_section(&self) -> Option<SectionIndex> {
        match self.kind {
            ChunkKind::Section(section) => Some(section),
            _ => None,
        }
    }

    /// The input section that it comes from.
    #[inline]
    pub fn section(&self, strings: &Strings) -> Option<SectionIndex> {
        match self.kind {
            ChunkKind::Section(section) => Some(section),
            ChunkKind::Strings(merged) => Some(strings.sections[merged as usize].section),
            ChunkKind::CommonOrCopy(_) | ChunkKind::Synthetic => None,
        }
    }

    /// Where its input's bytes are in the output.
    #[inline]
    pub fn offset_map(&self, layout: &Layout, object: &Object) -> OffsetMap {
        let start = layout.address(self.part, self.offset);
        let is_array = |kind| matches!(kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY);
        if layout.section_of(self.part).is_some_and(|output| is_array(output.attributes.kind))
            && let Some(section) = self.plain_section().filter(|&section| object.is_old_style_array(section))
        {
            let size = object.contents(section).len() as u64;
            return OffsetMap::reversed(start, size, layout.bases.encoding.address_size());
        }
        OffsetMap::whole(start)
    }

    #[inline]
    pub fn attributes(&self, file: ObjectView, encoding: Encoding) -> SectionAttributes {
        let Some(section) = self.section(file.strings) else {
            if let ChunkKind::CommonOrCopy(symbol_ref) = self.kind {
                let zeros = zeros_for(file.object.elf_symbol(symbol_ref));
                return SectionAttributes { alignment: self.alignment(), ..zeros };
            }
            let table = SyntheticSection::of(self.part).expect("any other chunk is in a synthetic section");
            return table.attributes(encoding);
        };
        let header = &file.object.headers[section];
        let dropped = elf::SHF_GROUP
            | elf::SHF_COMPRESSED
            | elf::SHF_LINK_ORDER
            | elf::SHF_INFO_LINK
            | elf::SHF_GNU_RETAIN;
        let merging =
            if matches!(self.kind, ChunkKind::Strings(_)) { 0 } else { elf::SHF_MERGE | elf::SHF_STRINGS };
        let flags = header.sh_flags.get(LE) & !u64::from(dropped | merging);
        SectionAttributes {
            kind: header.sh_type.get(LE),
            flags,
            alignment: self.alignment(),
            entry_size: header.sh_entsize.get(LE),
        }
    }
}

/// The addresses of one file's sections, common symbols and copied variables.
#[derive(Default)]
pub struct SectionAddresses {
    /// By section: its address; or if it is merged, its index in [`Strings::sections`].
    addresses: IdVec<SectionIndex, u64>,
    /// The commons and copies, each with its address and part. Sorted by the first field: a common symbol's
    /// index, or a copied variable's address in its library.
    commons_and_copies: Vec<(u64, u64, PartId)>,
}

const UNPLACED: u64 = u64::MAX;

fn common_or_copy_key(object: &Object, symbol: SymbolIndex) -> u64 {
    if object.library.is_some() { object.symbols[symbol].st_value.get(LE) } else { symbol.0.into() }
}

impl SectionAddresses {
    /// Also gives each string that the file owns its address.
    pub fn new(layout: &Layout, file: ObjectView, file_layout: &FileLayout, cells: &[StringCell]) -> Self {
        let object = file.object;
        let mut section_addresses =
            Self { addresses: object.sections.map_to(UNPLACED), commons_and_copies: Vec::new() };
        for chunk in &file_layout.chunks {
            let address = layout.address(chunk.part, chunk.offset);
            match chunk.kind {
                ChunkKind::Section(section) => section_addresses.addresses[section] = address,
                ChunkKind::Strings(merged) => {
                    section_addresses.addresses[file.strings.sections[merged as usize].section] =
                        merged.into();
                    file.strings
                        .owned(object, merged as usize)
                        .for_each(|(cell, offset, _)| cells[cell].store(address + offset, Relaxed));
                }
                ChunkKind::CommonOrCopy(symbol_ref) => {
                    section_addresses.commons_and_copies.push((
                        common_or_copy_key(object, object.symbol_refs[symbol_ref].symbol),
                        address,
                        chunk.part,
                    ));
                }
                ChunkKind::Synthetic => {}
            }
        }
        file.strings.place_tails(cells);
        section_addresses.commons_and_copies.sort_unstable();
        section_addresses
    }

    /// A placed section's address, or a merged one's index.
    #[inline]
    pub fn section(&self, section: SectionIndex) -> Option<u64> {
        self.addresses.get(section).copied().filter(|&address| address != UNPLACED)
    }

    pub fn set_section(&mut self, section: SectionIndex, address: u64) {
        self.addresses[section] = address;
    }

    /// Sets the address, the output section and `PLACED` in `resolved`, from this file's definition of
    /// `symbol`.
    #[inline]
    pub fn locate(
        &self,
        layout: &Layout,
        file: ObjectView,
        cells: &[StringCell],
        symbol: SymbolIndex,
        resolved: &mut ResolvedSymbol,
    ) {
        let object = file.object;
        let value = object.symbols[symbol].st_value.get(LE);
        let header = |part| layout.section_of(part).map_or(elf::ABSOLUTE, |section| section.header_index);
        let commons_and_copies = || {
            let found = self
                .commons_and_copies
                .binary_search_by_key(&common_or_copy_key(object, symbol), |&(key, ..)| key)
                .ok()?;
            Some((self.commons_and_copies[found].1, header(self.commons_and_copies[found].2)))
        };
        let place = match object.symbol_section(symbol) {
            _ if object.library.is_some() => {
                commons_and_copies().filter(|_| resolved.flags.contains(SymbolFlags::COPIED))
            }
            SymbolSection::Common => commons_and_copies(),
            SymbolSection::Undefined if symbol != SymbolIndex::NONE => None,
            SymbolSection::Absolute | SymbolSection::Undefined => Some((value, elf::ABSOLUTE)),
            SymbolSection::Section(index) => {
                object.sections.get(index).and_then(|section| match (section.kind, self.section(index)) {
                    // `crtbegin.o` has a symbol in its `.eh_frame` that stands for the start of all unwind
                    // records.
                    (SectionKind::EhFrame, _) => Some((
                        layout.table_address(SyntheticSection::EhFrame),
                        header(SyntheticSection::EhFrame.part()),
                    )),
                    (_, None) => None,
                    (kind, Some(merged)) if kind.is_merged() => {
                        Some((file.strings.address(merged as usize, value, cells)?, header(section.part)))
                    }
                    (_, Some(address)) if !object.shrunk.is_empty() => {
                        resolved.size =
                            object.shrunk.size(index, value, object.symbols[symbol].st_size.get(LE));
                        Some((address.wrapping_add(object.shrunk.offset(index, value)), header(section.part)))
                    }
                    (_, Some(address)) => {
                        Some((OffsetMap::whole(address).address(value), header(section.part)))
                    }
                })
            }
        };
        resolved.flags.set(SymbolFlags::PLACED, place.is_some());
        (resolved.address, resolved.section) = place.unwrap_or_default();
    }

    /// The same for the winner of a global symbol, whose value may instead come from the linker or a script.
    #[inline]
    pub fn locate_winner(
        &self,
        config: &LinkConfig,
        layout: &Layout,
        file: ObjectView,
        cells: &[StringCell],
        symbol_ref: SymbolRefIndex,
        resolved: &mut ResolvedSymbol,
    ) {
        if resolved.flags.contains(SymbolFlags::LINKER) {
            (resolved.address, resolved.section) =
                layout.linker_symbol(config, file.object.symbol_ref_name(symbol_ref));
        } else if !resolved.flags.contains(SymbolFlags::UNDEFINED) {
            self.locate(layout, file, cells, file.object.symbol_refs[symbol_ref].symbol, resolved);
        }
    }
}
