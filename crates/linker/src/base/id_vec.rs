//! A vector and a slice that only one kind of [`Id`] can index. For all else they dereference to a plain slice.

use super::id::Id;
use bytemuck::TransparentWrapper;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

#[derive(TransparentWrapper)]
#[transparent(Items)]
#[repr(transparent)]
pub struct Indexed<I, Items: ?Sized>(PhantomData<I>, Items);

pub type IdSlice<I, T> = Indexed<I, [T]>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdVec<I, T>(PhantomData<I>, Vec<T>);

impl<I: Id, T> IdSlice<I, T> {
    #[inline(always)]
    pub fn new(items: &[T]) -> &Self {
        Self::wrap_ref(items)
    }

    #[inline(always)]
    pub fn new_mut(items: &mut [T]) -> &mut Self {
        Self::wrap_mut(items)
    }

    #[inline(always)]
    pub fn get(&self, id: I) -> Option<&T> {
        self.1.get(id.index())
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: I) -> Option<&mut T> {
        self.1.get_mut(id.index())
    }

    #[inline(always)]
    pub fn has_index(&self, id: I) -> bool {
        id.index() < self.1.len()
    }

    /// The index just past the last item.
    #[inline(always)]
    pub fn next_index(&self) -> I {
        I::new(self.1.len())
    }

    /// The items before `end`, which keep their indexes.
    #[inline(always)]
    pub fn before(&self, end: I) -> &Self {
        Self::new(&self.1[..end.index()])
    }

    #[inline(always)]
    pub fn starting_at(&self, start: I) -> &[T] {
        &self.1[start.index()..]
    }

    #[inline(always)]
    pub fn indexes(&self) -> impl Iterator<Item = I> + use<I, T> {
        (0..self.1.len()).map(I::new)
    }

    pub fn par_indexes(&self) -> impl IndexedParallelIterator<Item = I> + use<I, T> {
        (0..self.1.len()).into_par_iter().map(I::new)
    }

    #[inline(always)]
    pub fn enumerated(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.1.iter().enumerate().map(|(index, item)| (I::new(index), item))
    }

    pub fn par_enumerated(&self) -> impl IndexedParallelIterator<Item = (I, &T)>
    where
        T: Sync,
    {
        self.1.par_iter().enumerate().map(|(index, item)| (I::new(index), item))
    }

    /// The index of the first item that is wanted.
    pub fn find_index(&self, is_wanted: impl FnMut(&T) -> bool) -> Option<I> {
        self.1.iter().position(is_wanted).map(I::new)
    }

    /// A vector with the same indexes, and `value` at each.
    pub fn map_to<U: Clone>(&self, value: U) -> IdVec<I, U> {
        vec![value; self.1.len()].into()
    }
}

impl<I: Id, T> IdVec<I, T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Vec::with_capacity(capacity).into()
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        self.1.push(item);
    }

    pub fn reserve_exact(&mut self, additional: usize) {
        self.1.reserve_exact(additional);
    }

    pub fn clear(&mut self) {
        self.1.clear();
    }
}

impl<I: Id, T> Index<I> for IdSlice<I, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: I) -> &T {
        &self.1[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for IdSlice<I, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.1[id.index()]
    }
}

impl<I, T> Deref for IdSlice<I, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.1
    }
}

impl<I, T> DerefMut for IdSlice<I, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.1
    }
}

impl<I: Id, T> Deref for IdVec<I, T> {
    type Target = IdSlice<I, T>;

    #[inline(always)]
    fn deref(&self) -> &IdSlice<I, T> {
        IdSlice::new(&self.1)
    }
}

impl<I: Id, T> DerefMut for IdVec<I, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut IdSlice<I, T> {
        IdSlice::new_mut(&mut self.1)
    }
}

impl<I, T> Default for IdVec<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for IdVec<I, T> {
    #[inline]
    fn from(items: Vec<T>) -> Self {
        Self(PhantomData, items)
    }
}

impl<I, T> Extend<T> for IdVec<I, T> {
    #[inline]
    fn extend<Items: IntoIterator<Item = T>>(&mut self, items: Items) {
        self.1.extend(items);
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    #[inline]
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<I, T: Send> ParallelExtend<T> for IdVec<I, T> {
    fn par_extend<Items: IntoParallelIterator<Item = T>>(&mut self, items: Items) {
        self.1.par_extend(items);
    }
}

impl<I, T: Send> FromParallelIterator<T> for IdVec<I, T> {
    fn from_par_iter<Items: IntoParallelIterator<Item = T>>(items: Items) -> Self {
        Vec::from_par_iter(items).into()
    }
}

/// Lets `for` and `zip` take a collection as they take what it wraps.
macro_rules! iterate_as {
    ($([$($lifetime:lifetime)?] $collection:ty => $plain:ty, [$($borrow:tt)*], $thread_safe:ident;)*) => {$(
        impl<$($lifetime,)? I, T> IntoIterator for $collection {
            type Item = <$plain as IntoIterator>::Item;
            type IntoIter = <$plain as IntoIterator>::IntoIter;

            #[inline(always)]
            fn into_iter(self) -> Self::IntoIter {
                IntoIterator::into_iter($($borrow)* self.1)
            }
        }

        impl<$($lifetime,)? I, T: $thread_safe> IntoParallelIterator for $collection {
            type Item = <$plain as IntoParallelIterator>::Item;
            type Iter = <$plain as IntoParallelIterator>::Iter;

            fn into_par_iter(self) -> Self::Iter {
                IntoParallelIterator::into_par_iter($($borrow)* self.1)
            }
        }
    )*};
}

iterate_as! {
    [] IdVec<I, T> => Vec<T>, [], Send;
    ['a] &'a IdVec<I, T> => &'a [T], [&], Sync;
    ['a] &'a mut IdVec<I, T> => &'a mut [T], [&mut], Send;
    ['a] &'a IdSlice<I, T> => &'a [T], [&], Sync;
}
