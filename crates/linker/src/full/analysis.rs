//! What is in the program: its files, symbols and live sections, before any has an address.

use super::gc;
use super::resolve::Resolution;
use crate::base::id::{FileId, SymbolId};
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::base::timing;
use crate::checks::{CheckedFile, CheckedLink, gnu_warnings};
use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::object::SymbolSection;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use crate::stages::gc::Liveness;
use crate::stages::layout::addresses::InputSymbol;
use crate::stages::layout::chunks::{self, Content, FileLayout, ObjectView};
use crate::stages::merge::{StringCell, Strings};
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::resolve::members::ExtractReason;
use crate::stages::resolve::object_resolution::ObjectResolution;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::LE;

pub struct Definition {
    /// Of its object.
    pub position: usize,
    pub symbol_ref: usize,
    pub symbol_section: SymbolSection,
    pub value: u64,
}

/// What is in the program. Vectors are by object, or by name for `resolved_symbols`.
pub struct Analysis {
    pub resolution: Resolution,
    pub resolved_symbols: Vec<ResolvedSymbol>,
    pub object_resolutions: Vec<ObjectResolution>,
    pub liveness: Vec<Liveness>,
    pub libraries: Vec<LibrarySummary>,
}

impl Analysis {
    pub fn new(config: &LinkConfig, mut resolution: Resolution) -> Self {
        let mut resolved_symbols = resolution.resolved_symbols(config);
        let mut object_resolutions = resolution.object_resolutions(&resolved_symbols);
        timing::mark("resolve");
        let mut liveness = gc::mark(config, &resolution, &resolved_symbols, &object_resolutions);
        gc::gather_needs(&mut resolution, &mut resolved_symbols, &mut object_resolutions, &mut liveness);

        let mut libraries = Vec::new();
        for (object, object_resolution) in resolution.objects.iter().zip(&object_resolutions) {
            for symbol_ref in chunks::copied_symbols(object, object_resolution, |symbol_id| {
                resolved_symbols[symbol_id.index()]
            }) {
                resolved_symbols[object.symbol_refs[symbol_ref].symbol_id.index()].flags |=
                    SymbolFlags::COPIED;
            }
            libraries.extend(LibrarySummary::new(object, object_resolution, &|symbol_id| {
                let slot = resolution.slot(symbol_id);
                (
                    slot.winner().map_or(object.id, |(file, _)| file),
                    resolved_symbols[symbol_id.index()].flags,
                    slot.reference_flags(),
                )
            }));
        }
        timing::mark("mark and scan");
        Self { resolution, resolved_symbols, object_resolutions, liveness, libraries }
    }

    pub fn views<'a>(&'a self, strings: &'a [Strings]) -> Vec<ObjectView<'a>> {
        (0..strings.len()).map(|position| self.view(position, strings)).collect()
    }

    pub fn view<'a>(&'a self, at: usize, strings: &'a [Strings]) -> ObjectView<'a> {
        ObjectView {
            object: &self.resolution.objects[at],
            object_resolution: &self.object_resolutions[at],
            liveness: &self.liveness[at],
            strings: &strings[at],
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
        ObjectProperties::combine(config.arch, &config.settings.cpu, each.iter())
    }

    /// Where an object defines a symbol, as a script sees it.
    pub fn definition(&self, name: &str) -> Option<Definition> {
        let (position, symbol_ref) = self.resolution.winner_of(name)?;
        let object = &self.resolution.objects[position];
        let symbol_kind = object.symbol_refs[symbol_ref].ref_info.final_kind();
        (symbol_kind.is_own_definition() && symbol_kind != SymbolKind::Assigned).then(|| Definition {
            position,
            symbol_ref,
            symbol_section: object.symbol_section(object.symbol_refs[symbol_ref].symbol as usize),
            value: object.elf_symbol(symbol_ref).st_value.get(LE),
        })
    }

    /// Where the inputs define the symbols that scripts read or provide.
    pub fn script_inputs<'a>(
        &self,
        config: &'a LinkConfig,
        files: &[ObjectView],
        file_layouts: &[FileLayout],
        cells: &[StringCell],
    ) -> foldhash::HashMap<&'a str, InputSymbol> {
        let in_chunk = |position: usize, content, index: usize, offset| {
            let mut chunks = file_layouts[position].chunks.iter();
            let chunk = chunks.position(|chunk| chunk.content == content && chunk.index as usize == index)?;
            Some(InputSymbol::InChunk(position, chunk, offset))
        };
        let in_string = |position: usize, section, offset| {
            let (owner, slot, inside) = files[position].strings.claimant(section, offset, cells)?;
            let ObjectView { object, strings, .. } = files[owner];
            (0..strings.sections.len()).find_map(|merged| {
                let (_, start, _) = strings.owned(object, merged).find(|&(other, ..)| other == slot)?;
                in_chunk(owner, Content::Strings, merged, start + inside)
            })
        };
        let locate = |name: &str| {
            let Definition { position, symbol_ref, symbol_section, value } = self.definition(name)?;
            let placed = match symbol_section {
                SymbolSection::Section(section) => in_chunk(position, Content::Section, section, value)
                    .or_else(|| in_string(position, section, value)),
                SymbolSection::Common => in_chunk(position, Content::CommonOrCopy, symbol_ref, 0),
                SymbolSection::Absolute | SymbolSection::Undefined => Some(InputSymbol::Absolute(value)),
            };
            Some(placed.unwrap_or(InputSymbol::Absolute(0)))
        };
        config.script_symbols.names().filter_map(|name| Some((name, locate(name)?))).collect()
    }
}

impl CheckedLink for Analysis {
    fn files(&self) -> Vec<CheckedFile<'_>> {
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
        self.resolved_symbols[symbol_id.index()]
    }

    fn reference_flags(&self, symbol_id: SymbolId) -> ReferenceFlags {
        self.resolution.slot(symbol_id).reference_flags()
    }

    fn winning_file(&self, symbol_id: SymbolId) -> Option<FileId> {
        self.resolution.slot(symbol_id).winner().map(|(file, _)| file)
    }

    fn winner(&self, symbol_id: SymbolId) -> Option<(usize, usize)> {
        self.resolution.winner(symbol_id)
    }

    fn users(&self, symbol_id: SymbolId) -> Vec<(FileId, RefInfo, Needs)> {
        let in_files =
            self.resolution.objects.par_iter().zip(&self.liveness).flat_map_iter(|(object, liveness)| {
                let namesakes = object
                    .symbol_refs
                    .iter()
                    .enumerate()
                    .filter(|(_, symbol_ref)| symbol_ref.symbol_id == symbol_id);
                namesakes.map(|(index, symbol_ref)| {
                    (object.id, symbol_ref.ref_info, liveness.needs.get(index).copied().unwrap_or_default())
                })
            });
        in_files.collect()
    }

    fn all_files(&self) -> Vec<FileId> {
        (0..self.resolution.candidates.len() as u32).map(FileId).collect()
    }

    fn source(&self, file: FileId) -> Source {
        self.resolution.candidates[file.index()].source
    }

    fn extract_reason(&self, file: FileId) -> ExtractReason {
        self.resolution.extract_reasons[file.index()]
    }

    fn libraries(&self) -> &[LibrarySummary] {
        &self.libraries
    }

    fn gnu_warnings(&self) -> Vec<gnu_warnings::GnuWarning> {
        self.resolution.objects.iter().flat_map(gnu_warnings::carried_by).collect()
    }
}

/// Decides which file owns each string of the merged sections.
pub fn merge_strings(analysis: &Analysis) -> Result<(Vec<Strings>, Interned<StringCell>)> {
    let objects = &analysis.resolution.objects;
    let files: Vec<_> = objects
        .iter()
        .zip(&analysis.liveness)
        .map(|(object, liveness)| (object, &liveness.live[..]))
        .collect();
    let cells = Interner::new(Strings::expected_count(&files));
    let mut strings = Strings::claim_all(&files, &cells, None)?;
    let cells = cells.finish();
    Strings::settle_all(&mut strings, &files, &cells.values);
    Ok((strings, cells))
}
