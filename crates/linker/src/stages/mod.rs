//! The rules of linking, which the full link and the update share.
//!
//! Each is a function of one file and plain data. None knows which driver calls it, or what an earlier link did.

pub mod emit;
pub mod gc;
pub mod layout;
pub mod merge;
pub mod orphans;
pub mod reloc;
pub mod resolve;
pub mod synthetic;
