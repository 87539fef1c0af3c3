//! Finds which bytes of an object's sections belong to which named function or variable.

use crate::{Kind, stable_name};
use relink_elf::arch::Arch;
use relink_elf::reader::{self, Error, File, Result, SymbolSection, SymbolTable};
use relink_elf::{self as elf, LE, SectionHeader};
use std::ops::Range;

/// A place in an object: a section's index, and an offset in it.
pub type Place = (u32, u64);

pub struct Extent {
    pub symbol: usize,
    pub kind: Kind,
    pub section: u32,
    pub range: Range<u64>,
}

pub struct Extents<'a> {
    pub arch: Arch,
    pub file: File<'a>,
    pub table: SymbolTable<'a>,
    /// Sorted by section and start. Aliases have one each.
    named: Vec<Extent>,
    /// For each section, where its extents start in `named`.
    firsts: Vec<u32>,
    /// The starts and ends of the constants whose names the compiler made up, such as `__func__.2`.
    pub unnamed_bounds: Vec<Place>,
}

pub fn has_flag(header: &SectionHeader, flag: u32) -> bool {
    header.sh_flags.get(LE) & u64::from(flag) != 0
}

impl<'a> Extents<'a> {
    pub fn read(object: &'a [u8]) -> Result<Self> {
        let machine = reader::file_header(object)?.e_machine.get(LE);
        let arch = Arch::ALL.into_iter().find(|arch| arch.machine() == machine);
        let arch = arch.ok_or_else(|| Error::damaged("it is for an unknown CPU"))?;
        let file = File::parse(object)?;
        let table = file.symbols_of_type(elf::SHT_SYMTAB)?;
        let mut extents =
            Self { arch, file, table, named: Vec::new(), firsts: Vec::new(), unnamed_bounds: Vec::new() };
        (1..table.symbols.len()).for_each(|symbol| extents.add(symbol));
        extents.named.sort_by_key(|extent| (extent.section, extent.range.start, !extent.range.end));
        extents.size_labels();
        extents.firsts = vec![0; file.headers.len() + 1];
        extents.named.iter().for_each(|extent| extents.firsts[extent.section as usize + 1] += 1);
        (1..extents.firsts.len()).for_each(|section| extents.firsts[section] += extents.firsts[section - 1]);
        Ok(extents)
    }

    fn add(&mut self, symbol: usize) {
        let entry = &self.table.symbols[symbol];
        let SymbolSection::Section(section) = self.table.section(symbol) else { return };
        let header =
            self.file.headers.get(section as usize).filter(|header| has_flag(header, elf::SHF_ALLOC));
        let Some(header) = header.filter(|_| entry.st_type() != elf::STT_SECTION) else { return };
        let (is_code, size) = (has_flag(header, elf::SHF_EXECINSTR), header.sh_size.get(LE));
        let start = entry.st_value.get(LE).min(size);
        let range = start..start.saturating_add(entry.st_size.get(LE)).min(size);
        if symbol < self.table.first_global {
            let name = self.table.name(symbol);
            if name.is_empty() || self.arch.data_marker(name).is_some() {
                return;
            }
            let is_made_up = name.starts_with(b".L")
                || !is_code && entry.st_type() == elf::STT_NOTYPE && !self.is_variable_section(section)
                || !is_code && stable_name(name) != name && !self.is_variable_section(section);
            if is_made_up {
                return self.unnamed_bounds.extend([(section, range.start), (section, range.end)]);
            }
        }
        let kind =
            if is_code && entry.st_type() != elf::STT_OBJECT { Kind::Function } else { Kind::Variable };
        self.named.push(Extent { symbol, kind, section, range });
    }

    /// A label of assembly has no size. It is dropped if it is inside something that has, and otherwise runs
    /// to the next.
    fn size_labels(&mut self) {
        let mut covered: Place = (0, 0);
        self.named.retain(|extent| {
            let is_inside = extent.range.is_empty() && (extent.section, extent.range.start) < covered;
            covered = covered.max((extent.section, extent.range.end));
            !is_inside
        });
        for in_section in self.named.chunk_by_mut(|a, b| a.section == b.section) {
            let mut end = self.file.headers[in_section[0].section as usize].sh_size.get(LE);
            for aliases in in_section.chunk_by_mut(|a, b| a.range.start == b.range.start).rev() {
                let is_label = |extent: &&mut Extent| {
                    extent.range.is_empty() && self.table.symbols[extent.symbol].st_type() == elf::STT_NOTYPE
                };
                aliases.iter_mut().filter(is_label).for_each(|label| label.range.end = end);
                end = aliases[0].range.start;
            }
        }
    }

    pub fn all(&self) -> &[Extent] {
        &self.named
    }

    pub fn in_section(&self, section: u32) -> &[Extent] {
        &self.named[self.firsts[section as usize] as usize..self.firsts[section as usize + 1] as usize]
    }

    pub fn header(&self, section: u32) -> &'a SectionHeader {
        &self.file.headers[section as usize]
    }

    /// Empty for a section that takes no room in the file.
    pub fn bytes(&self, section: u32, range: &Range<u64>) -> &'a [u8] {
        let bytes = self.file.try_bytes_of(self.header(section)).unwrap_or_default();
        bytes.get(range.start as usize..range.end as usize).unwrap_or_default()
    }

    pub fn is_code(&self, section: u32) -> bool {
        has_flag(self.header(section), elf::SHF_EXECINSTR)
    }

    /// Whether the program may write to a section.
    fn is_variable_section(&self, section: u32) -> bool {
        let header = self.header(section);
        has_flag(header, elf::SHF_WRITE) && !self.file.name_of(header).starts_with(b".data.rel.ro")
    }

    /// The function or variable that a reference to this place means. Code and variables always have names, so
    /// there a place outside them all, such as the end of an array, belongs to the nearest.
    pub fn owner(&self, (section, offset): Place) -> Option<&Extent> {
        let extents = self.in_section(section);
        let before = extents.partition_point(|extent| extent.range.start as i64 <= offset as i64);
        let start = extents.get(before.saturating_sub(1))?.range.start;
        let nearest = &extents[extents.partition_point(|extent| extent.range.start < start)];
        let is_whole = nearest.range == (0..self.header(section).sh_size.get(LE));
        let owns = nearest.range.contains(&offset) || is_whole;
        (owns || self.is_code(section) || self.is_variable_section(section)).then_some(nearest)
    }
}
