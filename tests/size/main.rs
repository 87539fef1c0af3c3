//! `relink size`, on what real compilers and linkers make, judged by binutils and by the linkers themselves.

mod command;
mod owners;
mod programs;
mod totals;
mod why;

use relink_testbed::Suite;

fn main() -> std::process::ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    command::add(&mut suite);
    owners::add(&mut suite);
    totals::add(&mut suite);
    why::add(&mut suite);
    suite.run()
}
