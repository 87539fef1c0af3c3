//! What fills a hole, so that every section stays a series of valid records.

use crate::elf::{self, RELOCATION_SIZE, SYMBOL_SIZE};
use crate::id::PartId;
use crate::layout::Layout;
use crate::layout::tables::Table;
use crate::rules::Rules;
use gimli::constants::*;

/// The start of `.debug_abbrev`: a childless unit whose one attribute swallows the rest of the unit.
pub const ABBREVIATIONS: &[u8] =
    &[1, DW_TAG_compile_unit.0 as u8, DW_CHILDREN_no.0, 0xff, 0x7f, DW_FORM_block4.0 as u8, 0, 0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    /// The section's padding byte.
    Padding,
    /// A relative relocation of the GOT's scratch slot: among the first, any other type is fatal.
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
            Some(Table::Relative) => return Self::Relative,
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
            Self::Frames | Self::DebugFrames | Self::Unit | Self::Header(_) => 16,
            Self::PublicNames => 18,
            Self::Locations => 34,
            Self::Lines | Self::AddressRanges | Self::TypeUnit => 32,
            Self::Names => 44,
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
                let relocation =
                    elf::relocation(layout.anchors.got_slot(0), rules.arch.abi().dynamic.relative, 0, 0);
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
            // No units and no names, in one empty bucket, and an abbreviation table of zeros.
            Self::Names => {
                record(&[&[5, 0, 0, 0], &[0; 12], &word(1), &word(0), &word(size - 40), &word(0)], 0)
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
    let abbreviations = layout
        .sections
        .iter()
        .find(|section| section.name == b".debug_abbrev" && section.capacity > section.size);
    reserves.chain(abbreviations.map(|section| (section.offset, ABBREVIATIONS.to_vec()))).collect()
}
