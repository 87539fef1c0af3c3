//! Runs the full link's checks over the files whose outcome may have changed.
//!
//! Those are the rewritten files, the files with a `Check` task, and the *watched* files (see
//! [`checks::is_watched`]). Every other file passed in silence last time. Warnings are printed as usual. An
//! error ends the update, and the full link that follows reports it.
//!
//! Library summaries, which the checks read, and the program's GNU properties are brought up to date here
//! too.

use super::database::Database;
use super::files::OpenFiles;
use super::gc;
use super::worklist::Worklist;
use crate::base::id::{FileId, Id, ObjectIndex, SymbolId, SymbolRefId};
use crate::base::id_vec::IdVec;
use crate::base::key::Key;
use crate::checks::gnu_warnings::{self, GnuWarning};
use crate::checks::{self, CheckedFile, CheckedLink, symbols};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::records::live_hash;
use crate::input::Source;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{Needs, ResolvedSymbol};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags};
use crate::options::warnings::Warnings;
use crate::stages::resolve::libraries::{self, LibrarySummary};
use crate::stages::resolve::members::ExtractReason;
use crate::stages::resolve::second_names::{self, Standings};
use std::collections::BTreeSet;

/// The link as the checks see it in an update: all symbols, but only some files.
struct Checked<'a> {
    db: &'a Database<'a>,
    open_files: &'a OpenFiles<'a>,
    /// In link order.
    files: &'a [FileId],
}

impl CheckedLink for Checked<'_> {
    fn files(&self) -> IdVec<ObjectIndex, CheckedFile<'_>> {
        self.files.iter().map(|&file| checked_file(self.open_files, file)).collect()
    }

    fn find(&self, key: Key) -> Option<SymbolId> {
        self.db.state.find(key)
    }

    fn resolved(&self, symbol_id: SymbolId) -> ResolvedSymbol {
        self.db.state.symbol(symbol_id).resolved
    }

    fn reference_flags(&self, symbol_id: SymbolId) -> ReferenceFlags {
        self.db.state.symbol(symbol_id).reference_flags
    }

    fn winning_file(&self, symbol_id: SymbolId) -> Option<FileId> {
        Some(self.db.state.symbol(symbol_id).winner).filter(|&file| file != FileId::NONE)
    }

    fn winner(&self, symbol_id: SymbolId) -> Option<SymbolRefId> {
        let file = self.winning_file(symbol_id)?;
        let position =
            self.files.binary_search_by_key(&self.db.rank(file), |&other| self.db.rank(other)).ok()?;
        let opened = &self.open_files[&file];
        let symbol_ref =
            opened.symbol_refs_of(symbol_id).find(|&symbol_ref| opened.object_resolution.wins[symbol_ref])?;
        Some(SymbolRefId { object: ObjectIndex::new(position), symbol_ref })
    }

    fn users(&self, symbol_id: SymbolId) -> Vec<(FileId, RefInfo, Needs)> {
        let mut files: Vec<FileId> =
            self.db.state.users(symbol_id).iter().map(|entry| entry.file()).collect();
        files.sort_unstable_by_key(|&file| self.db.rank(file));
        files.dedup();
        let in_file = |file| {
            self.db.records_of(file, symbol_id).map(move |(_, record)| (file, record.ref_info, record.needs))
        };
        files.into_iter().filter(|&file| self.db.is_loaded(file)).flat_map(in_file).collect()
    }

    fn all_files(&self) -> Vec<FileId> {
        self.db.link_order.order.to_vec()
    }

    fn source(&self, file: FileId) -> Source {
        let source =
            Some(file).filter(|&file| file != FileId::INTERNAL).and_then(|file| self.db.source(file));
        source.unwrap_or_else(|| self.db.config.internal_file().0.source)
    }

    fn extract_reason(&self, file: FileId) -> ExtractReason {
        self.db.state.file(file).extract_reason
    }

    fn libraries(&self) -> &[LibrarySummary] {
        &self.db.state.root.libraries
    }

    fn gnu_warnings(&self) -> Vec<GnuWarning> {
        self.db.state.root.gnu_warnings.clone()
    }
}

fn checked_file<'a>(open_files: &'a OpenFiles, file: FileId) -> CheckedFile<'a> {
    let opened = &open_files[&file];
    CheckedFile {
        object: &opened.object,
        object_resolution: &opened.object_resolution,
        liveness: opened.liveness(),
    }
}

pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &Worklist,
    diagnostics: &mut Warnings,
) -> Result<(), FullLinkReason> {
    summarize_libraries(db, open_files, worklist)?;
    let gnu_warnings = &mut db.state.root.gnu_warnings;
    gnu_warnings.retain(|warning| !worklist.is_replaced(warning.carrier));
    gnu_warnings.extend(
        worklist.rewritten().iter().flat_map(|file| gnu_warnings::carried_by(&open_files[file].object)),
    );
    gnu_warnings.sort_by_key(|warning| db.link_order.ranks[warning.carrier]);

    let candidates = worklist.rewritten().iter().chain(worklist.checked()).chain(&db.state.root.watched);
    let mut files: BTreeSet<FileId> = candidates.copied().filter(|&file| db.is_loaded(file)).collect();
    gc::mark_unchanged(db, open_files, files.clone())?;
    // A losing definition may be compared with the winning one, so the winner's file has to be open too.
    let winners_over = |file: CheckedFile<'_>| {
        let symbol_ids = symbols::losing_definitions(db.config, &file)
            .map(|symbol_ref| file.object.symbol_refs[symbol_ref].symbol_id);
        symbol_ids.map(|symbol_id| db.state.symbol(symbol_id).winner).collect::<Vec<_>>()
    };
    files.extend(
        files.iter().flat_map(|&file| winners_over(checked_file(open_files, file))).collect::<Vec<_>>(),
    );
    gc::mark_unchanged(db, open_files, files.clone())?;
    open_files.record_liveness(db);

    let mut in_order: Vec<FileId> = files.iter().copied().collect();
    in_order.sort_unstable_by_key(|file| db.rank(*file));
    if has_joins(db, open_files, &in_order) {
        return Err(FullLinkReason::JoinedNames);
    }
    let checked = Checked { db, open_files, files: &in_order };
    if !libraries::dropped_lenders(checked.libraries(), &checked.needed_libraries(db.config)).is_empty() {
        return Err(FullLinkReason::DroppedLibrary);
    }
    checks::run(db.config, &checked, diagnostics)?;
    files.retain(|&file| checks::is_watched(db.config, &checked_file(open_files, file)));
    db.state.root.watched = files;
    combine_properties(db, open_files, worklist)?;
    db.check_named_libraries()
}

/// `files` include all with versioned definitions, since those are watched.
fn has_joins(db: &Database, open_files: &OpenFiles, files: &[FileId]) -> bool {
    let standings = Standings {
        find: &|key| db.state.find(key),
        wins: &|object, symbol_ref| open_files[&object.id].object_resolution.wins[symbol_ref],
        winning_kind: &|symbol_id| Some(db.state.symbol(symbol_id).kind()),
        reference_flags: &|symbol_id| db.state.symbol(symbol_id).reference_flags,
    };
    let objects: Vec<_> = files.iter().map(|file| &open_files[file].object).collect();
    !second_names::joins(db.config, &objects, &standings).is_empty()
}

fn summarize_libraries(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &Worklist,
) -> Result<(), FullLinkReason> {
    let is_library = |&file: &FileId| db.is_library(file) && db.is_loaded(file);
    let stale: Vec<FileId> =
        worklist.summarized().union(worklist.rewritten()).copied().filter(is_library).collect();
    open_files.refresh_resolutions(db, &stale)?;
    let lookup = |symbol_id| {
        let record = db.state.symbol(symbol_id);
        (record.winner, record.resolved, record.reference_flags)
    };
    let summaries = stale.iter().map(|file| &open_files[file]).filter_map(|opened| {
        LibrarySummary::new(db.config, &opened.object, &opened.object_resolution, &lookup)
    });
    let summaries: Vec<_> = summaries.collect();
    let libraries = &mut db.state.root.libraries;
    libraries.retain(|library| !stale.contains(&library.file) && !worklist.dropped().contains(&library.file));
    libraries.extend(summaries);
    libraries.sort_by_key(|library| db.link_order.ranks[library.file]);
    Ok(())
}

fn combine_properties(
    db: &mut Database,
    open_files: &OpenFiles,
    worklist: &Worklist,
) -> Result<(), FullLinkReason> {
    let mut is_changed = !worklist.dropped().is_empty();
    worklist.dropped().iter().for_each(|&file| db.state.change_file(file, |record, _| record.properties = 0));
    for &file in worklist.rewritten() {
        let opened = &open_files[&file];
        let properties =
            db.state.root.properties_index(opened.liveness().properties(db.config, &opened.object));
        let live_hash = live_hash(opened.liveness());
        db.state.change_file(file, |record, _| {
            is_changed |= std::mem::replace(&mut record.properties, properties) != properties;
            record.live_hash = live_hash;
        });
    }
    if !is_changed {
        return Ok(());
    }
    let loaded = db
        .link_order
        .order
        .iter()
        .map(|&file| db.state.file(file))
        .filter(|file| file.extract_reason.is_loaded());
    let properties = ObjectProperties::combine(
        db.config.arch,
        &db.config.settings.cpu,
        loaded.filter_map(|file| db.state.root.properties.get((file.properties as usize).wrapping_sub(1))),
    );
    if properties.splits_stack {
        return Err(FullLinkReason::split_stack());
    }
    let old = &mut db.state.root.program.properties;
    if (&properties.gnu, properties.executable_stack) != (&old.gnu, old.executable_stack) {
        return Err(FullLinkReason::PropertiesChanged);
    }
    *old = properties;
    Ok(())
}
