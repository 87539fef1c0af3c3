//! Code that the linker adds after an input section, for a branch to lead to.
//!
//! A veneer holds one instruction that would set off a processor erratum where it was. A thunk carries
//! a call further than a branch can reach. Both make the section's piece longer, so they belong to no
//! table, and no script has to place them:
//!
//! ```text
//! the section | a jump over the rest | veneers | thunks
//! ```
//!
//! Most errata never get a veneer: they depend on the address, so the section is moved a little.

use super::chunks::{Content, Contributor, Piece, Share};
use crate::base::id::FileId;
use crate::config::Rules;
use crate::model::object::{Home, Object};
use crate::model::synthetic_section::Table;
use foldhash::HashMap;
use rayon::prelude::*;
use relink_elf::arch::Stubs;
use relink_elf::arch::formula::PAGE_SIZE;
use relink_elf::{self as elf, LE};

/// The thunks after one section.
#[derive(Clone, Default)]
pub struct Island {
    pub output_section: u32,
    /// The file that lists its symbols among its own, if any does.
    pub lister: Option<FileId>,
    /// The room that it was given, which never shrinks, and where that starts.
    pub capacity: u64,
    pub address: u64,
    pub code: Vec<u8>,
    /// The address of the thunk for each destination.
    pub thunks: HashMap<u64, u64>,
    /// The same for landing pads.
    pub landing_pads: HashMap<u64, u64>,
}

/// By a file's position and its section. There is about one for each 64 MiB of code.
pub type Islands = std::collections::BTreeMap<(usize, usize), Island>;

/// The section of a piece of code.
#[inline]
pub fn code_section(object: &Object, piece: &Piece) -> Option<usize> {
    let section = piece.index as usize;
    (piece.content == Content::Section
        && object.has_flag(section, elf::SHF_EXECINSTR)
        && object.has_flag(section, elf::SHF_ALLOC)
        && !object.contents(section).is_empty())
    .then_some(section)
}

/// The offsets of the instructions that need veneers if the section is at `address`.
pub fn hazards(rules: &Rules, object: &Object, section: usize, address: u64) -> Vec<usize> {
    let mut offsets = Vec::new();
    rules
        .arch
        .find_hazards(&rules.settings.cpu, object.contents(section), address, |offset| offsets.push(offset));
    if offsets.is_empty() {
        return offsets;
    }
    let marker = |index: usize| {
        let is_data = (object.home(index) == Home::Section(section))
            .then(|| rules.arch.data_marker(object.symbol_text(index)))??;
        Some((object.symbols[index].st_value.get(LE) as usize, is_data))
    };
    let mut markers: Vec<_> = (1..object.first_global).filter_map(marker).collect();
    markers.sort_by_key(|&(start, _)| start);
    // Without mapping symbols there is no telling, and data must never be rewritten.
    offsets.retain(|&offset| {
        let before = &markers[..markers.partition_point(|&(start, _)| start <= offset)];
        before.last().is_some_and(|&(_, is_data)| !is_data)
    });
    offsets
}

/// The first address from `address` on, in steps of `step`, at which no erratum that depends on the
/// address affects the code.
#[inline]
pub fn safe_address(rules: &Rules, code: &[u8], address: u64, step: u64) -> Option<u64> {
    (0..PAGE_SIZE)
        .step_by(step as usize)
        .map(|shift| address.wrapping_add(shift))
        .find(|&address| is_safe_at(rules, code, address))
}

#[inline]
pub fn is_safe_at(rules: &Rules, code: &[u8], address: u64) -> bool {
    let mut is_safe = true;
    let settings = rules.arch.without_fixed_errata(&rules.settings.cpu);
    rules.arch.find_hazards(&settings, code, address, |_| is_safe = false);
    is_safe
}

/// For an output without thunks, where only veneers make a piece longer than its section.
pub fn has_veneers(rules: &Rules, objects: &[Object], shares: &[Share]) -> bool {
    let is_longer = |object: &Object, piece: &Piece| {
        code_section(object, piece).is_some_and(|section| piece.size > object.contents(section).len() as u64)
    };
    rules.arch.has_errata(&rules.settings.cpu)
        && objects
            .par_iter()
            .zip(shares)
            .any(|(object, share)| share.pieces.iter().any(|piece| is_longer(object, piece)))
}

/// Makes room for the symbols of new islands, with the local symbols of the files that they follow.
pub fn list_islands(rules: &Rules, files: &[Contributor], shares: &mut [Share], islands: &mut Islands) {
    let Some(stubs) = &rules.arch.abi().stubs else { return };
    for (&(file, _), island) in islands {
        if island.lister.is_some() || shares[file].table(Table::Locals).is_none() {
            continue;
        }
        island.lister = Some(files[file].object.id);
        for piece in &mut shares[file].pieces {
            for (name, ..) in island.symbols(stubs) {
                piece.size += match Table::of(piece.part) {
                    Some(Table::Locals) => elf::SYMBOL_SIZE,
                    Some(Table::SymbolNames) => name.len() as u64 + 1,
                    _ => 0,
                };
            }
        }
    }
}

impl Island {
    /// The name, type and size of each symbol at the start of an island, for disassemblers and profilers.
    pub fn symbols(&self, stubs: &Stubs) -> [(&'static [u8], u8, u64); 2] {
        [(stubs.code_marker, elf::STT_NOTYPE, 0), (b"__range_thunks", elf::STT_FUNC, self.code.len() as u64)]
    }
}

/// Gives pieces of code the addresses and sizes that errata and thunks call for.
#[derive(Clone, Copy)]
pub struct Fitter<'a> {
    rules: &'a Rules,
    stubs: &'a Stubs,
    files: &'a [Contributor<'a>],
    islands: &'a Islands,
}

impl<'a> Fitter<'a> {
    /// `None` if every piece can stay as it is.
    pub fn new(rules: &'a Rules, files: &'a [Contributor<'a>], islands: &'a Islands) -> Option<Self> {
        let stubs = rules.arch.abi().stubs.as_ref()?;
        (rules.arch.has_errata(&rules.settings.cpu) || !islands.is_empty()).then_some(Self {
            rules,
            stubs,
            files,
            islands,
        })
    }

    /// Sets the piece's size and returns its address. If it may move, then in steps of `granule`.
    pub fn fit(&self, file: usize, piece: &mut Piece, mut address: u64, granule: Option<u64>) -> u64 {
        let Self { rules, stubs, .. } = *self;
        let object = self.files[file].object;
        let Some(section) = code_section(object, piece) else { return address };
        let code = object.contents(section);
        let mut veneers = hazards(rules, object, section, address).len();
        if let Some(granule) = granule.filter(|_| veneers > 0) {
            let step = piece.alignment().max(granule).max(stubs.instruction_size);
            address = safe_address(rules, code, address, step).unwrap_or(address);
            veneers = hazards(rules, object, section, address).len();
        }
        let thunks = self.islands.get(&(file, section)).map_or(0, |island| island.capacity);
        piece.size = match veneers as u64 * stubs.veneer_size() + thunks {
            0 => code.len() as u64,
            extra => stubs.first_veneer(code.len() as u64) + extra,
        };
        address
    }
}
