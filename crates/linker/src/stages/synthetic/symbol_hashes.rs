//! Builds `.gnu.hash` and `.hash`, through which the dynamic linker looks up a name in `.dynsym`.

use super::dynamic_symbols::DynamicSymbol;
use relink_elf as elf;
use relink_elf::encoding::Encoding;

pub fn gnu_bucket_count(symbols: usize) -> u32 {
    (symbols / 4).max(1) as u32
}

fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

/// Builds `.gnu.hash`. `symbols` has those without a hash first, and the rest sorted by bucket.
///
/// The dynamic linker tries each module in turn, so most lookups fail. A Bloom filter with two bits for each
/// name rejects most of those at once. Otherwise the name's bucket gives the index of the first of its
/// symbols, which are adjacent in `.dynsym`. A parallel array holds their hashes, so names are compared only
/// when the hashes match.
pub fn gnu(encoding: Encoding, symbols: &[DynamicSymbol], bucket_count: u32) -> Vec<u8> {
    const BLOOM_BITS_PER_SYMBOL: usize = 12;
    const BLOOM_SHIFT: u32 = 26;
    let hashes: Vec<u32> = symbols.iter().filter_map(|symbol| symbol.hash).collect();
    let first = (symbols.len() - hashes.len() + 1) as u32;
    let word_bits = 8 * encoding.address_size() as u32;
    let mut bloom =
        vec![0u64; (hashes.len() * BLOOM_BITS_PER_SYMBOL / word_bits as usize).next_power_of_two()];
    let mut buckets = vec![0; bucket_count as usize];
    let mut chains = Vec::with_capacity(hashes.len());
    for bucket in hashes.chunk_by(|a, b| a % bucket_count == b % bucket_count) {
        buckets[(bucket[0] % bucket_count) as usize] = first + chains.len() as u32;
        for (index, &hash) in bucket.iter().enumerate() {
            let word = (hash / word_bits) as usize & (bloom.len() - 1);
            bloom[word] |= 1 << (hash % word_bits) | 1 << ((hash >> BLOOM_SHIFT) % word_bits);
            // The low bit ends a chain.
            chains.push(hash & !1 | u32::from(index + 1 == bucket.len()));
        }
    }
    let header = [bucket_count, first, bloom.len() as u32, BLOOM_SHIFT];
    let mut front = to_bytes(&header);
    bloom.into_iter().for_each(|word| encoding.push_address(word, &mut front));
    [front, to_bytes(&buckets), to_bytes(&chains)].concat()
}

/// Builds the older `.hash`, in which each bucket is a linked list of symbol indexes.
pub fn system_v(symbols: &[DynamicSymbol]) -> Vec<u8> {
    let count = symbols.len() as u32 + 1;
    let mut buckets = vec![0; (count as usize / 2) | 1];
    let mut chains = vec![0; count as usize];
    for (index, symbol) in (1..).zip(symbols) {
        let bucket = elf::hash(symbol.name) as usize % buckets.len();
        chains[index as usize] = std::mem::replace(&mut buckets[bucket], index);
    }
    [&[buckets.len() as u32, count][..], &buckets, &chains].map(to_bytes).concat()
}
