//! ELF on bare metal: slots alone, in flash. A walk keeps no state but its own, so it finds key order by
//! scanning: one pass if the slots are in order, or else a pass for each key.

pub use crate::elf::Slot;
use crate::elf::{Bounds, Shape};
use crate::list::List;
use crate::macros::Declared;
use exported::Found;

pub mod exported {
    pub use crate::elf::{holds, unit_hash};

    /// What a walker's assembly stores.
    #[repr(C)]
    pub struct Found {
        /// The linker's bounds, which are null if the script placed the sections.
        pub(super) by_linker: super::Sections,
        /// The walker's empty sections, which the script sorted to either side.
        pub(super) by_fences: super::Sections,
    }
}

#[repr(C)]
struct Sections {
    slots: Bounds<Slot>,
    shapes: Bounds<Shape>,
}

#[doc(hidden)]
#[macro_export]
macro_rules! __holds {
    ($list:ident) => {
        $crate::__mark!([] [
            $crate::__elf!(once [$crate::__elf!(shape)] $crate::__elf!(shape_record)),
            $crate::__elf!(marker "holds")])
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __walks {
    ($list:ident) => {
        $crate::__mark!([] [
            $crate::__elf!(once [$crate::__elf!(shape)] $crate::__elf!(shape_record)),
            $crate::__elf!(marker "walks",
                $crate::__walks!(fence "slotr~", "begin"), $crate::__walks!(fence "slots.", "end"),
                $crate::__walks!(fence "shapd~", "shapes_begin"), $crate::__walks!(fence "shape.", "shapes_end")),
            $crate::__elf!(weak_bounds "slots" "shape"),
            $crate::__elf!(found $list, $crate::__found_section!(),
                ".dc.a __start_relink_\\name\\()_slots,__stop_relink_\\name\\()_slots,\
                 __start_relink_\\name\\()_shape,__stop_relink_\\name\\()_shape,__relink_begin_\\name,\
                 __relink_end_\\name,__relink_shapes_begin_\\name,__relink_shapes_end_\\name\n")])
    };
    (fence $section:literal, $symbol:literal) => {
        ::core::concat!(".pushsection \"relink_\\name\\()_", $section, "\",\"a\",%progbits\n.balign 4\n",
            $crate::__elf!(define "__relink_", $symbol, "_\\name"), ".popsection\n")
    };
}

/// A microcontroller's image has fixed addresses, so they can stay in flash.
#[cfg(all(target_os = "none", target_pointer_width = "32"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __found_section {
    () => {
        ".rodata.relink_found,\"aG\""
    };
}

/// Other images may be relocated when they start.
#[cfg(not(all(target_os = "none", target_pointer_width = "32")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __found_section {
    () => {
        $crate::__elf!(relocated)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __slot {
    ($list:ty, $entry:path, $key:expr) => {
        $crate::__elf_slot!($list, $entry, $key, []
            ".pushsection relink_\\name\\()_slots,\"aR\",%progbits\n.balign 4\n.long {entry}-.,{key}\n.popsection\n");
    };
}

/// A list of its own for each declaration would double the slots in flash, so a name has only one.
#[doc(hidden)]
#[macro_export]
macro_rules! __only_once {
    ($digits:expr, $id:expr) => {
        $crate::__elf_only_once!($digits, $id, "");
    };
}

/// The slots of a view, in the linker's order.
#[derive(Clone, Copy)]
pub(crate) struct Slots(&'static [Slot]);

impl Slots {
    /// # Safety
    /// `found` must be that of `L`.
    #[inline]
    pub unsafe fn all<L: Declared>(found: &Found) -> Self {
        let sections = if found.by_linker.shapes.0.is_null() { &found.by_fences } else { &found.by_linker };
        // SAFETY: the linker filled the bounds for this list.
        let shapes = unsafe { sections.shapes.records() };
        // The walker has a shape of its own, so there is always one between fences that were sorted.
        assert!(!shapes.is_empty(), "the linker script must say KEEP(*(SORT_BY_NAME(relink_*)))");
        shapes.iter().for_each(|&shape| List::of::<L::Entry>(L::NAME, ()).check(shape));
        // SAFETY: as above.
        Self(unsafe { sections.slots.records() })
    }

    #[inline]
    pub fn in_module(self) -> Self {
        self
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn walk(&self) -> Walk {
        let is_sorted = self.0.is_sorted_by_key(|slot| slot.key);
        Walk { slots: self.0, is_sorted, left: self.0.len(), ends: [None; 2] }
    }
}

#[derive(Clone)]
pub(crate) struct Walk {
    slots: &'static [Slot],
    is_sorted: bool,
    left: usize,
    /// The rank of the slot that was last taken from the front, and from the back.
    ends: [Option<Rank>; 2],
}

/// A slot's key and its distance from the walk's start. A backward walk complements the keys, so that
/// ranks always rise.
type Rank = (i32, usize);

impl Walk {
    #[inline]
    fn take(&mut self, backward: bool) -> Option<&'static Slot> {
        self.left = self.left.checked_sub(1)?;
        let (slots, end) = (self.slots, &mut self.ends[usize::from(backward)]);
        let slot = |step: usize| &slots[if backward { slots.len() - 1 - step } else { step }];
        let rank = |step| (if backward { !slot(step).key } else { slot(step).key }, step);
        let mut later = (end.map_or(0, |(_, step)| step + 1)..slots.len()).map(rank);
        let in_this_pass = later.find(|next| self.is_sorted || end.is_some_and(|last| last.0 == next.0));
        *end = in_this_pass.or_else(|| (0..slots.len()).map(rank).filter(|&next| Some(next) > *end).min());
        end.map(|(_, step)| slot(step))
    }

    #[inline]
    pub fn next(&mut self) -> Option<&'static Slot> {
        self.take(false)
    }

    #[inline]
    pub fn next_back(&mut self) -> Option<&'static Slot> {
        self.take(true)
    }

    #[inline]
    pub fn nth(&mut self, index: usize) -> Option<&'static Slot> {
        let skipped = index.min(self.left);
        if self.is_sorted && skipped > 0 {
            let step = self.ends[0].map_or(0, |(_, step)| step + 1) + skipped - 1;
            (self.ends[0], self.left) = (Some((self.slots[step].key, step)), self.left - skipped);
        } else {
            (0..skipped).for_each(|_| _ = self.next());
        }
        self.next()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.left
    }
}
