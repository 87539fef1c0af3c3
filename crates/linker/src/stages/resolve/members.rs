//! Decides which archive members are loaded: those that GNU ld's [`search`] from left to right would load.
//!
//! That search reads one file at a time, and nearly always its order makes no difference. So a strong reference
//! simply loads the lowest-ranked file that defines its symbol, and many files are read at once. Only if the
//! outcome is *disputed* is the search made, and then its outcome holds. That takes a symbol which several
//! files define, and one of these:
//!
//! - The first of them precedes the referrer, and nothing else loads it. The search may meet another first.
//! - A member's reference is all that loads the first of them, and another is loaded too. The search may have
//!   loaded that one already.
//! - The [`Demand`] is one that not every definition meets, and an unloaded member would meet it.
//!
//! Last come the force-loaded members, which hold list entries or constructors.
//!
//! Unless a link is disputed, what a reference loads depends only on the files that define its symbol. So an
//! update asks again for just the symbols whose definitions or references have changed. That shortcut is `adjust`
//! in `incremental/update/members.rs`, which must agree with this rule.

use super::search::{SearchSource, SearchedFile, Supplier, search};
use crate::base::id::{FileId, Rank, SymbolId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::model::object::Object;
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use crate::options::Settings;
use bytemuck::{Pod, Zeroable};
use foldhash::HashSet;
use relink_diagnostic::Result;
use relink_elf as elf;

/// The lowest-ranked file that defines a symbol.
#[derive(Clone, Copy)]
pub struct FirstDefinition {
    pub file: FileId,
    pub rank: Rank,
    /// Another file defines it too.
    pub is_contested: bool,
}

/// What a `SymbolRef` asks of the archives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Demand {
    /// A strong reference takes any definition.
    Definition,
    /// One that is hidden or protected cannot bind to a shared library.
    OwnDefinition,
    /// A common symbol takes a definition that gives it a value, such as Fortran's `BLOCK DATA`.
    InitialValue,
    /// A walk over a link-time list takes all of the list's entries.
    ListEntries,
}

impl Demand {
    #[inline]
    pub fn of(settings: &Settings, ref_info: RefInfo) -> Option<Self> {
        match ref_info.kind() {
            SymbolKind::Common => (!settings.no_fortran_common).then_some(Self::InitialValue),
            SymbolKind::ListWalk => Some(Self::ListEntries),
            symbol_kind if !symbol_kind.loads_members() => None,
            _ if ref_info.reference_flags().visibility() == elf::STV_DEFAULT => Some(Self::Definition),
            _ => Some(Self::OwnDefinition),
        }
    }
}

/// Whether a member's definition meets [`Demand::InitialValue`]. A function of the same name does not.
pub fn gives_initial_value(member: &Object, symbol_ref: SymbolRefIndex) -> bool {
    member.symbol_refs[symbol_ref].ref_info.kind().beats_common() && !member.is_function(symbol_ref)
}

/// What can load a member.
#[derive(Clone, Copy)]
pub struct UndefinedRef {
    pub file: FileId,
    pub symbol_id: SymbolId,
    pub demand: Demand,
}

impl UndefinedRef {
    /// For a file that is loaded although nothing refers to it.
    pub fn unprompted(file: FileId) -> Self {
        Self { file, symbol_id: SymbolId::NONE, demand: Demand::Definition }
    }
}

/// Why a file is loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ExtractReason {
    pub stage: LoadStage,
    /// The file whose reference loaded it, and the symbol referred to. The symbol is `NONE` if no reference
    /// did.
    pub by: FileId,
    pub symbol_id: SymbolId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct LoadStage(u32);

impl LoadStage {
    pub const UNLOADED: Self = Self(0);
    /// Given on the command line, or reached from there by references that never wait.
    pub const DIRECT: Self = Self(1);
    /// Loaded only by the search of a disputed link.
    pub const DEFERRED: Self = Self(2);
    /// Holds list entries or constructors, and a stock linker would have left it out.
    pub const FORCED: Self = Self(3);
    /// Needed only by a force-loaded member.
    pub const FOR_FORCED: Self = Self(4);
}

impl ExtractReason {
    #[inline]
    pub fn is_loaded(&self) -> bool {
        self.stage != LoadStage::UNLOADED
    }
}

/// What [`load`] needs to know of a link's files. The full link and the update each implement it.
pub trait MemberSource {
    /// Every file, in link order.
    fn files(&self) -> Vec<SearchedFile>;
    fn rank(&self, file: FileId) -> Rank;
    fn is_library(&self, file: FileId) -> bool;
    fn first_definition(&self, symbol_id: SymbolId) -> Option<FirstDefinition>;
    /// Every file that defines a list's marker symbol, and so holds entries of that list.
    fn holders(&self, symbol_id: SymbolId) -> Vec<FileId>;
    /// The archive members that define a symbol which several files define, loaded or not, in link order.
    fn defining_members(&mut self, symbol_id: SymbolId) -> Vec<FileId>;
    /// See [`gives_initial_value`].
    fn gives_initial_value(&mut self, member: FileId, symbol_id: SymbolId) -> Result<bool>;
    /// Whether a loaded object defines a symbol which several files define. For [`Demand::InitialValue`],
    /// only a definition that beats a common symbol counts.
    fn is_defined_by_object(
        &self,
        reference: UndefinedRef,
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> bool;
    /// Whether a loaded object defines the symbol, besides the member that is the first to.
    fn has_rival(&self, symbol_id: SymbolId, extract_reasons: &IdSlice<FileId, ExtractReason>) -> bool;
    /// The lowest rank of a shared library that defines a symbol which several files define.
    fn first_library(&self, symbol_id: SymbolId) -> Option<Rank>;
    /// The references of files that have just been loaded. Those that a loaded file satisfies may be left
    /// out.
    fn references(
        &mut self,
        files: &[FileId],
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> Result<Vec<UndefinedRef>>;
    /// See [`SearchSource::symbols`].
    fn symbols(&mut self, file: FileId) -> Result<Vec<(SymbolId, RefInfo)>>;
    /// Called when files whose references have been read are not loaded after all.
    fn forget_unloaded(&mut self, extract_reasons: &IdSlice<FileId, ExtractReason>);
}

impl FirstDefinition {
    /// Whether a reference from a file of this rank has to wait before it loads the file.
    pub fn must_wait(self, referrer_rank: Rank) -> bool {
        self.is_contested && self.rank < referrer_rank
    }
}

/// Whether a reference that waits is sure to load nothing. `first_library` is the rank of the first shared
/// library that defines its symbol.
pub fn is_met(first_library: Option<Rank>, referrer_rank: Rank) -> bool {
    first_library.is_some_and(|rank| rank < referrer_rank)
}

pub struct Loaded {
    pub extract_reasons: IdVec<FileId, ExtractReason>,
    pub is_disputed: bool,
}

/// Loads the `given` files and all that they need, and then the same for `force_loaded`. File ids are below
/// `count`.
pub fn load(
    settings: &Settings,
    source: &mut impl MemberSource,
    count: usize,
    given: &[FileId],
    force_loaded: Vec<FileId>,
) -> Result<Loaded> {
    let extract_reasons = vec![ExtractReason::default(); count].into();
    let (wave, waiting, walks, assumed) = Default::default();
    let mut loader = Loader { source, extract_reasons, wave, waiting, walks, assumed };
    given.iter().for_each(|&file| _ = loader.add(file, LoadStage::DIRECT, UndefinedRef::unprompted(file)));
    loader.follow(LoadStage::DIRECT)?;
    let is_disputed = loader.is_disputed()?;
    if is_disputed {
        loader.settle(settings)?;
    }
    loader.force(force_loaded)?;
    Ok(Loaded { extract_reasons: loader.extract_reasons, is_disputed })
}

struct Loader<'a, Source> {
    source: &'a mut Source,
    extract_reasons: IdVec<FileId, ExtractReason>,
    /// The files that are loaded, but whose references have not been followed yet.
    wave: Vec<FileId>,
    /// The references that have loaded nothing, and that may have to.
    waiting: Vec<UndefinedRef>,
    walks: Vec<UndefinedRef>,
    /// The symbols with several definitions through which a member has loaded another.
    assumed: Vec<SymbolId>,
}

impl<Source: MemberSource> Loader<'_, Source> {
    /// Returns whether the file is new.
    fn add(&mut self, file: FileId, stage: LoadStage, reference: UndefinedRef) -> bool {
        let reason = &mut self.extract_reasons[file];
        let is_new = !reason.is_loaded();
        if is_new {
            *reason = ExtractReason { stage, by: reference.file, symbol_id: reference.symbol_id };
            self.wave.push(file);
        }
        is_new
    }

    fn is_given(&self, file: FileId) -> bool {
        let reason = self.extract_reasons[file];
        reason.stage == LoadStage::DIRECT && reason.by == file
    }

    /// Loads all that the references which need not wait lead to. Those that could start a dispute come last,
    /// when most of their members are loaded anyway.
    fn follow(&mut self, stage: LoadStage) -> Result<()> {
        let mut doubtful = Vec::new();
        while !self.wave.is_empty() {
            let mut wave = std::mem::take(&mut self.wave);
            wave.sort_unstable_by_key(|&file| self.source.rank(file));
            for reference in self.source.references(&wave, &self.extract_reasons)? {
                let UndefinedRef { file, symbol_id, demand } = reference;
                match self.source.first_definition(symbol_id) {
                    _ if demand == Demand::ListEntries => self.walks.push(reference),
                    None => {}
                    Some(first) if !first.is_contested => _ = self.add(first.file, stage, reference),
                    Some(first)
                        if self.is_selective(reference, first) || first.must_wait(self.source.rank(file)) =>
                    {
                        self.waiting.push(reference)
                    }
                    Some(first) if self.is_given(file) => _ = self.add(first.file, stage, reference),
                    Some(first) => doubtful.push((reference, first.file)),
                }
            }
            if self.wave.is_empty() {
                for (reference, member) in doubtful.drain(..) {
                    let is_new = self.add(member, stage, reference);
                    self.assumed.extend(is_new.then_some(reference.symbol_id));
                }
            }
        }
        Ok(())
    }

    /// Whether the first definition may not meet the reference.
    fn is_selective(&self, reference: UndefinedRef, first: FirstDefinition) -> bool {
        match reference.demand {
            Demand::OwnDefinition => self.source.is_library(first.file),
            demand => demand == Demand::InitialValue,
        }
    }

    /// The members that would meet a reference. If the first definition is loaded without any search, it is the
    /// only one. So a search changes nothing in a link that is not disputed, and an update need not agree with a
    /// full link on which links are.
    fn members_for(&mut self, reference: UndefinedRef) -> Result<Vec<Supplier>> {
        let UndefinedRef { file, symbol_id, demand } = reference;
        let Some(first) = self.source.first_definition(symbol_id) else { return Ok(Vec::new()) };
        let takes_any = demand == Demand::Definition;
        let is_settled = !self.is_selective(reference, first) && self.extract_reasons[first.file].is_loaded();
        if is_settled || !first.is_contested {
            let yields_to_library = takes_any && first.rank < self.source.rank(file);
            return Ok(vec![Supplier { member: first.file, yields_to_library }]);
        }
        let mut suppliers = Vec::new();
        for member in self.source.defining_members(symbol_id) {
            if demand != Demand::InitialValue || self.source.gives_initial_value(member, symbol_id)? {
                suppliers.push(Supplier { member, yields_to_library: takes_any });
            }
        }
        Ok(suppliers)
    }

    /// The first unloaded member that a waiting reference might load.
    fn wanted_member(&mut self, reference: UndefinedRef) -> Result<Option<FileId>> {
        let first_library = self.source.first_library(reference.symbol_id);
        if reference.demand == Demand::Definition && is_met(first_library, self.source.rank(reference.file)) {
            return Ok(None);
        }
        let mut members = self.members_for(reference)?.into_iter().map(|supplier| supplier.member);
        Ok(members.find(|&member| !self.extract_reasons[member].is_loaded()))
    }

    fn is_disputed(&mut self) -> Result<bool> {
        let mut asked = HashSet::default();
        for reference in std::mem::take(&mut self.waiting) {
            let is_new = reference.demand == Demand::Definition
                || asked.insert((reference.symbol_id, reference.demand));
            if is_new && self.wanted_member(reference)?.is_some() {
                return Ok(true);
            }
        }
        Ok(self.assumed.iter().any(|&symbol_id| self.source.has_rival(symbol_id, &self.extract_reasons)))
    }

    /// Replaces what has been loaded so far with what the search loads.
    fn settle(&mut self, settings: &Settings) -> Result<()> {
        let files = self.source.files();
        let found = search(settings, self, &files)?;
        let none = self.extract_reasons.map_to(ExtractReason::default());
        let before = std::mem::replace(&mut self.extract_reasons, none);
        for (file, reference) in found.files {
            self.add(
                file,
                if before[file].is_loaded() { LoadStage::DIRECT } else { LoadStage::DEFERRED },
                reference,
            );
        }
        (self.wave, self.walks) = (Vec::new(), found.walks);
        if before.iter().zip(&self.extract_reasons).any(|(old, new)| old.is_loaded() && !new.is_loaded()) {
            self.source.forget_unloaded(&self.extract_reasons);
        }
        Ok(())
    }

    /// Loads these members, those that hold entries of the lists that are walked, and all that they need.
    fn force(&mut self, members: Vec<FileId>) -> Result<()> {
        let mut members = members.into_iter();
        loop {
            let mut walks = std::mem::take(&mut self.walks);
            walks.sort_by_key(|reference| reference.symbol_id);
            walks.dedup_by_key(|reference| reference.symbol_id);
            for reference in walks {
                let holders = self.source.holders(reference.symbol_id);
                holders.into_iter().for_each(|file| _ = self.add(file, LoadStage::FORCED, reference));
            }
            members
                .by_ref()
                .for_each(|file| _ = self.add(file, LoadStage::FORCED, UndefinedRef::unprompted(file)));
            if self.wave.is_empty() {
                return Ok(());
            }
            while !self.wave.is_empty() {
                self.follow(LoadStage::FOR_FORCED)?;
                let mut needed = Vec::new();
                for reference in std::mem::take(&mut self.waiting) {
                    if !self.source.is_defined_by_object(reference, &self.extract_reasons) {
                        needed.extend(self.wanted_member(reference)?.map(|member| (member, reference)));
                    }
                }
                needed
                    .into_iter()
                    .for_each(|(member, reference)| _ = self.add(member, LoadStage::FOR_FORCED, reference));
            }
        }
    }
}

impl<Source: MemberSource> SearchSource for Loader<'_, Source> {
    fn symbols(&mut self, file: FileId) -> Result<Vec<(SymbolId, RefInfo)>> {
        self.source.symbols(file)
    }

    fn suppliers(&mut self, reference: UndefinedRef) -> Result<Vec<Supplier>> {
        self.members_for(reference)
    }
}
