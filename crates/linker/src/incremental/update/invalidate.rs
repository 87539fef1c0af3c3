//! Turns changed symbols into tasks: files to rewrite, and libraries to summarize again.
//!
//! Beside each rule of the linker stands a function that gives what the rule reads of a symbol. Where that
//! differs between a symbol's old and new record, whatever the rule made from the symbol is made again. Where
//! it is the same, the rule would give the same result. [`super::fixups`] and [`super::dynamic`] follow the
//! rules for addresses and table entries in the same way.

use super::database::Database;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, SymbolId};
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::records::SymbolRecord;
use crate::model::symbol_ref::SymbolKind;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gc::imports_unused;
use crate::stages::layout::chunks;
use crate::stages::reloc::plan;
use crate::stages::resolve::libraries;

pub fn follow_symbols(db: &Database, worklist: &mut Worklist) -> Result<(), FullLinkReason> {
    for (symbol_id, old) in db.changed_symbols() {
        let new = db.state.symbol(symbol_id);
        follow_winner(db, worklist, &old, new);
        follow_users(db, worklist, symbol_id, &old, new);
    }
    db.check_size(worklist.rewritten().iter().copied())
}

fn follow_winner(db: &Database, worklist: &mut Worklist, old: &SymbolRecord, new: &SymbolRecord) {
    let dependencies = |record: &SymbolRecord| {
        let is_library = db.is_loaded(record.winner) && db.is_library(record.winner);
        let has_copies = is_library && has_copies(db, record.winner);
        let chunks = chunks::dependencies(db.config, record.kind(), &record.resolved, has_copies);
        let uses = (
            libraries::makes_needed(db.config, &record.resolved, record.reference_flags),
            libraries::has_own_address(&record.resolved),
        );
        let summary = (is_library && uses != (false, false)).then_some((record.winner, uses));
        (chunks.map(|chunks| (record.winner, chunks)), summary)
    };
    let ((old_chunks, old_summary), (new_chunks, new_summary)) = (dependencies(old), dependencies(new));
    if old_chunks != new_chunks {
        let winners = old_chunks.into_iter().chain(new_chunks).map(|(file, _)| file);
        worklist.extend(winners.filter(|&file| db.is_loaded(file)).map(Task::Rewrite));
    }
    if old_summary != new_summary {
        worklist.extend(old_summary.into_iter().chain(new_summary).map(|(file, _)| Task::Summarize(file)));
    }
}

/// Whether any of a library's variables is copied. A library adds no dynamic relocations but copy
/// relocations.
fn has_copies(db: &Database, library: FileId) -> bool {
    db.stored_chunks(library).iter().any(|chunk| chunk.part == SyntheticSection::RelaDynSymbol.part())
}

fn follow_users(
    db: &Database,
    worklist: &mut Worklist,
    symbol_id: SymbolId,
    old: &SymbolRecord,
    new: &SymbolRecord,
) {
    let summary = |record: &SymbolRecord| {
        libraries::dependencies(record.winner, record.resolved.flags, record.reference_flags)
    };
    let changes_summaries = summary(old) != summary(new);
    let changes_plans = plan::dependencies(old.resolved.flags) != plan::dependencies(new.resolved.flags);
    let is_shadowed =
        |record: &SymbolRecord| libraries::is_shadowed(record.resolved.flags, record.reference_flags);
    let changes_shadow = is_shadowed(old) != is_shadowed(new);
    if !changes_summaries && !changes_plans && !changes_shadow {
        return;
    }
    for user in db.state.users(symbol_id) {
        let (file, symbol_kind) = (user.file(), user.ref_info().kind());
        let may_import =
            matches!(symbol_kind, SymbolKind::Undefined | SymbolKind::WeakUndefined | SymbolKind::Common)
                && imports_unused(db.config);
        let has_live_use =
            || may_import || db.records_of(file, symbol_id).any(|(_, record)| !record.needs.is_empty());
        if changes_summaries
            && matches!(symbol_kind, SymbolKind::UndefinedInLibrary | SymbolKind::WeakUndefinedInLibrary)
            || changes_shadow && symbol_kind == SymbolKind::Shared
        {
            worklist.add(Task::Summarize(file));
        } else if changes_plans && symbol_kind.is_in_object() && !worklist.is_replaced(file) && has_live_use()
        {
            worklist.add(Task::Rewrite(file));
        }
    }
}
