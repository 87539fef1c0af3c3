//! Reads the DIEs of a DWARF unit that name something outside any function, with their scopes.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use gimli::constants::*;
use gimli::{Abbreviation, AttributeSpecification, AttributeValue, Section as _};
use relink_elf::dwarf::walker::{Selection, Value, Walker, local_reference};
use relink_elf::dwarf::{Dwarf, Unit};
use std::num::NonZeroUsize;

pub struct Entry<'a> {
    pub tag: DwTag,
    /// The string section from the start of its name. Most names are never used, so their ends are not looked
    /// for yet.
    pub name: Option<&'a [u8]>,
    /// The entry whose name qualifies its own.
    pub parent: Option<u32>,
    /// The offset of the declaration that it completes.
    pub origin: Option<NonZeroUsize>,
    pub is_definition: bool,
    pub is_external: bool,
}

pub struct DieIndex<'a> {
    pub entries: Vec<Entry<'a>>,
    /// Each entry's offset in the unit.
    pub offsets: Vec<usize>,
    /// Whether the language has qualified names.
    pub has_scopes: bool,
}

/// How the index treats the DIEs that have one abbreviation.
#[derive(Clone, Copy)]
struct DieKind {
    is_unit: bool,
    is_listed: bool,
    /// Its children are read.
    is_scope: bool,
    /// Its children's names are qualified by its own.
    qualifies: bool,
    is_definition: bool,
    is_external: bool,
}

impl Selection for DieKind {
    fn of(abbreviation: &Abbreviation) -> Self {
        let (tag, attributes) = (abbreviation.tag(), abbreviation.attributes());
        let has = |names: &[DwAt]| attributes.iter().any(|attribute| names.contains(&attribute.name()));
        let is_unit = matches!(
            tag,
            DW_TAG_compile_unit | DW_TAG_partial_unit | DW_TAG_type_unit | DW_TAG_skeleton_unit
        );
        let is_type = matches!(
            tag,
            DW_TAG_class_type | DW_TAG_structure_type | DW_TAG_union_type | DW_TAG_enumeration_type
        );
        let is_space = matches!(tag, DW_TAG_namespace | DW_TAG_module);
        let needs_body = matches!(tag, DW_TAG_subprogram | DW_TAG_variable | DW_TAG_constant);
        let has_body = has(&[DW_AT_low_pc, DW_AT_ranges, DW_AT_inline, DW_AT_location, DW_AT_const_value]);
        let is_declaration = has(&[DW_AT_declaration]);
        // Before DWARF 5, a static member is declared as a member.
        let is_static_member = tag == DW_TAG_member && is_declaration;
        let is_listed = is_type
            || is_space
            || needs_body
            || is_static_member
            || matches!(tag, DW_TAG_enumerator | DW_TAG_typedef | DW_TAG_base_type);
        Self {
            is_unit,
            is_listed,
            is_scope: is_unit || is_type || is_space,
            qualifies: match tag {
                DW_TAG_enumeration_type => has(&[DW_AT_enum_class]),
                _ => is_space || is_type && has(&[DW_AT_name, DW_AT_specification]),
            },
            is_definition: !is_declaration && (has_body || !needs_body),
            is_external: has(&[DW_AT_external]),
        }
    }

    fn wants(self, attribute: AttributeSpecification) -> bool {
        match attribute.name() {
            DW_AT_name | DW_AT_specification | DW_AT_abstract_origin => self.is_listed,
            DW_AT_language => self.is_unit,
            _ => false,
        }
    }
}

impl<'a> DieIndex<'a> {
    pub fn read(dwarf: &Dwarf<'a>, unit: &Unit<'a>) -> gimli::Result<Self> {
        let mut index = Self { entries: Vec::new(), offsets: Vec::new(), has_scopes: true };
        let mut walker = Walker::<DieKind>::new(unit)?;
        // For each DIE whose children are being read, the entry that qualifies their names.
        let mut scopes: Vec<Option<u32>> = Vec::new();
        loop {
            let (mut name, mut origin) = (None, None);
            let die = walker.next(|attribute, value| {
                match attribute {
                    DW_AT_name => name = start_of_text(dwarf, unit, value),
                    DW_AT_language => index.has_scopes = !is_c(value),
                    _ => origin = local_reference(value).and_then(NonZeroUsize::new),
                }
                Ok(())
            })?;
            let Some(die) = die else { return Ok(index) };
            let DieKind { is_listed, is_scope, qualifies, is_definition, is_external, .. } = die.selection;
            scopes.truncate(die.depth);
            let parent = scopes.last().copied().flatten();
            if !is_scope {
                walker.skip_children(&die)?;
            } else if die.has_children {
                scopes.push(if qualifies { Some(index.entries.len() as u32) } else { parent });
            }
            if is_listed {
                index.entries.push(Entry { tag: die.tag, name, parent, origin, is_definition, is_external });
                index.offsets.push(die.offset);
            }
        }
    }
}

#[inline]
fn start_of_text<'a>(dwarf: &Dwarf<'a>, unit: &Unit<'a>, value: Value<'a>) -> Option<&'a [u8]> {
    let offset = match value {
        AttributeValue::DebugStrRef(offset) => offset,
        AttributeValue::DebugStrOffsetsIndex(index) => dwarf.string_offset(unit, index).ok()?,
        other => return Some(dwarf.attr_string(unit, other).ok()?.slice()),
    };
    dwarf.debug_str.reader().slice().get(offset.0..)
}

fn is_c(language: Value) -> bool {
    let language = language.u16_value().map(DwLang);
    matches!(language, Some(DW_LANG_C89 | DW_LANG_C | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17))
}
