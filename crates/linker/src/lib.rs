//! An ELF linker that can update its last output. `ARCHITECTURE.md` is the map.

pub mod diagnostic;
pub mod dwarf;
pub mod hints;
pub mod initializers;
pub mod inspect;
pub mod log;
pub mod options;
pub mod overrides;
pub mod runtime;
pub mod script;
pub mod survey;

mod arch;
mod checks;
mod driver;
mod elf;
mod emit;
mod finishing;
mod folding;
mod id;
mod incremental;
mod input;
mod intern;
mod key;
mod layout;
mod link;
mod live;
mod lto;
mod reloc;
mod relocatable;
mod reports;
mod resolve;
mod rules;
mod state;
mod strings;
mod synthetic;
mod threads;
mod timing;
mod update;
mod wish;

pub use driver::run;
pub use state::removal::clean as clean_state;
pub use state::report::{LastLink, Report, Reserve, Work};

pub enum Ending {
    Linked,
    /// The diagnostics have been printed.
    Failed,
    /// Relink cannot do this link, but another linker may. The error is for the caller to print.
    Unsupported(diagnostic::Error, diagnostic::Renderer),
}
