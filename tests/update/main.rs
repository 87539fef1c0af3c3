//! Edits programs, links them again, and checks both the path that each link took and the result.
//!
//! Besides the variables that the link tests' harness reads:
//!
//! - `RELINK_TEST_TOOLCHAINS=all` tries each kind of edit with every toolchain, not just a few.
//! - `RELINK_TEST_LARGE=1` also links a file of 6 GiB, which needs twice that free.
//! - `RELINK_TEST_SEEDS=0..200` runs those generated chains of edits, at full length.

mod archives;
mod attributes;
mod build;
mod cache;
mod chains;
mod commands;
mod cplusplus;
mod debugging;
mod definitions;
mod dynamic;
mod edits;
mod far;
mod faults;
mod gdb_index;
#[path = "../link/harness/mod.rs"]
pub mod harness;
mod interplay;
mod map;
mod marking;
mod newer_toolchains;
mod ordinary;
mod reasons;
mod rust;
mod scale;
mod scripts;
mod tampering;
mod thunks;
mod toolchains;
mod unwinding;
mod viewers;
mod warnings;

fn main() -> std::process::ExitCode {
    harness::run(&[
        ("archives", archives::add),
        ("attributes", attributes::add),
        ("cache", cache::add),
        ("chains", chains::add),
        ("commands", commands::add),
        ("cplusplus", cplusplus::add),
        ("debugging", debugging::add),
        ("definitions", definitions::add),
        ("dynamic", dynamic::add),
        ("edits", edits::add),
        ("far", far::add),
        ("faults", faults::add),
        ("gdb_index", gdb_index::add),
        ("interplay", interplay::add),
        ("marking", marking::add),
        ("map", map::add),
        ("newer_toolchains", newer_toolchains::add),
        ("ordinary", ordinary::add),
        ("reasons", reasons::add),
        ("rust", rust::add),
        ("scripts", scripts::add),
        ("warnings", warnings::add),
        ("scale", scale::add),
        ("tampering", tampering::add),
        ("thunks", thunks::add),
        ("unwinding", unwinding::add),
        ("viewers", viewers::add),
    ])
}
