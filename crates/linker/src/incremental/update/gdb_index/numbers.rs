//! Numbers the units. A unit that gets another number has to have it changed under each of its names.
//!
//! As a rule the list may be in any order, so a unit keeps its number wherever it moves. But while any units have
//! [`FileIndex::has_cross_references`], the list has to be in the order of the offsets. A unit that moves then leaves
//! its number behind as a *spare*, which lists the filler in the gap, and takes a spare or a new number where it
//! goes. `spare_numbers.rs` keeps units out of gaps that lack the numbers, so the units that stay need none changed.
//!
//! [`FileIndex::has_cross_references`]: crate::stages::gdb_index::FileIndex::has_cross_references

use super::{Unit, Units};
use crate::incremental::state::State;
use crate::incremental::state::gdb_index::UnitRecord;
use crate::incremental::state::units::UnitSlot;
use crate::stages::gdb_index::format::UnitEntry;

/// Puts `units.all` in the order of their new numbers, and sets `units.numbers`.
pub(super) fn assign(state: &State, units: &mut Units, old_entries: &[UnitEntry]) {
    let all = std::mem::take(&mut units.all);
    let is_sorted = all.iter().any(|unit| unit.record.has_cross_references != 0);
    let (compile_units, type_units) = all.into_iter().partition(|unit| unit.entry.signature().is_none());
    if is_sorted {
        append_in_order(&mut units.all, compile_units, old_entries, state.store.slice(state.root.unit_gaps));
    } else {
        append(&mut units.all, compile_units);
    }
    append(&mut units.all, type_units);
    units.numbers = vec![0; old_entries.len()];
    for (number, unit) in (0..).zip(&units.all) {
        unit.old.inspect(|&old| units.numbers[old as usize] = number);
    }
}

/// Each unit keeps its old number if that is among those that are given out here.
fn append<'a>(list: &mut Vec<Unit<'a>>, units: Vec<Unit<'a>>) {
    let mut places: Vec<Option<Unit>> = units.iter().map(|_| None).collect();
    let mut others = Vec::new();
    for unit in units {
        match unit.old.and_then(|old| places.get_mut((old as usize).checked_sub(list.len())?)) {
            Some(place) => *place = Some(unit),
            None => others.push(unit),
        }
    }
    list.extend(places.into_iter().filter_map(|place| place.or_else(|| others.pop())));
}

fn append_in_order<'a>(
    list: &mut Vec<Unit<'a>>,
    mut units: Vec<Unit<'a>>,
    old_entries: &[UnitEntry],
    gaps: &[UnitSlot],
) {
    units.sort_by_key(|unit| unit.entry);
    let mut gaps = gaps.iter().map(filler).peekable();
    for unit in units {
        let offset = unit.entry.offset();
        let gap_before = std::iter::from_fn(|| gaps.next_if(|gap| gap.offset() < offset)).last();
        let kept = unit.old.filter(|&old| old_entries[old as usize].offset() == offset);
        if let Some((gap, number)) = gap_before.zip(kept) {
            list.extend((list.len()..number as usize).map(|_| Unit::new(gap, None, UnitRecord::spare())));
        }
        list.push(unit);
    }
}

/// The entry of the filler in a gap.
pub fn filler(gap: &UnitSlot) -> UnitEntry {
    UnitEntry::Compile { offset: gap.start[0].into(), length: gap.sizes()[0].into() }
}
