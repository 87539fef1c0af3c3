//! Marks the live sections of a whole link, by the rules for one object in [`crate::stages::gc`].
//!
//! It passes symbols between objects breadth first, so that one thread at a time works on an object, and each symbol
//! has a short path from a root.

use super::resolve::Resolution;
use crate::base::id::{FileId, NameId};
use crate::config::Rules;
use crate::config::linker_symbols::is_bounded;
use crate::model::symbol::{Needs, Target};
use crate::model::symbol_ref::Facts;
use crate::stages::gc::{Marker, Marks, is_root};
use crate::stages::resolve::object_resolution::Binding;
use rayon::prelude::*;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// Returns each object's marks.
pub fn mark(rules: &Rules, resolution: &Resolution, targets: &[Target], bindings: &[Binding]) -> Vec<Marks> {
    let marker = |position: usize| Marker {
        rules,
        object: &resolution.objects[position],
        binding: &bindings[position],
    };
    let collects = rules.settings.gc_sections;
    // The definitions in other objects that have just come alive: an object's position, then a mention.
    let pass_on = |position: usize, marks: &mut Marks| {
        let object = &resolution.objects[position];
        let reached =
            std::mem::take(&mut marks.reached).into_iter().filter(|_| collects).filter_map(|mention| {
                let name = object.mentions[mention as usize].name;
                let supporter = &resolution.cell(name).supporter;
                let is_first = supporter.load(Relaxed) == 0
                    && supporter.compare_exchange(0, object.id.0 + 1, Relaxed, Relaxed).is_ok();
                let (winner, mention) = is_first.then(|| resolution.winner(name))??;
                (winner != position).then_some((winner as u64) << 32 | mention as u64)
            });
        reached.collect::<Vec<u64>>()
    };

    if collects {
        let roots = targets
            .par_iter()
            .zip(&resolution.names.values)
            .filter(|(target, _)| is_root(rules, target.class));
        roots.for_each(|(_, cell)| cell.supporter.store(FileId::INTERNAL.0 + 1, Relaxed));
    }
    let start = |position: usize| {
        let marker = marker(position);
        let mut marks = Marks::from_roots(marker, |name| is_bounded(name, |key| resolution.facts_of(key)));
        if collects && marker.object.library.is_none() {
            let is_root = |&mention: &usize| {
                is_root(rules, targets[marker.object.mentions[mention].name.index()].class)
            };
            marks.enter(marker, marker.binding.won().filter(is_root));
        }
        let reached = pass_on(position, &mut marks);
        (Mutex::new(marks), reached)
    };
    let (marks, mut reached): (Vec<_>, Vec<_>) =
        (0..resolution.objects.len()).into_par_iter().map(start).unzip();

    loop {
        let mut inbox = reached.concat();
        if inbox.is_empty() {
            return marks.into_iter().map(|marks| marks.into_inner().unwrap()).collect();
        }
        inbox.par_sort_unstable();
        let visit = |entries: &[u64]| {
            let position = (entries[0] >> 32) as usize;
            let mut marks = marks[position].lock().unwrap();
            marks.enter(marker(position), entries.iter().map(|&entry| entry as u32 as usize));
            pass_on(position, &mut marks)
        };
        reached = inbox.par_chunk_by(|a, b| a >> 32 == b >> 32).map(visit).collect();
    }
}

/// Adds up every object's needs in `targets`, and names the local symbols that have needs.
pub fn gather_needs(
    resolution: &mut Resolution,
    targets: &mut Vec<Target>,
    bindings: &mut [Binding],
    marks: &mut [Marks],
) {
    resolution.objects.par_iter().zip(&*marks).for_each(|(object, marks)| {
        for (mention, needs) in
            object.mentions.iter().zip(&marks.needs).filter(|(_, needs)| !needs.is_empty())
        {
            let all = &resolution.cell(mention.name).needs;
            if all.load(Relaxed) & needs.0 != needs.0 {
                all.fetch_or(needs.0, Relaxed);
            }
        }
    });
    targets
        .par_iter_mut()
        .zip(&resolution.names.values)
        .for_each(|(target, cell)| target.needs = Needs(cell.needs.load(Relaxed)));

    for ((object, binding), marks) in resolution.objects.iter_mut().zip(bindings).zip(marks) {
        marks.name_locals(object, binding, |object, mention, needs| {
            targets.push(Target::describe_local(object, mention, needs));
            let name = NameId(targets.len() as u32 - 1);
            resolution.names.values.push(crate::full::resolve::NameCell::of_local(object.id, mention));
            name
        });
    }
}
