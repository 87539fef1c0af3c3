//! Finds the libraries that objects ask for themselves: clang records `#pragma comment(lib, "NAME")` in `.deplibs`.
//!
//! lld links them, and GNU ld ignores them. Here they are added only if the link lacks a symbol that one of them
//! defines, so that a link which works with either linker works. Most come from LLVM's runtimes, and are never needed.

use super::lazy::LazySymbols;
use super::naming::Naming;
use super::object::Object;
use crate::base::key::Key;
use crate::input::locate::locate;
use crate::input::{Format, InputFile, archive};
use crate::options::{Input, InputSource, InputState, Options};
use relink_diagnostic::Result;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// What is needed to look for them.
pub struct Search<'a> {
    pub options: &'a Options,
    pub naming: &'a Naming,
    pub is_dynamic: bool,
    /// The link's inputs so far.
    pub inputs: &'a [&'static InputFile],
}

impl Search<'_> {
    /// The files to add to the link for `names`: none, unless one defines a symbol that `is_lacking`. A name that
    /// leads to no file is passed over.
    pub fn needed(
        &self,
        names: &[Vec<u8>],
        is_lacking: impl Fn(Key) -> bool,
    ) -> Result<Vec<&'static InputFile>> {
        let mut found: Vec<&'static InputFile> = Vec::new();
        for file in names.iter().flat_map(|name| self.find(OsStr::from_bytes(name))) {
            let is_same =
                |other: &&InputFile| other.stamp.identity() == file.stamp.identity() && !other.state.indirect;
            if !file.state.indirect && !self.inputs.iter().chain(&found).any(is_same) {
                found.push(file);
            }
        }
        for file in &found {
            if self.definitions(file)?.into_iter().any(&is_lacking) {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    /// Tries `-lNAME`, then `-l:NAME`, then the path.
    fn find(&self, name: &OsStr) -> Vec<&'static InputFile> {
        let static_only =
            !self.is_dynamic || self.options.inputs.last().is_some_and(|last| last.state.static_only);
        let state = InputState { static_only, as_needed: true, ..InputState::default() };
        let whole = [OsStr::new(":"), name].into_iter().collect();
        let sources =
            [InputSource::Library(name.into()), InputSource::Library(whole), InputSource::Path(name.into())];
        let located = sources.into_iter().find_map(|source| {
            let inputs = vec![Input { source, state }];
            locate(&Options { inputs, default_script: None, ..self.options.clone() }, &|_| None).ok()
        });
        located.map(|inputs| inputs.files).unwrap_or_default()
    }

    fn definitions(&self, file: &'static InputFile) -> Result<Vec<Key>> {
        let sources = archive::sources(file)?;
        if file.format != Format::Shared {
            return Ok(LazySymbols::new(file, &sources, self.naming)?.keys);
        }
        let (library, keys) = Object::parse(sources[0], self.naming)?;
        let all = library.symbol_refs.iter().zip(keys);
        Ok(all.filter(|(symbol_ref, _)| symbol_ref.ref_info.kind().defines()).map(|(_, key)| key).collect())
    }
}
