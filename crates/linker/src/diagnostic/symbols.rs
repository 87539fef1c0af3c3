//! Reports undefined and duplicate symbols.

use super::Diagnostic;
use super::places::Places;
use crate::elf::{self, LE};
use crate::hints::{self, HintFile, Problem};
use crate::id::NameId;
use crate::input::object::{Home, Object};
use crate::input::sections::Kind;
use crate::link::Analysis;
use crate::live::marks::Marks;
use crate::options::Report;
use crate::resolve::binding::Binding;
use crate::resolve::members::Stage;
use crate::resolve::naming::key_of;
use crate::resolve::role::{Facts, Standing};
use crate::resolve::target::{Class, Target};
use crate::rules::Rules;
use foldhash::HashMap;
use rayon::prelude::*;
use std::sync::OnceLock;

const MOST_REFERENCES_SHOWN: usize = 3;

/// The object's strong references that are live, and that neither we nor the loader may leave open.
pub fn undefined_mentions<'a>(
    rules: &Rules,
    object: &'a Object,
    binding: &'a Binding,
    marks: &'a Marks,
) -> impl Iterator<Item = (usize, Report)> + use<'a> {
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
            (is_strong && report != Report::Ignore && !is_excused()).then_some((mention, report))
        },
    )
}

/// Whether a mention that lost its name is a second strong definition of it.
pub fn is_duplicate(rules: &Rules, loser: Standing, winner: Standing) -> bool {
    loser == winner
        && matches!(loser, Standing::Strong | Standing::Override)
        && !rules.settings.allow_multiple_definition
}

/// A name, with each object that has something to do with it and that object's mention.
type Involved = (NameId, Vec<(usize, usize)>);

/// In the order of each name's first appearance.
fn group_by_name(analysis: &Analysis, found: Vec<Vec<usize>>) -> Vec<Involved> {
    let mut groups: Vec<Involved> = Vec::new();
    let mut indexes = HashMap::default();
    for (position, mentions) in found.into_iter().enumerate() {
        for mention in mentions {
            let name = analysis.resolution.objects[position].mentions[mention].name;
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
    objects: &'a [Object],
    read: Vec<OnceLock<Places<'a>>>,
}

impl<'a> AllPlaces<'a> {
    fn new(rules: &'a Rules, objects: &'a [Object], errors: &[Involved]) -> Self {
        let count = if errors.is_empty() { 0 } else { objects.len() };
        Self { rules, objects, read: std::iter::repeat_with(OnceLock::new).take(count).collect() }
    }

    fn of(&self, position: usize) -> &Places<'a> {
        self.read[position].get_or_init(|| Places::new(self.rules, &self.objects[position]))
    }
}

/// `involved` gives, for each report, the objects and mentions that it is about.
fn add_hints(
    reports: &mut [Diagnostic],
    analysis: &Analysis,
    involved: &[Vec<(usize, usize)>],
    explain: fn(&[Problem], &[HintFile]) -> Vec<Option<String>>,
) {
    if involved.is_empty() {
        return;
    }
    let resolution = &analysis.resolution;
    let sources = resolution.candidates.iter().map(|candidate| candidate.source);
    let files: Vec<_> =
        sources.map(|source| HintFile { name: source.to_string(), bytes: source.bytes }).collect();
    let problem = |mentions: &Vec<(usize, usize)>| Problem {
        name: resolution.objects[mentions[0].0].mention_text(mentions[0].1),
        files: mentions.iter().map(|&(position, _)| resolution.objects[position].id.index()).collect(),
    };
    let problems: Vec<_> = involved.iter().map(problem).collect();
    for (report, hint) in reports.iter_mut().zip(explain(&problems, &files)) {
        report.hint = report.hint.take().or(hint);
    }
}

/// Whether the object is a member for which GNU ld, searching from left to right, may have taken another.
fn is_disputed(analysis: &Analysis, position: usize) -> bool {
    let resolution = &analysis.resolution;
    resolution.causes[resolution.objects[position].id.index()].stage == Stage::LATE
}

/// Whether another linker's built-in script may define the name, as AArch64's does `__end__`. Such names
/// are reserved, and not mangled.
fn may_be_a_linkers(name: &[u8]) -> bool {
    matches!(name, [b'_', next, ..] if !b"ZR".contains(next))
}

pub fn duplicates(rules: &Rules, analysis: &Analysis) -> Vec<Diagnostic> {
    let resolution = &analysis.resolution;
    let losers = |(object, binding): (&Object, &Binding)| {
        let lost = object.mentions.iter().enumerate().filter(|&(index, mention)| {
            mention.role.final_standing() <= Standing::Strong && !binding.wins[index]
        });
        let clashes = lost.filter(|&(index, mention)| {
            let Some((winner, won)) = resolution.winner(mention.name) else { return false };
            let (winner, ours) = (&resolution.objects[winner], object.mention_symbol(index));
            let theirs = winner.mention_symbol(won);
            let is_same = (ours.st_shndx, ours.st_value) == (theirs.st_shndx, theirs.st_value)
                && (winner.id == object.id || ours.st_shndx.get(LE) == elf::SHN_ABS);
            !is_same
                && is_duplicate(
                    rules,
                    mention.role.final_standing(),
                    winner.mentions[won].role.final_standing(),
                )
        });
        clashes.map(|(index, _)| index).collect()
    };
    let groups =
        group_by_name(analysis, resolution.objects.par_iter().zip(&analysis.bindings).map(losers).collect());
    let places = AllPlaces::new(rules, &resolution.objects, &groups);
    let report = |(number, (name, losers)): (usize, Involved)| {
        let all = || {
            resolution
                .winner(name)
                .into_iter()
                .chain(losers.iter().copied())
                .map(|(position, mention)| (position, &resolution.objects[position], mention))
        };
        let text = all().next().map_or(&[][..], |(_, object, mention)| object.mention_text(mention));
        let mut report = Diagnostic::error(format!("duplicate symbol: {}", rules.show(text)));
        report.is_final = !all().any(|(position, ..)| is_disputed(analysis, position));
        if number < detailed(rules) {
            let definitions = all().take(MOST_REFERENCES_SHOWN + 1);
            report.notes.extend(definitions.map(|(position, object, mention)| {
                places.of(position).definition(object.mentions[mention].symbol as usize)
            }));
        }
        report
    };
    let definers = |(name, losers): &Involved| {
        resolution.winner(*name).into_iter().chain(losers.iter().copied()).collect()
    };
    let involved: Vec<_> = groups.iter().take(detailed(rules)).map(definers).collect();
    let mut reports: Vec<_> = groups.into_par_iter().enumerate().map(report).collect();
    add_hints(&mut reports, analysis, &involved, hints::for_duplicates);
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

pub fn undefined(rules: &Rules, analysis: &Analysis) -> Vec<Diagnostic> {
    let objects = &analysis.resolution.objects;
    let open = |position: usize| {
        undefined_mentions(rules, &objects[position], &analysis.bindings[position], &analysis.marks[position])
    };
    let groups = group_by_name(
        analysis,
        (0..objects.len())
            .into_par_iter()
            .map(|position| open(position).map(|(mention, _)| mention).collect())
            .collect(),
    );
    let places = AllPlaces::new(rules, objects, &groups);
    let report = |(number, (name, referrers)): (usize, Involved)| {
        let (position, mention) = referrers[0];
        let object = &objects[position];
        let class = analysis.targets[name.index()].class;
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
            && !referrers.iter().all(|&(position, _)| is_disputed(analysis, position));
        if number >= detailed(rules) {
            return report;
        }
        let mut count = 0;
        for &(position, mention) in &referrers {
            let object = &objects[position];
            let sites: Vec<_> = references(object, &analysis.marks[position], mention).collect();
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
        if analysis.resolution.cell(name).facts().contains(Facts::IN_DEPENDENCY) {
            let defines = |object: &&Object| {
                object
                    .mentions
                    .iter()
                    .any(|mention| mention.name == name && mention.role.standing() == Standing::InDependency)
            };
            let libraries = objects.iter().filter(defines).map(|library| &library.source);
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
    add_hints(&mut reports, analysis, &involved, hints::for_undefined);
    reports
}

/// What the command line and the version script say must be defined.
pub fn required(rules: &Rules, find: impl Fn(crate::key::Key) -> Option<Target>) -> Vec<Diagnostic> {
    let is_missing = |name: &[u8], outside: Class| {
        find(key_of(name)).is_none_or(|target| target.class.intersects(outside) || target.info == 0)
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
