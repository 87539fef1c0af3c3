//! Groups sections into segments, and gives each its place in the file.

use super::OutputSection;
use super::addresses::Addresses;
use super::outline::{SectionOutline, Step};
use super::tables::Table;
use crate::diagnostic::{Error, Result};
use crate::elf::{self, PF_R, PF_W, PF_X, PT_LOAD};
use crate::input::traits::Traits;
use crate::rules::Rules;
use crate::script::{Command, Expression, ProgramHeader};
use serde::{Deserialize, Serialize};

pub const FILE_HEADER_SIZE: u64 = size_of::<elf::FileHeader>() as u64;
pub const PROGRAM_HEADER_SIZE: u64 = size_of::<elf::ProgramHeader64<elf::LE>>() as u64;

pub fn header_size(segments: usize) -> u64 {
    FILE_HEADER_SIZE + segments as u64 * PROGRAM_HEADER_SIZE
}

/// A program header. Its extent is worked out from its sections when it is written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub sections: Vec<usize>,
    /// It starts with the file's headers.
    pub holds_headers: bool,
    /// An address that it reaches at least.
    pub least_end: u64,
    pub load_address: Option<u64>,
}

fn permissions(section: &OutputSection) -> u32 {
    PF_R | if section.shape.has(elf::SHF_WRITE) { PF_W } else { 0 }
        | if section.shape.has(elf::SHF_EXECINSTR) { PF_X } else { 0 }
}

fn segment(kind: u32, sections: Vec<usize>, all: &[OutputSection]) -> Segment {
    let flags = sections.iter().fold(PF_R, |flags, &index| flags | permissions(&all[index]));
    Segment { kind, flags, sections, ..Segment::default() }
}

pub fn plan(rules: &Rules, steps: &[Step], addresses: &Addresses, traits: &Traits) -> Result<Vec<Segment>> {
    let given: Vec<&ProgramHeader> = rules
        .commands
        .iter()
        .flat_map(|command| match command {
            Command::ProgramHeaders(headers) => headers.as_slice(),
            _ => &[],
        })
        .collect();
    if given.is_empty() {
        return Ok(automatic(rules, addresses, traits));
    }
    scripted(&given, steps.iter().filter_map(Step::section), &addresses.sections)
}

fn scripted<'a>(
    given: &[&ProgramHeader],
    outlines: impl Iterator<Item = &'a SectionOutline<'a>>,
    sections: &[OutputSection],
) -> Result<Vec<Segment>> {
    let mut members = vec![Vec::new(); given.len()];
    let mut current: Vec<usize> =
        given.iter().position(|header| header.kind == PT_LOAD).into_iter().collect();
    for (index, outline) in outlines.enumerate() {
        if !outline.script.segments.is_empty() {
            let find = |name: &String| {
                let found = given.iter().position(|header| header.name == *name);
                found
                    .ok_or_else(|| outline.script.location.error(format!("undefined program header: {name}")))
            };
            current = outline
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
    let segments = given.iter().zip(members).map(|(header, members)| {
        let constant = |expression: &Option<Expression>| {
            let value = expression.as_ref().map(|expression| {
                constant(expression).ok_or_else(|| header.location.error("PHDRS takes only constants"))
            });
            value.transpose()
        };
        let mut segment = segment(header.kind, members, sections);
        segment.holds_headers = header.holds_file_header || header.holds_program_headers;
        segment.flags = constant(&header.flags)?.map_or(segment.flags, |flags| flags as u32);
        segment.load_address = constant(&header.load_address)?;
        Ok(segment)
    });
    segments.collect()
}

fn constant(expression: &Expression) -> Option<u64> {
    use crate::script::BinaryOperator::{Add, Or, ShiftLeft};
    match expression {
        Expression::Number(number) => Some(*number),
        Expression::Binary(Or, left, right) => Some(constant(left)? | constant(right)?),
        Expression::Binary(Add, left, right) => constant(left)?.checked_add(constant(right)?),
        Expression::Binary(ShiftLeft, left, right) => constant(left)?.checked_shl(constant(right)? as u32),
        _ => None,
    }
}

/// By GNU ld's rules, which scripts are written for.
fn starts_segment(rules: &Rules, previous: &OutputSection, flags: u32, next: &OutputSection) -> bool {
    let page = rules.max_page_size();
    let end = previous.address + previous.capacity;
    let shares_page = (end - 1) / page == next.address / page;
    let compared =
        if rules.settings.no_separate_code || rules.settings.no_rosegment { PF_W } else { PF_W | PF_X };
    let may_be_far = !rules.parts.is_default || next.is_placed;
    next.load_address.wrapping_sub(next.address) != previous.load_address.wrapping_sub(previous.address)
        || next.address < end
        || may_be_far && end.div_ceil(page) < next.address.div_ceil(page)
        || !shares_page
            && (!previous.shape.has_bytes() && next.shape.has_bytes()
                || (flags ^ permissions(next)) & compared != 0)
}

fn automatic(rules: &Rules, addresses: &Addresses, traits: &Traits) -> Vec<Segment> {
    let sections = &addresses.sections;
    let loaded = || (0..sections.len()).filter(|&index| sections[index].is_loaded());
    let mut loads: Vec<Segment> = Vec::new();
    let mut previous = None;
    for index in loaded() {
        let section = &sections[index];
        match (loads.last_mut(), previous) {
            (Some(load), Some(previous)) if !starts_segment(rules, previous, load.flags, section) => {
                load.sections.push(index);
                load.flags |= permissions(section);
            }
            _ => loads.push(segment(PT_LOAD, vec![index], sections)),
        }
        previous = Some(section)
            .filter(|section| section.occupies_memory())
            .or(previous.filter(|_| loads.last().is_some_and(|load| load.sections.len() > 1)))
            .or(Some(section));
    }
    loads.sort_by_key(|load| sections[load.sections[0]].address);

    let of_table = |table: Table, kind| {
        let place = addresses.places[table.part().index()];
        let section = place.section.filter(|_| place.limit > place.start)?;
        Some(segment(kind, vec![section as usize], sections))
    };
    let mut others: Vec<Segment> = of_table(Table::Dynamic, elf::PT_DYNAMIC).into_iter().collect();
    let notes: Vec<usize> = loaded().filter(|&index| sections[index].shape.kind == elf::SHT_NOTE).collect();
    let is_adjacent = |&a: &usize, &b: &usize| {
        sections[a].address + sections[a].capacity == sections[b].address
            && sections[a].shape.alignment == sections[b].shape.alignment
    };
    others.extend(notes.chunk_by(is_adjacent).map(|notes| segment(elf::PT_NOTE, notes.to_vec(), sections)));
    let thread_local: Vec<usize> =
        loaded().filter(|&index| sections[index].shape.has(elf::SHF_TLS)).collect();
    if !thread_local.is_empty() {
        others.push(Segment { flags: PF_R, ..segment(elf::PT_TLS, thread_local, sections) });
    }
    others.extend(of_table(Table::Properties, elf::PT_GNU_PROPERTY));
    others.extend(of_table(Table::FrameIndex, elf::PT_GNU_EH_FRAME));
    let is_executable = rules.settings.executable_stack.unwrap_or(traits.executable_stack);
    others.push(Segment {
        kind: elf::PT_GNU_STACK,
        flags: PF_R | PF_W | if is_executable { PF_X } else { 0 },
        ..Segment::default()
    });
    if let Some((start, end)) = addresses.relro_start.zip(addresses.relro_end) {
        let protected: Vec<usize> = loaded()
            .filter(|&index| {
                sections[index].occupies_memory() && (start..end).contains(&sections[index].address)
            })
            .collect();
        if let Some(load) =
            protected.last().and_then(|last| loads.iter_mut().find(|load| load.sections.contains(last)))
        {
            load.least_end = end;
            others.push(Segment {
                flags: PF_R,
                least_end: end,
                ..segment(elf::PT_GNU_RELRO, protected, sections)
            });
        }
    }

    let interpreter = loaded()
        .find(|&index| sections[index].name == b".interp")
        .map(|index| segment(elf::PT_INTERP, vec![index], sections));
    let size = header_size(loads.len() + others.len() + 2);
    let mut leading = Vec::new();
    if let Some(first) = loads.first_mut() {
        let address = sections[first.sections[0]].address;
        let has_memory = rules.commands.iter().any(|command| matches!(command, Command::Memory(_)));
        let fits_in_page = address % rules.max_page_size() >= size;
        first.holds_headers = addresses.reads_header_size && address > FILE_HEADER_SIZE
            || !has_memory && (fits_in_page || rules.mode.is_dynamic && address >= size);
        if first.holds_headers && rules.mode.is_dynamic {
            leading.push(Segment {
                kind: elf::PT_PHDR,
                flags: PF_R,
                holds_headers: true,
                ..Segment::default()
            });
        }
    }
    leading.into_iter().chain(interpreter).chain(loads).chain(others).collect()
}

/// A loaded segment's offset and address are equal modulo this.
pub fn load_alignment(rules: &Rules, segment: &Segment, sections: &[OutputSection]) -> u64 {
    segment
        .sections
        .iter()
        .fold(rules.max_page_size(), |most, &index| most.max(sections[index].shape.alignment))
}

/// Sets every section's offset. Returns the address of the file header, and the end of the sections.
pub fn assign_offsets(
    rules: &Rules,
    segments: &[Segment],
    sections: &mut [OutputSection],
) -> Result<(u64, u64)> {
    let headers = header_size(segments.len());
    let mut end = headers;
    let mut base = None;
    let mut is_done = vec![false; sections.len()];
    for segment in segments.iter().filter(|segment| segment.kind == PT_LOAD) {
        let Some(&first) = segment.sections.first() else { continue };
        let start = sections[first].address;
        let alignment = load_alignment(rules, segment, sections);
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
            end = end.max(if section.shape.has_bytes() { section.offset + section.capacity } else { offset });
        }
    }
    for (section, _) in sections.iter_mut().zip(is_done).filter(|(_, is_done)| !is_done) {
        section.offset = end.next_multiple_of(section.shape.alignment.max(1));
        if section.shape.has_bytes() && section.capacity > 0 {
            end = section.offset + section.capacity;
        }
    }
    let lowest = sections.iter().filter(|section| section.is_loaded()).map(|section| section.address).min();
    Ok((base.or(lowest).unwrap_or(0), end))
}

/// Two sections cannot run at the same address, unless they are overlays, or be loaded from the same.
pub fn check_overlaps(steps: &[Step], sections: &[OutputSection]) -> Result<()> {
    let all: Vec<_> = steps
        .iter()
        .filter_map(Step::section)
        .zip(sections)
        .filter(|(_, section)| section.occupies_memory())
        .collect();
    let running = all
        .iter()
        .filter(|(outline, _)| !outline.script.in_overlay)
        .map(|(_, section)| (section.address, *section));
    let loaded = all
        .iter()
        .filter(|(_, section)| section.shape.has_bytes())
        .map(|(_, section)| (section.load_address, *section));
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
