//! Links that must fail, and what they say.

mod bad_input;
mod command_line;
#[path = "../link/harness/mod.rs"]
pub mod harness;
mod relocations;
mod scripts;
mod symbols;

fn main() -> std::process::ExitCode {
    harness::run(&[
        ("bad_input", bad_input::add),
        ("command_line", command_line::add),
        ("relocations", relocations::add),
        ("scripts", scripts::add),
        ("symbols", symbols::add),
    ])
}
