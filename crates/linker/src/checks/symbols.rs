//! Reports undefined and duplicate symbols.

use super::source_locator::SourceLocator;
use super::{CheckedFile, CheckedLink};
use crate::base::id::{ObjectIndex, SectionIndex, SymbolId, SymbolIndex, SymbolRefId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::timing::Timed;
use crate::config::LinkConfig;
use crate::config::mode::OutputMode;
use crate::model::naming::key_of;
use crate::model::object::sections::SectionKind;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::{Needs, SymbolFlags};
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use crate::stages::gc::Liveness;
use crate::stages::resolve::members::LoadStage;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::{Diagnostic, Report};
use relink_elf::{self as elf, LE};
use relink_explain::hints::{self, HintFile, Problem};
use std::sync::OnceLock;

const MAX_REFERENCES_SHOWN: usize = 3;

/// The object's live references to undefined symbols that must be reported. Weak references, and those that
/// the options leave to the dynamic linker, are not among them, unless it would have to find a version.
pub fn undefined_refs<'a>(
    config: &LinkConfig,
    file: &CheckedFile<'a>,
) -> impl Iterator<Item = SymbolRefIndex> + use<'a> {
    let CheckedFile { object, object_resolution, liveness } = *file;
    let settings = config.settings;
    let policy = settings.undefined_in_objects();
    let symbol_flags = if object.sections.is_empty() {
        &[]
    } else {
        object_resolution.symbol_flags.starting_at(object.first_global)
    };
    let OutputMode { is_shared, is_dynamic, .. } = config.mode;
    object
        .symbol_refs
        .indexes()
        .zip(symbol_flags)
        .filter(|(_, flags)| flags.contains(SymbolFlags::UNDEFINED))
        .filter_map(move |(symbol_ref, flags)| {
            let needs = liveness.needs[symbol_ref];
            let is_versioned = || object.symbol_ref_name(symbol_ref).contains(&b'@');
            let is_strong = (object.symbol_refs[symbol_ref].ref_info.final_kind() == SymbolKind::Undefined
                || flags.contains(SymbolFlags::REQUIRED))
                && needs.contains(Needs::USED)
                || is_dynamic
                    && (needs.contains(Needs::GOT)
                        || (is_shared
                            || settings.export_dynamic && flags.contains(SymbolFlags::THREAD_LOCAL))
                            && !needs.is_empty())
                    && !flags.contains(SymbolFlags::LOCAL)
                    && is_versioned();
            // Even in a shared library, the dynamic linker cannot supply a hidden symbol, nor a
            // `NAME@VERSION` whose version no library in the link defines.
            let is_beyond_loader = is_shared && (!flags.contains(SymbolFlags::PREEMPTIBLE) || is_versioned());
            let report = if is_beyond_loader { Report::Error } else { policy };
            let is_excused =
                || !is_beyond_loader && settings.may_be_undefined(object.symbol_ref_name(symbol_ref));
            (is_strong && report != Report::Ignore && !is_excused()).then_some(symbol_ref)
        })
}

/// Whether two different definitions of this kind are a duplicate symbol.
pub fn is_exclusive(config: &LinkConfig, symbol_kind: SymbolKind) -> bool {
    matches!(symbol_kind, SymbolKind::Strong | SymbolKind::Override)
        && !config.settings.allow_multiple_definition
}

/// The kind of winner that a definition can be a duplicate of. A second name, `NAME@VERSION`, is as strong
/// as the first.
#[inline]
fn rival_kind(object: &Object, index: SymbolRefIndex) -> SymbolKind {
    match object.symbol_refs[index].ref_info.final_kind() {
        SymbolKind::Alias if object.elf_symbol(index).st_bind() == elf::STB_GLOBAL => SymbolKind::Strong,
        symbol_kind => symbol_kind,
    }
}

/// The file's strong definitions that did not win, and so may be duplicates.
pub fn losing_definitions<'a>(
    config: &'a LinkConfig,
    file: &CheckedFile<'a>,
) -> impl Iterator<Item = SymbolRefIndex> + use<'a> {
    let symbol_refs = file.object.symbol_refs.indexes().zip(&file.object_resolution.wins);
    let object = file.object;
    symbol_refs.filter_map(move |(index, wins)| {
        (!wins && is_exclusive(config, rival_kind(object, index))).then_some(index)
    })
}

/// A symbol, and the `SymbolRef`s that an error about it concerns.
type Involved = (SymbolId, Vec<SymbolRefId>);

/// Regroups each file's `SymbolRef`s by symbol, in the order in which the symbols first appear.
fn group_by_symbol(
    files: &IdSlice<ObjectIndex, CheckedFile>,
    found: Vec<Vec<SymbolRefIndex>>,
) -> Vec<Involved> {
    let mut groups: Vec<Involved> = Vec::new();
    let mut indexes = HashMap::default();
    for (object_index, symbol_refs) in files.indexes().zip(found) {
        for symbol_ref in symbol_refs {
            let symbol_id = files[object_index].object.symbol_refs[symbol_ref].symbol_id;
            let index = *indexes.entry(symbol_id).or_insert_with(|| {
                groups.push((symbol_id, Vec::new()));
                groups.len() - 1
            });
            groups[index].1.push(SymbolRefId { object: object_index, symbol_ref });
        }
    }
    groups
}

/// How many errors get source lines and hints. Those take time, so only the errors that will be printed do.
fn detailed(config: &LinkConfig) -> usize {
    Some(config.options.renderer.error_limit).filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}

/// Reads each object's debug info once, however many errors it is in.
struct SourceLocators<'a> {
    config: &'a LinkConfig,
    files: &'a IdSlice<ObjectIndex, CheckedFile<'a>>,
    read: IdVec<ObjectIndex, OnceLock<SourceLocator<'a>>>,
}

impl<'a> SourceLocators<'a> {
    fn new(
        config: &'a LinkConfig,
        files: &'a IdSlice<ObjectIndex, CheckedFile<'a>>,
        errors: &[Involved],
    ) -> Self {
        let count = if errors.is_empty() { 0 } else { files.len() };
        Self { config, files, read: std::iter::repeat_with(OnceLock::new).take(count).collect() }
    }

    fn of(&self, object_index: ObjectIndex) -> &SourceLocator<'a> {
        self.read[object_index]
            .get_or_init(|| SourceLocator::new(self.config, self.files[object_index].object))
    }
}

/// `involved` gives, for each report, the `SymbolRef`s that it is about.
fn add_hints(
    reports: &mut [Diagnostic],
    link: &dyn CheckedLink,
    files: &IdSlice<ObjectIndex, CheckedFile>,
    involved: &[Vec<SymbolRefId>],
    explain: fn(&[Problem], &[HintFile]) -> Vec<Option<String>>,
) {
    if involved.is_empty() {
        return;
    }
    let all_files = link.all_files();
    let ranks: HashMap<_, usize> = all_files.iter().copied().zip(0..).collect();
    let sources = all_files.into_iter().map(|file| link.source(file));
    let hint_files: Vec<_> =
        sources.map(|source| HintFile { name: source.to_string(), bytes: source.bytes }).collect();
    let problem = |symbol_refs: &Vec<SymbolRefId>| Problem {
        name: files[symbol_refs[0].object].object.symbol_ref_name(symbol_refs[0].symbol_ref),
        files: symbol_refs.iter().map(|involved| ranks[&files[involved.object].object.id]).collect(),
    };
    let problems: Vec<_> = involved.iter().map(problem).collect();
    for (report, hint) in reports.iter_mut().zip(explain(&problems, &hint_files)) {
        report.hint = report.hint.take().or(hint);
    }
}

/// Whether the object is an archive member in whose place GNU ld, which searches from left to right, might
/// have loaded another. An error that involves it might not occur there.
fn is_disputed(link: &dyn CheckedLink, object: &Object) -> bool {
    link.extract_reason(object.id).stage == LoadStage::DEFERRED
}

/// Whether the object is a member that a later input asked for. GNU ld does not look back, outside a group.
fn is_behind_its_user(link: &dyn CheckedLink, object: &Object) -> bool {
    let user = link.extract_reason(object.id).by;
    let files = link.all_files().into_iter();
    !std::ptr::eq(link.source(user).input, object.source.input)
        && files.skip_while(|&file| file != object.id).any(|file| file == user)
}

/// Whether another linker's default script might define the name, as GNU ld's for AArch64 defines `__end__`.
/// Such names start with an underscore, and are not mangled C++ (`_Z`) or Rust (`_R`).
fn may_be_a_linkers(name: &[u8]) -> bool {
    matches!(name, [b'_', next, ..] if !b"ZR".contains(next))
}

pub fn duplicates(
    config: &LinkConfig,
    link: &dyn CheckedLink,
    files: &IdSlice<ObjectIndex, CheckedFile>,
) -> Vec<Diagnostic> {
    let clashes = |file: &CheckedFile| {
        let object = file.object;
        let clashes = losing_definitions(config, file).filter(|&index| {
            let symbol_ref = object.symbol_refs[index];
            let Some(SymbolRefId { object: winner, symbol_ref: won }) = link.winner(symbol_ref.symbol_id)
            else {
                return false;
            };
            let winner = files[winner].object;
            let (ours, theirs) = (object.elf_symbol(index), winner.elf_symbol(won));
            let is_same = (ours.st_shndx, ours.st_value) == (theirs.st_shndx, theirs.st_value)
                && (winner.id == object.id || ours.st_shndx.get(LE) == elf::SHN_ABS);
            let is_excused = !config.settings.checks_just_symbols
                && [object, winner].iter().any(|file| file.source.input.state.just_symbols);
            !is_same
                && !is_excused
                && rival_kind(object, index) == winner.symbol_refs[won].ref_info.final_kind()
        });
        clashes.collect()
    };
    let groups = group_by_symbol(files, files.par_iter().timed().map(clashes).collect());
    let locators = SourceLocators::new(config, files, &groups);
    let report = |(number, (symbol_id, losers)): (usize, Involved)| {
        let all = || {
            let all = link.winner(symbol_id).into_iter().chain(losers.iter().copied());
            all.map(|SymbolRefId { object: object_index, symbol_ref }| {
                (object_index, files[object_index].object, symbol_ref)
            })
        };
        let name = all().next().map_or(&[][..], |(_, object, symbol_ref)| object.symbol_ref_name(symbol_ref));
        let mut report = Diagnostic::error(format!("duplicate symbol: {}", config.show(name)));
        // Only a shared library may leave the name that loaded such a member undefined.
        let is_avoidable = |object| config.mode.is_shared && is_behind_its_user(link, object);
        report.is_final = !all().any(|(_, object, _)| is_disputed(link, object) || is_avoidable(object));
        if number < detailed(config) {
            let definitions = all().take(MAX_REFERENCES_SHOWN + 1);
            report.notes.extend(definitions.map(|(object_index, object, symbol_ref)| {
                locators.of(object_index).definition(object.symbol_refs[symbol_ref].symbol)
            }));
        }
        report
    };
    let definers = |(symbol_id, losers): &Involved| {
        link.winner(*symbol_id).into_iter().chain(losers.iter().copied()).collect()
    };
    let involved: Vec<_> = groups.iter().take(detailed(config)).map(definers).collect();
    let mut reports: Vec<_> = groups.into_par_iter().enumerate().map(report).collect();
    add_hints(&mut reports, link, files, &involved, hints::for_duplicates);
    reports
}

/// The section and offset of each live relocation in the object against `symbol_ref`.
fn references<'a>(
    object: &'a Object,
    liveness: &'a Liveness,
    symbol_ref: SymbolRefIndex,
) -> impl Iterator<Item = (SectionIndex, u64)> + 'a {
    let symbol = object.symbol_refs[symbol_ref].symbol;
    let is_live = |&section: &SectionIndex| {
        liveness.live[section] && object.sections[section].kind == SectionKind::Allocated
    };
    object.sections.indexes().filter(is_live).flat_map(move |section| {
        let relocations = object
            .relocations(section)
            .iter()
            .filter(move |relocation| SymbolIndex::of(relocation) == symbol);
        relocations.map(move |relocation| (section, relocation.r_offset.get(LE)))
    })
}

pub fn undefined(
    config: &LinkConfig,
    link: &dyn CheckedLink,
    files: &IdSlice<ObjectIndex, CheckedFile>,
) -> Vec<Diagnostic> {
    let groups = group_by_symbol(
        files,
        files.par_iter().timed().map(|file| undefined_refs(config, file).collect()).collect(),
    );
    let locators = SourceLocators::new(config, files, &groups);
    for SymbolRefId { object, symbol_ref } in groups.iter().map(|(_, referrers)| referrers[0]) {
        config.options.ask_error_script("undefined-symbol", files[object].object.symbol_ref_name(symbol_ref));
    }
    let report = |(number, (symbol_id, referrers)): (usize, Involved)| {
        let SymbolRefId { object: object_index, symbol_ref } = referrers[0];
        let object = files[object_index].object;
        let flags = link.resolved(symbol_id).flags;
        let headline = format!(
            "undefined {}symbol: {}",
            if flags.contains(SymbolFlags::LOCAL) { "hidden " } else { "" },
            config.show(object.symbol_ref_name(symbol_ref))
        );
        let is_warning = config.settings.undefined_in_objects() == Report::Warning
            && !(config.mode.is_shared && flags.contains(SymbolFlags::LOCAL));
        let mut report = if is_warning { Diagnostic::warning(headline) } else { Diagnostic::error(headline) };
        report.is_final = !is_warning
            && !may_be_a_linkers(object.symbol_ref_name(symbol_ref))
            && !referrers.iter().all(|referrer| is_disputed(link, files[referrer.object].object));
        if number >= detailed(config) {
            return report;
        }
        let mut count = 0;
        for &SymbolRefId { object: object_index, symbol_ref } in &referrers {
            let CheckedFile { object, liveness, .. } = files[object_index];
            let locations: Vec<_> = references(object, liveness, symbol_ref).collect();
            if count < MAX_REFERENCES_SHOWN {
                let locator = locators.of(object_index);
                let shown = locations.iter().take(MAX_REFERENCES_SHOWN - count);
                report
                    .notes
                    .extend(shown.map(|&(section, offset)| locator.note("referenced by", section, offset)));
                report.notes.extend(locations.is_empty().then(|| format!("referenced by {}", object.source)));
            }
            count += locations.len().max(1);
        }
        if count > MAX_REFERENCES_SHOWN {
            report.notes.push(format!("referenced {} more times", count - MAX_REFERENCES_SHOWN));
        }
        if link.reference_flags(symbol_id).contains(ReferenceFlags::DEFINED_BY_LIBRARY) {
            let definers = link
                .users(symbol_id)
                .into_iter()
                .filter(|(_, ref_info, _)| ref_info.kind() == SymbolKind::InDependency);
            let libraries = definers.map(|(file, ..)| link.source(file));
            report.notes.extend(
                libraries.map(|library| format!("{library} defines it, but is not on the command line")),
            );
        }
        if let (true, SymbolSection::Section(section)) = (
            object.symbol_refs[symbol_ref].ref_info.is_discarded(),
            object.symbol_section(object.symbol_refs[symbol_ref].symbol),
        ) {
            report.notes.push(format!(
                "{} defines it in the discarded section {}",
                object.source,
                object.section_name(section).escape_ascii()
            ));
        }
        report
    };
    let involved: Vec<_> =
        groups.iter().take(detailed(config)).map(|(_, referrers)| referrers.clone()).collect();
    let mut reports: Vec<_> = groups.into_par_iter().enumerate().map(report).collect();
    add_hints(&mut reports, link, files, &involved, hints::for_undefined);
    reports
}

/// Reports the undefined symbols that `--require-defined` names, or a version script under
/// `--no-undefined-version`.
pub fn required(config: &LinkConfig, link: &dyn CheckedLink) -> Vec<Diagnostic> {
    let is_missing = |name: &[u8], outside: SymbolFlags| {
        link.resolved_of(key_of(name))
            .is_none_or(|resolved| resolved.flags.intersects(outside) || resolved.info == 0)
    };
    let required = config
        .settings
        .require_defined
        .iter()
        .filter(|name| is_missing(name.as_bytes(), SymbolFlags::UNDEFINED));
    let mut diagnostics: Vec<_> = required
        .map(|name| Diagnostic::error(format!("--require-defined: undefined symbol: {name}")))
        .collect();
    for node in config.exports.versions.nodes().iter().filter(|_| config.settings.no_undefined_version) {
        for name in
            node.globals.iter().filter(|pattern| !pattern.is_cxx).filter_map(|pattern| pattern.glob.exact())
        {
            let outside = SymbolFlags::UNDEFINED | SymbolFlags::IMPORTED;
            if is_missing(name, outside) && is_missing(&[name, b"@", node.name.as_bytes()].concat(), outside)
            {
                diagnostics.push(Diagnostic::error(format!(
                    "{}: the version script names the undefined symbol {}",
                    node.location,
                    config.show(name)
                )));
            }
        }
    }
    diagnostics
}
