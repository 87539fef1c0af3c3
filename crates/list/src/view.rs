//! Reading a list. A walk takes runs of adjacent slots, and each slot leads to an entry.

use crate::macros::Declared;
use crate::platform::exported::Home;
use crate::platform::{self, Cursor, Slot};
use core::fmt;
use core::iter::FusedIterator;
use core::marker::PhantomData;
use core::ops::Index;

/// A list as its reader knows it.
#[derive(Clone, Copy)]
pub(crate) struct List {
    pub name: &'static str,
    pub size: usize,
    pub alignment: usize,
    pub home: Home,
}

impl List {
    #[inline]
    fn of<L: Declared>(home: Home) -> Self {
        Self { name: L::NAME, size: size_of::<L::Entry>(), alignment: align_of::<L::Entry>(), home }
    }

    /// The format, size and alignment that this reader expects.
    #[inline]
    pub fn shape(&self) -> [u32; 3] {
        [crate::FORMAT, self.size as u32, self.alignment as u32]
    }

    #[cfg(not(relink_mechanism = "notes"))]
    pub fn check(&self, shape: [u32; 3]) {
        if shape != self.shape() {
            self.reject(shape);
        }
    }

    /// Only the name is passed on, so that a list need not be in memory.
    #[inline]
    pub fn reject(&self, shape: [u32; 3]) -> ! {
        #[cold]
        fn reject(name: &str, format: u32) -> ! {
            match format {
                crate::FORMAT => {
                    panic!("list `{name}`: its entries do not have the same size and alignment everywhere")
                }
                _ => panic!("list `{name}`: some of it was built with another version of the list format"),
            }
        }
        reject(self.name, shape[0])
    }
}

/// A list's entries, in key order.
///
/// Reading panics if a module disagrees about the entries' size, alignment or format.
pub struct View<T: 'static> {
    list: List,
    /// The slots, if they are known to be one run.
    whole: Option<&'static [Slot]>,
    entries: PhantomData<&'static T>,
}

impl<T> View<T> {
    /// # Safety
    /// `home` must be that of `L`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn all<L: Declared<Entry = T>>(home: Home) -> Self {
        Self { list: List::of::<L>(home), whole: None, entries: PhantomData }
    }

    /// # Safety
    /// `home` must be that of `L`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn in_module<L: Declared<Entry = T>>(home: Home) -> Self {
        let list = List::of::<L>(home);
        Self { list, whole: platform::own_slots(&list), entries: PhantomData }
    }

    /// Walks forward, or with `rev()` backward.
    #[inline]
    pub fn iter(&self) -> Iter<T> {
        let more = self.whole.is_none().then(|| Ends::new(self.list));
        Iter { front: self.whole.unwrap_or_default().iter(), more, entries: PhantomData }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.whole.map_or_else(|| platform::count(&self.list), <[Slot]>::len)
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entry at a position of the walk.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&'static T> {
        self.iter().nth(index)
    }
}

impl<T> Clone for View<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<T> {}

impl<T> Index<usize> for View<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: usize) -> &T {
        match self.get(index) {
            Some(entry) => entry,
            None => panic!("list `{}` has {} entries, so none at {index}", self.list.name, self.len()),
        }
    }
}

impl<T> IntoIterator for View<T> {
    type Item = &'static T;
    type IntoIter = Iter<T>;

    #[inline]
    fn into_iter(self) -> Iter<T> {
        self.iter()
    }
}

impl<T> IntoIterator for &View<T> {
    type Item = &'static T;
    type IntoIter = Iter<T>;

    #[inline]
    fn into_iter(self) -> Iter<T> {
        self.iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for View<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self).finish()
    }
}

/// The runs that a walk has yet to take from either end.
#[derive(Clone, Copy)]
struct Ends {
    list: List,
    front: Cursor,
    back: Cursor,
    back_run: &'static [Slot],
    taken: usize,
    /// Counted when the back is first used, so that the ends stop where they meet.
    total: Option<usize>,
}

impl Ends {
    #[inline]
    fn new(list: List) -> Self {
        Self { list, front: Cursor::default(), back: Cursor::default(), back_run: &[], taken: 0, total: None }
    }

    /// By value, so that an iterator's address never escapes and it can stay in registers.
    fn take_front(mut self) -> (Self, &'static [Slot]) {
        let left = self.total.map_or(usize::MAX, |total| total.saturating_sub(self.taken));
        let run = match left {
            0 => core::mem::take(&mut self.back_run),
            _ => {
                let run = self.front.next_run(&self.list, false);
                &run[..run.len().min(left)]
            }
        };
        self.taken += run.len();
        (self, run)
    }

    fn fill_back(mut self) -> Self {
        let left = self.total.get_or_insert_with(|| platform::count(&self.list)).saturating_sub(self.taken);
        if left > 0 {
            let run = self.back.next_run(&self.list, true);
            self.back_run = &run[run.len().saturating_sub(left)..];
            self.taken += self.back_run.len();
        }
        self
    }
}

/// A walk over a [`View`].
pub struct Iter<T: 'static> {
    front: core::slice::Iter<'static, Slot>,
    more: Option<Ends>,
    entries: PhantomData<&'static T>,
}

impl<T> Iter<T> {
    #[inline]
    fn entry(slot: &'static Slot) -> &'static T {
        // SAFETY: the slot is of a list of `T`, whose size and alignment were checked, and entries are
        // constants that last as long as their module.
        unsafe {
            let entry = slot.entry().cast::<T>();
            // Or each step of a loop tests for the `None` that a null reference would be.
            core::hint::assert_unchecked(!entry.is_null());
            &*entry
        }
    }

    #[inline]
    fn refill(&mut self) -> Option<()> {
        let (more, run) = self.more?.take_front();
        (self.more, self.front) = ((!run.is_empty()).then_some(more), run.iter());
        Some(())
    }
}

impl<T> Iterator for Iter<T> {
    type Item = &'static T;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.front.len() == 0 {
            self.refill()?;
        }
        self.front.next().map(Self::entry)
    }

    #[inline]
    fn nth(&mut self, mut index: usize) -> Option<Self::Item> {
        while index >= self.front.len() {
            index -= core::mem::take(&mut self.front).len();
            self.refill()?;
        }
        self.front.nth(index).map(Self::entry)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.front.len(), self.more.is_none().then_some(self.front.len()))
    }
}

impl<T> DoubleEndedIterator for Iter<T> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if let Some(more) = &mut self.more {
            if more.back_run.is_empty() {
                *more = more.fill_back();
            }
            if let Some(slot) = more.back_run.split_off_last() {
                return Some(Self::entry(slot));
            }
        }
        self.front.next_back().map(Self::entry)
    }
}

impl<T> FusedIterator for Iter<T> {}

impl<T> Clone for Iter<T> {
    fn clone(&self) -> Self {
        Self { front: self.front.clone(), ..*self }
    }
}
