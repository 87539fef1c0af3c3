//! A definition that hides a different one in a library.
//!
//! The library's own code then calls a function that it was not written for, or does not, depending
//! on whether it is linked statically and what it exports.

use crate::code::linked::is_alike;
use crate::code::referent::fingerprint;
use crate::finding::{Finding, Kind};
use crate::link::name_index::Mention;
use crate::link::{Entity, Link};
use crate::names;
use object::elf;
use rayon::prelude::*;
use relink_linker::resolve_only::FileKind;

pub fn check(link: &Link) -> Vec<Finding> {
    let mut findings: Vec<_> =
        link.names.shared().filter_map(|mentions| check_name(link, mentions)).collect();
    for (rank, file) in link.dependencies().filter(|(_, file)| file.state.indirect) {
        let exports = file.globals().par_iter().map(|symbol| Entity { file, rank, symbol });
        findings.par_extend(exports.filter_map(|export| check_dependency(link, export)));
    }
    findings
}

/// Replacing the runtime's `malloc`, or a test framework's `main`, is how those are meant to be used.
fn is_candidate(entity: &Entity) -> bool {
    let Entity { file, symbol, .. } = entity;
    entity.is_strong()
        && !file.is_runtime
        && (symbol.is_function() || symbol.is_variable())
        && !(symbol.name == b"main" || names::is_reserved(symbol.name) || names::is_standard(symbol.name))
}

fn check_name(link: &Link, mentions: &[Mention]) -> Option<Finding> {
    let mut candidates = link.definitions(mentions).filter(is_candidate);
    candidates.clone().nth(1)?;
    let winner = link.winner_among(mentions).filter(is_candidate)?;
    candidates.find_map(|other| compare(winner, other))
}

/// The output's definitions can also take the place of those in a library's own dependency.
fn check_dependency(link: &Link, export: Entity) -> Option<Finding> {
    let winner = is_candidate(&export).then(|| link.winner_of(export.symbol.name))?.filter(is_candidate)?;
    (!winner.file.is_shared() && winner.symbol.visibility == elf::STV_DEFAULT)
        .then(|| compare(winner, export))?
}

fn compare(winner: Entity, hidden: Entity) -> Option<Finding> {
    if winner.file.state.overrides
        || hidden.file.kind == FileKind::Object
        || hidden.file.library == winner.file.library
        || is_same_code(winner, hidden)
        || is_other_form_of_library(winner, hidden)
    {
        return None;
    }
    let consequence = match (hidden.file.is_shared(), hidden.file.is_in_process()) {
        (true, true) => "the library's own uses go to it too, unless one of them hides its symbols",
        (true, false) => "the library is left out as unneeded",
        (false, false) => "the link fails as soon as anything else in that member is needed",
        (false, true) => "a link that loads both fails",
    };
    let finding = Finding::of_symbol(Kind::HiddenDefinition, winner.symbol.name)
        .site(&winner.file.name, winner.place(), format!("defines it, in {} bytes", winner.symbol.size))
        .site(
            &hidden.file.name,
            hidden.place(),
            format!(
                "has a different definition, of {} bytes{}",
                hidden.symbol.size,
                hidden.file.how_loaded()
            ),
        )
        .outcome(format!("the definition in {} wins; {consequence}", winner.file.name))
        .remedy("rename one or make it `static`; if replacing is the intent, mark the library's `weak`");
    Some(finding)
}

/// A package's `libx.a` and `libx.so` are one source, but only the second is compiled with `-fPIC`. So
/// their code differs, and that shows nothing unless debug info names two places.
fn is_other_form_of_library(a: Entity, b: Entity) -> bool {
    let folder = |entity: Entity| Some(entity.file.library.canonicalize().ok()?.parent()?.to_owned());
    a.file.is_shared() != b.file.is_shared()
        && a.symbol.is_function()
        && a.file.kind != FileKind::Object
        && a.file.library.file_prefix() == b.file.library.file_prefix()
        && folder(a) == folder(b)
        && a.place().and(b.place()).is_none()
}

/// Whether these come from one source, as when one object is put in two libraries.
pub fn is_same_code(a: Entity, b: Entity) -> bool {
    let has_same_bytes = || match (a.file.is_shared(), b.file.is_shared()) {
        (false, false) => fingerprint(&a.file.elf, a.symbol) == fingerprint(&b.file.elf, b.symbol),
        (false, true) => is_linked_from(b, a),
        (true, false) => is_linked_from(a, b),
        (true, true) => {
            is_alike(a.file.elf.bytes_of(a.symbol), b.file.elf.bytes_of(b.symbol), a.symbol.is_function())
        }
    };
    a.symbol.size == b.symbol.size && has_same_bytes()
        || a.place().zip(b.place()).is_some_and(|(a, b)| a == b)
}

/// Compares all but the relocated fields, and the opcodes before them that linkers relax.
fn is_linked_from(linked: Entity, original: Entity) -> bool {
    let mut bytes = linked.file.elf.bytes_of(linked.symbol).to_vec();
    let expected = original.file.elf.bytes_of(original.symbol);
    let (before, width) = if original.symbol.is_function() { (3, 4) } else { (0, 8) };
    for relocation in original.file.elf.relocations_of(original.symbol) {
        let at = (relocation.offset - original.symbol.value) as usize;
        let field = at.saturating_sub(before)..at.saturating_add(width);
        if let Some((to, from)) = bytes.get_mut(field.clone()).zip(expected.get(field)) {
            to.copy_from_slice(from);
        }
    }
    bytes == expected
}
