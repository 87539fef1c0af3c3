//! Finds the names that each unit contributes to `.gdb_index`.
//!
//! With `-ggnu-pubnames` or `-gsplit-dwarf`, the compiler has listed them. Any other unit has to be read,
//! because GDB trusts an index: what is not in it cannot be found by name.

#![allow(non_upper_case_globals, reason = "DWARF's constants are spelled as in its standard")]

use super::die_index::{DieIndex, Entry};
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::full::link::Link;
use crate::model::object::sections::SectionKind;
use crate::model::object::{Object, SymbolSection};
use crate::stages::layout::offset_map::OffsetMap;
use foldhash::HashMap;
use gimli::Reader as _;
use gimli::constants::*;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::dwarf::{Dwarf, Reader};
use relink_elf::{self as elf, LE};
use relink_sys::processor::prefetch;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// Names are dealt into this many sets by hash, which are then merged in parallel.
pub const SHARDS: usize = 32;

// A symbol's kind, which is the top byte of an entry in its list of units.
const TYPE: u8 = 0x10;
const VARIABLE: u8 = 0x20;
const FUNCTION: u8 = 0x30;
const STATIC: u8 = 0x80;

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub key: Key,
    pub kind: u8,
    shard: u8,
    /// An index into [`Names::scopes`].
    scope: u32,
    own: &'a [u8],
}

impl<'a> Name<'a> {
    fn new(text: &[u8], kind: u8, scope: u32, own: &'a [u8]) -> Self {
        // The order of the shards shows in the output, so it must not depend on the key, which differs
        // between runs.
        let shard = xxh3_64(&text[text.len().saturating_sub(16)..]) % SHARDS as u64;
        Self { key: Key::of(text), kind, shard: shard as u8, scope, own }
    }
}

/// One unit's names. Most names recur in many units, so each is kept as a scope and its own part, and only
/// its first occurrence is joined into a string.
pub struct Names<'a> {
    /// Sorted by shard.
    names: Vec<Name<'a>>,
    shard_starts: [usize; SHARDS + 1],
    /// Ranges of `scope_text`, which end in `::`. The first is empty.
    scopes: Vec<Range<usize>>,
    scope_text: Vec<u8>,
}

/// The entries for one unit in `.debug_gnu_pubnames` or `.debug_gnu_pubtypes`, and the size of the offset
/// that each entry starts with.
pub type Set = (&'static [u8], usize);

pub fn name_sections(object: &Object) -> impl Iterator<Item = SectionIndex> {
    object.sections.indexes().filter(|&section| {
        object.sections[section].kind == SectionKind::Unallocated
            && matches!(object.section_name(section), b".debug_gnu_pubnames" | b".debug_gnu_pubtypes")
    })
}

/// The compilers' lists, by their units' offsets in the output.
pub fn tables(link: &Link) -> Result<HashMap<u64, Vec<Set>>> {
    let files = link.analysis.resolution.objects.par_iter().zip(&link.addresses_by_file).map(
        |(object, section_addresses)| {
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
                        let index = SymbolIndex::of(relocation);
                        let value = object
                            .symbols
                            .get(index)?
                            .st_value
                            .get(LE)
                            .wrapping_add_signed(relocation.r_addend.get(LE));
                        let SymbolSection::Section(symbol_section) = object.symbol_section(index) else {
                            return None;
                        };
                        Some(OffsetMap::whole(section_addresses.section(symbol_section)?).address(value))
                    });
                    set.skip(2 + 2 * width).map_err(damaged)?;
                    sets.extend(unit.map(|unit| (unit, (set.slice(), width))));
                }
            }
            Ok(sets)
        },
    );
    let mut tables: HashMap<u64, Vec<Set>> = HashMap::default();
    in_order(files)?.into_iter().flatten().for_each(|(unit, set)| tables.entry(unit).or_default().push(set));
    Ok(tables)
}

impl<'a> Names<'a> {
    fn new(found: &[Name<'a>], scopes: Vec<Range<usize>>, scope_text: Vec<u8>) -> Self {
        let mut shard_starts = [0; SHARDS + 1];
        found.iter().for_each(|name| shard_starts[usize::from(name.shard) + 1] += 1);
        (0..SHARDS).for_each(|shard| shard_starts[shard + 1] += shard_starts[shard]);
        let (mut names, mut cursors) = (found.to_vec(), shard_starts);
        for name in found {
            let cursor = &mut cursors[usize::from(name.shard)];
            names[*cursor] = *name;
            *cursor += 1;
        }
        Self { names, shard_starts, scopes, scope_text }
    }

    pub fn shard(&self, shard: usize) -> &[Name<'a>] {
        &self.names[self.shard_starts[shard]..self.shard_starts[shard + 1]]
    }

    /// The name in two pieces: its scope, and its own part.
    pub fn text(&self, name: &Name<'a>) -> [&[u8]; 2] {
        [&self.scope_text[self.scopes[name.scope as usize].clone()], name.own]
    }

    pub fn from_tables(sets: &[Set]) -> Self {
        let mut found = Vec::new();
        for &(bytes, width) in sets {
            // An entry is an offset, a kind and a name. The last is only an offset.
            let mut rest = bytes;
            while let Some([kind, text @ ..]) = rest.get(width..).filter(|entry| entry.len() > 1) {
                let own = elf::string_at(text, 0);
                found.push(Name::new(own, *kind, 0, own));
                rest = text.get(own.len() + 1..).unwrap_or_default();
            }
        }
        Self::new(&found, vec![Range::default()], Vec::new())
    }

    pub fn from_entries(dwarf: &Dwarf<'a>, unit: &gimli::Unit<Reader<'a>>) -> gimli::Result<Self> {
        /// How many entries ahead to prefetch a name. The strings are scattered over their section.
        const AHEAD: usize = 16;
        let DieIndex { entries, offsets, has_scopes } = DieIndex::read(dwarf, unit)?;
        let name_of = |entry: &Entry<'a>| Some(elf::string_at(entry.name?, 0));
        let mut found = Vec::with_capacity(entries.iter().filter(|entry| entry.is_definition).count());
        let (mut scopes, mut scope_text) = (vec![Range::default()], Vec::new());
        // By entry, its index in `scopes` once it has one.
        let mut scope_numbers = vec![0; entries.len()];
        let (mut text, mut path) = (Vec::new(), Vec::new());
        // Follows a definition back to its declaration, which has the name and is in the right scope.
        let declaration = |mut index: usize| {
            for _ in 0..MAX_STEPS {
                let Some(origin) = entries[index].origin else { break };
                let Ok(found) = offsets.binary_search(&origin.get()) else { break };
                index = found;
            }
            index
        };
        let definitions = (0..entries.len()).filter(|&index| entries[index].is_definition);
        let definitions: Vec<_> =
            definitions.map(|index| (&entries[index], &entries[declaration(index)])).collect();
        for (index, &(entry, declared)) in definitions.iter().enumerate() {
            let later =
                definitions.get(index + AHEAD).and_then(|(entry, declared)| entry.name.or(declared.name));
            later.and_then(<[u8]>::first).inspect(|&byte| prefetch(byte));
            let Some(own) = name_of(entry).or_else(|| name_of(declared)) else { continue };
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
            if let Some(parent) = parent.filter(|&parent| scope_numbers[parent as usize] == 0) {
                let outer = |scope: Option<u32>| Some(&entries[declaration(scope? as usize)]);
                path.clear();
                path.extend(
                    std::iter::successors(outer(Some(parent)), |inner| outer(inner.parent)).take(MAX_STEPS),
                );
                let start = scope_text.len();
                for scope in path.iter().rev() {
                    scope_text.extend_from_slice(name_of(scope).unwrap_or(b"(anonymous namespace)"));
                    scope_text.extend_from_slice(b"::");
                }
                scope_numbers[parent as usize] = scopes.len() as u32;
                scopes.push(start..scope_text.len());
            }
            let scope = parent.map_or(0, |parent| scope_numbers[parent as usize]);
            text.clear();
            text.extend_from_slice(&scope_text[scopes[scope as usize].clone()]);
            text.extend_from_slice(own);
            found.push(Name::new(&text, kind, scope, own));
        }
        Ok(Self::new(&found, scopes, scope_text))
    }
}

/// Bounds the chains of scopes and of declarations, which damaged input could close into loops.
const MAX_STEPS: usize = 64;
