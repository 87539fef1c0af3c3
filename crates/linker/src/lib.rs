//! An ELF linker that can update its last output. `ARCHITECTURE.md` is the map.

mod base;
mod checks;
mod config;
mod driver;
mod full;
mod incremental;
mod input;
mod model;
pub mod options;
mod session;
mod stages;

pub use base::log;
pub use driver::{Ending, run};
pub use full::resolve_only;
pub use incremental::state::removal::clean as clean_state;
pub use incremental::state::report::{Edited, LastLink, Report, ReserveUse, Work};
