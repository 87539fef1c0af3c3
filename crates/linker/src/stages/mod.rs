//! The rules of linking, which the full link and the update share.
//!
//! Most are a function of one file and plain data. None knows which driver calls it.

pub mod emit;
pub mod gc;
pub mod layout;
pub mod merge;
pub mod orphans;
pub mod reloc;
pub mod resolve;
pub mod synthetic;
