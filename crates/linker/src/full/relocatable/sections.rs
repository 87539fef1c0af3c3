//! Which output section each input section joins under `-r`, and where in it.
//!
//! A group and each of its members stay sections of their own, so that the final link can still discard them.
//! A script takes what it matches of the rest, and what is left is joined by name.

use super::script;
use super::split::Splitter;
use crate::base::id::{ObjectIndex, OutputSectionIndex, PartId, SectionIndex, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::config::parts::{NO_PART, is_unique};
use crate::full::analysis::Analysis;
use crate::model::attributes::SectionAttributes;
use crate::model::object::Object;
use crate::model::object::sections::SectionKind;
use crate::model::properties::ObjectProperties;
use crate::model::symbol_ref::SymbolKind;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::chunks::zeros_for;
use crate::stages::synthetic::notes;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf::{self as elf, LE};
use relink_script::{Command, Statement, Value};
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChunkKind {
    Section(SectionIndex),
    /// The `SHT_GROUP` section with this index.
    Group(SectionIndex),
    /// The file's live unwind records.
    EhFrame,
    /// Room for this common symbol.
    Common(SymbolRefIndex),
    /// An index into [`Sections::literals`]: bytes that the linker or a script supplies.
    Literal(u32),
    /// The same for the SFrame table, which has relocations.
    SFrame(u32),
}

/// An input section, or other contents, at its place in an output section. It is to `-r` what
/// [`crate::stages::layout::chunks::Chunk`] is to a final link.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub file: ObjectIndex,
    pub kind: ChunkKind,
    pub output: OutputSectionIndex,
    /// The script's input description that matched it, or [`NO_PART`].
    pub part: PartId,
    pub attributes: SectionAttributes,
    pub offset: u64,
    pub size: u64,
    pub relocation_count: u32,
}

#[derive(Default)]
pub struct OutputSection<'a> {
    pub name: &'a [u8],
    pub attributes: SectionAttributes,
    pub size: u64,
    pub chunks: Range<usize>,
    pub relocation_count: u64,
    /// What a script fills its gaps with.
    pub fill: Option<Vec<u8>>,
    /// A script describes it, but it has no contents and no symbols, and so is left out.
    pub is_dropped: bool,
    /// The indexes of its header and its symbol. The header of its relocations follows its own.
    pub header_index: u32,
    pub symbol: u32,
}

/// A place in the output.
#[derive(Clone, Copy)]
pub struct OutputLocation {
    pub output: OutputSectionIndex,
    pub offset: u64,
}

/// Where one file's sections and common symbols are.
#[derive(Default)]
pub struct FileLocations {
    pub sections: IdVec<SectionIndex, Option<OutputLocation>>,
    /// Sorted.
    pub commons: Vec<(SymbolRefIndex, OutputLocation)>,
}

#[derive(Default)]
pub struct Sections<'a> {
    /// Those that a script describes come first.
    pub outputs: IdVec<OutputSectionIndex, OutputSection<'a>>,
    /// In the order of the outputs.
    pub chunks: Vec<Chunk>,
    pub literals: Vec<Vec<u8>>,
    pub file_locations: IdVec<ObjectIndex, FileLocations>,
    pub script_symbols: HashMap<String, Value>,
    /// The null header included.
    pub header_count: u32,
    pub symbol_count: u32,
}

/// A chunk that has no output section yet.
struct Unassigned {
    chunk: Chunk,
    name: &'static [u8],
    /// The key of its name, by which it joins others. `None` if it stays a section of its own.
    key: Option<Key>,
}

impl Chunk {
    pub fn new(file: ObjectIndex, kind: ChunkKind, attributes: SectionAttributes, size: u64) -> Self {
        Self {
            file,
            kind,
            output: OutputSectionIndex(0),
            part: NO_PART,
            attributes,
            offset: 0,
            size,
            relocation_count: 0,
        }
    }

    /// For `SHF_LINK_ORDER`, the section of the same file that it goes with.
    pub fn parent(&self, object: &Object) -> Option<SectionIndex> {
        let ChunkKind::Section(section) = self.kind else { return None };
        self.attributes
            .has(elf::SHF_LINK_ORDER)
            .then(|| SectionIndex(object.headers[section].sh_link.get(LE)))
    }
}

impl Unassigned {
    fn named(name: &'static [u8], chunk: Chunk) -> Self {
        Self { chunk, name, key: Some(Key::of(name)) }
    }
}

pub fn keeps_groups(config: &LinkConfig) -> bool {
    !config.settings.force_group_allocation && !config.commands.contains(&Command::ForceGroupAllocation)
}

/// The sections of a group that reach the output.
pub fn group_members<'a>(
    object: &'a Object,
    live: &'a IdSlice<SectionIndex, bool>,
    group: SectionIndex,
) -> impl Iterator<Item = SectionIndex> + 'a {
    let words: &[elf::Word] = elf::records(object.contents(group));
    let members = words.iter().skip(1).map(|word| SectionIndex(word.get(LE)));
    members.filter(|&member| live.get(member) == Some(&true))
}

fn unassigned(
    config: &LinkConfig,
    analysis: &Analysis,
    file: ObjectIndex,
    keeps_code_apart: bool,
) -> Vec<Unassigned> {
    let (object, live) = (&analysis.resolution.objects[file], &analysis.liveness[file].live);

    let keeps_groups = keeps_groups(config);
    let mut all = Vec::new();
    for (index, header) in object.headers.enumerated() {
        let section = object.sections[index];
        let (kind, entry_size) = (header.sh_type.get(LE), header.sh_entsize.get(LE));
        if kind == elf::SHT_GROUP && keeps_groups {
            let words = group_members(object, live, index)
                .map(|member| 1 + u64::from(!object.relocations(member).is_empty()));
            let size = 4 + 4 * words.sum::<u64>();
            let attributes = SectionAttributes { kind, flags: 0, alignment: 4, entry_size: 4 };
            let chunk = Chunk::new(file, ChunkKind::Group(index), attributes, size);
            all.extend((size > 4).then_some(Unassigned { chunk, name: b".group", key: None }));
        } else if live[index] {
            let is_alone = section.group != 0 && keeps_groups;
            let dropped = elf::SHF_COMPRESSED | elf::SHF_INFO_LINK | elf::SHF_GROUP;
            let flags = header.sh_flags.get(LE) & !u64::from(dropped);
            let flags = flags | u64::from(if is_alone { elf::SHF_GROUP } else { 0 });
            let (size, alignment) = object.extent(index);
            let attributes = SectionAttributes { kind, flags, alignment, entry_size };
            // The final link drops a section whole, so those for it to drop join only each other.
            let is_excluded = attributes.has(elf::SHF_EXCLUDE);
            let chunk = Chunk {
                part: if is_alone || is_excluded { NO_PART } else { section.part },
                relocation_count: object.relocations(index).len() as u32,
                ..Chunk::new(file, ChunkKind::Section(index), attributes, size)
            };
            let name = object.section_name(index);
            let key = || if is_excluded { Key::of(&[name, b"\0excluded"].concat()) } else { Key::of(name) };
            let joins = !(is_alone
                || keeps_code_apart && attributes.has(elf::SHF_EXECINSTR)
                || is_unique(config.settings, name, chunk.part == NO_PART));
            all.push(Unassigned { chunk, name, key: joins.then(key) });
        }
    }
    // An `SHF_LINK_ORDER` section's output depends on that of the section that it links to, so it comes
    // later.
    if !object.dependents.is_empty() {
        all.sort_by_key(|unassigned| unassigned.chunk.attributes.has(elf::SHF_LINK_ORDER));
    }

    let part_of = |name: &'static str, attributes: SectionAttributes| {
        Some(config.parts.destination(name.as_bytes(), attributes.flags, Some(&object.source))?.part)
    };
    let mut frames =
        Chunk::new(file, ChunkKind::EhFrame, SyntheticSection::EhFrame.attributes(config.arch.encoding()), 0);
    for (_, record) in object.live_frames(live) {
        frames.size += record.bytes.len() as u64;
        frames.relocation_count += record.relocations.len() as u32;
    }
    if object.sections.iter().any(|section| section.kind == SectionKind::EhFrame) {
        let part = part_of(".eh_frame", frames.attributes);
        all.extend(part.map(|part| Unassigned::named(b".eh_frame", Chunk { part, ..frames })));
    }

    if object.has_commons
        && (config.settings.define_common || config.commands.contains(&Command::ForceCommonAllocation))
    {
        let won = analysis.object_resolutions[file].won();
        for symbol_ref in
            won.filter(|&symbol_ref| object.symbol_refs[symbol_ref].ref_info.kind() == SymbolKind::Common)
        {
            let resolved = analysis.resolved_symbols[object.symbol_refs[symbol_ref].symbol_id];
            let attributes = SectionAttributes {
                alignment: 1 << resolved.common_alignment_log,
                ..zeros_for(object.elf_symbol(symbol_ref))
            };
            let (input, output) =
                if attributes.has(elf::SHF_TLS) { (".tcommon", ".tbss") } else { ("COMMON", ".bss") };
            let chunk = Chunk::new(file, ChunkKind::Common(symbol_ref), attributes, resolved.size);
            all.extend(
                part_of(input, attributes)
                    .map(|part| Unassigned::named(output.as_bytes(), Chunk { part, ..chunk })),
            );
        }
    }
    all
}

impl<'a> Sections<'a> {
    pub fn new(config: &'a LinkConfig, analysis: &Analysis, properties: &ObjectProperties) -> Result<Self> {
        let objects = &analysis.resolution.objects;
        let mut sections = Self::default();
        let keeps_code_apart = super::alignment::keeps_code_apart(config, analysis);
        let mut files: Vec<_> = objects
            .par_indexes()
            .map(|object_index| unassigned(config, analysis, object_index, keeps_code_apart))
            .collect();
        files[0].extend(sections.notes(config, properties));
        files[0].extend(
            sections.sframe(config, analysis, properties)?.map(|chunk| Unassigned::named(b".sframe", chunk)),
        );
        sections.choose_outputs(config, objects, files);
        sections.chunks.par_sort_by_key(|chunk| (chunk.output, chunk.part));
        sections.find_chunks();

        let scripted = config.parts.output_sections().count();
        sections
            .outputs
            .iter_mut()
            .skip(scripted)
            .try_for_each(|output| {
                let chunks = &mut sections.chunks[output.chunks.clone()];
                output.size = chunks.iter_mut().try_fold(0, |end, chunk| chunk.place(end, None))?;
                output.settle_attributes(chunks);
                Some(())
            })
            .ok_or_else(too_large)?;
        script::run(config, analysis, &mut sections)?;
        sections.number(config);
        sections.find_locations(objects);
        Ok(sections)
    }

    /// The sections that the linker makes itself.
    fn notes(&mut self, config: &LinkConfig, properties: &ObjectProperties) -> Vec<Unassigned> {
        let tables = notes::fixed_tables(config, properties).into_iter();
        let tables =
            tables.filter(|(table, _)| table.attributes(config.arch.encoding()).kind == elf::SHT_NOTE);
        let stack = config.settings.executable_stack.map(|_| {
            let attributes =
                SectionAttributes { kind: elf::SHT_PROGBITS, flags: 0, alignment: 1, entry_size: 0 };
            (STACK_NOTE, attributes, Vec::new())
        });
        let all = tables
            .map(|(table, bytes)| (table.section_name(), table.attributes(config.arch.encoding()), bytes))
            .chain(stack);
        let apply = |(name, attributes, bytes): (&'static str, SectionAttributes, Vec<u8>)| {
            let part = config.parts.destination(name.as_bytes(), attributes.flags, None)?.part;
            let chunk = Chunk::new(
                ObjectIndex::INTERNAL,
                ChunkKind::Literal(self.literals.len() as u32),
                attributes,
                bytes.len() as u64,
            );
            self.literals.push(bytes);
            Some(Unassigned::named(name.as_bytes(), Chunk { part, ..chunk }))
        };
        all.filter_map(apply).collect()
    }

    fn choose_outputs(&mut self, config: &'a LinkConfig, objects: &[Object], files: Vec<Vec<Unassigned>>) {
        let count = files.iter().map(Vec::len).sum();
        self.chunks.reserve_exact(count);
        self.outputs.reserve_exact(count);
        let mut by_name = HashMap::default();
        let mut by_statement = Vec::new();
        for statement in &config.parts.statements {
            by_statement.push(self.outputs.next_index());
            if let Statement::Section(section) = statement {
                let name = section.name.as_bytes();
                by_name.entry(Key::of(name)).or_insert(self.outputs.next_index());
                self.outputs.push(OutputSection { name, ..OutputSection::default() });
            }
        }
        let mut by_section = IdVec::default();
        let mut splitter = Splitter::default();
        for (object, unassigned) in objects.iter().zip(files) {
            by_section.clear();
            by_section.extend(object.sections.iter().map(|_| 0));
            for Unassigned { mut chunk, mut name, key } in unassigned {
                let next = self.outputs.next_index();
                let parent = chunk.parent(object).and_then(|parent| by_section.get(parent));
                chunk.output = match (config.parts.description(chunk.part), key) {
                    (Some(description), _) => by_statement[description.statement],
                    (None, Some(key)) => {
                        let output = by_name.entry(key.within(parent.copied().unwrap_or(0))).or_insert(next);
                        if let Some(numbered) = splitter.add(config.settings, name, &chunk) {
                            (*output, name) = (next, numbered);
                        }
                        *output
                    }
                    (None, None) => next,
                };
                if chunk.output == next {
                    self.outputs.push(OutputSection { name, ..OutputSection::default() });
                }
                if let ChunkKind::Section(section) = chunk.kind {
                    by_section[section] = chunk.output.0 + 1;
                }
                self.chunks.push(chunk);
            }
        }
    }

    pub fn find_chunks(&mut self) {
        let mut start = 0;
        for chunks in self.chunks.chunk_by(|a, b| a.output == b.output) {
            self.outputs[chunks[0].output].chunks = start..start + chunks.len();
            start += chunks.len();
        }
    }

    /// Groups come first: the gABI wants a group's header before those of its members.
    fn number(&mut self, config: &LinkConfig) {
        (self.header_count, self.symbol_count) = (1, 1);
        for output in self.outputs.iter_mut().filter(|output| output.attributes.kind == elf::SHT_GROUP) {
            output.header_index = self.header_count;
            self.header_count += 1;
        }
        for output in self.outputs.iter_mut().filter(|output| output.header_index == 0 && !output.is_dropped)
        {
            (output.header_index, output.symbol) = (self.header_count, self.symbol_count);
            self.header_count += 1 + u32::from(output.relocation_count > 0);
            self.symbol_count += 1;
            if let Some(is_executable) = config.settings.executable_stack
                && output.name == STACK_NOTE.as_bytes()
            {
                output.attributes.flags = if is_executable { elf::SHF_EXECINSTR.into() } else { 0 };
            }
        }
    }

    fn find_locations(&mut self, objects: &IdSlice<ObjectIndex, Object>) {
        let empty =
            |object: &Object| FileLocations { sections: object.sections.map_to(None), commons: Vec::new() };
        self.file_locations = objects.par_iter().map(empty).collect();
        for chunk in &self.chunks {
            let (object, file_locations) = (&objects[chunk.file], &mut self.file_locations[chunk.file]);
            let location = OutputLocation { output: chunk.output, offset: chunk.offset };
            match chunk.kind {
                ChunkKind::Section(index) | ChunkKind::Group(index) => {
                    file_locations.sections[index] = Some(location)
                }
                ChunkKind::EhFrame => {
                    let sections = file_locations.sections.iter_mut().zip(&object.sections);
                    sections
                        .filter(|(_, section)| section.kind == SectionKind::EhFrame)
                        .for_each(|(to, _)| *to = Some(location));
                }
                ChunkKind::Common(symbol_ref) => file_locations.commons.push((symbol_ref, location)),
                ChunkKind::Literal(_) | ChunkKind::SFrame(_) => {}
            }
        }
        self.file_locations.iter_mut().for_each(|file_locations| {
            file_locations.commons.sort_unstable_by_key(|&(symbol_ref, _)| symbol_ref)
        });
    }
}

const STACK_NOTE: &str = ".note.GNU-stack";
/// The largest output section, and output.
pub const MAX_SIZE: u64 = 1 << 47;

pub fn too_large() -> Error {
    Error::new("a section does not fit in the address space")
}

impl Chunk {
    /// Places it at the first aligned offset from `end`. Returns its end, or `None` if that is too large.
    pub fn place(&mut self, end: u64, alignment: Option<u64>) -> Option<u64> {
        // Zeros between unwind records would be read as the terminator of `.eh_frame`.
        let own = if self.kind == ChunkKind::EhFrame { 1 } else { self.attributes.alignment };
        self.offset = end.checked_next_multiple_of(alignment.unwrap_or(own).max(1))?;
        self.offset.checked_add(self.size).filter(|&end| end < MAX_SIZE)
    }
}

impl OutputSection<'_> {
    pub fn settle_attributes(&mut self, chunks: &[Chunk]) {
        self.attributes = chunks
            .iter()
            .map(|chunk| chunk.attributes)
            .reduce(SectionAttributes::combine)
            .unwrap_or_default();
        self.relocation_count = chunks.iter().map(|chunk| u64::from(chunk.relocation_count)).sum();
        let is_in_step = |chunk: &Chunk| chunk.offset.is_multiple_of(self.attributes.entry_size);
        if self.attributes.has(elf::SHF_MERGE) && !chunks.iter().all(is_in_step) {
            self.attributes.flags &= !u64::from(elf::SHF_MERGE | elf::SHF_STRINGS);
        }
    }
}
