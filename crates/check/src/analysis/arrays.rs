//! Padded and doubled entries, in arrays that the linker builds from sections and in Relink's lists.

use crate::code::referent::{Referent, fingerprint};
use crate::finding::{Finding, Kind};
use crate::link::{Entity, File, Link};
use crate::names::starts_with_any;
use crate::place::Place;
use foldhash::{HashMap, HashSet};
use object::elf;
use relink_diagnostic::demangle;
use relink_elf::inspect::{ElfFile, Pointee, Section, Symbol};
use std::collections::BTreeMap;

/// A reference to the bounds of the array that a section is part of, if the program has one.
pub fn walker_of<'l>(link: &'l Link, section: &Section) -> Option<Entity<'l>> {
    let is_identifier = section.name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    // The sections of Relink's lists, and the tables of sanitizers and profilers, look after themselves.
    let is_users = !starts_with_any(section.name, &["relink_", "asan_globals", "__llvm_", "__sancov_"]);
    if !is_identifier || !is_users || !section.has(elf::SHF_ALLOC) || section.size == 0 {
        return None;
    }
    let bounds =
        [&b"__start_"[..], b"__stop_"].map(|prefix| link.names.mentions(&[prefix, section.name].concat()));
    bounds.into_iter().flat_map(|mentions| link.references(mentions)).find(|walker| walker.file.is_checked())
}

#[derive(Default)]
struct Array<'l> {
    /// Each variable, with its offset in the linked array.
    entries: Vec<(Entity<'l>, u64)>,
    size: u64,
    /// Part of it has no symbols, so that a gap may be an entry.
    has_unnamed_part: bool,
}

pub fn check(link: &Link) -> Vec<Finding> {
    let mut arrays: BTreeMap<&[u8], Array> = BTreeMap::new();
    for (rank, file) in link.checked_files().filter(|(_, file)| !file.is_shared()) {
        for (index, section) in file.elf.sections.iter().enumerate() {
            if section.has(elf::SHF_EXECINSTR) || walker_of(link, section).is_none() {
                continue;
            }
            let variables = file.elf.symbols_in(index).iter().map(|&index| Entity {
                file,
                rank,
                symbol: &file.elf.symbols[index as usize],
            });
            let is_discarded =
                |entity: Entity| entity.is_comdat() && (link.winner)(entity.symbol.name) != Some(rank);
            if variables.clone().any(is_discarded) {
                continue;
            }
            let array = arrays.entry(section.name).or_default();
            let start = array.size.checked_next_multiple_of(section.alignment).unwrap_or(array.size);
            let sized = variables.filter(|entity| entity.symbol.size > 0);
            array.has_unnamed_part |= sized.clone().next().is_none();
            array.entries.extend(sized.map(|entity| (entity, start.wrapping_add(entity.symbol.value))));
            array.size = start.wrapping_add(section.size);
        }
    }
    let mut findings = doubled_list_entries(link);
    for (name, array) in &arrays {
        let name = String::from_utf8_lossy(name);
        findings.extend(padding(&name, array));
        findings.extend(doubled_array_entries(&name, array));
    }
    findings.sort_by_cached_key(|finding| finding.sites[0].place.as_ref().map(Place::to_string));
    findings
}

fn padding(name: &str, array: &Array) -> Option<Finding> {
    // Records of mixed sizes are not walked by a plain pointer, and are aligned on purpose.
    let stride = array.entries.iter().map(|(entry, _)| entry.symbol.size).min()?;
    if array.has_unnamed_part || array.entries.iter().any(|(entry, _)| entry.symbol.size % stride != 0) {
        return None;
    }
    array.entries.windows(2).find_map(|pair| {
        let ((before, start), (after, next)) = (pair[0], pair[1]);
        let gap = next.checked_sub(start.checked_add(before.symbol.size)?).filter(|&gap| gap > 0)?;
        let [before_name, after_name] = [before, after].map(|entry| demangle(entry.symbol.name));
        let finding = Finding::new(Kind::PaddedArray, name)
            .site(&before.file.name, before.place(), format!("has `{before_name}`, of {} bytes, at offset {start}", before.symbol.size))
            .site(&after.file.name, after.place(), format!("has `{after_name}` at offset {next}, after {gap} bytes of padding"))
            .outcome(format!("a walk in steps of {stride} bytes takes the padding for entries"))
            .remedy("give each entry `__attribute__((aligned(__alignof__(TYPE))))`, put pointers in the section, or use <relink/list.h>");
        Some(finding)
    })
}

fn doubled(finding: Finding, container: &str, copies: [(&File, Option<Place>); 2], count: usize) -> Finding {
    let [(first, first_place), (second, second_place)] = copies;
    finding
        .site(&first.name, first_place, format!("adds it to {container}"))
        .site(&second.name, second_place, "adds it again")
        .outcome(format!("all {count} copies are kept, and a walk sees each"))
        .remedy("move the entry to one source file, or in C++ make it an inline entry")
}

/// Finds `static` entries that one line of a header put in several objects.
fn doubled_array_entries(name: &str, array: &Array) -> Vec<Finding> {
    let mut by_contents: HashMap<_, Vec<Entity>> = HashMap::default();
    for &(entry, _) in array.entries.iter().filter(|(entry, _)| entry.symbol.is_local()) {
        by_contents.entry(contents(&entry.file.elf, entry.symbol)).or_default().push(entry);
    }
    let mut findings = Vec::new();
    for alike in by_contents.values().filter(|alike| alike.len() > 1) {
        // Without debug info, equal names have to stand for equal places.
        let mut by_origin: BTreeMap<_, Vec<Entity>> = BTreeMap::new();
        for &entry in alike {
            let place =
                entry.place().map(|place| (place.path.file_name().map(ToOwned::to_owned), place.line));
            by_origin
                .entry(place.ok_or_else(|| (entry.symbol.name, private_targets(entry))))
                .or_default()
                .push(entry);
        }
        for copies in by_origin.values() {
            let Some(second) = copies.iter().find(|copy| copy.rank != copies[0].rank) else { continue };
            let finding = Finding::of_symbol(Kind::DoubledEntry, second.symbol.name);
            let both = [&copies[0], second].map(|copy| (copy.file, copy.place()));
            findings.push(doubled(finding, &format!("the section array `{name}`"), both, copies.len()));
        }
    }
    findings
}

/// List entries record their own place, so this needs no debug info.
fn doubled_list_entries(link: &Link) -> Vec<Finding> {
    let mut by_place: BTreeMap<_, Vec<(usize, Place)>> = BTreeMap::new();
    for (rank, file) in link.checked_files().filter(|(_, file)| !file.is_shared()) {
        let has_lists = file.elf.sections.iter().any(|section| section.name.starts_with(b"relink_"));
        let Some(Ok(unit)) = has_lists.then(|| relink_catalog::read(&file.name, file.bytes)) else {
            continue;
        };
        for (name, list) in unit.lists {
            for place in
                list.entries.iter().filter(|entry| entry.identity.is_none()).filter_map(Place::of_entry)
            {
                let key = (name.clone(), place.path.file_name().map(ToOwned::to_owned), place.line);
                by_place.entry(key).or_default().push((rank, place));
            }
        }
    }
    // A header that is included under different macros makes different entries.
    let mut compared = HashMap::default();
    let mut share_a_value = |a: usize, b: usize| {
        *compared.entry((a, b)).or_insert_with(|| {
            let values: HashSet<_> = list_values(&link.files[a]).collect();
            list_values(&link.files[b]).any(|value| values.contains(&value))
        })
    };
    let mut findings = Vec::new();
    for ((list, ..), copies) in &by_place {
        let first = &copies[0];
        if let Some(second) =
            copies.iter().find(|other| other.0 != first.0 && share_a_value(first.0, other.0))
        {
            let both = [first, second].map(|(rank, place)| (&link.files[*rank], Some(place.clone())));
            let finding = Finding::new(Kind::DoubledEntry, format!("{list} entry"));
            findings.push(doubled(finding, &format!("the list `{list}`"), both, copies.len()));
        }
    }
    findings
}

fn list_values<'f>(file: &'f File) -> impl Iterator<Item = (&'f [u8], Vec<Referent>)> {
    let is_value = |symbol: &&Symbol| {
        symbol.is_variable() && memchr::memmem::find(symbol.name, b"relink_entry_").is_some()
    };
    file.elf.symbols.iter().filter(is_value).map(|symbol| contents(&file.elf, symbol))
}

fn targets(file: &ElfFile, entry: &Symbol) -> impl Iterator<Item = Pointee> {
    file.relocations_of(entry).iter().filter_map(|relocation| file.pointee_with_bias(relocation, 0))
}

fn contents<'a>(file: &ElfFile<'a>, entry: &Symbol) -> (&'a [u8], Vec<Referent>) {
    (file.bytes_of(entry), targets(file, entry).map(|target| Referent::of(file, target, 0)).collect())
}

/// Fingerprints of the `static` things that an entry points to, whose names say nothing.
fn private_targets(entry: Entity) -> Vec<u64> {
    let elf = &entry.file.elf;
    let private = targets(elf, entry.symbol).filter_map(|target| match target {
        Pointee::Symbol { index, .. } => Some(&elf.symbols[index]).filter(|symbol| symbol.is_local()),
        Pointee::Anonymous { .. } => None,
    });
    private.map(|symbol| fingerprint(elf, symbol)).collect()
}
