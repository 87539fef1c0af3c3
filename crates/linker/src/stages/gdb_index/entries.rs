//! Reads the DIEs of an object's units that name something outside any function, with their scopes.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use super::sections::Sections;
use super::unit_start;
use gimli::constants::*;
use gimli::{Abbreviation, AttributeSpecification, AttributeValue, Reader as _, Section as _, SectionId};
use relink_elf::dwarf::walker::{Selection, Value, Walker};
use relink_elf::dwarf::{Dwarf, Unit};
use std::num::NonZeroUsize;
use std::ops::Range;

pub struct Entry {
    pub tag: DwTag,
    /// The input from the start of its name. Most names are never used, so their ends are not looked for yet.
    pub name: Option<&'static [u8]>,
    /// The type or namespace that it is in.
    pub parent: Option<u32>,
    /// The position of the declaration that it completes.
    pub origin: Option<NonZeroUsize>,
    /// Whether GDB makes a symbol of it. The others are here for their names and scopes.
    pub is_symbol: bool,
    pub is_external: bool,
    /// Whether its children's names are qualified by its own.
    pub qualifies: bool,
}

/// The entries of all units of an object, since one unit may complete a declaration in another.
#[derive(Default)]
pub struct Entries {
    pub all: Vec<Entry>,
    /// Each entry's offset in `.debug_info`, or in `.debug_types` as if that followed it.
    positions: Vec<usize>,
}

/// How GDB treats a language's names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// No scopes.
    C,
    Cxx,
    Rust,
    /// Scopes are joined by dots.
    Dotted,
    Other,
}

impl Language {
    fn of(code: DwLang) -> Self {
        match code {
            DW_LANG_C89 | DW_LANG_C | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17 | DwLang(0x3e) => Self::C,
            DW_LANG_Mips_Assembler => Self::C,
            DW_LANG_C_plus_plus | DW_LANG_C_plus_plus_03 | DW_LANG_C_plus_plus_11 => Self::Cxx,
            DW_LANG_C_plus_plus_14 | DW_LANG_C_plus_plus_17 | DW_LANG_C_plus_plus_20 | DwLang(0x3a) => {
                Self::Cxx
            }
            DW_LANG_Rust => Self::Rust,
            DW_LANG_D | DW_LANG_Go => Self::Dotted,
            _ => Self::Other,
        }
    }
}

/// What was found in one unit.
pub struct Walked {
    pub entries: Range<usize>,
    pub code: DwLang,
    pub language: Language,
    /// The entry that is marked as the program's main function.
    pub main: Option<usize>,
    /// Entries with the names of their ELF symbols, such as `asm` labels in C. Those of C++ and Rust are left out:
    /// GDB finds them in `.symtab`.
    pub linkage_names: Vec<(usize, &'static [u8])>,
}

/// How the index treats the DIEs that have one abbreviation.
#[derive(Clone, Copy)]
struct DieKind {
    is_unit: bool,
    is_listed: bool,
    /// Its children are read.
    is_scope: bool,
    /// Functions may be inlined among its children.
    is_code: bool,
    qualifies: bool,
    is_symbol: bool,
    is_external: bool,
    is_main: bool,
}

impl Selection for DieKind {
    fn of(abbreviation: &Abbreviation) -> Self {
        let (tag, attributes) = (abbreviation.tag(), abbreviation.attributes());
        let has = |names: &[DwAt]| attributes.iter().any(|attribute| names.contains(&attribute.name()));
        let is_unit = matches!(tag, DW_TAG_compile_unit | DW_TAG_partial_unit | DW_TAG_type_unit);
        let is_type = matches!(
            tag,
            DW_TAG_class_type
                | DW_TAG_structure_type
                | DW_TAG_union_type
                | DW_TAG_interface_type
                | DW_TAG_enumeration_type
        );
        let is_space = matches!(tag, DW_TAG_namespace | DW_TAG_module);
        let (is_declaration, is_external) = (has(&[DW_AT_declaration]), has(&[DW_AT_external]));
        let is_listed = match tag {
            DW_TAG_subprogram | DW_TAG_variable | DW_TAG_constant | DW_TAG_enumerator => true,
            DW_TAG_typedef | DW_TAG_base_type | DW_TAG_unspecified_type => true,
            // Before DWARF 5, a static member is declared as a member.
            DW_TAG_member => is_declaration,
            // With a name, the first is an alias of a namespace.
            DW_TAG_imported_declaration | DW_TAG_subrange_type | DW_TAG_array_type => has(&[DW_AT_name]),
            // An inlined copy counts only if the function itself is described in another unit.
            DW_TAG_inlined_subroutine => {
                attributes.iter().any(|attribute| attribute.form() == DW_FORM_ref_addr)
            }
            _ => is_type || is_space,
        };
        Self {
            is_unit,
            is_listed,
            is_scope: is_unit || is_type || is_space,
            is_code: matches!(tag, DW_TAG_subprogram | DW_TAG_lexical_block | DW_TAG_inlined_subroutine),
            qualifies: tag != DW_TAG_enumeration_type || has(&[DW_AT_enum_class]),
            is_symbol: match tag {
                // A declaration gives a type to a variable of a library that has no debug info.
                DW_TAG_variable if is_external => true,
                DW_TAG_variable => {
                    has(&[DW_AT_location, DW_AT_const_value, DW_AT_specification, DW_AT_abstract_origin])
                }
                _ => !is_declaration,
            },
            is_external,
            is_main: has(&[DW_AT_main_subprogram]),
        }
    }

    fn wants(self, attribute: AttributeSpecification) -> bool {
        match attribute.name() {
            DW_AT_name | DW_AT_linkage_name | DW_AT_specification | DW_AT_abstract_origin => self.is_listed,
            DW_AT_language => self.is_unit,
            _ => false,
        }
    }
}

impl Entries {
    /// `reads_code` asks for the functions that were inlined from other units, which takes reading all DIEs.
    pub fn read<'a>(
        &mut self,
        sections: &Sections,
        dwarf: &Dwarf<'a>,
        unit: &Unit<'a>,
        reads_code: bool,
    ) -> gimli::Result<Walked> {
        let (id, start) = unit_start(&unit.header);
        let base = start + if id == SectionId::DebugTypes { dwarf.debug_info.reader().len() } else { 0 };
        let text = |value| start_of_text(sections, dwarf, unit, value);
        let first = self.all.len();
        let (mut code, mut language) = (DwLang(0), Language::Other);
        let (mut main, mut linkage_names) = (None, Vec::new());
        let mut walker = Walker::<DieKind>::new(unit)?;
        // For each DIE whose children are being read, its entry.
        let mut scopes: Vec<Option<u32>> = Vec::new();
        loop {
            let (mut name, mut linkage_name, mut origin) = (None, None, None);
            let die = walker.next(|attribute, value| {
                match (attribute, value) {
                    (DW_AT_name, _) => name = text(value),
                    (DW_AT_linkage_name, _) if matches!(language, Language::Cxx | Language::Rust) => {}
                    (DW_AT_linkage_name, _) => linkage_name = text(value),
                    (DW_AT_language, _) => {
                        code = DwLang(value.u16_value().unwrap_or_default());
                        language = Language::of(code);
                    }
                    (_, AttributeValue::UnitRef(offset)) => origin = Some(base.wrapping_add(offset.0)),
                    (_, AttributeValue::DebugInfoRef(offset)) => origin = Some(offset.0),
                    _ => {}
                }
                Ok(())
            })?;
            let Some(die) = die else {
                return Ok(Walked { entries: first..self.all.len(), code, language, main, linkage_names });
            };
            let (kind, index) = (die.selection, self.all.len());
            let is_in_code = die.depth > scopes.len();
            scopes.truncate(die.depth);
            let parent = scopes.last().copied().flatten();
            if kind.is_scope && !is_in_code {
                scopes.extend(die.has_children.then_some(kind.is_listed.then_some(index as u32)));
            } else if !(reads_code && kind.is_code) {
                walker.skip_children(&die)?;
            }
            if kind.is_listed && (!is_in_code || die.tag == DW_TAG_inlined_subroutine) {
                let DieKind { is_symbol, is_external, qualifies, .. } = kind;
                let origin = origin.and_then(NonZeroUsize::new);
                self.all.push(Entry {
                    tag: die.tag,
                    name,
                    parent,
                    origin,
                    is_symbol,
                    is_external,
                    qualifies,
                });
                self.positions.push(base + die.offset);
                main = kind.is_main.then_some(index).or(main);
                linkage_names.extend(linkage_name.filter(|_| is_symbol).map(|name| (index, name)));
            }
        }
    }

    /// The declaration that an entry completes, if it is one of these.
    pub fn origin(&self, entry: &Entry) -> Option<&Entry> {
        Some(&self.all[self.positions.binary_search(&entry.origin?.get()).ok()?])
    }
}

#[inline]
fn start_of_text<'a>(
    sections: &Sections,
    dwarf: &Dwarf<'a>,
    unit: &Unit<'a>,
    value: Value<'a>,
) -> Option<&'static [u8]> {
    match value {
        AttributeValue::DebugStrRef(offset) => sections.original(SectionId::DebugStr, offset.0),
        AttributeValue::DebugStrOffsetsIndex(index) => {
            sections.original(SectionId::DebugStr, dwarf.string_offset(unit, index).ok()?.0)
        }
        AttributeValue::DebugLineStrRef(offset) => sections.original(SectionId::DebugLineStr, offset.0),
        AttributeValue::String(text) => {
            let (id, _) = unit_start(&unit.header);
            let whole = if id == SectionId::DebugTypes {
                dwarf.debug_types.reader()
            } else {
                dwarf.debug_info.reader()
            };
            sections.original(id, text.offset_from(*whole))
        }
        _ => None,
    }
}
