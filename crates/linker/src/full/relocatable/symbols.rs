//! The symbol table under `-r`: a symbol for each section, each file's locals, then each global symbol once.

use super::Joined;
use super::sections::{OutputLocation, Sections, group_members, keeps_groups};
use crate::base::id::{
    FileId, ObjectIndex, OutputSectionIndex, SectionIndex, SymbolId, SymbolIndex, SymbolRefIndex,
};
use crate::base::id_vec::{IdSlice, IdVec};
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol_ref::{ReferenceFlags, SymbolKind};
use crate::options::{Discard, Strip};
use crate::stages::layout::listing::is_discarded;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf::{self as elf, LE, Relocation};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// What an input's symbol has become in the output.
#[derive(Clone, Copy)]
pub struct Renumbered {
    pub index: u32,
    /// For a section symbol: the offset of the input section in its output section, which is added to
    /// addends.
    pub shift: u64,
}

/// The symbols that one file lists.
#[derive(Default)]
pub struct Listing {
    pub locals: Vec<SymbolIndex>,
    pub globals: Vec<SymbolRefIndex>,
    pub first_local: u32,
    pub first_global: u32,
    /// Where the names of each kind start in `.strtab`.
    pub local_names: u64,
    pub global_names: u64,
}

pub struct Symbols {
    pub listings: IdVec<ObjectIndex, Listing>,
    /// `None` for a symbol that is not in the output, as when its section is discarded.
    pub renumbered: IdVec<ObjectIndex, IdVec<SymbolIndex, Option<Renumbered>>>,
    pub first_global: u32,
    pub count: u32,
    pub names_size: u64,
}

/// A symbol, and the index of its section if it is in one. That may be too large for `st_shndx`.
pub type Entry = (elf::Symbol, Option<u32>);

/// Which symbols the output's relocations or groups need. A reference from debug info does not keep a global
/// one.
fn referenced(
    config: &LinkConfig,
    object: &Object,
    live: &IdSlice<SectionIndex, bool>,
) -> IdVec<SymbolIndex, bool> {
    let mut is_referenced = object.symbols.map_to(false);
    let mut mark = |relocations: &[Relocation], end: SymbolIndex| {
        for symbol in relocations.iter().map(SymbolIndex::of).filter(|&symbol| symbol < end) {
            is_referenced[symbol] = true;
        }
    };
    for section in live.indexes().filter(|&section| live[section]) {
        let is_loaded = object.sections[section].kind.is_allocated();
        mark(
            object.relocations(section),
            if is_loaded { object.symbols.next_index() } else { object.first_global },
        );
    }
    object
        .live_frames(live)
        .for_each(|(_, record)| mark(object.frame(record).1, object.symbols.next_index()));
    let keeps_groups = keeps_groups(config);
    for (index, header) in object.headers.enumerated() {
        if header.sh_type.get(LE) == elf::SHT_GROUP
            && keeps_groups
            && group_members(object, live, index).next().is_some()
        {
            is_referenced[SymbolIndex(header.sh_info.get(LE))] = true;
        }
    }
    is_referenced
}

impl Symbols {
    pub fn new(config: &LinkConfig, analysis: &Analysis, sections: &Sections) -> Result<Self> {
        let (objects, settings) = (&analysis.resolution.objects, config.settings);
        let discard = if settings.strip == Strip::All { Discard::All } else { settings.discard };
        // For each global symbol: at first whether anything refers to it, and later its index in the output.
        let indexes: IdVec<SymbolId, AtomicU32> =
            bytemuck::zeroed_vec(analysis.resolved_symbols.len()).into();
        let mut is_referenced = IdVec::default();
        let is_retained =
            |name: &[u8]| config.retained_symbols.as_ref().is_none_or(|retained| retained.contains(name));
        if settings.gc_sections
            || config.retained_symbols.is_some()
            || matches!(discard, Discard::All | Discard::Temporary)
        {
            is_referenced.par_extend(objects.par_iter().zip(&analysis.liveness).map(|(object, liveness)| {
                let flags = referenced(config, object, &liveness.live);
                let symbol_refs = object.symbol_refs.iter().zip(flags.starting_at(object.first_global));
                let used = symbol_refs.filter(|&(_, &flag)| flag || object.id == FileId::INTERNAL);
                used.for_each(|(symbol_ref, _)| indexes[symbol_ref.symbol_id].store(1, Relaxed));
                flags
            }));
        }

        let list = |(object_index, object): (ObjectIndex, &Object)| {
            let is_placed = |section| {
                sections.file_locations[object_index].sections.get(section).is_some_and(Option::is_some)
            };
            let mut listing = Listing::default();
            for symbol in object
                .local_symbols()
                .indexes()
                .skip(1)
                .filter(|&symbol| object.symbols[symbol].st_type() != elf::STT_SECTION)
            {
                if matches!(object.symbol_section(symbol), SymbolSection::Section(section) if !is_placed(section))
                {
                    continue;
                }
                let name = object.symbol_name(symbol);
                if !is_discarded(discard, name, false) && is_retained(name)
                    || is_referenced[object_index][symbol]
                {
                    listing.locals.push(symbol);
                    listing.local_names += name.len() as u64 + 1;
                }
            }
            for symbol_ref in analysis.object_resolutions[object_index]
                .won()
                .filter(|&symbol_ref| object.global_refs().has_index(symbol_ref))
            {
                let is_garbage = settings.gc_sections
                    && indexes[object.symbol_refs[symbol_ref].symbol_id].load(Relaxed) == 0
                    && match object.symbol_section(object.symbol_of(symbol_ref)) {
                        SymbolSection::Section(section) => !is_placed(section),
                        symbol_section => symbol_section == SymbolSection::Undefined,
                    };
                let is_wanted = is_retained(object.symbol_ref_name(symbol_ref))
                    || indexes[object.symbol_refs[symbol_ref].symbol_id].load(Relaxed) != 0
                    || object.symbol_section(object.symbol_of(symbol_ref)) == SymbolSection::Undefined;
                if !is_garbage && is_wanted {
                    listing.globals.push(symbol_ref);
                    listing.global_names += object.symbol_ref_name(symbol_ref).len() as u64 + 1;
                }
            }
            listing
        };
        let mut listings: IdVec<ObjectIndex, Listing> = objects.par_enumerated().map(list).collect();

        let (mut count, mut names_size) = (sections.symbol_count, 1);
        for listing in &mut listings {
            listing.first_local = count;
            count += listing.locals.len() as u32;
            names_size += std::mem::replace(&mut listing.local_names, names_size);
        }
        let first_global = count;
        for listing in &mut listings {
            listing.first_global = count;
            count += listing.globals.len() as u32;
            names_size += std::mem::replace(&mut listing.global_names, names_size);
        }
        if names_size > u32::MAX.into() {
            return Err(Error::new("the symbols' names take more than the 4 GiB that ELF allows"));
        }
        indexes.par_iter().for_each(|index| index.store(0, Relaxed));
        objects.par_iter().zip(&listings).for_each(|(object, listing)| {
            for (&symbol_ref, index) in listing.globals.iter().zip(listing.first_global..) {
                indexes[object.symbol_refs[symbol_ref].symbol_id].store(index, Relaxed);
            }
        });
        let renumbered = objects
            .par_indexes()
            .map(|object_index| renumber(analysis, sections, object_index, &listings[object_index], &indexes))
            .collect();
        Ok(Self { listings, renumbered, first_global, count, names_size })
    }
}

fn renumber(
    analysis: &Analysis,
    sections: &Sections,
    object_index: ObjectIndex,
    listing: &Listing,
    indexes: &IdSlice<SymbolId, AtomicU32>,
) -> IdVec<SymbolIndex, Option<Renumbered>> {
    let resolution = &analysis.resolution;
    let object = &resolution.objects[object_index];
    let plain = |index| Some(Renumbered { index, shift: 0 });
    let mut all = IdVec::with_capacity(object.symbols.len());
    all.extend(object.local_symbols().indexes().map(|symbol| match object.symbol_section(symbol) {
        _ if symbol == SymbolIndex::NONE => plain(0),
        SymbolSection::Section(section) if object.symbols[symbol].st_type() == elf::STT_SECTION => {
            let location = (*sections.file_locations[object_index].sections.get(section)?)?;
            let shift = location.offset.wrapping_add(object.symbols[symbol].st_value.get(LE));
            Some(Renumbered { index: sections.outputs[location.output].symbol, shift })
        }
        _ => None,
    }));
    listing.locals.iter().zip(listing.first_local..).for_each(|(&symbol, index)| all[symbol] = plain(index));
    all.extend(object.global_refs().iter().map(|symbol_ref| {
        let index = match indexes[symbol_ref.symbol_id].load(Relaxed) {
            // `NAME@VERSION` is listed as the `NAME@@VERSION` that it stands for.
            0 => {
                let alias = resolution.winner(symbol_ref.symbol_id)?;
                let winner = &resolution.objects[alias.object];
                let own = winner.symbol_ref_of(winner.symbol_refs[alias.symbol_ref].symbol)?;
                indexes[winner.symbol_refs[own].symbol_id].load(Relaxed)
            }
            index => index,
        };
        plain(index).filter(|_| index != 0)
    }));
    all
}

impl Joined<'_> {
    fn entry_at(&self, mut symbol: elf::Symbol, location: OutputLocation) -> Entry {
        symbol.st_value.set(LE, symbol.st_value.get(LE).wrapping_add(location.offset));
        (symbol, Some(self.sections.outputs[location.output].header_index))
    }

    pub(super) fn local_entry(&self, object_index: ObjectIndex, index: SymbolIndex) -> Entry {
        let object = &self.analysis.resolution.objects[object_index];
        let location = match object.symbol_section(index) {
            SymbolSection::Section(section) => self.sections.file_locations[object_index].sections[section],
            _ => None,
        };
        location
            .map_or((object.symbols[index], None), |location| self.entry_at(object.symbols[index], location))
    }

    /// A hidden symbol stays global: only the final link knows who else needs it.
    pub(super) fn global_entry(&self, object_index: ObjectIndex, symbol_ref: SymbolRefIndex) -> Entry {
        let resolution = &self.analysis.resolution;
        let (object, file_locations) =
            (&resolution.objects[object_index], &self.sections.file_locations[object_index]);
        let (symbol_id, symbol_kind) =
            (object.symbol_refs[symbol_ref].symbol_id, object.symbol_refs[symbol_ref].ref_info.final_kind());
        let reference_flags = resolution.slot(symbol_id).reference_flags();
        let mut symbol = *object.elf_symbol(symbol_ref);
        symbol.st_other = symbol.st_other & !3 | reference_flags.visibility();

        let name = object.symbol_ref_name(symbol_ref);
        let assigned = self.config.script_symbols.definition(name).and_then(|definition| {
            Some((definition.visibility, *self.sections.script_symbols.get(str::from_utf8(name).ok()?)?))
        });
        if let Some((visibility, value)) = assigned {
            let other = if visibility == elf::STV_DEFAULT { symbol.st_other } else { visibility };
            let info = elf::symbol_info(elf::STB_GLOBAL, self.analysis.resolved_symbols[symbol_id].info & 15);
            let section = value
                .section()
                .map(|section| self.sections.outputs[OutputSectionIndex(section.id)].header_index);
            return (
                elf::symbol(0, info, other, elf::SHN_ABS, value.address, 0),
                section.filter(|&header| header != 0),
            );
        }
        match object.symbol_section(object.symbol_of(symbol_ref)) {
            SymbolSection::Section(section) if let Some(location) = file_locations.sections[section] => {
                self.entry_at(symbol, location)
            }
            SymbolSection::Common => {
                let resolved = self.analysis.resolved_symbols[symbol_id];
                symbol.st_size.set(LE, resolved.size);
                let found =
                    file_locations.commons.binary_search_by_key(&symbol_ref, |&(symbol_ref, _)| symbol_ref);
                symbol.st_value.set(LE, if found.is_ok() { 0 } else { 1 << resolved.common_alignment_log });
                if let Some(kind) =
                    self.config.settings.common_type.filter(|_| symbol.st_type() != elf::STT_TLS)
                {
                    symbol.st_info = elf::symbol_info(symbol.st_bind(), kind);
                }
                let Ok(found) = found else { return (symbol, None) };
                symbol.st_info = elf::symbol_info(symbol.st_bind(), elf::STT_OBJECT);
                self.entry_at(symbol, file_locations.commons[found].1)
            }
            SymbolSection::Absolute => (symbol, None),
            SymbolSection::Section(_) | SymbolSection::Undefined => {
                let is_weak = symbol_kind == SymbolKind::WeakUndefined
                    && !reference_flags.contains(ReferenceFlags::STRONGLY_REFERENCED);
                let info =
                    elf::symbol_info(if is_weak { elf::STB_WEAK } else { elf::STB_GLOBAL }, symbol.st_type());
                (elf::symbol(0, info, symbol.st_other, elf::SHN_UNDEF, 0, 0), None)
            }
        }
    }
}
