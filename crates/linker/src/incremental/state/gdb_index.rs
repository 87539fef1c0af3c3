//! What an update needs to know of `.gdb_index` besides its bytes: whose each unit is, and where its names and
//! address entries are.

use super::store::{Span, Store};
use crate::base::id::FileId;
use crate::full::link::Link;
use crate::stages::gdb_index::format::Shape;
use crate::stages::gdb_index::{FileIndex, IndexedUnit};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StoredIndex {
    pub shape: Shape,
    /// By number.
    pub units: Span<UnitRecord>,
    /// For each slot of the hash table, how many names are found only after passing it. A deleted name leaves a
    /// tombstone only while that is not zero, so the table never has to be built again.
    pub passes: Span<u32>,
    pub name_count: u32,
    /// How many slots have a name or a tombstone.
    pub used_slots: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct UnitRecord {
    /// Sorted by tag.
    pub names: Span<NameRecord>,
    /// The positions of its address entries, counted from the last of the section.
    pub addresses: Span<u32>,
    /// The tag of [`IndexedUnit::main`], or zero.
    pub main: u64,
    /// `NONE` for a spare number, whose entry is that of a filler.
    pub file: FileId,
    /// Its file's [`FileIndex::has_cross_references`], as zero or one.
    pub has_cross_references: u32,
}

impl UnitRecord {
    /// With no names or addresses yet.
    pub fn new(file: FileId, index: &FileIndex, unit: &IndexedUnit) -> Self {
        let main = unit.main.map_or(0, |(_, name)| name.tag);
        Self { main, file, has_cross_references: index.has_cross_references.into(), ..Self::default() }
    }

    pub fn spare() -> Self {
        Self { file: FileId::NONE, ..Self::default() }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct NameRecord {
    /// See [`crate::stages::gdb_index::Name::tag`].
    pub tag: u64,
    pub slot: u32,
}

impl StoredIndex {
    pub fn new(store: &mut Store, link: &Link) -> Option<Self> {
        let index = link.gdb_index.as_ref()?;
        let (mut units, mut next_address) = (Vec::new(), 0);
        for ((object, unit), slots) in index.units().zip(index.slots_by_unit()) {
            let names: Vec<_> =
                unit.names.iter().zip(slots).map(|(name, slot)| NameRecord { tag: name.tag, slot }).collect();
            let addresses: Vec<u32> = (next_address..).take(unit.address_count()).collect();
            next_address += addresses.len() as u32;
            let record =
                UnitRecord::new(link.analysis.resolution.objects[object].id, &index.files[object], unit);
            units.push(UnitRecord { names: store.put(&names), addresses: store.put(&addresses), ..record });
        }
        let (units, passes, name_count) =
            (store.put(&units), store.put(&index.passes), index.name_count() as u32);
        Some(Self { shape: index.shape, units, passes, name_count, used_slots: name_count })
    }
}
