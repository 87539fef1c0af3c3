//! Revises the few winners that the least claim does not settle.

use super::{Resolution, SymbolSlot, set_bits};
use crate::base::id::{FileId, Id, ObjectIndex, Rank, SymbolId};
use crate::config::LinkConfig;
use crate::input::Source;
use crate::model::object::Object;
use crate::model::symbol_ref::{RefInfo, ReferenceFlags, SymbolKind};
use crate::stages::resolve::search::{SearchedFile, load_order};
use crate::stages::resolve::second_names::{self, Join, Standings};
use crate::stages::resolve::winner::{BEATEN_COMMON, Claim, library_beats_common, order_decides};
use foldhash::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;

pub(super) fn common_symbols(objects: &[Object]) -> HashSet<SymbolId> {
    let commons =
        objects.iter().flat_map(|object| object.commons().map(|index| object.symbol_refs[index].symbol_id));
    commons.collect()
}

/// Applies [`library_beats_common`] to the symbols that common symbols have won.
pub(super) fn yield_commons_to_libraries(objects: &[Object], slots: &[SymbolSlot]) {
    let mut open = common_symbols(objects);
    open.retain(|symbol_id| {
        Claim(!slots[symbol_id.index()].winner.load(Relaxed)).kind() == SymbolKind::Common
    });
    if open.is_empty() {
        return;
    }
    let definitions = objects.iter().flat_map(|object| &object.symbol_refs);
    for weak in definitions.filter(|symbol_ref| symbol_ref.ref_info.kind() == SymbolKind::Weak) {
        open.remove(&weak.symbol_id);
    }
    for library in objects.iter().filter(|object| object.library.is_some()) {
        for (index, symbol_ref) in library.symbol_refs.enumerated() {
            if symbol_ref.ref_info.kind() == SymbolKind::Shared
                && open.remove(&symbol_ref.symbol_id)
                && let slot = &slots[symbol_ref.symbol_id.index()]
                && library_beats_common(library, index, slot.reference_flags())
            {
                slot.give_to(Claim::new(symbol_ref.ref_info, Rank(library.id.0), index));
                set_bits(&slot.reference_flags, BEATEN_COMMON.0);
            }
        }
    }
}

impl Resolution {
    /// See [`load_order`].
    pub(super) fn load_order(
        &self,
        config: &LinkConfig,
        is_member: fn(&Source) -> bool,
    ) -> HashMap<FileId, usize> {
        let searched = |object: &Object| SearchedFile {
            id: object.id,
            input: object.source.input,
            is_member: is_member(&object.source),
        };
        let files: Vec<_> = self.objects.iter().map(searched).collect();
        let object_of = |file: FileId| &self.objects[self.object_indexes[file].expect("it is loaded")];
        load_order(config.settings, &files, |file| object_of(file).symbols_by_id())
    }

    /// Gives each of the symbols for which [`order_decides`] to the file that is loaded first. `suspects` are
    /// those that have had equal claims, whether or not a better one has won.
    pub(super) fn break_ties(&mut self, config: &LinkConfig, suspects: Vec<(SymbolId, SymbolKind)>) {
        let is_tied = |&(symbol_id, symbol_kind): &(SymbolId, SymbolKind)| {
            self.winning_kind(symbol_id) == Some(symbol_kind)
                && self
                    .winner(symbol_id)
                    .is_some_and(|id| order_decides(&self.objects[id.object], id.symbol_ref))
        };
        let ties: HashMap<_, _> = suspects.into_iter().filter(is_tied).collect();
        if ties.is_empty() {
            return;
        }
        let order = self.load_order(config, Source::is_lazy);
        let mut objects: Vec<&Object> = self.objects.iter().collect();
        objects.sort_unstable_by_key(|object| order[&object.id]);
        // The first claim is stored last.
        for object in objects.into_iter().rev() {
            for (index, symbol_ref) in object.symbol_refs.enumerated().collect::<Vec<_>>().into_iter().rev() {
                if ties.get(&symbol_ref.symbol_id) == Some(&symbol_ref.ref_info.final_kind()) {
                    self.slot(symbol_ref.symbol_id).give_to(Claim::new(
                        symbol_ref.ref_info,
                        Rank(object.id.0),
                        index,
                    ));
                }
            }
        }
        self.ties = ties.into_keys().collect();
    }

    /// Takes from these libraries all that they have won, and undoes marking, which has to be done again. There
    /// were `global_count` symbols before marking.
    pub fn withdraw_libraries(&mut self, libraries: &[FileId], global_count: usize) {
        self.withdrawn_libraries.extend(libraries);
        self.slots.values.truncate(global_count);
        let mut is_open = Vec::new();
        for slot in &self.slots.values {
            slot.supporter.store(0, Relaxed);
            slot.needs.store(0, Relaxed);
            is_open.push(slot.winner().is_some_and(|(file, _)| libraries.contains(&file)));
        }
        let mut claims: HashMap<SymbolId, Claim> = HashMap::default();
        for object in self.objects.iter_mut().filter(|object| !self.withdrawn_libraries.contains(&object.id))
        {
            let lasting = object.symbol_refs.iter().filter(|symbol_ref| !object.is_local_with_id(symbol_ref));
            object.symbol_refs = lasting.copied().collect();
            for (index, symbol_ref) in
                object.symbol_refs.enumerated().filter(|(_, other)| is_open[other.symbol_id.index()])
            {
                if let Some(claim) = Claim::new(symbol_ref.ref_info, Rank(object.id.0), index) {
                    claims
                        .entry(symbol_ref.symbol_id)
                        .and_modify(|least| *least = claim.min(*least))
                        .or_insert(claim);
                }
            }
        }
        claims.into_iter().for_each(|(symbol_id, claim)| self.slot(symbol_id).give_to(Some(claim)));
    }

    /// Carries out the [`Join`]s.
    pub(super) fn join_names(&mut self, config: &LinkConfig) {
        let (indexes, objects): (Vec<ObjectIndex>, Vec<&Object>) =
            self.objects.enumerated().filter(|(_, object)| !object.versioned.is_empty()).unzip();
        let standings = Standings {
            find: &|key| self.find(key),
            wins: &|object, index| {
                self.slot(object.symbol_refs[index].symbol_id).winner() == Some((object.id, index))
            },
            winning_kind: &|symbol_id| self.winning_kind(symbol_id),
            reference_flags: &|symbol_id| self.slot(symbol_id).reference_flags(),
        };
        let (mut merged, mut is_undone) = (HashMap::default(), false);
        for join in second_names::joins(config, &objects, &standings) {
            self.has_joins = true;
            match join {
                Join::Merge { from, to } => {
                    set_bits(&self.slot(to).reference_flags, self.slot(from).reference_flags().0);
                    merged.insert(from, to);
                }
                Join::Undo { object, plain, twin } => {
                    is_undone = true;
                    let object = &mut self.objects[indexes[object]];
                    object.part_twins(plain, twin);
                    let symbol_ref = object.symbol_refs[twin];
                    let slot = &self.slots.values[symbol_ref.symbol_id.index()];
                    if slot.winner() == Some((object.id, twin)) {
                        slot.give_to(Claim::new(symbol_ref.ref_info, Rank(object.id.0), twin));
                    }
                }
                Join::Inherit { symbol_id, spelling } => {
                    let winner = self.winner(symbol_id).expect("it is defined");
                    self.objects[winner.object].respell(winner.symbol_ref, spelling);
                }
                Join::Part { object, symbol_ref: index, versioned, is_hidden } => {
                    if is_hidden {
                        set_bits(&self.slot(versioned).reference_flags, ReferenceFlags::HIDDEN.0);
                    }
                    let object = &mut self.objects[indexes[object]];
                    let symbol_ref = &mut object.symbol_refs[index];
                    symbol_ref.symbol_id = versioned;
                    self.slots.values[versioned.index()].give_to(Claim::new(
                        symbol_ref.ref_info,
                        Rank(object.id.0),
                        index,
                    ));
                }
            }
        }
        if is_undone {
            return self.join_names(config);
        } else if merged.is_empty() {
            return;
        }
        // A merged symbol keeps its winner, and so its address, for the scripts and options that name it.
        for symbol_ref in self.objects.iter_mut().flat_map(|object| object.symbol_refs.iter_mut()) {
            let is_second_name = symbol_ref.ref_info.kind() == SymbolKind::Alias;
            if let Some(&to) = merged.get(&symbol_ref.symbol_id).filter(|_| !is_second_name) {
                symbol_ref.symbol_id = to;
                if symbol_ref.ref_info.kind() == SymbolKind::Strong {
                    symbol_ref.ref_info = RefInfo::of(SymbolKind::Undefined);
                }
            }
        }
    }
}
