//! The checks. Each is a function from a link to findings.

mod archive_order;
mod arrays;
mod classes;
mod cpu_features;
mod declarations;
mod enums;
mod hidden;
mod inline_copies;
mod inline_exports;
mod inline_places;
mod languages;
mod modules;
mod registrations;

use crate::finding::{Finding, Kind};
use crate::link::Link;
use crate::source_text::SourceTexts;
use foldhash::{HashMap, HashSet};

pub fn run(link: &Link, gaps: &mut Vec<String>) -> Vec<Finding> {
    let sources = SourceTexts::default();
    let (copies, identical) = inline_copies::check(link);
    let mut findings = [
        classes::check(link),
        enums::check(link),
        copies,
        inline_exports::check(link),
        inline_places::check(link, &identical, &sources),
        declarations::check(link),
        cpu_features::check(link, gaps),
        languages::check(link, &sources, gaps),
        archive_order::check(link),
        modules::check(link),
        hidden::check(link),
        registrations::check(link),
        arrays::check(link),
    ]
    .concat();
    drop_consequences(&mut findings);
    fold_into_enums(&mut findings);
    let order = |finding: &Finding| {
        (
            finding.kind,
            finding.sites.iter().map(|site| site.file.clone()).collect::<Vec<_>>(),
            finding.name.clone(),
        )
    };
    findings.sort_by_cached_key(order);
    findings
}

/// One fault shows in several ways. The first and most telling stays.
fn drop_consequences(findings: &mut Vec<Finding>) {
    let names = |kinds: &[Kind]| -> HashSet<String> {
        findings
            .iter()
            .filter(|finding| kinds.contains(&finding.kind))
            .map(|finding| finding.name.clone())
            .collect()
    };
    let (classes, explained) =
        (names(&[Kind::ClassLayout]), names(&[Kind::ArchiveOrder, Kind::DuplicatedState]));
    let inline = names(&[Kind::InlineClash, Kind::DisplacedInline]);
    let mut seen = HashSet::default();
    findings.retain(|finding| {
        let is_consequence = match finding.kind {
            Kind::InlineClash => mentions_any(&finding.name, &classes),
            Kind::TypeMismatch => {
                // Details quote the types that they name.
                let quotes_class = |detail: &str| detail.split('`').any(|word| classes.contains(word));
                inline.contains(&finding.name) || finding.sites.iter().all(|site| quotes_class(&site.detail))
            }
            Kind::HiddenDefinition => explained.contains(&finding.name),
            _ => false,
        };
        // A constructor has several symbols, while `static` entries of one name may be several.
        !is_consequence
            && (finding.kind == Kind::DoubledEntry || seen.insert((finding.kind, finding.name.clone())))
    });
}

/// An enum with two sets of values explains the inline functions and declarations that have it in their types.
fn fold_into_enums(findings: &mut Vec<Finding>) {
    let mut enums: Vec<_> = findings.extract_if(.., |finding| finding.kind == Kind::EnumValues).collect();
    let positions: HashMap<_, _> = enums.iter().map(|finding| finding.name.clone()).zip(0..).collect();
    for finding in std::mem::take(findings) {
        let position = |word: &str| positions.get(word).copied();
        let cause = match finding.kind {
            Kind::InlineClash => words(&finding.name).find_map(position),
            Kind::TypeMismatch => {
                let mut quoted = finding.sites.iter().map(|site| site.detail.split('`').find_map(position));
                quoted.next().flatten().filter(|&first| quoted.all(|other| other == Some(first)))
            }
            _ => None,
        };
        cause.map_or(&mut *findings, |cause: usize| &mut enums[cause].consequences).push(finding);
    }
    findings.append(&mut enums);
}

/// The qualified names in a demangled name.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c))
}

/// Whether a demangled name is a member of one of these classes, or has one as an argument.
fn mentions_any(name: &str, classes: &HashSet<String>) -> bool {
    let is_member = |text: &str| text.match_indices("::").any(|(end, _)| classes.contains(&text[..end]));
    is_member(name) || words(name).any(|word| classes.contains(word) || is_member(word))
}
