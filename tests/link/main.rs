//! Links programs, runs them, and checks what they do. Each test runs plainly, and again with updates on.

mod aarch64_detours;
mod aarch64_relocations;
mod archives;
mod code_models;
mod commons;
mod debug_info;
mod dependencies;
mod dynamic;
mod explanations;
mod finishing;
mod folding;
mod glibc_features;
pub mod harness;
mod lto;
mod macros;
mod named_libraries;
mod newer_relocations;
mod options;
mod outputs;
mod plt;
mod rare_options;
mod relocatable;
mod relocations;
mod reports;
mod requests;
mod script_firmware;
mod script_generator;
mod script_layout;
mod script_patterns;
mod script_spilling;
mod script_symbols;
mod search;
mod sections;
mod sframe;
mod special_sections;
mod symbols;
mod tls;
mod toolchains;
mod transformations;
mod unwinding;
mod versions;

fn main() -> std::process::ExitCode {
    harness::run_plainly_and_with_updates(&[
        ("aarch64_detours", aarch64_detours::add),
        ("aarch64_relocations", aarch64_relocations::add),
        ("archives", archives::add),
        ("code_models", code_models::add),
        ("commons", commons::add),
        ("debug_info", debug_info::add),
        ("dependencies", dependencies::add),
        ("dynamic", dynamic::add),
        ("explanations", explanations::add),
        ("finishing", finishing::add),
        ("folding", folding::add),
        ("glibc_features", glibc_features::add),
        ("lto", lto::add),
        ("macros", macros::add),
        ("named_libraries", named_libraries::add),
        ("newer_relocations", newer_relocations::add),
        ("options", options::add),
        ("outputs", outputs::add),
        ("plt", plt::add),
        ("rare_options", rare_options::add),
        ("relocatable", relocatable::add),
        ("relocations", relocations::add),
        ("reports", reports::add),
        ("requests", requests::add),
        ("script_firmware", script_firmware::add),
        ("script_generator", script_generator::add),
        ("script_layout", script_layout::add),
        ("script_patterns", script_patterns::add),
        ("script_spilling", script_spilling::add),
        ("script_symbols", script_symbols::add),
        ("search", search::add),
        ("sections", sections::add),
        ("sframe", sframe::add),
        ("special_sections", special_sections::add),
        ("symbols", symbols::add),
        ("tls", tls::add),
        ("toolchains", toolchains::add),
        ("transformations", transformations::add),
        ("unwinding", unwinding::add),
        ("versions", versions::add),
    ])
}
