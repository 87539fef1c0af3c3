//! Makes fillers: valid records that mean nothing, for the holes that updates leave.
//!
//! Loaders, unwinders and debuggers read many sections as an unbroken series of records, and would stop or
//! fail at a stretch of zeros.

use crate::base::id::PartId;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use crate::stages::layout::filler_abbreviations::{
    TYPE, TYPE_UNIT, UNIT, WITH_ADDRESSES, WITH_LOCATION, WITH_STRINGS,
};
use crate::stages::layout::reserve::UNIT_SECTIONS;
use gimli::constants::*;
use relink_elf as elf;
use std::ops::Range;

/// A record of `size` bytes: its length in 32 bits, then `head`, then the byte `rest` repeated.
fn record(size: u64, head: &[&[u8]], rest: u8) -> Vec<u8> {
    let mut bytes = vec![rest; size as usize];
    let head = [&word(size - 4)[..], &head.concat()].concat();
    bytes[..head.len()].copy_from_slice(&head);
    bytes
}

fn word(value: u64) -> [u8; 4] {
    (value as u32).to_le_bytes()
}

/// The filler of a hole in one section. Holes in [`UNIT_SECTIONS`] are filled together, by [`render_unit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    /// The section's padding byte.
    Padding,
    /// Relative relocations of the GOT's first slot, which nothing reads. `R_*_NONE` will not do: the dynamic
    /// linker takes the first `DT_RELACOUNT` entries to be relative, and tools object to it elsewhere.
    Relocations,
    /// Nameless `STT_FILE` symbols.
    LocalSymbols,
    /// A CIE that no FDE uses. Zeros would end the section.
    EhFrame,
    DebugFrames,
    TypeUnit,
    /// A DWARF 5 header, then empty lists.
    RangeLists,
    /// One entry with a name of spaces: the table must end where its length says.
    PublicNames,
    /// One definition of a macro whose name is spaces.
    Macros,
}

impl Filler {
    pub fn of(layout: &Layout, part: PartId) -> Self {
        match SyntheticSection::of(part) {
            Some(SyntheticSection::RelaDynRelative | SyntheticSection::RelaDynSymbol) => {
                return Self::Relocations;
            }
            Some(SyntheticSection::LocalSymbols) => return Self::LocalSymbols,
            Some(SyntheticSection::EhFrame) => return Self::EhFrame,
            _ => {}
        }
        match layout.section_of(part).map_or(&[][..], |section| &section.name) {
            b".debug_types" => Self::TypeUnit,
            b".debug_frame" => Self::DebugFrames,
            b".debug_macro" => Self::Macros,
            b".debug_rnglists" => Self::RangeLists,
            b".debug_pubnames" | b".debug_pubtypes" | b".debug_gnu_pubnames" | b".debug_gnu_pubtypes" => {
                Self::PublicNames
            }
            _ => Self::Padding,
        }
    }

    /// The smallest hole that this filler can fill. No smaller one may be left.
    pub fn min_size(self) -> u64 {
        match self {
            Self::Padding | Self::Relocations | Self::LocalSymbols => 1,
            Self::Macros => 8,
            Self::EhFrame | Self::DebugFrames | Self::RangeLists => 16,
            Self::PublicNames => 18,
            Self::TypeUnit => 33,
        }
    }

    pub fn render(self, config: &LinkConfig, layout: &Layout, part: PartId, hole: Range<u64>) -> Vec<u8> {
        let encoding = config.arch.encoding();
        let size = hole.end - hole.start;
        match self {
            Self::Padding => {
                vec![layout.section_of(part).map_or(0, |section| section.padding(config.arch)); size as usize]
            }
            Self::Relocations => {
                let relocation =
                    elf::relocation(layout.bases.got_slot(0), config.arch.abi().dynamic.relative, 0, 0);
                encoding.encode_one(&relocation).repeat((size / encoding.relocation_size()) as usize)
            }
            Self::LocalSymbols => {
                let symbol =
                    elf::symbol(0, elf::symbol_info(elf::STB_LOCAL, elf::STT_FILE), 0, elf::SHN_ABS, 0, 0);
                encoding.encode_one(&symbol).repeat((size / encoding.symbol_size()) as usize)
            }
            // An id, version 1, no augmentation, two alignment factors and a register; then DW_CFA_nop.
            Self::EhFrame => record(size, &[&[0; 4], &[1, 0, 1, 1, 0]], 0),
            Self::DebugFrames => record(size, &[&[0xff; 4], &[1, 0, 1, 1, 0]], 0),
            // Version 4, the abbreviations' offset, the address size, a signature of its own, and its type's offset.
            Self::TypeUnit => {
                let header = [&[4, 0, 0, 0, 0, 0, 8][..], &(!hole.start).to_le_bytes(), &word(26)].concat();
                record(size, &[&header, &[TYPE_UNIT], &LANGUAGE, &[TYPE], &word(size - 32)], 0)
            }
            Self::RangeLists => record(size, &[&[5, 0, 8, 0]], 0),
            Self::PublicNames if size < 24 => record(size, &[&[2, 0]], 0),
            Self::PublicNames => {
                let mut bytes = record(size, &[&[2, 0], &[0; 8], &word(11)], b' ');
                bytes[size as usize - 5..].fill(0);
                bytes
            }
            // Version 4 with no flags, an opcode and a line; then the text, and the end of the unit.
            Self::Macros => {
                [&[4, 0, 0, DW_MACRO_define.0, 0][..], &vec![b' '; size as usize - 7], &[0, 0]].concat()
            }
        }
    }
}

/// The language of a filler unit: assembly, for which debuggers expect no types or functions.
const LANGUAGE: [u8; 2] = DW_LANG_Mips_Assembler.0.to_le_bytes();

/// What gcc calls a unit that stands for no source file. abidw fails on a second unit with no name.
const UNIT_NAME: &[u8] = b"<artificial>\0";

/// A number for each of [`UNIT_SECTIONS`].
pub type PerUnitSection = [u32; UNIT_SECTIONS.len()];

/// Whether [`render_unit`] can fill a gap of these sizes. It can fill the least that a compiler writes.
pub fn can_fill_unit(sizes: PerUnitSection, has_offsets: bool) -> bool {
    let [info, ranges, lines, strings, addresses, locations, location_lists, names] = sizes;
    let fits = |size: u32, min: u32, step: u32| size == 0 || size >= min && size.is_multiple_of(step);
    let attributes = 12 * (locations + location_lists).min(1) + 4 * addresses.min(1) + 4 * strings.min(1);
    info >= 20 + UNIT_NAME.len() as u32 + attributes
        && fits(ranges, 32, 16)
        && fits(lines, 32, 1)
        && fits(strings, 8, 4)
        && fits(addresses, 8, 8)
        && fits(locations, 35, 1)
        && fits(location_lists, if has_offsets { 22 } else { 18 }, 1)
        && fits(names, 48, 1)
}

/// Fills a gap between two files' debug info. `.debug_info` gets one empty compile unit, and each of the
/// other [`UNIT_SECTIONS`] a filler that belongs to it. They need a unit, because readelf warns of location
/// lists and addresses that no unit points to, and gdb ignores all of `.debug_aranges` unless each set there
/// names a unit of its own.
///
/// `has_offsets` says whether the first contribution to `.debug_loclists` has a table of offsets. readelf
/// expects all others to do the same.
pub fn render_unit(
    starts: PerUnitSection,
    sizes: PerUnitSection,
    has_offsets: bool,
) -> [Vec<u8>; UNIT_SECTIONS.len()] {
    let offsets = if has_offsets { [word(1), word(4)].concat() } else { word(0).to_vec() };
    let lists_header_size = 8 + offsets.len() as u64;
    let [unit, _, _, strings_start, addresses_start, locations_start, lists_start, _] = starts.map(u64::from);
    let [info, ranges, lines, strings, addresses, locations, lists, names] = sizes.map(u64::from);
    let unless_empty =
        |size: u64, render: &dyn Fn() -> Vec<u8>| if size == 0 { Vec::new() } else { render() };

    // The unit's version says which of the two sections its location list is in.
    let is_version_5 = lists > 0 || addresses > 0 || strings > 0;
    let location = match is_version_5 {
        true => (lists > 0).then_some(lists_start + lists_header_size),
        false => (locations > 0).then_some(locations_start),
    };
    let address_base = (addresses > 0).then_some(addresses_start + 8);
    let string_base = (strings > 0).then_some(strings_start + 8);
    let code = UNIT
        + string_base.map_or(0, |_| WITH_STRINGS)
        + location.map_or(0, |_| WITH_LOCATION)
        + address_base.map_or(0, |_| WITH_ADDRESSES);
    let header: &[u8] =
        if is_version_5 { &[5, 0, DW_UT_compile.0, 8, 0, 0, 0, 0] } else { &[4, 0, 0, 0, 0, 0, 8] };
    let location = location.into_iter().flat_map(|list| [0, 0, list]);
    let tail: Vec<u8> = location
        .chain(address_base)
        .chain(string_base)
        .flat_map(word)
        .chain(UNIT_NAME.iter().copied())
        .chain(LANGUAGE)
        .collect();
    let block = info - (4 + header.len() + 1 + 4 + tail.len()) as u64;
    let mut entry = record(info, &[header, &[code], &word(block)], 0);
    entry[info as usize - tail.len()..].copy_from_slice(&tail);
    [
        entry,
        unless_empty(ranges, &|| {
            // Empty ranges at address 1, up to the terminator.
            let mut bytes = record(ranges, &[&[2, 0], &word(unit), &[8, 0]], 0);
            bytes[16..ranges as usize - 16].iter_mut().step_by(16).for_each(|address| *address = 1);
            bytes
        }),
        // Version 4 with no files, then an opcode that makes no row.
        unless_empty(lines, &|| {
            let opcode_lengths = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
            let header: [&[u8]; 5] = [&[4, 0], &word(20), &[1, 1, 1, 0xfb, 14, 13], &opcode_lengths, &[0, 0]];
            record(lines, &header, DW_LNS_negate_stmt.0)
        }),
        unless_empty(strings, &|| record(strings, &[&[5, 0, 0, 0]], 0)),
        unless_empty(addresses, &|| record(addresses, &[&[5, 0, 8, 0]], 0)),
        unless_empty(locations, &|| {
            let head =
                |length: u64| [&0u64.to_le_bytes()[..], &1u64.to_le_bytes(), &word(length)[..2]].concat();
            [idle_locations(locations - 16, head), vec![0; 16]].concat()
        }),
        unless_empty(lists, &|| {
            // The length is a LEB128 number. A small gap has room only for the shortest kind of entry.
            let head = |length: u64| {
                if lists < 32 {
                    return vec![DW_LLE_offset_pair.0, 0, 1, length as u8];
                }
                let length = [length as u8 | 0x80, (length >> 7) as u8 | 0x80, (length >> 14) as u8];
                [&[DW_LLE_start_length.0][..], &0u64.to_le_bytes(), &[1], &length].concat()
            };
            let entries = idle_locations(lists - lists_header_size - 1, head);
            record(lists, &[&[5, 0, 8, 0], &offsets, &entries], DW_LLE_end_of_list.0)
        }),
        // One unit and no names, in one empty bucket, and an abbreviation table of zeros.
        unless_empty(names, &|| {
            let counts = [1, 0, 0, 1, 0, names - 44, 0, unit].map(word);
            record(names, &[&[5, 0, 0, 0], counts.as_flattened()], 0)
        }),
    ]
}

/// `size` bytes of location list entries whose expressions are all `DW_OP_nop`. `head` gives the bytes that
/// precede an expression of a given length. There are enough entries to keep each length within 16 bits.
fn idle_locations(size: u64, head: impl Fn(u64) -> Vec<u8>) -> Vec<u8> {
    let count = size.div_ceil(u16::MAX.into());
    let mut bytes = Vec::with_capacity(size as usize);
    for index in 0..count {
        let length = (size + index) / count - head(0).len() as u64;
        bytes.extend(head(length));
        bytes.resize(bytes.len() + length as usize, DW_OP_nop.0);
    }
    bytes
}
