//! The files that go with the binary, unpacked on demand: its other names, headers and CMake package.
//!
//! Builds remember these paths, so they depend only on where the binary is, and outlive an upgrade.

use anyhow::{Context, Result};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

macro_rules! carried {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../", $name))),)*] };
}

/// Listed by hand, and checked by a test. Cargo would not run a build script again when `cargo install --git`
/// reuses a target folder, and a new header would be left out.
const CARRIED: &[(&str, &str)] = carried![
    "cmake/RelinkConfig.cmake",
    "cmake/RelinkConfigVersion.cmake",
    "cmake/RelinkSplit.cmake",
    "cmake/RelinkTest.cmake",
    "cmake/interface.sh",
    "include/relink/list.h",
    "include/relink/list/bare_metal.inc",
    "include/relink/list/compilers.inc",
    "include/relink/list/constructors.inc",
    "include/relink/list/cursor.inc",
    "include/relink/list/elf.inc",
    "include/relink/list/merge.inc",
    "include/relink/list/notes.inc",
    "include/relink/list/once.inc",
    "include/relink/list/pool.inc",
    "include/relink/list/range.inc",
    "include/relink/list/sort.inc",
    "include/relink/list/table.inc",
    "include/relink/test.h",
    "include/relink/test/bare_metal.inc",
    "include/relink/test/checks.inc",
    "include/relink/test/floating.inc",
    "include/relink/test/junit.inc",
    "include/relink/test/main.inc",
    "include/relink/test/operands.inc",
    "include/relink/test/report.inc",
    "include/relink/test/run.inc",
    "include/relink/test/serve.inc",
    "include/relink/test/utest.inc",
];

const PKG_CONFIG: &str = concat!(
    "includedir=${pcfiledir}/../include\n\n",
    "Name: Relink\n",
    "Description: Link-time lists and a test kit for C and C++\n",
    "Version: ",
    env!("CARGO_PKG_VERSION"),
    "\nCflags: -I${includedir}\n",
);

/// Holds `ld` and `ld.relink`.
pub const LD_FOLDER: &str = "ld";
/// What Cargo runs in place of rustc.
pub const RUSTC: &str = "rust/rustc";
/// What gcc runs in preference to any linker that its options name.
pub const REAL_LD: &str = "rust/real-ld";
const NAMES: [&str; 5] = ["bin/relink", "ld/ld", "ld/ld.relink", RUSTC, REAL_LD];

/// Returns the prefix, with the binary's other names in it.
pub fn with_names() -> Result<PathBuf> {
    let binary = env::current_exe().context("cannot find the relink binary")?;
    let data = env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".local/share")))
        .context("there is no home folder to keep Relink's files in; set XDG_DATA_HOME")?;
    let key = xxhash_rust::xxh3::xxh3_64(binary.as_os_str().as_bytes());
    let prefix = data.join(format!("relink/{key:016x}"));
    for name in NAMES.map(|name| prefix.join(name)) {
        if fs::read_link(&name).is_ok_and(|target| target == binary) {
            continue;
        }
        replace(&name, |scratch| symlink(&binary, scratch))?;
    }
    Ok(prefix)
}

/// Returns the prefix, with everything in it.
pub fn complete() -> Result<PathBuf> {
    let prefix = with_names()?;
    for (name, text) in CARRIED.iter().chain(&[("pkgconfig/relink.pc", PKG_CONFIG)]) {
        let path = prefix.join(name);
        // Writing an unchanged header again would recompile everything that includes it.
        if fs::read(&path).is_ok_and(|bytes| bytes == text.as_bytes()) {
            continue;
        }
        replace(&path, |scratch| fs::File::create_new(scratch)?.write_all(text.as_bytes()))?;
    }
    Ok(prefix)
}

/// Makes a file under another name and renames it, so that a parallel build never sees half of it.
fn replace(path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
    let folder = path.parent().expect("the path is inside the prefix");
    fs::create_dir_all(folder)
        .and_then(|()| Ok(tempfile::Builder::new().make_in(folder, make)?.persist(path)?))
        .with_context(|| format!("cannot write {} (XDG_DATA_HOME chooses another place)", path.display()))
}
