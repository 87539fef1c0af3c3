//! Maps a symbol's name in an object to the global symbol that it means, given `@VERSION` suffixes and
//! `--wrap`.
//!
//! The assembler's `.symver` puts a version in a symbol's name. `NAME@@VERSION` defines the default version,
//! which satisfies references to both `NAME` and `NAME@VERSION`. `NAME@VERSION` is a separate symbol, which
//! only a reference to that version reaches. An empty `VERSION` is the base version, which programs that were
//! linked before the library had versions get. `stages/synthetic/versions.rs` says what versions are for.

use crate::base::key::Key;
use foldhash::HashMap;
use relink_elf::arch::Arch;

/// What becomes of a file that has a compiler's intermediate code in place of machine code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntermediateCode {
    Refused,
    /// `-r` without a plugin copies gcc's intermediate code like any other section.
    Copied,
    /// It is read as an object that defines nothing, and its presence hands the link to the plugin.
    ForPlugin,
}

/// What is needed to read a file's symbols.
pub struct Naming {
    pub arch: Arch,
    pub intermediate_code: IntermediateCode,
    pub is_relocatable: bool,
    /// Common symbols are only references.
    pub inhibits_common: bool,
    pub accepts_unknown_cpu: bool,
    /// `--wrap`: a reference to `NAME` means `__wrap_NAME`, and one to `__real_NAME` means `NAME`.
    wrapped: HashMap<Key, &'static [u8]>,
}

impl Naming {
    pub fn new(
        arch: Arch,
        wrapped: &[String],
        intermediate_code: IntermediateCode,
        is_relocatable: bool,
    ) -> Self {
        let keep = |name: String| -> &'static [u8] { name.into_bytes().leak() };
        let pairs = wrapped.iter().flat_map(|name| {
            [
                (Key::of(name.as_bytes()), keep(format!("__wrap_{name}"))),
                (Key::of(format!("__real_{name}").as_bytes()), keep(name.clone())),
            ]
        });
        Self {
            arch,
            intermediate_code,
            is_relocatable,
            inhibits_common: false,
            accepts_unknown_cpu: false,
            wrapped: pairs.collect(),
        }
    }

    /// The name that `--wrap` sends a reference to, if any. As in GNU ld, only undefined symbols are wrapped.
    #[inline]
    pub fn redirect(&self, reference: Key) -> Option<&'static [u8]> {
        if self.wrapped.is_empty() { None } else { self.wrapped.get(&reference).copied() }
    }
}

/// A symbol's name taken apart: `NAME`, `NAME@VERSION` or `NAME@@VERSION`.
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
        Self { name, version: Some(version), is_default: version.len() < rest.len() }
    }

    /// The symbol's key. For `NAME@@VERSION` that is the key of `NAME`, and the second is that of its alias
    /// `NAME@VERSION`.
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
