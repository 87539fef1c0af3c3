//! What debug info tells of owners: each compilation unit's code, its variables, and its own debug info.

use crate::image::{Image, Section};
use gimli::constants as dw;
use gimli::{AttributeValue, LittleEndian, Operation, Reader as _, SectionId};
use object::{Endian as _, elf};
use rayon::prelude::*;
use relink_elf::dwarf::walker::{Selection, Walker};
use relink_elf::dwarf::{Dwarf, Reader, Unit, UnitHeader, is_type_unit};
use std::convert::Infallible;
use std::ops::Range;

const WANTED: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
];

#[derive(Default)]
pub struct CompilationUnit {
    /// Its source, without the folders that it shares with its neighbours.
    pub source: String,
    /// Where it is in `.debug_info`.
    pub offset: usize,
    pub ranges: Vec<Range<u64>>,
    /// The positions of variables and functions. After gcc's LTO, each has the offset of its entry in the unit
    /// that it first came from.
    pub definitions: Vec<(u64, Option<usize>)>,
}

/// In order of offset. Damaged units are left out. `reads_entries` asks for `definitions`, which takes longer.
pub fn units(image: &Image, reads_entries: bool) -> Vec<CompilationUnit> {
    if image.kind == elf::ET_REL || image.endian.is_big_endian() {
        return Vec::new();
    }
    let contents: Vec<_> = WANTED
        .par_iter()
        .map(|id| image.section_named(id.name()).map(|section| image.uncompressed(section)))
        .collect();
    let Ok(dwarf) = Dwarf::load(|id| {
        let bytes =
            WANTED.iter().position(|&wanted| wanted == id).and_then(|index| contents[index].as_deref());
        Ok::<_, Infallible>(Reader::new(bytes.unwrap_or_default(), LittleEndian))
    });
    let mut headers = dwarf.units();
    let headers = std::iter::from_fn(|| headers.next().ok()?).filter(|header| !is_type_unit(header));
    let read = |header| read_unit(image, &dwarf, header, reads_entries);
    let mut units: Vec<_> = headers.collect::<Vec<_>>().into_par_iter().filter_map(read).collect();
    drop_common_folders(&mut units);
    units
}

fn read_unit<'a>(
    image: &Image,
    dwarf: &Dwarf<'a>,
    header: UnitHeader<'a>,
    reads_entries: bool,
) -> Option<CompilationUnit> {
    let unit = dwarf.unit(header).ok()?;
    let offset = header.offset().as_debug_info_offset()?.0;
    // A skeleton of split DWARF has only the name of its `.dwo` file.
    let name = unit.name.or_else(|| dwarf.attr_string(&unit, unit.dwo_name().ok()??).ok())?;
    let mut found =
        CompilationUnit { source: name.to_string_lossy().into_owned(), offset, ..Default::default() };

    let stored =
        |name| image.section_named(name).filter(|section: &&Section| !section.has(elf::SHF_COMPRESSED));
    found.ranges.extend(
        stored(".debug_info")
            .map(|section| section.span(offset as u64, header.length_including_self() as u64)),
    );
    if let (Some(section), Some(program)) = (stored(".debug_line"), &unit.line_program) {
        let size =
            program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        found.ranges.push(section.span(program.header().offset().0 as u64, size as u64));
    }
    let mut ranges = dwarf.unit_ranges(&unit).ok();
    while let Some(range) = ranges.as_mut().and_then(|ranges| ranges.next().ok()?) {
        if let Some(position) = position_of(image, range.begin) {
            let section = image.section_at(position);
            found.ranges.push(section.span(position - section.start, range.end.saturating_sub(range.begin)));
        }
    }
    if reads_entries {
        _ = read_definitions(image, dwarf, &unit, &mut found);
    }
    Some(found)
}

/// Linkers give code that they dropped the address 0 or 1, where firmware may have real bytes.
fn position_of(image: &Image, address: u64) -> Option<u64> {
    image.position_of(image.code_address(address)).filter(|_| address > 1)
}

#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Variable,
    Function,
    Other,
}

impl Selection for Entry {
    fn of(abbreviation: &gimli::Abbreviation) -> Self {
        match abbreviation.tag() {
            dw::DW_TAG_variable => Self::Variable,
            dw::DW_TAG_subprogram => Self::Function,
            _ => Self::Other,
        }
    }

    fn wants(self, attribute: gimli::AttributeSpecification) -> bool {
        match attribute.name() {
            dw::DW_AT_location => self == Self::Variable,
            dw::DW_AT_low_pc => self == Self::Function,
            dw::DW_AT_abstract_origin => self != Self::Other,
            _ => false,
        }
    }
}

fn read_definitions<'a>(
    image: &Image,
    dwarf: &Dwarf<'a>,
    unit: &Unit<'a>,
    found: &mut CompilationUnit,
) -> gimli::Result<()> {
    let mut walker = Walker::<Entry>::new(unit)?;
    loop {
        let (mut address, mut origin) = (None, None);
        let entry = walker.next(|name, value| {
            match (name, value) {
                (dw::DW_AT_abstract_origin, AttributeValue::DebugInfoRef(offset)) => origin = Some(offset.0),
                (dw::DW_AT_low_pc, _) => address = dwarf.attr_address(unit, value)?,
                (
                    _,
                    AttributeValue::Exprloc(gimli::Expression(mut bytes)) | AttributeValue::Block(mut bytes),
                ) => {
                    address = match Operation::parse(&mut bytes, unit.encoding()) {
                        _ if !bytes.is_empty() => None,
                        Ok(Operation::Address { address }) => Some(address),
                        Ok(Operation::AddressIndex { index }) => dwarf.address(unit, index).ok(),
                        _ => None,
                    };
                }
                _ => {}
            }
            Ok(())
        })?;
        let Some(entry) = entry else { return Ok(()) };
        if entry.selection == Entry::Variable || origin.is_some() {
            let position = address.and_then(|address| position_of(image, address));
            found.definitions.extend(position.map(|position| (position, origin)));
        }
        if entry.depth > 0 && entry.tag != dw::DW_TAG_namespace {
            walker.skip_children(&entry)?;
        }
    }
}

/// Shortens absolute paths by the folders that are common to all those in the same two top folders.
fn drop_common_folders(units: &mut [CompilationUnit]) {
    let mut absolute: Vec<_> = units
        .iter_mut()
        .map(|unit| &mut unit.source)
        .filter(|source| source.starts_with('/') && !source.contains("/@/"))
        .collect();
    absolute.iter_mut().for_each(|source| **source = crate::names::tidy(source));
    absolute.sort_unstable();
    for group in absolute.chunk_by_mut(|a, b| a.split('/').take(3).eq(b.split('/').take(3))) {
        let (first, last) = (group[0].as_bytes(), group[group.len() - 1].as_bytes());
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let length = first[..shared].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        group.iter_mut().for_each(|source| _ = source.drain(..length));
    }
}
