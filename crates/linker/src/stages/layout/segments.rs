//! Groups sections into segments, and gives each its place in the file.

use super::OutputSection;
use super::addresses::Addresses;
use super::output_order::{OrderedSection, Step};
use crate::base::id::OutputSectionIndex;
use crate::base::id_vec::IdSlice;
use crate::config::LinkConfig;
use crate::model::properties::ObjectProperties;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::Paging;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_elf::encoding::Encoding;
use relink_elf::{self as elf, PF_R, PF_W, PF_X, PT_LOAD};
use relink_script::{Command, ProgramHeader};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

pub fn header_size(encoding: Encoding, segments: usize) -> u64 {
    encoding.size_of::<elf::FileHeader>() + segments as u64 * encoding.size_of::<elf::ProgramHeader>()
}

/// A program header. Its extent is worked out from its sections when it is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub sections: Vec<OutputSectionIndex>,
    /// It starts with the ELF header and the program headers.
    pub holds_headers: bool,
    /// Its memory extends at least to this address, even if its sections end earlier.
    pub min_end: u64,
    pub load_address: Option<u64>,
}

fn permissions(section: &OutputSection) -> u32 {
    PF_R | if section.attributes.has(elf::SHF_WRITE) { PF_W } else { 0 }
        | if section.attributes.has(elf::SHF_EXECINSTR) { PF_X } else { 0 }
}

fn segment(
    kind: u32,
    sections: Vec<OutputSectionIndex>,
    all: &IdSlice<OutputSectionIndex, OutputSection>,
) -> Segment {
    let flags = sections.iter().fold(PF_R, |flags, &index| flags | permissions(&all[index]));
    Segment { kind, flags, sections, ..Segment::default() }
}

/// The headers in `PHDRS`.
pub fn given(config: &LinkConfig) -> impl Iterator<Item = &ProgramHeader> {
    config.commands.iter().flat_map(|command| match command {
        Command::ProgramHeaders(headers) => headers.as_slice(),
        _ => &[],
    })
}

pub fn plan(
    config: &LinkConfig,
    steps: &[Step],
    addresses: &Addresses,
    properties: &ObjectProperties,
) -> Result<Vec<Segment>> {
    let given: Vec<_> = given(config).collect();
    let segments = match given.is_empty() {
        true => automatic(config, addresses, properties),
        false => scripted(&given, steps.iter().filter_map(Step::section), addresses)?,
    };
    // A larger count would have to be stored in section header 0, where no loader looks.
    if segments.len() >= elf::PN_XNUM.into() {
        return Err(Error::new(format!("too many segments: the limit is {}", elf::PN_XNUM - 1)));
    }
    Ok(segments)
}

/// The segments of a layout with `PHDRS`. A section that names no segment goes in those of the section before
/// it.
fn scripted<'a>(
    given: &[&ProgramHeader],
    ordered_sections: impl Iterator<Item = &'a OrderedSection<'a>>,
    addresses: &Addresses,
) -> Result<Vec<Segment>> {
    let sections = &addresses.sections;
    let mut members = vec![Vec::new(); given.len()];
    let mut current: Vec<usize> =
        given.iter().position(|header| header.kind == PT_LOAD).into_iter().collect();
    for (index, ordered) in sections.indexes().zip(ordered_sections) {
        if !ordered.script.segments.is_empty() {
            let find = |name: &String| {
                let found = given.iter().position(|header| header.name == *name);
                found
                    .ok_or_else(|| ordered.script.location.error(format!("undefined program header: {name}")))
            };
            current = ordered
                .script
                .segments
                .iter()
                .filter(|name| *name != "NONE")
                .map(find)
                .collect::<Result<_>>()?;
        }
        if sections[index].is_loaded() {
            current.iter().for_each(|&header| members[header].push(index));
        }
    }
    let segments =
        given.iter().zip(members).zip(&addresses.segment_values).map(|((header, members), values)| {
            let mut segment = segment(header.kind, members, sections);
            segment.holds_headers = header.holds_file_header || header.holds_program_headers;
            segment.flags = values.0.map_or(segment.flags, |flags| flags as u32);
            segment.load_address = values.1;
            segment
        });
    Ok(segments.collect())
}

/// Whether `next` needs a new `PT_LOAD` after `previous`, whose segment has `flags`. These are GNU ld's
/// rules, since scripts are written for them.
fn starts_segment(config: &LinkConfig, previous: &OutputSection, flags: u32, next: &OutputSection) -> bool {
    let page = config.max_page_size();
    let end = previous.address.wrapping_add(if previous.occupies_memory() { previous.capacity } else { 0 });
    let has_segment_start = config.settings.rodata_segment.or(config.settings.ldata_segment).is_some();
    let may_be_far =
        !config.parts.is_default || next.is_placed || has_segment_start || config.arch.is_firmware();
    let is_far = may_be_far && end.div_ceil(page) < next.address.div_ceil(page);
    if next.shift() != previous.shift() || next.address < end || is_far {
        return true;
    }
    let shares_page = end.wrapping_sub(1) / page == next.address / page;
    let compared = match config.settings.paging {
        // With no pages to protect, a second segment would gain nothing.
        Paging::Unpaged | Paging::UnpagedWritable => 0,
        _ if config.settings.separates_code() => PF_W | PF_X,
        _ => PF_W,
    };
    let follows_zeros =
        previous.occupies_memory() && !previous.attributes.has_bytes() && next.attributes.has_bytes();
    !shares_page && (follows_zeros || (flags ^ permissions(next)) & compared != 0)
}

/// The segments of a layout without `PHDRS`.
fn automatic(config: &LinkConfig, addresses: &Addresses, properties: &ObjectProperties) -> Vec<Segment> {
    let sections = &addresses.sections;
    let mut loads = loads(config, sections);
    let mut others = descriptive(config, addresses, properties);
    others.extend(relro(addresses, &mut loads));
    let interpreter = loaded(sections, |section| section.name == b".interp");
    let interpreter = interpreter.first().map(|&index| segment(elf::PT_INTERP, vec![index], sections));

    let size = header_size(config.arch.encoding(), loads.len() + others.len() + 2);
    let mut headers = None;
    if let Some(first) = loads.first_mut() {
        first.holds_headers = loads_headers(config, addresses, &sections[first.sections[0]], size);
        let own = Segment { kind: elf::PT_PHDR, flags: PF_R, holds_headers: true, ..Segment::default() };
        headers = (first.holds_headers && config.mode.is_dynamic).then_some(own);
    }
    headers.into_iter().chain(interpreter).chain(loads).chain(others).collect()
}

fn loaded(
    sections: &IdSlice<OutputSectionIndex, OutputSection>,
    wanted: impl Fn(&OutputSection) -> bool,
) -> Vec<OutputSectionIndex> {
    sections.indexes().filter(|&index| sections[index].is_loaded() && wanted(&sections[index])).collect()
}

/// The `PT_LOAD` segments, in the order of their addresses, as ELF requires.
fn loads(config: &LinkConfig, sections: &IdSlice<OutputSectionIndex, OutputSection>) -> Vec<Segment> {
    let mut loads: Vec<Segment> = Vec::new();
    let mut previous = None;
    let mut order = loaded(sections, |_| true);
    // Programming tools write a segment's gaps too, so no other section's image may lie in one. A section of zeros
    // has no image, and stays behind the section that it follows.
    if config.arch.is_firmware() {
        let follows = |&a: &OutputSectionIndex, &b: &OutputSectionIndex| {
            !sections[b].attributes.has_bytes()
                && sections[a].shift() == sections[b].shift()
                && sections[a].address <= sections[b].address
        };
        let mut runs: Vec<_> = order.chunk_by(follows).collect();
        runs.sort_by_key(|run| sections[run[0]].load_address);
        order = runs.concat();
    }
    for index in order {
        let section = &sections[index];
        match (loads.last_mut(), previous) {
            (Some(load), Some(last)) if !starts_segment(config, last, load.flags, section) => {
                load.sections.push(index);
                load.flags |= permissions(section);
                // `.tbss` takes no room, so what comes next follows the section before it.
                previous = Some(if section.occupies_memory() { section } else { last });
            }
            _ => {
                loads.push(segment(PT_LOAD, vec![index], sections));
                previous = Some(section);
            }
        }
    }
    loads.sort_by_key(|load| sections[load.sections[0]].address);
    loads
}

/// The segments that only tell the loader where something is, or how to set up the stack.
fn descriptive(config: &LinkConfig, addresses: &Addresses, properties: &ObjectProperties) -> Vec<Segment> {
    let sections = &addresses.sections;
    let of_table = |table: SyntheticSection, kind| {
        let extent = addresses.part_extents[table.part()];
        let section = extent.section.filter(|_| extent.limit > extent.start)?;
        Some(segment(kind, vec![section], sections))
    };
    let mut all: Vec<Segment> = of_table(SyntheticSection::Dynamic, elf::PT_DYNAMIC).into_iter().collect();
    let notes = loaded(sections, |section| section.attributes.kind == elf::SHT_NOTE);
    let is_adjacent = |&a: &OutputSectionIndex, &b: &OutputSectionIndex| {
        sections[a].address.wrapping_add(sections[a].size) == sections[b].address
            && sections[a].attributes.alignment == sections[b].attributes.alignment
    };
    all.extend(notes.chunk_by(is_adjacent).map(|notes| segment(elf::PT_NOTE, notes.to_vec(), sections)));
    let thread_local = loaded(sections, |section| section.attributes.has(elf::SHF_TLS));
    if !thread_local.is_empty() {
        all.push(Segment { flags: PF_R, ..segment(elf::PT_TLS, thread_local, sections) });
    }
    all.extend(of_table(SyntheticSection::Properties, elf::PT_GNU_PROPERTY));
    all.extend(of_table(SyntheticSection::EhFrameHdr, elf::PT_GNU_EH_FRAME));
    // Readers take the start of the segment for that of the table.
    let is_first = addresses.part_extents[SyntheticSection::SFrame.part()].start == 0;
    all.extend(of_table(SyntheticSection::SFrame, elf::PT_GNU_SFRAME).filter(|_| is_first));
    let unwind_index = loaded(sections, |section| section.is_unwind_index(config.arch));
    if let Some((index, &first)) = config.arch.unwind_index().zip(unwind_index.first()) {
        all.push(segment(index.segment_type, vec![first], sections));
    }
    all.extend(config.arch.abi().attributes.as_ref().and_then(|rules| {
        let index =
            sections.find_index(|section| section.attributes.kind == rules.section_type && section.size > 0);
        Some(segment(rules.segment_type?, vec![index?], sections))
    }));
    let is_executable = config.settings.executable_stack.unwrap_or(properties.executable_stack);
    let flags = PF_R | PF_W | if is_executable { PF_X } else { 0 };
    all.push(Segment { kind: elf::PT_GNU_STACK, flags, ..Segment::default() });
    all
}

/// Makes `PT_GNU_RELRO`, and extends the `PT_LOAD` that holds it to the end of the protected pages.
///
/// RELRO ("relocation read-only") is data that only relocation writes to: the GOT, `.dynamic`, the
/// constructor arrays, and constants that hold pointers. Once the dynamic linker has relocated the module, it
/// makes this range read-only, so that a stray write cannot redirect a call. A module has only one such
/// range, so the layout keeps those sections together, between `DATA_SEGMENT_ALIGN` and
/// `DATA_SEGMENT_RELRO_END`.
fn relro(addresses: &Addresses, loads: &mut [Segment]) -> Option<Segment> {
    let (sections, range) = (&addresses.sections, addresses.relro_start?..addresses.relro_end?);
    let protected = loaded(sections, |section| section.occupies_memory() && range.contains(&section.address));
    let last = protected.last()?;
    loads.iter_mut().find(|load| load.sections.contains(last))?.min_end = range.end;
    Some(Segment { flags: PF_R, min_end: range.end, ..segment(elf::PT_GNU_RELRO, protected, sections) })
}

/// Whether the first `PT_LOAD`, which starts with `first`, also maps the `size` bytes of headers.
fn loads_headers(config: &LinkConfig, addresses: &Addresses, first: &OutputSection, size: u64) -> bool {
    let address = first.address;
    if first.is_placed && address < size {
        return false;
    }
    let is_planned = addresses.reads_header_size && address > header_size(config.arch.encoding(), 0);
    let has_memory = config.commands.iter().any(|command| matches!(command, Command::Memory(_)));
    let has_room = address % config.max_page_size() >= size || config.mode.is_dynamic && address >= size;
    is_planned || has_room && !has_memory && config.settings.paging == Paging::Paged
}

/// A `PT_LOAD`'s `p_align`. `mmap` works in pages, so the segment's file offset and address must be equal
/// modulo this.
pub fn load_alignment(
    config: &LinkConfig,
    segment: &Segment,
    sections: &IdSlice<OutputSectionIndex, OutputSection>,
) -> u64 {
    let is_paged = config.settings.paging == Paging::Paged || segment.holds_headers;
    let min = if is_paged { config.max_page_size() } else { 1 };
    segment.sections.iter().fold(min, |max, &index| max.max(sections[index].attributes.alignment))
}

/// Sets every section's offset. Returns the address of the file header, and the end of the sections.
pub fn assign_offsets(
    config: &LinkConfig,
    segments: &[Segment],
    sections: &mut IdSlice<OutputSectionIndex, OutputSection>,
) -> Result<(u64, u64)> {
    let headers = header_size(config.arch.encoding(), segments.len());
    let mut end = headers;
    let mut base = None;
    let mut is_done = sections.map_to(false);
    for segment in segments.iter().filter(|segment| segment.kind == PT_LOAD) {
        let Some(&first) = segment.sections.first() else { continue };
        let start = sections[first].address;
        let alignment = load_alignment(config, segment, sections);
        if config.settings.separate_segments && !segment.holds_headers {
            end = end.next_multiple_of(config.max_page_size());
        }
        let offset = end + (start.wrapping_sub(end) & (alignment - 1));
        if segment.holds_headers {
            base = Some(start.checked_sub(offset).ok_or_else(|| {
                Error::new("there is no room for the program headers before the first section")
            })?);
        }
        for &index in &segment.sections {
            let section = &mut sections[index];
            let distance = section.address.checked_sub(start).filter(|distance| distance >> 47 == 0);
            let out_of_order = || {
                Error::new(format!("section {} is out of order in its segment", section.name.escape_ascii()))
            };
            section.offset = offset + distance.ok_or_else(out_of_order)?;
            is_done[index] = true;
            end = end.max(if section.attributes.has_bytes() {
                section.offset + section.capacity
            } else {
                offset
            });
        }
    }
    for (section, _) in sections.iter_mut().zip(is_done).filter(|(_, is_done)| !is_done) {
        section.offset = end.next_multiple_of(section.attributes.alignment.max(1));
        if section.attributes.has_bytes() && section.capacity > 0 {
            end = section.offset + section.capacity;
        }
    }
    let lowest = sections.iter().filter(|section| section.is_loaded()).map(|section| section.address).min();
    Ok((base.or(lowest).unwrap_or(0), end))
}

pub fn warn_of_writable_code(
    config: &LinkConfig,
    segments: &[Segment],
    sections: &IdSlice<OutputSectionIndex, OutputSection>,
) -> Option<Diagnostic> {
    let is_both =
        |segment: &&Segment| segment.kind == PT_LOAD && segment.flags & (PF_W | PF_X) == PF_W | PF_X;
    let first = segments.iter().find(is_both)?;
    let first = first.sections.iter().find(|&&section| sections[section].has_header())?;
    let name = sections[*first].name.escape_ascii();
    let report = config.settings.writable_code_report();
    report.diagnostic(|| format!("the segment that starts with {name} is writable and executable (RWX)"))
}

/// Whether two `PT_LOAD`s share a page of memory, where the later one's mapping replaces the earlier one's.
pub fn share_a_page(
    config: &LinkConfig,
    segments: &[Segment],
    sections: &IdSlice<OutputSectionIndex, OutputSection>,
) -> bool {
    let page = config.max_page_size();
    let pages = segments.iter().filter(|segment| segment.kind == PT_LOAD).filter_map(|segment| {
        let loaded = || {
            segment.sections.iter().map(|&index| &sections[index]).filter(|section| section.occupies_memory())
        };
        let end = loaded().map(|section| section.address + section.capacity).max()?;
        Some(loaded().next()?.address / page..end.max(segment.min_end).div_ceil(page))
    });
    pages.collect::<Vec<_>>().array_windows().any(|[first, second]| second.start < first.end)
}

/// Fails if two sections overlap, at their load addresses or at their run-time addresses. Overlays are exempt
/// from the second: they start at one run-time address, and are loaded at different ones.
pub fn check_overlaps(sections: &IdSlice<OutputSectionIndex, OutputSection>) -> Result<()> {
    let all = || sections.iter().filter(|section| section.occupies_memory());
    let mut running: Vec<_> = all().collect();
    running.sort_by_key(|section| (section.address, Reverse(section.capacity)));
    running.dedup_by(|next, largest| {
        next.address == largest.address && next.load_address != largest.load_address
    });
    let running = running.into_iter().map(|section| (section.address, section));
    let loaded =
        all().filter(|section| section.attributes.has_bytes()).map(|section| (section.load_address, section));
    for (what, mut ranges) in [("address", running.collect::<Vec<_>>()), ("load address", loaded.collect())] {
        ranges.sort_by_key(|&(start, _)| start);
        if let Some([(_, first), (start, second)]) =
            ranges.array_windows().find(|[(start, first), (next, _)]| next - start < first.capacity)
        {
            let (first, second) = (first.name.escape_ascii(), second.name.escape_ascii());
            return Err(Error::new(format!(
                "section {second} overlaps section {first} at {what} {start:#x}"
            )));
        }
    }
    Ok(())
}
