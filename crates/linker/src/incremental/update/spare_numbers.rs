//! Keeps debug units out of the gaps in which `.gdb_index` has no number for them: see [`super::gdb_index::numbers`].

use crate::incremental::state::State;
use crate::incremental::state::units::UnitSlot;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::gdb_index::format;
use foldhash::HashMap;

/// How many numbers there are for units that move into each gap, by the gap's end in `.debug_info`.
pub struct Spares(HashMap<u32, usize>);

impl Spares {
    /// `gaps` include the old slots of the files that move. `None` if any unit may go anywhere.
    pub fn new(state: &State, image: &[u8], gaps: &[UnitSlot]) -> Option<Self> {
        let records = state.store.slice(state.root.gdb_index?.units);
        records.iter().find(|record| record.has_cross_references != 0)?;
        let (mut entries, _) =
            format::read_units(state.root.layout.table_bytes(SyntheticSection::GdbUnits, image));
        entries.retain(|entry| entry.signature().is_none());
        let before = |offset: u32| entries.partition_point(|entry| entry.offset() < offset.into());
        Some(Self(gaps.iter().map(|gap| (gap.end[0], before(gap.end[0]) - before(gap.start[0]))).collect()))
    }

    /// Whether `count` compile units can go in a gap. If they fill it, no filler is left for spares to list.
    pub fn admit(&self, gap: &UnitSlot, count: usize, is_filled: bool) -> bool {
        self.0.get(&gap.end[0]).is_some_and(|&spares| spares == count || spares > count && !is_filled)
    }

    pub fn take(&mut self, gap: &UnitSlot, count: usize) {
        self.0.entry(gap.end[0]).and_modify(|spares| *spares -= count);
    }
}
