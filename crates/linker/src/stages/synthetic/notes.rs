//! Makes the synthetic sections that are known before layout (`.interp`, the notes and `.comment`), and the
//! build ID.

use crate::base::key::bulk_hash;
use crate::config::LinkConfig;
use crate::model::properties::ObjectProperties;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::{BuildId, DynamicLinker, VERSION};
use relink_elf as elf;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;

/// Where the ID is in its note.
pub const BUILD_ID_OFFSET: u64 = 16;

fn note(owner: &[u8; 4], kind: u32, description: &[u8]) -> Vec<u8> {
    let mut bytes = [
        &4u32.to_le_bytes(),
        &(description.len() as u32).to_le_bytes(),
        &kind.to_le_bytes(),
        owner,
        description,
    ]
    .concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// The build ID is left as zeros, to be filled in once the output is hashed.
pub fn fixed_tables(config: &LinkConfig, properties: &ObjectProperties) -> Vec<(SyntheticSection, Vec<u8>)> {
    const NT_FDO_PACKAGING_METADATA: u32 = 0xcafe_1a7e;
    const GNU_PROPERTY_MEMORY_SEAL: u32 = 3;
    let settings = config.settings;
    let terminated = |text: &[u8]| [text, b"\0"].concat();
    let interpreter = match &settings.dynamic_linker {
        DynamicLinker::Default if !config.mode.is_shared => Some(config.arch.abi().dynamic_linker.as_bytes()),
        DynamicLinker::Path(path) if !config.mode.is_shared => Some(path.as_bytes()),
        _ => None,
    };
    // This property has no value, and its type sorts before all others.
    let seal = settings.memory_seal.then_some([GNU_PROPERTY_MEMORY_SEAL, 0]);
    // Each property is padded to the size of an address.
    let words = 2 + config.arch.encoding().address_size() as usize / 4;
    let properties: Vec<u8> = seal
        .into_iter()
        .flatten()
        .chain(properties.gnu.0.iter().flat_map(|&(kind, value)| [kind, 4, value, 0].into_iter().take(words)))
        .flat_map(u32::to_le_bytes)
        .collect();
    let build_id = build_id(&settings.build_id, 0);
    let package = settings.package_metadata.as_ref().map(|json| terminated(json.as_bytes()));
    [
        (SyntheticSection::Interp, interpreter.filter(|_| config.mode.is_dynamic).map(terminated)),
        (
            SyntheticSection::Properties,
            (!properties.is_empty()).then(|| note(b"GNU\0", elf::NT_GNU_PROPERTY_TYPE_0, &properties)),
        ),
        (
            SyntheticSection::BuildId,
            (!build_id.is_empty()).then(|| note(b"GNU\0", elf::NT_GNU_BUILD_ID, &vec![0; build_id.len()])),
        ),
        (SyntheticSection::Package, package.map(|json| note(b"FDO\0", NT_FDO_PACKAGING_METADATA, &json))),
        (SyntheticSection::Comment, Some(terminated(format!("Linker: {VERSION}").as_bytes()))),
    ]
    .into_iter()
    .filter_map(|(table, bytes)| Some((table, bytes?)))
    .collect()
}

/// What a run of bytes adds to the output's digest. The digest is a sum, so runs come in any order.
pub fn digest(offset: u64, bytes: &[u8]) -> u128 {
    bulk_hash(bytes, offset)
}

pub fn build_id(style: &BuildId, digest: u128) -> Vec<u8> {
    let stretch = |digest: u128, length| {
        (0..2).flat_map(|seed| bulk_hash(&digest.to_le_bytes(), seed).to_le_bytes()).take(length).collect()
    };
    match style {
        BuildId::None => Vec::new(),
        BuildId::Fixed(bytes) => bytes.clone(),
        BuildId::Hash(length) => stretch(digest, *length),
        BuildId::Uuid => stretch(digest, 16),
    }
}

/// What to add to the digest. A UUID is new for every link, even one that changes nothing.
pub fn salt(style: &BuildId) -> u128 {
    let random = || u128::from(RandomState::new().hash_one(0));
    if *style == BuildId::Uuid { random() << 64 | random() } else { 0 }
}
