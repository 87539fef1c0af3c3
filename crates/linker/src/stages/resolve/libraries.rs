//! Which shared libraries go in `DT_NEEDED`, and whether their own undefined symbols are defined.

use super::object_resolution::ObjectResolution;
use crate::base::id::{FileId, Id, SymbolId, SymbolRefIndex};
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::input::dependencies::is_system_library;
use crate::model::list_markers;
use crate::model::naming::Spelling;
use crate::model::object::Object;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use crate::stages::resolve::force_load::describe_forced;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::{Diagnostic, Report};
use serde::{Deserialize, Serialize};

/// All that these rules read of a shared library. The state keeps it, so that an update need not open an
/// unchanged library.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibrarySummary {
    pub file: FileId,
    pub path: String,
    pub soname: Vec<u8>,
    dependencies: Vec<Vec<u8>>,
    /// Its versions that stand for features of glibc.
    pub feature_versions: Vec<Vec<u8>>,
    /// It was named without `--as-needed`, or it supplies a symbol that the program needs.
    is_wanted: bool,
    /// See [`dropped_lenders`]. It matters only if the library is not wanted.
    lends_address: bool,
    held_lists: Vec<Vec<u8>>,
    /// The other libraries that define its undefined symbols.
    suppliers: Vec<FileId>,
    /// Its references and definitions for which [`is_shadowed`] holds. The definitions matter only if it is not wanted.
    shadowed_references: Vec<SymbolId>,
    shadowed_definitions: Vec<SymbolId>,
    /// Its undefined symbols that no library defines and the output does not export.
    unresolved: Vec<Vec<u8>>,
}

/// Gives the file that has won a symbol, what it has resolved to, and how it is referred to.
pub type Lookup<'a> = &'a dyn Fn(SymbolId) -> (FileId, ResolvedSymbol, ReferenceFlags);

/// Whether a symbol that a library has won keeps it under `--as-needed`.
pub fn makes_needed(config: &LinkConfig, resolved: &ResolvedSymbol, reference_flags: ReferenceFlags) -> bool {
    resolved.flags.contains(SymbolFlags::IMPORTED)
        && reference_flags.contains(ReferenceFlags::STRONGLY_REFERENCED)
        && (!config.settings.gc_sections || resolved.needs.contains(Needs::USED))
}

/// Whether the program gives an import an address of its own, which is never null.
pub fn has_own_address(resolved: &ResolvedSymbol) -> bool {
    resolved.needs.intersects(Needs::CANONICAL | Needs::COPY)
}

/// The libraries that are not needed, although they have won a symbol that [`has_own_address`]. Its references
/// are all weak, and have to find it missing.
pub fn dropped_lenders(libraries: &[LibrarySummary], needed: &[&LibrarySummary]) -> Vec<FileId> {
    let lenders = libraries.iter().filter(|library| library.lends_address && !library.is_wanted);
    lenders
        .map(|library| library.file)
        .filter(|&file| needed.iter().all(|library| library.file != file))
        .collect()
}

/// Whether the output's own definition is out of the libraries' sight, so that one of them may need another's.
pub fn is_shadowed(flags: SymbolFlags, reference_flags: ReferenceFlags) -> bool {
    flags.contains(SymbolFlags::LOCAL)
        && reference_flags
            .contains(ReferenceFlags::REFERENCED_BY_LIBRARY | ReferenceFlags::DEFINED_BY_LIBRARY)
}

/// What a library's summary reads of a symbol that the library refers to.
pub fn dependencies(winner: FileId, flags: SymbolFlags, reference_flags: ReferenceFlags) -> impl PartialEq {
    (
        winner,
        flags & (SymbolFlags::IMPORTED | SymbolFlags::EXPORTED | SymbolFlags::LOCAL),
        reference_flags & ReferenceFlags::DEFINED_BY_LIBRARY,
    )
}

impl LibrarySummary {
    pub fn new(
        config: &LinkConfig,
        object: &Object,
        object_resolution: &ObjectResolution,
        lookup: Lookup,
    ) -> Option<Self> {
        let library = object.library.as_ref()?;
        let mut summary = Self {
            file: object.id,
            path: object.source.to_string(),
            soname: library.soname.to_vec(),
            dependencies: library.dependencies.iter().map(|name| name.to_vec()).collect(),
            feature_versions: library.feature_versions().map(<[u8]>::to_vec).collect(),
            is_wanted: !object.source.input.state.as_needed,
            lends_address: false,
            held_lists: library.held_lists.clone(),
            suppliers: Vec::new(),
            shadowed_references: Vec::new(),
            shadowed_definitions: Vec::new(),
            unresolved: Vec::new(),
        };
        for (index, symbol_ref) in object.symbol_refs.enumerated() {
            match symbol_ref.ref_info.kind() {
                SymbolKind::Shared if !summary.is_wanted => {
                    let (_, resolved, reference_flags) = lookup(symbol_ref.symbol_id);
                    summary.lends_address |= object_resolution.wins[index] && has_own_address(&resolved);
                    summary.is_wanted =
                        object_resolution.wins[index] && makes_needed(config, &resolved, reference_flags);
                    summary
                        .shadowed_definitions
                        .extend(is_shadowed(resolved.flags, reference_flags).then_some(symbol_ref.symbol_id));
                }
                // A reference to a version. The loader also accepts the output's own export of the plain name.
                SymbolKind::UndefinedInLibrary | SymbolKind::WeakUndefinedInLibrary
                    if index >= library.first_alias =>
                {
                    let (_, ResolvedSymbol { flags, .. }, reference_flags) = lookup(symbol_ref.symbol_id);
                    let is_exported = || {
                        let own = object.symbol_refs.before(library.first_alias);
                        let plain = own.get(SymbolRefIndex::new(
                            own.partition_point(|other| other.symbol < symbol_ref.symbol),
                        ));
                        plain.is_some_and(|plain| {
                            lookup(plain.symbol_id).1.flags.contains(SymbolFlags::EXPORTED)
                        })
                    };
                    if !flags.intersects(SymbolFlags::IMPORTED | SymbolFlags::EXPORTED)
                        && !reference_flags.contains(ReferenceFlags::DEFINED_BY_LIBRARY)
                        && !is_exported()
                    {
                        let version = library.version(symbol_ref.symbol).unwrap_or_default();
                        summary.unresolved.push([object.symbol_ref_name(index), b"@", version].concat());
                    }
                }
                SymbolKind::UndefinedInLibrary | SymbolKind::WeakUndefinedInLibrary
                    if library.requires(symbol_ref.symbol, object.elf_symbol(index)) =>
                {
                    match lookup(symbol_ref.symbol_id) {
                        (file, ResolvedSymbol { flags, .. }, _) if flags.contains(SymbolFlags::IMPORTED) => {
                            summary.suppliers.push(file)
                        }
                        (_, resolved, reference_flags) if is_shadowed(resolved.flags, reference_flags) => {
                            summary.shadowed_references.push(symbol_ref.symbol_id)
                        }
                        (_, ResolvedSymbol { flags, .. }, reference_flags)
                            if !flags.contains(SymbolFlags::EXPORTED)
                                && !reference_flags.contains(ReferenceFlags::DEFINED_BY_LIBRARY) =>
                        {
                            summary.unresolved.push(object.symbol_ref_name(index).to_vec())
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        summary.suppliers.sort_unstable();
        summary.suppliers.dedup();
        Some(summary)
    }

    fn uses(&self, other: &Self) -> bool {
        self.suppliers.contains(&other.file)
            || self.shadowed_references.iter().any(|symbol_id| other.shadowed_definitions.contains(symbol_id))
    }

    /// For a library in `DT_NEEDED` that a stock linker would have dropped: the lists that keep it.
    pub fn describe_forced(&self) -> Option<String> {
        (!self.is_wanted && !self.held_lists.is_empty())
            .then(|| describe_forced(&self.path, &self.held_lists))
    }

    /// Whether `--as-needed` would drop it, but it holds entries of a list that may be walked.
    fn is_forced(&self, config: &LinkConfig, is_walked: impl Fn(Key) -> bool) -> bool {
        !self.is_wanted
            && self
                .held_lists
                .iter()
                .any(|list| config.mode.is_shared || is_walked(list_markers::holder_key(list)))
    }
}

/// The libraries for `DT_NEEDED`. `libraries` and the result are in link order.
pub fn needed<'a>(
    config: &LinkConfig,
    libraries: &'a [LibrarySummary],
    reference_flags_of: impl Fn(Key) -> ReferenceFlags,
) -> Vec<&'a LibrarySummary> {
    let is_walked = |list| reference_flags_of(list).contains(ReferenceFlags::WALKED);
    let mut is_needed: Vec<bool> =
        libraries.iter().map(|library| library.is_wanted || library.is_forced(config, is_walked)).collect();
    // As in GNU ld: if a needed library uses another that its own `DT_NEEDED` lacks, the output names that
    // one. GNU ld looks only at later ones, so an earlier one is added only where the link would fail there.
    let looks_back = config.settings.undefined_in_libraries() != Report::Ignore;
    let mut pending: Vec<usize> = (0..libraries.len()).filter(|&index| is_needed[index]).collect();
    while let Some(user) = pending.pop() {
        let (first, user) = (if looks_back { 0 } else { user }, &libraries[user]);
        for (index, library) in
            libraries.iter().enumerate().skip(first).filter(|(_, library)| user.uses(library))
        {
            if !is_needed[index] && !user.dependencies.contains(&library.soname) {
                is_needed[index] = true;
                pending.push(index);
            }
        }
    }
    libraries.iter().zip(is_needed).filter_map(|(library, is_needed)| is_needed.then_some(library)).collect()
}

/// `roots` with their transitive dependencies, and the names of the dependencies that are not in the link.
fn with_dependencies<'a>(
    by_name: &HashMap<&[u8], &'a LibrarySummary>,
    roots: &[&'a LibrarySummary],
) -> (Vec<&'a LibrarySummary>, Vec<&'a [u8]>) {
    let (mut found, mut absent) = (roots.to_vec(), Vec::new());
    let mut seen: HashSet<FileId> = roots.iter().map(|library| library.file).collect();
    let mut next = 0;
    while let Some(&user) = found.get(next) {
        for name in &user.dependencies {
            match by_name.get(&name[..]) {
                Some(&library) => found.extend(seen.insert(library.file).then_some(library)),
                None => absent.push(&name[..]),
            }
        }
        next += 1;
    }
    (found, absent)
}

/// Reports the undefined symbols of the libraries that the program will load. A library is skipped if one of
/// its dependencies is not in the link, since that might define anything.
pub fn check_references(
    config: &LinkConfig,
    libraries: &[LibrarySummary],
    needed: &[&LibrarySummary],
) -> Vec<Diagnostic> {
    if config.settings.undefined_in_libraries() == Report::Ignore
        || libraries.iter().all(|library| library.unresolved.is_empty())
    {
        return Vec::new();
    }
    // A library is also known by the path or file name that it was found under.
    let names = libraries.iter().rev().flat_map(|library| {
        let file_name = library.path.rsplit('/').next().unwrap_or_default();
        [file_name.as_bytes(), library.path.as_bytes(), &library.soname].map(|name| (name, library))
    });
    let by_name: HashMap<_, _> = names.collect();
    let (mut checked, _) = with_dependencies(&by_name, needed);
    checked.retain(|library| !library.unresolved.is_empty());
    let searched = checked.iter().filter(|library| !is_system_library(config.options, library.path.as_ref()));
    let not_found = searched.flat_map(|library| {
        library.dependencies.iter().filter(|name| !by_name.contains_key(&name[..])).map(|name| {
            let name = String::from_utf8_lossy(name);
            Diagnostic::warning(format!("cannot find {name}, which {} needs", library.path))
                .with_hint("name its folder with -rpath-link or -rpath")
        })
    });
    let warnings: Vec<_> = not_found.collect();
    let checked = checked.into_iter().filter(|library| with_dependencies(&by_name, &[library]).1.is_empty());
    let unresolved = checked.flat_map(|library| library.unresolved.iter().map(move |name| (library, name)));
    unresolved
        .filter(|(_, name)| !config.settings.may_be_undefined(Spelling::new(name).name))
        .filter_map(|(library, name)| {
            let report = config
                .settings
                .undefined_in_libraries()
                .diagnostic(|| format!("undefined symbol: {}", config.show(name)))?;
            let report = report.with_note(format!("referenced by {}", library.path));
            Some(report.with_hint(
                "define and export it, link the library that does, or pass --allow-shlib-undefined",
            ))
        })
        .chain(warnings)
        .collect()
}
