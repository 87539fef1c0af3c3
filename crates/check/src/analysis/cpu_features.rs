//! An inline function whose winning copy needs CPU features that another caller was built without.
//!
//! A file built with `-mavx2`, to be entered only after testing the CPU, also compiles the inline
//! functions that it uses. If its copies win, everyone runs them.

use super::inline_copies::copies;
use crate::code::features::Features;
use crate::finding::{Finding, Kind};
use crate::link::name_index::Mention;
use crate::link::{Entity, File, Link};
use rayon::prelude::*;

pub fn check(link: &Link, gaps: &mut Vec<String>) -> Vec<Finding> {
    let (findings, doubts): (Vec<_>, Vec<_>) = link
        .names
        .shared()
        .filter_map(|mentions| check_name(link, mentions))
        .partition(|(_, is_sure)| *is_sure);
    gaps.extend(doubts.iter().map(|(doubt, _)| doubt).min_by_key(|doubt| &doubt.name).map(|doubt| {
        let (name, winner, caller) = (&doubt.name, &doubt.sites[0], &doubt.sites[1]);
        format!(
            "`{name}` in {} {}, and nothing shows whether {} was built for that",
            winner.file, winner.detail, caller.file
        )
    }));
    findings.into_iter().map(|(finding, _)| finding).collect()
}

fn check_name(link: &Link, mentions: &[Mention]) -> Option<(Finding, bool)> {
    let copies = copies(link, mentions).filter(|copies| copies[0].symbol.is_function())?;
    let winner = link.winner_among(mentions).filter(Entity::is_comdat)?;
    let needed =
        Some(Features::of_function(&winner.file.elf, winner.symbol)).filter(|needed| !needed.is_empty())?;
    let suspects = copies.iter().filter(|copy| copy.rank != winner.rank).filter_map(|copy| {
        let missing = needed.beyond(Features::of_function(&copy.file.elf, copy.symbol));
        let is_sure = match machine_flags(winner.file).zip(machine_flags(copy.file)) {
            _ if missing.is_empty() || missing.beyond(copy.file.features()).is_empty() => return None,
            Some((a, b)) if a.iter().all(|flag| b.contains(flag)) => return None,
            Some(_) => true,
            // Unoptimised code makes little use of what it is allowed.
            None => {
                copy.file.features().rules_out(missing)
                    || winner.file.is_unoptimized()
                    || !copy.file.is_unoptimized()
            }
        };
        Some((copy, missing, is_sure))
    });
    let (caller, missing, is_sure) = suspects.min_by_key(|&(_, _, is_sure)| !is_sure)?;
    let finding = Finding::of_symbol(Kind::CpuFeatures, winner.symbol.name)
        .site(&winner.file.name, winner.place(), format!("needs {missing}"))
        .site(&caller.file.name, caller.place(), "was built without")
        .outcome(format!(
            "the copy in {} wins, so {} crashes on an older CPU",
            winner.file.name, caller.file.name
        ))
        .remedy(
            "build every file for one CPU and mark the fast functions `__attribute__((target(…)))`, \
             or make the inline code that such a file uses `static`",
        );
    Some((finding, is_sure))
}

fn machine_flags<'f>(file: &'f File) -> Option<Vec<&'f String>> {
    Some(file.flags()?.iter().filter(|flag| flag.starts_with("-m") && !flag.starts_with("-mtune")).collect())
}
