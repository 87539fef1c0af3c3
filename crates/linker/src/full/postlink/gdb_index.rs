//! `.gdb_index`, by "The .gdb_index section format" in GDB's manual: the units, the addresses that
//! each covers, and a hash table from names to units.

use super::image::Image;
use super::indexed_names::{self, Names, SHARDS};
use crate::base::parallel::in_order;
use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::model::attributes::SectionAttributes;
use foldhash::HashMap;
use gimli::{UnitSectionOffset, UnitType};
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf::dwarf::{Dwarf, Reader, UnitHeader};
use relink_elf::{self as elf, LE};
use relink_sys::processor::prefetch;
use std::io;
use std::ops::Range;

const VERSION: u32 = 8;
/// A unit's number shares a word with a symbol's kind.
const MAX_UNITS: usize = 1 << 24;

/// The section's contents; `None` if there is no debug info.
pub fn build<'a>(config: &LinkConfig, link: &Link, image: &'a Image) -> Result<Option<Vec<Vec<u8>>>> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::new(format!("cannot make .gdb_index for {}: {cause}", config.options.output_path().display()))
    };
    let damaged = |cause: gimli::Error| failed(&format_args!("damaged debug info: {cause}"));
    let section = |id: gimli::SectionId| {
        let bytes = image.find(id.name().as_bytes()).map_or(&[][..], |section| image.contents(section));
        Ok(Reader::new(bytes, gimli::LittleEndian))
    };
    let dwarf = Dwarf::load(section).map_err(damaged)?;
    let units = unit_headers(&dwarf).map_err(damaged)?;
    if units.is_empty() {
        return Ok(None);
    }
    if units.len() >= MAX_UNITS {
        return Err(failed(&format_args!("the limit is {MAX_UNITS} units")));
    }

    let code =
        image.headers.iter().filter(|header| header.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0);
    let code: Vec<_> =
        code.map(|header| header.sh_addr.get(LE)..header.sh_addr.get(LE) + header.sh_size.get(LE)).collect();
    let tables = indexed_names::tables(link)?;
    let read = |(number, header): (usize, &UnitHeader<'a>)| {
        let unit = dwarf.unit(*header)?;
        let listed = header.offset().as_debug_info_offset().and_then(|offset| tables.get(&(offset.0 as u64)));
        let names = match listed {
            Some(sets) => Names::from_tables(sets),
            None => Names::from_entries(&dwarf, &unit)?,
        };
        Ok((addresses(&dwarf, &unit, number as u32, &code)?, names))
    };
    let read =
        in_order(units.par_iter().enumerate().with_max_len(1).map(|unit| read(unit).map_err(damaged)))?;
    let (addresses, names): (Vec<_>, Vec<_>) = read.into_iter().unzip();

    let (mut compile_units, mut type_units) = (Vec::new(), Vec::new());
    for unit in &units {
        let offset = match unit.offset() {
            UnitSectionOffset::DebugInfoOffset(offset) => offset.0,
            UnitSectionOffset::DebugTypesOffset(offset) => offset.0,
        } as u64;
        match unit.type_() {
            UnitType::Type { type_signature, type_offset } => {
                type_units.extend([offset, type_offset.0 as u64, type_signature.0].map(u64::to_le_bytes))
            }
            _ => compile_units.extend([offset, unit.length_including_self() as u64].map(u64::to_le_bytes)),
        }
    }
    let (slots, pool) = symbol_table(&names);
    let mut parts = vec![
        Vec::new(),
        compile_units.into_flattened(),
        type_units.into_flattened(),
        addresses.concat(),
        slots,
    ];
    let mut header = vec![VERSION, 24];
    parts[1..].iter().for_each(|part| header.push(header[header.len() - 1].wrapping_add(part.len() as u32)));
    parts[0] = header.into_iter().flat_map(u32::to_le_bytes).collect();
    parts.extend(pool);
    if parts.iter().map(Vec::len).sum::<usize>() > u32::MAX as usize {
        return Err(failed(&"it would take more than the 4 GiB that its format allows"));
    }
    Ok(Some(parts))
}

pub fn append(image: &mut Image, parts: &[Vec<u8>]) -> io::Result<()> {
    let section = image.add(
        b".gdb_index",
        SectionAttributes { kind: elf::SHT_PROGBITS, flags: 0, alignment: 4, entry_size: 0 },
        0,
        0,
    );
    image.replace(section, parts)
}

/// The units in the order in which the index numbers them: type units last.
fn unit_headers<'a>(dwarf: &Dwarf<'a>) -> gimli::Result<Vec<UnitHeader<'a>>> {
    let (mut all, mut units, mut type_units) = (Vec::new(), dwarf.units(), dwarf.type_units());
    while let Some(header) = units.next()? {
        all.push(header);
    }
    while let Some(header) = type_units.next()? {
        all.push(header);
    }
    all.sort_by_key(|header| matches!(header.type_(), UnitType::Type { .. }));
    Ok(all)
}

/// A unit's entries in the address area. Ranges of code that was not linked are left out.
fn addresses<'a>(
    dwarf: &Dwarf<'a>,
    unit: &gimli::Unit<Reader<'a>>,
    number: u32,
    code: &[Range<u64>],
) -> gimli::Result<Vec<u8>> {
    let mut entries = Vec::new();
    let mut ranges = dwarf.unit_ranges(unit)?;
    while let Some(gimli::Range { begin, end }) = ranges.next()? {
        if begin < end && code.iter().any(|section| section.contains(&begin)) {
            entries.extend([begin, end].into_iter().flat_map(u64::to_le_bytes).chain(number.to_le_bytes()));
        }
    }
    Ok(entries)
}

/// One shard's part of the constant pool.
#[derive(Default)]
struct Pool {
    /// Each name's list of units, and then the names.
    bytes: Vec<u8>,
    /// For each name: its hash, and the offsets of its text and of its list.
    symbols: Vec<[u32; 3]>,
}

impl Pool {
    fn new(units: &[Names], shard: usize) -> Self {
        /// A name, how many units have it, and the last of those.
        struct Symbol<'a>([&'a [u8]; 2], u32, u32);
        /// How many names ahead to prefetch.
        const AHEAD: usize = 8;
        let max = units.iter().map(|names| names.shard(shard).len()).sum();
        let mut numbers = HashMap::with_capacity_and_hasher(max / 2, Default::default());
        let mut symbols: Vec<Symbol> = Vec::new();
        let mut uses = Vec::with_capacity(max);
        for (unit, names) in (0..).zip(units) {
            for name in names.shard(shard) {
                let value = u32::from(name.kind) << 24 | unit;
                let number = *numbers.entry(name.key).or_insert_with(|| {
                    symbols.push(Symbol(names.text(name), 0, !value));
                    symbols.len() as u32 - 1
                });
                let Symbol(_, count, last) = &mut symbols[number as usize];
                if std::mem::replace(last, value) != value {
                    *count += 1;
                    uses.push((number, value));
                }
            }
        }

        let mut pool = Self::default();
        let lists_size = 4 * (symbols.len() + uses.len());
        let text_size = symbols.iter().map(|Symbol([scope, own], ..)| scope.len() + own.len() + 1);
        pool.bytes.reserve_exact(lists_size + text_size.sum::<usize>());
        pool.symbols.reserve_exact(symbols.len());
        pool.bytes.resize(lists_size, 0);
        let mut cursors = Vec::with_capacity(symbols.len());
        let mut end = 0;
        for (index, &Symbol(text, count, _)) in symbols.iter().enumerate() {
            let later = symbols.get(index + AHEAD).into_iter().flat_map(|symbol| symbol.0);
            later.flat_map(|part| part.iter().step_by(64).take(3)).for_each(prefetch);
            let start = pool.bytes.len();
            pool.bytes[end..end + 4].copy_from_slice(&count.to_le_bytes());
            text.iter().for_each(|part| pool.bytes.extend_from_slice(part));
            pool.symbols.push([hash(&pool.bytes[start..]), start as u32, end as u32]);
            pool.bytes.push(0);
            cursors.push(end + 4);
            end += 4 + 4 * count as usize;
        }
        for (number, value) in uses {
            let cursor = &mut cursors[number as usize];
            pool.bytes[*cursor..*cursor + 4].copy_from_slice(&value.to_le_bytes());
            *cursor += 4;
        }
        pool
    }
}

/// GDB's hash: `hash = hash * 67 + tolower(byte) - 113`. It is computed a block at a time with powers of 67,
/// so that the multiplications do not wait for each other.
fn hash(name: &[u8]) -> u32 {
    const BLOCK: usize = 16;
    const POWERS: [u32; BLOCK + 1] = {
        let mut powers = [1u32; BLOCK + 1];
        let mut index = BLOCK;
        while index > 0 {
            powers[index - 1] = powers[index].wrapping_mul(67);
            index -= 1;
        }
        powers
    };
    let term = |byte: &u8| u32::from(byte.to_ascii_lowercase()).wrapping_sub(113);
    let (blocks, rest) = name.as_chunks::<BLOCK>();
    let hash = blocks.iter().fold(0, |hash: u32, block| {
        let terms = block.iter().zip(&POWERS[1..]).map(|(byte, &power)| term(byte).wrapping_mul(power));
        hash.wrapping_mul(POWERS[0]).wrapping_add(terms.fold(0, u32::wrapping_add))
    });
    rest.iter().fold(hash, |hash, byte| hash.wrapping_mul(67).wrapping_add(term(byte)))
}

/// The hash table, and the constant pool.
fn symbol_table(units: &[Names]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let pools: Vec<Pool> = (0..SHARDS).into_par_iter().map(|shard| Pool::new(units, shard)).collect();
    let count: usize = pools.iter().map(|pool| pool.symbols.len()).sum();
    let mut slots = vec![[0; 8]; (count * 4 / 3 + 1).next_power_of_two().max(2)];
    let mask = slots.len() - 1;
    let mut start: u32 = 0;
    for pool in &pools {
        for &[hash, text, list] in &pool.symbols {
            let (mut slot, step) = (hash as usize & mask, hash.wrapping_mul(17) as usize & mask | 1);
            while slots[slot] != [0; 8] {
                slot = (slot + step) & mask;
            }
            slots[slot] = (u64::from(start.wrapping_add(list)) << 32 | u64::from(start.wrapping_add(text)))
                .to_le_bytes();
        }
        start = start.wrapping_add(pool.bytes.len() as u32);
    }
    (slots.into_flattened(), pools.into_iter().map(|pool| pool.bytes).collect())
}
