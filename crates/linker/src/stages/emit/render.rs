//! Renders every chunk of one file. Full links, updates and verification all write through here.

use super::relocate::{Fixup, Relocator, SectionLocation};
use super::sink::{self, Sink};
use crate::base::id::{SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::model::object::eh_frame::FUNCTION_FIELD;
use crate::model::object::sections::SectionKind;
use crate::model::object::{AHEAD, SymbolSection};
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gc::FailedReloc;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{Chunk, ChunkKind, FileLayout, ObjectView, SectionAddresses};
use crate::stages::layout::listing::Entry;
use crate::stages::layout::listing::for_each_entry;
use crate::stages::layout::offset_map::OffsetMap;
use crate::stages::merge::StringCell;
use crate::stages::reloc::plan::RelocError;
use crate::stages::synthetic::eh_frame_hdr::FdeEntry;
use crate::stages::synthetic::symbol_table;
use relink_elf::{self as elf, LE, Relocation};

/// What rendering a file yields besides its chunks. Its buffers are reused from file to file.
#[derive(Default)]
pub struct Rendering {
    pub fde_entries: Vec<FdeEntry>,
    /// The global symbols that the file lists in `.symtab`, each with the offset of its name in `.strtab`.
    pub globals: Vec<(SymbolId, u32)>,
    /// Empty unless the output has reserves.
    pub fixups: Vec<(SymbolRefIndex, Fixup)>,
    pub failures: Vec<FailedReloc>,
    pub relative: Vec<Relocation>,
    pub symbolic: Vec<Relocation>,
    pub relr: Vec<u8>,
    /// The offset and the value of a relocation from which the next one will subtract.
    pub minuend: Option<(u64, u64)>,
    resolved_symbols: IdVec<SymbolIndex, ResolvedSymbol>,
    string_addresses: Vec<u64>,
    locals: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct ObjectWriter<'a> {
    pub config: &'a LinkConfig,
    pub layout: &'a Layout,
    pub cells: &'a [StringCell],
    pub file: ObjectView<'a>,
    pub file_layout: &'a FileLayout,
    pub section_addresses: &'a SectionAddresses,
}

impl ObjectWriter<'_> {
    /// Writes the file's chunks to `sink`. Appends to `out.fde_entries`, and replaces the rest of `out`.
    pub fn render(
        &self,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
        sink: &mut Sink,
        out: &mut Rendering,
    ) {
        let encoding = self.config.arch.encoding();
        let (object, layout) = (self.file.object, self.layout);
        out.globals.clear();
        out.fixups.clear();
        out.failures.clear();
        let mut resolved_symbols = std::mem::take(&mut out.resolved_symbols);
        self.gather_symbols(&resolved_of, &mut resolved_symbols);
        let mut string_addresses = std::mem::take(&mut out.string_addresses);
        self.file.strings.gather_addresses(self.cells, &mut string_addresses);
        let relative = self
            .file_layout
            .table(SyntheticSection::RelaDynRelative)
            .and_then(|chunk| layout.file_offset(chunk.part, chunk.offset));
        let mut relocator = Relocator {
            mode: self.config.mode,
            bases: &layout.bases,
            file: self.file,
            string_addresses: &string_addresses,
            resolved_symbols: &resolved_symbols,
            relative_offset: relative.unwrap_or(0),
            records_fixups: self.config.has_reserves,
            out,
        };

        for (index, chunk) in self.file_layout.chunks.iter().enumerate() {
            let later = |distance: usize| self.file_layout.chunks.get(index + distance)?.plain_section();
            later(2 * AHEAD).inspect(|&section| object.prefetch_header(section));
            later(AHEAD / 2).inspect(|&section| object.prefetch_contents(section, true));
            match chunk.kind {
                ChunkKind::Section(section) => self.render_section(chunk, section, &mut relocator, sink),
                ChunkKind::Strings(_) if chunk.size == 0 => continue,
                ChunkKind::Strings(merged) => {
                    let bytes = sink.at(chunk.part, chunk.offset);
                    let start = bytes.len();
                    for (_, offset, string) in self.file.strings.owned(object, merged as usize) {
                        bytes.resize(start + offset as usize, 0);
                        bytes.extend_from_slice(string);
                    }
                }
                ChunkKind::CommonOrCopy(symbol_ref) => {
                    self.render_zeros(chunk, sink);
                    if object.library.is_some() {
                        let resolved = resolved_of(object.symbol_refs[symbol_ref].symbol_id);
                        relocator.out.symbolic.push(elf::relocation(
                            resolved.address,
                            self.config.arch.abi().dynamic.copy,
                            resolved.dynamic,
                            0,
                        ));
                    }
                }
                ChunkKind::Synthetic if chunk.part == SyntheticSection::EhFrame.part() => {
                    self.render_frames(chunk, &mut relocator, sink)
                }
                ChunkKind::Synthetic => continue,
            }
            sink.pad(chunk.part, chunk.size);
        }
        if let Some(chunk) = self.file_layout.table(SyntheticSection::Strtab) {
            self.render_symbols(chunk, &resolved_symbols, &resolved_of, sink, out);
        }

        let (relative, symbolic) = (encoding.encode(&out.relative), encoding.encode(&out.symbolic));
        for (table, bytes) in [
            (SyntheticSection::RelaDynRelative, &*relative),
            (SyntheticSection::RelaDynSymbol, &*symbolic),
            (SyntheticSection::Relr, &out.relr),
            (SyntheticSection::LocalSymbols, &out.locals),
        ] {
            let chunk = self.file_layout.table(table);
            assert!(
                chunk.map_or(0, |chunk| chunk.size) == bytes.len() as u64 || !out.failures.is_empty(),
                "{table:?} differs from its plan"
            );
            chunk.inspect(|chunk| sink.at(chunk.part, chunk.offset).extend_from_slice(bytes));
        }
        out.relative.clear();
        out.symbolic.clear();
        out.relr.clear();
        out.locals.clear();
        (out.resolved_symbols, out.string_addresses) = (resolved_symbols, string_addresses);
    }

    /// Fills `resolved_symbols` with what each entry of the object's symbol table has resolved to.
    pub fn gather_symbols(
        &self,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
        resolved_symbols: &mut IdVec<SymbolIndex, ResolvedSymbol>,
    ) {
        let object = self.file.object;
        resolved_symbols.clear();
        if object.library.is_some() {
            return;
        }
        resolved_symbols.extend(object.local_symbols().indexes().map(|index| self.local_symbol(index)));
        let (globals, further) = object.symbol_refs.split_at(object.global_count());
        resolved_symbols.extend(globals.iter().map(|symbol_ref| resolved_of(symbol_ref.symbol_id)));
        for symbol_ref in further.iter().filter(|symbol_ref| object.is_local_with_id(symbol_ref)) {
            resolved_symbols[symbol_ref.symbol] = resolved_of(symbol_ref.symbol_id);
        }
    }

    /// What a local symbol has resolved to, apart from any GOT slot or PLT entry.
    #[inline(always)]
    pub fn local_symbol(&self, index: SymbolIndex) -> ResolvedSymbol {
        let ObjectView { object, object_resolution, .. } = self.file;
        let symbol = &object.symbols[index];
        let flags = object_resolution.symbol_flags[index] | SymbolFlags::LOCAL;
        let mut resolved = ResolvedSymbol {
            flags,
            size: symbol.st_size.get(LE),
            info: symbol.st_info,
            other: symbol.st_other,
            ..ResolvedSymbol::default()
        };
        if symbol.st_type() == elf::STT_SECTION
            && let SymbolSection::Section(section) = object.symbol_section(index)
            && let Some(merged) =
                self.section_addresses.section(section).filter(|_| object.sections[section].kind.is_merged())
        {
            return ResolvedSymbol {
                flags: flags | SymbolFlags::MERGED | SymbolFlags::PLACED,
                address: symbol.st_value.get(LE),
                size: merged,
                ..resolved
            };
        }
        self.section_addresses.locate(self.layout, self.file, self.cells, index, &mut resolved);
        resolved
    }

    fn render_zeros(&self, chunk: &Chunk, sink: &mut Sink) {
        // A new file reads as zeros already. Only an update has old bytes to cover.
        let is_left = chunk.size > sink::MAX_PADDING && !self.config.has_reserves;
        if !is_left && self.layout.file_offset(chunk.part, chunk.offset).is_some() {
            let bytes = sink.at(chunk.part, chunk.offset);
            bytes.resize(bytes.len() + chunk.size as usize, 0);
        }
    }

    #[inline]
    fn render_section(
        &self,
        chunk: &Chunk,
        section: SectionIndex,
        relocator: &mut Relocator,
        sink: &mut Sink,
    ) {
        let object = self.file.object;
        let contents = object.contents(section);
        if contents.is_empty() {
            self.render_zeros(chunk, sink);
            if !object.sections[section].has_relocations() {
                return;
            }
        }
        let bytes = sink.at(chunk.part, chunk.offset);
        if let Some(code) = object.shrunk.code(section) {
            return self.render_shrunk(chunk, section, code, relocator, bytes);
        }
        let start = bytes.len();
        bytes.extend_from_slice(contents);
        let firsts = (relocator.out.failures.len(), relocator.out.fixups.len());
        if object.sections[section].has_relocations() {
            self.relocate_section(chunk, section, relocator, &mut bytes[start..]);
        }
        if self.config.arch.abi().stubs.is_some() {
            self.render_stubs(chunk, bytes, start, relocator.out, firsts);
        }
    }

    #[inline]
    fn relocate_section(
        &self,
        chunk: &Chunk,
        section: SectionIndex,
        relocator: &mut Relocator,
        bytes: &mut [u8],
    ) {
        let object = self.file.object;
        let offsets = chunk.offset_map(self.layout, object);
        let location = SectionLocation {
            section,
            offsets,
            file_offset: self.layout.file_offset(chunk.part, chunk.offset),
        };
        if object.sections[section].kind == SectionKind::Unallocated {
            return relocator.relocate_unloaded(location, bytes);
        }
        offsets.rearrange(bytes);
        relocator.relocate(&object.relocated(section, self.config.arch.encoding()), location, bytes);
    }

    fn render_frames(&self, chunk: &Chunk, relocator: &mut Relocator, sink: &mut Sink) {
        let (object, layout) = (self.file.object, self.layout);
        let eh_frame_hdr = layout
            .has(SyntheticSection::EhFrameHdr)
            .then(|| layout.table_address(SyntheticSection::EhFrameHdr));
        let out = sink.at(chunk.part, chunk.offset);
        object.copy_frames(&self.file.liveness.live, out, |record, distance, bytes| {
            let (relocations, offset) = (object.frame(record).1, chunk.offset + distance);
            let (section, address) = (record.source, layout.address(chunk.part, offset));
            if relocations.len() > usize::from(!record.is_cie()) {
                let file_offset = layout.file_offset(chunk.part, offset);
                let location = SectionLocation { section, offsets: OffsetMap::whole(address), file_offset };
                relocator.relocate(&object.relocated_frame(record), location, bytes);
            }
            if !record.is_cie() {
                match self.point_at_function(&relocations[0], address, eh_frame_hdr, bytes) {
                    Ok(fde_entry) => relocator.out.fde_entries.extend(fde_entry),
                    Err(error) => relocator.fail(section, &relocations[0], error),
                }
            }
        });
    }

    /// Applies the first relocation of the FDE at `address`, which points at its function. Returns the FDE's
    /// entry for `.eh_frame_hdr`, if the output has one.
    #[inline]
    fn point_at_function(
        &self,
        relocation: &Relocation,
        address: u64,
        eh_frame_hdr: Option<u64>,
        bytes: &mut [u8],
    ) -> Result<Option<FdeEntry>, RelocError> {
        let (arch, layout) = (self.config.arch, self.layout);
        // An FDE describes this object's copy of the function, even if another file's definition won the
        // symbol.
        let symbol = SymbolIndex::of(relocation);
        let mut function =
            ResolvedSymbol { info: self.file.object.symbols[symbol].st_info, ..ResolvedSymbol::default() };
        self.section_addresses.locate(layout, self.file, self.cells, symbol, &mut function);
        let addend = self.file.object.output_addend(symbol, relocation.r_addend.get(LE));
        let expr = arch.classify(relocation.r_type(LE, false)).ok_or(RelocError::UnknownType)?;
        let value = layout.bases.value(expr, &function, addend, address.wrapping_add(FUNCTION_FIELD));
        let field = &mut bytes[FUNCTION_FIELD as usize..];
        expr.field.store(arch, value, field).map_err(|_| RelocError::OutOfRange(value))?;
        let function = function.address.wrapping_add_signed(addend);
        eh_frame_hdr
            .map(|table| FdeEntry::new(table, function, address).ok_or(RelocError::OutOfRange(function)))
            .transpose()
    }

    fn render_symbols(
        &self,
        names: &Chunk,
        resolved_symbols: &IdSlice<SymbolIndex, ResolvedSymbol>,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
        sink: &mut Sink,
        out: &mut Rendering,
    ) {
        let object = self.file.object;
        let resolved = |symbol_ref: SymbolRefIndex| match resolved_symbols.get(object.symbol_of(symbol_ref)) {
            Some(resolved) => *resolved,
            None => resolved_of(object.symbol_refs[symbol_ref].symbol_id),
        };
        let bytes = sink.at(names.part, names.offset);
        let first = bytes.len();
        let mut add_name = |name: &[u8]| {
            let name_offset = (names.offset + (bytes.len() - first) as u64) as u32;
            bytes.extend_from_slice(name);
            bytes.push(0);
            name_offset
        };
        for_each_entry(self.config, self.file, resolved, |name, entry| {
            let name_offset = add_name(name);
            let local = match entry {
                Entry::Local(symbol) => resolved_symbols[symbol],
                Entry::Hidden(symbol_ref) => resolved(symbol_ref),
                Entry::Global(symbol_ref) => {
                    return out.globals.push((object.symbol_refs[symbol_ref].symbol_id, name_offset));
                }
            };
            let symbol = symbol_table::entry(&local, name_offset, &self.layout.bases);
            self.config.arch.encoding().push(&symbol, &mut out.locals);
        });
        self.render_island_symbols(add_name, &mut out.locals);
    }
}
