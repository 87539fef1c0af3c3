//! What fills a hole, so that every section stays a series of valid records.

use crate::elf::{self, RELOCATION_SIZE, SYMBOL_SIZE};
use crate::id::PartId;
use crate::layout::tables::Table;
use crate::layout::{Layout, Place};
use crate::rules::Rules;
use crate::synthetic::got::idle_relocation;
use gimli::constants::*;

/// The start of `.debug_abbrev`: a childless unit whose one attribute swallows the rest of the unit.
const ABBREVIATIONS: &[u8] =
    &[1, DW_TAG_compile_unit.0 as u8, DW_CHILDREN_no.0, 0xff, 0x7f, DW_FORM_block4.0 as u8, 0, 0, 0];

/// readelf objects to a unit whose block is empty.
const EMPTY_UNIT_SIZE: u64 = 20;

/// What a section starts with, for its fillers' sake. gdb ignores all of `.debug_aranges` unless each
/// set names a unit of its own, so `.debug_info` starts with empty units for the holes there to name.
pub fn head_size(section: &str, files: usize) -> u64 {
    match section {
        ".debug_abbrev" => ABBREVIATIONS.len() as u64,
        ".debug_info" => (16 + files as u64 / 4) * EMPTY_UNIT_SIZE,
        _ => 0,
    }
}

/// The part that an unloaded section consists of, and where that is.
fn part_named(layout: &Layout, name: &[u8]) -> Option<(PartId, Place)> {
    let parts = (0..).map(PartId).zip(layout.places.iter().copied());
    parts.into_iter().find(|&(part, place)| {
        place.head > 0 && layout.section_of(part).is_some_and(|section| section.name == name)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    /// The section's padding byte.
    Padding,
    /// See [`idle_relocation`].
    Relative,
    /// A nameless `STT_FILE` symbol.
    LocalSymbol,
    /// A CIE that no FDE uses. Zeros would end the section.
    Frames,
    DebugFrames,
    Unit,
    TypeUnit,
    Lines,
    AddressRanges,
    /// A DWARF 5 header with this many bytes after its length and version, then zeros.
    Header(&'static [u8]),
    Names,
    /// One entry with a name of spaces: the table must end where its length says.
    PublicNames,
    /// One list of DWARF 4, whose expressions do nothing.
    Locations,
}

impl Filler {
    pub fn of(layout: &Layout, part: PartId) -> Self {
        match Table::of(part) {
            Some(Table::Relative | Table::GotRelocations | Table::Symbolic) => return Self::Relative,
            Some(Table::Locals) => return Self::LocalSymbol,
            Some(Table::Frames) => return Self::Frames,
            _ => {}
        }
        match layout.section_of(part).map_or(&[][..], |section| &section.name) {
            b".debug_info" => Self::Unit,
            b".debug_types" => Self::TypeUnit,
            b".debug_line" => Self::Lines,
            b".debug_aranges" => Self::AddressRanges,
            b".debug_frame" => Self::DebugFrames,
            b".debug_loc" => Self::Locations,
            b".debug_names" => Self::Names,
            b".debug_rnglists" | b".debug_loclists" => Self::Header(&[8, 0, 0, 0, 0, 0]),
            b".debug_addr" => Self::Header(&[8, 0]),
            b".debug_str_offsets" => Self::Header(&[0, 0]),
            b".debug_pubnames" | b".debug_pubtypes" | b".debug_gnu_pubnames" | b".debug_gnu_pubtypes" => {
                Self::PublicNames
            }
            _ => Self::Padding,
        }
    }

    /// No hole is left that is smaller than this.
    pub fn least_size(self) -> u64 {
        match self {
            Self::Padding | Self::Relative | Self::LocalSymbol => 1,
            Self::Frames | Self::DebugFrames | Self::Header(_) => 16,
            Self::Unit => EMPTY_UNIT_SIZE,
            Self::PublicNames => 18,
            Self::Locations => 34,
            Self::Lines | Self::AddressRanges | Self::TypeUnit => 32,
            Self::Names => 48,
        }
    }

    /// Whether a hole is one record, which has to be written again when the hole changes size.
    pub fn is_record(self) -> bool {
        self.least_size() > 1
    }

    /// What fills the unused end of a part. Only some parts show theirs.
    pub fn for_reserve(self) -> Self {
        if self.is_record() { Self::Padding } else { self }
    }

    /// Where it names one of the empty units. Each hole names another.
    pub fn unit_field(self) -> Option<usize> {
        match self {
            Self::AddressRanges => Some(6),
            Self::Names => Some(36),
            _ => None,
        }
    }

    /// How many holes a part can have.
    pub fn most_holes(self, layout: &Layout) -> usize {
        let units =
            || part_named(layout, b".debug_info").map_or(0, |(_, place)| place.head / EMPTY_UNIT_SIZE);
        if self.unit_field().is_some() { units() as usize } else { usize::MAX }
    }

    /// For the part's hole of this index.
    pub fn render_hole(
        self,
        rules: &Rules,
        layout: &Layout,
        part: PartId,
        size: u64,
        index: usize,
    ) -> Vec<u8> {
        let mut bytes = self.render(rules, layout, part, size);
        if let Some(field) = self.unit_field() {
            bytes[field..field + 4].copy_from_slice(&(index as u32 * EMPTY_UNIT_SIZE as u32).to_le_bytes());
        }
        bytes
    }

    pub fn render(self, rules: &Rules, layout: &Layout, part: PartId, size: u64) -> Vec<u8> {
        let record = |head: &[&[u8]], rest: u8| {
            let mut bytes = [&((size - 4) as u32).to_le_bytes()[..], &head.concat()].concat();
            bytes.resize(size as usize, rest);
            bytes
        };
        let word = |value: u64| (value as u32).to_le_bytes();
        match self {
            Self::Padding => {
                vec![layout.section_of(part).map_or(0, |section| section.padding(rules.arch)); size as usize]
            }
            Self::Relative => {
                let relocation = idle_relocation(rules.mode, &layout.anchors);
                elf::bytes_of(&relocation).repeat((size / RELOCATION_SIZE) as usize)
            }
            Self::LocalSymbol => {
                let symbol =
                    elf::symbol(0, elf::symbol_info(elf::STB_LOCAL, elf::STT_FILE), 0, elf::SHN_ABS, 0, 0);
                elf::bytes_of(&symbol).repeat((size / SYMBOL_SIZE) as usize)
            }
            // An id, version 1, no augmentation, two alignment factors and a register; then DW_CFA_nop.
            Self::Frames => record(&[&[0; 4], &[1, 0, 1, 1, 0]], 0),
            Self::DebugFrames => record(&[&[0xff; 4], &[1, 0, 1, 1, 0]], 0),
            // Version 4, the abbreviations at offset 0, the address size; then the one entry.
            Self::Unit => record(&[&[4, 0], &[0; 4], &[8, 1], &word(size - 16)], 0),
            Self::TypeUnit => {
                record(&[&[4, 0], &[0; 4], &[8], &[0; 8], &word(23), &[1], &word(size - 28)], 0)
            }
            // Version 4 with no files, then an opcode that makes no row.
            Self::Lines => record(
                &[
                    &[4, 0],
                    &word(20),
                    &[1, 1, 1, 0xfb, 14, 13],
                    &[0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1],
                    &[0, 0],
                ],
                DW_LNS_negate_stmt.0,
            ),
            Self::AddressRanges => {
                // Empty ranges at address 1, up to the terminator.
                let mut bytes = record(&[&[2, 0], &[0; 4], &[8, 0]], 0);
                bytes[16..size as usize - 16].iter_mut().step_by(16).for_each(|address| *address = 1);
                bytes
            }
            Self::Header(rest) => record(&[&[5, 0], rest], 0),
            // One empty unit and no names, in one empty bucket, and an abbreviation table of zeros.
            Self::Names => {
                record(&[&[5, 0, 0, 0], &word(1), &[0; 8], &word(1), &word(0), &word(size - 44), &word(0)], 0)
            }
            Self::PublicNames if size < 24 => record(&[&[2, 0]], 0),
            Self::PublicNames => {
                let mut bytes = record(&[&[2, 0], &[0; 8], &word(11)], b' ');
                bytes[size as usize - 5..].fill(0);
                bytes
            }
            Self::Locations => {
                // Entries of equal size, since an expression's length has 16 bits; then the terminator.
                let count = (size - 16).div_ceil(u16::MAX.into());
                let entry = |index| {
                    let length = (size - 16 + index) / count - 18;
                    let head = [&0u64.to_le_bytes()[..], &1u64.to_le_bytes(), &(length as u16).to_le_bytes()];
                    [head.concat(), vec![DW_OP_nop.0; length as usize]].concat()
                };
                (0..count).flat_map(entry).chain([0; 16]).collect()
            }
        }
    }
}

/// What a first link writes besides the program, each with its file offset.
pub fn initial(rules: &Rules, layout: &Layout) -> Vec<(u64, Vec<u8>)> {
    let reserves =
        [Table::Relative, Table::Locals].into_iter().filter(|&table| layout.has(table)).filter_map(|table| {
            let (part, place) = (table.part(), layout.place(table.part()));
            Some((
                layout.file_offset(part, place.end)?,
                Filler::of(layout, part).render(rules, layout, part, place.limit - place.end),
            ))
        });
    let head = |name: &[u8], record: &dyn Fn(PartId) -> Vec<u8>| {
        let (part, place) = part_named(layout, name)?;
        let record = record(part);
        Some((layout.file_offset(part, place.start)?, record.repeat(place.head as usize / record.len())))
    };
    let abbreviations = head(b".debug_abbrev", &|_| ABBREVIATIONS.to_vec());
    let units = head(b".debug_info", &|part| Filler::Unit.render(rules, layout, part, EMPTY_UNIT_SIZE));
    reserves.chain(abbreviations).chain(units).collect()
}
