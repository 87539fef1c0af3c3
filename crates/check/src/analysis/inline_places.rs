//! Compares where inline functions and variables were written, and the values of constants.
//!
//! This is what remains in optimised code, even of a function whose every call was inlined.

use super::inline_copies::{Identical, SAME_PLACE, TWO_PLACES, outcome};
use crate::debug::Definition;
use crate::finding::{Finding, Kind};
use crate::link::{Entity, File, Link};
use crate::source_text::SourceTexts;
use foldhash::HashSet;
use rayon::prelude::*;

#[derive(Clone, Copy)]
struct Written<'l> {
    rank: usize,
    file: &'l File<'l>,
    definition: &'l Definition,
}

pub fn check(link: &Link, identical: &Identical, sources: &SourceTexts) -> Vec<Finding> {
    let mut all = Vec::new();
    for (rank, file) in link.checked_files() {
        // C lets an inline definition differ from the external one.
        let definitions = file.debug().definitions.iter().filter(|found| found.is_cxx && !found.is_implicit);
        all.extend(definitions.map(|definition| Written { rank, file, definition }));
    }
    all.par_sort_unstable_by_key(|written| (written.definition.id, written.rank));
    let names =
        all.par_chunk_by(|a, b| a.definition.id == b.definition.id).filter(|written| written.len() > 1);
    let clash = |written: &[Written]| {
        let mut seen = HashSet::default();
        let mut distinct =
            written.iter().filter(|one| seen.insert((&one.definition.place, one.definition.value)));
        let first = *distinct.next()?;
        distinct.find_map(|&other| compare(link, [first, other], identical, sources))
    };
    names.filter_map(clash).collect()
}

fn compare(link: &Link, both: [Written; 2], identical: &Identical, sources: &SourceTexts) -> Option<Finding> {
    let [a, b] = both.map(|written| written.definition);
    let mentions = link.names.mentions(&a.name);
    let symbols = both.map(|written| link.definition_in(mentions, written.rank));
    let is_inline = |symbol: &Option<Entity>| {
        symbol.is_none_or(|one| one.is_comdat() || one.file.is_shared() && !one.is_strong())
    };
    // A plain weak definition is meant to be replaced, and what a library does not export is its own.
    let is_exempt = |(symbol, written): (&Option<Entity>, &Written)| match symbol {
        Some(one) => !is_inline(symbol) && !one.is_strong(),
        None => written.file.is_shared(),
    };
    if !symbols.iter().any(is_inline) || symbols.iter().zip(&both).any(is_exempt) {
        return None;
    }
    let are_emitted = symbols.iter().all(Option::is_some);
    let is_one_compiler = both[0].file.compiler() == both[1].file.compiler();
    let (a_has, b_has) = match (a.value, b.value) {
        // Compilers encode negative numbers in different widths.
        (Some(a), Some(b)) if a != b && (is_one_compiler || a.min(b) >= 0) => {
            (format!("has the value {a}"), format!("has the value {b}"))
        }
        (Some(_), _) | (_, Some(_)) => return None,
        _ if are_emitted && identical.contains(&a.id) => return None,
        // The C library's headers have inline versions of its functions, which programs may replace.
        _ if !a.name.starts_with(b"_Z") && [a, b].iter().any(|one| one.place.path.starts_with("/usr")) => {
            return None;
        }
        _ => {
            let differs = match sources.are_same(&a.place, &b.place) {
                // Compilers do not agree on which line of one file a definition is at.
                _ if a.place.path == b.place.path && !is_one_compiler => false,
                Some(is_same) => !is_same,
                None => is_one_compiler && !a.place.resembles(&b.place),
            };
            differs.then(|| ("is one definition".into(), "is another".into()))?
        }
    };
    let finding = Finding::of_symbol(Kind::InlineClash, &a.name)
        .site(&both[0].file.name, Some(a.place.clone()), a_has)
        .site(&both[1].file.name, Some(b.place.clone()), b_has)
        .outcome(outcome(link, &a.name));
    Some(finding.remedy(if a.place.path == b.place.path { SAME_PLACE } else { TWO_PLACES }))
}
