//! The linker's resolution, for tools that reason about a link without making it.

use super::analysis::Analysis;
use super::resolve::resolve;
use crate::base::id::{FileId, Id};
use crate::config::LinkConfig;
use crate::input::cpu::choose_arch;
use crate::input::dependencies::{dynamic_info, is_system_library};
use crate::input::locate::locate;
use crate::input::{Format, InputFile, Stamp};
use crate::model::naming::key_of;
use crate::model::symbol_ref::ReferenceFlags;
use crate::options::{Input, InputSource, InputState, Options};
use crate::stages::resolve::libraries;
use crate::stages::resolve::members::LoadStage;
use foldhash::{HashMap, HashSet};
use relink_diagnostic::{Error, Result};
use relink_elf::reader::DynamicInfo;
use relink_elf::runtime::is_runtime_library;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Which files a link loads, and whose definitions win.
pub struct ResolvedLink {
    /// In rank order. Last come the libraries that only other libraries name, whose state is `indirect`.
    pub files: Vec<ResolvedFile>,
    /// The libraries that were not found, each with the name of one that needs it.
    pub missing_libraries: Vec<(String, String)>,
    analysis: Analysis,
}

/// An object, an archive member or a shared library, loaded or not.
pub struct ResolvedFile {
    /// Such as `libx.a(y.o)`.
    pub name: String,
    pub bytes: &'static [u8],
    pub kind: FileKind,
    /// The archive that holds it, or else its own path.
    pub input: &'static Path,
    pub state: InputState,
    /// For a shared library: whether the output needs it.
    pub is_loaded: bool,
    /// Loaded only for its list entries or constructors, or for a file that was.
    pub is_rescued: bool,
    /// In one of the system's library folders.
    pub is_system: bool,
    /// A library of the link that brings this one into the process, directly or through others.
    pub needed_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Object,
    Member,
    SharedLibrary,
}

/// Undefined and duplicate symbols are no errors here. The inputs stay mapped until the process ends.
pub fn resolve_link(options: Options) -> Result<ResolvedLink> {
    let options: &'static Options = Box::leak(Box::new(Options { plugin: None, ..options }));
    let inputs = locate(options, &|_| None)?;
    let arch = choose_arch(&options.settings, &inputs)?.map_err(Error::new)?;
    let config = LinkConfig { keeps_all_exports: true, ..LinkConfig::new(options, arch, &inputs, false)? };
    let analysis = Analysis::new(&config, resolve(&config, &inputs.files)?);
    let resolution = &analysis.resolution;
    let needed_if = |walks: bool| {
        let needed = libraries::needed(&config, &analysis.libraries, |list| {
            if walks { resolution.reference_flags_of(list) } else { ReferenceFlags::empty() }
        });
        needed.iter().map(|library| library.file).collect::<Vec<_>>()
    };
    let (needed, needed_without_lists) = (needed_if(true), needed_if(false));
    let files = resolution.candidates.enumerated().zip(&resolution.extract_reasons).skip(1).map(
        |((id, candidate), reason)| {
            let source = candidate.source;
            let (kind, is_loaded, is_rescued) = match source.input.format {
                Format::Shared => (
                    FileKind::SharedLibrary,
                    needed.contains(&id),
                    needed.contains(&id) && !needed_without_lists.contains(&id),
                ),
                _ => {
                    let kind = if source.archive().is_some() || source.is_lazy() {
                        FileKind::Member
                    } else {
                        FileKind::Object
                    };
                    (
                        kind,
                        reason.is_loaded(),
                        matches!(reason.stage, LoadStage::FORCED | LoadStage::FOR_FORCED),
                    )
                }
            };
            let input = source.archive().unwrap_or(&source.input.path);
            ResolvedFile {
                name: source.to_string(),
                bytes: source.bytes,
                kind,
                input,
                state: source.input.state,
                is_loaded,
                is_rescued,
                is_system: is_system_library(options, input),
                needed_by: None,
            }
        },
    );
    // The link looks at only some of the indirect libraries. Drop those, which come last, and find them all.
    let mut files = files.take_while(|file| !file.state.indirect).collect();
    let missing_libraries = add_dependencies(options, &mut files)?;
    Ok(ResolvedLink { files, missing_libraries, analysis })
}

/// Follows `DT_NEEDED` from the libraries that the output needs, as the dynamic loader will. Returns
/// the libraries that were not found.
fn add_dependencies(options: &Options, files: &mut Vec<ResolvedFile>) -> Result<Vec<(String, String)>> {
    let is_library =
        |file: &ResolvedFile| file.kind == FileKind::SharedLibrary && !is_runtime_library(file.input);
    let mut positions: HashMap<&Path, usize> = files
        .iter()
        .zip(0..)
        .filter(|(file, _)| is_library(file))
        .map(|(file, index)| (file.input, index))
        .collect();
    let libraries = with_dependencies(options, files.iter().filter(|file| is_library(file)))?;
    let mut by_name = HashMap::default();
    for library @ (file, needs) in libraries.iter().rev() {
        let names = [file.path.file_name(), Some(file.path.as_os_str()), needs.soname.map(OsStr::from_bytes)];
        by_name.extend(names.into_iter().flatten().map(|name| (name, library)));
    }
    // A library that needs the output gets the new one, not the one that is there now.
    let mut seen = HashSet::from_iter([options.own_name()]);
    let is_needed =
        |file: &InputFile| positions.get(&*file.path).is_some_and(|&index| files[index].is_loaded);
    let mut pending: VecDeque<_> = libraries.iter().filter(|(file, _)| is_needed(file)).collect();
    let mut missing = Vec::new();
    while let Some((user, needs)) = pending.pop_front() {
        let user = &files[positions[&*user.path]];
        let (user, root) = (user.name.clone(), user.needed_by.clone().unwrap_or(user.name.clone()));
        let names = needs.needed.iter().map(|name| OsStr::from_bytes(name));
        for name in names.filter(|name| !is_runtime_library(Path::new(name)) && seen.insert(name)) {
            // A library without a soname is named by its path, which can be spelled in many ways.
            let by_path = || {
                let identity = Stamp::new(&std::fs::metadata(name).ok()?).identity();
                libraries.iter().find(|(file, _)| file.stamp.identity() == identity)
            };
            let Some(library) = by_name.get(name).copied().or_else(by_path) else {
                missing.push((name.display().to_string(), user.clone()));
                continue;
            };
            let (file, bytes) = (library.0, library.0.bytes()?);
            let position = *positions.entry(&file.path).or_insert_with(|| {
                files.push(ResolvedFile {
                    name: file.path.display().to_string(),
                    bytes,
                    kind: FileKind::SharedLibrary,
                    input: &file.path,
                    state: InputState { indirect: true, ..InputState::default() },
                    is_loaded: false,
                    is_rescued: false,
                    is_system: is_system_library(options, &file.path),
                    needed_by: None,
                });
                files.len() - 1
            });
            files[position].needed_by = Some(root.clone());
            pending.push_back(library);
        }
    }
    Ok(missing)
}

/// These libraries and all that they need, found as `--copy-dt-needed-entries` finds them.
fn with_dependencies<'f>(
    options: &Options,
    libraries: impl Iterator<Item = &'f ResolvedFile>,
) -> Result<Vec<(&'static InputFile, DynamicInfo<'static>)>> {
    let state = InputState { lends_dependencies: true, ..InputState::default() };
    let inputs =
        libraries.map(|file| Input { source: InputSource::Path(file.input.into()), state }).collect();
    let found = locate(&Options { inputs, default_script: None, ..options.clone() }, &|_| None)?;
    Ok(found.files.into_iter().filter_map(|file| Some((file, dynamic_info(file)?))).collect())
}

impl ResolvedLink {
    /// The global symbols that an object's live code and data refer to. `file` is an index in `files`.
    pub fn used_names(&self, file: usize) -> Vec<&'static [u8]> {
        let resolution = &self.analysis.resolution;
        let Some(object_index) = resolution.object_indexes[FileId::new(file + 1)] else { return Vec::new() };
        let object = &resolution.objects[object_index];
        let needs = self.analysis.liveness[object_index].needs.enumerated();
        needs
            .filter(|(_, needs)| !needs.is_empty())
            .map(|(symbol_ref, _)| object.symbol_ref_name(symbol_ref))
            .collect()
    }

    /// The index in `files` of the file whose definition of `name` wins.
    pub fn winner(&self, name: &[u8]) -> Option<usize> {
        let resolution = &self.analysis.resolution;
        let symbol_id = resolution.find(key_of(name))?;
        let (file, _) = resolution.slot(symbol_id).winner().filter(|_| {
            resolution.winning_kind(symbol_id).is_some_and(|symbol_kind| symbol_kind.defines())
        })?;
        file.index().checked_sub(1)
    }
}
