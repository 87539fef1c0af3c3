//! A list's entries, as a view and an iterator.

use crate::macros::Declared;
use crate::platform::exported::Found;
use crate::platform::Slot;
#[cfg(relink_mechanism = "bare_metal")]
use crate::platform::{Slots, Walk};
#[cfg(not(relink_mechanism = "bare_metal"))]
use crate::runs::{Slots, Walk};
use core::fmt;
use core::iter::FusedIterator;
use core::marker::PhantomData;
use core::ops::Index;

/// A list's entries, in key order.
///
/// Reading panics if a module disagrees about the entries' size, alignment or format.
pub struct View<T: 'static> {
    name: &'static str,
    slots: Slots,
    entries: PhantomData<&'static T>,
}

impl<T> View<T> {
    /// # Safety
    /// `found` must be that of `L`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn all<L: Declared<Entry = T>>(found: &Found) -> Self {
        // SAFETY: by the caller's promise.
        Self { name: L::NAME, slots: unsafe { Slots::all::<L>(found) }, entries: PhantomData }
    }

    /// # Safety
    /// `found` must be that of `L`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn in_module<L: Declared<Entry = T>>(found: &Found) -> Self {
        // SAFETY: by the caller's promise.
        let all = unsafe { Self::all::<L>(found) };
        Self { slots: all.slots.in_module(), ..all }
    }

    /// Walks forward, or with `rev()` backward.
    #[inline]
    pub fn iter(&self) -> Iter<T> {
        Iter { walk: self.slots.walk(), entries: PhantomData }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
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
            None => panic!("list `{}` has {} entries, so none at {index}", self.name, self.len()),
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

/// A walk over a [`View`]. Its length holds as long as no module with entries is loaded or unloaded.
pub struct Iter<T: 'static> {
    walk: Walk,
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
}

impl<T> Iterator for Iter<T> {
    type Item = &'static T;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.walk.next().map(Self::entry)
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<Self::Item> {
        self.walk.nth(index).map(Self::entry)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let length = self.walk.len();
        (length, Some(length))
    }
}

impl<T> DoubleEndedIterator for Iter<T> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.walk.next_back().map(Self::entry)
    }
}

impl<T> ExactSizeIterator for Iter<T> {}

impl<T> FusedIterator for Iter<T> {}

impl<T> Clone for Iter<T> {
    fn clone(&self) -> Self {
        Self { walk: self.walk.clone(), entries: PhantomData }
    }
}
