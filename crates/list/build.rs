//! Chooses the mechanism for the target, as `list.h` does.

use std::env::var;

fn main() {
    let is = |key: &str, value: &str| var(key).is_ok_and(|values| values.split(',').any(|one| one == value));
    let mechanism = if is("CARGO_CFG_TARGET_FAMILY", "windows") || is("CARGO_CFG_TARGET_VENDOR", "apple") {
        "pool"
    } else if is("CARGO_CFG_TARGET_FAMILY", "wasm") {
        "none"
    } else if is("CARGO_CFG_TARGET_OS", "none") || var("CARGO_CFG_RELINK_BARE_METAL").is_ok() {
        "bare_metal"
    } else if is("CARGO_CFG_TARGET_FAMILY", "unix") {
        "notes"
    } else {
        "none"
    };
    println!("cargo::rustc-cfg=relink_mechanism=\"{mechanism}\"");
    println!("cargo::rerun-if-changed=build.rs");
}
