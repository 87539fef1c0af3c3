//! Marks the live sections of a whole link, by the rules for one object in [`crate::stages::gc`].
//!
//! Marking goes in rounds. In each, every object follows its own relocations, and then hands the global
//! symbols that it has reached to the objects that define them. So only one thread at a time works on an
//! object, and each symbol has a short path from a root, which makes updates cheaper.

use super::resolve::Resolution;
use crate::base::id::{FileId, ObjectIndex, SymbolId, SymbolRefId, SymbolRefIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::base::timing::{self, Timed};
use crate::config::LinkConfig;
use crate::config::linker_symbols::is_bounded;
use crate::model::symbol::{Needs, ResolvedSymbol, SymbolFlags};
use crate::stages::gc::{Liveness, MarkContext, is_root, waiting_reads};
use crate::stages::resolve::object_resolution::ObjectResolution;
use rayon::prelude::*;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

pub fn mark(
    config: &LinkConfig,
    resolution: &Resolution,
    resolved_symbols: &IdSlice<SymbolId, ResolvedSymbol>,
    object_resolutions: &IdSlice<ObjectIndex, ObjectResolution>,
) -> IdVec<ObjectIndex, Liveness> {
    let context = |object_index: ObjectIndex| MarkContext {
        config,
        object: &resolution.objects[object_index],
        object_resolution: &object_resolutions[object_index],
    };
    let collects = config.settings.gc_sections;
    // Returns the definitions in other objects that this one is the first to reach, packed by
    // `SymbolRefId::to_bits`.
    let pass_on = |object_index: ObjectIndex, liveness: &mut Liveness| {
        let object = &resolution.objects[object_index];
        let reached =
            std::mem::take(&mut liveness.reached).into_iter().filter(|_| collects).filter_map(|symbol_ref| {
                let symbol_id = object.symbol_refs[symbol_ref].symbol_id;
                let supporter = &resolution.slot(symbol_id).supporter;
                let is_first = supporter.load(Relaxed) == 0
                    && supporter.compare_exchange(0, object.id.0 + 1, Relaxed, Relaxed).is_ok();
                // Of an object's two `SymbolRef`s for a symbol, as under `--wrap`, the later may have been reached
                // through the earlier. Its parent would then close a cycle.
                if !is_first
                    && supporter.load(Relaxed) == object.id.0 + 1
                    && liveness.gc_parents[symbol_ref] != SymbolId::ROOT
                {
                    liveness.gc_parents[symbol_ref] = symbol_id;
                }
                let winner = is_first.then(|| resolution.winner(symbol_id))??;
                (winner.object != object_index || winner.symbol_ref != symbol_ref).then_some(winner.to_bits())
            });
        reached.collect::<Vec<u64>>()
    };

    if collects {
        let roots = resolved_symbols
            .par_iter()
            .zip(&resolution.slots.values)
            .filter(|(resolved, _)| is_root(config, resolved.flags));
        timing::divisible(|| {
            roots.for_each(|(_, slot)| slot.supporter.store(FileId::INTERNAL.0 + 1, Relaxed))
        });
    }
    let start = |object_index: ObjectIndex| {
        let context = context(object_index);
        let mut liveness = Liveness::from_roots(context, |section_name| {
            is_bounded(section_name, |key| resolution.reference_flags_of(key))
        });
        if collects && context.object.library.is_none() {
            let is_root = |&symbol_ref: &SymbolRefIndex| {
                is_root(config, resolved_symbols[context.object.symbol_refs[symbol_ref].symbol_id].flags)
            };
            liveness.enter(context, context.object_resolution.won().filter(is_root));
        }
        let reached = pass_on(object_index, &mut liveness);
        (Mutex::new(liveness), reached)
    };
    let (liveness, mut reached): (IdVec<ObjectIndex, _>, Vec<_>) =
        resolution.objects.par_indexes().timed().map(start).unzip();

    reached.push(resolution.amended.values().map(|definition| definition.to_bits()).collect());
    let internal = ObjectIndex::INTERNAL;
    let mut waiting: Vec<_> = waiting_reads(config, &resolution.objects[internal]).collect();
    let is_provided_and_live = |key| {
        resolution.find(key).is_some_and(|symbol_id| {
            resolved_symbols[symbol_id].flags.contains(SymbolFlags::LINKER)
                && resolution.slot(symbol_id).supporter.load(Relaxed) != 0
        })
    };
    loop {
        let mut inbox = reached.concat();
        while inbox.is_empty() && waiting.iter().any(|&(_, provided)| is_provided_and_live(provided)) {
            let mut liveness = liveness[internal].lock().unwrap();
            for (read, _) in waiting.extract_if(.., |(_, provided)| is_provided_and_live(*provided)) {
                liveness.use_from_script(context(internal), read);
            }
            inbox = pass_on(internal, &mut liveness);
        }
        if inbox.is_empty() {
            return liveness.into_iter().map(|liveness| liveness.into_inner().unwrap()).collect();
        }
        timing::divisible(|| inbox.par_sort_unstable());
        let visit = |entries: &[u64]| {
            let object_index = SymbolRefId::from_bits(entries[0]).object;
            let mut liveness = liveness[object_index].lock().unwrap();
            liveness.enter(
                context(object_index),
                entries.iter().map(|&entry| SymbolRefId::from_bits(entry).symbol_ref),
            );
            pass_on(object_index, &mut liveness)
        };
        reached = inbox.par_chunk_by(|a, b| a >> 32 == b >> 32).timed().map(visit).collect();
    }
}

/// Gives each symbol the union of what all objects need of it, and gives ids to the local symbols that need a
/// GOT slot or PLT entry.
pub fn gather_needs(
    resolution: &mut Resolution,
    resolved_symbols: &mut IdVec<SymbolId, ResolvedSymbol>,
    object_resolutions: &mut [ObjectResolution],
    liveness: &mut [Liveness],
) {
    resolution.objects.par_iter().zip(&*liveness).timed().for_each(|(object, liveness)| {
        for (symbol_ref, needs) in
            object.symbol_refs.iter().zip(&liveness.needs).filter(|(_, needs)| !needs.is_empty())
        {
            let all = &resolution.slot(symbol_ref.symbol_id).needs;
            if all.load(Relaxed) & needs.0 != needs.0 {
                all.fetch_or(needs.0, Relaxed);
            }
        }
    });
    let symbols = resolved_symbols.par_iter_mut().zip(&resolution.slots.values);
    timing::divisible(|| {
        symbols.for_each(|(resolved, slot)| resolved.needs = Needs(slot.needs.load(Relaxed)))
    });

    for ((object, object_resolution), liveness) in
        resolution.objects.iter_mut().zip(object_resolutions).zip(liveness)
    {
        liveness.assign_local_ids(object, object_resolution, |object, symbol_ref, needs| {
            let symbol_id = resolved_symbols.next_index();
            resolved_symbols.push(ResolvedSymbol::describe_local(object, symbol_ref, needs));
            resolution.slots.values.push(crate::full::resolve::SymbolSlot::of_local(object.id, symbol_ref));
            symbol_id
        });
    }
}
