//! Runs the tests of programs, test libraries, firmware images, CMake build folders and Cargo projects, each
//! test in its own process.
//!
//! A [`Search`] finds modules, [`Runner::list`] asks each for its tests, a [`Selection`] picks among
//! them, and [`Runner::run`] gives a [`Record`] for each. [`report`] turns records into files.

mod debug;
mod discover;
mod framework;
mod history;
mod host;
mod image;
mod interrupt;
mod launch;
mod module;
mod outcome;
mod process;
mod project;
mod protocol;
mod queue;
pub mod report;
mod schedule;
mod scratch;
mod select;
mod server;
mod traits;
mod whole;

pub use debug::debug;
pub use discover::{Found, NotRun, Search};
pub use history::remember;
pub use host::host;
pub use interrupt::Interrupt;
pub use launch::Launcher;
pub use module::Module;
pub use outcome::{Outcome, Record, Tally, Test, Verdict};
pub use project::{DESCRIBE_SUBCOMMAND, describe_for_cargo};
pub use protocol::{HOST_SUBCOMMAND, ONLY_OPTION};
pub use schedule::{Runner, Suite};
pub use scratch::Scratch;
pub use select::{Selection, Shard};
