//! Marks the live sections of the rewritten files, and follows what comes alive or dies as a result.
//!
//! It takes the worklist, and adds the files whose live sections change. Under `--gc-sections` the result is
//! that of marking the whole program, but the work is in proportion to what changed.
//!
//! A rewritten file is marked afresh, so the symbols that it supported become suspects: see
//! [`super::reachability`]. A suspect stays live if any file refers to it from code that is still reachable.
//! Otherwise it dies, and the file that defines it is marked afresh in turn.

use super::database::Database;
use super::files::OpenFiles;
use super::reachability::{Proof, Reachability, depth};
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, SymbolId};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::bounded_sections;
use crate::incremental::state::records::live_hash;
use crate::model::symbol::SymbolFlags;
use crate::model::symbol_ref::SymbolKind;
use crate::stages::gc::is_root;
use foldhash::HashMap;
use std::collections::BTreeMap;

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
        supported_by(db, file).for_each(|symbol_id| search.suspect(db, symbol_id));
    }
    let mut new_roots = Vec::new();
    for (symbol_id, old) in db.changed_symbols() {
        let new = db.state.symbol(symbol_id);
        match (is_root(db.config, old.resolved.flags), is_root(db.config, new.resolved.flags)) {
            (false, true) => new_roots.push(symbol_id),
            (true, false) if new.supporter == FileId::INTERNAL && new.parent != SymbolId::NONE => {
                search.suspect(db, symbol_id)
            }
            _ => {}
        }
    }
    new_roots.into_iter().for_each(|symbol_id| search.support(db, symbol_id, Proof::ROOT));
    search.to_mark = files;
    search.run(db, open_files)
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
        Search { to_mark: files, ..Search::default() }.run(db, open_files)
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

/// The file whose sections a symbol keeps live.
fn defining_file(db: &Database, symbol_id: SymbolId) -> Option<FileId> {
    let record = db.state.symbol(symbol_id);
    let is_in_section = !record.resolved.flags.intersects(SymbolFlags::ABSOLUTE | SymbolFlags::LINKER)
        && record.kind() != SymbolKind::Common;
    (record.kind().is_own_definition() && is_in_section).then_some(record.winner)
}

#[derive(Default)]
struct Search {
    reachability: Reachability,
    /// The suspects for which no other supporter has been looked for yet.
    untried: Vec<SymbolId>,
    /// By a symbol that is not reachable: the symbols that it would keep live, each with the file that refers
    /// to it.
    hopes: HashMap<SymbolId, Vec<(SymbolId, FileId)>>,
    /// Symbols that have just become reachable.
    arrived: Vec<SymbolId>,
    /// By depth, the symbols from whose definitions marking continues if they are reachable. The shallow ones
    /// go first, so most suspects have their new proofs before anything below them is asked about.
    entries: BTreeMap<u16, Vec<SymbolId>>,
    to_mark: Vec<FileId>,
    /// Whether the files that the search starts from are marked. Any further ones are what it reaches.
    has_begun: bool,
}

impl Search {
    fn run(&mut self, db: &mut Database, open_files: &mut OpenFiles) -> Result<(), FullLinkReason> {
        loop {
            if !self.to_mark.is_empty() || !self.has_begun {
                self.begin_files(db, open_files)?;
            }
            self.advance(db, open_files);
            if !self.to_mark.is_empty() {
                continue;
            }
            if !self.untried.is_empty() {
                std::mem::take(&mut self.untried)
                    .into_iter()
                    .for_each(|each| self.adopt(db, open_files, each));
                continue;
            }
            let suspects = self.reachability.suspects();
            if suspects.is_empty() {
                return Ok(());
            }
            // One of its `hopes` may yet revive a symbol that dies here.
            for &symbol_id in &suspects {
                db.change_symbol(symbol_id, |record| {
                    (record.parent, record.supporter) = (SymbolId::NONE, FileId::INTERNAL)
                });
                self.to_mark.extend(defining_file(db, symbol_id));
            }
            self.begin_files(db, open_files)?;
            suspects.into_iter().for_each(|symbol_id| self.reachability.clear_suspect(symbol_id));
        }
    }

    fn suspect(&mut self, db: &Database, symbol_id: SymbolId) {
        self.untried.extend(self.reachability.suspect(db, symbol_id).then_some(symbol_id));
    }

    fn support(&mut self, db: &mut Database, symbol_id: SymbolId, proof: Proof) {
        let is_leaf = defining_file(db, symbol_id).is_none();
        self.reachability.support(db, symbol_id, proof, is_leaf, &mut self.arrived);
    }

    fn begin_files(&mut self, db: &mut Database, open_files: &mut OpenFiles) -> Result<(), FullLinkReason> {
        let mut files = std::mem::take(&mut self.to_mark);
        files.sort_unstable();
        files.dedup();
        files.retain(|&file| !open_files.is_marked(file));
        if std::mem::replace(&mut self.has_begun, true) {
            db.reach(&files)?;
        }
        open_files.mark_roots(db, &files)?;
        files.retain(|&file| !db.is_library(file));
        // The symbols that these files support become suspects too, unless they are still reachable.
        for symbol_id in files.iter().flat_map(|&file| supported_by(db, file)) {
            if !self.reachability.is_reachable(db, symbol_id) {
                self.suspect(db, symbol_id);
            }
        }
        for file in files {
            let opened = &open_files[&file];
            for symbol_ref in opened.object_resolution.won() {
                let symbol_id = opened.object.symbol_refs[symbol_ref].symbol_id;
                let record = db.state.symbol(symbol_id);
                if record.parent != SymbolId::NONE && !self.reachability.is_suspect(symbol_id) {
                    self.entries.entry(record.depth).or_default().push(symbol_id);
                }
            }
            self.support_reached(db, open_files, file);
        }
        Ok(())
    }

    /// Marks from reachable symbols until there are no more.
    fn advance(&mut self, db: &mut Database, open_files: &mut OpenFiles) {
        loop {
            while let Some(parent) = self.arrived.pop() {
                self.entries.entry(depth(db, parent)).or_default().push(parent);
                for (symbol_id, file) in self.hopes.remove(&parent).into_iter().flatten() {
                    // A file that has been marked afresh since speaks for itself.
                    if !open_files.is_marked(file) && !self.reachability.is_known(symbol_id) {
                        self.support(db, symbol_id, Proof { parent, file });
                    }
                }
            }
            let Some((_, symbol_ids)) = self.entries.pop_first() else { return };
            let mut by_file: BTreeMap<FileId, Vec<SymbolId>> = BTreeMap::new();
            for symbol_id in symbol_ids {
                let Some(file) = defining_file(db, symbol_id) else { continue };
                let is_placed = db.state.symbol(symbol_id).resolved.flags.contains(SymbolFlags::PLACED);
                if !open_files.is_marked(file) {
                    self.to_mark.extend((!is_placed).then_some(file));
                } else if self.reachability.is_reachable(db, symbol_id) {
                    by_file.entry(file).or_default().push(symbol_id);
                }
            }
            let files: Vec<FileId> = by_file.keys().copied().collect();
            open_files.mark_from(db.config, by_file);
            files.into_iter().for_each(|file| self.support_reached(db, open_files, file));
        }
    }

    /// Offers `file` as the supporter of the symbols that its marking has just come to.
    fn support_reached(&mut self, db: &mut Database, open_files: &mut OpenFiles, file: FileId) {
        for (symbol_id, parent) in open_files.take_reached(file) {
            if self.reachability.is_improved_by(db, symbol_id, parent) {
                self.support(db, symbol_id, Proof { parent, file });
            }
        }
    }

    /// Looks for a suspect's new supporter: a file that has not been marked afresh, with a stored reference
    /// whose parent is reachable.
    fn adopt(&mut self, db: &mut Database, open_files: &OpenFiles, symbol_id: SymbolId) {
        if !self.reachability.is_suspect(symbol_id) {
            return;
        }
        if is_root(db.config, db.state.symbol(symbol_id).resolved.flags) {
            return self.support(db, symbol_id, Proof::ROOT);
        }
        let users = db.state.users(symbol_id).iter();
        let files = users.filter(|user| user.ref_info().kind().is_in_object()).map(|user| user.file());
        let proofs = files.filter(|&file| !open_files.is_marked(file)).flat_map(|file| {
            db.records_of(file, symbol_id).map(move |(_, record)| Proof { parent: record.gc_parent, file })
        });
        let found = proofs.filter(|proof| proof.parent != SymbolId::NONE).find(|proof| {
            let holds = self.reachability.is_reachable(db, proof.parent);
            if !holds {
                self.hopes.entry(proof.parent).or_default().push((symbol_id, proof.file));
            }
            holds
        });
        found.into_iter().for_each(|proof| self.support(db, symbol_id, proof));
    }
}
