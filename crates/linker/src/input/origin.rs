//! Tells the build's own inputs from those of the system and the toolchain.

use super::{Format, InputFile};

/// Whether the build made this input itself. Debug info in system and toolchain files says nothing about the
/// build.
pub fn is_own(input: &InputFile) -> bool {
    const SYSTEM: [&str; 5] = ["/usr/lib", "/usr/lib64", "/usr/bin/../lib", "/lib", "/lib64"];
    let is_installed = SYSTEM.iter().any(|folder| input.path.starts_with(folder)) || is_of_toolchain(input);
    input.format != Format::Shared && !is_installed
}

pub fn is_of_toolchain(input: &InputFile) -> bool {
    /// A toolchain may be installed anywhere.
    const FOLDERS: [&str; 4] = ["/lib/rustlib/", "/lib/gcc/", "/lib64/gcc/", "/lib/clang/"];
    let path = input.path.to_string_lossy();
    input.path.is_absolute() && FOLDERS.iter().any(|folder| path.contains(folder))
}
