//! The names that a unit gives `.gdb_index`.
//!
//! With `-ggnu-pubnames` or `-gsplit-dwarf`, the compiler has listed them. Any other unit has to be
//! read, because GDB believes an index: what is not in it cannot be found by name.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use super::gdb_index::{Dwarf, Reader};
use crate::diagnostic::Result;
use crate::elf::{self, LE};
use crate::input::object::{Home, Object};
use crate::input::sections::Kind;
use crate::intern::Key;
use crate::link::Link;
use crate::resolve::in_order;
use foldhash::HashMap;
use gimli::{AttributeValue, Reader as _, constants::*};
use rayon::prelude::*;

/// Names are dealt into this many sets by hash, which are then merged in parallel.
pub const SHARDS: usize = 32;

// The top byte of an entry in a name's list of units.
const TYPE: u8 = 0x10;
const VARIABLE: u8 = 0x20;
const FUNCTION: u8 = 0x30;
const STATIC: u8 = 0x80;

pub struct Name {
    pub key: Key,
    pub kind: u8,
    /// An index into [`Names::sets`], and a range of that.
    set: u16,
    start: u32,
    length: u32,
}

#[derive(Default)]
pub struct Names {
    pub shards: [Vec<Name>; SHARDS],
    sets: Vec<std::borrow::Cow<'static, [u8]>>,
}

/// The entries of one unit in one table, and the size of the offset that each starts with.
pub type Set = (&'static [u8], usize);

pub fn name_sections(object: &Object) -> impl Iterator<Item = usize> {
    (0..object.sections.len()).filter(|&section| {
        object.sections[section].kind == Kind::Unallocated
            && matches!(object.section_name(section), b".debug_gnu_pubnames" | b".debug_gnu_pubtypes")
    })
}

/// The compilers' lists, by their units' offsets in the output.
pub fn tables(link: &Link) -> Result<HashMap<u64, Vec<Set>>> {
    let files =
        link.analysis.resolution.objects.par_iter().zip(&link.placements).map(|(object, placement)| {
            let mut sets = Vec::new();
            for section in name_sections(object) {
                let damaged = |cause| {
                    object
                        .source
                        .error(format!("section {}: {cause}", object.section_name(section).escape_ascii()))
                };
                let whole = Reader::new(object.contents(section), gimli::LittleEndian);
                let relocations = object.relocations(section).iter();
                let relocations: HashMap<_, _> =
                    relocations.map(|relocation| (relocation.r_offset.get(LE), relocation)).collect();
                let mut rest = whole;
                while !rest.is_empty() {
                    let (length, format) = rest.read_initial_length().map_err(damaged)?;
                    let (mut set, width) =
                        (rest.split(length).map_err(damaged)?, usize::from(format.word_size()));
                    // After the version come the unit's offset and its size.
                    let unit = relocations.get(&(set.offset_from(whole) as u64 + 2)).and_then(|relocation| {
                        let index = relocation.r_sym(LE, false) as usize;
                        let value = object
                            .symbols
                            .get(index)?
                            .st_value
                            .get(LE)
                            .wrapping_add_signed(relocation.r_addend.get(LE));
                        let Home::Section(home) = object.home(index) else { return None };
                        Some(placement.section(home)?.wrapping_add(value))
                    });
                    set.skip(2 + 2 * width).map_err(damaged)?;
                    sets.extend(unit.map(|unit| (unit, (set.slice(), width))));
                }
            }
            Ok(sets)
        });
    let mut tables: HashMap<u64, Vec<Set>> = HashMap::default();
    in_order(files)?.into_iter().flatten().for_each(|(unit, set)| tables.entry(unit).or_default().push(set));
    Ok(tables)
}

impl Names {
    pub fn text(&self, name: &Name) -> &[u8] {
        &self.sets[usize::from(name.set)][name.start as usize..][..name.length as usize]
    }

    /// `text` is at `start` in the next set.
    fn add(&mut self, text: &[u8], start: usize, kind: u8) {
        let (key, set) = (Key::of(text), self.sets.len() as u16);
        self.shards[key.home(SHARDS)].push(Name {
            key,
            kind,
            set,
            start: start as u32,
            length: text.len() as u32,
        });
    }

    pub fn from_tables(sets: &[Set]) -> Self {
        let mut names = Self::default();
        for &(bytes, width) in sets.iter().take(u16::MAX.into()) {
            // An entry is an offset, a kind and a name. The last is only an offset.
            let mut start = width + 1;
            while start < bytes.len() {
                let text = elf::string_at(bytes, start as u32);
                names.add(text, start, bytes[start - 1]);
                start += text.len() + 1 + width + 1;
            }
            names.sets.push(bytes.into());
        }
        names
    }

    pub fn from_entries(dwarf: &Dwarf, unit: &gimli::Unit<Reader>) -> gimli::Result<Self> {
        let Outline { entries, has_scopes } = Outline::read(dwarf, unit)?;
        let (mut names, mut text, mut path) = (Self::default(), Vec::new(), Vec::new());
        // The entry that declares one, which has the name and is in the right scope.
        let declaration = |mut index: usize| {
            for _ in 0..MOST_STEPS {
                let Some(origin) = entries[index].origin else { break };
                let Ok(found) = entries.binary_search_by_key(&origin, |entry| entry.offset) else { break };
                index = found;
            }
            index
        };
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.is_definition) {
            let declared = &entries[declaration(index)];
            let Some(name) = entry.name.or(declared.name) else { continue };
            let scoped = if has_scopes { 0 } else { STATIC };
            let linkage = if entry.is_external || declared.is_external { 0 } else { STATIC };
            let kind = match entry.tag {
                DW_TAG_subprogram => FUNCTION | linkage,
                DW_TAG_variable | DW_TAG_constant => VARIABLE | linkage,
                DW_TAG_enumerator => VARIABLE | scoped,
                DW_TAG_typedef | DW_TAG_base_type => TYPE | STATIC,
                _ => TYPE | scoped,
            };
            path.clear();
            path.push(name);
            let mut scope = declared.parent.filter(|_| has_scopes);
            while let Some(outer) = scope.filter(|_| path.len() < MOST_STEPS) {
                let outer = &entries[declaration(outer as usize)];
                path.push(outer.name.unwrap_or(Reader::new(b"(anonymous namespace)", gimli::LittleEndian)));
                scope = outer.parent;
            }
            let start = text.len();
            for (depth, part) in path.iter().rev().enumerate() {
                text.extend_from_slice(if depth > 0 { b"::" } else { b"" });
                text.extend_from_slice(part.slice());
            }
            names.add(&text[start..], start, kind);
        }
        names.sets.push(text.into());
        Ok(names)
    }
}

/// Bounds the chains of scopes and of declarations, which damaged input could close into loops.
const MOST_STEPS: usize = 64;

/// A debugging information entry that names something outside any function.
struct Entry {
    offset: usize,
    tag: DwTag,
    name: Option<Reader>,
    /// The entry whose name qualifies its own.
    parent: Option<u32>,
    /// The offset of the declaration that it completes.
    origin: Option<usize>,
    is_definition: bool,
    is_external: bool,
}

struct Outline {
    entries: Vec<Entry>,
    /// Whether the language has qualified names.
    has_scopes: bool,
}

impl Outline {
    fn read(dwarf: &Dwarf, unit: &gimli::Unit<Reader>) -> gimli::Result<Self> {
        let mut outline = Self { entries: Vec::new(), has_scopes: true };
        let mut reader = unit.entries_raw(None)?;
        // For each entry whose children are being read, the scope that they are in.
        let mut scopes: Vec<Option<u32>> = Vec::new();
        while !reader.is_empty() {
            let offset = reader.next_offset().0;
            let Some(abbreviation) = reader.read_abbreviation()? else {
                scopes.pop();
                continue;
            };
            let tag = abbreviation.tag();
            let is_scope = scopes.is_empty()
                || matches!(
                    tag,
                    DW_TAG_namespace
                        | DW_TAG_module
                        | DW_TAG_class_type
                        | DW_TAG_structure_type
                        | DW_TAG_union_type
                        | DW_TAG_enumeration_type
                );
            let needs_body = matches!(tag, DW_TAG_subprogram | DW_TAG_variable | DW_TAG_constant);
            let is_named = is_scope
                || needs_body
                || matches!(tag, DW_TAG_enumerator | DW_TAG_typedef | DW_TAG_base_type);
            let parent = scopes.last().copied().flatten();
            let mut entry = Entry {
                offset,
                tag,
                name: None,
                parent,
                origin: None,
                is_definition: !needs_body,
                is_external: false,
            };
            let (mut sibling, mut is_enum_class, mut is_declaration) = (None, false, false);
            // Before DWARF 5, a static member is declared as a member.
            let is_static_member = tag == DW_TAG_member
                && abbreviation.attributes().iter().any(|attribute| attribute.name() == DW_AT_declaration);
            if !is_named && !is_static_member {
                reader.skip_attributes(abbreviation.attributes())?;
            } else {
                for attribute in abbreviation.attributes() {
                    let mut value =
                        || reader.read_attribute(*attribute).map(|attribute| attribute.raw_value());
                    match attribute.name() {
                        DW_AT_name => entry.name = dwarf.attr_string(unit, value()?).ok(),
                        DW_AT_specification | DW_AT_abstract_origin => entry.origin = reference(value()?),
                        DW_AT_sibling => sibling = reference(value()?),
                        DW_AT_language => outline.has_scopes = !is_c(value()?),
                        other => {
                            reader.skip_attributes(std::slice::from_ref(attribute))?;
                            is_declaration |= other == DW_AT_declaration;
                            is_enum_class |= other == DW_AT_enum_class;
                            entry.is_external |= other == DW_AT_external;
                            entry.is_definition |= matches!(
                                other,
                                DW_AT_low_pc
                                    | DW_AT_ranges
                                    | DW_AT_inline
                                    | DW_AT_location
                                    | DW_AT_const_value
                            );
                        }
                    }
                }
                entry.is_definition &= !is_declaration;
                let qualifies = match tag {
                    DW_TAG_enumeration_type => is_enum_class,
                    _ => tag == DW_TAG_namespace || entry.name.is_some() || entry.origin.is_some(),
                };
                let is_root = scopes.is_empty();
                if is_scope && abbreviation.has_children() {
                    scopes.push(if qualifies && !is_root {
                        Some(outline.entries.len() as u32)
                    } else {
                        parent
                    });
                }
                outline.entries.extend((!is_root).then_some(entry));
            }
            if is_scope || !abbreviation.has_children() {
                continue;
            }
            if let Some(sibling) = sibling.filter(|&sibling| sibling > offset) {
                reader = unit.entries_raw(Some(gimli::UnitOffset(sibling)))?;
                continue;
            }
            let depth = reader.next_depth();
            while reader.next_depth() >= depth && !reader.is_empty() {
                if let Some(abbreviation) = reader.read_abbreviation()? {
                    reader.skip_attributes(abbreviation.attributes())?;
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
