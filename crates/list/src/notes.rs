//! ELF under an operating system: one note per module and list leads to its sections.

pub use crate::elf::Slot;
use crate::elf::{Bounds, Offset, Shape};
pub use crate::merge::Cursor;
pub(crate) use crate::merge::count;
use crate::state::State;
use crate::view::List;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::slice::{from_raw_parts, from_raw_parts_mut};
use core::sync::atomic::Ordering::Relaxed;
use exported::Home;

pub mod exported {
    pub use crate::elf::unit_hash;

    /// The reader's own module's share of a list.
    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct Home {
        pub(super) slots: super::Bounds<super::Slot>,
        pub(super) shapes: super::Bounds<super::Shape>,
        pub(super) index: *mut super::Slot,
        pub(super) state: &'static super::State,
    }

    // SAFETY: the slots are constants, and the state guards the index.
    unsafe impl Send for Home {}
    // SAFETY: as above.
    unsafe impl Sync for Home {}
}

#[doc(hidden)]
#[macro_export]
macro_rules! __note {
    ($name:expr, $role:literal, $($offsets:expr),+) => {
        ::core::concat!(
            $crate::__text!(once ["__relink_state_", $name]
                $crate::__text!(section [".bss.relink_state"] ["\"awG\",%nobits,__relink_state_", $name, ",comdat"]
                    ".balign 4\n", $crate::__text!(define "__relink_state_", $name), ".zero 16")),
            $crate::__text!(section [".note.relink"] ["\"aGR\",%note,__relink_note_", $name, ".", $role, ",comdat"]
                ".balign 4\n.long 7,8872f-8871f,0x5453494c\n.asciz \"Relink\"\n.byte 0\n",
                "8871:.long 1,", $role, ",48,{size},{alignment}\n", $($offsets,)+
                ".asciz \"", $name, "\"\n8872:.balign 4"),
        )
    };
    (offset $symbol:expr) => { ::core::concat!(".hidden ", $symbol, "\n.long ", $symbol, "-.\n") };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __holds {
    ($name:expr, $type:ty) => {
        $crate::__mark!("holds", $name, $type, $crate::__note!($name, "1",
            $crate::__note!(offset $crate::__text!(bound "start" $name, "slots")),
            $crate::__note!(offset $crate::__text!(bound "stop" $name, "slots")),
            $crate::__note!(offset $crate::__text!(bound "start" $name, "index")),
            $crate::__note!(offset $crate::__text!(bound "start" $name, "about")),
            $crate::__note!(offset ::core::concat!("__relink_state_", $name)),
            $crate::__note!(offset $crate::__text!(bound "start" $name, "shape")),
            $crate::__note!(offset $crate::__text!(bound "stop" $name, "shape"))))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __slot {
    ($name:expr, $list:ty, $entry:ident, $key:expr) => {
        static FILE: [u8; ::core::file!().len() + 1] = $crate::__private::terminated(::core::file!());
        $crate::__elf_slot!($name, $list, $entry, $key,
            [".hidden {file}\n.pushsection relink_", $name, "_index,\"awR\",%nobits\n.balign 4\n.zero 16\n.popsection\n\
              .pushsection relink_", $name, "_about,\"aR\",%progbits\n.balign 4\n\
              .long {entry}-.,{file}-.,0,{line}\n.popsection"]
            file = sym FILE, line = const ::core::line!());
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __home {
    ($name:ident, $type:ty) => { $crate::__home!(@ ::core::stringify!($name), $type) };
    (@ $name:expr, $type:ty) => {
        $crate::__walk!($name, $type,
            ::core::concat!(
                $crate::__note!($name, "2", ".zero 28\n"),
                $crate::__text!(weak $crate::__text!(bound "start" $name, "index"))),
            $crate::__text!(bound "start" $name, "index"), ::core::concat!("__relink_state_", $name))
    };
}

#[repr(C)]
struct Note {
    format: u32,
    role: u32,
    name_offset: u32,
    size: u32,
    alignment: u32,
    first: Offset,
    last: Offset,
    index: Offset,
    about: Offset,
    state: Offset,
    shapes: Offset,
    shapes_end: Offset,
}

impl Note {
    /// # Safety
    /// The note must be a loaded module's, in this format, and say that it holds a list.
    unsafe fn home(&self) -> Home {
        Home {
            slots: Bounds(self.first.target(), self.last.target()),
            shapes: Bounds(self.shapes.target(), self.shapes_end.target()),
            index: self.index.target(),
            // SAFETY: by the caller's promise.
            state: unsafe { &*self.state.target() },
        }
    }
}

#[repr(C)]
struct About {
    entry: Offset,
    file: Offset,
    identity: Offset,
    line: u32,
}

impl About {
    fn identity(&self) -> &'static [u8] {
        match self.identity.0 {
            0 => &[],
            // SAFETY: a non-zero offset leads to a constant string.
            _ => unsafe { CStr::from_ptr(self.identity.target()) }.to_bytes(),
        }
    }
}

/// Slots that are in key order are walked where they are. Others are copied to the index, sorted.
/// The error is a shape that is not the list's.
#[inline]
fn ordered(list: &List, home: Home) -> Result<&'static [Slot], Shape> {
    let Home { index, state, .. } = home;
    // SAFETY: the linker filled a home's fields for one list.
    let (slots, shapes) = unsafe { (home.slots.records(), home.shapes.records()) };
    if !state.order.is_done() {
        order(list.shape(), shapes, slots, index, state)?;
    }
    // SAFETY: the index is complete, and is never written again.
    Ok(if state.indexed.load(Relaxed) == 0 { slots } else { unsafe { from_raw_parts(index, slots.len()) } })
}

#[cold]
fn order(
    expected: Shape,
    shapes: &[Shape],
    slots: &[Slot],
    index: *mut Slot,
    state: &State,
) -> Result<(), Shape> {
    if let Some(&other) = shapes.iter().find(|&&shape| shape != expected) {
        return Err(other);
    }
    state.order.ensure(|| {
        if !slots.is_sorted_by_key(|slot| slot.key) {
            // SAFETY: every entry reserves a slot's room, and only the claimant is here.
            sort_into(slots, unsafe { from_raw_parts_mut(index, slots.len()) });
            state.indexed.store(1, Relaxed);
        }
    });
    Ok(())
}

fn sort_into(slots: &[Slot], index: &mut [Slot]) {
    for (at, (copy, slot)) in index.iter_mut().zip(slots).enumerate() {
        *copy = Slot { entry: Offset(at as i32), key: slot.key };
    }
    index.sort_unstable_by_key(|copy| (copy.key, copy.entry.0));
    for copy in index {
        let entry = slots[copy.entry.0 as usize].entry().addr();
        copy.entry.0 = entry.wrapping_sub((&raw const *copy).addr()) as i32;
    }
}

#[inline]
pub(crate) fn own_slots(list: &List) -> Option<&'static [Slot]> {
    Some(ordered(list, list.home).unwrap_or_else(|shape| list.reject(shape)))
}

/// One module's share of a list.
#[derive(Clone, Copy)]
pub struct Part {
    pub slots: &'static [Slot],
    about: &'static [About],
    index: *mut Slot,
    state: &'static State,
}

impl Part {
    /// The inline entries, as indexes of `about`: sorted by address, and by identity.
    fn inlines(&self) -> [&'static [u32]; 2] {
        let (about, count) = (self.about, self.about.len());
        let words = self.index.wrapping_add(count).cast::<u32>();
        self.state.identities.ensure(|| {
            // SAFETY: every entry reserves two words after the sorted slots, and only the claimant is here.
            let (by_address, by_identity) =
                unsafe { from_raw_parts_mut(words, 2 * count) }.split_at_mut(count);
            let mut found = 0;
            for at in (0..count).filter(|&at| !about[at].identity().is_empty()) {
                (by_address[found], by_identity[found]) = (at as u32, at as u32);
                found += 1;
            }
            by_address[..found].sort_unstable_by_key(|&at| about[at as usize].entry.target::<()>());
            by_identity[..found].sort_unstable_by_key(|&at| about[at as usize].identity());
            self.state.inline_count.store(found as u32, Relaxed);
        });
        let found = self.state.inline_count.load(Relaxed) as usize;
        // SAFETY: both tables are complete, and are never written again.
        [0, count].map(|start| unsafe { from_raw_parts(words.add(start), found) })
    }

    pub fn has_inlines(&self) -> bool {
        !self.inlines()[0].is_empty()
    }

    pub fn identity_of(&self, slot: &Slot) -> Option<&'static [u8]> {
        let [by_address, _] = self.inlines();
        let entry_at = |&at: &u32| self.about[at as usize].entry.target::<()>().cast_const();
        let found = by_address.binary_search_by_key(&slot.entry(), entry_at).ok()?;
        Some(self.about[by_address[found] as usize].identity())
    }

    pub fn holds_identity(&self, identity: &[u8]) -> bool {
        self.inlines()[1].binary_search_by_key(&identity, |&at| self.about[at as usize].identity()).is_ok()
    }
}

/// The start of `dl_phdr_info`.
#[repr(C)]
struct Image {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    #[cfg(target_pointer_width = "64")]
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    #[cfg(target_pointer_width = "32")]
    flags: u32,
    alignment: usize,
}

const PT_NOTE: u32 = 4;
const HOLDS: u32 = 1;

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&Image, usize, *mut c_void) -> c_int,
        context: *mut c_void,
    ) -> c_int;
}

/// Calls `visit` with the contents of each of Relink's notes. It must not panic.
fn each_note(mut visit: &mut dyn FnMut(&'static [u32])) {
    unsafe extern "C" fn visit_image(image: &Image, _: usize, context: *mut c_void) -> c_int {
        // SAFETY: the context is the one passed below.
        let visit = unsafe { &mut *context.cast::<&mut dyn FnMut(&'static [u32])>() };
        // SAFETY: the loader describes a mapped module.
        let segments = unsafe { from_raw_parts(image.segments, image.segment_count.into()) };
        for segment in segments.iter().filter(|segment| segment.kind == PT_NOTE && segment.size > 0) {
            let start = core::ptr::with_exposed_provenance(image.base.wrapping_add(segment.address));
            // SAFETY: as above.
            let mut words: &[u32] = unsafe { from_raw_parts(start, segment.size / 4) };
            // Notes step by 4 bytes, even in a segment that claims an alignment of 8.
            while let [owner_size, size, kind, rest @ ..] = words
                && let Some((owner, rest)) = rest.split_at_checked(owner_size.div_ceil(4) as usize)
                && let Some((note, rest)) = rest.split_at_checked(size.div_ceil(4) as usize)
            {
                if *kind == u32::from_le_bytes(*b"LIST")
                    && owner == [*b"Reli", *b"nk\0\0"].map(u32::from_ne_bytes)
                {
                    visit(note);
                }
                words = rest;
            }
        }
        0
    }
    // SAFETY: the context outlives the call.
    unsafe { dl_iterate_phdr(visit_image, (&raw mut visit).cast()) };
}

pub(crate) fn each_part(list: &List, visit: &mut dyn FnMut(Part)) {
    let own = list.home.slots;
    let (mut has_seen_home, mut previous) = (own.0 == own.1, core::ptr::null());
    // A panic cannot cross the loader, so what is wrong is reported afterwards.
    let mut stranger = None;
    each_note(&mut |words| {
        let &[format, HOLDS, name_offset, size, alignment, ..] = words else { return };
        // SAFETY: every format ends the name with a zero.
        let name = unsafe { CStr::from_ptr(words.as_ptr().cast::<c_char>().add(name_offset as usize)) };
        if name.to_bytes() != list.name.as_bytes() {
            return;
        }
        if [format, size, alignment] != list.shape() {
            stranger = Some([format, size, alignment]);
            return;
        }
        // SAFETY: in this format the words are a `Note`, and its role was checked.
        let (home, about) = unsafe {
            let note = &*words.as_ptr().cast::<Note>();
            (note.home(), note.about.target())
        };
        // A module may have several copies of its note.
        if core::mem::replace(&mut previous, home.slots.0) == home.slots.0 {
            return;
        }
        has_seen_home |= home.slots.0 == own.0;
        match ordered(list, home) {
            Ok(slots) => {
                // SAFETY: every slot has an `about` record.
                let about = unsafe { from_raw_parts(about, slots.len()) };
                visit(Part { slots, about, index: home.index, state: home.state });
            }
            Err(shape) => stranger = Some(shape),
        }
    });
    if let Some(shape) = stranger {
        list.reject(shape);
    }
    assert!(has_seen_home, "list `{}`: the link left .note.relink out of every PT_NOTE segment", list.name);
}
