//! Decides whether what Relink has made of a case is right.
//!
//! Where GNU ld and lld agree, Relink must do as they do. Where they differ it may follow either, fact by fact,
//! but it may not fail where GNU ld's program works. The only exceptions are the rules here, each of which is a
//! row of the table of differences in `docs/linker.md`.

use crate::model::*;
use crate::workshop::*;
use std::collections::BTreeSet;

/// What the rules look at.
struct Trial<'a> {
    setup: &'a Setup,
    case: &'a Case,
    ours: &'a Facts,
    /// Those whose programs work.
    peers: &'a [Facts],
    /// All peers' programs work.
    is_unanimous: bool,
}

/// Whether a rule explains why no peer shares the fact with this kind and subject.
type Rule = fn(&Trial, &str, &str) -> bool;

const RULES: &[(&str, Rule)] = &[
    ("rule: an exported ifunc", exported_ifunc),
    ("rule: exports for libraries", export_for_library),
    ("rule: COMDAT groups in members", comdat_group),
    ("rule: the size of a common symbol", common_size),
    ("rule: rival versions of a name", rival_versions),
];

/// Why an outcome is right, or `None` if it is a fault. `gnu` is what GNU ld has made of the case.
pub fn verdict(
    workshop: &Workshop,
    setup: &Setup,
    case: &Case,
    ours: &Facts,
    gnu: &Facts,
) -> Option<&'static str> {
    if ours.get("link").is_some_and(|how| how == "crashes") {
        return None;
    }
    if ours == gnu {
        return Some(if works(ours) { "works as with GNU ld" } else { "fails as with GNU ld" });
    }
    let ask = |linker, adapted: Case| {
        let is_rewritten =
            !adapted.entries().map(|(_, entry)| entry).eq(case.entries().map(|(_, entry)| entry));
        is_rewritten.then(|| workshop.write(setup, &adapted));
        let facts = workshop.facts_of(linker, setup, &adapted);
        is_rewritten.then(|| workshop.write(setup, case));
        facts
    };
    let mut peers = vec![gnu.clone()];
    let adapted = for_gnu_ld(case, ours);
    if adapted.to_string() != case.to_string() || adapted.patterns.len() != case.patterns.len() {
        peers.push(ask(GNU_LD, adapted));
        if *ours == peers[1] && works(ours) {
            return Some("rule: works as with GNU ld, once that is given the order and spelling it needs");
        }
    }
    if !works(ours) && peers.iter().all(is_sound) {
        return None;
    }
    peers.push(from_lld(setup, case, ask(LLD, for_lld(case))));
    if Some(ours) == peers.last() {
        return Some(if works(ours) { "works as with lld" } else { "fails as with lld" });
    }
    if !works(ours) {
        return (!peers[1..].iter().any(is_sound)).then_some("fails with the peers, in another way");
    }
    let is_unanimous = peers.iter().all(works);
    peers.retain(works);
    if peers.is_empty() {
        return works_alone(case, ours);
    }
    let keys: BTreeSet<_> = peers.iter().chain([ours]).flat_map(Facts::keys).collect();
    let mut unshared =
        keys.into_iter().filter(|&key| peers.iter().all(|peer| peer.get(key) != ours.get(key)));
    let trial = Trial { setup, case, ours, peers: &peers, is_unanimous };
    unshared.try_fold("works, each fact as with one of the peers", |_, key| {
        let (kind, subject) = key.split_once(' ').unwrap_or((key, ""));
        RULES.iter().find(|(_, rule)| rule(&trial, kind, subject)).map(|&(name, _)| name)
    })
}

/// Whether a program works, finds no garbage, and exports nothing twice.
fn is_sound(facts: &Facts) -> bool {
    let is_garbage = |value: &str| value.parse::<u32>().is_ok_and(|number| number != 0);
    works(facts) && !facts.iter().any(|(key, value)| key.starts_with("twice") || is_garbage(value))
}

/// The rule, if any, by which Relink's program works although no peer's does.
fn works_alone(case: &Case, ours: &Facts) -> Option<&'static str> {
    let is_exported_as_function = |entry: &Entry| {
        let export = format!("export {}", entry.symbol());
        let mut exports = ours.iter().filter(|(key, _)| key.starts_with(&export));
        entry.kind == Kind::Ifunc && exports.any(|(_, value)| value.contains("type 2,"))
    };
    let is_in_dropped_library = |name: &String| {
        let mut libraries = case.items().filter_map(|item| match item {
            Item::Library { file, as_needed: true } => Some(file),
            _ => None,
        });
        libraries.any(|library| {
            !ours.get("needs").is_some_and(|needs| needs.contains(&library.name))
                && library
                    .entries
                    .iter()
                    .any(|entry| entry.form != Form::Reference && entry.names[0].replace("@@", "@") == *name)
        })
    };
    let is_weak_version =
        |entry: &Entry| entry.form == Form::Reference && entry.is_weak && entry.names[0].contains('@');
    case.entries().filter(|(file, _)| !file.is_library() && is_sound(ours)).find_map(|(_, entry)| match () {
        () if is_exported_as_function(entry) => Some("rule: an exported ifunc"),
        () if is_weak_version(entry) && is_in_dropped_library(&entry.names[0]) => {
            Some("rule: a version of a dropped library")
        }
        () => None,
    })
}

/// The case in which GNU ld finds what Relink finds in any order. The archives come once more at the end, and
/// a library that supplies a symbol in the end is not dropped when it is met. In a file that has `NAME@@VERSION`,
/// a definition with a versioned name loses its plain one, which GNU ld takes for a second definition. Of
/// a pattern that is both global and local, which it refuses, only the one that has precedence stays.
fn for_gnu_ld(case: &Case, ours: &Facts) -> Case {
    let mut case = case.clone();
    for file in case.files_mut() {
        let names: Vec<String> = file.entries.iter().flat_map(|entry| entry.names.clone()).collect();
        for entry in
            file.entries.iter_mut().filter(|entry| entry.names.len() > 1 && !entry.names[0].contains('@'))
        {
            let default = format!("{}@@", entry.names[0]);
            if entry.names[1].starts_with(&default)
                || !entry.is_weak && names.iter().any(|name| name.starts_with(&default))
            {
                entry.names.remove(0);
            }
        }
    }
    let bare = |pattern: &Pattern| {
        let text = pattern
            .text
            .strip_prefix("extern \"C\" { ")
            .map_or(&*pattern.text, |rest| rest.trim_end_matches("; }"));
        (text.replace('"', ""), text.contains(['*', '?', '[']) && !text.replace("\"C++\"", "").contains('"'))
    };
    let all = case.patterns.clone();
    case.patterns.retain(|pattern| {
        let mut rivals = all.iter().filter(|other| {
            other.is_local != pattern.is_local && other.node != pattern.node && bare(other) == bare(pattern)
        });
        !rivals.any(|other| if bare(pattern).1 { pattern.is_local } else { other.node < pattern.node })
    });
    let uses = case.entries().filter(|(file, entry)| {
        matches!(entry.form, Form::Reference | Form::Common)
            && !entry.is_weak
            && (!works(ours) || ours.contains_key(&format!("loaded {}", file.name)))
    });
    let wanted: Vec<String> = uses.map(|(_, entry)| entry.symbol().into()).collect();
    let needs = ours.get("needs").map_or("", String::as_str);
    for item in case.items_mut() {
        if let Item::Library { file, as_needed } = item {
            let is_used = |entry: &Entry| {
                entry.form != Form::Reference && wanted.iter().any(|symbol| symbol == entry.symbol())
            };
            *as_needed &= !(needs.contains(&file.name) && file.entries.iter().any(is_used));
        }
    }
    let archives = case.items().filter_map(|item| match item {
        Item::Archive { name, is_whole: false, .. } => Some(Item::Again(name.clone())),
        _ => None,
    });
    let archives: Vec<_> = archives.collect();
    case.line.extend((!archives.is_empty()).then_some(Item::Group(archives)));
    case
}

fn thread_local_commons(case: &Case) -> Vec<&str> {
    let commons = case.entries().filter(|(file, entry)| {
        (entry.kind, entry.form) == (Kind::ThreadLocal, Form::Common) && !file.is_library()
    });
    commons.map(|(_, entry)| entry.symbol()).collect()
}

/// lld has no thread-local common symbols, so it gets ordinary variables in their place.
fn for_lld(case: &Case) -> Case {
    let (symbols, mut adapted) = (thread_local_commons(case), case.clone());
    let entries = adapted.files_mut().flat_map(|file| &mut file.entries);
    entries.filter(|entry| symbols.contains(&entry.symbol())).for_each(|entry| entry.kind = Kind::Variable);
    adapted
}

/// Gives those variables their type back, and adds the versions' parents, which lld does not record.
fn from_lld(setup: &Setup, case: &Case, mut facts: Facts) -> Facts {
    let symbols = thread_local_commons(case);
    for (key, value) in &mut facts {
        if let Some(node) = setup.nodes.iter().find(|node| key.strip_prefix("version ") == Some(node.name)) {
            *value = format!("after {:?}", BTreeSet::from_iter(&node.parents));
        } else if symbols.iter().any(|symbol| key.contains(symbol)) {
            *value = value.replace("type 1,", "type 6,");
        }
    }
    facts
}

impl Trial<'_> {
    /// The entries of the symbol that a fact is about.
    fn entries(&self, subject: &str) -> impl Iterator<Item = (&File, &Entry)> {
        self.case.entries().filter(move |(_, entry)| subject.starts_with(entry.symbol()))
    }

    fn is_loaded(&self, file: &File) -> bool {
        self.ours.contains_key(&format!("loaded {}", file.name))
    }
}

/// One whose address the output takes is exported as a function, at its PLT entry, so that it has one address.
fn exported_ifunc(trial: &Trial, kind: &str, subject: &str) -> bool {
    let description = |facts: &Facts| facts.get(&format!("export {subject}")).cloned().unwrap_or_default();
    let as_function =
        |peer| description(peer).replace("type 10", "type 2").split(", size").next().unwrap().to_owned();
    kind == "export"
        && trial.entries(subject).any(|(_, entry)| entry.kind == Kind::Ifunc)
        && trial.peers.iter().any(|peer| as_function(peer) + ", size 0" == description(trial.ours))
}

/// A program exports what any library in the link mentions, even one that turns out not to be needed.
fn export_for_library(trial: &Trial, kind: &str, subject: &str) -> bool {
    let key = format!("export {subject}");
    (kind, trial.setup.output == Output::Library) == ("export", false)
        && trial.peers.iter().all(|peer| !peer.contains_key(&key))
        && trial.entries(subject).any(|(file, _)| file.is_library())
}

/// Of the copies in loaded members, the first on the command line is kept, and not the first to be loaded.
fn comdat_group(trial: &Trial, kind: &str, subject: &str) -> bool {
    let copies =
        trial.entries(subject).filter(|(file, entry)| entry.form == Form::Comdat && trial.is_loaded(file));
    let copies: Vec<_> = copies.collect();
    let is_member = |file: &File| {
        let members = trial.case.items().filter_map(|item| match item {
            Item::Archive { members, is_whole: false, .. } => Some(members),
            _ => None,
        });
        members.flatten().any(|member| member.name == file.name)
    };
    let [(first, _), _, ..] = copies[..] else { return false };
    let is_later_copy = |found: &String| copies[1..].iter().any(|(file, entry)| file.label(entry) == *found);
    let key = format!("{kind} {subject}");
    is_member(first)
        && match kind {
            "value" => {
                trial.ours.get(&key).is_some_and(|found| !is_later_copy(found) && found.starts_with("case"))
            }
            // The copies differ in strength and size.
            "export" => {
                trial.ours.contains_key(&key) && trial.peers.iter().any(|peer| peer.contains_key(&key))
            }
            _ => false,
        }
}

/// It is as large as the largest variable of its name in any library, since that library may come to use it.
fn common_size(trial: &Trial, kind: &str, subject: &str) -> bool {
    let key = format!("export {subject}");
    let Some((start, size)) = trial.ours.get(&key).and_then(|export| export.rsplit_once(' ')) else {
        return false;
    };
    let is_smaller = |export: &String| {
        export
            .rsplit_once(' ')
            .is_some_and(|(other, less)| other == start && less.parse::<u64>().ok() < size.parse().ok())
    };
    kind == "export"
        && trial.peers.iter().filter_map(|peer| peer.get(&key)).any(is_smaller)
        && trial.entries(subject).any(|(file, entry)| entry.form == Form::Common && !file.is_library())
        && trial
            .entries(subject)
            .any(|(_, entry)| entry.form != Form::Reference && entry.size.to_string() == size)
}

/// Where several definitions claim one plain name and some have versions, or a name has the base version, the
/// peers seldom agree, and one often fails. Unless they do agree, Relink need only export what the case defines,
/// export nothing twice, and give each use a definition of its name.
fn rival_versions(trial: &Trial, kind: &str, subject: &str) -> bool {
    let definitions =
        trial.entries(subject).filter(|(file, entry)| !file.is_library() && entry.form != Form::Reference);
    let names: Vec<&String> = definitions.flat_map(|(_, entry)| &entry.names).collect();
    let claims = names.iter().filter(|name| !name.contains('@') || name.contains("@@")).count();
    let has_rivals = claims > 1 && names.iter().any(|name| name.contains('@'))
        || names.iter().any(|name| name.ends_with('@'));
    let key = format!("{kind} {subject}");
    let symbol = subject.split([' ', '@']).next().unwrap();
    let about =
        |facts: &Facts| facts.clone().into_iter().filter(|(key, _)| key.contains(symbol)).collect::<Facts>();
    let is_agreed =
        trial.is_unanimous && trial.peers.iter().all(|peer| about(peer) == about(&trial.peers[0]));
    let is_plausible = match (kind, trial.ours.get(&key)) {
        ("export", Some(_)) => {
            names.iter().any(|name| *name == subject || !name.contains('@') || !subject.contains('@'))
        }
        ("value", Some(found)) => found.split(' ').next() == subject.split(' ').next(),
        ("export" | "twice", None) | ("address", _) => true,
        _ => false,
    };
    // ELF allows a name only one default version.
    let defaults: BTreeSet<_> = names.iter().filter(|name| name.contains("@@")).collect();
    has_rivals && (!is_agreed || defaults.len() > 1) && is_plausible
}
