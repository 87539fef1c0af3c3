//! What one object brings to `.gdb_index`: its units, each with its names and its ranges of code.
//!
//! GDB trusts an index: what is not in it cannot be found by name. So the names are those that GDB collects
//! when it has no index, and in its spelling.

mod entries;
pub mod format;
mod names;
mod sections;
mod spelling;

pub use names::{Name, Scopes};

use crate::base::id::SectionIndex;
use crate::base::id_vec::IdSlice;
use crate::model::object::Object;
use crate::stages::layout::chunks::SectionAddresses;
use crate::stages::layout::offset_map::OffsetMap;
use entries::Entries;
use foldhash::HashMap;
use format::{AddressEntry, UnitEntry};
use gimli::{DwLang, SectionId, UnitSectionOffset, UnitType};
use relink_diagnostic::Result;
use relink_elf::arch::Arch;
use relink_elf::dwarf::{Dwarf, Reader, Unit, UnitHeader, is_type_unit};
use sections::Sections;
use std::collections::hash_map::Entry;
use std::ops::Range;

#[derive(Default)]
pub struct FileIndex {
    pub units: Vec<IndexedUnit>,
    pub scopes: Scopes,
    /// Whether its compile units may refer to each other's entries. GDB finds the unit that such a reference
    /// points into by a binary search of the index's list, which must then be in the order of the offsets.
    pub has_cross_references: bool,
    /// Whether it has a skeleton of split DWARF with no list of names. An index would hide that unit from GDB.
    pub hides_names: bool,
}

pub struct IndexedUnit {
    section: SectionIndex,
    /// With its offset in `section`.
    entry: UnitEntry,
    /// Sorted by [`Name::tag`], without repeats.
    pub names: Vec<Name>,
    /// The program's main function with its language, if this unit has it and does not call it `main`.
    pub main: Option<(DwLang, Name)>,
    /// Its code that is linked.
    ranges: Vec<(SectionIndex, Range<u64>)>,
}

impl IndexedUnit {
    pub fn is_type_unit(&self) -> bool {
        self.entry.signature().is_some()
    }

    /// Its entry before layout, of which only the offset is wrong.
    pub fn unplaced_entry(&self) -> UnitEntry {
        self.entry
    }

    pub fn entry(&self, section_addresses: &SectionAddresses) -> UnitEntry {
        self.entry.moved_by(section_addresses.section(self.section).unwrap_or_default())
    }

    pub fn address_count(&self) -> usize {
        self.ranges.len()
    }

    pub fn addresses(
        &self,
        object: &Object,
        section_addresses: &SectionAddresses,
        number: u32,
    ) -> impl Iterator<Item = AddressEntry> {
        self.ranges.iter().map(move |(section, range)| {
            let offsets = OffsetMap::whole(section_addresses.section(*section).unwrap_or_default());
            let address = |offset| offsets.address(object.shrunk.offset(*section, offset));
            AddressEntry { start: address(range.start), end: address(range.end), unit: number }
        })
    }
}

impl FileIndex {
    pub fn read(arch: Arch, object: &Object, live: &IdSlice<SectionIndex, bool>) -> Result<Self> {
        let Some(sections) = Sections::load(arch, object, live) else { return Ok(Self::default()) };
        Self::read_units(arch, &sections, live).map_err(|cause| {
            object.source.error(format!("cannot make .gdb_index: damaged debug info: {cause}"))
        })
    }

    fn read_units(
        arch: Arch,
        sections: &Sections,
        live: &IdSlice<SectionIndex, bool>,
    ) -> gimli::Result<Self> {
        let dwarf = sections.dwarf();
        let headers = unit_headers(&dwarf)?;
        let has_cross_references = headers.iter().filter(|header| !is_type_unit(header)).count() > 1;
        let mut index = Self { has_cross_references, ..Self::default() };
        let mut entries = Entries::default();
        let mut lists = None;
        // An object's type units share their abbreviations.
        let mut abbreviations = HashMap::default();
        let mut walked = Vec::new();
        for header in headers {
            let abbreviations = match abbreviations.entry(header.debug_abbrev_offset().0) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(dwarf.abbreviations(&header)?),
            };
            let unit = Unit::new_with_abbreviations(&dwarf, header, abbreviations.clone())?;
            let (id, start) = unit_start(&header);
            let (section, offset) = sections.origin(id, start).expect("a unit is in a section");
            let entry = match header.type_() {
                UnitType::Type { type_signature, type_offset } => {
                    UnitEntry::Type { offset, type_offset: type_offset.0 as u64, signature: type_signature.0 }
                }
                _ => UnitEntry::Compile { offset, length: header.length_including_self() as u64 },
            };
            let mut names = Vec::new();
            if unit.dwo_id.is_some() {
                let lists = match &lists {
                    Some(lists) => lists,
                    None => lists.insert(names::compiler_lists(arch, sections)?),
                };
                index.hides_names |= !lists.contains_key(&start);
                names = index.scopes.names_from_lists(lists.get(&start).map_or(&[], Vec::as_slice));
            } else {
                walked
                    .push((index.units.len(), entries.read(sections, &dwarf, &unit, has_cross_references)?));
            }
            let ranges = live_ranges(sections, live, &dwarf, &unit)?;
            index.units.push(IndexedUnit { section, entry, names, main: None, ranges });
        }
        let mut namer = names::Namer::new(&entries, &mut index.scopes);
        for (unit, walked) in walked {
            (index.units[unit].names, index.units[unit].main) = namer.names_of(&walked);
        }
        index.remove_overlaps();
        Ok(index)
    }

    /// After `-r`, several units may describe the one copy of an inline function. The first keeps it.
    fn remove_overlaps(&mut self) {
        let mut all = Vec::new();
        for (number, unit) in self.units.iter_mut().enumerate() {
            all.extend(
                unit.ranges.drain(..).map(|(section, range)| (section, range.start, number, range.end)),
            );
        }
        all.sort_unstable();
        let mut covered = (SectionIndex::NONE, 0);
        for (section, start, number, end) in all {
            let (_, start) = covered.max((section, start));
            if start < end {
                self.units[number].ranges.push((section, start..end));
                covered = (section, end);
            }
        }
    }
}

/// How many compile units an object has, without reading them.
pub fn compile_unit_count(object: &Object, live: &IdSlice<SectionIndex, bool>) -> usize {
    let is_info = |&section: &SectionIndex| live[section] && object.section_name(section) == b".debug_info";
    let headers = object.sections.indexes().filter(is_info).flat_map(|section| {
        let mut units =
            gimli::DebugInfo::from(Reader::new(object.contents(section), gimli::LittleEndian)).units();
        std::iter::from_fn(move || units.next().ok()?)
    });
    headers.filter(|header| !is_type_unit(header)).count()
}

fn unit_headers<'a>(dwarf: &Dwarf<'a>) -> gimli::Result<Vec<UnitHeader<'a>>> {
    let (mut all, mut units, mut type_units) = (Vec::new(), dwarf.units(), dwarf.type_units());
    while let Some(header) = units.next()? {
        all.push(header);
    }
    while let Some(header) = type_units.next()? {
        all.push(header);
    }
    Ok(all)
}

fn unit_start(header: &UnitHeader) -> (SectionId, usize) {
    match header.offset() {
        UnitSectionOffset::DebugInfoOffset(offset) => (SectionId::DebugInfo, offset.0),
        UnitSectionOffset::DebugTypesOffset(offset) => (SectionId::DebugTypes, offset.0),
    }
}

fn live_ranges<'a>(
    sections: &Sections,
    live: &IdSlice<SectionIndex, bool>,
    dwarf: &Dwarf<'a>,
    unit: &Unit<'a>,
) -> gimli::Result<Vec<(SectionIndex, Range<u64>)>> {
    let (mut found, mut ranges) = (Vec::new(), dwarf.unit_ranges(unit)?);
    while let Some(gimli::Range { begin, end }) = ranges.next()? {
        if let Some((section, start)) = sections.code_at(begin)
            && live[section]
            && sections.object.sections[section].kind.is_allocated()
        {
            let end = start.saturating_add(end.saturating_sub(begin));
            found.push((section, start..end.min(sections.object.extent(section).0)));
        }
    }
    Ok(found)
}
