//! Which sections may be folded: code and constants whose addresses mean nothing to the program.
//!
//! clang lists the symbols whose addresses matter in an address-significance table. Without one,
//! every use of a function but a call counts, and so does every use of data.

use crate::base::id::{NameId, SectionId};
use crate::config::Rules;
use crate::config::parts::is_c_identifier;
use crate::full::analysis::Analysis;
use crate::model::naming::key_of;
use crate::model::object::sections::Kind;
use crate::model::object::{Home, Object};
use crate::model::symbol::Class;
use crate::options::Icf;
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use relink_elf::arch::formula::Base;
use relink_elf::{self as elf, LE};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;

// Why a name or a section has to keep an address of its own.
/// Its address may be compared. `--icf=all` disregards that of code.
const SIGNIFICANT: u8 = 1;
/// An object with no table mentions it, which is enough for data.
const MENTIONED: u8 = 2;
const UNIQUE: u8 = 4;

pub struct Candidates {
    /// In link order.
    pub all: Vec<SectionId>,
    /// By object, then by section: its index in `all`.
    pub indexes: Vec<Vec<Option<u32>>>,
}

impl Candidates {
    pub fn new(rules: &Rules, analysis: &Analysis, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let resolution = &analysis.resolution;
        let names: Vec<AtomicU8> = bytemuck::zeroed_vec(analysis.targets.len());
        let add = |name: NameId, reason: u8| {
            if names[name.index()].load(Relaxed) & reason == 0 {
                names[name.index()].fetch_or(reason, Relaxed);
            }
        };
        let find = |name: &str| resolution.find(key_of(name.as_bytes()));
        for symbol in &rules.settings.keep_unique {
            match find(symbol) {
                Some(name) => add(name, UNIQUE),
                None => diagnostics
                    .push(Diagnostic::warning(format!("--keep-unique: there is no symbol {symbol}"))),
            }
        }
        rules.script_symbols.names().filter_map(find).for_each(|name| add(name, UNIQUE));

        let files = resolution.objects.par_iter().zip(&analysis.marks);
        let mut reasons: Vec<_> =
            files.map(|(object, marks)| own_reasons(rules, object, &marks.live, add)).collect();
        let choose = |(position, reasons): (usize, &mut Vec<u8>)| {
            let (object, marks) = (&resolution.objects[position], &analysis.marks[position]);
            // Its dynamic relocations have been counted, folded or not.
            if marks.text_relocation.is_some() || object.sections.is_empty() {
                return Vec::new();
            }
            for mention in analysis.bindings[position].won().map(|mention| object.mentions[mention]) {
                if let Home::Section(section) = object.home(mention.symbol as usize)
                    && let Some(reasons) = reasons.get_mut(section)
                {
                    let is_exported = analysis.targets[mention.name.index()].class.contains(Class::EXPORTED);
                    *reasons |=
                        names[mention.name.index()].load(Relaxed) | if is_exported { SIGNIFICANT } else { 0 };
                }
            }
            for &(parent, dependent) in &object.dependents {
                if object.sections[dependent as usize].kind.is_allocated() {
                    reasons[parent as usize] |= UNIQUE;
                }
            }
            let is_candidate =
                |&section: &usize| marks.live[section] && may_fold(rules, object, section, reasons[section]);
            (0..reasons.len()).filter(is_candidate).map(|section| (position as u32, section as u32)).collect()
        };
        let chosen: Vec<Vec<SectionId>> = reasons.par_iter_mut().enumerate().map(choose).collect();
        let all = chosen.concat();
        let number = |(object, own): (&Object, &Vec<SectionId>)| {
            let mut indexes = vec![None; object.sections.len()];
            let first = own.first().map_or(0, |first| all.partition_point(|other| other < first) as u32);
            own.iter()
                .zip(first..)
                .for_each(|(&(_, section), index)| indexes[section as usize] = Some(index));
            indexes
        };
        let indexes = resolution.objects.par_iter().zip(&chosen).map(number).collect();
        Self { all, indexes }
    }
}

fn may_fold(rules: &Rules, object: &Object, section: usize, reasons: u8) -> bool {
    let (input, header) = (object.sections[section], &object.headers[section]);
    if input.kind != Kind::Allocated
        || header.sh_type.get(LE) != elf::SHT_PROGBITS
        || header.sh_size.get(LE) == 0
        || object.has_flag(section, elf::SHF_WRITE | elf::SHF_TLS | elf::SHF_LINK_ORDER | elf::SHF_GNU_RETAIN)
        || rules.parts.description(input.part).is_some_and(|description| description.input.keep)
    {
        return false;
    }
    let name = object.section_name(section);
    if object.has_flag(section, elf::SHF_EXECINSTR) {
        let obstacles = if rules.settings.icf == Icf::All { UNIQUE } else { UNIQUE | SIGNIFICANT };
        reasons & obstacles == 0 && !matches!(name, b".init" | b".fini") && !is_c_identifier(name)
    } else {
        // Data under any other name may be a table that is walked from end to end.
        name.starts_with(b".gcc_except_table") || reasons == 0 && name.starts_with(b".rodata")
    }
}

/// The reasons that an object gives for its own sections. Those for names go to `add`.
fn own_reasons(rules: &Rules, object: &Object, live: &[bool], add: impl Fn(NameId, u8)) -> Vec<u8> {
    if object.sections.is_empty() {
        return Vec::new();
    }
    let table = significant_symbols(object);
    let mut reasons = vec![if table.is_some() { 0 } else { MENTIONED }; object.sections.len()];
    let mut mark = |symbol: usize| match symbol.checked_sub(object.first_global) {
        Some(mention) => {
            object.mentions.get(mention).into_iter().for_each(|mention| add(mention.name, SIGNIFICANT))
        }
        None => {
            if let Home::Section(section) = object.home(symbol) {
                reasons.get_mut(section).into_iter().for_each(|reasons| *reasons |= SIGNIFICANT);
            }
        }
    };
    if let Some(symbols) = table {
        symbols.into_iter().for_each(mark);
        return reasons;
    }
    object.mentions.iter().for_each(|mention| add(mention.name, MENTIONED));
    if rules.settings.icf == Icf::Safe {
        for section in (0..live.len())
            .filter(|&section| live[section] && object.sections[section].kind == Kind::Allocated)
        {
            let is_code = object.has_flag(section, elf::SHF_EXECINSTR);
            for relocation in object.relocations(section) {
                let formula = rules.arch.classify(relocation.r_type(LE, false));
                if !is_code || formula.is_none_or(|formula| formula.base != Base::Plt) {
                    mark(relocation.r_sym(LE, false) as usize);
                }
            }
        }
    }
    reasons
}

/// `None` if there is no table to trust. Tools that renumber symbols without knowing the table
/// clear its link.
fn significant_symbols(object: &Object) -> Option<Vec<usize>> {
    let is_table = |header: &elf::SectionHeader| header.sh_type.get(LE) == SHT_LLVM_ADDRSIG;
    let table = object
        .headers
        .iter()
        .rposition(is_table)
        .filter(|&table| object.headers[table].sh_link.get(LE) != 0)?;
    let mut rest = gimli::EndianSlice::new(object.contents(table), gimli::LittleEndian);
    let mut symbols = Vec::new();
    while !rest.is_empty() {
        symbols.push(gimli::leb128::read::unsigned(&mut rest).ok()? as usize);
    }
    Some(symbols)
}
