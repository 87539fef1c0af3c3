//! Walks the entries (DIEs) of a unit in order, and decodes only the attributes that its user wants.
//!
//! An entry starts with the code of an abbreviation, which gives its tag and the names and forms of its
//! attributes. The values follow, and then any children, which end with a code of zero. A unit has a few dozen
//! abbreviations and up to millions of entries. So each abbreviation is turned into steps once, and a run of
//! unwanted attributes of fixed sizes is one step.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use super::{Reader, Unit};
use foldhash::HashMap;
use gimli::constants::*;
use gimli::{Abbreviation, AttributeSpecification, AttributeValue, Reader as _, Result, UnitOffset};

/// An attribute's value as its form gives it, such as a number where its name implies a file.
pub type Value<'a> = AttributeValue<Reader<'a>>;

/// What a user of the walker concludes from an abbreviation, and so knows of every entry that has it.
pub trait Selection: Copy {
    fn of(abbreviation: &Abbreviation) -> Self;
    fn wants(self, attribute: AttributeSpecification) -> bool;
}

#[derive(Clone, Copy)]
pub struct Die<S> {
    /// From the start of the unit.
    pub offset: usize,
    /// Zero for the unit's own entry.
    pub depth: usize,
    pub tag: DwTag,
    pub has_children: bool,
    pub selection: S,
}

pub struct Walker<'u, 'a, S> {
    cursor: Cursor<'u, 'a>,
    plans: Plans<S>,
    depth: usize,
    /// Where the last entry's children end, if it has a `DW_AT_sibling` to say so.
    sibling: Option<usize>,
}

impl<'u, 'a, S: Selection> Walker<'u, 'a, S> {
    pub fn new(unit: &'u Unit<'a>) -> Result<Self> {
        let rest = unit.header.range_from(UnitOffset(unit.header.header_size())..)?;
        let plans = Plans { dense: Vec::new(), sparse: HashMap::default() };
        Ok(Self { cursor: Cursor { unit, rest }, plans, depth: 0, sibling: None })
    }

    /// The depth of the next entry. At the end of an intact unit it is zero.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Reads the next entry, and gives its wanted attributes to `visit`. `None` at the end of the unit.
    #[inline]
    pub fn next(&mut self, mut visit: impl FnMut(DwAt, Value<'a>) -> Result<()>) -> Result<Option<Die<S>>> {
        let cursor = &mut self.cursor;
        while !cursor.rest.is_empty() {
            let offset = cursor.offset();
            let code = cursor.rest.read_uleb128()?;
            if code == 0 {
                self.depth = self.depth.saturating_sub(1);
                continue;
            }
            let plan = self.plans.get(cursor.unit, code)?;
            self.sibling = None;
            for &step in &plan.steps {
                match step {
                    Step::Read(attribute) => visit(attribute.name(), cursor.read(attribute)?)?,
                    Step::Sibling(attribute) => self.sibling = local_reference(cursor.read(attribute)?),
                    Step::Advance(_) | Step::Skip(_) => cursor.skip(step)?,
                }
            }
            let Plan { tag, has_children, selection, .. } = *plan;
            let depth = self.depth;
            self.depth += usize::from(has_children);
            return Ok(Some(Die { offset, depth, tag, has_children, selection }));
        }
        Ok(None)
    }

    /// Passes over the descendants of `die`, which is the entry that was read last.
    #[inline]
    pub fn skip_children(&mut self, die: &Die<S>) -> Result<()> {
        let cursor = &mut self.cursor;
        if let Some(distance) = self.sibling.take().and_then(|sibling| sibling.checked_sub(cursor.offset())) {
            self.depth = die.depth;
            return cursor.rest.skip(distance);
        }
        while self.depth > die.depth && !cursor.rest.is_empty() {
            let code = cursor.rest.read_uleb128()?;
            if code == 0 {
                self.depth -= 1;
                continue;
            }
            let plan = self.plans.get(cursor.unit, code)?;
            self.depth += usize::from(plan.has_children);
            match plan.size {
                Some(size) => cursor.rest.skip(size)?,
                None => plan.steps.iter().try_for_each(|&step| cursor.skip(step))?,
            }
        }
        Ok(())
    }
}

/// The offset of the entry that a value refers to, if that is in the same unit.
#[inline]
pub fn local_reference(value: Value) -> Option<usize> {
    if let AttributeValue::UnitRef(offset) = value { Some(offset.0) } else { None }
}

/// How to read the entries that have one abbreviation.
struct Plan<S> {
    tag: DwTag,
    has_children: bool,
    selection: S,
    steps: Vec<Step>,
    /// The size of all the attributes, if that never varies.
    size: Option<usize>,
}

#[derive(Clone, Copy)]
enum Step {
    /// Over unwanted attributes that have this size in all.
    Advance(usize),
    /// Over an unwanted attribute whose size varies.
    Skip(AttributeSpecification),
    Read(AttributeSpecification),
    Sibling(AttributeSpecification),
}

impl<S: Selection> Plan<S> {
    fn new(unit: &Unit, abbreviation: &Abbreviation) -> Self {
        let (selection, attributes) = (S::of(abbreviation), abbreviation.attributes());
        let mut steps = Vec::with_capacity(attributes.len());
        for &attribute in attributes {
            match (attribute.size(&unit.header), steps.last_mut()) {
                _ if attribute.name() == DW_AT_sibling => steps.push(Step::Sibling(attribute)),
                _ if selection.wants(attribute) => steps.push(Step::Read(attribute)),
                (Some(size), Some(Step::Advance(total))) => *total += size,
                (Some(size), _) => steps.push(Step::Advance(size)),
                (None, _) => steps.push(Step::Skip(attribute)),
            }
        }
        let size = attributes.iter().map(|attribute| attribute.size(&unit.header)).sum();
        Self { tag: abbreviation.tag(), has_children: abbreviation.has_children(), selection, steps, size }
    }
}

/// A unit's plans by code, each made when first needed. Compilers number abbreviations from one, but need not.
struct Plans<S> {
    dense: Vec<Option<Plan<S>>>,
    sparse: HashMap<u64, Option<Plan<S>>>,
}

impl<S: Selection> Plans<S> {
    #[inline]
    fn get(&mut self, unit: &Unit, code: u64) -> Result<&Plan<S>> {
        const MAX_DENSE: u64 = 1 << 12;
        if code < MAX_DENSE && self.dense.len() <= code as usize {
            self.dense.resize_with(code as usize + 1, || None);
        }
        let slot = match code {
            ..MAX_DENSE => &mut self.dense[code as usize],
            _ => self.sparse.entry(code).or_default(),
        };
        if slot.is_none() {
            *slot = unit.abbreviations.get(code).map(|abbreviation| Plan::new(unit, abbreviation));
        }
        slot.as_ref().ok_or(gimli::Error::UnknownAbbreviation(code))
    }
}

/// A position among a unit's entries. It decodes the commonest forms itself, and leaves the rest to gimli.
struct Cursor<'u, 'a> {
    unit: &'u Unit<'a>,
    rest: Reader<'a>,
}

impl<'u, 'a> Cursor<'u, 'a> {
    #[inline]
    fn offset(&self) -> usize {
        self.unit.header.length_including_self() - self.rest.len()
    }

    #[inline]
    fn with_gimli<T>(
        &mut self,
        read: impl FnOnce(&mut gimli::EntriesRaw<'u, 'u, Reader<'a>>) -> Result<T>,
    ) -> Result<T> {
        let offset = self.offset();
        let mut reader = self.unit.entries_raw(Some(UnitOffset(offset)))?;
        let value = read(&mut reader)?;
        self.rest.skip(reader.next_offset().0 - offset)?;
        Ok(value)
    }

    #[inline]
    fn skip(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Advance(size) => self.rest.skip(size),
            Step::Skip(attribute) | Step::Read(attribute) | Step::Sibling(attribute) => {
                match attribute.form() {
                    DW_FORM_exprloc => {
                        self.rest.read_uleb128().and_then(|size| self.rest.skip(size as usize))
                    }
                    DW_FORM_flag_present | DW_FORM_implicit_const => Ok(()),
                    _ => self.with_gimli(|reader| reader.skip_attributes(&[attribute])),
                }
            }
        }
    }

    #[inline]
    fn read(&mut self, attribute: AttributeSpecification) -> Result<Value<'a>> {
        let rest = &mut self.rest;
        let string_index =
            |index: usize| AttributeValue::DebugStrOffsetsIndex(gimli::DebugStrOffsetsIndex(index));
        Ok(match attribute.form() {
            DW_FORM_strp => AttributeValue::DebugStrRef(gimli::DebugStrOffset(
                rest.read_offset(self.unit.header.format())?,
            )),
            DW_FORM_strx1 => string_index(rest.read_u8()?.into()),
            DW_FORM_strx2 => string_index(rest.read_u16()?.into()),
            DW_FORM_ref4 => AttributeValue::UnitRef(UnitOffset(rest.read_u32()? as usize)),
            DW_FORM_data1 => AttributeValue::Data1(rest.read_u8()?),
            DW_FORM_data2 => AttributeValue::Data2(rest.read_u16()?),
            DW_FORM_flag_present => AttributeValue::Flag(true),
            _ => match attribute.implicit_const_value() {
                Some(value) => AttributeValue::Sdata(value),
                None => self.with_gimli(|reader| reader.read_attribute(attribute))?.raw_value(),
            },
        })
    }
}
