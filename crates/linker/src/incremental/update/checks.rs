//! Runs the checks of a full link over the files that an update has touched, and those that are watched.

use super::database::Database;
use super::files::OpenFiles;
use super::gc;
use super::worklist::Worklist;
use crate::base::id::{FileId, NameId};
use crate::base::key::Key;
use crate::checks::notices::{self, Notice};
use crate::checks::{self, CheckedFile, Subject, symbols};
use crate::incremental::reason::Reason;
use crate::incremental::state::records::live_hash;
use crate::input::Source;
use crate::model::properties::Traits;
use crate::model::symbol::{Needs, Target};
use crate::model::symbol_ref::{Facts, Role};
use crate::options::warnings::Diagnostics;
use crate::stages::resolve::libraries::{self, LibrarySummary};
use crate::stages::resolve::members::Cause;
use std::collections::BTreeSet;

/// The link as an update knows it.
struct Checked<'a> {
    db: &'a Database<'a>,
    open_files: &'a OpenFiles<'a>,
    /// In link order.
    files: &'a [FileId],
}

impl Subject for Checked<'_> {
    fn files(&self) -> Vec<CheckedFile<'_>> {
        self.files.iter().map(|&file| checked_file(self.open_files, file)).collect()
    }

    fn find(&self, key: Key) -> Option<NameId> {
        self.db.state.find(key)
    }

    fn target(&self, name: NameId) -> Target {
        self.db.state.name(name).target
    }

    fn facts(&self, name: NameId) -> Facts {
        self.db.state.name(name).facts
    }

    fn winning_file(&self, name: NameId) -> Option<FileId> {
        Some(self.db.state.name(name).winner).filter(|&file| file != FileId::NONE)
    }

    fn winner(&self, name: NameId) -> Option<(usize, usize)> {
        let file = self.winning_file(name)?;
        let position =
            self.files.binary_search_by_key(&self.db.rank(file), |&other| self.db.rank(other)).ok()?;
        let opened = &self.open_files[&file];
        Some((position, opened.mentions_of(name).find(|&mention| opened.binding.wins[mention])?))
    }

    fn mentioners(&self, name: NameId) -> Vec<(FileId, Role, Needs)> {
        let mut files: Vec<FileId> =
            self.db.state.mentioners(name).iter().map(|entry| entry.file()).collect();
        files.sort_unstable_by_key(|&file| self.db.rank(file));
        files.dedup();
        let in_file =
            |file| self.db.records_of(file, name).map(move |(_, record)| (file, record.role, record.needs));
        files.into_iter().filter(|&file| self.db.is_loaded(file)).flat_map(in_file).collect()
    }

    fn all_files(&self) -> Vec<FileId> {
        self.db.roster.order.clone()
    }

    fn source(&self, file: FileId) -> Source {
        let source =
            Some(file).filter(|&file| file != FileId::INTERNAL).and_then(|file| self.db.source(file));
        source.unwrap_or_else(|| self.db.rules.internal_file().0.source)
    }

    fn cause(&self, file: FileId) -> Cause {
        self.db.state.file(file).cause
    }

    fn libraries(&self) -> &[LibrarySummary] {
        &self.db.state.root.libraries
    }

    fn notices(&self) -> Vec<Notice> {
        self.db.state.root.notices.clone()
    }
}

fn checked_file<'a>(open_files: &'a OpenFiles, file: FileId) -> CheckedFile<'a> {
    let opened = &open_files[&file];
    CheckedFile { object: &opened.object, binding: &opened.binding, marks: opened.marks() }
}

pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &Worklist,
    diagnostics: &mut Diagnostics,
) -> Result<(), Reason> {
    summarize_libraries(db, open_files, worklist)?;
    let notices = &mut db.state.root.notices;
    notices.retain(|notice| !worklist.is_replaced(notice.carrier));
    notices
        .extend(worklist.rewritten().iter().flat_map(|file| notices::carried_by(&open_files[file].object)));
    notices.sort_by_key(|notice| db.roster.ranks[notice.carrier.index()]);

    let candidates = worklist.rewritten().iter().chain(worklist.checked()).chain(&db.state.root.watched);
    let mut files: BTreeSet<FileId> = candidates.copied().filter(|&file| db.is_loaded(file)).collect();
    gc::mark_unchanged(db, open_files, files.clone())?;
    // A second definition is compared with the one that won.
    let winners_over = |file: CheckedFile<'_>| {
        let names =
            symbols::losing_definitions(db.rules, &file).map(|mention| file.object.mentions[mention].name);
        names.map(|name| db.state.name(name).winner).collect::<Vec<_>>()
    };
    files.extend(
        files.iter().flat_map(|&file| winners_over(checked_file(open_files, file))).collect::<Vec<_>>(),
    );
    gc::mark_unchanged(db, open_files, files.clone())?;
    open_files.record_marks(db);

    let mut in_order: Vec<FileId> = files.iter().copied().collect();
    in_order.sort_unstable_by_key(|file| db.rank(*file));
    checks::run(db.rules, &Checked { db, open_files, files: &in_order }, diagnostics)?;
    files.retain(|&file| checks::is_watched(db.rules, &checked_file(open_files, file)));
    db.state.root.watched = files;
    combine_traits(db, open_files, worklist)
}

fn summarize_libraries(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &Worklist,
) -> Result<(), Reason> {
    let is_library = |&file: &FileId| db.is_library(file) && db.is_loaded(file);
    let stale: Vec<FileId> =
        worklist.summarized().union(worklist.rewritten()).copied().filter(is_library).collect();
    open_files.bind(db, &stale)?;
    let lookup = |name| {
        let record = db.state.name(name);
        (record.winner, record.target.class, record.facts)
    };
    let summaries = stale
        .iter()
        .map(|file| &open_files[file])
        .filter_map(|opened| LibrarySummary::new(&opened.object, &opened.binding, &lookup));
    let summaries: Vec<_> = summaries.collect();
    let libraries = &mut db.state.root.libraries;
    libraries.retain(|library| !stale.contains(&library.file) && !worklist.dropped().contains(&library.file));
    libraries.extend(summaries);
    libraries.sort_by_key(|library| db.roster.ranks[library.file.index()]);
    Ok(())
}

fn combine_traits(db: &mut Database, open_files: &OpenFiles, worklist: &Worklist) -> Result<(), Reason> {
    let mut is_changed = !worklist.dropped().is_empty();
    worklist.dropped().iter().for_each(|&file| db.state.change_file(file, |record, _| record.traits = 0));
    for &file in worklist.rewritten() {
        let opened = &open_files[&file];
        let traits = db.state.root.traits_index(opened.marks().traits(db.rules, &opened.object));
        let live_hash = live_hash(opened.marks());
        db.state.change_file(file, |record, _| {
            is_changed |= std::mem::replace(&mut record.traits, traits) != traits;
            record.live_hash = live_hash;
        });
    }
    if !is_changed {
        return Ok(());
    }
    let loaded =
        db.roster.order.iter().map(|&file| db.state.file(file)).filter(|file| file.cause.is_loaded());
    let traits = Traits::combine(
        db.rules.arch,
        &db.rules.settings.cpu,
        loaded.filter_map(|file| db.state.root.traits.get((file.traits as usize).wrapping_sub(1))),
    );
    let old = &mut db.state.root.program.traits;
    if (&traits.properties, traits.executable_stack) != (&old.properties, old.executable_stack) {
        return Err(Reason::TraitsChanged);
    }
    *old = traits;
    Ok(())
}
