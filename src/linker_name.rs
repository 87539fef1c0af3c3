//! What a linker's file name says: that it is a linker, and for which target.

use std::env::consts::ARCH;
use std::path::Path;

/// `ld`, `ld.bfd` and the like, with or without a target in front, and the names that gcc and rustc look for.
pub fn is_linker(name: &str) -> bool {
    name == "ld" || name == "rust-lld" || name.starts_with("ld.") || before_ld(name).is_some()
}

fn before_ld(name: &str) -> Option<&str> {
    name.strip_suffix("-ld").or_else(|| Some(name.split_once("-ld.")?.0))
}

/// The `-m` that a cross linker assumes. It matters where no input names a CPU, as with `-r -b binary`.
/// A target that Relink lacks is returned as it is, so that the link is refused.
pub fn default_emulation(linker: &Path) -> Option<String> {
    let target = target_in(linker).or_else(|| target_in(&linker.canonicalize().ok()?))?;
    let mut parts = target.split('-');
    let cpu = parts.next()?;
    let is_elf = parts.any(|part| ["linux", "elf", "none"].contains(&part)) && !target.ends_with("32");
    match cpu {
        _ if is_elf && cpu == ARCH => None,
        "x86_64" if is_elf => Some("elf_x86_64".into()),
        "aarch64" if is_elf => Some("aarch64linux".into()),
        "riscv64" if is_elf => Some("elf64lriscv".into()),
        "riscv32" | "riscv" if is_elf => Some("elf32lriscv".into()),
        "arm" if target.ends_with("-eabi") => Some("armelf".into()),
        _ => Some(target),
    }
}

/// binutils installs a linker both as `bin/TARGET-ld` and as `TARGET/bin/ld`, with `ldscripts` near it.
fn target_in(linker: &Path) -> Option<String> {
    if let Some(target) = before_ld(linker.file_name()?.to_str()?) {
        // Not `real-ld`.
        return target.contains('-').then(|| target.into());
    }
    let folder = linker.parent()?.parent()?;
    let name = folder.file_name()?.to_str()?;
    // Not an ordinary prefix, such as `/usr` or `binutils-2.40`.
    let is_target = (name.contains('-') || name == "avr") && !name.contains('.');
    (is_target && ["lib/ldscripts", "ldscripts"].iter().any(|scripts| folder.join(scripts).is_dir()))
        .then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linkers_are_known_by_name() {
        for name in ["ld", "ld.bfd", "ld.lld-22", "real-ld", "rust-lld", "aarch64-linux-gnu-ld.gold"] {
            assert!(is_linker(name), "{name}");
        }
        assert!(!is_linker("relink") && !is_linker("relink-old") && !is_linker("ldd"));
    }

    #[test]
    fn a_target_in_the_name_is_the_default() {
        let of = |name: &str| default_emulation(name.as_ref());
        assert_eq!((of("real-ld"), of(&format!("{ARCH}-linux-gnu-ld.bfd"))), (None, None));
        assert_eq!(of("arm-none-eabi-ld").as_deref(), Some("armelf"));
        for target in
            ["arm-linux-gnueabi", "x86_64-w64-mingw32", "x86_64-linux-gnux32", "aarch64_be-none-elf"]
        {
            assert_eq!(of(&format!("{target}-ld")).as_deref(), Some(target));
        }
    }
}
