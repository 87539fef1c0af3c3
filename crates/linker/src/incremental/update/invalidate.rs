//! Derives work from the symbols that have changed.
//!
//! Beside each rule of the linker stands a function that gives what the rule depends on. Where that differs between
//! a symbol's old and new record, whatever the rule made from the symbol is made again. The rules for addresses and
//! table entries are followed in the same way, by [`super::fixups`] and [`super::dynamic`].

use super::database::Database;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::incremental::state::records::NameRecord;
use crate::model::symbol_ref::Standing;
use crate::model::synthetic_section::Table;
use crate::stages::layout::chunks;
use crate::stages::reloc::plan;
use crate::stages::resolve::libraries;

pub fn follow_symbols(db: &Database, worklist: &mut Worklist) -> Result<(), Reason> {
    for (name, old) in db.changed_names() {
        let new = db.state.name(name);
        follow_winner(db, worklist, &old, new);
        follow_users(db, worklist, name, &old, new);
    }
    db.check_size(worklist.rewritten().iter().copied())
}

fn follow_winner(db: &Database, worklist: &mut Worklist, old: &NameRecord, new: &NameRecord) {
    let dependencies = |record: &NameRecord| {
        let is_library = db.is_loaded(record.winner) && db.is_library(record.winner);
        let has_copies = is_library && has_copies(db, record.winner);
        let chunks = chunks::dependencies(db.rules, record.standing.standing(), &record.target, has_copies);
        let summary = is_library && libraries::makes_needed(record.target.class, record.facts);
        (chunks.map(|chunks| (record.winner, chunks)), summary.then_some(record.winner))
    };
    let ((old_chunks, old_summary), (new_chunks, new_summary)) = (dependencies(old), dependencies(new));
    if old_chunks != new_chunks {
        let winners = old_chunks.into_iter().chain(new_chunks).map(|(file, _)| file);
        worklist.extend(winners.filter(|&file| db.is_loaded(file)).map(Task::Rewrite));
    }
    if old_summary != new_summary {
        worklist.extend(old_summary.into_iter().chain(new_summary).map(Task::Summarize));
    }
}

/// A library's only dynamic relocations in the output are copy relocations.
fn has_copies(db: &Database, library: FileId) -> bool {
    db.stored_pieces(library).iter().any(|piece| piece.part == Table::Symbolic.part())
}

fn follow_users(db: &Database, worklist: &mut Worklist, name: NameId, old: &NameRecord, new: &NameRecord) {
    let summary =
        |record: &NameRecord| libraries::dependencies(record.winner, record.target.class, record.facts);
    let changes_summaries = summary(old) != summary(new);
    let changes_plans = plan::dependencies(old.target.class) != plan::dependencies(new.target.class);
    if !changes_summaries && !changes_plans {
        return;
    }
    for user in db.state.mentioners(name) {
        let (file, standing) = (user.file(), user.role().standing());
        let has_live_use = || db.records_of(file, name).any(|(_, record)| !record.needs.is_empty());
        if changes_summaries && matches!(standing, Standing::NeededByLibrary | Standing::WantedByLibrary) {
            worklist.add(Task::Summarize(file));
        } else if changes_plans && standing.is_in_object() && !worklist.is_replaced(file) && has_live_use() {
            worklist.add(Task::Rewrite(file));
        }
    }
}
