//! Builds the three sections that hold symbol versions.
//!
//! Versions let a library change a function and still serve old programs: it keeps one definition for each
//! version, such as `memcpy@GLIBC_2.2.5` and `memcpy@@GLIBC_2.14`. A link records the version that each
//! import resolved to, and the dynamic linker binds the import to that version only.
//!
//! - `.gnu.version_d` lists the versions that the output defines, from its version script.
//! - `.gnu.version_r` lists the versions that it needs, by library.
//! - `.gnu.version` gives each entry of `.dynsym` the index of a version in either list.

use super::dynamic_symbols::{DynamicSummary, DynamicSymbol, Version};
use super::glibc_versions::is_c_library;
use crate::base::id::FileId;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use foldhash::{HashMap, HashSet};
use object::{U16, U32};
use relink_elf::{self as elf, LE, StringTable};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;

fn half(value: u16) -> U16<LE> {
    U16::new(LE, value)
}

fn word(value: u32) -> U32<LE> {
    U32::new(LE, value)
}

/// The distance to the next record of a chain, or zero after the last.
fn link(is_last: bool, distance: usize) -> U32<LE> {
    word(if is_last { 0 } else { distance as u32 })
}

/// An absolute symbol for each version that the output defines, such as `LIBX_1@@LIBX_1`, unless one of
/// `symbols` is called that. No program uses them, but Debian's lists of a library's symbols include them, and
/// a package fails to build if one is missing.
pub fn name_symbols(config: &LinkConfig, symbols: &[DynamicSymbol]) -> Vec<DynamicSymbol<'static>> {
    let mut names: Vec<_> = (config.exports.versions.versions())
        .map(|(index, node)| (index, Some(node.name.as_bytes())))
        .collect();
    for symbol in symbols {
        if let Some(index) = symbol.own_version()
            && let Ok(position) = names.binary_search_by_key(&index, |&(index, _)| index)
        {
            names[position].1.take_if(|name| *name == symbol.name);
        }
    }
    let symbol = |index, name: &[u8]| DynamicSymbol {
        symbol_id: None,
        name: name.to_vec().leak(),
        version: Version::Own(index),
        hash: Some(elf::gnu_hash(name)),
        is_variant_call: false,
    };
    names.into_iter().filter_map(|(index, name)| Some(symbol(index, name?))).collect()
}

pub fn name_entry(name: u32) -> elf::Symbol {
    elf::symbol(name, elf::symbol_info(elf::STB_GLOBAL, elf::STT_OBJECT), 0, elf::SHN_ABS, 0, 0)
}

impl DynamicSymbol<'_> {
    /// The index of the output's version that one of the link's symbols is in.
    fn own_version(&self) -> Option<u16> {
        match self.version {
            Version::Own(index) if self.symbol_id.is_some() && index > elf::VER_NDX_GLOBAL => {
                Some(index & !elf::VERSYM_HIDDEN)
            }
            _ => None,
        }
    }
}

/// `name_offsets` and `sonames` give the offset in `strings` of each symbol's and each needed library's name.
pub fn tables(
    config: &LinkConfig,
    symbols: &[DynamicSymbol],
    name_offsets: &[u32],
    sonames: &[(FileId, u32)],
    strings: &mut StringTable,
    summary: &mut DynamicSummary,
) -> Vec<(SyntheticSection, Vec<u8>)> {
    let implied = implied_versions(config, symbols);
    let definitions = definitions(config, symbols, name_offsets, &implied, strings, summary);
    let mut next_index = (summary.version_definitions as u16).max(elf::VER_NDX_GLOBAL) + 1;
    let sonames: HashMap<FileId, u32> = sonames.iter().copied().collect();
    // For each needed version: the offset of its library's name, its own name, and its index.
    let mut needs: Vec<(u32, &[u8], u16)> = Vec::new();
    let mut indexes: HashMap<(u32, &[u8]), u16> = HashMap::default();
    let mut words = vec![0, 0];
    for symbol in symbols {
        let index = match symbol.version {
            Version::Own(index) => index,
            Version::Implied(version, hidden) => implied[version] | hidden,
            // A weak reference may have resolved to a library that is not needed after all.
            Version::OfLibrary(file, version) => sonames.get(&file).map_or(elf::VER_NDX_GLOBAL, |&soname| {
                *indexes.entry((soname, version)).or_insert_with(|| {
                    needs.push((soname, version, next_index));
                    next_index += 1;
                    next_index - 1
                })
            }),
        };
        words.extend(index.to_le_bytes());
    }
    let is_glibc = |&&(soname, version, _): &&(u32, &[u8], u16)| {
        version.starts_with(b"GLIBC_2.") && is_c_library(elf::string_at(&strings.0, soname))
    };
    let features = summary.glibc_features.clone();
    if let Some(&(soname, ..)) = needs.iter().find(is_glibc) {
        let further = features.iter().filter(|version| !indexes.contains_key(&(soname, &version[..])));
        needs.extend(further.zip(next_index..).map(|(version, index)| (soname, &version[..], index)));
    }

    needs.sort_by_key(|&(soname, ..)| soname);
    let libraries: Vec<_> = needs.chunk_by(|a, b| a.0 == b.0).collect();
    summary.version_needs = libraries.len() as u32;
    let mut bytes = Vec::new();
    for (position, versions) in libraries.iter().enumerate() {
        const SIZE: usize = size_of::<elf::Verneed<LE>>();
        bytes.extend_from_slice(elf::bytes_of(&elf::Verneed {
            vn_version: half(elf::VER_NEED_CURRENT),
            vn_cnt: half(versions.len() as u16),
            vn_file: word(versions[0].0),
            vn_aux: word(SIZE as u32),
            vn_next: link(position + 1 == libraries.len(), SIZE * (1 + versions.len())),
        }));
        for (position, &(_, version, index)) in versions.iter().enumerate() {
            bytes.extend_from_slice(elf::bytes_of(&elf::Vernaux {
                vna_hash: word(elf::hash(version)),
                vna_flags: half(0),
                vna_other: half(index),
                vna_name: word(strings.add(version)),
                vna_next: link(position + 1 == versions.len(), SIZE),
            }));
        }
    }
    if bytes.is_empty() && definitions.is_empty() {
        words.clear();
    }
    vec![
        (SyntheticSection::Versym, words),
        (SyntheticSection::Verdef, definitions),
        (SyntheticSection::Verneed, bytes),
    ]
}

/// The index of each [`Version::Implied`]. They follow the script's versions.
fn implied_versions<'a>(config: &LinkConfig, symbols: &[DynamicSymbol<'a>]) -> BTreeMap<&'a [u8], u16> {
    let names = symbols.iter().filter_map(|symbol| match symbol.version {
        Version::Implied(name, _) => Some(name),
        _ => None,
    });
    let first = elf::VER_NDX_GLOBAL + 1 + config.exports.versions.versions().count() as u16;
    BTreeSet::from_iter(names).into_iter().zip(first..=u16::MAX).collect()
}

/// Builds `.gnu.version_d`. Its first entry is the base version, which names the output itself.
fn definitions(
    config: &LinkConfig,
    symbols: &[DynamicSymbol],
    name_offsets: &[u32],
    implied: &BTreeMap<&[u8], u16>,
    strings: &mut StringTable,
    summary: &mut DynamicSummary,
) -> Vec<u8> {
    let named: Vec<_> = config
        .exports
        .versions
        .versions()
        .map(|(index, node)| (index, node.name.as_bytes(), &node.parents[..]))
        .chain(implied.iter().map(|(&name, &index)| (index, name, &[][..])))
        .collect();
    if named.is_empty() {
        return Vec::new();
    }
    // A version with nothing in it is weak: it marks a release that added no symbol.
    let empty = config
        .exports
        .versions
        .versions()
        .filter(|(_, node)| node.globals.is_empty() && node.locals.is_empty());
    let mut weak: HashSet<u16> = empty.map(|(index, _)| index).collect();
    if !weak.is_empty() {
        symbols.iter().filter_map(DynamicSymbol::own_version).for_each(|index| _ = weak.remove(&index));
    }
    // readelf knows a version's own symbol by their sharing one string.
    let with_offsets = symbols.iter().zip(name_offsets).filter(|(symbol, _)| symbol.symbol_id.is_none());
    let offsets: HashMap<&[u8], u32> = with_offsets.map(|(symbol, &offset)| (symbol.name, offset)).collect();
    let own_name = config.options.own_name();
    let all = [&[(elf::VER_NDX_GLOBAL, own_name.as_bytes(), &[][..])], &named[..]].concat();
    summary.version_definitions = all.len() as u32;
    let mut bytes = Vec::new();
    for (position, &(index, name, parents)) in all.iter().enumerate() {
        const SIZE: usize = size_of::<elf::Verdef<LE>>();
        const NAME_SIZE: usize = size_of::<elf::Verdaux<LE>>();
        let names: Vec<&[u8]> = [name].into_iter().chain(parents.iter().map(String::as_bytes)).collect();
        bytes.extend_from_slice(elf::bytes_of(&elf::Verdef {
            vd_version: half(elf::VER_DEF_CURRENT),
            vd_flags: half(if position == 0 {
                elf::VER_FLG_BASE
            } else if weak.contains(&index) {
                elf::VER_FLG_WEAK
            } else {
                0
            }),
            vd_ndx: half(index),
            vd_cnt: half(names.len() as u16),
            vd_hash: word(elf::hash(name)),
            vd_aux: word(SIZE as u32),
            vd_next: link(position + 1 == all.len(), SIZE + NAME_SIZE * names.len()),
        }));
        for (position, name) in names.iter().enumerate() {
            let next = link(position + 1 == names.len(), NAME_SIZE);
            bytes.extend_from_slice(elf::bytes_of(&elf::Verdaux {
                vda_name: word(offsets.get(name).copied().unwrap_or_else(|| strings.add(name))),
                vda_next: next,
            }));
        }
    }
    bytes
}
