//! Link-time lists, through real compilers and linkers.

mod bare_metal;
mod commands;
mod entries;
mod firmware;
mod linking;
mod modules;
mod platforms;
mod released;
mod rust;
mod rust_forms;
mod rust_versions;
mod toolchain;
mod with_relink;

use relink_testbed::Suite;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    toolchain::add(&mut suite);
    platforms::add(&mut suite);
    rust::add(&mut suite);
    rust_forms::add(&mut suite);
    rust_versions::add(&mut suite);
    entries::add(&mut suite);
    linking::add(&mut suite);
    modules::add(&mut suite);
    bare_metal::add(&mut suite);
    firmware::add(&mut suite);
    released::add(&mut suite);
    commands::add(&mut suite);
    with_relink::add(&mut suite);
    suite.run()
}
