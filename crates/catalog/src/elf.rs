//! Reads the sections, marker symbols and notes of lists on ELF.

use crate::memory::{Memory, Place};
use crate::{Entry, Problem, Role, Shape, Unit, uses};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::{BTreeMap, HashMap};

const SLOT_SIZE: u64 = 8;
const ABOUT_SIZE: u64 = 16;

pub fn read(unit: &mut Unit, memory: &mut Memory, data: &[u8]) -> Result<(), Problem> {
    let file = memory.file;
    for found in if unit.is_linked { uses(data)? } else { Vec::new() } {
        let list = unit.shaped(&String::from_utf8_lossy(found.list), found.format, found.shape)?;
        list.is_walked |= found.role == Role::Walks;
    }
    let Symbols { mut slots, source_files } = read_symbols(unit, memory)?;
    let mut described = HashMap::new();
    for section in file.sections() {
        let Some(name) = section.name().unwrap_or_default().strip_prefix("relink_") else { continue };
        if let Some(list) = name.strip_suffix("_slots") {
            slots.entry(list).or_default().extend(memory.records(&section, SLOT_SIZE)?);
        } else if name.ends_with("_about") {
            for about in memory.records(&section, ABOUT_SIZE)? {
                described.insert(memory.relative(about).ok_or(Problem::Damaged("description"))?, about);
            }
        }
    }
    for (name, slots) in slots {
        let entries = &mut unit.list(name).entries;
        for slot in slots {
            let (place, key) =
                memory.relative(slot).zip(memory.word(slot.plus(4))).ok_or(Problem::Damaged("slot"))?;
            let about = described.get(&place);
            let text =
                |field| memory.text(memory.relative(about?.plus(field))?).filter(|text| !text.is_empty());
            entries.push(Entry {
                key: key as i32,
                file: if about.is_some() {
                    text(4)
                } else {
                    source_files.get(&place).map(|&file| file.into())
                },
                line: about.and_then(|about| memory.word(about.plus(12))),
                address: memory.address(place),
                identity: text(8),
                table_name: None,
            });
        }
    }
    Ok(())
}

/// What symbols tell of bare-metal lists, which have no descriptions and may have no sections.
struct Symbols<'data> {
    slots: BTreeMap<&'data str, Vec<Place>>,
    source_files: HashMap<Place, &'data str>,
}

fn read_symbols<'data>(unit: &mut Unit, memory: &Memory<'_, 'data>) -> Result<Symbols<'data>, Problem> {
    let (mut source_file, mut source_files) = ("", HashMap::new());
    let (mut begins, mut ends) = (Vec::new(), HashMap::new());
    for symbol in memory.file.symbols() {
        let name = symbol.name().unwrap_or_default();
        if symbol.kind() == SymbolKind::File {
            source_file = name;
        }
        if !name.contains("relink_") {
            continue;
        }
        let Some(place) = memory.place_of(&symbol) else { continue };
        if let Some(text) = name.strip_prefix("__relink_shape_") {
            let (list, format, shape) = parse_shape(text).ok_or(Problem::Damaged("shape symbol"))?;
            unit.shaped(list, format, shape)?;
        } else if let Some(list) = name.strip_prefix("__relink_walks_") {
            unit.list(list).is_walked = true;
        } else if let Some(list) = name.strip_prefix("__relink_begin_") {
            begins.push((list, place));
        } else if let Some(list) = name.strip_prefix("__relink_end_") {
            ends.insert(list, place);
        } else if name.contains("relink_entry_") && symbol.is_local() && !source_file.is_empty() {
            source_files.insert(place, source_file);
        }
    }
    let mut slots = BTreeMap::new();
    for (list, begin) in begins {
        let Some(end) = ends.get(list).filter(|end| unit.is_linked && end.section == begin.section) else {
            continue;
        };
        let is_in_a_script_section = memory.file.section_by_name(&format!("relink_{list}_slots")).is_none();
        if is_in_a_script_section && memory.bytes(*end).is_some() {
            let offsets = (begin.offset..end.offset).step_by(SLOT_SIZE as usize);
            slots.insert(list, offsets.map(|offset| Place { offset, ..begin }).collect());
        }
    }
    Ok(Symbols { slots, source_files })
}

/// Parses `LIST.FORMAT.SIZE.ALIGNMENT`.
fn parse_shape(text: &str) -> Option<(&str, u32, Shape)> {
    let mut parts = text.split('.');
    let list = parts.next()?;
    let mut number = || parts.next()?.parse().ok();
    Some((list, number()?, Shape { size: number()?, alignment: number()? }))
}
