//! Reads nodes, which describe entries in COFF and Mach-O pools and in objects compiled for a table.

use crate::memory::{Memory, Place};
use crate::{Entry, List, Problem, Shape, Unit};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::{HashMap, HashSet};

pub fn read_pool(unit: &mut Unit, memory: &mut Memory) -> Result<(), Problem> {
    let pointer = memory.pointer_size();
    let mut twins = HashSet::new();
    let file = memory.file;
    for section in file.sections().filter(|section| matches!(section.name(), Ok(".relink" | "__relink"))) {
        for record in memory.records(&section, 4 * pointer)? {
            // A linker may pad the pool with zeros.
            let Some(node) = memory.absolute(record.plus(pointer)) else { continue };
            if memory.absolute(record.plus(2 * pointer)).is_none_or(|twin| twins.insert(twin)) {
                let address = memory.absolute(record).and_then(|entry| memory.address(entry));
                add(unit, memory, node, Entry { address, ..Entry::default() })?;
            }
        }
    }
    Ok(())
}

pub fn read_tabled(unit: &mut Unit, memory: &Memory) -> Result<(), Problem> {
    let (mut nodes, mut entries) = (Vec::new(), HashMap::new());
    for symbol in memory.file.symbols() {
        let Some(name) = memory.c_name(&symbol).strip_prefix("relink_").filter(|_| symbol.is_global()) else {
            continue;
        };
        match (name.split_once('_'), memory.place_of(&symbol)) {
            (Some(("node", id)), Some(place)) => nodes.push((id, place)),
            (Some(("entry", id)), Some(place)) => drop(entries.insert(id, place)),
            (Some(("table", list)), None) => {
                let list = unit.list(list);
                (list.is_walked, list.uses_table) = (true, true);
            }
            _ => {}
        }
    }
    // A name ends in a counter, which restores the order of the source.
    nodes
        .sort_by_key(|&(id, _)| id.rsplit_once('_').map(|(unit, number)| (unit, number.parse::<u32>().ok())));
    for (id, node) in nodes {
        let Some(&entry) = entries.get(id) else { continue };
        let entry = Entry { address: memory.address(entry), table_name: Some(id.into()), ..Entry::default() };
        add(unit, memory, node, entry)?.uses_table = true;
    }
    Ok(())
}

fn add<'unit>(
    unit: &'unit mut Unit,
    memory: &Memory,
    node: Place,
    entry: Entry,
) -> Result<&'unit mut List, Problem> {
    let word = |index: u64| memory.word(node.plus(4 * index)).ok_or(Problem::Damaged("node"));
    let mut texts = memory.bytes(node.plus(20)).ok_or(Problem::Damaged("node"))?;
    let mut text = || match texts.read_string() {
        Ok(text) => Ok((!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned())),
        Err(()) => Err(Problem::Damaged("node")),
    };
    let name = text()?.ok_or(Problem::Damaged("node"))?;
    let list = unit.shaped(&name, word(0)?, Shape { size: word(1)?, alignment: word(2)? })?;
    list.entries.push(Entry {
        line: Some(word(3)?),
        key: word(4)? as i32,
        file: text()?,
        identity: text()?,
        ..entry
    });
    Ok(list)
}
