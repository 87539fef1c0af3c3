//! Resolves again the symbols whose lists of users have changed.
//!
//! It takes the worklist's symbols. For each it chooses the COMDAT owner and the winner from the whole list
//! of users, by the full link's rules, and then describes the symbol from the winner's file. A file that
//! gains or loses a COMDAT group is added to the worklist. [`super::invalidate`] derives all other work from
//! the changed symbols.

use super::arrays;
use super::database::{Database, for_each_difference};
use super::files::{OpenFile, OpenFiles};
use super::members::{is_lazy, searched_file, stored_symbols};
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, SymbolId, SymbolRefIndex};
use crate::base::key::Key;
use crate::checks::symbols::is_exclusive;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::records::{SymbolRefRecord, SymbolUser, symbol_ref_records};
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use crate::stages::resolve::search::load_order;
use crate::stages::resolve::winner::{
    BEATEN_COMMON, Claim, can_tie, group_claim, library_beats_common, order_decides,
};
use foldhash::HashMap;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// `relisted` are the symbols that a version script or dynamic list has begun or ceased to name.
pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    relisted: &[Key],
) -> Result<(), FullLinkReason> {
    let winners = relisted
        .iter()
        .filter_map(|&key| db.state.find(key))
        .map(|symbol_id| db.state.symbol(symbol_id).winner);
    worklist.extend(winners.filter(|&file| db.is_loaded(file)).map(Task::Rewrite));
    choose_groups(db, open_files, worklist)?;
    let bounds = arrays::note_emptied(db, open_files, worklist);

    // A rewritten file may have changed a variable's size or value, on which a common symbol depends.
    for file in worklist.rewritten().clone() {
        let object = &open_files[&file].object;
        let symbol_ids = object.common_extents().map(|symbol_ref| object.symbol_refs[symbol_ref].symbol_id);
        let has_common =
            |&symbol_id: &SymbolId| users_of_kind(db, symbol_id, SymbolKind::Common).next().is_some();
        worklist.extend(symbol_ids.filter(has_common).map(Task::Resolve));
    }

    // The files whose won symbols have to be described again.
    let mut winners: BTreeSet<FileId> = worklist.rewritten().clone();
    let mut order = None;
    for symbol_id in worklist.symbols() {
        let old = *db.state.symbol(symbol_id);
        let (mut winner, mut info, mut reference_flags) = choose_winner(db, symbol_id);
        winner = break_tie(db, open_files, symbol_id, info.kind(), winner, &mut order)?;
        if info.kind() == SymbolKind::Common
            && users_of_kind(db, symbol_id, SymbolKind::Weak).next().is_none()
            && let Some(library) = library_over_common(db, open_files, symbol_id, reference_flags)?
        {
            (winner, info) = (library, RefInfo::of(SymbolKind::Shared));
            reference_flags |= BEATEN_COMMON;
        }
        worklist.extend(rivals(db, symbol_id, info.kind()).into_iter().map(Task::Check));
        db.change_symbol(symbol_id, |record| {
            (record.winner, record.winner_info, record.reference_flags) = (winner, info, reference_flags)
        });
        if winner == FileId::NONE {
            db.redescribe(symbol_id, ResolvedSymbol::default());
        } else if (winner, info, reference_flags) != (old.winner, old.winner_info, old.reference_flags)
            || old.resolved.common_alignment_log != 0
            || has_commons(db, symbol_id, info.kind())
        {
            winners.insert(winner);
        }
    }
    winners.extend(
        bounds
            .into_iter()
            .map(|symbol_id| db.state.symbol(symbol_id).winner)
            .filter(|&file| file != FileId::NONE),
    );
    describe(db, open_files, &Vec::from_iter(winners))?;
    for (alias, resolved) in db.config.script_symbols.typed_aliases(|key| db.state.resolved_of(key)) {
        db.change_symbol(db.state.find(alias).expect("it is resolved"), |record| record.resolved = resolved);
    }
    let is_absolute_in_input = |key| {
        let record = db.state.symbol(db.state.find(key)?);
        let is_in_object = record.kind().is_own_definition() && record.kind() != SymbolKind::Assigned;
        is_in_object.then(|| record.resolved.flags.contains(SymbolFlags::ABSOLUTE))
    };
    for (key, is_absolute) in db.config.script_symbols.absolute_flags(&is_absolute_in_input) {
        let Some(symbol_id) = db.state.find(key) else { continue };
        let mut resolved = db.state.symbol(symbol_id).resolved;
        if resolved.flags.contains(SymbolFlags::LINKER)
            && resolved.flags.contains(SymbolFlags::ABSOLUTE) != is_absolute
        {
            resolved.flags.toggle(SymbolFlags::ABSOLUTE);
            db.redescribe(symbol_id, resolved);
        }
    }
    Ok(())
}

/// Decides who owns each COMDAT group, and so which definitions are discarded.
fn choose_groups(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
) -> Result<(), FullLinkReason> {
    for symbol_id in worklist.symbols() {
        let claims = db
            .state
            .users(symbol_id)
            .iter()
            .filter_map(|user| group_claim(user.ref_info(), db.rank(user.file())));
        let owner = claims.min().map_or(FileId::NONE, |rank| db.link_order.order[rank]);
        let old = db.state.symbol(symbol_id).group_owner;
        if owner != old {
            db.change_symbol(symbol_id, |record| record.group_owner = owner);
            worklist.extend([old, owner].into_iter().filter(|&file| db.is_loaded(file)).map(Task::Rewrite));
        }
    }
    let files: Vec<FileId> = worklist.rewritten().iter().copied().collect();
    db.check_size(files.iter().copied())?;
    open_files.open_sections(db, &files)?;
    for file in files.into_iter().filter(|file| !open_files[file].is_partial) {
        let records = symbol_ref_records(&open_files[&file].object, &open_files[&file].order, None);
        let key = |record: &SymbolRefRecord| (record.key(), record.ref_info.is_discarded());
        for_each_difference(db.stored_records(file), &records, key, |record, _| {
            worklist.add(Task::Resolve(record.symbol_id))
        });
        db.set_records(file, records);
    }
    Ok(())
}

/// A user's `RefInfo`, with whether its definition is in a discarded group. Lists of users omit that flag, so
/// it is read from the file's records.
fn final_ref_info(db: &Database, symbol_id: SymbolId, user: SymbolUser) -> RefInfo {
    if !user.ref_info().kind().is_own_definition() {
        return user.ref_info();
    }
    let ref_infos = db.records_of(user.file(), symbol_id).map(|(_, record)| record.ref_info);
    ref_infos
        .filter(|ref_info| ref_info.with_discarded(false) == user.ref_info())
        .min()
        .expect("a file's records match the lists")
}

fn choose_winner(db: &Database, symbol_id: SymbolId) -> (FileId, RefInfo, ReferenceFlags) {
    let (mut best, mut reference_flags) = (None::<Claim>, ReferenceFlags::empty());
    for &user in db.state.users(symbol_id) {
        reference_flags |= user.ref_info().reference_flags();
        let leading = |ref_info| {
            Claim::new(ref_info, db.rank(user.file()), SymbolRefIndex(0))
                .filter(|&claim| best.is_none_or(|best| claim < best))
        };
        // Being discarded only weakens a claim, so that is looked up only for a claim that would otherwise
        // lead.
        best = leading(user.ref_info()).and_then(|_| leading(final_ref_info(db, symbol_id, user))).or(best);
    }
    match best {
        Some(claim) => (db.link_order.order[claim.rank()], RefInfo::of(claim.kind()), reference_flags),
        None => (FileId::NONE, RefInfo::of(SymbolKind::Lazy), reference_flags),
    }
}

/// The file that wins a symbol, given the one with the least claim. `order` is the order in which files are
/// loaded, once it has been needed.
fn break_tie(
    db: &mut Database,
    open_files: &mut OpenFiles,
    symbol_id: SymbolId,
    symbol_kind: SymbolKind,
    least: FileId,
    order: &mut Option<HashMap<FileId, usize>>,
) -> Result<FileId, FullLinkReason> {
    db.state.root.ties.remove(&symbol_id);
    if !can_tie(db.config.settings, symbol_kind) || !is_lazy(db, least) {
        return Ok(least);
    }
    let users = db.state.users(symbol_id).iter().filter(|user| user.ref_info().kind() == symbol_kind);
    let kept = users.filter(|&&user| !final_ref_info(db, symbol_id, user).is_discarded());
    let tied: Vec<FileId> = kept.map(|user| user.file()).collect();
    if tied.iter().all(|&file| file == least) {
        return Ok(least);
    }
    open_files.open(db, [least])?;
    let opened = &open_files[&least];
    if !opened.symbol_refs_of(symbol_id).all(|symbol_ref| order_decides(&opened.object, symbol_ref)) {
        return Ok(least);
    }
    db.state.root.ties.insert(symbol_id);
    let order = order.get_or_insert_with(|| {
        let loaded = db.link_order.order.iter().filter(|&&file| db.is_loaded(file));
        let files: Vec<_> = loaded.map(|&file| searched_file(db, file)).collect();
        load_order(db.config.settings, &files, |file| stored_symbols(db, file))
    });
    Ok(tied.into_iter().min_by_key(|file| order[file]).unwrap_or(least))
}

fn users_of_kind(
    db: &Database,
    symbol_id: SymbolId,
    symbol_kind: SymbolKind,
) -> impl Iterator<Item = FileId> {
    let users = db.state.users(symbol_id).iter();
    users.filter(move |user| user.ref_info().kind() == symbol_kind).map(|user| user.file())
}

/// Whether there are common symbols for a winner of this kind to absorb.
fn has_commons(db: &Database, symbol_id: SymbolId, symbol_kind: SymbolKind) -> bool {
    symbol_kind.absorbs_commons() && users_of_kind(db, symbol_id, SymbolKind::Common).next().is_some()
}

/// The shared library, if any, that takes a symbol from its common symbols.
fn library_over_common(
    db: &mut Database,
    open_files: &mut OpenFiles,
    symbol_id: SymbolId,
    reference_flags: ReferenceFlags,
) -> Result<Option<FileId>, FullLinkReason> {
    let Some(library) = users_of_kind(db, symbol_id, SymbolKind::Shared).min_by_key(|&file| db.rank(file))
    else {
        return Ok(None);
    };
    open_files.open(db, [library])?;
    let opened = &open_files[&library];
    let definition = opened
        .symbol_refs_of(symbol_id)
        .find(|&index| opened.object.symbol_refs[index].ref_info.kind() == SymbolKind::Shared);
    Ok(definition
        .filter(|&index| library_beats_common(&opened.object, index, reference_flags))
        .map(|_| library))
}

/// The files whose definitions are as strong as the winner's, if there are several. The checks decide whether
/// that is a duplicate symbol.
fn rivals(db: &Database, symbol_id: SymbolId, symbol_kind: SymbolKind) -> Vec<FileId> {
    let is_rival = |other| other == symbol_kind || other == SymbolKind::Alias;
    let definers = db.state.users(symbol_id).iter().filter(|user| is_rival(user.ref_info().kind()));
    if !is_exclusive(db.config, symbol_kind) || definers.clone().nth(1).is_none() {
        return Vec::new();
    }
    let kept: Vec<_> = definers
        .filter(|&&user| !final_ref_info(db, symbol_id, user).is_discarded())
        .map(|user| user.file())
        .collect();
    if kept.len() > 1 { kept } else { Vec::new() }
}

/// Describes every symbol that these files have won.
fn describe(db: &mut Database, open_files: &mut OpenFiles, files: &[FileId]) -> Result<(), FullLinkReason> {
    open_files.refresh_resolutions(db, files)?;
    let describe = |OpenFile { object, object_resolution, .. }: &OpenFile| {
        let described = object_resolution.won().map(|symbol_ref| {
            let symbol_id = object.symbol_refs[symbol_ref].symbol_id;
            let resolved = ResolvedSymbol::describe(
                db.config,
                &db.orphans,
                object,
                symbol_ref,
                db.state.symbol(symbol_id).reference_flags,
            );
            (symbol_id, resolved, object.symbol_ref_name(symbol_ref))
        });
        described.collect::<Vec<_>>()
    };
    let opened: Vec<_> = files.iter().map(|file| &open_files[file]).collect();
    for (symbol_id, mut resolved, name) in
        opened.into_par_iter().map(describe).collect::<Vec<_>>().into_iter().flatten()
    {
        if has_commons(db, symbol_id, db.state.symbol(symbol_id).kind()) {
            absorb_commons(db, open_files, symbol_id, &mut resolved)?;
        }
        if resolved.flags.contains(SymbolFlags::LINKER)
            && !db.state.symbol(symbol_id).resolved.flags.contains(SymbolFlags::LINKER)
        {
            db.state.root.linker_symbols.push((symbol_id, name.to_vec()));
        }
        db.redescribe(symbol_id, resolved);
    }
    Ok(())
}

fn absorb_commons(
    db: &mut Database,
    open_files: &mut OpenFiles,
    symbol_id: SymbolId,
    resolved: &mut ResolvedSymbol,
) -> Result<(), FullLinkReason> {
    let users = db.state.users(symbol_id).iter().filter(|user| {
        matches!(user.ref_info().kind(), SymbolKind::Common | SymbolKind::Shared | SymbolKind::InDependency)
    });
    let files: Vec<FileId> = users.map(|user| user.file()).collect();
    open_files.open(db, files.iter().copied())?;
    for opened in files.iter().map(|file| &open_files[file]) {
        let extents = opened.symbol_refs_of(symbol_id).filter(|&index| opened.object.is_common_extent(index));
        extents.for_each(|index| resolved.absorb_common(&opened.object, index));
    }
    Ok(())
}
