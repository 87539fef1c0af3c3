//! Finds the libraries that the link's shared libraries need. Those may refer to the program's symbols, which
//! then have to be exported.
//!
//! The dependencies of system libraries are not looked for: their packagers have checked them, and one
//! toolkit may bring in fifty more. So most links open nothing here.

use super::InputFile;
use crate::options::{Options, OutputKind};
use relink_diagnostic::Report;
use relink_elf as elf;
use relink_elf::arch::Arch;
use relink_elf::reader::{DynamicInfo, File};
use relink_script::Glob;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How deep the files of `ld.so.conf` may include one another.
const MAX_NESTING: usize = 2;

pub fn are_wanted(options: &Options) -> bool {
    let settings = &options.settings;
    !settings.is_shared() && settings.output_kind != OutputKind::Relocatable
        || settings.undefined_in_libraries() != Report::Ignore
}

pub fn is_system_library(options: &Options, path: &Path) -> bool {
    let rooted = options.sysroot.as_ref().and_then(|sysroot| path.strip_prefix(sysroot).ok());
    let path = rooted.or(path.strip_prefix("/").ok());
    path.is_some_and(|path| ["lib", "lib64", "usr/lib", "usr/lib64"].iter().any(|top| path.starts_with(top)))
}

/// `None` for a file that could not be linked against.
pub fn dynamic_info(library: &InputFile) -> Option<DynamicInfo<'static>> {
    let file = File::parse(library.bytes().ok()?).ok()?;
    file.dynamic_info(file.section_of_type(elf::SHT_DYNAMIC)?).ok().filter(|info| !info.is_program)
}

/// Where to look for what `library` needs, in GNU ld's order, before the default folders.
pub fn folders(
    options: &Options,
    arch: Option<Arch>,
    library: &Path,
    run_path: &[u8],
) -> impl Iterator<Item = PathBuf> {
    let rpaths = options.settings.rpaths.iter().filter(|_| !options.inherits_run_path);
    let mut folders = options.rpath_links.clone();
    folders.extend(rpaths.flat_map(|list| split(options, list.as_bytes(), options.output_path())));
    // The environment's folders hold the host's libraries, which are of no use to a cross link.
    if options.sysroot.is_none() && arch.is_none_or(|arch| Some(arch) == Arch::host()) {
        let variables = folders.is_empty().then_some("LD_RUN_PATH").into_iter().chain(["LD_LIBRARY_PATH"]);
        for list in variables.filter_map(std::env::var_os) {
            folders.extend(split(options, list.as_bytes(), library));
        }
    }
    folders.extend(split(options, run_path, library));
    let configured = || configured_folders(options, Path::new("/etc/ld.so.conf"), 0);
    folders.into_iter().chain(std::iter::once_with(configured).flatten())
}

/// Splits a run-time search path into folders. `$ORIGIN` is the folder of `owner`.
fn split(options: &Options, list: &[u8], owner: &Path) -> Vec<PathBuf> {
    let folder = |text: &[u8]| {
        let path = Path::new(OsStr::from_bytes(text));
        match path.strip_prefix("$ORIGIN").or(path.strip_prefix("${ORIGIN}")) {
            Ok(rest) => owner.with_file_name(rest),
            Err(_) if path.is_absolute() => options.in_sysroot(path),
            Err(_) => path.to_owned(),
        }
    };
    list.split(|&byte| byte == b':').filter(|_| !list.is_empty()).map(folder).collect()
}

/// The folders that a file of the dynamic linker's configuration names.
fn configured_folders(options: &Options, path: &Path, depth: usize) -> Vec<PathBuf> {
    let text = std::fs::read_to_string(options.in_sysroot(path)).unwrap_or_default();
    let mut folders = Vec::new();
    for line in text.lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        match words.next() {
            Some("include") => {
                let patterns =
                    words.filter(|_| depth < MAX_NESTING).map(|pattern| path.with_file_name(pattern));
                for file in patterns.flat_map(|pattern| matching_files(options, &pattern)) {
                    folders.extend(configured_folders(options, &file, depth + 1));
                }
            }
            folder => folders.extend(folder.map(|folder| options.in_sysroot(Path::new(folder)))),
        }
    }
    folders
}

fn matching_files(options: &Options, pattern: &Path) -> Vec<PathBuf> {
    let glob = Glob::new(pattern.file_name().unwrap_or_default().as_bytes());
    let entries = std::fs::read_dir(options.in_sysroot(pattern.parent().unwrap_or(pattern)));
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut files: Vec<_> =
        names.filter(|name| glob.matches(name.as_bytes())).map(|name| pattern.with_file_name(name)).collect();
    files.sort();
    files
}
