//! The entries of a DWARF unit that name something outside any function, with their scopes.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use foldhash::HashMap;
use gimli::constants::*;
use gimli::{Abbreviation, AttributeSpecification, AttributeValue, Reader as _, Section as _, UnitOffset};
use relink_elf::dwarf::{Dwarf, Reader};
use std::num::NonZeroUsize;

pub struct Entry<'a> {
    pub tag: DwTag,
    /// Most are of declarations that nothing completes, so the end of the text is not looked for yet.
    pub name: Option<&'a [u8]>,
    /// The entry whose name qualifies its own.
    pub parent: Option<u32>,
    /// The offset of the declaration that it completes.
    pub origin: Option<NonZeroUsize>,
    pub is_definition: bool,
    pub is_external: bool,
}

pub struct Outline<'a> {
    pub entries: Vec<Entry<'a>>,
    /// Each entry's offset in the unit.
    pub offsets: Vec<usize>,
    /// Whether the language has qualified names.
    pub has_scopes: bool,
}

/// What holds for every entry with one abbreviation.
struct Pattern {
    tag: DwTag,
    has_children: bool,
    is_listed: bool,
    /// Its children are read, and their names are qualified by its own.
    is_scope: bool,
    qualifies: bool,
    is_definition: bool,
    is_external: bool,
    steps: Vec<Step>,
    /// The size of all its attributes, if that never varies.
    size: Option<usize>,
}

/// A step through an entry's attributes.
#[derive(Clone, Copy)]
enum Step {
    /// Over attributes of fixed sizes.
    Advance(usize),
    Skip(AttributeSpecification),
    Read(AttributeSpecification),
}

/// The patterns of a unit. Compilers number abbreviations from one, but need not.
#[derive(Default)]
struct Patterns {
    dense: Vec<Option<Pattern>>,
    sparse: HashMap<u64, Option<Pattern>>,
}

impl Patterns {
    #[inline]
    fn get(&mut self, unit: &gimli::Unit<Reader>, code: u64) -> gimli::Result<&Pattern> {
        const MAX_DENSE: u64 = 1 << 12;
        if code < MAX_DENSE && self.dense.len() <= code as usize {
            self.dense.resize_with(code as usize + 1, || None);
        }
        let slot = match code {
            ..MAX_DENSE => &mut self.dense[code as usize],
            _ => self.sparse.entry(code).or_default(),
        };
        if slot.is_none() {
            *slot = unit.abbreviations.get(code).map(|abbreviation| Pattern::new(unit, abbreviation));
        }
        slot.as_ref().ok_or(gimli::Error::UnknownAbbreviation(code))
    }
}

impl Pattern {
    fn new(unit: &gimli::Unit<Reader>, abbreviation: &Abbreviation) -> Self {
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
        let mut steps = Vec::new();
        for &attribute in attributes {
            match (attribute.size(&unit.header), steps.last_mut()) {
                _ if is_needed(attribute.name()) => steps.push(Step::Read(attribute)),
                (Some(size), Some(Step::Advance(total))) => *total += size,
                (Some(size), _) => steps.push(Step::Advance(size)),
                (None, _) => steps.push(Step::Skip(attribute)),
            }
        }
        Self {
            tag,
            has_children: abbreviation.has_children(),
            is_listed,
            is_scope,
            qualifies: match tag {
                DW_TAG_enumeration_type => has(&[DW_AT_enum_class]),
                _ => is_space || is_type && has(&[DW_AT_name, DW_AT_specification]),
            },
            is_definition: !is_declaration && (has_body || !needs_body),
            is_external: has(&[DW_AT_external]),
            steps,
            size: attributes.iter().map(|attribute| attribute.size(&unit.header)).sum(),
        }
    }
}

/// A position among a unit's entries. It leaves to gimli only the attributes that have to be decoded.
struct Cursor<'a, 'b> {
    unit: &'b gimli::Unit<Reader<'a>>,
    rest: Reader<'a>,
}

impl<'a, 'b> Cursor<'a, 'b> {
    fn offset(&self) -> usize {
        self.unit.header.length_including_self() - self.rest.len()
    }

    #[inline]
    fn decode<T>(
        &mut self,
        read: impl FnOnce(&mut gimli::EntriesRaw<'b, 'b, Reader<'a>>) -> gimli::Result<T>,
    ) -> gimli::Result<T> {
        let offset = self.offset();
        let mut reader = self.unit.entries_raw(Some(UnitOffset(offset)))?;
        let value = read(&mut reader)?;
        self.rest.skip(reader.next_offset().0 - offset)?;
        Ok(value)
    }

    #[inline]
    fn skip(&mut self, step: Step) -> gimli::Result<()> {
        match step {
            Step::Advance(size) => self.rest.skip(size),
            Step::Skip(attribute) | Step::Read(attribute) => match attribute.form() {
                DW_FORM_exprloc => self.rest.read_uleb128().and_then(|size| self.rest.skip(size as usize)),
                _ => self.decode(|reader| reader.skip_attributes(&[attribute])),
            },
        }
    }

    #[inline]
    fn read(&mut self, attribute: AttributeSpecification) -> gimli::Result<AttributeValue<Reader<'a>>> {
        Ok(match attribute.form() {
            DW_FORM_strp => AttributeValue::DebugStrRef(gimli::DebugStrOffset(
                self.rest.read_offset(self.unit.header.format())?,
            )),
            DW_FORM_ref4 => AttributeValue::UnitRef(UnitOffset(self.rest.read_u32()? as usize)),
            _ => self.decode(|reader| reader.read_attribute(attribute))?.raw_value(),
        })
    }

    fn skip_children(&mut self, patterns: &mut Patterns) -> gimli::Result<()> {
        let mut depth = 1;
        while depth > 0 && !self.rest.is_empty() {
            let code = self.rest.read_uleb128()?;
            if code == 0 {
                depth -= 1;
                continue;
            }
            let pattern = patterns.get(self.unit, code)?;
            depth += usize::from(pattern.has_children);
            match pattern.size {
                Some(size) => self.rest.skip(size)?,
                None => pattern.steps.iter().try_for_each(|&step| self.skip(step))?,
            }
        }
        Ok(())
    }
}

impl<'a> Outline<'a> {
    pub fn read(dwarf: &Dwarf<'a>, unit: &gimli::Unit<Reader<'a>>) -> gimli::Result<Self> {
        let mut outline = Self { entries: Vec::new(), offsets: Vec::new(), has_scopes: true };
        let mut patterns = Patterns::default();
        let mut cursor =
            Cursor { unit, rest: unit.header.range_from(UnitOffset(unit.header.header_size())..)? };
        // For each entry whose children are being read, the scope that they are in.
        let mut scopes: Vec<Option<u32>> = Vec::new();
        while !cursor.rest.is_empty() {
            let offset = cursor.offset();
            let code = cursor.rest.read_uleb128()?;
            if code == 0 {
                scopes.pop();
                continue;
            }
            let pattern = patterns.get(unit, code)?;
            let (mut name, mut origin, mut sibling) = (None, None, None);
            for &step in &pattern.steps {
                let Step::Read(attribute) = step else {
                    cursor.skip(step)?;
                    continue;
                };
                let value = cursor.read(attribute)?;
                match attribute.name() {
                    DW_AT_name => name = start_of_text(dwarf, unit, value),
                    DW_AT_sibling => sibling = reference(value),
                    DW_AT_language => outline.has_scopes = !is_c(value),
                    _ => origin = reference(value).and_then(NonZeroUsize::new),
                }
            }

            let Pattern { tag, has_children, is_scope, is_definition, is_external, .. } = *pattern;
            let parent = scopes.last().copied().flatten();
            if is_scope && has_children {
                scopes.push(if pattern.qualifies { Some(outline.entries.len() as u32) } else { parent });
            }
            if pattern.is_listed {
                outline.entries.push(Entry { tag, name, parent, origin, is_definition, is_external });
                outline.offsets.push(offset);
            }
            match sibling.and_then(|sibling| sibling.checked_sub(cursor.offset())) {
                Some(distance) => cursor.rest.skip(distance)?,
                None if has_children && !is_scope => cursor.skip_children(&mut patterns)?,
                None => {}
            }
        }
        Ok(outline)
    }
}

#[inline]
fn start_of_text<'a>(
    dwarf: &Dwarf<'a>,
    unit: &gimli::Unit<Reader<'a>>,
    value: AttributeValue<Reader<'a>>,
) -> Option<&'a [u8]> {
    let offset = match value {
        AttributeValue::DebugStrRef(offset) => offset,
        AttributeValue::DebugStrOffsetsIndex(index) => dwarf.string_offset(unit, index).ok()?,
        other => return Some(dwarf.attr_string(unit, other).ok()?.slice()),
    };
    dwarf.debug_str.reader().slice().get(offset.0..)
}

fn reference(value: AttributeValue<Reader>) -> Option<usize> {
    if let AttributeValue::UnitRef(offset) = value { Some(offset.0) } else { None }
}

fn is_c(language: AttributeValue<Reader>) -> bool {
    let language = language.u16_value().map(DwLang);
    matches!(language, Some(DW_LANG_C89 | DW_LANG_C | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17))
}
