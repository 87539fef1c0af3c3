//! Gathers the files' chunks by part, and sorts the parts that a script asks to have sorted.

use super::array_order::{self, SortKeys};
use super::chunks::{ChunkKind, FileLayout, ObjectView};
use super::filler_abbreviations;
use super::reserve::{self, Exposure, Reserve, Scale};
use crate::base::id::{Id, ObjectIndex, PartId};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::timing::Timed;
use crate::config::LinkConfig;
use crate::config::parts::{Description, is_c_identifier};
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::DynamicLinker;
use crate::stages::orphans::Orphans;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf as elf;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Chunks of one file that follow each other in the output.
#[derive(Clone)]
pub struct Run {
    pub file: ObjectIndex,
    pub chunks: Range<u32>,
}

impl Run {
    pub fn indexes(&self) -> Range<usize> {
        self.chunks.start as usize..self.chunks.end as usize
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartContents {
    /// The size of the bytes that the linker itself writes at the start of the part, before any file's
    /// chunks.
    pub own_size: u64,
    #[serde(skip)]
    pub runs: Vec<Run>,
    /// `None` if there is nothing in the part at all.
    pub attributes: Option<SectionAttributes>,
    /// Whether it has any size, reserve aside.
    pub has_bytes: bool,
    /// Whether it holds merged strings or common symbols.
    is_mixed: bool,
    pub scale: Scale,
    pub is_sorted: bool,
    /// Whether it is laid out, and gets a reserve, even if it has no size.
    pub is_expected: bool,
    pub reserve: Reserve,
    /// Only when an update runs the scripts again: the total size of the chunks that stay where they are.
    pub settled: u64,
    /// Only then too: the size with the reserve, which is fixed.
    pub capacity: Option<u64>,
}

impl PartContents {
    fn add_attributes(&mut self, attributes: SectionAttributes) {
        self.attributes = Some(self.attributes.map_or(attributes, |all| all.combine(attributes)));
    }

    /// Its runs, cut into single chunks.
    pub fn singles(&self) -> impl Iterator<Item = Run> {
        let cut = |run: &Run| {
            let file = run.file;
            run.chunks.clone().map(move |chunk| Run { file, chunks: chunk..chunk + 1 })
        };
        self.runs.iter().flat_map(cut)
    }

    pub fn takes_room(&self) -> bool {
        self.has_bytes || self.is_expected
    }
}

/// `own_sizes` lists the synthetic sections that the output has or keeps a reserve for, each with its
/// [`PartContents::own_size`].
pub fn gather(
    config: &LinkConfig,
    orphans: &Orphans,
    files: &IdSlice<ObjectIndex, ObjectView>,
    file_layouts: &IdSlice<ObjectIndex, FileLayout>,
    own_sizes: &[(SyntheticSection, u64)],
) -> Result<IdVec<PartId, PartContents>> {
    let encoding = config.arch.encoding();
    let mut expected = Vec::new();
    if config.has_reserves {
        let is_static = !config.mode.is_dynamic || config.settings.dynamic_linker == DynamicLinker::None;
        let of_static = if is_static { reserve::EXPECTED_STATIC } else { &[] };
        let has_debug_info = orphans.has_section(config, b".debug_info");
        let debug = reserve::EXPECTED_DEBUG
            .iter()
            .filter(|_| has_debug_info)
            .map(|&name| (name, elf::SHT_PROGBITS, 0, 1));
        for (name, kind, flags, alignment) in reserve::EXPECTED.iter().chain(of_static).copied().chain(debug)
        {
            let destination =
                orphans.destination(config, name.as_bytes(), flags.into(), None).map_err(Error::new)?;
            // A shared library's TLS block has no reserve, and even extra alignment would cost every thread
            // memory.
            if config.mode.is_shared && flags & elf::SHF_TLS != 0 {
                continue;
            }
            let part = destination.map(|to| to.part).filter(|&part| !config.parts.is_from_script(part));
            expected.extend(part.map(|part| {
                (part, name, SectionAttributes { kind, flags: flags.into(), alignment, entry_size: 0 })
            }));
        }
    }

    let summarize = |(file, file_layout): (&ObjectView, &FileLayout)| {
        let mut start = 0;
        let runs = file_layout.chunks.chunk_by(|a, b| a.part == b.part).map(|chunks| {
            let attributes = chunks
                .iter()
                .map(|chunk| chunk.attributes(*file, encoding))
                .reduce(SectionAttributes::combine);
            let size = chunks.iter().fold(0, |size: u64, chunk| size.saturating_add(chunk.size));
            let is_mixed = chunks
                .iter()
                .any(|chunk| matches!(chunk.kind, ChunkKind::Strings(_) | ChunkKind::CommonOrCopy(_)));
            start += chunks.len() as u32;
            (chunks[0].part, start - chunks.len() as u32..start, attributes, size, is_mixed)
        });
        runs.collect::<Vec<_>>()
    };
    let summaries: Vec<_> = files.par_iter().zip(file_layouts).timed().map(summarize).collect();
    let mut parts: IdVec<PartId, _> = IdVec::from(vec![PartContents::default(); orphans.part_count()]);
    let mut output_size: u64 = 0;
    for (file, runs) in files.indexes().zip(summaries) {
        for (part, chunks, attributes, size, is_mixed) in runs {
            let part = &mut parts[part];
            part.runs.push(Run { file, chunks });
            attributes.inspect(|&attributes| part.add_attributes(attributes));
            part.has_bytes |= size > 0;
            part.is_mixed |= is_mixed;
            part.scale.largest_file = part.scale.largest_file.max(size);
            output_size = output_size.saturating_add(size);
        }
    }
    parts.iter_mut().for_each(|part| part.scale.output = output_size);
    for &(table, own_size) in own_sizes {
        let part = &mut parts[table.part()];
        part.own_size = own_size;
        part.has_bytes |= own_size > 0;
        part.is_expected = config.has_reserves;
        if part.takes_room() {
            part.add_attributes(table.attributes(encoding));
        }
    }
    for (part, name, attributes) in expected {
        let part = &mut parts[part];
        part.is_expected = true;
        // An edit may add anything to a loaded section, so its header must not promise entries of one size.
        part.attributes = Some(match part.attributes {
            Some(found) if !found.has(elf::SHF_ALLOC) => found,
            found => found.map_or(attributes, |found| found.combine(attributes)),
        });
        part.own_size = filler_abbreviations::own_size(name);
    }

    for (part, description) in config.parts.descriptions() {
        if description.is_sorted() {
            sort(&mut parts[part], description, files, file_layouts);
        }
    }
    let keeps_dynamic = config.parts.hosts[SyntheticSection::Dynamic.part().index()].is_some();
    for (&table, host) in SyntheticSection::ALL.iter().zip(&config.parts.hosts) {
        let part = &mut parts[table.part()];
        if host.is_none() && part.has_bytes && !table.is_optional(keeps_dynamic) {
            return Err(Error::new(format!(
                "a script discards {}, which the output needs",
                table.section_name()
            )));
        }
    }
    Ok(parts)
}

fn sort(
    part: &mut PartContents,
    description: &Description,
    files: &IdSlice<ObjectIndex, ObjectView>,
    file_layouts: &IdSlice<ObjectIndex, FileLayout>,
) {
    part.runs = part.singles().collect();
    array_order::sort(&mut part.runs, description, |run| {
        let (file, chunk) = (files[run.file], file_layouts[run.file].chunks[run.chunks.start as usize]);
        let name = chunk.section(file.strings).map_or(&[][..], |section| file.object.section_name(section));
        SortKeys::new(description, || Some(file.object.source), name, chunk.alignment())
    });
    part.is_sorted = true;
}

impl PartContents {
    /// Chooses the reserve of this part, which is in the output section named `section`.
    pub fn make_reserve(&mut self, config: &LinkConfig, part: PartId, section: &[u8], is_from_script: bool) {
        let encoding = config.arch.encoding();
        let reserve = match (SyntheticSection::of(part), self.attributes) {
            (Some(SyntheticSection::Dynstr), Some(_))
                if crate::config::default_layout::leads_with_dynstr(config.settings) =>
            {
                Reserve {
                    exposure: Exposure::Shown,
                    ..Reserve::for_table(SyntheticSection::Dynstr, encoding)
                }
            }
            (Some(table), Some(_)) => Reserve::for_table(table, encoding),
            (None, _) if is_from_script => Reserve::for_scripted_part(!self.is_mixed),
            (None, Some(attributes)) => {
                Reserve::for_inputs(section, attributes, !self.is_mixed, config.mode.is_shared)
            }
            (_, None) => return,
        };
        self.reserve = reserve.scaled(self.scale);
        // A section with `__start_` and `__stop_` symbols may be a list that is empty for now, so it keeps
        // its reserve. Any other empty section is only there for the symbols in it.
        self.is_expected |= reserve.capacity(0) > 0 && is_c_identifier(section);
        self.reserve = if self.takes_room() || is_from_script { self.reserve } else { Reserve::default() };
    }
}
