//! Enters the changed files in their symbols' lists of users, and finds which archive members come and go.
//!
//! It takes the [`Changes`], and gives the first [`Worklist`]: the files to rewrite or drop, and the symbols
//! to resolve because their lists changed.
//!
//! What a reference loads depends only on the files that define its symbol, and each loaded member stores the
//! reference that loaded it. So most edits need a look at only the symbols that they touch. If force-loading
//! is involved, or the link is or may become disputed (see [`members`]), [`members::load`] runs again over the stored records.

use super::changes::Changes;
use super::database::{Database, for_each_difference};
use super::files::OpenFiles;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, Rank, SymbolId};
use crate::base::id_vec::IdSlice;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::state::records::{
    FileFlags, SymbolRefRecord, SymbolUser, library_symbol_ids, symbol_ref_records,
};
use crate::input::intermediate_code::has_intermediate_code;
use crate::input::{Format, Source};
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use crate::stages::resolve::force_load::describe_forced_member;
use crate::stages::resolve::members::{
    self, Demand, ExtractReason, FirstDefinition, LoadStage, Loaded, MemberSource, UndefinedRef,
};
use crate::stages::resolve::search::SearchedFile;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::Result;
use std::cell::RefCell;
use std::collections::BTreeSet;

/// A user that joins or leaves a symbol's list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    symbol_id: SymbolId,
    user: SymbolUser,
    is_added: bool,
}

pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    changes: &Changes,
) -> Result<Worklist, FullLinkReason> {
    let mut tasks = Worklist::default();
    let worklist = &mut tasks;
    // Archives may hold anything, and what is not an object defines nothing.
    let edited = changes.changed.iter().chain(&changes.added).copied();
    let (readable, unreadable): (Vec<(FileId, Source)>, Vec<_>) =
        edited.partition(|(_, source)| !source.is_lazy() || Format::of(source.bytes) != Format::Script);
    if db.config.options.plugin.is_some() && readable.iter().any(|(_, source)| has_intermediate_code(source))
    {
        return Err(FullLinkReason::Unsupported("intermediate code".into()));
    }
    db.check_size(readable.iter().map(|&(file, _)| file).filter(|&file| db.is_loaded(file)))?;
    for &file in changes.removed.iter().chain(changes.changed.iter().map(|(file, _)| file)) {
        set_library_symbol_ids(db, file, &[]);
    }
    if let [(file, source)] = readable[..]
        && !db.is_library(file)
    {
        open_files.expect_single_object(&source);
    }
    open_files.open(db, readable.iter().map(|&(file, _)| file))?;

    let mut edits = Vec::new();
    let mut must_reload = false;
    for file in changes.removed.iter().copied().chain(unreadable.iter().map(|&(file, _)| file)) {
        must_reload |= db.state.file(file).extract_reason.stage == LoadStage::FORCED;
        db.state.change_file(file, |record, _| record.flags.remove(FileFlags::FORCED));
        set_reason(db, worklist, file, ExtractReason::default());
        replace_records(db, file, Vec::new(), &mut edits);
    }
    for &(file, source) in &readable {
        let is_forced = source.is_lazy()
            && crate::stages::resolve::force_load::is_forced(
                db.config,
                &source,
                open_files[&file].object.holds_list_entries,
            );
        must_reload |= is_forced != db.state.file(file).flags.contains(FileFlags::FORCED);
        db.state.change_file(file, |record, _| record.flags.set(FileFlags::FORCED, is_forced));
        if !source.is_lazy() {
            set_reason(
                db,
                worklist,
                file,
                ExtractReason { stage: LoadStage::DIRECT, by: file, symbol_id: SymbolId::NONE },
            );
        }
        if db.is_loaded(file) {
            worklist.add(Task::Rewrite(file));
        }
        renew_records(db, open_files, file, &mut edits);
        set_library_symbol_ids(db, file, &library_symbol_ids(&open_files[&file].object));
    }
    apply(db, worklist, &mut edits);
    // A member can begin or cease to give a common symbol its value with no change to its records.
    must_reload |= readable.iter().any(|&(file, _)| {
        (stage(db, file) != LoadStage::DIRECT || db.state.root.is_disputed)
            && db.records(file).iter().any(|record| {
                record.ref_info.kind().defines() && has_demand(db, record.symbol_id, Demand::InitialValue)
            })
    });

    // Any reference to a member can change the order in which members are loaded.
    let concerns_member = |edit: &Edit| {
        is_lazy(db, edit.user.file()) && edit.user.ref_info().kind().defines()
            || definers(db, edit.symbol_id).any(|file| is_lazy(db, file))
    };
    let root = &db.state.root;
    if (root.is_disputed || !root.ties.is_empty())
        && (changes.is_regrouped || edits.iter().any(concerns_member))
    {
        must_reload |= root.is_disputed;
        worklist.extend(root.ties.iter().copied().map(Task::Resolve));
    }

    if must_reload || !adjust(db, open_files, worklist, edits)? {
        reload(db, open_files, worklist)?;
    }
    Ok(tasks)
}

/// Brings the hashes of the members that have been loaded or dropped into line with that.
pub fn rehash(db: &mut Database, worklist: &Worklist, removed: &[FileId], clock: i64) {
    let removed: HashSet<_> = removed.iter().collect();
    let is_stale = |file: &FileId| {
        db.state.file(*file).flags.contains(FileFlags::PARTLY_HASHED) == db.is_loaded(*file)
            && !removed.contains(file)
    };
    let stale: Vec<_> =
        worklist.replaced().filter(is_stale).filter_map(|file| Some((file, db.source(file)?))).collect();
    db.state.rehash(stale.into_iter(), clock);
}

fn set_library_symbol_ids(db: &mut Database, file: FileId, symbol_ids: &[SymbolId]) {
    db.state.change_file(file, |record, store| {
        record.library_symbol_ids = store.replace(record.library_symbol_ids, symbol_ids)
    });
}

fn set_reason(db: &mut Database, worklist: &mut Worklist, file: FileId, reason: ExtractReason) {
    match (db.is_loaded(file), reason.is_loaded()) {
        (false, true) => worklist.add(Task::Rewrite(file)),
        (true, false) => worklist.add(Task::Drop(file)),
        _ => {}
    }
    if db.state.file(file).extract_reason.stage != reason.stage {
        db.state.root.force_loaded.retain(|&(other, _)| other != file);
        let source = (reason.stage == LoadStage::FORCED).then(|| db.source(file)).flatten();
        db.state
            .root
            .force_loaded
            .extend(source.map(|source| (file, describe_forced_member(source, &db.config.naming))));
    }
    db.state.change_file(file, |record, _| record.extract_reason = reason);
}

/// Renews a file's records: all of its `SymbolRef`s if it is loaded, and otherwise only its definitions, as
/// lazy ones. Adds the differences to `edits`.
fn renew_records(db: &mut Database, open_files: &OpenFiles, file: FileId, edits: &mut Vec<Edit>) {
    let whole = open_files.get(&file).map(|opened| symbol_ref_records(&opened.object, &opened.order, None));
    let mut records = whole.unwrap_or_else(|| db.records(file).to_vec());
    if !db.is_loaded(file) {
        records = SymbolRefRecord::lazy_symbols(
            records.iter().filter(|record| record.ref_info.kind().defines()).map(|record| record.symbol_id),
        );
    }
    replace_records(db, file, records, edits);
}

fn replace_records(db: &mut Database, file: FileId, records: Vec<SymbolRefRecord>, edits: &mut Vec<Edit>) {
    for_each_difference(db.records(file), &records, SymbolRefRecord::key, |record, is_added| {
        edits.push(Edit {
            symbol_id: record.symbol_id,
            user: SymbolUser::new(file, record.ref_info),
            is_added,
        });
    });
    db.set_records(file, records);
}

/// Applies `edits` to the lists of users, and has those symbols resolved. Leaves `edits` sorted by symbol.
fn apply(db: &mut Database, worklist: &mut Worklist, edits: &mut [Edit]) {
    edits.sort_unstable();
    for edits in edits.chunk_by(|a, b| a.symbol_id == b.symbol_id) {
        let symbol_id = edits[0].symbol_id;
        let users =
            |is_added| edits.iter().filter(move |edit| edit.is_added == is_added).map(|edit| edit.user);
        let mut list: Vec<_> = db.state.users(symbol_id).iter().copied().chain(users(true)).collect();
        list.sort();
        let mut leaving = users(false).peekable();
        list.retain(|user| leaving.next_if_eq(user).is_none());
        assert!(leaving.next().is_none(), "a file's records match the lists");
        let users = db.state.store.replace(db.state.symbol(symbol_id).users, &list);
        db.change_symbol(symbol_id, |record| record.users = users);
        worklist.add(Task::Resolve(symbol_id));
    }
}

pub fn searched_file(db: &Database, id: FileId) -> SearchedFile {
    let input = if id == FileId::INTERNAL { db.config.internal_file().0.source.input } else { db.input(id) };
    SearchedFile { id, input, is_member: is_lazy(db, id) }
}

pub fn stored_symbols(db: &Database, file: FileId) -> Vec<(SymbolId, RefInfo)> {
    db.records(file).iter().map(|record| (record.symbol_id, record.ref_info)).collect()
}

pub fn is_lazy(db: &Database, file: FileId) -> bool {
    db.state.file(file).flags.contains(FileFlags::LAZY)
}

fn stage(db: &Database, file: FileId) -> LoadStage {
    db.state.file(file).extract_reason.stage
}

fn definers(db: &Database, symbol_id: SymbolId) -> impl Iterator<Item = FileId> {
    db.state
        .users(symbol_id)
        .iter()
        .filter(|entry| entry.ref_info().kind().defines())
        .map(|entry| entry.file())
}

fn has_demand(db: &Database, symbol_id: SymbolId, demand: Demand) -> bool {
    db.state
        .users(symbol_id)
        .iter()
        .any(|user| Demand::of(db.config.settings, user.ref_info()) == Some(demand))
}

fn first_library(db: &Database, symbol_id: SymbolId) -> Option<Rank> {
    definers(db, symbol_id).filter(|&file| db.is_library(file)).map(|file| db.rank(file)).min()
}

fn first_definer(db: &Database, symbol_id: SymbolId) -> Option<FirstDefinition> {
    let file = definers(db, symbol_id).min_by_key(|&file| db.rank(file))?;
    Some(FirstDefinition {
        file,
        rank: db.rank(file),
        is_contested: definers(db, symbol_id).any(|other| other != file),
    })
}

/// See [`MemberSource::has_rival`].
fn has_rival(db: &Database, symbol_id: SymbolId, is_loaded: impl Fn(FileId) -> bool) -> bool {
    let first = first_definer(db, symbol_id).map(|first_definition| first_definition.file);
    definers(db, symbol_id).any(|file| Some(file) != first && is_loaded(file) && !db.is_library(file))
}

/// The fast path: loads and drops members by looking only at the edited symbols. Returns `false` if
/// [`reload`] has to decide: force-loading or a dispute is involved, or some members may only be
/// keeping each other loaded.
///
/// This has to reach the same result as [`members::load`], so a change to that rule belongs here too.
fn adjust(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    mut edits: Vec<Edit>,
) -> Result<bool, FullLinkReason> {
    // The loaded members whose stored `ExtractReason` no longer holds.
    let mut doubtful = BTreeSet::new();
    // Each round may go over the same lists again, so a long chain of members is left to `reload`.
    let (mut steps, max_steps) = (0, 4 * db.state.root.symbols.length as usize);
    for round in 0.. {
        if round > 0 {
            let lists = edits.chunk_by(|a, b| a.symbol_id == b.symbol_id);
            steps += doubtful.len()
                + lists.map(|edits| db.state.symbol(edits[0].symbol_id).users.len()).sum::<usize>();
        }
        if steps > max_steps {
            break;
        }
        let mut flipped = Vec::new();
        for edits in edits.chunk_by(|a, b| a.symbol_id == b.symbol_id) {
            if !adjust_symbol(db, worklist, edits, &mut doubtful, &mut flipped) {
                // Undo this round's loads: the records of those members are still lazy ones.
                flipped.into_iter().for_each(|file| set_reason(db, worklist, file, ExtractReason::default()));
                return Ok(false);
            }
        }
        if flipped.is_empty() {
            flipped.extend(doubtful.extract_if(.., |&member| is_unreferenced(db, member)));
            flipped.iter().for_each(|&member| set_reason(db, worklist, member, ExtractReason::default()));
        }
        if flipped.is_empty() && !adopt(db, worklist, &mut doubtful) {
            return Ok(doubtful.is_empty());
        }
        db.reach(&flipped)?;
        open_files
            .open(db, flipped.iter().copied().filter(|&file| db.is_loaded(file)).collect::<Vec<_>>())?;
        edits.clear();
        flipped.into_iter().for_each(|file| renew_records(db, open_files, file, &mut edits));
        apply(db, worklist, &mut edits);
    }
    Ok(false)
}

/// Follows the `edits` of one symbol. Adds the member that it now loads to `loaded`, and those that it no
/// longer loads to `doubtful`. Returns `false` if [`reload`] has to decide.
fn adjust_symbol(
    db: &mut Database,
    worklist: &mut Worklist,
    edits: &[Edit],
    doubtful: &mut BTreeSet<FileId>,
    loaded: &mut Vec<FileId>,
) -> bool {
    let symbol_id = edits[0].symbol_id;
    let symbol_kind = |edit: &Edit| edit.user.ref_info().kind();
    let left = edits
        .iter()
        .filter(|edit| symbol_kind(edit).defines() && !edit.is_added)
        .map(|edit| edit.user.file());
    let members: Vec<FileId> =
        definers(db, symbol_id).chain(left).filter(|&file| is_lazy(db, file)).collect();
    let is_walk = |symbol_kind| symbol_kind == SymbolKind::ListWalk;
    let is_walked = || {
        edits.iter().map(symbol_kind).any(is_walk)
            || db.state.users(symbol_id).iter().any(|entry| is_walk(entry.ref_info().kind()))
    };
    let is_direct = |file: &FileId| stage(db, *file) == LoadStage::DIRECT;
    let is_selective = || {
        has_demand(db, symbol_id, Demand::InitialValue)
            || has_demand(db, symbol_id, Demand::OwnDefinition) && first_library(db, symbol_id).is_some()
    };
    if !members.iter().all(is_direct)
        && (is_walked()
            || is_selective()
            || members.iter().any(|member| !is_direct(member) && db.is_loaded(*member)))
    {
        return false;
    }
    doubtful.extend(members.iter().copied().filter(|member| {
        let reason = db.state.file(*member).extract_reason;
        is_direct(member)
            && reason.symbol_id == symbol_id
            && !loads_directly(db, reason.by, symbol_id, *member)
    }));

    let Some(first_definition) = (!members.is_empty())
        .then(|| first_definer(db, symbol_id))
        .flatten()
        .filter(|first_definition| !is_direct(&first_definition.file))
    else {
        return true;
    };
    let must_wait = |&file: &FileId| first_definition.must_wait(db.rank(file));
    let loads =
        |&file: &FileId| is_direct(&file) && loads_directly(db, file, symbol_id, first_definition.file);
    let Some(by) = referrers(db, symbol_id).find(loads) else {
        let is_met = |file: FileId| members::is_met(first_library(db, symbol_id), db.rank(file));
        return referrers(db, symbol_id).all(|file| must_wait(&file) && is_met(file));
    };
    set_reason(
        db,
        worklist,
        first_definition.file,
        ExtractReason { stage: LoadStage::DIRECT, by, symbol_id },
    );
    loaded.push(first_definition.file);
    true
}

/// The loaded files with a reference to the symbol that can load a member.
fn referrers(db: &Database, symbol_id: SymbolId) -> impl Iterator<Item = FileId> {
    db.state
        .users(symbol_id)
        .iter()
        .filter(|entry| entry.ref_info().kind().loads_members())
        .map(|entry| entry.file())
}

/// Looks for another reference that keeps each doubtful member loaded. Returns whether it found any.
fn adopt(db: &mut Database, worklist: &mut Worklist, doubtful: &mut BTreeSet<FileId>) -> bool {
    let count = doubtful.len();
    let mut sure = HashSet::default();
    for member in doubtful.clone() {
        if let Some(reason) = other_reason(db, member, doubtful, &mut sure) {
            set_reason(db, worklist, member, reason);
            doubtful.remove(&member);
        }
    }
    doubtful.len() < count
}

/// Whether a member is not force-loaded, and no other loaded file has a reference that could load it.
fn is_unreferenced(db: &Database, member: FileId) -> bool {
    let is_asked_for = |symbol_id| {
        referrers(db, symbol_id).any(|file| file != member)
            && first_definer(db, symbol_id).is_some_and(|first_definition| first_definition.file == member)
    };
    !db.state.file(member).flags.contains(FileFlags::FORCED)
        && !db
            .records(member)
            .iter()
            .any(|record| record.ref_info.kind().defines() && is_asked_for(record.symbol_id))
}

/// Whether `referrer` has a reference to the symbol that loads `member` beyond dispute.
fn loads_directly(db: &Database, referrer: FileId, symbol_id: SymbolId, member: FileId) -> bool {
    let is_reference = |entry: &SymbolUser| {
        entry.file() == referrer
            && entry.ref_info().kind().loads_members()
            && entry.ref_info().kind() != SymbolKind::ListWalk
    };
    db.state.users(symbol_id).iter().any(is_reference)
        && first_definer(db, symbol_id).is_some_and(|first_definition| {
            first_definition.file == member && !first_definition.must_wait(db.rank(referrer))
        })
        && !(is_lazy(db, referrer) && has_rival(db, symbol_id, |file| db.is_loaded(file)))
}

/// Another reference that loads `member`, from a file that was not itself loaded by way of any in `doubtful`.
/// `sure` remembers such files.
fn other_reason(
    db: &Database,
    member: FileId,
    doubtful: &BTreeSet<FileId>,
    sure: &mut HashSet<FileId>,
) -> Option<ExtractReason> {
    let mut is_sure = |file: FileId| {
        let chain = std::iter::successors(Some(file), |&file| {
            Some(db.state.file(file).extract_reason.by).filter(|&by| by != file)
        });
        let mut unknown = Vec::new();
        let holds = (chain.take_while(|file| !sure.contains(file)).inspect(|&file| unknown.push(file)))
            .all(|file| stage(db, file) == LoadStage::DIRECT && !doubtful.contains(&file));
        sure.extend(unknown.into_iter().filter(|_| holds));
        holds
    };
    db.records(member).iter().filter(|record| record.ref_info.kind().defines()).find_map(|record| {
        let by = referrers(db, record.symbol_id)
            .find(|&file| is_sure(file) && loads_directly(db, file, record.symbol_id, member))?;
        Some(ExtractReason { stage: LoadStage::DIRECT, by, symbol_id: record.symbol_id })
    })
}

/// The slow path: runs the full link's rule over all files, and applies the difference.
fn reload(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
) -> Result<(), FullLinkReason> {
    let order = db.link_order.order.clone();
    let given: Vec<FileId> = order.iter().copied().filter(|&file| !is_lazy(db, file)).collect();
    let force_loaded =
        order.iter().copied().filter(|&file| db.state.file(file).flags.contains(FileFlags::FORCED)).collect();
    let count = db.link_order.ranks.len();
    let Loaded { extract_reasons, is_disputed } = members::load(
        db.config.settings,
        &mut StoredMembers { db, open_files, first_definitions: RefCell::default() },
        count,
        &given,
        force_loaded,
    )?;
    db.state.root.is_disputed = is_disputed;
    let is_flipped = |&file: &FileId| db.is_loaded(file) != extract_reasons[file].is_loaded();
    db.reach(&Vec::from_iter(order.iter().copied().filter(is_flipped)))?;
    let mut edits = Vec::new();
    for file in order {
        let was_loaded = db.is_loaded(file);
        set_reason(db, worklist, file, extract_reasons[file]);
        if was_loaded != db.is_loaded(file) {
            renew_records(db, open_files, file, &mut edits);
        }
    }
    apply(db, worklist, &mut edits);
    Ok(())
}

/// Answers [`members::load`] from the stored records. It opens only the members that were not loaded before.
struct StoredMembers<'a, 'b, 'c> {
    db: &'a mut Database<'b>,
    open_files: &'a mut OpenFiles<'c>,
    /// A cache.
    first_definitions: RefCell<HashMap<SymbolId, Option<FirstDefinition>>>,
}

impl MemberSource for StoredMembers<'_, '_, '_> {
    fn rank(&self, file: FileId) -> Rank {
        self.db.rank(file)
    }

    fn first_definition(&self, symbol_id: SymbolId) -> Option<FirstDefinition> {
        *self
            .first_definitions
            .borrow_mut()
            .entry(symbol_id)
            .or_insert_with(|| first_definer(self.db, symbol_id))
    }

    fn holders(&self, symbol_id: SymbolId) -> Vec<FileId> {
        definers(self.db, symbol_id).collect()
    }

    fn files(&self) -> Vec<SearchedFile> {
        self.db.link_order.order.iter().map(|&file| searched_file(self.db, file)).collect()
    }

    fn is_library(&self, file: FileId) -> bool {
        self.db.is_library(file)
    }

    fn defining_members(&mut self, symbol_id: SymbolId) -> Vec<FileId> {
        let mut members: Vec<_> =
            definers(self.db, symbol_id).filter(|&file| is_lazy(self.db, file)).collect();
        members.sort_unstable_by_key(|&file| self.db.rank(file));
        members
    }

    fn has_rival(&self, symbol_id: SymbolId, extract_reasons: &IdSlice<FileId, ExtractReason>) -> bool {
        has_rival(self.db, symbol_id, |file| extract_reasons[file].is_loaded())
    }

    fn symbols(&mut self, file: FileId) -> Result<Vec<(SymbolId, RefInfo)>> {
        if !self.db.is_loaded(file) {
            self.open_files.open(self.db, [file])?;
        }
        Ok(self
            .open_files
            .get(&file)
            .map_or_else(|| stored_symbols(self.db, file), |opened| opened.object.symbols_by_id()))
    }

    fn forget_unloaded(&mut self, _: &IdSlice<FileId, ExtractReason>) {}

    fn gives_initial_value(&mut self, member: FileId, symbol_id: SymbolId) -> Result<bool> {
        self.open_files.open(self.db, [member])?;
        let opened = &self.open_files[&member];
        if opened.object.has_intermediate_code {
            return Err(opened.object.source.error("only a full link can look into intermediate code"));
        }
        Ok(opened
            .symbol_refs_of(symbol_id)
            .any(|symbol_ref| members::gives_initial_value(&opened.object, symbol_ref)))
    }

    fn is_defined_by_object(
        &self,
        UndefinedRef { symbol_id, demand, .. }: UndefinedRef,
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> bool {
        // A member that has only now been loaded still has lazy records, but is open.
        let beats_common = |user: &SymbolUser| match self.open_files.get(&user.file()) {
            Some(opened) => opened
                .symbol_refs_of(symbol_id)
                .any(|symbol_ref| opened.object.symbol_refs[symbol_ref].ref_info.kind().beats_common()),
            None => user.ref_info().kind().beats_common(),
        };
        self.db.state.users(symbol_id).iter().any(|user| {
            user.ref_info().kind().defines()
                && extract_reasons[user.file()].is_loaded()
                && !self.db.is_library(user.file())
                && (demand != Demand::InitialValue || beats_common(user))
        })
    }

    fn first_library(&self, symbol_id: SymbolId) -> Option<Rank> {
        first_library(self.db, symbol_id)
    }

    fn references(
        &mut self,
        files: &[FileId],
        _: &IdSlice<FileId, ExtractReason>,
    ) -> Result<Vec<UndefinedRef>> {
        let unloaded: Vec<FileId> = files.iter().copied().filter(|&file| !self.db.is_loaded(file)).collect();
        self.open_files.open(self.db, unloaded)?;
        let mut references = Vec::new();
        for &file in files {
            for (symbol_id, ref_info) in self.symbols(file)? {
                let demand = Demand::of(self.db.config.settings, ref_info);
                references.extend(demand.map(|demand| UndefinedRef { file, symbol_id, demand }))
            }
        }
        Ok(references)
    }
}
