//! Finds which bytes refer to which, from relocations where the file has them, and otherwise from its
//! instructions and from words that look like addresses.

mod aarch64;
mod arm;
mod code;
mod riscv;
mod x86;

use crate::claim::Claim;
use crate::image::{Image, Section};
use crate::kind::Kind;
use crate::unwind::Unwinding;
use code::{Code, Evidence};
use foldhash::HashSet;
use object::elf;
use rayon::prelude::*;
use std::ops::Range;

/// From one position to another.
#[derive(Clone, Copy)]
pub struct Reference {
    pub from: u64,
    pub to: u64,
    /// It is believed only if nothing else refers to its target.
    pub is_doubtful: bool,
}

pub struct References {
    pub all: Vec<Reference>,
    /// The stretches of executable sections that hold instructions. Sorted.
    pub code: Vec<Range<u64>>,
    /// Whether the link kept its relocations, with `--emit-relocs`.
    pub are_from_relocations: bool,
    /// Whether this CPU's instructions can be read.
    pub can_decode: bool,
}

/// How a stretch of bytes is to be read.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Data,
    Code,
    Thumb,
}

/// The bytes of which a CPU's no-ops and traps are made, which linkers put between functions.
pub fn filler_bytes(machine: u16) -> &'static [u8] {
    match machine {
        elf::EM_X86_64 | elf::EM_386 => &[0, 0xcc, 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x44, 0x40, 0x80],
        elf::EM_AARCH64 => &[0, 0xd4, 0x1f, 0x20, 0x03, 0xd5],
        elf::EM_ARM => &[0, 0xd4, 0xde, 0xbf, 0xc0, 0x46, 0xaf, 0xf3, 0x80, 0xff],
        elf::EM_RISCV => &[0, 0x01, 0x13],
        _ => &[0],
    }
}

fn decoder(image: &Image, mode: Mode) -> Option<fn(&mut Code)> {
    let decoder: fn(&mut Code) = match (image.machine, mode) {
        (elf::EM_X86_64, _) => |code| x86::scan(code, 64),
        (elf::EM_386, _) => |code| x86::scan(code, 32),
        (elf::EM_AARCH64, _) => aarch64::scan,
        (elf::EM_ARM, Mode::Thumb) => arm::scan_thumb,
        (elf::EM_ARM, _) => arm::scan_arm,
        (elf::EM_RISCV, _) => riscv::scan,
        _ => return None,
    };
    Some(decoder)
}

struct Finder<'a> {
    image: &'a Image<'a>,
    symbols: &'a [Claim],
    /// The addresses that kept relocations apply to, without those against markers.
    relocated: Option<HashSet<u64>>,
    /// The addresses of symbols such as `_sdata`.
    markers: HashSet<u64>,
    global_pointer: Option<u64>,
}

impl References {
    pub fn find(image: &Image, symbols: &[Claim], unwinding: &Unwinding) -> Self {
        let mut all = Vec::new();
        let is_linked = image.kind != elf::ET_REL;
        let can_decode = decoder(image, Mode::Code).is_some();
        let global_pointer = image.symbols.iter().rfind(|symbol| symbol.name == b"__global_pointer$");
        let mut finder = Finder {
            image,
            symbols,
            relocated: None,
            markers: image
                .symbols
                .iter()
                .filter(|symbol| symbol.is_marker())
                .map(|symbol| symbol.address)
                .collect(),
            global_pointer: global_pointer.map(|symbol| symbol.address),
        };
        for section in image.sections.iter().filter(|_| is_linked) {
            if section.has(elf::SHF_ALLOC) {
                finder.add_dynamic_relocations(section, &mut all);
            } else {
                finder.add_kept_relocations(section, can_decode, &mut all);
            }
        }
        all.extend(unwinding.references.iter().filter_map(|&(from, to)| finder.sure(from, to)));
        let runs = runs(image, symbols);
        let scanned = runs.par_chunks(256).filter(|_| is_linked).map(|runs| {
            let mut found = Vec::new();
            runs.iter().for_each(|(positions, mode)| finder.scan(positions, *mode, &mut found));
            found
        });
        scanned.collect::<Vec<_>>().into_iter().for_each(|found| all.extend(found));
        let code = runs.into_iter().filter(|run| run.1 != Mode::Data).map(|run| run.0).collect();
        Self { all, code, are_from_relocations: finder.relocated.is_some(), can_decode }
    }
}

/// Cuts the loaded sections where a symbol starts or ends, and where a mapping symbol changes the mode.
fn runs(image: &Image, symbols: &[Claim]) -> Vec<(Range<u64>, Mode)> {
    let usual = if image.machine == elf::EM_ARM && image.entry & 1 != 0 { Mode::Thumb } else { Mode::Code };
    let mapping = image.symbols.iter().filter_map(|symbol| {
        let mode = match symbol.mapping_letter()? {
            b'd' => Mode::Data,
            b't' => Mode::Thumb,
            _ => Mode::Code,
        };
        Some((symbol.position?, mode))
    });
    let mapping: Vec<_> = mapping.collect();
    // Where mapping symbols say what is code, the rest is not. Firmware often has its constants in `.text`.
    let between = if mapping.iter().any(|&(_, mode)| mode != Mode::Data) { Mode::Data } else { usual };
    let mut changes: Vec<_> = image.sections.iter().map(|section| (section.start, between)).collect();
    for claim in symbols {
        let mode = match claim.kind {
            Kind::Function if claim.is_thumb => Mode::Thumb,
            Kind::Function => usual,
            _ => Mode::Data,
        };
        changes.extend([(claim.positions.start, mode), (claim.positions.end, between)]);
    }
    changes.extend(mapping);
    changes.push((image.end(), Mode::Data));
    // Of the changes at one position, the last counts.
    changes.par_sort_by_key(|&(position, _)| position);
    let runs = changes.array_windows().filter(|[first, next]| first.0 < next.0).filter_map(
        |&[(start, mode), (end, _)]| {
            let section = image.section_at(start);
            let mode = match section.has(elf::SHF_EXECINSTR) {
                true if section.table == Some(Kind::DynamicLinking) => Mode::Code,
                true => mode,
                false => Mode::Data,
            };
            (section.takes_memory() && !section.data.is_empty()).then_some((start..end, mode))
        },
    );
    runs.collect()
}

impl Finder<'_> {
    fn sure(&self, from: u64, address: u64) -> Option<Reference> {
        Some(Reference { from, to: self.image.position_of(address)?, is_doubtful: false })
    }

    fn add_dynamic_relocations(&self, section: &Section, all: &mut Vec<Reference>) {
        let image = self.image;
        let symbols = image.symbols_of(section);
        all.extend(image.relocations(section).filter_map(|relocation| {
            let from = image.position_of(relocation.address)?;
            match relocation.symbol {
                0 => self.sure(from, relocation.addend.or_else(|| image.word_at(from))?),
                index => Some(Reference { from, to: symbols.get(index)?.position?, is_doubtful: false }),
            }
        }));
        // An even entry of `SHT_RELR` is an address. An odd one has a bit for each of the words that follow.
        let entries = if section.kind == elf::SHT_RELR { section.data } else { &[] };
        let (word, mut next) = (image.word_size as u64, 0u64);
        for entry in entries.chunks_exact(image.word_size).filter_map(|entry| image.word(entry)) {
            let (start, bits, count) =
                if entry & 1 == 0 { (entry, 1, 1) } else { (next, entry >> 1, 8 * word - 1) };
            all.extend((0..count).filter(|bit| bits >> bit & 1 != 0).filter_map(|bit| {
                let from = image.position_of(start.wrapping_add(bit * word))?;
                self.sure(from, image.word_at(from)?)
            }));
            next = start.wrapping_add(count * word);
        }
    }

    /// A relocation against a function or variable names its target. One against a section or a label vouches
    /// for what the linked bytes say, since the meaning of its addend differs from type to type.
    fn add_kept_relocations(&mut self, section: &Section, can_decode: bool, all: &mut Vec<Reference>) {
        let image = self.image;
        let Some(relocated) = image.sections.get(section.info).filter(|section| section.takes_memory())
        else {
            return;
        };
        let is_record = relocated.table == Some(Kind::Unwinding) && !relocated.name.contains("except");
        for relocation in image.relocations(section).filter(|_| !is_record) {
            let vouched = self.relocated.get_or_insert_default();
            let Some(from) = relocated.position_of(relocation.address) else { continue };
            let Some(symbol) = image.symbols_of(section).get(relocation.symbol) else { continue };
            if symbol.is_function_or_variable() {
                all.extend(symbol.position.map(|to| Reference { from, to, is_doubtful: false }));
            } else if !symbol.is_marker()
                || symbol.position.is_some_and(|position| starts_function(self.symbols, position))
            {
                vouched.insert(relocation.address);
                if let Some(addend) = relocation.addend.filter(|_| !can_decode) {
                    all.extend(self.sure(from, symbol.address.wrapping_add(addend)));
                }
            }
        }
    }

    fn scan(&self, positions: &Range<u64>, mode: Mode, found: &mut Vec<Reference>) {
        let image = self.image;
        let section = image.section_at(positions.start);
        let (start, bytes) = (section.address_of(positions.start), section.bytes(positions));
        let first = found.len();
        let mut markers = HashSet::default();
        let mut note = |from: u64, address: u64, evidence: Evidence| {
            // Most references are branches within a function. Others matter even within a run, since a stripped
            // file's code and constants may be one.
            if evidence == Evidence::Relative && address.wrapping_sub(start) < bytes.len() as u64 {
                return;
            }
            let Some(to) = image.position_of(address) else {
                markers.extend(self.markers.get(&address).copied());
                return;
            };
            let is_believed = match (evidence, &self.relocated) {
                (Evidence::Relative | Evidence::Offset, _) => true,
                // A position-independent file has a dynamic relocation for every absolute address.
                _ if image.kind == elf::ET_DYN => false,
                (Evidence::Word, Some(relocated)) => relocated.contains(&from),
                (Evidence::Word | Evidence::Built, _) => self.is_plausible(address, to),
            };
            if is_believed {
                markers.extend(self.markers.get(&address).copied());
                let from = positions.start + (from - start);
                found.push(Reference { from, to, is_doubtful: evidence == Evidence::Offset });
            }
        };
        match decoder(image, mode).filter(|_| mode != Mode::Data) {
            Some(decode) => decode(&mut Code {
                image,
                section,
                start,
                bytes,
                global_pointer: self.global_pointer,
                note: &mut note,
            }),
            None if image.kind == elf::ET_DYN || section.table.is_some() && !section.name.contains("got") => {
            }
            None => {
                let skipped = (start.wrapping_neg() % image.word_size as u64) as usize;
                for offset in (skipped..bytes.len()).step_by(image.word_size) {
                    if let Some(word) = image.word(&bytes[offset..]).filter(|&word| word != 0) {
                        note(start + offset as u64, word, Evidence::Word);
                    }
                }
            }
        }
        // Start-up code takes the bounds of `.data` and `.bss`, which are also the addresses of variables.
        if markers.len() > 1 {
            for reference in &mut found[first..] {
                let address = image.section_at(reference.to).address_of(reference.to);
                reference.is_doubtful |=
                    markers.contains(&address) && !starts_function(self.symbols, reference.to);
            }
        }
    }

    /// Whether a number is likely to be meant as an address. Flash often starts at zero, so small ones may not be.
    fn is_plausible(&self, address: u64, position: u64) -> bool {
        const LARGE: u64 = 0x1_0000;
        match claim_at(self.symbols, position) {
            Some(claim) if claim.kind == Kind::Function => {
                let is_thumb = claim.is_thumb
                    || self.image.symbols.is_empty()
                        && self.image.code_address(self.image.entry) != self.image.entry;
                position == claim.positions.start + u64::from(is_thumb)
            }
            Some(claim) => position == claim.positions.start || address >= LARGE,
            None => self
                .image
                .section_at(position)
                .table
                .is_none_or(|kind| kind == Kind::DynamicLinking && address >= LARGE),
        }
    }
}

fn claim_at(claims: &[Claim], position: u64) -> Option<&Claim> {
    let before = claims.partition_point(|claim| claim.positions.start <= position);
    claims[..before].last().filter(|claim| claim.positions.contains(&position))
}

fn starts_function(claims: &[Claim], position: u64) -> bool {
    claim_at(claims, position)
        .is_some_and(|claim| claim.kind == Kind::Function && claim.positions.start == position)
}
