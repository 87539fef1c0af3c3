//! The path that a link takes. A full link cannot be expected without its reason, or else a linker that always
//! started over for some other reason would pass.

use super::{Case, is_relink};

#[derive(Clone, Copy, Debug)]
pub enum Mode<'a> {
    Update,
    Unchanged,
    /// The whole reason, in which one `*` may stand for any text.
    Full(&'a str),
}

pub const FIRST_LINK: Mode = Mode::Full("first link");

/// Whether `text` is `pattern`, in which one `*` may stand for any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => text == pattern,
    }
}

impl Case<'_> {
    /// Whether the last link in the file `log` took one of these paths.
    pub fn was_linked(&self, expected: &[Mode]) -> bool {
        let (mode, reason) = self.last_link();
        expected.iter().any(|expected| match expected {
            Mode::Update => mode == "update",
            Mode::Unchanged => mode == "unchanged",
            Mode::Full(pattern) => mode == "full" && matches(pattern, &reason),
        })
    }

    /// Asserts [`Self::was_linked`], unless a peer did the link.
    #[track_caller]
    pub fn assert_linked(&self, expected: &[Mode]) {
        assert!(
            !is_relink() || self.was_linked(expected),
            "expected {expected:?}, got {:?}",
            self.last_link()
        );
    }
}
