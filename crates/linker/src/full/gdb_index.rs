//! Joins the objects' names and units into `.gdb_index`. Its size is known before layout, and only its first
//! part waits for addresses.

use super::analysis::Analysis;
use crate::base::id::ObjectIndex;
use crate::base::id_vec::IdVec;
use crate::base::parallel::in_order;
use crate::base::timing;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gdb_index::format::{self, AddressEntry, MAX_UNITS, POOL_ZEROS, Shape, Slot};
use crate::stages::gdb_index::{FileIndex, IndexedUnit, Name};
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::SectionAddresses;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use std::ops::Range;

/// Names are dealt into this many sets by key, which are worked on in parallel.
const SHARDS: usize = 32;

pub struct Index {
    pub files: IdVec<ObjectIndex, FileIndex>,
    /// By number: each unit's object, and its position among that one's units.
    units: Vec<(ObjectIndex, usize)>,
    /// The last holds the names that several keys spell alike.
    shards: Vec<Shard>,
    /// The names, in the pool's order.
    symbols: Vec<Symbol>,
    pub shape: Shape,
    slots: Vec<Slot>,
    /// For each slot, how many names are found only after passing it.
    pub passes: Vec<u32>,
    pool_size: u64,
    has_reserves: bool,
}

#[derive(Default)]
struct Shard {
    spellings: Vec<Spelling>,
    texts: Vec<u8>,
    words: Vec<u32>,
    /// The spelling of each of the shard's names in each unit in turn. Empty unless the output has reserves.
    uses: Vec<u32>,
}

/// The name that one key stands for.
#[derive(Clone)]
struct Spelling {
    text: Range<usize>,
    words: Range<usize>,
    hash: u32,
    slot: u32,
}

/// A shard, and one of its spellings.
type Symbol = (u32, u32);

fn shard_of(name: &Name) -> usize {
    (name.tag >> (u64::BITS - SHARDS.ilog2())) as usize
}

impl Shard {
    fn new(shard: usize, units: &[(&FileIndex, &IndexedUnit)], has_reserves: bool) -> Self {
        let names_of = |unit: &'_ IndexedUnit| {
            [shard, shard + 1].map(|bound| unit.names.partition_point(|name| shard_of(name) < bound))
        };
        let mut all = Self::default();
        let (mut numbers, mut words) = (HashMap::default(), Vec::new());
        for (unit_number, (file, unit)) in (0..).zip(units) {
            let [start, end] = names_of(unit);
            for name in &unit.names[start..end] {
                let number = *numbers.entry(name.key()).or_insert_with(|| {
                    let start = all.texts.len();
                    file.scopes.spell(name, &mut all.texts);
                    let (text, hash) = (start..all.texts.len(), format::hash(&all.texts[start..]));
                    all.spellings.push(Spelling { text, words: 0..0, hash, slot: 0 });
                    all.spellings.len() as u32 - 1
                });
                all.spellings[number as usize].words.end += 1;
                all.uses.push(number);
                words.push(format::vector_word(Name::kind_in(name.tag), unit_number));
            }
        }
        let mut end = 0;
        for spelling in &mut all.spellings {
            end += std::mem::replace(&mut spelling.words, end..end).end;
        }
        all.words.resize(end, 0);
        for (&number, word) in all.uses.iter().zip(words) {
            let filled = &mut all.spellings[number as usize].words;
            all.words[filled.end] = word;
            filled.end += 1;
        }
        all.uses.truncate(if has_reserves { usize::MAX } else { 0 });
        all
    }
}

impl Index {
    /// `None` if the output is to have no index.
    pub fn new(config: &LinkConfig, analysis: &Analysis) -> Result<Option<Self>> {
        if !config.has_gdb_index || config.parts.hosts[SyntheticSection::GdbNames as usize].is_none() {
            return Ok(None);
        }
        let objects = analysis.resolution.objects.par_iter().zip(&analysis.liveness).with_max_len(1);
        let files: IdVec<ObjectIndex, FileIndex> =
            in_order(objects.map(|(object, liveness)| FileIndex::read(config.arch, object, &liveness.live)))?
                .into();
        let mut units: Vec<_> = files
            .enumerated()
            .flat_map(|(object, file)| (0..file.units.len()).map(move |unit| (object, unit)))
            .collect();
        if units.is_empty() || files.iter().any(|file| file.hides_names) {
            return Ok(None);
        }
        units.sort_by_key(|&(object, unit)| files[object].units[unit].is_type_unit());
        let listed: Vec<_> =
            units.iter().map(|&(object, unit)| (&files[object], &files[object].units[unit])).collect();
        let has_reserves = config.has_reserves;
        let shards =
            (0..SHARDS).into_par_iter().map(|shard| Shard::new(shard, &listed, has_reserves)).collect();
        let shape = Shape { slot_count: 0, names_main: listed.iter().any(|(_, unit)| unit.main.is_some()) };
        let (symbols, slots, passes) = Default::default();
        let mut index =
            Self { files, units, shards, symbols, shape, slots, passes, pool_size: 0, has_reserves };
        let merged = index.merge_spellings();
        index.fill_slots();
        for (symbol, (shard, spelling)) in merged {
            index.shards[shard as usize].spellings[spelling as usize].slot = index.spelling(symbol).slot;
        }
        let size: u64 = index.sizes().iter().map(|&(_, size)| size).sum();
        if index.units.len() >= MAX_UNITS || size > u64::from(u32::MAX) {
            let path = config.options.output_path().display();
            return Err(Error::new(format!(
                "cannot make .gdb_index for {path}: its format allows only {MAX_UNITS} units and 4 GiB"
            )));
        }
        timing::mark("index debug info");
        Ok(Some(index))
    }

    fn spelling(&self, (shard, spelling): Symbol) -> &Spelling {
        &self.shards[shard as usize].spellings[spelling as usize]
    }

    fn text(&self, symbol: Symbol) -> &[u8] {
        &self.shards[symbol.0 as usize].texts[self.spelling(symbol).text.clone()]
    }

    fn words(&self, symbol: Symbol) -> &[u32] {
        &self.shards[symbol.0 as usize].words[self.spelling(symbol).words.clone()]
    }

    /// Makes one symbol of each text, in an order that owes nothing to the keys. Returns the symbols that were
    /// made of several, each with one of those.
    fn merge_spellings(&mut self) -> Vec<(Symbol, Symbol)> {
        let mut all: Vec<(u32, Symbol)> = Vec::new();
        for (number, shard) in (0..).zip(&self.shards) {
            all.extend((0..).zip(&shard.spellings).map(|(index, spelling)| (spelling.hash, (number, index))));
        }
        let order = |a: &(u32, Symbol), b: &(u32, Symbol)| {
            a.0.cmp(&b.0).then_with(|| self.text(a.1).cmp(self.text(b.1)))
        };
        all.par_sort_unstable_by(order);
        let (mut symbols, mut shared, mut merged) = (Vec::new(), Shard::default(), Vec::new());
        for alike in all.chunk_by(|a, b| order(a, b).is_eq()) {
            let (hash, mut symbol) = alike[0];
            let mut first_word = self.words(symbol)[0];
            if alike.len() > 1 {
                let mut words: Vec<u32> =
                    alike.iter().flat_map(|&(_, symbol)| self.words(symbol)).copied().collect();
                words.sort_by_key(|word| word.rotate_left(8));
                // An update removes one word for each key that a unit loses, so it needs the repeats.
                words.dedup_by(|a, b| a == b && !self.has_reserves);
                let (text_start, words_start) = (shared.texts.len(), shared.words.len());
                shared.texts.extend_from_slice(self.text(symbol));
                shared.words.extend_from_slice(&words);
                (symbol, first_word) = ((SHARDS as u32, shared.spellings.len() as u32), words[0]);
                let (text, words) = (text_start..shared.texts.len(), words_start..shared.words.len());
                shared.spellings.push(Spelling { text, words, hash, slot: 0 });
                merged.extend(alike.iter().map(|&(_, part)| (symbol, part)));
            }
            symbols.push((format::split_word(first_word).1, symbol));
        }
        // The names that only one unit has are then together, and an update of it touches few pages.
        symbols.par_sort_by_key(|&(unit, _)| unit);
        self.symbols = symbols.into_iter().map(|(_, symbol)| symbol).collect();
        self.shards.push(shared);
        merged
    }

    fn fill_slots(&mut self) {
        /// An updatable index has slots for an eighth more names, and this many besides.
        const SPARE_NAMES: usize = 2048;
        let (count, has_reserves) = (self.symbols.len(), self.has_reserves);
        let room = if has_reserves { count + count / 8 + SPARE_NAMES } else { count };
        let slot_count = (room * 4 / 3 + 4).next_power_of_two();
        self.shape.slot_count = slot_count as u32;
        (self.slots, self.passes) = (vec![Slot::EMPTY; slot_count], vec![0; slot_count]);
        let vector_size =
            |index: &Self, symbol| format::vector_size(index.words(symbol).len(), has_reserves) as u64;
        let mut vector = u64::from(POOL_ZEROS);
        let mut text = vector + self.symbols.iter().map(|&symbol| vector_size(self, symbol)).sum::<u64>();
        for &symbol in &self.symbols {
            let spelling = &mut self.shards[symbol.0 as usize].spellings[symbol.1 as usize];
            for slot in self.shape.probes(spelling.hash) {
                if self.slots[slot as usize] == Slot::EMPTY {
                    self.slots[slot as usize] = Slot { text: text as u32, vector: vector as u32 };
                    spelling.slot = slot;
                    break;
                }
                self.passes[slot as usize] += 1;
            }
            text += format::text_size(spelling.text.len(), has_reserves) as u64;
            vector += vector_size(self, symbol);
        }
        self.pool_size = text;
    }

    /// The units in the order of their numbers.
    pub fn units(&self) -> impl Iterator<Item = (ObjectIndex, &IndexedUnit)> {
        self.units.iter().map(|&(object, unit)| (object, &self.files[object].units[unit]))
    }

    pub fn name_count(&self) -> usize {
        self.symbols.len()
    }

    /// For each unit in turn, the slot of each of its names. Only for an output with reserves.
    pub fn slots_by_unit(&self) -> impl Iterator<Item = Vec<u32>> {
        let mut uses: Vec<_> = self.shards.iter().map(|shard| shard.uses.iter()).collect();
        self.units().map(move |(_, unit)| {
            let slots =
                unit.names.iter().map(shard_of).filter_map(|shard| {
                    Some(self.shards[shard].spellings[*uses[shard].next()? as usize].slot)
                });
            slots.collect()
        })
    }

    pub fn sizes(&self) -> [(SyntheticSection, u64); 2] {
        let entries: Vec<_> = self.units().map(|(_, unit)| unit.unplaced_entry()).collect();
        let addresses: usize = self.units().map(|(_, unit)| unit.address_count()).sum();
        let size = self.shape.front(&entries, addresses).len() + addresses * size_of::<AddressEntry>();
        [
            (SyntheticSection::GdbUnits, size as u64),
            (SyntheticSection::GdbNames, self.shape.pool_start() + self.pool_size),
        ]
    }

    /// The language of the main function, and the offset of its name.
    fn shortcuts(&self) -> Option<[u32; 2]> {
        let (object, (language, name)) =
            self.units().find_map(|(object, unit)| Some((object, unit.main?)))?;
        let mut text = Vec::new();
        self.files[object].scopes.spell(&name, &mut text);
        let &symbol = self.symbols.iter().find(|&&symbol| self.text(symbol) == text)?;
        Some([language.0.into(), self.slots[self.spelling(symbol).slot as usize].text])
    }

    /// Gives the section to `write` in pieces, each with its file offset.
    pub fn write(
        &self,
        analysis: &Analysis,
        layout: &Layout,
        addresses_by_file: &IdVec<ObjectIndex, SectionAddresses>,
        mut write: impl FnMut(u64, &mut Vec<u8>),
    ) {
        const PIECE_SIZE: usize = 256 << 10;
        let Some(mut offset) = layout.table_offset(SyntheticSection::GdbUnits) else { return };
        let (mut entries, mut addresses) = (Vec::new(), Vec::new());
        for (number, (object, unit)) in (0..).zip(self.units()) {
            entries.push(unit.entry(&addresses_by_file[object]));
            addresses.extend(unit.addresses(
                &analysis.resolution.objects[object],
                &addresses_by_file[object],
                number,
            ));
        }
        // Updates count the entries from the last, since the part grows downwards.
        if self.has_reserves {
            addresses.reverse();
        }
        let mut bytes = self.shape.front(&entries, addresses.len());
        bytes.extend_from_slice(bytemuck::cast_slice(&addresses));
        bytes.extend_from_slice(bytemuck::cast_slice(&self.slots));
        bytes.extend(self.shortcuts().into_iter().flatten().flat_map(u32::to_le_bytes));
        bytes.extend([0; POOL_ZEROS as usize]);
        let mut flush = |bytes: &mut Vec<u8>, min_size: usize| {
            if bytes.len() >= min_size {
                let end = offset + bytes.len() as u64;
                write(std::mem::replace(&mut offset, end), bytes);
                bytes.clear();
            }
        };
        for &symbol in &self.symbols {
            flush(&mut bytes, PIECE_SIZE);
            format::push_vector(self.words(symbol), self.has_reserves, &mut bytes);
        }
        for &symbol in &self.symbols {
            flush(&mut bytes, PIECE_SIZE);
            format::push_text(self.text(symbol), self.has_reserves, &mut bytes);
        }
        flush(&mut bytes, 1);
    }
}
