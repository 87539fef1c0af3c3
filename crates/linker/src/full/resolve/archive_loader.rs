//! The files of a full link while its members are being chosen: reads them, and enters their names.

use super::{Candidate, DEFINED, NameCell, set_bits};
use crate::base::id::{FileId, NameId};
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::config::Rules;
use crate::input::{Format, InputFile, Source, archive};
use crate::model::lazy::Offers;
use crate::model::object::{MENTIONS_A_TASK, Mention, Object, library};
use crate::model::symbol_ref::{MOST_FILES, Standing};
use crate::stages::resolve::members::{Catalog, Cause, Demand, Offer};
use crate::stages::resolve::rescue::is_rescued;
use crate::stages::resolve::winner::group_claim;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use std::sync::atomic::Ordering::Relaxed;

/// The catalog of a full link, which reads each file when it is loaded.
pub struct Shelf<'a> {
    rules: &'a Rules,
    pub candidates: Vec<Candidate>,
    /// See [`super::Resolution::has_unindexed_code`].
    pub has_unindexed_code: bool,
    names: Interner<NameCell>,
    holders: HashMap<NameId, Vec<FileId>>,
    /// For the names that a member offers before any library does.
    first_libraries: HashMap<NameId, u32>,
    /// A library with exports that have not been entered comes with its keys.
    objects: Vec<(Object, Option<Vec<Key>>)>,
}

impl<'a> Shelf<'a> {
    pub fn new(rules: &'a Rules, inputs: &[&'static InputFile]) -> Result<Self> {
        let read = in_order(inputs.par_iter().with_max_len(1).map(|input| {
            let sources = archive::sources(input)?;
            let is_lazy = sources.first().is_some_and(Source::is_lazy);
            let offers =
                if is_lazy { Offers::new(input, &sources, &rules.naming)? } else { Offers::default() };
            Ok((sources, offers))
        }))?;
        let has_unindexed_code = read.iter().any(|(_, offers)| offers.is_incomplete);
        let (mut firsts, mut count) = (Vec::new(), 1);
        for (sources, _) in &read {
            firsts.push(count as u32);
            count += sources.len();
        }
        if count >= MOST_FILES {
            return Err(Error::new(format!("too many objects: the limit is {MOST_FILES}")));
        }
        let expected = inputs.iter().zip(&read).map(|(input, (sources, offers))| match input.format {
            _ if !offers.keys.is_empty() => offers.keys.len(),
            Format::Shared if !rules.keeps_all_exports => (input.stamp.size as usize / 8192).min(1 << 12),
            Format::Shared => sources.iter().map(|source| library::expected_names(source.bytes)).sum(),
            _ => input.stamp.size as usize / 4096 + 4,
        });
        let names = Interner::<NameCell>::new(expected.sum());

        let entered = read.into_par_iter().zip(firsts).with_max_len(1).map(|((sources, offers), first)| {
            let mut ids = Vec::with_capacity(offers.keys.len());
            names.intern(&offers.keys, |index, id, cell| {
                cell.add_offer(FileId(first + offers.files[index]));
                ids.push(NameId(id));
            });
            let markers = offers
                .list_markers
                .iter()
                .map(|&index| (ids[index as usize], FileId(first + offers.files[index as usize])));
            let markers: Vec<_> = markers.collect();
            let candidate = |source| Candidate { source, offers: Vec::new(), is_rescued: false };
            let mut candidates: Vec<_> = sources.into_iter().map(candidate).collect();
            markers.iter().for_each(|(_, file)| candidates[(file.0 - first) as usize].is_rescued = true);
            for file in candidates.iter_mut().filter(|file| file.source.is_lazy()) {
                file.is_rescued = is_rescued(rules, &file.source, file.is_rescued);
            }
            if rules.keeps_state {
                ids.iter()
                    .zip(&offers.files)
                    .for_each(|(&name, &file)| candidates[file as usize].offers.push(name));
            }
            (candidates, markers)
        });
        let entered: Vec<_> = entered.collect();

        let internal =
            Candidate { source: rules.internal_file().0.source, offers: Vec::new(), is_rescued: false };
        let mut shelf = Self {
            rules,
            candidates: vec![internal],
            has_unindexed_code,
            names,
            holders: HashMap::default(),
            first_libraries: HashMap::default(),
            objects: Vec::new(),
        };
        for (candidates, markers) in entered {
            shelf.candidates.extend(candidates);
            markers.into_iter().for_each(|(name, file)| shelf.holders.entry(name).or_default().push(file));
        }
        Ok(shelf)
    }

    fn read(&self, id: FileId) -> Result<(Object, Option<Vec<Key>>)> {
        let source = self.candidates[id.index()].source;
        let (mut object, keys) = if id == FileId::INTERNAL {
            self.rules.internal_file()
        } else {
            Object::parse(source, &self.rules.naming)?
        };
        object.id = id;
        let is_choosy = object.library.is_some() && !self.rules.keeps_all_exports;
        self.enter(&mut object, &keys, is_choosy);
        Ok((object, is_choosy.then_some(keys)))
    }

    /// If `is_choosy`, a library's exports are entered only as far as their names are known already.
    fn enter(&self, object: &mut Object, keys: &[Key], is_choosy: bool) {
        let (id, is_lazy) = (object.id, object.source.is_lazy());
        let enter = |mention: &mut Mention, name, cell: &NameCell| {
            mention.name = NameId(name);
            set_bits(&cell.facts, mention.role.facts().0);
            if group_claim(mention.role, id.0).is_some_and(|claim| claim < cell.group_owner().0) {
                cell.group_owner.fetch_max(!id.0, Relaxed);
            }
            if mention.role.standing().defines() {
                if !is_lazy {
                    cell.add_offer(id);
                }
                // Only references to contested names ask, and more offers come only from the first wave.
                if mention.role.standing() != Standing::Shared
                    && (!is_lazy || cell.loading.load(Relaxed) != 0)
                {
                    set_bits(&cell.loading, DEFINED);
                }
            }
        };
        let tasks = object.mentions.par_chunks_mut(MENTIONS_A_TASK).zip(keys.par_chunks(MENTIONS_A_TASK));
        tasks.for_each(|(mentions, keys)| {
            if !is_choosy {
                return self.names.intern(keys, |index, name, cell| enter(&mut mentions[index], name, cell));
            }
            let (mut chosen, keys): (Vec<_>, Vec<Key>) = self.names.read(|names| {
                let all = mentions.iter_mut().zip(keys).zip(names.find_all(keys));
                all.filter(|((mention, _), name)| name.is_some() || !library::is_export(mention))
                    .map(|(pair, _)| pair)
                    .unzip()
            });
            self.names.intern(&keys, |index, name, cell| enter(chosen[index], name, cell));
        });
    }

    /// Returns the loaded files in link order. A library loses the exports that no other file mentions,
    /// which are nearly all: they could change nothing, and every later stage would go over them.
    pub fn finish(mut self) -> (Vec<Candidate>, Vec<Object>, Interned<NameCell>) {
        let mut objects = std::mem::take(&mut self.objects);
        objects.sort_by_cached_key(|(object, _)| object.id);
        // A variable's further names become known here, and an earlier library may define those too.
        for (object, keys) in objects.iter_mut().rev() {
            let Some(keys) = keys.take() else { continue };
            self.enter(object, &keys, true);
            let kept = object.narrow(&|_, mention| mention.name != NameId::NONE);
            self.enter(object, &kept.into_iter().map(|index| keys[index]).collect::<Vec<_>>(), false);
        }
        (self.candidates, objects.into_iter().map(|(object, _)| object).collect(), self.names.finish())
    }
}

impl Catalog for Shelf<'_> {
    fn rank(&self, file: FileId) -> u32 {
        file.0
    }

    fn offer(&self, name: NameId) -> Option<Offer> {
        self.names.read(|names| names.values[name.index()].offer())
    }

    fn holders(&self, name: NameId) -> Vec<FileId> {
        self.holders.get(&name).cloned().unwrap_or_default()
    }

    fn first_library(&self, name: NameId) -> Option<u32> {
        self.first_libraries.get(&name).copied()
    }

    fn is_defined_by_object(&self, name: NameId, causes: &[Cause]) -> bool {
        let is_first_loaded = self.offer(name).is_some_and(|offer| causes[offer.file.index()].is_loaded());
        is_first_loaded
            || self.names.read(|names| names.values[name.index()].loading.load(Relaxed) & DEFINED != 0)
    }

    fn demands(&mut self, files: &[FileId], causes: &[Cause]) -> Result<Vec<Demand>> {
        let objects = in_order(files.par_iter().map(|&id| self.read(id)))?;
        let demands = self.names.read(|names| {
            let open_offer = |mention: &Mention| {
                names.values[mention.name.index()]
                    .offer()
                    .filter(|offer| !causes[offer.file.index()].is_loaded())
            };
            for (library, _) in objects.iter().filter(|(object, _)| object.library.is_some()) {
                for mention in library.mentions.iter().filter(|mention| {
                    mention.role.standing() == Standing::Shared && open_offer(mention).is_some()
                }) {
                    self.first_libraries.entry(mention.name).or_insert(library.id.0);
                }
            }
            let open_demands = |(object, _): &(Object, _)| {
                let mut last = FileId::NONE;
                // One demand is enough for each member, unless it may have to wait.
                let mut is_new = |offer: Offer| {
                    offer.is_contested || std::mem::replace(&mut last, offer.file) != offer.file
                };
                let demands = object
                    .mentions
                    .iter()
                    .filter(|mention| mention.role.standing().loads_members())
                    .filter_map(|mention| {
                        let is_walk = mention.role.standing() == Standing::Walks;
                        (is_walk || open_offer(mention).is_some_and(&mut is_new)).then_some(Demand {
                            file: object.id,
                            name: mention.name,
                            is_walk,
                        })
                    });
                demands.collect::<Vec<_>>()
            };
            objects.par_iter().map(open_demands).collect::<Vec<_>>().concat()
        });
        self.objects.extend(objects);
        Ok(demands)
    }
}
