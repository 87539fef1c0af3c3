//! Link-time lists: any crate adds entries, with no central table, no allocation and no code before
//! `main`. C and C++ reach the same lists through `relink/list.h`.
//!
//! ```
//! use relink_list::{entry, entry_at, list};
//!
//! pub struct Command {
//!     name: &'static str,
//!     run: fn() -> i32,
//! }
//!
//! list!(pub commands: Command);
//!
//! entry!(commands, Command { name: "help", run: || 0 });
//! entry_at!(commands, -10, Command { name: "quit", run: || 1 });
//!
//! fn main() {
//!     let names: Vec<_> = commands::all().iter().map(|command| command.name).collect();
//!     assert_eq!(names, ["quit", "help"]);
//!     assert_eq!((commands::in_module()[0].run)(), 1);
//! }
//! ```
//!
//! [`entries!`] adds functions and named statics by an attribute.
//!
//! rustc never links a dependency that no code names. For one that only adds entries, write
//! `use the_crate as _;`.
//!
//! An entry's reference is `'static`, so a library that holds entries must stay loaded while any is in
//! use. Modules that share a list must agree on its type: only its size and alignment can be checked.

#![no_std]
#![warn(missing_docs)]

#[cfg(relink_mechanism = "none")]
compile_error!("relink-list supports ELF, COFF and Mach-O targets");

#[cfg(any(relink_mechanism = "notes", relink_mechanism = "bare_metal"))]
mod elf;
#[cfg(relink_mechanism = "pool")]
#[cfg_attr(windows, path = "coff.rs")]
#[cfg_attr(not(windows), path = "mach_o.rs")]
mod image;
mod list;
mod macros;
#[cfg(not(relink_mechanism = "bare_metal"))]
mod merge;
mod name;
#[cfg_attr(relink_mechanism = "notes", path = "notes.rs")]
#[cfg_attr(relink_mechanism = "pool", path = "pool.rs")]
#[cfg_attr(relink_mechanism = "bare_metal", path = "bare_metal.rs")]
mod platform;
#[cfg(not(relink_mechanism = "bare_metal"))]
mod runs;
#[cfg(not(relink_mechanism = "bare_metal"))]
mod state;
mod view;

pub use view::{Iter, View};

const FORMAT: u32 = 1;

/// What the macros expand to. No part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::macros::{Declared, Joins, Returns, Value};
    pub use crate::name::{declaration_id, digits, joined, own_name_length, plain, OwnName};
    pub use crate::platform::exported::*;
}
