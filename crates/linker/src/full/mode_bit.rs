//! What a CPU needs whose functions' addresses have a bit for their instruction set, as Thumb's do.
//!
//! A symbol keeps that bit in its value, so nearly every relocation is right with no special rule. This settles
//! the few that are not, before anything reads them, so that other CPUs pay nothing for it.

use super::analysis::Analysis;
use super::resolve::Resolution;
use crate::base::id::{SectionIndex, SymbolIndex, SymbolRefId};
use crate::checks::CheckedLink;
use crate::config::LinkConfig;
use crate::model::naming::key_of;
use crate::model::object::{Object, SymbolSection};
use foldhash::HashSet;
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use relink_elf::{self as elf, LE, Relocation};

/// Applies [`relink_elf::arch::Arch::settle_relocation`] to the relocations of all loaded sections.
pub fn settle_relocations(config: &LinkConfig, resolution: &mut Resolution) {
    if config.arch.mode_bit() == 0 {
        return;
    }
    let changed: Vec<_> =
        resolution.objects.par_iter().map(|object| settled(config, resolution, object)).collect();
    for (object, tables) in resolution.objects.iter_mut().zip(changed) {
        for (table, relocations) in tables {
            object.replace_relocations(table, relocations);
        }
    }
}

/// The object's tables of relocations that change, each with its new contents.
fn settled(
    config: &LinkConfig,
    resolution: &Resolution,
    object: &Object,
) -> Vec<(SectionIndex, Vec<Relocation>)> {
    let has_bit = |symbol: SymbolIndex| {
        let definition = match object.symbol_ref_of(symbol) {
            None => object.symbols.get(symbol)?,
            Some(own) => {
                let winner = resolution.winner(object.global_refs().get(own)?.symbol_id);
                winner.map(|SymbolRefId { object, symbol_ref }| {
                    resolution.objects[object].elf_symbol(symbol_ref)
                })?
            }
        };
        Some(
            definition.st_type() == elf::STT_FUNC
                && definition.st_value.get(LE) & config.arch.mode_bit() != 0,
        )
    };
    let mut tables = Vec::new();
    for (index, section) in object.sections.enumerated().filter(|(_, section)| section.kind.is_allocated()) {
        let (old, mut new) = (object.relocations(index), None);
        for (position, relocation) in old.iter().enumerate() {
            let symbol = SymbolIndex::of(relocation);
            let given = (relocation.r_type(LE, false), relocation.r_addend.get(LE));
            let has_bit = || has_bit(symbol) == Some(true);
            let (kind, addend) = config.arch.settle_relocation(&config.settings.cpu, given, &has_bit);
            if (kind, addend) != given {
                new.get_or_insert_with(|| old.to_vec())[position] =
                    elf::relocation(relocation.r_offset.get(LE), kind, symbol.0, addend as u64);
            }
        }
        tables.extend(new.map(|new| (section.relocations, new)));
    }
    tables
}

/// The functions that scripts name, on such a CPU.
pub fn functions_in_scripts<'a>(config: &'a LinkConfig, analysis: &Analysis) -> HashSet<&'a str> {
    let is_function = |name: &&str| {
        analysis
            .resolved_of(key_of(name.as_bytes()))
            .is_some_and(|resolved| resolved.info & 15 == elf::STT_FUNC)
    };
    config.script_symbols.names().take_while(|_| config.arch.mode_bit() != 0).filter(is_function).collect()
}

/// Warns of each object with a live function in an instruction set that the CPU lacks.
pub fn check_functions(config: &LinkConfig, analysis: &Analysis) -> Vec<Diagnostic> {
    let bit = config.arch.mode_bit();
    let files = analysis.resolution.objects.iter().zip(&analysis.liveness).take_while(|_| bit != 0);
    let warnings = files.filter_map(|(object, liveness)| {
        let is_in_other_set = |&index: &SymbolIndex| {
            let (symbol, place) = (&object.symbols[index], object.symbol_section(index));
            let is_marker = |other: SymbolIndex| {
                object.symbol_section(other) == place
                    && config.arch.marks_unusable_code(object.symbol_name(other))
            };
            symbol.st_type() == elf::STT_FUNC
                && symbol.st_value.get(LE) & bit == 0
                && matches!(place, SymbolSection::Section(section) if liveness.has_address(section))
                && object.local_symbols().indexes().any(is_marker)
        };
        let name = config.show(object.symbol_name(object.symbols.indexes().find(is_in_other_set)?));
        let (source, cpu) = (object.source, config.arch.name());
        let warning =
            Diagnostic::warning(format!("{source}: {name} is in an instruction set that {cpu} cannot run"));
        Some(warning.with_hint("compile or assemble it with the same -mcpu as the other files"))
    });
    warnings.collect()
}
