//! Cuts the sections into pieces that leave no gap, and works out what the unclaimed ones are.

use crate::claim::{Claim, settle};
use crate::image::{Image, Section};
use crate::kind::Kind;
use crate::map::Map;
use crate::references::{References, filler_bytes};
use object::elf;
use rayon::prelude::*;
use std::ops::{Deref, Range};

/// All the pieces, in order of position.
pub struct Pieces {
    pieces: Vec<Claim>,
    /// For each block of `1 << shift` positions, the piece in which it starts. Lookups run into millions.
    blocks: Vec<u32>,
    shift: u32,
}

impl Deref for Pieces {
    type Target = [Claim];

    fn deref(&self) -> &[Claim] {
        &self.pieces
    }
}

struct Cutter<'a> {
    image: &'a Image<'a>,
    map: Option<&'a Map<'a>>,
    code: &'a [Range<u64>],
    /// Where unclaimed bytes are cut, each with whether something refers to that place. Sorted.
    cuts: &'a [(u64, bool)],
    pieces: Vec<Claim>,
}

impl Pieces {
    /// `bounds` are further places at which the owner of unclaimed bytes may change.
    pub fn new(
        image: &Image,
        map: Option<&Map>,
        mut claims: Vec<Claim>,
        references: &References,
        bounds: impl Iterator<Item = u64>,
    ) -> Self {
        settle(&mut claims);
        let claimed = Self::index(claims, image.end());
        let targets =
            references.all.par_iter().map(|reference| reference.to).filter(|&to| !claimed.covers(to));
        let mut cuts: Vec<_> = targets.map(|to| (to, true)).collect();
        let listed = map
            .iter()
            .flat_map(|map| &map.input_sections)
            .flat_map(|input| [input.positions.start, input.positions.end]);
        cuts.extend(listed.chain(bounds).filter(|&bound| !claimed.covers(bound)).map(|bound| (bound, false)));
        cuts.par_sort_unstable_by_key(|&(position, is_target)| (position, !is_target));
        cuts.dedup_by_key(|cut| cut.0);

        let pieces = Vec::with_capacity(claimed.len() + claimed.len() / 2 + cuts.len());
        let mut cutter = Cutter { image, map, code: &references.code, cuts: &cuts, pieces };
        let mut claims = claimed.pieces.into_iter().peekable();
        for section in &image.sections {
            let has_symbols = claims.peek().is_some_and(|claim| claim.positions.start < section.end());
            let (mut done, table) = (section.start, section.table);
            while let Some(claim) = claims.next_if(|claim| claim.positions.start < section.end()) {
                cutter.fill(section, table, has_symbols, done..claim.positions.start);
                done = claim.positions.end;
                cutter.pieces.push(claim);
            }
            cutter.fill(section, table, has_symbols, done..section.end());
        }
        Self::index(cutter.pieces, image.end())
    }

    fn index(pieces: Vec<Claim>, end: u64) -> Self {
        let shift = (end / (pieces.len() as u64 + 1)).max(1).ilog2();
        let mut blocks = Vec::with_capacity((end >> shift) as usize + 2);
        for (piece, index) in pieces.iter().zip(0..) {
            blocks.resize(piece.positions.end.div_ceil(1 << shift) as usize, index);
        }
        blocks.resize((end >> shift) as usize + 2, pieces.len() as u32);
        Self { pieces, blocks, shift }
    }

    /// The index of the first piece that ends after `position`.
    #[inline]
    pub fn at(&self, position: u64) -> usize {
        let block = (position >> self.shift) as usize;
        let (first, last) = (self.blocks[block] as usize, self.blocks[block + 1] as usize);
        first + self.pieces[first..last].partition_point(|piece| piece.positions.end <= position)
    }

    fn covers(&self, position: u64) -> bool {
        self.pieces.get(self.at(position)).is_some_and(|piece| piece.positions.start <= position)
    }

    /// The indexes of the pieces that start in a range.
    pub fn starting_in(&self, positions: &Range<u64>) -> Range<usize> {
        let first_from = |position| {
            let index = self.at(position);
            index + usize::from(self.pieces.get(index).is_some_and(|piece| piece.positions.start < position))
        };
        first_from(positions.start)..first_from(positions.end)
    }
}

impl Cutter<'_> {
    /// Makes the pieces between two claims.
    fn fill(&mut self, section: &Section, table: Option<Kind>, has_symbols: bool, mut gap: Range<u64>) {
        while !gap.is_empty() {
            let mut is_target = false;
            while let [(position, refers), rest @ ..] = self.cuts
                && *position <= gap.start
            {
                is_target = *position == gap.start && *refers;
                self.cuts = rest;
            }
            let mut piece = gap.start..self.cuts.first().map_or(gap.end, |cut| cut.0.min(gap.end));
            gap.start = piece.end;
            let kind = table.unwrap_or_else(|| self.classify(section, has_symbols, &piece, is_target));
            if kind == Kind::UnnamedData
                && let length @ 1.. = leading_strings(section.bytes(&piece))
            {
                self.pieces.push(Claim::new(piece.start..piece.start + length as u64, Kind::Strings));
                piece.start += length as u64;
            }
            if !piece.is_empty() {
                self.pieces.push(Claim::new(piece, kind));
            }
        }
    }

    fn classify(&self, section: &Section, has_symbols: bool, piece: &Range<u64>, is_target: bool) -> Kind {
        let (bytes, size) = (section.bytes(piece), piece.end - piece.start);
        let is_executable = section.has(elf::SHF_EXECINSTR);
        let is_listed = self.map.map(|map| map.input_section_at(piece.start).is_some());
        // Bytes are padding only if they are too few to be more than alignment, or in no input section.
        let is_short = size < section.alignment.max(4);
        let is_stack_or_heap = || ["stack", "heap"].iter().any(|word| section.name.contains(word));
        if bytes.is_empty() || bytes.iter().all(|&byte| byte == 0) && !is_executable && is_stack_or_heap() {
            return match is_listed {
                _ if is_short && (is_listed == Some(false) || has_symbols && !is_target) => Kind::Padding,
                Some(false) => Kind::Reserved,
                _ if is_stack_or_heap() => Kind::Reserved,
                _ => Kind::UnnamedData,
            };
        }
        let filler = if is_executable { filler_bytes(self.image.machine) } else { &[0] };
        let is_filler =
            bytes.iter().all(|byte| filler.contains(byte)) || bytes.iter().all(|&byte| byte == 0xff);
        let may_be_padding = match is_listed {
            Some(false) => true,
            _ => !is_target && (is_short || is_executable && bytes.iter().any(|&byte| byte != 0)),
        };
        let before = self.code.partition_point(|run| run.start <= piece.start);
        if is_filler && may_be_padding {
            Kind::Padding
        } else if self.code[..before].last().is_some_and(|run| run.contains(&piece.start))
            && leading_strings(bytes) < bytes.len()
        {
            Kind::UnnamedCode
        } else {
            Kind::UnnamedData
        }
    }
}

/// How many bytes at the start are text, with the zeros that end and align it.
fn leading_strings(bytes: &[u8]) -> usize {
    /// Shorter text is as likely to be a number.
    const MIN_LENGTH: usize = 3;
    const MAX_ZEROS: usize = 32;
    let is_text = |letter: char| !letter.is_control() || letter.is_ascii_whitespace() || letter == '\x1b';
    let mut done = 0;
    while done < bytes.len() {
        let rest = &bytes[done..];
        let length = rest.iter().position(|&byte| byte == 0).unwrap_or(rest.len());
        let is_whole = done == 0 && length + 1 == rest.len() && length > 0;
        let is_long = length >= MIN_LENGTH
            || is_whole
            || done > 0 && length > 0 && rest.get(length + 1).is_none_or(|&next| next != 0);
        if !is_long || !str::from_utf8(&rest[..length]).is_ok_and(|text| text.chars().all(is_text)) {
            break;
        }
        let zeros = rest[length..].iter().take_while(|&&byte| byte == 0).count();
        done += length + if zeros <= MAX_ZEROS { zeros } else { 1 };
    }
    done
}
