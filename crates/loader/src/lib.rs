//! Gets the user's shared libraries running: in this process, as a program, or under gdb.
//!
//! To load libraries into this process, call [`preload_sanitizers`] once with all of them, and then
//! [`load`]. To become a program, or a module's `main`, prepare a [`Launch`].

mod debugger;
mod in_process;
mod kind;
mod launch;
mod open_file;
mod overriding;
mod sanitizer;
mod shell;
mod trace;

pub use debugger::Debugger;
pub use in_process::{load, preload_sanitizers};
pub use kind::Kind;
pub use launch::Launch;
pub use relink_sys::library::{Library, Scope};
