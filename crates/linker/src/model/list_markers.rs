//! The marker symbols of link-time lists. A file defines one for each list that it holds entries of, and one
//! for each that it walks, so that a walk can load the archive members with entries.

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

/// The key of the marker that every file with entries of `list` defines.
pub fn holder_key(list: &[u8]) -> Key {
    Key::of(&[HOLDS, list].concat())
}
