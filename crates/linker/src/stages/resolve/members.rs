//! Decides which archive members are loaded. The outcome depends on ranks, never on an order of visiting.
//!
//! A strong reference loads the lowest-ranked file that defines its symbol. One exception keeps links working
//! that GNU ld and lld accept. If several files define the symbol, and the first of them precedes the
//! referrer, the reference *waits* until nothing else is left to load. It then loads nothing if a loaded
//! object, or a shared library before the referrer, defines the symbol.
//!
//! Next come the two [`Demand`]s that not every definition meets: those of hidden references and of common
//! symbols. They load the first member that suits them, one member at a time. Last come the force-loaded
//! members, which hold list entries or constructors.
//!
//! What a reference loads depends only on the files that define its symbol. So an update asks again for just
//! the symbols whose definitions or references have changed, and runs [`load`] again if any of those
//! references has to wait. That shortcut is `adjust` in `incremental/update/members.rs`, which must agree with
//! this rule.

use crate::base::id::{FileId, Rank, SymbolId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::model::object::Object;
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use crate::options::Settings;
use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};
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
    /// Loaded by or after a reference that waited, or a common symbol.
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
    fn rank(&self, file: FileId) -> Rank;
    fn first_definition(&self, symbol_id: SymbolId) -> Option<FirstDefinition>;
    /// Every file that defines a list's marker symbol, and so holds entries of that list.
    fn holders(&self, symbol_id: SymbolId) -> Vec<FileId>;
    /// The archive members that define each of these symbols, loaded or not, in any order.
    fn defining_members(&self, symbol_ids: &HashSet<SymbolId>) -> Vec<(SymbolId, FileId)>;
    /// See [`gives_initial_value`].
    fn gives_initial_value(&mut self, member: FileId, symbol_id: SymbolId) -> Result<bool>;
    /// Whether a loaded object defines a symbol which several files define. For [`Demand::InitialValue`],
    /// only a definition that beats a common symbol counts.
    fn is_defined_by_object(
        &self,
        reference: UndefinedRef,
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> bool;
    /// The lowest rank of a shared library that defines a symbol which several files define.
    fn first_library(&self, symbol_id: SymbolId) -> Option<Rank>;
    /// The references of files that have just been loaded. Those that a loaded file satisfies may be left
    /// out.
    fn references(
        &mut self,
        files: &[FileId],
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> Result<Vec<UndefinedRef>>;
}

impl FirstDefinition {
    /// Whether a reference from a file of this rank has to wait before it loads the file.
    pub fn must_wait(self, referrer_rank: Rank) -> bool {
        self.is_contested && self.rank < referrer_rank
    }
}

/// Whether a reference that has waited is satisfied, and so loads nothing. `first_library` is the rank of the
/// first shared library that defines its symbol.
pub fn is_met(is_defined_by_object: bool, first_library: Option<Rank>, referrer_rank: Rank) -> bool {
    is_defined_by_object || first_library.is_some_and(|rank| rank < referrer_rank)
}

/// Loads the `given` files and all that they need, and then the same for `force_loaded`. File ids are below
/// `count`.
pub fn load(
    source: &mut impl MemberSource,
    count: usize,
    given: &[FileId],
    mut force_loaded: Vec<FileId>,
) -> Result<IdVec<FileId, ExtractReason>> {
    let mut loader =
        Loader { extract_reasons: vec![ExtractReason::default(); count].into(), wave: Vec::new() };
    let unprompted = |file| UndefinedRef { file, symbol_id: SymbolId::NONE, demand: Demand::Definition };
    given.iter().for_each(|&file| loader.add(file, LoadStage::DIRECT, unprompted(file)));
    let (mut waiting, mut walks) = (Vec::new(), Vec::new());
    let mut selective = SelectiveRefs::default();
    let mut stage = LoadStage::DIRECT;
    loop {
        while !loader.wave.is_empty() {
            let mut wave = std::mem::take(&mut loader.wave);
            wave.sort_unstable_by_key(|&file| source.rank(file));
            for reference in source.references(&wave, &loader.extract_reasons)? {
                let first_definition = source.first_definition(reference.symbol_id);
                if matches!(reference.demand, Demand::OwnDefinition | Demand::InitialValue)
                    && first_definition.is_some_and(|first_definition| first_definition.is_contested)
                {
                    selective.unmatched.push(reference);
                }
                match first_definition {
                    _ if reference.demand == Demand::ListEntries => walks.push(reference),
                    _ if reference.demand == Demand::InitialValue => {}
                    Some(first_definition) if first_definition.must_wait(source.rank(reference.file)) => {
                        waiting.push((reference, first_definition.file))
                    }
                    Some(first_definition) => loader.add(first_definition.file, stage, reference),
                    None => {}
                }
            }
        }

        stage = if stage == LoadStage::DIRECT { LoadStage::DEFERRED } else { stage };
        waiting.retain(|(reference, _)| {
            let is_defined = source.is_defined_by_object(*reference, &loader.extract_reasons);
            !is_met(is_defined, source.first_library(reference.symbol_id), source.rank(reference.file))
        });
        waiting.drain(..).for_each(|(reference, file)| loader.add(file, stage, reference));
        if loader.wave.is_empty()
            && let Some((reference, file)) = selective.next(source, &loader.extract_reasons)?
        {
            loader.add(file, stage, reference);
        }
        if !loader.wave.is_empty() {
            continue;
        }

        stage = LoadStage::FOR_FORCED;
        walks.sort_by_key(|reference| reference.symbol_id);
        walks.dedup_by_key(|reference| reference.symbol_id);
        for reference in walks.drain(..) {
            source
                .holders(reference.symbol_id)
                .into_iter()
                .for_each(|file| loader.add(file, LoadStage::FORCED, reference));
        }
        force_loaded.drain(..).for_each(|file| loader.add(file, LoadStage::FORCED, unprompted(file)));
        if loader.wave.is_empty() {
            return Ok(loader.extract_reasons);
        }
    }
}

/// The hidden references and common symbols whose names several files define.
#[derive(Default)]
struct SelectiveRefs {
    unmatched: Vec<UndefinedRef>,
    /// Each with the first member that suits it.
    matched: Vec<(UndefinedRef, FileId)>,
}

impl SelectiveRefs {
    /// The first member that any of them still needs. Loading it may satisfy others.
    fn next(
        &mut self,
        source: &mut impl MemberSource,
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> Result<Option<(UndefinedRef, FileId)>> {
        self.unmatched.retain(|&reference| !source.is_defined_by_object(reference, extract_reasons));
        if !self.unmatched.is_empty() {
            self.find_members(source, extract_reasons)?;
        }
        self.matched.retain(|&(reference, member)| {
            !extract_reasons[member].is_loaded() && !source.is_defined_by_object(reference, extract_reasons)
        });
        Ok(self.matched.iter().copied().min_by_key(|&(_, member)| source.rank(member)))
    }

    fn find_members(
        &mut self,
        source: &mut impl MemberSource,
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> Result<()> {
        let demands: HashSet<_> =
            self.unmatched.iter().map(|reference| (reference.symbol_id, reference.demand)).collect();
        let mut members = source.defining_members(&demands.iter().map(|&(symbol_id, _)| symbol_id).collect());
        members.retain(|&(_, member)| !extract_reasons[member].is_loaded());
        members.sort_unstable_by_key(|&(_, member)| source.rank(member));
        let mut suitable: HashMap<(SymbolId, Demand), Vec<FileId>> = HashMap::default();
        for (symbol_id, member) in members {
            suitable.entry((symbol_id, Demand::OwnDefinition)).or_default().push(member);
            let key = (symbol_id, Demand::InitialValue);
            if demands.contains(&key) && source.gives_initial_value(member, symbol_id)? {
                suitable.entry(key).or_default().push(member);
            }
        }
        for reference in self.unmatched.drain(..) {
            // As in GNU ld and lld, the common symbol of an object on the command line does not look back. A
            // member's does, since it may be in the same archive or group.
            let reason = extract_reasons[reference.file];
            let is_given = reason.stage == LoadStage::DIRECT && reason.by == reference.file;
            let looks_back = !is_given || reference.demand == Demand::OwnDefinition;
            let mut members = suitable.get(&(reference.symbol_id, reference.demand)).into_iter().flatten();
            let first =
                members.find(|&&member| looks_back || source.rank(member) > source.rank(reference.file));
            self.matched.extend(first.map(|&member| (reference, member)));
        }
        Ok(())
    }
}

struct Loader {
    extract_reasons: IdVec<FileId, ExtractReason>,
    /// The files that are loaded, but whose references have not been followed yet.
    wave: Vec<FileId>,
}

impl Loader {
    fn add(&mut self, file: FileId, stage: LoadStage, reference: UndefinedRef) {
        let reason = &mut self.extract_reasons[file];
        if !reason.is_loaded() {
            *reason = ExtractReason { stage, by: reference.file, symbol_id: reference.symbol_id };
            self.wave.push(file);
        }
    }
}
