//! A list's names, worked out at compile time.

/// The most letters that [`digits`] can pass to the assembler.
const LONGEST: usize = 4 * LETTERS_PER_NUMBER;
const LETTERS_PER_NUMBER: usize = 19;
/// What stands between the shared name and the id in the name of a declaration's own list.
pub const INFIX: &[u8] = b"__crate_";
const ID_DIGITS: usize = 10;

/// An identifier without the `r#` of a raw one.
pub const fn plain(identifier: &str) -> &str {
    match identifier.as_bytes() {
        [b'r', b'#', rest @ ..] => text(rest),
        _ => identifier,
    }
}

const fn text(bytes: &[u8]) -> &str {
    match core::str::from_utf8(bytes) {
        Ok(text) => text,
        Err(_) => unreachable!(),
    }
}

/// A name as four numbers, with two decimal digits for each letter: 10 for `a`, 36 for `A`, 62 for `_`
/// and 63 for `0`. Assembly takes numbers from constants, but text only from the macro's own tokens,
/// which have the wrong name if the list was renamed.
pub const fn digits(name: &str) -> [u128; 4] {
    assert!(name.len() <= LONGEST, "a list's name can have at most 76 letters");
    let (mut numbers, mut at) = ([0; 4], 0);
    while at < name.len() {
        let code = match name.as_bytes()[at] {
            letter @ b'a'..=b'z' => letter - b'a' + 10,
            letter @ b'A'..=b'Z' => letter - b'A' + 36,
            b'_' => 62,
            letter @ b'0'..=b'9' => letter - b'0' + 63,
            _ => panic!("a list's name must be ASCII, because it names a section"),
        };
        numbers[at / LETTERS_PER_NUMBER] = numbers[at / LETTERS_PER_NUMBER] * 100 + code as u128;
        at += 1;
    }
    numbers
}

/// FNV-1a.
pub const fn hash(mut hash: u64, text: &str) -> u64 {
    let mut bytes = text.as_bytes();
    while let [byte, rest @ ..] = bytes {
        (hash, bytes) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
    }
    hash
}

/// Ten digits that tell a declaration from others of the same name. Without Cargo there is no version,
/// and the source file stands in for it.
pub const fn declaration_id(declaration: &str, version: Option<&str>, file: &str) -> u32 {
    let origin = match version {
        Some(version) => version,
        None => file,
    };
    (1_000_000_000 + hash(hash(0xcbf2_9ce4_8422_2325, declaration), origin) % 3_000_000_000) as u32
}

/// The name of a declaration's own copy of a list: `NAME__crate_ID`.
pub struct OwnName<const ROOM: usize>([u8; ROOM]);

impl<const ROOM: usize> OwnName<ROOM> {
    /// `ROOM` must be the [`own_name_length`] of `name`.
    pub const fn new(name: &str, mut id: u32) -> Self {
        let (mut bytes, mut at) = (joined(&[name, text(INFIX)]), ROOM);
        while id > 0 {
            at -= 1;
            (bytes[at], id) = (b'0' + (id % 10) as u8, id / 10);
        }
        Self(bytes)
    }

    /// The name.
    pub const fn as_str(&self) -> &str {
        text(&self.0)
    }
}

/// The length of the [`OwnName`] for a list called `name`.
pub const fn own_name_length(name: &str) -> usize {
    name.len() + INFIX.len() + ID_DIGITS
}

/// The `parts` and then zeros.
pub const fn joined<const LENGTH: usize>(mut parts: &[&str]) -> [u8; LENGTH] {
    let (mut bytes, mut at) = ([0; LENGTH], 0);
    while let [part, later @ ..] = parts {
        let mut rest = part.as_bytes();
        while let [byte, more @ ..] = rest {
            bytes[at] = *byte;
            (at, rest) = (at + 1, more);
        }
        parts = later;
    }
    bytes
}
