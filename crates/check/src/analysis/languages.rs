//! Where C's and C++'s rules for `inline` meet.
//!
//! C++ emits an inline function wherever it is needed. C never does: one file must hold the
//! external definition. An `extern "C"` inline function is subject to both rules.

use super::inline_copies::body_difference;
use crate::code::compare::Body;
use crate::debug::{Definition, Difference};
use crate::finding::{Finding, Kind};
use crate::link::name_index::Mention;
use crate::link::{Entity, File, Link};
use crate::names;
use crate::place::Place;
use crate::source_text::SourceTexts;
use rayon::iter::Either;
use rayon::prelude::*;

/// A finding, or why there is too little to go by.
type Verdict = Either<Finding, String>;

pub fn check(link: &Link, sources: &SourceTexts, gaps: &mut Vec<String>) -> Vec<Finding> {
    let verdicts = link.names.shared().filter_map(|mentions| {
        let name = link.entities(mentions).next()?.symbol.name;
        if names::starts_with_any(name, &["_Z", "_R"]) || names::is_reserved(name) {
            return None;
        }
        let is_inline = |copy: &Entity| copy.file.is_checked() && copy.is_comdat() && !copy.file.is_c();
        let inline = link.definitions(mentions).find(is_inline)?;
        let winner = link.winner_among(mentions)?;
        if winner.is_comdat() {
            borrowed(link, mentions, winner).map(Either::Left)
        } else {
            displaced(link, winner, inline, sources)
        }
    });
    let (mut findings, doubts): (Vec<_>, Vec<_>) = verdicts.partition_map(|verdict| verdict);
    gaps.extend(doubts);
    // Where every call was inlined, only debug info remembers the C++ definition.
    for (rank, file) in link.checked_files().filter(|(_, file)| !file.is_shared()) {
        let is_users_function = |found: &&Definition| {
            found.is_cxx
                && found.value.is_none()
                && !found.name.starts_with(b"_Z")
                && !found.place.path.starts_with("/usr")
        };
        findings.extend(file.debug().definitions.iter().filter(is_users_function).filter_map(|inline| {
            let winner = link
                .winner_of(&inline.name)
                .filter(|winner| is_c_definition(winner) && winner.symbol.is_function())?;
            let is_emitted = link.definition_in(link.names.mentions(&inline.name), rank).is_some();
            (!is_emitted).then(|| displaced_by_place(winner, file, &inline.place, sources))?
        }));
    }
    findings
}

fn is_c_definition(entity: &Entity) -> bool {
    entity.is_strong() && entity.file.is_checked() && entity.file.is_c()
}

fn displaced_by_place(winner: Entity, file: &File, inline: &Place, sources: &SourceTexts) -> Option<Finding> {
    // One header, with an `extern inline` in one C file, is how it should be done.
    let place = winner.place()?;
    let is_same = place == *inline || sources.are_same(&place, inline).unwrap_or(place.resembles(inline));
    (!is_same).then(|| {
        displacement(
            winner,
            file,
            Some(inline.clone()),
            ("defines it in C".into(), "defines it inline in C++".into()),
        )
    })
}

fn displaced(link: &Link, winner: Entity, inline: Entity, sources: &SourceTexts) -> Option<Verdict> {
    if !is_c_definition(&winner) {
        return None;
    }
    if let Some(place) = winner.place().and(inline.place()) {
        return displaced_by_place(winner, inline.file, &place, sources).map(Either::Left);
    }
    if winner.file.compiler() == inline.file.compiler()
        && winner.file.is_unoptimized()
        && inline.file.is_unoptimized()
    {
        let bodies = [winner, inline].map(|copy| Body::read(&copy.file.elf, copy.symbol));
        let difference = body_difference(link, (winner, &bodies[0]), (inline, &bodies[1]))?;
        return Some(Either::Left(displacement(winner, inline.file, inline.place(), difference)));
    }
    let (name, c, cxx) = (String::from_utf8_lossy(winner.symbol.name), &winner.file.name, &inline.file.name);
    Some(Either::Right(format!(
        "`{name}` in {c} displaces an inline one in {cxx}, and only -g would show if they differ"
    )))
}

fn displacement(
    winner: Entity,
    file: &File,
    place: Option<Place>,
    (c_does, inline_does): Difference,
) -> Finding {
    Finding::of_symbol(Kind::DisplacedInline, winner.symbol.name)
        .site(&winner.file.name, winner.place(), c_does)
        .site(&file.name, place, inline_does)
        .outcome(format!(
            "the C definition in {} wins, except where C++ calls were inlined",
            winner.file.name
        ))
        .remedy("share one inline definition, and let one C file declare it `extern inline`; or rename one")
}

fn borrowed(link: &Link, mentions: &[Mention], winner: Entity) -> Option<Finding> {
    // Were the C++ copy to go, a library would supply the function.
    if link.definitions(mentions).any(|other| !other.is_comdat()) || !winner.symbol.is_function() {
        return None;
    }
    let caller = link.references(mentions).find(|caller| caller.file.is_checked() && caller.file.is_c())?;
    let finding = Finding::of_symbol(Kind::BorrowedInline, winner.symbol.name)
        .site(&caller.file.name, caller.place(), "calls it from C, and no C file defines it")
        .site(&winner.file.name, winner.place(), "emits an inline copy for its own use")
        .outcome(format!(
            "the copy in {} wins; the link fails as soon as that file inlines its calls",
            winner.file.name
        ))
        .remedy("declare it `extern inline` in one C file, or make it `static inline`");
    Some(finding)
}
