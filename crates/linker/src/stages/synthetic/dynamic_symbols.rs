//! Builds `.dynsym`, and the sections that follow from its symbols: `.dynstr`, the hash tables and the
//! versions.

use super::{glibc_versions, symbol_hashes, symbol_table, versions};
use crate::base::id::{FileId, SymbolId, SymbolRefIndex};
use crate::config::LinkConfig;
use crate::model::naming::Spelling;
use crate::model::object::Object;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::synthetic_section::SyntheticSection;
use crate::options::HashStyle;
use crate::stages::layout::Layout;
use crate::stages::resolve::describe::bare_name;
use crate::stages::resolve::libraries::LibrarySummary;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::encoding::Encoding;
use relink_elf::{self as elf, StringTable};
use relink_script::SymbolScope;
use relink_sys::processor::prefetch;
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;

/// What decides a symbol's place in these tables. Its value and type come from its [`ResolvedSymbol`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DynamicSymbol<'a> {
    /// None for one of [`versions::name_symbols`].
    pub symbol_id: Option<SymbolId>,
    pub name: &'a [u8],
    #[serde(borrow)]
    pub version: Version<'a>,
    /// Its GNU hash, if other modules can look it up.
    pub hash: Option<u32>,
    /// It has a PLT entry that must not be bound lazily, because its calling convention uses registers that
    /// the dynamic linker's resolver would clobber.
    pub is_variant_call: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Version<'a> {
    /// An entry for `.gnu.version`: no version, or one that the output defines.
    Own(u16),
    /// A version that no script defines, but that a program's symbol has in its name. The flag is `VERSYM_HIDDEN` or zero.
    Implied(&'a [u8], u16),
    /// A version that this shared library defines. It gets its index when `.gnu.version_r` is built.
    OfLibrary(FileId, &'a [u8]),
}

impl DynamicSymbol<'static> {
    /// `symbol_ref` is the winner of `resolved`, which belongs in `.dynsym`.
    pub fn new(
        config: &LinkConfig,
        object: &Object,
        symbol_ref: SymbolRefIndex,
        resolved: &ResolvedSymbol,
    ) -> Result<Self> {
        let name = bare_name(object, symbol_ref);
        let script = &config.exports.versions;
        let spelling = Spelling::new(object.symbol_ref_name(symbol_ref));
        let hidden = if spelling.is_default { 0 } else { elf::VERSYM_HIDDEN };
        let version = match (&object.library, spelling.version) {
            (Some(library), _) if resolved.flags.contains(SymbolFlags::IMPORTED) => {
                let default = config.settings.default_imported_symver.then_some(library.soname);
                let version = library.version(object.symbol_refs[symbol_ref].symbol).or(default);
                version.map_or(Version::Own(elf::VER_NDX_GLOBAL), |version| {
                    Version::OfLibrary(object.id, version)
                })
            }
            _ if !resolved.flags.contains(SymbolFlags::EXPORTED) => Version::Own(elf::VER_NDX_GLOBAL),
            (_, Some([])) => Version::Own(elf::VER_NDX_GLOBAL | hidden),
            (_, Some(version)) => match script.version_index(version) {
                Some(index) => Version::Own(index | hidden),
                None if !config.mode.is_shared => Version::Implied(version, hidden),
                None => {
                    let cause = format!(
                        "symbol {} has the undefined version {}",
                        config.show(name),
                        version.escape_ascii()
                    );
                    return Err(object
                        .source
                        .error(cause)
                        .with_hint("define the version in a --version-script"));
                }
            },
            (_, None) => match (!script.is_empty()).then(|| script.lookup(name)) {
                Some(Some(SymbolScope::Global(index))) if index != elf::VER_NDX_GLOBAL => Version::Own(index),
                // `--default-symver` adds a version named after the output, with the first index after
                // `VER_NDX_GLOBAL`.
                _ => Version::Own(elf::VER_NDX_GLOBAL + u16::from(config.settings.default_symver)),
            },
        };
        let is_found = resolved.flags.intersects(SymbolFlags::EXPORTED | SymbolFlags::COPIED)
            || resolved.needs.contains(Needs::CANONICAL);
        Ok(Self {
            symbol_id: Some(object.symbol_refs[symbol_ref].symbol_id),
            name,
            version,
            hash: is_found.then(|| elf::gnu_hash(name)),
            is_variant_call: resolved.other & config.arch.abi().variant_call_flag != 0
                && resolved.needs.contains(Needs::PLT),
        })
    }
}

/// What `.dynamic` and the section headers say of these tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DynamicSummary {
    /// The tags whose values are offsets in `.dynstr`.
    pub string_tags: Vec<(u32, u32)>,
    pub version_definitions: u32,
    pub version_needs: u32,
    pub has_variant_calls: bool,
    /// See [`glibc_versions`].
    pub glibc_features: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct DynamicTables<'a> {
    /// In order, from index 1.
    pub symbols: Vec<DynamicSymbol<'a>>,
    name_offsets: Vec<u32>,
    /// The bytes of every section but `.dynsym` itself, which needs addresses.
    pub tables: Vec<(SyntheticSection, Vec<u8>)>,
    pub summary: DynamicSummary,
}

impl<'a> DynamicTables<'a> {
    pub fn new(
        config: &LinkConfig,
        mut symbols: Vec<DynamicSymbol<'a>>,
        needed: &[&LibrarySummary],
        properties: &ObjectProperties,
    ) -> Self {
        let settings = config.settings;
        symbols.extend(versions::name_symbols(config, &symbols));
        let buckets =
            symbol_hashes::gnu_bucket_count(symbols.iter().filter(|symbol| symbol.hash.is_some()).count());
        let symbols = by_bucket(symbols, buckets);

        let mut strings = StringTable::default();
        strings.0.reserve(symbols.iter().map(|symbol| symbol.name.len() + 1).sum::<usize>() + 1024);
        let has_variant_calls = symbols.iter().any(|symbol| symbol.is_variant_call);
        let glibc_features = glibc_versions::relied_on(config, properties, needed);
        let mut summary = DynamicSummary { has_variant_calls, glibc_features, ..DynamicSummary::default() };
        let mut sonames: Vec<(&[u8], u32)> = Vec::new();
        let mut soname_offsets = Vec::new();
        for library in needed {
            let known =
                sonames.iter().find(|(soname, _)| *soname == library.soname).map(|&(_, offset)| offset);
            let offset = known.unwrap_or_else(|| {
                sonames.push((&library.soname, strings.add(&library.soname)));
                sonames[sonames.len() - 1].1
            });
            soname_offsets.push((library.file, offset));
        }
        summary.string_tags.extend(sonames.iter().map(|&(_, offset)| (elf::DT_NEEDED, offset)));
        let mut add_tag = |tag: u32, value: &std::ffi::OsStr| {
            summary.string_tags.push((tag, strings.add(value.as_bytes())))
        };
        settings.soname.iter().for_each(|soname| add_tag(elf::DT_SONAME, soname));
        settings.auxiliary.iter().for_each(|name| add_tag(elf::DT_AUXILIARY, name));
        settings.filters.iter().for_each(|name| add_tag(elf::DT_FILTER, name));
        let path_tag = if settings.disable_new_dtags { elf::DT_RPATH } else { elf::DT_RUNPATH };
        for (tag, list) in [
            (path_tag, &settings.rpaths),
            (elf::DT_AUDIT, &settings.audit),
            (elf::DT_DEPAUDIT, &settings.dependency_audit),
        ] {
            if !list.is_empty() {
                add_tag(tag, &list.join(":".as_ref()));
            }
        }

        let add_names = || {
            // After sorting by bucket, the names are scattered in memory, so they are prefetched.
            const AHEAD: usize = 16;
            let offsets = symbols.iter().enumerate().map(|(index, symbol)| {
                let later = symbols.get(index + AHEAD).map(|later| [later.name.first(), later.name.last()]);
                later.into_iter().flatten().flatten().for_each(prefetch);
                strings.add(symbol.name)
            });
            offsets.collect::<Vec<_>>()
        };
        let (name_offsets, gnu_hash) = rayon::join(add_names, || {
            (settings.hash_style != HashStyle::Sysv)
                .then(|| symbol_hashes::gnu(config.arch.encoding(), &symbols, buckets))
        });
        let mut tables =
            versions::tables(config, &symbols, &name_offsets, &soname_offsets, &mut strings, &mut summary);
        tables.extend(gnu_hash.map(|bytes| (SyntheticSection::GnuHash, bytes)));
        if settings.hash_style != HashStyle::Gnu {
            tables.push((SyntheticSection::Hash, symbol_hashes::system_v(&symbols)));
        }
        tables.push((SyntheticSection::Dynstr, strings.0));
        Self { symbols, name_offsets, tables, summary }
    }

    /// The link's own symbols, each with its index.
    pub fn numbered(&self) -> impl Iterator<Item = (SymbolId, &DynamicSymbol<'a>, u32)> {
        self.symbols.iter().zip(1..).filter_map(|(symbol, index)| Some((symbol.symbol_id?, symbol, index)))
    }

    pub fn symbols_size(&self, encoding: Encoding) -> u64 {
        (self.symbols.len() as u64 + 1) * encoding.symbol_size()
    }

    pub fn render_symbols(
        &self,
        layout: &Layout,
        resolved_of: impl Fn(SymbolId) -> ResolvedSymbol,
    ) -> Vec<u8> {
        let encoding = layout.bases.encoding;
        let mut bytes = Vec::with_capacity(self.symbols_size(encoding) as usize);
        encoding.push(&elf::Symbol::default(), &mut bytes);
        for (symbol, &name) in self.symbols.iter().zip(&self.name_offsets) {
            let entry = match symbol.symbol_id {
                Some(symbol_id) => entry(layout, &resolved_of(symbol_id), name),
                None => versions::name_entry(name),
            };
            encoding.push(&entry, &mut bytes);
        }
        bytes
    }
}

/// Puts the symbols in the order that `.gnu.hash` requires: those without a hash, then the rest by bucket. It
/// is a stable counting sort.
fn by_bucket(mut symbols: Vec<DynamicSymbol>, buckets: u32) -> Vec<DynamicSymbol> {
    // Of the base version, the plain symbol and the oldest named version, glibc gives a plain reference the first
    // that it finds.
    let precedence = |symbol: &DynamicSymbol| match symbol.version {
        Version::Own(index) if index == elf::VER_NDX_GLOBAL | elf::VERSYM_HIDDEN => -1,
        Version::Own(index) | Version::Implied(_, index) => i8::from(index & elf::VERSYM_HIDDEN != 0),
        Version::OfLibrary(..) => 0,
    };
    if symbols.iter().any(|symbol| precedence(symbol) != 0) {
        symbols.sort_by_key(precedence);
    }
    let keys: Vec<u32> =
        symbols.iter().map(|symbol| symbol.hash.map_or(0, |hash| 1 + hash % buckets)).collect();
    let mut cursors = vec![0u32; buckets as usize + 1];
    keys.iter().for_each(|&key| cursors[key as usize] += 1);
    cursors.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut order = vec![0u32; symbols.len()];
    for (index, key) in (0..).zip(keys) {
        order[cursors[key as usize] as usize] = index;
        cursors[key as usize] += 1;
    }
    order.into_par_iter().with_min_len(1 << 12).map(|index| symbols[index as usize]).collect()
}

pub fn entry(layout: &Layout, resolved: &ResolvedSymbol, name: u32) -> elf::Symbol {
    let plt_section =
        layout.section_of(layout.plt_entries().part()).map_or(0, |section| section.header_index);
    symbol_table::dynamic_entry(resolved, name, &layout.bases, plt_section)
}
