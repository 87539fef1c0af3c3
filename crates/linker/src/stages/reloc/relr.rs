//! Encodes `.relr.dyn`, the compact form of relative relocations (`-z pack-relative-relocs`).
//!
//! A relative relocation only adds the load address to a word, so RELR stores just where that word is. An
//! even entry is the address of one. An odd entry is a bitmap, whose upper 63 bits say which of the next 63
//! words are relocated too.
//!
//! Each input section is encoded by itself. That costs a few entries, but makes the table's size independent
//! of addresses, so layout need not be repeated.

use relink_elf::encoding::Encoding;

/// `addresses` are multiples of the word size.
pub fn encode(encoding: Encoding, addresses: &mut [u64], mut emit: impl FnMut(u64)) {
    let word = encoding.address_size();
    // The lowest bit of a word tells a bitmap from an address.
    let span = (8 * word - 1) * word;
    addresses.sort_unstable();
    let mut rest = addresses.iter().copied().peekable();
    while let Some(first) = rest.next() {
        emit(first);
        let mut start = first + word;
        loop {
            let mut bitmap = 0;
            while let Some(address) = rest.next_if(|address| address.wrapping_sub(start) < span) {
                bitmap |= 1 << ((address - start) / word);
            }
            if bitmap == 0 {
                break;
            }
            emit(bitmap << 1 | 1);
            start += span;
        }
    }
}
