//! Brings the names' needs up to date, gives out GOT slots and PLT entries, and checks the result.

use super::loading::for_each_difference;
use super::names::is_always_listed;
use super::{Opened, Reason, Update};
use crate::diagnostic::{relocations, symbols};
use crate::elf::ADDRESS_SIZE;
use crate::id::{FileId, NameId};
use crate::input::traits::Traits;
use crate::layout::pieces::copied_mentions;
use crate::layout::tables::Table;
use crate::resolve::libraries::{self, LibrarySummary};
use crate::resolve::naming::key_of;
use crate::resolve::role::{Facts, Role, Standing};
use crate::resolve::target::{Class, Needs, Target};
use crate::state::records::{MentionRecord, NameRecord, live_hash, mention_records};
use crate::synthetic::plt;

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
    fn keep_marks(&mut self) {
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
        // Moving the end of a table moves a symbol, which some further file lists.
        loop {
            self.mark_unaffected()?;
            let files: Vec<FileId> = self.rendered.difference(&named).copied().collect();
            named.extend(&files);
            files.into_iter().chain(self.dropped.clone()).for_each(|file| self.name_locals(file));
            self.assign_plt_entries()?;
            for (name, text) in self.state.root.linker_names.clone() {
                let record = self.state.name(name);
                if self.state.root.layout.linker_symbol(self.rules, &text)
                    != (record.target.address, record.target.section)
                {
                    self.rendered.insert(record.winner);
                }
            }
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
        self.assign_got_slots()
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

    /// Everything that would make a full link fail or warn, as far as the update has touched it.
    pub(super) fn check(&mut self) -> Result<(), Reason> {
        let rules = self.rules;
        let mut reports = symbols::required(rules, |key| self.state.target_of(key));
        for opened in self.rendered.iter().map(|file| &self.opened[file]) {
            let file = opened.contributor();
            // If any is an error, the full link words them all, with their source lines.
            for (mention, report) in symbols::undefined_mentions(rules, file.object, file.binding, file.marks)
            {
                let report = report.diagnostic(|| {
                    format!("undefined symbol: {}", rules.show(file.object.mention_text(mention)))
                });
                reports.extend(
                    report.map(|report| report.with_note(format!("referenced by {}", file.object.source))),
                );
            }
            reports.extend(relocations::of_marks(rules, file.object, file.marks));
        }
        self.summarise_libraries()?;
        let root = &self.state.root;
        let needed = libraries::needed(rules, &root.libraries, |list| {
            self.state.facts_of(list).contains(Facts::WALKED)
        });
        reports.extend(libraries::check_references(rules, &root.libraries, &needed));
        self.diagnostics.add(reports)?;
        self.combine_traits()
    }

    /// Scripts are not run again, so what they read and provide must stay as it was.
    pub(super) fn check_script_symbols(&self) -> Result<(), Reason> {
        let value = |record: &NameRecord| {
            (
                record.target.address,
                record.target.class.for_plans(),
                record.standing.standing().is_own_definition(),
            )
        };
        for text in self.rules.script_symbols.names() {
            let Some(name) = self.state.find(key_of(text.as_bytes())) else { continue };
            let new = self.state.name(name);
            let is_linkers = new.target.class.contains(Class::LINKER);
            // A `PROVIDE` that nothing asked for may have got no value.
            let lacks_value = self.rules.script_symbols.definition(text.as_bytes()).is_some()
                && self.state.root.layout.script_symbol(text.as_bytes()).is_none();
            let is_changed = |old: &NameRecord| {
                let is_new_use = old.winner == FileId::NONE && is_linkers;
                is_linkers && lacks_value || value(old) != value(new) && !is_new_use
            };
            if self.originals.get(&name).is_some_and(is_changed) {
                return Err(Reason::ScriptSymbolChanged(text.to_owned()));
            }
        }
        Ok(())
    }

    fn summarise_libraries(&mut self) -> Result<(), Reason> {
        let is_library = |file: &FileId| self.is_library(*file);
        let stale: Vec<FileId> =
            self.stale_libraries.union(&self.rendered).copied().filter(is_library).collect();
        self.bind(&stale)?;
        let lookup = |name| {
            let record = self.state.name(name);
            (record.winner, record.target.class, record.facts)
        };
        let summaries = stale
            .iter()
            .map(|file| &self.opened[file])
            .filter_map(|opened| LibrarySummary::new(&opened.object, &opened.binding, &lookup));
        let summaries: Vec<_> = summaries.collect();
        let libraries = &mut self.state.root.libraries;
        libraries.retain(|library| !stale.contains(&library.file) && !self.dropped.contains(&library.file));
        libraries.extend(summaries);
        libraries.sort_by_key(|library| self.roster.ranks[library.file.index()]);
        Ok(())
    }

    fn combine_traits(&mut self) -> Result<(), Reason> {
        let mut is_changed = !self.dropped.is_empty();
        self.dropped.iter().for_each(|&file| self.state.change_file(file, |record, _| record.traits = 0));
        for file in self.rendered.clone() {
            let contributor = self.opened[&file].contributor();
            let traits =
                self.state.root.traits_index(contributor.marks.traits(self.rules, contributor.object));
            let live_hash = live_hash(contributor.marks);
            self.state.change_file(file, |record, _| {
                is_changed |= std::mem::replace(&mut record.traits, traits) != traits;
                record.live_hash = live_hash;
            });
        }
        if !is_changed {
            return Ok(());
        }
        let loaded =
            self.roster.order.iter().map(|&file| self.state.file(file)).filter(|file| file.cause.is_loaded());
        let traits = Traits::combine(
            self.rules,
            loaded.filter_map(|file| self.state.root.traits.get((file.traits as usize).wrapping_sub(1))),
        );
        let old = &mut self.state.root.program.traits;
        if (&traits.properties, traits.executable_stack) != (&old.properties, old.executable_stack) {
            return Err(Reason::TraitsChanged);
        }
        *old = traits;
        Ok(())
    }
}
