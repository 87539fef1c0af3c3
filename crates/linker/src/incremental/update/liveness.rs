//! Keeps the live set right under `--gc-sections`, at the cost of what came alive or died.
//!
//! References have cycles, so counting them would not do. Instead each live name has a parent: the
//! name through which marking had entered the file that reached it. A name is *grounded* if its
//! parents lead to a root. A file that is written again is marked afresh, and the names that it
//! supported are *orphans* until something grounded reaches them. An orphan that nothing reaches dies,
//! and the file that defines it is marked afresh in turn.

use super::{Opened, Update};
use crate::base::id::{FileId, NameId};
use crate::config::linker_symbols::is_bounded;
use crate::incremental::reason::Reason;
use crate::incremental::state::bounded_sections;
use crate::incremental::state::records::live_hash;
use crate::model::symbol::Class;
use crate::model::symbol_ref::Standing;
use crate::stages::gc::{Marker, Marks, is_root};
use foldhash::HashSet;
use rayon::prelude::*;
use std::collections::BTreeMap;

#[derive(Default)]
struct Search {
    /// Once grounded, a name stays so.
    grounded: HashSet<NameId>,
    /// Found not to be grounded, since the last time that might have changed.
    adrift: HashSet<NameId>,
    orphans: HashSet<NameId>,
    killed: Vec<NameId>,
    /// Grounded names whose definitions are still to be marked from.
    arrived: Vec<NameId>,
    /// Live names that marked files define, and that are not known to be grounded.
    waiting: Vec<NameId>,
    to_mark: Vec<FileId>,
}

impl Update<'_> {
    /// Marks every file that is to be rendered, and adds to those the files whose live sections change.
    pub(super) fn mark(&mut self) -> Result<(), Reason> {
        self.mark_rendered()?;
        let root = &self.state.root;
        let mut bounded = bounded_sections(self.rules, |key| self.state.facts_of(key));
        // While an array has no entries, it makes no difference what refers to it.
        bounded.retain(|name| !root.emptied.contains(name));
        bounded.extend(root.bounded.iter().filter(|name| root.emptied.contains(name)).cloned());
        let old = std::mem::replace(&mut self.state.root.bounded, bounded.clone());
        let is_flipped = |name: &&Vec<u8>| bounded.contains(name) != old.contains(name);
        if let Some(name) = self.state.root.kept_by_bounds.iter().find(is_flipped) {
            let section = name.escape_ascii().to_string();
            return Err(if bounded.contains(name) {
                Reason::NewSection(section)
            } else {
                Reason::SectionGone(section)
            });
        }
        let kept = self.rendered.iter().flat_map(|file| self.opened[file].object.sections_kept_by_bounds());
        self.state.root.kept_by_bounds.extend(kept.map(<[u8]>::to_vec));
        let changed = self.opened.iter().filter(|&(&file, opened)| {
            opened.marks.as_ref().is_some_and(|marks| live_hash(marks) != self.state.file(file).live_hash)
        });
        self.rendered.extend(changed.map(|(&file, _)| file).collect::<Vec<_>>());
        self.check_size(self.rendered.iter().copied())
    }

    fn mark_rendered(&mut self) -> Result<(), Reason> {
        let files: Vec<FileId> = self.rendered.iter().copied().collect();
        if !self.rules.settings.gc_sections {
            return self.mark_roots(&files);
        }
        let mut search = Search::default();
        for &file in files.iter().chain(&self.dropped).filter(|&&file| !self.is_library(file)) {
            search.orphans.extend(self.supported_by(file));
        }
        let mut new_roots = Vec::new();
        for (name, old) in self.changed_names() {
            let new = self.state.name(name);
            match (is_root(self.rules, old.target.class), is_root(self.rules, new.target.class)) {
                (false, true) => new_roots.push(name),
                (true, false) if new.supporter == FileId::INTERNAL && new.parent != NameId::NONE => {
                    _ = search.orphans.insert(name)
                }
                _ => {}
            }
        }
        new_roots
            .into_iter()
            .for_each(|name| self.support(&mut search, name, NameId::ROOT, FileId::INTERNAL));
        search.to_mark = files;
        self.run(&mut search)
    }

    /// Marks the files that have joined the rendered ones since [`Update::mark`].
    pub(super) fn mark_unaffected(&mut self) -> Result<(), Reason> {
        self.check_size(self.rendered.iter().copied())?;
        self.mark_unchanged(self.rendered.clone())
    }

    /// Marks files whose live sections are the same as before, so that no name comes alive or dies.
    pub(super) fn mark_unchanged(&mut self, files: impl IntoIterator<Item = FileId>) -> Result<(), Reason> {
        let files: Vec<FileId> = files.into_iter().filter(|&file| !self.is_marked(file)).collect();
        if self.rules.settings.gc_sections {
            self.run(&mut Search { to_mark: files, ..Search::default() })
        } else {
            self.mark_roots(&files)
        }
    }

    fn mark_roots(&mut self, files: &[FileId]) -> Result<(), Reason> {
        self.bind(files)?;
        let (rules, state) = (self.rules, &*self.state);
        let wanted: HashSet<FileId> = files.iter().copied().collect();
        let unmarked: Vec<_> = self.opened.iter_mut().filter(|(file, _)| wanted.contains(file)).collect();
        unmarked.into_par_iter().for_each(|(_, opened)| {
            let marker = Marker { rules, object: &opened.object, binding: &opened.binding };
            opened.marks =
                Some(Marks::from_roots(marker, |name| is_bounded(name, |key| state.facts_of(key))));
        });
        Ok(())
    }

    /// The names whose parent is in this file, as it was.
    fn supported_by(&self, file: FileId) -> impl Iterator<Item = NameId> {
        let reached = self
            .stored_records(file)
            .iter()
            .filter(|record| record.entry != NameId::NONE)
            .map(|record| record.name);
        reached.filter(move |&name| {
            self.state.name(name).supporter == file && self.state.name(name).parent != NameId::NONE
        })
    }

    fn is_marked(&self, file: FileId) -> bool {
        self.opened.get(&file).is_some_and(|opened| opened.marks.is_some())
    }

    fn run(&mut self, search: &mut Search) -> Result<(), Reason> {
        loop {
            self.begin_files(search)?;
            self.advance(search);
            if !search.to_mark.is_empty() {
                continue;
            }
            let mut orphans: Vec<NameId> = search.orphans.iter().copied().collect();
            orphans.sort_unstable();
            if self.adopt_any(search, &orphans) {
                continue;
            }
            if orphans.is_empty() {
                // What kept one of the dead alive may have become grounded since.
                let killed = std::mem::take(&mut search.killed);
                let is_revived = self.adopt_any(search, &killed);
                search.killed = killed;
                if !is_revived {
                    return Ok(());
                }
            }
            for name in orphans {
                search.orphans.remove(&name);
                search.killed.push(name);
                self.change_name(name, |record| {
                    (record.parent, record.supporter) = (NameId::NONE, FileId::INTERNAL)
                });
                search.to_mark.extend(self.defining_file(name));
            }
        }
    }

    /// The file whose sections a name keeps live.
    fn defining_file(&self, name: NameId) -> Option<FileId> {
        let record = self.state.name(name);
        let is_in_section = !record.target.class.intersects(Class::ABSOLUTE | Class::LINKER)
            && record.standing.standing() != Standing::Common;
        (record.standing.standing().is_own_definition() && is_in_section).then_some(record.winner)
    }

    fn begin_files(&mut self, search: &mut Search) -> Result<(), Reason> {
        let mut files = std::mem::take(&mut search.to_mark);
        files.sort_unstable();
        files.dedup();
        files.retain(|&file| !self.is_marked(file));
        self.mark_roots(&files)?;
        files.retain(|&file| !self.is_library(file));
        // What an unchanged file supports through a grounded name stays as it is.
        search.adrift.clear();
        for name in files.iter().flat_map(|&file| self.supported_by(file)) {
            if !self.is_grounded(search, name) {
                search.orphans.insert(name);
            }
        }
        for file in files {
            let opened = &self.opened[&file];
            let won = opened.binding.won().map(|mention| opened.object.mentions[mention].name);
            search.waiting.extend(won.filter(|&name| self.state.name(name).parent != NameId::NONE));
            self.pass_on(search, file);
        }
        Ok(())
    }

    /// Marks from grounded names until there are no more.
    fn advance(&mut self, search: &mut Search) {
        loop {
            // Breadth first, which keeps the chains of parents short.
            while !search.arrived.is_empty() {
                self.enter_arrived(search);
            }
            search.adrift.clear();
            let waiting = std::mem::take(&mut search.waiting);
            (search.arrived, search.waiting) =
                waiting.into_iter().partition(|&name| self.is_grounded(search, name));
            if search.arrived.is_empty() {
                return;
            }
        }
    }

    fn enter_arrived(&mut self, search: &mut Search) {
        let mut entries: BTreeMap<FileId, Vec<NameId>> = BTreeMap::new();
        for name in std::mem::take(&mut search.arrived) {
            match self.defining_file(name) {
                Some(file) if self.is_marked(file) => entries.entry(file).or_default().push(name),
                file if !self.state.name(name).target.class.contains(Class::PLACED) => {
                    search.to_mark.extend(file)
                }
                _ => {}
            }
        }
        let rules = self.rules;
        let mut files: Vec<_> = entries
            .into_iter()
            .filter_map(|(file, names)| Some((self.opened.remove(&file)?, names)))
            .collect();
        files.par_iter_mut().for_each(|(opened, names)| {
            let Opened { object, order, binding, marks: Some(marks), .. } = opened else { return };
            names.sort_unstable();
            let mut rest = &order[..];
            let mentions = names.iter().map(|&name| {
                rest = &rest[rest.partition_point(|&index| object.mentions[index as usize].name < name)..];
                let won = rest.iter().map(|&index| index as usize).find(|&index| binding.wins[index]);
                won.expect("the winner mentions its name")
            });
            marks.enter(Marker { rules, object, binding }, mentions);
        });
        for (opened, _) in files {
            let file = opened.object.id;
            self.opened.insert(file, opened);
            self.pass_on(search, file);
        }
    }

    /// Supports the names that a file's marking has just reached.
    fn pass_on(&mut self, search: &mut Search, file: FileId) {
        let Some(Opened { object, marks: Some(marks), .. }) = self.opened.get_mut(&file) else {
            return;
        };
        let reached = marks
            .reached
            .drain(..)
            .map(|mention| (object.mentions[mention as usize].name, marks.entries[mention as usize]));
        for (name, parent) in reached.collect::<Vec<_>>() {
            if !self.is_grounded(search, name) {
                self.support(search, name, parent, file);
            }
        }
    }

    /// `parent` is grounded.
    fn support(&mut self, search: &mut Search, name: NameId, parent: NameId, supporter: FileId) {
        // Nothing follows from a new parent, so the name does not count as changed.
        let mut supported = *self.state.name(name);
        (supported.parent, supported.supporter) = (parent, supporter);
        self.state.store.set(self.state.root.names.room, name.index(), &supported);
        search.orphans.remove(&name);
        search.grounded.insert(name);
        search.arrived.push(name);
    }

    fn is_grounded(&self, search: &mut Search, name: NameId) -> bool {
        let mut path = Vec::new();
        let mut current = name;
        let is_grounded = loop {
            if current == NameId::ROOT || search.grounded.contains(&current) {
                break true;
            }
            if current == NameId::NONE
                || search.orphans.contains(&current)
                || search.adrift.contains(&current)
            {
                break false;
            }
            path.push(current);
            assert!(path.len() <= self.state.root.names.length as usize, "parents form no cycle");
            current = self.state.name(current).parent;
        };
        if is_grounded { &mut search.grounded } else { &mut search.adrift }.extend(path);
        is_grounded
    }

    /// Looks for a grounded reference to each name, in the files that have not been marked afresh.
    fn adopt_any(&mut self, search: &mut Search, names: &[NameId]) -> bool {
        search.adrift.clear();
        let mut is_any_adopted = false;
        for &name in names {
            if search.grounded.contains(&name) {
                continue;
            }
            let as_root = is_root(self.rules, self.state.name(name).target.class)
                .then_some((NameId::ROOT, FileId::INTERNAL));
            let adopter = as_root.or_else(|| {
                let referrers = self.state.mentioners(name).iter().filter(|entry| {
                    entry.role().standing() <= Standing::Wanted && !self.is_marked(entry.file())
                });
                let mut entries = referrers.flat_map(|entry| {
                    self.records_of(entry.file(), name).map(|(_, record)| (record.entry, entry.file()))
                });
                entries.find(|&(entry, _)| self.is_grounded(search, entry))
            });
            if let Some((parent, file)) = adopter {
                self.support(search, name, parent, file);
                is_any_adopted = true;
            }
        }
        is_any_adopted
    }
}
