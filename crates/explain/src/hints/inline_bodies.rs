//! Finds an `inline` body of an undefined C function in the sources of files that do not call it.
//!
//! Under GNU89 rules, a function marked `inline` is also compiled as an ordinary one. Since C99 it is not, so old
//! code stops linking. Such a body leaves no trace in its object, and every C file of the link is a candidate.

use super::source::{is_word, read_bytes};
use super::source_definitions::{Definition, Outlines, source_paths};
use super::{HintFile, Problem};
use foldhash::HashSet;
use rayon::prelude::*;
use relink_elf::inspect::ElfFile;
use relink_elf::runtime::is_runtime_library;
use std::path::{Path, PathBuf};

/// Following `#include` lines is slow. It is done for the objects whose own source has one of the
/// names, and for this many others.
const MAX_OTHER_OBJECTS: usize = 100;

/// The objects to search, by their indexes, each with its source files.
pub struct InlineBodies(Vec<(usize, Vec<PathBuf>)>);

impl InlineBodies {
    pub fn new(problems: &[Problem], files: &[HintFile]) -> Self {
        let names: HashSet<_> = problems.iter().map(|problem| problem.name).collect();
        // The body's file is most likely beside a caller's.
        let callers: HashSet<_> = problems.iter().filter_map(|problem| problem.files.first()).collect();
        let caller_sources = callers.into_iter().flat_map(|&file| source_paths(files[file].bytes, &[]));
        let mut folders: Vec<_> = caller_sources.filter_map(|path| Some(path.parent()?.to_owned())).collect();
        folders.sort();
        folders.dedup();
        let candidate = |(index, file): (usize, &HintFile)| {
            let path = Path::new(file.name.split('(').next()?);
            let elf = (!is_runtime_library(path)).then(|| ElfFile::parse(file.bytes).ok())??;
            let source = elf.source_name().filter(|name| elf.is_relocatable && name.ends_with(b".c"))?;
            let paths = source_paths(file.bytes, &[&[path.parent()?.to_owned()], &folders[..]].concat());
            let own = paths.iter().find(|path| path.as_os_str().as_encoded_bytes().ends_with(source));
            let text = read_bytes(own.or(paths.first())?)?;
            let has_name = text.split(|&byte| !is_word(byte)).any(|word| names.contains(word));
            Some((has_name, (index, paths)))
        };
        let (mut likely, others): (Vec<_>, Vec<_>) =
            files.par_iter().enumerate().filter_map(candidate).partition(|(has_name, _)| *has_name);
        likely.extend(others.into_iter().take(MAX_OTHER_OBJECTS));
        Self(likely.into_iter().map(|(_, object)| object).collect())
    }

    pub fn find(&self, name: &[u8], outlines: &mut Outlines) -> Option<Definition> {
        let mut definitions =
            self.0.iter().flat_map(|(index, paths)| outlines.find_in(*index, || paths.clone(), name));
        definitions.find(Definition::is_inline_function)
    }
}
