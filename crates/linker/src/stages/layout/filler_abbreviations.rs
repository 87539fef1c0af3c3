//! The DWARF abbreviations that an output with reserves has at the start of `.debug_abbrev`. The fillers that
//! updates put in debug info use them: see `incremental/fillers.rs`.

use super::Layout;
use crate::model::synthetic_section::SyntheticSection;
use gimli::constants::*;

/// The DWARF abbreviation codes of fillers. A compile unit's code is `UNIT` plus each `WITH_*` that applies.
pub const UNIT: u8 = 1;
pub const WITH_LOCATION: u8 = 1;
pub const WITH_ADDRESSES: u8 = 2;
pub const WITH_STRINGS: u8 = 4;
pub const TYPE_UNIT: u8 = 9;
pub const TYPE: u8 = 10;

/// The fillers' abbreviations, with which `.debug_abbrev` starts. A filler is stretched to the size of its
/// hole by a block in `DW_AT_const_value`. dwz rejects a block that ends its unit, so something always
/// follows it.
fn abbreviation_table() -> Vec<u8> {
    let padding = [DW_AT_const_value.0 as u8, DW_FORM_block4.0 as u8];
    let language = [DW_AT_language.0 as u8, DW_FORM_data2.0 as u8];
    let mut table = Vec::new();
    for variant in 0..8 {
        table.extend([UNIT + variant, DW_TAG_compile_unit.0 as u8, DW_CHILDREN_no.0]);
        table.extend(padding);
        if variant & WITH_LOCATION != 0 {
            // A location list counts from its unit's lowest address.
            table.extend([
                DW_AT_low_pc.0 as u8,
                DW_FORM_addr.0 as u8,
                DW_AT_location.0 as u8,
                DW_FORM_sec_offset.0 as u8,
            ]);
        }
        if variant & WITH_ADDRESSES != 0 {
            table.extend([DW_AT_addr_base.0 as u8, DW_FORM_sec_offset.0 as u8]);
        }
        if variant & WITH_STRINGS != 0 {
            table.extend([DW_AT_str_offsets_base.0 as u8, DW_FORM_sec_offset.0 as u8]);
        }
        table.extend([[DW_AT_name.0 as u8, DW_FORM_string.0 as u8], language, [0, 0]].as_flattened());
    }
    table.extend([TYPE_UNIT, DW_TAG_type_unit.0 as u8, DW_CHILDREN_yes.0, language[0], language[1], 0, 0]);
    table.extend([TYPE, DW_TAG_unspecified_type.0 as u8, DW_CHILDREN_no.0, padding[0], padding[1], 0, 0, 0]);
    table
}

/// How many bytes the fillers need at the start of an output section.
pub fn own_size(section: &str) -> u64 {
    if section == ".debug_abbrev" { abbreviation_table().len() as u64 } else { 0 }
}

/// The fillers' abbreviations with their file offset, if the output has room for them.
pub fn render(layout: &Layout) -> Option<(u64, Vec<u8>)> {
    let section = layout
        .part_extents
        .iter()
        .skip(SyntheticSection::ALL.len())
        .find(|extent| extent.own_size > 0 && extent.start == 0)?
        .section?;
    Some((layout.sections[section].offset, abbreviation_table()))
}
