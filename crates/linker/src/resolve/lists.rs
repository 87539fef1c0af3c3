//! The marker symbols through which link-time lists keep their archive members.

use super::naming::Naming;
use crate::input::Source;
use crate::input::object::Object;
use crate::key::Key;
use std::fmt::Display;

pub const HOLDS: &[u8] = b"__relink_holds_";
pub const WALKS: &[u8] = b"__relink_walks_";

/// The list that a file which defines `symbol` holds entries of.
#[inline]
pub fn held_list(symbol: &[u8]) -> Option<&[u8]> {
    symbol.strip_prefix(HOLDS)
}

/// The list that a file which defines `symbol` walks.
#[inline]
pub fn walked_list(symbol: &[u8]) -> Option<&[u8]> {
    symbol.strip_prefix(WALKS)
}

/// The name that every holder of `list` defines.
pub fn holder_key(list: &[u8]) -> Key {
    Key::of(&[HOLDS, list].concat())
}

/// A line for `relink explain` on a file that a stock linker would have dropped.
pub fn describe_rescue(file: impl Display, lists: &[impl AsRef<[u8]>]) -> String {
    let names: Vec<_> = lists.iter().map(|list| list.as_ref().escape_ascii().to_string()).collect();
    if names.is_empty() {
        format!("{file}: constructors")
    } else {
        format!("{file}: entries of {}", names.join(", "))
    }
}

pub fn describe_rescued_member(source: Source, naming: &Naming) -> String {
    let lists = Object::parse(source, naming).map(|(object, _)| {
        (0..object.global_count())
            .filter_map(|mention| held_list(object.mention_text(mention)))
            .collect::<Vec<_>>()
    });
    describe_rescue(source, &lists.unwrap_or_default())
}
