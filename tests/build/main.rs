//! Relink as a user meets it: installed outside the checkout, under real build systems.
//!
//! `RELINK_TEST_BINARY` names an installed `relink` to test, in place of the one that Cargo has built.

mod command;
mod explain;
mod habits;
mod installed;
mod manual;
mod other_linkers;
mod probes;
mod projects;
mod setup;
mod state;
mod systems;
mod take_over;

use relink_testbed::Suite;
use std::process::ExitCode;

fn main() -> ExitCode {
    let binary = std::env::var_os("RELINK_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_relink").into());
    let mut suite = Suite::new(binary);
    command::add(&mut suite);
    explain::add(&mut suite);
    habits::add(&mut suite);
    installed::add(&mut suite);
    manual::add(&mut suite);
    other_linkers::add(&mut suite);
    probes::add(&mut suite);
    setup::add(&mut suite);
    state::add(&mut suite);
    systems::add(&mut suite);
    take_over::add(&mut suite);
    suite.run()
}
