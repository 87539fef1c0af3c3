//! Runs the tests of test programs, test libraries and GoogleTest programs, each in its own process.
//!
//! [`discover`] finds modules, [`Runner::list`] asks each for its tests, a [`Selection`] picks among
//! them, and [`Runner::run`] gives a [`Record`] for each. [`report`] turns records into files.

mod debug;
mod discover;
mod failures;
mod googletest;
pub mod host;
mod interrupt;
mod launch;
mod outcome;
mod process;
mod protocol;
pub mod report;
mod schedule;
mod select;
mod server;

pub use debug::debug;
pub use discover::{Module, discover};
pub use failures::remember_failures;
pub use interrupt::Interrupt;
pub use launch::Launcher;
pub use outcome::{Outcome, Record, Tally, Test, Verdict};
pub use schedule::{Runner, Suite};
pub use select::{Selection, Shard};
