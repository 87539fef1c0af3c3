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
        if let Some(list) = list_of_slots(name) {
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

/// The list whose slots are in the section `relink_{name}`. Sorted sections have a key in their names.
fn list_of_slots(name: &str) -> Option<&str> {
    let unkeyed = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let suffixes: &[&str] = if unkeyed == name { &["_slots"] } else { &["_slotr~", "_slots-"] };
    suffixes.iter().find_map(|suffix| unkeyed.strip_suffix(suffix))
}

/// What symbols tell of bare-metal lists, which have no descriptions and may have no sections.
struct Symbols<'data> {
    slots: BTreeMap<&'data str, Vec<Place>>,
    source_files: HashMap<Place, &'data str>,
}

fn read_symbols<'data>(unit: &mut Unit, memory: &Memory<'_, 'data>) -> Result<Symbols<'data>, Problem> {
    let (mut source_file, mut source_files) = ("", HashMap::new());
    let (mut markers, mut shapes) = (HashMap::new(), HashMap::new());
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
            shapes.insert(list, place);
        } else if let Some(list) = name.strip_prefix("__relink_walks_") {
            unit.list(list).is_walked = true;
        } else if let Some(marker) = name.strip_prefix("__relink_") {
            markers.insert(marker, place);
        } else if name.contains("relink_entry_") && symbol.is_local() && !source_file.is_empty() {
            source_files.insert(place, source_file);
        }
    }
    let mut slots = BTreeMap::new();
    for (list, shape) in shapes.into_iter().filter(|_| unit.is_linked) {
        let has_section = |kind| memory.file.section_by_name(&format!("relink_{list}_{kind}")).is_some();
        let marker = |kind| markers.get(&*format!("{kind}_{list}")).copied();
        let Some((begin, end)) = marker("begin").zip(marker("end")).filter(|_| !has_section("slots")) else {
            continue;
        };
        // A script placed the slots. If it did not sort them, their fences enclose nothing.
        let is_astray = marker("holds").is_some() && begin == end
            || marker("shapes_begin").is_some_and(|fence| {
                !has_section("shape") && fence.section == shape.section && marker("shapes_end") == Some(fence)
            });
        if is_astray {
            return Err(Problem::Unsorted { list: list.into() });
        }
        if end.section == begin.section && memory.bytes(end).is_some() {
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
