//! Finds, in a file's DWARF, the functions into which others were inlined.

use crate::inspect::{ElfFile, Section};
use foldhash::HashMap;
use gimli::{
    AttributeValue, EndianSlice, LittleEndian, Reader as _, RelocateReader, UnitOffset, constants as dw,
};
use object::elf;
use std::collections::BTreeSet;

type Reader<'a> = RelocateReader<EndianSlice<'a, LittleEndian>, Offsets<'a>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct InlinedCall {
    pub callee: Vec<u8>,
    /// The function whose machine code holds the copy.
    pub caller: Vec<u8>,
}

/// The inlined calls of `callees`. Missing, compressed or damaged DWARF shows none.
pub fn calls<'a>(file: &'a ElfFile<'a>, callees: &[&[u8]]) -> BTreeSet<InlinedCall> {
    // Type units have sections of the same names, in groups.
    let section = |name: &str| {
        let is_plain = |section: &Section| !section.has(elf::SHF_GROUP | elf::SHF_COMPRESSED);
        file.sections.iter().find(|section| section.name == name.as_bytes() && is_plain(section))
    };
    // Searching the bytes spares decoding most files. gcc keeps short names in the entries.
    let is_mentioned = |name: &&[u8]| {
        let texts = [section(".debug_str"), section(".debug_info").filter(|_| name.len() < 8)];
        texts
            .iter()
            .flatten()
            .any(|text| memchr::memmem::find(text.data, &[name, &b"\0"[..]].concat()).is_some())
    };
    let mut found = BTreeSet::new();
    if !callees.iter().any(is_mentioned) {
        return found;
    }
    let Ok(dwarf) = gimli::Dwarf::load(|id| {
        let section = section(id.name());
        let bytes = EndianSlice::new(section.map_or(&[], |section| section.data), LittleEndian);
        Ok::<_, std::convert::Infallible>(RelocateReader::new(bytes, Offsets { file, section }))
    });
    let mut headers = dwarf.units();
    let units =
        std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| dwarf.unit(header).ok()).collect();
    let units = Units { dwarf, units };
    for unit in &units.units {
        units.add_calls(unit, callees, &mut found);
    }
    found
}

struct Units<'a> {
    dwarf: gimli::Dwarf<Reader<'a>>,
    units: Vec<gimli::Unit<Reader<'a>>>,
}

impl<'a> Units<'a> {
    fn add_calls(
        &self,
        unit: &gimli::Unit<Reader<'a>>,
        callees: &[&[u8]],
        found: &mut BTreeSet<InlinedCall>,
    ) -> Option<()> {
        let mut entries = unit.entries_raw(None).ok()?;
        // The functions around the current entry, with their depths: a local class's are nested.
        let mut functions: Vec<(isize, UnitOffset)> = Vec::new();
        let mut names = HashMap::default();
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            functions.truncate(functions.partition_point(|(outer, _)| *outer < depth));
            if abbreviation.tag() == dw::DW_TAG_subprogram {
                functions.push((depth, offset));
            } else if abbreviation.tag() == dw::DW_TAG_inlined_subroutine
                && let Some((owner, origin)) = self.origin(unit, offset)
                && let Some(callee) = names
                    .entry((std::ptr::from_ref(owner), origin.0))
                    .or_insert_with(|| self.name(owner, origin).filter(|name| callees.contains(&&name[..])))
                && let Some(caller) = functions.last().and_then(|(_, function)| self.name(unit, *function))
                && caller != *callee
            {
                found.insert(InlinedCall { callee: callee.clone(), caller });
            }
        }
        Some(())
    }

    /// The entry that this one is an instance or the definition of.
    fn origin<'u>(
        &'u self,
        unit: &'u gimli::Unit<Reader<'a>>,
        offset: UnitOffset,
    ) -> Option<(&'u gimli::Unit<Reader<'a>>, UnitOffset)> {
        let entry = unit.entry(offset).ok()?;
        let attributes = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
        match attributes.into_iter().find_map(|name| entry.attr_value(name).ok()?)? {
            AttributeValue::UnitRef(offset) => Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => {
                let starts_by = |unit: &gimli::Unit<_>| unit.header.offset() <= offset.into();
                let unit = self.units[..self.units.partition_point(starts_by)].last()?;
                Some((unit, offset.to_unit_offset(&unit.header)?))
            }
            _ => None,
        }
    }

    /// A function's symbol name.
    fn name(&self, unit: &gimli::Unit<Reader<'a>>, offset: UnitOffset) -> Option<Vec<u8>> {
        const LONGEST_CHAIN: usize = 8;
        let attributes = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name, dw::DW_AT_name];
        attributes.into_iter().find_map(|attribute| {
            let chain =
                std::iter::successors(Some((unit, offset)), |&(unit, offset)| self.origin(unit, offset));
            chain.take(LONGEST_CHAIN).find_map(|(unit, offset)| {
                let value = unit.entry(offset).ok()?.attr_value(attribute).ok()??;
                Some(self.dwarf.attr_string(unit, value).ok()?.to_slice().ok()?.into_owned())
            })
        })
    }
}

/// In an object, the offsets between debug sections are in relocations. Addresses are not needed.
#[derive(Clone, Copy)]
struct Offsets<'a> {
    file: &'a ElfFile<'a>,
    section: Option<&'a Section<'a>>,
}

impl std::fmt::Debug for Offsets<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Offsets")
    }
}

impl gimli::Relocate for Offsets<'_> {
    fn relocate_address(&self, _: usize, value: u64) -> gimli::Result<u64> {
        Ok(value)
    }

    fn relocate_offset(&self, site: usize, value: usize) -> gimli::Result<usize> {
        let relocated = || {
            let relocation = self.section?.relocations_in(site as u64, 1).first()?;
            Some(
                self.file
                    .symbols
                    .get(relocation.symbol as usize)?
                    .value
                    .wrapping_add_signed(relocation.addend),
            )
        };
        Ok(relocated().map_or(value, |offset| offset as usize))
    }
}
