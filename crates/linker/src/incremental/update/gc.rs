//! Marks the live sections of the rewritten files, and follows what comes alive or dies as a result.
//!
//! It takes the worklist, and adds the files whose live sections change. Under `--gc-sections` the result is
//! that of marking the whole program, but the work is in proportion to what changed.
//!
//! References have cycles, so counting them would not do. Instead each live symbol stores one proof that it
//! is live. Its *supporter* is a file with a live reference to it, and its *parent* is the symbol that keeps
//! that reference live. A symbol is *reachable* if its chain of parents leads to a root through no suspect.
//!
//! A rewritten file is marked afresh, so the symbols that it supported become *suspects*. A suspect stays
//! live if any file refers to it from code that is still reachable. Otherwise it dies, and the file that
//! defines it is marked afresh in turn.

use super::database::Database;
use super::files::OpenFiles;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, SymbolId};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::bounded_sections;
use crate::incremental::state::records::live_hash;
use crate::model::symbol::SymbolFlags;
use crate::model::symbol_ref::SymbolKind;
use crate::stages::gc::is_root;
use foldhash::HashSet;
use std::collections::BTreeMap;

#[derive(Default)]
struct Search {
    /// Once reachable, a symbol stays so.
    reachable: HashSet<SymbolId>,
    /// A cache of symbols found not to be reachable. It is cleared whenever one may have become so.
    unreachable: HashSet<SymbolId>,
    suspects: HashSet<SymbolId>,
    killed: Vec<SymbolId>,
    /// Reachable symbols from whose definitions marking has yet to continue.
    arrived: Vec<SymbolId>,
    /// Live symbols that marked files define, and that are not known to be reachable.
    waiting: Vec<SymbolId>,
    to_mark: Vec<FileId>,
}

/// Marks every file that is to be rewritten, and adds to those the files whose live sections change.
pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
) -> Result<(), FullLinkReason> {
    mark_rewritten(db, open_files, worklist)?;
    let root = &db.state.root;
    let mut bounded = bounded_sections(db.config, &db.orphans, |key| db.state.reference_flags_of(key));
    // An empty array keeps its old entry in the list: with no sections, references to its bounds keep nothing
    // live.
    bounded.retain(|name| !root.emptied.contains(name));
    bounded.extend(root.bounded.iter().filter(|name| root.emptied.contains(name)).cloned());
    let old = std::mem::replace(&mut db.state.root.bounded, bounded.clone());
    let is_flipped = |name: &&Vec<u8>| bounded.contains(name) != old.contains(name);
    if let Some(name) = db.state.root.kept_by_bounds.iter().find(is_flipped) {
        let section = name.escape_ascii().to_string();
        return Err(if bounded.contains(name) {
            FullLinkReason::NewSection(section)
        } else {
            FullLinkReason::SectionGone(section)
        });
    }
    let kept = worklist.rewritten().iter().flat_map(|file| open_files[file].object.sections_kept_by_bounds());
    db.state.root.kept_by_bounds.extend(kept.map(<[u8]>::to_vec));
    let changed = open_files
        .marked()
        .filter(|&(file, opened)| live_hash(opened.liveness()) != db.state.file(file).live_hash);
    worklist.extend(changed.map(|(file, _)| Task::Rewrite(file)));
    db.check_size(worklist.rewritten().iter().copied())
}

fn mark_rewritten(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &Worklist,
) -> Result<(), FullLinkReason> {
    let files: Vec<FileId> = worklist.rewritten().iter().copied().collect();
    if !db.config.settings.gc_sections {
        return Ok(open_files.mark_roots(db, &files)?);
    }
    let mut search = Search::default();
    for &file in files.iter().chain(worklist.dropped()).filter(|&&file| !db.is_library(file)) {
        search.suspects.extend(supported_by(db, file));
    }
    let mut new_roots = Vec::new();
    for (symbol_id, old) in db.changed_symbols() {
        let new = db.state.symbol(symbol_id);
        match (is_root(db.config, old.resolved.flags), is_root(db.config, new.resolved.flags)) {
            (false, true) => new_roots.push(symbol_id),
            (true, false) if new.supporter == FileId::INTERNAL && new.parent != SymbolId::NONE => {
                _ = search.suspects.insert(symbol_id)
            }
            _ => {}
        }
    }
    new_roots
        .into_iter()
        .for_each(|symbol_id| support(db, &mut search, symbol_id, SymbolId::ROOT, FileId::INTERNAL));
    search.to_mark = files;
    run_search(db, open_files, &mut search)
}

/// Marks the files that have joined the rewritten ones since [`run`].
pub fn mark_added(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &Worklist,
) -> Result<(), FullLinkReason> {
    db.check_size(worklist.rewritten().iter().copied())?;
    mark_unchanged(db, open_files, worklist.rewritten().clone())
}

/// Marks files whose live sections are the same as before, so that no symbol comes alive or dies.
pub fn mark_unchanged(
    db: &mut Database,
    open_files: &mut OpenFiles,
    files: impl IntoIterator<Item = FileId>,
) -> Result<(), FullLinkReason> {
    let files: Vec<FileId> = files.into_iter().filter(|&file| !open_files.is_marked(file)).collect();
    if db.config.settings.gc_sections {
        run_search(db, open_files, &mut Search { to_mark: files, ..Search::default() })
    } else {
        Ok(open_files.mark_roots(db, &files)?)
    }
}

/// The live symbols that the file supported in the last link.
fn supported_by(db: &Database, file: FileId) -> impl Iterator<Item = SymbolId> {
    let reached = db
        .stored_records(file)
        .iter()
        .filter(|record| record.gc_parent != SymbolId::NONE)
        .map(|record| record.symbol_id);
    reached.filter(move |&symbol_id| {
        db.state.symbol(symbol_id).supporter == file && db.state.symbol(symbol_id).parent != SymbolId::NONE
    })
}

fn run_search(
    db: &mut Database,
    open_files: &mut OpenFiles,
    search: &mut Search,
) -> Result<(), FullLinkReason> {
    loop {
        begin_files(db, open_files, search)?;
        advance(db, open_files, search);
        if !search.to_mark.is_empty() {
            continue;
        }
        let mut suspects: Vec<SymbolId> = search.suspects.iter().copied().collect();
        suspects.sort_unstable();
        if adopt_any(db, open_files, search, &suspects) {
            continue;
        }
        if suspects.is_empty() {
            // A file that refers to a killed symbol may have become reachable since, which revives the
            // symbol.
            let killed = std::mem::take(&mut search.killed);
            let is_revived = adopt_any(db, open_files, search, &killed);
            search.killed = killed;
            if !is_revived {
                return Ok(());
            }
        }
        for symbol_id in suspects {
            search.suspects.remove(&symbol_id);
            search.killed.push(symbol_id);
            db.change_symbol(symbol_id, |record| {
                (record.parent, record.supporter) = (SymbolId::NONE, FileId::INTERNAL)
            });
            search.to_mark.extend(defining_file(db, symbol_id));
        }
    }
}

/// The file whose sections a symbol keeps live.
fn defining_file(db: &Database, symbol_id: SymbolId) -> Option<FileId> {
    let record = db.state.symbol(symbol_id);
    let is_in_section = !record.resolved.flags.intersects(SymbolFlags::ABSOLUTE | SymbolFlags::LINKER)
        && record.kind() != SymbolKind::Common;
    (record.kind().is_own_definition() && is_in_section).then_some(record.winner)
}

fn begin_files(
    db: &mut Database,
    open_files: &mut OpenFiles,
    search: &mut Search,
) -> Result<(), FullLinkReason> {
    let mut files = std::mem::take(&mut search.to_mark);
    files.sort_unstable();
    files.dedup();
    files.retain(|&file| !open_files.is_marked(file));
    open_files.mark_roots(db, &files)?;
    files.retain(|&file| !db.is_library(file));
    // The symbols that these files support become suspects too, unless they are still reachable.
    search.unreachable.clear();
    for symbol_id in files.iter().flat_map(|&file| supported_by(db, file)) {
        if !is_reachable(db, search, symbol_id) {
            search.suspects.insert(symbol_id);
        }
    }
    for file in files {
        let opened = &open_files[&file];
        let won =
            opened.object_resolution.won().map(|symbol_ref| opened.object.symbol_refs[symbol_ref].symbol_id);
        search.waiting.extend(won.filter(|&symbol_id| db.state.symbol(symbol_id).parent != SymbolId::NONE));
        support_reached(db, open_files, search, file);
    }
    Ok(())
}

/// Marks from reachable symbols until there are no more.
fn advance(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search) {
    loop {
        // Breadth first, which keeps the chains of parents short.
        while !search.arrived.is_empty() {
            enter_arrived(db, open_files, search);
        }
        search.unreachable.clear();
        let waiting = std::mem::take(&mut search.waiting);
        (search.arrived, search.waiting) =
            waiting.into_iter().partition(|&symbol_id| is_reachable(db, search, symbol_id));
        if search.arrived.is_empty() {
            return;
        }
    }
}

fn enter_arrived(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search) {
    let mut entries: BTreeMap<FileId, Vec<SymbolId>> = BTreeMap::new();
    for symbol_id in std::mem::take(&mut search.arrived) {
        match defining_file(db, symbol_id) {
            Some(file) if open_files.is_marked(file) => entries.entry(file).or_default().push(symbol_id),
            file if !db.state.symbol(symbol_id).resolved.flags.contains(SymbolFlags::PLACED) => {
                search.to_mark.extend(file)
            }
            _ => {}
        }
    }
    let files: Vec<FileId> = entries.keys().copied().collect();
    open_files.mark_from(db.config, entries);
    files.into_iter().for_each(|file| support_reached(db, open_files, search, file));
}

/// Makes `file` the supporter of the symbols that its marking has just come to, unless they are reachable
/// already.
fn support_reached(db: &mut Database, open_files: &mut OpenFiles, search: &mut Search, file: FileId) {
    for (symbol_id, parent) in open_files.take_reached(file) {
        if !is_reachable(db, search, symbol_id) {
            support(db, search, symbol_id, parent, file);
        }
    }
}

/// Records why a symbol is live, and queues its definition for marking. `parent` must be reachable.
fn support(db: &mut Database, search: &mut Search, symbol_id: SymbolId, parent: SymbolId, supporter: FileId) {
    db.change_symbol_quietly(symbol_id, |record| (record.parent, record.supporter) = (parent, supporter));
    search.suspects.remove(&symbol_id);
    search.reachable.insert(symbol_id);
    search.arrived.push(symbol_id);
}

fn is_reachable(db: &Database, search: &mut Search, symbol_id: SymbolId) -> bool {
    let mut path = Vec::new();
    let mut current = symbol_id;
    let is_reachable = loop {
        if current == SymbolId::ROOT || search.reachable.contains(&current) {
            break true;
        }
        if current == SymbolId::NONE
            || search.suspects.contains(&current)
            || search.unreachable.contains(&current)
        {
            break false;
        }
        path.push(current);
        assert!(path.len() <= db.state.root.symbols.length as usize, "parents form no cycle");
        current = db.state.symbol(current).parent;
    };
    if is_reachable { &mut search.reachable } else { &mut search.unreachable }.extend(path);
    is_reachable
}

/// Tries to find each symbol a new supporter: a file that has not been marked afresh, with a stored reference
/// whose parent is reachable. Returns whether any was found.
fn adopt_any(
    db: &mut Database,
    open_files: &OpenFiles,
    search: &mut Search,
    symbol_ids: &[SymbolId],
) -> bool {
    search.unreachable.clear();
    let mut is_any_adopted = false;
    for &symbol_id in symbol_ids {
        if search.reachable.contains(&symbol_id) {
            continue;
        }
        let as_root = is_root(db.config, db.state.symbol(symbol_id).resolved.flags)
            .then_some((SymbolId::ROOT, FileId::INTERNAL));
        let adopter = as_root.or_else(|| {
            let referrers = db.state.users(symbol_id).iter().filter(|entry| {
                entry.ref_info().kind().is_in_object() && !open_files.is_marked(entry.file())
            });
            let mut entries = referrers.flat_map(|entry| {
                db.records_of(entry.file(), symbol_id).map(|(_, record)| (record.gc_parent, entry.file()))
            });
            entries.find(|&(entry, _)| is_reachable(db, search, entry))
        });
        if let Some((parent, file)) = adopter {
            support(db, search, symbol_id, parent, file);
            is_any_adopted = true;
        }
    }
    is_any_adopted
}
