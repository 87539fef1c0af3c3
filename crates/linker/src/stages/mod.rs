//! The rules of linking, which the full link and the update share.
//!
//! Most take one file or one symbol. Member loading, needed libraries, layout and the synthetic tables see the
//! whole link. None imports a driver.

pub mod emit;
pub mod gc;
pub mod gdb_index;
pub mod layout;
pub mod merge;
pub mod orphans;
pub mod reloc;
pub mod resolve;
pub mod synthetic;
