//! `relink check` and the linker's hints: each planted fault is found, and its sound twin is quiet.

mod initializers;

use relink_testbed::Suite;
use std::process::ExitCode;

#[derive(Clone, Copy)]
struct Compiler {
    name: &'static str,
    c: &'static str,
    cxx: &'static str,
}

const COMPILERS: [Compiler; 2] = [
    Compiler { name: "gcc", c: "gcc", cxx: "g++" },
    Compiler { name: "clang", c: "clang-22", cxx: "clang++-22" },
];

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    for compiler in COMPILERS {
        initializers::add(&mut suite, compiler);
    }
    suite.run()
}
