//! Resolves all symbols of a link at once, in parallel, by the rules in [`crate::stages::resolve`].

pub mod archive_loader;
mod corrections;
mod member_order;

use crate::base::id::{FileId, Id, ObjectIndex, Rank, SymbolId, SymbolRefId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::intern::Interned;
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::base::timing::{self, Timed};
use crate::config::LinkConfig;
use crate::config::constraints::WritableSection;
use crate::input::{InputFile, Source};
use crate::model::naming;
use crate::model::object::{Object, SymbolSection};
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::orphans::Orphans;
use crate::stages::resolve::members::{self, ExtractReason, FirstDefinition, Loaded};
use crate::stages::resolve::object_resolution::ObjectResolution;
use crate::stages::resolve::winner::{Claim, can_tie};
use archive_loader::ArchiveLoader;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::attributes::BuildAttributes;
use relink_elf::{self as elf, LE};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// What the threads of a full link gather about one global symbol. A minimum is stored as its complement and
/// updated with `fetch_max`, so that a slot of all zeros is an empty one.
#[derive(bytemuck::Zeroable)]
pub struct SymbolSlot {
    /// The least [`Claim`].
    winner: AtomicU64,
    group_owner: AtomicU32,
    first_definer: AtomicU32,
    /// One more than the id of the file whose live section was the first to refer to it. Zero if it is dead.
    pub supporter: AtomicU32,
    pub needs: AtomicU16,
    reference_flags: AtomicU8,
    loading: AtomicU8,
}

// The flags in `SymbolSlot::loading`, for choosing archive members.
/// More than one file defines the symbol, loaded or not.
const CONTESTED: u8 = 1;
/// A loaded object defines the symbol.
const DEFINED: u8 = 2;
/// One of those definitions beats a common symbol.
const BEATS_COMMON: u8 = 4;
/// One of them is not the first definition.
const RIVALED: u8 = 8;

impl SymbolSlot {
    /// The slot of a local symbol that has been given a `SymbolId`.
    pub fn of_local(file: FileId, symbol_ref: SymbolRefIndex) -> Self {
        let winner = !(u64::from(file.0) << 32 | u64::from(symbol_ref.0));
        Self {
            winner: winner.into(),
            reference_flags: ReferenceFlags::HIDDEN.0.into(),
            ..bytemuck::Zeroable::zeroed()
        }
    }

    #[inline]
    pub fn winner(&self) -> Option<(FileId, SymbolRefIndex)> {
        let best = Claim(!self.winner.load(Relaxed));
        (best.0 != u64::MAX).then_some((FileId(best.rank().0), best.symbol_ref()))
    }

    fn give_to(&self, claim: Option<Claim>) {
        self.winner.store(claim.map_or(0, |claim| !claim.0), Relaxed);
    }

    #[inline]
    pub fn group_owner(&self) -> FileId {
        FileId(!self.group_owner.load(Relaxed))
    }

    #[inline]
    pub fn reference_flags(&self) -> ReferenceFlags {
        ReferenceFlags(self.reference_flags.load(Relaxed))
    }

    #[inline]
    fn first_definition(&self) -> Option<FirstDefinition> {
        let file = FileId(!self.first_definer.load(Relaxed));
        (file != FileId::NONE).then(|| FirstDefinition {
            file,
            rank: Rank(file.0),
            is_contested: self.loading.load(Relaxed) & CONTESTED != 0,
        })
    }

    #[inline]
    fn add_definition(&self, file: FileId) {
        let first = self.first_definer.load(Relaxed);
        let other = if first < !file.0 { self.first_definer.fetch_max(!file.0, Relaxed) } else { first };
        if other != 0 && other != !file.0 {
            set_bits(&self.loading, CONTESTED);
        }
    }
}

/// Reads first: most calls change nothing, and then need not take the cache line from other threads.
#[inline]
fn set_bits(slot: &AtomicU8, bits: u8) {
    if slot.load(Relaxed) & bits != bits {
        slot.fetch_or(bits, Relaxed);
    }
}

/// A file that may be loaded. In a full link, its id is its rank.
pub struct Candidate {
    pub source: Source,
    /// The symbols that it defines, if it is lazy. Only a link with reserves fills this in.
    pub lazy_symbols: Vec<SymbolId>,
    pub is_forced: bool,
}

pub struct Resolution {
    pub candidates: IdVec<FileId, Candidate>,
    pub extract_reasons: IdVec<FileId, ExtractReason>,
    /// The loaded files, in link order.
    pub objects: IdVec<ObjectIndex, Object>,
    /// Where each file is in `objects`, if it is loaded.
    pub object_indexes: IdVec<FileId, Option<ObjectIndex>>,
    pub slots: Interned<SymbolSlot>,
    pub orphans: Orphans,
    /// The definitions that lose to a script's assignment which reads them, as `x = x + 1` does.
    pub amended: HashMap<SymbolId, SymbolRefId>,
    /// Some files that are not loaded hold intermediate code, and their definitions are not known.
    pub has_unindexed_code: bool,
    /// See [`members`].
    pub is_disputed: bool,
    /// The symbols whose winners depend on the order in which members are loaded.
    pub ties: Vec<SymbolId>,
    /// See [`crate::stages::resolve::second_names`].
    pub has_joins: bool,
    /// See [`Resolution::withdraw_libraries`].
    pub withdrawn_libraries: Vec<FileId>,
    /// The output's, once [`super::build_attributes::merge`] has run.
    pub attributes: BuildAttributes,
}

pub fn resolve(config: &LinkConfig, inputs: &[&'static InputFile]) -> Result<Resolution> {
    resolve_with(config, inputs, Orphans::new(config))
}

/// [`resolve`], for a link in which some orphan sections have their parts already.
pub fn resolve_with(
    config: &LinkConfig,
    inputs: &[&'static InputFile],
    orphans: Orphans,
) -> Result<Resolution> {
    let mut loader = ArchiveLoader::new(config, inputs)?;
    timing::mark("read archive indexes");
    let ids = |wanted: fn(&Candidate) -> bool| {
        loader
            .candidates
            .enumerated()
            .filter(move |(_, file)| wanted(file))
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
    };
    let (given, force_loaded) = (ids(|file| !file.source.is_lazy()), ids(|file| file.is_forced));
    let count = loader.candidates.len();
    let Loaded { extract_reasons, is_disputed } =
        members::load(config.settings, &mut loader, count, &given, force_loaded)?;
    let has_unindexed_code = loader.has_unindexed_code;
    let (candidates, mut objects, slots) = loader.finish();
    timing::mark("read symbols");

    let mut object_indexes = candidates.map_to(None);
    objects.enumerated().for_each(|(index, object)| object_indexes[object.id] = Some(index));
    for symbol_id in config.replaced_groups.iter().filter_map(|&key| slots.find(key)) {
        slots.values[symbol_id as usize].group_owner.store(!FileId::INTERNAL.0, Relaxed);
    }
    let ties = in_order(objects.par_iter_mut().timed().map(|object| {
        let (id, mut ties) = (object.id, Vec::new());
        object.read_sections(config, &orphans, |signature| {
            slots.values[signature.index()].group_owner() == id
        })?;
        for (index, symbol_ref) in object.symbol_refs.enumerated() {
            let Some(claim) = Claim::new(symbol_ref.ref_info, Rank(id.0), index) else { continue };
            let winner = &slots.values[symbol_ref.symbol_id.index()].winner;
            let seen = winner.load(Relaxed);
            let other = Claim(!if seen < !claim.0 { winner.fetch_max(!claim.0, Relaxed) } else { seen });
            if can_tie(config.settings, claim.kind())
                && other.kind() == claim.kind()
                && other.rank() != claim.rank()
            {
                ties.push((symbol_ref.symbol_id, claim.kind()));
            }
        }
        Ok(ties)
    }))?;
    corrections::yield_commons_to_libraries(&objects, &slots.values);
    let mut resolution = Resolution {
        amended: amended_definitions(config, &objects, &slots),
        candidates,
        extract_reasons,
        objects,
        object_indexes,
        slots,
        orphans,
        has_unindexed_code,
        is_disputed,
        ties: Vec::new(),
        has_joins: false,
        withdrawn_libraries: Vec::new(),
        attributes: BuildAttributes::default(),
    };
    resolution.break_ties(config, ties.concat());
    resolution.join_names(config);
    if config.arch.is_firmware() {
        member_order::apply(config, &mut resolution);
    }
    timing::mark("read sections");
    Ok(resolution)
}

/// See [`Resolution::amended`].
fn amended_definitions(
    config: &LinkConfig,
    objects: &IdSlice<ObjectIndex, Object>,
    slots: &Interned<SymbolSlot>,
) -> HashMap<SymbolId, SymbolRefId> {
    let names = config.script_symbols.amended.iter();
    let wanted: HashSet<_> = names.filter_map(|name| slots.find(naming::key_of(name.as_bytes()))).collect();
    let mut definitions = Vec::new();
    for (object_index, object) in objects.enumerated().skip(1).filter(|_| !wanted.is_empty()) {
        for (index, symbol_ref) in object.symbol_refs.enumerated() {
            let symbol_kind = symbol_ref.ref_info.final_kind();
            // A common symbol that has lost takes no room, and so has no address.
            if wanted.contains(&symbol_ref.symbol_id.0)
                && symbol_kind.is_own_definition()
                && symbol_kind != SymbolKind::Common
            {
                let id = SymbolRefId { object: object_index, symbol_ref: index };
                definitions.push((symbol_kind, symbol_ref.symbol_id, id));
            }
        }
    }
    definitions.sort_by_key(|&(symbol_kind, ..)| symbol_kind);
    definitions.into_iter().rev().map(|(_, symbol_id, id)| (symbol_id, id)).collect()
}

impl Resolution {
    #[inline]
    pub fn slot(&self, symbol_id: SymbolId) -> &SymbolSlot {
        &self.slots.values[symbol_id.index()]
    }

    /// The libraries that the loaded objects name, if the link needs them and lacks them.
    pub fn named_libraries(
        &self,
        config: &LinkConfig,
        inputs: &[&'static InputFile],
    ) -> Result<Vec<&'static InputFile>> {
        let mut all = ObjectProperties::default();
        all.add_libraries(
            self.objects.iter().flat_map(|object| &object.properties.libraries).map(Vec::as_slice),
        );
        config.library_search(inputs).needed(&all.libraries, |key| {
            self.find(key).and_then(|symbol_id| self.winning_kind(symbol_id)) == Some(SymbolKind::Undefined)
        })
    }

    pub fn find(&self, key: Key) -> Option<SymbolId> {
        self.slots.find(key).map(SymbolId)
    }

    pub fn reference_flags_of(&self, key: Key) -> ReferenceFlags {
        self.find(key).map_or(ReferenceFlags::empty(), |symbol_id| self.slot(symbol_id).reference_flags())
    }

    /// [`Resolution::winner`], for a name that a script or an option spells.
    pub fn winner_of(&self, name: &str) -> Option<SymbolRefId> {
        self.winner(self.find(naming::key_of(name.as_bytes()))?)
    }

    #[inline]
    pub fn winner(&self, symbol_id: SymbolId) -> Option<SymbolRefId> {
        let (file, symbol_ref) = self.slots.values.get(symbol_id.index())?.winner()?;
        Some(SymbolRefId { object: self.object_indexes[file]?, symbol_ref })
    }

    /// The object's definition that a script sees under this name.
    pub fn definition_of(&self, key: Key) -> Option<SymbolRefId> {
        let symbol_id = self.find(key)?;
        match self.winning_kind(symbol_id)? {
            SymbolKind::Assigned => self.amended.get(&symbol_id).copied(),
            symbol_kind => self.winner(symbol_id).filter(|_| symbol_kind.is_own_definition()),
        }
    }

    /// The sections that make an `ONLY_IF_RO` fail.
    pub fn writable_sections<'a>(
        &'a self,
        config: &'a LinkConfig,
    ) -> impl Iterator<Item = WritableSection<'a>> {
        let of_objects = self.objects.iter().filter(|object| object.library.is_none()).flat_map(|object| {
            let source = Some(&object.source);
            let sections = object
                .headers
                .enumerated()
                .map(|(index, header)| (object.section_name(index), header.sh_flags.get(LE)));
            let commons =
                object.has_commons.then_some((&b"COMMON"[..], (elf::SHF_ALLOC | elf::SHF_WRITE).into()));
            sections.chain(commons).map(move |(name, flags)| WritableSection { name, flags, source })
        });
        let tables = SyntheticSection::ALL.iter().filter(|_| config.mode.is_dynamic).map(|table| {
            let flags = table.attributes(config.arch.encoding()).flags;
            WritableSection { name: table.section_name().as_bytes(), flags, source: None }
        });
        of_objects.chain(tables).filter(|section| section.flags & u64::from(elf::SHF_WRITE) != 0)
    }

    /// The symbol's name, as this `SymbolRef`'s file spells it.
    pub fn name(&self, id: SymbolRefId) -> &'static [u8] {
        self.objects[id.object].symbol_ref_name(id.symbol_ref)
    }

    pub fn winning_kind(&self, symbol_id: SymbolId) -> Option<SymbolKind> {
        self.winner(symbol_id).map(|SymbolRefId { object, symbol_ref }| {
            self.objects[object].symbol_refs[symbol_ref].ref_info.final_kind()
        })
    }

    /// Describes each symbol from its winner.
    pub fn resolved_symbols(&self, config: &LinkConfig) -> IdVec<SymbolId, ResolvedSymbol> {
        let describe = |symbol_id: SymbolId| {
            let SymbolRefId { object, symbol_ref } = self.winner(symbol_id)?;
            Some(ResolvedSymbol::describe(
                config,
                &self.orphans,
                &self.objects[object],
                symbol_ref,
                self.slot(symbol_id).reference_flags(),
            ))
        };
        // Leave room for the local symbols that turn out to need GOT slots, which are added later.
        let mut resolved_symbols =
            IdVec::with_capacity(self.slots.values.len() + self.slots.values.len() / 16 + 256);
        let indexes = (0..self.slots.values.len()).into_par_iter();
        let described = indexes.map(|index| describe(SymbolId::new(index)).unwrap_or_default());
        timing::divisible(|| resolved_symbols.par_extend(described));
        let commons = corrections::common_symbols(&self.objects);
        for object in self.objects.iter().filter(|_| !commons.is_empty()) {
            for symbol_ref in object.common_extents() {
                let symbol_id = object.symbol_refs[symbol_ref].symbol_id;
                if commons.contains(&symbol_id)
                    && self.winning_kind(symbol_id).is_some_and(SymbolKind::absorbs_commons)
                {
                    resolved_symbols[symbol_id].absorb_common(object, symbol_ref);
                }
            }
        }
        for (alias, resolved) in
            config.script_symbols.typed_aliases(|key| Some(resolved_symbols[self.find(key)?]))
        {
            resolved_symbols[self.find(alias).expect("it is resolved")] = resolved;
        }
        let is_absolute_in_input = |key| {
            let SymbolRefId { object, symbol_ref } = self.definition_of(key)?;
            let object = &self.objects[object];
            Some(object.symbol_section(object.symbol_refs[symbol_ref].symbol) == SymbolSection::Absolute)
        };
        for (key, is_absolute) in config.script_symbols.absolute_flags(&is_absolute_in_input) {
            let flags = self.find(key).map(|symbol_id| &mut resolved_symbols[symbol_id].flags);
            if let Some(flags) = flags.filter(|flags| flags.contains(SymbolFlags::LINKER)) {
                flags.set(SymbolFlags::ABSOLUTE, is_absolute);
            }
        }
        resolved_symbols
    }

    pub fn object_resolutions(
        &self,
        resolved_symbols: &IdSlice<SymbolId, ResolvedSymbol>,
    ) -> IdVec<ObjectIndex, ObjectResolution> {
        let of_object = |object: &Object| {
            let symbol_refs = object.symbol_refs.enumerated();
            let wins = symbol_refs.map(|(index, symbol_ref)| {
                self.slot(symbol_ref.symbol_id).winner() == Some((object.id, index))
            });
            ObjectResolution::new(object, wins.collect(), |symbol_id| resolved_symbols[symbol_id].flags)
        };
        self.objects.par_iter().timed().map(of_object).collect()
    }
}
