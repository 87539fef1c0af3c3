//! Has the linker resolve a command line, and presents the result to the checks.

use crate::debug::DebugContext;
use crate::gaps::name_files;
use crate::link::name_index::NameIndex;
use crate::link::{File, Link};
use anyhow::{Context, Result};
use rayon::prelude::*;
use relink_diagnostic::Error;
use relink_elf::inspect::ElfFile;
use relink_linker::options::Options;
use relink_linker::resolve_only::{FileKind, ResolvedLink, resolve_link};

/// `then` also gets notes on any files that hold no machine code, or were not found.
pub fn with_link<T>(options: &Options, then: impl FnOnce(&Link, Vec<String>) -> Result<T>) -> Result<T> {
    let resolved = resolve(options)?;
    let context = DebugContext::new(options.output_path());
    let parsed: Vec<_> = resolved.files.par_iter().map(|file| ElfFile::parse(file.bytes)).collect();
    let (mut files, mut ranks, mut unread) = (Vec::new(), Vec::new(), Vec::new());
    for (file, elf) in resolved.files.iter().zip(parsed) {
        ranks.push(elf.is_ok().then_some(files.len()));
        match elf {
            Ok(elf) => files.push(File::new(file, elf, &context)),
            // Archives also hold things that no linker reads, such as a Rust crate's metadata.
            Err(_) if !file.is_loaded => {}
            Err(_) if !file.bytes.starts_with(b"\x7fELF") => unread.push(file.name.as_str()),
            Err(cause) => return Err(cause).context(file.name.clone()),
        }
    }
    let gap = name_files(unread.into_iter()).map(|names| format!("no machine code in {names}: not checked"));
    let winner = |name: &[u8]| ranks[resolved.winner(name)?];
    let readable = Vec::from_iter((0..ranks.len()).filter(|&index| ranks[index].is_some()));
    let used_names = |rank: usize| resolved.used_names(readable[rank]);
    let missing = resolved.missing_libraries.iter().map(|(library, user)| {
        format!("cannot find {library}, which {user} needs: not checked; name its folder with -rpath-link")
    });
    let names = NameIndex::new(&files, |file| !file.state.indirect);
    let indirect_names = NameIndex::new(&files, |file| file.state.indirect);
    then(
        &Link { options, files, names, indirect_names, winner: &winner, used_names: &used_names },
        gap.into_iter().chain(missing).collect(),
    )
}

fn resolve(options: &Options) -> Result<ResolvedLink, Error> {
    let as_given = resolve_link(options.clone())?;
    if as_given.files.iter().any(|file| file.is_loaded && file.kind != FileKind::SharedLibrary) {
        return Ok(as_given);
    }
    // With nothing to load any member, the user must mean them all.
    let mut options = options.clone();
    options.inputs.iter_mut().for_each(|input| input.state.whole_archive = true);
    resolve_link(options)
}
