//! ELF under an operating system: one note per module and list leads to its sections.

pub use crate::elf::Slot;
use crate::elf::{Bounds, Offset, Shape};
use crate::macros::Declared;
use crate::state::State;
use core::ffi::{c_char, c_int, c_void, CStr};
use core::slice::{from_raw_parts, from_raw_parts_mut};
use core::sync::atomic::Ordering::Relaxed;
use exported::{Found, Home};

pub(crate) type List = crate::list::List<Home>;

pub mod exported {
    pub use crate::elf::{holds, unit_hash};

    /// The reader's own module's share of a list.
    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct Home {
        pub(super) slots: super::Bounds<super::Slot>,
        pub(super) shapes: super::Bounds<super::Shape>,
        pub(super) index: *mut super::Slot,
        pub(super) state: &'static super::State,
    }

    /// What a walker's assembly stores: the shared list, and the declarations of it in this module.
    #[repr(C)]
    pub struct Found {
        pub(super) shared: Home,
        pub(super) declarations: super::Bounds<super::Declaration>,
    }

    // SAFETY: the slots are constants, and the state guards the index.
    unsafe impl Send for Home {}
    // SAFETY: as above.
    unsafe impl Sync for Home {}
}

/// Pieces of assembly for the list `\name`, which is the shared list or a declaration's own.
#[doc(hidden)]
#[macro_export]
macro_rules! __notes {
    (note $role:literal, $offsets:expr) => {
        ::core::concat!(
            $crate::__elf!(once ["__relink_state_\\name"]
                ".pushsection .bss.relink_state,\"awG\",%nobits,__relink_state_\\name,comdat\n.balign 4\n",
                $crate::__elf!(define "__relink_state_\\name"), ".zero 16\n.popsection\n"),
            ".pushsection .note.relink,\"aGR\",%note,__relink_note_\\name\\().", $role, ",comdat\n\
             .balign 4\n.long 7,8872f-8871f,0x5453494c\n.asciz \"Relink\"\n.byte 0\n\
             8871:.long 1,", $role, ",48,{size},{alignment}\n", $offsets,
            ".asciz \"\\name\"\n8872:.balign 4\n.popsection\n")
    };
    (offsets) => {
        ".irp symbol,__start_relink_\\name\\()_slots,__stop_relink_\\name\\()_slots,\
         __start_relink_\\name\\()_index,__start_relink_\\name\\()_about,__relink_state_\\name,\
         __start_relink_\\name\\()_shape,__stop_relink_\\name\\()_shape\n.hidden \\symbol\n.long \\symbol-.\n.endr\n"
    };
    // A declaration's own list has its sections even without entries, so that their bounds exist.
    (mark $($shared:expr),+) => {
        $crate::__mark!(["__crate_{id}"] [
            $crate::__elf!(once [$crate::__elf!(shape)] $crate::__elf!(shape_record)),
            ".ifc \\name,\\shared\n",
            $($shared,)+
            ".else\n",
            $crate::__elf!(once ["__relink_state_\\name"]
                ".pushsection relink_\\name\\()_slots,\"aR\",%progbits\n.balign 4\n\
                 .section relink_\\name\\()_about,\"aR\",%progbits\n.balign 4\n\
                 .section relink_\\name\\()_index,\"awR\",%nobits\n.balign 4\n\
                 .section relink_\\shared\\()_crates,\"aGR\",%progbits,__relink_crate_\\name,comdat\n\
                 .balign 4\n.long {id}\n", $crate::__notes!(offsets), ".popsection\n",
                $crate::__notes!(note "1", $crate::__notes!(offsets))),
            ".endif\n"])
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __holds {
    ($list:ident) => {
        $crate::__notes!(mark $crate::__elf!(marker "holds", $crate::__notes!(note "1", $crate::__notes!(offsets))))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __walks {
    ($list:ident) => {
        $crate::__notes!(mark
            $crate::__elf!(marker "walks", $crate::__notes!(note "2", ".zero 28\n")),
            $crate::__elf!(weak_bounds "slots" "shape" "crates"),
            $crate::__elf!(weak "__start_relink_\\name\\()_index"),
            $crate::__elf!(found $list, $crate::__elf!(relocated),
                ".dc.a __start_relink_\\name\\()_slots,__stop_relink_\\name\\()_slots,\
                 __start_relink_\\name\\()_shape,__stop_relink_\\name\\()_shape,__start_relink_\\name\\()_index,\
                 __relink_state_\\name,__start_relink_\\name\\()_crates,__stop_relink_\\name\\()_crates\n"))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __slot {
    ($list:ty, $entry:path, $key:expr) => {
        static FILE: [u8; ::core::file!().len() + 1] = $crate::__private::joined(&[::core::file!()]);
        $crate::__elf_slot!($list, $entry, $key, ["__crate_{id}"]
            ".hidden {file}\n.pushsection relink_\\name\\()_slots,\"aR\",%progbits\n.balign 4\n.long {entry}-.,{key}\n\
             .section relink_\\name\\()_index,\"awR\",%nobits\n.balign 4\n.zero 16\n\
             .section relink_\\name\\()_about,\"aR\",%progbits\n.balign 4\n.long {entry}-.,{file}-.,0,{line}\n\
             .popsection\n"
            file = sym FILE, line = const ::core::line!());
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __only_once {
    ($digits:expr, $id:expr) => {
        $crate::__elf_only_once!($digits, $id, ".{id}");
    };
}

#[repr(C)]
struct Note {
    format: u32,
    role: u32,
    name_offset: u32,
    size: u32,
    alignment: u32,
    offsets: Offsets,
}

/// A `list!` that the module uses, and its own list. Link-time optimisation may repeat the record.
#[repr(C)]
struct Declaration {
    id: u32,
    offsets: Offsets,
}

/// Where a module's share of a list is.
#[repr(C)]
struct Offsets {
    first: Offset,
    last: Offset,
    index: Offset,
    about: Offset,
    state: Offset,
    shapes: Offset,
    shapes_end: Offset,
}

impl Offsets {
    /// # Safety
    /// They must be a loaded module's, in a declaration or in a note that says that it holds a list.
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

/// The list that `L` reads: the shared one, or its own if the module has other declarations of the name.
///
/// # Safety
/// `found` must be that of `L`.
#[inline]
pub(crate) unsafe fn list_of<L: Declared>(found: &Found) -> List {
    // SAFETY: the linker filled the bounds for this list.
    let declarations = unsafe { found.declarations.records() };
    if declarations.iter().all(|other| other.id == L::ID) {
        return List::of::<L::Entry>(L::NAME, found.shared);
    }
    List::of::<L::Entry>(L::OWN_NAME, own_home(L::NAME, L::ID, declarations))
}

#[cold]
fn own_home(name: &str, id: u32, declarations: &[Declaration]) -> Home {
    let (mut shared, mut owned, mut previous) = (0, 0, core::ptr::null());
    each_holder(|other, _, note| {
        let Some(note) = note else { return };
        // SAFETY: the note is a holder's.
        let slots = unsafe { note.offsets.home().slots.records() };
        match other.strip_prefix(name.as_bytes()) {
            Some([]) if core::mem::replace(&mut previous, slots.as_ptr()) != slots.as_ptr() => {
                shared += slots.len()
            }
            Some(suffix) if suffix.starts_with(crate::name::INFIX) => owned += slots.len(),
            _ => {}
        }
    });
    crate::list::refuse_unowned_entries(name, shared, owned);
    let own = declarations.iter().find(|own| own.id == id).expect("a walker records its declaration");
    // SAFETY: the linker filled a declaration's offsets.
    unsafe { own.offsets.home() }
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
        let entry = slots[copy.entry.0 as usize].entry() as usize;
        copy.entry.0 = entry.wrapping_sub(&raw const *copy as usize) as i32;
    }
}

#[inline]
pub(crate) fn own_slots(list: &List) -> &'static [Slot] {
    ordered(list, list.home).unwrap_or_else(|shape| list.reject(shape))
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
            let start = image.base.wrapping_add(segment.address) as *const u32;
            // SAFETY: as above.
            let mut words: &[u32] = unsafe { from_raw_parts(start, segment.size / 4) };
            // Notes step by 4 bytes, even in a segment that claims an alignment of 8.
            while let [owner_size, size, kind, rest @ ..] = words {
                let Some((owner, rest)) = rest.split_at_checked(owner_size.div_ceil(4) as usize) else {
                    break;
                };
                let Some((note, rest)) = rest.split_at_checked(size.div_ceil(4) as usize) else { break };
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

/// Calls `visit` with the name and shape of each list that a module holds, and with its note if that
/// has this crate's format. It must not panic.
fn each_holder(mut visit: impl FnMut(&[u8], Shape, Option<&'static Note>)) {
    each_note(&mut |words| {
        let &[format, HOLDS, name_offset, size, alignment, ..] = words else { return };
        // SAFETY: every format ends the name with a zero.
        let name = unsafe { CStr::from_ptr(words.as_ptr().cast::<c_char>().add(name_offset as usize)) };
        // SAFETY: in this format the words are a `Note`.
        let note = (format == crate::FORMAT).then(|| unsafe { &*words.as_ptr().cast::<Note>() });
        visit(name.to_bytes(), [format, size, alignment], note);
    });
}

pub(crate) fn each_part(list: &List, visit: &mut dyn FnMut(Part)) {
    let own = list.home.slots;
    let (mut has_seen_home, mut previous) = (own.0 == own.1, core::ptr::null());
    // A panic cannot cross the loader, so what is wrong is reported afterwards.
    let mut stranger = None;
    each_holder(|name, shape, note| {
        if name != list.name.as_bytes() {
            return;
        }
        let Some(note) = note.filter(|_| shape == list.shape()) else {
            stranger = Some(shape);
            return;
        };
        // SAFETY: the note is a holder's.
        let (home, about) = (unsafe { note.offsets.home() }, note.offsets.about.target());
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
