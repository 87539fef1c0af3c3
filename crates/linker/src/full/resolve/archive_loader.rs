//! Reads the files of a full link while its members are being chosen, and enters their symbols in the symbol
//! table.

use super::{BEATS_COMMON, CONTESTED, Candidate, DEFINED, RIVALED, SymbolSlot, set_bits};
use crate::base::id::{FileId, Id, ObjectIndex, Rank, SymbolId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::base::parallel::in_order;
use crate::base::timing::{self, Timed};
use crate::config::LinkConfig;
use crate::input::{Format, InputFile, Source, archive};
use crate::model::lazy::LazySymbols;
use crate::model::naming::IntermediateCode;
use crate::model::object::{Object, SYMBOL_REFS_PER_TASK, SymbolRef, library};
use crate::model::symbol_ref::{MAX_FILES, RefInfo, SymbolKind};
use crate::stages::resolve::force_load::is_forced;
use crate::stages::resolve::members::{
    self, Demand, ExtractReason, FirstDefinition, MemberSource, UndefinedRef,
};
use crate::stages::resolve::search::SearchedFile;
use crate::stages::resolve::winner::group_claim;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

/// The [`MemberSource`] of a full link. It starts from the archives' indexes, and parses a file when it is
/// loaded. Plain objects and shared libraries come through here too.
pub struct ArchiveLoader<'a> {
    config: &'a LinkConfig,
    pub candidates: IdVec<FileId, Candidate>,
    /// See [`super::Resolution::has_unindexed_code`].
    pub has_unindexed_code: bool,
    slots: Interner<SymbolSlot>,
    holders: HashMap<SymbolId, Vec<FileId>>,
    indexes: Vec<ArchiveIndex>,
    /// The members' definitions of the symbols that several files define, sorted. Few links ask for them.
    contested: Option<Vec<(SymbolId, FileId)>>,
    /// For each member that a common symbol has looked into, the symbols that it gives a value. `None` if
    /// only the LTO plugin can tell.
    initial_values: HashMap<FileId, Option<HashSet<SymbolId>>>,
    /// The rank of the first library that defines a symbol, if an unloaded member defines it before that.
    first_libraries: HashMap<SymbolId, Rank>,
    /// The loaded files. A library whose exports have not all been entered keeps its symbols' keys.
    objects: BTreeMap<FileId, (Object, Option<Vec<Key>>)>,
}

/// The definitions in one archive.
struct ArchiveIndex {
    first_member: u32,
    symbol_ids: Vec<SymbolId>,
    /// For each symbol, the member that defines it, counted from the first.
    members: Vec<u32>,
}

impl<'a> ArchiveLoader<'a> {
    pub fn new(config: &'a LinkConfig, inputs: &[&'static InputFile]) -> Result<Self> {
        let read = in_order(inputs.par_iter().with_max_len(1).timed().map(|input| {
            let sources = archive::sources(input)?;
            let is_lazy = sources.first().is_some_and(Source::is_lazy);
            let lazy_symbols = if is_lazy {
                LazySymbols::new(input, &sources, &config.naming)?
            } else {
                LazySymbols::default()
            };
            Ok((sources, lazy_symbols))
        }))?;
        let has_unindexed_code = read.iter().any(|(_, lazy_symbols)| lazy_symbols.is_incomplete);
        let (mut firsts, mut count) = (Vec::new(), 1);
        for (sources, _) in &read {
            firsts.push(count as u32);
            count += sources.len();
        }
        if count >= MAX_FILES {
            return Err(Error::new(format!("too many objects: the limit is {MAX_FILES}")));
        }
        let expected = inputs.iter().zip(&read).map(|(input, (sources, lazy_symbols))| match input.format {
            _ if !lazy_symbols.keys.is_empty() => lazy_symbols.keys.len(),
            Format::Shared if !config.keeps_all_exports => (input.stamp.size as usize / 8192).min(1 << 12),
            Format::Shared => sources.iter().map(|source| library::expected_names(source.bytes)).sum(),
            _ => input.stamp.size as usize / 4096 + 4,
        });
        let slots = Interner::<SymbolSlot>::new(expected.sum());

        let entered = read.into_par_iter().zip(firsts).with_max_len(1).timed().map(
            |((sources, lazy_symbols), first)| {
                let mut ids = Vec::with_capacity(lazy_symbols.keys.len());
                slots.intern(&lazy_symbols.keys, |index, id, slot| {
                    slot.add_definition(FileId(first + lazy_symbols.files[index]));
                    ids.push(SymbolId(id));
                });
                let markers = lazy_symbols
                    .list_markers
                    .iter()
                    .map(|&index| (ids[index as usize], FileId(first + lazy_symbols.files[index as usize])));
                let markers: Vec<_> = markers.collect();
                let candidate = |source| Candidate { source, lazy_symbols: Vec::new(), is_forced: false };
                let mut candidates: Vec<_> = sources.into_iter().map(candidate).collect();
                markers.iter().for_each(|(_, file)| candidates[(file.0 - first) as usize].is_forced = true);
                for file in candidates.iter_mut().filter(|file| file.source.is_lazy()) {
                    file.is_forced = is_forced(config, &file.source, file.is_forced);
                }
                if config.has_reserves {
                    ids.iter().zip(&lazy_symbols.files).for_each(|(&symbol_id, &file)| {
                        candidates[file as usize].lazy_symbols.push(symbol_id)
                    });
                }
                let index =
                    ArchiveIndex { first_member: first, symbol_ids: ids, members: lazy_symbols.files };
                (candidates, markers, index)
            },
        );
        let entered: Vec<_> = entered.collect();

        let internal =
            Candidate { source: config.internal_file().0.source, lazy_symbols: Vec::new(), is_forced: false };
        let mut loader = Self {
            config,
            candidates: vec![internal].into(),
            has_unindexed_code,
            slots,
            holders: HashMap::default(),
            indexes: Vec::new(),
            contested: None,
            initial_values: HashMap::default(),
            first_libraries: HashMap::default(),
            objects: BTreeMap::new(),
        };
        for (candidates, markers, index) in entered {
            loader.indexes.push(index);
            loader.candidates.extend(candidates);
            markers
                .into_iter()
                .for_each(|(symbol_id, file)| loader.holders.entry(symbol_id).or_default().push(file));
        }
        Ok(loader)
    }

    fn read(&self, id: FileId) -> Result<(Object, Option<Vec<Key>>)> {
        let source = self.candidates[id].source;
        let (mut object, keys) = if id == FileId::INTERNAL {
            self.config.internal_file()
        } else {
            Object::parse(source, &self.config.naming)?
        };
        object.id = id;
        let only_known = object.library.is_some() && !self.config.keeps_all_exports;
        self.enter(&mut object, &keys, only_known);
        Ok((object, only_known.then_some(keys)))
    }

    /// Gives a file's `SymbolRef`s their ids, and adds them to their slots. With `only_known`, a library's
    /// export is skipped unless some file has entered that symbol already.
    fn enter(&self, object: &mut Object, keys: &[Key], only_known: bool) {
        let (id, is_lazy) = (object.id, object.source.is_lazy());
        let enter = |symbol_ref: &mut SymbolRef, symbol_id, slot: &SymbolSlot| {
            symbol_ref.symbol_id = SymbolId(symbol_id);
            slot.add(id, is_lazy, symbol_ref.ref_info);
        };
        let tasks = object
            .symbol_refs
            .par_chunks_mut(SYMBOL_REFS_PER_TASK)
            .zip(keys.par_chunks(SYMBOL_REFS_PER_TASK));
        tasks.for_each(|(symbol_refs, keys)| {
            if !only_known {
                return self
                    .slots
                    .intern(keys, |index, symbol_id, slot| enter(&mut symbol_refs[index], symbol_id, slot));
            }
            let (mut chosen, keys): (Vec<_>, Vec<Key>) = self.slots.read(|slots| {
                let all = symbol_refs.iter_mut().zip(keys).zip(slots.find_all(keys));
                all.filter(|((symbol_ref, _), symbol_id)| {
                    symbol_id.is_some() || !library::is_export(symbol_ref)
                })
                .map(|(pair, _)| pair)
                .unzip()
            });
            self.slots.intern(&keys, |index, symbol_id, slot| enter(chosen[index], symbol_id, slot));
        });
    }

    /// Returns the candidates, the loaded files in link order, and the symbol table. A library loses the
    /// exports that no other file uses, which are nearly all: they could change nothing, and every later
    /// stage would go over them.
    pub fn finish(mut self) -> (IdVec<FileId, Candidate>, IdVec<ObjectIndex, Object>, Interned<SymbolSlot>) {
        let mut objects: Vec<_> = std::mem::take(&mut self.objects).into_values().collect();
        // Go backwards: a variable that is kept brings its aliases, and an earlier library may define those
        // too.
        for (object, keys) in objects.iter_mut().rev() {
            let Some(keys) = keys.take().map(IdVec::<SymbolRefIndex, _>::from) else { continue };
            self.enter(object, &keys, true);
            let kept = object.narrow(&|_, symbol_ref| symbol_ref.symbol_id != SymbolId::NONE);
            self.enter(object, &kept.into_iter().map(|index| keys[index]).collect::<Vec<_>>(), false);
        }
        (self.candidates, objects.into_iter().map(|(object, _)| object).collect(), self.slots.finish())
    }
}

impl SymbolSlot {
    /// Takes in a `SymbolRef` of a loaded file.
    #[inline]
    fn add(&self, id: FileId, is_lazy: bool, ref_info: RefInfo) {
        set_bits(&self.reference_flags, ref_info.reference_flags().0);
        if group_claim(ref_info, Rank(id.0)).is_some_and(|claim| claim.0 < self.group_owner().0) {
            self.group_owner.fetch_max(!id.0, Relaxed);
        }
        if ref_info.kind().defines() {
            if !is_lazy {
                self.add_definition(id);
            }
            // `DEFINED` is read only for contested symbols. All definitions are known before the first
            // member is loaded, so a member need not set it in a slot that has no flag yet.
            if ref_info.kind() != SymbolKind::Shared && (!is_lazy || self.loading.load(Relaxed) != 0) {
                let strength = if ref_info.kind().beats_common() { BEATS_COMMON } else { 0 };
                let rivalry = if self.first_definer.load(Relaxed) == !id.0 { 0 } else { RIVALED };
                set_bits(&self.loading, DEFINED | strength | rivalry);
            }
        }
    }
}

impl MemberSource for ArchiveLoader<'_> {
    fn files(&self) -> Vec<SearchedFile> {
        self.candidates
            .enumerated()
            .map(|(id, Candidate { source, .. })| SearchedFile {
                id,
                input: source.input,
                is_member: source.is_lazy(),
            })
            .collect()
    }

    fn is_library(&self, file: FileId) -> bool {
        self.candidates[file].source.input.format == Format::Shared
    }

    fn rank(&self, file: FileId) -> Rank {
        Rank(file.0)
    }

    fn first_definition(&self, symbol_id: SymbolId) -> Option<FirstDefinition> {
        self.slots.read(|slots| slots.values[symbol_id.index()].first_definition())
    }

    fn holders(&self, symbol_id: SymbolId) -> Vec<FileId> {
        self.holders.get(&symbol_id).cloned().unwrap_or_default()
    }

    fn first_library(&self, symbol_id: SymbolId) -> Option<Rank> {
        self.first_libraries.get(&symbol_id).copied()
    }

    fn defining_members(&mut self, symbol_id: SymbolId) -> Vec<FileId> {
        let contested = self.contested.get_or_insert_with(|| {
            let mut definitions: Vec<_> = self.slots.read(|slots| {
                let all = self.indexes.par_iter().flat_map_iter(|index| {
                    let members = index.members.iter().map(|member| FileId(index.first_member + member));
                    index.symbol_ids.iter().copied().zip(members)
                });
                let is_contested =
                    |other: SymbolId| slots.values[other.index()].loading.load(Relaxed) & CONTESTED != 0;
                timing::divisible(|| all.filter(|&(other, _)| is_contested(other)).collect())
            });
            definitions.par_sort_unstable();
            definitions
        });
        let from_first = contested[contested.partition_point(|&(other, _)| other < symbol_id)..].iter();
        from_first.take_while(|&&(other, _)| other == symbol_id).map(|&(_, member)| member).collect()
    }

    fn has_rival(&self, symbol_id: SymbolId, _: &IdSlice<FileId, ExtractReason>) -> bool {
        self.slots.read(|slots| slots.values[symbol_id.index()].loading.load(Relaxed) & RIVALED != 0)
    }

    fn symbols(&mut self, file: FileId) -> Result<Vec<(SymbolId, RefInfo)>> {
        if !self.objects.contains_key(&file) {
            self.objects.insert(file, self.read(file)?);
        }
        Ok(self.objects[&file].0.symbols_by_id())
    }

    fn forget_unloaded(&mut self, extract_reasons: &IdSlice<FileId, ExtractReason>) {
        self.objects.retain(|&file, _| extract_reasons[file].is_loaded());
        self.slots.read(|slots| {
            slots.values.par_iter().for_each(|slot| {
                slot.reference_flags.store(0, Relaxed);
                slot.group_owner.store(0, Relaxed);
                slot.loading.fetch_and(CONTESTED, Relaxed);
            });
            self.objects.par_iter().for_each(|(&id, (object, _))| {
                for (symbol_id, ref_info) in object.symbols_by_id() {
                    slots.values[symbol_id.index()].add(id, object.source.is_lazy(), ref_info);
                }
            });
        });
    }

    fn gives_initial_value(&mut self, member: FileId, symbol_id: SymbolId) -> Result<bool> {
        if !self.initial_values.contains_key(&member) {
            let naming = &self.config.naming;
            let (object, keys) = Object::parse(self.candidates[member].source, naming)?;
            let given = object.symbol_refs.indexes().zip(keys);
            let given = given.filter(|&(symbol_ref, _)| members::gives_initial_value(&object, symbol_ref));
            let symbol_ids =
                self.slots.read(|slots| given.filter_map(|(_, key)| slots.find(key)).map(SymbolId).collect());
            // Loading such a member hands the link to the plugin, and it is then resolved again.
            let needs_plugin =
                object.has_intermediate_code && naming.intermediate_code == IntermediateCode::ForPlugin;
            self.initial_values.insert(member, (!needs_plugin).then_some(symbol_ids));
        }
        Ok(self.initial_values[&member].as_ref().is_none_or(|symbol_ids| symbol_ids.contains(&symbol_id)))
    }

    fn is_defined_by_object(&self, reference: UndefinedRef, _: &IdSlice<FileId, ExtractReason>) -> bool {
        let flag = if reference.demand == Demand::InitialValue { BEATS_COMMON } else { DEFINED };
        self.slots.read(|slots| slots.values[reference.symbol_id.index()].loading.load(Relaxed) & flag != 0)
    }

    fn references(
        &mut self,
        files: &[FileId],
        extract_reasons: &IdSlice<FileId, ExtractReason>,
    ) -> Result<Vec<UndefinedRef>> {
        let objects = in_order(files.par_iter().timed().map(|&id| self.read(id)))?;
        let references = self.slots.read(|slots| {
            let unloaded_definition = |symbol_ref: &SymbolRef| {
                slots.values[symbol_ref.symbol_id.index()]
                    .first_definition()
                    .filter(|first_definition| !extract_reasons[first_definition.file].is_loaded())
            };
            for (library, _) in objects.iter().filter(|(object, _)| object.library.is_some()) {
                for symbol_ref in library.symbol_refs.iter().filter(|symbol_ref| {
                    symbol_ref.ref_info.kind() == SymbolKind::Shared
                        && unloaded_definition(symbol_ref).is_some()
                }) {
                    self.first_libraries.entry(symbol_ref.symbol_id).or_insert(Rank(library.id.0));
                }
            }
            let open_references = |(object, _): &(Object, _)| {
                let mut last = FileId::NONE;
                // One reference is enough to load a member, unless it may have to wait.
                let mut is_new = |first_definition: FirstDefinition| {
                    first_definition.is_contested
                        || std::mem::replace(&mut last, first_definition.file) != first_definition.file
                };
                let references = object.symbol_refs.iter().filter_map(|symbol_ref| {
                    let demand = Demand::of(self.config.settings, symbol_ref.ref_info)?;
                    let is_contested = || {
                        let first_definition = slots.values[symbol_ref.symbol_id.index()].first_definition();
                        first_definition.is_some_and(|first_definition| first_definition.is_contested)
                    };
                    let is_open = match demand {
                        Demand::ListEntries => true,
                        Demand::InitialValue => is_contested(),
                        Demand::OwnDefinition if is_contested() => true,
                        _ => unloaded_definition(symbol_ref).is_some_and(&mut is_new),
                    };
                    is_open.then_some(UndefinedRef {
                        file: object.id,
                        symbol_id: symbol_ref.symbol_id,
                        demand,
                    })
                });
                references.collect::<Vec<_>>()
            };
            objects.par_iter().timed().map(open_references).collect::<Vec<_>>().concat()
        });
        self.objects.extend(objects.into_iter().map(|read| (read.0.id, read)));
        Ok(references)
    }
}
