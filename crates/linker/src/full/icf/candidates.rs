//! Which sections may be folded: code and constants whose addresses mean nothing to the program.
//!
//! C and C++ promise that distinct functions and objects have distinct addresses, so folding is safe only if
//! no address is compared. clang lists the symbols whose addresses matter in `.llvm_addrsig`. In an object
//! without that table, every use of data counts, and so does every use of a function other than a call.

use crate::base::id::{Id, ObjectIndex, SectionId, SectionIndex, SymbolId, SymbolIndex};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::config::parts::is_c_identifier;
use crate::full::analysis::Analysis;
use crate::full::unwind_index::only_stops_unwinding;
use crate::model::naming::key_of;
use crate::model::object::sections::SectionKind;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::SymbolFlags;
use crate::options::Icf;
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use relink_elf::arch::expr::{Base, RelocExpr};
use relink_elf::{self as elf, LE};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;

// Flags that say why a symbol or a section has to keep an address of its own.
/// Its address may be compared. `--icf=all` disregards this for code.
const SIGNIFICANT: u8 = 1;
/// An object with no `.llvm_addrsig` defines it or refers to it. That keeps data from being folded, but not
/// code.
const REFERENCED: u8 = 2;
/// It is never folded: `--keep-unique` or a script names it, or a loaded `SHF_LINK_ORDER` section depends on it.
const UNIQUE: u8 = 4;

pub struct Candidates {
    /// In link order.
    pub all: Vec<SectionId>,
    /// Each section's index in `all`, if it is a candidate.
    pub indexes: IdVec<ObjectIndex, IdVec<SectionIndex, Option<u32>>>,
}

impl Candidates {
    pub fn new(config: &LinkConfig, analysis: &Analysis, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let resolution = &analysis.resolution;
        let symbol_reasons: IdVec<SymbolId, AtomicU8> =
            bytemuck::zeroed_vec(analysis.resolved_symbols.len()).into();
        let add = |symbol_id: SymbolId, reason: u8| {
            if symbol_reasons[symbol_id].load(Relaxed) & reason == 0 {
                symbol_reasons[symbol_id].fetch_or(reason, Relaxed);
            }
        };
        let find = |name: &str| resolution.find(key_of(name.as_bytes()));
        for symbol in &config.settings.keep_unique {
            match find(symbol) {
                Some(symbol_id) => add(symbol_id, UNIQUE),
                None => diagnostics
                    .push(Diagnostic::warning(format!("--keep-unique: there is no symbol {symbol}"))),
            }
        }
        config.script_symbols.names().filter_map(find).for_each(|symbol_id| add(symbol_id, UNIQUE));

        let files = resolution.objects.par_iter().zip(&analysis.liveness);
        let mut reasons: Vec<_> =
            files.map(|(object, liveness)| own_reasons(config, object, &liveness.live, add)).collect();
        let choose = |(object_index, reasons): (ObjectIndex, &mut IdVec<SectionIndex, u8>)| {
            let (object, liveness) = (&resolution.objects[object_index], &analysis.liveness[object_index]);
            // Skip an object with text relocations: room for them has been counted already, folded or not.
            if liveness.text_relocation.is_some() || object.sections.is_empty() {
                return Vec::new();
            }
            for symbol_ref in analysis.object_resolutions[object_index]
                .won()
                .map(|symbol_ref| object.symbol_refs[symbol_ref])
            {
                if let SymbolSection::Section(section) = object.symbol_section(symbol_ref.symbol)
                    && let Some(reasons) = reasons.get_mut(section)
                {
                    let is_exported =
                        analysis.resolved_symbols[symbol_ref.symbol_id].flags.contains(SymbolFlags::EXPORTED);
                    *reasons |= symbol_reasons[symbol_ref.symbol_id].load(Relaxed)
                        | if is_exported { SIGNIFICANT } else { 0 };
                }
            }
            for &(parent, dependent) in &object.dependents {
                if object.sections[dependent].kind.is_allocated()
                    && !only_stops_unwinding(config, object, dependent)
                {
                    reasons[parent] |= UNIQUE;
                }
            }
            let is_candidate = |&section: &SectionIndex| {
                liveness.live[section] && may_fold(config, object, section, reasons[section])
            };
            reasons
                .indexes()
                .filter(is_candidate)
                .map(|section| SectionId { object: object_index, section })
                .collect()
        };
        let chosen: Vec<Vec<SectionId>> =
            resolution.objects.par_indexes().zip(&mut reasons).map(choose).collect();
        let all = chosen.concat();
        let number = |(object, own): (&Object, &Vec<SectionId>)| {
            let mut indexes = object.sections.map_to(None);
            let first = own.first().map_or(0, |first| all.partition_point(|other| other < first) as u32);
            own.iter().zip(first..).for_each(|(id, index)| indexes[id.section] = Some(index));
            indexes
        };
        let indexes = resolution.objects.par_iter().zip(&chosen).map(number).collect();
        Self { all, indexes }
    }
}

fn may_fold(config: &LinkConfig, object: &Object, section: SectionIndex, reasons: u8) -> bool {
    let (input, header) = (object.sections[section], &object.headers[section]);
    if input.kind != SectionKind::Allocated
        || header.sh_type.get(LE) != elf::SHT_PROGBITS
        || header.sh_size.get(LE) == 0
        || object.has_flag(section, elf::SHF_WRITE | elf::SHF_TLS | elf::SHF_LINK_ORDER | elf::SHF_GNU_RETAIN)
        || config.parts.description(input.part).is_some_and(|description| description.input.keep)
    {
        return false;
    }
    let name = object.section_name(section);
    if object.has_flag(section, elf::SHF_EXECINSTR) {
        let obstacles = if config.settings.icf == Icf::All { UNIQUE } else { UNIQUE | SIGNIFICANT };
        reasons & obstacles == 0 && !matches!(name, b".init" | b".fini") && !is_c_identifier(name)
    } else {
        // Data under any other name may be a table that is walked from end to end.
        name.starts_with(b".gcc_except_table") || reasons == 0 && name.starts_with(b".rodata")
    }
}

/// Returns the flags that an object sets on its own sections. Those that it sets on global symbols go to
/// `add`.
fn own_reasons(
    config: &LinkConfig,
    object: &Object,
    live: &IdSlice<SectionIndex, bool>,
    add: impl Fn(SymbolId, u8),
) -> IdVec<SectionIndex, u8> {
    if object.sections.is_empty() {
        return IdVec::default();
    }
    let table = significant_symbols(object);
    let mut reasons = object.sections.map_to(if table.is_some() { 0 } else { REFERENCED });
    let mut mark = |symbol: SymbolIndex| match object.symbol_ref_of(symbol) {
        Some(symbol_ref) => object
            .symbol_refs
            .get(symbol_ref)
            .into_iter()
            .for_each(|symbol_ref| add(symbol_ref.symbol_id, SIGNIFICANT)),
        None => {
            if let SymbolSection::Section(section) = object.symbol_section(symbol) {
                reasons.get_mut(section).into_iter().for_each(|reasons| *reasons |= SIGNIFICANT);
            }
        }
    };
    if let Some(symbols) = table {
        symbols.into_iter().for_each(mark);
        return reasons;
    }
    object.symbol_refs.iter().for_each(|symbol_ref| add(symbol_ref.symbol_id, REFERENCED));
    if config.settings.icf == Icf::Safe {
        for section in live
            .indexes()
            .filter(|&section| live[section] && object.sections[section].kind == SectionKind::Allocated)
        {
            let is_code = object.has_flag(section, elf::SHF_EXECINSTR);
            for relocation in object.relocations(section) {
                let expr = config.arch.classify(relocation.r_type(LE, false));
                // One with no base that is in an instruction only names another instruction.
                let is_harmless = |expr: RelocExpr| {
                    expr.base == Base::Plt || expr.base == Base::Nothing && expr.field.is_instruction()
                };
                if !is_code || !expr.is_some_and(is_harmless) {
                    mark(SymbolIndex::of(relocation));
                }
            }
        }
    }
    reasons
}

/// The symbols in `.llvm_addrsig`, or `None` if there is no such table to trust. Tools that renumber symbols
/// without knowing the table, such as `objcopy`, clear its `sh_link`.
fn significant_symbols(object: &Object) -> Option<Vec<SymbolIndex>> {
    let is_table = |header: &elf::SectionHeader| header.sh_type.get(LE) == SHT_LLVM_ADDRSIG;
    let table = object
        .headers
        .iter()
        .rposition(is_table)
        .map(SectionIndex::new)
        .filter(|&table| object.headers[table].sh_link.get(LE) != 0)?;
    let mut rest = gimli::EndianSlice::new(object.contents(table), gimli::LittleEndian);
    let mut symbols = Vec::new();
    while !rest.is_empty() {
        symbols
            .push(SymbolIndex(gimli::leb128::read::unsigned(&mut rest).ok()?.try_into().unwrap_or(u32::MAX)));
    }
    Some(symbols)
}
