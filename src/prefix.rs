//! The files that go with the binary, unpacked on demand: its other names, the preloaded library,
//! the headers and the CMake package.
//!
//! Builds remember these paths, so they depend only on where the binary is, and outlive an upgrade.

use anyhow::{Context, Result, ensure};
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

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
    "cmake/UseRelink.cmake",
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
    "include/relink/list/placement.inc",
    "include/relink/list/pool.inc",
    "include/relink/list/range.inc",
    "include/relink/list/slot.inc",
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
const NAMES: [&str; 3] = ["bin/relink", "ld/ld", "ld/ld.relink"];

pub fn binary() -> Result<PathBuf> {
    env::current_exe().context("cannot find the relink binary")
}

pub fn location() -> Result<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".local/share")))
        .context("there is no home folder to keep Relink's files in; set XDG_DATA_HOME")?;
    let key = xxhash_rust::xxh3::xxh3_64(binary()?.as_os_str().as_bytes());
    Ok(data.join(format!("relink/{key:016x}")))
}

/// Returns the prefix, with the binary's other names, the headers and the CMake package in it.
pub fn complete() -> Result<PathBuf> {
    let (prefix, binary) = (location()?, binary()?);
    for name in NAMES {
        link(prefix.join(name), &binary)?;
    }
    for (name, text) in CARRIED.iter().chain(&[("pkgconfig/relink.pc", PKG_CONFIG)]) {
        unpack(prefix.join(name), text.as_bytes(), 0o666)?;
    }
    Ok(prefix)
}

/// Puts the library that takes a build over into `prefix`, and returns its name for `LD_PRELOAD`.
pub fn preloaded_library(prefix: &Path) -> Result<PathBuf> {
    let refusal = |cause| format!("cannot preload from {}: {cause}; set XDG_DATA_HOME", prefix.display());
    // `LD_PRELOAD` is split at spaces and colons, and `$` starts a variable. There is no quoting.
    let can_be_named = !prefix.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    ensure!(can_be_named, refusal("the path holds a space, a colon or a dollar sign"));
    let file = unpack(prefix.join("lib/preload.so"), relink_preload::LIBRARY, 0o777)?;
    // Nothing is executable on a `noexec` mount, from which the loader cannot map code either.
    ensure!(which::which(&file).is_ok(), refusal("files there cannot be executed"));
    link(file.with_file_name(relink_preload::LINK_NAME), &file)
}

/// Puts a script into the prefix, and returns its path.
pub fn script(name: &str, text: &str) -> Result<PathBuf> {
    unpack(location()?.join(name), text.as_bytes(), 0o777)
}

fn link(path: PathBuf, target: &Path) -> Result<PathBuf> {
    if !fs::read_link(&path).is_ok_and(|old| old == target) {
        replace(&path, |scratch| symlink(target, scratch))?;
    }
    Ok(path)
}

fn unpack(path: PathBuf, bytes: &[u8], mode: u32) -> Result<PathBuf> {
    // Writing an unchanged header again would recompile everything that includes it.
    if !fs::read(&path).is_ok_and(|old| old == bytes) {
        replace(&path, |scratch| {
            File::options().write(true).create_new(true).mode(mode).open(scratch)?.write_all(bytes)
        })?;
    }
    Ok(path)
}

/// Makes a file under another name and renames it, so that a parallel build never sees half of it.
fn replace(path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
    let folder = path.parent().expect("the path is inside the prefix");
    fs::create_dir_all(folder)
        .and_then(|()| Ok(tempfile::Builder::new().make_in(folder, make)?.persist(path)?))
        .with_context(|| format!("cannot write {} (XDG_DATA_HOME chooses another place)", path.display()))
}
