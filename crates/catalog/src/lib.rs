//! Reads link-time lists from objects, archives and linked files. docs/list-format.md has the bytes.
//!
//! [`uses`] answers a linker's question about a shared library from its notes alone. [`read`] and
//! [`read_path`] find every entry, and [`table`] turns them into C.

mod elf;
mod error;
mod memory;
mod nodes;
mod notes;
mod table;
mod unit;

pub use error::{Error, Problem};
pub use notes::{Role, Use, uses};
pub use table::table;
pub use unit::{Entry, List, Shape, Unit, read, read_path};

/// The version of the slot format that this crate reads.
pub const FORMAT: u32 = 1;
