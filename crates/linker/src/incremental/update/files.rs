//! The few files that an update reads. Each is parsed, resolved and marked at most once, when a step first asks.

use super::database::Database;
use crate::base::id::{FileId, NameId};
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::base::threads::Threads;
use crate::config::Rules;
use crate::config::linker_symbols::is_bounded;
use crate::incremental::state::State;
use crate::incremental::state::records::{mention_records, record_order};
use crate::input::Source;
use crate::model::object::{Mention, Object};
use crate::model::symbol::Needs;
use crate::stages::gc::{Marker, Marks};
use crate::stages::layout::chunks::Contributor;
use crate::stages::merge::Strings;
use crate::stages::resolve::object_resolution::Binding;
use crate::stages::resolve::winner::Claim;
use foldhash::HashSet;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use std::collections::BTreeMap;

/// A file with what has been worked out about it so far.
pub struct Opened {
    pub object: Object,
    /// The indexes of its symbol references, in the order of its records.
    pub order: Vec<u32>,
    /// It is an unchanged library with only some of its symbols, and keeps its stored records.
    pub is_partial: bool,
    has_sections: bool,
    pub binding: Binding,
    pub marks: Option<Marks>,
}

impl Opened {
    pub fn mentions_of(&self, name: NameId) -> impl Iterator<Item = usize> {
        let name_of = |index: u32| self.object.mentions[index as usize].name;
        let from_first = self.order[self.order.partition_point(|&index| name_of(index) < name)..].iter();
        from_first.take_while(move |&&index| name_of(index) == name).map(|&index| index as usize)
    }

    pub fn marks(&self) -> &Marks {
        self.marks.as_ref().expect("a file is marked before it is checked or placed")
    }

    pub fn contributor<'a>(&'a self, strings: &'a Strings) -> Contributor<'a> {
        Contributor { object: &self.object, binding: &self.binding, marks: self.marks(), strings }
    }
}

pub struct OpenFiles<'a> {
    threads: &'a mut Threads,
    opened: BTreeMap<FileId, Opened>,
}

impl std::ops::Index<&FileId> for OpenFiles<'_> {
    type Output = Opened;

    fn index(&self, file: &FileId) -> &Opened {
        &self.opened[file]
    }
}

/// Whether a file is a library whose names are on record. Those of a changed one are not.
fn is_partial(state: &State, file: FileId) -> bool {
    state.file(file).library_names.len() > 0
}

impl<'a> OpenFiles<'a> {
    pub fn new(threads: &'a mut Threads) -> Self {
        Self { threads, opened: BTreeMap::new() }
    }

    pub fn get(&self, file: &FileId) -> Option<&Opened> {
        self.opened.get(file)
    }

    pub fn is_marked(&self, file: FileId) -> bool {
        self.get(&file).is_some_and(|opened| opened.marks.is_some())
    }

    pub fn marked(&self) -> impl Iterator<Item = (FileId, &Opened)> {
        self.opened.iter().filter(|(_, opened)| opened.marks.is_some()).map(|(&file, opened)| (file, opened))
    }

    /// One object keeps only one thread busy, so another can fault in the memory that it will need.
    pub fn expect_single_object(&self, source: &Source) {
        self.threads.ready_memory(source.bytes.len());
    }

    fn select(&mut self, files: &[FileId], is_pending: impl Fn(&Opened) -> bool) -> Vec<&mut Opened> {
        let wanted: HashSet<FileId> = files.iter().copied().collect();
        self.opened
            .values_mut()
            .filter(|opened| is_pending(opened) && wanted.contains(&opened.object.id))
            .collect()
    }

    /// Parses those of the files that are not open yet, and gives each symbol its id.
    pub fn open(&mut self, db: &mut Database, files: impl IntoIterator<Item = FileId>) -> Result<()> {
        let mut files: Vec<FileId> =
            files.into_iter().filter(|file| !self.opened.contains_key(file)).collect();
        files.sort_unstable();
        files.dedup();
        let bytes = files.iter().map(|&file| db.state.file(file).size.min(4 << 20)).sum();
        relink_sys::allocator::expect_input(bytes);
        self.threads.start_for(bytes);
        let mut parsed = in_order(files.par_iter().map(|&file| parse(db, file)))?;
        for (object, keys) in &mut parsed {
            for (mention, &mut key) in
                object.mentions.iter_mut().zip(keys).filter(|(mention, _)| mention.name == NameId::NONE)
            {
                mention.name = db.state.find(key).unwrap_or_else(|| {
                    let name = db.new_name();
                    db.state.root.name_keys.insert(&mut db.state.store, key, name.0);
                    name
                });
            }
        }
        let opened = parsed.into_par_iter().map(|(object, _)| {
            let opened = Opened {
                order: record_order(&object),
                is_partial: is_partial(db.state, object.id),
                has_sections: false,
                binding: Binding::default(),
                marks: None,
                object,
            };
            (opened.object.id, opened)
        });
        self.opened.extend(opened.collect::<Vec<_>>());
        Ok(())
    }

    /// Opens loaded files and sorts out their sections. Every group's owner must be known.
    pub fn open_sections(&mut self, db: &mut Database, files: &[FileId]) -> Result<()> {
        self.open(db, files.iter().copied())?;
        in_order(self.select(files, |opened| !opened.has_sections).into_par_iter().map(|opened| {
            opened.has_sections = true;
            let file = opened.object.id;
            opened.object.read_sections(db.rules, &db.orphans, |signature| {
                db.state.name(signature).group_owner == file
            })
        }))?;
        Ok(())
    }

    /// Gives files their view of the resolution as it now stands. Once a file is marked, its view stays.
    pub fn bind(&mut self, db: &mut Database, files: &[FileId]) -> Result<()> {
        self.open_sections(db, files)?;
        let state = &*db.state;
        self.select(files, |opened| opened.marks.is_none()).into_par_iter().for_each(
            |Opened { object, order, binding, .. }| {
                let mut wins = vec![false; object.mentions.len()];
                let name_of = |index: u32| object.mentions[index as usize].name;
                for namesakes in order.chunk_by(|&a, &b| name_of(a) == name_of(b)) {
                    if state.name(name_of(namesakes[0])).winner == object.id {
                        let claims = namesakes.iter().filter_map(|&index| {
                            Claim::new(object.mentions[index as usize].role, 0, index as usize)
                        });
                        claims.min().inspect(|claim| wins[claim.mention()] = true);
                    }
                }
                *binding = Binding::new(object, wins, |name| state.name(name).target.class);
            },
        );
        Ok(())
    }

    /// Marks the sections that are live whatever refers to them. Without `--gc-sections`, that is all of them.
    pub fn mark_roots(&mut self, db: &mut Database, files: &[FileId]) -> Result<()> {
        self.bind(db, files)?;
        self.select(files, |_| true).into_par_iter().for_each(|opened| {
            let marker = Marker { rules: db.rules, object: &opened.object, binding: &opened.binding };
            opened.marks =
                Some(Marks::from_roots(marker, |name| is_bounded(name, |key| db.state.facts_of(key))));
        });
        Ok(())
    }

    /// Marks on from live symbols, each listed under the marked file that defines it.
    pub fn mark_from(&mut self, rules: &Rules, symbols: BTreeMap<FileId, Vec<NameId>>) {
        let mut files: Vec<_> = symbols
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
        self.opened.extend(files.into_iter().map(|(opened, _)| (opened.object.id, opened)));
    }

    /// The symbols that marking has come to in a file since this was last called, each with its parent.
    pub fn take_reached(&mut self, file: FileId) -> Vec<(NameId, NameId)> {
        let Some(Opened { object, marks: Some(marks), .. }) = self.opened.get_mut(&file) else {
            return Vec::new();
        };
        let with_parent =
            |mention: u32| (object.mentions[mention as usize].name, marks.entries[mention as usize]);
        marks.reached.drain(..).map(with_parent).collect()
    }

    /// See [`Marks::name_locals`].
    pub fn name_locals(&mut self, file: FileId, new_name: impl FnMut(&Object, usize, Needs) -> NameId) {
        if let Some(Opened { object, binding, marks: Some(marks), .. }) = self.opened.get_mut(&file) {
            marks.name_locals(object, binding, new_name);
        }
    }

    /// Puts what marking has found in the marked files' records.
    pub fn record_marks(&self, db: &mut Database) {
        for (file, opened) in self.marked().filter(|(_, opened)| !opened.is_partial) {
            let mut records = mention_records(&opened.object, &opened.order, opened.marks.as_ref());
            // A file that is not written again keeps its fixups.
            records
                .iter_mut()
                .zip(db.stored_records(file))
                .for_each(|(new, old)| new.sites_end = old.sites_end);
            db.set_records(file, records);
        }
    }
}

/// Symbols that the state does not know yet are left without an id.
fn parse(db: &Database, file: FileId) -> Result<(Object, Vec<Key>)> {
    let state = &*db.state;
    let (mut object, keys) = if file == FileId::INTERNAL {
        db.rules.internal_file()
    } else {
        let source = db
            .source(file)
            .ok_or_else(|| Error::in_file(&db.input(file).path, "it changed during the link"))?;
        // Most of a library's symbols concern no other file, and stay as they are while it does.
        let names = state.store.slice(state.file(file).library_names);
        let is_of_interest = |mention: usize, _: &Mention| {
            state.name(names[mention]).mentioners.len() > 1 || db.original(names[mention]).is_some()
        };
        Object::parse_chosen(source, &db.rules.naming, is_partial(state, file).then_some(&is_of_interest))?
    };
    object.id = file;
    for (mention, name) in object.mentions.iter_mut().zip(state.root.name_keys.find_all(&state.store, &keys))
    {
        mention.name = name.map_or(NameId::NONE, NameId);
    }
    Ok((object, keys))
}
