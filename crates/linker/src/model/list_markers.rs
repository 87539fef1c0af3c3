//! The marker symbols through which link-time lists keep their archive members.

use crate::base::key::Key;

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
