//! COFF and Mach-O: all lists share one pool of records, which a module's first walk sorts.

pub use crate::merge::Cursor;
pub(crate) use crate::merge::count;
use crate::state::State;
use crate::view::List;
use crate::{FORMAT, image};
use core::ffi::{CStr, c_char};
use core::slice::{from_raw_parts, from_raw_parts_mut};
use core::sync::atomic::Ordering::Relaxed;
use exported::{Node, Record};

pub mod exported {
    use core::sync::atomic::AtomicU32;

    /// The reader's module is the one that this crate is linked into.
    #[derive(Clone, Copy)]
    pub struct Home;

    #[repr(C)]
    pub struct Node<const LENGTH: usize> {
        pub format: u32,
        pub size: u32,
        pub alignment: u32,
        pub line: u32,
        pub key: i32,
        pub text: [u8; LENGTH],
    }

    #[cfg_attr(target_pointer_width = "64", repr(C, align(32)))]
    #[cfg_attr(target_pointer_width = "32", repr(C, align(16)))]
    pub struct Record {
        pub entry: *const (),
        pub node: *const Node<0>,
        pub twin: usize,
        pub reserved: *const Reserved,
    }

    // SAFETY: it points to constants, and to atomics.
    unsafe impl Sync for Record {}

    #[repr(C, align(16))]
    pub struct Reserved(pub [AtomicU32; 12]);
}

#[doc(hidden)]
#[macro_export]
macro_rules! __slot {
    ($name:expr, $list:ty, $entry:ident, $key:expr) => {
        use $crate::__private::{Node, Record, Reserved};
        const TEXT: &str = ::core::concat!($name, "\0", ::core::file!(), "\0");
        static NODE: Node<{ TEXT.len() + 1 }> = Node {
            format: 1,
            size: ::core::mem::size_of::<<$list as $crate::__private::Declared>::Entry>() as u32,
            alignment: ::core::mem::align_of::<<$list as $crate::__private::Declared>::Entry>() as u32,
            line: ::core::line!(),
            key: $key,
            text: $crate::__private::terminated(TEXT),
        };
        #[cfg_attr(windows, unsafe(link_section = ".relinki"))]
        #[cfg_attr(not(windows), unsafe(link_section = "__DATA,__relinki"))]
        static RESERVED: Reserved = Reserved([const { ::core::sync::atomic::AtomicU32::new(0) }; 12]);
        #[used]
        #[cfg_attr(windows, unsafe(link_section = ".relink"))]
        #[cfg_attr(not(windows), unsafe(link_section = "__DATA_CONST,__relink,regular,no_dead_strip"))]
        static RECORD: Record = Record {
            entry: (&raw const $entry).cast(),
            node: (&raw const NODE).cast(),
            twin: 0,
            reserved: &RESERVED,
        };
        #[used]
        #[cfg(all(windows, target_env = "gnu"))]
        #[unsafe(link_section = ".CRT$XTZ_relink")]
        static KEEP: &Record = &RECORD;
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __only_once {
    ($symbol:expr) => {
        #[used]
        #[unsafe(export_name = $symbol)]
        static ONLY: u8 = 0;
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __holds {
    ($name:expr, $type:ty) => {};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __home {
    ($name:ident, $type:ty) => {
        $crate::__private::Home
    };
}

#[repr(C)]
pub struct Slot {
    entry: usize,
    pub key: i32,
    source: u32,
}

impl Slot {
    #[inline]
    pub fn entry(&self) -> *const () {
        core::ptr::with_exposed_provenance(self.entry)
    }
}

/// A module's records. The numbers passed to its methods are of records that are not padding.
#[derive(Clone, Copy)]
struct Pool(&'static [Record]);

impl Pool {
    fn node(self, record: u32) -> &'static Node<0> {
        // SAFETY: a record that is not padding points to its node.
        unsafe { &*self.0[record as usize].node }
    }

    /// String 0 of a record is its list's name, 1 its source file and 2 its identity.
    fn text(self, record: u32, which: usize) -> &'static [u8] {
        // SAFETY: three strings follow every node.
        unsafe {
            let first = CStr::from_ptr(self.0[record as usize].node.add(1).cast::<c_char>());
            (0..which)
                .fold(first, |text, _| CStr::from_ptr(text.as_ptr().add(text.count_bytes() + 1)))
                .to_bytes()
        }
    }

    fn numbers(self) -> impl Iterator<Item = u32> {
        (0..).zip(self.0).filter(|(_, record)| !record.node.is_null()).map(|(number, _)| number)
    }

    /// Writes the sorted slots after the state, and the inline records by identity after those.
    ///
    /// # Safety
    /// `state` must start this pool's index section, which the caller has claimed.
    unsafe fn order(self, state: *mut State) {
        // SAFETY: each record reserves room for the state, a slot and a word.
        let slots = unsafe { from_raw_parts_mut(state.add(1).cast::<Slot>(), self.numbers().count()) };
        for (slot, source) in slots.iter_mut().zip(self.numbers()) {
            *slot = Slot {
                entry: self.0[source as usize].entry.expose_provenance(),
                key: self.node(source).key,
                source,
            };
        }
        let twin = |slot: &Slot| self.0[slot.source as usize].twin;
        slots.sort_unstable_by_key(|slot| (twin(slot), slot.source));
        let mut kept = 0;
        for at in 0..slots.len() {
            if kept == 0 || twin(&slots[at]) == 0 || twin(&slots[at]) != twin(&slots[kept - 1]) {
                slots.swap(kept, at);
                kept += 1;
            }
        }
        slots[..kept].sort_unstable_by_key(|slot| (self.text(slot.source, 0), slot.key, slot.source));
        // SAFETY: as above; the slots past `kept` are no longer used.
        let (slots, inlines) = unsafe {
            let first = state.add(1).cast::<Slot>();
            (from_raw_parts(first, kept), from_raw_parts_mut(first.add(kept).cast::<u32>(), kept))
        };
        let sources = slots.iter().map(|slot| slot.source).filter(|&source| !self.text(source, 2).is_empty());
        let found = inlines.iter_mut().zip(sources).map(|(word, source)| *word = source).count();
        inlines[..found].sort_unstable_by_key(|&source| self.text(source, 2));
        // SAFETY: as above.
        let state = unsafe { &*state };
        state.indexed.store(kept as u32, Relaxed);
        state.inline_count.store(found as u32, Relaxed);
    }

    /// Panics if a list's records disagree. `slots` are sorted by list.
    fn check(self, slots: &[Slot]) {
        let shape = |slot: &Slot| (self.node(slot.source).size, self.node(slot.source).alignment);
        for pair in slots.windows(2).filter(|pair| shape(&pair[0]) != shape(&pair[1])) {
            let name = self.text(pair[0].source, 0);
            assert!(
                name != self.text(pair[1].source, 0),
                "list `{}`: its entries do not have the same size and alignment everywhere",
                name.escape_ascii()
            );
        }
    }
}

/// One module's share of a list.
#[derive(Clone, Copy)]
pub struct Part {
    pub slots: &'static [Slot],
    pool: Pool,
    inlines: &'static [u32],
}

impl Part {
    fn of(list: &List, image: *const u8) -> Option<Self> {
        // SAFETY: `image` is a loaded module, and the sections hold what their names say.
        let (pool, start, state) = unsafe {
            let (records, size) = image::section(image, false)?;
            let (start, _) = image::section(image, true).expect("the link dropped the lists' index section");
            (
                Pool(from_raw_parts(records.cast(), size / size_of::<Record>())),
                start.cast::<State>(),
                &*start.cast::<State>(),
            )
        };
        let sorted = || {
            // SAFETY: used only once they are complete.
            unsafe { from_raw_parts(start.add(1).cast::<Slot>(), state.indexed.load(Relaxed) as usize) }
        };
        // A panic here would leave other threads waiting, so it aborts, as in C.
        extern "C" fn aborting(work: *mut &mut dyn FnMut()) {
            // SAFETY: the pointer is the one passed below.
            unsafe { (*work)() }
        }
        let mut work: &mut dyn FnMut() = &mut || {
            let is_known = pool.numbers().all(|record| pool.node(record).format == FORMAT);
            assert!(is_known, "a module was built with another version of the list format");
            // SAFETY: only the claimant is here.
            unsafe { pool.order(start) };
            pool.check(sorted());
        };
        state.order.ensure(|| aborting(&raw mut work));
        let (all, name) = (sorted(), list.name.as_bytes());
        let slots = &all[all.partition_point(|slot| pool.text(slot.source, 0) < name)..];
        let slots = &slots[..slots.partition_point(|slot| pool.text(slot.source, 0) == name)];
        let node = pool.node(slots.first()?.source);
        list.check([node.format, node.size, node.alignment]);
        // SAFETY: they follow the slots.
        let inlines = unsafe {
            from_raw_parts(
                start.add(1).cast::<Slot>().add(all.len()).cast(),
                state.inline_count.load(Relaxed) as usize,
            )
        };
        Some(Self { slots, pool, inlines })
    }

    pub fn has_inlines(&self) -> bool {
        !self.inlines.is_empty()
    }

    pub fn identity_of(&self, slot: &Slot) -> Option<&'static [u8]> {
        Some(self.pool.text(slot.source, 2)).filter(|identity| !identity.is_empty())
    }

    pub fn holds_identity(&self, identity: &[u8]) -> bool {
        self.inlines.binary_search_by_key(&identity, |&source| self.pool.text(source, 2)).is_ok()
    }
}

pub(crate) fn own_slots(list: &List) -> Option<&'static [Slot]> {
    let exported::Home = list.home;
    Some(Part::of(list, &raw const image::THIS).map_or(&[], |part| part.slots))
}

pub(crate) fn each_part(list: &List, visit: &mut dyn FnMut(Part)) {
    image::each(|image| Part::of(list, image).into_iter().for_each(&mut *visit));
}
