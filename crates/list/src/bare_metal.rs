//! ELF on bare metal: slots alone, in flash. No RAM is used, so a walk finds key order by scanning.

pub use crate::elf::Slot;
use crate::view::List;

pub mod exported {
    pub use crate::elf::unit_hash;
    use crate::elf::{Bounds, Shape, Slot};

    /// The linker's bounds, which are null if a script placed the sections, and those that its sorting gives.
    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct Home(pub(super) [Sections; 2]);

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub(super) struct Sections(pub Bounds<Slot>, pub Bounds<Shape>);

    // SAFETY: it points to constants.
    unsafe impl Send for Home {}
    // SAFETY: as above.
    unsafe impl Sync for Home {}
}

#[doc(hidden)]
#[macro_export]
macro_rules! __holds {
    ($name:expr, $type:ty) => {
        $crate::__mark!("holds", $name, $type, "")
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __slot {
    ($name:expr, $list:ty, $entry:ident, $key:expr) => {
        $crate::__elf_slot!($name, $list, $entry, $key, []);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __home {
    ($name:ident, $type:ty) => { $crate::__home!(@ ::core::stringify!($name), $type) };
    (@ $name:expr, $type:ty) => {
        $crate::__walk!($name, $type,
            ::core::concat!(
                $crate::__home!(fence $name, "slotr~", "__relink_begin_"),
                $crate::__home!(fence $name, "slots.", "__relink_end_"),
                $crate::__home!(fence $name, "shapd~", "__relink_shapes_begin_"),
                $crate::__home!(fence $name, "shape.", "__relink_shapes_end_")),
            ::core::concat!("__relink_begin_", $name), ::core::concat!("__relink_end_", $name),
            ::core::concat!("__relink_shapes_begin_", $name), ::core::concat!("__relink_shapes_end_", $name))
    };
    (fence $name:expr, $section:literal, $symbol:literal) => {
        $crate::__text!(section ["\"relink_", $name, "_", $section, "\""] ["\"a\",%progbits"]
            ".balign 4\n", $crate::__text!(define $symbol, $name))
    };
}

fn slots(list: &List) -> &'static [Slot] {
    let [placed, sorted] = list.home.0;
    let exported::Sections(slots, shapes) = if placed.1.0.is_null() { sorted } else { placed };
    // SAFETY: the linker filled the bounds for this list.
    let (slots, shapes) = unsafe { (slots.records(), shapes.records()) };
    shapes.iter().for_each(|&shape| list.check(shape));
    slots
}

pub(crate) fn own_slots(list: &List) -> Option<&'static [Slot]> {
    Some(slots(list)).filter(|slots| slots.is_sorted_by_key(|slot| slot.key))
}

pub(crate) fn count(list: &List) -> usize {
    slots(list).len()
}

/// The key and position of the last slot taken.
#[derive(Clone, Copy, Default)]
pub struct Cursor(Option<(i32, usize)>);

impl Cursor {
    pub(crate) fn next_run(&mut self, list: &List, backward: bool) -> &'static [Slot] {
        let slots = slots(list);
        let ranks = slots.iter().enumerate().map(|(at, slot)| (slot.key, at));
        let left = ranks.filter(|&rank| self.0.is_none_or(|last| rank != last && (rank < last) == backward));
        let Some((_, at)) = (if backward { left.max() } else { left.min() }) else { return &[] };
        let is_sorted = own_slots(list).is_some();
        let joins = |slot: &&Slot| is_sorted || slot.key == slots[at].key;
        let run = match backward {
            true => at + 1 - slots[..=at].iter().rev().take_while(joins).count()..at + 1,
            false => at..at + slots[at..].iter().take_while(joins).count(),
        };
        let last = if backward { run.start } else { run.end - 1 };
        self.0 = Some((slots[last].key, last));
        &slots[run]
    }
}
