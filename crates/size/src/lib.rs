//! `relink size`: accounts for every byte of an ELF file, whichever linker made it.
//!
//! The sections are cut into *pieces* that leave no gap: a function, a string, an unwind record, some padding.
//! Each piece has one name and one owner. A *column* is the file or a region of memory, and lists the
//! stretches of sections that it holds. Every view sums the same pieces over the same columns, so all agree.

mod account;
mod budget;
mod claim;
mod columns;
mod dwarf;
mod graph;
mod image;
mod input;
mod kind;
mod map;
mod names;
pub mod output;
mod owners;
mod pieces;
mod references;
mod report;
mod script;
mod symbols;
mod unwind;
mod why;

pub use account::Account;
pub use budget::{Budget, Verdict};
pub use input::Input;
pub use report::{Report, View};
pub use why::Why;
