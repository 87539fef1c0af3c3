//! The places in which bytes take room: each region of memory, and the file. A section may be in several, as
//! `.data` is in RAM, in flash and in the file.

use crate::image::{Image, Section};
use object::elf;
use std::cmp::Reverse;
use std::ops::Range;

/// A region of a script's `MEMORY`.
#[derive(Clone)]
pub struct Region {
    pub name: String,
    pub origin: u64,
    pub length: u64,
}

pub struct Column {
    pub name: String,
    /// Known only for a named region.
    pub capacity: Option<u64>,
    /// The index of each section that it holds, and the positions that count.
    pub stretches: Vec<(usize, Range<u64>)>,
    /// The bytes of ELF headers.
    pub headers: u64,
    /// The bytes between the sections.
    pub padding: u64,
}

/// A section or a header at some address or offset.
#[derive(Clone)]
struct Occupant {
    range: Range<u64>,
    section: Option<usize>,
}

impl Column {
    /// `extents` are what is in use, whether or not an occupant is there. Bytes that occupants share, as overlays
    /// do, count once, for the one that starts first or is largest.
    fn new(name: &str, image: &Image, mut occupants: Vec<Occupant>, mut extents: Vec<Range<u64>>) -> Self {
        let mut column =
            Self { name: name.to_owned(), capacity: None, stretches: Vec::new(), headers: 0, padding: 0 };
        occupants.sort_by_key(|occupant| (occupant.range.start, Reverse(occupant.range.end)));
        let mut end = 0;
        for Occupant { range, section } in occupants {
            let skipped = end.clamp(range.start, range.end) - range.start;
            match section {
                Some(index) => column.stretches.push((index, image.sections[index].span(skipped, u64::MAX))),
                None => column.headers += range.end - range.start - skipped,
            }
            end = end.max(range.end);
            extents.push(range);
        }
        extents.sort_by_key(|extent| extent.start);
        let (mut covered, mut end) = (0, 0);
        for extent in extents {
            covered += extent.end.saturating_sub(extent.start.max(end));
            end = end.max(extent.end);
        }
        column.padding = covered - column.used();
        column
    }

    pub fn used(&self) -> u64 {
        self.headers
            + self.padding
            + self.stretches.iter().map(|(_, range)| range.end - range.start).sum::<u64>()
    }
}

/// The regions, and last the file.
pub fn columns(image: &Image, regions: &[Region]) -> Vec<Column> {
    let mut columns = match regions {
        [] if is_firmware(image) => flash_and_ram(image),
        [] => vec![memory(image)],
        _ => named(image, regions),
    };
    let headers = image.headers.iter().map(|range| Occupant { range: range.clone(), section: None });
    let stored = occupants(image, |section| (!section.data.is_empty()).then_some(section.offset));
    columns.push(Column::new(
        "file",
        image,
        headers.chain(stored).collect(),
        Vec::from_iter(Some(0..image.file_size)),
    ));
    columns
}

/// The sections to which `start` gives a place.
fn occupants(image: &Image, start: impl Fn(&Section) -> Option<u64>) -> Vec<Occupant> {
    let sections = image.sections.iter().enumerate();
    let occupant = |(index, section): (usize, &Section)| {
        start(section).map(|start| Occupant { range: start..start + section.size, section: Some(index) })
    };
    sections.filter_map(occupant).collect()
}

fn is_copied(section: &Section) -> bool {
    section.takes_memory() && section.load_address != section.address
}

/// Each section where it runs, sorted by address.
fn running(image: &Image) -> Vec<Occupant> {
    let mut running = occupants(image, |section| section.takes_memory().then_some(section.address));
    running.sort_by_key(|occupant| occupant.range.start);
    running
}

/// The originals of the sections that start-up code copies.
fn originals(image: &Image) -> Vec<Occupant> {
    occupants(image, |section| is_copied(section).then_some(section.load_address))
}

/// Whether the program is spread over memories of different kinds.
pub fn is_firmware(image: &Image) -> bool {
    // A hosted program's segments may be a page apart, and x86-64 linkers once took a page for 2 MiB.
    let maps_headers = image.segments.first().is_some_and(|segment| segment.offset == 0);
    let max_gap = if maps_headers { 0x40_0000 } else { 0x1_0000 };
    let is_far =
        |[first, second]: &[Occupant; 2]| second.range.start.saturating_sub(first.range.end) > max_gap;
    !image.is_hosted && (image.sections.iter().any(is_copied) || running(image).array_windows().any(is_far))
}

/// What the segments map.
fn memory(image: &Image) -> Column {
    let mut occupants = running(image);
    for (segment, header) in
        image.segments.iter().flat_map(|segment| image.headers.iter().map(move |header| (segment, header)))
    {
        if header.start >= segment.offset && header.end <= segment.offset + segment.file_size {
            let start = segment.address + (header.start - segment.offset);
            occupants.push(Occupant { range: start..start + (header.end - header.start), section: None });
        }
    }
    let extents = image.segments.iter().map(|segment| segment.address..segment.address + segment.memory_size);
    Column::new("memory", image, occupants, extents.collect())
}

/// A region is used from its origin to the end of its last section, as `--print-memory-usage` has it.
fn named(image: &Image, regions: &[Region]) -> Vec<Column> {
    let mut held = vec![Vec::new(); regions.len()];
    let mut outside = Vec::new();
    for occupant in running(image).into_iter().chain(originals(image)) {
        let holds =
            |&index: &usize| occupant.range.start.wrapping_sub(regions[index].origin) < regions[index].length;
        let innermost = (0..regions.len()).filter(holds).min_by_key(|&index| regions[index].length);
        innermost.map_or(&mut outside, |index| &mut held[index]).push(occupant);
    }
    let column = |(region, occupants): (&Region, Vec<Occupant>)| {
        let extents = occupants.iter().map(|occupant| region.origin..occupant.range.end).collect();
        Column { capacity: Some(region.length), ..Column::new(&region.name, image, occupants, extents) }
    };
    let outside = (!outside.is_empty()).then(|| Column::new("elsewhere", image, outside, Vec::new()));
    regions.iter().zip(held).map(column).chain(outside).collect()
}

/// With no regions to go by: flash holds what runs where it is stored and the originals of what is copied. RAM
/// holds the copies, and the other writable sections.
fn flash_and_ram(image: &Image) -> Vec<Column> {
    let (mut flash, mut ram) = (originals(image), Vec::new());
    let section = |occupant: &Occupant| &image.sections[occupant.section.unwrap_or(0)];
    let runs_in_place =
        |occupant: &Occupant| !is_copied(section(occupant)) && !section(occupant).data.is_empty();
    let are_together =
        |a: &Occupant, b: &Occupant| runs_in_place(a) && runs_in_place(b) && gap(image, a, b).is_some();
    // Vector tables and constructor arrays may be marked writable, and yet lie in flash with the code.
    for neighbours in running(image).chunk_by(are_together) {
        let is_constant =
            |occupant| !section(occupant).has(elf::SHF_WRITE) || section(occupant).has(elf::SHF_EXECINSTR);
        let is_flash = runs_in_place(&neighbours[0]) && neighbours.iter().any(is_constant);
        if is_flash { &mut flash } else { &mut ram }.extend_from_slice(neighbours);
    }
    let column = |(name, mut occupants): (&str, Vec<Occupant>)| {
        occupants.sort_by_key(|occupant| occupant.range.start);
        let gaps =
            occupants.array_windows().filter_map(|[first, second]| gap(image, first, second)).collect();
        Column::new(name, image, occupants, gaps)
    };
    [("flash", flash), ("RAM", ram)].map(column).into()
}

/// The room between two neighbours, if it is small enough to be there for alignment.
fn gap(image: &Image, first: &Occupant, second: &Occupant) -> Option<Range<u64>> {
    /// A script may align a section by more than its header says.
    const USUAL_ALIGNMENT: u64 = 256;
    let alignment = image.sections[second.section?].alignment.max(USUAL_ALIGNMENT);
    (second.range.start.checked_sub(first.range.end)? < alignment)
        .then_some(first.range.end..second.range.start)
}
