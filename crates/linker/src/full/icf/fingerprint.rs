//! Hashes all that has to match for two sections to be identical: their bytes, relocations and unwind
//! records.
//!
//! Which candidate a relocation refers to is left out of the hash, since two different ones may yet be
//! folded. That is kept as an *edge* instead. Equal [`Key`]s are taken for equal bytes, as they are for
//! symbols' names.

use super::candidates::Candidates;
use crate::base::id::{ObjectIndex, SectionIndex, SymbolIndex};
use crate::base::id_vec::IdVec;
use crate::base::key::Key;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::model::object::eh_frame::FUNCTION_FIELD;
use crate::model::object::{Object, SymbolSection};
use crate::model::symbol::SymbolFlags;
use crate::stages::merge::StringKind;
use rayon::prelude::*;
use relink_elf::arch::expr::Base;
use relink_elf::{self as elf, LE, Relocation};

/// The hash and the edges of each candidate.
#[derive(Default)]
pub struct Fingerprints {
    pub hashes: Vec<[u64; 2]>,
    /// The candidates that relocations refer to. `ends` has where each candidate's edges end.
    edges: Vec<u32>,
    ends: Vec<usize>,
}

/// What a relocation's symbol refers to.
#[derive(Clone, Copy)]
enum Referent {
    /// A candidate's index, and an offset into it.
    Candidate(u32, u64),
    /// Anything else: what kind of thing it is, and two words that tell it from others of that kind.
    Other(Identity, [u64; 2]),
    /// The section symbol of one of the object's merged sections. The relocation's addend chooses the string.
    Strings(SectionIndex),
}

#[derive(Clone, Copy)]
enum Identity {
    Candidate,
    Name,
    Symbol,
    Location,
    String,
}

struct Hasher<'a> {
    config: &'a LinkConfig,
    analysis: &'a Analysis,
    candidates: &'a Candidates,
    object_index: ObjectIndex,
    /// A cache, filled as symbols are met.
    referents: IdVec<SymbolIndex, Option<Referent>>,
    words: Vec<u64>,
    out: Fingerprints,
}

impl Fingerprints {
    pub fn new(config: &LinkConfig, analysis: &Analysis, candidates: &Candidates) -> Self {
        let files = candidates.all.par_chunk_by(|a, b| a.object == b.object).map(|sections| {
            let object_index = sections[0].object;
            let referents = analysis.resolution.objects[object_index].symbols.map_to(None);
            let (words, out) = Default::default();
            let mut hasher = Hasher { config, analysis, candidates, object_index, referents, words, out };
            sections.iter().for_each(|id| hasher.add_section(id.section));
            hasher.out
        });
        let mut all = Self::default();
        for file in files.collect::<Vec<_>>() {
            all.ends.extend(file.ends.iter().map(|end| all.edges.len() + end));
            all.edges.extend(file.edges);
            all.hashes.extend(file.hashes);
        }
        all
    }

    pub fn edges(&self, candidate: u32) -> &[u32] {
        let start = candidate.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.edges[start..self.ends[candidate as usize]]
    }
}

impl Hasher<'_> {
    fn add_section(&mut self, section: SectionIndex) {
        let object = &self.analysis.resolution.objects[self.object_index];
        let flags = object.headers[section].sh_flags.get(LE) & !u64::from(elf::SHF_GROUP);
        self.words.clear();
        self.words.extend([object.sections[section].part.0.into(), flags]);
        self.add(object.contents(section), object.relocations(section), 0);
        // The same instructions may still catch different exceptions.
        let mut frame = object.sections[section].last_frame;
        while let Some(record) = object.frames.records.get((frame as usize).wrapping_sub(1)) {
            for record in [record, &object.frames.records[record.cie as usize]] {
                let (bytes, relocations) = object.frame(record);
                // Leave out the record's length, its CIE pointer and its padding, which vary between equal
                // records.
                let bytes = &bytes[FUNCTION_FIELD as usize..];
                let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                let own = usize::from(!record.is_cie());
                if let Some(function) = relocations[..own].first() {
                    let value = object.symbols[SymbolIndex::of(function)].st_value.get(LE);
                    self.words.push(value.wrapping_add_signed(function.r_addend.get(LE)));
                }
                self.add(&bytes[..end], &relocations[own..], record.bytes.start.into());
            }
            frame = record.previous;
        }
        self.out.hashes.push(Key::of(bytemuck::cast_slice(&self.words)).with(0));
        self.out.ends.push(self.out.edges.len());
    }

    fn add(&mut self, bytes: &[u8], relocations: &[Relocation], start: u64) {
        self.words.extend(Key::of(bytes).with(relocations.len() as u32));
        let object = &self.analysis.resolution.objects[self.object_index];
        for relocation in relocations {
            let (symbol, kind) = (SymbolIndex::of(relocation), relocation.r_type(LE, false));
            let mut addend = relocation.r_addend.get(LE) as u64;
            let is_size = self.config.arch.classify(kind).is_some_and(|expr| expr.base == Base::Size);
            let referent = match self.referents.get(symbol).filter(|_| !is_size) {
                Some(&Some(known)) => known,
                Some(None) => {
                    let referent = self.find_referent(symbol);
                    *self.referents[symbol].insert(referent)
                }
                None => Referent::Other(Identity::Symbol, [self.object_index.0.into(), symbol.0.into()]),
            };
            let (identity, [first, second]) = match referent {
                Referent::Candidate(index, offset) => {
                    self.out.edges.push(index);
                    (Identity::Candidate, [offset, 0])
                }
                Referent::Other(identity, words) => (identity, words),
                Referent::Strings(section) => {
                    let offset =
                        object.symbols[symbol].st_value.get(LE).wrapping_add(std::mem::take(&mut addend));
                    identify(object, self.object_index, section, offset)
                }
            };
            let offset = relocation.r_offset.get(LE).wrapping_sub(start);
            self.words.extend([offset, u64::from(kind) << 8 | identity as u64, addend, first, second]);
        }
    }

    fn find_referent(&self, mut symbol: SymbolIndex) -> Referent {
        // A relocation that only marks an instruction has no symbol, and means the same in every object.
        if symbol == SymbolIndex::NONE {
            return Referent::Other(Identity::Symbol, [u64::MAX, 0]);
        }
        let resolution = &self.analysis.resolution;
        let mut object_index = self.object_index;
        let flags = self.analysis.object_resolutions[object_index].symbol_flags[symbol];
        if let Some(symbol_ref) = resolution.objects[object_index].symbol_ref_of(symbol) {
            let symbol_id = resolution.objects[object_index].symbol_refs[symbol_ref].symbol_id;
            let is_elsewhere = flags.intersects(
                SymbolFlags::PREEMPTIBLE
                    | SymbolFlags::UNDEFINED
                    | SymbolFlags::IMPORTED
                    | SymbolFlags::LINKER,
            );
            if is_elsewhere || !self.analysis.object_resolutions[object_index].wins[symbol_ref] {
                let Some(winner) = resolution.winner(symbol_id).filter(|_| !is_elsewhere) else {
                    return Referent::Other(Identity::Name, [symbol_id.0.into(), 0]);
                };
                (object_index, symbol) =
                    (winner.object, resolution.objects[winner.object].symbol_refs[winner.symbol_ref].symbol);
            }
        }
        let object = &resolution.objects[object_index];
        let value = object.symbols[symbol].st_value.get(LE);
        match object.symbol_section(symbol) {
            SymbolSection::Section(section)
                if !flags.intersects(SymbolFlags::IFUNC | SymbolFlags::DISCARDED) =>
            {
                if let Some(index) = self.candidates.indexes[object_index][section] {
                    Referent::Candidate(index, value)
                } else if object.symbols[symbol].st_type() == elf::STT_SECTION
                    && object.sections[section].kind.is_merged()
                    && object_index == self.object_index
                {
                    Referent::Strings(section)
                } else {
                    let (identity, words) = identify(object, object_index, section, value);
                    Referent::Other(identity, words)
                }
            }
            _ => Referent::Other(Identity::Symbol, [object_index.0.into(), symbol.0.into()]),
        }
    }
}

/// Identifies a place in a section that is not a candidate. A merged string or constant is known by its
/// bytes.
fn identify(
    object: &Object,
    object_index: ObjectIndex,
    section: SectionIndex,
    offset: u64,
) -> (Identity, [u64; 2]) {
    let merged = || {
        let (bytes, at) = (object.contents(section), offset as usize);
        let size = object.headers[section].sh_entsize.get(LE) as usize;
        let (before, after) = bytes.split_at_checked(at)?;
        let (start, end) = match object.has_flag(section, elf::SHF_STRINGS) {
            true if size == 1 => {
                (memchr::memrchr(0, before).map_or(0, |end| end + 1), at + memchr::memchr(0, after)? + 1)
            }
            true => return None,
            false => (at - at % size, at - at % size + size),
        };
        Some(StringKind::of(object, section).key(bytes.get(start..end)?).with((at - start) as u32))
    };
    match object.sections[section].kind.is_merged().then(merged).flatten() {
        Some(hash) => (Identity::String, hash),
        None => (Identity::Location, [u64::from(object_index.0) << 32 | u64::from(section.0), offset]),
    }
}
