//! What the map says of one file, before it is formatted. An update makes this again only for the files that it
//! rewrites.

use crate::base::id::{PartId, SectionIndex, SymbolId};
use crate::config::LinkConfig;
use crate::model::object::sections::SectionKind;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::SymbolKind;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gc::Liveness;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{ChunkKind, FileLayout, ObjectView};
use bytemuck::{Pod, Zeroable};
use relink_elf::LE;
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct LineKind(u32);

impl LineKind {
    pub const CHUNK: Self = Self(0);
    /// A chunk of merged strings, which other files may use too.
    pub const STRINGS: Self = Self(1);
    /// A global symbol in the chunk before it.
    pub const SYMBOL: Self = Self(2);
    /// An input section that `--gc-sections`, `/DISCARD/`, folding or another file's COMDAT group has removed.
    pub const DISCARDED: Self = Self(3);

    pub fn is_chunk(self) -> bool {
        matches!(self, Self::CHUNK | Self::STRINGS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Line {
    /// A chunk's offset in its output section, or a symbol's in its chunk.
    pub offset: u64,
    pub size: u64,
    pub part: PartId,
    pub kind: LineKind,
    /// A range of [`FileLines::names`].
    name: [u32; 2],
}

#[derive(Default)]
pub struct FileLines<'a> {
    pub lines: Cow<'a, [Line]>,
    pub names: Cow<'a, [u8]>,
}

/// Its section, its address and its text in the map.
pub type LocalSymbol = (SectionIndex, u64, String);

/// A symbol's address, without the bit that marks a function's instruction set.
pub fn start_of(config: &LinkConfig, symbol: &ResolvedSymbol) -> u64 {
    symbol.address & !if symbol.info & 15 == relink_elf::STT_FUNC { config.arch.mode_bit() } else { 0 }
}

impl FileLines<'_> {
    /// One file's chunks, each with the global symbols that are in it.
    pub fn new(
        config: &LinkConfig,
        layout: &Layout,
        file: ObjectView,
        file_layout: &FileLayout,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
        locals: &[LocalSymbol],
    ) -> Self {
        let object = file.object;
        let placed = file.object_resolution.won().filter_map(|symbol_ref| {
            let resolved = resolved_of(object.symbol_refs[symbol_ref].symbol_id);
            let is_own = object.symbol_refs[symbol_ref].ref_info.kind() != SymbolKind::Alias
                && !object.is_macro_symbol(object.symbol_refs[symbol_ref].symbol)
                && resolved.flags & (SymbolFlags::PLACED | SymbolFlags::LINKER) == SymbolFlags::PLACED;
            let SymbolSection::Section(section) =
                object.symbol_section(object.symbol_refs[symbol_ref].symbol)
            else {
                return None;
            };
            is_own.then_some((section, start_of(config, &resolved), symbol_ref))
        });
        let mut symbols: Vec<_> = placed.collect();
        symbols.sort_unstable();

        let mut all = Self::default();
        for chunk in file_layout
            .chunks
            .iter()
            .filter(|chunk| chunk.size > 0 && layout.section_of(chunk.part).is_some())
        {
            let (address, section) = (layout.address(chunk.part, chunk.offset), chunk.section(file.strings));
            let name = match (section, SyntheticSection::of(chunk.part)) {
                (Some(section), _) => String::from_utf8_lossy(object.section_name(section)),
                (None, Some(table)) => table.section_name().into(),
                (None, None) => if object.library.is_some() { ".dynbss" } else { "COMMON" }.into(),
            };
            let kind =
                if let ChunkKind::Strings(_) = chunk.kind { LineKind::STRINGS } else { LineKind::CHUNK };
            all.add(kind, chunk.part, chunk.offset, chunk.size, &name);
            let mut add = |offset, symbol_ref| {
                all.add(
                    LineKind::SYMBOL,
                    chunk.part,
                    offset,
                    0,
                    &config.show(object.symbol_ref_name(symbol_ref)),
                )
            };
            if let ChunkKind::CommonOrCopy(symbol_ref) = chunk.kind {
                add(0, symbol_ref);
            }
            let first = symbols.partition_point(|symbol| Some(symbol.0) < section);
            for symbol in symbols[first..].iter().take_while(|symbol| Some(symbol.0) == section) {
                add(symbol.1.wrapping_sub(address), symbol.2);
            }
            let first = locals.partition_point(|local| Some(local.0) < section);
            for (_, start, name) in locals[first..].iter().take_while(|local| Some(local.0) == section) {
                all.add(LineKind::SYMBOL, chunk.part, start.wrapping_sub(address), 0, name);
            }
        }
        all.add_discarded(config, object, file.liveness);
        all
    }

    pub fn add_discarded(&mut self, config: &LinkConfig, object: &Object, liveness: &Liveness) {
        for (index, section) in object.sections.enumerated().filter(|_| config.options.reports.map_discarded)
        {
            if section.kind == SectionKind::Discarded || section.kind.is_copied() && !liveness.live[index] {
                let (name, size) = (object.section_name(index), object.headers[index].sh_size.get(LE));
                self.add(LineKind::DISCARDED, PartId(0), 0, size, &String::from_utf8_lossy(name));
            }
        }
    }

    pub fn add(&mut self, kind: LineKind, part: PartId, offset: u64, size: u64, name: &str) {
        let start = self.names.len() as u32;
        self.names.to_mut().extend_from_slice(name.as_bytes());
        self.lines.to_mut().push(Line { offset, size, part, kind, name: [start, self.names.len() as u32] });
    }

    pub fn name(&self, line: &Line) -> &[u8] {
        &self.names[line.name[0] as usize..line.name[1] as usize]
    }
}

/// The name of the symbol for which an archive member was loaded. `symbol_id` is `NONE` if there is none.
pub fn loading_symbol(config: &LinkConfig, member: &Object, symbol_id: SymbolId) -> String {
    if symbol_id == SymbolId::NONE {
        return "its registrations".into();
    }
    let symbol_ref = member.symbol_refs.find_index(|symbol_ref| symbol_ref.symbol_id == symbol_id);
    symbol_ref.map(|symbol_ref| config.show(member.symbol_ref_name(symbol_ref))).unwrap_or_default()
}
