//! Enters the changed files in their symbols' lists of users, and finds which archive members come and go.
//!
//! Each loaded member keeps the reference that loaded it, and most edits are followed from there. If a reference that
//! has to wait is involved, [`members::load`] runs again over the stored records.

use super::changes::Changes;
use super::database::{Database, for_each_difference};
use super::files::OpenFiles;
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::incremental::state::records::{
    FileFlags, MentionRecord, Mentioner, library_names, mention_records,
};
use crate::input::intermediate_code::has_intermediate_code;
use crate::input::{Format, Source};
use crate::model::symbol_ref::Standing;
use crate::stages::resolve::members::{self, Catalog, Cause, Demand, Offer, Stage};
use crate::stages::resolve::rescue::describe_rescued_member;
use foldhash::HashMap;
use relink_diagnostic::Result;
use std::cell::RefCell;
use std::collections::BTreeSet;

/// An entry that joins or leaves a name's list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    name: NameId,
    mentioner: Mentioner,
    is_added: bool,
}

pub fn run(db: &mut Database, open_files: &mut OpenFiles, changes: &Changes) -> Result<Worklist, Reason> {
    let mut tasks = Worklist::default();
    let worklist = &mut tasks;
    // Archives may hold anything, and what is not an object defines nothing.
    let edited = changes.changed.iter().chain(&changes.added).copied();
    let (readable, unreadable): (Vec<(FileId, Source)>, Vec<_>) =
        edited.partition(|(_, source)| !source.is_lazy() || Format::of(source.bytes) != Format::Script);
    if db.rules.options.plugin.is_some() && readable.iter().any(|(_, source)| has_intermediate_code(source)) {
        return Err(Reason::Obstacle("intermediate code".into()));
    }
    db.check_size(readable.iter().map(|&(file, _)| file).filter(|&file| db.is_loaded(file)))?;
    for &file in changes.removed.iter().chain(changes.changed.iter().map(|(file, _)| file)) {
        set_library_names(db, file, &[]);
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
        must_reload |= db.state.file(file).cause.stage == Stage::RESCUED;
        db.state.change_file(file, |record, _| record.flags.remove(FileFlags::RESCUED));
        set_cause(db, worklist, file, Cause::default());
        replace_records(db, file, Vec::new(), &mut edits);
    }
    for &(file, source) in &readable {
        let is_rescued = source.is_lazy()
            && crate::stages::resolve::rescue::is_rescued(
                db.rules,
                &source,
                open_files[&file].object.holds_list_entries,
            );
        must_reload |= is_rescued != db.state.file(file).flags.contains(FileFlags::RESCUED);
        db.state.change_file(file, |record, _| record.flags.set(FileFlags::RESCUED, is_rescued));
        if !source.is_lazy() {
            set_cause(db, worklist, file, Cause { stage: Stage::FIRM, by: file, name: NameId::NONE });
        }
        if db.is_loaded(file) {
            worklist.add(Task::Rewrite(file));
        }
        relist(db, open_files, file, &mut edits);
        set_library_names(db, file, &library_names(&open_files[&file].object));
    }
    apply(db, worklist, &mut edits);

    if must_reload || !adjust(db, open_files, worklist, edits)? {
        reload(db, open_files, worklist)?;
    }
    Ok(tasks)
}

fn set_library_names(db: &mut Database, file: FileId, names: &[NameId]) {
    db.state
        .change_file(file, |record, store| record.library_names = store.replace(record.library_names, names));
}

fn set_cause(db: &mut Database, worklist: &mut Worklist, file: FileId, cause: Cause) {
    match (db.is_loaded(file), cause.is_loaded()) {
        (false, true) => worklist.add(Task::Rewrite(file)),
        (true, false) => worklist.add(Task::Drop(file)),
        _ => {}
    }
    if db.state.file(file).cause.stage != cause.stage {
        db.state.root.rescued.retain(|&(other, _)| other != file);
        let source = (cause.stage == Stage::RESCUED).then(|| db.source(file)).flatten();
        db.state
            .root
            .rescued
            .extend(source.map(|source| (file, describe_rescued_member(source, &db.rules.naming))));
    }
    db.state.change_file(file, |record, _| record.cause = cause);
}

/// Makes a file's records those of its bytes, as loaded or not as it now is.
fn relist(db: &mut Database, open_files: &OpenFiles, file: FileId, edits: &mut Vec<Edit>) {
    let whole = open_files.get(&file).map(|opened| mention_records(&opened.object, &opened.order, None));
    let mut records = whole.unwrap_or_else(|| db.records(file).to_vec());
    if !db.is_loaded(file) {
        records = MentionRecord::offers(
            records.iter().filter(|record| record.role.standing().defines()).map(|record| record.name),
        );
    }
    replace_records(db, file, records, edits);
}

fn replace_records(db: &mut Database, file: FileId, records: Vec<MentionRecord>, edits: &mut Vec<Edit>) {
    for_each_difference(db.records(file), &records, MentionRecord::key, |record, is_added| {
        edits.push(Edit { name: record.name, mentioner: Mentioner::new(file, record.role), is_added });
    });
    db.set_records(file, records);
}

/// Leaves `edits` sorted by name.
fn apply(db: &mut Database, worklist: &mut Worklist, edits: &mut [Edit]) {
    edits.sort_unstable();
    for edits in edits.chunk_by(|a, b| a.name == b.name) {
        let name = edits[0].name;
        let mut list = db.state.mentioners(name).to_vec();
        for edit in edits {
            match edit.is_added {
                true => list.push(edit.mentioner),
                false => {
                    _ = list.remove(
                        list.iter()
                            .position(|&other| other == edit.mentioner)
                            .expect("a file's records match the lists"),
                    )
                }
            }
        }
        let mentioners = db.state.store.replace(db.state.name(name).mentioners, &list);
        db.change_name(name, |record| record.mentioners = mentioners);
        worklist.add(Task::Resolve(name));
    }
}

fn is_lazy(db: &Database, file: FileId) -> bool {
    db.state.file(file).flags.contains(FileFlags::LAZY)
}

fn stage(db: &Database, file: FileId) -> Stage {
    db.state.file(file).cause.stage
}

fn definers(db: &Database, name: NameId) -> impl Iterator<Item = FileId> {
    db.state
        .mentioners(name)
        .iter()
        .filter(|entry| entry.role().standing().defines())
        .map(|entry| entry.file())
}

fn first_library(db: &Database, name: NameId) -> Option<u32> {
    definers(db, name).filter(|&file| db.is_library(file)).map(|file| db.rank(file)).min()
}

fn first_offer(db: &Database, name: NameId) -> Option<Offer> {
    let file = definers(db, name).min_by_key(|&file| db.rank(file))?;
    Some(Offer { file, rank: db.rank(file), is_contested: definers(db, name).any(|other| other != file) })
}

/// Follows the edits as far as references that never wait decide. False if others are involved, or
/// if members are left that only keep each other loaded.
fn adjust(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    mut edits: Vec<Edit>,
) -> Result<bool, Reason> {
    // The members whose causes no longer hold.
    let mut doubtful = BTreeSet::new();
    loop {
        let mut flipped = Vec::new();
        for edits in edits.chunk_by(|a, b| a.name == b.name) {
            if !adjust_name(db, worklist, edits, &mut doubtful, &mut flipped) {
                // Their records are still those of members that are not loaded.
                flipped.into_iter().for_each(|file| set_cause(db, worklist, file, Cause::default()));
                return Ok(false);
            }
        }
        if flipped.is_empty() {
            adopt(db, worklist, &mut doubtful);
            let Some(&member) = doubtful.iter().find(|&&member| is_unreferenced(db, member)) else {
                return Ok(doubtful.is_empty());
            };
            doubtful.remove(&member);
            set_cause(db, worklist, member, Cause::default());
            flipped.push(member);
        }
        open_files
            .open(db, flipped.iter().copied().filter(|&file| db.is_loaded(file)).collect::<Vec<_>>())?;
        edits.clear();
        flipped.into_iter().for_each(|file| relist(db, open_files, file, &mut edits));
        apply(db, worklist, &mut edits);
    }
}

/// `edits` are those of one name. Adds the member that it loads, if any, to `loaded`.
fn adjust_name(
    db: &mut Database,
    worklist: &mut Worklist,
    edits: &[Edit],
    doubtful: &mut BTreeSet<FileId>,
    loaded: &mut Vec<FileId>,
) -> bool {
    let name = edits[0].name;
    let standing = |edit: &Edit| edit.mentioner.role().standing();
    let left = edits
        .iter()
        .filter(|edit| standing(edit).defines() && !edit.is_added)
        .map(|edit| edit.mentioner.file());
    let members: Vec<FileId> = definers(db, name).chain(left).filter(|&file| is_lazy(db, file)).collect();
    let is_walk = |standing| standing == Standing::Walks;
    let is_walked = || {
        edits.iter().map(standing).any(is_walk)
            || db.state.mentioners(name).iter().any(|entry| is_walk(entry.role().standing()))
    };
    let is_firm = |file: &FileId| stage(db, *file) == Stage::FIRM;
    if !members.iter().all(is_firm)
        && (is_walked() || members.iter().any(|member| !is_firm(member) && db.is_loaded(*member)))
    {
        return false;
    }
    doubtful.extend(members.iter().copied().filter(|member| {
        let cause = db.state.file(*member).cause;
        is_firm(member) && cause.name == name && !loads_firmly(db, cause.by, name, *member)
    }));

    let Some(offer) =
        (!members.is_empty()).then(|| first_offer(db, name)).flatten().filter(|offer| !is_firm(&offer.file))
    else {
        return true;
    };
    let must_wait = |&file: &FileId| offer.must_wait(db.rank(file));
    let Some(by) = referrers(db, name).find(|file| is_firm(file) && !must_wait(file)) else {
        let is_met = |file: FileId| {
            let is_defined = definers(db, name).any(|definer| is_firm(&definer) && !db.is_library(definer));
            members::is_met(is_defined, first_library(db, name), db.rank(file))
        };
        return referrers(db, name).all(|file| must_wait(&file) && is_met(file));
    };
    set_cause(db, worklist, offer.file, Cause { stage: Stage::FIRM, by, name });
    loaded.push(offer.file);
    true
}

/// The loaded files with a strong reference to a name.
fn referrers(db: &Database, name: NameId) -> impl Iterator<Item = FileId> {
    db.state
        .mentioners(name)
        .iter()
        .filter(|entry| entry.role().standing().loads_members())
        .map(|entry| entry.file())
}

/// Gives doubtful members other causes, for as long as that makes progress.
fn adopt(db: &mut Database, worklist: &mut Worklist, doubtful: &mut BTreeSet<FileId>) {
    loop {
        let count = doubtful.len();
        for member in doubtful.clone() {
            if let Some(cause) = other_cause(db, member, doubtful) {
                set_cause(db, worklist, member, cause);
                doubtful.remove(&member);
            }
        }
        if doubtful.len() == count {
            return;
        }
    }
}

/// Whether nothing at all could load a member.
fn is_unreferenced(db: &Database, member: FileId) -> bool {
    let is_asked_for = |name| {
        referrers(db, name).any(|file| file != member)
            && first_offer(db, name).is_some_and(|offer| offer.file == member)
    };
    !db.state.file(member).flags.contains(FileFlags::RESCUED)
        && !db
            .records(member)
            .iter()
            .any(|record| record.role.standing().defines() && is_asked_for(record.name))
}

/// Whether `referrer` has a reference to `name` that loads `member` without waiting.
fn loads_firmly(db: &Database, referrer: FileId, name: NameId, member: FileId) -> bool {
    let is_demand = |entry: &Mentioner| {
        entry.file() == referrer
            && entry.role().standing().loads_members()
            && entry.role().standing() != Standing::Walks
    };
    db.state.mentioners(name).iter().any(is_demand)
        && first_offer(db, name)
            .is_some_and(|offer| offer.file == member && !offer.must_wait(db.rank(referrer)))
}

/// Another reference that loads a member, from a file that does not depend on any in `doubtful`.
fn other_cause(db: &Database, member: FileId, doubtful: &BTreeSet<FileId>) -> Option<Cause> {
    let is_sure = |file: FileId| {
        let mut chain = std::iter::successors(Some(file), |&file| {
            Some(db.state.file(file).cause.by).filter(|&by| by != file)
        });
        chain.all(|file| stage(db, file) == Stage::FIRM && !doubtful.contains(&file))
    };
    db.records(member).iter().filter(|record| record.role.standing().defines()).find_map(|record| {
        let by = referrers(db, record.name)
            .find(|&file| is_sure(file) && loads_firmly(db, file, record.name, member))?;
        Some(Cause { stage: Stage::FIRM, by, name: record.name })
    })
}

fn reload(db: &mut Database, open_files: &mut OpenFiles, worklist: &mut Worklist) -> Result<(), Reason> {
    let order = db.roster.order.clone();
    let given: Vec<FileId> = order.iter().copied().filter(|&file| !is_lazy(db, file)).collect();
    let rescued = order
        .iter()
        .copied()
        .filter(|&file| db.state.file(file).flags.contains(FileFlags::RESCUED))
        .collect();
    let count = db.roster.ranks.len();
    let causes =
        members::load(&mut Kept { db, open_files, offers: RefCell::default() }, count, &given, rescued)?;
    let mut edits = Vec::new();
    for file in order {
        let was_loaded = db.is_loaded(file);
        set_cause(db, worklist, file, causes[file.index()]);
        if was_loaded != db.is_loaded(file) {
            relist(db, open_files, file, &mut edits);
        }
    }
    apply(db, worklist, &mut edits);
    Ok(())
}

/// The catalog of an update, which opens only the members that were not loaded before.
struct Kept<'a, 'b, 'c> {
    db: &'a mut Database<'b>,
    open_files: &'a mut OpenFiles<'c>,
    offers: RefCell<HashMap<NameId, Option<Offer>>>,
}

impl Catalog for Kept<'_, '_, '_> {
    fn rank(&self, file: FileId) -> u32 {
        self.db.rank(file)
    }

    fn offer(&self, name: NameId) -> Option<Offer> {
        *self.offers.borrow_mut().entry(name).or_insert_with(|| first_offer(self.db, name))
    }

    fn holders(&self, name: NameId) -> Vec<FileId> {
        definers(self.db, name).collect()
    }

    fn is_defined_by_object(&self, name: NameId, causes: &[Cause]) -> bool {
        definers(self.db, name).any(|file| causes[file.index()].is_loaded() && !self.db.is_library(file))
    }

    fn first_library(&self, name: NameId) -> Option<u32> {
        first_library(self.db, name)
    }

    fn demands(&mut self, files: &[FileId], _: &[Cause]) -> Result<Vec<Demand>> {
        let Self { db, open_files, .. } = self;
        let unloaded: Vec<FileId> = files.iter().copied().filter(|&file| !db.is_loaded(file)).collect();
        open_files.open(db, unloaded)?;
        let mut demands = Vec::new();
        for &file in files {
            let mut add = |name, standing: Standing| {
                demands.extend(standing.loads_members().then_some(Demand {
                    file,
                    name,
                    is_walk: standing == Standing::Walks,
                }))
            };
            match open_files.get(&file) {
                Some(opened) => opened
                    .object
                    .mentions
                    .iter()
                    .for_each(|mention| add(mention.name, mention.role.standing())),
                None => db.records(file).iter().for_each(|record| add(record.name, record.role.standing())),
            }
        }
        Ok(demands)
    }
}
