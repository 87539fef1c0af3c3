//! Keeps the live set right under `--gc-sections`, at the cost of what came alive or died.
//!
//! References have cycles, so counting them would not do. Instead each live name has a parent: the
//! name through which marking had entered the file that reached it. A name is *grounded* if its
//! parents lead to a root. A file that is written again is marked afresh, and the names that it
//! supported are *orphans* until something grounded reaches them. An orphan that nothing reaches dies,
//! and the file that defines it is marked afresh in turn.

use super::database::Database;
use super::files::OpenFiles;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::incremental::state::bounded_sections;
use crate::incremental::state::records::live_hash;
use crate::model::symbol::Class;
use crate::model::symbol_ref::Standing;
use crate::stages::gc::{Marks, is_root};
use foldhash::HashSet;
use std::collections::BTreeMap;

#[derive(Default)]
struct Search {
    /// Once grounded, a name stays so.
    grounded: HashSet<NameId>,
    /// Found not to be grounded, since the last time that might have changed.
    adrift: HashSet<NameId>,
    orphans: HashSet<NameId>,
    killed: Vec<NameId>,
    /// Grounded names whose definitions are still to be marked from.
    arrived: Vec<NameId>,
    /// Live names that marked files define, and that are not known to be grounded.
    waiting: Vec<NameId>,
    to_mark: Vec<FileId>,
}

/// Marks every file that is to be rendered, and adds to those the files whose live sections change.
pub fn run(db: &mut Database, open_files: &mut OpenFiles, worklist: &mut Worklist) -> Result<(), Reason> {
    mark_rewritten(db, open_files, worklist)?;
    let root = &db.state.root;
    let mut bounded = bounded_sections(db.rules, &db.orphans, |key| db.state.facts_of(key));
    // While an array has no entries, it makes no difference what refers to it.
    bounded.retain(|name| !root.emptied.contains(name));
    bounded.extend(root.bounded.iter().filter(|name| root.emptied.contains(name)).cloned());
    let old = std::mem::replace(&mut db.state.root.bounded, bounded.clone());
    let is_flipped = |name: &&Vec<u8>| bounded.contains(name) != old.contains(name);
    if let Some(name) = db.state.root.kept_by_bounds.iter().find(is_flipped) {
        let section = name.escape_ascii().to_string();
        return Err(if bounded.contains(name) {
            Reason::NewSection(section)
        } else {
            Reason::SectionGone(section)
        });
    }
    let kept = worklist.rewritten().iter().flat_map(|file| open_files[file].object.sections_kept_by_bounds());
    db.state.root.kept_by_bounds.extend(kept.map(<[u8]>::to_vec));
    let changed = open_files
        .marked()
        .filter(|&(file, opened)| live_hash(opened.marks()) != db.state.file(file).live_hash);
    worklist.extend(changed.map(|(file, _)| Task::Rewrite(file)));
    db.check_size(worklist.rewritten().iter().copied())
}

fn mark_rewritten(db: &mut Database, open_files: &mut OpenFiles, worklist: &Worklist) -> Result<(), Reason> {
    let files: Vec<FileId> = worklist.rewritten().iter().copied().collect();
    if !db.rules.settings.gc_sections {
        return Ok(open_files.mark_roots(db, &files)?);
    }
    let mut search = Search::default();
    for &file in files.iter().chain(worklist.dropped()).filter(|&&file| !db.is_library(file)) {
        search.orphans.extend(supported_by(db, file));
    }
    let mut new_roots = Vec::new();
    for (name, old) in db.changed_names() {
        let new = db.state.name(name);
        match (is_root(db.rules, old.target.class), is_root(db.rules, new.target.class)) {
            (false, true) => new_roots.push(name),
            (true, false) if new.supporter == FileId::INTERNAL && new.parent != NameId::NONE => {
                _ = search.orphans.insert(name)
            }
            _ => {}
        }
    }
    new_roots.into_iter().for_each(|name| support(db, &mut search, name, NameId::ROOT, FileId::INTERNAL));
    search.to_mark = files;
    search_on(db, open_files, &mut search)
}

/// Marks the files that have joined the rendered ones since [`run`].
pub fn mark_added(db: &mut Database, open_files: &mut OpenFiles, worklist: &Worklist) -> Result<(), Reason> {
    db.check_size(worklist.rewritten().iter().copied())?;
    mark_unchanged(db, open_files, worklist.rewritten().clone())
}

/// Marks files whose live sections are the same as before, so that no name comes alive or dies.
pub fn mark_unchanged(
    db: &mut Database,
    open_files: &mut OpenFiles,
    files: impl IntoIterator<Item = FileId>,
) -> Result<(), Reason> {
    let files: Vec<FileId> = files.into_iter().filter(|&file| !open_files.is_marked(file)).collect();
    if db.rules.settings.gc_sections {
        search_on(db, open_files, &mut Search { to_mark: files, ..Search::default() })
    } else {
        Ok(open_files.mark_roots(db, &files)?)
    }
}

/// The names whose parent is in this file, as it was.
fn supported_by(db: &Database, file: FileId) -> impl Iterator<Item = NameId> {
    let reached = db
        .stored_records(file)
        .iter()
        .filter(|record| record.entry != NameId::NONE)
        .map(|record| record.name);
    reached.filter(move |&name| {
        db.state.name(name).supporter == file && db.state.name(name).parent != NameId::NONE
    })
}

fn search_on(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search) -> Result<(), Reason> {
    loop {
        begin_files(db, open_files, search)?;
        advance(db, open_files, search);
        if !search.to_mark.is_empty() {
            continue;
        }
        let mut orphans: Vec<NameId> = search.orphans.iter().copied().collect();
        orphans.sort_unstable();
        if adopt_any(db, open_files, search, &orphans) {
            continue;
        }
        if orphans.is_empty() {
            // What kept one of the dead alive may have become grounded since.
            let killed = std::mem::take(&mut search.killed);
            let is_revived = adopt_any(db, open_files, search, &killed);
            search.killed = killed;
            if !is_revived {
                return Ok(());
            }
        }
        for name in orphans {
            search.orphans.remove(&name);
            search.killed.push(name);
            db.change_name(name, |record| {
                (record.parent, record.supporter) = (NameId::NONE, FileId::INTERNAL)
            });
            search.to_mark.extend(defining_file(db, name));
        }
    }
}

/// The file whose sections a name keeps live.
fn defining_file(db: &Database, name: NameId) -> Option<FileId> {
    let record = db.state.name(name);
    let is_in_section = !record.target.class.intersects(Class::ABSOLUTE | Class::LINKER)
        && record.standing.standing() != Standing::Common;
    (record.standing.standing().is_own_definition() && is_in_section).then_some(record.winner)
}

fn begin_files(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search) -> Result<(), Reason> {
    let mut files = std::mem::take(&mut search.to_mark);
    files.sort_unstable();
    files.dedup();
    files.retain(|&file| !open_files.is_marked(file));
    open_files.mark_roots(db, &files)?;
    files.retain(|&file| !db.is_library(file));
    // What an unchanged file supports through a grounded name stays as it is.
    search.adrift.clear();
    for name in files.iter().flat_map(|&file| supported_by(db, file)) {
        if !is_grounded(db, search, name) {
            search.orphans.insert(name);
        }
    }
    for file in files {
        let opened = &open_files[&file];
        let won = opened.binding.won().map(|mention| opened.object.mentions[mention].name);
        search.waiting.extend(won.filter(|&name| db.state.name(name).parent != NameId::NONE));
        pass_on(db, open_files, search, file);
    }
    Ok(())
}

/// Marks from grounded names until there are no more.
fn advance(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search) {
    loop {
        // Breadth first, which keeps the chains of parents short.
        while !search.arrived.is_empty() {
            enter_arrived(db, open_files, search);
        }
        search.adrift.clear();
        let waiting = std::mem::take(&mut search.waiting);
        (search.arrived, search.waiting) =
            waiting.into_iter().partition(|&name| is_grounded(db, search, name));
        if search.arrived.is_empty() {
            return;
        }
    }
}

fn enter_arrived(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search) {
    let mut entries: BTreeMap<FileId, Vec<NameId>> = BTreeMap::new();
    for name in std::mem::take(&mut search.arrived) {
        match defining_file(db, name) {
            Some(file) if open_files.is_marked(file) => entries.entry(file).or_default().push(name),
            file if !db.state.name(name).target.class.contains(Class::PLACED) => search.to_mark.extend(file),
            _ => {}
        }
    }
    let files: Vec<FileId> = entries.keys().copied().collect();
    open_files.mark_from(db.rules, entries);
    files.into_iter().for_each(|file| pass_on(db, open_files, search, file));
}

/// Supports the names that a file's marking has just reached.
fn pass_on(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search, file: FileId) {
    for (name, parent) in open_files.take_reached(file) {
        if !is_grounded(db, search, name) {
            support(db, search, name, parent, file);
        }
    }
}

/// `parent` is grounded.
fn support(db: &mut Database, search: &mut Search, name: NameId, parent: NameId, supporter: FileId) {
    db.change_name_quietly(name, |record| (record.parent, record.supporter) = (parent, supporter));
    search.orphans.remove(&name);
    search.grounded.insert(name);
    search.arrived.push(name);
}

fn is_grounded(db: &Database, search: &mut Search, name: NameId) -> bool {
    let mut path = Vec::new();
    let mut current = name;
    let is_grounded = loop {
        if current == NameId::ROOT || search.grounded.contains(&current) {
            break true;
        }
        if current == NameId::NONE || search.orphans.contains(&current) || search.adrift.contains(&current) {
            break false;
        }
        path.push(current);
        assert!(path.len() <= db.state.root.names.length as usize, "parents form no cycle");
        current = db.state.name(current).parent;
    };
    if is_grounded { &mut search.grounded } else { &mut search.adrift }.extend(path);
    is_grounded
}

/// Looks for a grounded reference to each name, in the files that have not been marked afresh.
fn adopt_any(db: &mut Database, open_files: &OpenFiles, search: &mut Search, names: &[NameId]) -> bool {
    search.adrift.clear();
    let mut is_any_adopted = false;
    for &name in names {
        if search.grounded.contains(&name) {
            continue;
        }
        let as_root =
            is_root(db.rules, db.state.name(name).target.class).then_some((NameId::ROOT, FileId::INTERNAL));
        let adopter = as_root.or_else(|| {
            let referrers = db.state.mentioners(name).iter().filter(|entry| {
                entry.role().standing().is_in_object() && !open_files.is_marked(entry.file())
            });
            let mut entries = referrers.flat_map(|entry| {
                db.records_of(entry.file(), name).map(|(_, record)| (record.entry, entry.file()))
            });
            entries.find(|&(entry, _)| is_grounded(db, search, entry))
        });
        if let Some((parent, file)) = adopter {
            support(db, search, name, parent, file);
            is_any_adopted = true;
        }
    }
    is_any_adopted
}
