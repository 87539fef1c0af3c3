//! The entries of a DWARF unit that name something outside any function, with their scopes.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use crate::dwarf::Reader;
use foldhash::HashMap;
use gimli::{Abbreviation, AttributeValue, constants::*};

pub struct Entry<'a> {
    pub offset: usize,
    pub tag: DwTag,
    /// Most are of declarations that nothing completes, so the text is not looked up yet.
    pub name: Option<AttributeValue<Reader<'a>>>,
    /// The entry whose name qualifies its own.
    pub parent: Option<u32>,
    /// The offset of the declaration that it completes.
    pub origin: Option<usize>,
    pub is_definition: bool,
    pub is_external: bool,
}

pub struct Outline<'a> {
    pub entries: Vec<Entry<'a>>,
    /// Whether the language has qualified names.
    pub has_scopes: bool,
}

/// What holds for every entry with one abbreviation.
#[derive(Clone, Copy)]
struct Pattern {
    is_listed: bool,
    /// Its children are read, and their names are qualified by its own.
    is_scope: bool,
    qualifies: bool,
    is_definition: bool,
    is_external: bool,
    /// A bit for each of the first 64 attributes whose value is needed.
    needed: u64,
}

impl Pattern {
    fn new(abbreviation: &Abbreviation) -> Self {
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
        let is_scope = is_unit || is_type || is_space;
        let is_needed = |name| match name {
            DW_AT_name | DW_AT_specification | DW_AT_abstract_origin => is_listed,
            DW_AT_sibling => !is_scope,
            DW_AT_language => is_unit,
            _ => false,
        };
        let needed = (0..64).zip(attributes).filter(|(_, attribute)| is_needed(attribute.name()));
        Self {
            is_listed,
            is_scope,
            qualifies: match tag {
                DW_TAG_enumeration_type => has(&[DW_AT_enum_class]),
                _ => is_space || is_type && has(&[DW_AT_name, DW_AT_specification]),
            },
            is_definition: !is_declaration && (has_body || !needs_body),
            is_external: has(&[DW_AT_external]),
            needed: needed.map(|(index, _)| 1 << index).sum(),
        }
    }
}

impl<'a> Outline<'a> {
    pub fn read(unit: &gimli::Unit<Reader<'a>>) -> gimli::Result<Self> {
        let mut outline = Self { entries: Vec::new(), has_scopes: true };
        let mut patterns = HashMap::default();
        let mut reader = unit.entries_raw(None)?;
        // For each entry whose children are being read, the scope that they are in.
        let mut scopes: Vec<Option<u32>> = Vec::new();
        while !reader.is_empty() {
            let offset = reader.next_offset().0;
            let Some(abbreviation) = reader.read_abbreviation()? else {
                scopes.pop();
                continue;
            };
            let Pattern { is_listed, is_scope, qualifies, is_definition, is_external, mut needed } =
                *patterns.entry(abbreviation.code()).or_insert_with(|| Pattern::new(abbreviation));
            let (mut name, mut origin, mut sibling) = (None, None, None);
            let (attributes, mut next) = (abbreviation.attributes(), 0);
            while needed != 0 {
                let index = needed.trailing_zeros() as usize;
                reader.skip_attributes(&attributes[next..index])?;
                let value = reader.read_attribute(attributes[index])?.raw_value();
                match attributes[index].name() {
                    DW_AT_name => name = Some(value),
                    DW_AT_sibling => sibling = reference(value),
                    DW_AT_language => outline.has_scopes = !is_c(value),
                    _ => origin = reference(value),
                }
                (next, needed) = (index + 1, needed & (needed - 1));
            }

            let parent = scopes.last().copied().flatten();
            if is_scope && abbreviation.has_children() {
                scopes.push(if qualifies { Some(outline.entries.len() as u32) } else { parent });
            }
            if is_listed {
                let tag = abbreviation.tag();
                outline.entries.push(Entry { offset, tag, name, parent, origin, is_definition, is_external });
            }
            if let Some(sibling) = sibling.filter(|&sibling| sibling > offset) {
                reader = unit.entries_raw(Some(gimli::UnitOffset(sibling)))?;
                continue;
            }
            reader.skip_attributes(&attributes[next..])?;
            let depth = reader.next_depth();
            while !is_scope
                && abbreviation.has_children()
                && reader.next_depth() >= depth
                && !reader.is_empty()
            {
                if let Some(child) = reader.read_abbreviation()? {
                    reader.skip_attributes(child.attributes())?;
                }
            }
        }
        Ok(outline)
    }
}

fn reference(value: AttributeValue<Reader>) -> Option<usize> {
    if let AttributeValue::UnitRef(offset) = value { Some(offset.0) } else { None }
}

fn is_c(language: AttributeValue<Reader>) -> bool {
    let language = language.u16_value().map(DwLang);
    matches!(language, Some(DW_LANG_C89 | DW_LANG_C | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17))
}
