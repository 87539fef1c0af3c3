//! Which files are loaded, and which definition each name means.
//!
//! The submodules hold the rules. This file applies them to a whole link at once.

pub mod binding;
pub mod exports;
pub mod libraries;
pub mod lists;
pub mod members;
pub mod naming;
pub mod role;
pub mod target;

use crate::diagnostic::{Error, Result};
use crate::id::{FileId, NameId};
use crate::initializers::has_own_initializers;
use crate::input::archive::{self, Offers};
use crate::input::object::{MENTIONS_A_TASK, Mention, Object};
use crate::input::{Format, InputFile, Source, library};
use crate::intern::{Interned, Interner, Key};
use crate::rules::Rules;
use crate::timing;
use binding::Binding;
use foldhash::HashMap;
use members::{Catalog, Cause, Demand, Offer};
use rayon::prelude::*;
use role::{Facts, MOST_FILES, Standing};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use target::Target;

/// What the threads of a full link gather about one name. A least value is kept as its complement,
/// so that zero means none.
#[derive(bytemuck::Zeroable)]
pub struct NameCell {
    /// The best mention's precedence, above its index in its file.
    winner: AtomicU64,
    group_owner: AtomicU32,
    first_offer: AtomicU32,
    /// One more than the file whose live section reached it first.
    pub supporter: AtomicU32,
    pub needs: AtomicU16,
    facts: AtomicU8,
    loading: AtomicU8,
}

const CONTESTED: u8 = 1;
const DEFINED: u8 = 2;

impl NameCell {
    /// The cell of a name that was made up for a local symbol.
    pub fn of_local(file: FileId, mention: usize) -> Self {
        let winner = !(u64::from(file.0) << 32 | mention as u64);
        Self { winner: winner.into(), facts: Facts::HIDDEN.0.into(), ..bytemuck::Zeroable::zeroed() }
    }

    #[inline]
    pub fn winner(&self) -> Option<(FileId, usize)> {
        let best = !self.winner.load(Relaxed);
        (best != u64::MAX)
            .then_some((FileId((best >> 32) as u32 & (MOST_FILES as u32 - 1)), best as u32 as usize))
    }

    #[inline]
    pub fn group_owner(&self) -> FileId {
        FileId(!self.group_owner.load(Relaxed))
    }

    #[inline]
    pub fn facts(&self) -> Facts {
        Facts(self.facts.load(Relaxed))
    }

    #[inline]
    fn offer(&self) -> Option<Offer> {
        let file = FileId(!self.first_offer.load(Relaxed));
        (file != FileId::NONE)
            .then(|| Offer { file, is_contested: self.loading.load(Relaxed) & CONTESTED != 0 })
    }

    #[inline]
    fn add_offer(&self, file: FileId) {
        let first = self.first_offer.load(Relaxed);
        let other = if first < !file.0 { self.first_offer.fetch_max(!file.0, Relaxed) } else { first };
        if other != 0 && other != !file.0 {
            set_bits(&self.loading, CONTESTED);
        }
    }
}

/// Most calls change nothing, and then need not take the cache line from other threads.
#[inline]
fn set_bits(cell: &AtomicU8, bits: u8) {
    if cell.load(Relaxed) & bits != bits {
        cell.fetch_or(bits, Relaxed);
    }
}

/// A file that may be loaded. In a full link, its id is its rank.
pub struct Candidate {
    pub source: Source,
    /// The names that it defines, if it is lazy.
    pub offers: Vec<NameId>,
    pub is_rescued: bool,
}

pub struct Resolution {
    pub candidates: Vec<Candidate>,
    pub causes: Vec<Cause>,
    /// The loaded files, in link order.
    pub objects: Vec<Object>,
    /// By file: where it is in `objects`.
    pub positions: Vec<u32>,
    pub names: Interned<NameCell>,
}

/// Whether a lazy file is loaded although nothing asks for it.
pub fn is_rescued(rules: &Rules, source: &Source, holds_list_entries: bool) -> bool {
    holds_list_entries && rules.mode.is_shared
        || source.input.state.keep_initializers && has_own_initializers(source.bytes)
}

/// The first error in the order of `results`, whichever thread met one first.
pub fn in_order<T: Send>(results: impl IndexedParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

pub fn resolve(rules: &Rules, inputs: &[&'static InputFile]) -> Result<Resolution> {
    let mut shelf = Shelf::new(rules, inputs)?;
    timing::mark("read archive indexes");
    let ids = |wanted: fn(&Candidate) -> bool| {
        (0..)
            .map(FileId)
            .zip(&shelf.candidates)
            .filter(move |(_, file)| wanted(file))
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
    };
    let (given, rescued) = (ids(|file| !file.source.is_lazy()), ids(|file| file.is_rescued));
    let count = shelf.candidates.len();
    let causes = members::load(&mut shelf, count, &given, rescued)?;
    timing::mark("read symbols");

    let Shelf { candidates, mut objects, names, .. } = shelf;
    let names = names.finish();
    objects.sort_by_cached_key(|object| object.id);
    let mut positions = vec![u32::MAX; count];
    objects.iter().zip(0..).for_each(|(object, position)| positions[object.id.index()] = position);
    in_order(objects.par_iter_mut().map(|object| {
        let id = object.id;
        object.read_sections(rules, |signature| names.values[signature.index()].group_owner() == id)?;
        for (index, mention) in object.mentions.iter().enumerate() {
            let Some(precedence) = mention.role.precedence(id.0) else { continue };
            let (winner, claim) =
                (&names.values[mention.name.index()].winner, !(u64::from(precedence) << 32 | index as u64));
            if winner.load(Relaxed) < claim {
                winner.fetch_max(claim, Relaxed);
            }
        }
        Ok(())
    }))?;
    timing::mark("read sections");
    Ok(Resolution { candidates, causes, objects, positions, names })
}

impl Resolution {
    #[inline]
    pub fn cell(&self, name: NameId) -> &NameCell {
        &self.names.values[name.index()]
    }

    pub fn find(&self, key: Key) -> Option<NameId> {
        self.names.find(key).map(NameId)
    }

    pub fn facts_of(&self, key: Key) -> Facts {
        self.find(key).map_or(Facts::empty(), |name| self.cell(name).facts())
    }

    /// The winning file's position among the objects, and its mention.
    #[inline]
    pub fn winner(&self, name: NameId) -> Option<(usize, usize)> {
        let (file, mention) = self.names.values.get(name.index())?.winner()?;
        Some((self.positions[file.index()] as usize, mention))
    }

    pub fn winning_standing(&self, name: NameId) -> Option<Standing> {
        self.winner(name)
            .map(|(object, mention)| self.objects[object].mentions[mention].role.final_standing())
    }

    /// By name.
    pub fn targets(&self, rules: &Rules) -> Vec<Target> {
        let describe = |name: usize| {
            let (object, mention) = self.winner(NameId(name as u32))?;
            Some(Target::describe(rules, &self.objects[object], mention, self.names.values[name].facts()))
        };
        // Local symbols that turn out to need GOT entries get names later.
        let mut targets = Vec::with_capacity(self.names.values.len() + self.names.values.len() / 16 + 256);
        targets.par_extend(
            (0..self.names.values.len()).into_par_iter().map(|name| describe(name).unwrap_or_default()),
        );
        for object in self.objects.iter().filter(|object| object.has_commons) {
            for (index, mention) in object
                .mentions
                .iter()
                .enumerate()
                .filter(|(_, mention)| mention.role.standing() == Standing::Common)
            {
                if self.winning_standing(mention.name) == Some(Standing::Common) {
                    targets[mention.name.index()].absorb_common(object.mention_symbol(index));
                }
            }
        }
        targets
    }

    /// By object.
    pub fn bindings(&self, targets: &[Target]) -> Vec<Binding> {
        let bind = |object: &Object| {
            let mentions = object.mentions.iter().enumerate();
            let wins =
                mentions.map(|(index, mention)| self.cell(mention.name).winner() == Some((object.id, index)));
            Binding::new(object, wins.collect(), |name| targets[name.index()].class)
        };
        self.objects.par_iter().map(bind).collect()
    }
}

/// The catalog of a full link, which reads each file when it is loaded.
struct Shelf<'a> {
    rules: &'a Rules,
    candidates: Vec<Candidate>,
    names: Interner<NameCell>,
    holders: HashMap<NameId, Vec<FileId>>,
    /// For the names that a member offers before any library does.
    first_libraries: HashMap<NameId, u32>,
    objects: Vec<Object>,
}

impl<'a> Shelf<'a> {
    fn new(rules: &'a Rules, inputs: &[&'static InputFile]) -> Result<Self> {
        let read = in_order(inputs.par_iter().with_max_len(1).map(|input| {
            let sources = archive::sources(input)?;
            let is_lazy = sources.first().is_some_and(Source::is_lazy);
            let offers =
                if is_lazy { Offers::new(input, &sources, &rules.naming)? } else { Offers::default() };
            Ok((sources, offers))
        }))?;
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

    fn read(&self, id: FileId) -> Result<Object> {
        let source = self.candidates[id.index()].source;
        let (mut object, keys) = if id == FileId::INTERNAL {
            self.rules.internal_file()
        } else {
            Object::parse(source, &self.rules.naming)?
        };
        object.id = id;
        let is_lazy = source.is_lazy();
        let enter = |mention: &mut Mention, name, cell: &NameCell| {
            mention.name = NameId(name);
            set_bits(&cell.facts, mention.role.facts().0);
            if mention.role.signs_group() && cell.group_owner() > id {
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
            self.names.intern(keys, |index, name, cell| enter(&mut mentions[index], name, cell));
        });
        Ok(object)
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
            for library in objects.iter().filter(|object| object.library.is_some()) {
                for mention in library.mentions.iter().filter(|mention| {
                    mention.role.standing() == Standing::Shared && open_offer(mention).is_some()
                }) {
                    self.first_libraries.entry(mention.name).or_insert(library.id.0);
                }
            }
            let open_demands = |object: &Object| {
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
