//! Hashes each definition's bytes together with what its references mean.

use crate::extents::{Extent, Extents, Place, has_flag};
use crate::references::{Reference, References, Target, is_one_piece};
use crate::{Definition, Kind, name_hash, stable_name};
use foldhash::HashMap;
use relink_elf::reader::SymbolSection;
use relink_elf::{self as elf, LE};
use std::cell::OnceCell;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// Unnamed data that is nested deeper than this counts as changed whenever its object does.
const MAX_NESTING: usize = 200;

pub fn all<'a>(
    extents: &Extents<'a>,
    references: &References,
    is_kept: &impl Fn(u32) -> bool,
) -> Vec<Definition<'a>> {
    let table = extents.table;
    let mut hasher = Hasher {
        extents,
        references,
        name_hashes: vec![0; table.symbols.len()],
        pieces: HashMap::default(),
        nesting: 0,
        object_hash: OnceCell::new(),
        buffer: Vec::new(),
    };
    let kept = extents.all().iter().filter(|extent| is_kept(extent.section));
    let mut definitions: Vec<_> = kept.map(|extent| hasher.definition(extent)).collect();
    let globals = table.first_global..table.symbols.len();
    definitions.extend(globals.filter(|&symbol| table.section(symbol) == SymbolSection::Common).map(
        |symbol| {
            let (name, size) = (stable_name(table.name(symbol)), table.symbols[symbol].st_size.get(LE));
            Definition { name, kind: Kind::Variable, symbol, section: 0, range: 0..size, fingerprint: size }
        },
    ));
    definitions
}

struct Hasher<'a, 'b> {
    extents: &'b Extents<'a>,
    references: &'b References,
    /// By symbol, once it has been asked for.
    name_hashes: Vec<u64>,
    /// By the start and end of a piece of unnamed data, its hash.
    pieces: HashMap<(Place, u64), u64>,
    nesting: usize,
    object_hash: OnceCell<u64>,
    /// What is to be hashed. Nested data goes on top.
    buffer: Vec<u8>,
}

impl<'a> Hasher<'a, '_> {
    fn definition(&mut self, &Extent { symbol, kind, section, ref range }: &Extent) -> Definition<'a> {
        self.add_word(range.end - range.start);
        self.add_range(section, range, false);
        if let Some((frames, record)) = self.references.frames.get(&(section, range.start)) {
            // Before this come the record's length, its CIE, and the function's address.
            self.add_range(*frames, &(record.start + 12..record.end), true);
        }
        let fingerprint = self.take_hash(0);
        let name = stable_name(self.extents.table.name(symbol));
        Definition { name, kind, symbol, section, range: range.clone(), fingerprint }
    }

    fn add_word(&mut self, word: u64) {
        self.buffer.extend_from_slice(&word.to_le_bytes());
    }

    fn take_hash(&mut self, start: usize) -> u64 {
        let hash = xxh3_64(&self.buffer[start..]);
        self.buffer.truncate(start);
        hash
    }

    /// If it `may_be_padded`, zeros at the end are left out: how many there are depends on what follows.
    fn add_range(&mut self, section: u32, range: &Range<u64>, may_be_padded: bool) {
        let (bytes, start) = (self.extents.bytes(section, range), self.buffer.len());
        let padding =
            if may_be_padded { bytes.iter().rev().take_while(|&&byte| byte == 0).count() } else { 0 };
        self.buffer.extend_from_slice(&bytes[..bytes.len() - padding]);
        let end = self.buffer.len();
        let mut namesakes = Vec::new();
        for reference in self.references.within(section, range) {
            let offset = reference.offset - range.start;
            let field = (start + offset as usize).min(end);
            self.buffer[field..end.min(field + usize::from(reference.width))].fill(0);
            self.add_word(offset << 16 | u64::from(reference.relocation_type));
            let (target, addend) = self.meaning(section, reference, offset, &mut namesakes);
            self.add_word(target);
            self.add_word(addend.wrapping_add_signed(reference.addend));
        }
    }

    /// A hash of what is referred to, and the offset in that. `offset` is the reference's own, in its
    /// definition.
    fn meaning(
        &mut self,
        section: u32,
        reference: &Reference,
        offset: u64,
        namesakes: &mut Vec<usize>,
    ) -> (u64, u64) {
        let (target, position) = match reference.target {
            Target::Absolute(value) => return (0, value),
            Target::Global(symbol) => return (self.name_hash(symbol), 0),
            Target::Local(place) => place,
        };
        // A jump table's entries count from its start, so each addend includes the entry's offset.
        let is_jump = reference.is_relative && self.extents.is_code(target) && !self.extents.is_code(section);
        let Some(owner) =
            self.extents.owner((target, position.wrapping_sub(if is_jump { offset } else { 0 })))
        else {
            let piece = self.piece_at((target, position), reference.access_size);
            return (self.piece_hash(target, &piece), position.wrapping_sub(piece.start));
        };
        let mut hash = self.name_hash(owner.symbol);
        // Two static variables of one function may have the same name, so they are numbered by first use.
        let name = self.extents.table.name(owner.symbol);
        if owner.kind == Kind::Variable && stable_name(name) != name {
            let known = namesakes.iter().position(|&other| other == owner.symbol);
            hash ^= known.unwrap_or(namesakes.len()) as u64;
            namesakes.extend(known.is_none().then_some(owner.symbol));
        }
        (hash, position.wrapping_sub(owner.range.start))
    }

    fn name_hash(&mut self, symbol: usize) -> u64 {
        if self.name_hashes[symbol] == 0 {
            self.name_hashes[symbol] = name_hash(stable_name(self.extents.table.name(symbol)));
        }
        self.name_hashes[symbol]
    }

    /// The unnamed data that a reference to this place can be taken to mean.
    fn piece_at(&self, (section, offset): Place, access_size: u64) -> Range<u64> {
        let header = self.extents.header(section);
        let (size, entry_size) = (header.sh_size.get(LE), header.sh_entsize.get(LE).max(1));
        if offset >= size || is_one_piece(self.extents, section) {
            return 0..size;
        }
        if has_flag(header, elf::SHF_MERGE) {
            let mut entries = self.extents.bytes(section, &(offset..size)).chunks(entry_size as usize);
            let is_last =
                |entry: &[u8]| !has_flag(header, elf::SHF_STRINGS) || entry.iter().all(|&byte| byte == 0);
            return offset
                ..entries.position(is_last).map_or(size, |last| offset + (last as u64 + 1) * entry_size);
        }
        if access_size > 0 {
            return offset..size.min(offset + access_size);
        }
        let (bounds, named) = (&self.references.bounds, self.extents.in_section(section));
        let next = bounds.partition_point(|&bound| bound <= (section, offset));
        let bound = |index: usize| bounds.get(index).filter(|bound| bound.0 == section).map(|bound| bound.1);
        let next_named = named.partition_point(|extent| extent.range.start <= offset);
        let after_named = named.get(next_named.wrapping_sub(1)).map(|extent| extent.range.end.min(offset));
        let start = bound(next.wrapping_sub(1)).max(after_named).unwrap_or(0);
        let ends = [bound(next), named.get(next_named).map(|extent| extent.range.start)];
        start..ends.into_iter().flatten().fold(size, u64::min)
    }

    fn piece_hash(&mut self, section: u32, range: &Range<u64>) -> u64 {
        let key = ((section, range.start), range.end);
        if let Some(&hash) = self.pieces.get(&key) {
            return hash;
        }
        if self.nesting == MAX_NESTING {
            return *self.object_hash.get_or_init(|| xxh3_64(self.extents.file.bytes));
        }
        // This ends a cycle.
        self.pieces.insert(key, 0);
        let start = self.buffer.len();
        self.nesting += 1;
        self.add_range(section, range, true);
        self.nesting -= 1;
        let hash = self.take_hash(start);
        self.pieces.insert(key, hash);
        hash
    }
}
