//! Finds what is in the program before anything has an address: its files, symbols, live sections and
//! strings.

use super::gc;
use super::resolve::Resolution;
use crate::base::id::{FileId, ObjectIndex, SymbolId, SymbolRefId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::base::timing;
use crate::checks::{CheckedFile, CheckedLink, gnu_warnings};
use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::naming::key_of;
use crate::model::object::SymbolSection;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags};
use crate::stages::gc::Liveness;
use crate::stages::layout::addresses::InputSymbol;
use crate::stages::layout::chunks::{self, ChunkKind, FileLayout, ObjectView};
use crate::stages::merge::{StringCell, Strings};
use crate::stages::resolve::libraries::{self, LibrarySummary};
use crate::stages::resolve::members::ExtractReason;
use crate::stages::resolve::object_resolution::ObjectResolution;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::LE;

pub struct Definition {
    pub object_index: ObjectIndex,
    pub symbol_ref: SymbolRefIndex,
    pub symbol_section: SymbolSection,
    pub value: u64,
}

/// A link after resolution and marking.
pub struct Analysis {
    pub resolution: Resolution,
    pub resolved_symbols: IdVec<SymbolId, ResolvedSymbol>,
    pub object_resolutions: IdVec<ObjectIndex, ObjectResolution>,
    pub liveness: IdVec<ObjectIndex, Liveness>,
    pub libraries: Vec<LibrarySummary>,
}

impl Analysis {
    pub fn new(config: &LinkConfig, resolution: Resolution) -> Self {
        let global_count = resolution.slots.values.len();
        let analysis = Self::attempt(config, resolution);
        let mut dropped = libraries::dropped_lenders(&analysis.libraries, &analysis.needed_libraries(config));
        dropped.retain(|library| !analysis.resolution.withdrawn_libraries.contains(library));
        if dropped.is_empty() {
            return analysis;
        }
        let mut resolution = analysis.resolution;
        resolution.withdraw_libraries(&dropped, global_count);
        Self::new(config, resolution)
    }

    fn attempt(config: &LinkConfig, mut resolution: Resolution) -> Self {
        let mut resolved_symbols = resolution.resolved_symbols(config);
        let mut object_resolutions = resolution.object_resolutions(&resolved_symbols);
        timing::mark("resolve");
        let mut liveness = gc::mark(config, &resolution, &resolved_symbols, &object_resolutions);
        gc::gather_needs(&mut resolution, &mut resolved_symbols, &mut object_resolutions, &mut liveness);

        let mut libraries = Vec::new();
        for (object, object_resolution) in resolution.objects.iter().zip(&object_resolutions) {
            for symbol_ref in
                chunks::copied_symbols(object, object_resolution, |symbol_id| resolved_symbols[symbol_id])
            {
                resolved_symbols[object.symbol_refs[symbol_ref].symbol_id].flags |= SymbolFlags::COPIED;
            }
            libraries.extend(LibrarySummary::new(config, object, object_resolution, &|symbol_id| {
                let slot = resolution.slot(symbol_id);
                (
                    slot.winner().map_or(object.id, |(file, _)| file),
                    resolved_symbols[symbol_id],
                    slot.reference_flags(),
                )
            }));
        }
        timing::mark("mark and scan");
        Self { resolution, resolved_symbols, object_resolutions, liveness, libraries }
    }

    pub fn views<'a>(
        &'a self,
        strings: &'a IdSlice<ObjectIndex, Strings>,
    ) -> IdVec<ObjectIndex, ObjectView<'a>> {
        strings.indexes().map(|object_index| self.view(object_index, strings)).collect()
    }

    pub fn view<'a>(
        &'a self,
        object_index: ObjectIndex,
        strings: &'a IdSlice<ObjectIndex, Strings>,
    ) -> ObjectView<'a> {
        ObjectView {
            object: &self.resolution.objects[object_index],
            object_resolution: &self.object_resolutions[object_index],
            liveness: &self.liveness[object_index],
            strings: &strings[object_index],
        }
    }

    pub fn properties(&self, config: &LinkConfig) -> ObjectProperties {
        let each: Vec<ObjectProperties> = self
            .resolution
            .objects
            .iter()
            .zip(&self.liveness)
            .filter_map(|(object, liveness)| liveness.properties(config, object))
            .collect();
        let combined = ObjectProperties::combine(config.arch, &config.settings.cpu, each.iter());
        ObjectProperties { header_flags: self.resolution.attributes.flags, ..combined }
    }

    /// Where an object defines a symbol, as a script sees it.
    pub fn definition(&self, name: &str) -> Option<Definition> {
        let SymbolRefId { object: object_index, symbol_ref } =
            self.resolution.definition_of(key_of(name.as_bytes()))?;
        let object = &self.resolution.objects[object_index];
        Some(Definition {
            object_index,
            symbol_ref,
            symbol_section: object.symbol_section(object.symbol_refs[symbol_ref].symbol),
            value: object.elf_symbol(symbol_ref).st_value.get(LE),
        })
    }

    /// Where the inputs define the symbols that scripts read or provide.
    pub fn script_inputs<'a>(
        &self,
        config: &'a LinkConfig,
        files: &IdSlice<ObjectIndex, ObjectView>,
        file_layouts: &IdSlice<ObjectIndex, FileLayout>,
        cells: &[StringCell],
    ) -> foldhash::HashMap<&'a str, InputSymbol> {
        let in_chunk = |object_index: ObjectIndex, kind, offset| {
            let mut chunks = file_layouts[object_index].chunks.iter();
            let chunk = chunks.position(|chunk| chunk.kind == kind)?;
            Some(InputSymbol::InChunk(object_index, chunk, offset))
        };
        let in_string = |object_index: ObjectIndex, section, offset| {
            let (owner, cell, inside) = files[object_index].strings.claimant(section, offset, cells)?;
            let ObjectView { object, strings, .. } = files[owner];
            let (cell, in_host) = strings.host_of(cell);
            (0..strings.sections.len()).find_map(|merged| {
                let (_, start, _) = strings.owned(object, merged).find(|&(other, ..)| other == cell)?;
                in_chunk(owner, ChunkKind::Strings(merged as u32), start + in_host + inside)
            })
        };
        let locate = |name: &str| {
            let Definition { object_index, symbol_ref, symbol_section, value } = self.definition(name)?;
            let placed = match symbol_section {
                SymbolSection::Section(section) => in_chunk(object_index, ChunkKind::Section(section), value)
                    .or_else(|| in_string(object_index, section, value)),
                SymbolSection::Common => in_chunk(object_index, ChunkKind::CommonOrCopy(symbol_ref), 0),
                SymbolSection::Absolute | SymbolSection::Undefined => Some(InputSymbol::Absolute(value)),
            };
            Some(placed.unwrap_or(InputSymbol::Absolute(0)))
        };
        config.script_symbols.names().filter_map(|name| Some((name, locate(name)?))).collect()
    }
}

impl CheckedLink for Analysis {
    fn files(&self) -> IdVec<ObjectIndex, CheckedFile<'_>> {
        let files = self.resolution.objects.iter().zip(&self.object_resolutions).zip(&self.liveness);
        files
            .map(|((object, object_resolution), liveness)| CheckedFile {
                object,
                object_resolution,
                liveness,
            })
            .collect()
    }

    fn find(&self, key: Key) -> Option<SymbolId> {
        self.resolution.find(key)
    }

    fn resolved(&self, symbol_id: SymbolId) -> ResolvedSymbol {
        self.resolved_symbols[symbol_id]
    }

    fn reference_flags(&self, symbol_id: SymbolId) -> ReferenceFlags {
        self.resolution.slot(symbol_id).reference_flags()
    }

    fn winning_file(&self, symbol_id: SymbolId) -> Option<FileId> {
        self.resolution.slot(symbol_id).winner().map(|(file, _)| file)
    }

    fn winner(&self, symbol_id: SymbolId) -> Option<SymbolRefId> {
        self.resolution.winner(symbol_id)
    }

    fn users(&self, symbol_id: SymbolId) -> Vec<(FileId, RefInfo, Needs)> {
        let in_files =
            self.resolution.objects.par_iter().zip(&self.liveness).flat_map_iter(|(object, liveness)| {
                let namesakes = object
                    .symbol_refs
                    .enumerated()
                    .filter(|(_, symbol_ref)| symbol_ref.symbol_id == symbol_id);
                namesakes.map(|(index, symbol_ref)| {
                    (object.id, symbol_ref.ref_info, liveness.needs.get(index).copied().unwrap_or_default())
                })
            });
        in_files.collect()
    }

    fn all_files(&self) -> Vec<FileId> {
        self.resolution.candidates.indexes().collect()
    }

    fn source(&self, file: FileId) -> Source {
        self.resolution.candidates[file].source
    }

    fn extract_reason(&self, file: FileId) -> ExtractReason {
        self.resolution.extract_reasons[file]
    }

    fn libraries(&self) -> &[LibrarySummary] {
        &self.libraries
    }

    fn gnu_warnings(&self) -> Vec<gnu_warnings::GnuWarning> {
        self.resolution.objects.iter().flat_map(gnu_warnings::carried_by).collect()
    }
}

/// Decides which file owns each string of the merged sections.
pub fn merge_strings(
    config: &LinkConfig,
    analysis: &Analysis,
) -> Result<(IdVec<ObjectIndex, Strings>, Interned<StringCell>)> {
    let objects = &analysis.resolution.objects;
    let files: Vec<_> =
        objects.iter().zip(&analysis.liveness).map(|(object, liveness)| (object, &*liveness.live)).collect();
    let cells = Interner::new(Strings::expected_count(&files));
    let mut strings = Strings::claim_all(&files, &cells, None)?;
    let cells = cells.finish();
    if config.arch.is_firmware() {
        Strings::share_tails(&mut strings, &files, &cells.values);
    }
    Strings::settle_all(&mut strings, &files, &cells.values);
    Ok((strings, cells))
}
