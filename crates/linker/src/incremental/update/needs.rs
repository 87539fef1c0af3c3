//! Brings the names' needs up to date, gives out GOT slots and PLT entries, and checks the result.

use super::loading::for_each_difference;
use super::names::is_always_listed;
use super::{Opened, Update};
use crate::base::id::{FileId, NameId};
use crate::incremental::reason::Reason;
use crate::incremental::state::records::{MentionRecord, mention_records};
use crate::model::symbol::{Class, Needs, Target};
use crate::model::symbol_ref::{Facts, Role, Standing};
use crate::model::synthetic_section::Table;
use crate::stages::layout::chunks::copied_mentions;
use crate::stages::synthetic::got::Got;
use crate::stages::synthetic::plt;
use relink_elf::ADDRESS_SIZE;

impl Update<'_> {
    pub(super) fn gather_needs(&mut self) -> Result<(), Reason> {
        self.keep_marks();
        let (mut gained, mut lost) = (Vec::new(), Vec::new());
        for (&file, records) in &self.records {
            let used = |records: &[MentionRecord]| {
                records.iter().filter(|record| !record.needs.is_empty()).copied().collect::<Vec<_>>()
            };
            let key = |record: &MentionRecord| (record.key(), record.needs.0);
            for_each_difference(&used(self.stored_records(file)), &used(records), key, |record, is_new| {
                if is_new { &mut gained } else { &mut lost }.push((record.name, record.needs));
            });
        }
        lost.sort_unstable_by_key(|&(name, _)| name);
        for losses in lost.chunk_by(|a, b| a.0 == b.0) {
            let name = losses[0].0;
            let mut missing = losses.iter().fold(Needs::empty(), |all, &(_, needs)| all | needs);
            for entry in
                self.state.mentioners(name).iter().filter(|entry| entry.role().standing() <= Standing::Wanted)
            {
                self.records_of(entry.file(), name).for_each(|(_, record)| missing -= record.needs);
                if missing.is_empty() {
                    break;
                }
            }
            self.change_name(name, |record| record.target.needs -= missing);
        }
        gained
            .into_iter()
            .for_each(|(name, needs)| self.change_name(name, |record| record.target.needs |= needs));

        // Whether an import or a common symbol is listed, or takes room, depends on how it is used.
        let usage = |target: &Target| {
            (target.needs & (Needs::USED | Needs::COPY | Needs::CANONICAL | Needs::PLT), target.is_dynamic())
        };
        for (name, old) in self.changed_names() {
            let new = self.state.name(name);
            let is_changed = usage(&new.target) != usage(&old.target)
                || new.winner != old.winner && !new.target.needs.is_empty();
            if is_changed && new.winner != FileId::NONE && !is_always_listed(new.standing) {
                self.rendered.insert(new.winner);
            }
        }
        Ok(())
    }

    /// Puts what marking found in the records of the marked files.
    pub(super) fn keep_marks(&mut self) {
        for (&file, opened) in
            self.opened.iter().filter(|(_, opened)| opened.marks.is_some() && !opened.is_partial)
        {
            let mut records = mention_records(&opened.object, &opened.order, opened.marks.as_ref());
            // A file that is not rendered again keeps its sites.
            records
                .iter_mut()
                .zip(self.stored_records(file))
                .for_each(|(new, old)| new.sites_end = old.sites_end);
            self.records.insert(file, records);
        }
    }

    /// Settles which files are rendered, and which entries each name has.
    pub(super) fn settle_entries(&mut self) -> Result<(), Reason> {
        let mut named = std::collections::BTreeSet::new();
        // A PLT entry that moves may belong to a local symbol of some further file.
        loop {
            self.mark_unaffected()?;
            let files: Vec<FileId> = self.rendered.difference(&named).copied().collect();
            named.extend(&files);
            files.into_iter().chain(self.dropped.clone()).for_each(|file| self.name_locals(file));
            self.assign_plt_entries()?;
            if named == self.rendered {
                break;
            }
        }
        self.keep_marks();

        for file in self
            .rendered
            .clone()
            .into_iter()
            .filter(|file| self.opened[file].object.library.is_some())
            .collect::<Vec<_>>()
        {
            let Opened { object, binding, .. } = &self.opened[&file];
            let copied = copied_mentions(object, binding, |name| self.state.name(name).target);
            let flags: Vec<_> = binding
                .won()
                .map(|mention| (object.mentions[mention].name, copied.contains(&mention)))
                .collect();
            flags.into_iter().for_each(|(name, is_copied)| {
                self.change_name(name, |record| record.target.class.set(Class::COPIED, is_copied))
            });
        }
        self.assign_got_slots()?;
        self.assign_got_relocations()
    }

    /// Gives a file's local symbols with table entries their names, reusing those that it had.
    fn name_locals(&mut self, file: FileId) {
        let old = self.state.store.slice(self.state.file(file).local_names).to_vec();
        let mut names = Vec::new();
        if let Some(mut opened) = self.opened.remove(&file) {
            if let Some(marks) = opened.marks.as_mut().filter(|_| self.rendered.contains(&file)) {
                marks.name_locals(&mut opened.object, &mut opened.binding, |object, mention, needs| {
                    let name = old.get(names.len()).copied().unwrap_or_else(|| self.new_name());
                    self.redescribe(name, Target::describe(self.rules, object, mention, Facts::HIDDEN));
                    self.change_name(name, |record| {
                        (record.winner, record.standing, record.facts, record.target.needs) =
                            (file, Role::of(Standing::Alias), Facts::HIDDEN, needs);
                    });
                    names.push(name);
                    name
                });
            }
            self.opened.insert(file, opened);
        }
        for &name in old.iter().skip(names.len()) {
            self.redescribe(name, Target::default());
            self.change_name(name, |record| {
                (record.winner, record.target.needs) = (FileId::NONE, Needs::empty())
            });
        }
        self.state.change_file(file, |record, store| {
            record.local_names = store.replace(record.local_names, &names)
        });
    }

    /// The PLT has no holes, so its last entry takes the place of one that goes.
    fn assign_plt_entries(&mut self) -> Result<(), Reason> {
        let has_entry = |target: &Target| target.needs.contains(Needs::PLT);
        let changed = self
            .changed_names()
            .into_iter()
            .filter(|(name, old)| has_entry(&old.target) != has_entry(&self.state.name(*name).target));
        let changed: Vec<NameId> = changed.map(|(name, _)| name).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let mut entries = self.state.store.slice(self.state.root.plt).to_vec();
        for name in changed {
            let target = self.state.name(name).target;
            match (entries.get(target.plt as usize) == Some(&name), has_entry(&target)) {
                (true, false) => {
                    entries.swap_remove(target.plt as usize);
                    self.change_name(name, |record| record.target.plt = 0);
                    if let Some(&moved) = entries.get(target.plt as usize) {
                        self.change_name(moved, |record| record.target.plt = target.plt);
                        // References to a local symbol have no sites.
                        let record = self.state.name(moved);
                        self.rendered.extend(
                            (record.mentioners.len() == 0 && record.winner != FileId::NONE)
                                .then_some(record.winner),
                        );
                    }
                }
                (false, true) => {
                    self.change_name(name, |record| record.target.plt = entries.len() as u32);
                    entries.push(name);
                }
                _ => {}
            }
        }
        self.state.root.plt = self.state.store.replace(self.state.root.plt, &entries);
        let sizes = plt::sizes(self.rules, self.state.root.layout.anchors.plt_style, entries.len());
        sizes.into_iter().try_for_each(|(table, size)| self.resize(table.part(), size))
    }

    fn assign_got_slots(&mut self) -> Result<(), Reason> {
        let part = Table::Got.part();
        let start = self.state.root.layout.place(part).start;
        let mut changed = self.changed_names();
        changed.retain(|(name, old)| {
            old.target.needs.got_slots() != self.state.name(*name).target.needs.got_slots()
        });
        for (_, old) in changed.iter().filter(|(_, old)| old.target.needs.got_slots() > 0) {
            let first = start + u64::from(old.target.got) * ADDRESS_SIZE;
            self.free(part, first..first + u64::from(old.target.needs.got_slots()) * ADDRESS_SIZE);
        }
        for (name, _) in changed {
            let size = u64::from(self.state.name(name).target.needs.got_slots()) * ADDRESS_SIZE;
            let offset = if size == 0 { start } else { self.allocate(part, size, ADDRESS_SIZE)? };
            self.change_name(name, |record| record.target.got = ((offset - start) / ADDRESS_SIZE) as u32);
        }
        Ok(())
    }

    fn assign_got_relocations(&mut self) -> Result<(), Reason> {
        let mut requests = Vec::new();
        for (name, old) in self.changed_names() {
            let [before, now] = [old.target, self.state.name(name).target]
                .map(|target| Got::relocations_of(self.rules.mode, &target));
            if before != now {
                let ((table, size), start) = (before, u64::from(old.got_relocations));
                self.free(table.part(), start..start + size);
                requests.extend((now.1 > 0).then_some((name, now)));
            }
        }
        for (name, (table, size)) in requests {
            let offset = self.allocate(table.part(), size, ADDRESS_SIZE)?;
            self.change_name(name, |record| record.got_relocations = offset as u32);
        }
        Ok(())
    }
}
