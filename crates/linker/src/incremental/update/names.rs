//! Resolves again the names whose mentioners have changed, and finds the files that this reaches.

use super::Update;
use super::loading::for_each_difference;
use crate::base::id::{FileId, NameId};
use crate::base::key::Key;
use crate::checks::symbols::is_exclusive;
use crate::incremental::reason::Reason;
use crate::incremental::state::records::{MentionRecord, Mentioner, NameRecord, mention_records};
use crate::model::symbol::{Class, Target};
use crate::model::symbol_ref::{Facts, Role, Standing};
use crate::model::synthetic_section::Table;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// What later steps add to a description.
const LATE_CLASS: Class = Class(Class::PLACED.0 | Class::COPIED.0);

/// Whether the winner lists the name however little it is used.
pub(super) fn is_always_listed(standing: Role) -> bool {
    matches!(standing.standing(), Standing::Override | Standing::Strong | Standing::Alias | Standing::Weak)
}

impl Update<'_> {
    pub(super) fn resolve(&mut self, relisted: &[Key]) -> Result<(), Reason> {
        let winners =
            relisted.iter().filter_map(|&key| self.state.find(key)).map(|name| self.state.name(name).winner);
        self.rendered.extend(winners.filter(|&file| self.is_loaded(file)).collect::<Vec<_>>());
        self.choose_groups()?;
        let bounds = self.note_empty_arrays();
        let mut stirred: Vec<NameId> = std::mem::take(&mut self.stirred).into_iter().collect();
        stirred.sort_unstable();

        let mut described: BTreeSet<FileId> = self.rendered.clone();
        for name in stirred {
            let old = *self.state.name(name);
            let (winner, standing, facts) = self.best_of(name);
            self.note_rivals(name, standing.standing());
            self.change_name(name, |record| {
                (record.winner, record.standing, record.facts) = (winner, standing, facts)
            });
            if winner == FileId::NONE {
                self.redescribe(name, Target::default());
            } else if (winner, standing, facts) != (old.winner, old.standing, old.facts)
                || standing.standing() == Standing::Common
            {
                described.insert(winner);
            }
            if winner != old.winner {
                let is_listed = |standing: Role| {
                    standing.standing().is_own_definition()
                        || old.target.is_dynamic()
                        || old.target.class.contains(Class::LINKER)
                };
                for (file, standing) in [(old.winner, old.standing), (winner, standing)] {
                    if self.is_loaded(file) && (is_listed(standing) || self.has_copies(file)) {
                        self.rendered.insert(file);
                    }
                    self.note_library(file);
                }
            }
        }
        let bounds = bounds.into_iter().map(|name| self.state.name(name).winner);
        described.extend(bounds.filter(|&file| file != FileId::NONE));
        // A common symbol's size is the largest that any file gives it.
        for opened in self
            .rendered
            .iter()
            .filter_map(|file| self.opened.get(file))
            .filter(|opened| opened.object.has_commons)
        {
            let commons =
                opened.object.mentions.iter().filter(|mention| mention.role.standing() == Standing::Common);
            described.extend(commons.map(|mention| self.state.name(mention.name).winner));
        }
        self.describe(&described.into_iter().collect::<Vec<_>>())?;
        self.spread();
        self.check_size(self.rendered.iter().copied())
    }

    /// Whether a file that is not being rendered has a live reference to a name.
    fn uses(&self, file: FileId, name: NameId) -> bool {
        !self.rendered.contains(&file)
            && self.records_of(file, name).any(|(_, record)| !record.needs.is_empty())
    }

    /// Whether it is a library with variables that the program holds copies of. Any name that it comes to
    /// supply may be a further name for one of those, and is then listed although nothing refers to it.
    fn has_copies(&self, file: FileId) -> bool {
        let pieces = || self.state.store.slice(self.state.file(file).pieces);
        self.is_library(file) && pieces().iter().any(|piece| piece.part == Table::Symbolic.part())
    }

    fn note_library(&mut self, file: FileId) {
        if self.is_loaded(file) && self.is_library(file) {
            self.stale_libraries.insert(file);
        }
    }

    /// Decides who owns each COMDAT group, and so which definitions are discarded.
    fn choose_groups(&mut self) -> Result<(), Reason> {
        for name in self.stirred.iter().copied().collect::<Vec<_>>() {
            let signers = self.state.mentioners(name).iter().filter(|entry| entry.role().signs_group());
            let owner = signers
                .map(|entry| entry.file())
                .min_by_key(|file| self.roster.ranks[file.index()])
                .unwrap_or(FileId::NONE);
            let old = self.state.name(name).group_owner;
            if owner != old {
                self.change_name(name, |record| record.group_owner = owner);
                let loaded: Vec<_> = [old, owner].into_iter().filter(|&file| self.is_loaded(file)).collect();
                self.rendered.extend(loaded);
            }
        }
        let files: Vec<FileId> = self.rendered.iter().copied().collect();
        self.check_size(files.iter().copied())?;
        self.open_sections(&files)?;
        for file in files {
            let Some(opened) = self.opened.get(&file).filter(|opened| !opened.is_partial) else { continue };
            let records = mention_records(&opened.object, &opened.order, None);
            let mut flipped = Vec::new();
            let key = |record: &MentionRecord| (record.key(), record.role.is_discarded());
            for_each_difference(self.stored_records(file), &records, key, |record, _| {
                flipped.push(record.name)
            });
            self.stirred.extend(flipped);
            self.records.insert(file, records);
        }
        Ok(())
    }

    /// The lists do not say which definitions are discarded, so that is looked up when it matters.
    fn final_role(&self, name: NameId, entry: Mentioner) -> Role {
        if !entry.role().standing().is_own_definition() {
            return entry.role();
        }
        let records = self.records_of(entry.file(), name).map(|(_, record)| record.role);
        records
            .filter(|role| role.with_discarded(false) == entry.role())
            .min()
            .expect("a file's records match the lists")
    }

    /// The winner of a name, its standing, and the name's facts.
    fn best_of(&self, name: NameId) -> (FileId, Role, Facts) {
        let mut best = (u32::MAX, FileId::NONE, Standing::Offered);
        let mut facts = Facts::empty();
        let list = self.state.mentioners(name);
        for &entry in list {
            facts |= entry.role().facts();
            let rank = self.roster.ranks[entry.file().index()];
            if entry.role().precedence(rank).is_some_and(|precedence| precedence < best.0) {
                let role = self.final_role(name, entry);
                best = role
                    .precedence(rank)
                    .map_or(best, |precedence| best.min((precedence, entry.file(), role.final_standing())));
            }
        }
        let (_, winner, standing) = best;
        (winner, Role::of(standing), facts)
    }

    /// Leaves it to the checks whether several definitions with the winner's standing are an error.
    fn note_rivals(&mut self, name: NameId, standing: Standing) {
        let definers = self.state.mentioners(name).iter().filter(|entry| entry.role().standing() == standing);
        if is_exclusive(self.rules, standing) && definers.clone().nth(1).is_some() {
            let kept: Vec<_> =
                definers.filter(|&&entry| !self.final_role(name, entry).is_discarded()).collect();
            self.rivals.extend(kept.iter().filter(|_| kept.len() > 1).map(|entry| entry.file()));
        }
    }

    /// Describes every name that these files win.
    fn describe(&mut self, files: &[FileId]) -> Result<(), Reason> {
        self.bind(files)?;
        let (rules, state, opened) = (self.rules, &*self.state, &self.opened);
        let describe = |file: &FileId| {
            let opened = &opened[file];
            let described = opened.binding.won().map(|mention| {
                let name = opened.object.mentions[mention].name;
                (
                    name,
                    Target::describe(rules, &opened.object, mention, state.name(name).facts),
                    opened.object.mention_text(mention),
                )
            });
            described.collect::<Vec<_>>()
        };
        for (name, mut target, text) in
            files.par_iter().map(describe).collect::<Vec<_>>().into_iter().flatten()
        {
            if self.state.name(name).standing.standing() == Standing::Common {
                self.absorb_commons(name, &mut target)?;
            }
            if target.class.contains(Class::LINKER)
                && !self.state.name(name).target.class.contains(Class::LINKER)
            {
                self.state.root.linker_names.push((name, text.to_vec()));
            }
            self.redescribe(name, target);
        }
        files.iter().for_each(|&file| self.note_library(file));
        Ok(())
    }

    fn absorb_commons(&mut self, name: NameId, target: &mut Target) -> Result<(), Reason> {
        let is_common = |role: Role| role.standing() == Standing::Common;
        let files: Vec<FileId> = self
            .state
            .mentioners(name)
            .iter()
            .filter(|entry| is_common(entry.role()))
            .map(|entry| entry.file())
            .collect();
        self.open(files.iter().copied())?;
        for opened in files.iter().map(|file| &self.opened[file]) {
            opened
                .mentions_of(name)
                .filter(|&index| is_common(opened.object.mentions[index].role))
                .for_each(|index| target.absorb_common(opened.object.mention_symbol(index)));
        }
        Ok(())
    }

    /// Replaces a target's description, and keeps its address and table entries until they are worked out again.
    pub(super) fn redescribe(&mut self, name: NameId, description: Target) {
        let old = self.state.name(name).target;
        if old.class.contains(Class::LINKER) && !description.class.contains(Class::LINKER) {
            self.state.root.linker_names.retain(|&(other, _)| other != name);
        }
        let is_same_kind = old.class.for_plans() == description.class.for_plans() && description.info != 0;
        let Target { size, class, info, other, common_alignment_log, .. } = description;
        let mut target = Target { size, class, info, other, common_alignment_log, ..old };
        if is_same_kind {
            target.class |= old.class & LATE_CLASS;
        } else {
            (target.address, target.section) = (0, 0);
        }
        self.change_name(name, |record| record.target = target);
    }

    /// Finds the files whose bytes depend on the descriptions that have changed.
    fn spread(&mut self) {
        let description = |record: &NameRecord| {
            (
                record.target.class - LATE_CLASS,
                record.target.info,
                record.target.other,
                record.target.size,
                record.target.common_alignment_log,
            )
        };
        for (name, old) in self.changed_names() {
            let new = *self.state.name(name);
            if description(&new) != description(&old) && new.winner != FileId::NONE {
                let is_listed = new.standing.standing().is_own_definition()
                    || !old.target.needs.is_empty()
                    || new.target.class.contains(Class::LINKER)
                    || self.has_copies(new.winner);
                self.rendered.extend(is_listed.then_some(new.winner));
            }
            let supply = |record: &NameRecord| {
                (record.target.class - LATE_CLASS, record.winner, record.facts & Facts::IN_DEPENDENCY)
            };
            if supply(&new) == supply(&old) {
                continue;
            }
            let is_planned_anew = new.target.class.for_plans() != old.target.class.for_plans();
            for entry in self.state.mentioners(name).to_vec() {
                match entry.role().standing() {
                    Standing::NeededByLibrary | Standing::WantedByLibrary => self.note_library(entry.file()),
                    Standing::Shared | Standing::Offered => {}
                    _ if is_planned_anew && self.uses(entry.file(), name) => {
                        _ = self.rendered.insert(entry.file())
                    }
                    _ => {}
                }
            }
        }
    }
}
