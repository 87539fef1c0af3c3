//! Resolves all symbols of a link at once, in parallel, by the rules in [`crate::stages::resolve`].

pub mod archive_loader;

use crate::base::id::{FileId, NameId};
use crate::base::intern::Interned;
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::base::timing;
use crate::config::Rules;
use crate::input::{InputFile, Source};
use crate::model::naming;
use crate::model::object::Object;
use crate::model::symbol::Target;
use crate::model::symbol_ref::{Facts, MOST_FILES, Standing};
use crate::stages::orphans::Orphans;
use crate::stages::resolve::members::{self, Cause, Offer};
use crate::stages::resolve::object_resolution::Binding;
use crate::stages::resolve::winner::Claim;
use archive_loader::Shelf;
use rayon::prelude::*;
use relink_diagnostic::Result;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// What the threads of a full link gather about one name. A least value is kept as its complement,
/// so that zero means none.
#[derive(bytemuck::Zeroable)]
pub struct NameCell {
    /// The least [`Claim`].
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
        let best = Claim(!self.winner.load(Relaxed));
        (best.0 != u64::MAX).then_some((FileId(best.rank()), best.mention()))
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
        (file != FileId::NONE).then(|| Offer {
            file,
            rank: file.0,
            is_contested: self.loading.load(Relaxed) & CONTESTED != 0,
        })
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
    pub orphans: Orphans,
    /// Some files that are not loaded hold intermediate code, and their definitions are not known.
    pub has_unindexed_code: bool,
}

pub fn resolve(rules: &Rules, inputs: &[&'static InputFile]) -> Result<Resolution> {
    resolve_with(rules, inputs, Orphans::new(rules))
}

/// The same, for a link in which some orphan sections have their parts already.
pub fn resolve_with(rules: &Rules, inputs: &[&'static InputFile], orphans: Orphans) -> Result<Resolution> {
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
    let has_unindexed_code = shelf.has_unindexed_code;
    let (candidates, mut objects, names) = shelf.finish();
    timing::mark("read symbols");

    let mut positions = vec![u32::MAX; count];
    objects.iter().zip(0..).for_each(|(object, position)| positions[object.id.index()] = position);
    in_order(objects.par_iter_mut().map(|object| {
        let id = object.id;
        object.read_sections(rules, &orphans, |signature| {
            names.values[signature.index()].group_owner() == id
        })?;
        for (index, mention) in object.mentions.iter().enumerate() {
            let Some(claim) = Claim::new(mention.role, id.0, index) else { continue };
            let (winner, claim) = (&names.values[mention.name.index()].winner, !claim.0);
            if winner.load(Relaxed) < claim {
                winner.fetch_max(claim, Relaxed);
            }
        }
        Ok(())
    }))?;
    timing::mark("read sections");
    Ok(Resolution { candidates, causes, objects, positions, names, orphans, has_unindexed_code })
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

    /// [`Resolution::winner`], for a name that a script or an option spells.
    pub fn winner_of(&self, name: &str) -> Option<(usize, usize)> {
        self.winner(self.find(naming::key_of(name.as_bytes()))?)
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
            Some(Target::describe(
                rules,
                &self.orphans,
                &self.objects[object],
                mention,
                self.names.values[name].facts(),
            ))
        };
        // Local symbols that turn out to need GOT entries get names later.
        let mut targets = Vec::with_capacity(self.names.values.len() + self.names.values.len() / 16 + 256);
        targets.par_extend(
            (0..self.names.values.len()).into_par_iter().map(|name| describe(name).unwrap_or_default()),
        );
        for object in &self.objects {
            for mention in object.commons() {
                let name = object.mentions[mention].name;
                if self.winning_standing(name) == Some(Standing::Common) {
                    targets[name.index()].absorb_common(object.mention_symbol(mention));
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
