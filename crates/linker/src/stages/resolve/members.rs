//! Which archive members are loaded. The outcome depends on ranks, never on an order of visiting.
//!
//! A strong reference loads the lowest-ranked file that defines its name. There is one exception,
//! which keeps links working that GNU ld and lld accept: a reference *back* to a name that several
//! files define waits until nothing else is left to load, and loads nothing if by then a loaded object,
//! or a shared library before the referrer, defines the name. Last come the members that only Relink
//! would load: list entries and constructors.
//!
//! What a reference loads depends only on the files that define its name. So an update asks again for just the names
//! whose definitions or references have changed, and runs [`load`] again if any of those references has to wait.

use crate::base::id::{FileId, NameId};
use bytemuck::{Pod, Zeroable};
use relink_diagnostic::Result;

/// The lowest-ranked file that defines a name.
#[derive(Clone, Copy)]
pub struct Offer {
    pub file: FileId,
    pub rank: u32,
    /// Another file defines it too.
    pub is_contested: bool,
}

/// A strong reference, or a walk over a list.
#[derive(Clone, Copy)]
pub struct Demand {
    pub file: FileId,
    pub name: NameId,
    pub is_walk: bool,
}

/// Why a file is loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Cause {
    pub stage: Stage,
    /// The file whose demand loaded it, and for which name. The name is `NONE` if there was no demand.
    pub by: FileId,
    pub name: NameId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Stage(u32);

impl Stage {
    pub const UNLOADED: Self = Self(0);
    /// Given on the command line, or reached from there by references that never wait.
    pub const FIRM: Self = Self(1);
    /// Loaded by or after a reference that waited.
    pub const LATE: Self = Self(2);
    /// Holds list entries or constructors, and a stock linker would have left it out.
    pub const RESCUED: Self = Self(3);
    /// Needed only by a rescued member.
    pub const AFTER_RESCUE: Self = Self(4);
}

impl Cause {
    #[inline]
    pub fn is_loaded(&self) -> bool {
        self.stage != Stage::UNLOADED
    }
}

/// The files of a link, as one of the two drivers knows them.
pub trait Catalog {
    fn rank(&self, file: FileId) -> u32;
    fn offer(&self, name: NameId) -> Option<Offer>;
    /// Every file that defines the name of a list's marker.
    fn holders(&self, name: NameId) -> Vec<FileId>;
    fn is_defined_by_object(&self, name: NameId, causes: &[Cause]) -> bool;
    /// The lowest rank of a shared library that defines a contested name.
    fn first_library(&self, name: NameId) -> Option<u32>;
    /// The demands of files that have just been loaded. Those already met may be left out.
    fn demands(&mut self, files: &[FileId], causes: &[Cause]) -> Result<Vec<Demand>>;
}

impl Offer {
    /// Whether a reference from a file of this rank has to wait before it loads the file.
    pub fn must_wait(self, referrer_rank: u32) -> bool {
        self.is_contested && self.rank < referrer_rank
    }
}

/// Whether a reference that has waited now loads nothing. `first_library` is the rank of the first that defines it.
pub fn is_met(is_defined_by_object: bool, first_library: Option<u32>, referrer_rank: u32) -> bool {
    is_defined_by_object || first_library.is_some_and(|rank| rank < referrer_rank)
}

/// `given` are loaded regardless, and `rescued` are once everything else is. Ids are below `count`.
pub fn load(
    catalog: &mut impl Catalog,
    count: usize,
    given: &[FileId],
    mut rescued: Vec<FileId>,
) -> Result<Vec<Cause>> {
    let mut loader = Loader { causes: vec![Cause::default(); count], wave: Vec::new() };
    let unprompted = |file| Demand { file, name: NameId::NONE, is_walk: false };
    given.iter().for_each(|&file| loader.add(file, Stage::FIRM, unprompted(file)));
    let (mut waiting, mut walks) = (Vec::new(), Vec::new());
    let mut stage = Stage::FIRM;
    loop {
        while !loader.wave.is_empty() {
            let mut wave = std::mem::take(&mut loader.wave);
            wave.sort_unstable_by_key(|&file| catalog.rank(file));
            for demand in catalog.demands(&wave, &loader.causes)? {
                match catalog.offer(demand.name) {
                    _ if demand.is_walk => walks.push(demand),
                    Some(offer) if offer.must_wait(catalog.rank(demand.file)) => {
                        waiting.push((demand, offer.file))
                    }
                    Some(offer) => loader.add(offer.file, stage, demand),
                    None => {}
                }
            }
        }

        stage = if stage == Stage::FIRM { Stage::LATE } else { stage };
        waiting.retain(|(demand, _)| {
            let is_defined = catalog.is_defined_by_object(demand.name, &loader.causes);
            !is_met(is_defined, catalog.first_library(demand.name), catalog.rank(demand.file))
        });
        waiting.drain(..).for_each(|(demand, file)| loader.add(file, stage, demand));
        if !loader.wave.is_empty() {
            continue;
        }

        stage = Stage::AFTER_RESCUE;
        walks.sort_by_key(|demand| demand.name);
        walks.dedup_by_key(|demand| demand.name);
        for demand in walks.drain(..) {
            catalog
                .holders(demand.name)
                .into_iter()
                .for_each(|file| loader.add(file, Stage::RESCUED, demand));
        }
        rescued.drain(..).for_each(|file| loader.add(file, Stage::RESCUED, unprompted(file)));
        if loader.wave.is_empty() {
            return Ok(loader.causes);
        }
    }
}

struct Loader {
    causes: Vec<Cause>,
    /// Loaded, but not yet asked for their demands.
    wave: Vec<FileId>,
}

impl Loader {
    fn add(&mut self, file: FileId, stage: Stage, demand: Demand) {
        let cause = &mut self.causes[file.index()];
        if !cause.is_loaded() {
            *cause = Cause { stage, by: demand.file, name: demand.name };
            self.wave.push(file);
        }
    }
}
