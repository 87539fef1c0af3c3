//! COFF and Mach-O: all lists share one pool of records, which a module's first walk sorts.

use crate::macros::Declared;
use crate::state::State;
use crate::{image, FORMAT};
use core::ffi::{c_char, CStr};
use core::slice::{from_raw_parts, from_raw_parts_mut};
use core::sync::atomic::Ordering::Relaxed;
use exported::{Found, Node, Record};

/// The reader's module is the one that this crate is linked into, so a list needs no home.
pub(crate) type List = crate::list::List<()>;

#[allow(missing_docs)]
pub mod exported {
    use core::sync::atomic::AtomicU32;

    /// The image's own headers lead to the pool, so a walker has nothing to find.
    pub struct Found;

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
    ($list:ty, $entry:path, $key:expr) => {
        const _: () = {
    $crate::__slot!(@ NAME, $list, $entry, $key);
        };
        const _: () = {
    $crate::__slot!(@ OWN_NAME, $list, $entry, $key);
        };
    };
    (@ $name:ident, $list:ty, $entry:path, $key:expr) => {
        use $crate::__private::{Node, Record, Reserved};
        static NODE: Node<{ <$list as Declared>::$name.len() + ::core::file!().len() + 3 }> = Node {
            format: 1,
            size: ::core::mem::size_of::<<$list as Declared>::Entry>() as u32,
            alignment: ::core::mem::align_of::<<$list as Declared>::Entry>() as u32,
            line: ::core::line!(),
            key: $key,
            text: $crate::__private::joined(&[<$list as Declared>::$name, "\0", ::core::file!()]),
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
    ($digits:expr, $id:expr) => {
        ::core::arch::global_asm!(
            ".data\n.globl __relink_only_one_crate_may_declare_list_{id}\n\
             __relink_only_one_crate_may_declare_list_{id}:.byte 0\n.text",
            id = const $id,
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __holds {
    ($list:ident) => {};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __walks {
    ($list:ident) => {};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __find {
    ($list:ident) => {
        &$crate::__private::Found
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
        self.entry as *const ()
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
            *slot =
                Slot { entry: self.0[source as usize].entry as usize, key: self.node(source).key, source };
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
        self.mark_disagreements(&mut slots[..kept]);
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

    /// The slots of the lists whose names pass `is_wanted`, of which `first` sorts before the others.
    fn named(
        self,
        slots: &'static [Slot],
        first: &[u8],
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> &'static [Slot] {
        let slots = &slots[slots.partition_point(|slot| self.text(slot.source, 0) < first)..];
        &slots[..slots.partition_point(|slot| is_wanted(self.text(slot.source, 0)))]
    }

    /// Clears the first entry of each list whose records disagree, so that only reading that list fails.
    fn mark_disagreements(self, slots: &mut [Slot]) {
        let shape = |slot: &Slot| (self.node(slot.source).size, self.node(slot.source).alignment);
        for list in slots.chunk_by_mut(|a, b| self.text(a.source, 0) == self.text(b.source, 0)) {
            if list.iter().any(|slot| shape(slot) != shape(&list[0])) {
                list[0].entry = 0;
            }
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
    /// The slots of all the lists of a module, sorted by name.
    fn of_every_list(image: *const u8) -> Option<Self> {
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
        };
        state.order.ensure(|| aborting(&raw mut work));
        let [count, inline_count] =
            [&state.indexed, &state.inline_count].map(|word| word.load(Relaxed) as usize);
        // SAFETY: the slots follow the state, and the inline records follow them. Both are complete.
        let (slots, inlines) = unsafe {
            let first = start.add(1).cast::<Slot>();
            (from_raw_parts(first, count), from_raw_parts(first.add(count).cast(), inline_count))
        };
        Some(Self { slots, pool, inlines })
    }

    fn slots_of(&self, name: &str) -> &'static [Slot] {
        self.pool.named(self.slots, name.as_bytes(), |other| other == name.as_bytes())
    }

    fn of(list: &List, image: *const u8) -> Option<Self> {
        let all = Self::of_every_list(image)?;
        let slots = all.slots_of(list.name);
        let first = slots.first()?;
        let node = all.pool.node(first.source);
        let size = if first.entry == 0 { 0 } else { node.size };
        list.check([node.format, size, node.alignment]);
        Some(Self { slots, ..all })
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

/// The list that `L` reads: the shared one, or its own if the module has entries of other declarations.
///
/// # Safety
/// None here: the other mechanisms need `found` to be that of `L`.
pub(crate) unsafe fn list_of<L: Declared>(_: &Found) -> List {
    let name = if has_other_declarations(L::NAME, L::OWN_NAME) { L::OWN_NAME } else { L::NAME };
    List::of::<L::Entry>(name, ())
}

fn has_other_declarations(name: &str, own_name: &str) -> bool {
    let prefix = &own_name.as_bytes()[..name.len() + crate::name::INFIX.len()];
    let owned_in = |all: Part| all.pool.named(all.slots, prefix, |other| other.starts_with(prefix)).len();
    let here = Part::of_every_list(&raw const image::THIS);
    if here.is_none_or(|all| owned_in(all) == all.slots_of(own_name).len()) {
        return false;
    }
    let (mut shared, mut owned) = (0, 0);
    image::each(|image| {
        if let Some(all) = Part::of_every_list(image) {
            (shared, owned) = (shared + all.slots_of(name).len(), owned + owned_in(all));
        }
    });
    crate::list::refuse_unowned_entries(name, shared, owned);
    true
}

pub(crate) fn own_slots(list: &List) -> &'static [Slot] {
    Part::of(list, &raw const image::THIS).map_or(&[], |part| part.slots)
}

pub(crate) fn each_part(list: &List, visit: &mut dyn FnMut(Part)) {
    image::each(|image| Part::of(list, image).into_iter().for_each(&mut *visit));
}
