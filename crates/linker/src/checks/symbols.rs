//! Reports undefined and duplicate symbols.

use super::source_locator::Places;
use super::{CheckedFile, Subject};
use crate::base::id::NameId;
use crate::config::Rules;
use crate::model::naming::key_of;
use crate::model::object::sections::Kind;
use crate::model::object::{Home, Object};
use crate::model::symbol::Class;
use crate::model::symbol_ref::{Facts, Standing};
use crate::stages::gc::Marks;
use crate::stages::resolve::members::Stage;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::{Diagnostic, Report};
use relink_elf::{self as elf, LE};
use relink_explain::hints::{self, HintFile, Problem};
use std::sync::OnceLock;

const MOST_REFERENCES_SHOWN: usize = 3;

/// The object's strong references that are live, and that neither we nor the loader may leave open.
pub fn undefined_mentions<'a>(
    rules: &Rules,
    file: &CheckedFile<'a>,
) -> impl Iterator<Item = usize> + use<'a> {
    let CheckedFile { object, binding, marks } = *file;
    let settings = rules.settings;
    let policy = settings.undefined_in_objects();
    let classes = binding
        .classes
        .get(object.first_global..)
        .filter(|_| !object.sections.is_empty())
        .unwrap_or_default();
    let is_dynamic = rules.mode.is_shared;
    classes.iter().enumerate().filter(|(_, class)| class.contains(Class::UNDEFINED)).filter_map(
        move |(mention, class)| {
            let is_strong = (object.mentions[mention].role.final_standing() == Standing::Needed
                || class.contains(Class::DEMANDED))
                && !marks.needs[mention].is_empty();
            // The loader cannot supply what is hidden from it, nor a version that no library has.
            let is_beyond_loader = is_dynamic
                && (!class.contains(Class::PREEMPTIBLE) || object.mention_text(mention).contains(&b'@'));
            let report = if is_beyond_loader { Report::Error } else { policy };
            let is_excused = || !is_beyond_loader && settings.may_be_undefined(object.mention_text(mention));
            (is_strong && report != Report::Ignore && !is_excused()).then_some(mention)
        },
    )
}

/// Whether two definitions of this standing are an error, unless they are the same.
pub fn is_exclusive(rules: &Rules, standing: Standing) -> bool {
    matches!(standing, Standing::Strong | Standing::Override) && !rules.settings.allow_multiple_definition
}

/// The mentions that may be duplicates.
pub fn losing_definitions<'a>(
    rules: &'a Rules,
    file: &CheckedFile<'a>,
) -> impl Iterator<Item = usize> + use<'a> {
    let mentions = file.object.mentions.iter().zip(&file.binding.wins).enumerate();
    mentions.filter_map(|(index, (mention, wins))| {
        (!wins && is_exclusive(rules, mention.role.final_standing())).then_some(index)
    })
}

/// A name, with each object that has something to do with it and that object's mention.
type Involved = (NameId, Vec<(usize, usize)>);

/// In the order of each name's first appearance.
fn group_by_name(files: &[CheckedFile], found: Vec<Vec<usize>>) -> Vec<Involved> {
    let mut groups: Vec<Involved> = Vec::new();
    let mut indexes = HashMap::default();
    for (position, mentions) in found.into_iter().enumerate() {
        for mention in mentions {
            let name = files[position].object.mentions[mention].name;
            let index = *indexes.entry(name).or_insert_with(|| {
                groups.push((name, Vec::new()));
                groups.len() - 1
            });
            groups[index].1.push((position, mention));
        }
    }
    groups
}

/// Details take time, so only the errors that will be printed get them.
fn detailed(rules: &Rules) -> usize {
    Some(rules.options.renderer.error_limit).filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}

/// Reads each object's debug info once, however many errors it is in.
struct AllPlaces<'a> {
    rules: &'a Rules,
    files: &'a [CheckedFile<'a>],
    read: Vec<OnceLock<Places<'a>>>,
}

impl<'a> AllPlaces<'a> {
    fn new(rules: &'a Rules, files: &'a [CheckedFile<'a>], errors: &[Involved]) -> Self {
        let count = if errors.is_empty() { 0 } else { files.len() };
        Self { rules, files, read: std::iter::repeat_with(OnceLock::new).take(count).collect() }
    }

    fn of(&self, position: usize) -> &Places<'a> {
        self.read[position].get_or_init(|| Places::new(self.rules, self.files[position].object))
    }
}

/// `involved` gives, for each report, the objects and mentions that it is about.
fn add_hints(
    reports: &mut [Diagnostic],
    link: &dyn Subject,
    files: &[CheckedFile],
    involved: &[Vec<(usize, usize)>],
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
    let problem = |mentions: &Vec<(usize, usize)>| Problem {
        name: files[mentions[0].0].object.mention_text(mentions[0].1),
        files: mentions.iter().map(|&(position, _)| ranks[&files[position].object.id]).collect(),
    };
    let problems: Vec<_> = involved.iter().map(problem).collect();
    for (report, hint) in reports.iter_mut().zip(explain(&problems, &hint_files)) {
        report.hint = report.hint.take().or(hint);
    }
}

/// Whether the object is a member for which GNU ld, searching from left to right, may have taken another.
fn is_disputed(link: &dyn Subject, object: &Object) -> bool {
    link.cause(object.id).stage == Stage::LATE
}

/// Whether another linker's built-in script may define the name, as AArch64's does `__end__`. Such names
/// are reserved, and not mangled.
fn may_be_a_linkers(name: &[u8]) -> bool {
    matches!(name, [b'_', next, ..] if !b"ZR".contains(next))
}

pub fn duplicates(rules: &Rules, link: &dyn Subject, files: &[CheckedFile]) -> Vec<Diagnostic> {
    let clashes = |file: &CheckedFile| {
        let object = file.object;
        let clashes = losing_definitions(rules, file).filter(|&index| {
            let mention = object.mentions[index];
            let Some((winner, won)) = link.winner(mention.name) else { return false };
            let winner = files[winner].object;
            let (ours, theirs) = (object.mention_symbol(index), winner.mention_symbol(won));
            let is_same = (ours.st_shndx, ours.st_value) == (theirs.st_shndx, theirs.st_value)
                && (winner.id == object.id || ours.st_shndx.get(LE) == elf::SHN_ABS);
            !is_same && mention.role.final_standing() == winner.mentions[won].role.final_standing()
        });
        clashes.collect()
    };
    let groups = group_by_name(files, files.par_iter().map(clashes).collect());
    let places = AllPlaces::new(rules, files, &groups);
    let report = |(number, (name, losers)): (usize, Involved)| {
        let all = || {
            let all = link.winner(name).into_iter().chain(losers.iter().copied());
            all.map(|(position, mention)| (position, files[position].object, mention))
        };
        let text = all().next().map_or(&[][..], |(_, object, mention)| object.mention_text(mention));
        let mut report = Diagnostic::error(format!("duplicate symbol: {}", rules.show(text)));
        report.is_final = !all().any(|(_, object, _)| is_disputed(link, object));
        if number < detailed(rules) {
            let definitions = all().take(MOST_REFERENCES_SHOWN + 1);
            report.notes.extend(definitions.map(|(position, object, mention)| {
                places.of(position).definition(object.mentions[mention].symbol as usize)
            }));
        }
        report
    };
    let definers =
        |(name, losers): &Involved| link.winner(*name).into_iter().chain(losers.iter().copied()).collect();
    let involved: Vec<_> = groups.iter().take(detailed(rules)).map(definers).collect();
    let mut reports: Vec<_> = groups.into_par_iter().enumerate().map(report).collect();
    add_hints(&mut reports, link, files, &involved, hints::for_duplicates);
    reports
}

/// The live places in an object that refer to a mention: a section and an offset.
fn references<'a>(
    object: &'a Object,
    marks: &'a Marks,
    mention: usize,
) -> impl Iterator<Item = (usize, u64)> + 'a {
    let symbol = object.mentions[mention].symbol;
    let is_live = |&section: &usize| marks.live[section] && object.sections[section].kind == Kind::Allocated;
    (0..object.sections.len()).filter(is_live).flat_map(move |section| {
        let relocations = object
            .relocations(section)
            .iter()
            .filter(move |relocation| relocation.r_sym(LE, false) == symbol);
        relocations.map(move |relocation| (section, relocation.r_offset.get(LE)))
    })
}

pub fn undefined(rules: &Rules, link: &dyn Subject, files: &[CheckedFile]) -> Vec<Diagnostic> {
    let groups = group_by_name(
        files,
        files.par_iter().map(|file| undefined_mentions(rules, file).collect()).collect(),
    );
    let places = AllPlaces::new(rules, files, &groups);
    let report = |(number, (name, referrers)): (usize, Involved)| {
        let (position, mention) = referrers[0];
        let object = files[position].object;
        let class = link.target(name).class;
        let headline = format!(
            "undefined {}symbol: {}",
            if class.contains(Class::LOCAL) { "hidden " } else { "" },
            rules.show(object.mention_text(mention))
        );
        let is_warning = rules.settings.undefined_in_objects() == Report::Warning
            && !(rules.mode.is_shared && class.contains(Class::LOCAL));
        let mut report = if is_warning { Diagnostic::warning(headline) } else { Diagnostic::error(headline) };
        report.is_final = !is_warning
            && !may_be_a_linkers(object.mention_text(mention))
            && !referrers.iter().all(|&(position, _)| is_disputed(link, files[position].object));
        if number >= detailed(rules) {
            return report;
        }
        let mut count = 0;
        for &(position, mention) in &referrers {
            let CheckedFile { object, marks, .. } = files[position];
            let sites: Vec<_> = references(object, marks, mention).collect();
            if count < MOST_REFERENCES_SHOWN {
                let places = places.of(position);
                let shown = sites.iter().take(MOST_REFERENCES_SHOWN - count);
                report
                    .notes
                    .extend(shown.map(|&(section, offset)| places.note("referenced by", section, offset)));
                report.notes.extend(sites.is_empty().then(|| format!("referenced by {}", object.source)));
            }
            count += sites.len().max(1);
        }
        if count > MOST_REFERENCES_SHOWN {
            report.notes.push(format!("referenced {} more times", count - MOST_REFERENCES_SHOWN));
        }
        if link.facts(name).contains(Facts::IN_DEPENDENCY) {
            let definers = link
                .mentioners(name)
                .into_iter()
                .filter(|(_, role, _)| role.standing() == Standing::InDependency);
            let libraries = definers.map(|(file, ..)| link.source(file));
            report.notes.extend(
                libraries.map(|library| format!("{library} defines it, but is not on the command line")),
            );
        }
        if let (true, Home::Section(section)) = (
            object.mentions[mention].role.is_discarded(),
            object.home(object.mentions[mention].symbol as usize),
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
        groups.iter().take(detailed(rules)).map(|(_, referrers)| referrers.clone()).collect();
    let mut reports: Vec<_> = groups.into_par_iter().enumerate().map(report).collect();
    add_hints(&mut reports, link, files, &involved, hints::for_undefined);
    reports
}

/// What the command line and the version script say must be defined.
pub fn required(rules: &Rules, link: &dyn Subject) -> Vec<Diagnostic> {
    let is_missing = |name: &[u8], outside: Class| {
        link.target_of(key_of(name)).is_none_or(|target| target.class.intersects(outside) || target.info == 0)
    };
    let required =
        rules.settings.require_defined.iter().filter(|name| is_missing(name.as_bytes(), Class::UNDEFINED));
    let mut diagnostics: Vec<_> = required
        .map(|name| Diagnostic::error(format!("--require-defined: undefined symbol: {name}")))
        .collect();
    for node in rules.exports.versions.nodes().iter().filter(|_| rules.settings.no_undefined_version) {
        for name in
            node.globals.iter().filter(|pattern| !pattern.is_cxx).filter_map(|pattern| pattern.glob.exact())
        {
            let outside = Class::UNDEFINED | Class::IMPORTED;
            if is_missing(name, outside) && is_missing(&[name, b"@", node.name.as_bytes()].concat(), outside)
            {
                diagnostics.push(Diagnostic::error(format!(
                    "{}: the version script names the undefined symbol {}",
                    node.location,
                    rules.show(name)
                )));
            }
        }
    }
    diagnostics
}
