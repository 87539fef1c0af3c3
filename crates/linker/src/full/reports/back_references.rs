//! `--warn-backrefs`: finds the members that a linker which searches from left to right would not load.

use crate::base::id::ObjectIndex;
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::full::resolve::Resolution;
use crate::input::{InputFile, archive};
use crate::model::lazy::LazySymbols;
use crate::model::naming::key_of;
use crate::model::symbol_ref::SymbolKind;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::Diagnostic;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;

/// The first turn, from `now` on, at which such a linker searches an archive.
fn next_turn(archive: &InputFile, now: u32) -> Option<u32> {
    std::iter::once(&archive.turn).chain(&archive.later_turns).copied().find(|&turn| turn >= now)
}

pub fn check(config: &LinkConfig, resolution: &Resolution) -> Vec<Diagnostic> {
    let objects = &resolution.objects;
    let members = resolution.candidates.iter().filter(|file| file.source.is_lazy());
    let mut archives: Vec<_> = members.map(|file| file.source.input).collect();
    archives.dedup_by_key(|archive| archive.stamp.identity());
    let mut definitions: HashMap<_, HashSet<Key>> = HashMap::default();
    let mut is_defined_later = |name: &[u8], now: u32| {
        archives.iter().filter(|input| next_turn(input, now).is_some()).any(|&input| {
            let read = || LazySymbols::new(input, &archive::sources(input).ok()?, &config.naming).ok();
            let keys = definitions
                .entry(input.stamp.identity())
                .or_insert_with(|| read().unwrap_or_default().keys.into_iter().collect());
            keys.contains(&key_of(name))
        })
    };
    let given = objects.enumerated().filter(|(_, object)| !object.source.is_lazy());
    let mut agenda: BTreeSet<(u32, ObjectIndex)> =
        given.map(|(index, object)| (object.source.input.turn, index)).collect();
    let mut is_loaded: Vec<bool> = objects.iter().map(|object| !object.source.is_lazy()).collect();
    let mut warnings = Vec::new();
    while let Some((now, user)) = agenda.pop_first() {
        for (index, symbol_ref) in objects[user].symbol_refs.enumerated() {
            let is_strong =
                matches!(symbol_ref.ref_info.kind(), SymbolKind::Undefined | SymbolKind::UndefinedInLibrary);
            let Some(winner) = resolution.winner(symbol_ref.symbol_id).filter(|_| is_strong) else {
                continue;
            };
            if std::mem::replace(&mut is_loaded[winner.object.0 as usize], true) {
                continue;
            }
            let member = objects[winner.object].source;
            let next = next_turn(member.input, now);
            agenda.insert((next.unwrap_or(now), winner.object));
            let path = member.archive().unwrap_or(&member.input.path).as_os_str().as_bytes();
            let name = objects[user].symbol_ref_name(index);
            if next.is_none()
                && !config.settings.excused_archives.iter().any(|pattern| pattern.matches(path))
                && !is_defined_later(name, now)
            {
                let (name, user) = (config.show(name), objects[user].source);
                let warning =
                    Diagnostic::warning(format!("backward reference: {name} in {user} refers to {member}"));
                warnings.push(warning.with_hint("name that library again after its user, or group the two"));
            }
        }
    }
    warnings
}
