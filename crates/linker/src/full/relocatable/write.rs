//! Lays out the file that `-r` makes, and writes it in batches, as [`crate::full::write`] does.

use super::Joined;
use super::sections::{Chunk, ChunkKind, MAX_SIZE, OutputSection, group_members, too_large};
use super::symbols::Entry;
use crate::base::id::{ObjectIndex, OutputSectionIndex, SymbolIndex};
use crate::base::output;
use crate::base::parallel::in_order;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::BuildId;
use crate::stages::layout::{check_file_size, listing};
use crate::stages::synthetic::{headers, notes};
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf::{self as elf, LE, SectionHeader};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// How much output one task renders. The build ID depends on it, so it must not follow the number of threads.
const BATCH_SIZE: u64 = 512 << 10;
const HEADERS_PER_SPAN: usize = 4096;
const TABLE_NAMES: [&[u8]; 4] = [b".symtab", b".strtab", b".shstrtab", b".symtab_shndx"];

/// A stretch of the symbol table: the section symbols, or one file's locals or globals.
#[derive(Clone, Copy)]
enum Listed {
    Sections,
    Locals(ObjectIndex),
    Globals(ObjectIndex),
}

/// A stretch of the file that is rendered in one go. A `u32` is the index of a chunk, or of the first
/// header.
#[derive(Clone, Copy)]
enum Span {
    Contents(u32),
    Relocations(u32),
    Symbols(Listed),
    ExtendedIndexes(Listed),
    Strtab(Listed),
    SectionName(OutputSectionIndex),
    TableNames,
    Headers(u32),
}

struct Plan {
    /// Each with its file offset, in order.
    spans: Vec<(u64, Span)>,
    headers: Vec<SectionHeader>,
    end: u64,
}

impl Plan {
    /// Returns the section's offset.
    fn add_section(
        &mut self,
        index: u32,
        attributes: SectionAttributes,
        size: u64,
        (link, info): (u32, u32),
    ) -> u64 {
        // Nothing maps this file, so more alignment would only be padding.
        let offset = self.end.next_multiple_of(attributes.alignment.clamp(1, 64));
        self.end = (offset + if attributes.has_bytes() { size } else { 0 }).min(MAX_SIZE);
        self.headers[index as usize] = attributes.header(offset, size, link, info);
        offset
    }
}

impl Joined<'_> {
    pub(super) fn write(&self, file: &File) -> Result<()> {
        let cannot_write = |cause| output::cannot_write(self.config.options.output_path(), cause);
        let (plan, front) = self.plan()?;
        output::allocate(file, 0, plan.end)
            .and_then(|()| file.write_all_at(&self.config.arch.encoding().encode_one(&front), 0))
            .map_err(cannot_write)?;
        let is_hashed = matches!(self.config.settings.build_id, BuildId::Hash(_));
        let batches: Vec<_> = plan.spans.chunk_by(|a, b| a.0 / BATCH_SIZE == b.0 / BATCH_SIZE).collect();
        let digests = in_order(batches.par_iter().map_init(Vec::new, |bytes, batch| {
            let start = batch[0].0;
            bytes.clear();
            for &(offset, span) in *batch {
                bytes.resize((offset - start) as usize, 0);
                self.render(&plan, span, bytes)?;
            }
            file.write_all_at(bytes, start).map_err(cannot_write)?;
            Ok(if is_hashed { notes::digest(start, bytes) } else { 0 })
        }))?;

        // The only note of the linker's own that has this type is the build ID.
        let is_build_id = |chunk: &&Chunk| match chunk.kind {
            ChunkKind::Literal(index) if chunk.attributes.kind == elf::SHT_NOTE => {
                elf::read_word(&self.sections.literals[index as usize], 8) == Some(elf::NT_GNU_BUILD_ID)
            }
            _ => false,
        };
        if let Some(chunk) = self.sections.chunks.iter().find(is_build_id) {
            let header = &plan.headers[self.sections.outputs[chunk.output].header_index as usize];
            let id = notes::build_id(
                &self.config.settings.build_id,
                digests.into_iter().fold(0, u128::wrapping_add),
            );
            file.write_all_at(&id, header.sh_offset.get(LE) + chunk.offset + notes::BUILD_ID_OFFSET)
                .map_err(cannot_write)?;
        }
        Ok(())
    }

    fn plan(&self) -> Result<(Plan, elf::FileHeader)> {
        let encoding = self.config.arch.encoding();
        let Self { sections, symbols, .. } = self;
        let table = sections.header_count;
        let table_count = 3 + usize::from(table > elf::SHN_LORESERVE.into());
        let mut plan = Plan {
            spans: Vec::with_capacity(2 * sections.chunks.len() + sections.outputs.len()),
            headers: vec![elf::null_section_header(); table as usize + table_count],
            end: encoding.size_of::<elf::FileHeader>(),
        };
        let outputs = || sections.outputs.enumerated().filter(|(_, output)| !output.is_dropped);
        // Debug sections are last, where compressing them moves nothing else.
        let is_debug = |output: &OutputSection| output.name.starts_with(b".debug");
        outputs()
            .filter(|(_, output)| !is_debug(output))
            .for_each(|(_, output)| self.plan_contents(output, &mut plan));
        for (_, output) in outputs().filter(|(_, output)| output.relocation_count > 0) {
            let flags = output.attributes.flags & u64::from(elf::SHF_GROUP) | u64::from(elf::SHF_INFO_LINK);
            let attributes =
                SectionAttributes { flags, ..SyntheticSection::RelaDynSymbol.attributes(encoding) };
            let size = output.relocation_count * encoding.relocation_size();
            let mut offset =
                plan.add_section(output.header_index + 1, attributes, size, (table, output.header_index));
            for index in output.chunks.clone().filter(|&index| sections.chunks[index].relocation_count > 0) {
                plan.spans.push((offset, Span::Relocations(index as u32)));
                offset += u64::from(sections.chunks[index].relocation_count) * encoding.relocation_size();
            }
        }

        let listings = || symbols.listings.enumerated();
        let listed: Vec<_> = [(Listed::Sections, 0, 0)]
            .into_iter()
            .chain(listings().map(|(file, own)| (Listed::Locals(file), own.first_local, own.local_names)))
            .chain(listings().map(|(file, own)| (Listed::Globals(file), own.first_global, own.global_names)))
            .collect();
        let count = u64::from(symbols.count);
        let start = plan.add_section(
            table,
            SyntheticSection::LocalSymbols.attributes(encoding),
            count * encoding.symbol_size(),
            (table + 1, symbols.first_global),
        );
        plan.spans.extend(
            listed.iter().map(|&(who, first, _)| {
                (start + u64::from(first) * encoding.symbol_size(), Span::Symbols(who))
            }),
        );
        let start = plan.add_section(
            table + 1,
            SyntheticSection::Strtab.attributes(encoding),
            symbols.names_size,
            (0, 0),
        );
        plan.spans.extend(listed.iter().map(|&(who, _, names)| (start + names, Span::Strtab(who))));
        if table_count > 3 {
            let attributes =
                SectionAttributes { kind: elf::SHT_SYMTAB_SHNDX, flags: 0, alignment: 4, entry_size: 4 };
            let start = plan.add_section(table + 3, attributes, count * 4, (table, 0));
            plan.spans.extend(
                listed
                    .iter()
                    .map(|&(who, first, _)| (start + u64::from(first) * 4, Span::ExtendedIndexes(who))),
            );
        }

        // `.text` shares its string with the end of `.rela.text`.
        let mut names = Vec::with_capacity(plan.headers.len());
        let mut size = 1;
        plan.spans.push((plan.end + size, Span::TableNames));
        for (index, name) in (table..).zip(TABLE_NAMES) {
            names.push((index, size));
            size += name.len() as u64 + 1;
        }
        for (index, output) in outputs() {
            plan.spans.push((plan.end + size, Span::SectionName(index)));
            if output.relocation_count > 0 {
                names.push((output.header_index + 1, size));
                size += encoding.relocation_section().1.len() as u64;
            }
            names.push((output.header_index, size));
            size += output.name.len() as u64 + 1;
        }
        plan.add_section(table + 2, SyntheticSection::Shstrtab.attributes(encoding), size, (0, 0));
        outputs()
            .filter(|(_, output)| is_debug(output))
            .for_each(|(_, output)| self.plan_contents(output, &mut plan));
        for (index, name) in names {
            plan.headers
                .get_mut(index as usize)
                .into_iter()
                .for_each(|header| header.sh_name.set(LE, name as u32));
        }
        if size > u32::MAX.into() {
            return Err(Error::new("the sections' names take more than the 4 GiB that ELF allows"));
        }
        if plan.end == MAX_SIZE {
            return Err(too_large());
        }

        let start = plan.end.next_multiple_of(encoding.address_size());
        let offset_of = |index: usize| start + index as u64 * encoding.size_of::<SectionHeader>();
        let firsts = (0..plan.headers.len()).step_by(HEADERS_PER_SPAN);
        plan.spans.extend(firsts.map(|first| (offset_of(first), Span::Headers(first as u32))));
        plan.end = offset_of(plan.headers.len());
        check_file_size(self.config, plan.end)?;
        let mut front = headers::file_header(self.config, &self.properties, elf::ET_REL);
        headers::point_to_sections(&mut front, &mut plan.headers, start, table + 2);
        Ok((plan, front))
    }

    fn plan_contents(&self, output: &OutputSection, plan: &mut Plan) {
        let Self { sections, symbols, .. } = self;
        let links = |chunk: &Chunk| {
            let file = chunk.file;
            let object = &self.analysis.resolution.objects[file];
            if let ChunkKind::Group(group) = chunk.kind {
                let signature = symbols.renumbered[file][SymbolIndex(object.headers[group].sh_info.get(LE))];
                return Some((sections.header_count, signature?.index));
            }
            let parent = (*sections.file_locations[file].sections.get(chunk.parent(object)?)?)?;
            Some((sections.outputs[parent.output].header_index, 0))
        };
        let chunks = &sections.chunks[output.chunks.clone()];
        let links = chunks.iter().find_map(links).unwrap_or_default();
        let start = plan.add_section(output.header_index, output.attributes, output.size, links);
        if output.attributes.has_bytes() {
            let spans = (output.chunks.start as u32..).zip(chunks);
            plan.spans.extend(spans.map(|(index, chunk)| (start + chunk.offset, Span::Contents(index))));
        }
    }

    fn render(&self, plan: &Plan, span: Span, out: &mut Vec<u8>) -> Result<()> {
        let encoding = self.config.arch.encoding();
        let mut add_name = |name: &[u8]| {
            out.extend_from_slice(name);
            out.push(0);
        };
        match span {
            Span::Contents(index) => {
                let start = out.len();
                self.render_chunk(index as usize, out);
                self.store_addends(&self.sections.chunks[index as usize], &mut out[start..])?
            }
            Span::Relocations(index) => {
                self.render_relocations(&self.sections.chunks[index as usize], out)?
            }
            Span::Symbols(listed) => self.for_each_entry(listed, |(mut symbol, section)| {
                if let Some(section) = section {
                    symbol.st_shndx.set(LE, elf::short_index(section));
                }
                encoding.push(&symbol, out);
            }),
            Span::ExtendedIndexes(listed) => self.for_each_entry(listed, |(_, section)| {
                let extended = section.filter(|&section| elf::short_index(section) == elf::SHN_XINDEX);
                out.extend(extended.unwrap_or(0).to_le_bytes());
            }),
            Span::Strtab(listed) => self.for_each_name(listed, |_, name| add_name(name)),
            Span::SectionName(index) => {
                let output = &self.sections.outputs[index];
                out.extend_from_slice(if output.relocation_count > 0 {
                    encoding.relocation_section().1
                } else {
                    &[]
                });
                out.extend_from_slice(output.name);
                out.push(0);
            }
            Span::TableNames => TABLE_NAMES.into_iter().for_each(add_name),
            Span::Headers(first) => {
                let rest = &plan.headers[first as usize..];
                out.extend_from_slice(&encoding.encode(&rest[..rest.len().min(HEADERS_PER_SPAN)]));
            }
        }
        Ok(())
    }

    /// Appends a chunk's bytes, and the fill of the gap after it.
    fn render_chunk(&self, index: usize, out: &mut Vec<u8>) {
        let sections = &self.sections;
        let chunk = &sections.chunks[index];
        let file = chunk.file;
        let (object, live) = (&self.analysis.resolution.objects[file], &self.analysis.liveness[file].live);
        let start = out.len();
        match chunk.kind {
            ChunkKind::Section(section) => out.extend_from_slice(object.contents(section)),
            ChunkKind::Literal(literal) | ChunkKind::SFrame(literal) => {
                out.extend_from_slice(&sections.literals[literal as usize])
            }
            ChunkKind::Common(_) => {}
            ChunkKind::Group(group) => {
                out.extend_from_slice(&object.contents(group)[..4]);
                for location in group_members(object, live, group)
                    .filter_map(|member| sections.file_locations[file].sections[member])
                {
                    let output = &sections.outputs[location.output];
                    let last = output.header_index + u32::from(output.relocation_count > 0);
                    out.extend((output.header_index..=last).flat_map(u32::to_le_bytes));
                }
            }
            ChunkKind::EhFrame => object.copy_frames(live, out, |_, _, _| {}),
        }
        let output = &sections.outputs[chunk.output];
        let no_operation =
            output.attributes.has(elf::SHF_EXECINSTR).then_some(self.config.arch.abi().no_operation);
        if let Some(pattern) =
            output.fill.as_deref().or(no_operation).filter(|_| (out.len() - start) as u64 == chunk.size)
        {
            let end =
                sections.chunks[..output.chunks.end].get(index + 1).map_or(output.size, |next| next.offset);
            out.extend(pattern.iter().cycle().take((end - chunk.offset - chunk.size) as usize));
        }
    }

    /// Calls `visit` with each input symbol in a stretch, and its name.
    fn for_each_name(&self, listed: Listed, mut visit: impl FnMut(listing::Entry, &[u8])) {
        let (Listed::Locals(file) | Listed::Globals(file)) = listed else { return };
        let (object, listing) = (&self.analysis.resolution.objects[file], &self.symbols.listings[file]);
        if matches!(listed, Listed::Locals(_)) {
            listing
                .locals
                .iter()
                .for_each(|&symbol| visit(listing::Entry::Local(symbol), object.symbol_name(symbol)));
        } else {
            listing.globals.iter().for_each(|&symbol_ref| {
                visit(listing::Entry::Global(symbol_ref), object.symbol_ref_name(symbol_ref))
            });
        }
    }

    fn for_each_entry(&self, listed: Listed, mut visit: impl FnMut(Entry)) {
        let (Listed::Locals(file) | Listed::Globals(file)) = listed else {
            visit((elf::Symbol::default(), None));
            let symbol = elf::symbol(0, elf::symbol_info(elf::STB_LOCAL, elf::STT_SECTION), 0, 0, 0, 0);
            let named = self.sections.outputs.iter().filter(|output| output.symbol != 0);
            return named.for_each(|output| visit((symbol, Some(output.header_index))));
        };
        let is_local = matches!(listed, Listed::Locals(_));
        let listing = &self.symbols.listings[file];
        let mut name_offset = if is_local { listing.local_names } else { listing.global_names } as u32;
        self.for_each_name(listed, |input, name| {
            let mut entry = match input {
                listing::Entry::Local(symbol) => self.local_entry(file, symbol),
                listing::Entry::Hidden(symbol_ref) | listing::Entry::Global(symbol_ref) => {
                    self.global_entry(file, symbol_ref)
                }
            };
            entry.0.st_name.set(LE, name_offset);
            name_offset += name.len() as u32 + 1;
            visit(entry);
        });
    }
}
