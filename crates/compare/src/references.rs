//! Lists an object's references: its relocations, and those that the assembler has filled in already.

use crate::Kind;
use crate::extents::{Extents, Place, has_flag};
use crate::operands::{self, Operand};
use foldhash::HashMap;
use relink_elf::arch::expr::Origin;
use relink_elf::reader::{Error, Result, SymbolSection};
use relink_elf::{self as elf, LE, Relocation};
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Target {
    /// A global symbol, by its index. Another object's definition may win.
    Global(usize),
    Local(Place),
    Absolute(u64),
}

#[derive(Clone, Copy)]
pub struct Reference {
    pub offset: u64,
    /// Its relocation type, or 0 if the assembler has filled it in.
    pub relocation_type: u32,
    /// How many bytes the assembler has filled in.
    pub width: u8,
    pub is_relative: bool,
    pub target: Target,
    /// What is added to the target's address.
    pub addend: i64,
    /// How many bytes the instruction reads at the target, or 0 if that is not known.
    pub access_size: u64,
}

pub struct References {
    all: Vec<Reference>,
    /// For each section, its references in `all`, which are sorted by offset.
    by_section: Vec<Range<u32>>,
    /// The places at which one piece of unnamed data is taken to end and the next to begin. Sorted.
    pub bounds: Vec<Place>,
    /// By the start of a function, the section and range of its unwind record.
    pub frames: HashMap<Place, (u32, Range<u64>)>,
}

impl References {
    pub fn read(extents: &Extents, is_kept: &impl Fn(u32) -> bool) -> Result<Self> {
        let file = extents.file;
        let mut tables = vec![None; file.headers.len()];
        for header in file.headers {
            if matches!(header.sh_type.get(LE), elf::SHT_RELA | elf::SHT_CREL) {
                tables.get_mut(header.sh_info.get(LE) as usize).map(|table| table.replace(header));
            }
        }
        let mut references = Self {
            all: Vec::new(),
            by_section: vec![0..0; file.headers.len()],
            bounds: extents.unnamed_bounds.clone(),
            frames: HashMap::default(),
        };
        let mut operands = Vec::new();
        for ((header, table), section) in file.headers.iter().zip(tables).zip(0..) {
            if !has_flag(header, elf::SHF_ALLOC) {
                continue;
            }
            let is_frames = !extents.is_code(section) && file.name_of(header) == b".eh_frame";
            if is_kept(section) || is_frames {
                let relocations = table.map(|table| file.relocations_in(table)).transpose()?;
                references.add_section(extents, section, &relocations.unwrap_or_default(), &mut operands)?;
            }
            if is_frames {
                references.add_frames(extents, section);
            }
        }
        references.bounds.sort_unstable();
        references.bounds.dedup();
        Ok(references)
    }

    fn add_section(
        &mut self,
        extents: &Extents,
        section: u32,
        relocations: &[Relocation],
        operands: &mut Vec<Operand>,
    ) -> Result<()> {
        let first = self.all.len();
        for relocation in relocations {
            self.all.push(of_relocation(extents, relocation)?);
        }
        self.all[first..].sort_by_key(|reference| reference.offset);
        operands.clear();
        if extents.is_code(section) && self.needs_decoding(extents, section, first) {
            self.decode(extents, section, first, operands);
            self.all[first..].sort_by_key(|reference| reference.offset);
        }
        self.by_section[section as usize] = first as u32..self.all.len() as u32;

        // Code also refers to the middle of a string or an array, where the byte before is seldom zero.
        let is_bound = |&(target, offset): &Place| {
            let before = || extents.bytes(target, &(offset.wrapping_sub(1)..offset));
            let is_unnamed = !has_flag(extents.header(target), elf::SHF_MERGE) && !extents.is_code(target);
            is_unnamed && offset > 0 && (!extents.is_code(section) || before() == [0])
        };
        self.bounds.extend(self.all[first..].iter().filter_map(Reference::place).filter(is_bound));
        Ok(())
    }

    /// Decoding is slow, and tells nothing if each thing has a section of its own.
    fn needs_decoding(&self, extents: &Extents, section: u32, first: usize) -> bool {
        let is_shared = |section: u32| {
            let (header, named) = (extents.header(section), extents.in_section(section));
            let is_whole = named.iter().all(|extent| extent.range == (0..header.sh_size.get(LE)));
            !has_flag(header, elf::SHF_MERGE)
                && (!is_whole || named.is_empty() && !is_one_piece(extents, section))
        };
        is_shared(section)
            || self.all[first..].iter().filter_map(Reference::place).any(|place| is_shared(place.0))
    }

    fn decode(&mut self, extents: &Extents, section: u32, first: usize, operands: &mut Vec<Operand>) {
        let (relocated, mut decoded) = (first..self.all.len(), 0);
        for function in extents.in_section(section).iter().filter(|extent| extent.kind == Kind::Function) {
            if function.range.start < decoded {
                continue;
            }
            decoded = function.range.end;
            operands::find(
                extents.arch,
                extents.bytes(section, &function.range),
                function.range.start,
                operands,
            );
            for Operand { field, width, origin, destination, access_size } in operands.drain(..) {
                let references = &mut self.all[relocated.clone()];
                if let Ok(index) = references.binary_search_by_key(&field, |reference| reference.offset) {
                    references[index].complete(origin - field, access_size);
                } else if !function.range.contains(&destination) {
                    self.all.push(Reference {
                        offset: field,
                        relocation_type: 0,
                        width,
                        is_relative: true,
                        target: Target::Local((section, destination)),
                        addend: 0,
                        access_size,
                    });
                }
            }
        }
    }

    /// Each record has its length, then a word that is zero in a CIE, and then in an FDE its function.
    fn add_frames(&mut self, extents: &Extents, section: u32) {
        let (bytes, mut start) = (extents.bytes(section, &(0..extents.header(section).sh_size.get(LE))), 0);
        while let Some(length) = elf::read_word(bytes, start as usize) {
            let record = start..start + 4 + u64::from(length);
            if let [function, ..] = self.within(section, &(start + 8..(start + 9).min(record.end)))
                && let Some(place) = defining_place(extents, function)
            {
                self.frames.insert(place, (section, record.clone()));
            }
            start = record.end;
        }
    }

    pub fn within(&self, section: u32, range: &Range<u64>) -> &[Reference] {
        let Range { start, end } = self.by_section[section as usize];
        let all = &self.all[start as usize..end as usize];
        let rest = &all[all.partition_point(|reference| reference.offset < range.start)..];
        &rest[..rest.partition_point(|reference| reference.offset < range.end)]
    }
}

impl Reference {
    pub fn place(&self) -> Option<Place> {
        if let Target::Local(place) = self.target { Some(place) } else { None }
    }

    /// Takes in what decoding has found. A relocation against a section counts from its field, while the CPU
    /// counts from `distance` bytes further on.
    fn complete(&mut self, distance: u64, access_size: u64) {
        if let Target::Local((_, offset)) = &mut self.target
            && self.addend == 0
        {
            (*offset, self.addend) = (offset.wrapping_add(distance), -(distance as i64));
            self.access_size = access_size;
        }
    }
}

/// LLVM gives each unnamed constant a section that is named after its label, under `-fdata-sections`.
pub fn is_one_piece(extents: &Extents, section: u32) -> bool {
    extents.file.name_of(extents.header(section)).windows(3).any(|part| part == b"..L")
}

/// Where this object defines the target, whichever definition wins.
fn defining_place(extents: &Extents, reference: &Reference) -> Option<Place> {
    let Target::Global(symbol) = reference.target else { return reference.place() };
    let SymbolSection::Section(section) = extents.table.section(symbol) else { return None };
    Some((section, extents.table.symbols[symbol].st_value.get(LE)))
}

fn of_relocation(extents: &Extents, relocation: &Relocation) -> Result<Reference> {
    let (symbol, relocation_type) = (relocation.r_sym(LE, false) as usize, relocation.r_type(LE, false));
    let (offset, mut addend) = (relocation.r_offset.get(LE), relocation.r_addend.get(LE));
    let entry = extents.table.symbols.get(symbol).ok_or_else(|| Error::damaged("a symbol is not there"))?;
    let value = entry.st_value.get(LE);
    let target = match extents.table.section(symbol) {
        _ if symbol >= extents.table.first_global => Target::Global(symbol),
        SymbolSection::Section(target) if (target as usize) < extents.file.headers.len() => {
            let inside = if entry.st_type() == elf::STT_SECTION { std::mem::take(&mut addend) } else { 0 };
            Target::Local((target, value.wrapping_add_signed(inside)))
        }
        _ => Target::Absolute(value),
    };
    Ok(Reference {
        offset,
        relocation_type,
        width: 0,
        is_relative: extents.arch.classify(relocation_type).is_some_and(|expr| expr.origin == Origin::Pc),
        target,
        addend,
        access_size: 0,
    })
}
