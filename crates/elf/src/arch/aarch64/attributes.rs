//! Build attributes, by which newer compilers mark BTI, PAC and GCS in place of a GNU property note.
//!
//! After its name, a subsection has a byte that says whether it is optional, a byte for the type of its values,
//! and then pairs of a tag and a value.

use crate::attributes::for_each_subsection;
use crate::properties::GnuProperties;
use crate::records::{GNU_PROPERTY_AARCH64_FEATURE_1_AND, SHT_AARCH64_ATTRIBUTES};
use gimli::{EndianSlice, LittleEndian, Reader};

/// The subsection's name. Its tags 0 to 2 are the numbers of the property's bits.
const FEATURES: &[u8] = b"aeabi_feature_and_bits";

pub fn read_attributes(section_type: u32, section: &[u8], properties: &mut GnuProperties) -> Option<()> {
    if section_type != SHT_AARCH64_ATTRIBUTES {
        return Some(());
    }
    for_each_subsection(section, FEATURES, |body| {
        let mut pairs = EndianSlice::new(body.get(2..)?, LittleEndian);
        while !pairs.is_empty() {
            if let (tag @ 0..=2, 1) = (pairs.read_uleb128().ok()?, pairs.read_uleb128().ok()?) {
                properties.add(GNU_PROPERTY_AARCH64_FEATURE_1_AND, 1 << tag);
            }
        }
        Some(())
    })
}
