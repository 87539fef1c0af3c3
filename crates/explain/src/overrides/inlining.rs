//! Finds, in a file's DWARF, the functions into which others were inlined.

use foldhash::HashMap;
use gimli::{Abbreviation, AttributeSpecification, AttributeValue, UnitOffset, constants as dw};
use relink_elf::dwarf::walker::{Selection, Value, Walker};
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
    let Some(Ok(sections)) = may_describe(file, callees).then(|| DebugSections::load(file)) else {
        return found;
    };
    let dwarf = sections.dwarf();
    let units = dwarf::compilation_units(&dwarf).collect();
    let units = Units { dwarf, units };
    for unit in &units.units {
        units.add_calls(unit, callees, &mut found);
    }
    found
}

/// Whether any of the names is among the strings of the debug info. For most files this search saves decoding it.
fn may_describe(file: &ElfFile, names: &[&[u8]]) -> bool {
    file.sections.iter().enumerate().any(|(index, section)| {
        // gcc stores a short name in the entry itself.
        let may_hold =
            |name: &&&[u8]| section.name == b".debug_str" || section.name == b".debug_info" && name.len() < 8;
        let mut sought = names.iter().filter(may_hold).map(|name| [name, &b"\0"[..]].concat()).peekable();
        sought.peek().is_some()
            && file
                .uncompressed(index)
                .is_ok_and(|text| sought.any(|name| memchr::memmem::find(&text, &name).is_some()))
    })
}

/// Selects the attribute by which an inlined call names the function that it is a copy of.
#[derive(Clone, Copy)]
struct Calls {
    is_inlined_call: bool,
}

impl Selection for Calls {
    fn of(abbreviation: &Abbreviation) -> Self {
        Self { is_inlined_call: abbreviation.tag() == dw::DW_TAG_inlined_subroutine }
    }

    fn wants(self, attribute: AttributeSpecification) -> bool {
        self.is_inlined_call && attribute.name() == dw::DW_AT_abstract_origin
    }
}

/// All of a file's units, since after link-time optimization an entry may refer to one in another.
struct Units<'a> {
    dwarf: Dwarf<'a>,
    units: Vec<Unit<'a>>,
}

impl<'a> Units<'a> {
    fn add_calls(&self, unit: &Unit<'a>, callees: &[&[u8]], found: &mut BTreeSet<InlinedCall>) -> Option<()> {
        let mut walker = Walker::<Calls>::new(unit).ok()?;
        // The functions around the current entry, with their depths. Those of a local class are inside another.
        let mut functions: Vec<(usize, UnitOffset)> = Vec::new();
        let mut names = HashMap::default();
        loop {
            let mut inlined = None;
            let read = walker.next(|_, value| {
                inlined = self.follow(unit, value);
                Ok(())
            });
            let die = read.ok()??;
            functions.truncate(functions.partition_point(|(outer, _)| *outer < die.depth));
            if die.tag == dw::DW_TAG_subprogram {
                functions.push((die.depth, UnitOffset(die.offset)));
            } else if let Some((owner, origin)) = inlined
                && let Some(callee) = names
                    .entry((std::ptr::from_ref(owner), origin.0))
                    .or_insert_with(|| self.name(owner, origin).filter(|name| callees.contains(&&name[..])))
                && let Some(caller) = functions.last().and_then(|(_, function)| self.name(unit, *function))
                && caller != *callee
            {
                found.insert(InlinedCall { callee: callee.clone(), caller });
            }
        }
    }

    /// The entry that this one is an instance or the definition of.
    fn origin<'u>(&'u self, unit: &'u Unit<'a>, offset: UnitOffset) -> Option<(&'u Unit<'a>, UnitOffset)> {
        let entry = unit.entry(offset).ok()?;
        let attributes = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
        self.follow(unit, attributes.into_iter().find_map(|name| entry.attr_value(name).ok()?)?)
    }

    /// The entry that an attribute of `unit` refers to.
    fn follow<'u>(&'u self, unit: &'u Unit<'a>, reference: Value) -> Option<(&'u Unit<'a>, UnitOffset)> {
        match reference {
            AttributeValue::UnitRef(offset) => Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => {
                let starts_by = |unit: &Unit| unit.header.offset() <= offset.into();
                let unit = self.units[..self.units.partition_point(starts_by)].last()?;
                Some((unit, offset.to_unit_offset(&unit.header)?))
            }
            _ => None,
        }
    }

    /// A function's symbol name, which may be on the entry of its declaration.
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
