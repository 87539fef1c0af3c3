//! Lets code that was compiled with `-fsplit-stack`, as gccgo's is, call code that was not.
//!
//! Such a function starts by checking that the stack has room for its frame, and calls `__morestack` for a small new
//! piece if not. An ordinary callee would overrun that piece. So its callers are made to ask for much more, from
//! `__morestack_non_split`.

use super::resolve::Resolution;
use crate::base::id::{ObjectIndex, SectionIndex, SymbolIndex};
use crate::config::LinkConfig;
use crate::model::object::sections::SectionKind;
use crate::model::object::{Object, SymbolSection};
use rayon::prelude::*;
use relink_elf::{self as elf, LE, Relocation};

/// A section's new contents and relocations.
type Patched = (SectionIndex, Vec<u8>, Vec<Relocation>);

pub fn widen_checks(config: &LinkConfig, resolution: &mut Resolution) {
    let Some(distance) = distance_to_non_split(resolution) else { return };
    let patch = |index: ObjectIndex| patch_object(config, resolution, &resolution.objects[index], distance);
    let patched: Vec<_> = resolution.objects.par_indexes().map(patch).collect();
    for (object, sections) in resolution.objects.iter_mut().zip(patched) {
        for (section, code, relocations) in sections {
            object.replace_contents(section, code);
            object.replace_relocations(object.sections[section].relocations, relocations);
        }
    }
}

/// libgcc has both functions in one section, so an addend turns a call of one into a call of the other.
fn distance_to_non_split(resolution: &Resolution) -> Option<i64> {
    let place = |name: &str| {
        let winner = resolution.winner_of(name)?;
        let object = &resolution.objects[winner.object];
        let SymbolSection::Section(section) =
            object.symbol_section(object.symbol_refs[winner.symbol_ref].symbol)
        else {
            return None;
        };
        let value = object.elf_symbol(winner.symbol_ref).st_value.get(LE);
        object.library.is_none().then_some(((winner.object, section), value))
    };
    let (usual, other) = (place("__morestack")?, place("__morestack_non_split")?);
    (usual.0 == other.0).then_some(other.1.wrapping_sub(usual.1) as i64)
}

fn patch_object(
    config: &LinkConfig,
    resolution: &Resolution,
    object: &Object,
    distance: i64,
) -> Vec<Patched> {
    if !object.properties.splits_stack {
        return Vec::new();
    }
    let global = |relocation: &Relocation| {
        object.global_refs().get(object.symbol_ref_of(SymbolIndex::of(relocation))?)
    };
    let leaves_split_code = |relocation: &Relocation| {
        global(relocation).and_then(|symbol_ref| resolution.winner(symbol_ref.symbol_id)).is_some_and(
            |winner| {
                let callee = &resolution.objects[winner.object];
                // What is still undefined will come from a shared library.
                let is_undefined = !callee.symbol_refs[winner.symbol_ref].ref_info.kind().defines();
                is_undefined || !callee.properties.splits_stack && callee.is_function(winner.symbol_ref)
            },
        )
    };
    let mut functions: Vec<(SectionIndex, u64, u64)> = (object.symbols.enumerated())
        .filter_map(|(index, symbol)| match object.symbol_section(index) {
            SymbolSection::Section(section) if symbol.st_type() == elf::STT_FUNC => {
                Some((section, symbol.st_value.get(LE), symbol.st_size.get(LE)))
            }
            _ => None,
        })
        .filter(|&(section, ..)| {
            object.sections.get(section).is_some_and(|input| input.kind == SectionKind::Allocated)
        })
        .collect();
    functions.sort_unstable_by_key(|&(section, start, size)| (section, start, std::cmp::Reverse(size)));
    functions.dedup_by_key(|&mut (section, start, _)| (section, start));

    let patch_section = |functions: &[(SectionIndex, u64, u64)]| {
        let section = functions[0].0;
        let (mut code, mut relocations) =
            (object.contents(section).to_vec(), object.relocations(section).to_vec());
        relocations.sort_by_key(|relocation| relocation.r_offset.get(LE));
        let mut is_changed = false;
        for &(_, start, size) in functions {
            let [first, end] = [start, start.saturating_add(size)]
                .map(|offset| relocations.partition_point(|relocation| relocation.r_offset.get(LE) < offset));
            let own = &mut relocations[first..end];
            let asks_for_stack = |relocation: &Relocation| {
                global(relocation)
                    .is_some_and(|symbol_ref| object.symbol_name(symbol_ref.symbol) == b"__morestack")
            };
            if own.iter().any(asks_for_stack)
                && own.iter().any(leaves_split_code)
                && code.get_mut(start as usize..).is_some_and(|code| config.arch.widen_stack_check(code))
            {
                is_changed = true;
                for call in own.iter_mut().filter(|relocation| asks_for_stack(relocation)) {
                    call.r_addend.set(LE, call.r_addend.get(LE).wrapping_add(distance));
                }
            }
        }
        is_changed.then_some((section, code, relocations))
    };
    functions.chunk_by(|a, b| a.0 == b.0).filter_map(patch_section).collect()
}
