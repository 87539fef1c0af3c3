//! The names that a unit gives `.gdb_index`.
//!
//! With `-ggnu-pubnames` or `-gsplit-dwarf`, the compiler has listed them. Any other unit has to be
//! read, because GDB believes an index: what is not in it cannot be found by name.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use super::unit_outline::{Entry, Outline};
use crate::diagnostic::Result;
use crate::dwarf::{Dwarf, Reader};
use crate::elf::{self, LE};
use crate::input::object::{Home, Object};
use crate::input::sections::Kind;
use crate::intern::Key;
use crate::link::Link;
use crate::resolve::in_order;
use foldhash::HashMap;
use gimli::{AttributeValue, Reader as _, Section as _, constants::*};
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

    pub fn from_entries<'a>(dwarf: &Dwarf<'a>, unit: &gimli::Unit<Reader<'a>>) -> gimli::Result<Self> {
        let Outline { entries, has_scopes } = Outline::read(unit)?;
        let name_of = |entry: &Entry<'a>| match entry.name? {
            // The usual form, read several times as fast as by gimli.
            AttributeValue::DebugStrRef(offset) => {
                Some(elf::string_at(dwarf.debug_str.reader().slice().get(offset.0..)?, 0))
            }
            other => Some(dwarf.attr_string(unit, other).ok()?.slice()),
        };
        let (mut names, mut text, mut path) = (Self::default(), Vec::new(), Vec::new());
        // Neighbours tend to share their scope.
        let (mut prefix, mut prefix_scope) = (Vec::new(), None);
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
            let Some(name) = name_of(entry).or_else(|| name_of(declared)) else { continue };
            let scoped = if has_scopes { 0 } else { STATIC };
            let linkage = if entry.is_external || declared.is_external { 0 } else { STATIC };
            let kind = match entry.tag {
                DW_TAG_subprogram => FUNCTION | linkage,
                DW_TAG_variable | DW_TAG_constant => VARIABLE | linkage,
                DW_TAG_enumerator => VARIABLE | scoped,
                DW_TAG_typedef | DW_TAG_base_type => TYPE | STATIC,
                _ => TYPE | scoped,
            };
            let parent = declared.parent.filter(|_| has_scopes);
            if parent != prefix_scope {
                prefix_scope = parent;
                let outer = |scope: Option<u32>| Some(&entries[declaration(scope? as usize)]);
                path.clear();
                path.extend(
                    std::iter::successors(outer(parent), |inner| outer(inner.parent)).take(MOST_STEPS),
                );
                prefix.clear();
                for scope in path.iter().rev() {
                    prefix.extend_from_slice(name_of(scope).unwrap_or(b"(anonymous namespace)"));
                    prefix.extend_from_slice(b"::");
                }
            }
            let start = text.len();
            text.extend_from_slice(&prefix);
            text.extend_from_slice(name);
            names.add(&text[start..], start, kind);
        }
        names.sets.push(text.into());
        Ok(names)
    }
}

/// Bounds the chains of scopes and of declarations, which damaged input could close into loops.
const MOST_STEPS: usize = 64;
