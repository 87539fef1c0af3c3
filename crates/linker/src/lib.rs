//! An ELF linker that can update its last output.

pub mod log;

use std::ffi::OsString;

pub enum Ending {
    Linked,
    /// The diagnostics have been printed.
    Failed,
    /// The link is for a CPU or format that Relink does not link. Nothing has been printed.
    Unsupported(String),
}

/// Runs one link. `arguments` is GNU ld's command line, without the program's name.
pub fn run(_arguments: Vec<OsString>) -> Ending {
    Ending::Unsupported("this build of Relink links for no CPU yet".into())
}

pub mod diagnostic;
pub mod hints;
pub mod initializers;
pub mod inspect;
pub mod options;
pub mod overrides;
pub mod script;
