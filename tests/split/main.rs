//! The shared-library loop: split builds, modules as programs, overrides and debugging.

mod builds;
mod debugging;
mod linked_overrides;
mod modules;
mod overrides;
mod package;

use relink_testbed::Suite;
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    builds::add(&mut suite);
    package::add(&mut suite);
    modules::add(&mut suite);
    linked_overrides::add(&mut suite);
    overrides::add(&mut suite);
    debugging::add(&mut suite);
    suite.run()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
