//! Which name a symbol's spelling stands for: `@VERSION` suffixes and `--wrap`.

use crate::base::key::Key;
use foldhash::HashMap;
use relink_elf::arch::Arch;

/// What becomes of a file that has a compiler's intermediate code in place of machine code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntermediateCode {
    Refused,
    /// `-r` with no plugin takes gcc's for data like any other.
    Copied,
    /// It is read as an object that defines nothing, and its presence hands the link to the plugin.
    ForPlugin,
}

/// What is needed to read a file's symbols.
pub struct Naming {
    pub arch: Arch,
    pub intermediate_code: IntermediateCode,
    /// Under `--wrap`, the name that a reference stands for.
    wrapped: HashMap<Key, &'static [u8]>,
}

impl Naming {
    pub fn new(arch: Arch, wrapped: &[String], intermediate_code: IntermediateCode) -> Self {
        let keep = |name: String| -> &'static [u8] { name.into_bytes().leak() };
        let pairs = wrapped.iter().flat_map(|name| {
            [
                (Key::of(name.as_bytes()), keep(format!("__wrap_{name}"))),
                (Key::of(format!("__real_{name}").as_bytes()), keep(name.clone())),
            ]
        });
        Self { arch, intermediate_code, wrapped: pairs.collect() }
    }

    /// As in GNU ld, only undefined symbols are wrapped.
    #[inline]
    pub fn redirect(&self, reference: Key) -> Option<&'static [u8]> {
        if self.wrapped.is_empty() { None } else { self.wrapped.get(&reference).copied() }
    }
}

/// A spelling taken apart: `NAME`, `NAME@VERSION` or `NAME@@VERSION`.
pub struct Spelling<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    /// Whether plain `NAME` means this symbol too.
    pub is_default: bool,
}

impl<'a> Spelling<'a> {
    #[inline]
    pub fn new(spelling: &'a [u8]) -> Self {
        let Some(at) = memchr::memchr(b'@', spelling).filter(|&at| at > 0) else {
            return Self { name: spelling, version: None, is_default: true };
        };
        let (name, rest) = (&spelling[..at], &spelling[at + 1..]);
        let version = rest.strip_prefix(b"@").unwrap_or(rest);
        Self {
            name,
            version: Some(version).filter(|version| !version.is_empty()),
            is_default: version.len() < rest.len() || version.is_empty(),
        }
    }

    /// The name's key, and for `NAME@@VERSION` that of `NAME@VERSION` too.
    #[inline]
    pub fn keys(&self) -> (Key, Option<Key>) {
        let plain = Key::of(self.name);
        match self.version.map(|version| plain.versioned(version)) {
            Some(versioned) if !self.is_default => (versioned, None),
            alias => (plain, alias),
        }
    }
}

#[inline]
pub fn definition_keys(spelling: &[u8]) -> (Key, Option<Key>) {
    Spelling::new(spelling).keys()
}

pub fn key_of(spelling: &[u8]) -> Key {
    definition_keys(spelling).0
}
