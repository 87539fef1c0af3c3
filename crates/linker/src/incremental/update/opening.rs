//! Reads the files that an update needs, and ties their mentions to the kept names.

use super::{Opened, Update};
use crate::base::id::{FileId, NameId};
use crate::base::parallel::in_order;
use crate::incremental::reason::Reason;
use crate::incremental::state::State;
use crate::incremental::state::records::{NameRecord, record_order};
use crate::model::object::{Mention, Object};
use crate::stages::resolve::object_resolution::Binding;
use foldhash::HashSet;
use rayon::prelude::*;

/// Whether a file is a library whose names are on record. Those of a changed one are not.
fn is_partial(state: &State, file: FileId) -> bool {
    state.file(file).library_names.len() > 0
}

impl Update<'_> {
    /// Parses those of the files that are not open yet.
    pub(super) fn open(&mut self, files: impl IntoIterator<Item = FileId>) -> Result<(), Reason> {
        let mut files: Vec<FileId> =
            files.into_iter().filter(|file| !self.opened.contains_key(file)).collect();
        files.sort_unstable();
        files.dedup();
        let bytes = files.iter().map(|&file| self.state.file(file).size.min(4 << 20)).sum();
        relink_sys::allocator::expect_input(bytes);
        self.threads.start_for(bytes);
        let (rules, state, roster, inputs) = (self.rules, &*self.state, &self.roster, self.inputs);
        let originals = &self.originals;
        let parsed = in_order(files.par_iter().map(|&file| {
            let (mut object, keys) = if file == FileId::INTERNAL {
                rules.internal_file()
            } else {
                let input = inputs[roster.inputs[file.index()] as usize];
                let source = state.file(file).source(input).ok_or_else(|| {
                    relink_diagnostic::Error::in_file(&input.path, "it changed during the link")
                })?;
                // Most of a library's names concern no other file, and stay as they are while it does.
                let names = state.store.slice(state.file(file).library_names);
                let is_of_interest = |mention: usize, _: &Mention| {
                    state.name(names[mention]).mentioners.len() > 1 || originals.contains_key(&names[mention])
                };
                Object::parse_chosen(
                    source,
                    &rules.naming,
                    is_partial(state, file).then_some(&is_of_interest),
                )?
            };
            object.id = file;
            let names = state.root.name_keys.find_all(&state.store, &keys);
            for (mention, name) in object.mentions.iter_mut().zip(names) {
                mention.name = name.map_or(NameId::NONE, NameId);
            }
            Ok((object, keys))
        }))?;

        let mut objects = Vec::new();
        for (mut object, keys) in parsed {
            for (mention, key) in
                object.mentions.iter_mut().zip(keys).filter(|(mention, _)| mention.name == NameId::NONE)
            {
                mention.name = self.state.find(key).unwrap_or_else(|| {
                    let name = self.new_name();
                    self.state.root.name_keys.insert(&mut self.state.store, key, name.0);
                    name
                });
            }
            objects.push(object);
        }
        let state = &*self.state;
        let opened = objects.into_par_iter().map(|object| {
            let opened = Opened {
                order: record_order(&object),
                is_partial: is_partial(state, object.id),
                has_sections: false,
                binding: Binding::default(),
                marks: None,
                strings: Default::default(),
                share: Default::default(),
                placement: Default::default(),
                object,
            };
            (opened.object.id, opened)
        });
        self.opened.extend(opened.collect::<Vec<_>>());
        Ok(())
    }

    pub(super) fn new_name(&mut self) -> NameId {
        NameId(self.state.store.push(&mut self.state.root.names, &NameRecord::unresolved()))
    }

    /// Opens loaded files and sorts out their sections. Every group's owner must be known.
    pub(super) fn open_sections(&mut self, files: &[FileId]) -> Result<(), Reason> {
        self.open(files.iter().copied())?;
        let (rules, state) = (self.rules, &*self.state);
        let wanted: HashSet<FileId> = files.iter().copied().collect();
        let unread: Vec<_> = self
            .opened
            .iter_mut()
            .filter(|(file, opened)| !opened.has_sections && wanted.contains(file))
            .collect();
        in_order(unread.into_par_iter().map(|(&file, opened)| {
            opened.has_sections = true;
            opened.object.read_sections(rules, |signature| state.name(signature).group_owner == file)
        }))?;
        Ok(())
    }

    /// Works out which mentions of open files win, and the classes of their symbols as they now stand.
    pub(super) fn bind(&mut self, files: &[FileId]) -> Result<(), Reason> {
        self.open_sections(files)?;
        let state = &*self.state;
        let wanted: HashSet<FileId> = files.iter().copied().collect();
        let unmarked: Vec<_> = self
            .opened
            .iter_mut()
            .filter(|(file, opened)| opened.marks.is_none() && wanted.contains(file))
            .collect();
        unmarked.into_par_iter().for_each(|(&file, Opened { object, order, binding, .. })| {
            let mut wins = vec![false; object.mentions.len()];
            // A file may mention a name twice, and then the first with the winning standing wins.
            for namesakes in
                order.chunk_by(|&a, &b| object.mentions[a as usize].name == object.mentions[b as usize].name)
            {
                let name = state.name(object.mentions[namesakes[0] as usize].name);
                let is_best = |&&index: &&u32| {
                    object.mentions[index as usize].role.final_standing() == name.standing.standing()
                };
                if let Some(&first) = namesakes.iter().filter(|_| name.winner == file).filter(is_best).min() {
                    wins[first as usize] = true;
                }
            }
            *binding = Binding::new(object, wins, |name| state.name(name).target.class);
        });
        Ok(())
    }
}
