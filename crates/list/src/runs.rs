//! Reading a list under an operating system. A walk takes runs of adjacent slots from the modules.

use crate::macros::Declared;
use crate::merge::{self, Cursor};
use crate::platform::exported::Found;
use crate::platform::{self, List, Slot};

/// The slots of a view.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    list: List,
    /// The slots, if they are known to be one run.
    whole: Option<&'static [Slot]>,
}

impl Slots {
    /// # Safety
    /// `found` must be that of `L`.
    #[inline]
    pub unsafe fn all<L: Declared>(found: &Found) -> Self {
        // SAFETY: by the caller's promise.
        Self { list: unsafe { platform::list_of::<L>(found) }, whole: None }
    }

    #[inline]
    pub fn in_module(self) -> Self {
        Self { whole: Some(platform::own_slots(&self.list)), ..self }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.whole.map_or_else(|| merge::count(&self.list), <[Slot]>::len)
    }

    #[inline]
    pub fn walk(&self) -> Walk {
        Walk {
            front: self.whole.unwrap_or_default().iter(),
            more: self.whole.is_none().then(|| Ends::new(self.list)),
        }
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
        let left = self.total.get_or_insert_with(|| merge::count(&self.list)).saturating_sub(self.taken);
        if left > 0 {
            let run = self.back.next_run(&self.list, true);
            self.back_run = &run[run.len().saturating_sub(left)..];
            self.taken += self.back_run.len();
        }
        self
    }

    fn len(self) -> usize {
        let total = self.total.unwrap_or_else(|| merge::count(&self.list));
        total.saturating_sub(self.taken) + self.back_run.len()
    }
}

#[derive(Clone)]
pub(crate) struct Walk {
    front: core::slice::Iter<'static, Slot>,
    more: Option<Ends>,
}

impl Walk {
    #[inline]
    fn refill(&mut self) -> Option<()> {
        let (more, run) = self.more?.take_front();
        (self.more, self.front) = ((!run.is_empty()).then_some(more), run.iter());
        Some(())
    }

    #[inline]
    pub fn next(&mut self) -> Option<&'static Slot> {
        if self.front.len() == 0 {
            self.refill()?;
        }
        self.front.next()
    }

    #[inline]
    pub fn nth(&mut self, mut index: usize) -> Option<&'static Slot> {
        while index >= self.front.len() {
            index -= core::mem::take(&mut self.front).len();
            self.refill()?;
        }
        self.front.nth(index)
    }

    #[inline]
    pub fn next_back(&mut self) -> Option<&'static Slot> {
        if let Some(more) = &mut self.more {
            if more.back_run.is_empty() {
                *more = more.fill_back();
            }
            if let [rest @ .., slot] = more.back_run {
                more.back_run = rest;
                return Some(slot);
            }
        }
        self.front.next_back()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.front.len() + self.more.map_or(0, Ends::len)
    }
}
