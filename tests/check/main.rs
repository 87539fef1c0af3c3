//! `relink check` and the linker's hints: each planted fault is found, and its sound twin is quiet.

mod case;
mod classes;
mod command;
mod constructors;
mod declarations;
mod enums;
mod hints;
mod initializers;
mod inline;
mod languages;
mod libraries;
mod registrations;
mod split_dwarf;

use case::{COMPILERS, Cases};
use relink_testbed::Suite;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    for compiler in COMPILERS {
        let mut cases = Cases { suite: &mut suite, compiler };
        classes::add(&mut cases);
        constructors::add(&mut cases);
        declarations::add(&mut cases);
        enums::add(&mut cases);
        hints::add(&mut cases);
        initializers::add(&mut cases);
        inline::add(&mut cases);
        languages::add(&mut cases);
        libraries::add(&mut cases);
        registrations::add(&mut cases);
        split_dwarf::add(&mut cases);
    }
    command::add(&mut suite);
    suite.run()
}
