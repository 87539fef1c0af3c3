//! Keys: 96-bit hashes that stand for symbols' names and merged strings.
//!
//! The linker compares keys, never the bytes themselves. That saves two cache misses a lookup, and keeps the
//! bytes out of the state. It is only right if no input can make two keys equal, and fast general-purpose
//! hashes have collisions that hold under many or all seeds. So this is NH, the hash inside UMAC: a sum of
//! products, in which each word of input has a secret word added first. Any two inputs get the same key under
//! about one secret in 2^64. The secret is random, so no output may follow the order of keys.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// How many 16-byte blocks the secret covers. Longer inputs use it again, with the sum scrambled in between.
const BLOCKS_PER_ROUND: usize = 12;
/// The secret is pairs of words: one for each block of a round, and then these.
const LAST_BLOCK: usize = BLOCKS_PER_ROUND;
const LENGTH: usize = BLOCKS_PER_ROUND + 1;
const MULTIPLIER: usize = BLOCKS_PER_ROUND + 2;
const BULK_SEED: usize = BLOCKS_PER_ROUND + 3;
const PAIRS: usize = BLOCKS_PER_ROUND + 4;

static SECRET: LazyLock<[[AtomicU64; 2]; PAIRS]> = LazyLock::new(|| {
    let random = RandomState::new();
    std::array::from_fn(|pair| [0, 1].map(|half| random.hash_one((pair, half)).into()))
});

/// The random words that keys are made with. The state stores its secret, so that its keys stay valid.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Secret([[u64; 2]; PAIRS]);

impl Default for Secret {
    /// The one in use.
    fn default() -> Self {
        Self(SECRET.each_ref().map(load))
    }
}

impl Secret {
    /// Makes this the process's secret. Keys that were made before are invalid afterwards.
    pub fn adopt(self) {
        let words = SECRET.as_flattened().iter().zip(self.0.as_flattened());
        words.for_each(|(word, &value)| word.store(value, Relaxed));
    }
}

/// The seed for a stored hash of a whole file or of the options, where a general-purpose hash is faster.
pub fn bulk_seed() -> u64 {
    load(&SECRET[BULK_SEED])[0]
}

/// XXH3, for long runs of bytes. This implementation picks its vector instructions at run time.
pub fn bulk_hash(bytes: &[u8], seed: u64) -> u128 {
    twox_hash::XxHash3_128::oneshot_with_seed(seed, bytes)
}

#[inline(always)]
fn load(pair: &[AtomicU64; 2]) -> [u64; 2] {
    [pair[0].load(Relaxed), pair[1].load(Relaxed)]
}

#[inline(always)]
fn product([first, second]: [u64; 2], secret: &[AtomicU64; 2]) -> u128 {
    let secret = load(secret);
    u128::from(first.wrapping_add(secret[0])) * u128::from(second.wrapping_add(secret[1]))
}

/// Mixes every bit into the highest ones. It is a bijection, so different sums stay different.
#[inline(always)]
fn scramble(sum: u128, secret: &[AtomicU64; 2]) -> u128 {
    (sum ^ sum >> 64).wrapping_mul(bytemuck::cast::<_, u128>(load(secret)) | 1)
}

/// Two words that hold all of an input of under 16 bytes. They may overlap, since the length is hashed too.
#[inline(always)]
fn short_block(bytes: &[u8]) -> [u64; 2] {
    if let Some((&first, &last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        [first, last].map(u64::from_ne_bytes)
    } else if let Some((&first, &last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        [first, last].map(|word| u32::from_ne_bytes(word).into())
    } else {
        [bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, packed(4))]
pub struct Key {
    /// Never zero, which marks a free slot.
    pub high: u64,
    pub low: u32,
}

impl Key {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        let secret = &*SECRET;
        let mut sum = product([bytes.len() as u64, 0], &secret[LENGTH]);
        let last = match bytes.last_chunk::<16>() {
            None => short_block(bytes),
            Some(&last) => {
                for round in bytes[..bytes.len() - 1].as_chunks::<16>().0.chunks(BLOCKS_PER_ROUND) {
                    for (&block, secret) in round.iter().zip(secret) {
                        sum = sum.wrapping_add(product(bytemuck::cast(block), secret));
                    }
                    if round.len() == BLOCKS_PER_ROUND {
                        sum = scramble(sum, &secret[MULTIPLIER]);
                    }
                }
                bytemuck::cast(last)
            }
        };
        let hash = scramble(sum.wrapping_add(product(last, &secret[LAST_BLOCK])), &secret[MULTIPLIER]);
        Self { high: (hash >> 64) as u64 | 1, low: (hash >> 33) as u32 }
    }

    /// The key of the same bytes in another name space.
    #[inline]
    pub fn within(self, space: u32) -> Self {
        let mix = u64::from(space).wrapping_mul(0x9e37_79b9_7f4a_7c15) << 1;
        Self { high: self.high ^ mix, low: self.low }
    }

    /// The key of `NAME@VERSION`, given that of `NAME`.
    pub fn versioned(self, version: &[u8]) -> Self {
        Self::of(bytemuck::bytes_of(&[self, Self::of(version)]))
    }

    /// The key with a number beside it, as two words.
    #[inline]
    pub fn with(self, number: u32) -> [u64; 2] {
        [self.high, u64::from(self.low) << 32 | u64::from(number)]
    }

    pub fn is_vacant(self) -> bool {
        self.high == 0
    }

    /// The slot at which the search for this key starts, in a table of `slots`. Larger keys get later slots
    /// at any size, so copying one table into another writes in sequence.
    #[inline]
    pub fn home(self, slots: usize) -> usize {
        (((self.high >> 32) * slots as u64) >> 32) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn every_bit_and_the_length_count() {
        let mut seen = HashSet::new();
        for length in 0..450 {
            let mut bytes = vec![0; length];
            assert!(seen.insert(Key::of(&bytes)));
            for index in 0..length {
                bytes[index] = 1 << (index % 8);
                assert!(seen.insert(Key::of(&bytes)), "byte {index} of {length}");
                bytes[index] = 0;
            }
        }
    }

    #[test]
    fn blocks_and_rounds_cannot_be_swapped() {
        for size in [8, 16, 16 * BLOCKS_PER_ROUND] {
            let [a, b, end] = [1, 2, 3].map(|byte| vec![byte; size]);
            assert_ne!(Key::of(&[&a[..], &b, &end].concat()), Key::of(&[&b[..], &a, &end].concat()));
        }
    }
}
