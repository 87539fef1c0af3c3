//! Turns an offset in an input section into an address in the output.

/// Where the bytes of one input section have gone. Merged strings are placed one by one, and have a map of their
/// own in [`crate::stages::merge`].
#[derive(Clone, Copy)]
pub struct OffsetMap {
    start: u64,
    /// The size of the section, and of the words whose order is reversed.
    reversed: Option<(u64, u64)>,
}

impl OffsetMap {
    /// For bytes that keep their distances from `start`. Symbols always do, even in a reversed section.
    #[inline(always)]
    pub fn whole(start: u64) -> Self {
        Self { start, reversed: None }
    }

    /// For a `.ctors` or `.dtors` section that joins `.init_array` or `.fini_array`, which run the other way.
    pub fn reversed(start: u64, size: u64, word_size: u64) -> Self {
        Self { start, reversed: Some((size, word_size)) }
    }

    #[inline(always)]
    pub fn start(self) -> u64 {
        self.start
    }

    /// The address of what was at `offset`. In code that has shrunk, the offset must first go through
    /// [`crate::model::object::shrunk::ShrunkSections::offset`].
    #[inline(always)]
    pub fn address(self, offset: u64) -> u64 {
        self.start.wrapping_add(match self.reversed {
            None => offset,
            Some((size, word)) => size.saturating_sub(offset.saturating_add(word)),
        })
    }

    /// Puts a copy of the section's bytes in the output's order.
    #[inline]
    pub fn rearrange(self, bytes: &mut [u8]) {
        if let Some((size, word)) = self.reversed {
            let words = &mut bytes[..(size - size % word) as usize];
            words.reverse();
            words.chunks_mut(word as usize).for_each(<[u8]>::reverse);
        }
    }
}
