//! Finds, in a file's DWARF, the functions into which others were inlined.

use foldhash::HashMap;
use gimli::{AttributeValue, UnitOffset, constants as dw};
use relink_elf::dwarf::{self, DebugSections, Dwarf, Unit};
use relink_elf::inspect::ElfFile;
use std::collections::BTreeSet;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct InlinedCall {
    pub callee: Vec<u8>,
    /// The function whose machine code holds the copy.
    pub caller: Vec<u8>,
}

/// The inlined calls of `callees`. Missing or damaged DWARF shows none.
pub fn calls(file: &ElfFile, callees: &[&[u8]]) -> BTreeSet<InlinedCall> {
    let mut found = BTreeSet::new();
    let Some(Ok(sections)) = mentions(file, callees).then(|| DebugSections::load(file)) else { return found };
    let dwarf = sections.dwarf();
    let units = dwarf::compilation_units(&dwarf).collect();
    let units = Units { dwarf, units };
    for unit in &units.units {
        units.add_calls(unit, callees, &mut found);
    }
    found
}

/// Searching the bytes spares decoding most files.
fn mentions(file: &ElfFile, names: &[&[u8]]) -> bool {
    file.sections.iter().enumerate().any(|(index, section)| {
        // gcc keeps short names in the entries.
        let may_hold =
            |name: &&&[u8]| section.name == b".debug_str" || section.name == b".debug_info" && name.len() < 8;
        let mut sought = names.iter().filter(may_hold).map(|name| [name, &b"\0"[..]].concat()).peekable();
        sought.peek().is_some()
            && file
                .uncompressed(index)
                .is_ok_and(|text| sought.any(|name| memchr::memmem::find(&text, &name).is_some()))
    })
}

struct Units<'a> {
    dwarf: Dwarf<'a>,
    units: Vec<Unit<'a>>,
}

impl<'a> Units<'a> {
    fn add_calls(&self, unit: &Unit<'a>, callees: &[&[u8]], found: &mut BTreeSet<InlinedCall>) -> Option<()> {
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
    fn origin<'u>(&'u self, unit: &'u Unit<'a>, offset: UnitOffset) -> Option<(&'u Unit<'a>, UnitOffset)> {
        let entry = unit.entry(offset).ok()?;
        let attributes = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
        match attributes.into_iter().find_map(|name| entry.attr_value(name).ok()?)? {
            AttributeValue::UnitRef(offset) => Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => {
                let starts_by = |unit: &Unit| unit.header.offset() <= offset.into();
                let unit = self.units[..self.units.partition_point(starts_by)].last()?;
                Some((unit, offset.to_unit_offset(&unit.header)?))
            }
            _ => None,
        }
    }

    /// A function's symbol name.
    fn name(&self, unit: &Unit<'a>, offset: UnitOffset) -> Option<Vec<u8>> {
        const LONGEST_CHAIN: usize = 8;
        let attributes = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name, dw::DW_AT_name];
        attributes.into_iter().find_map(|attribute| {
            let chain =
                std::iter::successors(Some((unit, offset)), |&(unit, offset)| self.origin(unit, offset));
            chain.take(LONGEST_CHAIN).find_map(|(unit, offset)| {
                let value = unit.entry(offset).ok()?.attr_value(attribute).ok()??;
                Some(self.dwarf.attr_string(unit, value).ok()?.slice().to_vec())
            })
        })
    }
}
