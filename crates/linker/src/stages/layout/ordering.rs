//! Orders chunks by something other than a script's `SORT`: `--symbol-ordering-file`, `--sort-common`
//! and `SHF_LINK_ORDER`.

use super::array_order::sort_some;
use super::chunks::{Chunk, ChunkKind, FileLayout, ObjectView};
use super::contents::{PartContents, Run};
use super::output_order::Step;
use crate::base::id::{ObjectIndex, OutputSectionIndex, PartId, SectionId};
use crate::base::id_vec::IdSlice;
use crate::config::LinkConfig;
use crate::model::object::SymbolSection;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::SortCommon;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use std::collections::BTreeMap;

pub struct Orderer<'a> {
    pub config: &'a LinkConfig,
    pub files: &'a IdSlice<ObjectIndex, ObjectView<'a>>,
    pub file_layouts: &'a IdSlice<ObjectIndex, FileLayout>,
    pub steps: &'a [Step<'a>],
}

impl Orderer<'_> {
    pub fn apply(&self, contents: &mut IdSlice<PartId, PartContents>, diagnostics: &mut Vec<Diagnostic>) {
        if let Some(order) = self.config.settings.sort_common {
            let sign = if order == SortCommon::Descending { -1 } else { 1 };
            for part in contents.iter_mut().skip(SyntheticSection::ALL.len()) {
                self.reorder(part, |_, chunk| {
                    matches!(chunk.kind, ChunkKind::CommonOrCopy(_))
                        .then(|| sign * i32::from(chunk.alignment_log))
                });
            }
        }
        if let Some(symbols) = &self.config.symbol_order {
            self.by_symbols(contents, &self.section_ranks(symbols, diagnostics));
        }
        if self.config.arch.is_firmware() {
            contents.iter_mut().filter(|part| !part.is_sorted).for_each(|part| self.gather_strings(part));
        }
        if self.files.iter().any(|file| !file.object.dependents.is_empty()) {
            self.by_owners(contents);
        }
    }

    /// Moves merged strings up to the first of their kind. Among aligned constants, each file's would leave a gap.
    fn gather_strings(&self, part: &mut PartContents) {
        if !part.attributes.is_some_and(|attributes| attributes.has(relink_elf::SHF_ALLOC)) {
            return;
        }
        let (mut firsts, mut places) = (BTreeMap::new(), Vec::new());
        for (place, run) in part.singles().enumerate() {
            places.push(match self.chunks(&run)[0].kind {
                ChunkKind::Strings(merged) => (
                    *firsts
                        .entry(self.files[run.file].strings.sections[merged as usize].kind)
                        .or_insert(place),
                    run,
                ),
                _ => (place, run),
            });
        }
        if !places.is_sorted_by_key(|&(place, _)| place) {
            places.sort_by_key(|&(place, _)| place);
            (part.runs, part.is_sorted) = (places.into_iter().map(|(_, run)| run).collect(), true);
        }
    }

    /// The place in the ordering file of the first symbol that each section defines.
    fn section_ranks(
        &self,
        symbols: &[Vec<u8>],
        diagnostics: &mut Vec<Diagnostic>,
    ) -> HashMap<SectionId, usize> {
        let ranks: HashMap<&[u8], usize> =
            symbols.iter().enumerate().rev().map(|(rank, name)| (&name[..], rank)).collect();
        let ranks = &ranks;
        let found = self.files.par_enumerated().flat_map_iter(|(object_index, file)| {
            let object = file.object;
            object.symbols.indexes().skip(1).filter_map(move |symbol| match object.symbol_section(symbol) {
                SymbolSection::Section(section) => Some((
                    SectionId { object: object_index, section },
                    *ranks.get(object.symbol_name(symbol))?,
                )),
                _ => None,
            })
        });
        let mut found: Vec<(SectionId, usize)> = found.collect();
        if !self.config.settings.no_warn_symbol_ordering {
            let defined: HashSet<usize> = found.iter().map(|&(_, rank)| rank).collect();
            let missing = symbols.iter().filter(|name| !defined.contains(&ranks[&name[..]]));
            diagnostics.extend(missing.map(|name| {
                Diagnostic::warning(format!(
                    "--symbol-ordering-file: no such symbol: {}",
                    self.config.show(name)
                ))
            }));
        }
        found.sort_unstable_by_key(|&(_, rank)| std::cmp::Reverse(rank));
        found.into_iter().collect()
    }

    fn by_symbols(&self, contents: &mut IdSlice<PartId, PartContents>, ranks: &HashMap<SectionId, usize>) {
        let sections = self.steps.iter().filter_map(Step::section);
        // `.init` and `.fini` are each one function, pieced together in link order.
        for section in sections.filter(|section| !matches!(section.name, b".init" | b".fini")) {
            for part in section.parts() {
                let part = &mut contents[part];
                if !part.is_sorted {
                    self.reorder(part, |file, chunk| {
                        let section = chunk.section(self.files[file].strings)?;
                        Some(ranks.get(&SectionId { object: file, section }).copied().unwrap_or(usize::MAX))
                    });
                }
            }
        }
    }

    /// `SHF_LINK_ORDER`: puts sections in the order of the sections that their `sh_link` names.
    fn by_owners(&self, contents: &mut IdSlice<PartId, PartContents>) {
        let mut ranks: HashMap<SectionId, usize> = HashMap::default();
        let mut dependent_parts = Vec::new();
        for part in self.steps.iter().filter_map(Step::section).flat_map(|section| section.parts()) {
            let runs = contents[part].runs.iter();
            for run in runs.filter(|run| !self.files[run.file].object.dependents.is_empty()) {
                for chunk in self.chunks(run) {
                    let ChunkKind::Section(section) = chunk.kind else { continue };
                    ranks.insert(SectionId { object: run.file, section }, ranks.len());
                    dependent_parts.extend(self.owner(run.file, chunk).map(|_| part));
                }
            }
        }
        dependent_parts.dedup();
        for part in dependent_parts {
            self.reorder(&mut contents[part], |file, chunk| ranks.get(&self.owner(file, chunk)?));
        }
    }

    fn owner(&self, file: ObjectIndex, chunk: &Chunk) -> Option<SectionId> {
        let section = chunk.section(self.files[file].strings)?;
        Some(SectionId { object: file, section: self.files[file].object.owner_of(section)? })
    }

    fn chunks(&self, run: &Run) -> &[Chunk] {
        &self.file_layouts[run.file].chunks[run.indexes()]
    }

    fn reorder<K: Ord>(&self, part: &mut PartContents, key: impl Fn(ObjectIndex, &Chunk) -> Option<K>) {
        let mut singles: Vec<Run> = part.singles().collect();
        if sort_some(&mut singles, |run| key(run.file, &self.chunks(run)[0])) {
            (part.runs, part.is_sorted) = (singles, true);
        }
    }
}

/// See [`super::Layout::link_order`].
pub fn linked_parts(
    steps: &[Step],
    contents: &IdSlice<PartId, PartContents>,
    files: &IdSlice<ObjectIndex, ObjectView>,
    file_layouts: &IdSlice<ObjectIndex, FileLayout>,
) -> Vec<(OutputSectionIndex, PartId)> {
    let linked = steps.iter().filter_map(Step::section).zip(0..).filter_map(|(section, index)| {
        let first = section.parts().find_map(|part| contents[part].runs.first())?;
        let ObjectView { object, strings, .. } = files[first.file];
        let owner =
            object.owner_of(file_layouts[first.file].chunks[first.indexes().start].section(strings)?)?;
        Some((OutputSectionIndex(index), object.sections.get(owner)?.part))
    });
    linked.collect()
}
