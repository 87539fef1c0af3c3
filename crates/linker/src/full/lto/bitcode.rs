//! The names in an LLVM bitcode file, including the local ones, which its plugin does not list.

use relink_elf::read_word;

const STRING_TABLE_BLOCK: u32 = 23;
const SYMBOL_TABLE_BLOCK: u32 = 25;

/// `None` if the file has no symbol table, or is not plain bitcode.
pub fn names(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let (table, strings) = (blob(bytes, SYMBOL_TABLE_BLOCK)?, blob(bytes, STRING_TABLE_BLOCK)?);
    let word = |offset: usize| Some(read_word(table, offset)? as usize);
    // The header has a version, then ranges: the producer, the modules, the groups and the symbols.
    let (first, count) = (word(28)?, word(32)?);
    // A symbol is six words, and starts with its name's offset and size.
    let name = |index: usize| strings.get(word(first + 24 * index)?..)?.get(..word(first + 24 * index + 4)?);
    (0..count).map(name).collect()
}

/// The contents of a top-level block whose only record is a blob.
fn blob(bytes: &[u8], wanted: u32) -> Option<&[u8]> {
    // After the magic number, each block has a word with its id at bit 2, and its length in words.
    let mut rest = bytes.strip_prefix(b"BC\xc0\xde")?;
    while read_word(rest, 0)? >> 2 & 0xff != wanted {
        rest = rest.get(8 + 4 * read_word(rest, 4)? as usize..)?;
    }
    // 24 bits define and choose the record's form. Its length follows, six bits at a time for as
    // long as the top one is set, and then its bytes from the next word on.
    let block = rest.get(8..)?;
    let bits = u64::from_le_bytes(*block.first_chunk()?) >> 24;
    let chunks = (0..6).position(|chunk| bits >> (6 * chunk) & 0x20 == 0)? + 1;
    block.get((24 + 6 * chunks).div_ceil(32) * 4..)
}
