//! Runs the checks of a full link over the files that an update has touched, and those that are watched.

use super::Update;
use crate::base::id::{FileId, NameId};
use crate::base::key::Key;
use crate::checks::notices::{self, Notice};
use crate::checks::{self, CheckedFile, Subject, symbols};
use crate::incremental::reason::Reason;
use crate::incremental::state::records::live_hash;
use crate::input::Source;
use crate::model::properties::Traits;
use crate::model::symbol::{Needs, Target};
use crate::model::symbol_ref::{Facts, Role};
use crate::stages::resolve::libraries::LibrarySummary;
use std::collections::BTreeSet;

/// An update, with the files to check in link order.
pub(super) struct Checked<'a>(pub &'a Update<'a>, pub Vec<FileId>);

impl Checked<'_> {
    fn rank(&self, file: FileId) -> u32 {
        self.0.roster.ranks[file.index()]
    }
}

impl Subject for Checked<'_> {
    fn files(&self) -> Vec<CheckedFile<'_>> {
        self.1.iter().map(|&file| self.0.checked_file(file)).collect()
    }

    fn find(&self, key: Key) -> Option<NameId> {
        self.0.state.find(key)
    }

    fn target(&self, name: NameId) -> Target {
        self.0.state.name(name).target
    }

    fn facts(&self, name: NameId) -> Facts {
        self.0.state.name(name).facts
    }

    fn winning_file(&self, name: NameId) -> Option<FileId> {
        Some(self.0.state.name(name).winner).filter(|&file| file != FileId::NONE)
    }

    fn winner(&self, name: NameId) -> Option<(usize, usize)> {
        let file = self.winning_file(name)?;
        let position = self.1.binary_search_by_key(&self.rank(file), |&other| self.rank(other)).ok()?;
        let opened = &self.0.opened[&file];
        Some((position, opened.mentions_of(name).find(|&mention| opened.binding.wins[mention])?))
    }

    fn mentioners(&self, name: NameId) -> Vec<(FileId, Role, Needs)> {
        let mut files: Vec<FileId> = self.0.state.mentioners(name).iter().map(|entry| entry.file()).collect();
        files.sort_unstable_by_key(|&file| self.rank(file));
        files.dedup();
        let in_file =
            |file| self.0.records_of(file, name).map(move |(_, record)| (file, record.role, record.needs));
        files.into_iter().filter(|&file| self.0.is_loaded(file)).flat_map(in_file).collect()
    }

    fn all_files(&self) -> Vec<FileId> {
        self.0.roster.order.clone()
    }

    fn source(&self, file: FileId) -> Source {
        let source = Some(file).filter(|&file| file != FileId::INTERNAL).and_then(|file| self.0.source(file));
        source.unwrap_or_else(|| self.0.rules.internal_file().0.source)
    }

    fn cause(&self, file: FileId) -> Cause {
        self.0.state.file(file).cause
    }

    fn libraries(&self) -> &[LibrarySummary] {
        &self.0.state.root.libraries
    }

    fn notices(&self) -> Vec<Notice> {
        self.0.state.root.notices.clone()
    }
}

impl Update<'_> {
    fn checked_file(&self, file: FileId) -> CheckedFile<'_> {
        let file = self.opened[&file].contributor();
        CheckedFile { object: file.object, binding: file.binding, marks: file.marks }
    }

    pub(super) fn check(&mut self) -> Result<(), Reason> {
        self.summarise_libraries()?;
        let notices = &mut self.state.root.notices;
        notices.retain(|notice| {
            !self.rendered.contains(&notice.carrier) && !self.dropped.contains(&notice.carrier)
        });
        notices.extend(self.rendered.iter().flat_map(|file| notices::carried_by(&self.opened[file].object)));
        notices.sort_by_key(|notice| self.roster.ranks[notice.carrier.index()]);

        let candidates = self.rendered.iter().chain(&self.rivals).chain(&self.state.root.watched);
        let mut files: BTreeSet<FileId> = candidates.copied().filter(|&file| self.is_loaded(file)).collect();
        self.mark_unchanged(files.clone())?;
        // A second definition is compared with the one that won.
        let winners_over = |file: CheckedFile<'_>| {
            let names = symbols::losing_definitions(self.rules, &file)
                .map(|mention| file.object.mentions[mention].name);
            names.map(|name| self.state.name(name).winner).collect::<Vec<_>>()
        };
        files
            .extend(files.iter().flat_map(|&file| winners_over(self.checked_file(file))).collect::<Vec<_>>());
        self.mark_unchanged(files.clone())?;
        self.keep_marks();

        let mut in_order: Vec<FileId> = files.iter().copied().collect();
        in_order.sort_unstable_by_key(|file| self.roster.ranks[file.index()]);
        let mut diagnostics = self.diagnostics.clone();
        checks::run(self.rules, &Checked(self, in_order), &mut diagnostics)?;
        *self.diagnostics = diagnostics;
        files.retain(|&file| checks::is_watched(self.rules, &self.checked_file(file)));
        self.state.root.watched = files;
        self.combine_traits()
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
            self.rules.arch,
            &self.rules.settings.cpu,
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
