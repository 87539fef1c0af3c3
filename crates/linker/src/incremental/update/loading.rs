//! Enters the changed files in the names' lists, and finds which archive members come and go.
//!
//! Each loaded member keeps the reference that loaded it. Most edits are followed from there; the
//! rest make the rules of `resolve::members` run again, over the kept records.

use super::Update;
use super::changes::Changes;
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
use relink_diagnostic::{Error, Result};
use std::cell::RefCell;
use std::collections::BTreeSet;

/// An entry that joins or leaves a name's list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    name: NameId,
    mentioner: Mentioner,
    is_added: bool,
}

/// Calls `visit` with each item that only one of two sorted lists has, and whether that is the new one.
pub(super) fn for_each_difference<T, K: Ord>(
    old: &[T],
    new: &[T],
    key: impl Fn(&T) -> K,
    mut visit: impl FnMut(&T, bool),
) {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    loop {
        match (old.peek(), new.peek()) {
            (None, None) => return,
            (Some(a), Some(b)) if key(a) == key(b) => {
                old.next();
                new.next();
            }
            (Some(a), b) if b.is_none_or(|b| key(a) < key(b)) => {
                old.next().into_iter().for_each(|record| visit(record, false))
            }
            _ => new.next().into_iter().for_each(|record| visit(record, true)),
        }
    }
}

impl Update<'_> {
    pub(super) fn load(&mut self, changes: &Changes) -> Result<(), Reason> {
        // Archives may hold anything, and what is not an object defines nothing.
        let edited = changes.changed.iter().chain(&changes.added).copied();
        let (readable, unreadable): (Vec<(FileId, Source)>, Vec<_>) =
            edited.partition(|(_, source)| !source.is_lazy() || Format::of(source.bytes) != Format::Script);
        if self.rules.options.plugin.is_some()
            && readable.iter().any(|(_, source)| has_intermediate_code(source))
        {
            return Err(Reason::Obstacle("intermediate code".into()));
        }
        self.check_size(readable.iter().map(|&(file, _)| file).filter(|&file| self.is_loaded(file)))?;
        for &file in changes.removed.iter().chain(changes.changed.iter().map(|(file, _)| file)) {
            self.set_library_names(file, &[]);
        }
        if let [(file, source)] = readable[..]
            && !self.is_library(file)
        {
            self.threads.ready_memory(source.bytes.len());
        }
        self.open(readable.iter().map(|&(file, _)| file))?;

        let mut edits = Vec::new();
        let mut must_reload = false;
        for file in changes.removed.iter().copied().chain(unreadable.iter().map(|&(file, _)| file)) {
            must_reload |= self.state.file(file).cause.stage == Stage::RESCUED;
            self.state.change_file(file, |record, _| record.flags.remove(FileFlags::RESCUED));
            self.set_cause(file, Cause::default());
            self.set_records(file, Vec::new(), &mut edits);
        }
        for &(file, source) in &readable {
            let is_rescued = source.is_lazy()
                && crate::stages::resolve::rescue::is_rescued(
                    self.rules,
                    &source,
                    self.opened[&file].object.holds_list_entries,
                );
            must_reload |= is_rescued != self.state.file(file).flags.contains(FileFlags::RESCUED);
            self.state.change_file(file, |record, _| record.flags.set(FileFlags::RESCUED, is_rescued));
            if !source.is_lazy() {
                self.set_cause(file, Cause { stage: Stage::FIRM, by: file, name: NameId::NONE });
            }
            if self.is_loaded(file) {
                self.rendered.insert(file);
            }
            self.relist(file, &mut edits);
            self.set_library_names(file, &library_names(&self.opened[&file].object));
        }
        self.apply(&mut edits);

        if must_reload || !self.adjust(edits)? {
            self.reload()?;
        }
        Ok(())
    }

    fn set_library_names(&mut self, file: FileId, names: &[NameId]) {
        self.state.change_file(file, |record, store| {
            record.library_names = store.replace(record.library_names, names)
        });
    }

    fn set_cause(&mut self, file: FileId, cause: Cause) {
        match (self.is_loaded(file), cause.is_loaded()) {
            (false, true) => {
                self.rendered.insert(file);
                self.dropped.remove(&file);
            }
            (true, false) => {
                self.rendered.remove(&file);
                self.dropped.insert(file);
            }
            _ => {}
        }
        if self.state.file(file).cause.stage != cause.stage {
            self.state.root.rescued.retain(|&(other, _)| other != file);
            let input = self
                .inputs
                .get(self.roster.inputs[file.index()] as usize)
                .filter(|_| cause.stage == Stage::RESCUED);
            let source = input.and_then(|input| self.state.file(file).source(input));
            self.state
                .root
                .rescued
                .extend(source.map(|source| (file, describe_rescued_member(source, &self.rules.naming))));
        }
        self.state.change_file(file, |record, _| record.cause = cause);
    }

    /// Makes a file's records those of its bytes, as loaded or not as it now is.
    fn relist(&mut self, file: FileId, edits: &mut Vec<Edit>) {
        let whole = self.opened.get(&file).map(|opened| mention_records(&opened.object, &opened.order, None));
        let mut records = whole.unwrap_or_else(|| self.records(file).to_vec());
        if !self.is_loaded(file) {
            records = MentionRecord::offers(
                records.iter().filter(|record| record.role.standing().defines()).map(|record| record.name),
            );
        }
        self.set_records(file, records, edits);
    }

    fn set_records(&mut self, file: FileId, records: Vec<MentionRecord>, edits: &mut Vec<Edit>) {
        for_each_difference(self.records(file), &records, MentionRecord::key, |record, is_added| {
            edits.push(Edit { name: record.name, mentioner: Mentioner::new(file, record.role), is_added });
        });
        self.records.insert(file, records);
    }

    /// Leaves `edits` sorted by name.
    fn apply(&mut self, edits: &mut [Edit]) {
        edits.sort_unstable();
        for edits in edits.chunk_by(|a, b| a.name == b.name) {
            let name = edits[0].name;
            let mut list = self.state.mentioners(name).to_vec();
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
            let mentioners = self.state.store.replace(self.state.name(name).mentioners, &list);
            self.change_name(name, |record| record.mentioners = mentioners);
            self.stirred.insert(name);
        }
    }

    fn is_lazy(&self, file: FileId) -> bool {
        self.state.file(file).flags.contains(FileFlags::LAZY)
    }

    fn stage(&self, file: FileId) -> Stage {
        self.state.file(file).cause.stage
    }

    fn definers(&self, name: NameId) -> impl Iterator<Item = FileId> {
        self.state
            .mentioners(name)
            .iter()
            .filter(|entry| entry.role().standing().defines())
            .map(|entry| entry.file())
    }

    fn first_library(&self, name: NameId) -> Option<u32> {
        self.definers(name)
            .filter(|&file| self.is_library(file))
            .map(|file| self.roster.ranks[file.index()])
            .min()
    }

    fn first_offer(&self, name: NameId) -> Option<Offer> {
        let file = self.definers(name).min_by_key(|file| self.roster.ranks[file.index()])?;
        Some(Offer { file, is_contested: self.definers(name).any(|other| other != file) })
    }

    /// Follows the edits as far as references that never wait decide. False if others are involved, or
    /// if members are left that only keep each other loaded.
    fn adjust(&mut self, mut edits: Vec<Edit>) -> Result<bool, Reason> {
        // The members whose causes no longer hold.
        let mut doubtful = BTreeSet::new();
        loop {
            let mut flipped = Vec::new();
            for edits in edits.chunk_by(|a, b| a.name == b.name) {
                if !self.adjust_name(edits, &mut doubtful, &mut flipped) {
                    // Their records are still those of members that are not loaded.
                    flipped.into_iter().for_each(|file| self.set_cause(file, Cause::default()));
                    return Ok(false);
                }
            }
            if flipped.is_empty() {
                self.adopt(&mut doubtful);
                let Some(&member) = doubtful.iter().find(|&&member| self.is_forsaken(member)) else {
                    return Ok(doubtful.is_empty());
                };
                doubtful.remove(&member);
                self.set_cause(member, Cause::default());
                flipped.push(member);
            }
            self.open(flipped.iter().copied().filter(|&file| self.is_loaded(file)).collect::<Vec<_>>())?;
            edits.clear();
            flipped.into_iter().for_each(|file| self.relist(file, &mut edits));
            self.apply(&mut edits);
        }
    }

    /// `edits` are those of one name. Adds the member that it loads, if any, to `loaded`.
    fn adjust_name(
        &mut self,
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
        let members: Vec<FileId> =
            self.definers(name).chain(left).filter(|&file| self.is_lazy(file)).collect();
        let is_walk = |standing| standing == Standing::Walks;
        let is_walked = || {
            edits.iter().map(standing).any(is_walk)
                || self.state.mentioners(name).iter().any(|entry| is_walk(entry.role().standing()))
        };
        let is_firm = |file: &FileId| self.stage(*file) == Stage::FIRM;
        if !members.iter().all(is_firm)
            && (is_walked() || members.iter().any(|member| !is_firm(member) && self.is_loaded(*member)))
        {
            return false;
        }
        doubtful.extend(members.iter().copied().filter(|member| {
            let cause = self.state.file(*member).cause;
            is_firm(member) && cause.name == name && !self.loads_firmly(cause.by, name, *member)
        }));

        let Some(offer) = (!members.is_empty())
            .then(|| self.first_offer(name))
            .flatten()
            .filter(|offer| !is_firm(&offer.file))
        else {
            return true;
        };
        let must_wait = |&file: &FileId| {
            members::must_wait(self.roster.ranks[file.index()], self.roster.ranks[offer.file.index()], offer)
        };
        let Some(by) = self.referrers(name).find(|file| is_firm(file) && !must_wait(file)) else {
            let is_met = |file: FileId| {
                self.definers(name).any(|definer| is_firm(&definer) && !self.is_library(definer))
                    || members::is_met_by_library(self.first_library(name), self.roster.ranks[file.index()])
            };
            return self.referrers(name).all(|file| must_wait(&file) && is_met(file));
        };
        self.set_cause(offer.file, Cause { stage: Stage::FIRM, by, name });
        loaded.push(offer.file);
        true
    }

    /// The loaded files with a strong reference to a name.
    fn referrers(&self, name: NameId) -> impl Iterator<Item = FileId> {
        self.state
            .mentioners(name)
            .iter()
            .filter(|entry| entry.role().standing().loads_members())
            .map(|entry| entry.file())
    }

    /// Gives doubtful members other causes, for as long as that makes progress.
    fn adopt(&mut self, doubtful: &mut BTreeSet<FileId>) {
        loop {
            let count = doubtful.len();
            for member in doubtful.clone() {
                if let Some(cause) = self.other_cause(member, doubtful) {
                    self.set_cause(member, cause);
                    doubtful.remove(&member);
                }
            }
            if doubtful.len() == count {
                return;
            }
        }
    }

    /// Whether nothing at all could load a member.
    fn is_forsaken(&self, member: FileId) -> bool {
        let is_asked_for = |name| {
            self.referrers(name).any(|file| file != member)
                && self.first_offer(name).is_some_and(|offer| offer.file == member)
        };
        !self.state.file(member).flags.contains(FileFlags::RESCUED)
            && !self
                .records(member)
                .iter()
                .any(|record| record.role.standing().defines() && is_asked_for(record.name))
    }

    /// Whether `referrer` has a reference to `name` that loads `member` without waiting.
    fn loads_firmly(&self, referrer: FileId, name: NameId, member: FileId) -> bool {
        let is_demand = |entry: &Mentioner| {
            entry.file() == referrer
                && entry.role().standing().loads_members()
                && entry.role().standing() != Standing::Walks
        };
        let rank = |file: FileId| self.roster.ranks[file.index()];
        self.state.mentioners(name).iter().any(is_demand)
            && self.first_offer(name).is_some_and(|offer| {
                offer.file == member && !members::must_wait(rank(referrer), rank(member), offer)
            })
    }

    /// Another reference that loads a member, from a file that does not depend on any in `doubtful`.
    fn other_cause(&self, member: FileId, doubtful: &BTreeSet<FileId>) -> Option<Cause> {
        let is_sure = |file: FileId| {
            let mut chain = std::iter::successors(Some(file), |&file| {
                Some(self.state.file(file).cause.by).filter(|&by| by != file)
            });
            chain.all(|file| self.stage(file) == Stage::FIRM && !doubtful.contains(&file))
        };
        self.records(member).iter().filter(|record| record.role.standing().defines()).find_map(|record| {
            let by = self
                .referrers(record.name)
                .find(|&file| is_sure(file) && self.loads_firmly(file, record.name, member))?;
            Some(Cause { stage: Stage::FIRM, by, name: record.name })
        })
    }

    fn reload(&mut self) -> Result<(), Reason> {
        let order = self.roster.order.clone();
        let given: Vec<FileId> = order.iter().copied().filter(|&file| !self.is_lazy(file)).collect();
        let rescued = order
            .iter()
            .copied()
            .filter(|&file| self.state.file(file).flags.contains(FileFlags::RESCUED))
            .collect();
        let count = self.roster.ranks.len();
        let causes =
            members::load(&mut Kept { update: self, offers: RefCell::default() }, count, &given, rescued)?;
        let mut edits = Vec::new();
        for file in order {
            let was_loaded = self.is_loaded(file);
            self.set_cause(file, causes[file.index()]);
            if was_loaded != self.is_loaded(file) {
                self.relist(file, &mut edits);
            }
        }
        self.apply(&mut edits);
        Ok(())
    }
}

/// The catalog of an update, which opens only the members that were not loaded before.
struct Kept<'a, 'b> {
    update: &'a mut Update<'b>,
    offers: RefCell<HashMap<NameId, Option<Offer>>>,
}

impl Catalog for Kept<'_, '_> {
    fn rank(&self, file: FileId) -> u32 {
        self.update.roster.ranks[file.index()]
    }

    fn offer(&self, name: NameId) -> Option<Offer> {
        *self.offers.borrow_mut().entry(name).or_insert_with(|| self.update.first_offer(name))
    }

    fn holders(&self, name: NameId) -> Vec<FileId> {
        self.update.definers(name).collect()
    }

    fn is_defined_by_object(&self, name: NameId, causes: &[Cause]) -> bool {
        self.update
            .definers(name)
            .any(|file| causes[file.index()].is_loaded() && !self.update.is_library(file))
    }

    fn first_library(&self, name: NameId) -> Option<u32> {
        self.update.first_library(name)
    }

    fn demands(&mut self, files: &[FileId], _: &[Cause]) -> Result<Vec<Demand>> {
        let update = &mut *self.update;
        let unloaded: Vec<FileId> = files.iter().copied().filter(|&file| !update.is_loaded(file)).collect();
        update.open(unloaded).map_err(|reason| Error::new(reason.to_string()))?;
        let mut demands = Vec::new();
        for &file in files {
            let mut add = |name, standing: Standing| {
                demands.extend(standing.loads_members().then_some(Demand {
                    file,
                    name,
                    is_walk: standing == Standing::Walks,
                }))
            };
            match update.opened.get(&file) {
                Some(opened) => opened
                    .object
                    .mentions
                    .iter()
                    .for_each(|mention| add(mention.name, mention.role.standing())),
                None => {
                    update.records(file).iter().for_each(|record| add(record.name, record.role.standing()))
                }
            }
        }
        Ok(demands)
    }
}
